//! Checks that a producer commits nothing new after another one has taken over its transactional id.

use std::collections::{BTreeMap, BTreeSet};

use super::{CheckResult, ensure};
use crate::history::{Actor, Event, History, TransactionOutcome};

pub(super) fn check(history: &History) -> CheckResult {
    let mut holders = BTreeMap::<u16, Actor>::new();
    let mut fenced = BTreeSet::new();
    // The records that each has put into its open transaction since it was fenced.
    let mut late_records = BTreeMap::<Actor, BTreeSet<_>>::new();
    for entry in &history.entries {
        let actor = entry.actor;
        match entry.event {
            Event::TookTransactionalId { slot } => {
                if let Some(previous) = holders.insert(slot, actor) {
                    fenced.insert(previous);
                }
            }
            Event::Sending(id) if fenced.contains(&actor) => {
                late_records.entry(actor).or_default().insert(id);
            }
            Event::NotQueued(id) => {
                late_records.entry(actor).or_default().remove(&id);
            }
            Event::TransactionEnded(outcome) => {
                let records = late_records.remove(&actor).unwrap_or_default();
                let is_harmless = outcome != TransactionOutcome::Committed || records.is_empty();
                ensure!(
                    is_harmless,
                    ZombieIsFenced,
                    "it sent {records:?} after its successor's start: {entry}"
                );
            }
            _ => {}
        }
    }
    Ok(())
}
