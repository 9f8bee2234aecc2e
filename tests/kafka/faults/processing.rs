//! Runs in processes that are killed and frozen, while a broker dies.

use std::collections::VecDeque;
use std::path::Path;
use std::{env, fs};

use futures_util::future::try_join_all;
use rustix::process::Signal;
use tokio::sync::Barrier;

use super::load::{KEYS, lost_and_duplicated, send_during_fault};
use super::run_worker::{self, Semantics, Worker, WorkerConfig};
use crate::interop::Java;
use crate::support::*;

const PARTITIONS: u32 = 6;
const WORKERS: u32 = 3;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kills_a_freeze_and_a_dead_broker_cost_a_run_only_what_its_guarantee_allows() -> TestResult {
    if let Ok(config) = env::var(run_worker::VARIABLE) {
        return run_worker::worker_main(&config).await;
    }
    let kafka = Kafka::start_breakable().await?;
    let newest = *kafka.group_modes().await?.last().ok_or("no style")?;
    let cases = [
        (Semantics::Transactions, GroupMode::Cooperative),
        (Semantics::Transactions, newest),
        (Semantics::Sqlite, GroupMode::Range),
        (Semantics::AtLeastOnce, newest),
    ];
    // Side by side, since each spends most of its time waiting for dead members' sessions to end.
    let all_at_work = Barrier::new(cases.len());
    let outcome =
        try_join_all(cases.map(|(semantics, mode)| run_case(&kafka, semantics, mode, &all_at_work))).await;
    kafka.restore_brokers().await?;
    outcome.map(drop)
}

async fn run_case(kafka: &Kafka, semantics: Semantics, mode: GroupMode, all_at_work: &Barrier) -> TestResult {
    // The last two rounds are for the freeze, and for the work after the worker resumes.
    let (kills, total) = if kafka.is_real() { (20, 200_000) } else { (3, 20_000) };
    let bounds = |round: u32| total * round / (kills + 2)..total * (round + 1) / (kills + 2);
    let test_group = TestGroup::new(kafka, PARTITIONS, mode).await?;
    let output = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&test_group.id);
    let config = WorkerConfig::new(&test_group, semantics, output, folder)?;
    let mut workers = VecDeque::from_iter(
        (0..WORKERS).map(|slot| Worker::start(&config, slot)).collect::<TestResult<Vec<_>>>()?,
    );

    for round in 0..kills {
        let kill = async {
            let victim = workers.pop_front().ok_or("no worker")?;
            victim.wait_for_progress().await;
            // So that the kills fall on every step of a commit.
            tokio::time::sleep(millis(u64::from(round * 67 % 400))).await;
            if round == 1 && all_at_work.wait().await.is_leader() {
                kafka.kill_broker(kafka.leader(&test_group.topic, 0).await?).await?;
            }
            workers.push_back(Worker::start(&config, victim.kill().await?)?);
            Ok(())
        };
        send_during_fault(&producer, &test_group.topic, PARTITIONS, bounds(round), kill).await?;
    }
    send_during_fault(
        &producer,
        &test_group.topic,
        PARTITIONS,
        bounds(kills),
        workers[0].freeze_in_handler(),
    )
    .await?;
    // The others can commit the frozen one's partitions only once its session has run out.
    committed_up_to(&test_group, bounds(kills).end).await?;
    let resume = async {
        workers[0].signal(Signal::CONT)?;
        // The first progress comes from the handler that was frozen. The second shows that the worker has
        // rejoined.
        workers[0].wait_for_progress().await;
        tokio::time::sleep(millis(2000)).await;
        workers[0].wait_for_progress().await;
        Ok(())
    };
    send_during_fault(&producer, &test_group.topic, PARTITIONS, bounds(kills + 1), resume).await?;
    producer.close().await?;
    committed_up_to(&test_group, total).await?;
    for worker in workers {
        worker.stop().await?;
    }

    let calls = config.calls()?;
    let (lost, duplicated) = lost_and_duplicated(calls.iter().copied(), total);
    println!("{semantics:?}, {mode:?}: {kills} kills repeated {duplicated} calls of the handler, of {total}");
    assert!(
        lost == 0 && duplicated > 0,
        "{semantics:?}, {mode:?}: the handlers missed {lost} and repeated {duplicated}"
    );
    assert_ordered_modulo(&calls, KEYS);
    for numbers in outputs(kafka, &config, total).await? {
        assert_ordered_modulo(&numbers, PARTITIONS);
        assert_eq!(
            lost_and_duplicated(numbers, total),
            (0, 0),
            "(lost, repeated) for {semantics:?}, {mode:?}"
        );
    }
    Ok(fs::remove_dir_all(&config.folder)?)
}

async fn committed_up_to(test_group: &TestGroup<'_>, total: u32) -> TestResult {
    let observer = test_group
        .kafka
        .client
        .consumer(&test_group.id)
        .assign([(&test_group.topic, 0)])
        .commit_manually()
        .await?;
    let control = observer.control();
    control.pause((&test_group.topic, 0))?;
    let mut committed = 0;
    while committed < i64::from(total) {
        let before = committed;
        eventually(&format!("the group has committed more than {before} of {total}"), async || {
            let commits = try_join_all(
                (0..PARTITIONS).map(|partition| control.committed((&test_group.topic, partition))),
            );
            committed = commits.await.map_or(before, |commits| commits.into_iter().flatten().sum());
            committed > before
        })
        .await;
    }
    Ok(())
}

/// The output, as each reader of it sees it.
async fn outputs(kafka: &Kafka, config: &WorkerConfig, total: u32) -> TestResult<Vec<Vec<u32>>> {
    match config.semantics {
        Semantics::AtLeastOnce => Ok(Vec::new()),
        Semantics::Sqlite => Ok(vec![config.stored_numbers().await?]),
        Semantics::Transactions => {
            let mut seen = vec![committed_numbers(kafka, &config.output, total).await];
            if kafka.is_real() {
                let java = Java::start(kafka).await?;
                let handled_records =
                    java.handled_records(&format!("read-committed {}", config.output)).await?;
                seen.push(handled_records.iter().map(|record| record.number).collect());
            }
            Ok(seen)
        }
    }
}
