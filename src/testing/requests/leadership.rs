//! DescribeQuorum, ElectLeaders and the reassignment of partitions.

use std::collections::BTreeSet;

use super::Call;
use crate::ErrorCode;
use crate::testing::refusal::{Refusal, code_of};
use crate::testing::state::State;
use crate::testing::storage::Partition;
use crate::wire::messages::*;

/// Every broker is a voter. There is no log of metadata, so its offsets are all 0.
pub(super) fn describe_quorum(call: &Call<'_>, _: DescribeQuorumRequest) -> DescribeQuorumResponse {
    if let Err(error_code) = call.check_fault() {
        return DescribeQuorumResponse { error_code, ..Default::default() };
    }
    let state = call.shared.state.lock();
    let voter = |id: &i32| QuorumReplica { replica_id: *id, ..Default::default() };
    let quorum = DescribedQuorum {
        leader_id: state.running_brokers().first().copied().unwrap_or(-1),
        leader_epoch: state.controller_epoch,
        current_voters: state.brokers.keys().map(voter).collect(),
        ..Default::default()
    };
    let topic = DescribedQuorumTopic { topic_name: QUORUM_TOPIC.to_owned(), partitions: vec![quorum] };
    DescribeQuorumResponse { topics: vec![topic], ..Default::default() }
}

pub(super) fn elect(call: &Call<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let state = &mut *call.shared.state.lock();
    let (running, is_for_all) = (state.running_brokers(), request.topic_partitions.is_none());
    let elect = |partition: &mut Partition| {
        let preferred = partition.replicas.first().copied();
        let refusal = match (request.election_type, partition.leader) {
            (UNCLEAN_ELECTION, Some(_)) => ErrorCode::ELECTION_NOT_NEEDED,
            // Any running replica would have been elected already.
            (UNCLEAN_ELECTION, None) => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
            (_, leader) if leader == preferred => ErrorCode::ELECTION_NOT_NEEDED,
            _ if preferred.is_some_and(|id| running.contains(&id)) => {
                partition.set_leader(preferred);
                return Ok(());
            }
            _ => ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
        };
        Err(refusal.into())
    };
    let wanted = request.topic_partitions.unwrap_or_else(|| all_partitions(state));
    let results = wanted.into_iter().map(|PartitionNumbers { name, partitions }| {
        let verdicts = partitions.into_iter().map(|index| change(call, state, &name, index, elect));
        let verdicts =
            verdicts.filter(|verdict| !is_for_all || verdict.error_code != ErrorCode::ELECTION_NOT_NEEDED);
        TopicVerdicts { partitions: verdicts.collect(), name }
    });
    ElectLeadersResponse { results: results.collect(), ..Default::default() }
}

pub(super) fn reassign(call: &Call<'_>, request: AlterReassignmentsRequest) -> AlterReassignmentsResponse {
    let state = &mut *call.shared.state.lock();
    let (running, known) = (state.running_brokers(), BTreeSet::from_iter(state.brokers.keys().copied()));
    let reassign = |partition: &mut Partition, replicas: Option<Vec<i32>>| {
        let Some(replicas) = replicas else {
            let was_moving = partition.cancel_move(&running);
            return if was_moving { Ok(()) } else { Err(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS.into()) };
        };
        let distinct = BTreeSet::from_iter(replicas.iter().copied());
        if replicas.is_empty() || distinct.len() != replicas.len() || !distinct.is_subset(&known) {
            let fault = format!("name one or more of the brokers {known:?}, each once");
            return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, fault));
        }
        partition.start_move(replicas, &running);
        Ok(())
    };
    let responses = request.topics.into_iter().map(|ReassignableTopic { name, partitions }| {
        let verdicts = partitions.into_iter().map(|ReassignablePartition { partition_index, replicas }| {
            change(call, state, &name, partition_index, |partition| reassign(partition, replicas))
        });
        TopicVerdicts { partitions: verdicts.collect(), name }
    });
    AlterReassignmentsResponse { responses: responses.collect(), ..Default::default() }
}

pub(super) fn list_reassignments(
    call: &Call<'_>,
    request: ListReassignmentsRequest,
) -> ListReassignmentsResponse {
    let state = call.shared.state.lock();
    let describe = |name: &str, partition_index: u32| {
        let partition = state.topics.get(name)?.partitions.get(partition_index as usize)?;
        let moving = partition.moving.as_ref()?;
        let outside =
            |some: &[i32]| partition.replicas.iter().copied().filter(|id| !some.contains(id)).collect();
        Some(MovingPartition {
            partition_index,
            replicas: partition.replicas.clone(),
            adding_replicas: outside(&moving.from),
            removing_replicas: outside(&moving.to),
        })
    };
    let topics =
        request.topics.unwrap_or_else(|| all_partitions(&state)).into_iter().map(|topic| MovingTopic {
            partitions: topic.partitions.iter().filter_map(|index| describe(&topic.name, *index)).collect(),
            name: topic.name,
        });
    ListReassignmentsResponse {
        error_code: code_of(call.check_fault()),
        topics: topics.filter(|topic| !topic.partitions.is_empty()).collect(),
        ..Default::default()
    }
}

fn all_partitions(state: &State) -> Vec<PartitionNumbers> {
    let numbers = |name: &String, count: usize| PartitionNumbers {
        name: name.clone(),
        partitions: (0..count as u32).collect(),
    };
    state.topics.iter().map(|(name, topic)| numbers(name, topic.partitions.len())).collect()
}

fn change(
    call: &Call<'_>,
    state: &mut State,
    topic: &str,
    partition_index: u32,
    change: impl FnOnce(&mut Partition) -> Result<(), Refusal>,
) -> PartitionVerdict {
    let partition =
        state.topics.get_mut(topic).and_then(|topic| topic.partitions.get_mut(partition_index as usize));
    let partition = call.check_fault().and(partition.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    let refusal = partition.map_err(Refusal::from).and_then(change).err().unwrap_or_default();
    call.shared.partitions_changed.notify_waiters();
    PartitionVerdict { partition_index, error_code: refusal.code, error_message: refusal.message }
}
