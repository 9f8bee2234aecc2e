//! Transactions. A field named `v2` is not on the wire: it selects the request's versions.

use super::{CommittedPartition, CommittedTopic};
use crate::ErrorCode;
use crate::wire::Uuid;
use crate::wire::schema::schema;

schema! {
    struct AddPartitionsToTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<AddPartitionsTopic>,
    }

    struct AddPartitionsTopic {
        name: String,
        partitions: Vec<u32>,
    }

    struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        topics: Vec<CommittedTopic>,
    }

    struct AddOffsetsToTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        group_id: String,
    }

    struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }

    struct EndTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        committed: bool,
        v2: bool [..0],
    }

    struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }

    struct TxnOffsetCommitRequest {
        transactional_id: String,
        group_id: String,
        producer_id: i64,
        producer_epoch: i16,
        generation_id: i32 [3..] = -1,
        member_id: String [3..],
        group_instance_id: Option<String> [3..],
        topics: Vec<TxnOffsetCommitTopic>,
        v2: bool [..0],
    }

    struct TxnOffsetCommitTopic {
        name: String [..=5],
        topic_id: Uuid [6..],
        partitions: Vec<TxnOffsetCommitPartition>,
    }

    struct TxnOffsetCommitPartition {
        partition_index: u32,
        committed_offset: i64,
        committed_leader_epoch: i32 [2..] = -1,
        committed_metadata: Option<String>,
    }

    struct TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<TxnCommittedTopic>,
    }

    struct TxnCommittedTopic {
        name: String [..=5],
        topic_id: Uuid [6..],
        partitions: Vec<CommittedPartition>,
    }
}
