//! Checks a share group.
//!
//! A lost connection or a new leader ends a lock without its member knowing, so under most faults two members
//! may handle a record at once. What holds even then is that a member delivers only what it has acquired, and
//! finishes only what it has handled. The stricter rules apply where the run expects that locks hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{CheckResult, ensure, flow};
use crate::history::{
    Acknowledged, Actor, Event, Expectation, FailureTopic, History, KAFKAS_DELIVERY_LIMIT, Offsets, Poison,
    RecordId, Row,
};

/// A release may have to wait for the fetch in flight, and for the simulation's steps.
const RELEASE_LIMIT_MILLIS: u64 = 1000;

/// A partition and an offset.
type Place = (u32, i64);

pub(super) fn check(history: &History) -> Vec<CheckResult> {
    let is_member = |event: &Event| *event == Event::ShareMemberStarted;
    if !history.entries.iter().any(|entry| is_member(&entry.event)) {
        return Vec::new();
    }
    let log = BTreeMap::from_iter(history.logs.values().flatten().map(|row| (place_of(row), row)));
    let mut results = vec![
        check_deliveries(history, &log),
        check_acknowledgements(history, &log),
        check_stored_acknowledgements(history),
        check_dead_letters(history, &log),
        flow::check_stops(&history.entries),
    ];
    if history.entries.iter().any(|entry| entry.event == Event::Expected(Expectation::LocksHold)) {
        let disrupted = disrupted_members(history);
        results.extend([check_holders(history, &disrupted), check_releases(history, &disrupted)]);
    }
    results
}

fn place_of(row: &Row) -> Place {
    (row.partition, row.offset)
}

fn places((partition, offsets): &Offsets) -> impl Iterator<Item = Place> {
    offsets.clone().map(move |offset| (*partition, offset))
}

/// Each delivery is of a committed record, and follows an acquisition or a failed attempt of its own. Every
/// record is done in the end.
fn check_deliveries(history: &History, log: &BTreeMap<Place, &Row>) -> CheckResult {
    let (mut allowed, mut done) = (BTreeMap::<(Actor, Place), usize>::new(), BTreeSet::<Row>::new());
    let mut places_by_id = BTreeMap::<RecordId, BTreeSet<Place>>::new();
    for entry in &history.entries {
        let mut allow = |place| *allowed.entry((entry.actor, place)).or_default() += 1;
        match &entry.event {
            Event::Acquired { offsets, .. } => offsets.iter().flat_map(places).for_each(allow),
            // A producer without idempotence can store an id twice.
            Event::AttemptFailed { id, .. } => places_by_id[id].iter().for_each(|place| allow(*place)),
            Event::Delivered(rows) => {
                for row in rows {
                    ensure!(
                        log.get(&place_of(row)) == Some(&row),
                        OnlyCommittedIsDelivered,
                        "{row:?}: {entry}"
                    );
                    let left = allowed.entry((entry.actor, place_of(row))).or_default();
                    ensure!(*left > 0, DeliveryFollowsAcquisition, "{row:?}: {entry}");
                    *left -= 1;
                    places_by_id.entry(row.id).or_default().insert(place_of(row));
                }
            }
            Event::Done(rows) => done.extend(rows),
            _ => {}
        }
    }
    let lost = log.values().find(|row| !done.contains(**row));
    ensure!(lost.is_none(), NothingIsLost, "{lost:?} was never handled");
    Ok(())
}

