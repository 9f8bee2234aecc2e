//! SyncGroup: the leader's assignment reaches the members.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{ClassicGroup, Identity, Phase, Reply, Ticket};
use crate::ErrorCode;
use crate::wire::messages::{SyncGroupAssignment, SyncGroupRequest, SyncGroupResponse};

impl ClassicGroup {
    pub(crate) fn sync(&mut self, now: Instant, ticket: Ticket, request: &SyncGroupRequest) {
        if let Err(code) = self.park_sync(ticket, request) {
            self.replies.push_back((ticket, Reply::Refused(code)));
            return;
        }
        if self.phase == Phase::CompletingRebalance && request.member_id == self.leader {
            self.assign(&request.assignments);
        }
        if self.phase == Phase::Stable {
            self.answer_syncs(now);
        }
    }

    fn park_sync(&mut self, ticket: Ticket, request: &SyncGroupRequest) -> Result<(), ErrorCode> {
        let who = Identity::new(&request.member_id, &request.group_instance_id);
        self.member_of_generation(who, request.generation_id)?;
        let differs = |stated: &Option<String>, actual: &Option<String>| stated.is_some() && stated != actual;
        if differs(&request.protocol_type, &self.protocol_type)
            || differs(&request.protocol_name, &self.protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        self.refuse_during(Phase::PreparingRebalance)?;
        let member = self.member(who)?;
        member.owes_sync = false;
        if let Some(abandoned) = member.parked_sync.replace(ticket) {
            self.replies.push_back((abandoned, Reply::Refused(ErrorCode::REBALANCE_IN_PROGRESS)));
        }
        Ok(())
    }

    /// A member that the leader leaves out gets no bytes.
    fn assign(&mut self, assignments: &[SyncGroupAssignment]) {
        let mut shares: BTreeMap<_, _> =
            assignments.iter().map(|share| (&share.member_id, &share.assignment)).collect();
        for (id, member) in &mut self.members {
            member.assignment = shares.remove(id).cloned().unwrap_or_default();
        }
        self.phase = Phase::Stable;
    }

    fn answer_syncs(&mut self, now: Instant) {
        for member in self.members.values_mut() {
            let Some(ticket) = member.parked_sync.take() else { continue };
            member.heard_at = now;
            let response = SyncGroupResponse {
                protocol_type: self.protocol_type.clone(),
                protocol_name: self.protocol.clone(),
                assignment: member.assignment.clone(),
                ..Default::default()
            };
            self.replies.push_back((ticket, Reply::Synced(response)));
        }
    }
}
