//! The requests of a transaction, each with its retries.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Gate;
use crate::batch::Sequence;
use crate::client::{Cluster, Coordinator};
use crate::producer::identity::granted;
use crate::topic::group_by_topic;
use crate::wire::messages::*;
use crate::wire::{self, Request};
use crate::{Error, ErrorCode, ErrorKind, Membership, Result, TopicPartition};

/// However short the transaction timeout, a coordinator gets this long to answer.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);

/// Of TxnOffsetCommit.
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 6;

/// A partition, the next offset to read, and the leader epoch of the record before it.
pub(super) type Position = (TopicPartition, i64, i32);

pub(super) struct Requests {
    cluster: Arc<Cluster>,
    gate: Arc<Gate>,
    coordinator: Coordinator,
    /// That of the group whose offsets were sent last.
    group_coordinator: Option<(String, Arc<Coordinator>)>,
    /// What the coordinator said when we last connected to it.
    offers_v2: AtomicBool,
    is_apache_kafka: AtomicBool,
}

impl Requests {
    pub(super) fn new(cluster: Arc<Cluster>, gate: Arc<Gate>) -> Self {
        let coordinator = Coordinator::of_transactions(cluster.clone(), &gate.id);
        Self {
            cluster,
            gate,
            coordinator,
            group_coordinator: None,
            offers_v2: false.into(),
            is_apache_kafka: false.into(),
        }
    }

    pub(super) fn is_apache_kafka(&self) -> bool {
        self.is_apache_kafka.load(Ordering::Relaxed)
    }

    pub(super) fn offers_v2(&self) -> bool {
        self.offers_v2.load(Ordering::Relaxed)
    }

