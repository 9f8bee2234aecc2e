//! One group's part of a history.

use std::collections::BTreeMap;

use super::truncation_points;
use crate::history::{
    Actor, CommittedOffset, Entry, Event, FailureTopic, History, Order, Poison, RecordId, Row, Semantics,
};

pub(super) struct Group<'a> {
    pub(super) semantics: Semantics,
    pub(super) order: Order,
    /// The events of its members. The checks measure time by the index into this list.
    pub(super) entries: Vec<&'a Entry>,
    /// The log of each partition, from the offset at which the group starts.
    pub(super) logs: BTreeMap<u32, &'a [Row]>,
    pub(super) output: &'a [Row],
    pub(super) has_output_in_key_order: bool,
    /// How many retry topics come before its dead-letter topic. `None` if it has neither.
    pub(super) retry_topics: Option<usize>,
    pub(super) failed: Option<&'a BTreeMap<FailureTopic, Vec<Row>>>,
    pub(super) has_room_for_gaps: bool,
    /// What an operator has committed.
    pub(super) resets: Vec<&'a CommittedOffset>,
    /// How often a member was disrupted, lost partitions or was killed.
    pub(super) disruptions: usize,
    pub(super) late_starts: usize,
    /// A group that is empty when it changes its protocol counts its generations from the start again.
    pub(super) may_reuse_generations: bool,
    /// Whether a partition's number can stand for the deleted topic's partition, or for the new one's.
    pub(super) has_two_topics: bool,
    last_disruption: BTreeMap<Actor, usize>,
    slots: BTreeMap<Actor, Option<u16>>,
    truncation_points: BTreeMap<u32, i64>,
    /// When each record was sent, in milliseconds.
    sends: BTreeMap<RecordId, u64>,
}

impl<'a> Group<'a> {
    pub(super) fn all(history: &'a History) -> impl Iterator<Item = Self> {
        let (mut groups, mut names) = (BTreeMap::new(), BTreeMap::new());
        for entry in &history.entries {
            let mut actor = entry.actor;
            if let Event::MemberStarted {
                group: name,
                semantics,
                order,
                slot,
                has_output_in_key_order,
                retry_topics,
            } = &entry.event
            {
                names.insert(actor, name);
                let group = groups.entry(name).or_insert_with(|| Self {
                    has_output_in_key_order: *has_output_in_key_order,
                    retry_topics: *retry_topics,
                    ..Self::new(history, name, *semantics, *order)
                });
                group.slots.insert(actor, *slot);
            } else if let Event::Killed { process } | Event::Frozen { process } = entry.event {
                let latest = names.range(Actor(process, 0)..=Actor(process, u16::MAX)).next_back();
                actor = latest.map_or(actor, |(actor, _)| *actor);
            }
            let name = match &entry.event {
                Event::OffsetReset { group, .. } => Some(group),
                _ => names.get(&actor).copied(),
            };
            let Some(group) = name.and_then(|name| groups.get_mut(name)) else { continue };
            if matches!(entry.event, Event::Disruption(_) | Event::Lost(_) | Event::Killed { .. }) {
                group.disruptions += 1;
                group.last_disruption.insert(actor, group.entries.len());
            }
            if let Event::OffsetReset { to, .. } = &entry.event {
                group.resets.push(to);
            }
            group.entries.push(entry);
        }
        groups.into_values()
    }

    fn new(history: &'a History, name: &str, semantics: Semantics, order: Order) -> Self {
        let send = |entry: &Entry| match entry.event {
            Event::Sending(id) => Some((id, entry.millis)),
            _ => None,
        };
        let has = |event| history.entries.iter().any(|entry| entry.event == event);
        let mut logs = BTreeMap::from_iter(history.logs.iter().map(|(number, log)| (*number, &log[..])));
        for entry in &history.entries {
            if let Event::StartsAt { partition, offset } = entry.event {
                logs.entry(partition)
                    .and_modify(|log| *log = &log[log.partition_point(|row| row.offset < offset)..]);
            }
        }
        Self {
            semantics,
            order,
            entries: Vec::new(),
            logs,
            output: history.outputs.get(name).map_or(&[], Vec::as_slice),
            has_output_in_key_order: false,
            retry_topics: None,
            failed: history.failed.get(name),
            has_room_for_gaps: !has(Event::NoRoomForGaps),
            resets: Vec::new(),
            disruptions: 0,
            late_starts: match order {
                Order::DeliveredInPartition => 0,
                Order::DoneInPartition => history.late_starts.min(1),
                Order::DoneInKey => history.late_starts,
            },
            may_reuse_generations: has(Event::MixedProtocols),
            has_two_topics: has(Event::TopicCreated),
            last_disruption: BTreeMap::new(),
            slots: BTreeMap::new(),
            truncation_points: truncation_points(history),
            sends: history.entries.iter().filter_map(send).collect(),
        }
    }

