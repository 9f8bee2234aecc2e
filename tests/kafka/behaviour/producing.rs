use std::collections::BTreeSet;

use ottla::partitioner::{self, HashMod, Placement, RoundRobin};
use ottla::{ErrorKind, Event, Record};

use crate::support::*;

#[tokio::test]
async fn keys_land_where_the_partitioner_says_unless_the_record_names_a_partition() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(6).await?;
    let keyed = Record::new(&topic).with_key("14103");
    let by_default = kafka.client.producer().await?;
    assert_eq!(by_default.send(&keyed).await?.await?.partition, 4);
    let like_old_java = kafka.client.producer().partitioner(HashMod::java_string()).await?;
    assert_eq!(like_old_java.send(&keyed).await?.await?.partition, 3);
    assert_eq!(like_old_java.send(keyed.with_partition(5)).await?.await?.partition, 5);
    Ok(())
}

#[tokio::test]
async fn a_partitioner_is_asked_once_for_each_record_even_when_it_waits_for_room() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    let producer = kafka.client.producer().partitioner(RoundRobin::new()).buffer_bytes(1024).await?;
    for number in 0..300 {
        producer.send(numbered(&topic, number)).await?;
    }
    producer.close().await?;
    let messages = read_to_end(&kafka.client, &topic).await?;
    assert_eq!(messages.len(), 300);
    assert!(messages.iter().all(|message| number_of(message.value()) % 3 == message.partition()));
    Ok(())
}

#[tokio::test]
async fn keyless_records_stay_together_for_a_while_and_reach_every_partition() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(4).await?;
    let producer = kafka.client.producer().await?;
    let mut deliveries = Vec::new();
    for _ in 0..1000 {
        deliveries.push(producer.send(Record::new(&topic).with_value(&[0; 100])).await?);
    }
    let mut partitions = Vec::new();
    for delivery in deliveries {
        partitions.push(delivery.await?.partition);
    }
    partitions.dedup();
    assert_eq!(partitions.len(), 8, "125 KiB is eight turns: {partitions:?}");
    assert_eq!(BTreeSet::from_iter(partitions).len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_partition_out_of_range_fails_that_record_alone() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let own_number = partitioner::from_fn(|record, _| Placement::Partition(number_of(record.value())));
    let producer = kafka.client.producer().partitioner(own_number).await?;
    producer.send(numbered(&topic, 0)).await?;
    let words = ["partitioner answered partition 7", "has 2 partition"];
    assert_fails(producer.send(numbered(&topic, 7)).await, ErrorKind::UnknownPartition, &words);
    assert_fails(
        producer.send(numbered(&topic, 0).with_partition(2)).await,
        ErrorKind::UnknownPartition,
        &["names partition 2"],
    );
    producer.send(numbered(&topic, 1)).await?;
    producer.close().await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 1]);
    Ok(())
}

#[tokio::test]
async fn a_batch_lingers_until_it_is_full_or_flushed() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().linger(TEST_TIMEOUT + millis(9000)).batch_bytes(1000).await?;
    let record = Record::new(&topic).with_value(&[0; 600]);
    let mut first = producer.send(&record).await?;
    assert!(stays_pending(&mut first).await);
    let mut second = producer.send(&record).await?;
    assert_eq!(wait_for("the full batch", first).await?.offset, Some(0));
    assert!(stays_pending(&mut second).await);
    wait_for("the flush", producer.flush()).await?;
    assert_eq!(second.await?.offset, Some(1));
    Ok(())
}

#[tokio::test]
async fn a_thread_that_sends_with_several_producers_uses_the_routes_of_each() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let producers = [kafka.client.producer().await?, kafka.client.producer().await?];
    for number in 0..1000 {
        // Each has a long turn, and then they alternate.
        let index = if number < 400 { number / 200 } else { number % 2 };
        producers[index as usize].send(numbered(&topic, number)).await?;
    }
    for producer in producers {
        producer.close().await?;
        assert_eq!(producer.stats().records, 500);
    }
    Ok(())
}

#[tokio::test]
async fn try_send_works_from_the_first_record_and_refuses_when_the_buffer_is_full() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().buffer_bytes(8192).linger(TEST_TIMEOUT + millis(9000)).await?;
    let mut next = 0;
    // The first round waits for the topic's metadata, and the second does not.
    for _ in 0..2 {
        let first = next;
        let error = loop {
            match producer.try_send(numbered(&topic, next)) {
                Ok(_) => next += 1,
                error => break error,
            }
        };
        assert_fails(error, ErrorKind::BufferFull, &["8192", "buffer_bytes"]);
        assert!(next > first + 5);
        wait_for("room", producer.send(numbered(&topic, next))).await?;
        next += 1;
        wait_for("the flush", producer.flush()).await?;
    }
    assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..next));
    Ok(())
}

