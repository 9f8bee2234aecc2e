//! [`TransactionalProducer`] and [`Transaction`], the handles that the user runs transactions through.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::TransactionState;
use super::manager::{QueuedCommand, TransactionCommand, TransactionManager, aborted_error};
use super::requests::OffsetToCommit;
use crate::codec::Encode;
use crate::producer::shared::Shared;
use crate::producer::{Delivery, Producer, Purge};
use crate::setting::{check_range, require};
use crate::stats::ProducerStats;
use crate::topic::check_name;
use crate::{
    CommittedOffset, Deliveries, Error, ErrorKind, IntoRecord, Membership, Record, Result, TopicPartition,
};

/// Writes records, and a consumer group's offsets, in atomic transactions.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
/// # let cluster = ottla::testing::TestCluster::start(1).await?;
/// # let client = cluster.client().await?;
/// # client.admin().create_topic(ottla::NewTopic::new("ledger")).await?;
/// use ottla::Record;
///
/// let mut producer = client.producer().transactional("transfers-1").await?;
/// let transaction = producer.begin().await?;
/// transaction.send(Record::new("ledger").with_key("ada").with_value("-5")).await?;
/// transaction.send(Record::new("ledger").with_key("bob").with_value("+5")).await?;
/// transaction.commit().await?;
/// producer.close().await?;
/// # Ok(()) }
/// ```
///
/// After any error that is not [fatal](Error::is_fatal), call [`begin`](Self::begin) again.
pub struct TransactionalProducer {
    /// Only an open transaction from `begin_owned` has another reference to it.
    handle: Arc<Handle>,
}

/// What a transaction needs of its producer.
struct Handle {
    producer: Producer,
    state: Arc<TransactionState>,
    commands: mpsc::UnboundedSender<QueuedCommand>,
    /// It has one permit, which bounds the queue. A commit or an abort needs none, because it must be queued
    /// without waiting, and each transaction has only one.
    command_permit: Arc<Semaphore>,
}

impl TransactionalProducer {
    /// Also returns the future that runs the transaction manager, for the producer's task to poll.
    pub(in crate::producer) async fn start(
        shared: Arc<Shared>,
        state: Arc<TransactionState>,
    ) -> Result<(Self, impl Future<Output = ()> + Send + 'static)> {
        let manager = TransactionManager::start(shared.clone(), state.clone())
            .await
            .map_err(|error| error.context(format_args!("cannot take transactional id {:?}", state.id)))?;
        let (commands, queue) = mpsc::unbounded_channel();
        let producer = Producer::new(shared);
        // This clone keeps the producer open, so that the last transaction can end after the handle is
        // dropped.
        let keep_open = producer.clone();
        let run_manager = async move {
            manager.run(queue).await;
            drop(keep_open);
        };
        let handle = Handle { producer, state, commands, command_permit: Arc::new(Semaphore::new(1)) };
        Ok((Self { handle: Arc::new(handle) }, run_manager))
    }

    /// Starts a transaction. It first makes sure that the one before has been committed or aborted.
    ///
    /// The transaction's [timeout](crate::ProducerBuilder::transaction_timeout) runs from its first record or
    /// offset. If this call is cancelled, no transaction has begun.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.run_between_transactions(TransactionCommand::Begin).await?;
        Ok(Transaction { owner: Owner::Borrowed(&self.handle), has_ended: false })
    }

    /// Like [`begin`](Self::begin), but the transaction borrows nothing. So it can be kept in a struct beside
    /// its producer, or moved to another task.
    ///
    /// Until it is committed, aborted or dropped, `begin`, `begin_owned` and `close` fail with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput). It can still commit after that, and after the producer
    /// has been dropped.
    pub async fn begin_owned(&mut self) -> Result<Transaction<'static>> {
        self.run_between_transactions(TransactionCommand::Begin).await?;
        Ok(Transaction { owner: Owner::Shared(self.handle.clone()), has_ended: false })
    }

    /// Makes sure that the last transaction has been committed or aborted, and stops the producer.
    ///
    /// If this is cancelled, an abort or a commit that is under way goes on in the background.
    pub async fn close(mut self) -> Result<()> {
        self.run_between_transactions(TransactionCommand::Close).await
    }

    /// Like [`close`](Self::close), but gives up when `timeout` has passed. The coordinator then aborts a
    /// transaction that is still open, at the transaction timeout.
    pub async fn close_within(mut self, timeout: Duration) -> Result<()> {
        self.check_no_open_transaction()?;
        let close = self.handle.run_command(TransactionCommand::Close);
        self.handle.producer.stop_after(timeout, close).await.unwrap_or_else(|| {
            let text =
                format!("the close timeout of {timeout:?} passed before the last transaction had ended");
            Err(Error::new(ErrorKind::Timeout, text))
        })
    }

    /// What it has sent, committed and aborted so far, and how full its buffer is.
    pub fn stats(&self) -> ProducerStats {
        self.handle.producer.stats()
    }

    async fn run_between_transactions(&mut self, command: TransactionCommand) -> Result<()> {
        self.check_no_open_transaction()?;
        self.handle.run_command(command).await
    }

    /// A transaction queues its commit or abort before it drops its reference, so a later command comes after
    /// that.
    fn check_no_open_transaction(&mut self) -> Result<()> {
        require(Arc::get_mut(&mut self.handle).is_some(), || {
            (
                format!("transactional id {:?} has an open transaction", self.handle.state.id),
                "commit or abort it first",
            )
        })
    }
}

