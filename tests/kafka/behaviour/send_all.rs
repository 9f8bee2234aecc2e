//! Queueing many records with one call.

use ottla::partitioner::RoundRobin;
use ottla::{Error, ErrorKind, Record};

use crate::support::*;

fn numbered_records(topic: &str, numbers: std::ops::Range<u32>) -> Vec<Record<'_>> {
    numbers.map(|number| numbered(topic, number)).collect()
}

fn unqueued_numbers(error: &Error) -> Vec<u32> {
    error.undelivered_records().iter().map(|undelivered| number_of(undelivered.record.value())).collect()
}

#[tokio::test]
async fn each_record_is_placed_once_and_keeps_its_order_and_tag_even_when_it_waits_for_room() -> TestResult {
    let kafka = Kafka::start().await?;
    for buffer_bytes in [8 << 10, 32 << 20] {
        let (topic, stored) = (kafka.topic(3).await?, Recorder::new());
        let recorder = stored.clone();
        let builder = kafka.client.producer().partitioner(RoundRobin::new()).buffer_bytes(buffer_bytes);
        let producer = builder
            .on_delivery(move |record, result| recorder.push((record.tag(), result.unwrap().offset)))
            .await?;
        let records =
            Vec::from_iter((0..6000).map(|number| numbered(&topic, number).with_tag(number.into())));
        wait_for("the deliveries", producer.send_all(&records).await?).await?;

        let mut stored = stored.entries();
        stored.sort_unstable();
        assert!(stored.into_iter().eq((0..6000).map(|tag| (tag, Some(tag as i64 / 3)))));
        assert!(
            numbers_in(&kafka, &topic)
                .await?
                .into_iter()
                .eq((0..3).flat_map(|first| (first..6000).step_by(3)))
        );
    }
    Ok(())
}

#[tokio::test]
async fn records_of_several_topics_and_no_records_are_fine() -> TestResult {
    let kafka = Kafka::start().await?;
    let topics = [kafka.topic(1).await?, kafka.topic(1).await?];
    let producer = kafka.client.producer().await?;
    producer.send_all(&[]).await?.await?;
    // The topic changes with each record at first, and then with every fiftieth.
    let topic_of = |number: u32| (if number < 20 { number } else { number / 50 } % 2) as usize;
    let records = Vec::from_iter((0..300).map(|number| numbered(&topics[topic_of(number)], number)));
    producer.send_all(&records).await?.await?;
    for (index, topic) in topics.iter().enumerate() {
        assert_eq!(
            numbers_in(&kafka, topic).await?,
            Vec::from_iter((0..300).filter(|n| topic_of(*n) == index))
        );
    }
    Ok(())
}

#[tokio::test]
async fn it_stops_at_a_bad_record_and_gives_back_all_that_it_did_not_queue() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    let mut records = numbered_records(&topic, 0..100);
    records[60] = numbered(&topic, 60).with_partition(7);
    let error = producer.send_all(&records).await.unwrap_err();
    assert_eq!(
        (error.kind(), unqueued_numbers(&error)),
        (ErrorKind::UnknownPartition, Vec::from_iter(60..100))
    );
    let kinds = [0, 1].map(|index| error.undelivered_records()[index].error.kind());
    assert_eq!(kinds, [ErrorKind::UnknownPartition, ErrorKind::Aborted]);

    producer.close().await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..60));
    let error = producer.send_all(&records).await.unwrap_err();
    assert_eq!((error.kind(), error.undelivered_records().len()), (ErrorKind::Closed, 100));
    Ok(())
}

#[tokio::test]
async fn when_no_room_comes_free_each_record_is_either_stored_or_given_back() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    let builder = kafka.client.producer().partitioner(RoundRobin::new()).buffer_bytes(8 << 10);
    let producer = builder.max_block(millis(0)).await?;
    // It may not wait for the metadata either.
    producer.try_send(numbered(&topic, 0))?.await?;
    let error = producer.send_all(&numbered_records(&topic, 1..200_000)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BufferFull);
    producer.close().await?;
    let stored = sorted(numbers_in(&kafka, &topic).await?);
    assert!(stored.len() > 10 && stored.into_iter().chain(unqueued_numbers(&error)).eq(0..200_000));
    Ok(())
}

#[tokio::test]
async fn deliveries_count_only_their_own_failures_in_a_batch_that_is_split() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "2000")]).await?;
    let producer = kafka.client.producer().linger(TEST_TIMEOUT + millis(9000)).await?;
    let mut records = numbered_records(&topic, 0..60);
    for index in [25, 39] {
        records[index] = Record::new(&topic).with_value(&[b' '; 3000]);
    }
    let mut calls = Vec::new();
    for part in records.chunks(20) {
        calls.push(producer.send_all(part).await?);
    }
    assert!(stays_pending(&mut calls[0]).await);
    assert_fails(producer.flush().await, ErrorKind::Undelivered, &["2 record(s)"]);
    let [first, second, third] = calls.try_into().expect("three calls");
    first.await?;
    assert_fails(second.await, ErrorKind::Undelivered, &["2 record(s)", "MESSAGE_TOO_LARGE"]);
    third.await?;
    assert_eq!(numbers_in(&kafka, &topic).await?.len(), 58);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn calls_from_several_threads_each_keep_their_order() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, producer) = (kafka.topic(5).await?, kafka.client.producer().await?);
    let send = |task: u32| {
        let (topic, producer) = (topic.clone(), producer.clone());
        tokio::spawn(async move {
            for first in (task * 5000..(task + 1) * 5000).step_by(50) {
                let keyed = |number: u32| numbered(&topic, number).with_key(number.to_string());
                producer.send_all(&Vec::from_iter((first..first + 50).map(keyed))).await.unwrap();
            }
        })
    };
    for task in [0, 1, 2, 3].map(send) {
        wait_for("the task", task).await?;
    }
    producer.close().await?;
    let mut messages = read_to_end(&kafka.client, &topic).await?;
    messages.sort_by_key(|message| (message.partition(), number_of(message.value()) / 5000));
    assert!(messages.is_sorted_by_key(|message| (message.partition(), number_of(message.value()))));
    assert!(
        sorted(messages.iter().map(|message| number_of(message.value())).collect()).into_iter().eq(0..20_000)
    );
    Ok(())
}

#[tokio::test]
async fn a_transaction_commits_all_of_them_or_none_after_an_error() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut producer = kafka.client.producer().transactional(unique("writer")).await?;
    let mut records = numbered_records(&topic, 0..50);
    records.push(numbered(&topic, 50).with_timestamp(-5));
    let transaction = producer.begin().await?;
    assert_fails(transaction.send_all(&records).await, ErrorKind::InvalidInput, &["timestamp -5"]);
    assert!(transaction.commit().await.is_err());
    let transaction = producer.begin().await?;
    transaction.send_all(&records[20..50]).await?;
    transaction.commit().await?;
    assert_eq!(committed_numbers(&kafka, &topic, 30).await, Vec::from_iter(20..50));
    Ok(())
}
