//! The settings of a run.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{OnFailure, dead_letter};
use crate::Result;
use crate::consumer::dispatch::ConsumerView;
use crate::setting::{MAX_DURATION, check_duration, check_range, require};

const MAX_KEYS_AT_ONCE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Concurrency {
    OneAtATime,
    PerPartition,
    PerKey(usize),
}

#[derive(Debug)]
pub(super) struct RunSettings {
    pub(super) concurrency: Concurrency,
    pub(super) max_messages: usize,
    pub(super) max_wait: Duration,
    pub(super) retries: u32,
    pub(super) backoff: RangeInclusive<Duration>,
    pub(super) timeout: Duration,
    pub(super) on_failure: OnFailure,
}

impl RunSettings {
    pub(super) fn new(consumer: &ConsumerView, max_messages: usize) -> Self {
        Self {
            concurrency: Concurrency::PerPartition,
            max_messages,
            max_wait: Duration::from_millis(100),
            retries: 0,
            backoff: Duration::from_millis(100)..=Duration::from_secs(10),
            timeout: consumer.max_poll_interval(),
            on_failure: OnFailure::Stop,
        }
    }

    pub(super) async fn check(&self, consumer: &ConsumerView) -> Result<()> {
        if let Concurrency::PerKey(limit) = self.concurrency {
            check_range("the limit of per_key", limit, 1..=MAX_KEYS_AT_ONCE)?;
        }
        check_range("max_messages", self.max_messages, 1..=i32::MAX as usize)?;
        check_range("max_wait", self.max_wait, Duration::ZERO..=MAX_DURATION)?;
        check_duration("timeout", self.timeout)?;
        check_duration("the first backoff", *self.backoff.start())?;
        check_range("the longest backoff", *self.backoff.end(), *self.backoff.start()..=MAX_DURATION)?;
        require(self.retries == 0 || !consumer.is_at_most_once(), || {
            "a retry would break Guarantee::AtMostOnce; drop retries, or choose Guarantee::AtLeastOnce"
                .to_owned()
        })?;
        match &self.on_failure {
            OnFailure::DeadLetter { topic } => dead_letter::check_topic(consumer, topic).await,
            OnFailure::Stop | OnFailure::Skip => Ok(()),
        }
    }

    /// The longest time that a healthy worker can go without taking or acking a message.
    pub(super) fn longest_wait(&self) -> Duration {
        // Jitter can lengthen a backoff by a fifth.
        let backoff = if self.retries > 0 { *self.backoff.end() * 6 / 5 } else { Duration::ZERO };
        self.timeout + backoff + self.max_wait
    }
}
