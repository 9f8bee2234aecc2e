//! How an acquisition reaches the rest of its consumer. A pointer to the consumer would make a cycle.

use tokio::sync::Notify;

use crate::monitoring::ShareMeters;
use crate::sync::Mutex;
use crate::{Error, Result, TopicPartition};

pub(super) struct Signals {
    pub(super) wake_fetcher: Notify,
    /// Wakes all that wait for an acknowledgement.
    pub(super) outcomes: Notify,
    pub(super) meters: ShareMeters,
    /// For the next event: how many acknowledgements have failed, and the first error.
    unannounced: Mutex<Option<(u64, Error)>>,
    /// For the next `commit` or `close`.
    unreported: Mutex<Option<Error>>,
    /// For the next events: the records whose last delivery has ended unfinished.
    dropped: Mutex<Vec<(TopicPartition, i64)>>,
}

impl Signals {
    pub(super) fn new(meters: ShareMeters) -> Self {
        Self {
            wake_fetcher: Notify::new(),
            outcomes: Notify::new(),
            meters,
            unannounced: Mutex::default(),
            unreported: Mutex::default(),
            dropped: Mutex::default(),
        }
    }

    pub(super) fn on_failed(&self, messages: u64, error: Error) {
        self.meters.failed.add(messages);
        self.unreported.lock().get_or_insert_with(|| error.clone());
        self.unannounced.lock().get_or_insert((0, error)).0 += messages;
        self.wake_fetcher.notify_one();
    }

    pub(super) fn on_dropped(&self, partition: &TopicPartition, offset: i64) {
        self.dropped.lock().push((partition.clone(), offset));
        self.wake_fetcher.notify_one();
    }

    pub(super) fn take_dropped(&self) -> Vec<(TopicPartition, i64)> {
        std::mem::take(&mut self.dropped.lock())
    }

    pub(super) fn take_unannounced(&self) -> Option<(u64, Error)> {
        self.unannounced.lock().take()
    }

    pub(super) fn take_unreported(&self) -> Result<()> {
        self.unreported.lock().take().map_or(Ok(()), Err)
    }
}
