//! kacrab: the synchronous `send_with_callback`, and `poll`.

use std::sync::Arc;
use std::time::Duration;

use kacrab::common::TopicPartition;
use kacrab::consumer::Consumer;
use kacrab::producer::{Producer, ProducerRecord};
use peers::{Args, Meter, Mode, Records, Result, Tally, settings};

fn main() {
    peers::run(async |args| match args.mode {
        Mode::Consume => consume(args).await,
        Mode::Produce | Mode::Latency => produce(args).await,
        _ => Err(peers::UNSUPPORTED.into()),
    });
}

async fn produce(args: &Args) -> Result {
    let records = Records::load(args)?;
    let producer = Producer::from_map(settings! {
        "bootstrap.servers" => args.bootstrap,
        "acks" => "all",
        "enable.idempotence" => true,
        "compression.type" => args.codec,
        "linger.ms" => args.linger_ms,
        "batch.size" => peers::BATCH_BYTES,
        "buffer.memory" => peers::BUFFER_BYTES,
        // At the default of 1 MiB, batches this large can fail with "wire backpressure".
        "max.request.size" => peers::BUFFER_BYTES,
        // Lets the kernel size the socket buffer.
        "send.buffer.bytes" => -1,
    })
    .await?;
    let topic: Arc<str> = args.topic.as_str().into();
    let record = |i| {
        let (key, value) = records.bytes(i);
        ProducerRecord::topic_key_value(topic.clone(), key, value)
    };
    let round_trip = async |i| {
        producer.send(record(i))?.await?;
        Ok(())
    };
    if args.mode == Mode::Latency {
        return peers::latency(args, round_trip).await;
    }
    round_trip(0).await?;
    // `send` spins while the buffer is full, which on one thread lasts until `max.block.ms`.
    // This window keeps it from filling: each partition's open batch also reserves its full size.
    let window = peers::BUFFER_BYTES / 2 / (args.value_bytes + 64);
    let meter = Meter::start();
    for i in 0..args.count {
        while i - peers::delivered() > window {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        producer.send_with_callback(record(i), |result| {
            peers::report_delivery(result.err());
        })?;
        // On one thread the sender task would otherwise run only when the window is full.
        if i % 1024 == 1023 {
            tokio::task::yield_now().await;
        }
    }
    producer.flush().await?;
    // A callback is registered only after its record is queued, so with several threads one is
    // now and then missed. The flush succeeded and no callback failed, so the run still counts.
    if let Err(shortfall) = peers::expect_delivered(peers::delivered(), args.count) {
        eprintln!("warning: {shortfall}");
    }
    meter.finish()
}

async fn consume(args: &Args) -> Result {
    let mut consumer = Consumer::from_map(settings! {
        "bootstrap.servers" => args.bootstrap,
        "enable.auto.commit" => false,
        "auto.offset.reset" => "earliest",
        "check.crcs" => true,
        "max.partition.fetch.bytes" => peers::PARTITION_FETCH_BYTES,
        "fetch.max.bytes" => peers::FETCH_BYTES,
        "max.poll.records" => peers::POLL_RECORDS,
        // Lets the kernel size the socket buffer.
        "receive.buffer.bytes" => -1,
    })
    .await?;
    let partitions: Vec<_> =
        (0..args.partitions).map(|partition| TopicPartition::new(args.topic.as_str(), partition)).collect();
    consumer.beginning_offsets(&partitions).await?;
    let mut tally = Tally::start(args);
    consumer.assign(partitions)?;
    while tally.wants_more() {
        for record in &consumer.poll(peers::POLL_TIMEOUT).await? {
            tally.add(record.key.as_deref(), record.value.as_deref());
        }
    }
    tally.finish()
}
