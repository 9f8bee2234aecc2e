//! Pauses, seeks and commits from any task.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tokio::time::timeout;

use super::commit::{CommitKind, GroupOffsets};
use super::settings::StartAt;
use super::shared::Shared;
use super::subscription;
use crate::setting::require;
use crate::stats::ConsumerStats;
use crate::wire::messages::LATEST_TIMESTAMP;
use crate::{Error, ErrorKind, Result, TopicPartition};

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
        self.shared.with(|state| state.assignment()).into_iter().collect()
    }

    /// Whether the consumer has joined its group and is still in it. That tells an idle member from
    /// one that has yet to join, as neither owns anything.
    pub fn is_member(&self) -> bool {
        self.shared.with(|state| state.is_member() && !state.has_stopped())
    }

    /// What the consumer has read so far, and where each partition stands. It asks no broker.
    pub fn stats(&self) -> ConsumerStats {
        self.shared.stats()
    }

    /// Stops delivering a partition's messages, until it is resumed or goes to another member.
    pub fn pause(&self, partition: impl Into<TopicPartition>) -> Result<()> {
        self.set_paused(&partition.into(), true)
    }

    /// Undoes a pause. On a partition that waits at an unreadable batch, it tries that batch again.
    pub fn resume(&self, partition: impl Into<TopicPartition>) -> Result<()> {
        self.set_paused(&partition.into(), false)
    }

    fn set_paused(&self, partition: &TopicPartition, paused: bool) -> Result<()> {
        self.shared.with(|state| state.set_paused(partition, paused))
    }

    /// Makes the next message of a partition the one at `to`. The next commit follows, backwards
    /// too, and messages from before the seek need no ack. Exactly once refuses this.
    pub fn seek(&self, partition: impl Into<TopicPartition>, to: StartAt) -> Result<()> {
        to.check()?;
        require(!self.shared.commit_mode.is_exactly_once(), || {
            "a seek would break exactly once; stop the consumer, and change the offset where it is kept"
                .to_owned()
        })?;
        let partition = partition.into();
        self.shared.with(|state| state.seek(&partition, to))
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
            "rewind needs commit_manually, as this consumer commits by itself; use seek".to_owned()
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
        let known = self.shared.cluster.runtime.lend_to(async { Ok(timeout(limit, known).await) });
        known.await?.unwrap_or_else(|_| {
            let text = format!(
                "the position of {partition} was not found within {limit:?}; check that it has a leader"
            );
            Err(Error::new(ErrorKind::Timeout, text))
        })
    }

    /// How many offsets lie between the position and the end, as the leader gives it now.
    ///
    /// Cancelling it changes nothing.
    pub async fn lag(&self, partition: impl Into<TopicPartition>) -> Result<u64> {
        let partition = partition.into();
        self.shared.with(|state| state.require(&partition).map(drop))?;
        let asked = BTreeMap::from([(partition.clone(), LATEST_TIMESTAMP)]);
        let ends = self.shared.cluster.list_offsets(&asked, self.shared.settings.isolation).await?;
        let end = ends.get(&partition).copied().unwrap_or_default();
        Ok(end.saturating_sub(self.position(partition).await?).max(0) as u64)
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
            "under commit_manually no ack says what is done; use commit_offsets".to_owned()
        })?;
        let cluster = &self.shared.cluster;
        let sought = cluster.runtime.lend_to(self.shared.wait_for_seeks(cluster.request_timeout)).await;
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
        require(!self.shared.commit_mode.is_at_most_once(), || {
            "an offset of your choice would break Guarantee::AtMostOnce; use seek instead".to_owned()
        })?;
        require(!self.shared.commit_mode.is_exactly_once(), || {
            "an offset of your choice would break exactly once; leave commits to run".to_owned()
        })?;
        let offsets: BTreeMap<_, _> =
            offsets.into_iter().map(|(partition, offset)| (partition.into(), offset)).collect();
        offsets.values().try_for_each(|offset| StartAt::Offset(*offset).check())?;
        self.send_commit(CommitKind::Manual(offsets)).await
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
        let subscribes = self.shared.topics.lock().manual_assignment.is_none();
        require(subscribes, || {
            "this consumer was built with assign; build one with subscribe instead".to_owned()
        })?;
        subscription::subscribe(&self.shared, subscription::parse(names, pattern)?).await
    }

    async fn send_commit(&self, kind: CommitKind) -> Result<()> {
        self.shared.with(|state| state.check_open())?;
        self.shared.cluster.runtime.lend_to(self.require_offsets()?.commit(kind)).await
    }

    pub(super) fn require_offsets(&self) -> Result<&GroupOffsets> {
        self.offsets.as_deref().ok_or_else(|| {
            Error::invalid("this consumer has no group to keep offsets in; start from client.consumer(group)")
        })
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("group", &self.shared.settings.group).finish_non_exhaustive()
    }
}
