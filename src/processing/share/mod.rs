//! `ShareConsumer::run`.
//!
//! A share group has no order to keep, so one loop takes messages whenever fewer handlers run than the limit
//! allows, and starts a task for them. The calls, the retries and the failure policy are those of any run. The
//! consumer renews the locks.

mod delivery_limit;

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryFutureExt;
use futures_util::future::poll_immediate;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::commit::AckStrategy;
use super::decode::Poison;
use super::handler::{Handler, HandlerInput, StateHandler, erase, erase_with_state};
use super::intercept::intercept;
use super::limits::Limits;
use super::options::RunOptions;
use super::retry::{Attempts, CallOutcome, FinalFailure, RunContext};
use super::settings::Concurrency;
use super::strategy::WorkerError;
use super::supervisor::CANCEL_TIMEOUT;
use super::worker::{Step, panicked, split_at_failure, wait_for_retry};
use super::{Failure, OnFailure, Run, stuck};
use crate::consumer::{HeldMessages, ShareReader, ShareView};
use crate::typed::DecodeQueue;
use crate::{Error, MessageType, Result, ShareConsumer};

type Context = RunContext<AckStrategy, ShareView>;

/// Marks the [`Run`] of a [`ShareConsumer`]. It has [`concurrency`](Run::concurrency), and none of the options
/// that need an order.
///
/// ```compile_fail,E0599
/// fn by_key(consumer: ottla::ShareConsumer) {
///     let _ = consumer.run(async |_| Ok(())).per_key(8);
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct ShareGroup;

impl<U> Run<ShareGroup, U> {
    /// Runs up to `limit` handlers at once, in no order. A message that waits for a retry keeps its place among
    /// them, so that a worker whose handler fails does not acquire more and more. Default: 1.
    pub fn concurrency(self, limit: usize) -> Self {
        self.with_settings(|settings| settings.concurrency = Concurrency::Unordered(limit))
    }
}

impl<M: MessageType> ShareConsumer<M> {
    /// Calls `handler` for each message, and accepts the message if that succeeds. Set it up, and await it.
    ///
    /// ```
    /// async fn work(consumer: ottla::ShareConsumer) -> ottla::Result<()> {
    ///     consumer
    ///         .run(async |job| {
    ///             println!("{:?}", job.value());
    ///             Ok(())
    ///         })
    ///         .concurrency(16)
    ///         .retries(3)
    ///         .on_failure(ottla::OnFailure::dead_letter("failed-jobs"))
    ///         .await
    /// }
    /// ```
    ///
    /// The run renews a message's lock for as long as the handler and its retries take. A message that is skipped
    /// or sent to the dead-letter topic is rejected, and one that stops the run is released. With a dead-letter
    /// topic, a message that reaches the group's delivery limit goes there instead of to the handler.
    pub fn run<H, F>(self, handler: H) -> Run<ShareGroup, M>
    where
        H: FnOnce(M) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.start_run(erase(move |message, ()| handler(message)))
    }

    /// Like [`run`](Self::run), for a function with any error type, such as one that returns `anyhow::Result<()>`.
    pub fn try_run<H, F, E>(self, handler: H) -> Run<ShareGroup, M>
    where
        H: FnOnce(M) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Failure>,
    {
        self.start_run(erase(move |message, ()| handler(message).map_err(Into::into)))
    }

    /// Like [`run`](Self::run), for a handler that takes many messages together. They can be of any partitions.
    pub fn run_batches<H, F>(self, handler: H) -> Run<ShareGroup, Vec<M>>
    where
        H: FnOnce(Vec<M>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.start_run(erase(move |messages, ()| handler(messages)))
    }

    /// Like [`run`](Self::run), with a reference to `state` for each call. See
    /// [`Consumer::run_with`](crate::Consumer::run_with).
    pub fn run_with<S, H, E>(self, state: impl Into<Arc<S>>, handler: H) -> Run<ShareGroup, M>
    where
        S: Send + Sync + 'static,
        H: AsyncFn(&S, M) -> Result<(), E> + for<'a> StateHandler<'a, S, (M,), Result<(), E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), handler, |message, ()| (message,)))
    }

    /// Like [`run_batches`](Self::run_batches), with a reference to `state` for each call.
    pub fn run_batches_with<S, H, E>(self, state: impl Into<Arc<S>>, handler: H) -> Run<ShareGroup, Vec<M>>
    where
        S: Send + Sync + 'static,
        H: AsyncFn(&S, Vec<M>) -> Result<(), E> + for<'a> StateHandler<'a, S, (Vec<M>,), Result<(), E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), handler, |messages, ()| (messages,)))
    }

    pub(super) fn start_run<U: HandlerInput>(self, handler: Handler<()>) -> Run<ShareGroup, U> {
        let consumer = self.into_untyped();
        Run::from_options(
            RunOptions::new(&consumer.view(), U::DEFAULT_MAX_MESSAGES),
            start(consumer, handler),
        )
    }
}

