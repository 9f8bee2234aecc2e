//! What the producer's handles and its task have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwap;
use tokio::sync::{Notify, Semaphore};

use super::builder::Settings;
use super::intake::Intake;
use super::ledger::Ledger;
use super::lookups::Lookups;
use super::routes::Routes;
use super::spares::Spares;
use super::transaction::Gate;
use crate::client::Cluster;
use crate::monitoring::ProducerMeters;
use crate::partitioner::Partitioner;
use crate::stats::ProducerStats;
use crate::sync::{Mutex, call_user};
use crate::{Error, Event, Record};

pub(super) type OnUndelivered = dyn Fn(Record<'_>, &Error) + Send + Sync;

pub(super) struct Shared {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Settings,
    pub(super) partitioner: Arc<dyn Partitioner>,
    pub(super) on_undelivered: Option<Arc<OnUndelivered>>,
    /// Every send reads it, and only the producer's task replaces it.
    pub(super) routes: ArcSwap<Routes>,
    /// Over all routes.
    pub(super) intake_count: AtomicUsize,
    pub(super) lookups: Lookups,
    /// One permit for each byte of the buffer.
    pub(super) memory: Arc<Semaphore>,
    pub(super) spares: Spares,
    pub(super) ledger: Arc<Ledger>,
    pub(super) meters: ProducerMeters,
    pub(super) news: Mutex<News>,
    pub(super) wake_driver: Notify,
    pub(super) transaction: Option<Arc<Gate>>,
}

/// What the driver has yet to hear of.
#[derive(Default)]
pub(super) struct News {
    /// Partitions where a batch has opened or filled.
    pub(super) intakes: Vec<Arc<Intake>>,
    /// Batches with tickets below this must not linger.
    pub(super) rush_below: u64,
    pub(super) leaders_changed: bool,
    /// The gate has opened or closed for some partitions, or has a new epoch.
    pub(super) transaction_changed: bool,
}

impl Shared {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        settings: Settings,
        partitioner: Arc<dyn Partitioner>,
        on_undelivered: Option<Arc<OnUndelivered>>,
        transaction: Option<Arc<Gate>>,
    ) -> Self {
        Self {
            meters: ProducerMeters::new(cluster.traffic()),
            cluster,
            memory: Arc::new(Semaphore::new(settings.buffer_bytes)),
            spares: Spares::new(settings.batch_bytes()),
            settings,
            partitioner,
            on_undelivered,
            routes: ArcSwap::default(),
            intake_count: AtomicUsize::new(0),
            lookups: Lookups::default(),
            ledger: Arc::default(),
            news: Mutex::default(),
            wake_driver: Notify::new(),
            transaction,
        }
    }

    pub(super) fn stats(&self) -> ProducerStats {
        self.meters.snapshot(self.settings.buffer_bytes - self.memory.available_permits())
    }

    /// What a new batch may reserve before it has the records. Guesses must not take the memory that
    /// other partitions need for real ones.
    pub(super) fn largest_guess(&self) -> usize {
        let buffer = self.settings.buffer_bytes;
        let share = buffer / 4 / self.intake_count.load(Ordering::Relaxed).max(1);
        share.max(self.memory.available_permits().saturating_sub(buffer / 4 * 3) / 32)
    }

    /// A partition that holds more than this has a backlog. Those of a slow broker then hold about a quarter
    /// of the buffer at most, unless keys force more on them.
    pub(super) fn backlog_bytes(&self) -> usize {
        let share = self.settings.buffer_bytes / 4 / self.intake_count.load(Ordering::Relaxed).max(1);
        share.max(32 << 10)
    }

    /// An empty buffer, for memory that the caller has reserved.
    pub(super) fn buffer(&self, capacity: usize) -> Vec<u8> {
        self.spares.take(capacity, self.memory.available_permits())
    }

    pub(super) fn tell_driver(&self, add: impl FnOnce(&mut News)) {
        add(&mut self.news.lock());
        self.wake_driver.notify_one();
    }

    /// Ends the linger of all that is queued, and returns the ticket that follows it.
    pub(super) fn rush(&self) -> u64 {
        let below = self.ledger.next_ticket();
        self.tell_driver(|news| news.rush_below = news.rush_below.max(below));
        below
    }

    /// Takes no more records. The task ends when the queued ones are settled.
    pub(super) fn close(&self) {
        self.ledger.close();
        self.memory.close();
        self.rush();
    }

    /// Dooms the transaction, if there is one. The driver then drops what it has not sent.
    pub(super) fn block_commit(&self, error: &Error) {
        if self.transaction.as_ref().is_some_and(|gate| gate.block(error)) {
            self.tell_driver(|news| news.transaction_changed = true);
        }
    }

    pub(super) fn report_failure(&self, record: Record<'_>, error: &Error) {
        if let Some(callback) = &self.on_undelivered {
            call_user("the on_undelivered callback", || callback(record, error));
        }
    }
}

impl Drop for Shared {
    /// The handles and the task are gone, so nobody else can tell of the failures that remain.
    fn drop(&mut self) {
        if let Err(error) = self.ledger.report(&mut self.ledger.last_reported()) {
            self.cluster.emit(Event::Undelivered { error });
        }
    }
}
