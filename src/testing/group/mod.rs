//! A classic group as its coordinator runs it. Pure: it is told the time, and queues its replies.

mod describe;
mod join;
mod member;
mod migration;
mod rebalance;
mod sync;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

use tokio::time::Instant;

pub(super) use self::describe::CLIENT_HOST;
pub(super) use self::join::Join;
use self::member::Member;
pub(super) use self::member::Terms;
pub(super) use self::migration::{CONSUMER_PROTOCOL_TYPE, MigratingGroup, MigratingMember};
use crate::ErrorCode;
use crate::wire::messages::{JoinGroupResponse, SyncGroupResponse};

/// Pairs a request that may have to wait with its reply.
pub(super) type Ticket = u64;

#[derive(Debug, PartialEq)]
pub(super) enum Reply {
    Joined(JoinGroupResponse),
    Synced(SyncGroupResponse),
    Refused(ErrorCode),
}

/// Who a request says it is from.
#[derive(Clone, Copy)]
pub(super) struct Identity<'a> {
    pub(super) member_id: &'a str,
    pub(super) instance_id: Option<&'a str>,
}

impl<'a> Identity<'a> {
    pub(super) fn new(member_id: &'a str, instance_id: &'a Option<String>) -> Self {
        Self { member_id, instance_id: instance_id.as_deref() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    /// Waiting for every member's JoinGroup.
    PreparingRebalance,
    /// Waiting for the leader's SyncGroup.
    CompletingRebalance,
    Stable,
}

#[derive(Default)]
pub(super) struct ClassicGroup {
    phase: Phase,
    generation: i32,
    protocol_type: Option<String>,
    protocol: Option<String>,
    leader: String,
    members: BTreeMap<String, Member>,
    /// Ids given out with MEMBER_ID_REQUIRED, and when they lapse. A rebalance waits for them.
    pending: BTreeMap<String, Instant>,
    /// When the members that have not joined, or after that not synced, are removed.
    rebalance_deadline: Option<Instant>,
    /// When its last member left.
    emptied_at: Option<Instant>,
    replies: VecDeque<(Ticket, Reply)>,
}

impl ClassicGroup {
    pub(super) fn poll_reply(&mut self) -> Option<(Ticket, Reply)> {
        self.replies.pop_front()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    pub(super) fn was_ever_joined(&self) -> bool {
        self.protocol_type.is_some() || !self.pending.is_empty()
    }

    /// `None` if it has members, or has never had any.
    pub(super) fn empty_since(&self) -> Option<Instant> {
        self.emptied_at.filter(|_| self.is_empty())
    }

    /// During a rebalance it is not known what the members will subscribe to, so all offsets stay.
    pub(super) fn keeps_offsets_of(&self, topic: &str) -> bool {
        match self.phase {
            Phase::Empty => false,
            Phase::Stable => self.subscribes_to(topic).unwrap_or(true),
            Phase::PreparingRebalance | Phase::CompletingRebalance => true,
        }
    }

    pub(super) fn heartbeat(
        &mut self,
        now: Instant,
        who: Identity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.member_of_generation(who, generation)?.heard_at = now;
        self.refuse_during(Phase::PreparingRebalance)
    }

    /// Members may commit while the group prepares to rebalance: it is their last chance.
    pub(super) fn admit_commit(
        &mut self,
        now: Instant,
        who: Identity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        if generation < 0 && self.phase == Phase::Empty {
            return Ok(());
        }
        let is_alive = self.phase != Phase::CompletingRebalance;
        let member = self.member_of_generation(who, generation)?;
        if is_alive {
            member.heard_at = now;
        }
        self.refuse_during(Phase::CompletingRebalance)
    }

    /// A transaction may commit in any phase, and is no sign that the member is alive.
    pub(super) fn admit_transactional_commit(
        &mut self,
        who: Identity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.member_of_generation(who, generation).map(drop)
    }

    pub(super) fn leave(&mut self, now: Instant, who: Identity<'_>) -> Result<(), ErrorCode> {
        if self.pending.remove(who.member_id).is_none() {
            // An operator removes a static member by its instance id alone.
            let id = if who.member_id.is_empty() {
                self.holder_of(who.instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.to_owned()
            } else {
                self.member(who)?;
                who.member_id.to_owned()
            };
            self.remove_members(|member_id, _| member_id == id);
            self.start_rebalance(now);
        }
        self.finish_join_if_ready(now);
        Ok(())
    }

    /// The old coordinator turns away all who wait, and the new one starts every timer afresh.
    pub(super) fn change_coordinator(&mut self, now: Instant) {
        self.pending.clear();
        for member in self.members.values_mut() {
            self.replies.extend(member.turn_away(ErrorCode::NOT_COORDINATOR));
            member.heard_at = now;
        }
        if self.rebalance_deadline.is_some() {
            self.set_rebalance_deadline(now);
        }
        self.finish_join_if_ready(now);
    }

    /// The id of the static member with this instance id.
    fn holder_of(&self, instance_id: Option<&str>) -> Option<&str> {
        instance_id?;
        let holder = self.members.iter().find(|(_, member)| member.instance_id.as_deref() == instance_id);
        holder.map(|(id, _)| id.as_str())
    }

    fn member(&mut self, who: Identity<'_>) -> Result<&mut Member, ErrorCode> {
        if who.instance_id.is_some() {
            let holder = self.holder_of(who.instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            if holder != who.member_id {
                return Err(ErrorCode::FENCED_INSTANCE_ID);
            }
        }
        self.members.get_mut(who.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn member_of_generation(&mut self, who: Identity<'_>, generation: i32) -> Result<&mut Member, ErrorCode> {
        let is_current = generation == self.generation;
        let member = self.member(who)?;
        if is_current { Ok(member) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    fn refuse_during(&self, phase: Phase) -> Result<(), ErrorCode> {
        if self.phase == phase { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    /// Returns whether it removed any.
    fn remove_members(&mut self, is_gone: impl Fn(&str, &Member) -> bool) -> bool {
        let count = self.members.len();
        self.members.retain(|id, member| {
            let is_gone = is_gone(id, member);
            if is_gone {
                self.replies.extend(member.turn_away(ErrorCode::UNKNOWN_MEMBER_ID));
            }
            !is_gone
        });
        self.members.len() < count
    }
}
