//! Decides when one partition's batches are sent.
//!
//! A batch stays in the accumulator, where it can still grow, until the moment when it is first sent. From
//! then until it is complete, it is in the sequencer.
//!
//! `response` handles what the broker answers, `failure` fails batches, and `topic_tracker` notices when the
//! topic has been deleted and created again.

mod failure;
mod response;
mod topic_tracker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;
use topic_tracker::TopicTracker;

use super::context::SenderContext;
use super::sealed_batch::SealedBatch;
use super::sequencer::{AttemptId, Sequencer};
use crate::client::{Backoff, Broker};
use crate::producer::accumulator::{BufferId, PartitionBuffer};
use crate::producer::producer_id::ProducerIdAndEpoch;
use crate::producer::shared::Shared;
use crate::topic::Uuid;
use crate::{Error, ErrorCode, ErrorKind, TopicPartition};

/// A broker expires the state of an idle producer (`producer.id.expiration.ms`). After we have sent nothing
/// for this long, we assume that it may have.
const STATE_MAY_EXPIRE_AFTER: Duration = Duration::from_secs(10);
/// A partition counts as slow if a batch is not stored this long after the end of its linger.
const SLOW_AFTER: Duration = Duration::from_millis(500);

pub(super) type PartitionSenders = BTreeMap<BufferId, PartitionSender>;

/// A batch, as it goes into one request.
pub(super) struct BatchAttempt {
    pub(super) attempt: AttemptId,
    pub(super) bytes: Bytes,
    pub(super) uncompressed_size: usize,
    pub(super) opened_at: Instant,
    pub(super) is_first: bool,
}

#[derive(Clone, Copy)]
struct LastSend {
    broker_id: i32,
    at: Instant,
}

pub(super) struct PartitionSender {
    buffer: Arc<PartitionBuffer>,
    leader: Option<Broker>,
    /// The latest reason for a delay. If a batch times out, its error names this as the cause.
    last_error: Option<Error>,
    sequencer: Sequencer<SealedBatch>,
    topic: TopicTracker,
    /// The cluster epoch that the sequencer's producer id belongs to.
    cluster_epoch: u32,
    last_send: Option<LastSend>,
    retry_backoff: Backoff,
}

impl PartitionSender {
    pub(super) fn new(buffer: Arc<PartitionBuffer>, context: &SenderContext) -> Self {
        let mut sender = Self {
            buffer,
            leader: None,
            last_error: None,
            sequencer: new_sequencer(context),
            topic: TopicTracker::new(context.cluster_epoch),
            cluster_epoch: context.cluster_epoch,
            last_send: None,
            retry_backoff: Backoff::default(),
        };
        sender.apply_route(context);
        sender
    }

    pub(super) fn name(&self) -> &TopicPartition {
        &self.buffer.partition
    }

    pub(super) fn topic_id(&self) -> Uuid {
        self.topic.id().uuid
    }

    pub(super) fn leader(&self) -> Option<&Broker> {
        self.leader.as_ref()
    }

    /// When the oldest batch that is not complete was opened.
    pub(super) fn oldest_opened_at(&self) -> Option<Instant> {
        match self.sequencer.oldest() {
            Some(batch) => Some(batch.opened_at),
            None => self.buffer.oldest().map(|batch| batch.opened_at),
        }
    }

    pub(super) fn has_batches(&self) -> bool {
        self.oldest_opened_at().is_some()
    }

    /// Whether it has batches, or a request in flight. A request outlives a batch that times out.
    pub(super) fn is_busy(&self) -> bool {
        self.sequencer.has_in_flight() || self.has_batches()
    }

    /// The producer id and epoch that it has sent batches with, if it has sent any.
    pub(super) fn used_epoch(&self) -> Option<ProducerIdAndEpoch> {
        self.sequencer.used_epoch()
    }

