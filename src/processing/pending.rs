//! The messages that one worker has taken and not yet acked.

use std::collections::{BTreeMap, VecDeque};

use crate::consumer::dispatch::MessageSlice;
use crate::{Message, TopicPartition};

/// Slices in the order in which they were taken. They are acked from the front.
#[derive(Default)]
pub(super) struct PendingMessages(VecDeque<MessageSlice>);

impl PendingMessages {
    pub(super) fn push(&mut self, slice: MessageSlice) {
        self.0.push_back(slice);
    }

    pub(super) fn slices(&self) -> impl DoubleEndedIterator<Item = &MessageSlice> {
        self.0.iter()
    }

    #[inline]
    pub(super) fn first_mut(&mut self) -> Option<&mut MessageSlice> {
        self.0.front_mut()
    }

    /// Call it after acks through [`first_mut`](Self::first_mut).
    #[inline]
    pub(super) fn remove_empty(&mut self) {
        if self.0.front().is_some_and(|slice| slice.len() == 0) {
            self.0.pop_front();
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.iter().map(MessageSlice::len).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(MessageSlice::bytes).sum()
    }

    pub(super) fn detach(&mut self) {
        for slice in &mut self.0 {
            slice.detach(0);
        }
    }

    #[inline]
    pub(super) fn may_process(&self) -> bool {
        self.0.iter().all(MessageSlice::may_process)
    }

    /// Gives back the messages that may no longer be started.
    #[inline]
    pub(super) fn retain_processable(&mut self) {
        self.0.retain(MessageSlice::may_process);
    }

    /// Adds the first `count` messages to `messages`. They count as started.
    #[inline]
    pub(super) fn start_first(&mut self, mut count: usize, messages: &mut Vec<Message>) {
        for slice in &mut self.0 {
            let taken = count.min(slice.len());
            messages.extend((0..taken).map(|index| slice.start(index)));
            count -= taken;
        }
    }

    /// From now on the first `count` messages count as started, and no others.
    pub(super) fn set_started(&mut self, mut count: usize) {
        for slice in &mut self.0 {
            let started = count.min(slice.len());
            slice.set_started(started);
            count -= started;
        }
    }

    /// For each partition, the offset to read next once the first `count` messages are done.
    pub(super) fn offsets_after(&self, mut count: usize) -> BTreeMap<TopicPartition, i64> {
        let mut offsets = BTreeMap::new();
        for slice in &self.0 {
            let taken = count.min(slice.len());
            if taken > 0 {
                offsets.insert(slice.view(0).topic_partition().clone(), slice.offset_after(taken));
            }
            count -= taken;
        }
        offsets
    }

    #[inline]
    pub(super) fn ack_first(&mut self, count: usize) {
        self.remove_first(count, MessageSlice::ack_first);
    }

    pub(super) fn split_first(&mut self, count: usize) -> Vec<MessageSlice> {
        let mut first = Vec::new();
        self.remove_first(count, |slice, count| first.push(slice.split_first(count)));
        first
    }

    #[inline]
    fn remove_first(&mut self, mut count: usize, mut remove: impl FnMut(&mut MessageSlice, usize)) {
        while count > 0
            && let Some(slice) = self.0.front_mut()
        {
            let taken = count.min(slice.len());
            remove(slice, taken);
            count -= taken;
            if slice.len() == 0 {
                self.0.pop_front();
            }
        }
    }
}
