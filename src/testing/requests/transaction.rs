//! The requests of transactions.

use std::time::Duration;

use tokio::time::Instant;

use super::Call;
use super::offsets::{by_id, check_offset};
use crate::testing::ApiKey;
use crate::testing::group::Identity;
use crate::testing::refusal::code_of;
use crate::testing::retention::Commit;
use crate::testing::state::State;
use crate::testing::transaction::{Holder, Scope, TransactionalId};
use crate::wire::Uuid;
use crate::wire::messages::*;
use crate::{ErrorCode, TopicPartition};

/// Kafka's default for `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MILLIS: i32 = 900_000;

pub(super) fn init(call: &Call<'_>, id: &str, request: &InitProducerIdRequest) -> Result<Holder, ErrorCode> {
    let mut state = call.shared.state.lock();
    check_coordinator(call, &state, id)?;
    if !(1..=MAX_TIMEOUT_MILLIS).contains(&request.transaction_timeout_ms) {
        return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
    }
    let timeout = Duration::from_millis(request.transaction_timeout_ms as u64);
    let claim =
        Some(Holder { id: request.producer_id, epoch: request.producer_epoch }).filter(|it| it.id >= 0);
    let (spare_id, v2) = (state.new_producer_id(), state.has_transactions_v2);
    let (now, reserves_abort_epoch) = (Instant::now(), state.policies.reserves_abort_epoch);
    state.expire_transactional_id(now, id);
    let known =
        state.transactions.entry(id.to_owned()).or_insert_with(|| TransactionalId::new(now, spare_id));
    if !reserves_abort_epoch && claim.is_none_or(|claim| claim == known.holder) {
        known.abort_in_place(now);
    }
    let outcome = known.init(now, claim, timeout, spare_id, v2);
    state.write_markers(call.shared, id);
    outcome.map_err(|code| for_client(call, code))
}

pub(super) fn add_partitions(
    call: &Call<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut state = call.shared.state.lock();
    let wanted = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| TopicPartition::new(&topic.name, *partition))
    });
    let verdict = call.check_fault().and_then(|()| {
        if wanted.clone().any(|it| !state.has_partition(it.topic(), it.partition())) {
            return Err(ErrorCode::OPERATION_NOT_ATTEMPTED);
        }
        check_coordinator(call, &state, &request.transactional_id)?;
        let claim = Holder { id: request.producer_id, epoch: request.producer_epoch };
        open(call, &mut state, &request.transactional_id, claim)?.partitions.extend(wanted);
        Ok(())
    });
    let topics = request.topics.into_iter().map(|AddPartitionsTopic { name, partitions }| {
        let partitions = partitions.into_iter().map(|partition_index| CommittedPartition {
            partition_index,
            error_code: match verdict {
                Err(ErrorCode::OPERATION_NOT_ATTEMPTED) if !state.has_partition(&name, partition_index) => {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                }
                verdict => for_client(call, code_of(verdict)),
            },
        });
        CommittedTopic { partitions: partitions.collect(), name, ..Default::default() }
    });
    AddPartitionsToTxnResponse { topics: topics.collect(), ..Default::default() }
}

pub(super) fn add_offsets(call: &Call<'_>, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    let mut state = call.shared.state.lock();
    let claim = Holder { id: request.producer_id, epoch: request.producer_epoch };
    let verdict = check_coordinator(call, &state, &request.transactional_id).and_then(|()| {
        open(call, &mut state, &request.transactional_id, claim)?.groups.insert(request.group_id);
        Ok(())
    });
    AddOffsetsToTxnResponse { error_code: for_client(call, code_of(verdict)), ..Default::default() }
}

pub(super) fn end(call: &Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let (mut state, id) = (call.shared.state.lock(), &request.transactional_id);
    let claim = Holder { id: request.producer_id, epoch: request.producer_epoch };
    let outcome = check_coordinator(call, &state, id).and_then(|()| {
        let spare_id = state.new_producer_id();
        find(&mut state, id)?.end(Instant::now(), claim, request.committed, spare_id, speaks_v2(call))
    });
    state.write_markers(call.shared, id);
    match outcome {
        Ok(Holder { id, epoch }) => {
            EndTxnResponse { producer_id: id, producer_epoch: epoch, ..Default::default() }
        }
        Err(code) => EndTxnResponse { error_code: for_client(call, code), ..Default::default() },
    }
}

