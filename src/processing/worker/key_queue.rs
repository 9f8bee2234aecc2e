//! Which messages of one partition may run side by side. It does no I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

/// Messages are numbered in the order of their offsets.
pub(super) type Number = u64;

struct Entry<O> {
    /// `None` for a message without a key, which waits for no other.
    key: Option<u64>,
    /// The next message with that key.
    next_of_key: Option<Number>,
    output: Option<O>,
}

/// The messages from the first that is not yet finished. They leave in order.
pub(super) struct KeyQueue<O> {
    first: Number,
    entries: VecDeque<Entry<O>>,
    /// The last message of each key that has one still to be done.
    last_of_key: BTreeMap<u64, Number>,
    /// Lowest first, so that the commit moves on.
    ready: BinaryHeap<Reverse<Number>>,
    /// Above every message that has been started.
    started_below: Number,
    /// Nothing from here on may start.
    limit: Option<Number>,
}

impl<O> KeyQueue<O> {
    /// What one message costs here at most: its entry, its key, and its number among those that are ready.
    pub(super) const BYTES_PER_MESSAGE: usize = 2 * size_of::<Entry<O>>() + 48;

    pub(super) fn new() -> Self {
        let (entries, last_of_key, ready) = Default::default();
        Self { first: 0, entries, last_of_key, ready, started_below: 0, limit: None }
    }

    /// `key` is a hash. Keys that collide only wait for each other.
    pub(super) fn push(&mut self, key: Option<u64>) {
        let number = self.first + self.entries.len() as Number;
        match key.and_then(|key| self.last_of_key.insert(key, number)) {
            Some(previous) => self.entry(previous).next_of_key = Some(number),
            None => self.ready.push(Reverse(number)),
        }
        self.entries.push_back(Entry { key, next_of_key: None, output: None });
    }

    pub(super) fn has_ready(&self) -> bool {
        self.ready.peek().is_some_and(|Reverse(number)| self.limit.is_none_or(|limit| *number < limit))
    }

    /// Whether the next to start is the one that all outputs wait for.
    pub(super) fn is_first_next(&self) -> bool {
        self.ready.peek() == Some(&Reverse(self.first))
    }

    /// The next message to start, and how many come after it in the queue.
    pub(super) fn start(&mut self) -> Option<(Number, usize)> {
        let Reverse(number) = self.has_ready().then(|| self.ready.pop())??;
        self.started_below = self.started_below.max(number + 1);
        Some((number, self.entries.len() - 1 - (number - self.first) as usize))
    }

    pub(super) fn complete(&mut self, number: Number, output: O) {
        self.entry(number).output = Some(output);
        self.unblock_key(number);
    }

    /// Lets the next message with this one's key start.
    pub(super) fn unblock_key(&mut self, number: Number) {
        match *self.entry(number) {
            Entry { next_of_key: Some(next_of_key), .. } => self.ready.push(Reverse(next_of_key)),
            Entry { key: Some(key), .. } => {
                self.last_of_key.remove(&key);
            }
            _ => {}
        }
    }

    /// The output of the first message, if it has one. That message then leaves.
    pub(super) fn pop_done(&mut self) -> Option<O> {
        let output = self.entries.front_mut()?.output.take()?;
        self.entries.pop_front();
        self.first += 1;
        Some(output)
    }

    /// From now on only what lies below the highest message started may start, so that all that
    /// is done can be committed.
    pub(super) fn drain(&mut self) {
        self.stop_at(self.started_below);
    }

    pub(super) fn stop_at(&mut self, number: Number) {
        self.limit = Some(self.limit.unwrap_or(self.started_below).min(number));
    }

    pub(super) fn is_draining(&self) -> bool {
        self.limit.is_some()
    }

    fn entry(&mut self, number: Number) -> &mut Entry<O> {
        &mut self.entries[(number - self.first) as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn keys_keep_their_order_and_draining_leaves_no_gap(
            keys in prop::collection::vec(prop::option::weighted(0.8, 0..4_u64), 1..40),
            choices in prop::collection::vec(any::<usize>(), 200),
            drain_at in 0..80_usize,
        ) {
            let mut queue = KeyQueue::new();
            keys.iter().for_each(|key| queue.push(*key));
            let (mut running, mut done, mut left) = (Vec::new(), Vec::new(), Vec::new());
            for (step, choice) in choices.iter().enumerate() {
                if step == drain_at {
                    queue.drain();
                }
                if (choice % 2 == 0 || running.is_empty()) && let Some((number, _)) = queue.start() {
                    let key = keys[number as usize];
                    let is_blocked = |earlier| key.is_some() && keys[earlier as usize] == key && !done.contains(&earlier);
                    prop_assert!(!(0..number).any(is_blocked));
                    running.push(number);
                } else if !running.is_empty() {
                    let number = running.swap_remove(choice / 2 % running.len());
                    queue.complete(number, number);
                    done.push(number);
                    left.extend(std::iter::from_fn(|| queue.pop_done()));
                }
            }
            done.sort_unstable();
            prop_assert_eq!(&done, &Vec::from_iter(0..done.len() as Number));
            prop_assert_eq!(&left, &done);
            prop_assert!(done.len() as Number == queue.started_below);
        }
    }

    #[test]
    fn a_failure_holds_back_all_that_comes_after_it() {
        let mut queue = KeyQueue::new();
        [1, 1, 2, 3, 3, 4].into_iter().for_each(|key| queue.push(Some(key)));
        let started = Vec::from_iter(std::iter::from_fn(|| queue.start().map(|(number, _)| number)));
        assert_eq!(started, [0, 2, 3, 5]);
        queue.stop_at(2);
        [0, 3].into_iter().for_each(|number| queue.complete(number, ()));
        assert_eq!([queue.start(), queue.start()], [Some((1, 4)), None]);
    }
}
