use ottla::admin::*;
use ottla::testing::{ApiKey, Fault};
use ottla::{ErrorCode, ErrorKind, NewTopic};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_change_whose_response_was_lost_succeeds_only_if_it_took_effect() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let (cluster, admin) = (kafka.embedded(), kafka.client.admin());
    cluster.inject(Fault::drop_response(ApiKey::CreateTopics));
    admin.create_topic(NewTopic::new("t").partitions(4)).await?;
    cluster.inject(Fault::drop_request(ApiKey::CreateTopics));
    assert_fails(
        admin.create_topic(NewTopic::new("t").partitions(12)).await,
        ErrorKind::TopicExists,
        &["\"t\""],
    );

    cluster.inject(Fault::drop_response(ApiKey::CreatePartitions));
    admin.grow_topic("t", 5).await?;
    cluster.inject(Fault::drop_request(ApiKey::CreatePartitions));
    assert_fails(admin.grow_topic("t", 2).await, ErrorKind::Broker, &["INVALID_PARTITIONS"]);

    cluster.inject(Fault::drop_response(ApiKey::DeleteTopics));
    admin.delete_topic("t").await?;
    assert_eq!(cluster.leader(("t", 0)), None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_topic_over_the_quota_is_tried_again_only_after_the_throttle() -> TestResult {
    let kafka = Kafka::in_memory(3).await?;
    let (cluster, admin) = (kafka.embedded(), kafka.client.admin());
    cluster.inject(
        Fault::error(ApiKey::CreateTopics, ErrorCode::THROTTLING_QUOTA_EXCEEDED).with_throttle(millis(7000)),
    );
    let start = Instant::now();
    admin.create_topic(NewTopic::new("t")).await?;
    assert!(start.elapsed() >= millis(7000), "{:?}", start.elapsed());
    assert_eq!(cluster.request_count(ApiKey::CreateTopics), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_the_items_that_failed_are_asked_for_again() -> TestResult {
    let kafka = Kafka::in_memory(4).await?;
    let cluster = kafka.embedded();
    let admin = kafka.client.admin();
    let topic = kafka.topic(3).await?;
    cluster
        .inject(Fault::error(ApiKey::DeleteRecords, ErrorCode::NOT_LEADER_OR_FOLLOWER).on_broker(2).times(3));
    admin.delete_records([0, 1, 2].map(|partition| ((&topic, partition), 0))).await.all()?;
    assert_eq!([1, 2, 3].map(|broker| cluster.request_count_on(ApiKey::DeleteRecords, broker)), [1, 4, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_silent_leader_costs_only_its_own_partitions() -> TestResult {
    let kafka = Kafka::in_memory(5).await?;
    let cluster = kafka.embedded();
    let admin = kafka.client.admin();
    let topic = kafka.topic(3).await?;
    let partitions = admin.describe_topic(&topic).await?.topic_partitions();
    admin.alter_group_offsets("g", partitions.iter().map(|partition| (partition, 0))).await.all()?;
    cluster.inject(Fault::delay(ApiKey::ListOffsets, TEST_TIMEOUT).on_broker(2).times(usize::MAX));
    let answers = |partition: &ottla::TopicPartition| cluster.leader(partition) != Some(2);

    let start = Instant::now();
    for partition in admin.describe_group("g").await?.partitions {
        assert_eq!(partition.end.is_some(), answers(&partition.partition));
    }
    assert!(start.elapsed() < millis(6000));
    for (partition, end) in admin.list_offsets(&partitions, OffsetSpec::Latest).await {
        assert_eq!(end.err().map(|error| error.kind()), (!answers(&partition)).then_some(ErrorKind::Timeout));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_change_follows_the_controller_and_a_call_about_a_group_its_coordinator() -> TestResult {
    let kafka = Kafka::in_memory(6).await?;
    let (cluster, admin) = (kafka.embedded(), kafka.client.admin());
    let before = admin.describe_cluster().await?.controller.ok_or("no controller")?;
    cluster
        .inject(Fault::error(ApiKey::CreateTopics, ErrorCode::NOT_CONTROLLER).on_broker(1).times(usize::MAX));
    let election = async {
        eventually("the old controller refuses", async || cluster.request_count(ApiKey::CreateTopics) > 1)
            .await;
        cluster.stop_broker(1)
    };
    tokio::try_join!(admin.create_topic(NewTopic::new("t")), election)?;
    let after = admin.describe_cluster().await?.controller.ok_or("no controller")?;
    assert!(after.id == 2 && after.epoch > before.epoch, "{after:?}");

    let apis =
        [ApiKey::OffsetCommit, ApiKey::ConsumerGroupDescribe, ApiKey::DescribeGroups, ApiKey::OffsetFetch];
    for api in apis.into_iter().chain([ApiKey::OffsetDelete, ApiKey::DeleteGroups]) {
        cluster.inject(Fault::error(api, ErrorCode::NOT_COORDINATOR));
    }
    admin.alter_group_offsets("g", [(("t", 0), 0)]).await.all()?;
    assert_eq!(cluster.request_count(ApiKey::FindCoordinator), 2);
    assert_eq!(admin.describe_group("g").await?.coordinator, cluster.coordinator("g"));
    admin.delete_group_offsets("g", [("t", 0)]).await.all()?;
    admin.alter_group_offsets("g", [(("t", 0), 0)]).await.all()?;
    cluster.inject(Fault::drop_response(ApiKey::DeleteGroups));
    admin.delete_group("g").await?;
    assert_eq!((admin.list_groups().await?, cluster.request_count(ApiKey::DeleteGroups)), (vec![], 3));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_list_of_groups_is_whole_or_an_error() -> TestResult {
    let kafka = Kafka::in_memory(7).await?;
    let cluster = kafka.embedded();
    let admin = kafka.client.admin();
    let topic = kafka.topic(1).await?;
    cluster.move_coordinator("g", 2)?;
    admin.alter_group_offsets("g", [((&topic, 0), 0)]).await.all()?;
    let loading = Fault::error(ApiKey::ListGroups, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).on_broker(2);
    cluster.inject(loading.clone().times(2));
    assert_eq!(admin.list_groups().await?.len(), 1);
    cluster.inject(loading.times(usize::MAX));
    assert_fails(admin.list_groups().await, ErrorKind::Timeout, &["broker 2", "still loading"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_logger_is_changed_on_its_own_broker() -> TestResult {
    let kafka = Kafka::in_memory(8).await?;
    let admin = kafka.client.admin();
    admin.alter_config(ConfigChange::new(ConfigResource::BrokerLogger(3)).set("root", "DEBUG")).await?;
    let loggers = admin.describe_configs([2, 3].map(ConfigResource::BrokerLogger)).await.all()?;
    assert_eq!(
        Vec::from_iter(loggers.values().map(|c| c["root"].value.as_deref())),
        [Some("INFO"), Some("DEBUG")]
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_may_not_be_seen_is_not_guessed_from_metadata() -> TestResult {
    let kafka = Kafka::in_memory(9).await?;
    kafka.embedded().inject(Fault::error(ApiKey::DescribeQuorum, ErrorCode::CLUSTER_AUTHORIZATION_FAILED));
    let cluster = kafka.client.admin().describe_cluster().await?;
    assert_eq!((cluster.brokers.len(), cluster.controller), (3, None));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_call_can_run_in_a_spawned_task() -> TestResult {
    let kafka = Kafka::in_memory(10).await?;
    let admin = kafka.client.admin();
    let calls = tokio::spawn(async move {
        let (topic, first) = (ConfigResource::topic("t"), [("t", 0)]);
        admin.create_topic(NewTopic::new("t")).await?;
        admin.grow_topic("t", 2).await?;
        admin.describe_topic("t").await?;
        admin.list_topics().await?;
        admin.describe_cluster().await?;
        admin.alter_config(ConfigChange::new(topic.clone()).set("retention.ms", "1")).await?;
        admin.describe_config(topic).await?;
        admin.list_offsets(first, OffsetSpec::Timestamp(0)).await.all()?;
        admin.delete_records([(("t", 0), 0)]).await.all()?;
        admin.alter_group_offsets("g", [(("t", 0), 0), (("t", 1), 0)]).await.all()?;
        admin.delete_group_offsets("g", first).await.all()?;
        admin.list_groups().await?;
        admin.describe_group("g").await?;
        admin.delete_group("g").await?;
        admin.reassign_partitions([(("t", 0), [2])]).await.all()?;
        admin.list_reassignments().await?;
        admin.cancel_reassignments([("t", 0); 0]).await.all()?;
        admin.elect_leaders(first, Election::Preferred).await.all()?;
        admin.create_acls([Acl::allow("User:ada", AclOperation::All, AclResource::cluster())]).await.all()?;
        admin.list_acls(AclFilter::all()).await?;
        admin.delete_acls(AclFilter::all()).await?.all()?;
        admin.delete_topic("t").await?;
        admin.list_topics().await
    });
    assert_eq!(calls.await??, []);
    Ok(())
}