/// It is not generic, so that it is compiled here and not in each crate that starts a run.
fn start(consumer: ShareConsumer, handler: Handler<()>) -> super::run::Start {
    Box::new(|options| {
        Box::pin(
            async move { options.start(&consumer.view(), |options| run(consumer, handler, options)).await },
        )
    })
}

async fn run(consumer: ShareConsumer, handler: Handler<()>, mut options: RunOptions) -> Result<()> {
    let view = consumer.view();
    options.settings.check(&view).await?;
    let strategy = AckStrategy { producer: options.producer_for_failed().await? };
    let RunOptions { mut settings, until, starting, .. } = options;
    let handler = intercept::<AckStrategy>(handler, &view, settings.max_messages > 1);
    settings.fit_batches_to_rate();
    view.start_run(settings.longest_wait());
    let context = Arc::new(Context {
        limits: Limits::new(None, settings.rate_limit, settings.max_retrying),
        meters: view.handler_meters(),
        consumer: view.clone(),
        settings,
        strategy,
        handler,
    });
    drop(starting);

    let concurrency =
        if let Concurrency::Unordered(limit) = context.settings.concurrency { limit } else { 1 };
    let (mut tasks, places) = (JoinSet::new(), Arc::new(Semaphore::new(concurrency)));
    let mut unstarted = HeldMessages::default();
    let has_dead_letters = matches!(context.settings.on_failure, OnFailure::DeadLetter { .. });
    if has_dead_letters {
        tasks.spawn(delivery_limit::send_dead_letters(context.clone(), view.set_aside_last_deliveries()));
    }
    let mut error = tokio::select! {
        biased;
        () = until => None,
        error = view.failed() => Some(error),
        error = start_handlers(&context, &places, &mut unstarted, &mut tasks) => Some(error),
        () = stuck::watch(&view, context.settings.stuck_after) => None,
    };
    let limit = view.start_close_timeout();
    unstarted.retain_last_deliveries();
    let handlers_end = async {
        if !has_dead_letters {
            delivery_limit::start_handlers_at_stop(&context, &places, unstarted, &mut tasks).await;
        }
        while let Some(ended) = tasks.join_next().await {
            error = error.take().or(ended.err().map(panicked));
        }
    };
    if timeout(limit, handlers_end).await.is_err() {
        error = error.or_else(|| view.unacknowledged_error());
        let _ = timeout(CANCEL_TIMEOUT, tasks.shutdown()).await;
    }
    let closed = consumer.close().await;
    error.or(closed.err()).map_or(Ok(()), |error| Err(error.fatal()))
}

/// Returns only with an error. If it is cancelled, `unstarted` has the messages that it had taken for the next call.
async fn start_handlers(
    context: &Arc<Context>,
    places: &Arc<Semaphore>,
    unstarted: &mut HeldMessages,
    tasks: &mut JoinSet<()>,
) -> Error {
    let settings = &context.settings;
    // Under a rate limit, no more is acquired than may start within a quarter of a second.
    let startable = settings.rate_limit.map_or(usize::MAX, |rate| rate as usize / 4 + 1);
    let mut reader = context.consumer.reader();
    loop {
        let Ok(place) = places.clone().acquire_owned().await else { return Error::closed("run") };
        while let Some(ended) = tasks.try_join_next() {
            if let Err(error) = ended {
                return panicked(error);
            }
        }
        context.limits.wait_for_free_retry_slot().await;
        let wanted = settings.max_messages.max(startable.min(places.available_permits() + 1));
        if let Err(error) = fill(context, &mut reader, unstarted, wanted).await {
            return error;
        }
        context.limits.wait_for_free_retry_slot().await;
        context.limits.permit().await;
        tasks.spawn(work(context.clone(), mem::take(unstarted), place));
    }
}

