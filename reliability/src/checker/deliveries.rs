//! Checks what was delivered to a group's members against their delivery guarantee.

use std::collections::{BTreeMap, BTreeSet};

use super::commits::Rewinds;
use super::group::Group;
use super::{CheckResult, ensure};
use crate::history::{Actor, Entry, Event, Order, Row, Semantics};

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
}

struct Deliveries<'a> {
    group: &'a Group<'a>,
    rewinds: &'a Rewinds,
    partitions: BTreeMap<u32, Partition>,
    ownerships: BTreeMap<(Actor, u32), Ownership>,
    first_deliveries: BTreeMap<(Actor, Row), usize>,
    in_flight: BTreeMap<(Actor, u32), &'a [(u32, i64)]>,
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
    };
    for (event_index, entry) in group.entries.iter().enumerate() {
        deliveries.apply(event_index, entry)?;
    }
    deliveries.check_losses()?;
    if matches!(group.semantics, Semantics::ExactlyOnceKafka | Semantics::ExactlyOnceStore) {
        check_output(group)
    } else {
        Ok(())
    }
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
            Event::Seeked { partition, .. } => self.ownership(actor, *partition).next = None,
            Event::Delivered(rows) => {
                let mut begun = BTreeSet::new();
                for row in rows {
                    self.deliver(row, begun.insert(row.partition), event_index)?;
                }
            }
            Event::Done(rows) => {
                for row in rows {
                    self.finish(row, actor);
                }
            }
            Event::CommitSent { request_id, offsets, .. } => {
                self.in_flight.insert((actor, *request_id), offsets);
                for (number, offset) in offsets {
                    self.check_commit(*number, *offset, entry)?;
                }
            }
            Event::OffsetsFetched { offsets, .. } => {
                for (number, offset) in offsets {
                    self.ownership(actor, *number).last_read = Some(*offset);
                }
            }
            Event::CommitAccepted { request_id, partitions } => {
                let offsets = self.in_flight.remove(&(actor, *request_id)).unwrap_or_default();
                for (number, offset) in offsets.iter().filter(|(number, _)| partitions.contains(number)) {
                    self.ownership(actor, *number).committed = *offset;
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
        Ok(())
    }

    fn check_duplicate(&self, row: &Row, index: usize, event_index: usize) -> CheckResult {
        let group = self.group;
        let state = self.partitions[&row.partition].records[index];
        let entry = group.entries[event_index];
        // The group may have removed either of the two members.
        let is_disrupted = |actor, since| group.is_disrupted_after(actor, since);
        let is_allowed = match (group.semantics, state.done) {
            (Semantics::AtMostOnce { .. }, _) => !state.was_delivered,
            (_, None) => true,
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

fn check_output(group: &Group<'_>) -> CheckResult {
    let written = BTreeSet::from_iter(group.output);
    for (number, log) in &group.logs {
        let missing = log.iter().find(|row| !written.contains(row));
        ensure!(missing.is_none(), OutputOnce, "there is no output for {missing:?}");
        let is_ours = |row: &&Row| row.partition == *number && group.is_unambiguous(*number, row.offset);
        let mut expected = log.iter().filter(is_ours);
        for row in group.output.iter().filter(is_ours) {
            let expected = expected.next();
            ensure!(expected == Some(row), OutputOnce, "it has {row:?} in place of {expected:?}");
        }
    }
    Ok(())
}