/// A member accepts or rejects a record only after it has handled it, and never calls one a gap.
fn check_acknowledgements(history: &History, log: &BTreeMap<Place, &Row>) -> CheckResult {
    let mut done = BTreeSet::new();
    for entry in &history.entries {
        match &entry.event {
            Event::Done(rows) => done.extend(rows.iter().map(|row| (entry.actor, place_of(row)))),
            Event::ShareRequestSent { acknowledged, .. } => {
                for (kind, offsets) in acknowledged {
                    let is_wrong = |place: &Place| match kind {
                        Acknowledged::Gap => true,
                        Acknowledged::Finished => !done.contains(&(entry.actor, *place)),
                        Acknowledged::Released | Acknowledged::Renewed => false,
                    };
                    let wrong = places(offsets).filter(|place| log.contains_key(place)).find(is_wrong);
                    ensure!(wrong.is_none(), AcceptFollowsHandling, "{wrong:?} is not handled: {entry}");
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Once a member has been told that its accept or reject is stored, no later fetch acquires that record.
fn check_stored_acknowledgements(history: &History) -> CheckResult {
    let (mut stored_at, mut sent_at) = (BTreeMap::new(), BTreeMap::new());
    for (index, entry) in history.entries.iter().enumerate() {
        match &entry.event {
            Event::AcknowledgementStored(rows) => {
                for row in rows {
                    stored_at.entry(place_of(row)).or_insert(index);
                }
            }
            Event::ShareRequestSent { request_id, .. } => {
                sent_at.insert((entry.actor, *request_id), index);
            }
            Event::Acquired { request_id, offsets } => {
                let sent = sent_at[&(entry.actor, *request_id)];
                let again =
                    offsets.iter().flat_map(places).find(|it| stored_at.get(it).is_some_and(|at| *at < sent));
                ensure!(again.is_none(), StoredAcceptIsFinal, "{again:?} is acquired again: {entry}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// If there is a dead-letter topic, it has the poison messages and no others.
fn check_dead_letters(history: &History, log: &BTreeMap<Place, &Row>) -> CheckResult {
    for dead_letters in history.failed.values().filter_map(|topics| topics.get(&FailureTopic::DeadLetter)) {
        let wrong = log.values().find(|row| Poison::of(row.id).is_some() != dead_letters.contains(**row));
        ensure!(wrong.is_none(), FailureReachesItsTopic, "{wrong:?}, with the dead letters {dead_letters:?}");
    }
    Ok(())
}

/// The members that were killed, ended with an error, or did something that gives up a lock.
fn disrupted_members(history: &History) -> BTreeSet<Actor> {
    let (mut running, mut disrupted) = (BTreeMap::new(), BTreeSet::new());
    for entry in &history.entries {
        match entry.event {
            Event::ShareMemberStarted => running.extend([(entry.actor.process(), entry.actor)]),
            Event::Killed { process } => disrupted.extend(running.get(&process).copied()),
            Event::Disruption(_) => disrupted.extend([entry.actor]),
            _ => {}
        }
    }
    disrupted
}

/// No lock is lost, and no record is delivered while a member handles it or after it is done.
fn check_holders(history: &History, disrupted: &BTreeSet<Actor>) -> CheckResult {
    // The member that has each record, and whether it is done.
    let mut holders = BTreeMap::<Row, (Actor, bool)>::new();
    for entry in &history.entries {
        match &entry.event {
            Event::LockLost(_) => ensure!(disrupted.contains(&entry.actor), NoNeedlessFailure, "{entry}"),
            Event::Delivered(rows) => {
                for row in rows {
                    let before = holders.insert(*row, (entry.actor, false));
                    let is_clean =
                        |(actor, _): &(Actor, bool)| disrupted.is_disjoint(&[*actor, entry.actor].into());
                    if let Some((actor, is_done)) = before.filter(is_clean) {
                        ensure!(is_done, OneOwner, "{actor:?} still has {row:?}: {entry}");
                        ensure!(!is_done, NoDuplicates, "{actor:?} has done {row:?}: {entry}");
                    }
                }
            }
            Event::Done(rows) => holders.extend(rows.iter().map(|row| (*row, (entry.actor, true)))),
            Event::Released(rows) => holders.retain(|row, _| !rows.contains(row)),
            Event::AttemptFailed { id, .. } => holders.retain(|row, (_, is_done)| row.id != *id || *is_done),
            _ => {}
        }
    }
    Ok(())
}

/// A member that stops releases at once what it has acquired and not delivered, unless that is its last delivery.
fn check_releases(history: &History, disrupted: &BTreeSet<Actor>) -> CheckResult {
    // For each member, when it acquired the records that it has neither delivered nor acknowledged.
    let mut waiting = BTreeMap::<Actor, BTreeMap<Place, u64>>::new();
    let mut stops = BTreeMap::<Actor, u64>::new();
    let mut deliveries = BTreeMap::<Place, u16>::new();
    for entry in &history.entries {
        if let Event::Acquired { offsets, .. } = &entry.event {
            offsets.iter().flat_map(places).for_each(|place| *deliveries.entry(place).or_default() += 1);
        }
        if disrupted.contains(&entry.actor) {
            continue;
        }
        let waiting = waiting.entry(entry.actor).or_default();
        if let Some(stop) = stops.get(&entry.actor) {
            let late =
                waiting.iter().find(|(_, since)| entry.millis > *(*since).max(stop) + RELEASE_LIMIT_MILLIS);
            ensure!(late.is_none(), StopReleases, "it stopped at {stop} ms, and still has {late:?}: {entry}");
        }
        match &entry.event {
            Event::Stopping { .. } => stops.extend([(entry.actor, entry.millis)]),
            Event::Acquired { offsets, .. } => {
                let acquired = offsets.iter().flat_map(places);
                let releasable = acquired.filter(|place| deliveries[place] < KAFKAS_DELIVERY_LIMIT);
                waiting.extend(releasable.map(|place| (place, entry.millis)))
            }
            Event::Delivered(rows) => {
                waiting.retain(|place, _| !rows.iter().any(|row| place_of(row) == *place))
            }
            Event::ShareRequestSent { acknowledged, .. } => {
                let ended = acknowledged.iter().filter(|(kind, _)| *kind != Acknowledged::Renewed);
                for place in ended.flat_map(|(_, offsets)| places(offsets)) {
                    waiting.remove(&place);
                }
            }
            _ => {}
        }
    }
    Ok(())
}
