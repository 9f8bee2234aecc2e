//! JoinGroup: who gets in, and whether that starts a rebalance.

use std::ops::RangeInclusive;

use tokio::time::Instant;

use super::member::{Member, Terms};
use super::{ClassicGroup, Identity, Phase, Reply, Ticket};
use crate::ErrorCode;
use crate::wire::messages::{JoinGroupMember, JoinGroupRequest, JoinGroupResponse};

/// Kafka's least is 6 s by default, which would make tests slow.
const SESSION_TIMEOUTS_MS: RangeInclusive<i32> = 100..=30 * 60 * 1000;
/// KIP-394.
const FIRST_VERSION_TO_REQUIRE_AN_ID: i16 = 4;
/// KIP-814.
const FIRST_VERSION_TO_SKIP_ASSIGNMENT: i16 = 9;

pub(crate) struct Join<'a> {
    pub(crate) request: &'a JoinGroupRequest,
    pub(crate) version: i16,
    pub(crate) client_id: &'a str,
    pub(crate) ticket: Ticket,
    /// The id to give the member, if it comes without one.
    pub(crate) fresh_id: &'a str,
}

impl Join<'_> {
    pub(crate) fn check_session_timeout(&self) -> Result<(), ErrorCode> {
        let is_valid = SESSION_TIMEOUTS_MS.contains(&self.request.session_timeout_ms);
        if is_valid { Ok(()) } else { Err(ErrorCode::INVALID_SESSION_TIMEOUT) }
    }

    /// Whether the member must ask again, with the id that the response gives it.
    pub(crate) fn needs_an_id_first(&self) -> bool {
        self.request.member_id.is_empty()
            && self.request.group_instance_id.is_none()
            && self.version >= FIRST_VERSION_TO_REQUIRE_AN_ID
    }
}

impl ClassicGroup {
    pub(crate) fn join(&mut self, now: Instant, join: &Join<'_>) {
        match self.admit(now, join) {
            Ok(Some(response)) => self.replies.push_back((join.ticket, Reply::Joined(response))),
            Ok(None) => {
                self.start_rebalance(now);
                self.finish_join_if_ready(now);
            }
            Err(code) => self.replies.push_back((join.ticket, Reply::Refused(code))),
        }
    }

    /// `None` if the member now waits for a rebalance.
    fn admit(&mut self, now: Instant, join: &Join<'_>) -> Result<Option<JoinGroupResponse>, ErrorCode> {
        let request = join.request;
        join.check_session_timeout()?;
        if !self.shares_a_protocol_with(request) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let instance_id = request.group_instance_id.as_deref();
        if !request.member_id.is_empty() {
            if instance_id.is_some() || self.pending.remove(&request.member_id).is_none() {
                return self.rejoin(join);
            }
            self.add(now, &request.member_id, join);
        } else if let Some(old_id) = self.holder_of(instance_id).map(str::to_owned) {
            return Ok(self.take_over(now, &old_id, join));
        } else if join.needs_an_id_first() {
            let member_id = join.fresh_id.to_owned();
            self.pending.insert(member_id.clone(), now + Terms::of(request).session_timeout);
            let error_code = ErrorCode::MEMBER_ID_REQUIRED;
            return Ok(Some(JoinGroupResponse { error_code, member_id, ..Default::default() }));
        } else {
            self.add(now, join.fresh_id, join);
        }
        Ok(None)
    }

    /// As in Kafka, a member that joins again must also agree with what it offered before.
    fn shares_a_protocol_with(&self, request: &JoinGroupRequest) -> bool {
        let type_fits = match self.phase {
            Phase::Empty => !request.protocol_type.is_empty(),
            _ => self.protocol_type.as_ref() == Some(&request.protocol_type),
        };
        type_fits && request.protocols.iter().any(|offer| self.is_offered_by_all(&offer.name))
    }

    fn add(&mut self, now: Instant, id: &str, join: &Join<'_>) {
        if self.members.is_empty() {
            self.protocol_type = Some(join.request.protocol_type.clone());
            self.leader = id.to_owned();
        }
        let member = Member { parked_join: Some(join.ticket), ..Member::new(now, join) };
        self.members.insert(id.to_owned(), member);
    }

    fn rejoin(&mut self, join: &Join<'_>) -> Result<Option<JoinGroupResponse>, ErrorCode> {
        let JoinGroupRequest { member_id, group_instance_id, protocols, .. } = join.request;
        // A leader joins a stable group to have it rebalance. Others may just have lost our answer.
        let may_repeat_answer = match self.phase {
            Phase::Stable => *member_id != self.leader,
            phase => phase == Phase::CompletingRebalance,
        };
        let member = self.member(Identity::new(member_id, group_instance_id))?;
        if may_repeat_answer && member.terms.protocols == *protocols {
            return Ok(Some(self.join_response(member_id)));
        }
        member.terms = Terms::of(join.request);
        if let Some(abandoned) = member.parked_join.replace(join.ticket) {
            self.replies.push_back((abandoned, Reply::Refused(ErrorCode::REBALANCE_IN_PROGRESS)));
        }
        Ok(None)
    }

    /// A static member that restarts gets a new id and its old assignment (KIP-345).
    fn take_over(&mut self, now: Instant, old_id: &str, join: &Join<'_>) -> Option<JoinGroupResponse> {
        let mut member = Member::new(now, join);
        if let Some(mut old) = self.members.remove(old_id) {
            self.replies.extend(old.turn_away(ErrorCode::FENCED_INSTANCE_ID));
            member.assignment = old.assignment;
        }
        self.members.insert(join.fresh_id.to_owned(), member);
        let is_leader = self.leader == old_id;
        if is_leader {
            self.leader = join.fresh_id.to_owned();
        }
        if self.phase != Phase::Stable || self.vote() != self.protocol {
            self.members.get_mut(join.fresh_id)?.parked_join = Some(join.ticket);
            return None;
        }
        let response = JoinGroupResponse { skip_assignment: is_leader, ..self.join_response(join.fresh_id) };
        if is_leader && join.version < FIRST_VERSION_TO_SKIP_ASSIGNMENT {
            // The only way to keep an older client from assigning is to hide that it leads.
            return Some(JoinGroupResponse { leader: old_id.to_owned(), members: Vec::new(), ..response });
        }
        Some(response)
    }

    pub(super) fn join_response(&self, member_id: &str) -> JoinGroupResponse {
        let protocol = self.protocol.as_deref().unwrap_or_default();
        let describe = |(id, member): (&String, &Member)| JoinGroupMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            metadata: member.metadata_for(protocol).cloned().unwrap_or_default(),
        };
        let is_leader = member_id == self.leader;
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone(),
            member_id: member_id.to_owned(),
            members: if is_leader { self.members.iter().map(describe).collect() } else { Vec::new() },
            ..Default::default()
        }
    }
}
