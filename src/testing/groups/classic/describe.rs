//! The description of a classic group, for DescribeGroups.

use super::{CONSUMER_PROTOCOL_TYPE, ClassicGroup, GroupState, Member};
use crate::wire::messages::{DescribedGroup, DescribedMember, MemberSubscription, decode_member_data};

/// Every client is on this machine. Kafka puts a slash before the address.
pub(crate) const CLIENT_HOST: &str = "/127.0.0.1";

impl ClassicGroup {
    /// Whether a member reads the topic. `None` if there are members that are not consumers.
    pub(crate) fn subscribes_to(&self, topic: &str) -> Option<bool> {
        let protocols = self.members.values().flat_map(|member| &member.settings.protocols);
        let mut subscriptions =
            protocols.map(|offered| decode_member_data::<MemberSubscription>(offered.metadata.clone()));
        let are_consumers =
            self.members.is_empty() || self.protocol_type.as_deref() == Some(CONSUMER_PROTOCOL_TYPE);
        // Like Kafka, we assume that a malformed subscription includes every topic.
        are_consumers
            .then(|| subscriptions.any(|s| s.ok().is_none_or(|s| s.topics.iter().any(|t| t == topic))))
    }

    /// Only a stable group shows its protocol, its subscriptions and its assignments.
    pub(crate) fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_deref().filter(|_| self.state == GroupState::Stable);
        let describe = |(id, member): (&String, &Member)| DescribedMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: CLIENT_HOST.to_owned(),
            member_metadata: protocol.and_then(|name| member.metadata_for(name)).cloned().unwrap_or_default(),
            member_assignment: protocol.map(|_| member.assignment.clone()).unwrap_or_default(),
        };
        let state = match self.state {
            GroupState::Empty => "Empty",
            GroupState::PreparingRebalance => "PreparingRebalance",
            GroupState::CompletingRebalance => "CompletingRebalance",
            GroupState::Stable => "Stable",
        };
        DescribedGroup {
            group_state: state.to_owned(),
            protocol_type: self.protocol_type.clone().unwrap_or_default(),
            protocol_data: protocol.unwrap_or_default().to_owned(),
            members: self.members.iter().map(describe).collect(),
            ..Default::default()
        }
    }
}
