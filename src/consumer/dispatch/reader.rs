//! Takes the messages of one partition, or of all.

use std::sync::Arc;

use tokio::sync::Notify;

use super::{ConsumerView, MessageSlice, ReaderId};
use crate::consumer::reader::Decoder;
use crate::consumer::settings::{MemoryBudget, StartAt};
use crate::consumer::state::NextStep;

pub(crate) struct MessageReader {
    decoder: Decoder,
    id: ReaderId,
    wake: Arc<Notify>,
    memory_quota: usize,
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
        let memory_quota = view.shared().settings.memory.held_by_readers();
        Self { decoder: Decoder::new(view.shared().clone()), id, wake, memory_quota }
    }

    /// Takes up to `limit` messages of one partition.
    pub(crate) fn take(&mut self, limit: usize) -> Next {
        loop {
            let shared = &self.decoder.shared;
            let step = shared.with(|state| {
                if state.has_reader_per_partition() {
                    self.memory_quota =
                        shared.settings.memory.held_by_readers() / state.partition_count().max(1);
                }
                state.next_step_for(self.id, limit, MemoryBudget::slice(self.memory_quota))
            });
            match step {
                NextStep::Deliver(delivered) => return Next::Messages(MessageSlice::new(shared, delivered)),
                NextStep::Decode(job) => {
                    self.decoder.decode(&job);
                }
                NextStep::End => return Next::End,
                NextStep::Wait | NextStep::WaitForAck | NextStep::Fail(_) => return Next::Wait,
            }
        }
    }

    /// How many bytes of messages this reader may hold.
    pub(crate) fn memory_quota(&self) -> usize {
        self.memory_quota
    }

    /// Ends when there may be new messages, or when those that it holds may no longer be processed.
    pub(crate) async fn changed(&self) {
        self.wake.notified().await;
    }

    #[inline]
    pub(crate) async fn yield_if_due(&mut self) {
        self.decoder.yield_if_due().await;
    }

    /// Reads this reader's partition from `offset`, or else from where the consumer's settings say.
    pub(crate) fn start_at_stored_offset(&self, offset: Option<i64>) {
        self.decoder.shared.with(|state| state.start_at_stored_offset(self.id, offset));
    }

    /// Waits until it is known where this reader's partition starts. `None` if that is its first record.
    pub(crate) async fn start_offset(&self) -> Option<i64> {
        let start = self.decoder.shared.wait_for(|state| match state.partition_of(self.id) {
            Some(partition) if state.default_start(partition.name()) != StartAt::Earliest => {
                partition.position().map(Some)
            }
            _ => Some(None),
        });
        start.await
    }

    /// Where this reader's partition ends, once it has been read to there and while it is ours to commit.
    pub(crate) fn reached_end(&self) -> Option<i64> {
        self.decoder.shared.with(|state| state.reached_end(self.id))
    }
}
