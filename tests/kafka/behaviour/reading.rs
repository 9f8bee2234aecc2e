//! Reading without a group: where to start, and how to steer.

use futures_util::{FutureExt, StreamExt, TryStreamExt};
use ottla::{Compression, Event, Record, StartAt};

use crate::support::*;

#[tokio::test]
async fn reading_starts_where_it_is_told_to() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("retention.ms", "-1")]).await?;
    let producer = kafka.client.producer().await?;
    for number in 0..10 {
        producer.send(numbered(&topic, number).with_timestamp(1000 * i64::from(number))).await?;
    }
    producer.flush().await?;

    let starts = [
        (StartAt::Earliest, 0),
        (StartAt::Offset(4), 4),
        (StartAt::Timestamp(6500), 7),
        (StartAt::Timestamp(50_000), 10),
        (StartAt::Latest, 10),
        (StartAt::Offset(10), 10),
    ];
    let mut consumers = Vec::new();
    for (start, first) in starts {
        let consumer = kafka.client.consumer_without_group().assign([(&topic, 0)]).start_at(start).await?;
        assert_eq!(consumer.control().position((&topic, 0)).await?, i64::from(first), "{start:?}");
        consumers.push((consumer, first));
    }
    producer.send(numbered(&topic, 10)).await?;
    for (mut consumer, first) in consumers {
        assert_eq!(ack_numbers(&mut consumer, 1).await?, [first]);
    }
    Ok(())
}

#[tokio::test]
async fn an_offset_past_the_end_is_reported_and_reading_goes_on_from_the_end() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..3).await?;
    let mut consumer =
        kafka.client.consumer_without_group().subscribe([&topic]).start_at(StartAt::Offset(99)).await?;
    let is_reset = |event: &Event| matches!(event, Event::OffsetOutOfRange { wanted: 99, resumed_at: 3, .. });
    eventually("the reset is told", async || kafka.events.any(is_reset)).await;
    fill(&kafka.client, &topic, 1, 3..4).await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [3]);
    Ok(())
}

#[tokio::test]
async fn a_seek_discards_what_was_fetched() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..100).await?;
    let mut consumer = kafka.client.consumer_without_group().subscribe([&topic]).await?;
    let control = consumer.control();
    assert_eq!(ack_numbers(&mut consumer, 2).await?, [0, 1]);
    for (to, expected) in
        [(StartAt::Offset(50), [50, 51]), (StartAt::Offset(7), [7, 8]), (StartAt::Earliest, [0, 1])]
    {
        control.seek((&topic, 0), StartAt::Latest)?;
        control.seek((&topic, 0), to)?;
        assert_eq!(ack_numbers(&mut consumer, 2).await?, expected);
    }
    assert_eq!((control.position((&topic, 0)).await?, control.lag((&topic, 0)).await?), (2, 98));
    ack_numbers(&mut consumer, 98).await?;
    assert_eq!(control.lag((&topic, 0)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_paused_partition_waits_and_goes_on_where_it_was() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    fill(&kafka.client, &topic, 2, 0..10).await?;
    let mut consumer = kafka.client.consumer_without_group().subscribe([&topic]).await?;
    let control = consumer.control();
    let first = take(&mut consumer, 1).await?.remove(0);
    control.pause(first.topic_partition())?;

    let (paused, other) = (first.partition(), 1 - first.partition());
    assert_eq!(ack_numbers(&mut consumer, 5).await?, [0, 2, 4, 6, 8].map(|number| number + other));
    assert!(stays_pending(consumer.recv()).await);
    assert_eq!(control.lag(first.topic_partition()).await?, 4);
    control.resume(first.topic_partition())?;
    assert_eq!(ack_numbers(&mut consumer, 4).await?, [2, 4, 6, 8].map(|number| number + paused));
    Ok(())
}

#[tokio::test]
async fn batches_streams_and_cancelled_calls_each_give_every_message_once_and_in_order() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(4).await?;
    // The fourth partition stays empty.
    fill(&kafka.client, &topic, 3, 0..30_000).await?;
    for way in ["batches", "stream", "cancelled"] {
        let mut consumer = kafka.client.consumer_without_group().subscribe([&topic]).until_end().await?;
        let mut numbers = Vec::new();
        let read = async {
            match way {
                "batches" => {
                    while let Some(batch) = consumer.recv_batch(777).await? {
                        assert!((1..=777).contains(&batch.len()) && batch.iter().count() == batch.len());
                        numbers.extend(batch.iter().map(|message| number_of(message.value())));
                    }
                }
                "stream" => {
                    numbers =
                        consumer.stream().map_ok(|message| number_of(message.value())).try_collect().await?
                }
                _ => loop {
                    match consumer.stream().next().now_or_never() {
                        Some(Some(message)) => numbers.push(number_of(message?.value())),
                        Some(None) => break,
                        None => tokio::task::yield_now().await,
                    }
                },
            }
            ottla::Result::<()>::Ok(())
        };
        wait_for(way, read).await?;
        for partition in 0..3 {
            assert!(
                numbers
                    .iter()
                    .copied()
                    .filter(|number| number % 3 == partition)
                    .eq((partition..30_000).step_by(3)),
                "{way}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn reading_to_the_end_leaves_out_what_came_after_the_start() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..3).await?;
    let mut consumer = kafka.client.consumer_without_group().subscribe([&topic]).until_end().await?;
    consumer.control().pause((&topic, 0))?;
    fill(&kafka.client, &topic, 1, 3..6).await?;
    consumer.control().resume((&topic, 0))?;
    assert_eq!(ack_numbers(&mut consumer, 3).await?, [0, 1, 2]);
    assert!(wait_for("the end", consumer.recv()).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_batch_larger_than_the_buffer_gets_through() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    for (partition, codec) in [(0, Compression::None), (1, Compression::Lz4), (2, Compression::None)] {
        let producer = kafka.client.producer().compression(codec).await?;
        for _ in 0..3 {
            producer.send(Record::new(&topic).with_partition(partition).with_value(vec![7; 500_000])).await?;
        }
        producer.close().await?;
    }
    let mut consumer = kafka.client.consumer_without_group().subscribe([&topic]).buffer_bytes(4096).await?;
    assert!(take(&mut consumer, 9).await?.iter().all(|message| message.value() == Some(&vec![7; 500_000])));
    Ok(())
}

#[tokio::test]
async fn a_partition_stuck_on_ten_times_the_buffer_does_not_hold_up_the_others() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(6).await?;
    let producer = kafka.client.producer().batch_bytes(20_000).await?;
    for number in 0..5000 {
        let partition = if number < 2500 { 0 } else { 1 + number % 5 };
        producer
            .send(Record::new(&topic).with_partition(partition).with_value(format!("{number:<1000}")))
            .await?;
    }
    producer.close().await?;

    let mut consumer =
        kafka.client.consumer_without_group().subscribe([&topic]).buffer_bytes(250_000).await?;
    let control = consumer.control();
    let mut others = 0;
    let mut is_stuck = false;
    while others < 2500 || !is_stuck {
        if take(&mut consumer, 1).await?[0].partition() == 0 {
            assert!(!std::mem::replace(&mut is_stuck, true));
            control.pause((&topic, 0))?;
        } else {
            others += 1;
        }
    }
    control.resume((&topic, 0))?;
    assert_eq!(ack_numbers(&mut consumer, 2499).await?, Vec::from_iter(1..2500));
    Ok(())
}
