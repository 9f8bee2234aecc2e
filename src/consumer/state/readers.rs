//! Delivery to readers other than `recv`: there can be one for each partition, they can ack part of what
//! they took, and they can be cancelled.

use std::sync::Arc;
use std::time::Duration;

use crate::collections::{SortedMap, SortedSet};
use crate::error::Text;

use super::{
    AckToken, AssignmentId, FetchId, FetchPosition, NextStep, Partition, Phase, Slot, SplitPoint, State,
};
use crate::consumer::settings::StartAt;
use crate::{Error, ErrorKind, RemedyKind, TopicPartition};

/// How messages are read. The default describes `recv`.
#[derive(Clone, Copy)]
pub(crate) struct ReaderOptions {
    /// Each partition has a reader of its own. Otherwise one reader takes the messages of all.
    pub(crate) is_per_partition: bool,
    /// A revocation can cancel the readers that do not ack in time. This is true of all readers but `recv`,
    /// so it also tells them from `recv`.
    pub(crate) can_cancel: bool,
    /// How much longer than `max_poll_interval` the readers may go without progress.
    pub(crate) stall_grace: Duration,
    /// Writes the error for messages that were not acked in time.
    pub(crate) describe_unacked: fn(&UnackedMessages<'_>) -> Error,
}

/// Messages that a close or a revocation has waited for in vain.
pub(crate) struct UnackedMessages<'a> {
    /// The partition and the offset of the first one.
    pub(crate) partition: &'a TopicPartition,
    pub(crate) offset: i64,
    pub(crate) count: usize,
    pub(crate) waited: Duration,
    /// What becomes of them under the guarantee, as in "may be delivered again".
    pub(crate) consequence: &'static str,
}

impl Default for ReaderOptions {
    fn default() -> Self {
        Self { is_per_partition: false, can_cancel: false, stall_grace: Duration::ZERO, describe_unacked }
    }
}

fn describe_unacked(unacked: &UnackedMessages<'_>) -> Error {
    let UnackedMessages { partition, offset, count, waited, consequence } = unacked;
    let reason = format!(
        "{count} message(s) were not acked within {waited:?}, and {consequence}; the first is offset \
         {offset} of {partition}"
    );
    let remedy =
        Text::either("ack sooner, or raise ack_timeout", "ack sooner, or raise max.poll.interval.ms");
    Error::new(ErrorKind::Unacked, reason).with_remedy_of(RemedyKind::ConsumeSooner, remedy)
}

#[derive(Default)]
pub(super) struct Readers {
    pub(super) options: ReaderOptions,
    /// Nothing more is delivered, and the readers finish what they hold.
    pub(super) is_draining: bool,
    /// Rises with each change that a reader may have to act on, other than new messages.
    pub(super) assignment_version: u64,
    /// Rises whenever work on messages that have been delivered must be cancelled.
    pub(super) cancel_version: u64,
    /// Topics that the readers need beside the user's subscription.
    pub(super) added_topics: SortedSet<Arc<str>>,
}

/// What a reader may do with messages that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MessageStatus {
    Active,
    /// It should start nothing until the partition is resumed.
    Paused,
    /// It should finish or give back its messages, for a revocation or a stop.
    Draining {
        is_paused: bool,
    },
    /// No ack would count, because the partition has been moved or lost.
    Invalid,
}

/// Names a reader. One whose id is no longer among [`State::reader_ids`] must be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReaderId {
    /// `None` for the reader of all partitions.
    slot: Option<Slot>,
    version: u64,
}

impl Partition {
    pub(super) fn reader_id(&self) -> ReaderId {
        ReaderId { slot: Some(self.slot()), version: self.reader_version }
    }
}

impl State {
    /// From now on each message needs an ack, even without a group.
    pub(crate) fn set_reader_options(&mut self, options: ReaderOptions) {
        self.readers.options = options;
        self.needs_acks = true;
    }

    pub(crate) fn reader_options(&self) -> &ReaderOptions {
        &self.readers.options
    }

    #[inline]
    pub(crate) fn has_reader_per_partition(&self) -> bool {
        self.readers.options.is_per_partition
    }

    pub(crate) fn assignment_version(&self) -> u64 {
        self.readers.assignment_version
    }

