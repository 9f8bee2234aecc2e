//! The part of a run that differs between the guarantees.

use std::time::Duration;

use tokio::time::Instant;

use super::limits::Limits;
use super::pending::PendingMessages;
use crate::client::Backoff;
use crate::consumer::dispatch::{ConsumerView, MessageReader, MessageSlice};
use crate::{Error, Event, Record, Result};

/// Stores what a handler has produced, and only then acks its messages.
pub(super) trait CommitStrategy: Send + Sync + 'static {
    /// What a handler writes to and gives back: nothing, an `Output`, or the store's transaction.
    type Output: Send + 'static;
    /// What the strategy remembers for one worker.
    type WorkerState: Default + Send;

    /// The output of every call, if outputs hold nothing and [`finish`](Self::finish) only acks, without waiting.
    const EMPTY_OUTPUT: Option<Self::Output> = None;
    const NEEDS_WORKER_PER_PARTITION: bool = false;

    /// Called when a worker starts, and after a [`WorkerError::Retry`].
    fn restart(
        &self,
        _: &mut Self::WorkerState,
        _: &MessageReader,
        _last_error: Option<Error>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Called before a worker starts on a message or a batch, and before it waits for a retry.
    #[inline]
    fn prepare(
        &self,
        _: &mut Self::WorkerState,
        _: &MessageReader,
    ) -> impl Future<Output = Result<(), WorkerError>> + Send {
        async { Ok(()) }
    }

    /// Called before each call of the handler.
    fn begin(&self) -> impl Future<Output = Result<Self::Output, WorkerError>> + Send;

    /// The output that stands for failed messages. `records` go to a retry topic or to the dead-letter
    /// topic, and there are none if the messages are skipped.
    fn output_for_failed(
        &self,
        records: Vec<Record<'static>>,
    ) -> impl Future<Output = Result<Self::Output, WorkerError>> + Send;

    /// Stores `output`, and acks the first `count` messages of `pending`, which produced it.
    fn finish(
        &self,
        state: &mut Self::WorkerState,
        pending: &mut PendingMessages,
        count: usize,
        output: Self::Output,
    ) -> impl Future<Output = Result<(), WorkerError>> + Send;

    /// Called whenever a worker holds no messages, and is about to wait for some.
    fn on_idle(
        &self,
        _: &mut Self::WorkerState,
        _: &MessageReader,
        _: &Limits,
    ) -> impl Future<Output = Result<(), WorkerError>> + Send {
        async { Ok(()) }
    }

    /// Calls `change` for each record in a handler's output.
    fn change_records(_: &mut Self::Output, _change: impl FnMut(&mut Record<'_>)) {}

    /// Gives back unfinished messages. A strategy that acks later than `finish` must wait for those acks
    /// first. The default drops the slices, which gives them back at once.
    fn give_back(&self, _slices: Vec<MessageSlice>) {}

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
        // A long time between two failures may mean only that there were no messages, so it counts for at
        // most half of the budget.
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
