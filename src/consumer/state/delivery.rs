//! Delivers messages to the user, and takes their acks.
//!
//! Taking messages and moving the position are one step under the lock, so cancelling `recv` loses nothing.

use std::ops::Range;
use std::sync::Arc;

use super::done::DoneRange;
use super::offsets::Precommit;
use super::unacked::{Unacked, UnackedRange};
use super::{FetchId, MemoryLease, Partition, Phase, Slot, State};
use crate::buffer_pool::RecordBufferPool;
use crate::decode::{DecodedRecords, FetchedBatches, Position, UnreadableBatch};
use crate::message::Records;
use crate::{Error, ErrorKind, MessageRef, TopicPartition};

/// What a reader should do next.
pub(crate) enum NextStep {
    Deliver(DeliveredRange),
    /// Only for the limit [`Upcoming::PEEK`].
    Upcoming(Upcoming),
    /// Run this without the lock, and pass the result to [`State::on_decoded`].
    Decode(Box<DecodeJob>),
    Fail(Error),
    /// Under `until_end`, all has been read.
    End,
    Wait,
    /// Under at most once, the user holds as many messages as a crash may lose.
    WaitForAck,
}

/// Neighbouring messages of one partition.
pub(crate) struct DeliveredRange {
    pub(crate) records: Arc<Records>,
    pub(crate) range: Range<usize>,
    /// `None` if no ack is needed.
    pub(crate) token: Option<AckToken>,
    /// The leader epoch of the messages.
    pub(crate) epoch: i32,
    /// The position after the messages.
    pub(crate) end: Position,
}

/// The messages that would be delivered next. There is at least one.
pub(crate) struct Upcoming {
    pub(crate) records: Arc<Records>,
    pub(crate) range: Range<usize>,
}

impl Upcoming {
    /// The limit with which a reader asks for them, and takes none.
    pub(crate) const PEEK: usize = 0;

    pub(crate) fn first(&self) -> MessageRef<'_> {
        self.records.view(&self.records.entries[self.range.start])
    }

    #[inline]
    pub(crate) fn starts_at(&self, records: &Arc<Records>, index: usize) -> bool {
        Arc::ptr_eq(&self.records, records) && self.range.start == index
    }
}

/// Names an unacked range.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AckToken {
    pub(super) slot: Slot,
    pub(super) start_offset: i64,
    pub(super) serial: u64,
}

pub(crate) struct DecodeJob {
    id: FetchId,
    batches: FetchedBatches,
    partition: TopicPartition,
    from: Position,
    end: i64,
    /// The offsets from `from` on that are done already.
    done: Vec<DoneRange>,
}

impl DecodeJob {
    pub(crate) fn run(&self, pool: &Arc<RecordBufferPool>) -> Result<DecodedRecords, UnreadableBatch> {
        let mut decoded = self.batches.decode(&self.partition, self.from, self.end, pool)?;
        if !self.done.is_empty() {
            // A record of another epoch has replaced the one that was done, after a truncation.
            let epoch = decoded.epoch;
            let mut done = self.done.iter().filter(|range| range.epoch == epoch).peekable();
            decoded.skip(|offset| {
                while done.next_if(|range| range.end <= offset).is_some() {}
                done.peek().is_some_and(|range| range.start <= offset)
            });
        }
        Ok(decoded)
    }
}

impl State {
    /// Readers pass in the time that they have read anyway, since reading the clock for each message is costly.
    #[inline(always)]
    pub(crate) fn set_now(&mut self, now_millis: i64) {
        self.now_millis = now_millis;
    }

    /// The fast path of [`next_step`](Self::next_step), for messages that are decoded and need no precommit.
    #[inline(always)]
    pub(crate) fn take_decoded(&mut self, limit: usize) -> Option<DeliveredRange> {
        let slot = self.next_simple_slot()?;
        self.activity += 1;
        self.deliver(slot, limit)
    }

    /// The partition whose turn it is, unless an error or a precommit may have to come first.
    #[inline(always)]
    pub(super) fn next_simple_slot(&self) -> Option<Slot> {
        let slot = *self.ready.front()?;
        let is_simple = self.fatal.is_none() && self.errors.is_empty() && !self.commit_mode.is_at_most_once();
        (is_simple && self.get(slot)?.is_ready()).then_some(slot)
    }

