//! Committed offsets with their metadata.

use std::collections::{BTreeMap, BTreeSet};

use super::commit::CommitKind;
use super::control::Control;
use super::settings::StartAt;
use super::state::gap_format;
use crate::collections::SortedMap;
use crate::decode::Position;
use crate::setting::{check_range, require};
use crate::topic::check_name;
use crate::{CommittedOffset, Result, TopicPartition};

/// Kafka's default for `offset.metadata.max.bytes`. Longer metadata would make every commit from acks fail.
const MAX_STANDING_METADATA_BYTES: usize = 4096;

impl CommittedOffset {
    pub(super) fn position(&self) -> Position {
        Position { offset: self.offset, epoch: self.leader_epoch.unwrap_or(-1) }
    }

    fn check(&self) -> Result<()> {
        StartAt::Offset(self.offset).check()?;
        check_range("the leader epoch", self.leader_epoch.unwrap_or(0), 0..=i32::MAX)?;
        check_metadata(&self.metadata, i16::MAX as usize)
    }
}

fn check_metadata(metadata: &str, max_bytes: usize) -> Result<()> {
    check_range("the length of the metadata", metadata.len(), 0..=max_bytes)?;
    require(!metadata.starts_with(gap_format::PREFIX), || {
        (
            format!("metadata that starts with {:?} is ottla's record of gaps", gap_format::PREFIX),
            "start yours otherwise",
        )
    })
}

impl Control {
    /// The group's committed offsets for any partitions, with their metadata, in one request. A partition that
    /// has none is left out. The metadata is the committer's own text, without ottla's record of gaps.
    ///
    /// Cancelling it changes nothing.
    pub async fn committed_offsets(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
        let (offsets, cluster) = (self.require_offsets()?, &self.shared.cluster);
        let asked = Vec::from_iter(BTreeSet::from_iter(partitions.into_iter().map(Into::into)));
        asked.iter().try_for_each(|partition: &TopicPartition| check_name(partition.topic()))?;
        if asked.is_empty() {
            return Ok(BTreeMap::new());
        }
        let attempt = || async { offsets.fetch_by_name(&asked).await?.into_iter().collect() };
        let fetched: Vec<_> = cluster.retry(cluster.request_timeout, attempt).await?;
        let mut committed = BTreeMap::new();
        for (partition, stored) in asked.into_iter().zip(fetched) {
            if let Some(stored) = stored {
                let Position { offset, epoch } = stored.position;
                let metadata = gap_format::split(&stored.metadata).1.to_owned();
                let leader_epoch = (epoch >= 0).then_some(epoch);
                committed.insert(partition, CommittedOffset { offset, leader_epoch, metadata });
            }
        }
        Ok(committed)
    }

    /// Like [`commit_offsets`](Self::commit_offsets), with metadata and a leader epoch for each offset. Other
    /// clients read the metadata as you wrote it. A broker takes up to 4,096 characters by default.
    ///
    /// If this is cancelled, the commit may still be made.
    pub async fn commit_offsets_with_metadata(
        &self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, CommittedOffset)>,
    ) -> Result<()> {
        self.commit_chosen(
            offsets.into_iter().map(|(partition, offset)| (partition.into(), offset)).collect(),
        )
        .await
    }

    /// Like [`commit_offsets_with_metadata`](Self::commit_offsets_with_metadata), for any partitions, as the Java client and
    /// librdkafka allow. Each partition succeeds or fails by itself. Needs
    /// [`commit_manually`](crate::ConsumerBuilder::commit_manually).
    ///
    /// **Nothing checks that this consumer owns them,** so it can overwrite the offsets of another member. A
    /// partition fails with `NotAssigned` only if the consumer owns it now, and loses it while the commit waits.
    ///
    /// If this is cancelled, the commit may still be made.
    ///
    /// No part of the API: it is only for `ottla-rdkafka`.
    #[doc(hidden)]
    pub async fn commit_any_partitions(
        &self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, CommittedOffset)>,
    ) -> Result<BTreeMap<TopicPartition, Result<()>>> {
        let (group, shared) = (self.require_offsets()?, &*self.shared);
        require(shared.settings.commits_manually, || {
            ("commit_any_partitions needs commit_manually", "use commit_offsets_with_metadata")
        })?;
        shared.with(|state| state.check_open())?;
        let offsets =
            BTreeMap::from_iter(offsets.into_iter().map(|(partition, offset)| (partition.into(), offset)));
        for (partition, offset) in &offsets {
            check_name(partition.topic())?;
            offset.check()?;
        }
        if offsets.is_empty() {
            return Ok(BTreeMap::new());
        }
        let owned = shared.with(|state| state.assignments_of(offsets.keys()));
        let attempt = || group.commit_any(shared, &offsets, &owned);
        shared.cluster.retry(shared.cluster.request_timeout, attempt).await
    }

    /// Like [`seek`](Self::seek), with the [leader epoch](crate::Message::leader_epoch) of the record before
    /// `offset`. With that, the consumer notices a log that has been truncated since, and goes back to where the logs
    /// diverge.
    pub fn seek_with_leader_epoch(
        &self,
        partition: impl Into<TopicPartition>,
        offset: i64,
        leader_epoch: Option<i32>,
    ) -> Result<()> {
        check_range("the leader epoch", leader_epoch.unwrap_or(0), 0..=i32::MAX)?;
        self.check_seek(StartAt::Offset(offset))?;
        let (partition, position) =
            (partition.into(), Position { offset, epoch: leader_epoch.unwrap_or(-1) });
        self.shared.with(|state| state.seek_position(&partition, position))
    }

    pub(super) async fn commit_chosen(
        &self,
        offsets: SortedMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        require(!self.shared.commit_mode.is_at_most_once(), || {
            ("an offset of your choice would break Guarantee::AtMostOnce", "use seek instead")
        })?;
        require(!self.shared.commit_mode.is_exactly_once(), || {
            ("an offset of your choice would break exactly once", "leave commits to run")
        })?;
        offsets.values().try_for_each(CommittedOffset::check)?;
        let owned = self.shared.with(|state| state.assignments_of(offsets.keys()));
        self.send_commit(CommitKind::Manual(offsets, owned)).await
    }

    /// Adds up to 4,096 bytes of metadata to a partition's commits that come from acks, from the next one on. It
    /// lasts until you replace it, or the partition goes to another member. Exactly once refuses this.
    ///
    /// Other clients read it as you wrote it, except while acks have left a gap. The commit's metadata then
    /// starts with ottla's record of the gaps and a space.
    pub fn set_commit_metadata(
        &self,
        partition: impl Into<TopicPartition>,
        metadata: impl Into<String>,
    ) -> Result<()> {
        self.require_offsets()?;
        require(!self.shared.settings.commits_manually, || {
            ("under commit_manually no commit comes from acks", "use commit_offsets_with_metadata")
        })?;
        require(!self.shared.commit_mode.is_exactly_once(), || {
            ("exactly once needs the commit's metadata for itself", "keep yours with your output")
        })?;
        let (partition, metadata) = (partition.into(), metadata.into());
        check_metadata(&metadata, MAX_STANDING_METADATA_BYTES)?;
        self.shared.with(|state| state.set_commit_metadata(&partition, metadata))
    }
}
