//! A topic and a share group that reads it from its start.

use std::ops::Range;

use ottla::admin::{ConfigChange, ConfigResource};
use ottla::{ErrorKind, Event, ShareConsumer, ShareConsumerBuilder, ShareMessage};

use super::{Kafka, TestResult, assert_fails, eventually, number_of, numbered, unique, wait_for};

/// A stock broker refuses so short a lock, and the cluster of `scripts/kafka` allows it.
pub(crate) const SHORT_LOCK: (&str, &str) = ("share.record.lock.duration.ms", "1500");

pub(crate) struct Queue {
    pub(crate) kafka: Kafka,
    pub(crate) topic: String,
    pub(crate) group: String,
    partitions: u32,
}

/// Gives a [`Queue`] on [`Kafka::start`], or ends the test on a Kafka without share groups.
macro_rules! queue {
    ($partitions:expr, $numbers:expr $(, $config:expr)*) => {
        match Queue::if_supported(Kafka::start().await?, $partitions, $numbers, &[$($config),*]).await? {
            Some(queue) => queue,
            None => return Ok(()),
        }
    };
}
pub(crate) use queue;

impl Queue {
    /// `None` before Kafka 4.2, once it has checked the error that says so.
    pub(crate) async fn if_supported(
        kafka: Kafka,
        partitions: u32,
        numbers: Range<u32>,
        configs: &[(&str, &str)],
    ) -> TestResult<Option<Self>> {
        if kafka.is_older_than(4, 2) {
            let builder = kafka.client.share_consumer(unique("group")).subscribe(["any"]);
            assert_fails(builder.await, ErrorKind::Unsupported, &["Kafka 4.2"]);
            return Ok(None);
        }
        Self::new(kafka, partitions, numbers, configs).await.map(Some)
    }

    pub(crate) async fn new(
        kafka: Kafka,
        partitions: u32,
        numbers: Range<u32>,
        configs: &[(&str, &str)],
    ) -> TestResult<Self> {
        let (topic, group) = (kafka.topic(partitions).await?, unique("group"));
        let earliest =
            ConfigChange::new(ConfigResource::group(&group)).set("share.auto.offset.reset", "earliest");
        let change = configs.iter().fold(earliest, |change, (name, value)| change.set(*name, *value));
        kafka.client.admin().alter_config(change).await?;
        let queue = Self { kafka, topic, group, partitions };
        queue.fill(numbers).await?;
        Ok(queue)
    }

    /// The batches are small, because a broker sends a whole batch to each member that acquires a part of it.
    pub(crate) async fn fill(&self, numbers: Range<u32>) -> TestResult {
        let producer = self.kafka.client.producer().batch_bytes(8 << 10).await?;
        for number in numbers {
            producer.send(numbered(&self.topic, number).with_partition(number % self.partitions)).await?;
        }
        Ok(producer.close().await?)
    }

    pub(crate) fn member(&self) -> ShareConsumerBuilder {
        self.kafka.client.share_consumer(&self.group).subscribe([&self.topic])
    }

    /// The offsets that members have reported as dropped at the delivery limit.
    pub(crate) fn dropped_offsets(&self) -> Vec<i64> {
        let offset_of = |event| if let Event::Skipped { error, .. } = event { error.offset() } else { None };
        self.kafka.events.entries().into_iter().filter_map(offset_of).collect()
    }

    /// Waits until the cluster has every offset as finished.
    pub(crate) async fn finished(&self) {
        eventually("the share group has no lag", async || {
            let group = self.kafka.client.admin().describe_group(&self.group).await;
            group.is_ok_and(|group| {
                group.partitions.iter().filter(|one| one.lag() == Some(0)).count() == self.partitions as usize
            })
        })
        .await;
    }
}

pub(crate) async fn next_job(consumer: &mut ShareConsumer) -> TestResult<ShareMessage> {
    Ok(wait_for("a message", consumer.recv()).await?)
}

/// A message's number and its delivery count.
pub(crate) fn delivery(message: &ottla::Message) -> (u32, u16) {
    (number_of(message.value()), message.delivery_count().expect("a delivery count"))
}

/// Accepts the next `count` messages, and returns their deliveries in order.
pub(crate) async fn accept_jobs(consumer: &mut ShareConsumer, count: usize) -> TestResult<Vec<(u32, u16)>> {
    let mut deliveries = Vec::new();
    for _ in 0..count {
        let job = next_job(consumer).await?;
        deliveries.push(delivery(&job));
        job.accept();
    }
    deliveries.sort_unstable();
    Ok(deliveries)
}

pub(crate) fn first_deliveries(numbers: impl IntoIterator<Item = u32>) -> Vec<(u32, u16)> {
    numbers.into_iter().map(|number| (number, 1)).collect()
}
