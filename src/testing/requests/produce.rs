//! Produce and InitProducerId.

use super::{Call, Hangup, transaction};
use crate::testing::refusal::Refusal;
use crate::testing::state::State;
use crate::testing::storage::{Appended, validate_batch};
use crate::testing::transaction::{Holder, Scope};
use crate::wire::messages::*;
use crate::{ErrorCode, TopicPartition};

const ACKS_ALL: i16 = -1;
const ACKS_NONE: i16 = 0;
const ACKS_LEADER: i16 = 1;

/// `None` if the client wants no response.
pub(super) fn produce(call: &Call<'_>, request: ProduceRequest) -> Result<Option<ProduceResponse>, Hangup> {
    let mut state = call.shared.state.lock();
    let mut response = ProduceResponse::default();
    for topic in &request.topics {
        let name = state.topic_name(&topic.name, topic.topic_id);
        let partitions = topic.partitions.iter().map(|data| {
            write(call, &mut state, &request, &name, data).unwrap_or_else(|refusal| ProducedPartition {
                index: data.index,
                error_code: refusal.code,
                error_message: refusal.message,
                record_errors: refusal.records,
                ..Default::default()
            })
        });
        response.topics.push(ProducedTopic {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: partitions.collect(),
        });
    }
    if let State { memory_limit: Some(limit), topics, .. } = &mut *state {
        let partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
        limit.after_writing(partitions.filter_map(|data| Some(data.records.as_deref()?.len())).sum(), topics);
    }
    drop(state);
    call.shared.partitions_changed.notify_waiters();
    if request.acks != ACKS_NONE {
        return Ok(Some(response));
    }
    // Closing the connection is the only way to tell this client that something is wrong.
    let mut outcomes = response.topics.iter().flat_map(|topic| &topic.partitions);
    match outcomes.find(|outcome| outcome.error_code.is_error()) {
        Some(failed) => Err(Hangup::UnackedWrite(failed.error_code)),
        None => Ok(None),
    }
}

fn write(
    call: &Call<'_>,
    state: &mut State,
    request: &ProduceRequest,
    name: &Result<String, ErrorCode>,
    data: &ProducePartition,
) -> Result<ProducedPartition, Refusal> {
    call.check_fault()?;
    if ![ACKS_ALL, ACKS_NONE, ACKS_LEADER].contains(&request.acks) {
        return Err(ErrorCode::INVALID_REQUIRED_ACKS.into());
    }
    let name = &name.clone()?;
    let running = state.running_brokers();
    let topic = state.topics.get(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let partition = topic.led_by(call.broker, data.index, -1)?;
    // Kafka never asks for more replicas than the partition has.
    let required = topic.config.min_in_sync_replicas.min(partition.replicas.len());
    if request.acks == ACKS_ALL && partition.in_sync(&running).len() < required {
        return Err(ErrorCode::NOT_ENOUGH_REPLICAS.into());
    }
    let bytes = data.records.as_deref().unwrap_or_default();
    let now_millis = call.shared.clock.now_millis();
    let batch = validate_batch(bytes, &topic.config, call.version(), now_millis)?;
    if batch.header.is_transactional() {
        let id = request.transactional_id.as_ref().ok_or(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)?;
        let (claim, partition) = (Holder::of(batch.header.sequence), TopicPartition::new(name, data.index));
        let add = |scope: &mut Scope| scope.partitions.extend([partition.clone()]);
        transaction::admit_write(call, state, id, claim, add, |scope| scope.partitions.contains(&partition))?;
    }
    let topic = state.topics.get_mut(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let partition = &mut topic.partitions[data.index as usize];
    let producer_id = batch.header.sequence.producer_id;
    partition.expire_producer(producer_id, now_millis, state.policies.producer_id_expiration);
    let log_start_offset = partition.log.start_offset();
    let answer = ProducedPartition { index: data.index, log_start_offset, ..Default::default() };
    Ok(match partition.append(batch, now_millis) {
        Ok(Appended { base_offset, timestamp }) => {
            ProducedPartition { base_offset, log_append_time_ms: timestamp, ..answer }
        }
        Err(error_code) => ProducedPartition { error_code, ..answer },
    })
}

/// Without transactions Kafka gives a new id every time, even to a producer that states its old one.
pub(super) fn init_producer_id(call: &Call<'_>, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let refuse = |error_code| InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() };
    if let Err(code) = call.check_fault() {
        return refuse(code);
    }
    if (request.producer_id == -1) != (request.producer_epoch == -1) {
        return refuse(ErrorCode::INVALID_REQUEST);
    }
    let holder = match &request.transactional_id {
        Some(id) => transaction::init(call, id, &request),
        None => Ok(Holder { id: call.shared.state.lock().new_producer_id(), epoch: 0 }),
    };
    holder.map_or_else(refuse, |Holder { id, epoch }| InitProducerIdResponse {
        producer_id: id,
        producer_epoch: epoch,
        ..Default::default()
    })
}
