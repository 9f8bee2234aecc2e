//! CreateTopics, DeleteTopics, CreatePartitions and DeleteRecords.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;

use super::Call;
use crate::ErrorCode;
use crate::testing::refusal::Refusal;
use crate::testing::state::State;
use crate::testing::storage::{Partition, Topic, TopicConfig};
use crate::topic::check_name;
use crate::wire::Uuid;
use crate::wire::messages::*;

/// Kafka's controller makes no more in one step.
const MAX_NEW_PARTITIONS: usize = 10_000;
const MAX_CLUSTER_PARTITIONS: usize = 100_000;
const DEFAULT_REPLICATION_FACTOR: usize = 3;

/// The replicas of each new partition.
type Placement = Vec<Vec<i32>>;

pub(super) fn create_topics(call: &Call<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let mut state = call.shared.state.lock();
    let create = |(wanted, verdict): (&CreatableTopic, Result<(), Refusal>)| {
        let name = wanted.name.clone();
        match verdict.and_then(|()| plan_topic(&mut state, wanted)) {
            Ok(topic) => {
                let created = CreatedTopic {
                    name: name.clone(),
                    topic_id: topic.id,
                    num_partitions: topic.partitions.len() as i32,
                    replication_factor: topic.replication_factor as i16,
                    configs: Some(Vec::new()),
                    ..Default::default()
                };
                if !request.validate_only {
                    state.topics.insert(name, topic);
                }
                created
            }
            Err(Refusal { code, message, .. }) => {
                CreatedTopic { name, error_code: code, error_message: message, ..Default::default() }
            }
        }
    };
    let topics = screen(call, &request.topics, |topic| &topic.name).map(create).collect();
    CreateTopicsResponse { topics, ..Default::default() }
}

pub(super) fn delete_topics(call: &Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let mut state = call.shared.state.lock();
    let delete = |(name, verdict): (&String, Result<(), Refusal>)| {
        let refusal = verdict.and_then(|()| delete_topic(&mut state, name)).err().unwrap_or_default();
        DeletedTopic { name: name.clone(), error_code: refusal.code, error_message: refusal.message }
    };
    let responses = screen(call, &request.topic_names, |name| name).map(delete).collect();
    call.shared.partitions_changed.notify_waiters();
    DeleteTopicsResponse { responses, ..Default::default() }
}

pub(super) fn create_partitions(
    call: &Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let mut state = call.shared.state.lock();
    let grow = |(wanted, verdict): (&GrowingTopic, Result<(), Refusal>)| {
        let outcome = verdict.and_then(|()| plan_growth(&state, wanted)).map(|partitions| {
            if let Some(topic) = state.topics.get_mut(&wanted.name).filter(|_| !request.validate_only) {
                topic.partitions.extend(partitions);
            }
        });
        let refusal = outcome.err().unwrap_or_default();
        GrownTopic { name: wanted.name.clone(), error_code: refusal.code, error_message: refusal.message }
    };
    let results = screen(call, &request.topics, |topic| &topic.name).map(grow).collect();
    CreatePartitionsResponse { results, ..Default::default() }
}

pub(super) fn delete_records(call: &Call<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let mut state = call.shared.state.lock();
    let mut trim = |name: &str, wanted: &TrimPartition| {
        call.check_fault()?;
        let topic = state.topics.get_mut(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let end = topic.led_by(call.broker, wanted.partition_index, -1)?.log.end_offset();
        let before = if wanted.offset == -1 { end } else { wanted.offset };
        if !topic.config.allows_deletion {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        if !(0..=end).contains(&before) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        let log = &mut topic.partitions[wanted.partition_index as usize].log;
        log.raise_start_offset(before);
        Ok(log.start_offset())
    };
    let topics = request.topics.into_iter().map(|TrimTopic { name, partitions }| {
        let partitions = partitions.iter().map(|wanted| {
            let start = trim(&name, wanted);
            let (low_watermark, error_code) = (start.unwrap_or(-1), start.err().unwrap_or_default());
            TrimmedPartition { partition_index: wanted.partition_index, low_watermark, error_code }
        });
        TrimmedTopic { partitions: partitions.collect(), name }
    });
    let topics = topics.collect();
    call.shared.partitions_changed.notify_waiters();
    DeleteRecordsResponse { topics, ..Default::default() }
}

/// Each topic of a request once, with whether to go on with it.
fn screen<'a, T>(
    call: &Call<'_>,
    topics: &'a [T],
    name_of: fn(&T) -> &String,
) -> impl Iterator<Item = (&'a T, Result<(), Refusal>)> {
    let mut mentions = BTreeMap::<_, usize>::new();
    topics.iter().for_each(|topic| *mentions.entry(name_of(topic)).or_default() += 1);
    topics.iter().filter_map(move |topic| {
        let verdict = match mentions.remove(name_of(topic))? {
            1 => call.check_fault().map_err(Refusal::from),
            _ => Err(Refusal::new(ErrorCode::INVALID_REQUEST, "the request names the topic more than once")),
        };
        Some((topic, verdict))
    })
}

fn delete_topic(state: &mut State, name: &str) -> Result<(), Refusal> {
    state.topics.remove(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    for group in state.groups.values_mut() {
        group.offsets.remove(name);
        for offsets in group.pending_offsets.values_mut() {
            offsets.retain(|partition, _| partition.topic() != name);
        }
    }
    Ok(())
}

/// If that fails, the client learns from its metadata that there is no such topic.
pub(super) fn create_on_first_use(state: &mut State, name: &str) {
    let wanted = CreatableTopic {
        name: name.to_owned(),
        num_partitions: -1,
        replication_factor: -1,
        ..Default::default()
    };
    if let Ok(topic) = plan_topic(state, &wanted) {
        state.topics.insert(wanted.name, topic);
    }
}

fn plan_topic(state: &mut State, wanted: &CreatableTopic) -> Result<Topic, Refusal> {
    check_new_name(state, &wanted.name)?;
    let config = TopicConfig::parse(&wanted.configs)?;
    let placement = if wanted.assignments.is_empty() {
        let factor = match wanted.replication_factor {
            -1 => DEFAULT_REPLICATION_FACTOR.min(state.running_brokers().len()),
            factor => factor.max(0) as usize,
        };
        let count = if wanted.num_partitions == -1 {
            state.policies.default_partitions
        } else {
            wanted.num_partitions.max(0) as usize
        };
        // Going on where the last topic ended spreads the leaders of small topics too.
        spread(state, count, factor, partition_count(state))?
    } else {
        stated_placement(wanted)?
    };
    let replication_factor = placement.first().map_or(0, Vec::len);
    let partitions = build_partitions(state, placement, replication_factor)?;
    Ok(Topic { id: Uuid(state.rng.random()), config, replication_factor, partitions })
}

fn check_new_name(state: &State, name: &str) -> Result<(), Refusal> {
    check_name(name).map_err(|error| Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, error))?;
    if state.topics.contains_key(name) {
        return Err(ErrorCode::TOPIC_ALREADY_EXISTS.into());
    }
    // Kafka's metrics cannot tell '.' from '_'.
    let flat = name.replace('.', "_");
    match state.topics.keys().find(|other| other.len() == flat.len() && other.replace('.', "_") == flat) {
        Some(other) => {
            Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, format!("it collides with {other}")))
        }
        None => Ok(()),
    }
}

