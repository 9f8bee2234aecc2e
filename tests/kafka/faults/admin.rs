//! Admin calls that need the cluster to themselves.

use ottla::admin::{ConfigChange, ConfigResource, ConfigSource, Elected, Election, OffsetSpec};
use ottla::{ErrorKind, NewTopic};

use crate::support::*;

#[tokio::test]
async fn a_brokers_own_config_overrides_that_of_all_brokers() -> TestResult {
    const NAME: &str = "max.connections";
    let kafka = Kafka::start_breakable().await?;
    let admin = kafka.client.admin();
    let all = ConfigChange::new(ConfigResource::BrokerDefaults);
    let second = ConfigChange::new(ConfigResource::Broker(2));
    let values = async || {
        let configs = admin.describe_configs([1, 2].map(ConfigResource::Broker)).await.all()?;
        TestResult::Ok(Vec::from_iter(
            configs.values().map(|c| (c[NAME].value.clone().unwrap_or_default(), c[NAME].source)),
        ))
    };
    let before = values().await?;
    admin.alter_configs([all.clone().set(NAME, "100000"), second.clone().set(NAME, "200000")]).await.all()?;
    let expected =
        [("100000".to_owned(), ConfigSource::BrokerDefaults), ("200000".to_owned(), ConfigSource::Broker)];
    assert_eq!(values().await?, expected);
    admin.alter_configs([all.reset(NAME), second.reset(NAME)]).await.all()?;
    assert_eq!(values().await?, before);
    Ok(())
}

#[tokio::test]
async fn with_a_broker_down_each_call_gives_what_can_be_had() -> TestResult {
    let kafka = Kafka::start_breakable().await?;
    let admin = kafka.client.admin();
    let topic = unique("topic");
    let group = unique("group");
    admin.create_topic(NewTopic::new(&topic).partitions(3).replication_factor(1)).await?;
    let described = admin.describe_topic(&topic).await?;
    let on =
        |broker| described.partitions.iter().find(|p| p.replicas == [broker]).map(|p| (&topic, p.partition));
    let lost = on(3).ok_or("none on broker 3")?;
    let kept = on(1).ok_or("none on broker 1")?;
    let shared = kafka.topic(3).await?;
    let shared = admin.describe_topic(&shared).await?.topic_partitions();
    admin.alter_group_offsets(&group, [(lost, 0), (kept, 0)]).await.all()?;
    kafka.stop_broker(3).await?;

    eventually("the broker is gone", async || {
        admin.describe_cluster().await.is_ok_and(|c| c.brokers.len() == 2)
    })
    .await;
    let ends = admin.with_timeout(millis(3000)).list_offsets([lost, kept], OffsetSpec::Latest).await;
    assert!(ends.get(&kept.into()).is_some_and(Result::is_ok), "{ends:?}");
    assert_fails(ends.all(), ErrorKind::Timeout, &["LEADER_NOT_AVAILABLE"]);
    for partition in admin.describe_group(&group).await?.partitions {
        assert_eq!(partition.lag(), (partition.partition == kept.into()).then_some(0));
    }
    let elected = admin.elect_leaders(&shared, Election::Preferred).await;
    assert_eq!(elected.iter().filter(|(_, result)| matches!(result, Ok(Elected::NotNeeded))).count(), 2);
    assert_fails(elected.all(), ErrorKind::Broker, &["PREFERRED_LEADER_NOT_AVAILABLE"]);

    let moved = admin.reassign_partitions([(kept, [3])]).await.all();
    if admin.describe_cluster().await?.controller.is_some_and(|controller| controller.epoch.is_none()) {
        // Under ZooKeeper a partition can move only to brokers that are running.
        assert_fails(moved, ErrorKind::Broker, &["INVALID_REPLICA_ASSIGNMENT"]);
    } else {
        moved?;
        let moves = admin.list_reassignments().await?;
        assert_eq!(moves.len(), 1);
        assert_eq!(
            (&moves[0].partition, &moves[0].adding[..], &moves[0].removing[..]),
            (&kept.into(), &[3][..], &[1][..])
        );
        admin.cancel_reassignments([kept]).await.all()?;
    }
    assert_eq!(admin.list_reassignments().await?, []);
    admin.delete_topic(&topic).await?;
    kafka.restore_brokers().await
}
