//! The OffsetFetch and OffsetCommit requests. Each function makes one attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::{GroupOffsets, MemberIdentity, recreation};
use crate::client::{Coordinator, MIN_RECREATION_TIME};
use crate::collections::SortedMap;
use crate::consumer::shared::Shared;
use crate::consumer::state::{Assignments, CommitEntry};
use crate::decode::Position;
use crate::net::Connection;
use crate::topic::{TopicId, Uuid, group_by_topic, split_by_partition};
use crate::wire::ApiKey;
use crate::wire::messages::{
    OffsetCommitPartition, OffsetCommitRequest, OffsetCommitResponse, OffsetCommitTopic, OffsetFetchRequest,
    OffsetFetchResponse, OffsetFetchTopic,
};
use crate::{Error, ErrorCode, Result, TopicPartition};

/// Of both OffsetCommit and OffsetFetch.
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

#[derive(Clone)]
pub(crate) struct CommittedOffset {
    pub(crate) position: Position,
    pub(crate) metadata: String,
    /// Whether the coordinator has checked that it belongs to the topic id that we asked about.
    pub(crate) is_by_topic_id: bool,
}

/// A result for each partition, in order. Only `Ok(None)` means that nothing is committed.
type CommittedOffsets = Vec<Result<Option<CommittedOffset>>>;

impl GroupOffsets {
    /// For whichever topics have these names now.
    pub(crate) async fn fetch_by_name(&self, partitions: &[TopicPartition]) -> Result<CommittedOffsets> {
        self.fetch(&self.users_coordinator, &self.with_any_id(partitions)).await
    }

    pub(super) fn with_any_id(&self, partitions: &[TopicPartition]) -> Vec<(TopicPartition, TopicId)> {
        let any_id = TopicId { cluster_epoch: self.cluster.epoch(), uuid: Uuid::NONE };
        partitions.iter().map(|name| (name.clone(), any_id)).collect()
    }

