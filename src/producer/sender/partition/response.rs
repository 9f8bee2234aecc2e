//! Acts on one partition's part of a Produce response: completes, retries, splits or fails the batch.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::PartitionSender;
use crate::producer::delivery::AppendInfo;
use crate::producer::sender::context::SenderContext;
use crate::producer::sender::outcome::ProduceOutcome;
use crate::producer::sender::sealed_batch::SealedBatch;
use crate::producer::sender::sequencer::{AttemptId, BatchDecision, RemovalInfo};
use crate::wire::messages::ProducedPartition;
use crate::{Error, ErrorCode, ErrorKind, Event, Result};

impl PartitionSender {
    pub(in crate::producer::sender) fn on_response(
        &mut self,
        now: Instant,
        attempt: AttemptId,
        result: Result<&ProducedPartition>,
        context: &mut SenderContext,
    ) {
        let (outcome, error) = ProduceOutcome::of(&result);
        let response = result.ok();
        // An error without a code means that the broker did not respond, so it too may have lost the
        // leadership.
        if error.as_ref().is_some_and(|error| error.code().is_none_or(ErrorCode::needs_metadata_refresh)) {
            context.shared.refresher.request();
        }
        // If the request named the topic by name, an error such as NOT_LEADER_OR_FOLLOWER may be about a
        // newer topic of that name. It then does not tie the batch to the topic that we know, unless it comes
        // with an offset, which shows that the batch was appended.
        let may_be_about_newer_topic = context.sends_topic_names
            && response.is_some_and(|response| {
                response.error_code.needs_metadata_refresh() && response.base_offset < 0
            });
        if outcome.is_in_doubt()
            && !may_be_about_newer_topic
            && let Some(batch) = self.sequencer.batch_of(attempt)
        {
            self.topic.on_maybe_written(batch.opened_at);
        }
        match (self.sequencer.on_outcome(attempt, outcome), response) {
            (BatchDecision::Stored(batch), Some(response)) => self.on_stored(batch, response, context),
            (BatchDecision::Failed(batch, removal), _) => {
                let mut error = error.unwrap_or_else(|| Error::broker(ErrorCode::UNKNOWN_SERVER_ERROR, None));
                if outcome == ProduceOutcome::OutOfSequence && context.transaction.is_none() {
                    // Nothing is wrong with the records themselves, so the user gets a transient error.
                    let cause = "an earlier attempt is in doubt, and another could repeat it";
                    error = error.with_kind(ErrorKind::Timeout).context(cause);
                }
                let bad_indexes = bad_record_indexes(response, batch.record_count);
                self.split_or_fail(batch, removal, &bad_indexes, error, context);
            }
            (decision, _) => {
                if matches!(decision, BatchDecision::RetryAfterDataLoss) {
                    context.shared.cluster.emit(Event::PossibleLoss { partition: self.name().clone() });
                }
                // A batch is usually out of sequence because the one before it failed, and that error says
                // more.
                if outcome != ProduceOutcome::OutOfSequence || self.last_error.is_none() {
                    self.last_error = error;
                }
                // Batches that were in flight together raise the backoff only once. An error from a former
                // leader is no reason to delay the retry at the new one.
                if self.retry_backoff.ready_at(now) <= now && !self.has_leader_changed_since_send() {
                    self.retry_backoff.fail(now, &context.shared.cluster);
                }
            }
        }
    }

    fn on_stored(&mut self, batch: SealedBatch, response: &ProducedPartition, context: &SenderContext) {
        if let Some(transaction) = &context.transaction {
            transaction.set_opened();
        }
        // The broker gives -1 for a value that it does not have.
        let if_known = |value: i64| (value >= 0).then_some(value);
        let appended = AppendInfo {
            base_offset: if_known(response.base_offset),
            log_append_time: if_known(response.log_append_time_ms),
        };
        self.buffer.count_stored(batch.record_count, batch.wire_size());
        batch.succeed(&context.shared, self.name(), appended);
        self.retry_backoff.reset();
        self.last_error = None;
    }

    /// A broker rejects a whole batch if it is too large, or if one record is invalid. Such a batch is split,
    /// so that only the bad records fail. If the broker does not name them, we halve the batch until we find
    /// them.
    fn split_or_fail(
        &mut self,
        batch: SealedBatch,
        removal: RemovalInfo,
        bad_indexes: &BTreeSet<u32>,
        mut error: Error,
        context: &mut SenderContext,
    ) {
        let is_too_large = error.kind() == ErrorKind::RecordTooLarge;
        if is_too_large {
            error = error.with_note(format_args!("it has {} bytes after any compression", batch.wire_size()));
        }
        let is_about_records = is_too_large || error.code().is_some_and(ErrorCode::is_record_error);
        let are_all_bad = batch.record_count == 1 || bad_indexes.len() == batch.record_count as usize;
        if !is_about_records || are_all_bad {
            self.fail_batch(batch, error, removal.may_be_written, context);
            return;
        }
        if is_too_large {
            self.buffer.lower_max_batch_bytes(batch.uncompressed_size / 2);
        }
        if bad_indexes.is_empty() {
            let half = batch.record_count / 2;
            let (first, second) = batch.split(|index| index < half, &mut context.compressor);
            self.requeue(second, removal);
            self.requeue(first, removal);
        } else {
            let (bad, good) = batch.split(|index| bad_indexes.contains(&index), &mut context.compressor);
            self.requeue(good, removal);
            self.fail_batch(bad, error, removal.may_be_written, context);
        }
    }

    fn requeue(&mut self, piece: SealedBatch, removal: RemovalInfo) {
        let record_count = piece.record_count;
        self.sequencer.requeue_piece(removal, piece, record_count);
    }
}

/// The records that the broker names as invalid (KIP-467).
fn bad_record_indexes(response: Option<&ProducedPartition>, record_count: u32) -> BTreeSet<u32> {
    let Some(response) = response else { return BTreeSet::new() };
    let indexes = response.record_errors.iter().map(|error| error.batch_index);
    indexes.filter(|index| *index < record_count).collect()
}
