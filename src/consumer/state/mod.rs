//! The partitions that a consumer owns, with their buffers and offsets. This module does no I/O.
//!
//! [`State`] changes only through its methods, and each notes which tasks must be woken. The methods are
//! grouped by who calls them:
//!
//! | File | Caller |
//! |---|---|
//! | `assignment` | the group, as partitions come and go |
//! | `positions` | the user's seeks, and the responses that say where to read from |
//! | `fetching` | the fetcher |
//! | `delivery`, `unlocked` | `recv`, and acks |
//! | `readers` | `dispatch` |
//! | `streams` | the stream of each partition |
//! | `ends` | `recv_item` and `caught_up` |
//! | `commits`, `gaps` | the committer |
//! | `topic_ids`, `bounds` | the subscription, and `until_end` |
//!
//! The other files hold the data. A `partition` has a `fetch_buffer` and its `offsets`, which include the
//! messages that are `unacked` and those that are `done` out of order.
//!
//! A response can arrive after its partition has been moved or revoked. So a request carries a [`FetchId`] or
//! an [`AssignmentId`], and a method does nothing if that id is out of date.

mod assignment;
mod bounds;
mod commits;
mod delivery;
mod done;
mod ends;
mod fetch_buffer;
mod fetching;
pub(super) mod gap_format;
mod gaps;
mod memory;
mod offsets;
mod partition;
mod positions;
mod readers;
mod streams;
#[cfg(test)]
mod tests;
mod topic_ids;
mod topics;
mod unacked;
mod unlocked;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tokio::time::Instant;

use assignment::GroupStatus;
use bounds::Bounds;
pub(super) use bounds::PartitionBounds;
pub(super) use commits::{Assignments, CommitEntry};
pub(super) use delivery::{AckToken, DecodeJob, DeliveredRange, NextStep, Upcoming};
pub(super) use fetch_buffer::{BufferCopy, SLOW_READER_TIME};
use gaps::MetadataLimit;
pub(super) use memory::{MemoryLease, MemoryMeter};
pub(crate) use partition::FetchId;
pub(super) use partition::{AssignmentId, FetchPosition, Partition, Phase};
use readers::Readers;
pub(crate) use readers::{MessageStatus, ReaderId, ReaderOptions, UnackedMessages};
use topic_ids::TopicIds;
pub(super) use topics::SubscribedTopics;
pub(super) use unacked::SplitPoint;
pub(super) use unlocked::{StepCounter, UnlockedMessages};

use super::settings::{CommitMode, Settings};
use crate::stats::PartitionStats;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// More errors than this, waiting for `recv`, would tell the user nothing new.
const MAX_PENDING_ERRORS: usize = 16;

/// The tasks that have something new to look at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Wake {
    pub(super) reader: bool,
    pub(super) fetcher: bool,
    pub(super) committer: bool,
    /// The tasks that wait for a condition on the state.
    pub(super) watchers: bool,
}

/// An index into the table of partitions. Slots are reused, so a slot alone never leaves this module.
type Slot = usize;

pub(super) struct State {
    group_id: String,
    commit_mode: CommitMode,
    needs_acks: bool,
    requires_committed_offset: bool,
    fails_on_out_of_range: bool,
    until_end: bool,
    max_decoded_bytes: usize,

    table: Vec<Option<Partition>>,
    free_slots: Vec<Slot>,
    slots: BTreeMap<TopicPartition, Slot>,
    /// The partitions that may have something to deliver, in the order of their turns.
    ready: VecDeque<Slot>,
    /// The partition whose messages `recv` is taking without the lock.
    unlocked_slot: Option<Slot>,
    /// The sum over all partitions.
    at_risk_count: usize,
    /// The sum over all partitions.
    decoded_bytes: usize,

    group: GroupStatus,
    readers: Readers,
    streams: streams::Streams,
    end_notices: ends::EndNotices,
    bounds: Bounds,
    topic_ids: TopicIds,
    metadata_limit: MetadataLimit,
    /// Whether partitions are paused as they are assigned.
    is_all_paused: bool,

    /// The user has closed or dropped the consumer.
    is_closing: bool,
    close_deadline: Option<Instant>,
    /// Under `until_end`: all has been read, here and in the rest of the group.
    is_finished: bool,
    is_fetcher_out_of_memory: bool,
    /// Errors that wait for `recv`.
    errors: VecDeque<Error>,
    /// Set once the background task has ended.
    fatal: Option<Error>,
    /// Rises whenever the user asks for messages or acks them.
    activity: u64,
    delivered_count: u64,
    /// The clock as the latest reader saw it, in milliseconds since 1970.
    now_millis: i64,
    /// The source of all ids and versions, so that none is ever used twice.
    serial: u64,
    wake: Wake,
}

impl State {
    pub(super) fn new(settings: &Settings) -> Self {
        let commit_mode = settings.commit_mode();
        Self {
            group_id: settings.group.clone().unwrap_or_default(),
            metadata_limit: MetadataLimit::default(),
            is_all_paused: false,
            close_deadline: None,
            now_millis: 0,
            commit_mode,
            needs_acks: commit_mode.is_automatic(),
            requires_committed_offset: settings.requires_committed_offset,
            fails_on_out_of_range: settings.fails_on_out_of_range,
            until_end: settings.until_end,
            max_decoded_bytes: settings.memory.decoded(),
            table: Vec::new(),
            free_slots: Vec::new(),
            slots: BTreeMap::new(),
            ready: VecDeque::new(),
            unlocked_slot: None,
            at_risk_count: 0,
            decoded_bytes: 0,
            group: GroupStatus::default(),
            readers: Readers::default(),
            streams: Default::default(),
            end_notices: Default::default(),
            bounds: Bounds::default(),
            topic_ids: TopicIds::default(),
            is_closing: false,
            is_finished: false,
            is_fetcher_out_of_memory: false,
            errors: VecDeque::new(),
            fatal: None,
            activity: 0,
            delivered_count: 0,
            serial: 0,
            wake: Wake::default(),
        }
    }

