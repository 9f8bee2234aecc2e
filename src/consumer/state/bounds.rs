//! Where partitions began and ended when a consumer subscribed to them. Pure.

use std::collections::BTreeMap;

use crate::TopicPartition;
use crate::consumer::StartAt;

#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) start: StartAt,
    pub(crate) end: i64,
    pub(crate) is_empty: bool,
}

/// A partition that is not listed here came later. It is read from its first record, so that
/// starting at the latest offset skips nothing new.
#[derive(Default)]
pub(crate) struct Bounds(BTreeMap<TopicPartition, Extent>);

impl Bounds {
    pub(crate) fn extend(&mut self, more: Vec<(TopicPartition, Extent)>) {
        self.0.extend(more);
    }

    pub(crate) fn forget(&mut self, topic: &str) {
        self.0.retain(|partition, _| partition.topic() != topic);
    }

    pub(crate) fn lower_end(&mut self, partition: &TopicPartition, end: i64) {
        self.0.get_mut(partition).into_iter().for_each(|extent| extent.end = end);
    }

    /// Where to start if nothing is committed.
    pub(crate) fn start(&self, partition: &TopicPartition) -> StartAt {
        self.0.get(partition).map_or(StartAt::Earliest, |extent| extent.start)
    }

    pub(crate) fn end(&self, partition: &TopicPartition) -> i64 {
        self.0.get(partition).map_or(0, |extent| extent.end)
    }

    pub(crate) fn has_records(&self, partition: &TopicPartition) -> bool {
        self.0.get(partition).is_some_and(|extent| !extent.is_empty)
    }

    /// The partitions that had records, with their ends.
    pub(crate) fn ends(&self) -> impl Iterator<Item = (&TopicPartition, i64)> {
        self.0
            .iter()
            .filter(|(_, extent)| !extent.is_empty)
            .map(|(partition, extent)| (partition, extent.end))
    }
}
