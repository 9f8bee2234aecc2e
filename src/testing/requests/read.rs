//! What a fetch gets from each partition: records within its limits, or a reason to look elsewhere.

use bytes::Bytes;

use super::Call;
use super::fetch::FIRST_VERSION_WITH_TOPIC_IDS;
use crate::ErrorCode;
use crate::testing::fetch_session::Wanted;
use crate::testing::state::{State, rack_of};
use crate::testing::storage::Partition;
use crate::wire::messages::*;

/// Kafka's default for the broker's `fetch.max.bytes`.
const MAX_RESPONSE_BYTES: i32 = 55 << 20;
/// KIP-392.
const FIRST_VERSION_THAT_FOLLOWERS_SERVE: i16 = 11;
const READ_COMMITTED: i8 = 1;

pub(super) enum Yield<'a> {
    Records(&'a [u8]),
    PreferredReplica(i32),
    Diverged(EpochEnd),
}

pub(super) type Read<'a> = Result<(&'a Partition, Yield<'a>), ErrorCode>;

/// Partitions fill in the order given. The first batch of all ignores the limits, so that a consumer
/// can always advance (KIP-74).
pub(super) fn read_all<'a>(
    call: &Call<'_>,
    state: &'a State,
    request: &FetchRequest,
    wanted: &[Wanted],
) -> Vec<Read<'a>> {
    let budget = request.max_bytes.clamp(0, MAX_RESPONSE_BYTES) as usize;
    let nearby = state.running_brokers().into_iter().find(|id| rack_of(*id) == request.rack_id);
    let mut taken = 0;
    let read = |wanted: &Wanted| {
        let partition = find_partition(call, state, wanted)?;
        let (log, terms) = (&partition.log, &wanted.terms);
        // Only the leader redirects, and only to a replica that has the offset.
        if let Some(replica) = nearby.filter(|id| *id != call.broker && partition.replicas.contains(id))
            && partition.leader == Some(call.broker)
            && log.reaches(terms.fetch_offset)
        {
            return Ok((partition, Yield::PreferredReplica(replica)));
        }
        if let Some(end) = log.find_divergence(terms.last_fetched_epoch, terms.fetch_offset)? {
            return Ok((partition, Yield::Diverged(end)));
        }
        let limit = budget.saturating_sub(taken).min(terms.partition_max_bytes.max(0) as usize);
        let end = visible_end(partition, request.isolation_level);
        let bytes = log.read(terms.fetch_offset..end, limit, taken == 0)?;
        taken += bytes.len();
        Ok((partition, Yield::Records(bytes)))
    };
    wanted.iter().map(read).collect()
}

pub(super) fn visible_end(partition: &Partition, isolation_level: i8) -> i64 {
    if isolation_level == READ_COMMITTED { partition.stable_offset() } else { partition.log.end_offset() }
}

fn find_partition<'a>(
    call: &Call<'_>,
    state: &'a State,
    wanted: &Wanted,
) -> Result<&'a Partition, ErrorCode> {
    call.check_fault()?;
    if wanted.name.is_empty() && call.version() >= FIRST_VERSION_WITH_TOPIC_IDS {
        return Err(ErrorCode::UNKNOWN_TOPIC_ID);
    }
    let topic = state.topics.get(&*wanted.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    if topic.id.differs_from(wanted.topic_id) {
        return Err(ErrorCode::INCONSISTENT_TOPIC_ID);
    }
    let FetchPartition { partition, current_leader_epoch, .. } = wanted.terms;
    if call.version() >= FIRST_VERSION_THAT_FOLLOWERS_SERVE {
        topic.replica_on(call.broker, partition, current_leader_epoch)
    } else {
        topic.led_by(call.broker, partition, current_leader_epoch)
    }
}

/// Anything but records is sent at once, as waiting would not change it.
pub(super) fn is_worth_sending(request: &FetchRequest, reads: &[Read<'_>]) -> bool {
    let enough = request.min_bytes.min(request.max_bytes).clamp(0, MAX_RESPONSE_BYTES) as usize;
    let sizes = reads.iter().map(|read| match read {
        Ok((_, Yield::Records(bytes))) => Some(bytes.len()),
        _ => None,
    });
    reads.is_empty() || sizes.sum::<Option<usize>>().is_none_or(|size| size >= enough)
}

pub(super) fn describe(request: &FetchRequest, wanted: &Wanted, read: Read<'_>) -> FetchedPartition {
    let partition_index = wanted.terms.partition;
    let mut answer = FetchedPartition { partition_index, records: Some(Bytes::new()), ..Default::default() };
    let (partition, outcome) = match read {
        Ok(read) => read,
        Err(error_code) => return FetchedPartition { error_code, ..answer },
    };
    answer.high_watermark = partition.log.end_offset();
    answer.last_stable_offset = partition.stable_offset();
    answer.log_start_offset = partition.log.start_offset();
    match outcome {
        Yield::Records(bytes) => {
            let end = partition.log.end_of_read(wanted.terms.fetch_offset, bytes.len());
            let aborted = partition.transactions.aborted_from(wanted.terms.fetch_offset);
            let aborted = aborted.filter(|it| !bytes.is_empty() && it.first_offset < end).cloned();
            answer.aborted_transactions =
                (request.isolation_level == READ_COMMITTED).then(|| aborted.collect());
            answer.records = Some(Bytes::copy_from_slice(bytes));
        }
        Yield::PreferredReplica(replica) => answer.preferred_read_replica = replica,
        Yield::Diverged(end) => answer.diverging_epoch = Some(end),
    }
    answer
}
