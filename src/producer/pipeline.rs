//! How many requests are worth having in flight on one connection. Pure.
//!
//! A broker handles a connection's requests one at a time. Two keep it busy, and more only hide the
//! network's delay. Where requests queue at the broker instead, records are better left in their
//! open batches, which then grow larger and cost both sides less.
//!
//! A response that takes much longer than the quickest one means either a queue or a network that has
//! become slower. Timing an empty request on the idle connection tells which.

use std::time::Duration;

use tokio::time::Instant;

use super::sequencer::MAX_IN_FLIGHT;

const ENOUGH_FOR_A_BUSY_BROKER: usize = 2;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Depth {
    /// The nearest that we know to the network's round trip.
    quickest: Option<Duration>,
    /// Since when requests seem to queue, or since when a probe has last confirmed that.
    queueing_since: Option<Instant>,
}

impl Depth {
    pub(super) fn get(&self) -> usize {
        if self.queueing_since.is_some() { ENOUGH_FOR_A_BUSY_BROKER } else { MAX_IN_FLIGHT }
    }

    pub(super) fn on_answer(&mut self, now: Instant, took: Duration) {
        let quickest = self.quickest.map_or(took, |quickest| quickest.min(took));
        self.quickest = Some(quickest);
        self.queueing_since = (took > 3 * quickest).then(|| self.queueing_since.unwrap_or(now));
    }

    pub(super) fn needs_probe(&self, now: Instant) -> bool {
        self.queueing_since.is_some_and(|since| now >= since + PROBE_INTERVAL)
    }

    pub(super) fn on_probe(&mut self, round_trip: Duration) {
        self.quickest = self.quickest.max(Some(round_trip));
        self.queueing_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(millis: &[u64]) -> Depth {
        let mut depth = Depth::default();
        millis.iter().for_each(|millis| depth.on_answer(Instant::now(), Duration::from_millis(*millis)));
        depth
    }

    #[test]
    fn a_distant_broker_gets_a_full_pipeline() {
        assert_eq!([after(&[]).get(), after(&[20, 25, 50]).get()], [5, 5]);
    }

    #[test]
    fn a_busy_broker_gets_two_requests_until_it_is_quick_again() {
        assert_eq!([&[1, 10][..], &[1, 10, 2], &[30, 1, 10]].map(|millis| after(millis).get()), [2, 5, 2]);
    }

    #[test]
    fn a_probe_tells_a_slower_network_from_a_queue() {
        let depths = [1, 40].map(|round_trip| {
            let (mut depth, later) = (after(&[1, 50]), Instant::now() + PROBE_INTERVAL);
            assert!(depth.needs_probe(later));
            depth.on_probe(Duration::from_millis(round_trip));
            depth.on_answer(later, Duration::from_millis(50));
            depth.get()
        });
        assert_eq!(depths, [2, 5]);
    }
}
