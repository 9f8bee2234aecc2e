//! One group's part of a history.

use std::collections::BTreeMap;

use super::truncation_points;
use crate::history::{Actor, Entry, Fact, History, Id, Order, Promise, Row};

pub(super) struct Group<'a> {
    pub(super) promise: Promise,
    pub(super) order: Order,
    /// The facts of its members. An index into these is a moment.
    pub(super) entries: Vec<&'a Entry>,
    /// From where the group starts.
    pub(super) logs: BTreeMap<u32, &'a [Row]>,
    pub(super) output: &'a [Row],
    /// How often a member was upset, lost partitions or was killed.
    pub(super) upsets: usize,
    pub(super) late_starts: usize,
    /// A group that is empty when it changes its protocol counts its generations from the start again.
    pub(super) may_reuse_generations: bool,
    /// Whether a partition's number can stand for the deleted topic's partition, or for the new one's.
    pub(super) has_two_topics: bool,
    last_upset: BTreeMap<Actor, usize>,
    seats: BTreeMap<Actor, Option<u16>>,
    truncation_points: BTreeMap<u32, i64>,
    /// When each record was sent, in milliseconds.
    sends: BTreeMap<Id, u64>,
}

impl<'a> Group<'a> {
    pub(super) fn all(history: &'a History) -> impl Iterator<Item = Self> {
        let (mut groups, mut names) = (BTreeMap::new(), BTreeMap::new());
        for entry in &history.entries {
            let mut actor = entry.actor;
            if let Fact::MemberStarted { group: name, promise, order, seat } = &entry.fact {
                names.insert(actor, name);
                let group = groups.entry(name).or_insert_with(|| Self::new(history, name, *promise, *order));
                group.seats.insert(actor, *seat);
            } else if let Fact::Killed { process } | Fact::Frozen { process } = entry.fact {
                let latest = names.range(Actor(process, 0)..=Actor(process, u16::MAX)).next_back();
                actor = latest.map_or(actor, |(actor, _)| *actor);
            }
            let Some(group) = names.get(&actor).and_then(|name| groups.get_mut(name)) else { continue };
            if matches!(entry.fact, Fact::Upset(_) | Fact::Lost(_) | Fact::Killed { .. }) {
                group.upsets += 1;
                group.last_upset.insert(actor, group.entries.len());
            }
            group.entries.push(entry);
        }
        groups.into_values()
    }

    fn new(history: &'a History, name: &str, promise: Promise, order: Order) -> Self {
        let send = |entry: &Entry| match entry.fact {
            Fact::Sending(id) => Some((id, entry.millis)),
            _ => None,
        };
        let has = |fact| history.entries.iter().any(|entry| entry.fact == fact);
        let mut logs = BTreeMap::from_iter(history.logs.iter().map(|(number, log)| (*number, &log[..])));
        for entry in &history.entries {
            if let Fact::StartsAt { partition, offset } = entry.fact {
                logs.entry(partition)
                    .and_modify(|log| *log = &log[log.partition_point(|row| row.offset < offset)..]);
            }
        }
        Self {
            promise,
            order,
            entries: Vec::new(),
            logs,
            output: history.outputs.get(name).map_or(&[], Vec::as_slice),
            upsets: 0,
            late_starts: match order {
                Order::DeliveredInPartition => 0,
                Order::DoneInPartition => history.late_starts.min(1),
                Order::DoneInKey => history.late_starts,
            },
            may_reuse_generations: has(Fact::MixedProtocols),
            has_two_topics: has(Fact::TopicCreated),
            last_upset: BTreeMap::new(),
            seats: BTreeMap::new(),
            truncation_points: truncation_points(history),
            sends: history.entries.iter().filter_map(send).collect(),
        }
    }

    /// A member that is cut off learns of it late, so the future counts too.
    pub(super) fn is_upset_after(&self, actor: Actor, moment: usize) -> bool {
        self.last_upset.get(&actor).is_some_and(|upset| *upset > moment)
    }

    /// Whether the last record up to `offset` was sent only after `moment`.
    pub(super) fn is_sent_after(&self, partition: u32, offset: i64, moment: usize) -> bool {
        let row = self.log(partition)[..self.count_below(partition, offset + 1)].last();
        row.and_then(|row| self.sends.get(&row.id)).is_some_and(|sent| *sent > self.entries[moment].millis)
    }

    /// Whether the coordinator takes them for one member.
    pub(super) fn share_a_seat(&self, one: Actor, other: Actor) -> bool {
        one == other || self.seats[&one].is_some() && self.seats[&one] == self.seats[&other]
    }

    /// Whether this offset has only ever named one record.
    pub(super) fn is_firm(&self, partition: u32, offset: i64) -> bool {
        self.truncation_points.get(&partition).is_none_or(|point| offset < *point)
    }

    pub(super) fn log(&self, partition: u32) -> &'a [Row] {
        self.logs.get(&partition).copied().unwrap_or_default()
    }

    /// How many records lie below an offset.
    pub(super) fn count_below(&self, partition: u32, offset: i64) -> usize {
        self.log(partition).partition_point(|row| row.offset < offset)
    }

    /// The row's place in its log, if it is there.
    pub(super) fn place(&self, row: &Row) -> Option<usize> {
        let place = self.count_below(row.partition, row.offset);
        (self.log(row.partition).get(place) == Some(row)).then_some(place)
    }
}
