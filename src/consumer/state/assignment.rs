//! Which partitions the consumer owns, and who it is in its group.

use std::collections::BTreeSet;

use super::{Partition, Phase, State};
use crate::consumer::settings::CommitMode;
use crate::{Membership, TopicPartition};

#[derive(Default)]
pub(super) struct GroupStatus {
    /// Whether the group counts us as a member, with or without partitions.
    is_member: bool,
    /// The member id and generation under which we own our partitions.
    membership: Option<Membership>,
    /// Set from JoinGroup until the new generation's assignment has been applied.
    is_between_generations: bool,
    /// Set from `unsubscribe` until the next `subscribe`.
    is_unsubscribed: bool,
    /// Set from `unsubscribe` until we have left the group, or the user subscribes again.
    is_leaving: bool,
}

impl State {
    /// The partitions that are ours and not yet released.
    pub(crate) fn assignment(&self) -> BTreeSet<TopicPartition> {
        self.names_where(|partition| partition.phase != Phase::Released)
    }

    /// The partitions whose revocation has begun, and that have not been removed yet.
    pub(crate) fn revoking(&self) -> BTreeSet<TopicPartition> {
        self.names_where(|partition| matches!(partition.phase, Phase::Revoking | Phase::Released))
    }

    /// Adds a partition in [`Phase::Assigning`]. A released one comes back with its position and its buffer.
    pub(crate) fn add(&mut self, name: &TopicPartition) {
        if let Some(partition) = self.find(name) {
            // A revocation that has timed out can leave messages in the queue of a transaction's writer, which gives
            // them back later. Reading on from the position would put later messages before them.
            if self.commit_mode == CommitMode::InTransactions
                && let Some(first) = partition.offsets.unacked.first()
            {
                self.rewind(partition.slot(), first.start);
            }
            return self.set_phase([name], Phase::Assigning);
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.table.push(None);
            self.table.len() - 1
        });
        let end = if self.until_end { self.bounds.end(name) } else { i64::MAX };
        let mut partition = Partition::new(name.clone(), slot, self.next_serial(), end);
        partition.is_paused = self.is_all_paused;
        partition.is_of_deleted_topic = self.topic_ids.is_assigned_under_old_id(name.topic());
        if !self.commit_mode.has_group() {
            partition.start_at(self.bounds.start(name), false);
        }
        self.table[slot] = Some(partition);
        self.slots.insert(name.clone(), slot);
        self.wake_all();
    }

    /// Starts to deliver these partitions' messages.
    pub(crate) fn activate<'a>(&mut self, names: impl IntoIterator<Item = &'a TopicPartition>) {
        self.set_phase(names, Phase::Active);
    }

    /// Stops delivering these partitions' messages. They can still be acked and committed.
    pub(crate) fn begin_revoke(&mut self, names: &BTreeSet<TopicPartition>) {
        self.set_phase(names, Phase::Revoking);
    }

    /// Ends a revocation, after its last commit.
    pub(crate) fn finish_revoke(&mut self, names: &BTreeSet<TopicPartition>, was_committed: bool) {
        // A transaction may be about to send offsets for these partitions. If they come straight back, the
        // group would accept those offsets, although the messages are by then being read again.
        if (!was_committed || self.commit_mode == CommitMode::Manual)
            && let Some(membership) = &mut self.group.membership
        {
            std::mem::take(&mut membership.partitions_lost).set();
        }
        self.set_phase(names, Phase::Released);
    }

    /// Removes the released partitions, except those that the new assignment gives back.
    pub(crate) fn remove_released(&mut self, returning: &BTreeSet<TopicPartition>) {
        self.remove(&self.names_where(|partition| {
            partition.phase == Phase::Released && !returning.contains(&partition.name)
        }));
    }

    /// Removes partitions that another member may own by now.
    pub(crate) fn lose(&mut self, names: &BTreeSet<TopicPartition>) {
        if !names.is_empty()
            && let Some(membership) = &self.group.membership
        {
            membership.partitions_lost.set();
        }
        self.remove(names);
    }

    pub(crate) fn remove(&mut self, names: &BTreeSet<TopicPartition>) {
        for name in names {
            let Some(slot) = self.slots.remove(name) else { continue };
            if let Some(partition) = self.table[slot].take() {
                self.at_risk_count -= partition.offsets.at_risk_count();
                self.decoded_bytes -= partition.buffer.decoded_bytes();
                if partition.unacked_count() > 0 {
                    self.readers.cancel_version += 1;
                }
                if self.readers.options.can_cancel {
                    // Its messages may never be acked now, so only the commits can show that the end is reached.
                    self.is_finished = false;
                }
            }
            self.free_slots.push(slot);
        }
        self.ready.retain(|slot| self.table[*slot].is_some());
        self.wake_all();
    }

    fn set_phase<'a>(&mut self, names: impl IntoIterator<Item = &'a TopicPartition>, phase: Phase) {
        for name in names {
            if let Some(&slot) = self.slots.get(name) {
                self.update(slot, |partition| partition.phase = phase);
            }
        }
        self.wake_all();
    }

    pub(crate) fn is_member(&self) -> bool {
        self.group.is_member
    }

    pub(crate) fn set_member(&mut self, is_member: bool) {
        self.wake.watchers |= std::mem::replace(&mut self.group.is_member, is_member) != is_member;
    }

    pub(crate) fn set_unsubscribed(&mut self, is_unsubscribed: bool) {
        self.group.is_unsubscribed = is_unsubscribed;
        self.group.is_leaving = is_unsubscribed;
        self.wake.watchers = true;
    }

    pub(crate) fn is_unsubscribed(&self) -> bool {
        self.group.is_unsubscribed
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.group.is_leaving
    }

    pub(crate) fn on_left(&mut self) {
        self.group.is_leaving = false;
        self.wake.watchers = true;
    }

    /// JoinGroup has given us a generation whose assignment we do not know yet.
    pub(crate) fn begin_generation(&mut self) {
        self.group.is_between_generations = true;
    }

    /// From now on we own our partitions under this member id and generation.
    pub(crate) fn set_membership(&mut self, mut membership: Membership) {
        self.wake.watchers |= std::mem::take(&mut self.group.is_between_generations);
        // The flag carries over, so that a later loss also invalidates the memberships given out earlier.
        if let Some(old) = self.group.membership.take()
            && !old.partitions_lost.is_set()
        {
            membership.partitions_lost = old.partitions_lost;
        }
        self.group.membership = Some(membership);
    }

    /// Who we are in the group, with the ids of the topics that our offsets belong to.
    pub(crate) fn membership(&self) -> Option<Membership> {
        Some(Membership { topic_ids: self.topic_ids.current.clone(), ..self.group.membership.clone()? })
    }

    /// Like [`membership`](Self::membership), but `None` while the coordinator would refuse its generation.
    pub(crate) fn current_membership(&self) -> Option<Membership> {
        self.membership().filter(|_| !self.group.is_between_generations)
    }
}
