//! Names of topics and partitions.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use regex_lite::Regex;

use crate::error::printable;
use crate::{Error, ErrorKind, Result};

const MAX_NAME_LENGTH: usize = 249;

/// One partition of one topic. Cheap to clone; prints as `topic-0`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    topic: Arc<str>,
    partition: u32,
}

impl TopicPartition {
    /// Partition number `partition` of `topic`.
    pub fn new(topic: impl AsRef<str>, partition: u32) -> Self {
        Self { topic: topic.as_ref().into(), partition }
    }

    /// The topic's name.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    #[inline]
    pub fn partition(&self) -> u32 {
        self.partition
    }

    /// Most names are shared, and comparing their addresses costs far less than comparing their text.
    #[inline]
    pub(crate) fn has_topic_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.topic, &other.topic) || self.topic == other.topic
    }

    /// Shares the name instead of copying it.
    pub(crate) fn of(topic: &Arc<str>, partition: u32) -> Self {
        Self { topic: topic.clone(), partition }
    }
}

impl<T: AsRef<str>> From<(T, u32)> for TopicPartition {
    fn from((topic, partition): (T, u32)) -> Self {
        Self::new(topic, partition)
    }
}

impl From<&TopicPartition> for TopicPartition {
    fn from(partition: &TopicPartition) -> Self {
        partition.clone()
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{}", printable(&self.topic), self.partition))
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A topic's id on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uuid(pub(crate) u128);

impl Uuid {
    /// What a broker without topic ids (before Kafka 2.8) reports.
    pub(crate) const NONE: Self = Self(0);

    /// As Kafka's tools print it. `None` for [`NONE`](Self::NONE).
    pub(crate) fn to_text(self) -> Option<String> {
        (self != Self::NONE).then(|| BASE64_URL_SAFE_NO_PAD.encode(self.0.to_be_bytes()))
    }

    /// Whether the two are known to name different topics.
    pub(crate) fn differs_from(self, other: Self) -> bool {
        self != other && self != Self::NONE && other != Self::NONE
    }
}

/// Distinguishes a topic from another of the same name, whether that is in the same cluster or in one that
/// has replaced it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TopicId {
    pub(crate) cluster_epoch: u32,
    pub(crate) uuid: Uuid,
}

impl TopicId {
    /// Whether the two are known to name different topics.
    pub(crate) fn differs_from(self, other: Self) -> bool {
        self.cluster_epoch != other.cluster_epoch || self.uuid.differs_from(other.uuid)
    }
}

/// Applies Kafka's rule for topic names.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let problem = if name.is_empty() {
        "is empty".to_owned()
    } else if name == "." || name == ".." {
        "is reserved".to_owned()
    } else if let Some(character) = name.chars().find(|c| !is_legal(*c)) {
        format!("contains {character:?}")
    } else if name.len() > MAX_NAME_LENGTH {
        format!("is {} characters long", name.len())
    } else {
        return Ok(());
    };
    let shown: String = name.chars().take(MAX_NAME_LENGTH).collect();
    Err(Error::new(ErrorKind::InvalidTopic, format!("the topic name {shown:?} {problem}"))
        .with_remedy(format!("use 1 to {MAX_NAME_LENGTH} ASCII letters, digits, '.', '_' or '-'")))
}

/// Compiles a regular expression that must match a whole name, as in the Java client and the brokers.
pub(crate) fn whole_name_regex(pattern: &str) -> Result<Regex, regex_lite::Error> {
    // It is first compiled alone, since `a)|(b` would be well formed between our own brackets.
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}

pub(crate) fn unknown_partition(topic: &str, partition: u32, count: u32, chooser: &str) -> Error {
    let text = format!("{chooser} partition {partition}, but topic {topic:?} has {count} partition(s)");
    Error::new(ErrorKind::UnknownPartition, text)
        .with_remedy(format!("choose from 0 to {}", count.saturating_sub(1)))
        .in_partition(&TopicPartition::new(topic, partition))
}

/// Groups items by topic, as requests list them. Only adjacent items are merged, so their order is kept.
pub(crate) fn group_by_topic<'a, T>(
    items: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (String, Vec<T>)> {
    let mut topics: Vec<(String, Vec<T>)> = Vec::new();
    for (partition, item) in items {
        match topics.last_mut() {
            Some((name, items)) if name == partition.topic() => items.push(item),
            _ => topics.push((partition.topic().to_owned(), vec![item])),
        }
    }
    topics.into_iter()
}

/// The reverse of [`group_by_topic`], for the topics of a response. `read` returns a partition's number and
/// its value.
pub(crate) fn split_by_partition<P, V>(
    topics: impl IntoIterator<Item = (String, Vec<P>)>,
    read: impl Fn(P) -> (u32, V),
) -> Vec<(TopicPartition, V)> {
    let mut items = Vec::new();
    for (name, partitions) in topics {
        let name = name.into();
        for partition in partitions {
            let (number, value) = read(partition);
            items.push((TopicPartition::of(&name, number), value));
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_kafkas_rule() {
        for legal in ["a", "a.b_c-D9", "...", &"x".repeat(249)] {
            assert!(check_name(legal).is_ok(), "{legal}");
        }
        for illegal in ["", ".", "..", "a b", "é", "a/b", &"x".repeat(250)] {
            assert_eq!(check_name(illegal).unwrap_err().kind(), ErrorKind::InvalidTopic, "{illegal}");
        }
    }
}
