//! Decodes the keys and values of a typed consumer's next messages, before `recv` takes them.
//!
//! A message is taken from the state only once it is decoded. So while a decoder waits or fails, nothing is
//! unacked and no position has moved. A cancelled `recv`, a commit, a seek and a revocation all find the state as
//! if the message had not been read yet.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::shared::Shared;
use super::state::{NextStep, State, Upcoming};
use crate::message::Records;
use crate::typed::{DecodeQueue, RECV_PAUSES};
use crate::{Message, MessageRef};

pub(super) struct Lookahead {
    /// The results for the messages that are being delivered, and then for the first `ahead` of `upcoming`.
    pub(super) queue: DecodeQueue,
    ahead: usize,
    /// What the state would have delivered next when it was last asked.
    upcoming: Option<Upcoming>,
    /// A clone of the upcoming records that is left over from the last delivery. Using it saves two atomic
    /// operations for each message.
    spare: Option<Arc<Records>>,
}

impl Lookahead {
    /// `None` unless the consumer is typed.
    pub(super) fn new(shared: &Shared) -> Option<Box<Self>> {
        let queue = shared.decode_queue(RECV_PAUSES)?;
        Some(Box::new(Self { queue, ahead: 0, upcoming: None, spare: None }))
    }

    /// Decodes until `limit` upcoming messages have a result, or all have.
    #[inline]
    pub(super) fn poll_decode(&mut self, limit: usize, task: &mut Context<'_>) -> Poll<()> {
        let Some(Upcoming { records, range }) = &self.upcoming else { return Poll::Ready(()) };
        while self.ahead < limit.min(range.len()) {
            let index = range.start + self.ahead;
            let message = || Message::at(self.spare.take().unwrap_or_else(|| records.clone()), index);
            // A poison message is delivered like any other.
            let _ = ready!(self.queue.poll_push(message, task));
            self.ahead += 1;
        }
        Poll::Ready(())
    }

    /// Decodes as many as need no waiting, up to `limit`. Returns whether the next one has a result.
    pub(super) fn decode_now(&mut self, limit: usize) -> bool {
        let _ = self.poll_decode(limit, &mut Context::from_waker(Waker::noop()));
        self.ahead > 0
    }

    /// Whether `state` would next deliver a message that has a result, as far as its fast path can tell.
    #[inline]
    pub(super) fn has_next_of(&self, state: &State) -> bool {
        self.ahead > 0 && self.upcoming.as_ref().is_some_and(|upcoming| state.is_next(upcoming))
    }

    /// Whether the message at `index` is the next one, and has a result.
    #[inline]
    pub(super) fn has_result_for(&self, records: &Arc<Records>, index: usize) -> bool {
        self.ahead > 0 && self.upcoming.as_ref().is_some_and(|upcoming| upcoming.starts_at(records, index))
    }

    /// Runs `next_step` so that it delivers only messages that have a result.
    #[inline]
    pub(super) fn step(&mut self, limit: usize, mut next_step: impl FnMut(usize) -> NextStep) -> NextStep {
        match next_step(Upcoming::PEEK) {
            NextStep::Upcoming(upcoming) if self.ahead > 0 && self.is_at(&upcoming) => {
                let step = next_step(limit.min(self.ahead));
                if let NextStep::Deliver(delivered) = &step {
                    self.on_delivered(delivered.range.len());
                }
                step
            }
            step => step,
        }
    }

    #[inline]
    pub(super) fn on_delivered(&mut self, count: usize) {
        self.ahead -= count;
        self.upcoming.take_if(|upcoming| {
            upcoming.range.start += count;
            upcoming.range.is_empty()
        });
    }

    /// Goes on with the messages that the state has named. Call it without the state's lock, since it drops the
    /// user's values.
    pub(super) fn follow(&mut self, upcoming: Upcoming) {
        if !self.is_at(&upcoming) {
            // When memory is short, the state drops records and decompresses them again. A decoder that is slow
            // must not start over each time.
            let is_same = self.upcoming.as_ref().is_some_and(|old| is_same(old.first(), upcoming.first()));
            if !is_same || self.ahead > 0 {
                let kept = usize::from(is_same);
                self.queue.truncate(self.queue.len() - self.ahead + kept);
                self.ahead = kept;
            }
            self.spare = None;
        }
        self.upcoming = Some(upcoming);
    }

    /// Takes the message that has just been delivered, which its result has a copy of.
    #[inline]
    pub(super) fn reuse(&mut self, delivered: Message) {
        self.spare = self.upcoming.as_ref().map(|_| delivered.into_records());
    }

    #[inline]
    fn is_at(&self, other: &Upcoming) -> bool {
        self.upcoming.as_ref().is_some_and(|upcoming| upcoming.starts_at(&other.records, other.range.start))
    }
}

/// After a truncation another record can have the same offset, so the contents count too.
fn is_same(one: MessageRef<'_>, other: MessageRef<'_>) -> bool {
    (one.topic_partition(), one.offset(), one.timestamp(), one.key(), one.value())
        == (other.topic_partition(), other.offset(), other.timestamp(), other.key(), other.value())
        && one.headers().eq(other.headers())
}
