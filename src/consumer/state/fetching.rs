//! What the fetcher changes: the partitions' buffers, and its own notes on each partition.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{BufferCopy, FetchId, FetchPosition, MemoryLease, Partition, State};
use crate::client::Backoff;
use crate::decode::{FetchedBatches, Position, UnreadableBatch};
use crate::{Error, Event};

/// The fetcher's notes on one partition. They affect neither what is delivered nor what is committed.
#[derive(Default)]
pub(crate) struct FetchStatus {
    /// The id that a Fetch or ListOffsets request in flight carries.
    pub(crate) in_flight: Option<FetchId>,
    pub(crate) backoff: Backoff,
    /// The number of the last response that brought records.
    pub(crate) last_served: u64,
    /// Whether the broker has more than we have fetched.
    pub(crate) has_backlog: bool,
    /// The high watermark, or under read committed the last stable offset, as of the latest response.
    pub(crate) log_end: Option<i64>,
    /// The follower that the leader sent us to (KIP-392), and until when.
    pub(crate) preferred_replica: Option<(i32, Instant)>,
    /// How many fetches in a row followers have refused.
    pub(crate) follower_errors: u8,
    /// When the last successful fetch was sent, unless one has failed since.
    pub(crate) succeeded_at: Option<Instant>,
    /// The leader epoch under which the position was last fetched without an error.
    pub(crate) validated_epoch: Option<i32>,
    /// Since when it has been requested without success.
    pub(crate) waiting_since: Option<Instant>,
    failing_since: Option<Instant>,
    has_reported_stall: bool,
}

impl FetchStatus {
    pub(crate) fn clear_failures(&mut self) {
        self.waiting_since = None;
        self.failing_since = None;
        self.has_reported_stall = false;
    }

    /// Counts a failure, and returns whether every request has failed for `limit`.
    pub(crate) fn has_failed_for(&mut self, now: Instant, limit: Duration) -> bool {
        self.succeeded_at = None;
        self.waiting_since.get_or_insert(now);
        now >= *self.failing_since.get_or_insert(now) + limit
    }
}

impl State {
    /// `None` if the id is out of date.
    pub(crate) fn fetch_status_mut(&mut self, id: FetchId) -> Option<&mut FetchStatus> {
        let partition = self.table.get_mut(id.slot)?.as_mut()?;
        (partition.fetch_id() == id).then_some(&mut partition.fetch_status)
    }

    pub(super) fn get_current(&self, id: FetchId) -> Option<&Partition> {
        self.get(id.slot).filter(|partition| partition.fetch_id() == id)
    }

    pub(super) fn update_current<T>(
        &mut self,
        id: FetchId,
        change: impl FnOnce(&mut Partition) -> T,
    ) -> Option<T> {
        self.get_current(id)?;
        self.update(id.slot, change)
    }

    /// Adds fetched batches to a partition's buffer. The next fetch starts at `end`. If they are still there at
    /// `read_by`, they may be [evicted](Self::evict).
    pub(crate) fn append(
        &mut self,
        id: FetchId,
        batches: FetchedBatches,
        end: Position,
        lease: Arc<MemoryLease>,
        read_by: Instant,
    ) {
        self.update_current(id, |partition| {
            partition.buffer.push(batches, end.offset, lease, read_by);
            partition.fetch_position = FetchPosition::At(end);
        });
    }

    /// The error is delivered after the messages that are already in the buffer.
    pub(crate) fn halt_at(&mut self, id: FetchId, unreadable: UnreadableBatch) {
        self.update_current(id, |partition| partition.halt_at(unreadable));
    }

    /// For a failure that is retried without end. Returns one event once failures have lasted for `limit`.
    pub(crate) fn on_retriable_error(
        &mut self,
        id: FetchId,
        error: Error,
        now: Instant,
        limit: Duration,
    ) -> Option<Event> {
        let status = self.fetch_status_mut(id)?;
        if !status.has_failed_for(now, limit) || std::mem::replace(&mut status.has_reported_stall, true) {
            return None;
        }
        Some(Event::PartitionStalled { partition: self.get(id.slot)?.name.clone(), error })
    }

    /// While this is set, the fetcher is woken whenever delivery frees some memory.
    pub(crate) fn set_fetcher_out_of_memory(&mut self, is_out_of_memory: bool) {
        self.is_fetcher_out_of_memory = is_out_of_memory;
    }

    /// Whether some buffer is being read, so that waiting will free memory.
    pub(crate) fn is_any_buffer_draining(&self, now: Instant) -> bool {
        self.partitions().any(|partition| partition.buffered_bytes() > 0 && !self.is_blocked(partition, now))
    }

    /// Whether a partition's buffer will not be emptied soon, because it is paused or its reader is slow.
    fn is_blocked(&self, partition: &Partition, now: Instant) -> bool {
        // A reader that waits for a precommit is not slow, and `is_ready` leaves it out.
        let has_slow_reader =
            self.has_reader_per_partition() && partition.is_ready() && partition.buffer.has_waited_long(now);
        !partition.is_active() || has_slow_reader
    }

    /// Frees memory that blocked partitions hold. They keep up to `allowance` bytes in all, and the rest is
    /// fetched again later. What they keep must be copied out of its responses: run the returned copies, and
    /// pass them to [`apply_copies`](Self::apply_copies).
    pub(crate) fn evict(&mut self, allowance: usize, now: Instant) -> Vec<BufferCopy> {
        let blocked = self
            .partitions()
            .filter(|partition| partition.buffered_bytes() > 0 && self.is_blocked(partition, now));
        let blocked =
            Vec::from_iter(blocked.map(|partition| (partition.fetch_id(), partition.buffered_bytes())));
        let mut kept = 0;
        let mut copies = Vec::new();
        for (id, bytes) in blocked {
            if kept + bytes <= allowance {
                kept += bytes;
                self.update(id.slot, |partition| {
                    if !partition.is_active() {
                        partition.buffer.drop_decoded();
                    }
                    copies.extend(partition.buffer.copies_needed(id));
                });
            } else {
                let fetch_version = self.next_serial();
                self.update(id.slot, |partition| {
                    partition.was_evicted = partition.is_active();
                    partition.discard_buffer(fetch_version);
                });
            }
        }
        copies
    }

    pub(crate) fn apply_copies(&mut self, copies: Vec<BufferCopy>) {
        for copy in copies {
            self.update_current(copy.partition, |partition| partition.buffer.replace_with_copy(copy));
        }
    }
}
