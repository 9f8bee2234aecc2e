//! Running under at least once and at most once, where an ack is all that a message needs.

use super::hand::Hand;
use super::handler::{Unit, erase};
use super::run::Setup;
use super::sink::{Halt, Sink};
use super::{Failure, Run, dead_letter};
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
        self.run_units(handler)
    }

    /// Like [`run`](Self::run), for a handler that takes the next messages of a lane together.
    pub fn run_batches<H, F>(self, handler: H) -> Run<Guarantee, Vec<Message>>
    where
        H: FnOnce(Vec<Message>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.run_units(handler)
    }

    fn run_units<U: Unit, F>(
        self,
        handler: impl FnOnce(U) -> F + Clone + Send + Sync + 'static,
    ) -> Run<Guarantee, U>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (supply, _) = self.into_supply();
        let handler = erase(move |unit, ()| handler(unit));
        Run::new(supply, async move |mut setup: Setup| {
            let sink = Plain { dead_letters: setup.dead_letter_producer().await? };
            setup.run(sink, handler).await
        })
    }
}

struct Plain {
    dead_letters: Option<Producer>,
}

impl Sink for Plain {
    type Work = ();
    type Lane = ();

    const MAY_WAIT: bool = false;

    fn lane(&self, _: Option<TopicPartition>) {}

    #[inline]
    async fn begin(&self) -> Result<(), Halt> {
        Ok(())
    }

    async fn write_off(&self, letters: Vec<Record<'static>>) -> Result<(), Halt> {
        dead_letter::store(self.dead_letters.as_ref(), letters).await.map_err(Halt::Stop)
    }

    #[inline]
    async fn finish(&self, (): &mut (), hand: &mut Hand, count: usize, (): ()) -> Result<(), Halt> {
        hand.ack_first(count);
        Ok(())
    }
}
