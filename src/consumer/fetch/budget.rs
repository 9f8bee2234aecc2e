//! How a consumer's memory is divided. Pure.

use crate::consumer::state::State;

/// In every case an eighth is for decoded records. Under a run, a quarter is for its lanes.
pub(super) struct Budget {
    /// The partitions share this. One that holds less than its share is fetched.
    pub(super) buffers: usize,
    /// What the fetches under way at all brokers set aside.
    pub(super) polls: usize,
    /// What paused and slow partitions may keep when memory is short.
    pub(super) held_up: usize,
    /// A fetch may bring this much of a partition, however small its share.
    pub(super) least_for_a_partition: usize,
}

impl Budget {
    pub(super) fn new(cap: usize, state: &State, largest_batch: usize) -> Self {
        if state.lanes.as_ref().is_some_and(|lanes| lanes.is_by_partition) {
            // Any buffer may stay full for long, so there must be room to fetch even when all are.
            // The size is rounded, because a fetch session must be told of each change.
            let least_for_a_partition = largest_batch.next_power_of_two().max(64 << 10);
            Self { buffers: cap / 8, polls: cap / 4, held_up: cap / 8 * 3, least_for_a_partition }
        } else {
            Self { buffers: cap, polls: cap / 2, held_up: cap / 2, least_for_a_partition: 1 << 20 }
        }
    }
}
