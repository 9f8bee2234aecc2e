//! All that a consumer knows of one partition that it owns.

use std::time::Duration;

use super::Slot;
use super::done::DoneOffsets;
use super::ends::LogEnd;
use super::fetch_buffer::FetchBuffer;
use super::fetching::FetchStatus;
use super::gaps::GapBackpressure;
use super::offsets::PartitionOffsets;
use super::unacked::UnackedRange;
use crate::batch::BatchError;
use crate::consumer::settings::StartAt;
use crate::decode::{Position, UnreadableBatch};
use crate::stats::PartitionStats;
use crate::{Error, ErrorCode, ErrorKind, TopicPartition};

/// A partition goes through these in order. A released one that a rebalance gives back is `Assigning` again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The listener's `assigned` is running, so nothing is delivered yet.
    Assigning,
    Active,
    /// Nothing more is delivered, and the last commit is yet to come.
    Revoking,
    /// It is no longer ours, and is kept only in case this rebalance gives it back.
    Released,
}

/// Where the next fetch starts, or how to find that out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FetchPosition {
    /// OffsetFetch must give the group's committed offset.
    NeedsCommitted,
    /// ListOffsets must give it. For [`StartAt::Offset`], that is the nearest offset that the log holds.
    NeedsReset(StartAt),
    At(Position),
}

/// Names a partition until it is removed, or its buffer is discarded by a seek, a rewind or an eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FetchId {
    pub(super) slot: Slot,
    pub(super) fetch_version: u64,
}

/// Names a partition for as long as we own it without a break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AssignmentId {
    pub(super) slot: Slot,
    serial: u64,
}

pub(crate) struct Partition {
    pub(super) name: TopicPartition,
    pub(super) assignment_id: AssignmentId,
    /// Changes whenever the buffer is discarded, which makes the requests in flight out of date.
    pub(super) fetch_version: u64,
    /// Changes when the partition's own reader must be cancelled.
    pub(super) reader_version: u64,
    pub(super) phase: Phase,
    pub(super) is_paused: bool,

    /// The cluster does not list its topic. Its offsets must not reach another topic that takes the name.
    pub(super) is_topic_missing: bool,
    /// The coordinator assigned it under the id of a topic that has since been deleted and created again.
    pub(super) is_of_deleted_topic: bool,
    /// Its topic was created again, and its committed offset has not been read since.
    pub(super) was_recreated: bool,
    /// Its topic was created again, and the user has neither sought nor seen a message of the new topic.
    pub(super) has_only_delivered_deleted: bool,

    /// The user has called `seek`, so a commit should wait until the offset has been looked up.
    pub(super) was_sought: bool,
    /// It does not start at its first record, and its reader has yet to put that start in the user's store.
    pub(super) has_unstored_start: bool,
    /// Nothing more is fetched until the user seeks or resumes.
    pub(super) is_halted: bool,
    /// Why it is halted. It is reported after the messages that were fetched before.
    pub(super) halt_error: Option<Error>,
    /// Its buffer was discarded because its reader was slow. Nothing is fetched until that reader asks again.
    pub(super) was_evicted: bool,
    /// Its reader holds the messages from this offset on until they are due, so they do not count as unfinished.
    pub(super) delayed_from: Option<i64>,
    /// Whether it is in the state's ready queue.
    pub(super) is_queued: bool,

    pub(super) fetch_position: FetchPosition,
    /// Under `until_end`, reading stops at this offset.
    pub(super) end: i64,
    pub(super) log_end: LogEnd,
    /// What the user adds to the commits that come from acks.
    pub(super) commit_metadata: String,
    pub(super) offsets: PartitionOffsets,
    pub(super) fetch_status: FetchStatus,
    pub(super) buffer: FetchBuffer,
}

