//! All that a consumer's calls and its tasks share. This module does no I/O, and lies behind one lock.
//!
//! This file has the assignment and the seeks. `queues` has the messages on their way to a poll, `offsets` what is
//! stored and committed, and `group` the subscription and the rebalances.

mod group;
mod offsets;
mod queues;
mod statistics;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use futures_channel::oneshot;
use ottla::{CommittedOffset, StartAt, TopicPartition};

pub(super) use self::group::{Group, RebalanceKind};
pub(super) use self::offsets::{Commit, CommitOutcome, Offsets};
use self::queues::{Entry, Queue};
pub(super) use self::queues::{Item, MAIN_QUEUE, Notable, QueueId, Step};
use crate::client::inbox::Problem;
use crate::config::NativeClientConfig;
use crate::error::RDKafkaErrorCode as Code;
use crate::sync::Signal;
use crate::topic_partition_list::{Offset, TopicPartitionList};

/// An index into [`State::slots`]. A partition keeps its slot for good.
pub(super) type SlotId = usize;

pub(super) struct State {
    pub(super) slots: Vec<Slot>,
    index: BTreeMap<String, BTreeMap<i32, SlotId>>,
    queues: Vec<Queue>,
    pub(super) group: Group,
    /// They are sent in this order, one at a time.
    commits: VecDeque<Commit>,
    /// Dropping it has the committer give up the commit that it is sending.
    commit_in_flight: Option<oneshot::Sender<()>>,
    /// For the context's `commit_callback`.
    commit_outcomes: VecDeque<CommitOutcome>,
    /// It rises with each poll of any queue.
    pub(super) poll_count: u64,
    pub(super) options: Options,
    pub(super) wakes: Wakes,
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) has_group: bool,
    pub(super) stores_automatically: bool,
    pub(super) commits_automatically: bool,
    reports_ends: bool,
    is_cooperative: bool,
    /// `auto.offset.reset`, where `None` is `error`.
    pub(super) reset: Option<StartAt>,
}

/// Whom to wake once the lock is released.
#[derive(Default)]
pub(super) struct Wakes {
    /// Whether any of the others is set, so that a poll has only this to look at.
    pub(super) any: bool,
    pub(super) tasks: bool,
    pub(super) committer: bool,
    pub(super) pumps: Vec<Waker>,
    /// Queues that have something new.
    pub(super) filled: Vec<Arc<Signal>>,
    /// Queues whose pollers should only look again.
    pub(super) changed: Vec<Arc<Signal>>,
}

/// Where a partition is to be read from next.
pub(super) enum Start {
    /// The group's offset must be looked up.
    Stored,
    Committed(CommittedOffset),
    At(StartAt),
    /// Nowhere, until the user seeks.
    Halted,
}

pub(super) struct Slot {
    pub(super) name: TopicPartition,
    /// The offset that it was assigned with. `None` while it is not assigned.
    assigned_at: Option<Offset>,
    /// Its pump takes this, and seeks. `None` while reading just goes on.
    pub(super) start: Option<Start>,
    /// It rises whenever all that was fetched or looked up so far must be dropped.
    pub(super) version: u64,
    pub(super) is_paused: bool,
    /// Whether ottla reads it, so that it has a pump.
    pub(super) is_read: bool,
    pub(super) is_missing: bool,
    pub(super) pump: Option<Waker>,
    queue: QueueId,
    is_waiting_for_room: bool,
    /// What was in its queue when it was paused.
    parked: VecDeque<Entry>,
    /// How many of its entries are queued or parked.
    entry_count: usize,
    /// The end that follows its entries, if the user is not to be told of it.
    silent_end: Option<i64>,
    /// The offset after the latest message that a poll has returned.
    position: Option<i64>,
    stored: Option<CommittedOffset>,
    committed: Option<i64>,
    counts: statistics::Counts,
}

impl Slot {
    pub(super) fn is_assigned(&self) -> bool {
        self.assigned_at.is_some()
    }
}

