//! Messages that have been delivered to the user, and their acks.

use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::{Deref, Range};
use std::slice;
use std::sync::Arc;

use super::shared::Shared;
use super::state::{AckToken, DeliveredRange, State};
use crate::batch::RecordEntry;
use crate::message::Records;
use crate::{Message, MessageRef};

/// The right to say that one message is done.
///
/// In a group under at least once, dropping it instead makes the next `recv` fail, and the message
/// is delivered again. Under at most once, a drop is as good as an ack.
#[must_use = "a message that is not acked is never committed"]
pub struct Ack(Option<(Arc<Shared>, AckToken)>);

impl Ack {
    /// Marks the message as done. Acks may come in any order and from any task. One that comes after
    /// its partition has moved, or after a seek, does nothing.
    #[doc(alias("commit_message", "store_offset"))]
    #[inline]
    pub fn ack(mut self) {
        if let Some((shared, token)) = self.0.take()
            && !shared.steps.try_ack(token)
        {
            ack(&shared, token);
        }
    }
}

// These two are not inlined, so that dropping an `Ack` that has been used costs only a comparison.
fn ack(shared: &Shared, token: AckToken) {
    shared.with(|state| state.ack(token));
}

fn on_dropped(shared: &Shared, token: AckToken) {
    shared.with(|state| state.on_dropped(token));
}

impl Drop for Ack {
    #[inline]
    fn drop(&mut self) {
        if let Some((shared, token)) = self.0.take() {
            on_dropped(&shared, token);
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").finish_non_exhaustive()
    }
}

/// A [`Message`] with its [`Ack`]. From a typed consumer, the message is a [`MaybeDecoded`](crate::MaybeDecoded).
#[derive(Debug)]
#[must_use = "a message that is not acked is never committed"]
pub struct Received<T = Message> {
    message: T,
    ack: Ack,
}

impl Received {
    #[inline]
    pub(super) fn new(shared: &Arc<Shared>, delivered: DeliveredRange) -> Self {
        Self::with_token(shared, Message::at(delivered.records, delivered.range.start), delivered.token)
    }

    #[inline]
    pub(super) fn with_token(shared: &Arc<Shared>, message: Message, token: Option<AckToken>) -> Self {
        Self { message, ack: Ack(token.map(|token| (shared.clone(), token))) }
    }

    #[inline]
    pub(super) fn map<T>(self, change: impl FnOnce(Message) -> T) -> Received<T> {
        Received { message: change(self.message), ack: self.ack }
    }
}

impl<T> Received<T> {
    /// Marks the message as done. See [`Ack::ack`].
    #[inline]
    pub fn ack(self) {
        self.ack.ack();
    }

    /// Takes the two apart, so that each can go its own way.
    #[inline]
    pub fn into_parts(self) -> (T, Ack) {
        (self.message, self.ack)
    }
}

impl<T> Deref for Received<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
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
    tokens: Vec<AckToken>,
    len: usize,
}

impl Batch {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), parts: Vec::new(), tokens: Vec::new(), len: 0 }
    }

    pub(super) fn push(&mut self, delivered: DeliveredRange) {
        self.len += delivered.range.len();
        self.parts.push((delivered.records, delivered.range));
        self.tokens.extend(delivered.token);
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
        BatchIter::new(&self.parts)
    }

    /// The messages as owned values, which can outlive the batch and move to other tasks. Their bytes are not
    /// copied. The batch still needs its [`ack`](Self::ack).
    pub fn messages(&self) -> BatchMessages {
        BatchMessages { parts: self.parts.iter().cloned().collect(), len: self.len }
    }

    /// Marks all its messages as done. See [`Ack::ack`].
    pub fn ack(mut self) {
        self.end_tokens(State::ack);
    }

    fn end_tokens(&mut self, end: fn(&mut State, AckToken)) {
        if !self.tokens.is_empty() {
            self.shared.with(|state| {
                for token in self.tokens.drain(..) {
                    end(state, token);
                }
            });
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
        self.end_tokens(State::on_dropped);
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The messages of a [`Batch`], as owned values.
#[derive(Clone)]
#[must_use]
pub struct BatchMessages {
    parts: VecDeque<(Arc<Records>, Range<usize>)>,
    len: usize,
}

impl Iterator for BatchMessages {
    type Item = Message;

    #[inline]
    fn next(&mut self) -> Option<Message> {
        loop {
            let (records, range) = self.parts.front_mut()?;
            if let Some(index) = range.next() {
                self.len -= 1;
                return Some(Message::at(records.clone(), index));
            }
            self.parts.pop_front();
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for BatchMessages {}

impl FusedIterator for BatchMessages {}

impl fmt::Debug for BatchMessages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// The messages of a [`Batch`].
#[derive(Clone)]
#[must_use]
pub struct BatchIter<'a> {
    records: Option<&'a Records>,
    entries: slice::Iter<'a, RecordEntry>,
    parts: slice::Iter<'a, (Arc<Records>, Range<usize>)>,
}

impl<'a> BatchIter<'a> {
    #[inline]
    pub(super) fn new(parts: &'a [(Arc<Records>, Range<usize>)]) -> Self {
        Self { records: None, entries: [].iter(), parts: parts.iter() }
    }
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
            self.records = Some(records);
            self.entries = records.entries[range.clone()].iter();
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