impl Partition {
    pub(super) fn new(name: TopicPartition, slot: Slot, serial: u64, end: i64) -> Self {
        Self {
            name,
            assignment_id: AssignmentId { slot, serial },
            fetch_version: serial,
            reader_version: serial,
            phase: Phase::Assigning,
            is_paused: false,
            is_topic_missing: false,
            is_of_deleted_topic: false,
            was_recreated: false,
            has_only_delivered_deleted: false,
            was_sought: false,
            has_unstored_start: false,
            is_halted: false,
            halt_error: None,
            was_evicted: false,
            delayed_from: None,
            is_queued: false,
            fetch_position: FetchPosition::NeedsCommitted,
            end,
            log_end: LogEnd::default(),
            commit_metadata: String::new(),
            offsets: PartitionOffsets::default(),
            fetch_status: FetchStatus::default(),
            buffer: FetchBuffer::default(),
        }
    }

    pub(crate) fn name(&self) -> &TopicPartition {
        &self.name
    }

    pub(super) fn slot(&self) -> Slot {
        self.assignment_id.slot
    }

    pub(crate) fn fetch_id(&self) -> FetchId {
        FetchId { slot: self.slot(), fetch_version: self.fetch_version }
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    /// The offset of the next message to deliver. `None` while it is being looked up.
    pub(crate) fn position(&self) -> Option<i64> {
        self.offsets.position.map(|position| position.offset)
    }

    pub(crate) fn is_looking_up_position(&self) -> bool {
        self.position().is_none() && !self.is_halted && self.topic_exists()
    }

    pub(crate) fn fetch_position(&self) -> FetchPosition {
        self.fetch_position
    }

    pub(crate) fn fetch_status(&self) -> &FetchStatus {
        &self.fetch_status
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.buffer.bytes()
    }

    pub(crate) fn unacked_count(&self) -> usize {
        self.offsets.unacked.message_count()
    }

    /// Whether its reader has yet to ack a message or to store its start offset, so that a revocation or a stop should
    /// wait. Without a stored start offset, the next owner would start later, and skip what came between.
    pub(crate) fn awaits_reader(&self) -> bool {
        let can_store_start = self.has_unstored_start && self.position().is_some() && self.can_commit();
        self.unacked_count() > 0 || can_store_start
    }

    pub(super) fn stats(&self, lag: Option<u64>, now_millis: i64) -> PartitionStats {
        let age =
            |range: &UnackedRange| Duration::from_millis((now_millis - range.delivered_at).max(0) as u64);
        PartitionStats {
            position: self.position(),
            end: self.fetch_status.log_end,
            lag,
            committed: self.offsets.last_committed,
            unfinished: self.unacked_count() as u64,
            oldest_unfinished_age: self.oldest_unfinished().map(age),
        }
    }

    pub(super) fn oldest_unfinished(&self) -> Option<&UnackedRange> {
        self.offsets
            .unacked
            .first()
            .filter(|range| self.delayed_from.is_none_or(|delayed| range.first_offset < delayed))
    }

    /// Whether its messages may be delivered.
    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.phase == Phase::Active && !self.is_paused && self.topic_exists()
    }

    /// Whether the topic that it was assigned in is still there.
    #[inline]
    pub(super) fn topic_exists(&self) -> bool {
        !self.is_topic_missing && !self.is_of_deleted_topic
    }

    pub(super) fn can_commit(&self) -> bool {
        self.phase != Phase::Released && self.topic_exists()
    }

    /// Whether `recv` can get further with it, without waiting for a broker.
    #[inline]
    pub(super) fn is_ready(&self) -> bool {
        let awaits_commit = self.offsets.precommit.is_some_and(|precommit| !precommit.is_confirmed);
        let has_backpressure = matches!(self.offsets.backpressure, GapBackpressure::On { .. });
        self.is_active()
            && !awaits_commit
            && !has_backpressure
            && (!self.buffer.is_empty() || self.halt_error.is_some())
    }

    /// Whether it needs a Fetch or a ListOffsets request, now or soon.
    pub(crate) fn is_fetchable(&self) -> bool {
        if self.is_halted || self.was_evicted {
            return false;
        }
        match self.fetch_position {
            FetchPosition::NeedsCommitted => self.is_active(),
            // A paused partition is looked up too, so that `position` and commits can follow a seek.
            FetchPosition::NeedsReset(_) => true,
            FetchPosition::At(position) => self.is_active() && position.offset < self.end,
        }
    }

