//! Sends the requests of a transaction to their coordinators, and retries them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use super::TransactionState;
use crate::client::{Cluster, Coordinator, MIN_RECREATION_TIME};
use crate::producer::producer_id::ProducerIdAndEpoch;
use crate::topic::group_by_topic;
use crate::wire::messages::*;
use crate::wire::{self, Request};
use crate::{Error, ErrorCode, ErrorKind, Membership, Result, TopicPartition};

/// A coordinator gets this long to respond, even if the transaction timeout is shorter.
const MIN_TIMEOUT: Duration = Duration::from_secs(2);
/// The first version of TxnOffsetCommit that names topics by id.
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 6;

/// A partition, the next offset to read, the leader epoch of the record before that offset, and the metadata.
pub(super) type OffsetToCommit = (TopicPartition, i64, i32, String);

pub(super) struct TransactionRequests {
    cluster: Arc<Cluster>,
    state: Arc<TransactionState>,
    transaction_coordinator: Coordinator,
    /// The last group that offsets were sent to, and its coordinator.
    group_coordinator: Option<(String, Arc<Coordinator>)>,
    // Both come from the ApiVersions response on the latest connection to the transaction coordinator.
    cluster_has_v2: AtomicBool,
    is_apache_kafka: AtomicBool,
}

impl TransactionRequests {
    pub(super) fn new(cluster: Arc<Cluster>, state: Arc<TransactionState>) -> Self {
        let transaction_coordinator = Coordinator::for_transactions(cluster.clone(), &state.id);
        Self {
            cluster,
            state,
            transaction_coordinator,
            group_coordinator: None,
            cluster_has_v2: false.into(),
            is_apache_kafka: false.into(),
        }
    }

    pub(super) fn is_apache_kafka(&self) -> bool {
        self.is_apache_kafka.load(Ordering::Relaxed)
    }

    /// Whether the cluster has turned on version 2 of the transaction protocol (KIP-890).
    pub(super) fn cluster_has_v2(&self) -> bool {
        self.cluster_has_v2.load(Ordering::Relaxed)
    }

