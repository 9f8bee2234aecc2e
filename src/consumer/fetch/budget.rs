//! How a consumer's memory is divided. Pure.

use std::time::Duration;

use crate::consumer::state::State;

/// From a broker nearby, larger responses would only fall out of the cache before they are read.
const NEAR_FETCH_BYTES: usize = 4 << 20;
/// A broker has one fetch at a time, so each must bring enough to make up for its round trip.
const BYTES_PER_MILLISECOND_AWAY: usize = 1 << 20;
const MAX_FETCH_BYTES: usize = 32 << 20;

/// What a fetch should ask for, if memory allows. A third of `cap` lets one response arrive while
/// another waits and the user holds the last.
pub(super) fn fetch_bytes(round_trip: Duration, cap: usize) -> usize {
    let millis = usize::try_from(round_trip.as_millis()).unwrap_or(usize::MAX);
    millis.saturating_mul(BYTES_PER_MILLISECOND_AWAY).min(cap / 3).clamp(NEAR_FETCH_BYTES, MAX_FETCH_BYTES)
}

/// What a fetch asks for before the link to its broker has been timed.
pub(super) const FIRST_FETCH_BYTES: usize = 128 << 10;

/// A broker cuts the last batch short at the limit, and those bytes are sent for nothing. So a limit that
/// the link sets is a whole number of batches.
pub(super) fn in_whole_batches(link_bytes: usize, batch_bytes: usize) -> usize {
    (link_bytes - link_bytes % batch_bytes.max(1)).max(batch_bytes)
}

/// The free memory that a fetch needs. A message in the user's hands keeps its whole response alive
/// without being counted, so a large fetch also leaves room for what it adds to that.
pub(super) fn room_for(fetch_bytes: usize) -> usize {
    fetch_bytes + fetch_bytes.saturating_sub(NEAR_FETCH_BYTES)
}

/// The largest fetch whose [`room_for`] is within `room`.
pub(super) fn largest_within(room: usize) -> usize {
    room.min((room + NEAR_FETCH_BYTES) / 2)
}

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
            // A broker sends the start of the batch that crosses the limit, and that part is wasted.
            let least_for_a_partition = largest_batch.next_power_of_two().saturating_mul(4).max(1 << 20);
            Self { buffers: cap, polls: cap / 2, held_up: cap / 2, least_for_a_partition }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_fetch_grows_with_the_round_trip_as_far_as_memory_allows() {
        let round_trips = [Duration::ZERO, Duration::from_millis(20), Duration::MAX];
        let sizes = |cap| round_trips.map(|round_trip| fetch_bytes(round_trip, cap * MIB) / MIB);
        assert_eq!([3, 30, 300].map(sizes), [[4, 4, 4], [4, 10, 10], [4, 20, 32]]);
    }

    #[test]
    fn only_a_large_fetch_needs_more_room_than_its_size() {
        assert_eq!([1, 4, 10].map(|size| room_for(size * MIB) / MIB), [1, 4, 16]);
    }

    /// Or paused partitions, which may keep the other half, would hold up the brokers' fetches.
    #[test]
    fn a_fetch_never_needs_more_than_its_brokers_share() {
        for share in [1, MIB, 4 * MIB, 8 * MIB, 16 * MIB, 500 * MIB] {
            assert_eq!(room_for(largest_within(share)), share);
        }
    }
}
