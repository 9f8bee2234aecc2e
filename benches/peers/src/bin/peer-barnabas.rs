//! barnabas: `produce`, and `poll`. It has no background task and no buffer limit: a call that
//! finds a batch due sends everything and waits for the answer. With `STYLE=many` it produces with
//! `send_keyed`, which takes many records at once.

use std::time::Duration;

use barnabas_client::producer::CompressionCodec;
use barnabas_tokio::{Consumer, EARLIEST, IsolationLevel, Partitioner, Producer, ProducerRecord, Tokio};
use peers::{Args, Meter, Mode, Records, Result, Tally};

/// For each call of `send_keyed`. With 100-byte values, each of 12 partitions gets about 100 kB.
const MANY_RECORDS: usize = 10_000;

fn main() {
    peers::run(async |args| {
        let brokers: Vec<_> = args.bootstrap.split(',').map(String::from).collect();
        match args.mode {
            Mode::Consume => consume(&brokers, args).await,
            Mode::Produce | Mode::Latency => produce(&brokers, args).await,
            _ => Err(peers::UNSUPPORTED.into()),
        }
    });
}

async fn produce(brokers: &[String], args: &Args) -> Result {
    let records = Records::load(args)?;
    let mut producer = Producer::idempotent(Tokio, brokers, "peer-barnabas").await?;
    producer.set_partitioner(Partitioner::Murmur2);
    producer.set_compression(match args.codec.as_str() {
        "lz4" => CompressionCodec::Lz4,
        "zstd" => CompressionCodec::Zstd,
        _ => CompressionCodec::None,
    });
    producer.set_linger(Duration::from_millis(args.linger_ms));
    producer.set_batch_size(peers::BATCH_BYTES);
    let record = |i| {
        let (key, value) = records.bytes(i);
        ProducerRecord::new(Some(key), Some(value))
    };
    let mut round_trip = async |i| {
        producer.produce(&args.topic, record(i)).await?;
        producer.flush().await?;
        Ok(())
    };
    if args.mode == Mode::Latency {
        return peers::latency(args, round_trip).await;
    }
    round_trip(0).await?;
    let meter = Meter::start();
    match args.style.as_deref() {
        None => {
            for i in 0..args.count {
                producer.produce(&args.topic, record(i)).await?;
            }
        }
        Some("many") => {
            let mut many = Vec::with_capacity(MANY_RECORDS);
            for first in (0..args.count).step_by(MANY_RECORDS) {
                many.clear();
                many.extend((first..args.count.min(first + MANY_RECORDS)).map(record));
                producer.send_keyed(&args.topic, &many).await?;
            }
        }
        Some(_) => return Err(peers::UNSUPPORTED.into()),
    }
    producer.flush().await?;
    meter.finish()
}

async fn consume(brokers: &[String], args: &Args) -> Result {
    // The isolation level is the builder's default. The fetch limits cannot be set: they are
    // 10 MiB for a partition and 64 MiB for a request.
    let isolation = IsolationLevel::ReadCommitted;
    let mut consumer = Consumer::new(Tokio, brokers, "peer-barnabas", isolation).await?;
    for partition in 0..args.partitions {
        consumer.assign(&args.topic, partition, EARLIEST).await?;
    }
    let mut tally = Tally::start(args);
    while tally.wants_more() {
        for partition in consumer.poll().await? {
            for record in partition.iter() {
                tally.add(record.key().as_deref(), record.value().as_deref());
            }
        }
    }
    tally.finish()
}
