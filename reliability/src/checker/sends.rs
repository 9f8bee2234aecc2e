//! Checks the results that producers got against what the logs hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{CheckResult, ensure};
use crate::history::{Actor, Entry, Event, History, ProducerMode, RecordId, Row, TransactionOutcome};

#[derive(Clone, Copy, Debug, PartialEq)]
enum SendResult {
    /// Its producer died before it had a result.
    Unknown,
    Stored {
        partition: u32,
        offset: Option<i64>,
    },
    NotWritten,
    MayBeWritten,
}

struct Sent {
    outcome: SendResult,
    /// How many truncations came before the send. Those cannot have removed it.
    earlier_truncations: usize,
    /// The partitions that had no state for its producer while it was in flight.
    unsequenced_in: BTreeSet<u32>,
    /// It was sent before its topic was deleted.
    may_be_deleted: bool,
    /// It was in flight, addressed by topic name, when the topic was created. A new partition accepts any
    /// sequence number, so it can store a later batch after it has rejected this one.
    may_be_overtaken: bool,
}

struct ProducerState {
    mode: ProducerMode,
    unresolved: BTreeSet<RecordId>,
    unreported_failures: u64,
    /// The partitions that lost all of this producer's records in a truncation, and have acknowledged none
    /// since. They accept any sequence number from it, as in Kafka.
    forgotten_in: BTreeSet<u32>,
    /// The sends of its open transaction, and the transaction's outcome if the producer died now.
    open: (Vec<RecordId>, TransactionOutcome),
}

#[derive(Default)]
struct Sends {
    producers: BTreeMap<Actor, ProducerState>,
    records: BTreeMap<RecordId, Sent>,
    transactions: Vec<(Vec<RecordId>, TransactionOutcome)>,
    truncations: Vec<(u32, i64)>,
    /// The sends that had no outcome when the topic was about to be created, and all since.
    open_at_creation: Vec<RecordId>,
}

pub(super) fn check(history: &History) -> CheckResult {
    let mut sends = Sends::default();
    for entry in &history.entries {
        sends.apply(entry, history)?;
    }
    let mut copies = BTreeMap::<RecordId, Vec<Row>>::new();
    for row in history.logs.values().flatten() {
        copies.entry(row.id).or_default().push(*row);
    }
    sends.check_logs(history)?;
    sends.check_records(&copies)?;
    sends.check_transactions(&copies)
}

impl Sends {
    fn truncate(&mut self, partition: u32, end: i64, log: &[Row]) {
        self.truncations.push((partition, end));
        let known = BTreeSet::from_iter(
            log.iter().filter(|row| row.offset < end).map(|row| Actor::producer_of(row.id)),
        );
        for (_, producer) in self.producers.iter_mut().filter(|(actor, _)| !known.contains(actor)) {
            producer.forgotten_in.insert(partition);
            for id in &producer.unresolved {
                if let Some(sent) = self.records.get_mut(id) {
                    sent.unsequenced_in.insert(partition);
                }
            }
        }
    }

    fn apply(&mut self, entry: &Entry, history: &History) -> CheckResult {
        match entry.event {
            Event::Truncated { partition, end } => {
                self.truncate(partition, end, history.logs.get(&partition).map_or(&[], Vec::as_slice));
            }
            Event::TopicDeleted => {
                for sent in self.records.values_mut() {
                    sent.may_be_deleted = true;
                }
            }
            Event::TopicCreated => {
                self.open_at_creation =
                    self.producers.values().flat_map(|it| &it.unresolved).copied().collect();
            }
            Event::WritesGoByName => {
                for id in &self.open_at_creation {
                    self.records.entry(*id).and_modify(|sent| sent.may_be_overtaken = true);
                }
            }
            Event::ProducerStarted(mode) => {
                let producer = ProducerState {
                    mode,
                    unresolved: BTreeSet::new(),
                    unreported_failures: 0,
                    forgotten_in: BTreeSet::new(),
                    open: (Vec::new(), TransactionOutcome::Aborted),
                };
                self.producers.insert(entry.actor, producer);
            }
            _ => {}
        }
        let Some(producer) = self.producers.get_mut(&entry.actor) else { return Ok(()) };
        let mut resolve = |id: RecordId, outcome: SendResult| {
            producer.unresolved.remove(&id);
            self.records.entry(id).and_modify(|sent| sent.outcome = outcome);
        };
        match entry.event {
            Event::Sending(id) => {
                let earlier_truncations = self.truncations.len();
                let unsequenced_in = producer.forgotten_in.clone();
                self.records.insert(
                    id,
                    Sent {
                        outcome: SendResult::Unknown,
                        earlier_truncations,
                        unsequenced_in,
                        may_be_deleted: false,
                        may_be_overtaken: false,
                    },
                );
                producer.unresolved.insert(id);
                self.open_at_creation.push(id);
                if producer.mode == ProducerMode::Transactional {
                    producer.open.0.push(id);
                }
            }
            Event::NotQueued(id) => {
                resolve(id, SendResult::NotWritten);
                producer.open.0.retain(|other| *other != id);
            }
            Event::Stored { id, partition, offset } => {
                resolve(id, SendResult::Stored { partition, offset });
                if self
                    .records
                    .get(&id)
                    .is_some_and(|sent| sent.earlier_truncations == self.truncations.len())
                {
                    producer.forgotten_in.remove(&partition);
                }
            }
            Event::Failed { id, may_be_written } => {
                resolve(id, if may_be_written { SendResult::MayBeWritten } else { SendResult::NotWritten });
                producer.unreported_failures += 1;
            }
            Event::Flushed { failures } => {
                let failed = std::mem::take(&mut producer.unreported_failures);
                ensure!(failures == failed, EveryFailureIsReported, "{failed} had failed by {entry}");
            }
            Event::Committing => producer.open.1 = TransactionOutcome::InDoubt,
            Event::TransactionEnded(outcome) => {
                self.transactions.push((std::mem::take(&mut producer.open.0), outcome));
                producer.open.1 = TransactionOutcome::Aborted;
            }
            _ => {}
        }
        if matches!(entry.event, Event::Flushed { .. } | Event::Ended) {
            let open = &producer.unresolved;
            ensure!(open.is_empty(), EverySendResolves, "{open:?} had no outcome by {entry}");
        }
        Ok(())
    }

