//! What to commit, and what the coordinator has confirmed.

use std::time::Duration;

use tokio::time::Instant;

use super::offsets::PartitionOffsets;
use super::{AssignmentId, FetchPosition, Partition, Phase, State, gap_format, not_assigned};
use crate::collections::SortedMap;
use crate::decode::Position;
use crate::topic::TopicId;
use crate::{CommittedOffset, Error, ErrorKind, Result, TopicPartition};

/// Partitions that were ours when the user asked for a commit. That commit can wait or be retried for so long that
/// we lose one of them and join again. The coordinator would then accept it, over the offset of another member.
pub(crate) type Assignments = SortedMap<TopicPartition, AssignmentId>;

/// One partition in one commit.
pub(crate) struct CommitEntry {
    pub(crate) name: TopicPartition,
    pub(crate) topic_id: TopicId,
    pub(crate) position: Position,
    pub(crate) metadata: String,
    /// Whether some done offsets did not fit into the metadata.
    pub(crate) omits_done_offsets: bool,
    pub(crate) assignment: AssignmentId,
}

impl CommitEntry {
    pub(crate) fn has_gaps(&self) -> bool {
        !gap_format::split(&self.metadata).0.is_empty()
    }
}

impl State {
    /// The next commit carries it, even if the offset has not moved.
    pub(crate) fn set_commit_metadata(&mut self, name: &TopicPartition, metadata: String) -> Result<()> {
        self.update(self.require(name)?.slot(), |partition| {
            partition.offsets.has_new_metadata |= partition.commit_metadata != metadata;
            partition.commit_metadata = metadata;
        });
        Ok(())
    }
    /// Has the committer commit now, without waiting for its interval.
    pub(crate) fn request_commit(&mut self) {
        self.wake.committer = true;
    }

    /// Whether a partition has moved since its last commit, if only past transaction markers.
    pub(crate) fn has_uncommitted(&self) -> bool {
        self.partitions().any(|partition| partition.can_commit() && self.needs_commit(partition))
    }

    fn needs_commit(&self, partition: &Partition) -> bool {
        self.commit_mode.is_automatic() && partition.offsets.needs_commit(self.commit_mode.is_at_most_once())
    }

    /// A partition that is being revoked, and whose last commit cannot be made because its topic is missing.
    pub(crate) fn first_revoking_with_missing_topic(&self) -> Option<&TopicPartition> {
        let mut revoking = self.partitions().filter(|partition| partition.phase == Phase::Revoking);
        revoking
            .find(|partition| partition.is_topic_missing && self.needs_commit(partition))
            .map(Partition::name)
    }

    /// The offsets that the commit mode allows by now. Pass each to [`on_committed`](Self::on_committed) once
    /// the coordinator has stored it.
    pub(crate) fn begin_commit(&mut self) -> Vec<CommitEntry> {
        let mut entries = Vec::new();
        if !self.commit_mode.is_automatic() {
            return entries;
        }
        let is_at_most_once = self.commit_mode.is_at_most_once();
        let slots =
            Vec::from_iter(self.partitions().filter(|partition| partition.can_commit()).map(Partition::slot));
        for slot in slots {
            if let Some(position) =
                self.update(slot, |partition| partition.offsets.begin_commit(is_at_most_once)).flatten()
                && let Some(partition) = self.get(slot)
                && let Some(mut entry) = self.commit_entry(partition, position)
            {
                self.add_metadata(partition, &mut entry);
                entries.push(entry);
            }
        }
        entries
    }

