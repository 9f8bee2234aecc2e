//! At least once and at most once, where an ack is all that a message needs.

use std::sync::Arc;

use futures_util::TryFutureExt;

use super::send_all;
use crate::processing::Failure;
use crate::processing::handler::{Handler, HandlerInput, StateHandler, erase, erase_with_state};
use crate::processing::pending::PendingMessages;
use crate::processing::run::Run;
use crate::processing::setup::RunSetup;
use crate::processing::strategy::{CommitStrategy, WorkerError};
use crate::{Consumer, Guarantee, MessageType, Producer, Record};

impl<M: MessageType> Consumer<Guarantee, M> {
    /// Calls `handler` for each message with a reference to `state`, and commits what is done. Set it up, and
    /// await it.
    ///
    /// ```
    /// use std::collections::HashSet;
    /// use std::sync::Mutex;
    ///
    /// use ottla::{BoxError, Consumer, Message};
    ///
    /// #[derive(Default)]
    /// struct App {
    ///     seen: Mutex<HashSet<u64>>,
    /// }
    ///
    /// async fn handle(app: &App, message: Message) -> Result<(), BoxError> {
    ///     let id = str::from_utf8(message.value().unwrap_or_default())?.parse()?;
    ///     app.seen.lock().unwrap().insert(id);
    ///     Ok(())
    /// }
    ///
    /// async fn work(consumer: Consumer) -> ottla::Result<()> {
    ///     consumer.run_with(App::default(), handle).per_key(64).retries(3).await
    /// }
    /// ```
    ///
    /// `state` is your value, or an `Arc` of it if you use it elsewhere too. The handler's error is a [`Failure`],
    /// or any type that converts to a [`BoxError`](crate::BoxError), such as `anyhow::Error`.
    pub fn run_with<S, H, E>(self, state: impl Into<Arc<S>>, handler: H) -> Run<Guarantee, M>
    where
        S: Send + Sync + 'static,
        H: AsyncFn(&S, M) -> Result<(), E> + for<'a> StateHandler<'a, S, (M,), Result<(), E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), handler, |message, ()| (message,)))
    }

    /// Like [`run_with`](Self::run_with), for a handler that takes the next messages of a partition together.
    pub fn run_batches_with<S, H, E>(self, state: impl Into<Arc<S>>, handler: H) -> Run<Guarantee, Vec<M>>
    where
        S: Send + Sync + 'static,
        H: AsyncFn(&S, Vec<M>) -> Result<(), E> + for<'a> StateHandler<'a, S, (Vec<M>,), Result<(), E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), handler, |messages, ()| (messages,)))
    }

    /// Like [`run`](Self::run), for a function with any error type, such as one that returns `anyhow::Result<()>`.
    pub fn try_run<H, F, E>(self, handler: H) -> Run<Guarantee, M>
    where
        H: FnOnce(M) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Failure>,
    {
        self.start_run(erase(move |message, ()| handler(message).map_err(Into::into)))
    }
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
    /// The handler is cloned for each call, with all that it captures. So capture an `Arc` or a handle such as
    /// a pool, or use [`run_with`](Self::run_with).
    pub fn run<H, F>(self, handler: H) -> Run<Guarantee, M>
    where
        H: FnOnce(M) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.start_run(erase(move |input, ()| handler(input)))
    }

    /// Like [`run`](Self::run), for a handler that takes the next messages of a partition together.
    pub fn run_batches<H, F>(self, handler: H) -> Run<Guarantee, Vec<M>>
    where
        H: FnOnce(Vec<M>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.start_run(erase(move |input, ()| handler(input)))
    }

    fn start_run<U: HandlerInput>(self, handler: Handler<()>) -> Run<Guarantee, U> {
        let (dispatcher, _) = self.into_dispatcher();
        Run::new(dispatcher, async move |mut setup: RunSetup| {
            let strategy = AckStrategy { producer: setup.producer_for_failed().await? };
            setup.run(strategy, handler).await
        })
    }
}

pub(crate) struct AckStrategy {
    /// For the retry topics and the dead-letter topic.
    pub(crate) producer: Option<Producer>,
}

impl CommitStrategy for AckStrategy {
    type Output = ();
    type WorkerState = ();

    const EMPTY_OUTPUT: Option<()> = Some(());

    #[inline]
    async fn begin(&self) -> Result<(), WorkerError> {
        Ok(())
    }

    async fn output_for_failed(&self, records: Vec<Record<'static>>) -> Result<(), WorkerError> {
        send_all(self.producer.as_ref(), records).await.map_err(WorkerError::Stop)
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