fn stated_placement(wanted: &CreatableTopic) -> Result<Placement, Refusal> {
    if wanted.num_partitions != -1 || wanted.replication_factor != -1 {
        let fault = "with an assignment, the partition count and the replication factor must be -1";
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault));
    }
    let mut assignments: Vec<_> = wanted.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if (0..).zip(&assignments).any(|(index, assignment)| assignment.partition_index != index) {
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, "partitions must count up from 0"));
    }
    Ok(assignments.into_iter().map(|assignment| assignment.broker_ids.clone()).collect())
}

fn plan_growth(state: &State, wanted: &GrowingTopic) -> Result<Vec<Partition>, Refusal> {
    let topic = state.topics.get(&wanted.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let present = topic.partitions.len();
    let added = (wanted.count.max(0) as usize).saturating_sub(present);
    if added == 0 {
        let fault = format!("the topic has {present} partition(s), and can only grow");
        return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, fault));
    }
    let placement = match &wanted.assignments {
        Some(stated) if stated.len() == added => stated.iter().map(|new| new.broker_ids.clone()).collect(),
        Some(_) => {
            let fault = "each new partition needs one list of replicas";
            return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, fault));
        }
        None => {
            let last_leader = topic.partitions.last().and_then(|last| last.replicas.first());
            let start = state.running_brokers().partition_point(|id| Some(id) <= last_leader);
            spread(state, added, topic.replication_factor, start)?
        }
    };
    build_partitions(state, placement, topic.replication_factor)
}

/// Deals `count` partitions round the running brokers, from the one at `start`.
fn spread(state: &State, count: usize, factor: usize, start: usize) -> Result<Placement, Refusal> {
    let running = state.running_brokers();
    if !(1..=running.len()).contains(&factor) {
        let fault = format!("{} broker(s) are running", running.len());
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, fault));
    }
    check_room(state, count)?;
    let replicas =
        |first| (first..first + factor).map(|index: usize| running[index % running.len()]).collect();
    Ok((start..start + count).map(replicas).collect())
}

fn build_partitions(state: &State, placement: Placement, factor: usize) -> Result<Vec<Partition>, Refusal> {
    check_room(state, placement.len())?;
    let running = state.running_brokers();
    let build = |replicas: Vec<i32>| {
        let known: BTreeSet<_> = replicas.iter().filter(|id| state.brokers.contains_key(id)).collect();
        if replicas.len() != factor || known.len() != factor || !known.iter().any(|id| running.contains(id)) {
            let fault = "all partitions need the same number of distinct brokers, and one that is running";
            return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, fault));
        }
        Ok(Partition::new(replicas, &running))
    };
    placement.into_iter().map(build).collect()
}

fn check_room(state: &State, count: usize) -> Result<(), Refusal> {
    if (1..=MAX_NEW_PARTITIONS).contains(&count) && partition_count(state) + count <= MAX_CLUSTER_PARTITIONS {
        return Ok(());
    }
    let fault = format!(
        "the test cluster adds 1 to {MAX_NEW_PARTITIONS} partitions at a time, and holds {MAX_CLUSTER_PARTITIONS}"
    );
    Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, fault))
}

fn partition_count(state: &State) -> usize {
    state.topics.values().map(|topic| topic.partitions.len()).sum()
}
