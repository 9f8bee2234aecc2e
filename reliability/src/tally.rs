//! How much happened, since a run in which nothing does proves nothing.

use std::collections::BTreeMap;
use std::fmt;

use crate::history::{Conclusion, Expectation, Fact, History};

type Counts = fn(&Fact) -> bool;

const KINDS: [(&str, Counts); 20] = [
    ("records stored", |fact| matches!(fact, Fact::Stored { .. })),
    ("records not written", |fact| matches!(fact, Fact::Failed { may_be_written: false, .. })),
    ("records in doubt", |fact| matches!(fact, Fact::Failed { may_be_written: true, .. })),
    ("transactions committed", |fact| matches!(fact, Fact::Concluded(Conclusion::Committed))),
    ("transactions aborted", |fact| matches!(fact, Fact::Concluded(Conclusion::Aborted))),
    ("transactions in doubt", |fact| matches!(fact, Fact::Concluded(Conclusion::InDoubt))),
    ("deliveries", |fact| matches!(fact, Fact::Delivered(_))),
    ("commits", |fact| matches!(fact, Fact::CommitAccepted { partitions, .. } if !partitions.is_empty())),
    ("assignments", |fact| matches!(fact, Fact::Assigned(_))),
    ("losses of partitions", |fact| matches!(fact, Fact::Lost(_))),
    ("faults", |fact| matches!(fact, Fact::Fault(_))),
    ("processes killed", |fact| matches!(fact, Fact::Killed { .. })),
    ("truncations", |fact| matches!(fact, Fact::Truncated { .. })),
    ("runs that excuse no failure", |fact| *fact == Fact::Expected(Expectation::UndisturbedMembers)),
    ("quiet times", |fact| matches!(fact, Fact::QuietEnded)),
    ("topics created again", |fact| matches!(fact, Fact::TopicCreated)),
    ("runs with a foreign broker", |fact| matches!(fact, Fact::ForeignBroker { .. })),
    ("starts with an offline partition", |fact| matches!(fact, Fact::Due(_))),
    ("starts at the latest offset", |fact| matches!(fact, Fact::StartsAt { partition: 0, .. })),
    ("groups with both protocols", |fact| matches!(fact, Fact::MixedProtocols)),
];

#[derive(Default)]
pub(crate) struct Tally {
    counts: BTreeMap<&'static str, u64>,
    millis: u64,
    /// From the end of the faults.
    longest_drain_millis: u64,
}

impl Tally {
    pub(crate) fn of(history: &History) -> Self {
        let count =
            |counts: Counts| history.entries.iter().filter(|entry| counts(&entry.fact)).count() as u64;
        let time_of =
            |fact| history.entries.iter().rfind(|entry| entry.fact == fact).map_or(0, |it| it.millis);
        Self {
            counts: KINDS.into_iter().map(|(name, counts)| (name, count(counts))).collect(),
            millis: time_of(Fact::Drained),
            longest_drain_millis: time_of(Fact::Drained).saturating_sub(time_of(Fact::Healed)),
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        other.counts.iter().for_each(|(name, count)| *self.counts.entry(name).or_default() += count);
        self.millis += other.millis;
        self.longest_drain_millis = self.longest_drain_millis.max(other.longest_drain_millis);
    }

    /// The kinds of thing that never happened.
    #[cfg(test)]
    pub(crate) fn unseen(&self) -> Vec<&'static str> {
        KINDS.iter().map(|(name, _)| *name).filter(|name| self.counts[name] == 0).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>12} seconds", self.millis / 1000)?;
        for (name, _) in KINDS {
            writeln!(f, "{:>12} {name}", self.counts.get(name).unwrap_or(&0))?;
        }
        write!(f, "{:>12} seconds for the longest drain", self.longest_drain_millis / 1000)
    }
}
