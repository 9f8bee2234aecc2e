//! Handing messages to the user, and taking their acks.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, Run, Unreadable};
use super::outstanding::Outstanding;
use super::progress::Claim;
use super::{Partition, Position, Progress, Slot, State};
use crate::message::Records;
use crate::buffer_pool::RecordBufferPool;
use crate::{Error, ErrorKind, TopicPartition};

/// What the reader should do next.
pub(crate) enum Step {
    Take(Handover),
    /// Decode this without the lock, and bring the result to [`State::decoded`].
    Decode(Box<Decoding>),
    Fail(Error),
    End,
    Wait,
    /// At most once: the user holds as many messages as a crash may lose.
    WaitForAck,
}

pub(crate) struct Handover {
    pub(crate) records: Arc<Records>,
    pub(crate) range: Range<usize>,
    /// `None` if no ack is needed.
    pub(crate) ticket: Option<Ticket>,
    /// The leader epoch of its messages, and the position after them.
    pub(crate) epoch: i32,
    pub(crate) end: Position,
}

/// Names one hand-over.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) slot: Slot,
    pub(super) offset_before: i64,
    pub(super) serial: u64,
}

pub(crate) struct Decoding {
    slot: Slot,
    generation: u64,
    chunk: Chunk,
    partition: TopicPartition,
    from: Position,
    until: i64,
}

impl Decoding {
    pub(crate) fn run(&self, spares: &Arc<RecordBufferPool>) -> Result<Run, Unreadable> {
        self.chunk.decode(&self.partition, self.from, self.until, spares)
    }
}

impl State {
    /// The common case of [`next_step`](Self::next_step): the next messages are decoded and need no claim.
    #[inline(always)]
    pub(crate) fn take_at_hand(&mut self, limit: usize) -> Option<Handover> {
        let slot = *self.ready.front()?;
        let is_clear = self.fatal.is_none() && self.errors.is_empty() && self.mode.loss_limit.is_none();
        self.get(slot).filter(|partition| is_clear && partition.has_work())?;
        self.activity += 1;
        self.take(slot, limit)
    }

    /// Takes up to `limit` messages of one partition, and moves the position in the same step.
    /// With `may_fail` off, an error stays for the next call.
    #[inline]
    pub(crate) fn next_step(&mut self, limit: usize, may_fail: bool) -> Step {
        self.next_step_within(limit, usize::MAX, may_fail)
    }

    #[inline]
    pub(super) fn next_step_within(&mut self, limit: usize, bytes: usize, may_fail: bool) -> Step {
        self.activity += 1;
        if self.fatal.is_some() || !self.errors.is_empty() {
            let error = may_fail.then(|| self.errors.pop_front().or_else(|| self.fatal.clone())).flatten();
            self.wake.watchers = true;
            return error.map_or(Step::Wait, Step::Fail);
        }
        while let Some(&slot) = self.ready.front() {
            if !self.get(slot).is_some_and(Partition::has_work) {
                self.ready.pop_front();
                self.update(slot, |partition| partition.is_queued = false);
            } else if let Some(step) = self.step_at(slot, limit, bytes, may_fail) {
                return step;
            }
        }
        if self.finished { Step::End } else { Step::Wait }
    }

    /// For a partition that has work. `None` means that something has changed, so look again.
    #[inline]
    pub(super) fn step_at(&mut self, slot: Slot, limit: usize, bytes: usize, may_fail: bool) -> Option<Step> {
        let partition = self.get(slot)?;
        let claimable = self.claimable(partition);
        match (&partition.run, partition.chunks.front(), partition.progress.position, claimable) {
            (_, Some(_), _, Some(0)) => return Some(self.wait_for_claims()),
            (Some(_), _, _, Some(most)) => self.claim(slot, most),
            (Some(run), ..) => {
                let limit = limit.min(run.count_within(bytes));
                return Some(self.take(slot, limit).map_or(Step::Wait, Step::Take));
            }
            (None, Some(_), ..) if self.decoded_bytes > self.mode.decoded_limit => {
                // A run can be decoded again. A claimed one is about to be taken, unless its lane is slow.
                let spares_claims = self.lanes.is_none();
                self.update_each(
                    |other| !spares_claims || other.progress.claim.is_none(),
                    |other| other.run = None,
                );
                return (self.decoded_bytes > self.mode.decoded_limit).then_some(Step::Wait);
            }
            (None, Some(chunk), Some(from), _) => {
                let Partition { generation, until, ref name, .. } = *partition;
                let (chunk, partition) = (chunk.clone(), name.clone());
                return Some(Step::Decode(Box::new(Decoding {
                    slot,
                    generation,
                    chunk,
                    partition,
                    from,
                    until,
                })));
            }
            (None, ..) => {
                let fault = may_fail.then(|| self.update(slot, |partition| partition.fault.take())).flatten();
                return Some(fault.flatten().map_or(Step::Wait, Step::Fail));
            }
        }
        None
    }

