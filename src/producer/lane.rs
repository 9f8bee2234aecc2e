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
use crate::wire::Uuid;
use crate::wire::messages::ProducedPartition;
use crate::{Compression, Error, ErrorCode, ErrorKind, Event, Result};

/// Brokers forget idle producers. After this long, a lane assumes that its leader may have.
const IDLE_DOUBT: Duration = Duration::from_secs(10);

/// What all lanes of a producer work with.
pub(super) struct Workshop {
    pub(super) shared: Arc<Shared>,
    pub(super) compressor: Compressor,
    /// The newest producer id, at sequence 0. `None` without idempotence.
    pub(super) producer: Option<Sequence>,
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
    topic_id: Uuid,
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
            topic_id: Uuid::NONE,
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
        }
        if let Some(error) = route.lacks(partition.partition()) {
            self.leader = None;
            // Waiting would only keep the buffer from other partitions.
            while self.oldest().is_some() {
                self.fail_oldest(error.clone(), shared);
            }
            return;
        }
        let leader = route.topic.leader(partition.partition()).map(|(leader, _)| leader.clone());
        if leader != self.leader {
            self.backoff.reset();
            self.trouble = None;
        }
        let leaderless = leader.is_none().then(|| Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None));
        self.trouble = route.trouble.clone().map(|(error, _)| error).or(leaderless).or(self.trouble.take());
        self.leader = leader;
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
        workshop.producer.is_some_and(|producer| self.sequencer.has_outgrown(producer))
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
        if workshop.shared.transaction.as_ref().is_some_and(|gate| !gate.admits(&self.intake.partition)) {
            return None;
        }
        let earliest = self.backoff.ready_at(now);
        if self.sequencer.has_waiting() {
            return Some(earliest);
        }
        let batch = self.intake.oldest()?;
        let lingers = !batch.is_full && batch.ticket >= workshop.rush_below;
        Some(if lingers { earliest.max(batch.opened + linger) } else { earliest })
    }

    /// Call it when [`ready_at`](Self::ready_at) has come.
    pub(super) fn ship(&mut self, now: Instant, workshop: &mut Workshop) -> Option<Shipment> {
        let leader = self.leader.as_ref()?.id;
        if !self.sequencer.has_waiting() {
            let batch = SealedBatch::seal(self.intake.take_oldest()?, &mut workshop.compressor);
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
                    shared.cluster.tell(Event::PossibleLoss { partition: self.intake.partition.clone() });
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
        | ErrorCode::THROTTLING_QUOTA_EXCEEDED => Answer::NotWritten,
        // Even "not the leader" can follow an append: the broker lost its lead while it waited for replicas.
        code if code.is_retriable() => Answer::Unknown,
        code if code.is_unexplained() => Answer::Botched,
        _ => Answer::Refused,
    };
    (answer, Some(Error::broker(response.error_code, response.error_message.as_deref())))
}