    /// Whether [`take_decoded`](Self::take_decoded) would start with the first of `upcoming`.
    #[inline]
    pub(crate) fn is_next(&self, upcoming: &Upcoming) -> bool {
        let decoded = self.ready.front().and_then(|slot| self.get(*slot)?.buffer.decoded());
        decoded.is_some_and(|decoded| upcoming.starts_at(&decoded.records, decoded.next))
    }

    /// Takes up to `limit` messages of one partition. Without `may_fail`, an error stays for the next call.
    #[inline]
    pub(crate) fn next_step(&mut self, limit: usize, may_fail: bool) -> NextStep {
        self.next_step_within(limit, usize::MAX, may_fail)
    }

    /// Like [`next_step`](Self::next_step), and takes about `bytes` at most.
    #[inline]
    pub(super) fn next_step_within(&mut self, limit: usize, bytes: usize, may_fail: bool) -> NextStep {
        self.activity += 1;
        if self.fatal.is_some() || !self.errors.is_empty() {
            let error = if may_fail { self.take_error() } else { None };
            return error.map_or(NextStep::Wait, NextStep::Fail);
        }
        while let Some(&slot) = self.ready.front() {
            if !self.get(slot).is_some_and(Partition::is_ready) {
                self.ready.pop_front();
                self.update(slot, |partition| partition.is_queued = false);
            } else if let Some(index @ 1..) = self.first_precommitted() {
                // Its messages may hold the memory, or the part of `max_loss`, that the first partition needs.
                self.ready.rotate_left(index);
            } else if let Some(step) = self.step_in_partition(slot, limit, bytes, may_fail) {
                return step;
            }
        }
        if self.is_finished { NextStep::End } else { NextStep::Wait }
    }

    /// The place in the ready queue of the first partition that can deliver precommitted messages.
    #[inline]
    fn first_precommitted(&self) -> Option<usize> {
        if !self.commit_mode.is_at_most_once() {
            return None;
        }
        let is_precommitted =
            |partition: &Partition| partition.offsets.precommit.is_some() && partition.is_ready();
        self.ready.iter().position(|slot| self.get(*slot).is_some_and(is_precommitted))
    }

    pub(super) fn take_error(&mut self) -> Option<Error> {
        let error = self.errors.pop_front().or_else(|| self.fatal.clone())?;
        // A member that has stalled joins again once the user has seen the error.
        self.wake.watchers = true;
        Some(error)
    }

    /// For a partition that is ready. `None` means that the state has changed, and the caller should try again.
    #[inline]
    pub(super) fn step_in_partition(
        &mut self,
        slot: Slot,
        limit: usize,
        bytes: usize,
        may_fail: bool,
    ) -> Option<NextStep> {
        let partition = self.get(slot)?;
        let (Some(batches), Some(from)) = (partition.buffer.first_batches(), partition.offsets.position)
        else {
            // A partition that is ready without records is halted.
            let error =
                if may_fail { self.update(slot, |partition| partition.halt_error.take())? } else { None };
            return Some(error.map_or(NextStep::Wait, NextStep::Fail));
        };
        let precommit_limit = self.precommit_limit(partition);
        if precommit_limit == Some(0) {
            let is_precommitting = self.partitions().any(|partition| partition.offsets.precommit.is_some());
            return Some(if is_precommitting { NextStep::Wait } else { NextStep::WaitForAck });
        }
        match (partition.buffer.decoded(), precommit_limit) {
            (Some(decoded), None) if limit == Upcoming::PEEK => {
                let range = decoded.next..decoded.next + decoded.remaining();
                Some(NextStep::Upcoming(Upcoming { records: decoded.records.clone(), range }))
            }
            (Some(decoded), None) => {
                let limit = limit.min(decoded.count_within(bytes));
                Some(self.deliver(slot, limit).map_or(NextStep::Wait, NextStep::Deliver))
            }
            (Some(_), Some(limit)) => {
                self.precommit(slot, limit);
                None
            }
            (None, _) if self.decoded_bytes > self.max_decoded_bytes => {
                self.drop_decoded_records();
                (self.decoded_bytes > self.max_decoded_bytes).then_some(NextStep::Wait)
            }
            (None, _) => Some(NextStep::Decode(Box::new(DecodeJob {
                id: partition.fetch_id(),
                batches: batches.clone(),
                partition: partition.name.clone(),
                from,
                end: partition.end,
                done: partition.offsets.done.starting_at(from.offset).collect(),
            }))),
        }
    }

