//! Messages that a reader holds.

use std::ops::Range;
use std::sync::Arc;

use crate::consumer::shared::Shared;
use crate::consumer::state::{AckToken, DeliveredRange, MemoryLease, MessageStatus, SplitPoint};
use crate::decode::Position;
use crate::message::Records;
use crate::{Message, MessageRef};

/// What a slice costs beyond its messages: itself, its allocations, and its entry among the unacked.
const OVERHEAD_BYTES: usize = 400;

/// Neighbouring messages of one partition, which are acked from the front.
///
/// Dropping a slice *gives back* its remaining messages: they are delivered again, with all later messages
/// that are not acked. Under at most once, a message that has been started counts as acked.
pub(crate) struct MessageSlice {
    shared: Arc<Shared>,
    /// `None` once every message has been acked.
    pub(super) token: Option<AckToken>,
    records: Arc<Records>,
    range: Range<usize>,
    /// The index of the first message that has not been started.
    first_unstarted: usize,
    epoch: i32,
    end: Position,
    /// Set once the messages have been copied.
    lease: Option<Arc<MemoryLease>>,
}

impl MessageSlice {
    pub(super) fn new(shared: &Arc<Shared>, delivered: DeliveredRange) -> Self {
        let DeliveredRange { records, range, token, epoch, end } = delivered;
        Self {
            shared: shared.clone(),
            token,
            records,
            first_unstarted: range.start,
            range,
            epoch,
            end,
            lease: None,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    pub(crate) fn view(&self, index: usize) -> MessageRef<'_> {
        self.records.view(&self.records.entries[self.range.start + index])
    }

    /// Returns the message at `index`. It and all before it count as started.
    #[inline]
    pub(crate) fn start(&mut self, index: usize) -> Message {
        let index = self.range.start + index;
        self.first_unstarted = self.first_unstarted.max(index + 1);
        Message::at(self.records.clone(), index)
    }

    /// From now on the first `count` messages count as started, and no others.
    pub(crate) fn set_started(&mut self, count: usize) {
        self.first_unstarted = self.range.start + count;
    }

    /// The message at `index`, which does not count as started.
    pub(crate) fn peek(&self, index: usize) -> Message {
        Message::at(self.records.clone(), self.range.start + index)
    }

    /// Makes a detached slice of each message, so that each can be acked and freed by itself.
    pub(crate) fn into_singles(mut self, extra_per_message: usize) -> Vec<Self> {
        let mut singles = Vec::with_capacity(self.len());
        let shared = self.shared.clone();
        shared.with(|state| {
            while self.len() > 0 {
                singles.push(self.split_first_with(1, |token, at| state.split(token, at)));
            }
        });
        for single in &mut singles {
            single.lease = None;
            single.detach(extra_per_message);
        }
        singles
    }

    /// Copies the messages out of the fetch response, so that holding them for long keeps nothing else alive.
    /// From then on they count toward the consumer's memory, with `extra_per_message` bytes each.
    pub(crate) fn detach(&mut self, extra_per_message: usize) {
        if self.lease.is_none() {
            self.records = Arc::new(self.records.copy(self.range.clone()));
            self.first_unstarted = self.first_unstarted.saturating_sub(self.range.start);
            self.range = 0..self.len();
            let bytes = OVERHEAD_BYTES + self.records.size() + self.len() * extra_per_message;
            self.lease = Some(self.shared.memory.lease_for_reader(bytes));
        }
    }

    /// The memory that it holds, once it is detached.
    pub(crate) fn bytes(&self) -> usize {
        self.lease.as_ref().map_or(0, |lease| lease.bytes())
    }

    pub(crate) fn bytes_per_message(&self) -> usize {
        self.records.size() / self.records.entries.len().max(1)
    }

    /// Whether more of it may be started. It may not after a pause, a seek, a revocation or a stop.
    #[inline]
    pub(crate) fn may_process(&self) -> bool {
        self.token.is_some_and(|token| self.shared.with(|state| state.may_process(token)))
    }

    pub(crate) fn status(&self) -> MessageStatus {
        self.token.map_or(MessageStatus::Invalid, |token| self.shared.with(|state| state.status_of(token)))
    }

    /// Whether a commit's metadata has room to list this slice as done. `waiting` is how many of the partition's
    /// unacked messages cannot be acked before it, because they have not started.
    pub(crate) fn has_room_for_gap(&self, waiting: usize) -> bool {
        self.token.is_none_or(|token| self.shared.with(|state| state.has_room_for_gap(token, waiting)))
    }

    /// Whether an ack would count. It would not after a seek, a rewind or the loss of the partition.
    pub(crate) fn can_ack(&self) -> bool {
        self.token.is_some_and(|token| self.shared.with(|state| state.is_unacked(token)))
    }

    /// The offset to read next, once the first `count` messages are done.
    pub(crate) fn offset_after(&self, count: usize) -> i64 {
        self.split_point(count).map_or(self.end, |at| at.position).offset
    }

    #[inline]
    pub(crate) fn ack_first(&mut self, count: usize) {
        let Some(token) = self.token else { return };
        let at = self.split_point(count);
        self.token = self.shared.with(|state| match at {
            Some(at) => Some(state.ack_front(token, at)),
            None => {
                state.ack(token);
                None
            }
        });
        self.range.start += count;
    }

    /// Acks the first message, and returns whether there is a next one that may be started. It takes the lock once.
    #[inline]
    pub(crate) fn ack_one_and_check(&mut self) -> bool {
        let (Some(token), Some(at)) = (self.token, self.split_point(1)) else {
            self.ack_first(1);
            return false;
        };
        self.range.start += 1;
        self.shared.with(|state| {
            let rest = *self.token.insert(state.ack_front(token, at));
            state.may_process(rest)
        })
    }

    /// Moves the first `count` messages into a slice of their own.
    pub(crate) fn split_first(&mut self, count: usize) -> Self {
        let shared = self.shared.clone();
        self.split_first_with(count, |token, at| shared.with(|state| state.split(token, at)))
    }

    fn split_first_with(
        &mut self,
        count: usize,
        split: impl FnOnce(AckToken, SplitPoint) -> AckToken,
    ) -> Self {
        let at = self.split_point(count);
        let start = self.range.start;
        let front = Self {
            shared: self.shared.clone(),
            token: self.token,
            records: self.records.clone(),
            range: start..start + count,
            first_unstarted: self.first_unstarted.clamp(start, start + count),
            epoch: self.epoch,
            end: at.map_or(self.end, |at| at.position),
            lease: self.lease.clone(),
        };
        self.token = self.token.zip(at).map(|(token, at)| split(token, at));
        self.range.start += count;
        front
    }

    /// `None` if no message follows the first `count`. `count` must not be zero.
    #[inline]
    fn split_point(&self, count: usize) -> Option<SplitPoint> {
        let (entries, index) = (&self.records.entries, self.range.start + count);
        (count < self.len()).then(|| SplitPoint {
            count,
            position: Position { offset: entries[index - 1].offset + 1, epoch: self.epoch },
            next_offset: entries[index].offset,
        })
    }
}

impl Drop for MessageSlice {
    fn drop(&mut self) {
        let started = self.first_unstarted.saturating_sub(self.range.start);
        if started > 0 && self.shared.commit_mode.is_at_most_once() {
            self.ack_first(started);
        }
        if let Some(token) = self.token {
            self.shared.with(|state| state.release(token));
        }
    }
}
