//! The consumer's statistics.

use super::shared::Shared;
use super::state::Phase;
use crate::monitoring::publish_gauges;
use crate::stats::{ConsumerStats, PartitionStats};

impl Shared {
    pub(super) fn stats(&self) -> ConsumerStats {
        let (messages, partitions) = self.with(|state| {
            let owned = state.partitions().filter(|(_, partition)| partition.phase != Phase::Released);
            let partitions = owned.map(|(_, partition)| {
                let position = partition.progress.position.map(|position| position.offset);
                (partition.name.clone(), PartitionStats::new(position, partition.fetching.end))
            });
            (state.handed_over, partitions.collect())
        });
        self.meters.snapshot(messages, self.memory.bytes(), partitions)
    }

    /// Call it when a rebalance has settled, so that what was let go and taken back is no change.
    pub(super) fn note_assignment(&self) {
        let owned = self.with(|state| state.names(|partition| partition.phase != Phase::Released));
        self.meters.on_assignment(self.settings.group.as_deref().unwrap_or_default(), owned);
    }

    /// Runs until it is dropped.
    pub(super) async fn publish_gauges(&self) {
        publish_gauges(|| self.meters.publish(&self.stats())).await;
    }
}