    /// Records can be decoded again. Precommitted ones are kept if they are about to be delivered, which is
    /// not certain where each partition has its own reader.
    fn drop_decoded_records(&mut self) {
        let drops_all = self.has_reader_per_partition();
        self.update_where(
            |partition| drops_all || partition.offsets.precommit.is_none(),
            |partition| partition.buffer.drop_decoded(),
        );
    }

    /// How many of its messages a partition may precommit. `None` if it needs no new precommit.
    #[inline]
    fn precommit_limit(&self, partition: &Partition) -> Option<usize> {
        let max_loss = self.commit_mode.max_loss().filter(|_| partition.offsets.precommit.is_none())?;
        // One slow reader must not use up all of `max_loss`.
        let readers = if self.has_reader_per_partition() { self.partition_count() } else { 1 };
        let own_room = (max_loss / readers).max(1).saturating_sub(partition.offsets.at_risk_count());
        Some(own_room.min(max_loss.saturating_sub(self.at_risk_count)))
    }

    fn precommit(&mut self, slot: Slot, limit: usize) {
        self.update(slot, |partition| {
            partition.offsets.precommit = partition.buffer.decoded().map(|decoded| {
                let remaining = decoded.remaining().min(limit);
                Precommit { end: decoded.position_after(remaining), remaining, is_confirmed: false }
            });
        });
        self.wake.committer = true;
    }

    // Without inlining, moving the result from frame to frame costs more than making it.
    #[inline(always)]
    pub(super) fn deliver(&mut self, slot: Slot, limit: usize) -> Option<DeliveredRange> {
        let serial = self.next_serial();
        let needs_acks = self.needs_acks;
        let partition = self.get(slot)?;
        let decoded = partition.buffer.decoded()?;
        let start = partition.offsets.position?;
        let precommitted = partition.offsets.precommit.map_or(usize::MAX, |precommit| precommit.remaining);
        let count = limit.min(decoded.remaining()).min(precommitted);
        let is_last = count == decoded.remaining();
        let entries = &decoded.records.entries;
        let end = decoded.position_after(count);
        // The range may cover the transaction markers that follow its messages, but only in their epoch.
        let end_offset = if end.epoch == decoded.epoch {
            end.offset
        } else {
            entries[decoded.next + count - 1].offset + 1
        };
        let range_end = Position { offset: end_offset, epoch: decoded.epoch };
        let unacked =
            UnackedRange::new(serial, start, entries[decoded.next].offset, count, range_end, self.now_millis);
        let delivered = DeliveredRange {
            records: decoded.records.clone(),
            range: decoded.next..decoded.next + count,
            token: needs_acks.then_some(AckToken { slot, start_offset: start.offset, serial }),
            epoch: decoded.epoch,
            end,
        };
        self.update(slot, |partition| {
            partition.buffer.mark_delivered(count);
            partition.offsets.position = Some(delivered.end);
            partition.has_only_delivered_deleted = false;
            if needs_acks {
                partition.offsets.on_delivered(unacked);
            }
        });
        self.delivered_count += count as u64;
        if is_last {
            self.advance_past_decoded(slot);
        }
        Some(delivered)
    }

    fn advance_past_decoded(&mut self, slot: Slot) {
        let has_used_up_fetch = self.update(slot, |partition| {
            if let Some(decoded) = partition.buffer.decoded() {
                partition.offsets.position = Some(decoded.end);
            }
            partition.buffer.advance_past_decoded(partition.end)
        });
        // Partitions take turns, one fetch each.
        if has_used_up_fetch == Some(true) && self.ready.front() == Some(&slot) {
            self.ready.rotate_left(1);
        }
        self.check_for_end(slot);
        self.wake.fetcher |= self.is_fetcher_out_of_memory;
        self.wake.watchers |= self.until_end && self.get(slot).is_some_and(Partition::has_reached_end);
    }

