//! Numbered records: writing them, and reading them back.

use ottla::{Client, Consumer, Message, Received, Record};

use super::{Outcome, soon};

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
) -> Outcome {
    let producer = client.producer().await?;
    for number in numbers {
        producer.send(numbered(topic, number).with_partition(number % partitions)).await?;
    }
    Ok(producer.close().await?)
}

/// All that a topic holds, by partition and offset.
pub(crate) async fn read_to_end(client: &Client, topic: &str) -> Outcome<Vec<Message>> {
    let mut consumer = client.consumer_without_group().subscribe([topic]).until_end().await?;
    let mut messages = Vec::new();
    while let Some(received) = soon("the end of the topic", consumer.recv()).await? {
        messages.push(received.into_parts().0);
    }
    consumer.close().await?;
    messages.sort_by_key(Message::partition);
    Ok(messages)
}

/// The next `count` messages, not yet acked.
pub(crate) async fn take(consumer: &mut Consumer, count: usize) -> Outcome<Vec<Received>> {
    let mut messages = Vec::new();
    for _ in 0..count {
        messages.push(soon("a message", consumer.recv()).await?.ok_or("the consumer has ended")?);
    }
    Ok(messages)
}
