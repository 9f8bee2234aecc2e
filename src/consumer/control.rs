//! Pauses, seeks and commits from any task.

use std::fmt;
use std::sync::Arc;

use tokio::time::timeout;

use super::commit::{CommitKind, GroupOffsets};
use super::settings::StartAt;
use super::shared::Shared;
use super::{health, subscription};
use crate::setting::require;
use crate::stats::{ConsumerStats, Health};
use crate::{CommittedOffset, Error, ErrorKind, Membership, Result, TopicPartition};

/// Pauses, seeks and commits for a [`Consumer`](crate::Consumer). Cheap to clone and to share.
///
/// A partition is a [`TopicPartition`], or a pair such as `("logs", 0)`. Naming one that the
/// consumer does not own fails with [`ErrorKind::NotAssigned`].
#[derive(Clone)]
pub struct Control {
    pub(super) shared: Arc<Shared>,
    /// `None` without a group.
    pub(super) offsets: Option<Arc<GroupOffsets>>,
}

impl Control {
    /// The partitions that the consumer owns now, in order. During an eager rebalance there are none,
    /// and one that comes straight back keeps its position.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.shared.with(|state| {
            // A partition that `assign` has left out is not listed, although its last commit may be yet to come.
            let topics = self.shared.topics.lock();
            let is_wanted = |name: &TopicPartition| {
                topics.manual_assignment.as_ref().is_none_or(|all| all.contains(name))
            };
            state.assignment().into_iter().filter(is_wanted).collect()
        })
    }

    /// Whether the consumer has joined its group and is still in it. That tells an idle member from
    /// one that has yet to join, as neither owns anything.
    pub fn is_member(&self) -> bool {
        self.shared.with(|state| state.is_member() && !state.has_stopped())
    }

    /// Who the consumer is in its group now, for [`Transaction::send_offsets`](crate::Transaction::send_offsets).
    /// It fails without [`commit_manually`](crate::ConsumerBuilder::commit_manually), and until the consumer has
    /// joined, or with `assign` has started.
    ///
    /// Use it with the [streams](crate::Consumer::split) of partitions. Take it before you receive a transaction's
    /// first message, so that the group refuses the offsets if their partitions move after that.
    pub fn membership(&self) -> Result<Membership> {
        let membership = self.shared.with(|state| state.membership());
        membership.filter(|_| self.shared.settings.commits_manually).ok_or_else(|| {
            Error::invalid("there is no membership to commit with").with_remedy(
                "build the consumer with a group and commit_manually, and wait until it has joined",
            )
        })
    }

    /// What the consumer has read so far, and where each partition stands. It asks no broker.
    #[inline]
    pub fn stats(&self) -> ConsumerStats {
        self.shared.stats()
    }

    /// Whether the consumer is ready and live, for a probe. It asks no broker.
    pub fn health(&self) -> Health {
        health::check(&self.shared)
    }

    /// Pauses every partition, and those that later rebalances assign. The consumer stays in its group.
    /// [`resume`](Self::resume) still resumes single partitions.
    pub fn pause_all(&self) {
        self.shared.with(|state| state.set_all_paused(true));
    }

    /// Resumes every partition, however it was paused.
    pub fn resume_all(&self) {
        self.shared.with(|state| state.set_all_paused(false));
    }

    /// Whether [`pause_all`](Self::pause_all) is in effect.
    pub fn is_all_paused(&self) -> bool {
        self.shared.with(|state| state.is_all_paused())
    }

    /// Stops delivering a partition's messages, until it is resumed or goes to another member.
    pub fn pause(&self, partition: impl Into<TopicPartition>) -> Result<()> {
        self.set_paused(&partition.into(), true)
    }

    /// Undoes a pause. On a partition that waits at an unreadable batch, it tries that batch again.
    pub fn resume(&self, partition: impl Into<TopicPartition>) -> Result<()> {
        self.set_paused(&partition.into(), false)
    }

    /// [Pauses](Self::pause) each of these partitions. If one is not assigned, it pauses none.
    pub fn pause_partitions(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<()> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        self.shared.with(|state| state.set_each_paused(&partitions, true))
    }

    /// [Resumes](Self::resume) each of these partitions. If one is not assigned, it resumes none.
    pub fn resume_partitions(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<()> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        self.shared.with(|state| state.set_each_paused(&partitions, false))
    }

    fn set_paused(&self, partition: &TopicPartition, paused: bool) -> Result<()> {
        self.shared.with(|state| state.set_paused(partition, paused))
    }

    /// Makes the next message of a partition the one at `to`. The next commit follows, backwards
    /// too, and messages from before the seek need no ack. Exactly once refuses this.
    pub fn seek(&self, partition: impl Into<TopicPartition>, to: StartAt) -> Result<()> {
        self.check_seek(to)?;
        let partition = partition.into();
        self.shared.with(|state| state.seek(&partition, to))
    }

    pub(super) fn check_seek(&self, to: StartAt) -> Result<()> {
        to.check()?;
        require(!self.shared.commit_mode.is_exactly_once(), || {
            ("a seek would break exactly once", "stop the consumer, and change the offset where it is kept")
        })
    }

    /// Takes every partition back to the group's committed offset. Unlike seeks over the
    /// [`assignment`](Self::assignment), that covers those which a rebalance is about to give back.
    /// Needs [`commit_manually`](crate::ConsumerBuilder::commit_manually).
    ///
    /// After a failed transaction, call [`begin`](crate::TransactionalProducer::begin) first. That
    /// ends the transaction, and until then the coordinator withholds its offsets.
    pub fn rewind(&self) -> Result<()> {
        self.require_offsets()?;
        require(self.shared.settings.commits_manually, || {
            ("rewind needs commit_manually, as this consumer commits by itself", "use seek")
        })?;
        self.shared.with(|state| state.rewind_all_to_committed())
    }

    /// The offset that reading goes on from. Waits if that is still being looked up.
    ///
    /// Cancelling it changes nothing.
    pub async fn position(&self, partition: impl Into<TopicPartition>) -> Result<i64> {
        let (partition, limit) = (partition.into(), self.shared.cluster.request_timeout);
        let known =
            self.shared.wait_for(|state| state.require(&partition).map(|found| found.position()).transpose());
        let known = self.shared.cluster.runtime.run_in_context(async { Ok(timeout(limit, known).await) });
        known.await?.unwrap_or_else(|_| {
            let text = format!("the position of {partition} was not found within {limit:?}");
            Err(Error::new(ErrorKind::Timeout, text).with_remedy("check that it has a leader"))
        })
    }

    /// How many offsets lie between the position and the end, as the leader gives it now. Under
    /// [`run`](crate::Consumer::run), the messages that are not done yet count too.
    ///
    /// Cancelling it changes nothing.
    pub async fn lag(&self, partition: impl Into<TopicPartition>) -> Result<u64> {
        Ok(self.lags([partition.into()]).await?.into_values().sum())
    }

    /// The group's committed offset for any partition, as the coordinator gives it now.
    ///
    /// Cancelling it changes nothing.
    pub async fn committed(&self, partition: impl Into<TopicPartition>) -> Result<Option<i64>> {
        let (offsets, cluster) = (self.require_offsets()?, &self.shared.cluster);
        let asked = [partition.into()];
        let attempt = || async { offsets.fetch_by_name(&asked).await?.remove(0) };
        Ok(cluster.retry(cluster.request_timeout, attempt).await?.map(|committed| committed.position.offset))
    }

    /// Commits all that has been acked, without waiting for the interval.
    ///
    /// If this is cancelled, the commit may still be made.
    pub async fn commit(&self) -> Result<()> {
        require(!self.shared.settings.commits_manually, || {
            ("under commit_manually no ack says what is done", "use commit_offsets")
        })?;
        let cluster = &self.shared.cluster;
        let sought =
            cluster.runtime.run_in_context(self.shared.wait_for_seeks(cluster.request_timeout)).await;
        self.send_commit(CommitKind::Acked).await.and(sought)
    }

    /// Commits offsets of your choice, each being the next to read. Reading is not moved, and an
    /// offset stands until acks pass it. At most once and exactly once refuse this.
    ///
    /// If this is cancelled, the commit may still be made.
    pub async fn commit_offsets(
        &self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Result<()> {
        let offsets =
            offsets.into_iter().map(|(partition, offset)| (partition.into(), CommittedOffset::new(offset)));
        self.commit_chosen(offsets.collect()).await
    }

    /// Reads these topics in place of the present subscription. The group rebalances in the background.
    ///
    /// If this is cancelled, either subscription may be in force.
    pub async fn subscribe(&self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let names: Vec<_> = topics.into_iter().map(|topic| topic.as_ref().to_owned()).collect();
        self.resubscribe(&names, None).await
    }

    /// Reads the topics that match, in place of the present subscription. See
    /// [`ConsumerBuilder::subscribe_pattern`](crate::ConsumerBuilder::subscribe_pattern).
    ///
    /// If this is cancelled, either subscription may be in force.
    pub async fn subscribe_pattern(&self, pattern: &str) -> Result<()> {
        self.resubscribe(&[], Some(pattern)).await
    }

    async fn resubscribe(&self, names: &[String], pattern: Option<&str>) -> Result<()> {
        self.shared.with(|state| state.check_open())?;
        self.shared.require_started().await?;
        let subscribes = self.shared.topics.lock().manual_assignment.is_none();
        require(subscribes, || ("this consumer was built with assign", "build one with subscribe instead"))?;
        let _lock = self.shared.subscription_lock.lock().await;
        subscription::subscribe(&self.shared, subscription::parse(names, pattern)?).await
    }

    pub(super) async fn send_commit(&self, kind: CommitKind) -> Result<()> {
        self.shared.with(|state| state.check_open())?;
        self.shared.cluster.runtime.run_in_context(self.require_offsets()?.commit(kind)).await
    }

    pub(super) fn require_offsets(&self) -> Result<&GroupOffsets> {
        self.offsets.as_deref().ok_or_else(|| {
            Error::invalid("this consumer has no group to keep offsets in")
                .with_remedy("start from client.consumer(group)")
        })
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("group", &self.shared.settings.group).finish_non_exhaustive()
    }
}
