//! The partitions that a consumer owns, with their buffers and their progress. Pure: it says who
//! should be woken, and wakes nobody.

mod bounds;
mod chunk;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod handover;
mod lanes;
mod outstanding;
mod partition;
mod progress;
mod topic_ids;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

pub(super) use bounds::{Bounds, Extent};
pub(super) use chunk::{Chunk, Lease, Meter, Scan, Unreadable};
pub(super) use handover::{Decoding, Handover, Step, Ticket};
pub(crate) use lanes::Scope;
pub(super) use lanes::{Cut, Lanes};
pub(super) use partition::{Cursor, LANE_PATIENCE, Partition, Phase};
pub(super) use progress::{Position, Progress};
use topic_ids::TopicIds;

use super::StartAt;
use crate::{Error, ErrorKind, Membership, Result, TopicPartition};

/// Errors that wait for `recv`. More than this would tell the user nothing new.
const MAX_PENDING_ERRORS: usize = 16;

/// Who has something new to look at.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Wake {
    pub(super) reader: bool,
    pub(super) fetcher: bool,
    pub(super) committer: bool,
    /// Those who wait for a condition on the state.
    pub(super) watchers: bool,
}

/// The rules that hand-overs follow.
#[derive(Clone, Copy)]
pub(super) struct Mode {
    pub(super) commits: bool,
    pub(super) needs_acks: bool,
    pub(super) keeps_offsets_in_store: bool,
    /// `Some` under at most once.
    pub(super) loss_limit: Option<usize>,
    pub(super) until_end: bool,
    /// How much may stay decoded while yet more is decoded.
    pub(super) decoded_limit: usize,
}

/// A partition's place in the table. It is reused, so it comes with a generation or a serial.
pub(super) type Slot = usize;

pub(super) struct State {
    pub(super) mode: Mode,
    pub(super) wake: Wake,
    pub(super) bounds: Bounds,
    /// The user has closed or dropped the consumer.
    pub(super) closing: bool,
    /// The group counts us in, with or without partitions.
    pub(super) is_member: bool,
    /// Who we were when we last knew what is ours. `None` without a group.
    pub(super) membership: Option<Membership>,
    /// The group has a new generation, and we have yet to act on our share of it.
    pub(super) is_between_generations: bool,
    pub(super) lanes: Option<Lanes>,
    pub(super) fatal: Option<Error>,
    /// Everything up to the end has been read, here and in the rest of the group.
    pub(super) finished: bool,
    /// Grows whenever the user asks for messages or acks them.
    pub(super) activity: u64,
    pub(super) handed_over: u64,
    /// Set while the fetcher waits for buffers to drain.
    pub(super) fetcher_needs_room: bool,
    topic_ids: TopicIds,
    table: Vec<Option<Partition>>,
    free_slots: Vec<Slot>,
    slots: BTreeMap<TopicPartition, Slot>,
    /// The partitions that may have work for `recv`, in turn.
    ready: VecDeque<Slot>,
    errors: VecDeque<Error>,
    /// The sum of the partitions' exposures.
    exposure: usize,
    /// The sum of their decoded bytes.
    decoded_bytes: usize,
    serial: u64,
}

