//! The producers, and the modes that only produce.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use peers::{Args, Meter, Mode, Records, Result, settings};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{
    BaseRecord, DeliveryFuture, DeliveryResult, FutureProducer, FutureRecord, Producer, ProducerContext,
    ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext};

use crate::config;

/// The default. The limit in bytes counts only values, so with small records this one binds.
const QUEUE_RECORDS: usize = 100_000;
const QUEUE_FULL: KafkaError = KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull);

pub fn producer_config(args: &Args) -> ClientConfig {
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
pub struct Counter {
    sender: Thread,
    awaited: AtomicUsize,
}

impl Counter {
    pub fn wait_for(&self, deliveries: usize) {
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

pub fn threaded_producer(config: &ClientConfig) -> Result<ThreadedProducer<Counter>> {
    let counter = Counter { sender: thread::current(), awaited: AtomicUsize::new(0) };
    Ok(config.create_with_context(counter)?)
}

#[inline]
pub fn record<'a>(topic: &'a str, (key, value): (&'a [u8], &'a [u8])) -> BaseRecord<'a, [u8], [u8]> {
    BaseRecord::to(topic).key(key).payload(value)
}

fn headers(value: &[u8]) -> OwnedHeaders {
    let headers = peers::headers(value);
    headers.iter().fold(OwnedHeaders::new_with_capacity(headers.len()), |all, &(key, value)| {
        all.insert(Header { key, value: Some(value) })
    })
}

#[inline]
pub fn enqueue(producer: &ThreadedProducer<Counter>, mut record: BaseRecord<'_, [u8], [u8]>) -> Result {
    loop {
        record = match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((error, record)) if error == QUEUE_FULL => record,
            Err((error, _)) => return Err(error.into()),
        };
        thread::sleep(Duration::from_millis(1));
    }
}

pub async fn produce(args: &Args) -> Result {
    let (records, producer) = (Records::load(args)?, threaded_producer(&producer_config(args))?);
    let send = |i| {
        let (key, value) = records.slices(i);
        let record = record(&args.topic, (key, value));
        enqueue(&producer, if args.has_headers { record.headers(headers(value)) } else { record })
    };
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

pub async fn produce_futures(args: &Args) -> Result {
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
