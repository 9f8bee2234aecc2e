//! What the consumer's handles and its background task have in common, and how they wake each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::settings::{CommitMode, Settings};
use super::state::{MemoryMeter, State, SubscribedTopics, Wake};
use crate::buffer_pool::RecordBufferPool;
use crate::client::{Cluster, Refresher};
use crate::monitoring::ConsumerMeters;
use crate::runtime::Runtime;
use crate::stats::ConsumerStats;
use crate::sync::{Mutex, wait_for};
use crate::{Error, ErrorKind, Result};

pub(super) struct Shared {
    pub(super) cluster: Arc<Cluster>,
    /// Heartbeats, commits and transactions run here, so that a handler that blocks its thread does not stop
    /// them. `None` if they run on the user's runtime.
    pub(super) heartbeat_runtime: Option<Runtime>,
    pub(super) settings: Settings,
    pub(super) commit_mode: CommitMode,
    /// Code that needs both locks takes the state's first.
    pub(super) topics: Mutex<SubscribedTopics>,
    pub(super) refresher: Refresher,
    pub(super) memory: MemoryMeter,
    pub(super) buffer_pool: Arc<RecordBufferPool>,
    pub(super) meters: ConsumerMeters,
    state: Mutex<State>,
    is_recv_waiting: AtomicBool,
    wake_reader: Notify,
    wake_fetcher: Notify,
    wake_committer: Notify,
    wake_watchers: Notify,
}

impl Shared {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        heartbeat_runtime: Option<Runtime>,
        settings: Settings,
        topics: SubscribedTopics,
    ) -> Self {
        Self {
            state: Mutex::new(State::new(&settings)),
            meters: ConsumerMeters::new(cluster.traffic(), settings.group.as_deref()),
            commit_mode: settings.commit_mode(),
            cluster,
            heartbeat_runtime,
            settings,
            topics: Mutex::new(topics),
            refresher: Refresher::default(),
            memory: MemoryMeter::default(),
            buffer_pool: Arc::default(),
            is_recv_waiting: AtomicBool::new(false),
            wake_reader: Notify::new(),
            wake_fetcher: Notify::new(),
            wake_committer: Notify::new(),
            wake_watchers: Notify::new(),
        }
    }

    /// Runs `work` under the state's lock, and then wakes the tasks that its changes concern.
    #[inline(always)]
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = work(&mut state);
        let wake = state.take_wake();
        drop(state);
        if wake != Wake::default() {
            self.wake(wake);
        }
        result
    }

    fn wake(&self, wake: Wake) {
        if wake.reader {
            // A `recv` that is being polled sets this again. One inside a stream that nobody polls does not.
            self.is_recv_waiting.store(false, Ordering::Relaxed);
            self.wake_reader.notify_one();
        }
        if wake.fetcher {
            self.wake_fetcher.notify_one();
        }
        if wake.committer {
            self.wake_committer.notify_one();
        }
        if wake.watchers {
            self.wake_watchers.notify_waiters();
        }
    }

    /// Ends when there may be messages or an error to take. Only one task may wait here.
    pub(super) async fn reader_woken(&self) {
        self.wake_reader.notified().await;
    }

    /// Like [`reader_woken`](Self::reader_woken), and the wait does not count toward `max_poll_interval`.
    pub(super) async fn wait_in_recv(&self) {
        struct ClearOnDrop<'a>(&'a AtomicBool);
        impl Drop for ClearOnDrop<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::Relaxed);
            }
        }
        self.is_recv_waiting.store(true, Ordering::Relaxed);
        let _clear = ClearOnDrop(&self.is_recv_waiting);
        self.reader_woken().await;
    }

    pub(super) fn is_recv_waiting(&self) -> bool {
        self.is_recv_waiting.load(Ordering::Relaxed)
    }

    pub(super) async fn fetcher_woken(&self) {
        self.wake_fetcher.notified().await;
    }

    pub(super) async fn committer_woken(&self) {
        self.wake_committer.notified().await;
    }

    /// Calls `check` after each change that wakes watchers, until it returns a value.
    pub(super) async fn wait_for<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        wait_for(&self.wake_watchers, || self.with(&mut check)).await
    }

    pub(super) async fn wait_until(&self, mut condition: impl FnMut(&State) -> bool) {
        self.wait_for(|state| condition(state).then_some(())).await;
    }

    /// Has every [`wait_for`](Self::wait_for) check again, after a change outside the state.
    pub(super) fn wake_watchers(&self) {
        self.wake_watchers.notify_waiters();
    }

    /// A seek can be committed only once ListOffsets has turned it into an offset.
    pub(super) async fn wait_for_seeks(&self, limit: Duration) -> Result<()> {
        let _ = timeout(limit, self.wait_until(|state| state.first_seeking().is_none())).await;
        let Some(name) = self.with(|state| state.first_seeking().cloned()) else { return Ok(()) };
        let text = format!(
            "cannot commit {name}: its seek has found no offset within {limit:?}; check that it has a leader"
        );
        Err(Error::new(ErrorKind::Timeout, text).in_partition(&name))
    }

    pub(super) fn stats(&self) -> ConsumerStats {
        let (messages, partitions) = self.with(|state| (state.delivered_count(), state.partition_stats()));
        self.meters.snapshot(messages, self.memory.bytes(), partitions)
    }
}
