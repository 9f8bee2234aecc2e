//! One seed decides a whole run.

use std::collections::BTreeSet;

use ottla::partitioner::Random;
use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{Compression, ErrorCode, NewTopic};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

const RECORDS: u32 = 400;

fn cause_fault(cluster: &TestCluster, rng: &mut SmallRng) -> ottla::Result<()> {
    let apis = [
        ApiKey::Produce,
        ApiKey::Fetch,
        ApiKey::Metadata,
        ApiKey::OffsetCommit,
        ApiKey::JoinGroup,
        ApiKey::SyncGroup,
        ApiKey::Heartbeat,
        ApiKey::ConsumerGroupHeartbeat,
    ];
    let api = apis[rng.random_range(0..apis.len())];
    let broker = rng.random_range(1..=3);
    for id in 1..=3 {
        cluster.start_broker(id)?;
    }
    match rng.random_range(0..7) {
        0 => cluster.stop_broker(broker)?,
        1 => cluster.move_leader(("t", rng.random_range(0..4)), broker)?,
        2 => cluster.move_coordinator("g", broker)?,
        3 => cluster.inject(Fault::drop_response(api)),
        4 => cluster.inject(Fault::drop_request(api)),
        5 => cluster.inject(Fault::delay(api, millis(rng.random_range(0..500)))),
        _ => cluster.inject(Fault::error(ApiKey::Produce, ErrorCode::REQUEST_TIMED_OUT)),
    }
    Ok(())
}

/// Produces and consumes under faults while members come and go. Returns all that was seen, with its time.
async fn run(seed: u64) -> TestResult<Vec<String>> {
    let cluster = TestCluster::builder().in_memory(seed).await?;
    let history = Recorder::new();
    let numbers = Recorder::new();
    let start = Instant::now();
    let note = |what: String| history.push(format!("{:?} {what}", start.elapsed()));
    let events = history.clone();
    let client = cluster.client().on_event(move |event| events.push(event.to_string())).await?;
    client.admin().create_topic(NewTopic::new("t").partitions(4)).await?;

    let produce = async {
        let builder = client.producer().partitioner(Random::seeded(seed)).compression(Compression::Lz4);
        let producer = builder.await?;
        let mut rng = SmallRng::seed_from_u64(seed);
        for number in 0..RECORDS {
            producer.send(numbered("t", number)).await?;
            if number % 8 == 0 {
                cause_fault(&cluster, &mut rng)?;
                sleep(millis(200)).await;
            }
        }
        for id in 1..=3 {
            cluster.start_broker(id)?;
        }
        producer.close().await
    };
    let is_done = || BTreeSet::from_iter(numbers.entries()).len() == RECORDS as usize;
    let consume = async |name: &str, lifetime| {
        while !is_done() {
            let mode = GroupMode::ALL[seed as usize % GroupMode::ALL.len()];
            let mut consumer = mode.apply(client.consumer("g").subscribe(["t"])).await?;
            let started = Instant::now();
            while let Ok(message) =
                timeout(millis(lifetime).saturating_sub(started.elapsed()), consumer.recv()).await
            {
                let message = message?.expect("a message");
                note(format!("{name} {:?}", *message));
                numbers.push(number_of(message.value()));
                message.ack();
            }
            note(format!("{name} closes: {:?}", consumer.close().await));
        }
        ottla::Result::<()>::Ok(())
    };
    wait_for("the run", async { tokio::try_join!(biased; produce, consume("a", 1700), consume("b", 6100)) })
        .await?;

    let stored = read_to_end(&client, "t").await?;
    assert_eq!(stored.len(), RECORDS as usize, "seed {seed}");
    let is_in_order = |pair: &[ottla::Message]| {
        pair[0].partition() != pair[1].partition() || number_of(pair[0].value()) < number_of(pair[1].value())
    };
    assert!(stored.windows(2).all(is_in_order), "seed {seed}");
    note(format!(
        "{:?}",
        [ApiKey::Produce, ApiKey::Fetch, ApiKey::Metadata].map(|api| cluster.request_count(api))
    ));
    Ok(history.entries())
}

fn history_of(seed: u64) -> TestResult<Vec<String>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(run(seed)).map_err(|error| format!("seed {seed}: {error}").into())
}

#[test]
fn a_run_with_faults_repeats_exactly_from_its_seed() -> TestResult {
    let mut histories = BTreeSet::new();
    for seed in 0..12 {
        let history = history_of(seed)?;
        assert_eq!(history, history_of(seed)?, "seed {seed}");
        assert!(histories.insert(history), "seed {seed} repeats another");
    }
    Ok(())
}
