//! Small helpers for shared state and tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{self, MutexGuard, PoisonError};

use tokio::time::{Instant, sleep_until};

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
    catch_unwind(AssertUnwindSafe(code)).inspect_err(|_| tracing::error!("{what} panicked")).ok()
}

/// Sleeps until `deadline`, or for ever if there is none. For a branch of `select!`.
pub(crate) async fn sleep_until_some(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Lowers `earliest` to `candidate`.
pub(crate) fn keep_earliest(earliest: &mut Option<Instant>, candidate: Instant) {
    *earliest = Some(earliest.map_or(candidate, |known| known.min(candidate)));
}
