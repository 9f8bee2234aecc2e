//! What a group's members were given, against what their guarantee promises.

use std::collections::{BTreeMap, BTreeSet};

use super::commits::Setbacks;
use super::group::Group;
use super::{Verdict, demand};
use crate::history::{Actor, Entry, Fact, Order, Promise, Row};

/// What has become of one record of a log.
#[derive(Clone, Copy, Default)]
struct Fate {
    was_delivered: bool,
    /// Who last finished it, and when that one first got it.
    done: Option<(Actor, usize)>,
    /// The place of the record before it with the same key.
    key_before: Option<usize>,
}

#[derive(Default)]
struct Partition {
    fates: Vec<Fate>,
    /// All below this place are done.
    done_below: usize,
}

/// One member's time with one partition.
#[derive(Default)]
struct Tenure {
    /// The place after that of the highest delivery.
    next: Option<usize>,
    committed: i64,
    /// The offset that the coordinator last told it. Committing that again only keeps it from expiring.
    last_read: Option<i64>,
}

struct Deliveries<'a> {
    group: &'a Group<'a>,
    setbacks: &'a Setbacks,
    partitions: BTreeMap<u32, Partition>,
    tenures: BTreeMap<(Actor, u32), Tenure>,
    first_deliveries: BTreeMap<(Actor, Row), usize>,
    asked: BTreeMap<(Actor, u32), &'a [(u32, i64)]>,
}

pub(super) fn check(group: &Group<'_>, setbacks: &Setbacks) -> Verdict {
    let partitions = group.logs.iter().map(|(number, log)| (*number, Partition::new(log))).collect();
    let (tenures, first_deliveries, asked) = Default::default();
    let mut deliveries = Deliveries { group, setbacks, partitions, tenures, first_deliveries, asked };
    group.entries.iter().enumerate().try_for_each(|(moment, entry)| deliveries.follow(moment, entry))?;
    deliveries.check_losses()?;
    if matches!(group.promise, Promise::OnceToKafka | Promise::OnceToStore) {
        check_output(group)
    } else {
        Ok(())
    }
}

impl Partition {
    fn new(log: &[Row]) -> Self {
        let mut latest = BTreeMap::new();
        let fate = |(place, row): (usize, &Row)| Fate {
            key_before: row.key.and_then(|key| latest.insert(key, place)),
            ..Fate::default()
        };
        Self { fates: log.iter().enumerate().map(fate).collect(), done_below: 0 }
    }
}