#[tokio::test]
async fn a_record_that_the_topic_finds_too_large_does_not_fail_its_neighbours() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "2000")]).await?;
    let failed = Recorder::new();
    let log = failed.clone();
    let builder = kafka
        .client
        .producer()
        .on_undelivered(move |record, error| log.push((number_of(record.value()), error.kind())));
    let producer = builder.linger(TEST_TIMEOUT).await?;
    let mut deliveries = Vec::new();
    for number in 0..500 {
        let width = if number % 200 == 77 { 3000 } else { 20 };
        deliveries.push(producer.send(Record::new(&topic).with_value(format!("{number:<width$}"))).await?);
    }
    let error =
        assert_fails(producer.close().await, ErrorKind::Undelivered, &["3 record", "max.message.bytes"]);
    assert_eq!((error.failed_records(), error.may_be_written()), (3, false));
    assert_eq!(failed.entries(), [77, 277, 477].map(|number| (number, ErrorKind::RecordTooLarge)));

    let stored = numbers_in(&kafka, &topic).await?;
    assert_eq!(stored, Vec::from_iter((0..500).filter(|number| number % 200 != 77)));
    for (number, delivery) in (0..).zip(deliveries) {
        let offset = stored.iter().position(|stored| *stored == number).map(|offset| offset as i64);
        assert_eq!(delivery.await.ok().and_then(|stored| stored.offset), offset);
    }
    assert!(!kafka.events.any(|event| matches!(event, Event::PossibleLoss { .. })));
    Ok(())
}

#[tokio::test]
async fn a_record_that_a_compacted_topic_refuses_does_not_fail_its_neighbours() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("cleanup.policy", "compact")]).await?;
    let producer = kafka.client.producer().linger(TEST_TIMEOUT).await?;
    for number in 0..6 {
        let record = numbered(&topic, number);
        producer
            .send(if [0, 3].contains(&number) { record } else { record.with_key(number.to_string()) })
            .await?;
    }
    assert_fails(producer.close().await, ErrorKind::Undelivered, &["2 record", "needs a key"]);
    assert_eq!(numbers_in(&kafka, &topic).await?, [1, 2, 4, 5]);
    Ok(())
}

#[tokio::test]
async fn one_clones_flush_does_not_hide_a_failure_from_another() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "1000")]).await?;
    let producer = kafka.client.producer().await?;
    let earlier = producer.clone();
    drop(producer.send(Record::new(&topic).with_value(&[0; 2000])).await?);

    let error = assert_fails(producer.flush().await, ErrorKind::Undelivered, &["1 record"]);
    assert_eq!(error.first_failure().map(ottla::Error::kind), Some(ErrorKind::RecordTooLarge));
    producer.flush().await?;
    producer.clone().flush().await?;
    assert_fails(earlier.close().await, ErrorKind::Undelivered, &["1 record"]);
    assert!(
        assert_fails(producer.send(numbered(&topic, 0)).await, ErrorKind::Closed, &["closed"]).is_fatal()
    );
    Ok(())
}

#[tokio::test]
async fn a_dropped_producer_still_delivers_and_reports_its_failures() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "1000")]).await?;
    let producer = kafka.client.producer().linger(TEST_TIMEOUT + millis(9000)).await?;
    producer.send(Record::new(&topic).with_value(&[0; 2000])).await?;
    let delivery = producer.send(numbered(&topic, 1)).await?;
    drop(producer);
    assert_eq!(wait_for("the delivery", delivery).await?.offset, Some(0));
    let is_report =
        |event: &Event| matches!(event, Event::Undelivered { error, .. } if error.failed_records() == 1);
    eventually("the failure is told", async || kafka.events.any(is_report)).await;
    Ok(())
}

#[tokio::test]
async fn a_producer_follows_a_topic_that_gains_partitions() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let last = partitioner::from_fn(|_, partitions| Placement::Partition(partitions.count() - 1));
    let producer = kafka.client.producer().partitioner(last).await?;
    assert_eq!(producer.send(numbered(&topic, 0)).await?.await?.partition, 0);
    kafka.client.admin().grow_topic(&topic, 2).await?;
    assert_eq!(producer.send(numbered(&topic, 1).with_partition(1)).await?.await?.offset, Some(0));
    kafka.builder().await?.admin().grow_topic(&topic, 3).await?;
    eventually("the partitioner sees three", async || {
        producer.send(numbered(&topic, 2)).await.unwrap().await.unwrap().partition == 2
    })
    .await;
    Ok(())
}

#[test]
fn deliveries_fail_instead_of_hanging_when_the_producers_runtime_stops() -> TestResult {
    let outer = tokio::runtime::Runtime::new()?;
    let inner = tokio::runtime::Runtime::new()?;
    let kafka = outer.block_on(Kafka::start())?;
    let topic = outer.block_on(kafka.topic(1))?;
    let producer = inner.block_on(async { kafka.builder().await?.producer().linger(TEST_TIMEOUT).await })?;
    let delivery = inner.block_on(producer.send(numbered(&topic, 0)))?;
    drop(inner);
    assert_fails(outer.block_on(wait_for("the failure", delivery)), ErrorKind::Closed, &["runtime"]);
    assert_fails(
        outer.block_on(wait_for("the report", producer.flush())),
        ErrorKind::Undelivered,
        &["1 record"],
    );
    Ok(())
}
