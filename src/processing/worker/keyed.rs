//! A worker that handles the keys of one partition side by side.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::slice;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::key_queue::{KeyQueue, Number};
use super::{PartitionGuard, panicked};
use crate::consumer::dispatch::{MessageReader, MessageSlice, Next};
use crate::processing::pending::PendingMessages;
use crate::processing::retry::{HandlerOutcome, Permit, RunContext};
use crate::processing::strategy::{CommitStrategy, WorkerError};
use crate::{Error, Message, TopicPartition};

/// A slice is taken only when no pending message can start, so a stop gives few messages back.
const SLICE_MESSAGES: usize = 256;

/// `None` if the message was given up between two calls of the handler.
type Outcome<S> = Result<Option<<S as CommitStrategy>::Output>, Error>;

struct KeyedWorker<S: CommitStrategy> {
    context: Arc<RunContext<S>>,
    reader: MessageReader,
    state: S::WorkerState,
    /// It is dropped before `pending`, so that handlers are cancelled before their messages are given back.
    running: JoinSet<(Number, Outcome<S>)>,
    guard: PartitionGuard,
    queue: KeyQueue<S::Output>,
    pending: PendingMessages,
    /// The memory of the outputs in the queue.
    output_bytes: usize,
    /// It has no permits. Closing it cancels the retries of all pending messages.
    cancel_retries: Arc<Semaphore>,
}

pub(super) async fn run<S: CommitStrategy>(
    context: Arc<RunContext<S>>,
    reader: MessageReader,
    partition: Option<TopicPartition>,
    guard: PartitionGuard,
) {
    let mut worker = KeyedWorker {
        context: context.clone(),
        reader,
        state: context.strategy.worker_state(partition),
        running: JoinSet::new(),
        guard,
        queue: KeyQueue::new(),
        pending: PendingMessages::default(),
        output_bytes: 0,
        cancel_retries: Arc::new(Semaphore::new(0)),
    };
    // This outlives a turn of the loop, or a busy partition would keep losing its place in the line for permits.
    let mut next_permit = pin!(None);
    loop {
        worker.reader.yield_if_due().await;
        let may_take_more = worker.refill();
        match (worker.may_start(), next_permit.is_some()) {
            (true, false) => next_permit.set(Some(context.permit())),
            (false, true) => next_permit.set(None),
            _ => {}
        }
        let awaits_permit = next_permit.is_some();
        tokio::select! {
            biased;
            () = worker.reader.changed() => {}
            Some(ended) = worker.running.join_next() => match ended {
                Ok((number, outcome)) => worker.complete(number, outcome).await,
                Err(error) => return context.consumer.fail(panicked(error)),
            },
            permit = async { next_permit.as_mut().as_pin_mut()?.await }, if awaits_permit => {
                next_permit.set(None);
                worker.start(permit);
            }
            () = std::future::ready(()), if may_take_more && !awaits_permit => {}
        }
    }
}

impl<S: CommitStrategy> KeyedWorker<S> {
    /// Takes a slice if no pending message can start. Returns whether it took one.
    fn refill(&mut self) -> bool {
        if self.drain_if_needed() {
            if self.queue.has_ready() || !self.running.is_empty() {
                return false;
            }
            self.queue = KeyQueue::new();
            self.pending = PendingMessages::default();
            self.output_bytes = 0;
            self.cancel_retries = Arc::new(Semaphore::new(0));
        }
        if self.queue.has_ready() || self.pending.bytes() + self.output_bytes > self.reader.memory_quota() {
            return false;
        }
        let Next::Messages(mut slice) = self.reader.take(SLICE_MESSAGES) else { return false };
        // A seek may have come between the check and this slice, which must then be given back.
        if self.drain_if_needed() {
            return true;
        }
        slice.detach(KeyQueue::<S::Output>::BYTES_PER_MESSAGE);
        for index in 0..slice.len() {
            self.queue.push(slice.view(index).key().map(hash));
        }
        self.pending.push(slice);
        true
    }

    /// Outputs can be far larger than their messages, and none leaves the queue before the first message's.
    fn may_start(&self) -> bool {
        self.queue.has_ready()
            && (self.output_bytes <= self.reader.memory_quota() || self.queue.is_first_next())
    }

    /// Starts to drain after a pause, a seek, a revocation or a stop. Returns whether the queue is draining.
    fn drain_if_needed(&mut self) -> bool {
        // Whatever stops one slice also stops those after it, so the last one is enough to check.
        if !self.pending.slices().next_back().is_none_or(MessageSlice::may_process) {
            self.queue.drain();
            // After a seek or an aborted transaction, no ack would count.
            if !self.cancel_retries.is_closed() && !self.pending.slices().any(MessageSlice::can_ack) {
                self.queue.stop_at(0);
                self.cancel_retries.close();
            }
        }
        self.queue.is_draining()
    }

    fn start(&mut self, permit: Permit) {
        self.drain_if_needed();
        let Some((number, later)) = self.queue.start() else { return };
        let Some(message) = self.pending.start_from_back(later) else { return };
        let (context, guard, cancel_retries) =
            (self.context.clone(), self.guard.clone(), self.cancel_retries.clone());
        self.running.spawn(async move {
            let _guard = guard;
            (
                number,
                handle(&context, &message, permit, &cancel_retries).await.map_err(WorkerError::into_error),
            )
        });
    }

    async fn complete(&mut self, number: Number, outcome: Outcome<S>) {
        self.context.consumer.record_progress();
        match outcome {
            Ok(None) => {}
            Ok(Some(output)) => {
                self.output_bytes += S::output_bytes(&output);
                self.queue.complete(number, output);
            }
            Err(error) => self.fail(number, error),
        }
        while let Some(output) = self.queue.pop_done() {
            self.output_bytes -= S::output_bytes(&output);
            if let Err(error) =
                self.context.strategy.finish(&mut self.state, &mut self.pending, 1, output).await
            {
                self.context.consumer.fail(error.into_error());
            }
        }
    }

    fn fail(&mut self, number: Number, error: Error) {
        self.context.consumer.fail(error);
        if self.context.consumer.is_at_most_once() {
            // Nothing below the highest offset that was started can be given back, so all of it must run.
            self.queue.unblock_key(number);
            self.queue.drain();
        } else {
            self.queue.stop_at(number);
        }
    }
}

/// It goes on retrying while the queue drains, since giving up would duplicate the later messages that are done.
async fn handle<S: CommitStrategy>(
    context: &RunContext<S>,
    message: &Message,
    mut permit: Permit,
    cancel_retries: &Semaphore,
) -> Result<Option<S::Output>, WorkerError> {
    let messages = slice::from_ref(message);
    let cancelled = async { drop(cancel_retries.acquire().await) };
    match context.call_with_retries(messages, &mut permit, &mut false, cancelled).await? {
        HandlerOutcome::Done(output) => Ok(Some(output)),
        HandlerOutcome::Failed(failed) => {
            drop(permit);
            context.apply_failure_policy(messages, failed).await.map(Some)
        }
        HandlerOutcome::Cancelled => Ok(None),
    }
}

fn hash(key: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}
