//! The part of a run that differs between the guarantees.

use std::time::Duration;

use tokio::time::Instant;

use super::pending::PendingMessages;
use crate::client::Backoff;
use crate::consumer::dispatch::{ConsumerView, MessageReader};
use crate::{Error, Event, Record, Result, TopicPartition};

/// Stores what a handler has produced, and only then acks its messages.
pub(super) trait CommitStrategy: Send + Sync + 'static {
    /// What a handler writes to and gives back: nothing, an `Output`, or the store's transaction.
    type Output: Send + 'static;
    /// What the strategy remembers for one worker.
    type WorkerState: Send;

    /// Whether [`finish`](Self::finish) can keep a worker waiting.
    const MAY_WAIT: bool = true;
    const NEEDS_WORKER_PER_PARTITION: bool = false;

    fn worker_state(&self, partition: Option<TopicPartition>) -> Self::WorkerState;

    /// Finds where the worker reads from: when it starts, and after a [`WorkerError::Retry`].
    fn start_reading(
        &self,
        _: &mut Self::WorkerState,
        _: &MessageReader,
        _last_error: Option<Error>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Called before each call of the handler.
    fn begin(&self) -> impl Future<Output = Result<Self::Output, WorkerError>> + Send;

    /// The output that stands for failed messages. There are no `dead_letters` if those are skipped.
    fn output_for_failed(
        &self,
        dead_letters: Vec<Record<'static>>,
    ) -> impl Future<Output = Result<Self::Output, WorkerError>> + Send;

    /// Stores `output`, and acks the first `count` messages of `pending`, which produced it.
    fn finish(
        &self,
        state: &mut Self::WorkerState,
        pending: &mut PendingMessages,
        count: usize,
        output: Self::Output,
    ) -> impl Future<Output = Result<(), WorkerError>> + Send;

    /// Called when the worker holds no messages, and has reached the end under `until_end`.
    fn on_end(
        &self,
        _: &mut Self::WorkerState,
        _: &MessageReader,
    ) -> impl Future<Output = Result<(), WorkerError>> + Send {
        async { Ok(()) }
    }

    /// The memory that `output` holds while it waits for earlier messages.
    fn output_bytes(_output: &Self::Output) -> usize {
        0
    }
}

pub(super) enum WorkerError {
    /// The run must end.
    Stop(Error),
    /// No message is at fault. The worker gives back its messages, and starts reading again.
    Retry(Error),
}

impl WorkerError {
    pub(super) fn into_error(self) -> Error {
        let (Self::Stop(error) | Self::Retry(error)) = self;
        error
    }
}

/// Limits a series of failed commits to `max_poll_interval`.
#[derive(Default)]
pub(super) struct RetryBudget {
    backoff: Backoff,
    last_failure: Option<Instant>,
    spent: Duration,
}

impl RetryBudget {
    /// Emits an event and backs off. It fails once the budget is used up.
    pub(super) async fn wait(&mut self, consumer: &ConsumerView, error: Error) -> Result<()> {
        let limit = consumer.max_poll_interval();
        let gap = self.last_failure.replace(Instant::now()).map(|last| last.elapsed());
        // A long gap may mean only that there were no messages, so one gap cannot use up the budget.
        self.spent += gap.unwrap_or_default().min(limit / 2);
        if self.spent >= limit {
            return Err(error.context(format_args!("gave up after {limit:?}")));
        }
        if gap.is_none_or(|gap| gap > limit / 2) {
            let group = consumer.group().unwrap_or_default().to_owned();
            consumer.cluster().emit(Event::CommitFailed { group, error });
        }
        consumer.record_progress();
        self.backoff.pause(consumer.cluster()).await;
        Ok(())
    }

    pub(super) fn reset(&mut self) {
        *self = Self::default();
    }
}
