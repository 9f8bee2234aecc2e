//! Reading records, and finding offsets in a log.

use bytes::Bytes;

use crate::ErrorCode;
use crate::wire::Uuid;
use crate::wire::schema::schema;

/// In place of a timestamp: the first offset of the log.
pub(crate) const EARLIEST_TIMESTAMP: i64 = -2;
/// In place of a timestamp: the offset after the last readable record.
pub(crate) const LATEST_TIMESTAMP: i64 = -1;

schema! {
    struct FetchRequest {
        replica_id: i32 [..=14] = -1,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32,
        isolation_level: i8,
        session_id: i32 [7..],
        session_epoch: i32 [7..] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics: Vec<ForgottenTopic> [7..],
        rack_id: String [11..],
        // Never on the wire. It keeps a whole session on the versions that name topics.
        by_name: bool [..0],
    }

    struct FetchTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<FetchPartition>,
    }

    struct FetchPartition {
        partition: u32,
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64,
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32,
    }

    struct ForgottenTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<u32>,
    }

    struct FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        topics: Vec<FetchedTopic>,
    }

    struct FetchedTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<FetchedPartition>,
    }

    struct FetchedPartition {
        partition_index: u32,
        error_code: ErrorCode,
        high_watermark: i64 = -1,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        aborted_transactions: Option<Vec<AbortedTransaction>>,
        preferred_read_replica: i32 [11..] = -1,
        records: Option<Bytes>,
    }
    tagged {
        0 => diverging_epoch: EpochEnd,
    }

    /// Where the broker's log parts from the one that the client has read.
    struct EpochEnd {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }

    struct AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }

    struct ListOffsetsRequest {
        replica_id: i32 = -1,
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic>,
    }

    struct ListOffsetsTopic {
        name: String,
        partitions: Vec<ListOffsetsPartition>,
    }

    struct ListOffsetsPartition {
        partition_index: u32,
        current_leader_epoch: i32 [4..] = -1,
        timestamp: i64,
    }

    struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListedTopic>,
    }

    struct ListedTopic {
        name: String,
        partitions: Vec<ListedPartition>,
    }

    struct ListedPartition {
        partition_index: u32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [4..] = -1,
    }
}
