//! DescribeGroups: a group as an outsider sees it.

use super::{ClassicGroup, Member, Phase};
use crate::wire::messages::{DescribedGroup, DescribedMember};

/// Every client is on this machine. Kafka puts a slash before the address.
const CLIENT_HOST: &str = "/127.0.0.1";

impl ClassicGroup {
    /// Only a stable group shows its protocol, its subscriptions and its assignments.
    pub(crate) fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_deref().filter(|_| self.phase == Phase::Stable);
        let describe = |(id, member): (&String, &Member)| DescribedMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: CLIENT_HOST.to_owned(),
            member_metadata: protocol.and_then(|name| member.metadata_for(name)).cloned().unwrap_or_default(),
            member_assignment: protocol.map(|_| member.assignment.clone()).unwrap_or_default(),
        };
        let state = match self.phase {
            Phase::Empty => "Empty",
            Phase::PreparingRebalance => "PreparingRebalance",
            Phase::CompletingRebalance => "CompletingRebalance",
            Phase::Stable => "Stable",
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
