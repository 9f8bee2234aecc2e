//! Produces or consumes on a real cluster with ottla's defaults, and prints one line of figures.

mod support;
mod workload;

use std::cell::Cell;
use std::collections::VecDeque;
use std::env;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ottla::{Client, Compression, Consumer};
use support::{Result, unique};
use tokio::runtime;
use workload::{Meter, Records, checksum};

const USAGE: &str = "\
usage: driver produce BOOTSTRAP TOPIC COUNT VALUE_BYTES none|lz4|zstd
       driver consume BOOTSTRAP TOPIC COUNT
       driver latency BOOTSTRAP TOPIC COUNT
CORPUS names the file of 4 MiB that values are cut from. RUNTIME is current (the default) or multi.
STYLE is batch (the default), or single to await every delivery and to receive and ack one at a time.";

const BATCH_MESSAGES: usize = 2000;
/// The most deliveries that wait to be awaited.
const PENDING_DELIVERIES: usize = 100_000;
const LATENCY_WARM_UP: usize = 1000;
const LATENCY_VALUE_BYTES: usize = 100;
/// How long to wait for a record before giving up.
const PATIENCE: Duration = Duration::from_secs(30);

enum Mode {
    Produce(Records, Compression),
    Consume,
    Latency(Records),
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Batch,
    Single,
}

fn main() -> ExitCode {
    support::main(USAGE, &["produce", "consume", "latency"], run)
}

fn run(words: &[&str]) -> Result {
    let misuse = || format!("cannot make sense of {:?}\n{USAGE}", words.join(" "));
    let [mode, bootstrap, topic, count, rest @ ..] = words else { return Err(misuse().into()) };
    let count = count.parse().ok().filter(|count| *count > 0).ok_or_else(misuse)?;
    let mode = match (*mode, rest) {
        ("produce", [value_bytes, codec]) => {
            let compression = match *codec {
                "none" => Compression::None,
                "lz4" => Compression::Lz4,
                "zstd" => Compression::Zstd,
                _ => return Err(misuse().into()),
            };
            Mode::Produce(Records::load(topic, value_bytes.parse().map_err(|_| misuse())?)?, compression)
        }
        ("consume", []) => Mode::Consume,
        ("latency", []) => Mode::Latency(Records::load(topic, LATENCY_VALUE_BYTES)?),
        _ => return Err(misuse().into()),
    };
    let style = match env::var("STYLE").as_deref() {
        Err(_) | Ok("batch") => Style::Batch,
        Ok("single") => Style::Single,
        Ok(other) => return Err(format!("STYLE is {other:?}, not batch or single").into()),
    };
    let mut builder = match env::var("RUNTIME").as_deref() {
        Err(_) | Ok("current") => runtime::Builder::new_current_thread(),
        Ok("multi") => runtime::Builder::new_multi_thread(),
        Ok(other) => return Err(format!("RUNTIME is {other:?}, not current or multi").into()),
    };
    let figures = builder.worker_threads(2).enable_all().build()?.block_on(async {
        let client = Client::connect(*bootstrap).await?;
        match mode {
            Mode::Produce(records, compression) => {
                produce(&client, &records, compression, count, style).await
            }
            Mode::Consume => consume(&client, topic, count, style).await,
            Mode::Latency(records) => latency(&client, &records, count).await,
        }
    })?;
    println!("{figures}");
    Ok(())
}

async fn produce(
    client: &Client,
    records: &Records,
    compression: Compression,
    count: usize,
    style: Style,
) -> Result<String> {
    let producer = client.producer().compression(compression).await?;
    // One record ahead of the meter, which leaves the first metadata lookup out of it.
    producer.send(records.get(0)).await?.await?;
    let meter = Meter::start();
    let mut pending = VecDeque::new();
    for number in 0..count {
        let delivery = producer.send(records.get(number)).await?;
        if style == Style::Single {
            pending.push_back(delivery);
            if pending.len() == PENDING_DELIVERIES
                && let Some(oldest) = pending.pop_front()
            {
                oldest.await?;
            }
        }
    }
    // It fails unless every record is stored.
    producer.flush().await?;
    for delivery in pending {
        delivery.await?;
    }
    let figures = meter.stop(0)?;
    producer.close().await?;
    Ok(figures)
}

async fn consume(client: &Client, topic: &str, count: usize, style: Style) -> Result<String> {
    let left = Cell::new(count);
    let meter = Meter::start();
    let mut consumer = client.consumer(unique("driver")).subscribe([topic]).await?;
    let sum = tokio::select! {
        sum = read(&mut consumer, &left, style) => sum?,
        () = stall(&left) => return Err(format!("{} records never came", left.get()).into()),
    };
    let figures = meter.stop(sum)?;
    consumer.close().await?;
    Ok(figures)
}

/// Reads until none is left, and returns the checksum.
async fn read(consumer: &mut Consumer, left: &Cell<usize>, style: Style) -> Result<u64> {
    let mut sum = 0;
    while left.get() > 0 {
        if style == Style::Single {
            let message = consumer.recv().await?.ok_or("the consumer ended")?;
            sum += checksum(message.view());
            left.set(left.get() - 1);
            message.ack();
        } else {
            let batch =
                consumer.recv_batch(left.get().min(BATCH_MESSAGES)).await?.ok_or("the consumer ended")?;
            sum += batch.iter().map(checksum).sum::<u64>();
            left.set(left.get() - batch.len());
            batch.ack();
        }
    }
    Ok(sum)
}

/// Returns once `left` stands still. A timeout on each `recv` would add to what is measured.
async fn stall(left: &Cell<usize>) {
    let mut before = None;
    while before.replace(left.get()) != Some(left.get()) {
        tokio::time::sleep(PATIENCE).await;
    }
}

async fn latency(client: &Client, records: &Records, count: usize) -> Result<String> {
    let producer = client.producer().await?;
    for number in 0..LATENCY_WARM_UP {
        producer.send(records.get(number)).await?.await?;
    }
    let mut times = Vec::with_capacity(count);
    let meter = Meter::start();
    for number in 0..count {
        let start = Instant::now();
        producer.send(records.get(number)).await?.await?;
        times.push(start.elapsed());
    }
    let figures = meter.stop(0)?;
    producer.close().await?;
    times.sort_unstable();
    let [p50, p99] = [50, 99].map(|percent| times[count * percent / 100].as_micros());
    Ok(format!("{figures} p50_us={p50} p99_us={p99}"))
}
