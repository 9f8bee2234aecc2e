//! Keeps all logs together under a limit.

use std::collections::BTreeMap;

use super::Topic;

/// Adding up the sizes of all logs is slow, so it happens only this many times for each limit's worth of
/// writes.
const CHECKS_PER_LIMIT: usize = 64;

pub(crate) struct MemoryLimit {
    bytes: usize,
    unchecked: usize,
}

impl MemoryLimit {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, unchecked: 0 }
    }

    /// The largest log is trimmed first, so that one busy topic does not empty the others.
    pub(crate) fn after_writing(&mut self, bytes: usize, topics: &mut BTreeMap<String, Topic>) {
        self.unchecked += bytes;
        if self.unchecked < self.bytes / CHECKS_PER_LIMIT {
            return;
        }
        self.unchecked = 0;
        let mut partitions = Vec::from_iter(topics.values_mut().flat_map(|topic| &mut topic.partitions));
        let mut total: usize = partitions.iter().map(|partition| partition.log.memory()).sum();
        while total > self.bytes {
            let Some(largest) = partitions.iter_mut().max_by_key(|partition| partition.log.memory()) else {
                break;
            };
            total -= largest.log.memory();
            largest.log.discard_oldest_quarter();
            largest.transactions.forget_before(largest.log.start_offset());
            total += largest.log.memory();
        }
    }
}
