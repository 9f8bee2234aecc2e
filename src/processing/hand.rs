//! What one lane holds.

use std::collections::VecDeque;

use crate::Message;
use crate::consumer::supply::Lot;

/// Lots in the order in which they were taken. They are finished from the front.
#[derive(Default)]
pub(super) struct Hand(VecDeque<Lot>);

impl Hand {
    pub(super) fn push(&mut self, lot: Lot) {
        self.0.push_back(lot);
    }

    pub(super) fn lots(&self) -> impl DoubleEndedIterator<Item = &Lot> {
        self.0.iter()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.iter().map(Lot::len).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(Lot::bytes).sum()
    }

    pub(super) fn detach(&mut self) {
        self.0.iter_mut().for_each(|lot| lot.detach(0));
    }

    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.0.iter().all(Lot::is_wanted)
    }

    /// Gives back what may no longer be started.
    #[inline]
    pub(super) fn keep_wanted(&mut self) {
        self.0.retain(Lot::is_wanted);
    }

    /// The message that has `later` more after it, for a handler. All before it count as started too.
    pub(super) fn start_before(&mut self, mut later: usize) -> Option<Message> {
        let mut lots = self.0.iter_mut().rev();
        let message = lots.find_map(|lot| {
            let index = lot.len().checked_sub(later + 1);
            later = later.saturating_sub(lot.len());
            index.map(|index| lot.start(index))
        });
        lots.take_while(|lot| !lot.is_all_started()).for_each(|lot| drop(lot.start(lot.len() - 1)));
        message
    }

    /// Adds the first `count` messages to `messages`, for a handler.
    #[inline]
    pub(super) fn start_first(&mut self, count: usize, messages: &mut Vec<Message>) {
        let mut left = count;
        for lot in &mut self.0 {
            let taken = left.min(lot.len());
            messages.extend((0..taken).map(|index| lot.start(index)));
            left -= taken;
        }
    }

    /// The offset to read next once the first `count` messages are done, if all are of one partition.
    pub(super) fn offset_after(&self, mut count: usize) -> Option<i64> {
        for lot in &self.0 {
            if count <= lot.len() {
                return Some(lot.offset_after(count));
            }
            count -= lot.len();
        }
        None
    }

    #[inline]
    pub(super) fn ack_first(&mut self, count: usize) {
        self.remove_first(count, Lot::ack_first);
    }

    pub(super) fn split_first(&mut self, count: usize) -> Vec<Lot> {
        let mut first = Vec::new();
        self.remove_first(count, |lot, count| first.push(lot.split_first(count)));
        first
    }

    #[inline]
    fn remove_first(&mut self, mut count: usize, mut remove: impl FnMut(&mut Lot, usize)) {
        while let Some(lot) = self.0.front_mut().filter(|_| count > 0) {
            let taken = count.min(lot.len());
            remove(lot, taken);
            count -= taken;
            if lot.len() == 0 {
                self.0.pop_front();
            }
        }
    }
}