impl<'a> Deliveries<'a> {
    fn follow(&mut self, moment: usize, entry: &'a Entry) -> Verdict {
        let actor = entry.actor;
        match &entry.fact {
            Fact::Assigned(numbers) => numbers.iter().for_each(|n| _ = self.tenures.remove(&(actor, *n))),
            Fact::Sought { partition, .. } => self.tenure(actor, *partition).next = None,
            Fact::Delivered(rows) => {
                let mut begun = BTreeSet::new();
                for row in rows {
                    self.deliver(row, begun.insert(row.partition), moment)?;
                }
            }
            Fact::Done(rows) => rows.iter().for_each(|row| self.finish(row, actor)),
            Fact::CommitAsked { ticket, offsets, .. } => {
                self.asked.insert((actor, *ticket), offsets);
                offsets.iter().try_for_each(|(number, offset)| self.check_commit(*number, *offset, entry))?;
            }
            Fact::CommitsRead { offsets, .. } => {
                offsets
                    .iter()
                    .for_each(|(number, offset)| self.tenure(actor, *number).last_read = Some(*offset));
            }
            Fact::CommitAccepted { ticket, partitions } => {
                let offsets = self.asked.remove(&(actor, *ticket)).unwrap_or_default();
                for (number, offset) in offsets.iter().filter(|(number, _)| partitions.contains(number)) {
                    self.tenure(actor, *number).committed = *offset;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn tenure(&mut self, actor: Actor, number: u32) -> &mut Tenure {
        self.tenures.entry((actor, number)).or_default()
    }

    /// `is_first` is whether no other message of its partition comes before it in the same call.
    fn deliver(&mut self, row: &Row, is_first: bool, moment: usize) -> Verdict {
        let (group, entry) = (self.group, self.group.entries[moment]);
        let is_firm = group.is_firm(row.partition, row.offset);
        let Some(place) = group.place(row) else {
            demand!(!is_firm, OnlyCommittedIsDelivered, "the log lacks {row:?}: {entry}");
            return Ok(());
        };
        if is_firm {
            self.check_order(row, place, is_first, entry)?;
            self.check_repeat(row, place, moment)?;
        }
        let tenure = self.tenure(entry.actor, row.partition);
        tenure.next = tenure.next.max(Some(place + 1));
        let is_too_early =
            matches!(group.promise, Promise::AtMostOnce { .. }) && row.offset >= tenure.committed;
        demand!(!is_too_early, DeliveryFollowsCommit, "{} is committed at {entry}", tenure.committed);
        self.partitions.entry(row.partition).or_default().fates[place].was_delivered = true;
        self.first_deliveries.entry((entry.actor, *row)).or_insert(moment);
        Ok(())
    }

    fn check_order(&mut self, row: &Row, place: usize, is_first: bool, entry: &Entry) -> Verdict {
        let (Group { promise, order, .. }, next) = (self.group, self.tenure(entry.actor, row.partition).next);
        let fates = &self.partitions[&row.partition].fates;
        let before = if *order == Order::DoneInKey { fates[place].key_before } else { place.checked_sub(1) };
        let is_in_order = match (promise, before) {
            // What came before may be lost, but cannot come after.
            (Promise::AtMostOnce { .. }, _) if *order == Order::DoneInKey => true,
            (Promise::AtMostOnce { .. }, _) => next.is_none_or(|next| place == next),
            (_, None) => true,
            (_, Some(before)) if *order == Order::DeliveredInPartition || !is_first => {
                fates[before].was_delivered
            }
            (_, Some(before)) => fates[before].done.is_some(),
        };
        demand!(is_in_order, DeliveredInOrder, "{row:?} comes too early: {entry}");
        Ok(())
    }

    fn check_repeat(&self, row: &Row, place: usize, moment: usize) -> Verdict {
        let (group, fate) = (self.group, self.partitions[&row.partition].fates[place]);
        let entry = group.entries[moment];
        // Either may be the one that the group has left behind.
        let is_upset = |actor, since| group.is_upset_after(actor, since);
        let is_allowed = match (group.promise, fate.done) {
            (Promise::AtMostOnce { .. }, _) => !fate.was_delivered,
            (_, None) => true,
            (Promise::AtLeastOnce, Some((earlier, since))) => {
                is_upset(earlier, since) || is_upset(entry.actor, moment)
            }
            // Only the first of a series of failures is told.
            (_, Some((earlier, _))) => is_upset(earlier, 0) || is_upset(entry.actor, 0),
        };
        demand!(
            is_allowed || self.setbacks.reach(group, row.partition, row.offset, moment),
            NothingIsRepeated,
            "{row:?} was done by {:?} before {entry}",
            fate.done.map(|(actor, _)| actor)
        );
        Ok(())
    }

    fn finish(&mut self, row: &Row, actor: Actor) {
        let Some(place) = self.group.place(row) else { return };
        let delivered = self.first_deliveries.get(&(actor, *row)).copied().unwrap_or_default();
        let Partition { fates, done_below } = self.partitions.entry(row.partition).or_default();
        fates[place].done = Some((actor, delivered));
        *done_below += fates[*done_below..].iter().take_while(|fate| fate.done.is_some()).count();
    }

    fn check_commit(&mut self, number: u32, offset: i64, entry: &Entry) -> Verdict {
        let (group, covered) = (self.group, self.group.count_below(number, offset));
        if let Promise::AtMostOnce { max_loss } = group.promise {
            let tenure = self.tenure(entry.actor, number);
            let ahead = tenure.next.map_or(0, |next| covered.saturating_sub(next));
            let is_bounded =
                ahead <= max_loss || tenure.last_read == Some(offset) || !group.is_firm(number, offset);
            demand!(is_bounded, LossIsBounded, "{ahead} are committed and not delivered: {entry}");
        } else if let Some(partition) = self.partitions.get(&number) {
            let undone = group.log(number)[..covered].get(partition.done_below);
            let undone = undone.filter(|row| group.is_firm(number, row.offset));
            demand!(undone.is_none(), CommitFollowsAck, "{undone:?} is not done at {entry}");
        }
        Ok(())
    }

    fn check_losses(&self) -> Verdict {
        let rows = self.group.logs.values().copied().flatten();
        let fates = rows.zip(self.partitions.values().flat_map(|partition| &partition.fates));
        let lost = Vec::from_iter(fates.filter(|(_, fate)| fate.done.is_none()).map(|(row, _)| row));
        let (count, first) = (lost.len(), lost.first());
        match self.group.promise {
            Promise::AtMostOnce { max_loss } => {
                let upsets = self.group.upsets;
                demand!(
                    count <= max_loss * upsets,
                    LossIsBounded,
                    "{upsets} upsets lost {count}, from {first:?}"
                );
            }
            _ => demand!(count == 0, NothingIsLost, "{count} were never done, from {first:?}"),
        }
        Ok(())
    }
}

fn check_output(group: &Group<'_>) -> Verdict {
    let written = BTreeSet::from_iter(group.output);
    for (number, log) in &group.logs {
        let missing = log.iter().find(|row| !written.contains(row));
        demand!(missing.is_none(), OutputOnce, "there is no output for {missing:?}");
        let is_ours = |row: &&Row| row.partition == *number && group.is_firm(*number, row.offset);
        let mut expected = log.iter().filter(is_ours);
        for row in group.output.iter().filter(is_ours) {
            let expected = expected.next();
            demand!(expected == Some(row), OutputOnce, "it has {row:?} in place of {expected:?}");
        }
    }
    Ok(())
}
