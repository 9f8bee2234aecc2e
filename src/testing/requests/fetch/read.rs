//! What a fetch gets from each partition: records, a preferred read replica, or a diverging epoch.

use bytes::Bytes;

use super::FIRST_VERSION_WITH_TOPIC_IDS;
use crate::ErrorCode;
use crate::testing::fetch_session::RequestedPartition;
use crate::testing::requests::RequestContext;
use crate::testing::state::{State, rack_of};
use crate::testing::storage::Partition;
use crate::wire::messages::*;

/// Kafka's default for the broker's `fetch.max.bytes`.
const MAX_RESPONSE_BYTES: i32 = 55 << 20;
/// KIP-392.
const FIRST_VERSION_THAT_FOLLOWERS_SERVE: i16 = 11;
const READ_COMMITTED: i8 = 1;

pub(super) enum ReadOutcome<'a> {
    Records(&'a [u8]),
    PreferredReplica(i32),
    Diverged(EpochEnd),
}

pub(super) type Read<'a> = Result<(&'a Partition, ReadOutcome<'a>), ErrorCode>;

/// Reads the partitions in the order given. The response's first batch may exceed the size limits, so that a
/// consumer can always advance (KIP-74).
pub(super) fn read_all<'a>(
    context: &RequestContext<'_>,
    state: &'a State,
    request: &FetchRequest,
    requested: &[RequestedPartition],
) -> Vec<Read<'a>> {
    let budget = request.max_bytes.clamp(0, MAX_RESPONSE_BYTES) as usize;
    let replica_in_rack = state.running_brokers().into_iter().find(|id| rack_of(*id) == request.rack_id);
    let mut taken = 0;
    let read = |requested: &RequestedPartition| {
        let partition = find_partition(context, state, requested)?;
        let (log, params) = (&partition.log, &requested.params);
        // Only the leader redirects, and only to a replica that has the offset.
        if let Some(replica) =
            replica_in_rack.filter(|id| *id != context.broker && partition.replicas.contains(id))
            && partition.leader == Some(context.broker)
            && log.is_in_range(params.fetch_offset)
        {
            return Ok((partition, ReadOutcome::PreferredReplica(replica)));
        }
        if let Some(end) = log.find_divergence(params.last_fetched_epoch, params.fetch_offset)? {
            return Ok((partition, ReadOutcome::Diverged(end)));
        }
        let limit = budget.saturating_sub(taken).min(params.partition_max_bytes.max(0) as usize);
        let end = visible_end(partition, request.isolation_level);
        let bytes = log.read(params.fetch_offset..end, limit, taken == 0)?;
        taken += bytes.len();
        Ok((partition, ReadOutcome::Records(bytes)))
    };
    requested.iter().map(read).collect()
}

/// The last stable offset under `read_committed`, and otherwise the end of the log.
pub(crate) fn visible_end(partition: &Partition, isolation_level: i8) -> i64 {
    if isolation_level == READ_COMMITTED { partition.stable_offset() } else { partition.log.end_offset() }
}

fn find_partition<'a>(
    context: &RequestContext<'_>,
    state: &'a State,
    requested: &RequestedPartition,
) -> Result<&'a Partition, ErrorCode> {
    context.check_fault()?;
    if requested.name.is_empty() && context.version() >= FIRST_VERSION_WITH_TOPIC_IDS {
        return Err(ErrorCode::UNKNOWN_TOPIC_ID);
    }
    let topic = state.topics.get(&*requested.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    if topic.id.differs_from(requested.topic_id) {
        return Err(ErrorCode::INCONSISTENT_TOPIC_ID);
    }
    let FetchPartition { partition, current_leader_epoch, .. } = requested.params;
    if context.version() >= FIRST_VERSION_THAT_FOLLOWERS_SERVE {
        topic.replica_on(context.broker, partition, current_leader_epoch)
    } else {
        topic.led_by(context.broker, partition, current_leader_epoch)
    }
}

/// Whether the fetch can stop waiting. An error, a preferred replica or a diverging epoch is sent at once.
pub(super) fn can_respond(request: &FetchRequest, reads: &[Read<'_>]) -> bool {
    let enough = request.min_bytes.min(request.max_bytes).clamp(0, MAX_RESPONSE_BYTES) as usize;
    let sizes = reads.iter().map(|read| match read {
        Ok((_, ReadOutcome::Records(bytes))) => Some(bytes.len()),
        _ => None,
    });
    reads.is_empty() || sizes.sum::<Option<usize>>().is_none_or(|size| size >= enough)
}

pub(super) fn to_response(
    request: &FetchRequest,
    requested: &RequestedPartition,
    read: Read<'_>,
) -> FetchedPartition {
    let partition_index = requested.params.partition;
    let mut response =
        FetchedPartition { partition_index, records: Some(Bytes::new()), ..Default::default() };
    let (partition, outcome) = match read {
        Ok(read) => read,
        Err(error_code) => return FetchedPartition { error_code, ..response },
    };
    response.high_watermark = partition.log.end_offset();
    response.last_stable_offset = partition.stable_offset();
    response.log_start_offset = partition.log.start_offset();
    match outcome {
        ReadOutcome::Records(bytes) => {
            let end = partition.log.end_of_read(requested.params.fetch_offset, bytes.len());
            let aborted = partition.transactions.aborted_from(requested.params.fetch_offset);
            let aborted = aborted.filter(|it| !bytes.is_empty() && it.first_offset < end).cloned();
            response.aborted_transactions =
                (request.isolation_level == READ_COMMITTED).then(|| aborted.collect());
            response.records = Some(Bytes::copy_from_slice(bytes));
        }
        ReadOutcome::PreferredReplica(replica) => response.preferred_read_replica = replica,
        ReadOutcome::Diverged(end) => response.diverging_epoch = Some(end),
    }
    response
}
