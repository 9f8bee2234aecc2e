//! Exactly once from Kafka to Kafka: the public API.

mod strategy;
mod writer;

use self::strategy::TransactionStrategy;
use crate::consumer::{CommitMode, Sealed};
use crate::processing::Failure;
use crate::processing::handler::{HandlerInput, erase};
use crate::processing::run::{Run, RunSetup};
use crate::{AnyGuarantee, Consumer, Guarantee, Message, Record};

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

/// The records that one call of a transform makes. They are sent only if it returns them.
#[derive(Clone, Debug, Default)]
#[must_use = "return it from the transform"]
pub struct Output {
    records: Vec<Record<'static>>,
}

impl Output {
    /// Adds a record, and copies whatever that borrows.
    pub fn push(&mut self, record: Record<'_>) {
        self.records.push(record.into_owned());
    }

    /// What has been pushed, for testing a transform.
    pub fn records(&self) -> &[Record<'static>] {
        &self.records
    }
}

impl<'a> Extend<Record<'a>> for Output {
    fn extend<I: IntoIterator<Item = Record<'a>>>(&mut self, records: I) {
        self.records.extend(records.into_iter().map(Record::into_owned));
    }
}

impl Consumer<ExactlyOnceKafka> {
    /// Calls `transform` for each message, and writes its [`Output`] exactly once. Set it up, and await it.
    ///
    /// The transform is cloned for each call, with all that it captures.
    pub fn run<H, F>(self, transform: H) -> Run<ExactlyOnceKafka>
    where
        H: FnOnce(Message, Output) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        self.run_with(transform)
    }

    /// Like [`run`](Self::run), for a transform that takes the next messages of a partition together.
    pub fn run_batches<H, F>(self, transform: H) -> Run<ExactlyOnceKafka, Vec<Message>>
    where
        H: FnOnce(Vec<Message>, Output) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        self.run_with(transform)
    }

    fn run_with<U: HandlerInput, F>(
        self,
        transform: impl FnOnce(U, Output) -> F + Clone + Send + Sync + 'static,
    ) -> Run<ExactlyOnceKafka, U>
    where
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        let ((dispatcher, guarantee), handler) = (self.into_dispatcher(), erase(transform));
        Run::new(dispatcher, async move |mut setup: RunSetup| {
            let consumer = setup.consumer().clone();
            let strategy =
                TransactionStrategy::start(consumer, setup.producer(), guarantee.transactional_id).await?;
            setup.run(strategy, handler).await
        })
    }
}

impl Run<ExactlyOnceKafka, Message> {
    /// Runs up to `limit` transforms at once, and those of one key in order. The output of each
    /// partition is still written in the order of its input.
    pub fn per_key(self, limit: usize) -> Self {
        self.with_keys(limit)
    }
}
