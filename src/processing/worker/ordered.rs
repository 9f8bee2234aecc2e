//! A worker that handles its messages, or batches of them, one after another.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::poll_immediate;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::quick::{QuickOutcome, handle_quickly};
use super::source::MessageSource;
use crate::consumer::dispatch::{MessageReader, Next};
use crate::processing::consumer::RunConsumer;
use crate::processing::decode::Poison;
use crate::processing::handler::HandlerFuture;
use crate::processing::limits::Permit;
use crate::processing::pending::PendingMessages;
use crate::processing::retry::{Attempts, CallOutcome, FinalFailure, RunContext};
use crate::processing::strategy::{CommitStrategy, WorkerError};
use crate::typed::DecodeQueue;
use crate::{Error, Message};

/// A worker takes this many messages at a time, even if its handler gets them one by one.
const SLICE_MESSAGES: usize = 256;

struct OrderedWorker<S: CommitStrategy> {
    context: Arc<RunContext<S>>,
    state: S::WorkerState,
    pending: PendingMessages,
    source: MessageSource,
    /// The first pending messages, which the handler is working on.
    batch: Vec<Message>,
    /// Set in a typed run.
    decoded: Option<DecodeQueue>,
    /// Whether the handler's last call awaited anything. If so it may be slow, and gets copies of its messages.
    has_waited: bool,
    /// The present time, if the worker has awaited nothing since it read the clock.
    now_millis: Option<i64>,
    /// A call for the batch that [`handle_quickly`] has begun.
    begun_call: Option<HandlerFuture<S::Output>>,
}

/// What is left to do for a part of the batch.
pub(in crate::processing) enum Step {
    Handle(Range<usize>),
    ApplyFailurePolicy(Range<usize>, FinalFailure),
}

pub(super) async fn run<S: CommitStrategy>(context: Arc<RunContext<S>>, source: MessageSource) {
    let mut worker = OrderedWorker {
        decoded: context.decode_queue(),
        context,
        state: S::WorkerState::default(),
        pending: PendingMessages::default(),
        source,
        batch: Vec::new(),
        has_waited: true,
        now_millis: None,
        begun_call: None,
    };
    let error = worker.run().await;
    worker.context.consumer.fail(error);
}

impl<S: CommitStrategy> OrderedWorker<S> {
    async fn run(&mut self) -> Error {
        let mut last_error = None;
        loop {
            if let Err(error) =
                self.context.strategy.restart(&mut self.state, &self.source.reader, last_error).await
            {
                return error;
            }
            last_error = loop {
                match self.process_next().await {
                    Ok(()) => {}
                    Err(WorkerError::Stop(error)) => return error,
                    Err(WorkerError::Retry(error)) => break Some(error),
                }
            };
            self.pending = PendingMessages::default();
        }
    }

    #[inline]
    async fn process_next(&mut self) -> Result<(), WorkerError> {
        let max_messages = self.context.settings.max_messages;
        self.batch.clear();
        self.source.reader.yield_if_due().await;
        self.now_millis = Some(self.source.reader.now_millis());
        if self.pending.len() < max_messages {
            self.now_millis = None;
            self.fill_batch().await?;
        }
        let is_plain =
            max_messages == 1 && self.source.retry_stage.is_none() && self.context.limits.is_unlimited();
        let may_wait = self.has_waited || S::EMPTY_OUTPUT.is_none();
        if is_plain && !may_wait {
            let now_millis =
                self.now_millis.unwrap_or_else(|| self.context.consumer.cluster().clock.now_millis());
            let Self { context, pending, decoded, .. } = self;
            match poll_fn(|task| {
                Poll::Ready(handle_quickly(context, pending, decoded.as_mut(), now_millis, task))
            })
            .await
            {
                QuickOutcome::NotStarted => {}
                QuickOutcome::Done => return Ok(()),
                QuickOutcome::Unfinished(message, call) => {
                    self.batch.push(message);
                    (self.begun_call, self.now_millis) = (Some(call), Some(now_millis));
                    return self.process_batch(None).await;
                }
            }
        }
        let mut permit = None;
        if may_wait || !self.context.limits.is_unlimited() {
            self.now_millis = None;
            self.pending.detach();
        }
        if !self.context.limits.is_unlimited() {
            let limits = &self.context.limits;
            let first_call = async {
                limits.wait_for_free_retry_slot().await;
                limits.permit().await
            };
            let Some(granted) = unless_stopped(&self.pending, &self.source.reader, first_call).await else {
                self.pending.retain_processable();
                return Ok(());
            };
            permit = granted;
        }
        self.context.strategy.prepare(&mut self.state, &self.source.reader).await?;
        self.pending.retain_processable();
        self.pending.start_first(max_messages, &mut self.batch);
        if self.batch.is_empty() {
            return Ok(());
        }
        if self.source.retry_stage.is_some() {
            self.batch = self.batch.drain(..).map(|message| self.source.original(message)).collect();
        }
        self.process_batch(permit).await
    }