    pub(crate) fn on_decoded(
        &mut self,
        job: &DecodeJob,
        result: Result<(DecodedRecords, Arc<MemoryLease>), UnreadableBatch>,
    ) {
        let slot = job.id.slot;
        if self.get_current(job.id).is_none() {
            return;
        }
        match result {
            Ok((decoded, lease)) => {
                // Transaction markers and aborted batches move the position without any message.
                let is_empty = decoded.remaining() == 0;
                self.update(slot, |partition| partition.buffer.set_decoded(decoded, lease));
                if is_empty {
                    self.advance_past_decoded(slot);
                }
            }
            Err(unreadable) => {
                self.reposition(slot, |_| ());
                self.update(slot, |partition| partition.halt_at(unreadable));
            }
        }
    }

    /// Does nothing if the partition has been moved or removed since the delivery.
    #[inline]
    pub(crate) fn ack(&mut self, token: AckToken) {
        self.remove_unacked(token.slot, true, |unacked| unacked.remove(token.start_offset, token.serial));
    }

    /// The user has dropped messages without an ack. No commit could ever pass them, so they are delivered
    /// again. Under at most once, a drop counts as an ack.
    #[cold]
    pub(crate) fn on_dropped(&mut self, token: AckToken) {
        let removed = self
            .remove_unacked(token.slot, false, |unacked| unacked.remove(token.start_offset, token.serial));
        let (Some(range), Some(partition)) = (removed, self.get(token.slot)) else { return };
        if self.commit_mode.is_at_most_once() {
            return;
        }
        let (name, offset) = (&partition.name, range.first_offset);
        let text =
            format!("offset {offset} of {name} was dropped without an ack, and will be delivered again");
        self.report(
            Error::new(ErrorKind::Unacked, text)
                .with_remedy(
                    "call ack on each message or batch that is done, or use commit_manually if you name the \
             offsets yourself",
                )
                .at(name, offset),
        );
        self.rewind_and_redeliver(token.slot, range.start);
    }

    /// Runs `remove`, and wakes the tasks that were waiting for that ack.
    #[inline]
    pub(super) fn remove_unacked(
        &mut self,
        slot: Slot,
        is_ack: bool,
        remove: impl FnOnce(&mut Unacked) -> Option<UnackedRange>,
    ) -> Option<UnackedRange> {
        self.activity += 1;
        let records_gaps = is_ack && !self.commit_mode.is_at_most_once();
        // Other readers than `recv` apply the backpressure themselves, before they start on a message.
        let limits_recv = !self.readers.options.can_cancel;
        let limit = self.metadata_limit;
        let (range, phase) = self.update(slot, |partition| {
            let range = remove(&mut partition.offsets.unacked)?;
            if records_gaps {
                let limit_bits = || if limits_recv { limit.capacity_bits() / 4 * 3 } else { usize::MAX };
                partition.offsets.on_acked(range.as_done(), limit_bits);
            }
            Some((range, partition.phase))
        })??;
        // Most acks wake nobody. The flags are set in branches because writing one just before all four are
        // read stalls the processor.
        if phase == Phase::Revoking {
            self.wake.watchers = true;
        }
        if self.is_finished || self.readers.is_draining {
            self.wake.reader = true;
        }
        if let Some(max_loss) = self.commit_mode.max_loss() {
            let was_at_limit = self.at_risk_count + range.count >= max_loss;
            self.wake.reader |= was_at_limit || self.has_reader_per_partition() && !self.ready.is_empty();
        }
        Some(range)
    }

    #[inline]
    pub(crate) fn needs_acks(&self) -> bool {
        self.needs_acks
    }

    pub(crate) fn delivered_count(&self) -> u64 {
        self.delivered_count
    }

    /// A number that changes whenever the user asks for messages, acks them, or shows progress otherwise.
    pub(crate) fn activity(&self) -> u64 {
        self.activity
    }

    pub(crate) fn record_activity(&mut self) {
        self.activity += 1;
    }

    /// Whether the user has messages to take or to ack, in partitions that are not paused.
    pub(crate) fn has_work_for_user(&self) -> bool {
        let is_ready = |partition: &Partition| partition.is_ready() && partition.delayed_from.is_none();
        // The ready queue is emptied as streams are woken, whether or not the user reads them.
        self.has_streams() && self.partitions().any(is_ready)
            || self.ready.iter().any(|slot| self.get(*slot).is_some_and(is_ready))
            || self
                .partitions()
                .any(|partition| partition.is_active() && partition.oldest_unfinished().is_some())
    }
}
