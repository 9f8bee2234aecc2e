//! OffsetCommit and OffsetFetch.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::Call;
use crate::testing::consumer_group::Partitions;
use crate::testing::coordinator::HostedGroup;
use crate::testing::group::Identity;
use crate::testing::refusal::code_of;
use crate::testing::retention::Commit;
use crate::testing::state::State;
use crate::wire::Uuid;
use crate::wire::messages::*;
use crate::{ErrorCode, TopicPartition};

/// Kafka's default for `offset.metadata.max.bytes`, which in fact counts UTF-16 units.
const MAX_METADATA_LENGTH: usize = 4096;

pub(super) fn commit(call: &Call<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let mut state = call.shared.state.lock();
    let verdict = admit_commit(call, &mut state, &request);
    let mut commit = |name: &str, topic_id: Uuid, offset: OffsetCommitPartition| {
        let topic = &check_offset(call, &state, name, topic_id, &offset, verdict)?;
        // The later write to the offsets log wins, whenever its transaction ends.
        let partition = TopicPartition::new(topic, offset.partition_index);
        let pending = state.group(&request.group_id).pending_offsets.values_mut();
        pending.filter_map(|offsets| offsets.get_mut(&partition)).for_each(|offset| *offset = None);
        let offsets = state.group(&request.group_id).offsets.entry(topic.to_owned()).or_default();
        offsets.insert(offset.partition_index, Commit { offset, time: Instant::now() });
        Ok(())
    };
    let topics = request.topics.into_iter().map(|OffsetCommitTopic { name, topic_id, partitions }| {
        let partitions = partitions.into_iter().map(|offset| CommittedPartition {
            partition_index: offset.partition_index,
            error_code: code_of(commit(&name, topic_id, offset)),
        });
        CommittedTopic { partitions: partitions.collect(), name, topic_id }
    });
    OffsetCommitResponse { topics: topics.collect(), ..Default::default() }
}

/// Returns the topic's name. `verdict` is that on the request as a whole.
pub(super) fn check_offset(
    call: &Call<'_>,
    state: &State,
    name: &str,
    topic_id: Uuid,
    offset: &OffsetCommitPartition,
    verdict: Result<(), ErrorCode>,
) -> Result<String, ErrorCode> {
    call.check_fault()?;
    let topic = state.topic_name(name, topic_id)?;
    if !state.has_partition(&topic, offset.partition_index) {
        return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    }
    verdict?;
    let length = offset.committed_metadata.as_ref().map_or(0, |text| text.encode_utf16().count());
    if length > MAX_METADATA_LENGTH { Err(ErrorCode::OFFSET_METADATA_TOO_LARGE) } else { Ok(topic) }
}

/// Those of these partitions that exist, as a KIP-848 group names them.
pub(super) fn by_id<'a>(state: &State, partitions: impl Iterator<Item = (&'a str, Uuid, u32)>) -> Partitions {
    let named = partitions.filter_map(|(name, id, index)| Some((state.topic_name(name, id).ok()?, index)));
    let existing = named.filter(|(topic, index)| state.has_partition(topic, *index));
    existing.map(|(topic, index)| (state.topics[&topic].id, index)).collect()
}

fn admit_commit(call: &Call<'_>, state: &mut State, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
    let named = request
        .topics
        .iter()
        .flat_map(|it| it.partitions.iter().map(|p| (&*it.name, it.topic_id, p.partition_index)));
    let partitions = by_id(state, named);
    let group = call.coordinated(state, &request.group_id)?;
    if request.generation_id >= 0 && !group.exists() {
        return Err(if call.version() >= 9 {
            ErrorCode::GROUP_ID_NOT_FOUND
        } else {
            ErrorCode::ILLEGAL_GENERATION
        });
    }
    if let Some(group) = group.consumer_group() {
        return group.admit_commit(&request.member_id, request.generation_id, call.version(), &partitions);
    }
    let who = Identity::new(&request.member_id, &request.group_instance_id);
    group.drive(|group| group.admit_commit(Instant::now(), who, request.generation_id))
}

