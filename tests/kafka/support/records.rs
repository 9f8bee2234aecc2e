//! Numbered records: writing them, and reading them back.

use ottla::{Client, Consumer, Message, Received, Record};

use super::{Kafka, TestResult, eventually, wait_for};

/// A record whose value is its number.
pub(crate) fn numbered(topic: &str, number: u32) -> Record<'_> {
    Record::new(topic).with_value(number.to_string())
}

pub(crate) fn number_of(value: Option<&[u8]>) -> u32 {
    str::from_utf8(value.expect("a value")).expect("text").trim_end().parse().expect("a number")
}

/// Stores these numbers, each on partition `number % partitions`.
pub(crate) async fn fill(
    client: &Client,
    topic: &str,
    partitions: u32,
    numbers: std::ops::Range<u32>,
) -> TestResult {
    let producer = client.producer().await?;
    for number in numbers {
        producer.send(numbered(topic, number).with_partition(number % partitions)).await?;
    }
    Ok(producer.close().await?)
}

/// All that a topic holds, by partition and offset.
pub(crate) async fn read_to_end(client: &Client, topic: &str) -> TestResult<Vec<Message>> {
    let mut consumer = client.consumer_without_group().subscribe([topic]).until_end().await?;
    let mut messages = Vec::new();
    while let Some(received) = wait_for("the end of the topic", consumer.recv()).await? {
        messages.push(received.into_parts().0);
    }
    consumer.close().await?;
    messages.sort_by_key(Message::partition);
    Ok(messages)
}

/// The next `count` messages, not yet acked.
pub(crate) async fn take(consumer: &mut Consumer, count: usize) -> TestResult<Vec<Received>> {
    let mut messages = Vec::new();
    for _ in 0..count {
        messages.push(wait_for("a message", consumer.recv()).await?.ok_or("the consumer has ended")?);
    }
    Ok(messages)
}

/// The numbers that a topic holds, by partition and offset.
pub(crate) async fn numbers_in(kafka: &Kafka, topic: &str) -> TestResult<Vec<u32>> {
    Ok(read_to_end(&kafka.client, topic).await?.iter().map(|message| number_of(message.value())).collect())
}

/// Takes and acks the next `count` messages, and returns their numbers.
pub(crate) async fn ack_numbers(consumer: &mut Consumer, count: usize) -> TestResult<Vec<u32>> {
    ack_next(consumer, count, |message| number_of(message.value())).await
}

pub(crate) async fn ack_offsets(consumer: &mut Consumer, count: usize) -> TestResult<Vec<i64>> {
    ack_next(consumer, count, Message::offset).await
}

async fn ack_next<T>(
    consumer: &mut Consumer,
    count: usize,
    extract: fn(&Message) -> T,
) -> TestResult<Vec<T>> {
    let messages = take(consumer, count).await?;
    let seen = messages.iter().map(|message| extract(message)).collect();
    messages.into_iter().for_each(Received::ack);
    Ok(seen)
}

/// Like [`numbers_in`], but it waits, as markers reach the log some time after a commit has returned.
pub(crate) async fn committed_numbers(kafka: &Kafka, topic: &str, at_least: u32) -> Vec<u32> {
    let mut numbers = Vec::new();
    eventually("the output is there", async || {
        numbers = numbers_in(kafka, topic).await.unwrap();
        numbers.len() >= at_least as usize
    })
    .await;
    numbers
}

/// A topic of one partition, with a batch for each ten of the numbers below `count`.
pub(crate) async fn topic_with_batches_of_ten(kafka: &Kafka, count: u32) -> TestResult<String> {
    let topic = kafka.topic(1).await?;
    for first in (0..count).step_by(10) {
        fill(&kafka.client, &topic, 1, first..first + 10).await?;
    }
    Ok(topic)
}
