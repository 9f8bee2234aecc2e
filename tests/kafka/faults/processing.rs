//! Runs in processes that are killed and frozen, while a broker dies.

use std::collections::VecDeque;
use std::path::Path;
use std::{env, fs};

use futures_util::future::try_join_all;
use rustix::process::Signal;
use tokio::sync::Barrier;

use super::load::{KEYS, lost_and_repeated, strike_during};
use super::run_worker::{self, Form, Orders, Worker};
use crate::interop::Java;
use crate::support::*;

const PARTITIONS: u32 = 6;
const WORKERS: u32 = 3;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kills_a_freeze_and_a_dead_broker_cost_a_run_only_what_its_guarantee_allows() -> Outcome {
    if let Ok(orders) = env::var(run_worker::VARIABLE) {
        return run_worker::live(&orders).await;
    }
    let kafka = Kafka::start_breakable().await?;
    let newest = *kafka.styles().await?.last().ok_or("no style")?;
    let cases = [
        (Form::Transactions, Style::Cooperative),
        (Form::Transactions, newest),
        (Form::Sqlite, Style::Range),
        (Form::AtLeastOnce, newest),
    ];
    // Side by side, since each spends most of its time waiting for dead members' sessions to end.
    let all_at_work = Barrier::new(cases.len());
    let outcome = try_join_all(cases.map(|(form, style)| suffer(&kafka, form, style, &all_at_work))).await;
    kafka.heal().await?;
    outcome.map(drop)
}

async fn suffer(kafka: &Kafka, form: Form, style: Style, all_at_work: &Barrier) -> Outcome {
    // The last two rounds hold the freeze, and the work after the thaw.
    let (kills, total) = if kafka.is_real() { (20, 200_000) } else { (3, 20_000) };
    let bounds = |round: u32| total * round / (kills + 2)..total * (round + 1) / (kills + 2);
    let (team, output) = (Team::new(kafka, PARTITIONS, style).await?, kafka.topic(1).await?);
    let (producer, folder) =
        (kafka.client.producer().await?, Path::new(env!("CARGO_TARGET_TMPDIR")).join(&team.group));
    let orders = Orders::new(&team, form, output, folder)?;
    let mut workers = VecDeque::from_iter(
        (0..WORKERS).map(|place| Worker::start(&orders, place)).collect::<Outcome<Vec<_>>>()?,
    );

    for round in 0..kills {
        let kill = async {
            let victim = workers.pop_front().ok_or("no worker")?;
            victim.is_seen_at_work().await;
            // So that the kills fall on every step of a commit.
            tokio::time::sleep(millis(u64::from(round * 67 % 400))).await;
            if round == 1 && all_at_work.wait().await.is_leader() {
                kafka.kill_broker(kafka.leader(&team.topic, 0).await?).await?;
            }
            workers.push_back(Worker::start(&orders, victim.kill().await?)?);
            Ok(())
        };
        strike_during(&producer, &team.topic, PARTITIONS, bounds(round), kill).await?;
    }
    strike_during(&producer, &team.topic, PARTITIONS, bounds(kills), workers[0].freeze_in_handler()).await?;
    // The others can commit the frozen one's partitions only once its session has run out.
    committed_up_to(&team, bounds(kills).end).await?;
    let thaw = async {
        workers[0].signal(Signal::CONT)?;
        // Its first sign of life is the handler that was frozen. The second shows that it has joined again.
        workers[0].is_seen_at_work().await;
        tokio::time::sleep(millis(2000)).await;
        workers[0].is_seen_at_work().await;
        Ok(())
    };
    strike_during(&producer, &team.topic, PARTITIONS, bounds(kills + 1), thaw).await?;
    producer.close().await?;
    committed_up_to(&team, total).await?;
    for worker in workers {
        worker.dismiss().await?;
    }

    let calls = orders.calls()?;
    let (lost, repeated) = lost_and_repeated(calls.iter().copied(), total);
    println!("{form:?}, {style:?}: {kills} kills repeated {repeated} calls of the handler, of {total}");
    assert!(
        lost == 0 && repeated > 0,
        "{form:?}, {style:?}: the handlers missed {lost} and repeated {repeated}"
    );
    assert_lanes_in_order(&calls, KEYS);
    for numbers in outputs(kafka, &orders, total).await? {
        assert_lanes_in_order(&numbers, PARTITIONS);
        assert_eq!(lost_and_repeated(numbers, total), (0, 0), "(lost, repeated) for {form:?}, {style:?}");
    }
    Ok(fs::remove_dir_all(&orders.folder)?)
}

async fn committed_up_to(team: &Team<'_>, total: u32) -> Outcome {
    let observer =
        team.kafka.client.consumer(&team.group).assign([(&team.topic, 0)]).commit_manually().await?;
    let control = observer.control();
    control.pause((&team.topic, 0))?;
    let mut committed = 0;
    while committed < i64::from(total) {
        let before = committed;
        eventually(&format!("the group has committed more than {before} of {total}"), async || {
            let commits =
                try_join_all((0..PARTITIONS).map(|partition| control.committed((&team.topic, partition))));
            committed = commits.await.map_or(before, |commits| commits.into_iter().flatten().sum());
            committed > before
        })
        .await;
    }
    Ok(())
}

/// The output, as each reader of it sees it.
async fn outputs(kafka: &Kafka, orders: &Orders, total: u32) -> Outcome<Vec<Vec<u32>>> {
    match orders.form {
        Form::AtLeastOnce => Ok(Vec::new()),
        Form::Sqlite => Ok(vec![orders.stored_numbers().await?]),
        Form::Transactions => {
            let mut seen = vec![committed_numbers(kafka, &orders.output, total).await];
            if kafka.is_real() {
                let java = Java::start(kafka).await?;
                let handlings = java.handlings(&format!("read-committed {}", orders.output)).await?;
                seen.push(handlings.iter().map(|handling| handling.number).collect());
            }
            Ok(seen)
        }
    }
}
