//! JoinGroup: which members are accepted, and whether that starts a rebalance.

use std::ops::RangeInclusive;

use tokio::time::Instant;

use super::member::{JoinSettings, Member};
use super::{ClassicGroup, GroupState, MemberIdentity, Reply, RequestId};
use crate::ErrorCode;
use crate::wire::messages::{JoinGroupMember, JoinGroupRequest, JoinGroupResponse};

/// Kafka's default minimum is 6 s, which would make tests slow.
const SESSION_TIMEOUTS_MS: RangeInclusive<i32> = 100..=30 * 60 * 1000;
/// KIP-394.
const FIRST_VERSION_TO_REQUIRE_AN_ID: i16 = 4;
/// KIP-814.
const FIRST_VERSION_TO_SKIP_ASSIGNMENT: i16 = 9;

pub(crate) struct Join<'a> {
    pub(crate) request: &'a JoinGroupRequest,
    pub(crate) version: i16,
    pub(crate) client_id: &'a str,
    pub(crate) request_id: RequestId,
    /// The id to give the member, if it comes without one.
    pub(crate) new_member_id: &'a str,
}

impl Join<'_> {
    pub(crate) fn check_session_timeout(&self) -> Result<(), ErrorCode> {
        let is_valid = SESSION_TIMEOUTS_MS.contains(&self.request.session_timeout_ms);
        if is_valid { Ok(()) } else { Err(ErrorCode::INVALID_SESSION_TIMEOUT) }
    }

    /// Whether the member gets MEMBER_ID_REQUIRED, and must join again with the id in that response.
    pub(crate) fn requires_member_id(&self) -> bool {
        self.request.member_id.is_empty()
            && self.request.group_instance_id.is_none()
            && self.version >= FIRST_VERSION_TO_REQUIRE_AN_ID
    }
}

impl ClassicGroup {
    pub(crate) fn join(&mut self, now: Instant, join: &Join<'_>) {
        match self.try_join(now, join) {
            Ok(Some(response)) => self.replies.push_back((join.request_id, Reply::Joined(response))),
            Ok(None) => {
                self.start_rebalance(now);
                self.finish_join_if_ready(now);
            }
            Err(code) => self.replies.push_back((join.request_id, Reply::Error(code))),
        }
    }

    /// `None` if the member now waits for a rebalance.
    fn try_join(&mut self, now: Instant, join: &Join<'_>) -> Result<Option<JoinGroupResponse>, ErrorCode> {
        let request = join.request;
        join.check_session_timeout()?;
        if !self.shares_a_protocol_with(request) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let instance_id = request.group_instance_id.as_deref();
        if !request.member_id.is_empty() {
            if instance_id.is_some() || self.pending_members.remove(&request.member_id).is_none() {
                return self.rejoin(join);
            }
            self.add(now, &request.member_id, join);
        } else if let Some(old_id) = self.static_member(instance_id).map(str::to_owned) {
            return Ok(self.replace_static_member(now, &old_id, join));
        } else if join.requires_member_id() {
            let member_id = join.new_member_id.to_owned();
            self.pending_members.insert(member_id.clone(), now + JoinSettings::of(request).session_timeout);
            let error_code = ErrorCode::MEMBER_ID_REQUIRED;
            return Ok(Some(JoinGroupResponse { error_code, member_id, ..Default::default() }));
        } else {
            self.add(now, join.new_member_id, join);
        }
        Ok(None)
    }

    /// As in Kafka, a member that rejoins must also share a protocol with its own previous request.
    fn shares_a_protocol_with(&self, request: &JoinGroupRequest) -> bool {
        let is_same_type = match self.state {
            GroupState::Empty => !request.protocol_type.is_empty(),
            _ => self.protocol_type.as_ref() == Some(&request.protocol_type),
        };
        is_same_type && request.protocols.iter().any(|offered| self.is_supported_by_all(&offered.name))
    }

    fn add(&mut self, now: Instant, id: &str, join: &Join<'_>) {
        if self.members.is_empty() {
            self.protocol_type = Some(join.request.protocol_type.clone());
            self.leader = id.to_owned();
        }
        let member = Member { awaiting_join: Some(join.request_id), ..Member::new(now, join) };
        self.members.insert(id.to_owned(), member);
    }

    fn rejoin(&mut self, join: &Join<'_>) -> Result<Option<JoinGroupResponse>, ErrorCode> {
        let JoinGroupRequest { member_id, group_instance_id, protocols, .. } = join.request;
        // A leader rejoins a stable group to start a rebalance. Any other member may only have lost our
        // response, so it gets the same one again unless its protocols have changed.
        let may_repeat_response = match self.state {
            GroupState::Stable => *member_id != self.leader,
            state => state == GroupState::CompletingRebalance,
        };
        let member = self.member(MemberIdentity::new(member_id, group_instance_id))?;
        if may_repeat_response && member.settings.protocols == *protocols {
            return Ok(Some(self.join_response(member_id)));
        }
        member.settings = JoinSettings::of(join.request);
        if let Some(abandoned) = member.awaiting_join.replace(join.request_id) {
            self.replies.push_back((abandoned, Reply::Error(ErrorCode::REBALANCE_IN_PROGRESS)));
        }
        Ok(None)
    }

    /// A static member that restarts gets a new id and its old assignment (KIP-345).
    fn replace_static_member(
        &mut self,
        now: Instant,
        old_id: &str,
        join: &Join<'_>,
    ) -> Option<JoinGroupResponse> {
        let mut member = Member::new(now, join);
        if let Some(mut old) = self.members.remove(old_id) {
            self.replies.extend(old.fail_waiting_requests(ErrorCode::FENCED_INSTANCE_ID));
            member.assignment = old.assignment;
        }
        self.members.insert(join.new_member_id.to_owned(), member);
        let is_leader = self.leader == old_id;
        if is_leader {
            self.leader = join.new_member_id.to_owned();
        }
        if self.state != GroupState::Stable || self.select_protocol() != self.protocol {
            self.members.get_mut(join.new_member_id)?.awaiting_join = Some(join.request_id);
            return None;
        }
        let response =
            JoinGroupResponse { skip_assignment: is_leader, ..self.join_response(join.new_member_id) };
        if is_leader && join.version < FIRST_VERSION_TO_SKIP_ASSIGNMENT {
            // Older versions have no `skip_assignment`, so the member is not told that it is the leader.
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
