//! One topic's partitions, as a sender sees them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::intake::{Intake, Measured};
use super::sticky::Sticky;
use crate::client::{MissingTopic, Topic};
use crate::partitioner::{Partitioner, Partitions, Placement};
use crate::topic::unknown_partition;
use crate::{Error, ErrorKind, Result};

/// A topic whose look-ups have failed for this long may have been deleted together with its ACLs.
const TROUBLE_LIFETIME: Duration = Duration::from_secs(300);

pub(super) struct Route {
    pub(super) topic: Arc<Topic>,
    /// By partition. A topic that came back smaller leaves more here than it has.
    pub(super) intakes: Vec<Arc<Intake>>,
    /// Why the latest look-up gave nothing, if it did not, and since when that is so.
    pub(super) trouble: Option<(Error, Instant)>,
    is_gone: bool,
    unavailable: Vec<u32>,
    pub(super) sticky: Sticky,
}

impl Route {
    /// `draw` is any random number.
    pub(super) fn new(topic: Arc<Topic>, intakes: Vec<Arc<Intake>>, old: Option<&Self>, draw: u64) -> Self {
        let unavailable = (0..topic.partition_count()).filter(|p| topic.leader(*p).is_none()).collect();
        let sticky = match old {
            Some(old) => old.sticky.carry_over(|partition| topic.leader(partition).is_some()),
            None => Sticky::new(draw),
        };
        Self { topic, intakes, trouble: None, is_gone: false, unavailable, sticky }
    }

    /// The same route, after a look-up that gave this error.
    pub(super) fn troubled(&self, error: Error, now: Instant) -> Self {
        let since = self
            .trouble
            .as_ref()
            .filter(|(old, _)| old.kind() == error.kind())
            .map_or(now, |(_, since)| *since);
        let is_gone = error.kind() == ErrorKind::UnknownTopic && MissingTopic::since(since).is_deleted(now);
        let same = Self::new(self.topic.clone(), self.intakes.clone(), Some(self), 0);
        Self { trouble: Some((error, since)), is_gone, ..same }
    }

    /// Whether the route should go, once it holds no records.
    pub(super) fn is_obsolete(&self, now: Instant) -> bool {
        self.is_gone || self.trouble.as_ref().is_some_and(|(_, since)| now >= *since + TROUBLE_LIFETIME)
    }

    /// Whether the topic has been deleted.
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
                        (self.sticky.place(measured.size, &partitions, &self.intakes), "the producer chose")
                    }
                }
            }
        };
        (self.intakes.get(partition as usize).filter(|_| partition < count))
            .ok_or_else(|| unknown_partition(&self.topic.name, partition, count, chooser))
    }
}