    /// The topics that a record must be sent to, in order.
    pub(super) fn failure_topics_of(&self, row: &Row) -> Vec<FailureTopic> {
        match self.retry_topics.zip(Poison::of(row.id)) {
            None => Vec::new(),
            Some((_, Poison::Permanent)) => vec![FailureTopic::DeadLetter],
            Some((retry_topics, Poison::FailsIn(count))) => (0..retry_topics)
                .map(FailureTopic::Retry)
                .chain([FailureTopic::DeadLetter])
                .take(count)
                .collect(),
        }
    }

    /// Whether an output waits until all earlier messages of its partition are done, while other keys go ahead.
    pub(super) fn holds_outputs_back(&self) -> bool {
        (self.semantics, self.order) == (Semantics::ExactlyOnceKafka, Order::DoneInKey)
            && !self.has_output_in_key_order
    }

    /// Whether the member is disrupted at any later event. One that is cut off learns of it only afterwards.
    pub(super) fn is_disrupted_after(&self, actor: Actor, event_index: usize) -> bool {
        self.last_disruption.get(&actor).is_some_and(|disruption| *disruption > event_index)
    }

    /// Whether this member's partition went to another, and it ended before it heard from the coordinator again.
    pub(super) fn was_replaced_without_knowing(&self, actor: Actor, partition: u32) -> bool {
        let (mut is_owner, mut is_replaced) = (false, false);
        for entry in &self.entries {
            match (&entry.event, entry.actor == actor) {
                (Event::Generation(_), true) => is_replaced = false,
                (Event::Assigned(numbers), true) => is_owner |= numbers.contains(&partition),
                (Event::Revoked(numbers) | Event::Lost(numbers), true) => {
                    is_owner &= !numbers.contains(&partition)
                }
                (Event::Assigned(numbers), false) => is_replaced |= is_owner && numbers.contains(&partition),
                _ => {}
            }
        }
        is_replaced
    }

    /// Whether the last record up to `offset` was sent only after this event.
    pub(super) fn is_sent_after(&self, partition: u32, offset: i64, event_index: usize) -> bool {
        let row = self.log(partition)[..self.count_below(partition, offset + 1)].last();
        row.and_then(|row| self.sends.get(&row.id))
            .is_some_and(|sent| *sent > self.entries[event_index].millis)
    }

    /// Whether the two are the same member to the coordinator, as a static member and its replacement are.
    pub(super) fn is_same_member(&self, one: Actor, other: Actor) -> bool {
        one == other || self.slots[&one].is_some() && self.slots[&one] == self.slots[&other]
    }

    /// Whether this offset has only ever held one record. A truncation lets an offset be used again.
    pub(super) fn is_unambiguous(&self, partition: u32, offset: i64) -> bool {
        self.truncation_points.get(&partition).is_none_or(|point| offset < *point)
    }

    pub(super) fn log(&self, partition: u32) -> &'a [Row] {
        self.logs.get(&partition).copied().unwrap_or_default()
    }

    /// How many records lie below an offset.
    pub(super) fn count_below(&self, partition: u32, offset: i64) -> usize {
        self.log(partition).partition_point(|row| row.offset < offset)
    }

    /// The row's index in its log, if it is there.
    pub(super) fn index(&self, row: &Row) -> Option<usize> {
        let index = self.count_below(row.partition, row.offset);
        (self.log(row.partition).get(index) == Some(row)).then_some(index)
    }
}
