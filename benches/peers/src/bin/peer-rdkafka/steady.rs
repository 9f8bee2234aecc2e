//! The modes that send at a fixed rate to a handler in the same process.
//!
//! The handler's thread ends with the process.

use std::thread;

use peers::{Args, Gaps, Result, Steady};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::BaseRecord;

use crate::consume::{consumer_config, member_config, start};
use crate::produce::{enqueue, producer_config, record, threaded_producer};
use crate::retry_like_ottla;

pub async fn steady(args: &'static Args) -> Result {
    let (steady, producer) = (Steady::leak(), threaded_producer(&producer_config(args))?);
    let consumer: BaseConsumer = consumer_config(args).create()?;
    start(&consumer, args)?;
    thread::spawn(move || {
        for message in &consumer {
            let message = message.unwrap_or_else(|error| peers::fail(error));
            steady.handle(message.key(), message.payload());
        }
    });
    let mut schedule = steady.schedule(args)?;
    while schedule.tick().await? {
        while let Some(next) = schedule.next_record() {
            enqueue(&producer, record(&args.topic, next))?;
        }
    }
    Ok(())
}

pub async fn restart(args: &Args) -> Result {
    let (mut sending, mut receiving) = (producer_config(args), member_config(args));
    retry_like_ottla(&mut sending);
    retry_like_ottla(&mut receiving);
    receiving.set("enable.auto.commit", "true").set("enable.auto.offset.store", "true");
    let (gaps, producer) = (Gaps::leak(args), threaded_producer(&sending)?);
    let consumer: BaseConsumer = receiving.create()?;
    consumer.subscribe(&[&args.topic])?;
    thread::spawn(move || {
        for message in &consumer {
            match message {
                Ok(message) => gaps.handle(message.partition() as usize, message.payload()),
                // It reports each lost connection, and recovers by itself.
                Err(error) => eprintln!("{error}"),
            }
        }
    });
    let mut load = gaps.load(args);
    while let Some(value) = load.next_value().await? {
        for partition in 0..args.partitions {
            enqueue(&producer, BaseRecord::to(&args.topic).partition(partition).payload(&value[..]))?;
        }
    }
    Ok(())
}
