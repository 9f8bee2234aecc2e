//! Topics and brokers that the metadata leaves out.

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{ErrorCode, ErrorKind, Event, GroupProtocol, NewTopic, Record};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn unknown_topics() -> Fault {
    Fault::error(ApiKey::Metadata, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

#[tokio::test(start_paused = true)]
async fn a_client_goes_back_to_its_bootstrap_addresses_when_told_to() -> TestResult {
    let kafka = Kafka::in_memory(2).await?;
    let cluster = kafka.embedded();
    let topic = kafka.topic(1).await?;
    cluster.inject(Fault::error(ApiKey::Metadata, ErrorCode::REBOOTSTRAP_REQUIRED));
    let api_versions_requests = cluster.request_count_on(ApiKey::ApiVersions, 1);
    assert_eq!(kafka.client.admin().describe_topic(&topic).await?.partitions.len(), 1);
    assert_eq!(cluster.request_count_on(ApiKey::ApiVersions, 1), api_versions_requests + 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_producer_keeps_its_records_while_their_topic_is_left_out() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let cluster = kafka.embedded();
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    cluster.inject(unknown_topics().times(4));
    producer.send(numbered(&topic, 0)).await?.await?;

    cluster.inject(unknown_topics().times(usize::MAX));
    cluster.inject(Fault::error(ApiKey::Produce, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).times(usize::MAX));
    producer.send(numbered(&topic, 1)).await?;
    sleep(millis(5000)).await;
    producer.send(numbered(&topic, 2)).await?;
    cluster.clear_faults();
    producer.close().await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 1, 2]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_group_does_not_rebalance_or_duplicate_while_its_topic_is_left_out() -> TestResult {
    for (mode, by_pattern) in GroupMode::ALL.into_iter().flat_map(|mode| [(mode, false), (mode, true)]) {
        let kafka = Kafka::in_memory(2).await?;
        let test_group = group_with_records(&kafka, mode).await?;
        let settings = test_group.settings(&kafka.client).commit_interval(TEST_TIMEOUT);
        let mut consumer =
            if by_pattern { settings.subscribe_pattern(&test_group.topic) } else { settings }.await?;
        ack_offsets(&mut consumer, 5).await?;

        kafka.embedded().inject(unknown_topics().times(usize::MAX));
        sleep(millis(5000)).await;
        assert!(kafka.events.any(|event| matches!(event, Event::TopicMissing { .. })));
        kafka.embedded().clear_faults();
        assert_eq!(
            (ack_offsets(&mut consumer, 1).await?, consumer.stats().rebalances),
            (vec![5], 1),
            "{mode:?}"
        );

        kafka.client.admin().delete_topic(&test_group.topic).await?;
        wait_for_assignments([&consumer], [0]).await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_created_topic_is_waited_for_until_the_brokers_show_it() -> TestResult {
    let kafka = Kafka::in_memory(3).await?;
    kafka.embedded().inject(unknown_topics().times(usize::MAX));
    let (admin, started) = (kafka.client.admin(), Instant::now());
    let creation = async { admin.create_topic(NewTopic::new("t")).await.map(|()| started.elapsed()) };
    let showing = async {
        sleep(millis(1000)).await;
        kafka.embedded().clear_faults();
    };
    let waited = tokio::join!(biased; creation, showing).0?;
    assert!((millis(1000)..millis(2500)).contains(&waited), "{waited:?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn asking_about_a_topic_never_creates_it() -> TestResult {
    let kafka = Kafka::embed(TestCluster::builder().in_memory(4).auto_create_topics(true).await?).await?;
    let (client, unknown) = (&kafka.client, ErrorKind::UnknownTopic);
    assert_fails(client.producer().await?.send(Record::new("typo")).await, unknown, &["typo"]);
    assert_fails(
        client.consumer("g").subscribe(["typo"]).protocol(GroupProtocol::Classic).await,
        unknown,
        &["typo"],
    );
    assert_fails(client.admin().describe_topic("typo").await, unknown, &["typo"]);
    assert_eq!(client.admin().list_topics().await?, []);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_partition_without_a_leader_keeps_its_keys_and_gets_no_keyless_records() -> TestResult {
    let kafka = Kafka::in_memory(5).await?;
    kafka.client.admin().create_topic(NewTopic::new("t").partitions(3).replication_factor(1)).await?;
    let keyed = Record::new("t").with_key("14103");
    let home = kafka.client.producer().await?.send(&keyed).await?.await?.partition;
    kafka.embedded().stop_broker(kafka.leader("t", home as usize).await?)?;

    let producer = kafka.client.producer().await?;
    let mut waiting = producer.send(&keyed).await?;
    for _ in 0..6 {
        let delivery = producer.send(Record::new("t").with_value(&[0; 20_000])).await?;
        assert_ne!(wait_for("a keyless record", delivery).await?.partition, home);
    }
    assert!(stays_pending(&mut waiting).await);
    kafka.restore_brokers().await?;
    assert_eq!(waiting.await?.partition, home);
    Ok(())
}
