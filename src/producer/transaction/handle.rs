//! Transactions as their user sees them.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::Gate;
use super::requests::Position;
use super::steward::{Action, Command, Steward, aborted};
use crate::producer::shared::Shared;
use crate::producer::{Delivery, Producer, driver};
use crate::setting::require;
use crate::stats::ProducerStats;
use crate::topic::check_name;
use crate::{Error, Membership, Record, Result, TopicPartition};

/// Writes records, and a group's offsets, all or nothing.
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
    producer: Producer,
    shared: Arc<Shared>,
    gate: Arc<Gate>,
    commands: mpsc::UnboundedSender<Command>,
    turn: Arc<Semaphore>,
}

impl TransactionalProducer {
    pub(in crate::producer) async fn start(shared: Arc<Shared>, gate: Arc<Gate>) -> Result<Self> {
        let steward = Steward::start(shared.clone(), gate.clone()).await;
        let steward = steward
            .map_err(|error| error.context(format_args!("cannot take transactional id {:?}", gate.id)))?;
        let (commands, queue) = mpsc::unbounded_channel();
        let producer = Producer::new(shared.clone());
        // The last transaction must be able to end after the handle is gone.
        let keep_open = producer.clone();
        driver::spawn(shared.clone(), Some(gate.producer()), async move {
            steward.run(queue).await;
            drop(keep_open);
        });
        Ok(Self { producer, shared, gate, commands, turn: Arc::new(Semaphore::new(1)) })
    }

    /// Starts a transaction, once the one before it has ended for certain.
    ///
    /// Its [timeout](crate::ProducerBuilder::transaction_timeout) runs from its first record or
    /// offset. If this is cancelled, none has begun.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.in_turn(Action::Begin).await?;
        Ok(Transaction { owner: self, has_ended: false })
    }

    /// Waits until the last transaction has ended for certain, and stops the producer.
    ///
    /// If this is cancelled, an abort or a commit that is under way goes on in the background.
    pub async fn close(self) -> Result<()> {
        self.in_turn(Action::Close).await
    }

    /// What it has sent, committed and aborted so far, and how full its buffer is.
    pub fn stats(&self) -> ProducerStats {
        self.shared.stats()
    }

    async fn in_turn(&self, action: Action) -> Result<()> {
        let turn = self.turn.clone().acquire_owned().await.ok();
        self.order(action, turn).await
    }

    /// Queues the command now. It is carried out whether or not the result is awaited.
    fn order(
        &self,
        action: Action,
        turn: Option<OwnedSemaphorePermit>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (reply, outcome) = oneshot::channel();
        let is_commit = matches!(action, Action::Commit);
        let was_queued = self.commands.send(Command { action, reply, _turn: turn }).is_ok();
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
/// Dropped without a [`commit`](Self::commit), it aborts in the background.
#[must_use = "a transaction that is dropped without a commit aborts"]
pub struct Transaction<'a> {
    owner: &'a TransactionalProducer,
    has_ended: bool,
}

impl Transaction<'_> {
    /// Queues a record, as [`Producer::send`] does. Readers of committed data see it after the commit.
    ///
    /// If it is refused here or fails later, the transaction cannot commit, and further sends fail.
    /// If this is cancelled, nothing was queued.
    pub async fn send<'r>(&self, record: impl Borrow<Record<'r>>) -> Result<Delivery> {
        self.check()?;
        self.owner.producer.send(record).await.inspect_err(|error| self.owner.shared.block_commit(error))
    }

    /// Commits these offsets for the member's group if, and when, the transaction commits. Each is
    /// the next offset to read.
    ///
    /// After an error the transaction cannot commit. If the group has moved on without the member,
    /// the error has the group's [`code`](Error::code) and is not fatal. If this is cancelled, the
    /// offsets may still become part of the transaction.
    pub async fn send_offsets(
        &self,
        member: &Membership,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Result<()> {
        let positions =
            offsets.into_iter().map(|(partition, offset)| (partition.into(), offset, -1)).collect();
        self.send_positions(member, positions).await
    }

    /// Like [`send_offsets`](Self::send_offsets), with the leader epoch of the record before each.
    pub(crate) async fn send_positions(&self, member: &Membership, positions: Vec<Position>) -> Result<()> {
        self.check()?;
        let positions = tidy(positions).inspect_err(|error| self.owner.shared.block_commit(error))?;
        if positions.is_empty() {
            return Ok(());
        }
        self.owner.in_turn(Action::SendOffsets(member.clone(), positions)).await
    }

    /// Waits until every record is stored, and commits.
    ///
    /// After an error the transaction is aborted, unless the error says that it
    /// [may be written](Error::may_be_written): then it is either committed or aborted as a whole by
    /// the time that the next [`begin`](TransactionalProducer::begin) succeeds. If this is cancelled,
    /// the commit goes on in the background.
    pub async fn commit(mut self) -> Result<()> {
        self.has_ended = true;
        self.owner.order(Action::Commit, None).await
    }

    /// Drops the records that have not left, waits for those in flight, and aborts.
    ///
    /// Even after an error the transaction never commits. If this is cancelled, the abort goes on in
    /// the background.
    pub async fn abort(mut self) -> Result<()> {
        self.start_abort().await
    }

    fn start_abort(&mut self) -> impl Future<Output = Result<()>> + use<> {
        self.has_ended = true;
        self.owner.shared.block_commit(&aborted());
        self.owner.order(Action::Abort, None)
    }

    fn check(&self) -> Result<()> {
        let blocked = |error: Error| error.with_known_outcome().context("the transaction has failed");
        self.owner.gate.check().map_err(blocked)
    }
}

/// Checks the positions and sorts them. The last one for a partition counts.
fn tidy(positions: Vec<Position>) -> Result<Vec<Position>> {
    let mut last = BTreeMap::new();
    for (partition, offset, leader_epoch) in positions {
        check_name(partition.topic())?;
        require(offset >= 0, || {
            format!("the offset for {partition} is {offset}; give the next one to read")
        })?;
        last.insert(partition, (offset, leader_epoch));
    }
    Ok(last.into_iter().map(|(partition, (offset, epoch))| (partition, offset, epoch)).collect())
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
        f.debug_struct("TransactionalProducer").field("id", &self.gate.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("id", &self.owner.gate.id).finish_non_exhaustive()
    }
}
