//! Membership of a KIP-848 group.

use crate::ErrorCode;
use crate::wire::schema::schema;
use crate::wire::{Nullable, Uuid};

/// Member epochs with a meaning of their own.
pub(crate) const JOIN_EPOCH: i32 = 0;
pub(crate) const LEAVE_EPOCH: i32 = -1;
pub(crate) const STATIC_LEAVE_EPOCH: i32 = -2;

schema! {
    /// A null field means that it has not changed.
    struct ConsumerHeartbeatRequest {
        group_id: String,
        member_id: String,
        member_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<String>>,
        subscribed_topic_regex: Option<String> [1..],
        server_assignor: Option<String>,
        topic_partitions: Option<Vec<PartitionsOfTopic>>,
    }

    struct PartitionsOfTopic {
        topic_id: Uuid,
        partitions: Vec<u32>,
    }

    struct ConsumerHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: Option<String>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Nullable<TargetAssignment>,
    }

    struct TargetAssignment {
        topic_partitions: Vec<PartitionsOfTopic>,
    }
}
