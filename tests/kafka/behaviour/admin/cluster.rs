use ottla::admin::{ConfigChange, ConfigResource, ConfigResourceKind, FeatureUpdate, Replica};
use ottla::{ErrorCode, ErrorKind, NewTopic, TopicPartition};

use crate::support::*;

#[tokio::test]
async fn log_directories_show_each_replica_with_its_size() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let topic = kafka.topic(2).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let leader = kafka.leader(&topic, 0).await?;
    let described = admin.describe_log_dirs([leader, 77]).await;
    let [dir] = &described.get(&leader).ok_or("no result")?.clone()?[..] else { panic!("one directory") };
    assert_fails(described.all(), ErrorKind::InvalidInput, &["id 77"]);
    let size = |number| {
        let log = dir.logs.iter().find(|log| log.partition == TopicPartition::new(&topic, number));
        log.map_or(0, |log| log.bytes)
    };
    assert!(dir.error.is_none() && size(0) > 100 && size(1) == 0, "{dir:?}");

    let [replica, missing] = [0, 2].map(|number| Replica::from(((&topic, number), leader)));
    let found = admin.describe_replica_log_dirs([replica.clone(), missing]).await;
    let dirs = found.get(&replica).ok_or("no result")?.clone()?;
    assert_eq!((&dirs.current, dirs.future), (&dir.path, None));
    assert_eq!(found.all().err().and_then(|error| error.code()), Some(ErrorCode::REPLICA_NOT_AVAILABLE));

    admin.alter_replica_log_dirs([(replica.clone(), &dir.path)]).await.all()?;
    let moved = admin.alter_replica_log_dirs([(replica, "/no/such/dir")]).await.all();
    assert_fails(moved, ErrorKind::Broker, &["log.dirs", &topic]);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_finds_the_errors_and_changes_nothing() -> TestResult {
    let kafka = Kafka::start().await?;
    let (admin, dry_run) = (kafka.client.admin(), kafka.client.admin().dry_run());
    let (old, new) = (kafka.topic(2).await?, unique("topic"));
    let created = dry_run.create_topics([&new, &old].map(NewTopic::new)).await;
    assert!(created.get(&new).is_some_and(Result::is_ok));
    assert_fails(created.all(), ErrorKind::TopicExists, &[&old]);
    dry_run.grow_topics([(&old, 9)]).await.all()?;
    assert_fails(dry_run.grow_topics([(&old, 1)]).await.all(), ErrorKind::Broker, &["INVALID_PARTITIONS"]);
    let change = |value| ConfigChange::new(ConfigResource::topic(&old)).set("retention.ms", value);
    dry_run.alter_configs([change("12345")]).await.all()?;
    assert_fails(dry_run.alter_configs([change("soon")]).await.all(), ErrorKind::Broker, &["retention.ms"]);

    // These real changes would fail, or show the others, if a dry run had taken effect.
    admin.create_topic(NewTopic::new(&new)).await?;
    admin.grow_topic(&old, 3).await?;
    let config = admin.describe_config(ConfigResource::topic(&old)).await?;
    assert_ne!(config["retention.ms"].value.as_deref(), Some("12345"));
    Ok(())
}

#[tokio::test]
async fn features_are_described_and_an_unknown_one_is_refused() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let features = admin.describe_features().await?;
    let update = [FeatureUpdate::upgrade("no.such.version", 1)];
    assert!(admin.update_features(update.clone()).await.all().is_err());
    if kafka.is_older_than(3, 0) {
        assert!(features.finalized.is_empty());
        assert_fails(
            admin.dry_run().update_features(update).await.all(),
            ErrorKind::Unsupported,
            &["use Kafka 3.3"],
        );
        return Ok(());
    }
    assert!(!features.finalized.is_empty());
    for (name, level) in &features.finalized {
        assert!(features.supported[name].contains(level), "{features:?}");
    }
    let refused = admin.dry_run().update_features(update).await.all();
    assert_fails(refused, ErrorKind::Broker, &["no.such.version"]);
    Ok(())
}

#[tokio::test]
async fn the_quorum_is_described_and_a_malformed_voter_is_refused() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    if kafka.is_older_than(3, 0) {
        for result in [admin.describe_quorum().await.map(drop), admin.unregister_broker(77).await] {
            assert_fails(result, ErrorKind::Unsupported, &["use Kafka 3.3"]);
        }
        return Ok(());
    }
    let quorum = admin.describe_quorum().await?;
    assert!(quorum.voters.iter().any(|voter| Some(voter.id) == quorum.leader), "{quorum:?}");
    let id = "b3R0bGEtdGVzdC1rYWZrYQ";
    assert_fails(admin.remove_voter(77, "dir").await, ErrorKind::InvalidInput, &["meta.properties"]);
    for listener in ["host:9093", "CONTROLLER://host", "://host:9093", "CONTROLLER://a:1,b:1"] {
        assert_fails(admin.add_voter(77, id, [listener]).await, ErrorKind::InvalidInput, &[listener]);
    }
    Ok(())
}

#[tokio::test]
async fn config_resources_are_listed_by_kind() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let topic = ConfigResource::topic(kafka.topic(1).await?);
    let brokers = admin.list_config_resources([ConfigResourceKind::Broker]).await;
    if kafka.is_older_than(4, 1) {
        assert_fails(brokers, ErrorKind::Unsupported, &["use Kafka 4.1"]);
        return Ok(());
    }
    assert_eq!(brokers?, [1, 2, 3].map(ConfigResource::Broker));
    let group = ConfigResource::Group(unique("group"));
    admin.alter_config(ConfigChange::new(group.clone()).set("share.auto.offset.reset", "earliest")).await?;
    // A broker can describe a group's new configs a moment before it lists that group.
    eventually("the group is listed", async || {
        admin.list_config_resources([ConfigResourceKind::Group]).await.unwrap().contains(&group)
    })
    .await;
    let all = admin.list_config_resources([]).await?;
    assert!(all.contains(&topic) && all.contains(&ConfigResource::BrokerLogger(2)));
    Ok(())
}