pub(super) fn commit_offsets(call: &Call<'_>, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let mut state = call.shared.state.lock();
    let verdict = admit_offsets(call, &mut state, &request);
    let mut stage = |name: &str, topic_id: Uuid, offset: TxnOffsetCommitPartition| {
        let offset = OffsetCommitPartition {
            partition_index: offset.partition_index,
            committed_offset: offset.committed_offset,
            committed_leader_epoch: offset.committed_leader_epoch,
            committed_metadata: offset.committed_metadata,
        };
        let topic = check_offset(call, &state, name, topic_id, &offset, verdict)?;
        let pending = state.group(&request.group_id).pending_offsets.entry(request.producer_id).or_default();
        let partition = TopicPartition::new(topic, offset.partition_index);
        pending.insert(partition, Some(Commit { offset, time: Instant::now() }));
        Ok(())
    };
    let topics = request.topics.into_iter().map(|TxnOffsetCommitTopic { name, topic_id, partitions }| {
        let partitions = partitions.into_iter().map(|offset| CommittedPartition {
            partition_index: offset.partition_index,
            error_code: code_of(stage(&name, topic_id, offset)),
        });
        TxnCommittedTopic { partitions: partitions.collect(), name, topic_id }
    });
    TxnOffsetCommitResponse { topics: topics.collect(), ..Default::default() }
}

fn admit_offsets(
    call: &Call<'_>,
    state: &mut State,
    request: &TxnOffsetCommitRequest,
) -> Result<(), ErrorCode> {
    let TxnOffsetCommitRequest { group_id, member_id, generation_id, group_instance_id, .. } = request;
    call.coordinated(state, group_id)?;
    let claim = Holder { id: request.producer_id, epoch: request.producer_epoch };
    let add = |scope: &mut Scope| scope.groups.extend([group_id.clone()]);
    admit_write(call, state, &request.transactional_id, claim, add, |scope| scope.groups.contains(group_id))?;
    // A client that names no member is not fenced by the group.
    if *generation_id < 0 && member_id.is_empty() && group_instance_id.is_none() {
        return Ok(());
    }
    let named = request
        .topics
        .iter()
        .flat_map(|it| it.partitions.iter().map(|p| (&*it.name, it.topic_id, p.partition_index)));
    let partitions = by_id(state, named);
    let group = state.group(group_id);
    // Older versions of the request know neither GROUP_ID_NOT_FOUND nor STALE_MEMBER_EPOCH (KIP-1319).
    let for_version = |code| if call.version() >= 6 { code } else { ErrorCode::ILLEGAL_GENERATION };
    if !group.exists() {
        return Err(for_version(ErrorCode::GROUP_ID_NOT_FOUND));
    }
    let verdict = match group.consumer_group() {
        Some(group) => group.admit_offsets(member_id, *generation_id, &partitions),
        None => {
            let who = Identity::new(member_id, group_instance_id);
            group.drive(|group| group.admit_transactional_commit(who, *generation_id))
        }
    };
    verdict.map_err(|code| if code == ErrorCode::STALE_MEMBER_EPOCH { for_version(code) } else { code })
}

/// What a broker asks the coordinator before a write (KIP-890): under version 2 to `add` it to the
/// transaction, and under version 1 whether that `holds` it.
pub(super) fn admit_write(
    call: &Call<'_>,
    state: &mut State,
    id: &str,
    claim: Holder,
    add: impl FnOnce(&mut Scope),
    holds: impl FnOnce(&Scope) -> bool,
) -> Result<(), ErrorCode> {
    let outcome = if speaks_v2(call) {
        open(call, state, id, claim).map(add)
    } else {
        let knows_abortable = call.version() >= if call.api == ApiKey::Produce { 11 } else { 4 };
        let code =
            if knows_abortable { ErrorCode::TRANSACTION_ABORTABLE } else { ErrorCode::INVALID_TXN_STATE };
        find(state, id).and_then(|known| holds(known.scope(claim)?).then_some(()).ok_or(code))
    };
    outcome.map_err(|code| for_client(call, code))
}

/// Kafka goes by the request's version, whatever the cluster's feature says.
fn speaks_v2(call: &Call<'_>) -> bool {
    call.version() >= if call.api == ApiKey::Produce { 12 } else { 5 }
}

fn open<'s>(
    call: &Call<'_>,
    state: &'s mut State,
    id: &str,
    claim: Holder,
) -> Result<&'s mut Scope, ErrorCode> {
    call.shared.groups_changed.notify_one();
    find(state, id)?.open(Instant::now(), claim)
}

fn find<'s>(state: &'s mut State, id: &str) -> Result<&'s mut TransactionalId, ErrorCode> {
    state.expire_transactional_id(Instant::now(), id);
    state.transactions.get_mut(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
}

fn check_coordinator(call: &Call<'_>, state: &State, id: &str) -> Result<(), ErrorCode> {
    call.check_fault()?;
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    if state.transaction_coordinator(id) == Some(call.broker) {
        Ok(())
    } else {
        Err(ErrorCode::NOT_COORDINATOR)
    }
}

/// Only the coordinator says "fenced", and only to clients that know the code (KIP-588).
fn for_client(call: &Call<'_>, code: ErrorCode) -> ErrorCode {
    let knows_fenced = match call.api {
        ApiKey::Produce | ApiKey::TxnOffsetCommit => false,
        ApiKey::InitProducerId => call.version() >= 4,
        _ => call.version() >= 2,
    };
    if code == ErrorCode::PRODUCER_FENCED && !knows_fenced { ErrorCode::INVALID_PRODUCER_EPOCH } else { code }
}
