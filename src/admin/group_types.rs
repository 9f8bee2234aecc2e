//! Groups as the admin returns them.

use std::fmt;

use crate::{GroupProtocol, TopicPartition};

/// What a group is doing. It prints as Kafka names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupState {
    /// It has no members. It may have committed offsets.
    Empty,
    /// Every member has its partitions.
    Stable,
    /// A classic group waits for its members to join again.
    PreparingRebalance,
    /// A classic group waits for its leader's assignment.
    CompletingRebalance,
    /// The coordinator of a KIP-848 group has yet to work out the next assignment.
    Assigning,
    /// The members of a KIP-848 group are moving to their new partitions.
    Reconciling,
    /// It is being removed.
    Dead,
    /// The broker names no state, or one that ottla does not know.
    Unknown,
}

impl GroupState {
    pub(super) fn named(name: &str) -> Self {
        use GroupState::*;
        let known = [Empty, Stable, PreparingRebalance, CompletingRebalance, Assigning, Reconciling, Dead];
        known.into_iter().find(|state| state.to_string().eq_ignore_ascii_case(name)).unwrap_or(Unknown)
    }
}

impl fmt::Display for GroupState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// A group in the cluster's list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    /// Its id.
    pub id: String,
    /// What it is doing.
    pub state: GroupState,
    /// How its members agree. `None` for a protocol that ottla does not know, such as that of share groups.
    pub protocol: Option<GroupProtocol>,
    /// What it is for, such as `consumer` or `connect`. Empty if it has only ever stored offsets.
    pub protocol_type: String,
}

/// A group with its members and its progress.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its id.
    pub id: String,
    /// What it is doing.
    pub state: GroupState,
    /// How its members agree.
    pub protocol: GroupProtocol,
    /// What it is for, such as `consumer` or `connect`. Empty if it has only ever stored offsets.
    pub protocol_type: String,
    /// The assignor in use. A classic group has one only while it is stable.
    pub assignor: Option<String>,
    /// The id of the broker that coordinates it.
    pub coordinator: Option<i32>,
    /// Its members, by id.
    pub members: Vec<GroupMember>,
    /// Each partition that has an owner or a committed offset, in order.
    pub partitions: Vec<GroupPartition>,
}

impl GroupDescription {
    /// The sum of the partitions' lags, as far as they are known.
    pub fn lag(&self) -> u64 {
        self.partitions.iter().filter_map(GroupPartition::lag).fold(0, u64::saturating_add)
    }
}

/// One member of a [`GroupDescription`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMember {
    /// The id that it has in the group.
    pub id: String,
    /// Its instance id, if it is a static member.
    pub instance_id: Option<String>,
    /// Its client's id.
    pub client_id: String,
    /// The address that it connects from.
    pub host: String,
    /// What it owns, in order. An idle member has nothing, nor has any while a classic group rebalances.
    pub partitions: Vec<TopicPartition>,
}

/// One partition of a [`GroupDescription`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupPartition {
    /// Which one it is.
    pub partition: TopicPartition,
    /// The id of the member that owns it.
    pub owner: Option<String>,
    /// The offset at which the group would resume.
    pub committed: Option<i64>,
    /// The end of its log. `None` if its topic is gone, or no leader answered within 5 s.
    pub end: Option<i64>,
}

impl GroupPartition {
    /// How many offsets lie between the committed one and the end, if both are known.
    pub fn lag(&self) -> Option<u64> {
        Some(self.end?.saturating_sub(self.committed?).max(0) as u64)
    }
}