    /// The partitions that have records to read, now or in their buffers.
    pub(crate) fn busy_partition_count(&self) -> usize {
        self.partitions()
            .filter(|partition| partition.fetch_status.has_backlog || !partition.buffer.is_empty())
            .count()
    }

    /// Every reader that may run, with its partition and whether it should be started now.
    pub(crate) fn reader_ids(&self) -> SortedMap<ReaderId, (Option<TopicPartition>, bool)> {
        if !self.has_reader_per_partition() {
            return SortedMap::from(vec![(
                ReaderId { slot: None, version: self.readers.cancel_version },
                (None, true),
            )]);
        }
        let describe = |partition: &Partition| {
            (partition.reader_id(), (Some(partition.name.clone()), partition.phase == Phase::Active))
        };
        self.partitions().map(describe).collect()
    }

    /// Empties the ready queue, and returns the readers that have something to take.
    pub(crate) fn take_ready_readers(&mut self) -> Vec<ReaderId> {
        let mut readers = Vec::new();
        while let Some(slot) = self.ready.pop_front() {
            self.update(slot, |partition| {
                partition.is_queued = false;
                readers.push(partition.reader_id());
            });
        }
        readers
    }

    /// The partition that a reader has to itself, unless that reader has been cancelled.
    pub(super) fn partition_of(&self, reader: ReaderId) -> Option<&Partition> {
        self.get(reader.slot?).filter(|partition| partition.reader_id() == reader)
    }

    pub(crate) fn begin_draining(&mut self) {
        self.readers.is_draining = true;
        self.wake_all();
    }

    pub(crate) fn has_begun_draining(&self) -> bool {
        self.readers.is_draining
    }

    pub(crate) fn set_added_topics(&mut self, topics: SortedSet<Arc<str>>) {
        self.readers.added_topics = topics;
    }

    /// Delivery also stops while an error waits to be taken.
    #[inline]
    pub(crate) fn is_draining(&self) -> bool {
        self.readers.is_draining || self.has_pending_errors()
    }

    /// Takes the next error. Nothing is delivered after one.
    pub(crate) fn take_error_and_drain(&mut self) -> Option<Error> {
        let error = self.take_error()?;
        self.readers.is_draining = true;
        // The reader that should store a start may be the one that has failed.
        self.update_where(
            |partition| partition.has_unstored_start,
            |partition| partition.has_unstored_start = false,
        );
        Some(error)
    }

    /// Whether nothing more will be delivered, and the readers have nothing left to do.
    pub(crate) fn is_drained(&self) -> bool {
        (self.readers.is_draining || self.is_finished) && !self.partitions().any(Partition::awaits_reader)
    }

    pub(crate) fn is_all_acked(&self) -> bool {
        self.partitions().all(|partition| partition.unacked_count() == 0)
    }

    /// Takes up to `limit` messages, and about `bytes` at most. An error stays for
    /// [`take_error_and_drain`](Self::take_error_and_drain).
    pub(crate) fn next_step_for(&mut self, reader: ReaderId, limit: usize, bytes: usize) -> NextStep {
        if self.is_draining() {
            return NextStep::Wait;
        }
        let step = match reader.slot {
            None => self.next_step_within(limit, bytes, true),
            Some(_) => self.next_step_in_own_partition(reader, limit, bytes, true),
        };
        let NextStep::Fail(error) = step else { return step };
        self.report(error);
        NextStep::Wait
    }

    pub(super) fn next_step_in_own_partition(
        &mut self,
        reader: ReaderId,
        limit: usize,
        bytes: usize,
        may_fail: bool,
    ) -> NextStep {
        self.activity += 1;
        let Some(partition) = self.partition_of(reader) else { return NextStep::Wait };
        let slot = partition.slot();
        if partition.was_evicted {
            self.update(slot, |partition| partition.was_evicted = false);
            self.wake.fetcher = true;
        }
        while self.get(slot).is_some_and(Partition::is_ready) {
            match self.step_in_partition(slot, limit, bytes, may_fail) {
                Some(step @ (NextStep::Wait | NextStep::WaitForAck)) => {
                    // It waits for acks in other partitions, and those wake the readers in the ready queue.
                    if self.update(slot, |partition| std::mem::replace(&mut partition.is_queued, true))
                        == Some(false)
                    {
                        self.ready.push_back(slot);
                    }
                    return step;
                }
                Some(step) => return step,
                None => {}
            }
        }
        if self.get(slot).is_some_and(Partition::has_reached_end) { NextStep::End } else { NextStep::Wait }
    }

