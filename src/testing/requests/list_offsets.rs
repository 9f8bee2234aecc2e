//! ListOffsets: the ends of a log, and the offset at a time.

use super::Call;
use super::read::visible_end;
use crate::ErrorCode;
use crate::testing::state::State;
use crate::testing::storage::Found;
use crate::wire::messages::*;

/// In place of a timestamp, from version 7: the record with the latest time (KIP-734).
const MAX_TIMESTAMP: i64 = -3;

pub(super) fn list_offsets(call: &Call<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let state = call.shared.state.lock();
    let list = |topic: &str, wanted: &ListOffsetsPartition| {
        let (error_code, Found { offset, timestamp, leader_epoch }) =
            match find(call, &state, topic, wanted, request.isolation_level) {
                Ok(found) => (ErrorCode::NONE, found),
                Err(code) => (code, Found::NOTHING),
            };
        ListedPartition {
            partition_index: wanted.partition_index,
            error_code,
            timestamp,
            offset,
            leader_epoch,
        }
    };
    let topics = request.topics.iter().map(|topic| ListedTopic {
        name: topic.name.clone(),
        partitions: topic.partitions.iter().map(|wanted| list(&topic.name, wanted)).collect(),
    });
    ListOffsetsResponse { topics: topics.collect(), ..Default::default() }
}

fn find(
    call: &Call<'_>,
    state: &State,
    topic: &str,
    wanted: &ListOffsetsPartition,
    isolation_level: i8,
) -> Result<Found, ErrorCode> {
    call.check_fault()?;
    let topic = state.topics.get(topic).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let partition = topic.led_by(call.broker, wanted.partition_index, wanted.current_leader_epoch)?;
    let (log, epoch) = (&partition.log, partition.leader_epoch);
    let untimed = |offset, leader_epoch| Ok(Found { offset, leader_epoch, ..Found::NOTHING });
    let end = visible_end(partition, isolation_level);
    let by_time =
        |time| log.find_by_time(time).map(|found| if found.offset < end { found } else { Found::NOTHING });
    match wanted.timestamp {
        EARLIEST_TIMESTAMP => untimed(log.start_offset(), log.first_epoch().unwrap_or(epoch)),
        LATEST_TIMESTAMP => untimed(end, epoch),
        MAX_TIMESTAMP if call.version() >= 7 => by_time(log.max_timestamp().unwrap_or(0)),
        timestamp @ 0.. => by_time(timestamp),
        _ => Err(ErrorCode::UNSUPPORTED_VERSION),
    }
}
