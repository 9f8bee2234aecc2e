//! One topic's partitions, as a sender sees them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::time::Instant;

use super::intake::{Intake, Measured};
use crate::client::{DELETION_GRACE, Topic};
use crate::partitioner::{Partitioner, Partitions, Placement};
use crate::topic::unknown_partition;
use crate::{Error, ErrorKind, Result};

/// Records that may go anywhere stay on one partition for this many bytes. Counting batches instead
/// would send the most to the slowest broker.
const STICKY_BYTES: u64 = 16 << 10;
pub(super) struct Route {
    pub(super) topic: Arc<Topic>,
    /// By partition. A topic that came back smaller leaves more here than it has.
    pub(super) intakes: Vec<Arc<Intake>>,
    /// Why the latest look-up gave nothing, if it did not, and since when that is so.
    pub(super) trouble: Option<(Error, Instant)>,
    is_gone: bool,
    unavailable: Vec<u32>,
    sticky_bytes: AtomicU64,
}

impl Route {
    /// `draw` is a random number, so that short-lived producers do not all start on partition 0.
    pub(super) fn new(topic: Arc<Topic>, intakes: Vec<Arc<Intake>>, old: Option<&Self>, draw: u64) -> Self {
        let unavailable = (0..topic.partition_count()).filter(|p| topic.leader(*p).is_none()).collect();
        let sticky_bytes =
            old.map_or((draw >> 32) * STICKY_BYTES, |old| old.sticky_bytes.load(Ordering::Relaxed));
        Self { topic, intakes, trouble: None, is_gone: false, unavailable, sticky_bytes: sticky_bytes.into() }
    }

    /// The same route, after a look-up that gave this error.
    pub(super) fn troubled(&self, error: Error, now: Instant) -> Self {
        let since = self
            .trouble
            .as_ref()
            .filter(|(old, _)| old.kind() == error.kind())
            .map_or(now, |(_, since)| *since);
        let is_gone = error.kind() == ErrorKind::UnknownTopic && now >= since + DELETION_GRACE;
        let same = Self::new(self.topic.clone(), self.intakes.clone(), Some(self), 0);
        Self { trouble: Some((error, since)), is_gone, ..same }
    }

    /// Whether the topic has been deleted. The route stays, as the name may be used again.
    #[inline]
    pub(super) fn is_gone(&self) -> bool {
        self.is_gone
    }

    /// Why a partition that took records is no longer there, if it is not.
    pub(super) fn lacks(&self, partition: u32) -> Option<Error> {
        let count = self.topic.partition_count();
        let deleted = self.trouble.as_ref().filter(|_| self.is_gone).map(|(error, _)| error.clone());
        deleted.or_else(|| {
            (partition >= count)
                .then(|| unknown_partition(&self.topic.name, partition, count, "the record was placed on"))
        })
    }

    /// The partition for a record. Call it once for each, as partitioners may count.
    #[inline]
    pub(super) fn place(
        &self,
        measured: Measured<'_>,
        partitioner: &dyn Partitioner,
    ) -> Result<&Arc<Intake>> {
        let count = self.topic.partition_count();
        let (partition, chooser) = match measured.record.partition() {
            Some(partition) => (partition, "the record names"),
            None => {
                let partitions = Partitions::new(count).with_unavailable(&self.unavailable);
                match partitioner.partition(measured.record, &partitions) {
                    Placement::Partition(partition) => (partition, "the partitioner answered"),
                    Placement::Any => {
                        (partitions.in_turn(self.sticky_turn(measured.size)), "the producer chose")
                    }
                }
            }
        };
        (self.intakes.get(partition as usize).filter(|_| partition < count))
            .ok_or_else(|| unknown_partition(&self.topic.name, partition, count, chooser))
    }

    fn sticky_turn(&self, size: usize) -> u64 {
        // A large record moves one turn at most, or its size could step over the same partitions for ever.
        self.sticky_bytes.fetch_add((size as u64).min(STICKY_BYTES), Ordering::Relaxed) / STICKY_BYTES
    }
}