    /// The partitions that a reader takes messages from.
    fn partitions_of(&self, reader: ReaderId) -> impl Iterator<Item = &Partition> {
        let all = reader.slot.is_none().then(|| self.partitions());
        all.into_iter().flatten().chain(self.partition_of(reader))
    }

    /// A reader's partitions whose offsets must be loaded from the user's store.
    pub(crate) fn needing_stored_offset(&self, reader: ReaderId) -> Vec<(FetchId, TopicPartition)> {
        let waiting = self.partitions_of(reader).filter(|partition| {
            partition.fetch_position == FetchPosition::NeedsCommitted
                && partition.phase == Phase::Active
                && partition.topic_exists()
                && !partition.is_halted
                && self.topic_id(partition.name.topic()).is_some()
        });
        waiting.map(|partition| (partition.fetch_id(), partition.name.clone())).collect()
    }

    /// Has the offsets of a reader's partitions loaded again.
    pub(crate) fn reload_stored_offsets(&mut self, reader: ReaderId) {
        let loaded = self
            .partitions_of(reader)
            .filter(|partition| partition.fetch_position != FetchPosition::NeedsCommitted);
        for slot in Vec::from_iter(loaded.map(Partition::slot)) {
            self.reposition(slot, Partition::reload_committed);
        }
    }

    /// Reads a partition from an offset in the user's store, or else from where the settings say.
    pub(crate) fn start_at_stored_offset(&mut self, id: FetchId, offset: Option<i64>) {
        let Some(partition) = self.get_current(id) else { return };
        if offset.is_none() && self.requires_committed_offset {
            self.update(id.slot, Partition::halt_without_offset);
        } else {
            let start = offset.map_or(self.bounds.start(&partition.name), StartAt::Offset);
            let must_verify = offset.is_none() && self.fails_on_out_of_range;
            self.reposition(id.slot, |partition| {
                partition.start_at(start, must_verify);
                partition.has_unstored_start = offset.is_none() && start != StartAt::Earliest;
            });
        }
    }

    /// A reader's partitions that `start_at` does not start at the first record, each with its first offset
    /// that is not done.
    pub(crate) fn late_starts(&self, reader: ReaderId) -> Vec<(TopicPartition, i64)> {
        let mut starts = Vec::new();
        for partition in self.partitions_of(reader) {
            let first_unacked = partition.offsets.unacked.first().map(|range| range.start.offset);
            if matches!(partition.phase, Phase::Active | Phase::Revoking)
                && self.bounds.start(&partition.name) != StartAt::Earliest
                && let Some(offset) = first_unacked.or(partition.position())
            {
                starts.push((partition.name.clone(), offset));
            }
        }
        starts
    }

    pub(crate) fn on_start_stored(&mut self, name: &TopicPartition) {
        if let Some(slot) =
            self.find(name).filter(|partition| partition.has_unstored_start).map(Partition::slot)
        {
            self.update(slot, |partition| partition.has_unstored_start = false);
            self.wake_all();
        }
    }

    /// Under `until_end`, the positions of a reader's active partitions that had records and are done to their ends.
    pub(crate) fn reached_ends(&self, reader: ReaderId) -> Vec<(TopicPartition, i64)> {
        if !self.until_end || self.is_draining() {
            return Vec::new();
        }
        let at_end = self.partitions_of(reader).filter(|partition| {
            partition.is_active()
                && partition.has_reached_end()
                && partition.unacked_count() == 0
                && self.bounds.has_records(&partition.name)
        });
        at_end.filter_map(|partition| Some((partition.name.clone(), partition.position()?))).collect()
    }

    /// Says from which offset on a reader holds messages that are not due yet.
    pub(crate) fn set_delayed_from(&mut self, reader: ReaderId, offset: Option<i64>) {
        if let Some(slot) = self.partition_of(reader).map(Partition::slot) {
            self.update(slot, |partition| partition.delayed_from = offset);
        }
    }

