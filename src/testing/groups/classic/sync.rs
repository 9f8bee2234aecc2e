//! SyncGroup: the leader's assignment reaches the members.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{ClassicGroup, GroupState, MemberIdentity, Reply, RequestId};
use crate::ErrorCode;
use crate::wire::messages::{SyncGroupAssignment, SyncGroupRequest, SyncGroupResponse};

impl ClassicGroup {
    pub(crate) fn sync(&mut self, now: Instant, request_id: RequestId, request: &SyncGroupRequest) {
        if let Err(code) = self.register_sync(request_id, request) {
            self.replies.push_back((request_id, Reply::Error(code)));
            return;
        }
        if self.state == GroupState::CompletingRebalance && request.member_id == self.leader {
            self.assign(&request.assignments);
        }
        if self.state == GroupState::Stable {
            self.reply_to_syncs(now);
        }
    }

    fn register_sync(&mut self, request_id: RequestId, request: &SyncGroupRequest) -> Result<(), ErrorCode> {
        let identity = MemberIdentity::new(&request.member_id, &request.group_instance_id);
        self.member_of_generation(identity, request.generation_id)?;
        let differs = |stated: &Option<String>, actual: &Option<String>| stated.is_some() && stated != actual;
        if differs(&request.protocol_type, &self.protocol_type)
            || differs(&request.protocol_name, &self.protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        self.refuse_during(GroupState::PreparingRebalance)?;
        let member = self.member(identity)?;
        member.is_sync_pending = false;
        if let Some(abandoned) = member.awaiting_sync.replace(request_id) {
            self.replies.push_back((abandoned, Reply::Error(ErrorCode::REBALANCE_IN_PROGRESS)));
        }
        Ok(())
    }

    /// A member that the leader leaves out gets an empty assignment.
    fn assign(&mut self, assignments: &[SyncGroupAssignment]) {
        let mut by_member: BTreeMap<_, _> =
            assignments.iter().map(|entry| (&entry.member_id, &entry.assignment)).collect();
        for (id, member) in &mut self.members {
            member.assignment = by_member.remove(id).cloned().unwrap_or_default();
        }
        self.state = GroupState::Stable;
    }

    fn reply_to_syncs(&mut self, now: Instant) {
        for member in self.members.values_mut() {
            let Some(request_id) = member.awaiting_sync.take() else { continue };
            member.last_heartbeat = now;
            let response = SyncGroupResponse {
                protocol_type: self.protocol_type.clone(),
                protocol_name: self.protocol.clone(),
                assignment: member.assignment.clone(),
                ..Default::default()
            };
            self.replies.push_back((request_id, Reply::Synced(response)));
        }
    }
}