    #[inline]
    async fn process_batch(&mut self, mut permit: Permit) -> Result<(), WorkerError> {
        self.has_waited = false;
        // This stack stays empty, and allocates nothing, unless a failure splits the batch.
        let mut later_steps = Vec::new();
        let mut step = Step::Handle(0..self.batch.len());
        loop {
            self.run_step(step, &mut permit, &mut later_steps).await?;
            let Some(next) = later_steps.pop() else { return Ok(()) };
            // Each part of a split batch is a new call, which may not start after a pause, a seek or a revocation.
            if matches!(next, Step::Handle(_)) && !self.pending.may_process() {
                self.pending = PendingMessages::default();
                return Ok(());
            }
            step = next;
        }
    }

    /// Decodes a part of the batch, which is at the front of the pending messages. `None` if those may no longer be
    /// processed before that is done.
    #[inline]
    async fn decode(&mut self, range: Range<usize>, attempts: &mut Attempts) -> Option<Result<(), Poison>> {
        let Some(queue) = &mut self.decoded else { return Some(Ok(())) };
        queue.truncate(0);
        // Under at most once a started message is never given back, but the handler has not seen these yet.
        self.pending.set_started(0);
        let mut decode = self.context.decode(&self.batch[range.clone()], queue);
        let outcome = match poll_immediate(&mut decode).await {
            Some(outcome) => outcome,
            None => {
                (self.has_waited, attempts.start_millis) = (true, None);
                Box::pin(unless_stopped(&self.pending, &self.source.reader, decode)).await?
            }
        };
        if outcome.is_ok() {
            self.pending.set_started(range.len());
        }
        Some(outcome)
    }

    /// Gives back all pending messages, after a pause, a seek, a revocation or a stop.
    fn give_back(&mut self, later_steps: &mut Vec<Step>) {
        self.pending = PendingMessages::default();
        later_steps.clear();
        if let Some(queue) = &mut self.decoded {
            queue.truncate(0);
        }
    }

    /// Waits for a message, and then for more until the batch is full or `max_wait` has passed.
    async fn fill_batch(&mut self) -> Result<(), WorkerError> {
        let max_messages = self.context.settings.max_messages;
        let mut due = None;
        loop {
            let held = self.pending.len();
            if held >= max_messages || held > 0 && self.pending.bytes() >= self.source.reader.memory_quota() {
                return Ok(());
            }
            match self.source.take(if max_messages == 1 { SLICE_MESSAGES } else { max_messages - held }) {
                Next::Messages(mut slice) => {
                    if max_messages > 1 {
                        slice.detach(size_of::<Message>());
                    }
                    self.pending.push(slice);
                }
                Next::End if held > 0 => return Ok(()),
                Next::Wait if held > 0 => {
                    let due = *due.get_or_insert_with(|| Instant::now() + self.context.settings.max_wait);
                    if !self.pending.may_process() || timeout_at(due, self.source.changed()).await.is_err() {
                        return Ok(());
                    }
                }
                Next::End | Next::Wait => {
                    self.context
                        .strategy
                        .on_idle(&mut self.state, &self.source.reader, &self.context.limits)
                        .await?;
                    self.source.changed().await;
                    self.source.reader.on_yielded();
                }
            }
        }
    }

