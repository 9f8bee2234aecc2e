//! Checks what was delivered to a group's members against their delivery guarantee.

use std::collections::{BTreeMap, BTreeSet};

use super::commits::Rewinds;
use super::group::Group;
use super::{CheckResult, ensure, gaps};
use crate::history::{Actor, CommittedOffset, Entry, Event, Order, RecordId, Row, Semantics};

/// A call that takes this long can use up the time that a revocation has for the calls behind it.
const SLOW_CALL_MILLIS: u64 = 1000;

/// What has become of one record of a log.
#[derive(Clone, Copy, Default)]
struct RecordState {
    was_delivered: bool,
    /// The member that last finished it, and the index of the event that first delivered it to that member.
    done: Option<(Actor, usize)>,
    /// The index in the log of the previous record with the same key.
    previous_with_key: Option<usize>,
}

#[derive(Default)]
struct Partition {
    records: Vec<RecordState>,
    /// All records below this index are done.
    done_below: usize,
}

/// One member's progress on one partition, since it was assigned.
#[derive(Default)]
struct Ownership {
    /// The index in the log that follows the highest delivery.
    next: Option<usize>,
    committed: i64,
    /// The offset of its last OffsetFetch. Committing that again only keeps it from expiring.
    last_read: Option<i64>,
    /// The index in the log that it last sought, and the indexes that have been delivered since.
    sought: Option<(usize, BTreeSet<usize>)>,
}

struct Deliveries<'a> {
    group: &'a Group<'a>,
    rewinds: &'a Rewinds,
    partitions: BTreeMap<u32, Partition>,
    ownerships: BTreeMap<(Actor, u32), Ownership>,
    first_deliveries: BTreeMap<(Actor, Row), usize>,
    in_flight: BTreeMap<(Actor, u32), &'a [CommittedOffset]>,
    /// The index of the event at which each member last learned that the limit on metadata is lower.
    last_refusals: BTreeMap<Actor, usize>,
    /// When each call that is running has started, in milliseconds.
    call_starts: BTreeMap<(Actor, RecordId), u64>,
    /// The records that a member has failed on, and has not finished since.
    failing: BTreeSet<(Actor, RecordId)>,
    /// The index of the event at which each member last paused each partition, revoked it with a failing record, or
    /// ended a slow call for it.
    last_hold_ups: BTreeMap<(Actor, u32), usize>,
}

pub(super) fn check(group: &Group<'_>, rewinds: &Rewinds) -> CheckResult {
    let partitions = group.logs.iter().map(|(number, log)| (*number, Partition::new(log))).collect();

    let mut deliveries = Deliveries {
        group,
        rewinds,
        partitions,
        ownerships: BTreeMap::new(),
        first_deliveries: BTreeMap::new(),
        in_flight: BTreeMap::new(),
        last_refusals: BTreeMap::new(),
        call_starts: BTreeMap::new(),
        failing: BTreeSet::new(),
        last_hold_ups: BTreeMap::new(),
    };
    for (event_index, entry) in group.entries.iter().enumerate() {
        deliveries.apply(event_index, entry)?;
    }
    deliveries.check_losses()
}

impl Partition {
    fn new(log: &[Row]) -> Self {
        let mut latest = BTreeMap::new();
        let state = |(index, row): (usize, &Row)| RecordState {
            previous_with_key: row.key.and_then(|key| latest.insert(key, index)),
            ..RecordState::default()
        };
        Self { records: log.iter().enumerate().map(state).collect(), done_below: 0 }
    }
}

