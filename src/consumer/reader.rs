//! The work that is done on the task of whoever takes messages.

use std::sync::Arc;

use tokio::task::yield_now;

use super::shared::Shared;
use super::state::Decoding;

/// A reader lets other tasks run after this many decodings, as well as on every tick of the clock.
const DECODINGS_BETWEEN_YIELDS: u32 = 8;

pub(super) struct Reader {
    pub(super) shared: Arc<Shared>,
    last_yield_millis: i64,
    decodings: u32,
}

impl Reader {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, last_yield_millis: 0, decodings: 0 }
    }

    /// A loop that always finds messages would starve fetches and heartbeats on this thread.
    #[inline]
    pub(super) fn should_yield(&self) -> bool {
        self.shared.cluster.clock.now_millis() != self.last_yield_millis
            || self.decodings >= DECODINGS_BETWEEN_YIELDS
    }

    #[inline]
    pub(super) async fn let_others_run(&mut self) {
        if self.should_yield() {
            (self.last_yield_millis, self.decodings) = (self.shared.cluster.clock.now_millis(), 0);
            yield_now().await;
        }
    }

    /// Returns how many bytes that made.
    pub(super) fn decode(&mut self, decoding: &Decoding) -> usize {
        let run = decoding.run(&self.shared.spares);
        let bytes = run.as_ref().map_or(0, |run| run.size());
        self.shared.with(|state| state.decoded(decoding, run));
        self.decodings += 1;
        bytes
    }
}
