//! The real client against the embedded cluster, in memory, with paused time. One seed decides all.

mod network;
mod plot;
mod refusals;
mod scenario;
mod store;
mod story;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;
use std::{panic, thread};

use self::plot::Plot;
use self::story::Story;
use crate::chance::Chance;
use crate::checker::{self, Breach};
use crate::history::{Actor, Entry, Fact, History};
use crate::tally::Tally;

/// Paused time cannot pass while a task spins, so only the real clock shows that.
const SPIN_LIMIT: Duration = Duration::from_secs(120);

thread_local! {
    /// A runtime hides the panics of its tasks.
    static PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

fn catch_panics<T: Default>(work: impl FnOnce() -> T + panic::UnwindSafe) -> (T, Vec<String>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.with_borrow_mut(|panics| panics.iter_mut().for_each(|all| all.push(panic.to_string())));
            usual(panic);
        }));
    });
    PANICS.set(Some(Vec::new()));
    (panic::catch_unwind(work).unwrap_or_default(), PANICS.take().unwrap_or_default())
}

pub(crate) fn history_of(seed: u64) -> History {
    let (mut history, panics) = catch_panics(|| {
        let chance = Chance::new(seed);
        Story::new(Plot::new(&chance), chance).expect("a new cluster works").tell()
    });
    let alarms =
        panics.into_iter().map(|text| Entry { millis: 0, actor: Actor::DIRECTOR, fact: Fact::Alarm(text) });
    history.entries.extend(alarms);
    history
}

pub(crate) fn describe(seed: u64) -> String {
    format!("{:#?}", Plot::new(&Chance::new(seed)))
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) tally: Tally,
    pub(crate) failures: BTreeMap<u64, Vec<Breach>>,
}

/// Runs seeds on all cores, and prints those that fail. It stops after `most_failures` of them.
pub(crate) fn run(seeds: Range<u64>, most_failures: usize) -> Result<Report, String> {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let (seeds, (done, results)) = (Arc::new(Mutex::new(seeds)), sync_channel(threads));
    let current = Arc::new(Mutex::new(vec![None; threads]));
    for number in 0..threads {
        let (seeds, current, done) = (seeds.clone(), current.clone(), done.clone());
        thread::spawn(move || {
            loop {
                let next = seeds.lock().unwrap().next();
                current.lock().unwrap()[number] = next;
                let Some(seed) = next else { return };
                let history = history_of(seed);
                if done.send((seed, checker::judge(&history), Tally::of(&history))).is_err() {
                    return;
                }
            }
        });
    }
    drop(done);
    let mut report = Report::default();
    while report.failures.len() < most_failures {
        let (seed, breaches, tally) = match results.recv_timeout(SPIN_LIMIT) {
            Ok(result) => result,
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                let stuck = Vec::from_iter(current.lock().unwrap().iter().flatten().copied());
                return Err(format!("something spins in the seeds {stuck:?}"));
            }
        };
        report.tally.add(&tally);
        breaches.iter().for_each(|breach| println!("seed {seed}: {breach}"));
        report.failures.extend((!breaches.is_empty()).then_some((seed, breaches)));
    }
    match current.lock().unwrap().iter().flatten().next() {
        Some(seed) if report.failures.is_empty() => Err(format!("the checker panicked at seed {seed}")),
        _ => Ok(report),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_promise_holds_through_three_hundred_stories() {
        let Report { tally, failures } = run(0..300, 5).unwrap();
        assert!(failures.is_empty(), "see docs/reliability.md to repeat the seeds {:?}", failures.keys());
        assert_eq!(tally.unseen(), [""; 0], "the stories have become too tame: {tally}");
    }

    #[test]
    fn a_seed_repeats_its_story_exactly() {
        for seed in 0..20 {
            assert!(history_of(seed) == history_of(seed), "seed {seed} told two stories");
        }
        assert!(history_of(0) != history_of(1));
    }
}
