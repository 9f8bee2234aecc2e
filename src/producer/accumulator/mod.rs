//! Holds records from `send` until the sender takes their batches. This module does no I/O.
//!
//! | File | Job |
//! |---|---|
//! | `routes`, `kept_routes`, `route` | find a record's topic, and choose its partition |
//! | `sticky` | chooses a partition for the records that may go to any |
//! | `subsets` | does the same for the records that may go to any of some |
//! | `partition` | appends the record to that partition's open batch |
//! | `memory` | keeps all batches within `buffer_bytes` |
//! | `lookups` | holds the sends and records whose topic has no metadata yet |
//! | `signals` | wakes the sender |
//!
//! Most records take only their partition's lock. They allocate nothing and wake no task, because those costs
//! are paid once for each batch, or when it grows.

mod kept_routes;
mod lookups;
mod memory;
mod partition;
mod route;
mod routes;
mod signals;
mod sticky;
mod subsets;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub(super) use kept_routes::KeptRoutes;
pub(super) use lookups::DeferredRecord;
use lookups::TopicLookups;
use memory::BufferMemory;
pub(super) use partition::{AppendError, BufferId, OpenBatch, PartitionBuffer, Reservation, SizedRecord};
pub(super) use route::Route;
pub(super) use routes::Routes;
pub(super) use signals::SenderSignals;

use super::flush::FlushTracker;
use super::settings::Settings;
use crate::Error;

pub(super) struct Accumulator {
    /// Every send reads this, and only the producer's task replaces it.
    pub(super) routes: Arc<ArcSwap<Routes>>,
    pub(super) lookups: TopicLookups,
    pub(super) memory: BufferMemory,
    pub(super) flush_tracker: Arc<FlushTracker>,
    pub(super) signals: Arc<SenderSignals>,
}

impl Accumulator {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            routes: Arc::default(),
            lookups: TopicLookups::default(),
            memory: BufferMemory::new(settings),
            flush_tracker: Arc::default(),
            signals: Arc::default(),
        }
    }

    /// Has every batch so far sent without waiting for its linger. Returns the number of the next batch.
    pub(super) fn skip_linger(&self) -> u64 {
        let next_number = self.flush_tracker.next_number();
        self.signals.skip_linger_below(next_number);
        next_number
    }

    /// Refuses further records. The producer's task ends when the queued batches are complete.
    pub(super) fn close(&self) {
        self.flush_tracker.close();
        self.memory.close();
        self.skip_linger();
    }

    /// Closes, and fails every record that the sender has not taken.
    pub(super) fn close_and_fail_all(&self) {
        self.close();
        for deferred in self.lookups.take_all() {
            deferred.pending.count_failure(1, &Error::closed("producer"));
        }
        for buffer in self.routes.load().values().flat_map(|route| &route.buffers) {
            // Dropping a batch fails its records.
            while let Some(batch) = buffer.take_oldest() {
                drop(batch);
            }
        }
    }
}
