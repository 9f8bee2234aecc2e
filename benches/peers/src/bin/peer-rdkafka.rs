//! rdkafka: `ThreadedProducer` and `BaseConsumer`, or with `STYLE=future` `FutureProducer` and
//! `StreamConsumer`.

use std::collections::{HashMap, VecDeque};
use std::env;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use peers::{Args, Meter, Mode, PATIENCE, Records, Result, Steady, Tally, settings};
use rdkafka::consumer::{BaseConsumer, Consumer, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryFuture, DeliveryResult, FutureProducer, FutureRecord, Producer, ProducerContext,
    ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

/// The default. The limit in bytes counts only values, so with small records this one binds.
const QUEUE_RECORDS: usize = 100_000;
const QUEUE_FULL: KafkaError = KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull);

fn main() {
    peers::run(async |args| match (args.mode, args.style.as_deref()) {
        (Mode::Produce | Mode::Latency, None) => produce(args).await,
        (Mode::Produce | Mode::Latency, Some("future")) => produce_futures(args).await,
        (Mode::Consume, None) => consume(args),
        (Mode::Consume, Some("future")) => consume_stream(args).await,
        (Mode::Steady, None) => steady(args).await,
        _ => Err(peers::UNSUPPORTED.into()),
    });
}

/// Adds what producers and consumers share, and then `RDKAFKA_SETTINGS`.
fn config(args: &Args, settings: HashMap<String, String>) -> ClientConfig {
    let mut config = ClientConfig::from_iter(settings);
    config.set("bootstrap.servers", &args.bootstrap).set("socket.nagle.disable", "true");
    if let Some(path) = &args.tls_ca {
        config.set("security.protocol", "ssl").set("ssl.ca.location", path);
    }
    for setting in env::var("RDKAFKA_SETTINGS").unwrap_or_default().split_whitespace() {
        let Some((name, value)) = setting.split_once('=') else {
            peers::fail(format!("{setting} has no value"))
        };
        config.set(name, value);
    }
    config
}

fn producer_config(args: &Args) -> ClientConfig {
    config(
        args,
        settings! {
            "acks" => "all",
            "enable.idempotence" => true,
            "partitioner" => "murmur2_random",
            "compression.type" => args.codec,
            "linger.ms" => args.linger_ms,
            "batch.size" => peers::BATCH_BYTES,
            "queue.buffering.max.kbytes" => peers::BUFFER_BYTES / 1024,
            "queue.buffering.max.messages" => QUEUE_RECORDS,
            "batch.num.messages" => QUEUE_RECORDS,
        },
    )
}

/// Counts deliveries and wakes the sending thread at the one that it waits for.
struct Counter {
    sender: Thread,
    awaited: AtomicUsize,
}

impl Counter {
    fn wait_for(&self, deliveries: usize) {
        self.awaited.store(deliveries, Ordering::SeqCst);
        while peers::delivered() < deliveries {
            thread::park();
        }
    }
}

impl ClientContext for Counter {}

impl ProducerContext for Counter {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let total = peers::report_delivery(result.as_ref().err().map(|(error, _)| error));
        if total == self.awaited.load(Ordering::SeqCst) {
            self.sender.unpark();
        }
    }
}

fn threaded_producer(args: &Args) -> Result<ThreadedProducer<Counter>> {
    let counter = Counter { sender: thread::current(), awaited: AtomicUsize::new(0) };
    Ok(producer_config(args).create_with_context(counter)?)
}

#[inline]
fn enqueue(producer: &ThreadedProducer<Counter>, args: &Args, (key, value): (&[u8], &[u8])) -> Result {
    loop {
        match producer.send(BaseRecord::to(&args.topic).key(key).payload(value)) {
            Ok(()) => return Ok(()),
            Err((error, _)) if error == QUEUE_FULL => thread::sleep(Duration::from_millis(1)),
            Err((error, _)) => return Err(error.into()),
        }
    }
}