pub(super) fn fetch(call: &Call<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let mut state = call.shared.state.lock();
    if call.version() < 8 {
        let wanted =
            OffsetFetchGroup { group_id: request.group_id, topics: request.topics, ..Default::default() };
        let StoredGroup { topics, error_code, .. } =
            fetch_group(call, &mut state, wanted, request.require_stable);
        return OffsetFetchResponse { topics, error_code, ..Default::default() };
    }
    // Each group and partition is answered once, or a small request could ask for a huge response.
    let mut seen = BTreeSet::new();
    let groups = request.groups.into_iter().filter(|group| seen.insert(group.group_id.clone()));
    let groups = groups.map(|group| fetch_group(call, &mut state, group, request.require_stable));
    OffsetFetchResponse { groups: groups.collect(), ..Default::default() }
}

/// No list of topics means all that the group has committed.
fn fetch_group(
    call: &Call<'_>,
    state: &mut State,
    request: OffsetFetchGroup,
    require_stable: bool,
) -> StoredGroup {
    let OffsetFetchGroup { group_id, member_id, member_epoch, topics } = request;
    let topics = topics.map(|topics| {
        Vec::from_iter(topics.into_iter().map(|topic| (state.topic_name(&topic.name, topic.topic_id), topic)))
    });
    let ids = BTreeMap::from_iter(
        state.topics.iter().filter(|_| topics.is_none()).map(|(name, topic)| (name.clone(), topic.id)),
    );
    let group = call.coordinated(state, &group_id).and_then(|group| {
        if let Some(members) = group.consumer_group() {
            members.admit_offset_fetch(member_id.as_deref(), member_epoch)?;
        }
        Ok(&*group)
    });
    // An id that no topic has gives no name.
    let mut wanted = BTreeMap::<(Option<String>, Uuid), BTreeSet<u32>>::new();
    match (group, topics) {
        // Version 1 has no place for the group's error, and puts it on each partition.
        (Err(_), Some(_)) if call.version() > 1 => {}
        (Err(_), None) => {}
        (_, Some(topics)) => {
            for (name, topic) in topics {
                wanted.entry((name.ok(), topic.topic_id)).or_default().extend(topic.partition_indexes);
            }
        }
        (Ok(group), None) => {
            for (name, offsets) in &group.offsets {
                let id = ids.get(name).copied().unwrap_or_default();
                wanted.insert((Some(name.clone()), id), offsets.keys().copied().collect());
            }
        }
    }
    let topics = wanted.into_iter().map(|((name, topic_id), indexes)| {
        let group = group.and_then(|group| name.as_ref().map(|_| group).ok_or(ErrorCode::UNKNOWN_TOPIC_ID));
        let name = name.unwrap_or_default();
        let partitions = indexes.into_iter().map(|index| stored_offset(group, &name, index, require_stable));
        StoredTopic { partitions: partitions.collect(), name, topic_id }
    });
    StoredGroup { group_id, topics: topics.collect(), error_code: code_of(group.map(drop)) }
}

fn stored_offset(
    group: Result<&HostedGroup, ErrorCode>,
    topic: &str,
    partition_index: u32,
    require_stable: bool,
) -> StoredPartition {
    let group = group.and_then(|group| {
        let partition = TopicPartition::new(topic, partition_index);
        let is_pending = group.pending_offsets.values().any(|offsets| offsets.contains_key(&partition));
        if require_stable && is_pending { Err(ErrorCode::UNSTABLE_OFFSET_COMMIT) } else { Ok(group) }
    });
    let offset = group.ok().and_then(|group| Some(&group.offsets.get(topic)?.get(&partition_index)?.offset));
    StoredPartition {
        partition_index,
        committed_offset: offset.map_or(-1, |offset| offset.committed_offset),
        committed_leader_epoch: offset.map_or(-1, |offset| offset.committed_leader_epoch),
        metadata: Some(offset.and_then(|offset| offset.committed_metadata.clone()).unwrap_or_default()),
        error_code: code_of(group.map(drop)),
    }
}
