//! Fetch, with its long poll and its size limits.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::Call;
use crate::ErrorCode;
use crate::testing::state::State;
use crate::testing::storage::{Partition, Topic};
use crate::wire::messages::*;

/// Kafka's default for the broker's `fetch.max.bytes`.
const MAX_RESPONSE_BYTES: i32 = 55 << 20;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const READ_COMMITTED: i8 = 1;

/// A partition and the bytes to send from it.
type Read<'a> = Result<(&'a Partition, &'a [u8]), ErrorCode>;

pub(super) async fn fetch(call: &Call<'_>, request: FetchRequest) -> FetchResponse {
    if let Err(error_code) = check_session(call, &request) {
        return FetchResponse { error_code, ..Default::default() };
    }
    let wait_millis = if call.throttle_millis() > 0 { 0 } else { request.max_wait_ms.max(0) };
    let deadline = Instant::now() + Duration::from_millis(wait_millis as u64);
    loop {
        // Made before the look at the logs, so that no append can slip in between.
        let changed = call.shared.partitions_changed.notified();
        {
            let state = call.shared.state.lock();
            let reads = read_all(call, &state, &request);
            if Instant::now() >= deadline || is_worth_sending(&request, &reads) {
                return respond(&request, reads);
            }
        }
        let _ = timeout_at(deadline, changed).await;
    }
}

/// We open no sessions, which a client learns from the session id 0, so every fetch must be full.
fn check_session(call: &Call<'_>, request: &FetchRequest) -> Result<(), ErrorCode> {
    match call.check_fault() {
        Err(
            code @ (ErrorCode::FETCH_SESSION_ID_NOT_FOUND
            | ErrorCode::INVALID_FETCH_SESSION_EPOCH
            | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR),
        ) => Err(code),
        _ if matches!(request.session_epoch, -1 | 0) => Ok(()),
        _ => Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
    }
}

fn find_topic<'a>(call: &Call<'_>, state: &'a State, wanted: &FetchTopic) -> Result<&'a Topic, ErrorCode> {
    call.check_fault()?;
    if call.version() >= FIRST_VERSION_WITH_TOPIC_IDS {
        state.topics.values().find(|topic| topic.id == wanted.topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    } else {
        state.topics.get(&wanted.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

/// Partitions fill in the order of the request. The first batch of all ignores the limits, so that
/// a consumer can always advance (KIP-74).
fn read_all<'a>(call: &Call<'_>, state: &'a State, request: &FetchRequest) -> Vec<Read<'a>> {
    let budget = request.max_bytes.clamp(0, MAX_RESPONSE_BYTES) as usize;
    let mut taken = 0;
    let mut reads = Vec::new();
    for wanted in &request.topics {
        let topic = find_topic(call, state, wanted);
        reads.extend(wanted.partitions.iter().map(|wanted| {
            let partition = topic?.led_by(call.broker, wanted.partition, wanted.current_leader_epoch)?;
            let limit = budget.saturating_sub(taken).min(wanted.partition_max_bytes.max(0) as usize);
            let bytes = partition.log.read(wanted.fetch_offset, limit, taken == 0)?;
            taken += bytes.len();
            Ok((partition, bytes))
        }));
    }
    reads
}

fn is_worth_sending(request: &FetchRequest, reads: &[Read<'_>]) -> bool {
    let enough = request.min_bytes.min(request.max_bytes).clamp(0, MAX_RESPONSE_BYTES) as usize;
    let size: usize = reads.iter().flatten().map(|(_, bytes)| bytes.len()).sum();
    size >= enough || reads.is_empty() || reads.iter().any(Result::is_err)
}

fn respond(request: &FetchRequest, reads: Vec<Read<'_>>) -> FetchResponse {
    let describe = |(wanted, read): (&FetchPartition, Read<'_>)| match read {
        Ok((partition, bytes)) => FetchedPartition {
            partition_index: wanted.partition,
            high_watermark: partition.log.end_offset(),
            last_stable_offset: partition.log.end_offset(),
            log_start_offset: partition.log.start_offset(),
            aborted_transactions: (request.isolation_level == READ_COMMITTED).then(Vec::new),
            records: Some(Bytes::copy_from_slice(bytes)),
            ..Default::default()
        },
        Err(error_code) => FetchedPartition {
            partition_index: wanted.partition,
            error_code,
            records: Some(Bytes::new()),
            ..Default::default()
        },
    };
    let mut reads = reads.into_iter();
    let topics = request.topics.iter().map(|topic| FetchedTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: topic.partitions.iter().zip(&mut reads).map(describe).collect(),
    });
    FetchResponse { topics: topics.collect(), ..Default::default() }
}
