//! At least once and at most once, where an ack is all that a message needs.

use crate::processing::handler::{HandlerInput, erase};
use crate::processing::pending::PendingMessages;
use crate::processing::run::{Run, RunSetup};
use crate::processing::strategy::{CommitStrategy, WorkerError};
use crate::processing::{Failure, dead_letter};
use crate::{Consumer, Guarantee, Message, Producer, Record, TopicPartition};

impl Consumer {
    /// Calls `handler` for each message, and commits what is done. Set it up, and await it.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
    /// # let cluster = ottla::testing::TestCluster::start(1).await?;
    /// # let client = cluster.client().await?;
    /// # client.admin().create_topic(ottla::NewTopic::new("orders")).await?;
    /// # client.producer().await?.send(ottla::Record::new("orders").with_value("12")).await?.await?;
    /// use ottla::Failure;
    ///
    /// let consumer = client.consumer("billing").subscribe(["orders"]).until_end().await?;
    /// consumer
    ///     .run(async |message| {
    ///         let text = str::from_utf8(message.value().unwrap_or_default()).map_err(Failure::permanent)?;
    ///         println!("{text}");
    ///         Ok(())
    ///     })
    ///     .per_key(64)
    ///     .retries(3)
    ///     .await
    /// # }
    /// ```
    ///
    /// The handler is cloned for each call, with all that it captures. So capture an `Arc`, or a
    /// handle such as a pool.
    pub fn run<H, F>(self, handler: H) -> Run
    where
        H: FnOnce(Message) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.run_with(handler)
    }

    /// Like [`run`](Self::run), for a handler that takes the next messages of a partition together.
    pub fn run_batches<H, F>(self, handler: H) -> Run<Guarantee, Vec<Message>>
    where
        H: FnOnce(Vec<Message>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.run_with(handler)
    }

    fn run_with<U: HandlerInput, F>(
        self,
        handler: impl FnOnce(U) -> F + Clone + Send + Sync + 'static,
    ) -> Run<Guarantee, U>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (dispatcher, _) = self.into_dispatcher();
        let handler = erase(move |input, ()| handler(input));
        Run::new(dispatcher, async move |mut setup: RunSetup| {
            let strategy = AckStrategy { dead_letters: setup.dead_letter_producer().await? };
            setup.run(strategy, handler).await
        })
    }
}

struct AckStrategy {
    dead_letters: Option<Producer>,
}

impl CommitStrategy for AckStrategy {
    type Output = ();
    type WorkerState = ();

    const MAY_WAIT: bool = false;

    fn worker_state(&self, _: Option<TopicPartition>) {}

    #[inline]
    async fn begin(&self) -> Result<(), WorkerError> {
        Ok(())
    }

    async fn output_for_failed(&self, dead_letters: Vec<Record<'static>>) -> Result<(), WorkerError> {
        dead_letter::send(self.dead_letters.as_ref(), dead_letters).await.map_err(WorkerError::Stop)
    }

    #[inline]
    async fn finish(
        &self,
        (): &mut (),
        pending: &mut PendingMessages,
        count: usize,
        (): (),
    ) -> Result<(), WorkerError> {
        pending.ack_first(count);
        Ok(())
    }
}
