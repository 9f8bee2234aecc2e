//! Handing messages to the user, and taking their acks.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, Run, Unreadable};
use super::progress::{Claim, Outstanding};
use super::{Partition, Position, Slot, State};
use crate::message::Records;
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
    /// `None` if nothing is committed.
    pub(crate) ticket: Option<Ticket>,
}

/// Names one hand-over.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    slot: Slot,
    offset_before: i64,
    serial: u64,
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
    pub(crate) fn run(&self) -> Result<Run, Unreadable> {
        self.chunk.decode(&self.partition, self.from, self.until)
    }
}

impl State {
    /// Takes up to `limit` messages of one partition, and moves the position in the same step.
    /// With `may_fail` off, an error stays for the next call.
    #[inline]
    pub(crate) fn next_step(&mut self, limit: usize, may_fail: bool) -> Step {
        self.activity += 1;
        if self.fatal.is_some() || !self.errors.is_empty() {
            let error = may_fail.then(|| self.errors.pop_front().or_else(|| self.fatal.clone())).flatten();
            self.wake.watchers = true;
            return error.map_or(Step::Wait, Step::Fail);
        }
        while let Some(&slot) = self.ready.front() {
            let Some(partition) = self.get(slot).filter(|partition| partition.has_work()) else {
                self.ready.pop_front();
                self.update(slot, |partition| partition.is_queued = false);
                continue;
            };
            let needs_claim = self.mode.loss_limit.is_some() && partition.progress.claim.is_none();
            let claimable = self.mode.loss_limit.map_or(0, |limit| limit.saturating_sub(self.exposure));
            match (&partition.run, partition.chunks.front(), partition.progress.position) {
                (_, Some(_), _) if needs_claim && claimable == 0 => return self.wait_for_claims(),
                (Some(_), ..) if needs_claim => self.claim(slot, claimable),
                (Some(_), ..) => return self.take(slot, limit).map_or(Step::Wait, Step::Take),
                (None, Some(_), _) if self.decoded_bytes > self.mode.decoded_limit => {
                    // A run can be decoded again, unless a claim counts on it. Then its commit is on the way.
                    self.update_each(|other| other.progress.claim.is_none(), |other| other.run = None);
                    if self.decoded_bytes > self.mode.decoded_limit {
                        return Step::Wait;
                    }
                }
                (None, Some(chunk), Some(from)) => {
                    let Partition { generation, until, ref name, .. } = *partition;
                    let decoding = Decoding {
                        slot,
                        generation,
                        chunk: chunk.clone(),
                        partition: name.clone(),
                        from,
                        until,
                    };
                    return Step::Decode(Box::new(decoding));
                }
                (None, ..) => {
                    let fault =
                        may_fail.then(|| self.update(slot, |partition| partition.fault.take())).flatten();
                    return fault.flatten().map_or(Step::Wait, Step::Fail);
                }
            }
        }
        if self.finished { Step::End } else { Step::Wait }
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

    #[inline]
    fn take(&mut self, slot: Slot, limit: usize) -> Option<Handover> {
        let (serial, commits) = (self.next_serial(), self.mode.commits);
        let (handover, is_spent) = self.update(slot, |partition| {
            let (run, progress) = (partition.run.as_mut()?, &mut partition.progress);
            let count = limit.min(run.left()).min(progress.claim.map_or(usize::MAX, |claim| claim.left));
            let before = progress.position.replace(run.position_after(count))?;
            let range = run.taken..run.taken + count;
            run.taken = range.end;
            let ticket = commits.then(|| {
                let first_offset = run.records.entries[range.start].offset;
                progress.hand_over(Outstanding { serial, before, first_offset, count });
                Ticket { slot, offset_before: before.offset, serial }
            });
            Some((Handover { records: run.records.clone(), range, ticket }, run.left() == 0))
        })??;
        if is_spent {
            self.finish_run(slot);
        }
        Some(handover)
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
        self.activity += 1;
        let settled = self.update(ticket.slot, |partition| {
            let handed = partition.progress.settle(ticket.offset_before, ticket.serial)?;
            Some((handed, partition.phase == super::Phase::Leaving))
        });
        let Some(Some((handed, is_awaited))) = settled else { return };
        self.wake.watchers |= is_awaited;
        match self.mode.loss_limit {
            Some(limit) => self.wake.reader |= self.exposure + handed.count >= limit,
            None if !acked => self.redeliver(ticket.slot, handed),
            None => {}
        }
    }

    /// Nothing behind an unacked message can ever be committed, so reading goes back to it.
    #[cold]
    fn redeliver(&mut self, slot: Slot, handed: Outstanding) {
        let Some(name) = self.get(slot).map(|partition| partition.name.clone()) else { return };
        let offset = handed.first_offset;
        let text = format!(
            "offset {offset} of {name} was dropped without an ack, so it is not committed and will be delivered \
             again; call ack on each message or batch that is done"
        );
        self.report(Error::new(ErrorKind::Unacked, text).at(&name, offset));
        self.rewind(slot, handed.before);
    }
}
