//! When it is safe to upgrade a classic group to KIP-848, which the first KIP-848 heartbeat does.
//!
//! Kafka takes each member to own its last SyncGroup assignment, and ignores the partitions that its subscription
//! lists as owned (`ConsumerGroup.fromClassicGroup`). Between the two rounds of a cooperative rebalance, the
//! partitions that are being revoked are in no assignment. An upgrade would give them away before their last commit.

use std::time::Duration;

use super::assignment::{Assignment, flatten};
use super::join::PROTOCOL_TYPE;
use crate::Result;
use crate::client::Coordinator;
use crate::wire::messages::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedMember, MemberSubscription, decode_member_data,
};

/// Whether the group is a classic one in which a member may still be revoking partitions. It makes one attempt.
///
/// A member with our `instance_id` is our previous process, and revokes nothing any more.
pub(crate) async fn is_rebalancing(
    coordinator: &Coordinator,
    group: &str,
    instance_id: Option<&str>,
    limit: Duration,
) -> Result<bool> {
    let request = DescribeGroupsRequest::of_group(group);
    let response = match coordinator.send(&request, limit, DescribeGroupsResponse::group_code).await {
        Err(error) if !error.is_retriable() => return Ok(false),
        response => response?,
    };
    let is_other = |member: &&DescribedMember| {
        instance_id.is_none() || member.group_instance_id.as_deref() != instance_id
    };
    // DescribeGroups shows a KIP-848 group as dead, and shows what the members own only in a stable group.
    Ok(response.groups.iter().filter(|group| group.protocol_type == PROTOCOL_TYPE).any(|group| {
        let mut others = group.members.iter().filter(is_other);
        match &*group.group_state {
            "PreparingRebalance" | "CompletingRebalance" => others.next().is_some(),
            "Stable" => others.any(is_between_rounds),
            _ => false,
        }
    }))
}

fn is_between_rounds(member: &DescribedMember) -> bool {
    let subscription = decode_member_data::<MemberSubscription>(member.member_metadata.clone());
    let assignment = Assignment::decode(member.member_assignment.clone());
    let (Ok(subscription), Ok(assignment)) = (subscription, assignment) else { return false };
    flatten(&subscription.owned_partitions).any(|owned| !assignment.partitions.contains(&owned))
}
