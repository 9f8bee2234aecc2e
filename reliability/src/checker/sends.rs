//! What producers were told, against what the logs hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{Verdict, demand};
use crate::history::{Actor, Conclusion, Entry, Fact, History, Id, Row, Writes};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    /// Its sender died first.
    Untold,
    Stored {
        partition: u32,
        offset: Option<i64>,
    },
    NotWritten,
    MayBeWritten,
}

struct Sent {
    outcome: Outcome,
    /// The truncations before it, which cannot have removed it.
    earlier_truncations: usize,
    /// The partitions that had forgotten its sender while it was on its way.
    unsequenced_in: BTreeSet<u32>,
    /// It was sent before its topic was deleted.
    may_be_deleted: bool,
    /// It was on its way, by name, when its topic was created. A new partition takes any sequence, so it
    /// can accept the batch behind one that came a moment too early.
    may_be_overtaken: bool,
}

struct Sender {
    writes: Writes,
    unresolved: BTreeSet<Id>,
    unreported_failures: u64,
    /// The partitions that lost all its records in a truncation, and have acknowledged no later one.
    /// They take any sequence, in Kafka too.
    forgotten_in: BTreeSet<u32>,
    /// The sends of its open transaction, and what would become of them if it died now.
    open: (Vec<Id>, Conclusion),
}

#[derive(Default)]
struct Sends {
    senders: BTreeMap<Actor, Sender>,
    records: BTreeMap<Id, Sent>,
    transactions: Vec<(Vec<Id>, Conclusion)>,
    truncations: Vec<(u32, i64)>,
    /// The sends that had no outcome when the topic was about to be created, and all since.
    open_at_creation: Vec<Id>,
}

pub(super) fn check(history: &History) -> Verdict {
    let mut sends = Sends::default();
    history.entries.iter().try_for_each(|entry| sends.follow(entry, history))?;
    let mut copies = BTreeMap::<Id, Vec<Row>>::new();
    history.logs.values().flatten().for_each(|row| copies.entry(row.id).or_default().push(*row));
    sends.check_logs(history)?;
    sends.check_records(&copies)?;
    sends.check_transactions(&copies)
}

impl Sends {
    fn truncate(&mut self, partition: u32, end: i64, log: &[Row]) {
        self.truncations.push((partition, end));
        let known =
            BTreeSet::from_iter(log.iter().filter(|row| row.offset < end).map(|row| Actor::behind(row.id)));
        for (_, sender) in self.senders.iter_mut().filter(|(actor, _)| !known.contains(actor)) {
            sender.forgotten_in.insert(partition);
            for id in &sender.unresolved {
                self.records.entry(*id).and_modify(|sent| _ = sent.unsequenced_in.insert(partition));
            }
        }
    }

    fn follow(&mut self, entry: &Entry, history: &History) -> Verdict {
        match entry.fact {
            Fact::Truncated { partition, end } => {
                self.truncate(partition, end, history.logs.get(&partition).map_or(&[], Vec::as_slice));
            }
            Fact::TopicDeleted => self.records.values_mut().for_each(|sent| sent.may_be_deleted = true),
            Fact::TopicCreated => {
                self.open_at_creation =
                    self.senders.values().flat_map(|it| &it.unresolved).copied().collect();
            }
            Fact::WritesGoByName => {
                for id in &self.open_at_creation {
                    self.records.entry(*id).and_modify(|sent| sent.may_be_overtaken = true);
                }
            }
            Fact::SenderStarted(writes) => {
                let (open, (unresolved, forgotten_in)) =
                    ((Vec::new(), Conclusion::Aborted), Default::default());
                let sender = Sender { writes, unresolved, unreported_failures: 0, forgotten_in, open };
                self.senders.insert(entry.actor, sender);
            }
            _ => {}
        }
        let Some(sender) = self.senders.get_mut(&entry.actor) else { return Ok(()) };
        let mut resolve = |id: Id, outcome: Outcome| {
            sender.unresolved.remove(&id);
            self.records.entry(id).and_modify(|sent| sent.outcome = outcome);
        };
        match entry.fact {
            Fact::Sending(id) => {
                let (earlier_truncations, unsequenced_in) =
                    (self.truncations.len(), sender.forgotten_in.clone());
                self.records.insert(
                    id,
                    Sent {
                        outcome: Outcome::Untold,
                        earlier_truncations,
                        unsequenced_in,
                        may_be_deleted: false,
                        may_be_overtaken: false,
                    },
                );
                sender.unresolved.insert(id);
                self.open_at_creation.push(id);
                sender.open.0.extend((sender.writes == Writes::Transactional).then_some(id));
            }
            Fact::NotQueued(id) => {
                resolve(id, Outcome::NotWritten);
                sender.open.0.retain(|other| *other != id);
            }
            Fact::Stored { id, partition, offset } => {
                resolve(id, Outcome::Stored { partition, offset });
                if self
                    .records
                    .get(&id)
                    .is_some_and(|sent| sent.earlier_truncations == self.truncations.len())
                {
                    sender.forgotten_in.remove(&partition);
                }
            }
            Fact::Failed { id, may_be_written } => {
                resolve(id, if may_be_written { Outcome::MayBeWritten } else { Outcome::NotWritten });
                sender.unreported_failures += 1;
            }
            Fact::Flushed { failures } => {
                let failed = std::mem::take(&mut sender.unreported_failures);
                demand!(failures == failed, EveryFailureIsReported, "{failed} had failed by {entry}");
            }
            Fact::Committing => sender.open.1 = Conclusion::InDoubt,
            Fact::Concluded(conclusion) => {
                self.transactions.push((std::mem::take(&mut sender.open.0), conclusion));
                sender.open.1 = Conclusion::Aborted;
            }
            _ => {}
        }
        if matches!(entry.fact, Fact::Flushed { .. } | Fact::Ended) {
            let open = &sender.unresolved;
            demand!(open.is_empty(), EverySendResolves, "{open:?} had no outcome by {entry}");
        }
        Ok(())
    }