impl Start {
    fn of(offset: Offset) -> Self {
        match offset {
            Offset::Beginning => Self::At(StartAt::Earliest),
            Offset::End => Self::At(StartAt::Latest),
            Offset::Offset(offset) => Self::At(StartAt::Offset(offset)),
            Offset::OffsetTail(count) => Self::At(StartAt::Last(count as u64)),
            Offset::Stored | Offset::Invalid => Self::Stored,
        }
    }
}

impl State {
    pub(super) fn new(settings: &NativeClientConfig, main_signal: Arc<Signal>) -> Self {
        let options = Options {
            has_group: settings.given("group.id").is_some(),
            stores_automatically: settings.flag("enable.auto.offset.store"),
            commits_automatically: settings.flag("enable.auto.commit"),
            reports_ends: settings.flag("enable.partition.eof"),
            is_cooperative: settings.text("group.protocol") != "classic"
                || settings.assignors().any(|name| name == "cooperative-sticky"),
            reset: match settings.text("auto.offset.reset") {
                "smallest" | "earliest" | "beginning" => Some(StartAt::Earliest),
                "error" => None,
                _ => Some(StartAt::Latest),
            },
        };
        Self {
            slots: Vec::new(),
            index: BTreeMap::new(),
            queues: vec![Queue::new(main_signal)],
            group: Group::default(),
            commits: VecDeque::new(),
            commit_in_flight: None,
            commit_outcomes: VecDeque::new(),
            poll_count: 0,
            options,
            wakes: Wakes::default(),
        }
    }

    pub(super) fn require_group(&self) -> Result<(), Code> {
        if self.options.has_group { Ok(()) } else { Err(Code::UnknownGroup) }
    }

    #[inline]
    pub(super) fn find(&self, topic: &str, partition: i32) -> Option<SlotId> {
        self.index.get(topic)?.get(&partition).copied()
    }

    pub(super) fn slot_of(&self, name: &TopicPartition) -> Option<SlotId> {
        self.find(name.topic(), name.partition() as i32)
    }

    #[inline]
    fn find_assigned(&self, topic: &str, partition: i32) -> Result<SlotId, Code> {
        let id = self.find(topic, partition).ok_or(Code::UnknownPartition)?;
        if self.slots[id].is_assigned() { Ok(id) } else { Err(Code::State) }
    }

    fn find_or_add(&mut self, name: TopicPartition) -> SlotId {
        let partitions = self.index.entry(name.topic().to_owned()).or_default();
        *partitions.entry(name.partition() as i32).or_insert_with(|| {
            self.slots.push(Slot {
                name,
                assigned_at: None,
                start: None,
                version: 0,
                is_paused: false,
                is_read: false,
                is_missing: false,
                pump: None,
                queue: MAIN_QUEUE,
                is_waiting_for_room: false,
                parked: VecDeque::new(),
                entry_count: 0,
                silent_end: None,
                position: None,
                stored: None,
                committed: None,
                counts: statistics::Counts::default(),
            });
            self.slots.len() - 1
        })
    }

    /// In the order of their names.
    fn assigned(&self) -> impl Iterator<Item = SlotId> {
        self.index.values().flat_map(BTreeMap::values).copied().filter(|id| self.slots[*id].is_assigned())
    }

    pub(super) fn assignment(&self) -> TopicPartitionList {
        self.list_assigned(|slot| slot.assigned_at)
    }

    pub(super) fn positions(&self) -> TopicPartitionList {
        self.list_assigned(|slot| slot.position.map(Offset::Offset))
    }

    fn list_assigned(&self, offset_of: impl Fn(&Slot) -> Option<Offset>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for slot in self.assigned().map(|id| &self.slots[id]) {
            list.push(&slot.name, offset_of(slot).unwrap_or(Offset::Invalid));
        }
        list
    }