    /// Gets a new epoch. With [`ProducerIdAndEpoch::NONE`] it fences whichever producer has the transactional
    /// id. Otherwise the coordinator refuses if another producer has taken the id since `current` (KIP-360).
    pub(super) async fn init_producer_id(&self, current: ProducerIdAndEpoch) -> Result<ProducerIdAndEpoch> {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.state.id.clone()),
            transaction_timeout_ms: wire::millis(self.state.timeout),
            producer_id: current.id,
            producer_epoch: current.epoch,
        };
        let attempt = || async {
            self.connect().await?;
            self.send(&self.transaction_coordinator, &request, |response| response.error_code).await
        };
        let response = self.cluster.retry(self.cluster.request_timeout, attempt).await?;
        ProducerIdAndEpoch::from_response(response.producer_id, response.producer_epoch)
    }

    /// Sends AddPartitionsToTxn.
    pub(super) async fn add_partitions(&self, partitions: &BTreeSet<TopicPartition>) -> Result<()> {
        let producer = self.state.producer();
        let topics = group_by_topic(partitions.iter().map(|partition| (partition, partition.partition())));
        let request = AddPartitionsToTxnRequest {
            transactional_id: self.state.id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            topics: topics.map(|(name, partitions)| AddPartitionsTopic { name, partitions }).collect(),
        };
        let response =
            self.add_to_transaction(&request, |response| main_error(added_partitions(response))).await;
        let count = partitions.len();
        let result = response.and_then(|response| check_count(added_partitions(&response), count));
        result.map_err(|error| {
            let first = partitions.first().map(TopicPartition::to_string).unwrap_or_default();
            error.context(format_args!("cannot add {count} partition(s) to it, from {first} on"))
        })
    }

    /// Sends TxnOffsetCommit, after AddOffsetsToTxn if that is needed. `offsets` must be sorted by partition,
    /// and must name no partition twice.
    pub(super) async fn commit_offsets(
        &mut self,
        member: &Membership,
        offsets: &[OffsetToCommit],
    ) -> Result<()> {
        // The consumer commits its unchanged offsets again now and then. Such a commit must not overwrite
        // ours.
        let _renewal_lock = member.renewal_guard.lock.lock().await;
        if !member.renewal_guard.allows_transaction() {
            let cause =
                "a commit that renews the member's offsets went unanswered, so the member joins again";
            return Err(Error::broker(ErrorCode::ILLEGAL_GENERATION, None).context(cause));
        }
        if !self.state.uses_v2() {
            self.add_group(&member.group).await?;
        }
        let coordinator = self.coordinator_of_group(&member.group);
        let request = self.offset_commit_request(member, offsets);
        // The topic can be recreated between two attempts, so each attempt checks it again.
        let attempt = || async {
            let started = Instant::now();
            self.check_topic_ids(&coordinator, &request, member).await?;
            let code_of = |response: &TxnOffsetCommitResponse| main_error(committed_partitions(response));
            let response = self.add_to_transaction_once(&coordinator, &request, code_of).await?;
            // A slow request can have reached a new topic. Its offsets count only if the transaction commits.
            if started.elapsed() > MIN_RECREATION_TIME {
                self.check_topic_ids(&coordinator, &request, member).await?;
            }
            Ok(response)
        };
        let response = self.cluster.retry(self.state.timeout.max(MIN_TIMEOUT), attempt).await?;
        // From now on, OffsetFetch waits for this transaction to end (KIP-447). But if the member has already
        // lost its partitions, it may have fetched the old offsets, and would process this transaction's
        // input again.
        if member.partitions_lost.is_set() {
            return Err(Error::broker(ErrorCode::ILLEGAL_GENERATION, None));
        }
        // An upgrade to KIP-848 gives away the partitions that a classic member is still revoking, and yet
        // accepts their offsets. If the upgrade comes after this check, the new owner waits for our offsets.
        if member.is_between_rounds && self.is_kip848_group(&coordinator, &member.group).await? {
            let cause = "the group was upgraded to KIP-848 while the member was revoking partitions";
            return Err(Error::broker(ErrorCode::ILLEGAL_GENERATION, None).context(cause));
        }
        check_count(committed_partitions(&response), offsets.len())
    }

    async fn is_kip848_group(&self, coordinator: &Coordinator, group: &str) -> Result<bool> {
        let limit = self.state.timeout.max(MIN_TIMEOUT);
        let described =
            self.cluster.retry(limit, || coordinator.describe_consumer_group(group, limit)).await?;
        Ok(described.is_some())
    }

    /// Sends AddOffsetsToTxn.
    async fn add_group(&self, group: &str) -> Result<()> {
        let producer = self.state.producer();
        let request = AddOffsetsToTxnRequest {
            transactional_id: self.state.id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            group_id: group.to_owned(),
        };
        self.add_to_transaction(&request, |response| response.error_code).await?;
        Ok(())
    }

    fn coordinator_of_group(&mut self, group: &str) -> Arc<Coordinator> {
        if let Some((last_group, coordinator)) = &self.group_coordinator
            && last_group == group
        {
            return coordinator.clone();
        }
        let coordinator = Arc::new(Coordinator::for_producer(self.cluster.clone(), group));
        self.group_coordinator = Some((group.to_owned(), coordinator.clone()));
        coordinator
    }

    fn offset_commit_request(
        &self,
        member: &Membership,
        offsets: &[OffsetToCommit],
    ) -> TxnOffsetCommitRequest {
        let partitions = offsets.iter().map(|(partition, offset, leader_epoch, metadata)| {
            let entry = TxnOffsetCommitPartition {
                partition_index: partition.partition(),
                committed_offset: *offset,
                committed_leader_epoch: *leader_epoch,
                committed_metadata: Some(metadata.clone()),
            };
            (partition, entry)
        });
        let topics = group_by_topic(partitions).map(|(name, partitions)| TxnOffsetCommitTopic {
            topic_id: member.topic_ids.get(&*name).copied().unwrap_or_default().uuid,
            name,
            partitions,
        });
        let producer = self.state.producer();
        TxnOffsetCommitRequest {
            transactional_id: self.state.id.clone(),
            group_id: member.group.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            generation_id: member.generation,
            member_id: member.member_id.clone(),
            group_instance_id: member.instance_id.clone(),
            topics: topics.collect(),
            v2: self.state.uses_v2(),
        }
    }

    /// Fails if a topic in the request is no longer the one that the member read from.
    async fn check_topic_ids(
        &self,
        coordinator: &Coordinator,
        request: &TxnOffsetCommitRequest,
        member: &Membership,
    ) -> Result<()> {
        let connection = coordinator.connection().await?;
        let is_by_id = connection.version_for(request)? >= FIRST_VERSION_WITH_TOPIC_IDS;
        let mut topics = Vec::new();
        for topic in &request.topics {
            if let Some(id) = member.topic_ids.get(&*topic.name) {
                topics.push((&*topic.name, *id));
            }
        }
        if let Some(name) = self.cluster.outdated_topics(&connection, is_by_id, topics).await?.first() {
            let error = Error::broker(ErrorCode::UNKNOWN_TOPIC_ID, None);
            return Err(deleted_topic_error(error.context(format_args!("topic {name:?}"))));
        }
        Ok(())
    }

    /// Sends EndTxn. Returns the id and epoch for the next transaction, which are new under version 2.
    pub(super) async fn end_transaction(
        &self,
        current: ProducerIdAndEpoch,
        committed: bool,
    ) -> Result<ProducerIdAndEpoch> {
        let request = EndTxnRequest {
            transactional_id: self.state.id.clone(),
            producer_id: current.id,
            producer_epoch: current.epoch,
            committed,
            v2: self.state.uses_v2(),
        };
        let attempt = || async {
            self.connect().await?;
            let may_have_been_ended = self.state.set_may_be_ended(true);
            let result =
                self.send(&self.transaction_coordinator, &request, |response| response.error_code).await;
            if result.as_ref().is_err_and(had_no_effect) {
                self.state.set_may_be_ended(may_have_been_ended);
            }
            result
        };
        let response = self.cluster.retry(self.cluster.request_timeout, attempt).await?;
        if request.v2 {
            ProducerIdAndEpoch::from_response(response.producer_id, response.producer_epoch)
        } else {
            Ok(current)
        }
    }

    /// Sends AddPartitionsToTxn or AddOffsetsToTxn, and retries it for as long as the transaction can commit.
    async fn add_to_transaction<R: Request>(
        &self,
        request: &R,
        code_of: fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        let attempt = || self.add_to_transaction_once(&self.transaction_coordinator, request, code_of);
        self.cluster.retry(self.state.timeout.max(MIN_TIMEOUT), attempt).await
    }

    /// One attempt with a request that opens the transaction, if it is not open yet.
    async fn add_to_transaction_once<R: Request>(
        &self,
        coordinator: &Coordinator,
        request: &R,
        code_of: fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        self.state.check().map_err(Error::non_retriable)?;
        self.state.set_may_be_open();
        let result = self.send(coordinator, request, code_of).await;
        let response = result.map_err(|error| match error.code() {
            // Before version 6, TxnOffsetCommit gives ILLEGAL_GENERATION for both of these. Users match on
            // that code.
            Some(ErrorCode::STALE_MEMBER_EPOCH | ErrorCode::GROUP_ID_NOT_FOUND) => {
                error.with_code(ErrorCode::ILLEGAL_GENERATION).non_retriable()
            }
            Some(ErrorCode::UNKNOWN_TOPIC_ID) => deleted_topic_error(error),
            _ => error,
        })?;
        self.state.set_opened();
        Ok(response)
    }

    /// Connects to the transaction coordinator, and notes what it supports.
    async fn connect(&self) -> Result<()> {
        let versions = self.transaction_coordinator.connection().await?.versions;
        // A broker offers the request versions of KIP-890 even while the cluster has that protocol turned
        // off. So only the finalized feature `transaction.version` counts.
        self.cluster_has_v2.store(versions.transaction_version >= 2, Ordering::Relaxed);
        self.is_apache_kafka.store(versions.is_apache_kafka(), Ordering::Relaxed);
        Ok(())
    }

    /// Sends a request once, and turns an error code in its response into an error.
    async fn send<R: Request>(
        &self,
        coordinator: &Coordinator,
        request: &R,
        code_of: fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        // This leaves time to retry, perhaps at another coordinator, before the transaction times out.
        let limit = (self.state.timeout / 2).max(MIN_TIMEOUT).min(self.cluster.request_timeout / 3);
        let mut guard = BumpEpochUnlessAnswered { state: &self.state, is_answered: false };
        let result = coordinator.send_with_full_timeout(request, limit, code_of).await;
        guard.is_answered = match &result {
            Ok(_) => true,
            Err(error) => error.code().is_some(),
        };
        let response = result?;
        Error::check(code_of(&response))?;
        Ok(response)
    }
}

