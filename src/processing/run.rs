//! The settings of a run.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::sync::Semaphore;

use super::handler::{Handler, Unit};
use super::job::Job;
use super::sink::Sink;
use super::{ExactlyOnceKafka, OnFailure, dead_letter, supervisor};
use crate::consumer::supply::{Source, Supply};
use crate::setting::{MAX_DURATION, check_duration, check_range, require};
use crate::{Guarantee, Message, Producer, ProducerBuilder, Result};

const MAX_KEYS_AT_ONCE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Concurrency {
    OneAtATime,
    PerPartition,
    PerKey(usize),
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) concurrency: Concurrency,
    pub(super) max_messages: usize,
    pub(super) max_wait: Duration,
    pub(super) retries: u32,
    pub(super) pauses: RangeInclusive<Duration>,
    pub(super) timeout: Duration,
    pub(super) on_failure: OnFailure,
}

/// A run that is about to start.
pub(super) struct Setup {
    supply: Supply,
    plan: Plan,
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
/// keeps the guarantee, but may repeat messages.
///
/// `G` is the guarantee, and `U` what the handler takes: a [`Message`] or a `Vec` of them.
#[must_use = "await the run to start it"]
pub struct Run<G = Guarantee, U = Message> {
    setup: Setup,
    start: Box<dyn FnOnce(Setup) -> BoxFuture<'static, Result<()>> + Send>,
    form: PhantomData<fn() -> (G, U)>,
}

impl<G, U> Run<G, U> {
    pub(super) fn new<F>(supply: Supply, start: impl FnOnce(Setup) -> F + Send + 'static) -> Self
    where
        U: Unit,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let plan = Plan {
            concurrency: Concurrency::PerPartition,
            max_messages: U::DEFAULT_MAX_MESSAGES,
            max_wait: Duration::from_millis(100),
            retries: 0,
            pauses: Duration::from_millis(100)..=Duration::from_secs(10),
            timeout: supply.source().max_poll_interval(),
            on_failure: OnFailure::Stop,
        };
        let setup = Setup { supply, plan, until: Box::pin(std::future::pending()), producer: None };
        Self { setup, start: Box::new(|setup| Box::pin(start(setup))), form: PhantomData }
    }

    /// Runs one handler at a time. By default each partition has a lane of its own.
    pub fn one_at_a_time(mut self) -> Self {
        self.setup.plan.concurrency = Concurrency::OneAtATime;
        self
    }

    /// How often to call the handler again after it has failed, panicked or timed out. Its lane
    /// waits meanwhile. Default: 0. At most once refuses any other number.
    pub fn retries(mut self, retries: u32) -> Self {
        self.setup.plan.retries = retries;
        self
    }

    /// The pause before the first retry, which doubles up to `longest`. Each varies by a fifth.
    /// Default: 100 ms and 10 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.setup.plan.pauses = first..=longest;
        self
    }

    /// A call that takes longer is cancelled, and counts as a failure. Default: the consumer's
    /// [`max_poll_interval`](crate::ConsumerBuilder::max_poll_interval).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.setup.plan.timeout = timeout;
        self
    }

    /// What to do once retries are used up. Default: [`OnFailure::Stop`].
    pub fn on_failure(mut self, choice: OnFailure) -> Self {
        self.setup.plan.on_failure = choice;
        self
    }

    /// The settings of the producer that writes dead letters, and a transform's output.
    /// Default: those of [`Client::producer`](crate::Client::producer).
    pub fn producer(mut self, builder: ProducerBuilder) -> Self {
        self.setup.producer = Some(builder);
        self
    }

    /// Stops cleanly when `stop` ends, whatever it returns. A clean stop repeats nothing.
    pub fn until(mut self, stop: impl Future + Send + 'static) -> Self {
        self.setup.until = Box::pin(stop.map(drop));
        self
    }

    fn with_keys(mut self, limit: usize) -> Self {
        self.setup.plan.concurrency = Concurrency::PerKey(limit);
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

impl Run<ExactlyOnceKafka, Message> {
    /// Runs up to `limit` transforms at once, and those of one key in order. The output of each
    /// partition is still written in the order of its input.
    pub fn per_key(self, limit: usize) -> Self {
        self.with_keys(limit)
    }
}

impl<G> Run<G, Vec<Message>> {
    /// The most messages in a batch. It is also full at its lane's share of the consumer's memory.
    /// Default: 1,000.
    pub fn max_messages(mut self, messages: usize) -> Self {
        self.setup.plan.max_messages = messages;
        self
    }

    /// How long a batch that is not full waits for more. Default: 100 ms.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.setup.plan.max_wait = wait;
        self
    }
}

impl Setup {
    pub(super) fn source(&self) -> &Source {
        self.supply.source()
    }

    pub(super) fn has_dead_letters(&self) -> bool {
        matches!(self.plan.on_failure, OnFailure::DeadLetter { .. })
    }

    pub(super) fn producer(&mut self) -> ProducerBuilder {
        let builder = self.producer.take().unwrap_or_else(|| self.source().client().producer());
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

    async fn check(&mut self) -> Result<()> {
        let (plan, source) = (&self.plan, self.supply.source());
        if let Concurrency::PerKey(limit) = plan.concurrency {
            check_range("the limit of per_key", limit, 1..=MAX_KEYS_AT_ONCE)?;
        }
        check_range("max_messages", plan.max_messages, 1..=i32::MAX as usize)?;
        check_range("max_wait", plan.max_wait, Duration::ZERO..=MAX_DURATION)?;
        check_duration("timeout", plan.timeout)?;
        check_duration("the first backoff", *plan.pauses.start())?;
        check_range("the longest backoff", *plan.pauses.end(), *plan.pauses.start()..=MAX_DURATION)?;
        require(plan.retries == 0 || !source.is_at_most_once(), || {
            "a retry would break Guarantee::AtMostOnce; drop retries, or choose Guarantee::AtLeastOnce"
                .to_owned()
        })?;
        match &plan.on_failure {
            OnFailure::DeadLetter { topic } => dead_letter::check_topic(source, topic).await,
            OnFailure::Stop | OnFailure::Skip => Ok(()),
        }
    }

    pub(super) async fn run<S: Sink>(self, sink: S, handler: Handler<S::Work>) -> Result<()> {
        let Self { supply, plan, until, .. } = self;
        let (is_by_partition, turns) = match plan.concurrency {
            Concurrency::OneAtATime if S::NEEDS_A_LANE_PER_PARTITION => (true, Some(1)),
            Concurrency::OneAtATime => (false, None),
            Concurrency::PerPartition => (true, None),
            Concurrency::PerKey(limit) => (true, Some(limit)),
        };
        let longest_pause = if plan.retries > 0 { *plan.pauses.end() * 6 / 5 } else { Duration::ZERO };
        supply.open(is_by_partition, plan.timeout + longest_pause + plan.max_wait)?;
        let turns = turns.map(|turns| Arc::new(Semaphore::new(turns)));
        let job = Job { source: supply.source().clone(), plan, sink, handler, turns };
        supervisor::run(supply, job, until).await
    }
}

impl<G, U> IntoFuture for Run<G, U> {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { mut setup, start, .. } = self;
        let runtime = setup.source().cluster().runtime.clone();
        let run = async move {
            setup.check().await?;
            start(setup).await
        };
        Box::pin(async move { runtime.lend_to(run).await })
    }
}

impl<G, U> fmt::Debug for Run<G, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("plan", &self.setup.plan).finish_non_exhaustive()
    }
}
