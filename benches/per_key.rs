//! Compares `run(..).per_key(256)` with 256 bare tasks, when each call sleeps for 10 ms.

#[allow(dead_code, reason = "this bench measures no memory")]
mod support;

use std::env;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ottla::{Client, NewTopic, Record};
use support::{Result, unique};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const USAGE: &str = "usage: KAFKA_BOOTSTRAP=HOST:PORT per_key all";

const PARTITIONS: u32 = 6;
const KEYS: usize = 10_000;
const LIMIT: usize = 256;
const RECORDS: usize = 400 * LIMIT;
const CALL_TIME: Duration = Duration::from_millis(10);
const ROUNDS: usize = 5;
const TARGET: f64 = 0.85;
const DEADLINE: Duration = Duration::from_secs(300);

fn main() -> ExitCode {
    support::main(USAGE, &["all"], |_| {
        let bootstrap = env::var("KAFKA_BOOTSTRAP")
            .map_err(|_| "this bench needs a real cluster; set KAFKA_BOOTSTRAP to its HOST:PORT")?;
        tokio::runtime::Runtime::new()?.block_on(async {
            let client = Client::connect(bootstrap).await?;
            let topic = unique("per-key");
            client.admin().create_topic(NewTopic::new(&topic).partitions(PARTITIONS)).await?;
            let outcome = timeout(DEADLINE, compare(&client, &topic)).await;
            client.admin().delete_topic(&topic).await?;
            outcome?
        })
    })
}

async fn compare(client: &Client, topic: &str) -> Result {
    let producer = client.producer().await?;
    for _ in 0..RECORDS {
        let key = (rand::random::<u64>() % KEYS as u64).to_string();
        producer.send(Record::new(topic).with_key(key).with_value(&[b'x'; 100])).await?;
    }
    producer.close().await?;
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let bare = bare_rate().await;
        let ours = run_rate(client, topic).await?;
        println!("bare tasks {bare:.0}/s, per_key {ours:.0}/s, ratio {:.3}", ours / bare);
        ratios.push(ours / bare);
    }
    ratios.sort_by(f64::total_cmp);
    let median = ratios[ROUNDS / 2];
    println!("median ratio {median:.3}");
    if median >= TARGET { Ok(()) } else { Err(format!("that is below {TARGET}").into()) }
}

async fn bare_rate() -> f64 {
    let started = Instant::now();
    let task = |_| async {
        for _ in 0..RECORDS / LIMIT {
            sleep(CALL_TIME).await;
        }
    };
    JoinSet::from_iter((0..LIMIT).map(task)).join_all().await;
    RECORDS as f64 / started.elapsed().as_secs_f64()
}

/// From the first call of the handler to the end of the run, with its last commit.
async fn run_rate(client: &Client, topic: &str) -> Result<f64> {
    let seen = Arc::new((OnceLock::new(), AtomicUsize::new(0)));
    let consumer = client.consumer(unique("group")).subscribe([topic]).until_end().await?;
    let shared = seen.clone();
    let run = consumer.run(async move |_| {
        shared.0.get_or_init(Instant::now);
        sleep(CALL_TIME).await;
        shared.1.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    run.per_key(LIMIT).await?;
    match (seen.0.get(), seen.1.load(Ordering::Relaxed)) {
        (Some(started), RECORDS) => Ok(RECORDS as f64 / started.elapsed().as_secs_f64()),
        (_, handled) => Err(format!("{handled} of {RECORDS} records were handled").into()),
    }
}
