//! A group's committed offsets: asking for them, and asking to change them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::committer::Entry;
use crate::client::{Cluster, Coordinator};
use crate::consumer::shared::Shared;
use crate::consumer::state::Position;
use crate::membership::RefreshGuard;
use crate::net::Connection;
use crate::runtime::Runtime;
use crate::sync::Mutex;
use crate::topic::{TopicId, Uuid, group_by_topic};
use crate::wire::ApiKey;
use crate::wire::messages::{
    OffsetCommitPartition, OffsetCommitRequest, OffsetCommitResponse, OffsetCommitTopic, OffsetFetchRequest,
    OffsetFetchResponse, OffsetFetchTopic,
};
use crate::{Error, ErrorCode, ErrorKind, Membership, Result, TopicPartition};

/// Of both OffsetCommit and OffsetFetch.
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;
const MAX_QUEUED_COMMITS: usize = 64;

/// The consumer wants its progress committed now, as before a revocation, and to hear the outcome.
pub(crate) type CommitWish = oneshot::Sender<Result<()>>;

pub(crate) enum Commit {
    /// Whatever the guarantee allows by now.
    Progress,
    /// The same, before partitions are given up. Offsets that are growing old are renewed too.
    Last,
    Offsets(BTreeMap<TopicPartition, i64>),
}

#[derive(Clone)]
pub(crate) struct CommittedOffset {
    pub(crate) position: Position,
    pub(crate) metadata: String,
    /// Whether the coordinator has checked that it belongs to the topic id that we asked about.
    pub(crate) is_by_topic_id: bool,
}

pub(super) struct CommitRequest {
    pub(super) commit: Commit,
    pub(super) deadline: Instant,
    pub(super) reply: oneshot::Sender<Result<()>>,
}

/// Who we are to the coordinator. A consumer that commits without joining has the default.
#[derive(Clone)]
pub(super) struct Identity {
    pub(super) member_id: String,
    pub(super) generation: i32,
}

impl Default for Identity {
    fn default() -> Self {
        Self { member_id: String::new(), generation: -1 }
    }
}

pub(crate) struct Offsets {
    pub(super) group: String,
    /// The cluster, with the connections of the runtime that the group's work runs on.
    pub(super) cluster: Arc<Cluster>,
    /// Not the membership's connection, which a JoinGroup can block for minutes.
    pub(super) coordinator: Coordinator,
    /// For questions from the user's runtime.
    outsider: Coordinator,
    pub(super) refresh_guard: Mutex<Arc<RefreshGuard>>,
    pub(super) identity: Mutex<Identity>,
    /// Held by each commit, and from JoinGroup to SyncGroup, when a commit would be refused.
    pub(super) gate: tokio::sync::Mutex<()>,
    pub(crate) heartbeat_now: Notify,
    /// The run whose transactions carry the commits.
    pub(super) delegate: OnceLock<mpsc::Sender<CommitWish>>,
    requests: mpsc::Sender<CommitRequest>,
    pub(super) inbox: Mutex<Option<mpsc::Receiver<CommitRequest>>>,
}

impl Offsets {
    pub(crate) fn new(users_cluster: &Arc<Cluster>, background: Option<Runtime>, group: &str) -> Self {
        let cluster = match background {
            Some(runtime) => Arc::new(users_cluster.for_runtime(runtime)),
            None => users_cluster.clone(),
        };
        let (requests, inbox) = mpsc::channel(MAX_QUEUED_COMMITS);
        Self {
            group: group.to_owned(),
            coordinator: Coordinator::for_consumer(cluster.clone(), group),
            outsider: Coordinator::for_outsider(users_cluster.clone(), group),
            refresh_guard: Mutex::default(),
            cluster,
            identity: Mutex::default(),
            gate: tokio::sync::Mutex::default(),
            heartbeat_now: Notify::new(),
            delegate: OnceLock::new(),
            requests,
            inbox: Mutex::new(Some(inbox)),
        }
    }

    pub(super) fn membership(&self, identity: Identity, instance_id: Option<String>) -> Membership {
        Membership {
            group: self.group.clone(),
            member_id: identity.member_id,
            generation: identity.generation,
            instance_id,
            loss: Default::default(),
            topic_ids: Arc::default(),
            refresh_guard: self.refresh_guard.lock().clone(),
        }
    }

    pub(crate) fn delegate(&self, wishes: mpsc::Sender<CommitWish>) {
        let _ = self.delegate.set(wishes);
    }

    /// The committer does the work, so a caller that gives up cancels nothing in flight.
    pub(crate) async fn commit(&self, cluster: &Cluster, commit: Commit) -> Result<()> {
        let limit = cluster.request_timeout;
        let (reply, outcome) = oneshot::channel();
        let request = CommitRequest { commit, deadline: Instant::now() + limit, reply };
        // A little after the committer's own deadline, whose error names the cause.
        let answered = timeout_at(request.deadline + limit / 10, async {
            self.requests.send(request).await.ok()?;
            outcome.await.ok()
        });
        match answered.await {
            Ok(outcome) => outcome.unwrap_or_else(|| Err(Error::closed("consumer"))),
            Err(_) => {
                let text = format!(
                    "cannot commit within {limit:?}: the group is rebalancing, or its coordinator is silent"
                );
                Err(Error::new(ErrorKind::Timeout, text))
            }
        }
    }