impl Handle {
    async fn run_command(&self, command: TransactionCommand) -> Result<()> {
        let permit = self.command_permit.clone().acquire_owned().await.ok();
        self.queue_command(command, permit).await
    }

    /// Queues the command at once. The manager runs it whether or not the returned future is awaited.
    fn queue_command(
        &self,
        command: TransactionCommand,
        permit: Option<OwnedSemaphorePermit>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (reply, outcome) = oneshot::channel();
        let is_commit = matches!(command, TransactionCommand::Commit);
        let was_queued = self.commands.send(QueuedCommand { command, reply, _permit: permit }).is_ok();
        async move {
            outcome.await.unwrap_or_else(|_| {
                let error = Error::closed("producer");
                Err(if is_commit && was_queued { error.with_unknown_commit() } else { error })
            })
        }
    }
}

/// Records and offsets that become visible together, or never.
///
/// If it is dropped without a [`commit`](Self::commit), it aborts in the background.
#[must_use = "a transaction that is dropped without a commit aborts"]
pub struct Transaction<'a> {
    owner: Owner<'a>,
    has_ended: bool,
}

enum Owner<'a> {
    Borrowed(&'a Handle),
    Shared(Arc<Handle>),
}

impl Deref for Owner<'_> {
    type Target = Handle;

    #[inline]
    fn deref(&self) -> &Handle {
        match self {
            Self::Borrowed(handle) => handle,
            Self::Shared(handle) => handle,
        }
    }
}

