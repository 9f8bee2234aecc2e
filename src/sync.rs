//! Small helpers for shared state and tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{self, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::runtime::with_users_runtime;

/// A mutex that ignores poisoning: no user code runs under it, and `Drop` must not panic on it.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs the user's code on one of our tasks, which must outlive a panic in it.
pub(crate) fn call_user<T>(what: &str, code: impl FnOnce() -> T) -> Option<T> {
    with_users_runtime(|| catch_unwind(AssertUnwindSafe(code)))
        .inspect_err(|_| tracing::error!("{what} panicked"))
        .ok()
}

/// Waits until `look` finds what it is looking for. It looks again after each `notify_waiters`, and
/// listens before it looks, so that it misses none.
pub(crate) async fn wait_for<T>(changes: &Notify, mut look: impl FnMut() -> Option<T>) -> T {
    loop {
        let changed = changes.notified();
        if let Some(found) = look() {
            return found;
        }
        changed.await;
    }
}

/// A timer for an event loop whose deadline keeps moving.
pub(crate) struct DeadlineTimer(Pin<Box<Sleep>>);

impl DeadlineTimer {
    pub(crate) fn new() -> Self {
        Self(Box::pin(sleep_until(Instant::now())))
    }

    /// Ends at `due` or earlier: ringing early now and then costs less than moving the timer on
    /// every turn of the loop. With no deadline it never ends.
    pub(crate) async fn wake_by(&mut self, due: Option<Instant>) {
        let Some(due) = due else { return std::future::pending().await };
        if due < self.0.deadline() || self.0.is_elapsed() {
            self.0.as_mut().reset(due);
        }
        self.0.as_mut().await;
    }
}

/// Lowers `earliest` to `candidate`.
pub(crate) fn keep_earliest(earliest: &mut Option<Instant>, candidate: Instant) {
    *earliest = Some(earliest.map_or(candidate, |known| known.min(candidate)));
}