    /// How many messages a partition may claim. `None` if it needs no new claim.
    #[inline]
    fn claimable(&self, partition: &Partition) -> Option<usize> {
        let limit = self.mode.loss_limit.filter(|_| partition.progress.claim.is_none())?;
        // A slow lane must not hold the whole allowance.
        let sharers = if self.lanes.as_ref().is_some_and(|lanes| lanes.is_by_partition) {
            self.partition_count()
        } else {
            1
        };
        let own_room = (limit / sharers).max(1).saturating_sub(partition.progress.exposure());
        Some(own_room.min(limit.saturating_sub(self.exposure)))
    }

    fn wait_for_claims(&self) -> Step {
        let is_claiming = self.partitions().any(|(_, partition)| partition.progress.claim.is_some());
        if is_claiming { Step::Wait } else { Step::WaitForAck }
    }

    fn claim(&mut self, slot: Slot, most: usize) {
        self.update(slot, |partition| {
            partition.progress.claim = partition.run.as_ref().map(|run| {
                let left = run.left().min(most);
                Claim { until: run.position_after(left), left, is_committed: false }
            });
        });
        self.wake.committer = true;
    }

    // Out of line, moving the hand-over from frame to frame costs more than making it.
    #[inline(always)]
    fn take(&mut self, slot: Slot, limit: usize) -> Option<Handover> {
        let (serial, needs_acks) = (self.next_serial(), self.mode.needs_acks);
        let partition = self.get(slot)?;
        let (run, progress) = (partition.run.as_ref()?, &partition.progress);
        let count = limit.min(run.left()).min(progress.claim.map_or(usize::MAX, |claim| claim.left));
        let (before, end) = (progress.position?, run.position_after(count));
        let (range, epoch, is_spent) = (run.taken..run.taken + count, run.epoch, count == run.left());
        let handed = Outstanding::new(serial, before, run.records.entries[range.start].offset, count);
        let records = run.records.clone();
        self.update(slot, |partition| {
            partition.run.iter_mut().for_each(|run| run.taken += count);
            partition.progress.position = Some(end);
            partition.has_only_delivered_deleted = false;
            if needs_acks {
                partition.progress.hand_over(handed);
            }
        });
        self.handed_over += count as u64;
        if is_spent {
            self.finish_run(slot);
        }
        let ticket = needs_acks.then_some(Ticket { slot, offset_before: before.offset, serial });
        Some(Handover { records, range, ticket, epoch, end })
    }

    fn finish_run(&mut self, slot: Slot) {
        if self.update(slot, Partition::finish_run) == Some(true) && self.ready.front() == Some(&slot) {
            self.ready.rotate_left(1);
        }
        self.wake.fetcher |= self.fetcher_needs_room;
        self.wake.watchers |= self.mode.until_end && self.get(slot).is_some_and(Partition::has_reached_end);
    }

    pub(crate) fn decoded(&mut self, decoding: &Decoding, result: Result<Run, Unreadable>) {
        let Decoding { slot, generation, .. } = *decoding;
        match result {
            Ok(run) => {
                let is_empty = run.left() == 0;
                if self.update_if(slot, generation, |partition| partition.run = Some(run)).is_some()
                    && is_empty
                {
                    self.finish_run(slot);
                }
            }
            Err(unreadable) if self.update_if(slot, generation, |_| ()).is_some() => {
                self.restart(slot, |_| ());
                self.update(slot, |partition| partition.halt_at(unreadable));
            }
            Err(_) => {}
        }
    }

    /// Ends a hand-over, by an ack or by a drop. One whose partition has moved on changes nothing.
    #[inline]
    pub(crate) fn settle(&mut self, ticket: Ticket, acked: bool) {
        self.settle_with(ticket.slot, acked, |progress| progress.settle(ticket.offset_before, ticket.serial));
    }

    /// `end` takes the messages that are settled out of the partition's progress.
    #[inline]
    pub(super) fn settle_with(
        &mut self,
        slot: Slot,
        acked: bool,
        end: impl FnOnce(&mut Progress) -> Option<Outstanding>,
    ) {
        self.activity += 1;
        let settled = self.update(slot, |partition| {
            Some((end(&mut partition.progress)?, partition.phase == super::Phase::Leaving))
        });
        let Some(Some((handed, is_awaited))) = settled else { return };
        // Most acks wake nobody, and writing a flag just before all four are read stalls the processor.
        if is_awaited {
            self.wake.watchers = true;
        }
        if let Some(lanes) = &self.lanes {
            let may_unblock = self.mode.loss_limit.is_some() && !self.ready.is_empty();
            if lanes.is_stopping || self.finished || may_unblock {
                self.wake.reader = true;
            }
        }
        match self.mode.loss_limit {
            Some(limit) => self.wake.reader |= self.exposure + handed.count >= limit,
            None if !acked => self.redeliver(slot, handed),
            None => {}
        }
    }

    /// Nothing behind an unacked message can ever be committed, so reading goes back to it.
    #[cold]
    fn redeliver(&mut self, slot: Slot, handed: Outstanding) {
        let Some(name) = self.get(slot).map(|partition| partition.name.clone()) else { return };
        let offset = handed.first_offset;
        let text = format!(
            "offset {offset} of {name} was dropped without an ack, and will be delivered again; call ack on \
             each message or batch that is done, or use commit_manually if you name the offsets yourself"
        );
        self.report(Error::new(ErrorKind::Unacked, text).at(&name, offset));
        self.rewind(slot, handed.before);
    }
}