    /// A new epoch. With [`Sequence::NONE`] it fences whoever holds the id; else it follows `current`.
    pub(super) async fn new_epoch(&self, current: Sequence) -> Result<Sequence> {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.gate.id.clone()),
            transaction_timeout_ms: wire::millis(self.gate.timeout),
            producer_id: current.producer_id,
            producer_epoch: current.epoch,
        };
        let attempt = || async {
            self.connect().await?;
            self.ask(&self.coordinator, &request, |response| response.error_code).await
        };
        let response = self.cluster.retry(self.cluster.request_timeout, attempt).await?;
        granted(response.producer_id, response.producer_epoch)
    }

    pub(super) async fn add_partitions(&self, partitions: &BTreeSet<TopicPartition>) -> Result<()> {
        let Sequence { producer_id, epoch: producer_epoch, .. } = self.gate.producer();
        let topics = group_by_topic(partitions.iter().map(|partition| (partition, partition.partition())));
        let request = AddPartitionsToTxnRequest {
            transactional_id: self.gate.id.clone(),
            producer_id,
            producer_epoch,
            topics: topics.map(|(name, partitions)| AddPartitionsTopic { name, partitions }).collect(),
        };
        let response = self
            .extend(&self.coordinator, &request, |response| first_error(added_partitions(response)))
            .await;
        let first = partitions.first().map(TopicPartition::to_string).unwrap_or_default();
        response.and_then(|response| check_count(added_partitions(&response), partitions.len())).map_err(
            |error| {
                error.context(format_args!(
                    "cannot add {} partition(s) to it, from {first} on",
                    partitions.len()
                ))
            },
        )
    }

    /// `positions` are in order, and name no partition twice.
    pub(super) async fn add_offsets(&mut self, member: Membership, positions: &[Position]) -> Result<()> {
        let (Sequence { producer_id, epoch: producer_epoch, .. }, v2) = {
            let state = self.gate.state();
            (state.producer, state.v2)
        };
        let (transactional_id, group_id) = (self.gate.id.clone(), member.group);
        let _no_refresh = member.refresh_guard.lock.lock().await;
        if !member.refresh_guard.admits_transaction() {
            let cause =
                "a commit that renews the member's offsets went unanswered, so the member joins again";
            return Err(Error::broker(ErrorCode::ILLEGAL_GENERATION, None).context(cause));
        }
        if !v2 {
            let (transactional_id, group_id) = (transactional_id.clone(), group_id.clone());
            let request = AddOffsetsToTxnRequest { transactional_id, producer_id, producer_epoch, group_id };
            self.extend(&self.coordinator, &request, |response| response.error_code).await?;
        }
        let known = self.group_coordinator.take().filter(|(group, _)| *group == group_id);
        let found =
            || (group_id.clone(), Arc::new(Coordinator::for_producer(self.cluster.clone(), &group_id)));
        let coordinator = self.group_coordinator.insert(known.unwrap_or_else(found)).1.clone();
        let partitions = positions.iter().map(|(partition, offset, leader_epoch)| {
            let entry = TxnOffsetCommitPartition {
                partition_index: partition.partition(),
                committed_offset: *offset,
                committed_leader_epoch: *leader_epoch,
                committed_metadata: Some(String::new()),
            };
            (partition, entry)
        });
        let id_of = |name: &str| member.topic_ids.get(name).copied();
        let topics = group_by_topic(partitions).map(|(name, partitions)| TxnOffsetCommitTopic {
            topic_id: id_of(&name).unwrap_or_default().uuid,
            name,
            partitions,
        });
        let request = TxnOffsetCommitRequest {
            transactional_id,
            group_id,
            producer_id,
            producer_epoch,
            generation_id: member.generation,
            member_id: member.member_id,
            group_instance_id: member.instance_id,
            topics: topics.collect(),
            v2,
        };
        let check_topics = || async {
            let connection = coordinator.connection().await?;
            let is_by_id = connection.version_for(&request)? >= FIRST_VERSION_WITH_TOPIC_IDS;
            let topics = Vec::from_iter(
                request.topics.iter().filter_map(|topic| Some((&*topic.name, id_of(&topic.name)?))),
            );
            self.cluster.outdated_topics(&connection, is_by_id, topics).await
        };
        // The topic can be replaced between two attempts, so each has its own check.
        let attempt = || async {
            if let Some(name) = check_topics().await?.first() {
                let error = Error::broker(ErrorCode::UNKNOWN_TOPIC_ID, None);
                return Err(for_old_topic(error.context(format_args!("topic {name:?}"))));
            }
            self.extend_once(&coordinator, &request, |response| first_error(committed_partitions(response)))
                .await
        };
        let response = self.cluster.retry(self.gate.timeout.max(SHORTEST_WAIT), attempt).await?;
        // From now on the group withholds these offsets. A member that has started over before now
        // may have read the old ones, and would repeat this transaction's input.
        if member.partitions_lost.is_set() {
            return Err(Error::broker(ErrorCode::ILLEGAL_GENERATION, None));
        }
        check_count(committed_partitions(&response), positions.len())
    }

    /// Commits or aborts as `current`. Returns the id and epoch to go on with.
    pub(super) async fn end(&self, current: Sequence, committed: bool) -> Result<Sequence> {
        let request = EndTxnRequest {
            transactional_id: self.gate.id.clone(),
            producer_id: current.producer_id,
            producer_epoch: current.epoch,
            committed,
            v2: self.gate.state().v2,
        };
        let attempt = || async {
            self.connect().await?;
            let before = std::mem::replace(&mut self.gate.state().progress.may_be_ended, true);
            let response = self.ask(&self.coordinator, &request, |response| response.error_code).await;
            if response.as_ref().is_err_and(changed_nothing) {
                self.gate.state().progress.may_be_ended = before;
            }
            response
        };
        let response = self.cluster.retry(self.cluster.request_timeout, attempt).await?;
        if request.v2 { granted(response.producer_id, response.producer_epoch) } else { Ok(current) }
    }

    /// For a request that adds to the transaction. It gives up once the transaction cannot commit.
    async fn extend<R: Request>(
        &self,
        coordinator: &Coordinator,
        request: &R,
        code_of: fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        let attempt = || self.extend_once(coordinator, request, code_of);
        self.cluster.retry(self.gate.timeout.max(SHORTEST_WAIT), attempt).await
    }

    async fn extend_once<R: Request>(
        &self,
        coordinator: &Coordinator,
        request: &R,
        code_of: fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        self.gate.check().map_err(Error::non_retriable)?;
        self.gate.state().progress.may_be_open = true;
        let response = self.ask(coordinator, request, code_of).await;
        let response = response.map_err(|error| match error.code() {
            // Before version 6 of TxnOffsetCommit, brokers said ILLEGAL_GENERATION for both, and users match on that.
            Some(ErrorCode::STALE_MEMBER_EPOCH | ErrorCode::GROUP_ID_NOT_FOUND) => {
                error.with_code(ErrorCode::ILLEGAL_GENERATION).non_retriable()
            }
            Some(ErrorCode::UNKNOWN_TOPIC_ID) => for_old_topic(error),
            _ => error,
        })?;
        self.gate.state().progress.was_opened = true;
        Ok(response)
    }

    async fn connect(&self) -> Result<()> {
        // Brokers offer the requests of version 2 even while the cluster has it off.
        let versions = self.coordinator.connection().await?.versions;
        self.offers_v2.store(versions.transaction_version >= 2, Ordering::Relaxed);
        self.is_apache_kafka.store(versions.is_apache_kafka(), Ordering::Relaxed);
        Ok(())
    }

    async fn ask<R: Request>(
        &self,
        coordinator: &Coordinator,
        request: &R,
        code_of: fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        // Short enough to try again, at another coordinator, before the transaction times out.
        let limit = (self.gate.timeout / 2).max(SHORTEST_WAIT).min(self.cluster.request_timeout / 3);
        let mut unanswered = Unanswered(Some(&self.gate));
        let response = coordinator.send_with_full_timeout(request, limit, code_of).await;
        if !response.as_ref().is_err_and(|error| error.code().is_none()) {
            unanswered.0 = None;
        }
        response.and_then(|response| Error::check(code_of(&response)).map(|()| response))
    }
}

