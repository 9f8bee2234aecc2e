//! The builder that `Consumer::run` returns.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::sync::Semaphore;

use super::handler::{Handler, HandlerInput};
use super::retry::RunContext;
use super::settings::{Concurrency, RunSettings};
use super::strategy::CommitStrategy;
use super::{OnFailure, supervisor};
use crate::consumer::dispatch::{ConsumerView, Dispatcher, ReaderOptions, UnackedMessages};
use crate::setting::require;
use crate::{Guarantee, Message, Producer, ProducerBuilder, Result};

/// A run that is about to start.
pub(super) struct RunSetup {
    dispatcher: Dispatcher,
    settings: RunSettings,
    until: BoxFuture<'static, ()>,
    producer: Option<ProducerBuilder>,
}

/// A consumer and its handler, from [`Consumer::run`](crate::Consumer::run). Set it up, and await it.
///
/// It ends at [`until`](Self::until), at the consumer's [end](crate::ConsumerBuilder::until_end), or
/// with the first error. It then finishes what it has started, within
/// [`ack_timeout`](crate::ConsumerBuilder::ack_timeout), commits, and closes the consumer.
///
/// If the run is cancelled, so are its handlers, and the consumer closes in the background. That
/// keeps the guarantee, but may duplicate messages.
///
/// `G` is the guarantee, and `U` what the handler takes: a [`Message`] or a `Vec` of them.
#[must_use = "await the run to start it"]
pub struct Run<G = Guarantee, U = Message> {
    setup: RunSetup,
    start: Box<dyn FnOnce(RunSetup) -> BoxFuture<'static, Result<()>> + Send>,
    form: PhantomData<fn() -> (G, U)>,
}

impl<G, U> Run<G, U> {
    pub(super) fn new<F>(dispatcher: Dispatcher, start: impl FnOnce(RunSetup) -> F + Send + 'static) -> Self
    where
        U: HandlerInput,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let settings = RunSettings::new(dispatcher.view(), U::DEFAULT_MAX_MESSAGES);
        let setup =
            RunSetup { dispatcher, settings, until: Box::pin(std::future::pending()), producer: None };
        Self { setup, start: Box::new(|setup| Box::pin(start(setup))), form: PhantomData }
    }

    /// Runs one handler at a time. By default one runs for each partition.
    pub fn one_at_a_time(mut self) -> Self {
        self.setup.settings.concurrency = Concurrency::OneAtATime;
        self
    }

    /// How often to call the handler again after it has failed, panicked or timed out. Later messages
    /// of that partition, or under `per_key` of that key, wait meanwhile. Default: 0. At most once refuses any other number.
    pub fn retries(mut self, retries: u32) -> Self {
        self.setup.settings.retries = retries;
        self
    }

    /// The pause before the first retry, which doubles up to `longest`. Each varies by a fifth.
    /// Default: 100 ms and 10 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.setup.settings.backoff = first..=longest;
        self
    }

    /// A call that takes longer is cancelled, and counts as a failure. Default: the consumer's
    /// [`max_poll_interval`](crate::ConsumerBuilder::max_poll_interval).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.setup.settings.timeout = timeout;
        self
    }

    /// What to do once retries are used up. Default: [`OnFailure::Stop`].
    pub fn on_failure(mut self, choice: OnFailure) -> Self {
        self.setup.settings.on_failure = choice;
        self
    }

    /// The settings of the producer that writes dead letters, and a transform's output.
    /// Default: those of [`Client::producer`](crate::Client::producer).
    pub fn producer(mut self, builder: ProducerBuilder) -> Self {
        self.setup.producer = Some(builder);
        self
    }

    /// Stops cleanly when `stop` ends, whatever it returns. A clean stop duplicates nothing.
    pub fn until(mut self, stop: impl Future + Send + 'static) -> Self {
        self.setup.until = Box::pin(stop.map(drop));
        self
    }

    pub(super) fn with_keys(mut self, limit: usize) -> Self {
        self.setup.settings.concurrency = Concurrency::PerKey(limit);
        self
    }
}

impl Run<Guarantee, Message> {
    /// Runs up to `limit` handlers at once, over all partitions. Messages of one partition keep
    /// their order only if they have the same key. One without a key waits for no other.
    pub fn per_key(self, limit: usize) -> Self {
        self.with_keys(limit)
    }
}

impl<G> Run<G, Vec<Message>> {
    /// The most messages in a batch. A batch is also full when it uses its partition's part of the
    /// consumer's memory.
    /// Default: 1,000.
    pub fn max_messages(mut self, messages: usize) -> Self {
        self.setup.settings.max_messages = messages;
        self
    }

    /// How long a batch that is not full waits for more. Default: 100 ms.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.setup.settings.max_wait = wait;
        self
    }
}

impl RunSetup {
    pub(super) fn consumer(&self) -> &ConsumerView {
        self.dispatcher.view()
    }

    pub(super) fn has_dead_letters(&self) -> bool {
        matches!(self.settings.on_failure, OnFailure::DeadLetter { .. })
    }

    pub(super) fn producer(&mut self) -> ProducerBuilder {
        let builder = self.producer.take().unwrap_or_else(|| self.consumer().client().producer());
        if self.has_dead_letters() { builder.for_dead_letters() } else { builder }
    }

    pub(super) async fn dead_letter_producer(&mut self) -> Result<Option<Producer>> {
        if self.has_dead_letters() {
            return self.producer().await.map(Some);
        }
        require(self.producer.is_none(), || {
            "this run has nothing for its producer to write; choose OnFailure::dead_letter, or drop producer"
                .to_owned()
        })?;
        Ok(None)
    }

    pub(super) async fn run<S: CommitStrategy>(self, strategy: S, handler: Handler<S::Output>) -> Result<()> {
        let Self { dispatcher, settings, until, .. } = self;
        let (is_per_partition, permits) = match settings.concurrency {
            Concurrency::OneAtATime if S::NEEDS_WORKER_PER_PARTITION => (true, Some(1)),
            Concurrency::OneAtATime => (false, None),
            Concurrency::PerPartition => (true, None),
            Concurrency::PerKey(limit) => (true, Some(limit)),
        };
        let stall_grace = settings.longest_wait();
        dispatcher.start(ReaderOptions {
            is_per_partition,
            can_cancel: true,
            stall_grace,
            describe_unacked,
        })?;
        let permits = permits.map(|permits| Arc::new(Semaphore::new(permits)));
        let context =
            RunContext { consumer: dispatcher.view().clone(), settings, strategy, handler, permits };
        supervisor::run(dispatcher, context, until).await
    }
}

fn describe_unacked(unacked: &UnackedMessages<'_>) -> String {
    let UnackedMessages { partition, offset, waited, consequence, .. } = unacked;
    format!(
        "offset {offset} of {partition} was not done within {waited:?}, so its handler was cancelled, and it \
         {consequence}; work in smaller steps, or raise ack_timeout"
    )
}

impl<G, U> IntoFuture for Run<G, U> {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { setup, start, .. } = self;
        let runtime = setup.consumer().cluster().runtime.clone();
        let run = async move {
            setup.settings.check(setup.dispatcher.view()).await?;
            start(setup).await
        };
        Box::pin(async move { runtime.lend_to(run).await })
    }
}

impl<G, U> fmt::Debug for Run<G, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("settings", &self.setup.settings).finish_non_exhaustive()
    }
}