impl State {
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            mode,
            wake: Wake::default(),
            bounds: Bounds::default(),
            closing: false,
            is_member: false,
            membership: None,
            is_between_generations: false,
            lanes: None,
            fatal: None,
            finished: false,
            activity: 0,
            handed_over: 0,
            fetcher_needs_room: false,
            topic_ids: TopicIds::default(),
            table: Vec::new(),
            free_slots: Vec::new(),
            slots: BTreeMap::new(),
            ready: VecDeque::new(),
            errors: VecDeque::new(),
            exposure: 0,
            decoded_bytes: 0,
            serial: 0,
        }
    }

    #[inline]
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// For a change that anybody might care about.
    pub(super) fn wake_all(&mut self) {
        self.wake = Wake { reader: true, fetcher: true, watchers: true, ..self.wake };
        self.lanes.iter_mut().for_each(|lanes| lanes.upheavals += 1);
    }

    pub(super) fn partition_count(&self) -> usize {
        self.slots.len()
    }

    /// In the order of their names.
    pub(super) fn partitions(&self) -> impl Iterator<Item = (Slot, &Partition)> {
        self.slots.values().filter_map(|slot| Some((*slot, self.get(*slot)?)))
    }

    pub(super) fn names(&self, wanted: impl Fn(&Partition) -> bool) -> BTreeSet<TopicPartition> {
        self.partitions().filter(|(_, partition)| wanted(partition)).map(|(_, p)| p.name.clone()).collect()
    }

    #[inline]
    pub(super) fn get(&self, slot: Slot) -> Option<&Partition> {
        self.table.get(slot)?.as_ref()
    }

    pub(super) fn find(&self, name: &TopicPartition) -> Option<(Slot, &Partition)> {
        let slot = *self.slots.get(name)?;
        Some((slot, self.get(slot)?))
    }

    /// The slot of a partition that the user names.
    pub(super) fn require(&self, name: &TopicPartition) -> Result<Slot> {
        self.check_open()?;
        self.slots.get(name).copied().ok_or_else(|| not_assigned(name))
    }

    pub(super) fn check_open(&self) -> Result<()> {
        self.fatal.clone().map_or(Ok(()), Err)
    }

    /// The only way to change a partition. It keeps the totals and the queue in step.
    #[inline(always)]
    pub(super) fn update<T>(&mut self, slot: Slot, change: impl FnOnce(&mut Partition) -> T) -> Option<T> {
        let partition = self.table.get_mut(slot)?.as_mut()?;
        let (exposure, had_work) = (partition.progress.exposure(), partition.has_work());
        self.decoded_bytes -= partition.decoded_bytes();
        let result = change(partition);
        self.decoded_bytes += partition.decoded_bytes();
        if !partition.is_flowing() {
            // The next commit gives these messages back, so that other partitions can be claimed.
            self.wake.committer |= partition.progress.claim.take().is_some();
        }
        self.exposure = self.exposure + partition.progress.exposure() - exposure;
        if !had_work && partition.has_work() {
            self.wake.reader = true;
            // Claimed messages go first, since no other partition may be able to claim until they have.
            if partition.progress.claim.is_some() {
                self.ready.push_front(slot);
            } else if !partition.is_queued {
                self.ready.push_back(slot);
            }
            partition.is_queued = true;
        }
        Some(result)
    }

    /// Like [`update`](Self::update), for an answer that holds only if the partition has not jumped since.
    pub(super) fn update_if<T>(
        &mut self,
        slot: Slot,
        generation: u64,
        change: impl FnOnce(&mut Partition) -> T,
    ) -> Option<T> {
        self.get(slot).filter(|partition| partition.generation == generation)?;
        self.update(slot, change)
    }

    /// Takes a partition on, or back if it was only released.
    pub(super) fn add(&mut self, name: &TopicPartition) {
        if self.slots.contains_key(name) {
            return self.set_phase([name], Phase::Arriving);
        }
        let until = if self.mode.until_end { self.bounds.end(name) } else { i64::MAX };
        let mut partition = Partition::new(name.clone(), self.next_serial(), until);
        partition.is_replaced = self.topic_ids.is_replaced(name.topic());
        if !self.mode.commits {
            partition.start(self.bounds.start(name));
        }
        let slot = self.free_slots.pop().unwrap_or(self.table.len());
        self.table.resize_with(self.table.len().max(slot + 1), || None);
        self.table[slot] = Some(partition);
        self.slots.insert(name.clone(), slot);
        self.wake_all();
    }

    pub(super) fn remove<'a>(&mut self, names: impl IntoIterator<Item = &'a TopicPartition>) {
        for name in names {
            let Some(slot) = self.slots.remove(name) else { continue };
            if let Some(partition) = self.table[slot].take() {
                self.exposure -= partition.progress.exposure();
                self.decoded_bytes -= partition.decoded_bytes();
                if partition.progress.outstanding_messages() > 0 {
                    self.count_cut_off();
                }
                // What a run has read of it may never be done, so now only the commits can tell.
                self.finished &= self.lanes.is_none();
            }
            self.free_slots.push(slot);
        }
        self.ready.retain(|slot| self.table[*slot].is_some());
        self.wake_all();
    }

    pub(super) fn set_phase<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a TopicPartition>,
        phase: Phase,
    ) {
        for name in names {
            if let Some(&slot) = self.slots.get(name) {
                self.update(slot, |partition| partition.phase = phase);
            }
        }
        self.wake_all();
    }

    pub(super) fn set_missing(&mut self, topic: &str, is_missing: bool) {
        self.update_each(
            |partition| partition.name.topic() == topic,
            |partition| partition.is_missing = is_missing,
        );
    }

    pub(super) fn update_each(
        &mut self,
        wanted: impl Fn(&Partition) -> bool,
        mut change: impl FnMut(&mut Partition),
    ) {
        for slot in 0..self.table.len() {
            if self.get(slot).is_some_and(&wanted) {
                self.update(slot, &mut change);
            }
        }
    }

    pub(super) fn set_paused(&mut self, slot: Slot, paused: bool) {
        self.update(slot, |partition| {
            partition.paused = paused;
            // A fault that has not been told yet is not what the user means to retry.
            partition.halted &= paused || partition.fault.is_some();
        });
        self.wake_all();
    }

    pub(super) fn seek(&mut self, slot: Slot, to: StartAt) {
        self.restart(slot, |partition| {
            partition.was_sought = true;
            partition.has_only_delivered_deleted = false;
            partition.start(to);
        });
    }

    pub(super) fn rewind(&mut self, slot: Slot, to: Position) {
        self.restart(slot, |partition| partition.progress.rewind(to));
    }

    /// Released partitions too, as they may come back.
    pub(super) fn reload_all(&mut self) {
        for slot in Vec::from_iter(self.slots.values().copied()) {
            self.restart(slot, Partition::reload);
        }
    }

    /// Moves a partition, and voids all that was fetched or asked for it.
    pub(super) fn restart(&mut self, slot: Slot, reposition: impl FnOnce(&mut Partition)) {
        let generation = self.next_serial();
        self.update(slot, |partition| {
            reposition(partition);
            partition.flush(generation);
        });
        self.finished = false;
        self.wake_all();
    }

    /// Whether a partition's buffer will not be emptied soon: it is not flowing, or its lane is slow.
    pub(super) fn is_held_up(&self, partition: &Partition, now: Instant) -> bool {
        let has_own_lane = self.lanes.as_ref().is_some_and(|lanes| lanes.is_by_partition);
        !partition.is_flowing() || has_own_lane && partition.is_lagging(now)
    }

    /// Makes room when memory is short. Partitions that are held up may keep `allowance` bytes.
    pub(super) fn relieve(&mut self, allowance: usize, now: Instant) {
        let stopped = self.partitions().filter(|(_, p)| p.buffered_bytes > 0 && self.is_held_up(p, now));
        let stopped: Vec<_> = stopped.map(|(slot, partition)| (slot, partition.buffered_bytes)).collect();
        let mut kept = 0;
        for (slot, bytes) in stopped {
            if kept + bytes <= allowance {
                kept += bytes;
                self.update(slot, Partition::shrink);
            } else {
                let generation = self.next_serial();
                self.update(slot, |partition| {
                    partition.was_evicted = partition.is_flowing();
                    partition.flush(generation);
                });
            }
        }
    }

    /// Whether `recv` has something to do.
    pub(super) fn has_work(&self) -> bool {
        self.ready.iter().any(|slot| self.get(*slot).is_some_and(Partition::has_work))
    }

    /// Leaves an error for the next `recv`.
    pub(super) fn report(&mut self, error: Error) {
        let is_known = self.errors.iter().any(|known| known.to_string() == error.to_string());
        if self.errors.len() < MAX_PENDING_ERRORS && !is_known {
            self.errors.push_back(error);
        }
        self.wake.reader = true;
    }

    #[inline]
    pub(super) fn has_untold_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Names the first message of the `wanted` partitions that is still in the user's hands.
    pub(super) fn unacked(&self, wanted: impl Fn(&Partition) -> bool, patience: Duration) -> Option<Error> {
        let partitions = || self.partitions().map(|(_, partition)| partition).filter(|p| wanted(p));
        let (name, offset) =
            partitions().find_map(|p| Some((&p.name, p.progress.first_outstanding()?.first_offset)))?;
        let count: usize = partitions().map(|partition| partition.progress.outstanding_messages()).sum();
        let fate = if self.mode.loss_limit.is_some() {
            "will not be delivered again"
        } else {
            "may be delivered again"
        };
        let text = match self.lanes {
            Some(_) => format!(
                "offset {offset} of {name} was not done within {patience:?}, so its handler was cancelled, and it \
                 {fate}; work in smaller steps, or raise ack_timeout"
            ),
            None => format!(
                "{count} message(s) were not acked within {patience:?}, and {fate}; the first is offset {offset} of \
                 {name}; ack sooner, or raise ack_timeout"
            ),
        };
        Some(Error::new(ErrorKind::Unacked, text).at(name, offset))
    }

    /// A message that was dropped unacked, and that no `recv` has told of.
    pub(super) fn take_unacked_error(&mut self) -> Option<Error> {
        self.errors.remove(self.errors.iter().position(|error| error.kind() == ErrorKind::Unacked)?)
    }
}

pub(super) fn not_assigned(name: &TopicPartition) -> Error {
    let text = format!("this consumer does not own {name}; Control::assignment lists what it owns");
    Error::new(ErrorKind::NotAssigned, text).in_partition(name)
}
