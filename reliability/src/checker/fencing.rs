//! Once a producer has taken a transactional id, its predecessors commit nothing new.

use std::collections::{BTreeMap, BTreeSet};

use super::{Verdict, demand};
use crate::history::{Actor, Conclusion, Fact, History};

pub(super) fn check(history: &History) -> Verdict {
    let mut holders = BTreeMap::<u16, Actor>::new();
    let mut fenced = BTreeSet::new();
    // The records that each has put into its open transaction since it was fenced.
    let mut late_records = BTreeMap::<Actor, BTreeSet<_>>::new();
    for entry in &history.entries {
        let actor = entry.actor;
        match entry.fact {
            Fact::TookTransactionalId { seat } => fenced.extend(holders.insert(seat, actor)),
            Fact::Sending(id) if fenced.contains(&actor) => {
                late_records.entry(actor).or_default().extend([id])
            }
            Fact::NotQueued(id) => _ = late_records.entry(actor).or_default().remove(&id),
            Fact::Concluded(conclusion) => {
                let records = late_records.remove(&actor).unwrap_or_default();
                let is_harmless = conclusion != Conclusion::Committed || records.is_empty();
                demand!(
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