    /// The offset of the oldest unfinished message of each partition that is not paused.
    pub(crate) fn oldest_unfinished(&self) -> SortedMap<TopicPartition, i64> {
        let active = self.partitions().filter(|partition| partition.is_active());
        active
            .filter_map(|partition| {
                Some((partition.name.clone(), partition.oldest_unfinished()?.first_offset))
            })
            .collect()
    }

    pub(crate) fn status_of(&self, token: AckToken) -> MessageStatus {
        let Some(partition) = self.get(token.slot).filter(|_| self.is_unacked(token)) else {
            return MessageStatus::Invalid;
        };
        if self.is_draining() || partition.phase != Phase::Active {
            MessageStatus::Draining { is_paused: partition.is_paused }
        } else if partition.is_active() {
            MessageStatus::Active
        } else {
            MessageStatus::Paused
        }
    }

    /// Whether an ack with this token would count.
    #[inline]
    pub(crate) fn is_unacked(&self, token: AckToken) -> bool {
        self.get(token.slot)
            .is_some_and(|partition| partition.offsets.unacked.contains(token.start_offset, token.serial))
    }

    /// Whether a reader may start on more of these messages. It may not after a pause, a seek or a revocation.
    #[inline]
    pub(crate) fn may_process(&self, token: AckToken) -> bool {
        !self.is_draining()
            && self.get(token.slot).is_some_and(Partition::is_active)
            && self.is_unacked(token)
    }

    /// The assignment that these messages were delivered under, if an ack would count.
    pub(crate) fn assignment_of(&self, token: AckToken) -> Option<AssignmentId> {
        self.get(token.slot).filter(|_| self.is_unacked(token)).map(|partition| partition.assignment_id)
    }

    /// Acks the messages before `at`, and returns a token for the rest.
    #[inline]
    pub(crate) fn ack_front(&mut self, token: AckToken, at: SplitPoint) -> AckToken {
        self.remove_unacked(token.slot, true, |unacked| {
            unacked.remove_front(token.start_offset, token.serial, at)
        });
        AckToken { start_offset: at.position.offset, ..token }
    }

    /// Leaves the messages before `at` with `token`, and returns a token for the rest.
    pub(crate) fn split(&mut self, token: AckToken, at: SplitPoint) -> AckToken {
        let serial = self.next_serial();
        self.update(token.slot, |partition| {
            partition.offsets.unacked.split(token.start_offset, token.serial, at, serial)
        });
        AckToken { slot: token.slot, start_offset: at.position.offset, serial }
    }

    /// Takes messages back without an ack. They are delivered again, with all later ones that are not acked.
    pub(crate) fn release(&mut self, token: AckToken) {
        let remove =
            |partition: &mut Partition| partition.offsets.unacked.remove(token.start_offset, token.serial);
        if let Some(range) = self.update(token.slot, remove).flatten() {
            self.rewind(token.slot, range.start);
        }
    }

    /// Cancels the readers of the partitions that are being revoked, so that their work cannot overlap the
    /// next owner's.
    pub(crate) fn cancel_revoking_readers(&mut self) {
        let version = self.next_serial();
        self.update_where(
            |partition| partition.phase == Phase::Revoking,
            |partition| partition.reader_version = version,
        );
        self.readers.cancel_version += 1;
        self.wake_all();
    }

    /// The error for the messages of these partitions that are still not acked after `waited`.
    pub(crate) fn unacked_error(
        &self,
        among: impl Fn(&Partition) -> bool,
        waited: Duration,
    ) -> Option<Error> {
        let partitions = || self.partitions().filter(|partition| among(partition));
        let (partition, offset) = partitions()
            .find_map(|partition| Some((&partition.name, partition.offsets.unacked.first()?.first_offset)))?;
        let count = partitions().map(Partition::unacked_count).sum();
        let consequence = if self.commit_mode.is_at_most_once() {
            "will not be delivered again"
        } else {
            "may be delivered again"
        };
        let unacked = UnackedMessages { partition, offset, count, waited, consequence };
        Some((self.readers.options.describe_unacked)(&unacked).at(partition, offset))
    }
}
