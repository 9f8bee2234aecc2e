//! A worker that handles its messages, or batches of them, one after another.

use std::ops::Range;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use crate::consumer::dispatch::{MessageReader, Next};
use crate::processing::pending::PendingMessages;
use crate::processing::retry::{FinalFailure, HandlerOutcome, Permit, RunContext};
use crate::processing::strategy::{CommitStrategy, WorkerError};
use crate::{Error, Message, TopicPartition};

/// A worker takes this many messages at a time, even if its handler gets them one by one.
const SLICE_MESSAGES: usize = 256;

struct OrderedWorker<S: CommitStrategy> {
    context: Arc<RunContext<S>>,
    reader: MessageReader,
    state: S::WorkerState,
    pending: PendingMessages,
    /// The first pending messages, which the handler is working on.
    batch: Vec<Message>,
    /// Whether the handler's last call awaited anything. If so it may be slow, and gets copies of its messages.
    has_waited: bool,
}

/// What is left to do for a part of the batch.
enum Step {
    Handle(Range<usize>),
    ApplyFailurePolicy(Range<usize>, FinalFailure),
}

pub(super) async fn run<S: CommitStrategy>(
    context: Arc<RunContext<S>>,
    reader: MessageReader,
    partition: Option<TopicPartition>,
) {
    let state = context.strategy.worker_state(partition);
    let mut worker = OrderedWorker {
        context,
        reader,
        state,
        pending: PendingMessages::default(),
        batch: Vec::new(),
        has_waited: true,
    };
    let error = worker.run().await;
    worker.context.consumer.fail(error);
}

impl<S: CommitStrategy> OrderedWorker<S> {
    async fn run(&mut self) -> Error {
        let mut last_error = None;
        loop {
            if let Err(error) =
                self.context.strategy.start_reading(&mut self.state, &self.reader, last_error).await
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
        self.reader.yield_if_due().await;
        if self.pending.len() < max_messages {
            self.fill_batch().await?;
        }
        if self.has_waited || S::MAY_WAIT {
            self.pending.detach();
        }
        let mut permit = self.context.permit().await;
        self.pending.retain_processable();
        self.pending.start_first(max_messages, &mut self.batch);
        if self.batch.is_empty() {
            return Ok(());
        }
        self.has_waited = false;
        // This stack stays empty, and allocates nothing, unless a failure splits the batch.
        let mut later_steps = Vec::new();
        let mut step = Step::Handle(0..self.batch.len());
        loop {
            self.run_step(step, &mut permit, &mut later_steps).await?;
            let Some(next) = later_steps.pop() else { return Ok(()) };
            step = next;
        }
    }

    /// Waits for a message, and then for more until the batch is full or `max_wait` has passed.
    async fn fill_batch(&mut self) -> Result<(), WorkerError> {
        let max_messages = self.context.settings.max_messages;
        let mut due = None;
        loop {
            let held = self.pending.len();
            if held >= max_messages || held > 0 && self.pending.bytes() >= self.reader.memory_quota() {
                return Ok(());
            }
            match self.reader.take(if max_messages == 1 { SLICE_MESSAGES } else { max_messages - held }) {
                Next::Messages(mut slice) => {
                    if max_messages > 1 {
                        slice.detach(size_of::<Message>());
                    }
                    self.pending.push(slice);
                }
                Next::End if held > 0 => return Ok(()),
                Next::Wait if held > 0 => {
                    let due = *due.get_or_insert_with(|| Instant::now() + self.context.settings.max_wait);
                    if !self.pending.may_process() || timeout_at(due, self.reader.changed()).await.is_err() {
                        return Ok(());
                    }
                }
                Next::End => {
                    let permit = self.context.permit().await;
                    self.context.strategy.on_end(&mut self.state, &self.reader).await?;
                    drop(permit);
                    self.reader.changed().await;
                }
                Next::Wait => self.reader.changed().await,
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
        let Self { context, reader, state, pending, batch, has_waited } = self;
        let (count, output) = match step {
            Step::ApplyFailurePolicy(range, failed) => {
                (range.len(), context.apply_failure_policy(&batch[range], failed).await?)
            }
            Step::Handle(range) => {
                let cancelled = async {
                    while pending.may_process() {
                        reader.changed().await;
                    }
                };
                match context.call_with_retries(&batch[range.clone()], permit, has_waited, cancelled).await? {
                    HandlerOutcome::Done(output) => (range.len(), output),
                    HandlerOutcome::Failed(failed) => {
                        // Under at most once, the handler may not see the other messages again.
                        let blamed = failed.failure.index().filter(|_| !context.consumer.is_at_most_once());
                        split_at_failure(range, blamed, failed, later_steps);
                        return Ok(());
                    }
                    HandlerOutcome::Cancelled => {
                        *pending = PendingMessages::default();
                        later_steps.clear();
                        return Ok(());
                    }
                }
            }
        };
        context.strategy.finish(state, pending, count, output).await
    }
}

/// The failure policy applies to the blamed message if there is one, and else to all of `range`. Steps are
/// pushed last first.
fn split_at_failure(range: Range<usize>, blamed: Option<usize>, failed: FinalFailure, steps: &mut Vec<Step>) {
    let Some(at) = blamed.map(|index| range.start + index) else {
        return steps.push(Step::ApplyFailurePolicy(range, failed));
    };
    let handle = |part: Range<usize>| (!part.is_empty()).then_some(Step::Handle(part));
    steps.extend(handle(at + 1..range.end));
    steps.push(Step::ApplyFailurePolicy(at..at + 1, failed));
    steps.extend(handle(range.start..at));
}
