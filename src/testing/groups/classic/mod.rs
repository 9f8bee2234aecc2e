//! The coordinator's state machine for a classic group. It does no I/O: the caller supplies the time, and
//! collects the replies with [`ClassicGroup::poll_reply`].
//!
//! A join, a leave or an expired session puts the group in `PreparingRebalance`. When every member has sent
//! JoinGroup, the generation rises and the group is `CompletingRebalance`. The leader's SyncGroup makes it
//! `Stable`.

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

pub(crate) use self::describe::CLIENT_HOST;
pub(crate) use self::join::Join;
pub(crate) use self::member::JoinSettings;
use self::member::Member;
pub(crate) use self::migration::{CONSUMER_PROTOCOL_TYPE, MigratingGroup, MigratingMember};
use crate::ErrorCode;
use crate::wire::messages::{JoinGroupResponse, SyncGroupResponse};

/// Identifies a JoinGroup or SyncGroup request, whose reply can come later.
pub(crate) type RequestId = u64;

#[derive(Debug, PartialEq)]
pub(crate) enum Reply {
    Joined(JoinGroupResponse),
    Synced(SyncGroupResponse),
    Error(ErrorCode),
}

/// The member id and the instance id in a request.
#[derive(Clone, Copy)]
pub(crate) struct MemberIdentity<'a> {
    pub(crate) member_id: &'a str,
    pub(crate) instance_id: Option<&'a str>,
}

impl<'a> MemberIdentity<'a> {
    pub(crate) fn new(member_id: &'a str, instance_id: &'a Option<String>) -> Self {
        Self { member_id, instance_id: instance_id.as_deref() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum GroupState {
    #[default]
    Empty,
    /// Waiting for every member's JoinGroup.
    PreparingRebalance,
    /// Waiting for the leader's SyncGroup.
    CompletingRebalance,
    Stable,
}

#[derive(Default)]
pub(crate) struct ClassicGroup {
    state: GroupState,
    generation: i32,
    protocol_type: Option<String>,
    protocol: Option<String>,
    leader: String,
    members: BTreeMap<String, Member>,
    /// The ids given out with MEMBER_ID_REQUIRED, and when each expires. A rebalance waits for these members.
    pending_members: BTreeMap<String, Instant>,
    /// The deadline for JoinGroup, and after that for SyncGroup. Members that miss it are removed.
    rebalance_deadline: Option<Instant>,
    /// When its last member left.
    emptied_at: Option<Instant>,
    replies: VecDeque<(RequestId, Reply)>,
}

impl ClassicGroup {
    pub(crate) fn poll_reply(&mut self) -> Option<(RequestId, Reply)> {
        self.replies.pop_front()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state == GroupState::Empty
    }

    pub(crate) fn was_ever_joined(&self) -> bool {
        self.protocol_type.is_some() || !self.pending_members.is_empty()
    }

    /// `None` if it has members, or has never had any.
    pub(crate) fn empty_since(&self) -> Option<Instant> {
        self.emptied_at.filter(|_| self.is_empty())
    }

    /// During a rebalance it is not known what the members will subscribe to, so all offsets stay.
    pub(crate) fn keeps_offsets_of(&self, topic: &str) -> bool {
        match self.state {
            GroupState::Empty => false,
            GroupState::Stable => self.subscribes_to(topic).unwrap_or(true),
            GroupState::PreparingRebalance | GroupState::CompletingRebalance => true,
        }
    }

    pub(crate) fn heartbeat(
        &mut self,
        now: Instant,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.member_of_generation(identity, generation)?.last_heartbeat = now;
        self.refuse_during(GroupState::PreparingRebalance)
    }

    /// Members may commit during `PreparingRebalance`, since that is when they give up their partitions.
    pub(crate) fn validate_offset_commit(
        &mut self,
        now: Instant,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        if generation < 0 && self.state == GroupState::Empty {
            return Ok(());
        }
        let counts_as_heartbeat = self.state != GroupState::CompletingRebalance;
        let member = self.member_of_generation(identity, generation)?;
        if counts_as_heartbeat {
            member.last_heartbeat = now;
        }
        self.refuse_during(GroupState::CompletingRebalance)
    }

    /// TxnOffsetCommit is allowed in any state, and does not count as a heartbeat.
    pub(crate) fn validate_txn_offset_commit(
        &mut self,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.member_of_generation(identity, generation).map(drop)
    }

    pub(crate) fn leave(&mut self, now: Instant, identity: MemberIdentity<'_>) -> Result<(), ErrorCode> {
        if self.pending_members.remove(identity.member_id).is_none() {
            // An operator removes a static member by its instance id alone.
            let id = if identity.member_id.is_empty() {
                self.static_member(identity.instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.to_owned()
            } else {
                self.member(identity)?;
                identity.member_id.to_owned()
            };
            self.remove_members(|member_id, _| member_id == id);
            self.start_rebalance(now);
        }
        self.finish_join_if_ready(now);
        Ok(())
    }

    /// Waiting requests get NOT_COORDINATOR, and the new coordinator restarts every timer.
    pub(crate) fn change_coordinator(&mut self, now: Instant) {
        self.pending_members.clear();
        for member in self.members.values_mut() {
            self.replies.extend(member.fail_waiting_requests(ErrorCode::NOT_COORDINATOR));
            member.last_heartbeat = now;
        }
        if self.rebalance_deadline.is_some() {
            self.set_rebalance_deadline(now);
        }
        self.finish_join_if_ready(now);
    }

    /// The id of the static member with this instance id.
    fn static_member(&self, instance_id: Option<&str>) -> Option<&str> {
        instance_id?;
        let static_id = self.members.iter().find(|(_, member)| member.instance_id.as_deref() == instance_id);
        static_id.map(|(id, _)| id.as_str())
    }

    fn member(&mut self, identity: MemberIdentity<'_>) -> Result<&mut Member, ErrorCode> {
        if identity.instance_id.is_some() {
            let static_id = self.static_member(identity.instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            if static_id != identity.member_id {
                return Err(ErrorCode::FENCED_INSTANCE_ID);
            }
        }
        self.members.get_mut(identity.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn member_of_generation(
        &mut self,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<&mut Member, ErrorCode> {
        let is_current = generation == self.generation;
        let member = self.member(identity)?;
        if is_current { Ok(member) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    fn refuse_during(&self, state: GroupState) -> Result<(), ErrorCode> {
        if self.state == state { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    /// Returns whether it removed any.
    fn remove_members(&mut self, is_gone: impl Fn(&str, &Member) -> bool) -> bool {
        let count = self.members.len();
        self.members.retain(|id, member| {
            let is_gone = is_gone(id, member);
            if is_gone {
                self.replies.extend(member.fail_waiting_requests(ErrorCode::UNKNOWN_MEMBER_ID));
            }
            !is_gone
        });
        self.members.len() < count
    }
}
