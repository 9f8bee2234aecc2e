//! Calls the handler for one message or batch, and decides what follows from a failure.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::consumer::RunConsumer;
use super::failure::FailureKind;
use super::failure_headers::{self, DEAD_LETTER_PREFIX, RETRY_PREFIX};
use super::handler::{Call, Handler, HandlerFuture, call_guarded};
use super::limits::{Limits, RetrySlot};
use super::settings::RunSettings;
use super::strategy::{CommitStrategy, WorkerError};
use super::{Failure, OnFailure};
use crate::client::Backoff;
use crate::consumer::dispatch::ConsumerView;
use crate::monitoring::HandlerMeters;
use crate::typed::DecodeQueue;
use crate::{Error, ErrorKind, Event, Message};

/// What all workers of a run share.
pub(super) struct RunContext<S: CommitStrategy, C = ConsumerView> {
    pub(super) consumer: C,
    pub(super) settings: RunSettings,
    pub(super) strategy: S,
    pub(super) handler: Handler<S::Output>,
    pub(super) limits: Limits,
    pub(super) meters: Arc<HandlerMeters>,
}

/// The calls so far for one message or batch.
#[derive(Default)]
pub(super) struct Attempts {
    calls: u32,
    /// The failures that count toward `retries`, which transient ones do not.
    counted_failures: u32,
    /// Whether the latest failure was transient.
    pub(super) is_transient: bool,
    /// The time at which the next call starts, if the worker has just read the clock.
    pub(super) start_millis: Option<i64>,
    backoff: Backoff,
    pub(super) slot: Option<RetrySlot>,
}

pub(super) enum CallOutcome<O> {
    Done(O),
    RetryAt(Instant),
    Failed(FinalFailure),
}

/// A failure that is not retried in place again.
pub(super) struct FinalFailure {
    pub(super) failure: Failure,
    calls: u32,
}

impl<S: CommitStrategy, C: RunConsumer> RunContext<S, C> {
    /// Calls the handler once. Sets `has_waited` unless it returned at once.
    #[inline]
    pub(super) async fn call(
        &self,
        messages: &[Message],
        decoded: Option<&mut DecodeQueue>,
        attempts: &mut Attempts,
        has_waited: &mut bool,
    ) -> Result<CallOutcome<S::Output>, WorkerError> {
        let output = self.strategy.begin().await?;
        let call = (self.handler)(Call { messages, decoded, earlier_calls: attempts.calls }, output);
        self.finish_call(call, messages, attempts, has_waited).await
    }

    /// The part of [`call`](Self::call) that polls the handler.
    #[inline]
    pub(super) async fn finish_call(
        &self,
        call: HandlerFuture<S::Output>,
        messages: &[Message],
        attempts: &mut Attempts,
        has_waited: &mut bool,
    ) -> Result<CallOutcome<S::Output>, WorkerError> {
        let clock = self.consumer.cluster().clock;
        // The precise clock costs as much as a quick handler, so it is read only once the handler waits.
        let started = attempts.start_millis.take().unwrap_or_else(|| clock.now_millis());
        let mut first_wait = None;
        let outcome = call_guarded(
            self.settings.timeout,
            || first_wait = Some((clock.now_millis(), Instant::now())),
            call,
        )
        .await;
        let before_waiting = first_wait.map_or_else(|| clock.now_millis(), |(millis, _)| millis) - started;
        let mut duration = first_wait.map_or(Duration::ZERO, |(_, at)| at.elapsed());
        if before_waiting > 0 {
            duration += Duration::from_millis(before_waiting as u64);
        }
        self.meters.on_call(duration, attempts.calls > 0 || messages[0].attempt() > 1, outcome.is_err());
        *has_waited |= first_wait.is_some();
        attempts.calls = attempts.calls.saturating_add(1);
        match outcome {
            Ok(output) => Ok(CallOutcome::Done(output)),
            Err(failure) => self.on_failure(messages, attempts, failure),
        }
    }

    #[cold]
    fn on_failure(
        &self,
        messages: &[Message],
        attempts: &mut Attempts,
        failure: Failure,
    ) -> Result<CallOutcome<S::Output>, WorkerError> {
        self.consumer.record_progress();
        if failure.index().is_some_and(|index| index >= messages.len()) {
            return Err(WorkerError::Stop(index_out_of_range(messages, failure)));
        }
        let calls = attempts.calls;
        attempts.is_transient = failure.is_transient();
        match failure.kind {
            // At most once forbids a retry, and a transient failure forbids a skip, so the run must stop.
            FailureKind::Transient if self.consumer.is_at_most_once() => {
                return Err(WorkerError::Stop(FinalFailure { failure, calls }.into_error(messages)));
            }
            FailureKind::Transient => {}
            FailureKind::Ordinary if attempts.counted_failures < self.settings.retries => {
                attempts.counted_failures += 1
            }
            FailureKind::Ordinary | FailureKind::Permanent | FailureKind::Poison => {
                return Ok(CallOutcome::Failed(FinalFailure { failure, calls }));
            }
        }
        let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
        tracing::debug!(%partition, offset, attempts = calls, error = ?failure.to_string(), "the handler will be retried");
        let now = Instant::now();
        let backoff_ends = attempts.backoff.fail_within(
            self.settings.backoff.clone(),
            now,
            self.consumer.cluster().random(),
        );
        Ok(CallOutcome::RetryAt(failure.retry_delay().map_or(backoff_ends, |delay| now + delay)))
    }