/// A request without a response may still arrive, and under the same epoch it would act on a later
/// transaction. This is a guard because the retry loop cancels an attempt at its deadline.
struct BumpEpochUnlessAnswered<'a> {
    state: &'a TransactionState,
    is_answered: bool,
}

impl Drop for BumpEpochUnlessAnswered<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.state.require_epoch_bump();
        }
    }
}

/// The offsets belong to a topic that has been deleted. A later transaction can succeed, once the consumer
/// has noticed that.
fn deleted_topic_error(error: Error) -> Error {
    error.with_kind(ErrorKind::NotAssigned).non_retriable()
}

/// Whether the coordinator refused an EndTxn before it wrote to its log. Most retriable errors, such as
/// NOT_COORDINATOR, can also come after the write.
fn had_no_effect(error: &Error) -> bool {
    match error.code() {
        Some(ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => true,
        Some(ErrorCode::UNKNOWN_SERVER_ERROR) | None => false,
        Some(code) => !code.is_retriable(),
    }
}

fn added_partitions(response: &AddPartitionsToTxnResponse) -> impl Iterator<Item = &CommittedPartition> {
    response.topics.iter().flat_map(|topic| &topic.partitions)
}

fn committed_partitions(response: &TxnOffsetCommitResponse) -> impl Iterator<Item = &CommittedPartition> {
    response.topics.iter().flat_map(|topic| &topic.partitions)
}

/// Picks one error code for the whole response. A permanent error comes before a retriable one. Last comes
/// OPERATION_NOT_ATTEMPTED, which only says that another partition had an error.
fn main_error<'a>(partitions: impl Iterator<Item = &'a CommittedPartition>) -> ErrorCode {
    let codes = partitions.map(|partition| partition.error_code);
    let rank = |code: &ErrorCode| (*code == ErrorCode::OPERATION_NOT_ATTEMPTED, code.is_retriable());
    codes.filter(|code| code.is_error()).min_by_key(rank).unwrap_or_default()
}

fn check_count<'a>(partitions: impl Iterator<Item = &'a CommittedPartition>, requested: usize) -> Result<()> {
    if partitions.count() < requested {
        return Err(Error::new(ErrorKind::Protocol, "the coordinator's response leaves a partition out"));
    }
    Ok(())
}
