//! The KIP-848 side of an upgrade from the classic protocol, and of a downgrade to it.

use tokio::time::Instant;

use super::classic::{ClassicMember, by_id};
use super::{ConsumerGroup, FindTopic, Member};
use crate::ErrorCode;
use crate::testing::api_error::ApiError;
use crate::testing::groups::classic::{ClassicGroup, MigratingGroup, MigratingMember};
use crate::wire::messages::{MemberAssignment, MemberSubscription, decode_member_data};

impl ConsumerGroup {
    /// Every member keeps its partitions, and its generation becomes its member epoch.
    pub(crate) fn upgraded(
        now: Instant,
        classic: &mut ClassicGroup,
        find_topic: FindTopic<'_>,
    ) -> Result<Self, ApiError> {
        let MigratingGroup { generation: epoch, members } =
            classic.prepare_upgrade(now).ok_or_else(|| upgrade_error("its members are not consumers"))?;
        let mut group = Self { epoch, target_epoch: epoch, ..Self::default() };
        for member in members {
            group.members.insert(member.id.clone(), upgrade_member(now, epoch, member, find_topic)?);
        }
        group.refresh_topics(find_topic);
        Ok(group)
    }

    pub(crate) fn has_only_classic_members(&self) -> bool {
        !self.is_empty() && self.members.values().all(|member| member.classic.is_some())
    }

    /// The classic group of the same members. It rebalances unless they have all reached their targets,
    /// and those cover every partition.
    pub(crate) fn downgraded(&self, now: Instant, has_lost_members: bool) -> ClassicGroup {
        let migrating = |(id, member): (&String, &Member)| {
            Some(MigratingMember {
                id: id.clone(),
                instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                settings: member.classic.as_ref()?.settings.clone(),
                assignment: self.encode_assignment(&member.target),
            })
        };
        let members = self.members.iter().filter_map(migrating).collect();
        let is_reconciled = self.members.values().all(|member| member.is_reconciled(self.epoch));
        let group = MigratingGroup { generation: self.epoch, members };
        ClassicGroup::downgraded(now, group, has_lost_members || !is_reconciled)
    }
}

fn upgrade_member(
    now: Instant,
    epoch: i32,
    old: MigratingMember,
    find_topic: FindTopic<'_>,
) -> Result<Member, ApiError> {
    let malformed = |_| upgrade_error("a member's subscription or assignment is malformed");
    let metadata = old.settings.protocols.first().map(|offered| offered.metadata.clone()).unwrap_or_default();
    let subscription: MemberSubscription = decode_member_data(metadata).map_err(malformed)?;
    let assignment: MemberAssignment = decode_member_data(old.assignment).map_err(malformed)?;
    // The server-side assignors cannot pass user data on, and a custom assignor may depend on it.
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err(upgrade_error(
            "a member's assignment has user data; switch to a standard assignor first",
        ));
    }
    let mut member = Member::new(now);
    member.subscribe(&subscription.topics);
    member.instance_id = old.instance_id;
    member.client_id = old.client_id;
    member.epoch = epoch;
    member.previous_epoch = epoch;
    member.assigned = by_id(&assignment.assigned_partitions, find_topic);
    member.target = member.assigned.clone();
    member.assignment_epochs = member.assigned.iter().map(|partition| (*partition, epoch)).collect();
    member.classic = Some(ClassicMember::new(old.settings));
    Ok(member)
}

fn upgrade_error(reason: &str) -> ApiError {
    ApiError::new(
        ErrorCode::GROUP_ID_NOT_FOUND,
        format_args!("the classic group cannot be upgraded: {reason}"),
    )
}
