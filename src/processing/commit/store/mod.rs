//! Exactly once from Kafka to the user's store, which keeps each offset with the output.

mod stored;
mod strategy;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::stored::StoredOffset;
use self::strategy::StoreStrategy;
use crate::consumer::{CommitMode, LoadStoredOffset, Sealed};
use crate::processing::Failure;
use crate::processing::handler::{Handler, HandlerInput, StateHandler, erase, erase_with_state};
use crate::processing::run::Run;
use crate::processing::settings::Concurrency;
use crate::processing::setup::RunSetup;
use crate::{AnyGuarantee, BoxError, Consumer, Guarantee, MessageType, Result, TopicPartition};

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

    /// Like [`commit`](Self::commit), for several partitions in one atomic step. If any of their stored offsets
    /// is not the expected one, it stores nothing. Only [`Run::across_partitions`] needs it.
    async fn commit_all(&self, tx: Self::Tx, at: &[Checkpoint]) -> Result<Commit, BoxError> {
        let _ = (tx, at);
        Err(NoCommitAll.into())
    }

    /// The [`Checkpoint::topic_id`] that was stored with the partition's offset, or `None` if there is none.
    ///
    /// It shows that a topic has been deleted and created again, so that its new records are not skipped. If you
    /// implement it, a commit must also check `at.expected_topic_id` and store `at.topic_id`, in its atomic step.
    async fn load_topic_id(&self, partition: &TopicPartition) -> Result<Option<String>, BoxError> {
        let _ = partition;
        Err(NoTopicIds.into())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("this store does not implement OffsetStore::load_topic_id")]
struct NoTopicIds;

#[derive(Debug, thiserror::Error)]
#[error("across_partitions needs OffsetStore::commit_all")]
struct NoCommitAll;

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

    async fn commit_all(&self, tx: Self::Tx, at: &[Checkpoint]) -> Result<Commit, BoxError> {
        (**self).commit_all(tx, at).await
    }

    async fn load_topic_id(&self, partition: &TopicPartition) -> Result<Option<String>, BoxError> {
        (**self).load_topic_id(partition).await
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
    /// The topic id that the store should hold now. `None` unless it implements [`OffsetStore::load_topic_id`].
    pub expected_topic_id: Option<String>,
    /// The id of the topic that `next` belongs to, as the 22 characters that Kafka's tools print. `None` unless the
    /// store implements [`OffsetStore::load_topic_id`], and before Kafka 2.8.
    pub topic_id: Option<String>,
}

impl Checkpoint {
    /// For testing a store.
    pub fn new(partition: impl Into<TopicPartition>, expected: Option<i64>, next: i64) -> Self {
        Self { partition: partition.into(), expected, next, expected_topic_id: None, topic_id: None }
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
pub struct ExactlyOnceStore<S> {
    store: Arc<S>,
    starts_from_group: bool,
}

impl<S> ExactlyOnceStore<S> {
    /// Starts a partition for which the store has no offset at the group's committed offset in Kafka, if there is
    /// one. That moves a running group to a store. A store that you have emptied then does not start over.
    #[must_use]
    pub fn start_from_group_offsets(self) -> Self {
        Self { starts_from_group: true, ..self }
    }
}

impl Guarantee {
    /// A handler's writes and the offset of its input go into one transaction of your store. Each
    /// partition starts from the offset that the store holds. Kafka gets a copy, for lag monitors.
    ///
    /// A store has one offset for each partition, so keys cannot run side by side:
    ///
    /// ```compile_fail,E0599
    /// # use ottla::{Consumer, ExactlyOnceStore, OffsetStore};
    /// async fn work(consumer: Consumer<ExactlyOnceStore<impl OffsetStore>>) -> ottla::Result<()> {
    ///     consumer.run(async |_, tx| Ok(tx)).per_key(8).await
    /// }
    /// ```
    pub fn exactly_once_store<S: OffsetStore>(store: S) -> ExactlyOnceStore<S> {
        ExactlyOnceStore { store: Arc::new(store), starts_from_group: false }
    }
}

impl<S: OffsetStore> AnyGuarantee for ExactlyOnceStore<S> {}

impl<S: OffsetStore> Sealed for ExactlyOnceStore<S> {
    fn commit_mode(&self) -> CommitMode {
        CommitMode::InStore
    }

    fn load_stored_offset(&self) -> Option<LoadStoredOffset> {
        let store = self.store.clone();
        Some(Arc::new(move |partition, topic_id| {
            let store = store.clone();
            Box::pin(async move {
                StoredOffset::load(&*store, &partition, topic_id, END_LOOKUP_TIMEOUT)
                    .await
                    .ok()?
                    .offset_to_read()
            })
        }))
    }
}

impl<S> Clone for ExactlyOnceStore<S> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), starts_from_group: self.starts_from_group }
    }
}

