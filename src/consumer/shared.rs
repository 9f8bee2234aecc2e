//! What the consumer's handles and its background task have in common, and how they wake each other.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::settings::{CommitMode, Settings};
use super::state::{MemoryMeter, State, StepCounter, SubscribedTopics, Wake};
use crate::buffer_pool::RecordBufferPool;
use crate::client::{Cluster, Refresher};
use crate::monitoring::ConsumerMeters;
use crate::runtime::Runtime;
use crate::stats::ConsumerStats;
use crate::sync::{Mutex, wait_for};
use crate::typed::DecodeQueue;
use crate::{Error, ErrorKind, Result};

/// When requests last succeeded, for the health check.
#[derive(Clone, Copy, Default)]
pub(super) struct BrokerContact {
    pub(super) heartbeat: RequestTimes,
    pub(super) commit: RequestTimes,
    pub(super) fetched_at: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RequestTimes {
    pub(super) succeeded_at: Option<Instant>,
    /// Since when such requests have been sent without success.
    pub(super) waiting_since: Option<Instant>,
}

impl RequestTimes {
    pub(super) fn on_sent(&mut self) {
        self.waiting_since.get_or_insert_with(Instant::now);
    }

    pub(super) fn on_success(&mut self) {
        *self = Self { succeeded_at: Some(Instant::now()), waiting_since: None };
    }
}

pub(super) struct Shared {
    pub(super) cluster: Arc<Cluster>,
    /// Heartbeats, commits and transactions run here, so that a handler that blocks its thread does not stop
    /// them. `None` if they run on the user's runtime.
    pub(super) heartbeat_runtime: Option<Runtime>,
    pub(super) settings: Settings,
    pub(super) commit_mode: CommitMode,
    /// Code that needs both locks takes the state's first.
    pub(super) topics: Mutex<SubscribedTopics>,
    /// Held by each of the user's calls that changes the subscription or the manual assignment.
    pub(super) subscription_lock: tokio::sync::Mutex<()>,
    pub(super) refresher: Refresher,
    pub(super) memory: MemoryMeter,
    pub(super) buffer_pool: Arc<RecordBufferPool>,
    pub(super) meters: ConsumerMeters,
    pub(super) contact: Mutex<BrokerContact>,
    /// Set while a consumer from `build_lazy` has yet to subscribe.
    pub(super) is_starting: AtomicBool,
    state: Mutex<State>,
    pub(super) steps: StepCounter,
    /// The state's activity count, and when it was last seen to change.
    last_activity: Mutex<(u64, Instant)>,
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
            steps: StepCounter::default(),
            meters: ConsumerMeters::new(cluster.meters(), settings.group.as_deref()),
            commit_mode: settings.commit_mode(),
            cluster,
            heartbeat_runtime,
            settings,
            topics: Mutex::new(topics),
            subscription_lock: tokio::sync::Mutex::default(),
            refresher: Refresher::default(),
            memory: MemoryMeter::default(),
            buffer_pool: Arc::default(),
            contact: Mutex::default(),
            is_starting: AtomicBool::new(false),
            last_activity: Mutex::new((0, Instant::now())),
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
        state.stop_step_counter(&self.steps);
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

    /// How long messages have waited while the user made no progress. Progress is noticed only when this is
    /// called, so call it regularly.
    pub(super) fn stalled_for(&self) -> Duration {
        let (activity, has_work) = self.with(|state| (state.activity(), state.has_work_for_user()));
        let mut last = self.last_activity.lock();
        if activity != last.0 || !has_work || self.is_recv_waiting.load(Ordering::Relaxed) {
            *last = (activity, Instant::now());
        }
        last.1.elapsed()
    }

    /// `None` unless the consumer is typed.
    pub(super) fn decode_queue(&self, pauses: RangeInclusive<Duration>) -> Option<DecodeQueue> {
        Some(self.settings.decoder.as_ref()?.queue(&self.cluster, self.settings.max_poll_interval, pauses))
    }

    /// A member that has stalled for this long leaves its group.
    pub(super) fn stall_limit(&self) -> Duration {
        self.settings.max_poll_interval + self.with(|state| state.reader_options().stall_grace)
    }

    /// Starts the close timeout. By default a listener may take as long as it needs, and the timeout starts after it.
    pub(super) fn start_close_timeout(&self) {
        if self.settings.close_timeout.is_some() || !self.settings.has_listener {
            self.with(|state| state.set_close_deadline(Instant::now() + self.close_timeout()));
        }
    }

    pub(super) fn close_timeout(&self) -> Duration {
        self.settings.close_timeout(self.cluster.request_timeout)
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
        let text = format!("cannot commit {name}: its seek has found no offset within {limit:?}");
        Err(Error::new(ErrorKind::Timeout, text)
            .with_remedy("check that it has a leader")
            .in_partition(&name))
    }

    #[inline]
    pub(super) fn stats(&self) -> ConsumerStats {
        let (messages, partitions) = self
            .with(|state| (state.delivered_count(), state.partition_stats(self.cluster.clock.now_millis())));
        self.meters.snapshot(messages, self.memory.bytes(), partitions)
    }
}
