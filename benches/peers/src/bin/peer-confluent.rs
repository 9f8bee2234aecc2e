//! confluent-kafka: the `send` that takes borrowed slices, and `poll` with `Bytes` records.

use confluent_kafka::common::serialization::{ByteArraySerializer, BytesDeserializer};
use confluent_kafka::common::{Error, TopicPartition};
use confluent_kafka::consumer::{Consumer, ConsumerConfig, KafkaConsumer};
use confluent_kafka::producer::{KafkaProducer, Producer, ProducerConfig, ProducerRecord, RecordMetadata};
use peers::{Args, Meter, Mode, Records, Result, Tally, settings};

fn main() {
    peers::run(async |args| match args.mode {
        Mode::Consume => consume(args).await,
        Mode::Produce | Mode::Latency => produce(args).await,
        _ => Err(peers::UNSUPPORTED.into()),
    });
}

fn on_delivery(_: Option<&RecordMetadata>, error: Option<&Error>) {
    peers::report_delivery(error);
}

async fn produce(args: &Args) -> Result {
    let records = Records::load(args)?;
    let config = ProducerConfig::new(&settings! {
        "bootstrap.servers" => args.bootstrap,
        "acks" => "all",
        "enable.idempotence" => true,
        "partitioner.type" => ProducerConfig::MURMUR2_RANDOM_PARTITIONER,
        "compression.type" => args.codec,
        "linger.ms" => args.linger_ms,
        "batch.size" => peers::BATCH_BYTES,
        "buffer.memory" => peers::BUFFER_BYTES,
        // Lets one request carry a full batch for every partition.
        "max.request.size" => peers::BUFFER_BYTES / 2,
        // Lets the kernel size the socket buffer.
        "send.buffer.bytes" => -1,
    })?;
    let producer: KafkaProducer<Vec<u8>, Vec<u8>> =
        KafkaProducer::new(config, ByteArraySerializer::new(), ByteArraySerializer::new())?;
    let record = |i| {
        let (key, value) = records.slices(i);
        ProducerRecord::with_key(args.topic.clone(), Some(key), Some(value))
    };
    let round_trip = async |i| {
        producer.send(record(i), None).await?.get().await?;
        Ok(())
    };
    if args.mode == Mode::Latency {
        return peers::latency(args, round_trip).await;
    }
    round_trip(0).await?;
    let meter = Meter::start();
    for i in 0..args.count {
        producer.send(record(i), Some(Box::new(on_delivery))).await?;
        // On one thread the sender task would otherwise run only when the buffer is full.
        if i % 1024 == 1023 {
            tokio::task::yield_now().await;
        }
    }
    producer.flush().await?;
    peers::expect_delivered(peers::delivered(), args.count)?;
    meter.finish()
}

async fn consume(args: &Args) -> Result {
    let config = ConsumerConfig::new(&settings! {
        "bootstrap.servers" => args.bootstrap,
        "group.protocol" => "consumer",
        "auto.offset.reset" => "earliest",
        "check.crcs" => true,
        "max.partition.fetch.bytes" => peers::PARTITION_FETCH_BYTES,
        "fetch.max.bytes" => peers::FETCH_BYTES,
        "max.poll.records" => peers::POLL_RECORDS,
        // Lets the kernel size the socket buffer.
        "receive.buffer.bytes" => -1,
        // The first poll idles for one backoff, 100 ms by default.
        "retry.backoff.ms" => 5,
    })?;
    let mut consumer = KafkaConsumer::new(config, BytesDeserializer::new(), BytesDeserializer::new())?;
    let partitions: Vec<_> =
        (0..args.partitions).map(|partition| TopicPartition::new(args.topic.as_str(), partition)).collect();
    consumer.beginning_offsets(&partitions).await?;
    let mut tally = Tally::start(args);
    consumer.assign(partitions).await?;
    while tally.wants_more() {
        for record in &consumer.poll(peers::POLL_TIMEOUT).await? {
            tally.add(record.key().map(|key| &key[..]), record.value().map(|value| &value[..]));
        }
    }
    tally.finish()
}