    /// Leaves out the partitions that are not ours.
    pub(crate) fn assignments_of<'a>(&self, names: impl Iterator<Item = &'a TopicPartition>) -> Assignments {
        names.filter_map(|name| Some((name.clone(), self.find(name)?.assignment_id))).collect()
    }

    /// Fails if the partition is among `owned`, and has been taken from us since, even if it has come back.
    pub(crate) fn check_not_taken(&self, owned: &Assignments, name: &TopicPartition) -> Result<()> {
        if owned.get(name).is_none_or(|assignment| self.get_assigned(*assignment).is_some()) {
            return Ok(());
        }
        let text = format!("cannot commit {name}: it was taken from this consumer while the commit waited");
        Err(Error::new(ErrorKind::NotAssigned, text).in_partition(name))
    }

    /// For the offsets that the user names. It fails unless all of them can be committed.
    pub(crate) fn begin_manual_commit(
        &self,
        offsets: &SortedMap<TopicPartition, CommittedOffset>,
        owned: &Assignments,
    ) -> Result<Vec<CommitEntry>> {
        let mut entries = Vec::new();
        for (name, offset) in offsets {
            self.check_not_taken(owned, name)?;
            let partition = self
                .find(name)
                .filter(|partition| partition.can_commit() && owned.contains_key(name))
                .ok_or_else(|| not_assigned(name))?;
            // The user has seen no offset of the new topic, so this one must be from the deleted topic.
            if partition.has_only_delivered_deleted {
                let text = format!(
                    "cannot commit {name}: its topic was deleted and created again since its last message"
                );
                return Err(Error::new(ErrorKind::UnknownTopic, text).in_partition(name));
            }
            let entry = self.commit_entry(partition, offset.position()).ok_or_else(|| not_assigned(name))?;
            entries.push(CommitEntry { metadata: offset.metadata.clone(), ..entry });
        }
        Ok(entries)
    }

    /// The partitions whose offsets were last committed `age` ago or earlier.
    pub(crate) fn commits_older_than(&self, age: Duration, now: Instant) -> Vec<CommitEntry> {
        let mut entries = Vec::new();
        for partition in self.partitions() {
            if partition.offsets.committed_at.is_none_or(|at| now >= at + age)
                && partition.can_commit()
                && partition.fetch_position != FetchPosition::NeedsCommitted
                && let Some(position) = partition.offsets.position
            {
                entries.extend(self.commit_entry(partition, position));
            }
        }
        entries
    }

    fn commit_entry(&self, partition: &Partition, position: Position) -> Option<CommitEntry> {
        Some(CommitEntry {
            name: partition.name.clone(),
            topic_id: self.topic_id(partition.name.topic())?,
            position,
            metadata: String::new(),
            omits_done_offsets: false,
            assignment: partition.assignment_id,
        })
    }

    fn get_assigned(&self, assignment: AssignmentId) -> Option<&Partition> {
        self.get(assignment.slot).filter(|partition| partition.assignment_id == assignment)
    }

    /// Whether we have owned the partition without a break, and still do.
    pub(crate) fn can_commit(&self, assignment: AssignmentId) -> bool {
        self.get_assigned(assignment).is_some_and(Partition::can_commit)
    }

    pub(crate) fn on_committed(&mut self, entry: &CommitEntry, now: Instant) {
        self.on_metadata_accepted(entry.metadata.len());
        self.update_offsets(entry, |offsets| {
            offsets.confirm_commit(entry.position.offset);
            offsets.committed_at = Some(now);
        });
    }

    pub(crate) fn on_manually_committed(&mut self, entry: &CommitEntry, now: Instant) {
        self.update_offsets(entry, |offsets| {
            offsets.confirm_manual_commit(entry.position.offset);
            offsets.committed_at = Some(now);
        });
    }

    /// Whatever offset the coordinator has for this partition will not expire soon.
    pub(crate) fn on_commit_renewed(&mut self, entry: &CommitEntry, now: Instant) {
        self.update_offsets(entry, |offsets| offsets.committed_at = Some(now));
    }

    /// Has the next commit send this partition's offset, even if it has not moved.
    pub(crate) fn forget_commit(&mut self, entry: &CommitEntry) {
        self.update_offsets(entry, PartitionOffsets::forget_commit);
    }

    /// Reads a partition again from its committed offset, after a transaction has failed.
    pub(crate) fn rewind_to_committed(&mut self, assignment: AssignmentId) {
        if self.get_assigned(assignment).is_some() {
            self.reposition(assignment.slot, Partition::reload_committed);
        }
    }

    /// Does nothing if the partition was removed, or its topic created again, since the entry was made.
    fn update_offsets(&mut self, entry: &CommitEntry, change: impl FnOnce(&mut PartitionOffsets)) {
        let is_same_topic =
            self.topic_id(entry.name.topic()).is_some_and(|id| !id.differs_from(entry.topic_id));
        if is_same_topic && self.get_assigned(entry.assignment).is_some() {
            self.update(entry.assignment.slot, |partition| change(&mut partition.offsets));
        }
    }
}
