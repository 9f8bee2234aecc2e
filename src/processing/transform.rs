//! Exactly once from Kafka to Kafka: the user's side.

use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};

use super::hand::Hand;
use super::handler::{Unit, erase};
use super::run::Setup;
use super::sink::{Halt, Sink};
use super::writer::{self, Staged};
use super::{Failure, Run};
use crate::batch::record_size_bound;
use crate::consumer::{Keeping, Sealed};
use crate::runtime::Runtime;
use crate::setting::require;
use crate::{AnyGuarantee, Consumer, Error, Guarantee, Message, Record, TopicPartition};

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
    fn keeping(&self) -> Keeping {
        Keeping::InTransactions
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
        self.run_units(transform)
    }

    /// Like [`run`](Self::run), for a transform that takes the next messages of a lane together.
    pub fn run_batches<H, F>(self, transform: H) -> Run<ExactlyOnceKafka, Vec<Message>>
    where
        H: FnOnce(Vec<Message>, Output) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        self.run_units(transform)
    }

    fn run_units<U: Unit, F>(
        self,
        transform: impl FnOnce(U, Output) -> F + Clone + Send + Sync + 'static,
    ) -> Run<ExactlyOnceKafka, U>
    where
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        let ((supply, guarantee), handler) = (self.into_supply(), erase(transform));
        Run::new(supply, async move |mut setup: Setup| {
            let (builder, source) = (setup.producer(), setup.source().clone());
            let (interval, limit) = (source.commit_interval(), builder.longest_transaction());
            require(interval <= limit / 2, || {
                format!(
                    "transactions would time out; set commit_interval ({interval:?}) to at most half of the \
                     producer's transaction_timeout ({limit:?})"
                )
            })?;
            // A transaction would time out while a handler blocks the thread that it runs on.
            let runtime = source.background().cloned().map_or_else(Runtime::current, Ok)?;
            let builder =
                if source.background().is_some() { builder.on_runtime(runtime.clone()) } else { builder };
            let producer = runtime.handle().spawn(builder.transactional(guarantee.transactional_id)).await;
            let producer = producer.map_err(|_| Error::closed("transactional producer"))??;
            let capacity = source.lane_bytes() / 2;
            let sink = Staging {
                writer: writer::spawn(&runtime, source, producer),
                room: Arc::new(Semaphore::new(capacity)),
                capacity,
            };
            setup.run(sink, handler).await
        })
    }
}

/// Passes finished output to the writer, in the order of its input.
struct Staging {
    writer: mpsc::UnboundedSender<Staged>,
    /// Bounds the bytes that wait for the writer.
    room: Arc<Semaphore>,
    capacity: usize,
}

impl Sink for Staging {
    type Work = Output;
    type Lane = ();

    fn lane(&self, _: Option<TopicPartition>) {}

    async fn begin(&self) -> Result<Output, Halt> {
        Ok(Output::default())
    }

    async fn write_off(&self, records: Vec<Record<'static>>) -> Result<Output, Halt> {
        Ok(Output { records })
    }

    async fn finish(&self, (): &mut (), hand: &mut Hand, count: usize, output: Output) -> Result<(), Halt> {
        // The input stays in memory until the writer has it too.
        let input_bytes = hand.lots().next().map_or(0, |lot| lot.bytes_per_message() * count);
        let bytes = (size_of::<Staged>() + input_bytes + Self::bytes(&output)).min(self.capacity);
        let room = self.room.clone().acquire_many_owned(bytes as u32).await.ok();
        let staged = Staged { lots: hand.split_first(count), records: output.records, _room: room };
        self.writer.send(staged).map_err(|_| Halt::Stop(Error::closed("transactional producer")))
    }

    fn bytes(output: &Output) -> usize {
        let payloads = output.records.iter().map(|record| record.topic().len() + record_size_bound(record));
        output.records.capacity() * size_of::<Record<'_>>() + payloads.sum::<usize>()
    }
}