    /// The step's messages are at the front of the pending ones.
    #[inline]
    async fn run_step(
        &mut self,
        step: Step,
        permit: &mut Permit,
        later_steps: &mut Vec<Step>,
    ) -> Result<(), WorkerError> {
        let (count, output) = match step {
            Step::ApplyFailurePolicy(range, failed) => (
                range.len(),
                self.context
                    .apply_failure_policy(&self.batch[range], self.source.retry_stage, failed)
                    .await?,
            ),
            Step::Handle(range) => {
                let mut attempts = Attempts::default();
                attempts.start_millis = self.now_millis.take();
                loop {
                    if self.decoded.is_some() && self.begun_call.is_none() {
                        match self.decode(range.clone(), &mut attempts).await {
                            Some(Ok(())) => {}
                            Some(Err(Poison { index, error })) => {
                                let failed = FinalFailure::poison(error, &attempts);
                                split_at_failure(range, Some(index), failed, later_steps);
                                return Ok(());
                            }
                            None => {
                                self.give_back(later_steps);
                                return Ok(());
                            }
                        }
                    }
                    self.context.limits.count_toward_rate(range.len() - 1);
                    let (context, messages, has_waited) =
                        (&self.context, &self.batch[range.clone()], &mut self.has_waited);
                    let outcome = match self.begun_call.take() {
                        Some(call) => context.finish_call(call, messages, &mut attempts, has_waited).await,
                        None => {
                            context.call(messages, self.decoded.as_mut(), &mut attempts, has_waited).await
                        }
                    };
                    match outcome? {
                        CallOutcome::Done(output) => break (range.len(), output),
                        CallOutcome::Failed(failed) => {
                            // Under at most once, the handler may not see the other messages again.
                            let blamed =
                                failed.failure.index().filter(|_| !self.context.consumer.is_at_most_once());
                            split_at_failure(range, blamed, failed, later_steps);
                            return Ok(());
                        }
                        CallOutcome::RetryAt(due) => {
                            // Other handlers run during the backoff.
                            *permit = None;
                            self.has_waited = true;
                            self.context.strategy.prepare(&mut self.state, &self.source.reader).await?;
                            let retry = wait_for_retry(&self.context, &mut attempts, due);
                            let Some(granted) =
                                Box::pin(unless_stopped(&self.pending, &self.source.reader, retry)).await
                            else {
                                self.give_back(later_steps);
                                return Ok(());
                            };
                            *permit = granted;
                        }
                    }
                }
            }
        };
        self.context.strategy.finish(&mut self.state, &mut self.pending, count, output).await
    }
}

/// `None` if the pending messages may no longer be processed before `work` ends.
async fn unless_stopped<T>(
    pending: &PendingMessages,
    reader: &MessageReader,
    work: impl Future<Output = T>,
) -> Option<T> {
    let stopped = async {
        while pending.may_process() {
            reader.changed().await;
        }
    };
    tokio::select! {
        biased;
        () = stopped => None,
        // The news of a pause comes through the supervisor, which may not have run yet.
        outcome = work => pending.may_process().then_some(outcome),
    }
}

pub(in crate::processing) async fn wait_for_retry<S: CommitStrategy>(
    context: &RunContext<S, impl RunConsumer>,
    attempts: &mut Attempts,
    due: Instant,
) -> Permit {
    while attempts.slot.is_none() {
        context.limits.wait_for_free_retry_slot().await;
        attempts.slot = context.limits.try_take_retry_slot();
    }
    while Instant::now() < due {
        sleep_until(context.wake_for_retry(due)).await;
        context.consumer.record_progress();
    }
    context.limits.permit().await
}

/// The failure policy applies to the blamed message if there is one, and else to all of `range`. Steps are
/// pushed last first.
pub(in crate::processing) fn split_at_failure(
    range: Range<usize>,
    blamed: Option<usize>,
    failed: FinalFailure,
    steps: &mut Vec<Step>,
) {
    let Some(at) = blamed.map(|index| range.start + index) else {
        return steps.push(Step::ApplyFailurePolicy(range, failed));
    };
    let handle = |part: Range<usize>| (!part.is_empty()).then_some(Step::Handle(part));
    steps.extend(handle(at + 1..range.end));
    steps.push(Step::ApplyFailurePolicy(at..at + 1, failed));
    steps.extend(handle(range.start..at));
}
