//! Messages in a lane's hands.

use std::ops::Range;
use std::sync::Arc;

use crate::consumer::shared::Shared;
use crate::consumer::state::{Cut, Handover, Lease, Position, State, Ticket};
use crate::message::Records;
use crate::{Message, MessageRef};

/// What a lot costs beyond its messages: itself, its allocations, and its place among the outstanding.
const OVERHEAD_BYTES: usize = 400;

/// Neighbouring messages of one partition, which are finished from the front.
///
/// What is left when it is dropped is handed over again, with all that came after it. At most once
/// counts what has been started as done.
pub(crate) struct Lot {
    shared: Arc<Shared>,
    /// `None` once all is settled.
    pub(super) ticket: Option<Ticket>,
    records: Arc<Records>,
    range: Range<usize>,
    /// The index of the first message that no handler has seen.
    unstarted: usize,
    epoch: i32,
    end: Position,
    /// Set once the messages have been copied.
    lease: Option<Arc<Lease>>,
}

impl Lot {
    pub(super) fn new(shared: &Arc<Shared>, handover: Handover) -> Self {
        let Handover { records, range, ticket, epoch, end } = handover;
        Self {
            shared: shared.clone(),
            ticket,
            records,
            unstarted: range.start,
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

    /// The message at `index`, for a handler.
    #[inline]
    pub(crate) fn start(&mut self, index: usize) -> Message {
        let index = self.range.start + index;
        self.unstarted = self.unstarted.max(index + 1);
        Message::at(self.records.clone(), index)
    }

    pub(crate) fn is_all_started(&self) -> bool {
        self.unstarted >= self.range.end
    }

    /// Stops sharing the fetched buffer, so that a slow handler keeps only these messages alive.
    /// From then on they count toward the consumer's memory.
    pub(crate) fn detach(&mut self, bookkeeping_per_message: usize) {
        if self.lease.is_none() {
            self.records = Arc::new(self.records.copy(self.range.clone()));
            (self.unstarted, self.range) = (self.unstarted - self.range.start, 0..self.len());
            let bytes = OVERHEAD_BYTES + self.records.size() + self.len() * bookkeeping_per_message;
            self.lease = Some(self.shared.memory.lease(bytes));
        }
    }

    /// The memory that it holds, once it is detached.
    pub(crate) fn bytes(&self) -> usize {
        self.lease.as_ref().map_or(0, |lease| lease.bytes())
    }

    pub(crate) fn bytes_per_message(&self) -> usize {
        self.records.size() / self.records.entries.len().max(1)
    }

    /// Whether more of it may be started. Not after a pause, a seek, a revocation or a stop.
    #[inline]
    pub(crate) fn is_wanted(&self) -> bool {
        self.ticket.is_some_and(|ticket| self.shared.with(|state| state.wants(ticket)))
    }

    /// Whether finishing it would count.
    pub(crate) fn is_valid(&self) -> bool {
        self.ticket.is_some_and(|ticket| self.shared.with(|state| state.holds(ticket)))
    }

    /// The offset to read next, once the first `count` messages are done.
    pub(crate) fn offset_after(&self, count: usize) -> i64 {
        self.cut(count).map_or(self.end, |cut| cut.at).offset
    }

    #[inline]
    pub(crate) fn ack_first(&mut self, count: usize) {
        let (cut, Some(ticket)) = (self.cut(count), self.ticket) else { return };
        self.ticket = self.shared.with(|state| ack_up_to(state, ticket, cut));
        self.range.start += count;
    }

    /// Makes a lot of their own of the first `count` messages.
    pub(crate) fn split_first(&mut self, count: usize) -> Self {
        let (cut, ticket, start) = (self.cut(count), self.ticket, self.range.start);
        self.ticket =
            ticket.zip(cut).map(|(ticket, cut)| self.shared.with(|state| state.divide(ticket, cut)));
        self.range.start += count;
        Self {
            shared: self.shared.clone(),
            ticket,
            records: self.records.clone(),
            range: start..start + count,
            unstarted: self.unstarted.min(start + count),
            epoch: self.epoch,
            end: cut.map_or(self.end, |cut| cut.at),
            lease: self.lease.clone(),
        }
    }

    /// `None` if nothing comes after the first `count` messages, of which there must be some.
    #[inline]
    fn cut(&self, count: usize) -> Option<Cut> {
        let (entries, index) = (&self.records.entries, self.range.start + count);
        (count < self.len()).then(|| Cut {
            count,
            at: Position { offset: entries[index - 1].offset + 1, epoch: self.epoch },
            next_offset: entries[index].offset,
        })
    }
}

/// Returns the ticket for the rest.
#[inline]
fn ack_up_to(state: &mut State, ticket: Ticket, cut: Option<Cut>) -> Option<Ticket> {
    let Some(cut) = cut else {
        state.settle(ticket, true);
        return None;
    };
    Some(state.ack_before(ticket, cut))
}

impl Drop for Lot {
    fn drop(&mut self) {
        let started = self.unstarted.saturating_sub(self.range.start);
        if started > 0 && self.shared.settings.loss_limit().is_some() {
            self.ack_first(started);
        }
        if let Some(ticket) = self.ticket {
            self.shared.with(|state| state.take_back(ticket));
        }
    }
}
