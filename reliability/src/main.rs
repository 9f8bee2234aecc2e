//! Runs ottla through faults, and judges what happened. See `docs/reliability.md`.

mod chance;
#[cfg(unix)]
mod chaos;
mod checker;
mod history;
mod simulation;
mod tally;
mod workload;

use std::env;
use std::process::ExitCode;

use ottla::BoxError;

const USAGE: &str = "usage:
  reliability simulate FIRST..END [FAILURES]   run these seeds, and stop after so many fail (20)
  reliability replay SEED                      print one seed's plot and history
  reliability chaos SECONDS [SEED]             break the cluster of scripts/kafka, at KAFKA_BOOTSTRAP";

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let outcome = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["simulate", seeds] => simulate(seeds, "20"),
        ["simulate", seeds, most_failures] => simulate(seeds, most_failures),
        ["replay", seed] => replay(seed),
        #[cfg(unix)]
        ["chaos", seconds, ref seed @ ..] if seed.len() < 2 => number(seconds).and_then(|seconds| {
            let seed = seed.first().map_or(Ok(rand::random::<u32>().into()), |seed| number(seed))?;
            chaos::run(std::time::Duration::from_secs(seconds.min(u32::MAX.into())), seed)
        }),
        #[cfg(unix)]
        ["worker", posting] => chaos::work(posting),
        _ => Err(USAGE.into()),
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn simulate(seeds: &str, most_failures: &str) -> Result<(), BoxError> {
    let (first, end) = seeds.split_once("..").ok_or(USAGE)?;
    let (seeds, most_failures) = (number(first)?..number(end)?, number(most_failures)? as usize);
    if seeds.is_empty() || most_failures == 0 {
        return Err("that would run no seed".into());
    }
    let report = simulation::run(seeds.clone(), most_failures)?;
    println!("{}", report.tally);
    if !report.failures.is_empty() {
        return Err(
            format!("these seeds failed, and `replay` repeats them: {:?}", report.failures.keys()).into()
        );
    }
    println!("{} seeds passed", seeds.end - seeds.start);
    Ok(())
}

fn replay(seed: &str) -> Result<(), BoxError> {
    let seed = number(seed)?;
    println!("{}", simulation::describe(seed));
    let history = simulation::history_of(seed);
    history.entries.iter().for_each(|entry| println!("{entry}"));
    history.logs.values().flatten().for_each(|row| println!("stored {row:?}"));
    history.outputs.values().flatten().for_each(|row| println!("output {row:?}"));
    checker::conclude(&history)
}

fn number(text: &str) -> Result<u64, BoxError> {
    Ok(text.parse().map_err(|_| format!("{text:?} is not a number\n{USAGE}"))?)
}
