use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use futures_util::future::try_join_all;
use ottla::{Client, ConsumerBuilder, Guarantee};
use tokio::process::{Child, Command};

use super::load::{lost_and_duplicated, send_during_fault};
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
async fn cases(kafka: &Kafka) -> TestResult<Vec<(GroupMode, Guarantee)>> {
    let group_modes = kafka.group_modes().await?.into_iter().filter(|mode| *mode != GroupMode::RoundRobin);
    Ok(group_modes.flat_map(|mode| GUARANTEES.map(|guarantee| (mode, guarantee))).collect())
}

fn tuned(settings: ConsumerBuilder, guarantee: Guarantee) -> ConsumerBuilder {
    let settings = settings.guarantee(guarantee).commit_interval(millis(500));
    if guarantee == Guarantee::AtMostOnce { settings.max_loss(MAX_LOSS) } else { settings }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn clean_joins_and_leaves_lose_nothing_and_duplicate_nothing() -> TestResult {
    // It needs the machine to itself, or members miss their heartbeats.
    let kafka = Kafka::start_breakable().await?;
    let (rounds, per_round) = scale(&kafka);
    for (mode, guarantee) in cases(&kafka).await? {
        let test_group = TestGroup::new(&kafka, PARTITIONS, mode).await?;
        let producer = kafka.client.producer().await?;
        let join = || test_group.join_with(move |settings| tuned(settings, guarantee));
        let mut members = VecDeque::from([join().await?, join().await?]);
        let mut handled = Vec::new();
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
            handled
                .extend(send_during_fault(&producer, &test_group.topic, PARTITIONS, numbers, replace).await?);
        }
        producer.close().await?;
        let count = || handled.len() + members.iter().map(|member| member.handled.len()).sum::<usize>();
        eventually("all is read", async || count() >= (rounds * per_round) as usize).await;
        for member in members {
            handled.extend(member.close().await?);
        }
        let counts = lost_and_duplicated(handled.iter().map(|one| one.number), rounds * per_round);
        assert_eq!(counts, (0, 0), "(lost, repeated) for {mode:?}, {guarantee:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sigkill_costs_only_what_the_guarantee_allows() -> TestResult {
    if let Ok(settings) = env::var(WORKER_VARIABLE) {
        return work(&settings).await;
    }
    let kafka = Kafka::start_breakable().await?;
    // Side by side, since each spends most of its time waiting for dead members' sessions to end.
    try_join_all(
        cases(&kafka).await?.into_iter().map(|(mode, guarantee)| kill_workers(&kafka, mode, guarantee)),
    )
    .await?;
    Ok(())
}

async fn kill_workers(kafka: &Kafka, mode: GroupMode, guarantee: Guarantee) -> TestResult {
    let (rounds, per_round) = scale(kafka);
    let test_group = TestGroup::new(kafka, PARTITIONS, mode).await?;
    let producer = kafka.client.producer().await?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&test_group.id);
    fs::create_dir_all(&folder)?;
    let start = |id: u32| Worker::start(&test_group, guarantee, folder.join(id.to_string()));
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
        send_during_fault(
            &producer,
            &test_group.topic,
            PARTITIONS,
            round * per_round..(round + 1) * per_round,
            kill,
        )
        .await?;
    }
    producer.close().await?;

    let total = rounds * per_round;
    let observer =
        kafka.client.consumer(&test_group.id).assign([(kafka.topic(1).await?, 0)]).await?.control();
    eventually("the group has committed it all", async || {
        let commits =
            try_join_all((0..PARTITIONS).map(|partition| observer.committed((&test_group.topic, partition))))
                .await;
        commits.is_ok_and(|commits| commits.into_iter().flatten().sum::<i64>() == i64::from(total))
    })
    .await;
    for worker in &mut workers {
        drop(worker.process.stdin.take());
        assert!(wait_for("a worker to close", worker.process.wait()).await?.success());
    }
    let mut numbers = Vec::new();
    for file in fs::read_dir(&folder)? {
        numbers.extend(fs::read(file?.path())?.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)));
    }
    fs::remove_dir_all(&folder)?;

    let (lost, duplicated) = lost_and_duplicated(numbers, total);
    println!("{mode:?}, {guarantee:?}: {rounds} kills lost {lost} and repeated {duplicated} of {total}");
    if guarantee == Guarantee::AtLeastOnce {
        assert!(lost == 0 && duplicated > 0, "{mode:?} lost {lost} and repeated {duplicated}");
    } else {
        assert!(
            duplicated == 0 && lost <= rounds as usize * MAX_LOSS,
            "{mode:?} lost {lost} and repeated {duplicated}"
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
    fn start(test_group: &TestGroup<'_>, guarantee: Guarantee, output: PathBuf) -> TestResult<Self> {
        let TestGroup { kafka, topic, id: group, mode } = test_group;
        let process = Command::new(env::current_exe()?)
            .args(["--exact", "faults::members::sigkill_costs_only_what_the_guarantee_allows", "--nocapture"])
            .env(
                WORKER_VARIABLE,
                format!("{} {topic} {group} {mode:?} {guarantee:?} {}", kafka.bootstrap, output.display()),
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

/// The main function of a worker. It closes cleanly when its standard input ends.
async fn work(settings: &str) -> TestResult {
    let [bootstrap, topic, group, mode, guarantee, output] = Vec::from_iter(settings.splitn(6, ' '))[..]
    else {
        return Err("malformed settings".into());
    };
    let mode =
        GroupMode::ALL.into_iter().find(|known| format!("{known:?}") == mode).ok_or("unknown style")?;
    let guarantee =
        GUARANTEES.into_iter().find(|known| format!("{known:?}") == guarantee).ok_or("unknown guarantee")?;
    let client = Client::connect(bootstrap).await?;
    let mut consumer = tuned(mode.apply(client.consumer(group).subscribe([topic])), guarantee).await?;
    let mut output = fs::File::create(output)?;
    let mut stdin_closed = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin()));
    loop {
        let batch = tokio::select! {
            batch = consumer.recv_batch(200) => batch?.ok_or("the consumer has ended")?,
            _ = &mut stdin_closed => return Ok(consumer.close().await?),
        };
        output.write_all(&Vec::from_iter(
            batch.iter().flat_map(|message| number_of(message.value()).to_le_bytes()),
        ))?;
        batch.ack();
    }
}
