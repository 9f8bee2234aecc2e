//! Lets `recv` deliver and ack without the state's lock, while the user acks each message before taking the next.
//!
//! Each delivery and each ack then only raises a [`StepCounter`]. Whoever takes the lock next stops that counter,
//! and applies the steps that it has counted. So the state is always exact under the lock, and no step can follow
//! a seek, a pause or a revocation.
//!
//! The counter's values are serials of the state, and the value that a delivery leaves is its token's serial. So an
//! ack raises the counter only if its message is the latest one, and the counter has not been stopped since.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{AckToken, Slot, State};
use crate::Message;
use crate::message::Records;

/// No serial is 0.
const STOPPED: u64 = 0;
/// With fewer messages, starting and stopping the counter costs more than it saves.
const MIN_MESSAGES: usize = 4;

#[derive(Default)]
pub(crate) struct StepCounter(AtomicU64);

impl StepCounter {
    /// Returns false if the ack needs the lock.
    #[inline]
    pub(crate) fn try_ack(&self, token: AckToken) -> bool {
        self.try_raise(token.serial, 1)
    }

    #[inline]
    fn try_raise(&self, from: u64, steps: u64) -> bool {
        // An exchange that fails costs as much as one that succeeds, and a load costs almost nothing.
        self.0.load(Ordering::Relaxed) == from
            && self.0.compare_exchange(from, from + steps, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }
}

/// The messages that `recv` may take without the lock.
pub(crate) struct UnlockedMessages {
    pub(crate) records: Arc<Records>,
    pub(crate) range: Range<usize>,
    slot: Slot,
    /// The position before the next message.
    start_offset: i64,
    /// The counter's value once all messages so far are acked.
    count: u64,
    needs_acks: bool,
}

impl UnlockedMessages {
    /// `None` if none is left, if the last one is not acked, or if the counter has been stopped.
    #[inline]
    pub(crate) fn take(&mut self, counter: &StepCounter) -> Option<(Message, Option<AckToken>)> {
        if self.range.is_empty() || !counter.try_raise(self.count, if self.needs_acks { 1 } else { 2 }) {
            return None;
        }
        let index = self.range.start;
        let token = AckToken { slot: self.slot, start_offset: self.start_offset, serial: self.count + 1 };
        self.range.start += 1;
        self.start_offset = self.records.entries[index].offset + 1;
        self.count += 2;
        Some((Message::at(self.records.clone(), index), self.needs_acks.then_some(token)))
    }
}

impl State {
    /// Starts the counter, unless a delivery or an ack might have to wake a task.
    #[inline]
    pub(crate) fn start_step_counter(&mut self, counter: &StepCounter) -> Option<UnlockedMessages> {
        let slot = self.next_simple_slot().filter(|_| !self.is_finished && !self.readers.is_draining)?;
        let partition = self.get(slot).filter(|partition| partition.unacked_count() == 0)?;
        let decoded = partition.buffer.decoded().filter(|decoded| decoded.remaining() >= MIN_MESSAGES)?;
        let start_offset = partition.position()?;
        // The last message frees its buffer, so it needs the lock.
        let (records, range) =
            (decoded.records.clone(), decoded.next..decoded.next + decoded.remaining() - 1);
        let count = self.next_serial();
        counter.0.store(count, Ordering::Release);
        self.unlocked_slot = Some(slot);
        Some(UnlockedMessages { records, range, slot, start_offset, count, needs_acks: self.needs_acks })
    }

    /// Also applies its steps. Call it whenever the lock has been taken, before anything else.
    #[inline(always)]
    pub(crate) fn stop_step_counter(&mut self, counter: &StepCounter) {
        if let Some(slot) = self.unlocked_slot {
            self.apply_steps(slot, counter.0.swap(STOPPED, Ordering::AcqRel));
        }
    }

    #[cold]
    fn apply_steps(&mut self, slot: Slot, count: u64) {
        self.unlocked_slot = None;
        let steps = count - self.serial;
        self.activity += steps;
        if steps >= 2
            && let Some(token) = self.deliver(slot, steps as usize / 2).and_then(|acked| acked.token)
        {
            self.ack(token);
        }
        if steps % 2 == 1 {
            // The user's token has the counter's value as its serial, and `deliver` takes the next serial.
            self.serial = count - 1;
            self.deliver(slot, 1);
        }
        self.serial = count;
    }
}
