//! One partition on the driver's side: when its batches leave, and what each answer means for them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::delivery::Written;
use super::intake::Intake;
use super::sealed::SealedBatch;
use super::sequencer::{Answer, Origin, Sequencer, Verdict};
use super::shared::Shared;
use crate::batch::{Compressor, Sequence};
use crate::client::{Backoff, Broker};
use crate::topic::{TopicId, Uuid};
use crate::wire::messages::ProducedPartition;
use crate::{Compression, Error, ErrorCode, ErrorKind, Event, Result};

/// Brokers forget idle producers. After this long, a lane assumes that its leader may have.
const IDLE_DOUBT: Duration = Duration::from_secs(10);

/// A broker that has not stored a batch this long after its linger is slow, or frozen.
const SLOW_AFTER: Duration = Duration::from_millis(500);

const FRESH_METADATA: Duration = Duration::from_secs(1);
/// A batch that is sent again may be in the deleted topic already, so it needs a more recent check.
const FRESH_METADATA_FOR_A_RETRY: Duration = Duration::from_millis(100);

/// What all lanes of a producer work with.
pub(super) struct Workshop {
    pub(super) shared: Arc<Shared>,
    pub(super) compressor: Compressor,
    /// The newest producer id, at sequence 0. `None` without idempotence.
    pub(super) producer: Option<Sequence>,
    /// The cluster epoch that `producer` belongs to.
    pub(super) cluster_epoch: u32,
    /// Whether any request has had to name its topics by name.
    pub(super) sends_by_name: bool,
    pub(super) rush_below: u64,
}

impl Workshop {
    fn new_sequencer(&self) -> Sequencer<SealedBatch> {
        match (self.producer, &self.shared.transaction) {
            (Some(producer), Some(_)) => Sequencer::transactional(producer),
            (producer, _) => Sequencer::new(producer),
        }
    }
}

/// One attempt with one batch.
pub(super) struct Shipment {
    pub(super) attempt: u64,
    pub(super) bytes: Bytes,
    pub(super) raw_size: usize,
}

pub(super) struct Lane {
    pub(super) intake: Arc<Intake>,
    pub(super) leader: Option<Broker>,
    /// The latest reason for a delay, to name if a batch times out.
    pub(super) trouble: Option<Error>,
    sequencer: Sequencer<SealedBatch>,
    pub(super) topic_id: TopicId,
    /// A batch that was opened before this belongs to the topic with this id: that topic was seen to exist
    /// later, or may have stored it.
    bound_before: Option<Instant>,
    /// The same time for a topic that has been deleted. Its batches must not reach the new one.
    orphaned_before: Option<Instant>,
    /// When a Metadata response last told of the topic, unless a request has gone unanswered since.
    checked_at: Option<Instant>,
    /// When that Metadata request was sent.
    metadata_asked_at: Option<Instant>,
    /// The cluster epoch that the sequencer's producer id belongs to.
    cluster_epoch: u32,
    last_sent: Option<(i32, Instant)>,
    backoff: Backoff,
}

impl Lane {
    pub(super) fn new(intake: Arc<Intake>, workshop: &Workshop) -> Self {
        let mut lane = Self {
            intake,
            leader: None,
            trouble: None,
            sequencer: workshop.new_sequencer(),
            topic_id: TopicId { cluster_epoch: workshop.cluster_epoch, ..TopicId::default() },
            bound_before: None,
            orphaned_before: None,
            checked_at: None,
            metadata_asked_at: None,
            cluster_epoch: workshop.cluster_epoch,
            last_sent: None,
            backoff: Backoff::default(),
        };
        lane.follow_route(&workshop.shared);
        lane
    }