    /// When a worker that waits for a retry should wake. A long wait must not count toward `max_poll_interval`,
    /// so the worker wakes in between and records progress.
    pub(super) fn wake_for_retry(&self, due: Instant) -> Instant {
        due.min(Instant::now() + self.consumer.max_poll_interval() / 4)
    }

    /// Sends the messages to the next retry topic, or else stops the run, skips them, or sends them to the
    /// dead-letter topic. `retry_stage` is the index of the retry topic that they came from.
    pub(super) async fn apply_failure_policy(
        &self,
        messages: &[Message],
        retry_stage: Option<usize>,
        failed: FinalFailure,
    ) -> Result<S::Output, WorkerError> {
        let next_stage = retry_stage.map_or(0, |stage| stage + 1);
        let retry_topic =
            self.settings.retry_topics.get(next_stage).filter(|_| !failed.failure.is_permanent());
        let (cause, calls) = (failed.failure.to_string(), failed.calls);
        let error = failed.into_error(messages);
        let records = |prefix, topic: &str| {
            let group = self.consumer.group();
            let record = |message| {
                failure_headers::record(prefix, topic, message, group, &cause, total_attempts(message, calls))
            };
            messages.iter().map(record).collect()
        };
        let (records, event, what) = match (retry_topic, &self.settings.on_failure) {
            (Some(retry), _) => (
                records(RETRY_PREFIX, &retry.name),
                Event::SentToRetryTopic { topic: retry.name.clone(), error },
                "retry record",
            ),
            (None, OnFailure::Stop) => return Err(WorkerError::Stop(error)),
            (None, OnFailure::Skip) => (Vec::new(), Event::Skipped { error }, "skip"),
            (None, OnFailure::DeadLetter { topic }) => (
                records(DEAD_LETTER_PREFIX, topic),
                Event::DeadLettered { topic: topic.clone(), error },
                "dead letter",
            ),
        };
        let output = self.strategy.output_for_failed(records).await.map_err(|error| match error {
            WorkerError::Stop(error) => {
                let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
                let doing = format!("cannot store the {what} for offset {offset} of {partition} ({cause})");
                WorkerError::Stop(error.context(doing).at(partition, offset))
            }
            retry => retry,
        })?;
        self.consumer.cluster().emit(event);
        Ok(output)
    }
}

/// It includes the calls before the message went through a retry topic.
fn total_attempts(message: &Message, calls: u32) -> u32 {
    calls.saturating_add(message.attempt().saturating_sub(1))
}

/// The failure policy cannot apply, because it is not known which message failed.
fn index_out_of_range(messages: &[Message], failure: Failure) -> Error {
    let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
    let text = format!(
        "the handler blamed index {} of the {} message(s) from offset {offset} of {partition}",
        failure.index().unwrap_or_default(),
        messages.len()
    );
    Error::new(ErrorKind::Handler, text)
        .with_remedy("give Failure::at an index into the batch that it got")
        .with_note("its failure was")
        .at(partition, offset)
        .caused_by(failure.to_string(), failure.cause)
}

impl FinalFailure {
    /// For a message that does not decode. `error` names it.
    pub(super) fn poison(error: Error, attempts: &Attempts) -> Self {
        let failure = Failure::poison(error);
        Self { failure, calls: attempts.calls }
    }

    fn into_error(self, messages: &[Message]) -> Error {
        if let (FailureKind::Poison, Some(error)) =
            (self.failure.kind, self.failure.cause.downcast_ref::<Error>())
        {
            return error.clone();
        }
        let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
        let batch = match messages.len() {
            1 => String::new(),
            count => format!("a batch of {count} from "),
        };
        let (attempts, failure) = (total_attempts(&messages[0], self.calls), self.failure);
        let text = format!("the handler failed {attempts} time(s) on {batch}offset {offset} of {partition}");
        Error::new(ErrorKind::Handler, text)
            .at(partition, offset)
            .caused_by(failure.to_string(), failure.cause)
    }
}