/// A request that we gave up on may still arrive, and would then act on a later transaction.
struct Unanswered<'a>(Option<&'a Gate>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.inspect(|gate| gate.spoil_epoch());
    }
}

/// The offsets are of a topic that is gone. The next transaction can succeed, once the consumer has noticed.
fn for_old_topic(error: Error) -> Error {
    error.with_kind(ErrorKind::NotAssigned).non_retriable()
}

/// Whether the coordinator refused before it wrote to its log. "Not the coordinator" can come after.
fn changed_nothing(error: &Error) -> bool {
    error.code().is_some_and(|code| match code {
        ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => true,
        ErrorCode::UNKNOWN_SERVER_ERROR => false,
        code => !code.is_retriable(),
    })
}

fn added_partitions(response: &AddPartitionsToTxnResponse) -> impl Iterator<Item = &CommittedPartition> {
    response.topics.iter().flat_map(|topic| &topic.partitions)
}

fn committed_partitions(response: &TxnOffsetCommitResponse) -> impl Iterator<Item = &CommittedPartition> {
    response.topics.iter().flat_map(|topic| &topic.partitions)
}

/// The error that says most: a refusal, else a reason to retry, else that others were at fault.
fn first_error<'a>(partitions: impl Iterator<Item = &'a CommittedPartition>) -> ErrorCode {
    let codes = partitions.map(|partition| partition.error_code);
    let rank = |code: &ErrorCode| (*code == ErrorCode::OPERATION_NOT_ATTEMPTED, code.is_retriable());
    codes.filter(|code| code.is_error()).min_by_key(rank).unwrap_or_default()
}

fn check_count<'a>(partitions: impl Iterator<Item = &'a CommittedPartition>, asked: usize) -> Result<()> {
    if partitions.count() < asked {
        return Err(Error::new(ErrorKind::Protocol, "the coordinator's response leaves a partition out"));
    }
    Ok(())
}
