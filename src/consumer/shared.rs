//! What the consumer's handles and its task have in common, and how they wake each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::Keeping;
use super::group::Offsets;
use super::settings::Settings;
use super::state::{Meter, Mode, State, Wake};
use super::topics::Topics;
use crate::client::{Cluster, Refresher};
use crate::monitoring::ConsumerMeters;
use crate::runtime::Runtime;
use crate::buffer_pool::RecordBufferPool;
use crate::sync::{Mutex, wait_for};
use crate::{Error, ErrorKind, Result};

pub(super) struct Shared {
    pub(super) cluster: Arc<Cluster>,
    /// Where heartbeats, commits and transactions run, so that a handler that blocks its thread does not
    /// stop them. `None` if they run on the user's runtime.
    pub(super) background: Option<Runtime>,
    pub(super) settings: Settings,
    /// `None` without a group.
    pub(super) offsets: Option<Offsets>,
    /// Take it after the state's lock, if both are needed.
    pub(super) topics: Mutex<Topics>,
    pub(super) refresher: Refresher,
    pub(super) memory: Meter,
    pub(super) spares: Arc<RecordBufferPool>,
    pub(super) meters: ConsumerMeters,
    pub(super) reader_is_waiting: AtomicBool,
    pub(super) wake_reader: Notify,
    pub(super) wake_fetcher: Notify,
    pub(super) wake_committer: Notify,
    wake_watchers: Notify,
    state: Mutex<State>,
}

impl Shared {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        background: Option<Runtime>,
        settings: Settings,
        topics: Topics,
    ) -> Self {
        let (commits, until_end) = (settings.group.is_some(), settings.until_end);
        // Paused partitions, and those that await a commit, can each hold a decoded run.
        let decoded_limit = settings.buffer_bytes / 8;
        Self {
            state: Mutex::new(State::new(Mode {
                commits,
                needs_acks: commits && !settings.commits_manually,
                keeps_offsets_in_store: matches!(settings.keeping, Keeping::InStore(_)),
                loss_limit: settings.loss_limit(),
                until_end,
                decoded_limit,
            })),
            offsets: settings.group.as_ref().map(|group| Offsets::new(&cluster, background.clone(), group)),
            background,
            meters: ConsumerMeters::new(cluster.traffic(), settings.group.as_deref()),
            cluster,
            settings,
            topics: Mutex::new(topics),
            refresher: Refresher::default(),
            memory: Meter::default(),
            spares: Arc::default(),
            reader_is_waiting: AtomicBool::new(false),
            wake_reader: Notify::new(),
            wake_fetcher: Notify::new(),
            wake_committer: Notify::new(),
            wake_watchers: Notify::new(),
        }
    }

    /// Works on the state, and then wakes whoever that concerns.
    #[inline(always)]
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = work(&mut state);
        let wake = std::mem::take(&mut state.wake);
        drop(state);
        if wake != Wake::default() {
            self.wake(wake);
        }
        result
    }

    fn wake(&self, wake: Wake) {
        if wake.reader {
            // A reader that is really there says so again. A stream that nobody polls does not.
            self.reader_is_waiting.store(false, Ordering::Relaxed);
        }
        let single = [
            (wake.reader, &self.wake_reader),
            (wake.fetcher, &self.wake_fetcher),
            (wake.committer, &self.wake_committer),
        ];
        single.into_iter().filter(|(wanted, _)| *wanted).for_each(|(_, notify)| notify.notify_one());
        if wake.watchers {
            self.wake_watchers.notify_waiters();
        }
    }

    /// Waits until `look` finds what it is looking for. It looks again whenever watchers are woken.
    pub(super) async fn wait_for<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        wait_for(&self.wake_watchers, || self.with(&mut look)).await
    }

    pub(super) async fn wait_until(&self, mut holds: impl FnMut(&State) -> bool) {
        self.wait_for(|state| holds(state).then_some(())).await;
    }

    /// A commit can follow a seek only once the place that was sought has been found.
    pub(super) async fn seeks_found(&self, patience: Duration) -> Result<()> {
        let seeking =
            |state: &State| state.partitions().find(|(_, p)| p.is_seeking()).map(|(_, p)| p.name.clone());
        let _ = timeout(patience, self.wait_until(|state| seeking(state).is_none())).await;
        self.with(|state| seeking(state)).map_or(Ok(()), |name| {
            let text = format!("cannot commit {name}: its seek has found no offset within {patience:?}; check that it has a leader");
            Err(Error::new(ErrorKind::Timeout, text).in_partition(&name))
        })
    }

    /// Tells the watchers of a change outside the state.
    pub(super) fn announce(&self) {
        self.wake_watchers.notify_waiters();
    }
}