impl Transaction<'_> {
    /// Queues a record, as [`Producer::send`] does. Readers of committed data see it after the commit.
    ///
    /// If the record is refused here or fails later, the transaction cannot commit, and further sends fail.
    /// If this is cancelled, nothing was queued.
    pub async fn send<'r>(
        &self,
        record: impl IntoRecord<'r, Key = impl Encode, Value = impl Encode>,
    ) -> Result<Delivery> {
        self.check()?;
        self.owner
            .producer
            .send(record)
            .await
            .inspect_err(|error| self.owner.state.set_abortable_error(error))
    }

    /// Queues many records, as [`Producer::send_all`] does. After an error, the transaction cannot commit.
    ///
    /// If this is cancelled, some of the records may be in the transaction.
    pub async fn send_all(&self, records: &[Record<'_>]) -> Result<Deliveries> {
        self.check()?;
        let queued = self.owner.producer.send_all(records).await;
        queued.inspect_err(|error| self.owner.state.set_abortable_error(error))
    }

    /// Like [`send`](Self::send), without waiting, as [`Producer::try_send`] does.
    ///
    /// A record that is refused here does not keep the transaction from committing, so that you can try again. One
    /// that fails later does.
    pub fn try_send<'r>(
        &self,
        record: impl IntoRecord<'r, Key = impl Encode, Value = impl Encode>,
    ) -> Result<Delivery> {
        self.check()?;
        self.owner.producer.try_send(record)
    }

    /// Sends the queued records, and waits until each is stored or has failed. It fails if the transaction can no
    /// longer commit. A commit needs no flush before it.
    ///
    /// If this is cancelled, the records are still sent.
    pub async fn flush(&self) -> Result<()> {
        self.owner.producer.wait_for_queued().await;
        self.check()
    }

    /// Fails the queued records, as [`Producer::purge`] does. If there are any, the transaction cannot commit.
    ///
    /// If this is cancelled, the records may still be failed.
    ///
    /// No part of the API: it is only for `ottla-rdkafka`.
    #[doc(hidden)]
    pub async fn purge(&self, which: Purge) {
        self.owner.producer.purge(which).await;
    }

    /// Adds offsets to the transaction. They are committed for the member's group when the transaction
    /// commits. Each is the next offset to read.
    ///
    /// After an error the transaction cannot commit. If the group has rebalanced or removed the member since,
    /// the error's [`code`](Error::code) is `ILLEGAL_GENERATION` or `UNKNOWN_MEMBER_ID`, and it is not fatal.
    /// If this is cancelled, the offsets may still become part of the transaction.
    pub async fn send_offsets(
        &self,
        member: &Membership,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Result<()> {
        let offsets = offsets
            .into_iter()
            .map(|(partition, offset)| (partition.into(), offset, -1, String::new()))
            .collect();
        self.send_offsets_with_epochs(member, offsets).await
    }

    /// Like [`send_offsets`](Self::send_offsets), with metadata and a leader epoch for each offset.
    ///
    /// If this is cancelled, the offsets may still become part of the transaction.
    pub async fn send_offsets_with_metadata(
        &self,
        member: &Membership,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, CommittedOffset)>,
    ) -> Result<()> {
        let offsets = offsets
            .into_iter()
            .map(|(partition, it)| (partition.into(), it.offset, it.leader_epoch.unwrap_or(-1), it.metadata))
            .collect();
        self.send_offsets_with_epochs(member, offsets).await
    }

    /// Like [`send_offsets`](Self::send_offsets), with the leader epoch of the record before each offset.
    pub(crate) async fn send_offsets_with_epochs(
        &self,
        member: &Membership,
        offsets: Vec<OffsetToCommit>,
    ) -> Result<()> {
        self.check()?;
        let offsets =
            check_and_sort(offsets).inspect_err(|error| self.owner.state.set_abortable_error(error))?;
        if offsets.is_empty() {
            return Ok(());
        }
        self.owner.run_command(TransactionCommand::SendOffsets(member.clone(), offsets)).await
    }

    /// Waits until every record is stored, and commits.
    ///
    /// After an error the transaction is aborted, unless [`may_be_written`](Error::may_be_written) is true.
    /// In that case its outcome is unknown. It has been either committed or aborted, as a whole, by the time
    /// that the next [`begin`](TransactionalProducer::begin) succeeds.
    ///
    /// If this is cancelled, the commit goes on in the background.
    pub async fn commit(mut self) -> Result<()> {
        self.has_ended = true;
        self.owner.queue_command(TransactionCommand::Commit, None).await
    }

    /// Drops the records that have not been sent, waits for those in flight, and aborts.
    ///
    /// Even after an error the transaction never commits. If this is cancelled, the abort goes on in
    /// the background.
    pub async fn abort(mut self) -> Result<()> {
        self.start_abort().await
    }

    fn start_abort(&mut self) -> impl Future<Output = Result<()>> + use<> {
        self.has_ended = true;
        self.owner.state.set_abortable_error(&aborted_error());
        self.owner.queue_command(TransactionCommand::Abort, None)
    }

    fn check(&self) -> Result<()> {
        self.owner
            .state
            .check()
            .map_err(|error| error.with_known_outcome().context("the transaction has failed"))
    }
}

/// If a partition is named twice, its last offset counts.
fn check_and_sort(offsets: Vec<OffsetToCommit>) -> Result<Vec<OffsetToCommit>> {
    let mut last = BTreeMap::new();
    for (partition, offset, leader_epoch, metadata) in offsets {
        check_name(partition.topic())?;
        require(offset >= 0, || {
            (format!("the offset for {partition} is {offset}"), "give the next one to read")
        })?;
        check_range("the length of the metadata", metadata.len(), 0..=i16::MAX as usize)?;
        last.insert(partition, (offset, leader_epoch, metadata));
    }
    Ok(last
        .into_iter()
        .map(|(partition, (offset, epoch, metadata))| (partition, offset, epoch, metadata))
        .collect())
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            drop(self.start_abort());
        }
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionalProducer").field("id", &self.handle.state.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("id", &self.owner.state.id).finish_non_exhaustive()
    }
}
