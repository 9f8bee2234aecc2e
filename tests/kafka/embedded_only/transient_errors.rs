//! A transient error must not stop a client, and one that lasts must be reported.

use std::io;
use std::sync::Arc;

use ottla::net::{Connector, Stream};
use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{Client, ErrorCode, ErrorKind, Event, NewTopic, Record, StartAt};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn one_unknown_server_error_ends_no_run() -> TestResult {
    use ApiKey::*;
    let classic =
        [Fetch, ListOffsets, OffsetFetch, OffsetCommit, FindCoordinator, JoinGroup, SyncGroup, Metadata];
    for (api, mode) in classic
        .map(|api| (api, GroupMode::Range))
        .into_iter()
        .chain([(ConsumerGroupHeartbeat, GroupMode::Kip848)])
    {
        let kafka = Kafka::in_memory(1).await?;
        let test_group = group_with_records(&kafka, mode).await?;
        kafka.embedded().inject(Fault::error(api, ErrorCode::UNKNOWN_SERVER_ERROR));
        let run = async { test_group.settings(&kafka.client).until_end().await?.run(async |_| Ok(())).await };
        wait_for("the run", run).await.map_err(|error| format!("{api:?}: {error}"))?;
        assert_eq!(commits_of(&kafka, &test_group.id, &test_group.topic, 1).await?, [Some(20)]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_error_that_lasts_is_reported_and_reading_goes_on_after_it() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let cluster = kafka.embedded();
    let [unstable, unknown] = [ErrorCode::UNSTABLE_OFFSET_COMMIT, ErrorCode::UNKNOWN_SERVER_ERROR];
    cluster.inject(Fault::error(ApiKey::OffsetFetch, unstable).times(usize::MAX));
    let mut consumer = test_group.settings(&kafka.client).await?;
    let is_reported = |event: &Event| matches!(event, Event::PartitionStalled { error, .. } if error.code() == Some(unstable));
    eventually("the stall is reported", async || kafka.events.any(is_reported)).await;

    cluster.clear_faults();
    cluster.inject(Fault::error(ApiKey::Fetch, unknown).times(usize::MAX));
    let start = Instant::now();
    assert_fails(wait_for("the error", consumer.recv()).await, ErrorKind::Broker, &["UNKNOWN_SERVER_ERROR"]);
    assert!(start.elapsed() >= seconds(30));
    cluster.clear_faults();
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn errors_name_an_advertised_address_and_a_refused_size() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "1000")]).await?;
    let producer = kafka.client.producer().await?;
    let delivery = producer.send(Record::new(&topic).with_value(&[0; 5000])).await?;
    assert_fails(delivery.await, ErrorKind::RecordTooLarge, &["5070 bytes"]);

    kafka.client.admin().create_topic(NewTopic::new("t").partitions(3)).await?;
    let partition = (0..3).find(|index| kafka.embedded().leader(("t", *index)) == Some(2)).unwrap();
    let client = Client::builder("broker-1.invalid:9092").connector(OnlyFirst(kafka.embedded().connector()));
    let producer = client.on_event(drop).await?.producer().await?;
    let delivery = producer.send(Record::new("t").with_partition(partition)).await?;
    assert_fails(delivery.await, ErrorKind::Timeout, &["broker-2.invalid", "advertised.listeners"]);
    Ok(())
}

/// Reaches broker 1 alone, as from outside a container network.
struct OnlyFirst(Arc<dyn Connector>);

#[ottla::async_trait]
impl Connector for OnlyFirst {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        if host != "broker-1.invalid" {
            return Err(io::Error::other("no such host"));
        }
        self.0.connect(host, port).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_denied_a_topic_stays_in_its_group() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    let mut consumer = test_group.settings(&kafka.client).await?;
    ack_numbers(&mut consumer, 20).await?;
    let denial = Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    kafka.embedded().inject(denial.times(usize::MAX));
    assert!(!assert_fails(wait_for("the error", consumer.recv()).await, ErrorKind::Denied, &[]).is_fatal());

    kafka.embedded().clear_faults();
    fill(&kafka.client, &test_group.topic, 1, 20..21).await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [20]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_consumer_starts_at_the_end_while_a_partition_is_offline() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let cluster = kafka.embedded();
    kafka.client.admin().create_topic(NewTopic::new("t").partitions(3).replication_factor(1)).await?;
    let producer = kafka.client.producer().await?;
    let send = async |number, partition, timestamp| {
        producer.send(numbered("t", number).with_partition(partition).with_timestamp(timestamp)).await?.await
    };
    let offline = (0..3).find(|index| cluster.leader(("t", *index)) != cluster.coordinator("g")).unwrap();
    let healthy = (offline + 1) % 3;
    let broker = cluster.leader(("t", offline)).unwrap();
    send(0, offline, 1).await?;
    send(1, healthy, 1).await?;
    cluster.stop_broker(broker)?;

    let mut consumer = kafka.client.consumer("g").subscribe(["t"]).start_at(StartAt::Latest).await?;
    send(2, healthy, 1).await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [2]);
    cluster.start_broker(broker)?;
    send(3, offline, i64::MAX / 2).await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [3]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_slow_metadata_response_has_the_whole_request_timeout() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    let client = kafka.builder().request_timeout(seconds(60)).await?;
    sleep(seconds(1)).await;
    kafka.embedded().inject(Fault::delay(ApiKey::Metadata, seconds(15)).times(usize::MAX));
    let start = Instant::now();
    client.admin().describe_topic(&topic).await?;
    assert!(start.elapsed() >= seconds(15));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_instance_id_is_refused_by_name_on_a_broker_without_static_members() -> TestResult {
    let kafka =
        Kafka::embed(TestCluster::builder().max_version(ApiKey::JoinGroup, 4).in_memory(1).await?).await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let mut consumer = test_group.settings(&kafka.client).instance_id("one").await?;
    assert_fails(wait_for("the error", consumer.recv()).await, ErrorKind::Unsupported, &["instance"]);
    Ok(())
}