    fn writes(&self, id: Id) -> Writes {
        self.senders[&Actor::behind(id)].writes
    }

    fn check_logs(&self, history: &History) -> Verdict {
        for log in history.logs.values() {
            let (mut latest, mut seen) = (BTreeMap::new(), BTreeSet::new());
            for row in log {
                demand!(self.records.contains_key(&row.id), NotWrittenIsAbsent, "nobody sent {row:?}");
                // Without sequences, nothing stops a request that its producer has given up on.
                let may_be_late = self.writes(row.id) == Writes::Repeatable
                    && self.records[&row.id].outcome == Outcome::MayBeWritten;
                let is_unsequenced = self.records[&row.id].unsequenced_in.contains(&row.partition);
                let may_be_overtaken = self.records[&row.id].may_be_overtaken;
                if seen.insert(row.id) && !may_be_late && !is_unsequenced && !may_be_overtaken {
                    let before = latest.insert(Actor::behind(row.id), row.id);
                    demand!(before < Some(row.id), StoredInOrder, "{row:?} follows id {before:?}");
                }
            }
        }
        Ok(())
    }

    fn check_records(&self, copies: &BTreeMap<Id, Vec<Row>>) -> Verdict {
        for (id, sent) in &self.records {
            let (rows, writes) = (copies.get(id).map_or(&[][..], Vec::as_slice), self.writes(*id));
            let is_unsequenced = rows.iter().any(|row| sent.unsequenced_in.contains(&row.partition));
            demand!(
                rows.len() <= 1 || writes == Writes::Repeatable || is_unsequenced,
                StoredOnce,
                "{rows:?}"
            );
            match sent.outcome {
                Outcome::NotWritten => demand!(rows.is_empty(), NotWrittenIsAbsent, "{rows:?}"),
                Outcome::Stored { .. } if rows.is_empty() && sent.may_be_deleted => {}
                // Its transaction decides whether it is seen.
                Outcome::Stored { .. } if rows.is_empty() && writes == Writes::Transactional => {}
                Outcome::Stored { partition, offset } => {
                    let is_there = |row: &Row| {
                        row.partition == partition && offset.is_none_or(|offset| offset == row.offset)
                    };
                    let was_cut_off = self.truncations[sent.earlier_truncations..]
                        .iter()
                        .any(|(cut, end)| *cut == partition && offset.is_none_or(|offset| offset >= *end));
                    demand!(
                        was_cut_off || rows.iter().any(is_there),
                        AcknowledgedIsStored,
                        "id {id} was {:?}, and the logs have {rows:?}",
                        sent.outcome
                    );
                }
                Outcome::Untold | Outcome::MayBeWritten => {}
            }
        }
        Ok(())
    }

    fn check_transactions(&self, copies: &BTreeMap<Id, Vec<Row>>) -> Verdict {
        let left_open = self.senders.values().map(|sender| &sender.open);
        for (ids, conclusion) in self.transactions.iter().chain(left_open) {
            let ids = Vec::from_iter(
                ids.iter().filter(|id| copies.contains_key(id) || !self.records[id].may_be_deleted),
            );
            let seen = ids.iter().filter(|id| copies.contains_key(id)).count();
            let is_right = match conclusion {
                Conclusion::Committed => seen == ids.len(),
                Conclusion::Aborted => seen == 0,
                Conclusion::InDoubt => seen == 0 || seen == ids.len(),
            };
            demand!(is_right, TransactionIsAtomic, "it was {conclusion:?}, and {seen} of {ids:?} are seen");
        }
        Ok(())
    }
}