async fn produce(args: &Args) -> Result {
    let (records, producer) = (Records::load(args)?, threaded_producer(args)?);
    let send = |i| enqueue(&producer, args, records.slices(i));
    let round_trip = async |i| {
        let next = peers::delivered() + 1;
        send(i)?;
        producer.context().wait_for(next);
        Ok(())
    };
    if args.mode == Mode::Latency {
        return peers::latency(args, round_trip).await;
    }
    round_trip(0).await?;
    let meter = Meter::start();
    (0..args.count).try_for_each(send)?;
    // `flush` looks only every 100 ms; waiting for the last report costs at most one linger.
    producer.context().wait_for(args.count + 1);
    meter.finish()
}

async fn confirm(delivery: DeliveryFuture) -> Result {
    delivery.await?.map_err(|(error, _)| error)?;
    Ok(())
}

async fn produce_futures(args: &Args) -> Result {
    let records = Records::load(args)?;
    let producer: FutureProducer = producer_config(args).create()?;
    let send = |i| {
        let (key, value) = records.slices(i);
        let record = FutureRecord::to(&args.topic).key(key).payload(value);
        producer.send_result(record).map_err(|(error, _)| error)
    };
    if args.mode == Mode::Latency {
        return peers::latency(args, async |i| confirm(send(i)?).await).await;
    }
    confirm(send(0)?).await?;
    let meter = Meter::start();
    let mut pending = VecDeque::with_capacity(QUEUE_RECORDS);
    for i in 0..args.count {
        if pending.len() == QUEUE_RECORDS
            && let Some(oldest) = pending.pop_front()
        {
            confirm(oldest).await?;
        }
        let delivery = loop {
            match send(i) {
                Err(error) if error == QUEUE_FULL => confirm(pending.pop_front().ok_or(error)?).await?,
                result => break result?,
            }
        };
        pending.push_back(delivery);
    }
    for delivery in pending {
        confirm(delivery).await?;
    }
    meter.finish()
}

fn consumer_config(args: &Args) -> ClientConfig {
    config(
        args,
        settings! {
            // `assign` demands a group, though none is joined.
            "group.id" => "peer-rdkafka",
            "enable.auto.commit" => false,
            "enable.auto.offset.store" => false,
            "check.crcs" => true,
            "max.partition.fetch.bytes" => peers::PARTITION_FETCH_BYTES,
            "fetch.max.bytes" => peers::FETCH_BYTES,
            // By default a full queue stops fetching for a whole second.
            "fetch.queue.backoff.ms" => 1,
            "queued.min.messages" => 100_000,
        },
    )
}

/// Connects, starts the clock and then assigns, because assigning starts the fetching.
fn start(consumer: &impl Consumer, args: &Args) -> Result<Tally> {
    consumer.fetch_watermarks(&args.topic, 0, PATIENCE)?;
    let mut partitions = TopicPartitionList::new();
    for partition in 0..args.partitions {
        partitions.add_partition_offset(&args.topic, partition, Offset::Beginning)?;
    }
    let tally = Tally::start(args);
    consumer.assign(&partitions)?;
    Ok(tally)
}

fn consume(args: &Args) -> Result {
    let consumer: BaseConsumer = consumer_config(args).create()?;
    let mut tally = start(&consumer, args)?;
    while tally.wants_more() {
        if let Some(message) = consumer.poll(peers::POLL_TIMEOUT).transpose()? {
            tally.add(message.key(), message.payload());
        }
    }
    tally.finish()
}

async fn consume_stream(args: &Args) -> Result {
    let consumer: StreamConsumer = consumer_config(args).create()?;
    let mut tally = start(&consumer, args)?;
    while tally.wants_more() {
        let message = consumer.recv().await?;
        tally.add(message.key(), message.payload());
    }
    tally.finish()
}

async fn steady(args: &Args) -> Result {
    let (steady, producer) = (Steady::leak(), threaded_producer(args)?);
    let consumer: BaseConsumer = consumer_config(args).create()?;
    start(&consumer, args)?;
    // It ends with the process.
    thread::spawn(move || {
        for message in &consumer {
            let message = message.unwrap_or_else(|error| peers::fail(error));
            steady.handle(message.key(), message.payload());
        }
    });
    steady.measure(args, async |key, value| enqueue(&producer, args, (key, value))).await
}
