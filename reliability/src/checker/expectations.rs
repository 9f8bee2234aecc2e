//! Nothing fails or stalls without a reason. The other rules take a failure for an excuse.

use std::collections::{BTreeMap, BTreeSet};

use super::{Verdict, demand};
use crate::history::{Actor, Expectation, Fact, History, Writes};

/// A rebalance can wait out the session of a static member that has stopped.
const JOIN_LIMIT_MILLIS: u64 = 30_000;

pub(super) fn check(history: &History) -> Verdict {
    let (mut expected, mut members, mut plain_senders) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    // When each member started that has yet to join.
    let mut joining = BTreeMap::<Actor, u64>::new();
    for (moment, entry) in history.entries.iter().enumerate() {
        let actor = entry.actor;
        let contradicted = match &entry.fact {
            Fact::Expected(expectation) => {
                expected.push(*expectation);
                None
            }
            Fact::MemberStarted { .. } => {
                members.insert(actor);
                joining.insert(actor, entry.millis);
                None
            }
            Fact::SenderStarted(Writes::Idempotent | Writes::Repeatable) => {
                plain_senders.insert(actor);
                None
            }
            Fact::Due(ids) => {
                let before = &history.entries[..moment];
                let late = ids.iter().find(|id| !before.iter().any(|entry| entry.fact.delivers(**id)));
                demand!(late.is_none(), HealthyPartitionsFlow, "id {late:?} is not delivered by {entry}");
                None
            }
            Fact::Generation(_) | Fact::Ended => {
                let waited = joining.remove(&actor).map_or(0, |started| entry.millis.saturating_sub(started));
                (waited > JOIN_LIMIT_MILLIS).then_some(Expectation::UndisturbedMembers)
            }
            Fact::Upset(text) if is_unavoidable_abort(text) => None,
            Fact::Lost(_) | Fact::Upset(_) if members.contains(&actor) => {
                Some(Expectation::UndisturbedMembers)
            }
            Fact::Failed { .. } if plain_senders.contains(&actor) => Some(Expectation::NoFailedSend),
            Fact::NotQueued(_) => Some(Expectation::NoBackpressure),
            _ => None,
        };
        if let Some(expectation) = contradicted {
            demand!(!expected.contains(&expectation), NoNeedlessFailure, "{expectation:?}, but {entry}");
        }
    }
    Ok(())
}

/// Kafka refuses the offsets of a transaction that a rebalance overtakes, and the first transaction after
/// its id has expired. Either aborts, so its output is still written once.
fn is_unavoidable_abort(error: &str) -> bool {
    error.contains("cannot send offsets") && error.contains("ILLEGAL_GENERATION")
        || error.contains("INVALID_PRODUCER_ID_MAPPING")
}
