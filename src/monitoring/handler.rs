//! The counters for a run's handler.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::instruments::{Counter, Histogram, Labels};
use crate::stats::HandlerStats;

pub(crate) struct HandlerMeters {
    calls: Counter,
    failures: Counter,
    retries: Counter,
    durations: Histogram,
    total_micros: AtomicU64,
    max_micros: AtomicU64,
}

impl HandlerMeters {
    pub(super) fn new(labels: &Labels) -> Self {
        Self {
            calls: labels.counter("ottla_handler_calls_total", "Calls of the handler that have ended"),
            failures: labels
                .counter("ottla_handler_failures_total", "Calls that failed, panicked or timed out"),
            retries: labels
                .counter("ottla_handler_retries_total", "Calls for a message that had failed before"),
            durations: labels
                .histogram("ottla_handler_duration_seconds", "How long the handler's calls took"),
            total_micros: AtomicU64::new(0),
            max_micros: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(crate) fn on_call(&self, duration: Duration, is_retry: bool, has_failed: bool) {
        self.calls.add(1);
        self.durations.record(duration.as_secs_f64());
        if is_retry {
            self.retries.add(1);
        }
        if has_failed {
            self.failures.add(1);
        }
        if !duration.is_zero() {
            let micros = duration.as_micros() as u64;
            self.total_micros.fetch_add(micros, Ordering::Relaxed);
            self.max_micros.fetch_max(micros, Ordering::Relaxed);
        }
    }

    /// For first calls that succeeded. All but the last took no measurable time.
    #[inline]
    pub(crate) fn on_quick_calls(&self, count: usize, last_duration: Duration) {
        if count > 1 {
            self.calls.add(count as u64 - 1);
            self.durations.record_many(0.0, count - 1);
        }
        if count > 0 {
            self.on_call(last_duration, false, false);
        }
    }

    pub(super) fn snapshot(&self) -> HandlerStats {
        HandlerStats {
            calls: self.calls.get(),
            failures: self.failures.get(),
            retries: self.retries.get(),
            total_duration: Duration::from_micros(self.total_micros.load(Ordering::Relaxed)),
            max_duration: Duration::from_micros(self.max_micros.load(Ordering::Relaxed)),
        }
    }
}
