//! Consumes, transforms and produces exactly once. The group has one member, so no rebalance is handled.

use std::thread;
use std::time::{Duration, Instant};

use peers::{Args, Meter, PATIENCE, POLL_TIMEOUT, Result, TRANSACTION_INTERVAL, transformed};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{Producer, ThreadedProducer};

use crate::consume::member_config;
use crate::produce::{Counter, enqueue, producer_config, record, threaded_producer};
use crate::retry_like_ottla;

/// The clock is read once for this many records.
const RECORDS_PER_LOOK: usize = 100;

pub fn transform(args: &Args) -> Result {
    let producer =
        threaded_producer(retry_like_ottla(producer_config(args).set("transactional.id", args.new_group())))?;
    producer.init_transactions(PATIENCE)?;
    let consumer: BaseConsumer = member_config(args).set("isolation.level", "read_committed").create()?;
    consumer.subscribe(&[&args.topic])?;
    let (mut meter, mut began, mut sent, mut idle_since) = (None, None, 0, None);
    while sent < args.count {
        let Some(message) = consumer.poll(POLL_TIMEOUT).transpose()? else {
            if idle_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(format!("{} records never came", args.count - sent).into());
            }
            continue;
        };
        idle_since = None;
        if began.is_none() {
            meter.get_or_insert_with(Meter::start);
            producer.begin_transaction()?;
            began = Some(Instant::now());
        }
        let output = (message.key().unwrap_or_default(), transformed(message.payload()));
        enqueue(&producer, record(&args.output_topic, output))?;
        sent += 1;
        let is_due = sent % RECORDS_PER_LOOK == 0
            && began.is_some_and(|began| began.elapsed() >= TRANSACTION_INTERVAL);
        if is_due || sent == args.count {
            commit(&producer, &consumer, sent)?;
            began = None;
        }
    }
    meter.ok_or("the topic is empty")?.finish()
}

fn commit(producer: &ThreadedProducer<Counter>, consumer: &BaseConsumer, sent: usize) -> Result {
    let group = consumer.group_metadata().ok_or("the consumer has no group")?;
    producer.send_offsets_to_transaction(&consumer.position()?, &group, PATIENCE)?;
    // The flush in `commit_transaction` looks only every 100 ms, so it must find nothing left.
    producer.context().wait_for(sent);
    while producer.in_flight_count() > 0 {
        thread::sleep(Duration::from_micros(100));
    }
    Ok(producer.commit_transaction(PATIENCE)?)
}