impl<'a> Deliveries<'a> {
    fn apply(&mut self, event_index: usize, entry: &'a Entry) -> CheckResult {
        let actor = entry.actor;
        match &entry.event {
            Event::Assigned(numbers) => {
                for number in numbers {
                    self.ownerships.remove(&(actor, *number));
                }
            }
            Event::Seeked { partition, to } => {
                let first = self.group.count_below(*partition, *to);
                let ownership = self.ownership(actor, *partition);
                ownership.next = None;
                ownership.sought = Some((first, BTreeSet::new()));
            }
            // Every record from there on must be handled again.
            Event::OffsetReset { to, .. } => {
                let first = self.group.count_below(to.partition, to.offset);
                let Partition { records, done_below } = self.partitions.entry(to.partition).or_default();
                for state in &mut records[first..] {
                    *state = RecordState { previous_with_key: state.previous_with_key, ..Default::default() };
                }
                *done_below = first.min(*done_below);
            }
            Event::Paused { .. } => {
                self.last_hold_ups
                    .extend(self.group.logs.keys().map(|number| ((actor, *number), event_index)));
            }
            Event::PartitionPaused(number) => {
                self.last_hold_ups.insert((actor, *number), event_index);
            }
            Event::AttemptFailed { id, .. } => {
                self.failing.insert((actor, *id));
            }
            Event::Revoked(numbers) => {
                for (number, log) in self.group.logs.iter().filter(|(number, _)| numbers.contains(number)) {
                    if log.iter().any(|row| self.failing.contains(&(actor, row.id))) {
                        self.last_hold_ups.insert((actor, *number), event_index);
                    }
                }
            }
            Event::MetadataRefused => {
                self.last_refusals.insert(actor, event_index);
            }
            Event::Delivered(rows) => {
                let mut begun = BTreeSet::new();
                for row in rows {
                    self.call_starts.insert((actor, row.id), entry.millis);
                    self.deliver(row, begun.insert(row.partition), event_index)?;
                }
            }
            Event::Done(rows) => {
                for row in rows {
                    self.failing.remove(&(actor, row.id));
                    let started = self.call_starts.remove(&(actor, row.id));
                    if started.is_some_and(|millis| entry.millis >= millis + SLOW_CALL_MILLIS) {
                        self.last_hold_ups.insert((actor, row.partition), event_index);
                    }
                    self.finish(row, actor);
                }
            }
            Event::CommitSent { request_id, offsets, .. } => {
                self.in_flight.insert((actor, *request_id), offsets);
                for committed in offsets {
                    self.check_commit(committed.partition, committed.offset, entry)?;
                    self.check_gaps(committed, entry)?;
                }
            }
            Event::OffsetsFetched { offsets, .. } => {
                for (number, offset) in offsets {
                    self.ownership(actor, *number).last_read = Some(*offset);
                }
            }
            Event::CommitAccepted { request_id, partitions } => {
                let offsets = self.in_flight.remove(&(actor, *request_id)).unwrap_or_default();
                for accepted in offsets.iter().filter(|sent| partitions.contains(&sent.partition)) {
                    self.ownership(actor, accepted.partition).committed = accepted.offset;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn ownership(&mut self, actor: Actor, number: u32) -> &mut Ownership {
        self.ownerships.entry((actor, number)).or_default()
    }

    /// `is_first` is whether no other message of its partition comes before it in the same call.
    fn deliver(&mut self, row: &Row, is_first: bool, event_index: usize) -> CheckResult {
        let (group, entry) = (self.group, self.group.entries[event_index]);
        let is_unambiguous = group.is_unambiguous(row.partition, row.offset);
        let Some(index) = group.index(row) else {
            ensure!(!is_unambiguous, OnlyCommittedIsDelivered, "the log lacks {row:?}: {entry}");
            return Ok(());
        };
        if is_unambiguous {
            self.check_order(row, index, is_first, entry)?;
            self.check_duplicate(row, index, event_index)?;
        }
        let ownership = self.ownership(entry.actor, row.partition);
        ownership.next = ownership.next.max(Some(index + 1));
        let is_too_early =
            matches!(group.semantics, Semantics::AtMostOnce { .. }) && row.offset >= ownership.committed;
        ensure!(!is_too_early, DeliveryFollowsCommit, "{} is committed at {entry}", ownership.committed);
        self.partitions.entry(row.partition).or_default().records[index].was_delivered = true;
        self.first_deliveries.entry((entry.actor, *row)).or_insert(event_index);
        Ok(())
    }

    fn check_order(&mut self, row: &Row, index: usize, is_first: bool, entry: &Entry) -> CheckResult {
        let Group { semantics, order, .. } = self.group;
        let next = self.ownership(entry.actor, row.partition).next;
        let records = &self.partitions[&row.partition].records;
        let before =
            if *order == Order::DoneInKey { records[index].previous_with_key } else { index.checked_sub(1) };
        let is_in_order = match (semantics, before) {
            // An earlier message may be lost, but it may not be delivered later.
            (Semantics::AtMostOnce { .. }, _) if *order == Order::DoneInKey => true,
            (Semantics::AtMostOnce { .. }, _) => next.is_none_or(|next| index == next),
            (_, None) => true,
            (_, Some(before)) if *order == Order::DeliveredInPartition || !is_first => {
                records[before].was_delivered
            }
            (_, Some(before)) => records[before].done.is_some(),
        };
        ensure!(is_in_order, DeliveredInOrder, "{row:?} comes too early: {entry}");

        // Calls from before a seek can still start, so the rule applies once the first record has come again.
        if let Some((first, since)) = &mut self.ownership(entry.actor, row.partition).sought
            && (index == *first || !since.is_empty())
        {
            let skipped = before.filter(|before| before >= first && !since.contains(before));
            ensure!(skipped.is_none(), SeekSkipsNothing, "the record before {row:?} is skipped: {entry}");
            since.insert(index);
        }
        Ok(())
    }

    fn check_duplicate(&self, row: &Row, index: usize, event_index: usize) -> CheckResult {
        let group = self.group;
        let state = self.partitions[&row.partition].records[index];
        let entry = group.entries[event_index];
        // The group may have removed either of the two members.
        let is_disrupted = |actor, since| {
            group.is_disrupted_after(actor, since) || group.was_replaced_without_knowing(actor, row.partition)
        };
        // A revocation discards an output that waits for an earlier message, if that message is paused, is slow
        // or keeps failing. The transform then runs again, which exactly once allows.
        let may_discard_output = |actor, since| {
            let last_hold_up = self.last_hold_ups.get(&(actor, row.partition));
            group.holds_outputs_back() && last_hold_up.is_some_and(|index| *index > since)
        };
        // Gaps that do not fit are left out of a commit, and a member learns the limit only from a refusal.
        let may_lack_room = |actor, since| {
            !group.has_room_for_gaps || self.last_refusals.get(&actor).is_some_and(|refusal| *refusal > since)
        };
        let is_allowed = match (group.semantics, state.done) {
            (Semantics::AtMostOnce { .. }, _) => !state.was_delivered,
            (_, None) => true,
            (Semantics::AtLeastOnce, Some((earlier, since)))
                if group.order == Order::DoneInKey && may_lack_room(earlier, since) =>
            {
                true
            }
            (_, Some((earlier, since))) if may_discard_output(earlier, since) => true,
            (Semantics::AtLeastOnce, Some((earlier, since))) => {
                is_disrupted(earlier, since) || is_disrupted(entry.actor, event_index)
            }
            // The client reports only the first of a series of failures, so any earlier disruption counts.
            (_, Some((earlier, _))) => is_disrupted(earlier, 0) || is_disrupted(entry.actor, 0),
        };
        ensure!(
            is_allowed || self.rewinds.covers(group, row.partition, row.offset, event_index),
            NoDuplicates,
            "{row:?} was done by {:?} before {entry}",
            state.done.map(|(actor, _)| actor)
        );
        Ok(())
    }

    fn finish(&mut self, row: &Row, actor: Actor) {
        let Some(index) = self.group.index(row) else { return };
        let delivered = self.first_deliveries.get(&(actor, *row)).copied().unwrap_or_default();
        let Partition { records, done_below } = self.partitions.entry(row.partition).or_default();
        records[index].done = Some((actor, delivered));
        *done_below += records[*done_below..].iter().take_while(|state| state.done.is_some()).count();
    }

    fn check_commit(&mut self, number: u32, offset: i64, entry: &Entry) -> CheckResult {
        let group = self.group;
        let covered = self.group.count_below(number, offset);
        if let Semantics::AtMostOnce { max_loss } = group.semantics {
            let ownership = self.ownership(entry.actor, number);
            let ahead = ownership.next.map_or(0, |next| covered.saturating_sub(next));
            let is_bounded = ahead <= max_loss
                || ownership.last_read == Some(offset)
                || !group.is_unambiguous(number, offset);
            ensure!(is_bounded, LossIsBounded, "{ahead} are committed and not delivered: {entry}");
        } else if let Some(partition) = self.partitions.get(&number) {
            let undone = group.log(number)[..covered].get(partition.done_below);
            let undone = undone.filter(|row| group.is_unambiguous(number, row.offset));
            ensure!(undone.is_none(), CommitFollowsAck, "{undone:?} is not done at {entry}");
        }
        Ok(())
    }

    fn check_gaps(&self, committed: &CommittedOffset, entry: &Entry) -> CheckResult {
        let number = committed.partition;
        let ranges = gaps::done_offsets(self.group, committed);
        ensure!(ranges.is_some(), NothingUnexpected, "the metadata cannot be read: {entry}");
        let Some(partition) = self.partitions.get(&number) else { return Ok(()) };
        for range in ranges.into_iter().flatten() {
            let indexes =
                self.group.count_below(number, range.start)..self.group.count_below(number, range.end);
            let undone = indexes.filter(|index| partition.records[*index].done.is_none());
            let undone = undone
                .map(|index| self.group.log(number)[index])
                .find(|row| self.group.is_unambiguous(number, row.offset));
            ensure!(undone.is_none(), CommitFollowsAck, "{undone:?} is not done, but is listed by {entry}");
        }
        Ok(())
    }

    fn check_losses(&self) -> CheckResult {
        let rows = self.group.logs.values().copied().flatten();
        let records = rows.zip(self.partitions.values().flat_map(|partition| &partition.records));
        let lost = Vec::from_iter(records.filter(|(_, state)| state.done.is_none()).map(|(row, _)| row));
        let (count, first) = (lost.len(), lost.first());
        match self.group.semantics {
            Semantics::AtMostOnce { max_loss } => {
                let disruptions = self.group.disruptions;
                ensure!(
                    count <= max_loss * disruptions,
                    LossIsBounded,
                    "{disruptions} disruptions lost {count}, from {first:?}"
                );
            }
            _ => ensure!(count == 0, NothingIsLost, "{count} were never done, from {first:?}"),
        }
        Ok(())
    }
}
