//! The one backoff and the one retry loop.

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::Cluster;
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Pauses that double, with jitter so that clients do not return in step.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
    until: Option<Instant>,
}

impl Backoff {
    /// Counts a failure, and returns when to try again. `draw` is any random number.
    pub(crate) fn fail(&mut self, now: Instant, draw: u64) -> Instant {
        self.fail_within(FIRST_PAUSE..=LONGEST_PAUSE, now, draw)
    }

    /// Like [`fail`](Self::fail), with the first and the longest pause given.
    pub(crate) fn fail_within(
        &mut self,
        pauses: RangeInclusive<Duration>,
        now: Instant,
        draw: u64,
    ) -> Instant {
        let pause = pauses.start().saturating_mul(1 << self.failures.min(31)).min(*pauses.end());
        self.failures = self.failures.saturating_add(1);
        *self.until.insert(now + pause * (80 + (draw % 41) as u32) / 100)
    }

    /// Counts a failure and sleeps.
    pub(crate) async fn pause(&mut self, cluster: &Cluster) {
        sleep_until(self.fail(Instant::now(), cluster.random())).await;
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn is_clear(&self) -> bool {
        self.failures == 0
    }

    /// `now`, or the end of the pause if that is later.
    pub(crate) fn ready_at(&self, now: Instant) -> Instant {
        self.until.map_or(now, |until| until.max(now))
    }

    /// Forgets failures once there has been none for a good while.
    pub(crate) fn cool_down(&mut self, now: Instant) {
        if self.until.is_some_and(|until| now > until + 2 * LONGEST_PAUSE) {
            self.reset();
        }
    }
}

impl Cluster {
    /// Repeats `attempt` until it succeeds, fails for good, or `limit` has passed.
    pub(crate) async fn retry<T, F>(&self, limit: Duration, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut last_cause = None;
        let attempts = async {
            let mut backoff = Backoff::default();
            loop {
                match attempt().await {
                    Err(error) if error.is_retriable() => last_cause = Some(error),
                    outcome => return outcome,
                }
                backoff.pause(self).await;
            }
        };
        let outcome =
            self.runtime.lend_to(async { Ok(timeout_at(Instant::now() + limit, attempts).await) }).await?;
        outcome.unwrap_or_else(|_| Err(Error::gave_up(limit, last_cause)))
    }
}