    /// One attempt, for whichever topics have these names now.
    pub(crate) async fn fetch_by_name(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Result<Option<CommittedOffset>>>> {
        let any_id = TopicId { cluster_epoch: self.cluster.epoch(), uuid: Uuid::NONE };
        self.fetch(&self.outsider, &Vec::from_iter(partitions.iter().map(|name| (name.clone(), any_id))))
            .await
    }

    /// One attempt. Returns a result for each partition, in order. Only `None` means that nothing is committed.
    pub(crate) async fn fetch(
        &self,
        coordinator: &Coordinator,
        partitions: &[(TopicPartition, TopicId)],
    ) -> Result<Vec<Result<Option<CommittedOffset>>>> {
        let naming = Naming::find(
            coordinator,
            ApiKey::OffsetFetch,
            partitions.iter().map(|(name, id)| (name.topic(), *id)).collect(),
        )
        .await?;
        let current = partitions.iter().filter(|(name, _)| naming.is_current(name));
        let topics = group_by_topic(current.map(|(name, id)| (name, (id.uuid, name.partition()))));
        let topics = topics.map(|(name, numbers)| OffsetFetchTopic {
            name,
            topic_id: numbers[0].0,
            partition_indexes: numbers.into_iter().map(|(_, number)| number).collect(),
        });
        let request = OffsetFetchRequest {
            // Or we would repeat the input that an open transaction is about to commit.
            require_stable: true,
            ..OffsetFetchRequest::of_group(&self.group, Some(topics.collect()))
        };
        let (limit, code_of) = (self.cluster.request_timeout, OffsetFetchResponse::group_code);
        let response = coordinator.send_on(&naming.connection, &request, limit, code_of).await?;
        Error::check(response.group_code())
            .map_err(|error| error.retriable_if_unknown().context(format_args!("group {:?}", self.group)))?;
        let topics = Vec::from_iter(response.into_topics());
        let stored: BTreeMap<_, _> = topics
            .iter()
            .flat_map(|topic| {
                topic.partitions.iter().map(|p| ((&*topic.name, topic.topic_id, p.partition_index), p))
            })
            .collect();
        let offset_of = |(name, id): &(TopicPartition, TopicId)| {
            let stored = stored.get(&naming.key(name, *id));
            Error::check(stored.map_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, |stored| stored.error_code))
                .map_err(|error| {
                    error
                        .retriable_if_unknown()
                        .context(format_args!("cannot read the committed offset of {name}"))
                })?;
            Ok(stored.filter(|stored| stored.committed_offset >= 0).map(|stored| CommittedOffset {
                position: Position { offset: stored.committed_offset, epoch: stored.committed_leader_epoch },
                metadata: stored.metadata.clone().unwrap_or_default(),
                is_by_topic_id: naming.is_by_id,
            }))
        };
        Ok(partitions.iter().map(offset_of).collect())
    }

    /// One attempt. Returns the code for each entry, in order.
    pub(super) async fn send_commit(&self, shared: &Shared, entries: &[Entry]) -> Result<Vec<ErrorCode>> {
        let named = entries.iter().map(|entry| (entry.name.topic(), entry.topic_id)).collect();
        let naming = Naming::find(&self.coordinator, ApiKey::OffsetCommit, named).await?;
        // That can take long enough for us to lose the partitions and join again. The coordinator would
        // accept their old offsets under our new epoch, over those that another owner has committed since.
        let identity = self.identity.lock().clone();
        let ours =
            shared.with(|state| Vec::from_iter(entries.iter().filter(|entry| entry.is_still_ours(state))));
        let current = ours.into_iter().filter(|entry| naming.is_current(&entry.name));
        let topics = group_by_topic(current.map(|entry| (&entry.name, entry))).map(|(name, entries)| {
            let partitions = entries.iter().map(|entry| OffsetCommitPartition {
                partition_index: entry.name.partition(),
                committed_offset: entry.position.offset,
                committed_leader_epoch: entry.position.epoch,
                committed_metadata: Some(entry.metadata.clone()),
            });
            OffsetCommitTopic { name, topic_id: entries[0].topic_id.uuid, partitions: partitions.collect() }
        });
        let request = OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id: identity.generation,
            member_id: identity.member_id,
            group_instance_id: shared.settings.instance_id.clone(),
            topics: topics.collect(),
            ..Default::default()
        };
        let (limit, code_of) = (self.cluster.request_timeout, OffsetCommitResponse::coordinator_code);
        let response = self.coordinator.send_on(&naming.connection, &request, limit, code_of).await?;
        let codes: BTreeMap<_, _> = (response.topics.iter())
            .flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|p| ((&*topic.name, topic.topic_id, p.partition_index), p.error_code))
            })
            .collect();
        let code_of = |entry: &Entry| codes.get(&naming.key(&entry.name, entry.topic_id)).copied();
        Ok(entries
            .iter()
            .map(|entry| code_of(entry).unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
            .collect())
    }
}

/// How one request names its topics, and which it must leave out because their ids are out of date.
struct Naming {
    connection: Connection,
    is_by_id: bool,
    outdated: BTreeSet<Arc<str>>,
}

impl Naming {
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