    fn mode(&self, id: RecordId) -> ProducerMode {
        self.producers[&Actor::producer_of(id)].mode
    }

    fn check_logs(&self, history: &History) -> CheckResult {
        for log in history.logs.values() {
            let (mut latest, mut seen) = (BTreeMap::new(), BTreeSet::new());
            for row in log {
                ensure!(self.records.contains_key(&row.id), NotWrittenIsAbsent, "nobody sent {row:?}");
                // Without idempotence, a request that the producer has given up on can still be stored later.
                let may_be_late = self.mode(row.id) == ProducerMode::NonIdempotent
                    && self.records[&row.id].outcome == SendResult::MayBeWritten;
                let is_unsequenced = self.records[&row.id].unsequenced_in.contains(&row.partition);
                let may_be_overtaken = self.records[&row.id].may_be_overtaken;
                if seen.insert(row.id) && !may_be_late && !is_unsequenced && !may_be_overtaken {
                    let before = latest.insert(Actor::producer_of(row.id), row.id);
                    ensure!(before < Some(row.id), StoredInOrder, "{row:?} follows id {before:?}");
                }
            }
        }
        Ok(())
    }

    fn check_records(&self, copies: &BTreeMap<RecordId, Vec<Row>>) -> CheckResult {
        for (id, sent) in &self.records {
            let rows = copies.get(id).map_or(&[][..], Vec::as_slice);
            let mode = self.mode(*id);
            let is_unsequenced = rows.iter().any(|row| sent.unsequenced_in.contains(&row.partition));
            ensure!(
                rows.len() <= 1 || mode == ProducerMode::NonIdempotent || is_unsequenced,
                StoredOnce,
                "{rows:?}"
            );
            match sent.outcome {
                SendResult::NotWritten => ensure!(rows.is_empty(), NotWrittenIsAbsent, "{rows:?}"),
                SendResult::Stored { .. } if rows.is_empty() && sent.may_be_deleted => {}
                // Its transaction decides whether it is seen.
                SendResult::Stored { .. } if rows.is_empty() && mode == ProducerMode::Transactional => {}
                SendResult::Stored { partition, offset } => {
                    let is_there = |row: &Row| {
                        row.partition == partition && offset.is_none_or(|offset| offset == row.offset)
                    };
                    let was_truncated = self.truncations[sent.earlier_truncations..]
                        .iter()
                        .any(|(cut, end)| *cut == partition && offset.is_none_or(|offset| offset >= *end));
                    ensure!(
                        was_truncated || rows.iter().any(is_there),
                        AcknowledgedIsStored,
                        "id {id} was {:?}, and the logs have {rows:?}",
                        sent.outcome
                    );
                }
                SendResult::Unknown | SendResult::MayBeWritten => {}
            }
        }
        Ok(())
    }

    fn check_transactions(&self, copies: &BTreeMap<RecordId, Vec<Row>>) -> CheckResult {
        let left_open = self.producers.values().map(|producer| &producer.open);
        for (ids, outcome) in self.transactions.iter().chain(left_open) {
            let ids = Vec::from_iter(
                ids.iter().filter(|id| copies.contains_key(id) || !self.records[id].may_be_deleted),
            );
            let seen = ids.iter().filter(|id| copies.contains_key(id)).count();
            let is_right = match outcome {
                TransactionOutcome::Committed => seen == ids.len(),
                TransactionOutcome::Aborted => seen == 0,
                TransactionOutcome::InDoubt => seen == 0 || seen == ids.len(),
            };
            ensure!(is_right, TransactionIsAtomic, "it was {outcome:?}, and {seen} of {ids:?} are seen");
        }
        Ok(())
    }
}
