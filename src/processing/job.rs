//! One message or batch, from its first attempt to its outcome.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::handler::{Handler, guard};
use super::run::Plan;
use super::sink::{Halt, Sink};
use super::{Failure, OnFailure, dead_letter};
use crate::client::Backoff;
use crate::consumer::supply::Source;
use crate::{Error, ErrorKind, Event, Message};

/// What all lanes of a run share.
pub(super) struct Job<S: Sink> {
    pub(super) source: Source,
    pub(super) plan: Plan,
    pub(super) sink: S,
    pub(super) handler: Handler<S::Work>,
    /// Limits the handlers that run at once, where the number of lanes does not.
    pub(super) turns: Option<Arc<Semaphore>>,
}

/// The right to run a handler.
pub(super) type Turn = Option<OwnedSemaphorePermit>;

pub(super) enum Verdict<W> {
    Done(W),
    Failed(Fault),
    /// The messages were no longer wanted while they waited for a retry.
    Abandoned,
}

/// A handler's last failure.
pub(super) struct Fault {
    pub(super) failure: Failure,
    attempts: u32,
}

impl<S: Sink> Job<S> {
    pub(super) async fn turn(&self) -> Turn {
        self.turns.clone()?.acquire_owned().await.ok()
    }

    /// Calls the handler until it succeeds, or retries are used up, or `unwanted` ends between two attempts.
    #[inline]
    pub(super) async fn attempt(
        &self,
        messages: &[Message],
        turn: &mut Turn,
        has_waited: &mut bool,
        unwanted: impl Future<Output = ()>,
    ) -> Result<Verdict<S::Work>, Halt> {
        let (mut attempts, mut backoff, mut unwanted) = (0_u32, Backoff::default(), pin!(unwanted));
        loop {
            let work = self.sink.begin().await?;
            let failure = match guard(self.plan.timeout, has_waited, (self.handler)(messages, work)).await {
                Ok(work) => return Ok(Verdict::Done(work)),
                Err(failure) => failure,
            };
            attempts = attempts.saturating_add(1);
            self.source.show_life();
            if failure.index().is_some_and(|index| index >= messages.len()) {
                return Err(Halt::Stop(wrong_blame(messages, failure)));
            }
            if failure.is_permanent() || attempts > self.plan.retries {
                return Ok(Verdict::Failed(Fault { failure, attempts }));
            }
            let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
            tracing::debug!(%partition, offset, attempts, error = ?failure.to_string(), "the handler will be retried");
            // Others run while this lane rests.
            (*turn, *has_waited) = (None, true);
            let due =
                backoff.fail_within(self.plan.pauses.clone(), Instant::now(), self.source.cluster().random());
            tokio::select! {
                biased;
                () = &mut unwanted => return Ok(Verdict::Abandoned),
                () = sleep_until(due) => *turn = self.turn().await,
            }
        }
    }

    /// Applies the user's choice to messages that have failed for the last time.
    pub(super) async fn write_off(&self, messages: &[Message], fault: Fault) -> Result<S::Work, Halt> {
        let (cause, attempts) = (fault.failure.to_string(), fault.attempts);
        let error = fault.into_error(messages, &cause);
        let (letters, event) = match &self.plan.on_failure {
            OnFailure::Stop => return Err(Halt::Stop(error)),
            OnFailure::Skip => (Vec::new(), Event::Skipped { error }),
            OnFailure::DeadLetter { topic } => {
                let letter =
                    |message| dead_letter::record(topic, message, self.source.group(), &cause, attempts);
                (messages.iter().map(letter).collect(), Event::DeadLettered { topic: topic.clone(), error })
            }
        };
        let work = self.sink.write_off(letters).await.map_err(|halt| match halt {
            Halt::Stop(error) => {
                let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
                let doing =
                    format!("cannot store the dead letter for offset {offset} of {partition} ({cause})");
                Halt::Stop(error.context(doing).at(partition, offset))
            }
            setback => setback,
        })?;
        self.source.cluster().emit(event);
        Ok(work)
    }
}

/// The failure policy cannot apply, as it is not known which message failed.
fn wrong_blame(messages: &[Message], failure: Failure) -> Error {
    let (partition, offset) = (messages[0].topic_partition(), messages[0].offset());
    let text = format!(
        "the handler blamed index {} of the {} message(s) from offset {offset} of {partition}; give Failure::at \
         an index into the batch that it got; its failure was: {failure}",
        failure.index().unwrap_or_default(),
        messages.len()
    );
    Error::new(ErrorKind::Handler, text).at(partition, offset).caused_by(failure.cause)
}

impl Fault {
    fn into_error(self, messages: &[Message], cause: &str) -> Error {
        let (partition, offset, attempts) =
            (messages[0].topic_partition(), messages[0].offset(), self.attempts);
        let batch = match messages.len() {
            1 => String::new(),
            count => format!("a batch of {count} from "),
        };
        let text = format!(
            "the handler failed {attempts} time(s) on {batch}offset {offset} of {partition}: {cause}"
        );
        Error::new(ErrorKind::Handler, text).at(partition, offset).caused_by(self.failure.cause)
    }
}
