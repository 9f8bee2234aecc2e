//! krafka: `enqueue`, confirmed by the producer's count of acknowledged records, and `poll`.

use std::time::Duration;

use krafka::consumer::AutoOffsetReset;
use krafka::producer::Acks;
use krafka::{Compression, Kafka, Record};
use peers::{Args, Meter, Mode, Records, Result, Tally};

fn main() {
    peers::run(async |args| {
        let kafka = Kafka::builder(&args.bootstrap).connect().await?;
        match args.mode {
            Mode::Consume => consume(&kafka, args).await,
            Mode::Produce | Mode::Latency => produce(&kafka, args).await,
            _ => Err(peers::UNSUPPORTED.into()),
        }
    });
}

async fn produce(kafka: &Kafka, args: &Args) -> Result {
    let records = Records::load(args)?;
    let producer = kafka
        .producer()
        .acks(Acks::All)
        .idempotent(true)
        .compression(match args.codec.as_str() {
            "lz4" => Compression::Lz4,
            "zstd" => Compression::Zstd,
            _ => Compression::None,
        })
        .linger(Duration::from_millis(args.linger_ms))
        .batch_size(peers::BATCH_BYTES)
        .buffer_memory(peers::BUFFER_BYTES)
        .build()
        .await?;
    let record = |i| {
        let (key, value) = records.bytes(i);
        Record::new(&args.topic, value).key(key)
    };
    let round_trip = async |i| {
        let _metadata = producer.send(record(i)).await?;
        Ok(())
    };
    if args.mode == Mode::Latency {
        return peers::latency(args, round_trip).await;
    }
    round_trip(0).await?;
    let meter = Meter::start();
    for i in 0..args.count {
        // Dropping the handle discards the acknowledgement, not the record.
        drop(producer.enqueue(record(i)).await?);
    }
    producer.flush().await?;
    let confirmed = producer.metrics().producer.records_sent;
    peers::expect_delivered(confirmed as usize, args.count + 1)?;
    meter.finish()
}

async fn consume(kafka: &Kafka, args: &Args) -> Result {
    let consumer = kafka
        .consumer_without_group()
        .enable_auto_commit(false)
        .auto_offset_reset(AutoOffsetReset::Earliest)
        .max_partition_fetch_bytes(peers::PARTITION_FETCH_BYTES)
        .fetch_max_bytes(peers::FETCH_BYTES)
        .max_poll_records(peers::POLL_RECORDS)
        // Fetched records beyond this limit are thrown away and fetched again.
        .max_buffered_records(10_000_000)
        .build()
        .await?;
    consumer.fetch_watermarks(&args.topic, 0).await?;
    consumer.assign(&args.topic, (0..args.partitions).collect()).await?;
    let mut tally = Tally::start(args);
    while tally.wants_more() {
        for record in &consumer.poll(peers::POLL_TIMEOUT).await? {
            tally.add(record.key.as_deref(), record.value.as_deref());
        }
    }
    tally.finish()
}
