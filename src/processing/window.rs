//! Which messages of one partition may run side by side. Pure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

/// Messages are numbered in the order of their offsets.
pub(super) type Number = u64;

struct Place<W> {
    /// `None` for a message without a key, which waits for no other.
    key: Option<u64>,
    /// The next message with that key.
    follower: Option<Number>,
    outcome: Option<W>,
}

/// The messages from the first that is not yet finished. They leave in order.
pub(super) struct Window<W> {
    first: Number,
    places: VecDeque<Place<W>>,
    /// The last message of each key that has one still to be done.
    last_of_key: BTreeMap<u64, Number>,
    /// Lowest first, so that the commit moves on.
    ready: BinaryHeap<Reverse<Number>>,
    /// Above every message that has been started.
    started_below: Number,
    /// Nothing from here on may start.
    limit: Option<Number>,
}

impl<W> Window<W> {
    /// What one message costs here at most: its place, its key and its entry among the ready.
    pub(super) const BYTES_PER_MESSAGE: usize = 2 * size_of::<Place<W>>() + 48;

    pub(super) fn new() -> Self {
        let (places, last_of_key, ready) = Default::default();
        Self { first: 0, places, last_of_key, ready, started_below: 0, limit: None }
    }

    /// `key` is a hash. Keys that collide only wait for each other.
    pub(super) fn push(&mut self, key: Option<u64>) {
        let number = self.first + self.places.len() as Number;
        match key.and_then(|key| self.last_of_key.insert(key, number)) {
            Some(leader) => self.place(leader).follower = Some(number),
            None => self.ready.push(Reverse(number)),
        }
        self.places.push_back(Place { key, follower: None, outcome: None });
    }

    pub(super) fn has_ready(&self) -> bool {
        self.ready.peek().is_some_and(|Reverse(number)| self.limit.is_none_or(|limit| *number < limit))
    }

    /// Whether the next to start is the one that all outcomes wait for.
    pub(super) fn is_first_next(&self) -> bool {
        self.ready.peek() == Some(&Reverse(self.first))
    }

    /// The next message to start, and how many come after it in the window.
    pub(super) fn start(&mut self) -> Option<(Number, usize)> {
        let Reverse(number) = self.has_ready().then(|| self.ready.pop())??;
        self.started_below = self.started_below.max(number + 1);
        Some((number, self.places.len() - 1 - (number - self.first) as usize))
    }

    pub(super) fn complete(&mut self, number: Number, outcome: W) {
        self.place(number).outcome = Some(outcome);
        self.free_key(number);
    }

    /// Lets the next message with this one's key start.
    pub(super) fn free_key(&mut self, number: Number) {
        match *self.place(number) {
            Place { follower: Some(follower), .. } => self.ready.push(Reverse(follower)),
            Place { key: Some(key), .. } => drop(self.last_of_key.remove(&key)),
            _ => {}
        }
    }

    /// The outcome of the first message, if it has one. That message then leaves.
    pub(super) fn pop_done(&mut self) -> Option<W> {
        let outcome = self.places.front_mut()?.outcome.take()?;
        self.places.pop_front();
        self.first += 1;
        Some(outcome)
    }

    /// From now on only what lies below the highest message started may start, so that all that
    /// is done can be committed.
    pub(super) fn wind_down(&mut self) {
        self.stop_at(self.started_below);
    }

    pub(super) fn stop_at(&mut self, number: Number) {
        self.limit = Some(self.limit.unwrap_or(self.started_below).min(number));
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.limit.is_some()
    }

    fn place(&mut self, number: Number) -> &mut Place<W> {
        &mut self.places[(number - self.first) as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn keys_keep_their_order_and_winding_down_leaves_no_gap(
            keys in prop::collection::vec(prop::option::weighted(0.8, 0..4_u64), 1..40),
            choices in prop::collection::vec(any::<usize>(), 200),
            wind_down_at in 0..80_usize,
        ) {
            let mut window = Window::new();
            keys.iter().for_each(|key| window.push(*key));
            let (mut running, mut done, mut left) = (Vec::new(), Vec::new(), Vec::new());
            for (step, choice) in choices.iter().enumerate() {
                if step == wind_down_at {
                    window.wind_down();
                }
                if (choice % 2 == 0 || running.is_empty()) && let Some((number, _)) = window.start() {
                    let key = keys[number as usize];
                    let is_blocked = |earlier| key.is_some() && keys[earlier as usize] == key && !done.contains(&earlier);
                    prop_assert!(!(0..number).any(is_blocked));
                    running.push(number);
                } else if !running.is_empty() {
                    let number = running.swap_remove(choice / 2 % running.len());
                    window.complete(number, number);
                    done.push(number);
                    left.extend(std::iter::from_fn(|| window.pop_done()));
                }
            }
            done.sort_unstable();
            prop_assert_eq!(&done, &Vec::from_iter(0..done.len() as Number));
            prop_assert_eq!(&left, &done);
            prop_assert!(done.len() as Number == window.started_below);
        }
    }

    #[test]
    fn a_failure_holds_back_all_that_comes_after_it() {
        let mut window = Window::new();
        [1, 1, 2, 3, 3, 4].into_iter().for_each(|key| window.push(Some(key)));
        let started = Vec::from_iter(std::iter::from_fn(|| window.start().map(|(number, _)| number)));
        assert_eq!(started, [0, 2, 3, 5]);
        window.stop_at(2);
        [0, 3].into_iter().for_each(|number| window.complete(number, ()));
        assert_eq!([window.start(), window.start()], [Some((1, 4)), None]);
    }
}