impl<S> fmt::Debug for ExactlyOnceStore<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExactlyOnceStore").finish_non_exhaustive()
    }
}

impl<S: OffsetStore, M: MessageType> Consumer<ExactlyOnceStore<S>, M> {
    /// Calls `handler` for each message, with a transaction of its own, and commits the transaction
    /// that it returns. Set it up, and await it.
    ///
    /// The handler is cloned for each call, with all that it captures.
    pub fn run<H, F>(self, handler: H) -> Run<ExactlyOnceStore<S>, M>
    where
        H: FnOnce(M, S::Tx) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<S::Tx, Failure>> + Send + 'static,
    {
        self.start_run(erase(handler))
    }

    /// Like [`run`](Self::run), with one transaction for the next messages of a partition.
    pub fn run_batches<H, F>(self, handler: H) -> Run<ExactlyOnceStore<S>, Vec<M>>
    where
        H: FnOnce(Vec<M>, S::Tx) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<S::Tx, Failure>> + Send + 'static,
    {
        self.start_run(erase(handler))
    }

    /// Like [`run`](Self::run), with shared state and any error type, as in [`Consumer::run_with`].
    pub fn run_with<T, H, E>(self, state: impl Into<Arc<T>>, handler: H) -> Run<ExactlyOnceStore<S>, M>
    where
        T: Send + Sync + 'static,
        H: AsyncFn(&T, M, S::Tx) -> Result<S::Tx, E>
            + for<'a> StateHandler<'a, T, (M, S::Tx), Result<S::Tx, E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), handler, |message, tx| (message, tx)))
    }

    /// Like [`run_batches`](Self::run_batches), with shared state and any error type.
    pub fn run_batches_with<T, H, E>(
        self,
        state: impl Into<Arc<T>>,
        handler: H,
    ) -> Run<ExactlyOnceStore<S>, Vec<M>>
    where
        T: Send + Sync + 'static,
        H: AsyncFn(&T, Vec<M>, S::Tx) -> Result<S::Tx, E>
            + for<'a> StateHandler<'a, T, (Vec<M>, S::Tx), Result<S::Tx, E>>,
        E: Into<Failure>,
    {
        self.start_run(erase_with_state(state.into(), handler, |messages, tx| (messages, tx)))
    }

    fn start_run<U: HandlerInput>(self, handler: Handler<S::Tx>) -> Run<ExactlyOnceStore<S>, U> {
        let (dispatcher, ExactlyOnceStore { store, starts_from_group }) = self.into_dispatcher();
        Run::new(dispatcher, async move |mut setup: RunSetup| {
            let dead_letters = setup.producer_for_failed().await?;
            let strategy =
                StoreStrategy { store, starts_from_group, consumer: setup.consumer().clone(), dead_letters };
            setup.run(strategy, handler).await
        })
    }
}

impl<S, M> Run<ExactlyOnceStore<S>, Vec<M>> {
    /// Runs one handler at a time, for batches of any partitions, each batch in one transaction. That saves
    /// transactions where many partitions have few messages. The store must implement [`OffsetStore::commit_all`].
    pub fn across_partitions(self) -> Self {
        self.with_settings(|settings| {
            settings.concurrency = Concurrency::OneAtATime;
            settings.is_across_partitions = true;
        })
    }
}
