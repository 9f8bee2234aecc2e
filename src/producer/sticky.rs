//! Places the records that may go to any partition, and keeps them away from slow brokers (KIP-794).

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::intake::Intake;
use crate::partitioner::Partitions;

/// Records stay on one partition for this many bytes. Counting batches instead would send the most to the
/// slowest broker.
const STICKY_BYTES: i64 = 16 << 10;
/// How many partitions are compared when all have a backlog.
const MAX_CANDIDATES: u64 = 32;

/// Senders on several threads can each start a turn at once, which does no harm.
pub(super) struct Sticky {
    partition: AtomicU32,
    bytes_left: AtomicI64,
    next_turn: AtomicU64,
}

impl Sticky {
    /// `draw` is a random number, so that short-lived producers do not all start on partition 0.
    pub(super) fn new(draw: u64) -> Self {
        Self { partition: 0.into(), bytes_left: 0.into(), next_turn: (draw >> 32).into() }
    }

    /// For new metadata. The turn goes on if its partition `is_available`.
    pub(super) fn carry_over(&self, is_available: impl Fn(u32) -> bool) -> Self {
        let partition = self.partition.load(Relaxed);
        let bytes_left = if is_available(partition) { self.bytes_left.load(Relaxed) } else { 0 };
        Self {
            partition: partition.into(),
            bytes_left: bytes_left.into(),
            next_turn: self.next_turn.load(Relaxed).into(),
        }
    }

    #[inline]
    pub(super) fn place(&self, size: usize, partitions: &Partitions<'_>, intakes: &[Arc<Intake>]) -> u32 {
        if self.bytes_left.fetch_sub(size as i64, Relaxed) > 0 {
            return self.partition.load(Relaxed);
        }
        self.start_turn(size, partitions, intakes)
    }

    /// Has the next record go elsewhere, if it is this partition's turn.
    pub(super) fn leave(&self, partition: u32) {
        if self.partition.load(Relaxed) == partition {
            self.bytes_left.store(0, Relaxed);
        }
    }

    /// Takes the next partition that has no backlog, or else the one with the least.
    #[cold]
    fn start_turn(&self, size: usize, partitions: &Partitions<'_>, intakes: &[Arc<Intake>]) -> u32 {
        let first = self.next_turn.load(Relaxed);
        let (mut turn, mut least) = (first, usize::MAX);
        for candidate in first..first + MAX_CANDIDATES.min(intakes.len() as u64) {
            let backlog = intakes[partitions.in_turn(candidate) as usize].backlog();
            if backlog < least {
                (turn, least) = (candidate, backlog);
            }
            if backlog == 0 {
                break;
            }
        }
        let partition = partitions.in_turn(turn);
        self.partition.store(partition, Relaxed);
        self.next_turn.store(turn + 1, Relaxed);
        self.bytes_left.store(STICKY_BYTES - size as i64, Relaxed);
        partition
    }
}
