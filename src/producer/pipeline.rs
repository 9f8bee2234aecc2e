//! How many requests are worth having in flight on one connection. Pure.
//!
//! A broker handles a connection's requests one at a time. Two keep it busy, and more only hide the
//! network's delay. Where requests queue at the broker instead, records are better left in their
//! open batches, which then grow larger and cost both sides less.

use std::time::Duration;

use super::sequencer::MAX_IN_FLIGHT;

const ENOUGH_FOR_A_BUSY_BROKER: usize = 2;

#[derive(Default)]
pub(super) struct Depth {
    /// The nearest that we know to the network's round trip.
    quickest: Option<Duration>,
    is_queueing: bool,
}

impl Depth {
    pub(super) fn get(&self) -> usize {
        if self.is_queueing { ENOUGH_FOR_A_BUSY_BROKER } else { MAX_IN_FLIGHT }
    }

    pub(super) fn on_answer(&mut self, took: Duration) {
        let quickest = self.quickest.map_or(took, |quickest| quickest.min(took));
        (self.quickest, self.is_queueing) = (Some(quickest), took > 3 * quickest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(millis: &[u64]) -> usize {
        let mut depth = Depth::default();
        millis.iter().for_each(|millis| depth.on_answer(Duration::from_millis(*millis)));
        depth.get()
    }

    #[test]
    fn a_distant_broker_gets_a_full_pipeline() {
        assert_eq!([after(&[]), after(&[20, 25, 50])], [5, 5]);
    }

    #[test]
    fn a_busy_broker_gets_two_requests_until_it_is_quick_again() {
        assert_eq!([after(&[1, 10]), after(&[1, 10, 2]), after(&[30, 1, 10])], [2, 5, 2]);
    }
}
