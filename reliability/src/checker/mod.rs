//! Judges a history. It knows nothing of the client, or of the cluster that the history came from.

mod commits;
mod deliveries;
mod expectations;
mod fencing;
mod group;
mod owners;
mod recreation;
mod sends;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use ottla::BoxError;

use self::group::Group;
use crate::history::{Fact, History};

/// From the end of the faults until all is sent, handled and committed.
pub(crate) const DRAIN_LIMIT: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rule {
    AcknowledgedIsStored,
    StoredOnce,
    StoredInOrder,
    NotWrittenIsAbsent,
    EverySendResolves,
    EveryFailureIsReported,
    TransactionIsAtomic,
    OnlyCommittedIsDelivered,
    DeliveredInOrder,
    NothingIsLost,
    NothingIsRepeated,
    LossIsBounded,
    OutputOnce,
    OneOwner,
    CommitFollowsAck,
    DeliveryFollowsCommit,
    CommitsRise,
    ZombieIsFenced,
    NothingCrossesTopics,
    OneCluster,
    RequestIsBounded,
    NoNeedlessFailure,
    HealthyPartitionsFlow,
    Drains,
    NoAlarm,
}

/// The first breach of a rule.
#[derive(Clone, Debug)]
pub(crate) struct Breach {
    pub(crate) rule: Rule,
    text: String,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.text)
    }
}

type Verdict = Result<(), Breach>;

/// Ends the check with a breach of `rule`, unless the condition holds.
macro_rules! demand {
    ($condition:expr, $rule:ident, $($text:tt)*) => {
        if !$condition {
            let rule = $crate::checker::Rule::$rule;
            return Err($crate::checker::Breach { rule, text: format!($($text)*) });
        }
    };
}
use demand;

pub(crate) fn judge(history: &History) -> Vec<Breach> {
    let mut verdicts =
        vec![no_alarm(history), requests(history), expectations::check(history), fencing::check(history)];
    // The logs are read only after the drain.
    match drains(history) {
        Ok(()) => {
            verdicts.push(sends::check(history));
            verdicts.push(recreation::check(history));
            let history = recreation::without_deleted_topic(history);
            for group in Group::all(&history) {
                match commits::check(&group) {
                    Ok(setbacks) => verdicts.push(deliveries::check(&group, &setbacks)),
                    Err(breach) => verdicts.push(Err(breach)),
                }
                verdicts.push(owners::check(&group));
            }
        }
        stalled => verdicts.push(stalled),
    }
    verdicts.into_iter().filter_map(Result::err).collect()
}

/// Fails with every breach.
pub(crate) fn conclude(history: &History) -> Result<(), BoxError> {
    let breaches = Vec::from_iter(judge(history).iter().map(Breach::to_string));
    if breaches.is_empty() { Ok(()) } else { Err(breaches.join("\n").into()) }
}

fn no_alarm(history: &History) -> Verdict {
    history.entries.iter().try_for_each(|entry| {
        demand!(!matches!(entry.fact, Fact::Alarm(_)), NoAlarm, "{entry}");
        Ok(())
    })
}

/// No request goes to another cluster, and none is larger than the user has allowed.
fn requests(history: &History) -> Verdict {
    history.entries.iter().try_for_each(|entry| {
        demand!(!matches!(entry.fact, Fact::ForeignBroker { requests: 1.. }), OneCluster, "{entry}");
        let is_too_large = matches!(entry.fact, Fact::LargestRequest { bytes, limit } if bytes > limit);
        demand!(!is_too_large, RequestIsBounded, "{entry}");
        Ok(())
    })
}

fn drains(history: &History) -> Verdict {
    let mut running = BTreeSet::new();
    let mut healed = None;
    for entry in &history.entries {
        match entry.fact {
            Fact::SenderStarted(_) | Fact::MemberStarted { .. } => drop(running.insert(entry.actor)),
            Fact::Ended => drop(running.remove(&entry.actor)),
            Fact::Killed { process } => running.retain(|actor| actor.process() != process),
            Fact::Healed => healed = Some(entry.millis),
            Fact::Drained => {
                let took = Duration::from_millis(entry.millis.saturating_sub(healed.unwrap_or(0)));
                demand!(took <= DRAIN_LIMIT, Drains, "it took {took:?}");
                demand!(running.is_empty(), Drains, "{running:?} never ended");
                return Ok(());
            }
            _ => {}
        }
    }
    Err(Breach { rule: Rule::Drains, text: format!("it never did; {running:?} were still running") })
}

/// For each partition that was truncated, the offset from which an offset can have named two records.
fn truncation_points(history: &History) -> BTreeMap<u32, i64> {
    let mut points = BTreeMap::new();
    for entry in &history.entries {
        if let Fact::Truncated { partition, end } = entry.fact {
            points.entry(partition).and_modify(|point| *point = end.min(*point)).or_insert(end);
        }
    }
    points
}