    /// Takes the topic id and the leader from the topic's present route.
    pub(super) fn apply_route(&mut self, context: &SenderContext) {
        let shared = &*context.shared;
        let routes = shared.accumulator.routes.load();
        let Some(route) = routes.get(self.name().topic()) else { return };
        let index = self.name().partition();
        if self.topic.id().differs_from(route.topic.id) {
            self.sequencer.on_topic_recreated();
        }
        self.topic.update(route);
        if let Err(error) = route.check_partition_exists(index) {
            self.leader = None;
            // Waiting for the delivery timeout would only keep the memory from other partitions.
            while self.has_batches() {
                self.fail_oldest(error.clone(), context);
            }
            return;
        }
        let is_of_present_cluster = route.topic.id.cluster_epoch == shared.cluster.epoch();
        let leader = match route.topic.leader(index) {
            Some((leader, _)) if is_of_present_cluster => Some(leader.clone()),
            _ => None,
        };
        if leader != self.leader {
            self.leader = leader;
            self.retry_backoff.reset();
            self.last_error = None;
        }
        if let Some(error) = route.error() {
            self.last_error = Some(error.clone());
        } else if self.leader.is_none() {
            self.last_error = Some(Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None));
        }
    }

    /// If the topic has been recreated, this fails the batches of the deleted one. If the whole cluster has
    /// been replaced, it also switches to the new producer id. Both wait until nothing is in flight.
    pub(super) fn handle_replaced_topic(&mut self, context: &SenderContext) {
        if self.sequencer.has_in_flight() {
            return;
        }
        if let Some(cutoff) = self.topic.take_deleted_topic_cutoff() {
            while self.oldest_opened_at().is_some_and(|opened_at| opened_at < cutoff) {
                let text = "the topic that it was sent to has been deleted, and another has taken its name";
                self.fail_oldest(Error::new(ErrorKind::UnknownTopic, text), context);
            }
        }
        let has_new_route = self.topic.id().cluster_epoch == context.cluster_epoch;
        if self.cluster_epoch != context.cluster_epoch && has_new_route {
            self.cluster_epoch = context.cluster_epoch;
            if let Some(producer) = context.producer {
                self.sequencer.on_cluster_replaced(producer);
            }
        }
    }

    /// If the partition has batches, this asks for it to be added to the transaction. If the transaction can
    /// no longer commit, it fails the batches instead, once none is in flight.
    pub(super) fn join_transaction_or_fail(&mut self, context: &SenderContext) {
        let Some(transaction) = &context.transaction else { return };
        if !self.has_batches() {
            return;
        }
        match transaction.check() {
            Ok(()) => transaction.request_partition(self.name()),
            Err(cause) => {
                let error = cause.with_known_outcome().with_kind(ErrorKind::Aborted);
                self.fail_all_unless_in_flight(&error, context);
            }
        }
    }

    /// Starts again at sequence 0, after the coordinator has given a new epoch. That happens only between
    /// transactions, when the sequencer holds no batch.
    pub(super) fn reset_sequences(&mut self, context: &SenderContext) {
        self.sequencer = new_sequencer(context);
    }

    /// Whether an idempotent producer has run out of epochs. In transactions, the coordinator deals with
    /// that.
    pub(super) fn needs_new_producer_id(&self, context: &SenderContext) -> bool {
        let Some(producer) = context.producer else { return false };
        self.sequencer.needs_new_producer_id(producer)
            || (producer.is_epoch_exhausted() && context.transaction.is_none())
    }

    /// Tells the sticky partitioner whether to avoid this partition. Returns the time at which the partition
    /// starts to count as slow, if it has batches and is not slow yet.
    pub(super) fn update_backlog(&self, now: Instant, shared: &Shared) -> Option<Instant> {
        let Some(opened_at) = self.oldest_opened_at() else {
            self.buffer.set_backlog(0);
            return None;
        };
        let sealed_bytes: usize = self.sequencer.batches().map(|batch| batch.uncompressed_size).sum();
        let bytes = sealed_bytes + self.buffer.approximate_bytes();
        let slow_at = opened_at + shared.settings.max_linger() + SLOW_AFTER;
        let is_slow = now >= slow_at;
        if is_slow
            && self.buffer.backlog() == 0
            && let Some(route) = shared.accumulator.routes.load().get(self.name().topic())
        {
            route.sticky.switch_away_from(self.name().partition());
        }
        let has_backlog = is_slow || bytes > shared.accumulator.memory.backlog_threshold();
        self.buffer.set_backlog(if has_backlog { bytes } else { 0 });
        (!is_slow).then_some(slow_at)
    }

    /// When the next batch can be sent, if a batch that is not full waits for `linger`. Returns `None` if
    /// there is no batch, or if it waits for something other than time. It requests new metadata if that is
    /// the reason.
    pub(super) fn ready_at(
        &self,
        now: Instant,
        linger: Duration,
        context: &SenderContext,
    ) -> Option<Instant> {
        let leader_id = self.leader.as_ref()?.id;
        // A batch for the new leader could overtake one that the old leader is still handling.
        let waits_for_old_leader =
            self.sequencer.has_in_flight() && self.last_send.is_some_and(|last| last.broker_id != leader_id);
        if waits_for_old_leader || !self.sequencer.can_send() || self.needs_new_producer_id(context) {
            return None;
        }
        // The topic or the cluster has been replaced, and `handle_replaced_topic` has yet to deal with that.
        if self.topic.has_deleted_topic_cutoff() || self.cluster_epoch != self.topic.id().cluster_epoch {
            return None;
        }
        let backoff_end = self.retry_backoff.ready_at(now);
        if self.needs_topic_check(now, context) {
            // A check that was made during the backoff would be too old again by its end.
            if backoff_end > now {
                return Some(backoff_end);
            }
            context.shared.refresher.request();
            return None;
        }
        if let Some(transaction) = &context.transaction
            && !transaction.can_send_to(self.name())
        {
            return None;
        }
        if self.sequencer.has_waiting() {
            return Some(backoff_end);
        }
        let batch = self.buffer.oldest()?;
        if batch.is_full || batch.number < context.skip_linger_below {
            Some(backoff_end)
        } else {
            Some(backoff_end.max(batch.opened_at + linger))
        }
    }

    /// Whether a batch that has waited for all of `linger` can be sent now.
    pub(super) fn has_lingered(&self, now: Instant, linger: Duration, context: &SenderContext) -> bool {
        self.buffer.oldest().is_some_and(|batch| batch.opened_at + linger <= now)
            && self.ready_at(now, linger, context).is_some_and(|ready_at| ready_at <= now)
    }

    fn has_leader_changed_since_send(&self) -> bool {
        self.last_send.zip(self.leader()).is_some_and(|(last, leader)| last.broker_id != leader.id)
    }

    fn needs_topic_check(&self, now: Instant, context: &SenderContext) -> bool {
        context.sends_topic_names
            && self.topic.is_check_outdated(now, self.sequencer.has_waiting())
            && self.oldest_opened_at().is_some_and(|opened_at| self.topic.owns_batch(opened_at))
    }

    /// Puts the next batch in flight. Call it when [`ready_at`](Self::ready_at) has come. Returns `None` if
    /// the batch is larger than `max_bytes`.
    pub(super) fn start_attempt(
        &mut self,
        now: Instant,
        max_bytes: usize,
        context: &mut SenderContext,
    ) -> Option<BatchAttempt> {
        let broker_id = self.leader.as_ref()?.id;
        let is_first = self.sequencer.first_waiting().is_none();
        match self.sequencer.first_waiting() {
            Some(retry) if retry.uncompressed_size > max_bytes => return None,
            Some(_) => {}
            None => {
                let open = self.buffer.take_oldest_within(max_bytes)?;
                let batch = SealedBatch::seal(open, &mut context.compressor);
                let record_count = batch.record_count;
                self.sequencer.push(batch, record_count);
            }
        }
        if let Some(last) = self.last_send
            && (last.broker_id != broker_id || now > last.at + STATE_MAY_EXPIRE_AFTER)
        {
            self.sequencer.pause_pipelining();
        }
        self.last_send = Some(LastSend { broker_id, at: now });
        let (attempt, sequence, batch) = self.sequencer.start_attempt(context.producer)?;
        let bytes = batch.prepare_attempt(sequence, context);
        let (uncompressed_size, opened_at) = (batch.uncompressed_size, batch.opened_at);
        Some(BatchAttempt { attempt, bytes, uncompressed_size, opened_at, is_first })
    }
}

fn new_sequencer(context: &SenderContext) -> Sequencer<SealedBatch> {
    match context.producer {
        Some(producer) if context.transaction.is_some() => Sequencer::transactional(producer),
        producer => Sequencer::new(producer),
    }
}
