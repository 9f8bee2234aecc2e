//! The same programs as processes, on three real brokers that are killed, frozen and restarted.

mod brokers;
mod cast;
mod store;
mod worker;

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, fs};

use ottla::{BoxError, Client};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep, timeout};

use self::cast::Cast;
use self::store::SqliteStore;
use self::worker::Folder;
pub(crate) use self::worker::work;
use crate::chance::Chance;
use crate::checker::{self, DRAIN_LIMIT};
use crate::history::{Fact, History, Promise};
use crate::tally::Tally;
use crate::workload::KEYS_AT_ONCE;
use crate::workload::survey::Survey;

const PARTITIONS: u32 = 4;
/// Memory is level if it ends no further above its second quarter than this, in KiB.
const MEMORY_SLACK: u64 = 1536;
/// In a shorter run the first long outage, which fills every buffer, can fall in the last quarter.
const LONG_ENOUGH_FOR_MEMORY: Duration = Duration::from_secs(600);

type Outcome<T = ()> = Result<T, BoxError>;

pub(crate) fn run(length: Duration, seed: u64) -> Outcome {
    let name = format!("ottla-chaos-{:08x}", rand::random::<u32>());
    let folder = Folder::create(env::temp_dir().join(&name))?;
    println!("seed {seed}; the history is in {}", folder.path.display());
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (history, memory) = runtime.block_on(suffer(&folder, name, length, Chance::new(seed)))?;
    let history = History { entries: folder.entries()?, late_starts: KEYS_AT_ONCE, ..history };
    println!("{}", Tally::of(&history));
    let is_level = memory.iter().map(|(name, samples)| report_memory(name, samples)).fold(true, |a, b| a & b);
    checker::conclude(&history)?;
    if !is_level && length >= LONG_ENOUGH_FOR_MEMORY {
        return Err("a worker's memory has grown".into());
    }
    println!("every promise held");
    Ok(fs::remove_dir_all(&folder.path)?)
}

/// Gives a history without its entries, and the memory of each worker that was never killed.
async fn suffer(
    folder: &Folder,
    topic: String,
    length: Duration,
    chance: Chance,
) -> Outcome<(History, BTreeMap<String, Vec<u64>>)> {
    let (bootstrap, journal) = (brokers::bootstrap().await?, folder.journal()?);
    let store = SqliteStore::open(folder)?;
    let mut cast = Cast::new(folder.clone(), &bootstrap, &topic, chance.clone())?;
    let survey = Survey { client: Client::connect(bootstrap).await?, topic, groups: cast.groups() };
    survey.create_topics(PARTITIONS, 3).await?;
    cast.start()?;

    let harass_workers = async {
        loop {
            sleep(Duration::from_millis(2000 + chance.below(8000))).await;
            cast.strike().await?;
        }
    };
    let harassed: Outcome = tokio::select! {
        outcome = brokers::harass(&survey, &journal, &chance, Instant::now() + length) => outcome,
        outcome = harass_workers => outcome,
    };
    brokers::heal().await?;
    harassed?;
    cast.heal()?;
    journal.note(Fact::Healed);

    let drain = async {
        cast.dismiss_senders().await?;
        survey.wait_for_groups(&journal).await?;
        cast.dismiss_members().await
    };
    let mut history = History::default();
    if timeout(DRAIN_LIMIT, drain).await.ok().transpose()?.is_some() {
        journal.note(Fact::Drained);
        history = timeout(DRAIN_LIMIT, survey.read_topics()).await??;
        for member in survey.groups.iter().filter(|member| member.promise == Promise::OnceToStore) {
            history.outputs.insert(member.group.clone(), store.rows().await?);
        }
    }
    Ok((history, cast.memory))
}

/// Says whether it is level.
fn report_memory(name: &str, samples: &[u64]) -> bool {
    let quarter = |number: usize| {
        let mut part = samples[samples.len() * number / 4..samples.len() * (number + 1) / 4].to_vec();
        part.sort_unstable();
        part.get(part.len() / 2).copied()
    };
    let quarters = [0, 1, 2, 3].map(quarter);
    println!("{name}: {:?} KiB resident, by quarter", quarters.map(Option::unwrap_or_default));
    matches!(quarters, [_, Some(early), _, Some(late)] if late <= early + MEMORY_SLACK)
}
