//! The work that runs on the task of whoever takes messages: decoding, and yielding to other tasks.

use std::sync::Arc;

use tokio::task::yield_now;

use super::shared::Shared;
use super::state::DecodeJob;

/// A reader yields after this many decode jobs, as well as on every tick of the clock.
const DECODES_BETWEEN_YIELDS: u32 = 8;

pub(super) struct Decoder {
    pub(super) shared: Arc<Shared>,
    last_yield_millis: i64,
    decodes: u32,
}

impl Decoder {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, last_yield_millis: 0, decodes: 0 }
    }

    /// A loop that always finds messages would otherwise starve the fetches on its thread.
    #[inline]
    pub(super) fn should_yield(&self) -> bool {
        self.shared.cluster.clock.now_millis() != self.last_yield_millis
            || self.decodes >= DECODES_BETWEEN_YIELDS
    }

    #[inline]
    pub(super) async fn yield_if_due(&mut self) {
        if self.should_yield() {
            self.last_yield_millis = self.shared.cluster.clock.now_millis();
            self.decodes = 0;
            yield_now().await;
        }
    }

    /// Returns the size of the decoded records.
    pub(super) fn decode(&mut self, job: &DecodeJob) -> usize {
        let result = job.run(&self.shared.buffer_pool);
        let size = result.as_ref().map_or(0, |decoded| decoded.size());
        let result = result.map(|decoded| {
            let lease = self.shared.memory.lease(decoded.decoded_bytes);
            (decoded, lease)
        });
        self.shared.with(|state| state.on_decoded(job, result));
        self.decodes += 1;
        size
    }
}
