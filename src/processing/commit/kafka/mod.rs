//! Exactly once from Kafka to Kafka: the public API.

mod output;
mod strategy;
mod writer;

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

pub use self::output::Output;
use self::strategy::TransactionStrategy;
use crate::consumer::{CommitMode, Sealed};
use crate::processing::Failure;
use crate::processing::handler::{Handler, HandlerInput, StateHandler, erase, erase_with_state};
use crate::processing::run::{Run, order_by};
use crate::processing::setup::RunSetup;
use crate::{AnyGuarantee, Consumer, Guarantee, MessageType};

/// The guarantee that [`Guarantee::exactly_once_kafka`] makes.
#[derive(Clone, Debug)]
pub struct ExactlyOnceKafka {
    transactional_id: String,
}

impl Guarantee {
    /// The records that a transform makes are committed in one Kafka transaction with the offsets of
    /// its input. Readers of committed data see them once. Anything else that it does may happen again.
    ///
    /// Give each running instance its own `transactional_id`, and the same one after a restart.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
    /// # let cluster = ottla::testing::TestCluster::start(1).await?;
    /// # let client = cluster.client().await?;
    /// # for topic in ["words", "shouts"] { client.admin().create_topic(ottla::NewTopic::new(topic)).await?; }
    /// # client.producer().await?.send(Record::new("words").with_value("hey")).await?.await?;
    /// use ottla::{Guarantee, Record};
    ///
    /// let builder = client.consumer("shouters").subscribe(["words"]).until_end();
    /// let consumer = builder.guarantee(Guarantee::exactly_once_kafka("shouter-1")).await?;
    /// consumer
    ///     .run(async |message, mut out| {
    ///         out.push(Record::new("shouts").with_value(message.value().unwrap_or_default().to_ascii_uppercase()));
    ///         Ok(out)
    ///     })
    ///     .await
    /// # }
    /// ```
    ///
    /// Such a consumer has no `recv`, since nothing would tie its output to its offsets:
    ///
    /// ```compile_fail,E0599
    /// async fn read(mut consumer: ottla::Consumer<ottla::ExactlyOnceKafka>) {
    ///     let _ = consumer.recv().await;
    /// }
    /// ```
    pub fn exactly_once_kafka(transactional_id: impl Into<String>) -> ExactlyOnceKafka {
        ExactlyOnceKafka { transactional_id: transactional_id.into() }
    }
}

impl AnyGuarantee for ExactlyOnceKafka {}

impl Sealed for ExactlyOnceKafka {
    fn commit_mode(&self) -> CommitMode {
        CommitMode::InTransactions
    }
}

impl<M: MessageType> Consumer<ExactlyOnceKafka, M> {
    /// Calls `transform` for each message, and writes its [`Output`] exactly once. Set it up, and await it.
    ///
    /// The transform is cloned for each call, with all that it captures.
    pub fn run<H, F>(self, transform: H) -> Run<ExactlyOnceKafka, M>
    where
        H: FnOnce(M, Output) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        self.start_run(erase(transform))
    }

    /// Like [`run`](Self::run), for a transform that takes the next messages of a partition together.
    pub fn run_batches<H, F>(self, transform: H) -> Run<ExactlyOnceKafka, Vec<M>>
    where
        H: FnOnce(Vec<M>, Output) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        self.start_run(erase(transform))
    }

    /// Like [`run`](Self::run), with shared state and any error type, as in [`Consumer::run_with`].
    pub fn run_with<S, H, E>(self, state: impl Into<Arc<S>>, transform: H) -> Run<ExactlyOnceKafka, M>
    where
        S: Send + Sync + 'static,
        H: AsyncFn(&S, M, Output) -> Result<Output, E>
            + for<'a> StateHandler<'a, S, (M, Output), Result<Output, E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), transform, |message, output| (message, output)))
    }

    /// Like [`run_batches`](Self::run_batches), with shared state and any error type.
    pub fn run_batches_with<S, H, E>(
        self,
        state: impl Into<Arc<S>>,
        transform: H,
    ) -> Run<ExactlyOnceKafka, Vec<M>>
    where
        S: Send + Sync + 'static,
        H: AsyncFn(&S, Vec<M>, Output) -> Result<Output, E>
            + for<'a> StateHandler<'a, S, (Vec<M>, Output), Result<Output, E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), transform, |messages, output| (messages, output)))
    }

    fn start_run<U: HandlerInput>(self, handler: Handler<Output>) -> Run<ExactlyOnceKafka, U> {
        let (dispatcher, guarantee) = self.into_dispatcher();
        Run::new(dispatcher, async move |mut setup: RunSetup| {
            let consumer = setup.consumer().clone();
            let strategy =
                TransactionStrategy::start(consumer, setup.producer(), guarantee.transactional_id).await?;
            setup.run(strategy, handler).await
        })
        .with_settings(|settings| settings.keeps_output_order = true)
    }
}

impl<U> Run<ExactlyOnceKafka, U> {
    /// Adds a retry topic, as under at least once: see [`Run::retry_topic`]. A failed message goes there inside
    /// the transaction, so each attempt's output is still written at most once.
    pub fn retry_topic(self, topic: impl Into<String>, delay: Duration) -> Self {
        self.with_retry_topic(topic.into(), delay)
    }
}

impl<M: MessageType> Run<ExactlyOnceKafka, M> {
    /// Runs up to `limit` transforms at once, and those of one key in order. The output of each partition is
    /// still written in the order of its input, unless you choose [`output_in_key_order`](Self::output_in_key_order).
    pub fn per_key(self, limit: usize) -> Self {
        self.with_keys(limit, None)
    }

    /// Like [`per_key`](Self::per_key), by a key that you compute.
    pub fn per_key_by<K: Hash>(
        self,
        limit: usize,
        key_of: impl Fn(&M) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        self.with_keys(limit, Some(order_by(key_of)))
    }

    /// Under `per_key`, writes each output as soon as its transform is done. Only the outputs of one key then keep
    /// their order, and a slow key holds back no other key's output.
    pub fn output_in_key_order(self) -> Self {
        self.with_settings(|settings| settings.keeps_output_order = false)
    }
}
