use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use futures_util::future::try_join_all;
use ottla::{Client, ConsumerBuilder, Guarantee};
use tokio::process::{Child, Command};

use super::load::{lost_and_repeated, strike_during};
use crate::support::*;

const PARTITIONS: u32 = 6;
const MAX_LOSS: usize = 1000;
const GUARANTEES: [Guarantee; 2] = [Guarantee::AtLeastOnce, Guarantee::AtMostOnce];
/// Makes this program a worker. It holds the worker's settings.
const WORKER_VARIABLE: &str = "OTTLA_TEST_WORKER";

/// How many members come and go, and how many records flow for each.
fn scale(kafka: &Kafka) -> (u32, u32) {
    if kafka.is_real() { (20, 50_000) } else { (4, 25_000) }
}

/// Each protocol with each guarantee. Round-robin is eager like range, and adds nothing here.
async fn cases(kafka: &Kafka) -> Outcome<Vec<(Style, Guarantee)>> {
    let styles = kafka.styles().await?.into_iter().filter(|style| *style != Style::RoundRobin);
    Ok(styles.flat_map(|style| GUARANTEES.map(|guarantee| (style, guarantee))).collect())
}

fn tuned(settings: ConsumerBuilder, guarantee: Guarantee) -> ConsumerBuilder {
    let settings = settings.guarantee(guarantee).commit_interval(millis(500));
    if guarantee == Guarantee::AtMostOnce { settings.max_loss(MAX_LOSS) } else { settings }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn clean_joins_and_leaves_lose_nothing_and_repeat_nothing() -> Outcome {
    // It needs the machine to itself, or members miss their heartbeats.
    let kafka = Kafka::start_breakable().await?;
    let (rounds, per_round) = scale(&kafka);
    for (style, guarantee) in cases(&kafka).await? {
        let (team, producer) = (Team::new(&kafka, PARTITIONS, style).await?, kafka.client.producer().await?);
        let join = || team.join_with(move |settings| tuned(settings, guarantee));
        let (mut members, mut handled) = (VecDeque::from([join().await?, join().await?]), Vec::new());
        for round in 0..rounds {
            let replace = async {
                let newcomer = join().await?;
                // In every other round, the leave falls into the newcomer's rebalance.
                if round % 2 == 0 {
                    eventually("the newcomer reads", async || newcomer.handled.len() > 0).await;
                }
                members.push_back(newcomer);
                members.pop_front().ok_or("no member")?.close().await
            };
            let numbers = round * per_round..(round + 1) * per_round;
            handled.extend(strike_during(&producer, &team.topic, PARTITIONS, numbers, replace).await?);
        }
        producer.close().await?;
        let count = || handled.len() + members.iter().map(|member| member.handled.len()).sum::<usize>();
        eventually("all is read", async || count() >= (rounds * per_round) as usize).await;
        for member in members {
            handled.extend(member.close().await?);
        }
        let counts = lost_and_repeated(handled.iter().map(|one| one.number), rounds * per_round);
        assert_eq!(counts, (0, 0), "(lost, repeated) for {style:?}, {guarantee:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sigkill_costs_only_what_the_guarantee_allows() -> Outcome {
    if let Ok(settings) = env::var(WORKER_VARIABLE) {
        return work(&settings).await;
    }
    let kafka = Kafka::start_breakable().await?;
    // Side by side, since each spends most of its time waiting for dead members' sessions to end.
    try_join_all(
        cases(&kafka).await?.into_iter().map(|(style, guarantee)| kill_workers(&kafka, style, guarantee)),
    )
    .await?;
    Ok(())
}

async fn kill_workers(kafka: &Kafka, style: Style, guarantee: Guarantee) -> Outcome {
    let (rounds, per_round) = scale(kafka);
    let (team, producer) = (Team::new(kafka, PARTITIONS, style).await?, kafka.client.producer().await?);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&team.group);
    fs::create_dir_all(&folder)?;
    let start = |id: u32| Worker::start(&team, guarantee, folder.join(id.to_string()));
    let mut workers = VecDeque::from([start(0)?, start(1)?]);
    for round in 0..rounds {
        let kill = async {
            let mut victim = workers.pop_front().ok_or("no worker")?;
            let before = victim.bytes_written();
            eventually("the victim is at work", async || victim.bytes_written() > before).await;
            victim.process.kill().await?;
            workers.push_back(start(round + 2)?);
            Ok(())
        };
        strike_during(&producer, &team.topic, PARTITIONS, round * per_round..(round + 1) * per_round, kill)
            .await?;
    }
    producer.close().await?;

    let total = rounds * per_round;
    let observer = kafka.client.consumer(&team.group).assign([(kafka.topic(1).await?, 0)]).await?.control();
    eventually("the group has committed it all", async || {
        let commits =
            try_join_all((0..PARTITIONS).map(|partition| observer.committed((&team.topic, partition)))).await;
        commits.is_ok_and(|commits| commits.into_iter().flatten().sum::<i64>() == i64::from(total))
    })
    .await;
    for worker in &mut workers {
        drop(worker.process.stdin.take());
        assert!(soon("a worker to close", worker.process.wait()).await?.success());
    }
    let mut numbers = Vec::new();
    for file in fs::read_dir(&folder)? {
        numbers.extend(fs::read(file?.path())?.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)));
    }
    fs::remove_dir_all(&folder)?;

    let (lost, repeated) = lost_and_repeated(numbers, total);
    println!("{style:?}, {guarantee:?}: {rounds} kills lost {lost} and repeated {repeated} of {total}");
    if guarantee == Guarantee::AtLeastOnce {
        assert!(lost == 0 && repeated > 0, "{style:?} lost {lost} and repeated {repeated}");
    } else {
        assert!(
            repeated == 0 && lost <= rounds as usize * MAX_LOSS,
            "{style:?} lost {lost} and repeated {repeated}"
        );
    }
    Ok(())
}

