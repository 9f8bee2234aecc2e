//! Groups as the admin returns them.

use std::fmt;

use bytes::Bytes;

use crate::{GroupProtocol, TopicPartition};

/// The state of a group. It displays as Kafka's name for it.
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
    /// Its state.
    pub state: GroupState,
    /// Its group protocol. `None` for one that ottla does not know, such as that of streams groups.
    pub protocol: Option<GroupProtocol>,
    /// Its protocol type, such as `consumer` or `connect`. Empty if it has only ever stored offsets.
    pub protocol_type: String,
}

/// A group with its members and its progress.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its id.
    pub id: String,
    /// Its state.
    pub state: GroupState,
    /// Its group protocol.
    pub protocol: GroupProtocol,
    /// Its protocol type, such as `consumer` or `connect`. Empty if it has only ever stored offsets.
    pub protocol_type: String,
    /// The assignor in use. A classic group has one only while it is stable.
    pub assignor: Option<String>,
    /// The id of the broker that coordinates it.
    pub coordinator: Option<i32>,
    /// Its members, by id.
    pub members: Vec<GroupMember>,
    /// Each partition that is assigned or has a committed offset, in order.
    pub partitions: Vec<GroupPartition>,
}

impl GroupDescription {
    /// The sum of the partitions' lags, as far as they are known.
    pub fn lag(&self) -> u64 {
        self.partitions.iter().filter_map(GroupPartition::lag).fold(0, u64::saturating_add)
    }
}

/// One member of a [`GroupDescription`].
#[derive(Clone, PartialEq, Eq)]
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
    /// Its assigned partitions, in order. Empty for an idle member, and for all members while a classic group
    /// rebalances.
    pub partitions: Vec<TopicPartition>,
    /// What it sent when it joined a classic group, such as its subscription. Empty in any other group.
    ///
    /// No part of the API: it is only for `ottla-rdkafka`.
    #[doc(hidden)]
    pub raw_metadata: Bytes,
    /// What the leader of a classic group has sent it. Empty in any other group.
    ///
    /// No part of the API: it is only for `ottla-rdkafka`.
    #[doc(hidden)]
    pub raw_assignment: Bytes,
}

impl GroupMember {
    /// `host` is as the broker gives it. Java prints an address with a slash before it.
    pub(super) fn new(id: String, instance_id: Option<String>, client_id: String, host: &str) -> Self {
        Self {
            id,
            instance_id,
            client_id,
            host: host.trim_start_matches('/').to_owned(),
            partitions: Vec::new(),
            raw_metadata: Bytes::new(),
            raw_assignment: Bytes::new(),
        }
    }
}

/// It leaves out the raw bytes, because another application may keep anything in them.
impl fmt::Debug for GroupMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupMember")
            .field("id", &self.id)
            .field("instance_id", &self.instance_id)
            .field("client_id", &self.client_id)
            .field("host", &self.host)
            .field("partitions", &self.partitions)
            .finish()
    }
}

/// One partition of a [`GroupDescription`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupPartition {
    /// The topic and partition.
    pub partition: TopicPartition,
    /// The id of the member that owns it. `None` in a share group, whose partitions have no single owner.
    pub owner: Option<String>,
    /// The group's committed offset. In a share group it is the start offset, before which all is finished.
    pub committed: Option<i64>,
    /// Its end offset. `None` if its topic is gone, or no leader responded within 5 s.
    pub end: Option<i64>,
    /// The lag that the coordinator of a share group reports.
    pub(super) share_lag: Option<u64>,
}

impl GroupPartition {
    pub(super) fn new(partition: TopicPartition) -> Self {
        Self { partition, owner: None, committed: None, end: None, share_lag: None }
    }

    /// The end offset minus the committed offset, if both are known. In a share group, the records in between
    /// that are finished do not count.
    pub fn lag(&self) -> Option<u64> {
        self.share_lag.or_else(|| Some(self.end?.saturating_sub(self.committed?).max(0) as u64))
    }
}

/// A share group's progress in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShareGroupOffset {
    /// Every record before this offset is finished: it was accepted, was rejected, or reached the delivery
    /// limit. `None` until the group has acknowledged a record here, or the offset has been set.
    pub start_offset: Option<i64>,
    /// How many offsets from there to the end of the log are not finished, if the coordinator knows.
    pub lag: Option<u64>,
}
