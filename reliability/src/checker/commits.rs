//! A committed offset falls only for a reason.

use std::collections::BTreeMap;

use super::group::Group;
use super::{Breach, Verdict, demand};
use crate::history::{Actor, Entry, Fact, Promise};

/// Where and when a partition was sent back: by a seek, or by a commit that reached the coordinator
/// after its member had given up on it. Kafka has no way to refuse that one.
#[derive(Default)]
pub(super) struct Setbacks(BTreeMap<u32, Vec<(usize, i64)>>);

impl Setbacks {
    /// Whether one of them, up to `moment`, went back to `offset` or further, over a record that was
    /// already sent.
    pub(super) fn reach(&self, group: &Group<'_>, partition: u32, offset: i64, moment: usize) -> bool {
        self.0.get(&partition).into_iter().flatten().any(|(when, to)| {
            *when <= moment && *to <= offset && !group.is_sent_after(partition, offset, *when)
        })
    }

    fn add(&mut self, partition: u32, moment: usize, to: i64) {
        self.0.entry(partition).or_default().push((moment, to));
    }
}

#[derive(Default)]
struct Partition {
    /// The coordinator's offset is no lower than this, as far as is known.
    known: i64,
    /// When that last changed.
    changed: usize,
    /// Commits that were asked for and not seen to be accepted. A retry's answer does not settle the first try.
    in_doubt: BTreeMap<(Actor, u32), i64>,
    /// The offset after the highest that was delivered.
    delivered: i64,
}

/// When it was sent, with the offsets of a commit.
type Request<'a> = (usize, &'a [(u32, i64)]);

struct Commits<'a> {
    group: &'a Group<'a>,
    partitions: BTreeMap<u32, Partition>,
    asked: BTreeMap<(Actor, u32), Request<'a>>,
    /// What was known when each member got each partition.
    starts: BTreeMap<(Actor, u32), i64>,
    setbacks: Setbacks,
}

pub(super) fn check(group: &Group<'_>) -> Result<Setbacks, Breach> {
    let (partitions, asked, starts) = Default::default();
    let mut commits = Commits { group, partitions, asked, starts, setbacks: Setbacks::default() };
    group.entries.iter().enumerate().try_for_each(|(moment, entry)| commits.follow(moment, entry))?;
    Ok(commits.setbacks)
}

impl<'a> Commits<'a> {
    fn follow(&mut self, moment: usize, entry: &'a Entry) -> Verdict {
        let actor = entry.actor;
        match &entry.fact {
            Fact::Sought { partition, to } => self.setbacks.add(*partition, moment, *to),
            Fact::ReadAsked { ticket } => drop(self.asked.insert((actor, *ticket), (moment, &[]))),
            Fact::CommitAsked { ticket, offsets, .. } => {
                self.asked.insert((actor, *ticket), (moment, offsets));
                for (number, offset) in offsets {
                    self.of(*number).in_doubt.insert((actor, *ticket), *offset);
                }
            }
            Fact::CommitAccepted { ticket, partitions } => {
                let (asked, offsets) = self.asked.remove(&(actor, *ticket)).unwrap_or_default();
                for (number, offset) in offsets.iter().filter(|(number, _)| partitions.contains(number)) {
                    self.of(*number).in_doubt.remove(&(actor, *ticket));
                    self.observe(*number, *offset, asked, moment)?;
                }
            }
            Fact::CommitsRead { ticket, offsets } => {
                let (asked, _) = self.asked.remove(&(actor, *ticket)).unwrap_or_default();
                offsets
                    .iter()
                    .try_for_each(|(number, offset)| self.observe(*number, *offset, asked, moment))?;
            }
            Fact::Assigned(numbers) => {
                for number in numbers {
                    let known = self.of(*number).known;
                    self.starts.insert((actor, *number), known);
                }
            }
            Fact::Delivered(rows) => {
                for row in rows {
                    let partition = self.of(row.partition);
                    partition.delivered = partition.delivered.max(row.offset + 1);
                    // At most once gives back, and has a stricter rule of its own.
                    let is_allowed = matches!(self.group.promise, Promise::AtMostOnce { .. })
                        || self.starts.get(&(actor, row.partition)).is_none_or(|start| row.offset >= *start)
                        || self.may_be_read_again(row.partition, row.offset, moment);
                    demand!(is_allowed, NothingIsRepeated, "{row:?} was committed before {entry}");
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn of(&mut self, number: u32) -> &mut Partition {
        self.partitions.entry(number).or_default()
    }

    fn may_be_read_again(&self, number: u32, offset: i64, moment: usize) -> bool {
        !self.group.is_firm(number, offset) || self.setbacks.reach(self.group, number, offset, moment)
    }

    /// The coordinator had `offset` at some time between `asked` and `moment`.
    fn observe(&mut self, number: u32, offset: i64, asked: usize, moment: usize) -> Verdict {
        let (group, may_be_read_again) = (self.group, self.may_be_read_again(number, offset, moment));
        let partition = self.partitions.entry(number).or_default();
        let (known, is_news) = (partition.known, partition.changed < asked);
        if offset < known || offset > known && is_news {
            (partition.known, partition.changed) = (offset, moment);
        }
        let gives_back = matches!(group.promise, Promise::AtMostOnce { .. }) && offset >= partition.delivered;
        // A store's offset stays before markers and aborted records, which Kafka's copy of it passes.
        let is_copy = group.promise == Promise::OnceToStore
            && group.count_below(number, offset) == group.count_below(number, known);
        if offset >= known || !is_news || gives_back || is_copy || may_be_read_again {
            return Ok(());
        }
        let entry = group.entries[moment];
        let is_late = partition.in_doubt.values().any(|doubted| *doubted == offset);
        demand!(is_late, CommitsRise, "{number} was at {known} before {entry}");
        self.setbacks.add(number, moment, offset);
        Ok(())
    }
}
