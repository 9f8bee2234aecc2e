//! The format of dead letters, and storing them outside a transaction.

use crate::client::NEW_TOPIC_GRACE;
use crate::consumer::dispatch::ConsumerView;
use crate::setting::require;
use crate::topic::check_name;
use crate::{Message, Producer, Record, Result};

/// Users store these names and values, so they never change. See `docs/processing.md`.
const PREFIX: &str = "ottla.dead-letter.";
/// So that an error that quotes the message cannot double its size.
const MAX_ERROR_BYTES: usize = 1024;

pub(super) fn record(
    topic: &str,
    message: &Message,
    group: Option<&str>,
    error: &str,
    attempts: u32,
) -> Record<'static> {
    let error_end = (0..=error.len().min(MAX_ERROR_BYTES)).rfind(|end| error.is_char_boundary(*end));
    let facts = [
        ("topic", message.topic().to_owned()),
        ("partition", message.partition().to_string()),
        ("offset", message.offset().to_string()),
        ("timestamp", message.timestamp().to_string()),
        ("group", group.unwrap_or_default().to_owned()),
        ("attempts", attempts.to_string()),
        ("error", error[..error_end.unwrap_or(0)].to_owned()),
    ];
    facts
        .into_iter()
        .fold(message.to_record(topic), |record, (name, value)| {
            record.with_header(format!("{PREFIX}{name}"), value)
        })
        .into_owned()
}

/// Finds a bad topic at the start, and not at the first failure.
pub(super) async fn check_topic(consumer: &ConsumerView, topic: &str) -> Result<()> {
    check_name(topic)?;
    require(!consumer.is_subscribed(topic), || {
        format!(
            "this consumer reads {topic:?}, so its dead letters would come back for ever; choose another topic"
        )
    })?;
    let cluster = consumer.cluster();
    let found = cluster.require_topics(&[topic.into()], NEW_TOPIC_GRACE, cluster.request_timeout).await;
    found.map(drop).map_err(|error| error.context("cannot use the dead-letter topic"))
}

/// Returns once all are stored. There is a producer whenever there can be dead letters.
pub(super) async fn send(producer: Option<&Producer>, dead_letters: Vec<Record<'static>>) -> Result<()> {
    let Some(producer) = producer else { return Ok(()) };
    let mut deliveries = Vec::new();
    for letter in dead_letters {
        deliveries.push(producer.send(letter).await?);
    }
    for delivery in deliveries {
        delivery.await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_error_is_cut_between_characters() {
        let message = Message::new(Record::new("in"), 0).unwrap();
        let letter = record("dead", &message, None, &format!("x{}", "é".repeat(600)), 1);
        let error = letter.headers().last().and_then(|header| header.value()).unwrap();
        assert_eq!(str::from_utf8(error).unwrap(), format!("x{}", "é".repeat(511)));
    }
}
