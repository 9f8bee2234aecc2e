//! The modes that only produce.

use std::collections::VecDeque;

use ottla::partitioner::{Partitioner, Partitions, Placement};
use ottla::{Client, Compression, Producer, Record};
use peers::{Args, Meter, Records, Result};
use tokio::task::JoinSet;

use crate::Style;

/// The most deliveries that wait to be awaited, as for rdkafka.
const PENDING_DELIVERIES: usize = 100_000;
const TASKS: usize = 64;
const RECORDS_PER_CALL: usize = 1000;

/// The default's formula, as a user would write it.
struct ByMurmur2;

impl Partitioner for ByMurmur2 {
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        let Some(key) = record.key() else { return Placement::Any };
        Placement::Partition(peers::murmur2(key) % partitions.count())
    }
}

#[inline]
pub fn record<'a>(args: &'a Args, (key, value): (&'a [u8], &'a [u8])) -> Record<'a> {
    Record::new(&args.topic).with_key(key).with_value(value)
}

#[inline]
fn record_with_headers<'a>(args: &'a Args, (key, value): (&'a [u8], &'a [u8])) -> Record<'a> {
    let mut record = record(args, (key, value));
    for (name, value) in peers::headers(value) {
        record.add_header(name, value);
    }
    record
}

pub async fn produce(client: &Client, args: &'static Args, style: Style) -> Result {
    let records = Records::load(args)?;
    let builder = client.producer().compression(match args.codec.as_str() {
        "lz4" => Compression::Lz4,
        "zstd" => Compression::Zstd,
        _ => Compression::None,
    });
    let producer = if style == Style::Custom { builder.partitioner(ByMurmur2) } else { builder }.await?;
    let first = if args.has_headers { record_with_headers } else { record };
    producer.send(first(args, records.slices(0))).await?.await?;
    let meter = Meter::start();
    match style {
        Style::Single => send_and_await(&producer, args, records).await?,
        Style::Tasks => send_from_tasks(&producer, args, records).await?,
        Style::Many => send_all(&producer, args, records).await?,
        _ if args.has_headers => send_with_headers(&producer, args, records).await?,
        _ => send(&producer, args, records, 0..args.count).await?,
    }
    // It fails unless every record is stored.
    producer.flush().await?;
    meter.finish()?;
    Ok(producer.close().await?)
}

async fn send(
    producer: &Producer,
    args: &Args,
    records: Records,
    numbers: std::ops::Range<usize>,
) -> ottla::Result<()> {
    for i in numbers {
        producer.send(record(args, records.slices(i))).await?;
    }
    Ok(())
}

async fn send_all(producer: &Producer, args: &Args, records: Records) -> Result {
    let mut many = Vec::new();
    for first in (0..args.count).step_by(RECORDS_PER_CALL) {
        many.clear();
        many.extend(
            (first..args.count.min(first + RECORDS_PER_CALL)).map(|i| record(args, records.slices(i))),
        );
        producer.send_all(&many).await?;
    }
    Ok(())
}

async fn send_with_headers(producer: &Producer, args: &Args, records: Records) -> Result {
    for i in 0..args.count {
        producer.send(record_with_headers(args, records.slices(i))).await?;
    }
    Ok(())
}

async fn send_and_await(producer: &Producer, args: &Args, records: Records) -> Result {
    let mut pending = VecDeque::with_capacity(PENDING_DELIVERIES);
    for i in 0..args.count {
        pending.push_back(producer.send(record(args, records.slices(i))).await?);
        if pending.len() == PENDING_DELIVERIES
            && let Some(oldest) = pending.pop_front()
        {
            oldest.await?;
        }
    }
    for delivery in pending {
        delivery.await?;
    }
    Ok(())
}

async fn send_from_tasks(producer: &Producer, args: &'static Args, records: Records) -> Result {
    let mut tasks = JoinSet::new();
    for task in 0..TASKS {
        let producer = producer.clone();
        let numbers = args.count * task / TASKS..args.count * (task + 1) / TASKS;
        tasks.spawn(async move { send(&producer, args, records, numbers).await });
    }
    while let Some(sent) = tasks.join_next().await {
        sent??;
    }
    Ok(())
}

pub async fn latency(client: &Client, args: &Args) -> Result {
    let (records, producer) = (Records::load(args)?, client.producer().await?);
    peers::latency(args, async |i| {
        producer.send(record(args, records.slices(i))).await?.await?;
        Ok(())
    })
    .await?;
    Ok(producer.close().await?)
}