    pub(crate) fn has_reached_end(&self) -> bool {
        let needs_reset = matches!(self.fetch_position, FetchPosition::NeedsReset(_));
        !needs_reset && self.position().is_some_and(|offset| offset >= self.end)
    }

    pub(super) fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        // A resume retries a halted partition, but only once the user has seen the error.
        if !is_paused && self.halt_error.is_none() {
            self.is_halted = false;
        }
    }

    /// With `must_verify`, an offset becomes the position, and can be committed, only once ListOffsets has
    /// shown that the log holds it.
    pub(super) fn start_at(&mut self, start: StartAt, must_verify: bool) {
        if !must_verify && let StartAt::Offset(offset) = start {
            self.fetch_from(Position::at(offset));
            self.offsets.seek(Some(Position::at(offset)));
        } else {
            self.fetch_position = FetchPosition::NeedsReset(start);
            self.offsets.seek(None);
        }
    }

    pub(super) fn start_at_committed(&mut self, committed: Position, done: DoneOffsets) {
        self.fetch_from(committed);
        self.offsets.start_at_committed(committed);
        self.offsets.done = done;
    }

    /// Forgets its offsets, so that the committed one is read again.
    pub(super) fn reload_committed(&mut self) {
        self.fetch_position = FetchPosition::NeedsCommitted;
        self.offsets = PartitionOffsets::default();
    }

    /// A fetch would show whether the offset is out of range. Beyond the end nothing is fetched, so
    /// ListOffsets must show it.
    fn fetch_from(&mut self, position: Position) {
        self.fetch_position = if position.offset > self.end {
            FetchPosition::NeedsReset(StartAt::Offset(position.offset))
        } else {
            FetchPosition::At(position)
        };
    }

    /// Drops all that was fetched, and fetches again from the position.
    pub(super) fn discard_buffer(&mut self, fetch_version: u64) {
        self.fetch_version = fetch_version;
        self.buffer.clear();
        self.log_end = LogEnd::default();
        self.offsets.precommit = None;
        self.delayed_from = None;
        self.is_halted = false;
        self.halt_error = None;
        self.fetch_status.backoff.reset();
        self.fetch_status.validated_epoch = None;
        if let Some(position) = self.offsets.position {
            self.fetch_from(position);
        }
    }

    fn halt(&mut self, error: Error) {
        self.is_halted = true;
        self.halt_error = Some(error);
    }

    pub(super) fn halt_without_offset(&mut self) {
        let text = format!("the group has no committed offset for {}", self.name);
        self.halt(
            Error::new(ErrorKind::NoCommittedOffset, text)
                .with_remedy("commit one, seek, or choose where to start")
                .in_partition(&self.name),
        );
    }

    /// The position stays where it is. After a `resume`, the leader is asked for its offsets again.
    pub(super) fn halt_out_of_range(&mut self, wanted: i64, nearest: i64) {
        let text = format!("{} does not hold offset {wanted}, and its nearest is {nearest}", self.name);
        self.fetch_position = FetchPosition::NeedsReset(StartAt::Offset(wanted));
        let error = Error::new(ErrorKind::OffsetOutOfRange, text)
            .with_remedy("the partition waits there until you seek, or reset the group's offset")
            .with_code(ErrorCode::OFFSET_OUT_OF_RANGE);
        self.halt(error.at(&self.name, wanted));
    }

    pub(super) fn halt_at(&mut self, unreadable: UnreadableBatch) {
        let UnreadableBatch { offset, next_offset, cause } = unreadable;
        let past = next_offset.map_or("past it".to_owned(), |next| format!("to offset {next} to skip it"));
        let text = format!("cannot read the batch at offset {offset} of {}: {cause}", self.name);
        let kind = match cause {
            BatchError::Format(_) | BatchError::ZstdDisabled => ErrorKind::Unsupported,
            _ => ErrorKind::Corrupt,
        };
        self.halt(
            Error::new(kind, text)
                .with_remedy(format!(
                    "the partition waits there until you resume it to try again, or seek {past}"
                ))
                .at(&self.name, offset),
        );
    }
}
