//! A group's committed offsets: asking for them, and asking to change them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::client::{Backoff, Cluster, Coordinator};
use crate::consumer::Keeping;
use crate::consumer::shared::Shared;
use crate::consumer::state::{Cursor, Phase, Position};
use crate::sync::Mutex;
use crate::topic::group_by_topic;
use crate::wire::messages::{OffsetFetchRequest, OffsetFetchResponse, OffsetFetchTopic};
use crate::{Error, ErrorCode, ErrorKind, Membership, Result, TopicPartition};

const MAX_QUEUED_COMMITS: usize = 64;

/// The consumer wants its progress committed now, as before a revocation, and to hear the outcome.
pub(crate) type CommitWish = oneshot::Sender<Result<()>>;

pub(crate) enum Commit {
    /// Whatever the guarantee allows by now.
    Progress,
    Offsets(BTreeMap<TopicPartition, i64>),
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

impl Identity {
    pub(super) fn membership(self, group: &str, instance_id: Option<String>) -> Membership {
        Membership {
            group: group.to_owned(),
            member_id: self.member_id,
            generation: self.generation,
            instance_id,
            loss: Default::default(),
        }
    }
}

pub(crate) struct Offsets {
    pub(super) group: String,
    /// Not the membership's connection, which a JoinGroup can block for minutes.
    pub(super) coordinator: Coordinator,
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
    pub(crate) fn new(cluster: &Arc<Cluster>, group: &str) -> Self {
        let (requests, inbox) = mpsc::channel(MAX_QUEUED_COMMITS);
        Self {
            group: group.to_owned(),
            coordinator: Coordinator::new(cluster.clone(), group),
            identity: Mutex::default(),
            gate: tokio::sync::Mutex::default(),
            heartbeat_now: Notify::new(),
            delegate: OnceLock::new(),
            requests,
            inbox: Mutex::new(Some(inbox)),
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

    /// One attempt. Returns a result for each partition, in order. Only `None` means that nothing is committed.
    pub(crate) async fn fetch(
        &self,
        cluster: &Cluster,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Result<Option<Position>>>> {
        let topics = group_by_topic(partitions.iter().map(|partition| (partition, partition.partition())));
        let topics = topics.map(|(name, partition_indexes)| OffsetFetchTopic {
            name,
            partition_indexes,
            ..Default::default()
        });
        let request = OffsetFetchRequest {
            // Or we would repeat the input that an open transaction is about to commit.
            require_stable: true,
            ..OffsetFetchRequest::of_group(&self.group, Some(topics.collect()))
        };
        let code_of = OffsetFetchResponse::group_code;
        let response = self.coordinator.ask(&request, cluster.request_timeout, code_of).await?;
        Error::check(response.group_code())
            .map_err(|error| error.context(format_args!("group {:?}", self.group)))?;

        let topics = Vec::from_iter(response.into_topics());
        let stored: BTreeMap<_, _> = topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|p| ((&*topic.name, p.partition_index), p)))
            .collect();
        let position_of = |partition: &TopicPartition| {
            let stored = stored.get(&(partition.topic(), partition.partition()));
            Error::check(stored.map_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, |stored| stored.error_code))
                .map_err(|error| {
                    error.context(format_args!("cannot read the committed offset of {partition}"))
                })?;
            let position = stored.map(|stored| Position {
                offset: stored.committed_offset,
                epoch: stored.committed_leader_epoch,
            });
            Ok(position.filter(|position| position.offset >= 0))
        };
        Ok(partitions.iter().map(position_of).collect())
    }

    /// Gives each partition that lacks a position its committed one, until it is dropped.
    pub(super) async fn load(&self, shared: &Shared) {
        if matches!(shared.settings.keeping, Keeping::InStore(_)) {
            // Each partition's lane asks the store.
            return std::future::pending().await;
        }
        let mut backoff = Backoff::default();
        loop {
            let waiting = shared.wait_for(|state| {
                let waiting = state
                    .partitions()
                    .filter(|(_, p)| p.cursor == Cursor::Committed && p.phase != Phase::Released);
                let (names, stamps): (Vec<_>, Vec<_>) =
                    waiting.map(|(slot, p)| (p.name.clone(), (slot, p.generation))).unzip();
                (!names.is_empty()).then_some((names, stamps))
            });
            let (names, stamps) = waiting.await;
            let answers = self.fetch(&shared.cluster, &names).await.unwrap_or_else(|error| vec![Err(error)]);
            let has_failures = answers.iter().any(Result::is_err);
            shared.with(|state| {
                for ((name, (slot, generation)), answer) in names.iter().zip(stamps).zip(answers) {
                    let start = state.bounds.start(name);
                    match answer {
                        Ok(committed) => {
                            state.update_if(slot, generation, |partition| match committed {
                                Some(position) => partition.resume(position),
                                None => partition.start(start),
                            });
                        }
                        Err(error) if error.is_retriable() => {
                            tracing::debug!(%error, "committed offsets are not ready")
                        }
                        Err(error) => state.report(error),
                    }
                }
                state.wake_all();
            });
            if has_failures { backoff.pause(&shared.cluster).await } else { backoff.reset() }
        }
    }
}
