//! The classic side of an upgrade to KIP-848, and of a downgrade from it.

use bytes::Bytes;
use tokio::time::Instant;

use super::{ClassicGroup, GroupState, JoinSettings, Member};
use crate::ErrorCode;

pub(crate) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

/// What a group keeps when it changes its type.
pub(crate) struct MigratingGroup {
    /// The generation of a classic group is the epoch of a KIP-848 group.
    pub(crate) generation: i32,
    pub(crate) members: Vec<MigratingMember>,
}

pub(crate) struct MigratingMember {
    pub(crate) id: String,
    pub(crate) instance_id: Option<String>,
    pub(crate) client_id: String,
    pub(crate) settings: JoinSettings,
    pub(crate) assignment: Bytes,
}

impl ClassicGroup {
    /// Fails the waiting requests with REBALANCE_IN_PROGRESS, and returns what the upgraded group keeps.
    /// `None` if the members are not consumers.
    pub(crate) fn prepare_upgrade(&mut self, now: Instant) -> Option<MigratingGroup> {
        if self.protocol_type.as_deref() != Some(CONSUMER_PROTOCOL_TYPE) {
            return None;
        }
        let mut members = Vec::new();
        for (id, member) in &mut self.members {
            // A waiting member's session cannot expire. Restart it, in case the upgrade fails.
            if member.expiry().is_none() {
                member.last_heartbeat = now;
            }
            self.replies.extend(member.fail_waiting_requests(ErrorCode::REBALANCE_IN_PROGRESS));
            members.push(MigratingMember {
                id: id.clone(),
                instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                settings: member.settings.clone(),
                assignment: member.assignment.clone(),
            });
        }
        Some(MigratingGroup { generation: self.generation, members })
    }

    pub(crate) fn downgraded(now: Instant, group: MigratingGroup, must_rebalance: bool) -> Self {
        let member = |MigratingMember { id, instance_id, client_id, settings, assignment }| {
            let member = Member {
                instance_id,
                client_id,
                settings,
                assignment,
                last_heartbeat: now,
                awaiting_join: None,
                awaiting_sync: None,
                is_sync_pending: false,
            };
            (id, member)
        };
        let mut group = Self {
            state: GroupState::Stable,
            generation: group.generation,
            protocol_type: Some(CONSUMER_PROTOCOL_TYPE.to_owned()),
            leader: group.members.first().map(|member| member.id.clone()).unwrap_or_default(),
            members: group.members.into_iter().map(member).collect(),
            ..Self::default()
        };
        group.protocol = group.select_protocol();
        if must_rebalance {
            group.start_rebalance(now);
        }
        group
    }
}
