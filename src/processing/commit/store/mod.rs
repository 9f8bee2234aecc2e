//! Exactly once from Kafka to the user's store, which keeps each offset with the output.

mod strategy;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::strategy::{StoreStrategy, call_store};
use crate::consumer::{CommitMode, LoadStoredOffset, Sealed};
use crate::processing::Failure;
use crate::processing::handler::{HandlerInput, erase};
use crate::processing::run::{Run, RunSetup};
use crate::{AnyGuarantee, BoxError, Consumer, Guarantee, Message, Result, TopicPartition};

/// How long the store may take to say whether another member has reached the end.
const END_LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// A database that keeps a consumer's offsets beside its output. See [`Guarantee::exactly_once_store`].
///
/// Offsets are by partition. If two groups share a database, give each its own table or key.
///
/// After an error the offset is loaded again, and reading goes on from there. A store that keeps
/// failing for [`max_poll_interval`](crate::ConsumerBuilder::max_poll_interval) stops the run, and a call
/// that takes that long counts as a failure. Any call may be cancelled.
#[async_trait]
pub trait OffsetStore: Send + Sync + 'static {
    /// A transaction, which the handler writes to. Dropping it must roll it back.
    type Tx: Send + 'static;

    /// The offset to read next. `None` if the store has none for this partition.
    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, BoxError>;

    /// Starts a transaction. Each partition has at most one open.
    async fn begin(&self) -> Result<Self::Tx, BoxError>;

    /// Stores `at.next` with the output, only if the stored offset is still `at.expected`. Otherwise
    /// it stores nothing, and answers [`Commit::Stale`].
    ///
    /// The comparison and the write must be one atomic step. That is all that stops a former owner
    /// of the partition, which may still be running.
    async fn commit(&self, tx: Self::Tx, at: &Checkpoint) -> Result<Commit, BoxError>;
}

/// So that the store can also be used outside the run.
#[async_trait]
impl<S: OffsetStore + ?Sized> OffsetStore for Arc<S> {
    type Tx = S::Tx;

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, BoxError> {
        (**self).load(partition).await
    }

    async fn begin(&self) -> Result<Self::Tx, BoxError> {
        (**self).begin().await
    }

    async fn commit(&self, tx: Self::Tx, at: &Checkpoint) -> Result<Commit, BoxError> {
        (**self).commit(tx, at).await
    }
}

/// One step of a partition's stored offset.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Whose offset it is.
    pub partition: TopicPartition,
    /// What the store should hold now. `None` means no offset at all.
    pub expected: Option<i64>,
    /// What it should hold afterwards: the offset to read next.
    pub next: i64,
}

impl Checkpoint {
    /// For testing a store.
    pub fn new(partition: impl Into<TopicPartition>, expected: Option<i64>, next: i64) -> Self {
        Self { partition: partition.into(), expected, next }
    }
}

/// The answer of [`OffsetStore::commit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Commit {
    /// The output and the offset are stored.
    Done,
    /// The stored offset was not the expected one, so nothing is stored.
    Stale,
}

/// The guarantee that [`Guarantee::exactly_once_store`] makes.
pub struct ExactlyOnceStore<S>(Arc<S>);

impl Guarantee {
    /// A handler's writes and the offset of its input go into one transaction of your store. Each
    /// partition starts from the offset that the store holds. Kafka gets a copy, for lag monitors.
    ///
    /// A store has one offset for each partition, so keys cannot run side by side:
    ///
    /// ```compile_fail,E0599
    /// # use ottla::{Consumer, ExactlyOnceStore, OffsetStore};
    /// async fn output(consumer: Consumer<ExactlyOnceStore<impl OffsetStore>>) -> ottla::Result<()> {
    ///     consumer.run(async |_, tx| Ok(tx)).per_key(8).await
    /// }
    /// ```
    pub fn exactly_once_store<S: OffsetStore>(store: S) -> ExactlyOnceStore<S> {
        ExactlyOnceStore(Arc::new(store))
    }
}

impl<S: OffsetStore> AnyGuarantee for ExactlyOnceStore<S> {}

impl<S: OffsetStore> Sealed for ExactlyOnceStore<S> {
    fn commit_mode(&self) -> CommitMode {
        CommitMode::InStore
    }

    fn load_stored_offset(&self) -> Option<LoadStoredOffset> {
        let store = self.0.clone();
        Some(Arc::new(move |partition| {
            let store = store.clone();
            Box::pin(
                async move { call_store("load", END_LOOKUP_TIMEOUT, store.load(&partition)).await.ok()? },
            )
        }))
    }
}

impl<S> Clone for ExactlyOnceStore<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for ExactlyOnceStore<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExactlyOnceStore").finish_non_exhaustive()
    }
}

impl<S: OffsetStore> Consumer<ExactlyOnceStore<S>> {
    /// Calls `handler` for each message, with a transaction of its own, and commits the transaction
    /// that it returns. Set it up, and await it.
    ///
    /// The handler is cloned for each call, with all that it captures.
    pub fn run<H, F>(self, handler: H) -> Run<ExactlyOnceStore<S>>
    where
        H: FnOnce(Message, S::Tx) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<S::Tx, Failure>> + Send + 'static,
    {
        self.run_with(handler)
    }

    /// Like [`run`](Self::run), with one transaction for the next messages of a partition.
    pub fn run_batches<H, F>(self, handler: H) -> Run<ExactlyOnceStore<S>, Vec<Message>>
    where
        H: FnOnce(Vec<Message>, S::Tx) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<S::Tx, Failure>> + Send + 'static,
    {
        self.run_with(handler)
    }

    fn run_with<U: HandlerInput, F>(
        self,
        handler: impl FnOnce(U, S::Tx) -> F + Clone + Send + Sync + 'static,
    ) -> Run<ExactlyOnceStore<S>, U>
    where
        F: Future<Output = Result<S::Tx, Failure>> + Send + 'static,
    {
        let ((dispatcher, ExactlyOnceStore(store)), handler) = (self.into_dispatcher(), erase(handler));
        Run::new(dispatcher, async move |mut setup: RunSetup| {
            let dead_letters = setup.dead_letter_producer().await?;
            let strategy = StoreStrategy { store, consumer: setup.consumer().clone(), dead_letters };
            setup.run(strategy, handler).await
        })
    }
}