/// A member in a process of its own, which writes each number that it handles to a file.
struct Worker {
    process: Child,
    output: PathBuf,
}

impl Worker {
    fn start(team: &Team<'_>, guarantee: Guarantee, output: PathBuf) -> Outcome<Self> {
        let Team { kafka, topic, group, style } = team;
        let process = Command::new(env::current_exe()?)
            .args(["--exact", "faults::members::sigkill_costs_only_what_the_guarantee_allows", "--nocapture"])
            .env(
                WORKER_VARIABLE,
                format!("{} {topic} {group} {style:?} {guarantee:?} {}", kafka.bootstrap, output.display()),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { process, output })
    }

    fn bytes_written(&self) -> u64 {
        fs::metadata(&self.output).map_or(0, |file| file.len())
    }
}

/// A worker's life. It closes cleanly when its standard input ends.
async fn work(settings: &str) -> Outcome {
    let [bootstrap, topic, group, style, guarantee, output] = Vec::from_iter(settings.splitn(6, ' '))[..]
    else {
        return Err("malformed settings".into());
    };
    let style = Style::ALL.into_iter().find(|known| format!("{known:?}") == style).ok_or("unknown style")?;
    let guarantee =
        GUARANTEES.into_iter().find(|known| format!("{known:?}") == guarantee).ok_or("unknown guarantee")?;
    let client = Client::connect(bootstrap).await?;
    let mut consumer = tuned(style.apply(client.consumer(group).subscribe([topic])), guarantee).await?;
    let mut output = fs::File::create(output)?;
    let mut dismissed = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin()));
    loop {
        let batch = tokio::select! {
            batch = consumer.recv_batch(200) => batch?.ok_or("the consumer has ended")?,
            _ = &mut dismissed => return Ok(consumer.close().await?),
        };
        output.write_all(&Vec::from_iter(
            batch.iter().flat_map(|message| number_of(message.value()).to_le_bytes()),
        ))?;
        batch.ack();
    }
}