/// Waits for a message, and then for more until the batch is full or `max_wait` has passed.
async fn fill(
    context: &Context,
    reader: &mut ShareReader,
    held: &mut HeldMessages,
    wanted: usize,
) -> Result<()> {
    let max_messages = context.settings.max_messages;
    reader.take_into(held, max_messages, wanted).await?;
    let mut due = None;
    while held.len() < max_messages {
        let due = *due.get_or_insert_with(|| Instant::now() + context.settings.max_wait);
        let missing = max_messages - held.len();
        let Ok(taken) = timeout_at(due, reader.take_into(held, missing, missing)).await else {
            reader.cancel_request();
            break;
        };
        taken?;
    }
    Ok(())
}

/// Handles these messages. It goes on with single messages that are there already, which saves a task for each.
async fn work(context: Arc<Context>, mut held: HeldMessages, _place: OwnedSemaphorePermit) {
    let mut reader = context.consumer.reader();
    let mut decoded = context.decode_queue();
    let may_go_on = context.limits.is_unlimited() && context.settings.max_messages == 1;
    loop {
        if let Err(error) = handle(&context, &mut held, &mut decoded).await {
            return context.consumer.fail(error.into_error());
        }
        held.clear();
        reader.yield_if_due().await;
        if !may_go_on || !reader.try_take_into(&mut held) {
            return;
        }
    }
}

async fn handle(
    context: &Context,
    held: &mut HeldMessages,
    decoded: &mut Option<DecodeQueue>,
) -> Result<(), WorkerError> {
    // This stack stays empty, and allocates nothing, unless a handler fails.
    let mut later_steps = Vec::new();
    let mut step = Step::Handle(0..held.len());
    loop {
        match step {
            Step::Handle(range) => call_with_retries(context, held, range, decoded, &mut later_steps).await?,
            Step::ApplyFailurePolicy(range, failed) => {
                context.apply_failure_policy(&held.messages()[range.clone()], None, failed).await?;
                held.reject(range);
            }
        }
        let Some(next) = later_steps.pop() else { return Ok(()) };
        step = next;
    }
}

async fn call_with_retries(
    context: &Context,
    held: &mut HeldMessages,
    range: Range<usize>,
    decoded: &mut Option<DecodeQueue>,
    later_steps: &mut Vec<Step>,
) -> Result<(), WorkerError> {
    let mut attempts = Attempts::default();
    loop {
        if let Some(queue) = decoded {
            let Some(outcome) = decode(context, held, range.clone(), queue).await else { return Ok(()) };
            if let Err(Poison { index, error }) = outcome {
                split_at_failure(range, Some(index), FinalFailure::poison(error, &attempts), later_steps);
                return Ok(());
            }
        }
        context.limits.count_toward_rate(range.len() - 1);
        match context
            .call(&held.messages()[range.clone()], decoded.as_mut(), &mut attempts, &mut false)
            .await?
        {
            CallOutcome::Done(()) => held.accept(range),
            CallOutcome::Failed(failed) => {
                split_at_failure(range, failed.failure.index(), failed, later_steps)
            }
            CallOutcome::RetryAt(due) => {
                // After a stop or the loss of their locks, the messages are left to another member, if one can get
                // them.
                let may_retry = tokio::select! {
                    biased;
                    () = context.consumer.stopping(), if !held.has_last_delivery(range.clone()) => false,
                    _ = Box::pin(wait_for_retry(context, &mut attempts, due)) => held.has_lock(range.clone()),
                };
                if may_retry {
                    continue;
                }
            }
        }
        return Ok(());
    }
}

/// `None` after a stop or the loss of their locks, which leave the messages to another member.
async fn decode(
    context: &Context,
    held: &HeldMessages,
    range: Range<usize>,
    queue: &mut DecodeQueue,
) -> Option<Result<(), Poison>> {
    queue.truncate(0);
    let mut decode = context.decode(&held.messages()[range.clone()], queue);
    if let Some(outcome) = poll_immediate(&mut decode).await {
        return Some(outcome);
    }
    let _keep_locks = context.consumer.keep_locks();
    tokio::select! {
        biased;
        () = context.consumer.stopping(), if !held.has_last_delivery(range.clone()) => None,
        outcome = decode => held.has_lock(range.clone()).then_some(outcome),
    }
}
