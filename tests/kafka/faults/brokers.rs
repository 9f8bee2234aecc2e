use ottla::testing::{ApiKey, Fault};
use ottla::{ConsumerBuilder, ErrorKind, Event, GroupProtocol, NewTopic, Producer, Record};

use super::load::{assert_whole_and_in_order, lost_and_duplicated, send_during_fault};
use crate::support::*;

async fn reader(kafka: &Kafka, topic: &str) -> TestResult<Member> {
    reader_with(kafka, topic, |settings| settings).await
}

async fn reader_with(
    kafka: &Kafka,
    topic: &str,
    tune: fn(ConsumerBuilder) -> ConsumerBuilder,
) -> TestResult<Member> {
    let topic = topic.to_owned();
    let client = kafka.builder().request_timeout(millis(15_000));
    Member::start(client, move |client| tune(client.consumer(unique("group")).subscribe([topic]))).await
}

/// Freezes a broker, and waits until it has requests that it will never answer.
async fn freeze_with_records_in_flight(kafka: &Kafka, broker: i32, producer: &Producer) -> TestResult {
    if kafka.is_real() {
        script(&["pause", &broker.to_string()]).await?;
    } else {
        kafka.embedded().inject(Fault::delay(ApiKey::Produce, TEST_TIMEOUT).on_broker(broker));
    }
    eventually("records are in flight", async || stays_pending(producer.flush()).await).await;
    Ok(())
}

async fn read_all(reader: Member, total: u32) -> TestResult<Vec<HandledRecord>> {
    // The count alone is not enough, because duplicates would reach it while records are still missing.
    let lost = || lost_and_duplicated(reader.handled.entries().iter().map(|one| one.number), total).0;
    eventually("the reader has it all", async || reader.handled.len() >= total as usize && lost() == 0).await;
    reader.close().await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_million_records_survive_the_kill_of_their_leader() -> TestResult {
    const TOTAL: u32 = 1_000_000;
    let kafka = Kafka::start_breakable().await?;
    let topic = kafka.topic(1).await?;
    let victim = kafka.leader(&topic, 0).await?;
    let producer = kafka.client.producer().await?;
    let reader = reader(&kafka, &topic).await?;
    let kill = async {
        freeze_with_records_in_flight(&kafka, victim, &producer).await?;
        kafka.kill_broker(victim).await
    };
    send_during_fault(&producer, &topic, 1, 0..TOTAL, kill).await?;
    wait_for("the flush", producer.close()).await?;
    assert_ne!(kafka.leader(&topic, 0).await?, victim);

    assert_whole_and_in_order(&read_all(reader, TOTAL).await?, 1, TOTAL);
    let stored = read_to_end(&kafka.client, &topic).await?;
    assert!(stored.iter().map(|message| number_of(message.value())).eq(0..TOTAL));
    assert!(!kafka.events.any(|event| matches!(event, Event::PossibleLoss { .. })));
    kafka.restore_brokers().await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_rolling_restart_moves_every_leader_and_coordinator_and_disturbs_nothing() -> TestResult {
    const PER_BROKER: u32 = 60_000;
    let kafka = Kafka::start_breakable().await?;
    let topic = kafka.topic(6).await?;
    let producer = kafka.client.producer().await?;
    let reader = reader(&kafka, &topic).await?;
    for (broker, first) in (1..=3).zip((0..).step_by(PER_BROKER as usize)) {
        let stop = async {
            kafka.stop_broker(broker).await?;
            let handled = reader.handled.len();
            eventually("records flow without it", async || reader.handled.len() > handled + 100).await;
            Ok(())
        };
        send_during_fault(&producer, &topic, 6, first..first + PER_BROKER, stop).await?;
        kafka.restore_brokers().await?;
        eventually("the topic is in sync", async || {
            let partitions = kafka.client.admin().describe_topic(&topic).await.unwrap().partitions;
            partitions.iter().all(|partition| partition.in_sync_replicas.len() == 3)
        })
        .await;
    }
    wait_for("the flush", producer.close()).await?;
    assert_whole_and_in_order(&read_all(reader, 3 * PER_BROKER).await?, 6, 3 * PER_BROKER);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_frozen_leader_costs_a_timeout_and_no_record() -> TestResult {
    const TOTAL: u32 = 100_000;
    let kafka = Kafka::start_breakable().await?;
    let topic = kafka.topic(1).await?;
    let victim = kafka.leader(&topic, 0).await?;
    let client = kafka.builder().request_timeout(millis(3000)).connect_timeout(millis(2000)).await?;
    // The frozen broker can be the coordinator too, and the freeze can outlast the KIP-848 session timeout.
    let reader = reader_with(&kafka, &topic, |settings| settings.protocol(GroupProtocol::Classic)).await?;
    let producer = client.producer().await?;
    let freeze = async {
        freeze_with_records_in_flight(&kafka, victim, &producer).await?;
        wait_for("the flush", producer.flush()).await?;
        // A real broker now receives the requests that waited in its sockets.
        kafka.restore_brokers().await
    };
    send_during_fault(&producer, &topic, 1, 0..TOTAL, freeze).await?;
    wait_for("the flush", producer.close()).await?;
    let stored = read_to_end(&kafka.client, &topic).await?;
    assert!(stored.iter().map(|message| number_of(message.value())).eq(0..TOTAL));
    assert_whole_and_in_order(&read_all(reader, TOTAL).await?, 1, TOTAL);
    Ok(())
}

#[tokio::test]
async fn a_partition_without_a_leader_times_out_alone_and_works_again_later() -> TestResult {
    let kafka = Kafka::start_breakable().await?;
    let (admin, topic) = (kafka.client.admin(), unique("topic"));
    admin
        .create_topic(
            NewTopic::new(&topic).partitions(3).replication_factor(1).config("min.insync.replicas", "1"),
        )
        .await?;
    let producer = kafka.client.producer().delivery_timeout(millis(3000)).await?;
    let to_first = |number| numbered(&topic, number).with_partition(0);
    producer.send(to_first(0)).await?.await?;

    kafka.stop_broker(kafka.leader(&topic, 0).await?).await?;
    let doomed = producer.send(to_first(1)).await?;
    let error = assert_fails(
        wait_for("the timeout", doomed).await,
        ErrorKind::Timeout,
        &["3s", &format!("{topic}-0"), "no leader"],
    );
    assert!(!error.is_fatal());
    for _ in 0..6 {
        let keyless = Record::new(&topic).with_value(vec![b' '; 20_000]);
        assert_ne!(producer.send(keyless).await?.await?.partition, 0);
    }

    kafka.restore_brokers().await?;
    eventually("it has a leader", async || kafka.leader(&topic, 0).await.is_ok()).await;
    assert_eq!(producer.send(to_first(2)).await?.await?.offset, Some(1));
    assert_fails(producer.close().await, ErrorKind::Undelivered, &["1 record"]);
    Ok(())
}
