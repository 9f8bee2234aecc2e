//! The buffers of stored batches, kept for the next ones. The allocator would give their pages back
//! to the kernel, and touching fresh pages costs more than encoding records into them.
//!
//! Unlike `crate::buffer_pool`, which keeps two large buffers of any size, this keeps many of a few exact
//! sizes, and they count toward `buffer_bytes`.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::sync::Mutex;

/// The allocator keeps smaller buffers well enough.
const SMALLEST_KEPT: usize = 4 << 10;
/// No buffer lies unused for longer than this.
const LIFETIME: Duration = Duration::from_secs(5);

pub(super) struct Spares {
    full_batch_bytes: usize,
    shelves: Mutex<Shelves>,
}

#[derive(Default)]
struct Shelves {
    by_capacity: BTreeMap<usize, Vec<Vec<u8>>>,
    bytes: usize,
}

impl Shelves {
    fn take(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let buffer = self.by_capacity.get_mut(&capacity)?.pop()?;
        self.bytes -= capacity;
        Some(buffer)
    }

    fn take_any(&mut self) -> Option<Vec<u8>> {
        let (&capacity, _) = self.by_capacity.iter().find(|(_, shelf)| !shelf.is_empty())?;
        self.take(capacity)
    }
}

impl Spares {
    pub(super) fn new(full_batch_bytes: usize) -> Self {
        Self { full_batch_bytes, shelves: Mutex::default() }
    }

    /// An empty buffer. If it must be a new one, spares go until they fit in `unreserved` bytes, so
    /// that they and the batches together stay within the producer's memory.
    pub(super) fn take(&self, capacity: usize, unreserved: usize) -> Vec<u8> {
        let mut shelves = self.shelves.lock();
        if let Some(buffer) = shelves.take(capacity) {
            return buffer;
        }
        while shelves.bytes > unreserved && shelves.take_any().is_some() {}
        drop(shelves);
        Vec::with_capacity(capacity)
    }

    /// Keeps the buffer if batches are likely to ask for its size again.
    pub(super) fn keep(&self, mut buffer: Vec<u8>) {
        let capacity = buffer.capacity();
        if capacity >= SMALLEST_KEPT && (capacity.is_power_of_two() || capacity == self.full_batch_bytes) {
            buffer.clear();
            let mut shelves = self.shelves.lock();
            shelves.by_capacity.entry(capacity).or_default().push(buffer);
            shelves.bytes += capacity;
        }
    }

    /// Runs until it is dropped.
    pub(super) async fn expire(&self) {
        loop {
            tokio::time::sleep(LIFETIME).await;
            let expired = std::mem::take(&mut *self.shelves.lock());
            drop(expired);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLENTY: usize = 1 << 30;

    fn stocked(capacities: &[usize]) -> Spares {
        let spares = Spares::new(100_000);
        capacities.iter().for_each(|capacity| spares.keep(vec![7; *capacity]));
        spares
    }

    fn bytes(spares: &Spares) -> usize {
        spares.shelves.lock().bytes
    }

    #[test]
    fn a_buffer_of_the_same_size_is_used_again_and_is_empty() {
        let spares = stocked(&[8192, 100_000]);
        let buffer = spares.take(8192, 0);
        assert_eq!((buffer.len(), buffer.capacity(), bytes(&spares)), (0, 8192, 100_000));
    }

    #[test]
    fn small_and_odd_sizes_are_not_kept() {
        assert_eq!(bytes(&stocked(&[512, 9000])), 0);
    }

    #[test]
    fn spares_make_way_for_a_new_buffer_only_when_memory_is_short() {
        let spares = stocked(&[8192, 8192, 8192]);
        spares.take(4096, PLENTY);
        assert_eq!(bytes(&spares), 3 * 8192);
        spares.take(4096, 10_000);
        assert_eq!(bytes(&spares), 8192);
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_producer_gives_its_spares_up() {
        let spares = stocked(&[8192]);
        let _ = tokio::time::timeout(LIFETIME * 2, spares.expire()).await;
        assert_eq!(bytes(&spares), 0);
    }
}
