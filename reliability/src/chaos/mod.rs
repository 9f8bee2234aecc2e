//! Runs the workload as processes on three real brokers, which are killed, frozen and restarted.

mod brokers;
mod store;
mod worker;
mod workers;

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, fs};

use ottla::{BoxError, Client};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep, timeout};

use self::store::SqliteStore;
use self::worker::Folder;
pub(crate) use self::worker::work;
use self::workers::Workers;
use crate::checker::{self, DRAIN_LIMIT};
use crate::history::{Event, History, Semantics};
use crate::rng::SeededRng;
use crate::summary::Summary;
use crate::workload::KEYS_AT_ONCE;
use crate::workload::inspector::Inspector;

const PARTITIONS: u32 = 4;
/// Memory counts as stable if the last quarter of a run is at most this many KiB above the second.
const MEMORY_SLACK_KIB: u64 = 1536;
/// In a shorter run the first long outage, which fills every buffer, can fall in the last quarter.
const LONG_ENOUGH_FOR_MEMORY: Duration = Duration::from_secs(600);

type BoxResult<T = ()> = Result<T, BoxError>;

pub(crate) fn run(length: Duration, seed: u64) -> BoxResult {
    let name = format!("ottla-chaos-{:08x}", rand::random::<u32>());
    let folder = Folder::create(env::temp_dir().join(&name))?;
    println!("seed {seed}; the history is in {}", folder.path.display());
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (history, memory) = runtime.block_on(run_with_faults(&folder, name, length, SeededRng::new(seed)))?;
    let history = History { entries: folder.entries()?, late_starts: KEYS_AT_ONCE, ..history };
    println!("{}", Summary::of(&history));
    let mut is_stable = true;
    for (name, samples) in &memory {
        is_stable &= report_memory(name, samples);
    }
    checker::verify(&history)?;
    if !is_stable && length >= LONG_ENOUGH_FOR_MEMORY {
        return Err("a worker's memory has grown".into());
    }
    println!("every guarantee held");
    Ok(fs::remove_dir_all(&folder.path)?)
}

/// Returns the history without its events, and the memory samples of each worker that was never killed.
async fn run_with_faults(
    folder: &Folder,
    topic: String,
    length: Duration,
    rng: SeededRng,
) -> BoxResult<(History, BTreeMap<String, Vec<u64>>)> {
    let bootstrap = brokers::bootstrap().await?;
    let journal = folder.journal()?;
    let store = SqliteStore::open(folder)?;
    let mut workers = Workers::new(folder.clone(), &bootstrap, &topic, rng.clone())?;
    let inspector = Inspector { client: Client::connect(bootstrap).await?, topic, groups: workers.groups() };
    inspector.create_topics(PARTITIONS, 3).await?;
    workers.start()?;

    let worker_faults = async {
        loop {
            sleep(Duration::from_millis(2000 + rng.below(8000))).await;
            workers.cause_fault().await?;
        }
    };
    let result: BoxResult = tokio::select! {
        outcome = brokers::cause_faults(&inspector, &journal, &rng, Instant::now() + length) => outcome,
        outcome = worker_faults => outcome,
    };
    brokers::restore().await?;
    result?;
    workers.restore()?;
    journal.note(Event::FaultsEnded);

    let drain = async {
        workers.stop_producers().await?;
        inspector.wait_for_groups(&journal).await?;
        workers.stop_members().await
    };
    let mut history = History::default();
    if timeout(DRAIN_LIMIT, drain).await.ok().transpose()?.is_some() {
        journal.note(Event::Drained);
        history = timeout(DRAIN_LIMIT, inspector.read_topics()).await??;
        for member in inspector.groups.iter().filter(|member| member.semantics == Semantics::ExactlyOnceStore)
        {
            history.outputs.insert(member.group.clone(), store.rows().await?);
        }
    }
    Ok((history, workers.memory))
}

/// Prints a worker's memory, and returns whether it is stable.
fn report_memory(name: &str, samples: &[u64]) -> bool {
    let quarter = |number: usize| {
        let mut part = samples[samples.len() * number / 4..samples.len() * (number + 1) / 4].to_vec();
        part.sort_unstable();
        part.get(part.len() / 2).copied()
    };
    let quarters = [0, 1, 2, 3].map(quarter);
    println!("{name}: {:?} KiB resident, by quarter", quarters.map(Option::unwrap_or_default));
    matches!(quarters, [_, Some(early), _, Some(late)] if late <= early + MEMORY_SLACK_KIB)
}
