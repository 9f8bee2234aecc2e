//! A KIP-848 group as its coordinator runs it. Pure: it is told the time and the topics.

mod assignors;
mod classic;
mod describe;
mod heartbeat;
mod member;
mod migration;
#[cfg(test)]
mod tests;
mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

pub(super) use self::heartbeat::Heartbeat;
use self::member::Member;
pub(super) use self::validation::validate_heartbeat;
use crate::ErrorCode;
use crate::wire::Uuid;

const FIRST_COMMIT_VERSION_WITH_MEMBER_EPOCHS: i16 = 9;

/// Topic ids and partition numbers.
pub(super) type Partitions = BTreeSet<(Uuid, u32)>;

/// The broker sets these for all members.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) heartbeat: Duration,
    pub(super) session: Duration,
}

/// All about a topic that an assignment depends on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct TopicShape {
    pub(super) id: Uuid,
    pub(super) partitions: u32,
}

/// Looks a topic up by its name.
pub(super) type FindTopic<'a> = &'a dyn Fn(&str) -> Option<TopicShape>;

#[derive(Default)]
pub(super) struct ConsumerGroup {
    /// Rises whenever the target goes out of date.
    epoch: i32,
    /// The epoch for which the members' targets were computed.
    target_epoch: i32,
    members: BTreeMap<String, Member>,
    /// The subscribed topics that existed at the last heartbeat.
    topics: BTreeMap<String, TopicShape>,
}

impl ConsumerGroup {
    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn member_count(&self) -> usize {
        self.members.len()
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.members.values().map(Member::deadline).min()
    }

    /// Removes the members that fell silent, or were too slow to give up partitions.
    pub(super) fn tick(&mut self, now: Instant) {
        self.remove_members(|_, member| member.deadline() <= now);
    }

    fn remove_members(&mut self, is_gone: impl Fn(&str, &Member) -> bool) {
        let count = self.members.len();
        self.members.retain(|id, member| !is_gone(id, member));
        // A downgrade keeps the epoch, so that the members can still commit under it.
        if !self.has_only_classic_members() {
            self.epoch += (count - self.members.len()) as i32;
        }
    }

    /// The new coordinator starts every timer afresh.
    pub(super) fn change_coordinator(&mut self, now: Instant) {
        for member in self.members.values_mut() {
            member.heard_at = now;
            member.revoking_since = now;
            member.classic.iter_mut().for_each(|classic| classic.cancel_timers());
        }
    }

    /// Unlike in a classic group, a commit does not count as a heartbeat.
    pub(super) fn admit_commit(
        &self,
        member_id: &str,
        epoch: i32,
        version: i16,
        partitions: &Partitions,
    ) -> Result<(), ErrorCode> {
        if epoch < 0 && self.is_empty() {
            return Ok(());
        }
        let speaks_kip_848 = self.members.get(member_id).is_some_and(|member| member.classic.is_none());
        if speaks_kip_848 && version < FIRST_COMMIT_VERSION_WITH_MEMBER_EPOCHS {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        self.admit_offsets(member_id, epoch, partitions)
    }

    /// An earlier epoch will do for partitions that the member has held ever since (KIP-1251).
    pub(super) fn admit_offsets(
        &self,
        member_id: &str,
        epoch: i32,
        partitions: &Partitions,
    ) -> Result<(), ErrorCode> {
        let member = self.members.get(member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let was_held = |partition| member.given_in.get(partition).is_some_and(|given| *given <= epoch);
        let is_valid = epoch == member.epoch || epoch < member.epoch && partitions.iter().all(was_held);
        if is_valid { Ok(()) } else { Err(member.wrong_epoch_code()) }
    }

    /// An outsider, which states neither a member id nor an epoch, may always read the offsets.
    pub(super) fn admit_offset_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        if member_id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member = member_id.and_then(|id| self.members.get(id)).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if member.epoch == epoch { Ok(()) } else { Err(member.wrong_epoch_code()) }
    }
}
