//! Takes the messages of one partition, or of all.

use std::sync::Arc;

use tokio::sync::Notify;

use super::{ConsumerView, FetchId, MessageSlice, ReaderId};
use crate::TopicPartition;
use crate::consumer::decoder::Decoder;
use crate::consumer::settings::MemoryBudget;
use crate::consumer::state::NextStep;

pub(crate) struct MessageReader {
    decoder: Decoder,
    id: ReaderId,
    wake: Arc<Notify>,
    /// How many readers there were at the last call of `take`.
    reader_count: usize,
}

pub(crate) enum Next {
    Messages(MessageSlice),
    /// Under `until_end`, the end has been reached.
    End,
    /// There is nothing for now.
    Wait,
}

impl MessageReader {
    /// Notify `wake` whenever the dispatcher says that this reader is ready.
    pub(crate) fn new(view: &ConsumerView, id: ReaderId, wake: Arc<Notify>) -> Self {
        Self { decoder: Decoder::new(view.shared().clone()), id, wake, reader_count: 1 }
    }

    /// Takes up to `limit` messages of one partition.
    pub(crate) fn take(&mut self, limit: usize) -> Next {
        loop {
            let shared = &self.decoder.shared;
            let step = shared.with(|state| {
                if state.has_reader_per_partition() {
                    self.reader_count = state.partition_count();
                }
                let quota = shared
                    .settings
                    .memory
                    .reader_quota(self.reader_count, shared.memory.bytes_held_by_readers());
                state.set_now(shared.cluster.clock.now_millis());
                state.next_step_for(self.id, limit, MemoryBudget::slice(quota))
            });
            match step {
                NextStep::Deliver(delivered) => return Next::Messages(MessageSlice::new(shared, delivered)),
                NextStep::Decode(job) => {
                    self.decoder.decode(&job);
                }
                NextStep::End => return Next::End,
                NextStep::Wait | NextStep::WaitForAck | NextStep::Fail(_) | NextStep::Upcoming(_) => {
                    return Next::Wait;
                }
            }
        }
    }

    /// How many bytes of messages this reader may hold now.
    pub(crate) fn memory_quota(&self) -> usize {
        let shared = &self.decoder.shared;
        shared.settings.memory.reader_quota(self.reader_count, shared.memory.bytes_held_by_readers())
    }

    /// Ends when there may be new messages, or when those that it holds may no longer be processed.
    pub(crate) async fn changed(&self) {
        self.wake.notified().await;
    }

    #[inline]
    pub(crate) async fn yield_if_due(&mut self) {
        self.decoder.yield_if_due().await;
    }

    /// Call it after a wait for messages.
    pub(crate) fn on_yielded(&mut self) {
        self.decoder.on_yielded();
    }

    /// The time as of the latest [`yield_if_due`](Self::yield_if_due).
    #[inline]
    pub(crate) fn now_millis(&self) -> i64 {
        self.decoder.now_millis()
    }

    /// Says from which offset on this reader holds messages that are not due yet.
    pub(crate) fn set_delayed_from(&self, offset: Option<i64>) {
        self.decoder.shared.with(|state| state.set_delayed_from(self.id, offset));
    }

    /// A number that changes with the assignment, and whenever a position is found or moved.
    pub(crate) fn assignment_version(&self) -> u64 {
        self.decoder.shared.with(|state| state.assignment_version())
    }

    /// The partitions that wait for [`start_at_stored_offset`](Self::start_at_stored_offset).
    pub(crate) fn needing_stored_offset(&self) -> Vec<(FetchId, TopicPartition)> {
        self.decoder.shared.with(|state| state.needing_stored_offset(self.id))
    }

    /// Reads a partition from `offset`, or else from where the consumer's settings say.
    pub(crate) fn start_at_stored_offset(&self, partition: FetchId, offset: Option<i64>) {
        self.decoder.shared.with(|state| state.start_at_stored_offset(partition, offset));
    }

    /// Stops reading this reader's partitions, until their offsets have been loaded again.
    pub(crate) fn reload_stored_offsets(&self) {
        self.decoder.shared.with(|state| state.reload_stored_offsets(self.id));
    }

    /// The partitions that `start_at` does not start at the first record, each with its first offset that is
    /// not done.
    pub(crate) fn late_starts(&self) -> Vec<(TopicPartition, i64)> {
        self.decoder.shared.with(|state| state.late_starts(self.id))
    }

    /// Says that the store has this partition's start offset. A revocation or a stop waits for that.
    pub(crate) fn on_start_stored(&self, partition: &TopicPartition) {
        self.decoder.shared.with(|state| state.on_start_stored(partition));
    }

    /// Under `until_end`, the partitions that are done to their ends, with those ends.
    pub(crate) fn reached_ends(&self) -> Vec<(TopicPartition, i64)> {
        self.decoder.shared.with(|state| state.reached_ends(self.id))
    }
}
