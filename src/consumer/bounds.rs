//! Where partitions began and ended when a consumer subscribed to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::StartAt;
use super::settings::Settings;
use crate::client::{Cluster, Topic};
use crate::wire::messages::{EARLIEST_TIMESTAMP, LATEST_TIMESTAMP};
use crate::{Result, TopicPartition};

#[derive(Clone, Copy)]
struct Extent {
    start: StartAt,
    end: i64,
    is_empty: bool,
}

/// A partition that is not listed here came later. It is read from its first record, so that
/// starting at the latest offset skips nothing new.
#[derive(Default)]
pub(super) struct Bounds(BTreeMap<TopicPartition, Extent>);

impl Bounds {
    /// Asks for no more than the settings need.
    pub(super) async fn measure(
        cluster: &Cluster,
        settings: &Settings,
        partitions: Vec<TopicPartition>,
    ) -> Result<Self> {
        let offsets = async |needed: bool, time: i64| {
            let asked = partitions.iter().filter(|_| needed).map(|partition| (partition.clone(), time));
            cluster.offsets(&asked.collect(), settings.isolation).await
        };
        let ends =
            offsets(settings.until_end || settings.start_at == StartAt::Latest, LATEST_TIMESTAMP).await?;
        let beginnings = offsets(settings.until_end, EARLIEST_TIMESTAMP).await?;
        let extents = partitions.iter().map(|partition| {
            let end = ends.get(partition).copied().unwrap_or(0);
            let start =
                if settings.start_at == StartAt::Latest { StartAt::Offset(end) } else { settings.start_at };
            let is_empty = beginnings.get(partition).is_none_or(|beginning| *beginning >= end);
            (partition.clone(), Extent { start, end, is_empty })
        });
        Ok(Self(extents.collect()))
    }

    pub(super) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub(super) fn forget(&mut self, topic: &str) {
        self.0.retain(|partition, _| partition.topic() != topic);
    }

    pub(super) fn lower_end(&mut self, partition: &TopicPartition, end: i64) {
        self.0.get_mut(partition).into_iter().for_each(|extent| extent.end = end);
    }

    /// Where to start if nothing is committed.
    pub(super) fn start(&self, partition: &TopicPartition) -> StartAt {
        self.0.get(partition).map_or(StartAt::Earliest, |extent| extent.start)
    }

    pub(super) fn end(&self, partition: &TopicPartition) -> i64 {
        self.0.get(partition).map_or(0, |extent| extent.end)
    }

    pub(super) fn has_records(&self, partition: &TopicPartition) -> bool {
        self.0.get(partition).is_some_and(|extent| !extent.is_empty)
    }

    /// The partitions that had records, with their ends.
    pub(super) fn ends(&self) -> impl Iterator<Item = (&TopicPartition, i64)> {
        self.0
            .iter()
            .filter(|(_, extent)| !extent.is_empty)
            .map(|(partition, extent)| (partition, extent.end))
    }
}

pub(super) fn partitions_of(topic: &Arc<Topic>) -> impl Iterator<Item = TopicPartition> + use<'_> {
    (0..topic.partition_count()).map(|number| TopicPartition::of(&topic.name, number))
}