    #[inline(always)]
    pub(super) fn take_wake(&mut self) -> Wake {
        std::mem::take(&mut self.wake)
    }

    /// In the order of their names.
    pub(super) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.slots.values().filter_map(|slot| self.get(*slot))
    }

    pub(super) fn partition_count(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn names_where(&self, condition: impl Fn(&Partition) -> bool) -> BTreeSet<TopicPartition> {
        self.partitions()
            .filter(|partition| condition(partition))
            .map(|partition| partition.name.clone())
            .collect()
    }

    pub(super) fn find(&self, name: &TopicPartition) -> Option<&Partition> {
        self.get(*self.slots.get(name)?)
    }

    /// For a partition that the user names.
    pub(super) fn require(&self, name: &TopicPartition) -> Result<&Partition> {
        self.check_open()?;
        self.find(name).ok_or_else(|| not_assigned(name))
    }

    /// It is inline, so that the map is compiled only in programs that ask for statistics.
    #[inline]
    pub(super) fn partition_stats(&self, now_millis: i64) -> BTreeMap<TopicPartition, PartitionStats> {
        let owned = self.partitions().filter(|partition| partition.phase != Phase::Released);
        let stats = |partition: &Partition| {
            partition.stats(self.lag_of(partition, partition.fetch_status.log_end), now_millis)
        };
        owned.map(|partition| (partition.name.clone(), stats(partition))).collect()
    }

    /// Readers other than `recv` take messages ahead of their work, so what they hold counts as lag too.
    pub(super) fn lag_of(&self, partition: &Partition, log_end: Option<i64>) -> Option<u64> {
        let unread = log_end?.saturating_sub(partition.position()?).max(0) as u64;
        Some(unread + if self.readers.options.can_cancel { partition.unacked_count() as u64 } else { 0 })
    }

    /// Only the first deadline counts.
    pub(super) fn set_close_deadline(&mut self, deadline: Instant) {
        self.close_deadline.get_or_insert(deadline);
        self.wake.watchers = true;
    }

    pub(super) fn close_deadline(&self) -> Option<Instant> {
        self.close_deadline
    }

    pub(super) fn begin_close(&mut self) {
        self.is_closing = true;
        self.wake_all();
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// The background task has ended, so every later call fails.
    pub(super) fn stop(&mut self, cause: Option<Error>) {
        self.fatal.get_or_insert_with(|| cause.map_or_else(|| Error::closed("consumer"), Error::fatal));
        self.remove(&self.names_where(|_| true));
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.fatal.is_some()
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_closing || self.has_stopped()
    }

    pub(super) fn check_open(&self) -> Result<()> {
        match &self.fatal {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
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
    pub(super) fn has_pending_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Whether the member has left its group over `max_poll_interval`, and the user has not come back since.
    pub(super) fn has_pending_stall(&self) -> bool {
        self.errors.iter().any(|error| error.kind() == ErrorKind::Stalled)
    }

    /// The error for a message that was dropped without an ack, if no `recv` has returned it.
    pub(super) fn take_unacked_error(&mut self) -> Option<Error> {
        self.errors.remove(self.errors.iter().position(|error| error.kind() == ErrorKind::Unacked)?)
    }

    #[inline]
    fn get(&self, slot: Slot) -> Option<&Partition> {
        self.table.get(slot)?.as_ref()
    }

    /// Every change to a partition, other than to its `FetchStatus`, goes through here. That keeps the totals
    /// and the ready queue right.
    #[inline(always)]
    fn update<T>(&mut self, slot: Slot, change: impl FnOnce(&mut Partition) -> T) -> Option<T> {
        let partition = self.table.get_mut(slot)?.as_mut()?;
        let at_risk_before = partition.offsets.at_risk_count();
        let was_ready = partition.is_ready();
        self.decoded_bytes -= partition.buffer.decoded_bytes();

        let result = change(partition);

        self.decoded_bytes += partition.buffer.decoded_bytes();
        if !partition.is_active() && partition.offsets.precommit.take().is_some() {
            // The next commit moves the offset back, so that other partitions can use `max_loss`.
            self.wake.committer = true;
        }
        self.at_risk_count = self.at_risk_count + partition.offsets.at_risk_count() - at_risk_before;
        if !was_ready && partition.is_ready() {
            self.wake.reader = true;
            // Precommitted messages go first, since they may be using up all of `max_loss`.
            if partition.offsets.precommit.is_some() {
                self.ready.push_front(slot);
            } else if !partition.is_queued {
                self.ready.push_back(slot);
            }
            partition.is_queued = true;
        }
        Some(result)
    }

    fn update_where(
        &mut self,
        condition: impl Fn(&Partition) -> bool,
        mut change: impl FnMut(&mut Partition),
    ) {
        for slot in 0..self.table.len() {
            if self.get(slot).is_some_and(&condition) {
                self.update(slot, &mut change);
            }
        }
    }

    #[inline]
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// For a change to the assignment, a position or a pause, which any task may care about.
    fn wake_all(&mut self) {
        self.wake = Wake { reader: true, fetcher: true, watchers: true, ..self.wake };
        self.readers.assignment_version += 1;
    }
}

fn not_assigned(name: &TopicPartition) -> Error {
    let text = format!("this consumer does not own {name}");
    Error::new(ErrorKind::NotAssigned, text)
        .with_remedy("Control::assignment lists what it owns")
        .in_partition(name)
}
