//! The consumers, and the modes that only consume.

use std::collections::HashSet;

use peers::{Args, PATIENCE, Result, Tally, settings};
use rdkafka::consumer::{BaseConsumer, Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::config;

pub fn consumer_config(args: &Args) -> ClientConfig {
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

/// A member of a new group, with the protocol that ottla uses by default (KIP-848).
pub fn member_config(args: &Args) -> ClientConfig {
    let mut config = consumer_config(args);
    config.set("group.id", args.new_group()).set("group.protocol", "consumer");
    config.set("auto.offset.reset", "earliest");
    config
}

/// Connects, starts the clock and then assigns, because assigning starts the fetching.
pub fn start(consumer: &impl Consumer, args: &Args) -> Result<Tally> {
    consumer.fetch_watermarks(&args.topic, 0, PATIENCE)?;
    let mut partitions = TopicPartitionList::new();
    for partition in 0..args.partitions {
        partitions.add_partition_offset(&args.topic, partition, Offset::Beginning)?;
    }
    let tally = Tally::start(args);
    consumer.assign(&partitions)?;
    Ok(tally)
}

#[inline]
fn add(tally: &mut Tally, args: &Args, message: &BorrowedMessage<'_>) {
    tally.add(message.key(), message.payload());
    if args.has_headers {
        for header in message.headers().iter().flat_map(|headers| headers.iter()) {
            tally.add_header(header.key.as_bytes(), header.value);
        }
    }
}

pub fn consume(args: &Args) -> Result {
    let consumer: BaseConsumer = consumer_config(args).create()?;
    let mut tally = start(&consumer, args)?;
    while tally.wants_more() {
        if let Some(message) = consumer.poll(peers::POLL_TIMEOUT).transpose()? {
            add(&mut tally, args, &message);
        }
    }
    tally.finish()
}

pub async fn consume_stream(args: &Args) -> Result {
    let consumer: StreamConsumer = consumer_config(args).create()?;
    let mut tally = start(&consumer, args)?;
    while tally.wants_more() {
        let message = consumer.recv().await?;
        add(&mut tally, args, &message);
    }
    tally.finish()
}

/// Reads to the end of each partition, so that a record too many changes the checksum.
pub fn audit(args: &Args) -> Result {
    let mut config = consumer_config(args);
    config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
    // The end of a partition is reported only after a fetch that finds nothing.
    let consumer: BaseConsumer = config.set("fetch.wait.max.ms", "10").create()?;
    let (mut tally, mut ended) = (start(&consumer, args)?, HashSet::new());
    while ended.len() < args.partitions as usize {
        match consumer.poll(PATIENCE).ok_or("a partition did not reach its end")? {
            Ok(message) => add(&mut tally, args, &message),
            Err(KafkaError::PartitionEOF(partition)) => drop(ended.insert(partition)),
            Err(error) => return Err(error.into()),
        }
    }
    tally.finish()
}
