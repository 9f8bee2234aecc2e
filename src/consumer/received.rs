//! Messages in the user's hands, and their acks.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::{Deref, Range};
use std::slice;
use std::sync::Arc;

use super::shared::Shared;
use super::state::{Handover, Ticket};
use crate::batch::Entry;
use crate::message::Records;
use crate::{Message, MessageRef};

/// The right to say that one message is done.
///
/// In a group under at least once, dropping it instead makes the next `recv` fail, and the message
/// is delivered again. Under at most once, a drop is as good as an ack.
#[must_use = "a message that is not acked is never committed"]
pub struct Ack(Option<(Arc<Shared>, Ticket)>);

impl Ack {
    /// Marks the message as done. Acks may come in any order and from any task. One that comes after
    /// its partition has moved, or after a seek, does nothing.
    #[doc(alias("commit_message", "store_offset"))]
    #[inline]
    pub fn ack(mut self) {
        self.settle(true);
    }

    #[inline]
    fn settle(&mut self, acked: bool) {
        if let Some((shared, ticket)) = self.0.take() {
            settle(&shared, ticket, acked);
        }
    }
}

/// Apart from [`Ack::settle`], so that dropping a spent ack costs no call.
fn settle(shared: &Shared, ticket: Ticket, acked: bool) {
    shared.with(|state| state.settle(ticket, acked));
}

impl Drop for Ack {
    #[inline]
    fn drop(&mut self) {
        self.settle(false);
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").finish_non_exhaustive()
    }
}

/// A [`Message`] with its [`Ack`].
#[derive(Debug)]
#[must_use = "a message that is not acked is never committed"]
pub struct Received {
    message: Message,
    ack: Ack,
}

impl Received {
    #[inline]
    pub(super) fn new(shared: &Arc<Shared>, handover: Handover) -> Self {
        let ack = Ack(handover.ticket.map(|ticket| (shared.clone(), ticket)));
        Self { message: Message::at(handover.records, handover.range.start), ack }
    }

    /// Marks the message as done. See [`Ack::ack`].
    #[inline]
    pub fn ack(self) {
        self.ack.ack();
    }

    /// Takes the two apart, so that each can go its own way.
    #[inline]
    pub fn into_parts(self) -> (Message, Ack) {
        (self.message, self.ack)
    }
}

impl Deref for Received {
    type Target = Message;

    #[inline]
    fn deref(&self) -> &Message {
        &self.message
    }
}

/// One or more messages that are acked together. Those of one partition are in order.
///
/// Dropping it has the same effect as dropping an [`Ack`].
#[must_use = "a batch that is not acked is never committed"]
pub struct Batch {
    shared: Arc<Shared>,
    parts: Vec<(Arc<Records>, Range<usize>)>,
    tickets: Vec<Ticket>,
    len: usize,
}

impl Batch {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), parts: Vec::new(), tickets: Vec::new(), len: 0 }
    }

    pub(super) fn push(&mut self, handover: Handover) {
        self.len += handover.range.len();
        self.parts.push((handover.records, handover.range));
        self.tickets.extend(handover.ticket);
    }

    /// How many messages it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Always false for a batch from [`recv_batch`](crate::Consumer::recv_batch).
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Views of the messages. Making one copies nothing.
    #[inline]
    pub fn iter(&self) -> BatchIter<'_> {
        BatchIter { records: None, entries: [].iter(), parts: self.parts.iter() }
    }

    /// Marks all its messages as done. See [`Ack::ack`].
    pub fn ack(mut self) {
        self.settle(true);
    }

    fn settle(&mut self, acked: bool) {
        if !self.tickets.is_empty() {
            self.shared.with(|state| self.tickets.drain(..).for_each(|ticket| state.settle(ticket, acked)));
        }
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = MessageRef<'a>;
    type IntoIter = BatchIter<'a>;

    #[inline]
    fn into_iter(self) -> BatchIter<'a> {
        self.iter()
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.settle(false);
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The messages of a [`Batch`].
#[derive(Clone)]
#[must_use]
pub struct BatchIter<'a> {
    records: Option<&'a Records>,
    entries: slice::Iter<'a, Entry>,
    parts: slice::Iter<'a, (Arc<Records>, Range<usize>)>,
}

impl<'a> Iterator for BatchIter<'a> {
    type Item = MessageRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<MessageRef<'a>> {
        loop {
            if let Some(entry) = self.entries.next() {
                return Some(self.records?.view(entry));
            }
            let (records, range) = self.parts.next()?;
            (self.records, self.entries) = (Some(&**records), records.entries[range.clone()].iter());
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.entries.len() + self.parts.clone().map(|(_, range)| range.len()).sum::<usize>();
        (left, Some(left))
    }
}

impl ExactSizeIterator for BatchIter<'_> {}

impl FusedIterator for BatchIter<'_> {}

impl fmt::Debug for BatchIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}
