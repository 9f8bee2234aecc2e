//! Items about partitions, between a call's flat list and the topics of a request or a response.

use crate::topic::{check_name, group_by_topic};
use crate::{Result, TopicPartition};

/// An item about a partition, which has failed if the topic's name is illegal or `input` is an error.
pub(super) fn checked<I>(
    partition: impl Into<TopicPartition>,
    input: Result<I>,
) -> (TopicPartition, Result<I>) {
    let partition = partition.into();
    let input = check_name(partition.topic()).and(input);
    (partition, input)
}

/// Gathers items under their topics, as requests want them.
pub(super) fn by_topic<I, P, T>(
    items: &[(TopicPartition, I)],
    partition: impl Fn(u32, &I) -> P,
    topic: impl Fn(String, Vec<P>) -> T,
) -> Vec<T> {
    let partitions = items.iter().map(|(key, input)| (key, partition(key.partition(), input)));
    group_by_topic(partitions).map(|(name, partitions)| topic(name, partitions)).collect()
}

/// The reverse, for the topics of a response.
pub(super) fn by_partition<P, V>(
    topics: impl IntoIterator<Item = (String, Vec<P>)>,
    read: impl Fn(P) -> (u32, V),
) -> Vec<(TopicPartition, V)> {
    let mut items = Vec::new();
    for (name, partitions) in topics {
        let name = name.into();
        items.extend(
            partitions.into_iter().map(&read).map(|(p, value)| (TopicPartition::of(&name, p), value)),
        );
    }
    items
}
