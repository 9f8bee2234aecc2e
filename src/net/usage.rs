//! What is known of the use of one connection, and of all connections to a cluster.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::Mutex;

/// Shared by all connections of a client.
#[derive(Default)]
pub(crate) struct ClusterContact {
    epoch: AtomicU32,
    last_response: Mutex<Option<Instant>>,
}

impl ClusterContact {
    /// How often the cluster has been replaced by another.
    pub(crate) fn epoch(&self) -> u32 {
        self.epoch.load(Ordering::SeqCst)
    }

    /// From now on, every connection that was opened earlier counts as closed.
    pub(crate) fn replace(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
    }

    /// Whether no broker of the cluster has sent a response for this long.
    pub(crate) fn is_silent_for(&self, time: Duration) -> bool {
        self.last_response.lock().is_none_or(|last| last.elapsed() >= time)
    }

    pub(super) fn on_response(&self, now: Instant) {
        *self.last_response.lock() = Some(now);
    }
}

pub(super) struct Usage {
    open_requests: AtomicUsize,
    last_ended: Mutex<Instant>,
    was_tried: AtomicBool,
}

impl Usage {
    pub(super) fn new() -> Self {
        Self { open_requests: 0.into(), last_ended: Mutex::new(Instant::now()), was_tried: false.into() }
    }

    pub(super) fn on_request(&self) {
        self.open_requests.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn on_request_ended(&self, now: Instant) {
        *self.last_ended.lock() = now;
        self.open_requests.fetch_sub(1, Ordering::Relaxed);
    }

    pub(super) fn open_requests(&self) -> usize {
        self.open_requests.load(Ordering::Relaxed)
    }

    pub(super) fn idle_time(&self) -> Duration {
        if self.open_requests() > 0 { Duration::ZERO } else { self.last_ended.lock().elapsed() }
    }

    /// True the first time that it is called.
    pub(super) fn is_first_try(&self) -> bool {
        !self.was_tried.swap(true, Ordering::Relaxed)
    }
}