    pub(super) fn follow_route(&mut self, shared: &Shared) {
        let (routes, partition) = (shared.routes.load(), &self.intake.partition);
        let Some(route) = routes.get(partition.topic()) else { return };
        if std::mem::replace(&mut self.topic_id, route.topic.id).differs_from(route.topic.id) {
            self.sequencer.start_over();
            self.orphaned_before = self.orphaned_before.max(self.bound_before.take());
        }
        let asked_at = Some(route.topic.asked_at);
        self.bound_before = self.bound_before.max(asked_at);
        if std::mem::replace(&mut self.metadata_asked_at, asked_at) != asked_at || route.trouble.is_some() {
            self.checked_at = Some(Instant::now());
        }
        // The next topic that has this name may be another one.
        if route.trouble.as_ref().is_some_and(|(error, _)| error.kind() == ErrorKind::UnknownTopic) {
            self.checked_at = None;
        }
        if let Some(error) = route.lacks(partition.partition()) {
            self.leader = None;
            // Waiting would only keep the buffer from other partitions.
            while self.oldest().is_some() {
                self.fail_oldest(error.clone(), shared);
            }
            return;
        }
        let is_current = route.topic.id.cluster_epoch == shared.cluster.epoch();
        let leader = route
            .topic
            .leader(partition.partition())
            .filter(|_| is_current)
            .map(|(leader, _)| leader.clone());
        if leader != self.leader {
            self.backoff.reset();
            self.trouble = None;
        }
        let leaderless = leader.is_none().then(|| Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None));
        self.trouble = route.trouble.clone().map(|(error, _)| error).or(leaderless).or(self.trouble.take());
        self.leader = leader;
    }

    /// Fails the batches of a topic that has been deleted, and starts afresh in a cluster that has been
    /// replaced. Both wait until nothing is in flight.
    pub(super) fn leave_old_topic(&mut self, workshop: &Workshop) {
        if self.sequencer.in_flight() > 0 {
            return;
        }
        if let Some(before) = self.orphaned_before.take() {
            while self.oldest().is_some_and(|opened| opened < before) {
                let text = "the topic that it was sent to has been deleted, and another has taken its name";
                self.fail_oldest(Error::new(ErrorKind::UnknownTopic, text), &workshop.shared);
            }
        }
        if self.cluster_epoch != workshop.cluster_epoch
            && self.topic_id.cluster_epoch == workshop.cluster_epoch
        {
            self.cluster_epoch = workshop.cluster_epoch;
            if let Some(producer) = workshop.producer {
                self.sequencer.change_cluster(producer);
            }
        }
    }

    /// Tells senders whether records that may go anywhere should avoid this partition. Returns when the
    /// answer will change by time alone.
    pub(super) fn publish_backlog(&self, now: Instant, shared: &Shared) -> Option<Instant> {
        let Some(opened) = self.oldest() else {
            self.intake.set_backlog(0);
            return None;
        };
        let bytes = self.sequencer.batches().map(|batch| batch.raw_size).sum::<usize>() + self.intake.bytes();
        let slow_at = opened + shared.settings.longest_linger() + SLOW_AFTER;
        let is_slow = now >= slow_at;
        if is_slow
            && self.intake.backlog() == 0
            && let Some(route) = shared.routes.load().get(self.intake.partition.topic())
        {
            route.sticky.leave(self.intake.partition.partition());
        }
        self.intake.set_backlog(if is_slow || bytes > shared.backlog_bytes() { bytes } else { 0 });
        (!is_slow).then_some(slow_at)
    }

    /// Whether a batch is here or in flight.
    pub(super) fn is_busy(&self) -> bool {
        self.sequencer.in_flight() > 0 || self.oldest().is_some()
    }

    pub(super) fn used_epoch(&self) -> Option<Sequence> {
        self.sequencer.used_epoch()
    }

    /// Whether the oldest batch belongs to a topic that may have been deleted unseen. A request that names
    /// topics by name would then take it to the new one.
    fn needs_fresh_metadata(&self, now: Instant, workshop: &Workshop) -> bool {
        let max_age = if self.sequencer.has_waiting() { FRESH_METADATA_FOR_A_RETRY } else { FRESH_METADATA };
        workshop.sends_by_name
            && self.topic_id.uuid != Uuid::NONE
            && self.checked_at.is_none_or(|at| now > at + max_age)
            && self.oldest().is_some_and(|opened| Some(opened) < self.bound_before)
    }

    /// For a new epoch from the coordinator. That comes between transactions, when no batch is sealed.
    pub(super) fn restart_sequences(&mut self, workshop: &Workshop) {
        self.sequencer = workshop.new_sequencer();
    }

    /// Asks for a place in the transaction or, if that cannot commit, drops what is left to send.
    pub(super) fn follow_transaction(&mut self, shared: &Shared) {
        let Some(gate) = shared.transaction.as_ref().filter(|_| self.oldest().is_some()) else { return };
        let Err(blocker) = gate.check() else { return gate.want(&self.intake.partition) };
        let error = blocker.with_known_outcome().with_kind(ErrorKind::Aborted);
        while self.sequencer.in_flight() == 0 && self.oldest().is_some() {
            self.fail_oldest(error.clone(), shared);
        }
    }

    /// When the oldest unsettled batch was opened.
    pub(super) fn oldest(&self) -> Option<Instant> {
        self.sequencer.oldest().map(|batch| batch.opened).or_else(|| Some(self.intake.oldest()?.opened))
    }

    pub(super) fn needs_producer_id(&self, workshop: &Workshop) -> bool {
        let is_spent =
            |producer: Sequence| producer.epoch >= i16::MAX - 1 && workshop.shared.transaction.is_none();
        workshop.producer.is_some_and(|producer| self.sequencer.has_outgrown(producer) || is_spent(producer))
    }

    /// When a batch can leave, if open ones wait for `linger`. `None` if that takes more than time.
    pub(super) fn ready_at(&self, now: Instant, linger: Duration, workshop: &Workshop) -> Option<Instant> {
        let leader = self.leader.as_ref()?.id;
        // A batch for the new leader could overtake one that the old leader is still handling.
        let old_leader_is_busy =
            self.sequencer.in_flight() > 0 && self.last_sent.is_some_and(|(to, _)| to != leader);
        if old_leader_is_busy || !self.sequencer.may_send() || self.needs_producer_id(workshop) {
            return None;
        }
        if self.orphaned_before.is_some() || self.cluster_epoch != self.topic_id.cluster_epoch {
            return None;
        }
        let earliest = self.backoff.ready_at(now);
        if self.needs_fresh_metadata(now, workshop) {
            // A check that came before the end of the backoff would be old by then.
            if earliest > now {
                return Some(earliest);
            }
            workshop.shared.lookups.refresher.request();
            return None;
        }
        if workshop.shared.transaction.as_ref().is_some_and(|gate| !gate.admits(&self.intake.partition)) {
            return None;
        }
        if self.sequencer.has_waiting() {
            return Some(earliest);
        }
        let batch = self.intake.oldest()?;
        let lingers = !batch.is_full && batch.ticket >= workshop.rush_below;
        Some(if lingers { earliest.max(batch.opened + linger) } else { earliest })
    }

    /// Call it when [`ready_at`](Self::ready_at) has come. `None` if the batch is larger than `room`.
    pub(super) fn ship(&mut self, now: Instant, room: usize, workshop: &mut Workshop) -> Option<Shipment> {
        let leader = self.leader.as_ref()?.id;
        if self.sequencer.first_waiting().is_some_and(|batch| batch.raw_size > room) {
            return None;
        }
        if !self.sequencer.has_waiting() {
            let batch = SealedBatch::seal(self.intake.take_oldest_within(room)?, &mut workshop.compressor);
            let records = batch.records;
            self.sequencer.push(batch, records);
        }
        if self
            .last_sent
            .replace((leader, now))
            .is_some_and(|(to, when)| to != leader || now > when + IDLE_DOUBT)
        {
            self.sequencer.doubt_leader();
        }
        let (attempt, sequence, batch) = self.sequencer.send(workshop.producer)?;
        let bytes = batch.bytes_for(&workshop.shared, sequence);
        Some(Shipment { attempt, bytes, raw_size: batch.raw_size })
    }

    pub(super) fn on_response(
        &mut self,
        now: Instant,
        attempt: u64,
        response: Result<&ProducedPartition>,
        workshop: &mut Workshop,
    ) {
        let shared = &*workshop.shared;
        let (answer, error) = interpret(&response);
        if error.as_ref().is_some_and(|error| error.code().is_none_or(ErrorCode::outdates_leader)) {
            shared.lookups.refresher.request();
        }
        // To a request by name, a broker that is not the leader may be speaking of the new topic already.
        // An error that comes with an offset followed an append.
        let may_be_of_another_topic = workshop.sends_by_name
            && response
                .as_ref()
                .is_ok_and(|response| response.error_code.outdates_leader() && response.base_offset < 0);
        if matches!(answer, Answer::Unknown | Answer::Botched)
            && !may_be_of_another_topic
            && let Some(batch) = self.sequencer.in_attempt(attempt)
        {
            // It may be stored in the topic that it was sent to.
            self.checked_at = None;
            let bound =
                self.orphaned_before.as_mut().unwrap_or(self.bound_before.get_or_insert(batch.opened));
            *bound = (batch.opened + Duration::from_nanos(1)).max(*bound);
        }
        match (self.sequencer.on_answer(attempt, answer), response) {
            (Verdict::Stored(batch), Ok(response)) => {
                shared.transaction.as_ref().inspect(|gate| gate.on_stored());
                let known = |value: i64| Some(value).filter(|value| *value >= 0);
                batch.succeed(
                    shared,
                    Written {
                        base_offset: known(response.base_offset),
                        append_time: known(response.log_append_time_ms),
                    },
                );
                self.backoff.reset();
                self.trouble = None;
            }
            (Verdict::Refused(batch, origin), response) => {
                let mut error = error.unwrap_or_else(|| Error::broker(ErrorCode::UNKNOWN_SERVER_ERROR, None));
                if answer == Answer::OutOfSequence && shared.transaction.is_none() {
                    // Nothing is wrong with these records, and the user may well send them again.
                    let cause = "an earlier attempt is in doubt, and another could repeat it";
                    error = error.with_kind(ErrorKind::Timeout).context(cause);
                }
                let culprits = response.iter().flat_map(|response| &response.record_errors);
                let culprits = culprits
                    .map(|culprit| culprit.batch_index)
                    .filter(|index| *index < batch.records)
                    .collect();
                self.on_refusal(batch, origin, &culprits, error, workshop);
            }
            (verdict, _) => {
                if matches!(verdict, Verdict::RetryAfterGap) {
                    shared.cluster.emit(Event::PossibleLoss { partition: self.intake.partition.clone() });
                }
                if answer != Answer::OutOfSequence || self.trouble.is_none() {
                    self.trouble = error;
                }
                // Batches that failed together count as one failure.
                if self.backoff.ready_at(now) <= now {
                    self.backoff.fail(now, shared.cluster.random());
                }
            }
        }
    }

    /// Fails the records that are at fault, and queues their neighbours again. `culprits` are those
    /// that the broker blames, if it names any.
    fn on_refusal(
        &mut self,
        batch: SealedBatch,
        origin: Origin,
        culprits: &BTreeSet<u32>,
        error: Error,
        workshop: &mut Workshop,
    ) {
        let Workshop { shared, compressor, .. } = workshop;
        let too_large = error.kind() == ErrorKind::RecordTooLarge;
        let error = if too_large {
            error.with_note(format_args!("it has {} bytes", batch.wire_size()))
        } else {
            error
        };
        let blames_records = too_large || error.code().is_some_and(ErrorCode::blames_a_record);
        if !blames_records || batch.records == 1 || culprits.len() == batch.records as usize {
            return self.fail(batch, error, origin.may_be_written, shared);
        }
        if too_large {
            self.intake.limit_size(batch.raw_size / 2);
        }
        let mut put_back = |piece: SealedBatch| {
            let records = piece.records;
            self.sequencer.put_back(origin, piece, records);
        };
        if culprits.is_empty() {
            let half = batch.records / 2;
            batch.split(|number| number < half, compressor).into_iter().rev().for_each(put_back);
        } else {
            let [guilty, innocent] = batch.split(|number| culprits.contains(&number), compressor);
            put_back(innocent);
            self.fail(guilty, error, origin.may_be_written, shared);
        }
    }

    /// Fails the batches that have been here for the whole delivery timeout.
    pub(super) fn expire(&mut self, now: Instant, shared: &Shared) {
        let limit = shared.settings.delivery_timeout;
        while self.oldest().is_some_and(|opened| now >= opened + limit) {
            let cause = self.trouble.clone().unwrap_or_else(|| {
                let leader =
                    self.leader.as_ref().map(|leader| leader.address.to_string()).unwrap_or_default();
                let text = format!("broker {leader} is too slow; check it, or raise delivery_timeout");
                Error::new(ErrorKind::Timeout, text)
            });
            let error = cause
                .with_kind(ErrorKind::Timeout)
                .context(format_args!("the delivery timeout of {limit:?} passed"));
            self.fail_oldest(error, shared);
        }
    }

    /// A leader that refuses our credentials, or whose certificate we refuse, is not worth waiting for.
    pub(super) fn on_cannot_connect(&mut self, error: &Error, shared: &Shared) {
        self.trouble = Some(error.clone());
        while error.kind() == ErrorKind::Authentication
            && self.sequencer.in_flight() == 0
            && self.oldest().is_some()
        {
            self.fail_oldest(error.clone(), shared);
        }
    }

    fn fail_oldest(&mut self, error: Error, shared: &Shared) {
        let unsent = || {
            let open = self.intake.take_oldest()?;
            Some((SealedBatch::seal(open, &mut Compressor::new(Compression::None)), false))
        };
        if let Some((batch, may_be_written)) = self.sequencer.abandon_oldest().or_else(unsent) {
            self.fail(batch, error, may_be_written, shared);
        }
    }

    fn fail(&self, batch: SealedBatch, error: Error, may_be_written: bool, shared: &Shared) {
        let partition = &self.intake.partition;
        let error = error.context(format_args!("cannot deliver to {partition}")).in_partition(partition);
        shared.block_commit(&error);
        if let Some(gate) = shared.transaction.as_ref().filter(|_| self.sequencer.has_hole()) {
            gate.spoil_epoch();
        }
        batch.fail(shared, partition, if may_be_written { error.with_unknown_outcome() } else { error });
    }
}

fn interpret(response: &Result<&ProducedPartition>) -> (Answer, Option<Error>) {
    let response = match response {
        Ok(response) => response,
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            return (Answer::Refused, Some(error.clone()));
        }
        Err(error) => return (Answer::Unknown, Some(error.clone())),
    };
    let answer = match response.error_code {
        ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => return (Answer::Stored, None),
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
        | ErrorCode::UNKNOWN_PRODUCER_ID
        | ErrorCode::INVALID_PRODUCER_EPOCH => Answer::OutOfSequence,
        ErrorCode::NOT_ENOUGH_REPLICAS
        | ErrorCode::CONCURRENT_TRANSACTIONS
        | ErrorCode::CORRUPT_MESSAGE
        | ErrorCode::UNKNOWN_TOPIC_ID
        | ErrorCode::THROTTLING_QUOTA_EXCEEDED => Answer::NotWritten,
        // Even "not the leader" can follow an append: the broker lost its lead while it waited for replicas.
        code if code.is_retriable() => Answer::Unknown,
        code if code.is_unexplained() => Answer::Botched,
        _ => Answer::Refused,
    };
    (answer, Some(Error::broker(response.error_code, response.error_message.as_deref())))
}
