//! Calls the handler for one message or batch, retries it, and applies the failure policy.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::handler::{Handler, call_guarded};
use super::settings::RunSettings;
use super::strategy::{CommitStrategy, WorkerError};
use super::{Failure, OnFailure, dead_letter};
use crate::client::Backoff;
use crate::consumer::dispatch::ConsumerView;
use crate::{Error, ErrorKind, Event, Message};

/// What all workers of a run share.
pub(super) struct RunContext<S: CommitStrategy> {
    pub(super) consumer: ConsumerView,
    pub(super) settings: RunSettings,
    pub(super) strategy: S,
    pub(super) handler: Handler<S::Output>,
    /// Limits the handlers that run at once. `None` if the number of workers is the limit.
    pub(super) permits: Option<Arc<Semaphore>>,
}

/// The right to run a handler.
pub(super) type Permit = Option<OwnedSemaphorePermit>;

pub(super) enum HandlerOutcome<O> {
    Done(O),
    Failed(FinalFailure),
    /// The worker gave the messages up while they waited for a retry.
    Cancelled,
}

/// A failure that is not retried again.
pub(super) struct FinalFailure {
    pub(super) failure: Failure,
    attempts: u32,
}

impl<S: CommitStrategy> RunContext<S> {
    pub(super) async fn permit(&self) -> Permit {
        self.permits.clone()?.acquire_owned().await.ok()
    }

    /// Calls the handler until it succeeds, its retries are used up, or `cancelled` ends between two calls.
    /// Sets `has_waited` unless the first call returned at once.
    #[inline]
    pub(super) async fn call_with_retries(
        &self,
        messages: &[Message],
        permit: &mut Permit,
        has_waited: &mut bool,
        cancelled: impl Future<Output = ()>,
    ) -> Result<HandlerOutcome<S::Output>, WorkerError> {
        let mut attempts = 0_u32;
        let mut backoff = Backoff::default();
        let mut cancelled = pin!(cancelled);
        loop {
            let output = self.strategy.begin().await?;
            let failure =
                match call_guarded(self.settings.timeout, has_waited, (self.handler)(messages, output)).await
                {
                    Ok(output) => return Ok(HandlerOutcome::Done(output)),
                    Err(failure) => failure,
                };
            attempts = attempts.saturating_add(1);
            self.consumer.record_progress();
            if failure.index().is_some_and(|index| index >= messages.len()) {
                return Err(WorkerError::Stop(index_out_of_range(messages, failure)));
            }
            if failure.is_permanent() || attempts > self.settings.retries {
                return Ok(HandlerOutcome::Failed(FinalFailure { failure, attempts }));
            }
            let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
            tracing::debug!(%partition, offset, attempts, error = ?failure.to_string(), "the handler will be retried");

            // Other handlers run during the backoff.
            *permit = None;
            *has_waited = true;
            let due = backoff.fail_within(
                self.settings.backoff.clone(),
                Instant::now(),
                self.consumer.cluster().random(),
            );
            tokio::select! {
                biased;
                () = &mut cancelled => return Ok(HandlerOutcome::Cancelled),
                () = sleep_until(due) => *permit = self.permit().await,
            }
        }
    }

    /// Stops the run, skips the messages, or sends them to the dead-letter topic.
    pub(super) async fn apply_failure_policy(
        &self,
        messages: &[Message],
        failed: FinalFailure,
    ) -> Result<S::Output, WorkerError> {
        let (cause, attempts) = (failed.failure.to_string(), failed.attempts);
        let error = failed.into_error(messages, &cause);
        let (dead_letters, event) = match &self.settings.on_failure {
            OnFailure::Stop => return Err(WorkerError::Stop(error)),
            OnFailure::Skip => (Vec::new(), Event::Skipped { error }),
            OnFailure::DeadLetter { topic } => {
                let to_record =
                    |message| dead_letter::record(topic, message, self.consumer.group(), &cause, attempts);
                (
                    messages.iter().map(to_record).collect(),
                    Event::DeadLettered { topic: topic.clone(), error },
                )
            }
        };
        let output = self.strategy.output_for_failed(dead_letters).await.map_err(|error| match error {
            WorkerError::Stop(error) => {
                let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
                let doing =
                    format!("cannot store the dead letter for offset {offset} of {partition} ({cause})");
                WorkerError::Stop(error.context(doing).at(partition, offset))
            }
            retry => retry,
        })?;
        self.consumer.cluster().emit(event);
        Ok(output)
    }
}

/// The failure policy cannot apply, because it is not known which message failed.
fn index_out_of_range(messages: &[Message], failure: Failure) -> Error {
    let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
    let text = format!(
        "the handler blamed index {} of the {} message(s) from offset {offset} of {partition}; give Failure::at \
         an index into the batch that it got; its failure was: {failure}",
        failure.index().unwrap_or_default(),
        messages.len()
    );
    Error::new(ErrorKind::Handler, text).at(partition, offset).caused_by(failure.cause)
}

impl FinalFailure {
    fn into_error(self, messages: &[Message], cause: &str) -> Error {
        let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
        let batch = match messages.len() {
            1 => String::new(),
            count => format!("a batch of {count} from "),
        };
        let text = format!(
            "the handler failed {} time(s) on {batch}offset {offset} of {partition}: {cause}",
            self.attempts
        );
        Error::new(ErrorKind::Handler, text).at(partition, offset).caused_by(self.failure.cause)
    }
}