    pub(super) async fn fetch(
        &self,
        coordinator: &Coordinator,
        partitions: &[(TopicPartition, TopicId)],
    ) -> Result<CommittedOffsets> {
        let topic_ids = partitions.iter().map(|(name, id)| (name.topic(), *id)).collect();
        let naming = TopicNaming::find(coordinator, ApiKey::OffsetFetch, topic_ids).await?;
        let current = partitions.iter().filter(|(name, _)| naming.is_current(name));
        let topics = group_by_topic(current.map(|(name, id)| (name, (id.uuid, name.partition()))));
        let topics = topics.map(|(name, numbers)| OffsetFetchTopic {
            name,
            topic_id: numbers[0].0,
            partition_indexes: numbers.into_iter().map(|(_, number)| number).collect(),
        });
        let request = OffsetFetchRequest {
            // Without this, we would read again the input that an open transaction is about to commit (KIP-447).
            require_stable: true,
            ..OffsetFetchRequest::of_group(&self.group, Some(topics.collect()))
        };
        let limit = self.cluster.request_timeout;
        let response =
            coordinator.send_on(&naming.connection, &request, limit, OffsetFetchResponse::group_code).await?;
        // For a group that it does not know, Kafka gives each partition the offset -1. Other brokers, such as
        // franz-go's kfake, give this code instead.
        let is_unknown_group = response.group_code() == ErrorCode::GROUP_ID_NOT_FOUND;
        if !is_unknown_group {
            Error::check(response.group_code()).map_err(|error| {
                error.retriable_if_unknown().context(format_args!("group {:?}", self.group))
            })?;
        }

        let topics = Vec::from_iter(response.into_topics());
        let mut answers = Vec::new();
        for topic in &topics {
            for answer in &topic.partitions {
                answers.push(((&*topic.name, topic.topic_id, answer.partition_index), answer));
            }
        }
        let answers = SortedMap::from(answers);
        let offset_of = |(name, id): &(TopicPartition, TopicId)| {
            if is_unknown_group && naming.is_current(name) {
                return Ok(None);
            }
            let answer = answers.get(&naming.key(name, *id));
            let code = answer.map_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, |answer| answer.error_code);
            Error::check(code).map_err(|error| {
                error
                    .retriable_if_unknown()
                    .context(format_args!("cannot read the committed offset of {name}"))
            })?;
            Ok(answer.filter(|answer| answer.committed_offset >= 0).map(|answer| CommittedOffset {
                position: Position { offset: answer.committed_offset, epoch: answer.committed_leader_epoch },
                metadata: answer.metadata.clone().unwrap_or_default(),
                is_by_topic_id: naming.is_by_id,
            }))
        };
        Ok(partitions.iter().map(offset_of).collect())
    }

    /// Returns the error code for each entry, in order.
    pub(super) async fn send_commit(
        &self,
        shared: &Shared,
        entries: &[CommitEntry],
    ) -> Result<Vec<ErrorCode>> {
        let topic_ids = entries.iter().map(|entry| (entry.name.topic(), entry.topic_id)).collect();
        let started = Instant::now();
        let naming = TopicNaming::find(&self.coordinator, ApiKey::OffsetCommit, topic_ids).await?;
        // That can take long enough for us to lose the partitions and join again. The coordinator would
        // accept their old offsets under our new epoch, over those that another owner has committed since.
        let identity = self.identity.lock().clone();
        let owned = shared
            .with(|state| Vec::from_iter(entries.iter().filter(|entry| state.can_commit(entry.assignment))));

        let current = Vec::from_iter(owned.into_iter().filter(|entry| naming.is_current(&entry.name)));
        let topics =
            group_by_topic(current.iter().map(|entry| (&entry.name, *entry))).map(|(name, entries)| {
                let partitions = entries.iter().map(|entry| OffsetCommitPartition {
                    partition_index: entry.name.partition(),
                    committed_offset: entry.position.offset,
                    committed_leader_epoch: entry.position.epoch,
                    committed_metadata: Some(entry.metadata.clone()),
                });
                OffsetCommitTopic {
                    name,
                    topic_id: entries[0].topic_id.uuid,
                    partitions: partitions.collect(),
                }
            });
        let request = self.commit_request(shared, identity, topics.collect());
        let (limit, code_of) = (self.cluster.request_timeout, OffsetCommitResponse::coordinator_code);
        let response = self.coordinator.send_on(&naming.connection, &request, limit, code_of).await;
        let may_be_stored = response.as_ref().err().is_none_or(Error::is_unanswered);
        if may_be_stored && !naming.is_by_id && started.elapsed() > MIN_RECREATION_TIME {
            Box::pin(recreation::take_back(shared, self, &current)).await;
        }
        let response = response?;

        let mut codes = Vec::new();
        for topic in &response.topics {
            for answer in &topic.partitions {
                codes.push(((&*topic.name, topic.topic_id, answer.partition_index), answer.error_code));
            }
        }
        let codes = SortedMap::from(codes);
        let code_of = |entry: &CommitEntry| codes.get(&naming.key(&entry.name, entry.topic_id)).copied();
        Ok(entries
            .iter()
            .map(|entry| code_of(entry).unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
            .collect())
    }

    /// Commits any partitions, except those of `owned` that have been taken from us. It fails as a whole only if
    /// that is worth retrying.
    pub(crate) async fn commit_any(
        &self,
        shared: &Shared,
        offsets: &BTreeMap<TopicPartition, crate::CommittedOffset>,
        owned: &Assignments,
    ) -> Result<BTreeMap<TopicPartition, Result<()>>> {
        let _lock = self.commit_lock.lock().await;
        let identity = self.identity.lock().clone();
        let (mut offsets, mut results) = (offsets.clone(), BTreeMap::new());
        shared.with(|state| {
            offsets.retain(|name, _| {
                let checked = state.check_not_taken(owned, name);
                checked.map_err(|error| results.insert(name.clone(), Err(error))).is_ok()
            });
        });
        if !offsets.is_empty() {
            results.extend(self.commit_by_name(shared, &self.users_coordinator, identity, &offsets).await?);
        }
        Ok(results)
    }

    /// Commits whoever owns the partitions. The caller holds the commit lock.
    pub(super) async fn commit_by_name(
        &self,
        shared: &Shared,
        coordinator: &Coordinator,
        identity: MemberIdentity,
        offsets: &BTreeMap<TopicPartition, crate::CommittedOffset>,
    ) -> Result<BTreeMap<TopicPartition, Result<()>>> {
        let topics = group_by_topic(offsets.iter().map(|(name, offset)| {
            let partition = OffsetCommitPartition {
                partition_index: name.partition(),
                committed_offset: offset.offset,
                committed_leader_epoch: offset.leader_epoch.unwrap_or(-1),
                committed_metadata: Some(offset.metadata.clone()),
            };
            (name, partition)
        }));
        let topics =
            topics.map(|(name, partitions)| OffsetCommitTopic { name, topic_id: Uuid::NONE, partitions });
        let request = self.commit_request(shared, identity, topics.collect());
        let (limit, code_of) = (self.cluster.request_timeout, OffsetCommitResponse::coordinator_code);
        let response = coordinator.send(&request, limit, code_of).await?;

        let topics = response.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        let codes =
            SortedMap::from(split_by_partition(topics, |answer| (answer.partition_index, answer.error_code)));
        let mut results = BTreeMap::new();
        for name in offsets.keys() {
            let code = codes.get(name).copied().unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            let result = Error::check(code)
                .map_err(|error| error.context(format_args!("cannot commit {name}")).in_partition(name));
            if code == ErrorCode::STALE_MEMBER_EPOCH {
                // The next heartbeat brings the present epoch, or shows that we are out of the group.
                self.heartbeat_now.notify_one();
                return result.map(|()| results).map_err(Error::retriable);
            }
            if code.is_retriable() && !code.needs_metadata_refresh() {
                return result.map(|()| results);
            }
            results.insert(name.clone(), result);
        }
        Ok(results)
    }

    fn commit_request(
        &self,
        shared: &Shared,
        identity: MemberIdentity,
        topics: Vec<OffsetCommitTopic>,
    ) -> OffsetCommitRequest {
        OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id: identity.generation,
            member_id: identity.member_id,
            group_instance_id: shared.settings.member.instance_id.clone(),
            topics,
            ..Default::default()
        }
    }
}

/// Whether one request names its topics by id, and which it must leave out because their ids are out of date.
struct TopicNaming {
    connection: Connection,
    is_by_id: bool,
    outdated: BTreeSet<Arc<str>>,
}

impl TopicNaming {
    async fn find(coordinator: &Coordinator, api: ApiKey, topics: Vec<(&str, TopicId)>) -> Result<Self> {
        let connection = coordinator.connection().await?;
        let is_by_id = connection.versions.newest(api) >= FIRST_VERSION_WITH_TOPIC_IDS
            && topics.iter().all(|(_, id)| id.uuid != Uuid::NONE);
        let outdated = coordinator.cluster().outdated_topics(&connection, is_by_id, topics).await?;
        Ok(Self { connection, is_by_id, outdated })
    }

    fn is_current(&self, partition: &TopicPartition) -> bool {
        !self.outdated.contains(partition.topic())
    }

    /// The partition as the response names it.
    fn key<'a>(&self, partition: &'a TopicPartition, id: TopicId) -> (&'a str, Uuid, u32) {
        let (name, uuid) = if self.is_by_id { ("", id.uuid) } else { (partition.topic(), Uuid::NONE) };
        (name, uuid, partition.partition())
    }
}