    /// Replaces the whole assignment.
    pub(super) fn assign(&mut self, list: &TopicPartitionList) -> Result<(), Code> {
        self.change_assignment(false, |state| {
            let added = distinct(list)?;
            state.remove(Vec::from_iter(state.assigned()));
            state.add(added);
            Ok(())
        })
    }

    pub(super) fn assign_more(&mut self, list: &TopicPartitionList) -> Result<(), Code> {
        self.change_assignment(true, |state| {
            let added = distinct(list)?;
            if added.keys().any(|name| state.find_assigned(name.topic(), name.partition() as i32).is_ok()) {
                return Err(Code::Conflict);
            }
            state.add(added);
            Ok(())
        })
    }

    pub(super) fn unassign_some(&mut self, list: &TopicPartitionList) -> Result<(), Code> {
        self.change_assignment(true, |state| {
            let ids = list.iter().map(|element| state.find_assigned(element.topic(), element.partition()));
            state.remove(ids.collect::<Result<_, _>>().map_err(|_| Code::InvalidArgument)?);
            Ok(())
        })
    }

    /// The user's callback may have unassigned some of a revocation's partitions already.
    pub(super) fn only_assigned(&self, list: &TopicPartitionList) -> TopicPartitionList {
        let assigned =
            list.iter().filter(|element| self.find_assigned(element.topic(), element.partition()).is_ok());
        assigned.map(|element| (element.topic().to_owned(), element.partition(), Offset::Invalid)).collect()
    }

    fn add(&mut self, partitions: BTreeMap<TopicPartition, Offset>) {
        for (name, offset) in partitions {
            let id = self.find_or_add(name);
            let slot = &mut self.slots[id];
            slot.assigned_at = Some(if offset == Offset::Invalid { Offset::Stored } else { offset });
            (slot.committed, slot.is_missing) = (None, false);
            self.restart(id, Some(Start::of(offset)));
        }
    }

    /// The last automatic commit is queued here, so it comes before anything that the next owner does.
    fn remove(&mut self, ids: Vec<SlotId>) {
        if self.options.commits_automatically && !self.group.is_lost() {
            // As in librdkafka, this commit can go backwards. The next owner would otherwise ignore a seek back.
            self.commit_automatically(self.stored(ids.iter().copied()));
        }
        for id in ids {
            (self.slots[id].assigned_at, self.slots[id].stored) = (None, None);
            self.restart(id, None);
        }
    }

    pub(super) fn seek(&mut self, topic: &str, partition: i32, offset: Offset) -> Result<(), Code> {
        let id = self.find_assigned(topic, partition)?;
        self.restart(id, Some(Start::of(offset)));
        if let Offset::Offset(offset) = offset {
            self.take_back_stored(id, offset);
        }
        Ok(())
    }

    /// No message from before this is returned after it.
    fn restart(&mut self, id: SlotId, start: Option<Start>) {
        self.discard_entries(id);
        let slot = &mut self.slots[id];
        slot.version += 1;
        slot.position = None;
        self.set_start(id, start);
    }

    pub(super) fn set_start(&mut self, id: SlotId, start: Option<Start>) {
        self.slots[id].start = start;
        self.wake_pump(id);
        self.wake_tasks();
    }

    pub(super) fn halt(&mut self, id: SlotId, problem: Problem) {
        self.set_start(id, Some(Start::Halted));
        self.push(id, Item::Failed(problem));
    }

    pub(super) fn wake_pump(&mut self, id: SlotId) {
        self.wakes.pumps.extend(self.slots[id].pump.take());
        self.wakes.any = true;
    }

    pub(super) fn wake_tasks(&mut self) {
        (self.wakes.tasks, self.wakes.any) = (true, true);
    }
}

fn distinct(list: &TopicPartitionList) -> Result<BTreeMap<TopicPartition, Offset>, Code> {
    let named = list.iter().filter_map(|element| Some((element.name()?, element.offset())));
    Some(BTreeMap::from_iter(named)).filter(|all| all.len() == list.count()).ok_or(Code::InvalidArgument)
}
