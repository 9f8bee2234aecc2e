//! Reading what Java's transactional producer has written.

use std::ops::Range;

use ottla::{ConsumerBuilder, Isolation};

use super::peers::Java;
use super::real_kafka;
use crate::support::*;

/// Two transactional producers, `a` and `b`, on one partition.
struct Writers {
    java: Java,
    topic: String,
    /// Records and markers so far.
    end: i64,
}

impl Writers {
    async fn start(kafka: &Kafka) -> TestResult<Self> {
        let java = Java::start(kafka).await?;
        let topic = kafka.topic(1).await?;
        for (name, codec) in [("a", "none"), ("b", "gzip")] {
            let id = unique("transactions");
            let settings =
                format!("transactional.id={id} transaction.timeout.ms=300000 compression.type={codec}");
            java.ask(&format!("producer {name} {settings}")).await?;
            java.ask(&format!("begin {name}")).await?;
        }
        Ok(Self { java, topic, end: 0 })
    }

    async fn write(&mut self, producer: &str, numbers: Range<u32>) -> TestResult {
        for number in numbers {
            self.java.send(producer, &numbered(&self.topic, number)).await?;
            self.end += 1;
        }
        self.java.ask(&format!("flush {producer}")).await.map(drop)
    }

    /// Ends a transaction by `commit` or `abort`, and begins the next.
    async fn finish(&mut self, producer: &str, verb: &str) -> TestResult {
        self.java.ask(&format!("{verb} {producer}")).await?;
        self.end += 1;
        self.java.ask(&format!("begin {producer}")).await.map(drop)
    }

    /// Markers reach the log some time after the call that ends a transaction has returned.
    async fn stable_up_to(&self, offset: i64) {
        eventually(&format!("the last stable offset is {offset}"), async || {
            self.java.ask(&format!("stable-end {}", self.topic)).await.unwrap() == [offset.to_string()]
        })
        .await;
    }

    async fn read_to_end(&self, settings: ConsumerBuilder) -> TestResult<Vec<u32>> {
        let mut consumer = settings.subscribe([&self.topic]).until_end().await?;
        let mut numbers = Vec::new();
        while let Some(message) = wait_for("the end", consumer.recv()).await? {
            numbers.push(number_of(message.value()));
            message.ack();
        }
        consumer.close().await?;
        Ok(numbers)
    }
}

/// A member of a new group reads these numbers, and then has no lag and has committed the log's end.
async fn assert_catches_up(kafka: &Kafka, writers: &Writers, numbers: &[u32]) -> TestResult {
    let topic = writers.topic.clone();
    let partition = (&writers.topic, 0);
    let member = Member::start(kafka.builder(), move |client| {
        client.consumer(unique("group")).subscribe([topic]).commit_interval(millis(100))
    })
    .await?;
    eventually("the lag is zero", async || member.control.lag(partition).await.is_ok_and(|lag| lag == 0))
        .await;
    eventually("the end of the log is committed", async || {
        member.control.committed(partition).await.unwrap() == Some(writers.end)
    })
    .await;
    assert_eq!(Vec::from_iter(member.close().await?.iter().map(|record| record.number)), numbers);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn only_committed_records_are_read_and_the_lag_still_reaches_zero() -> TestResult {
    let kafka = real_kafka().await?;
    let mut writers = Writers::start(&kafka).await?;
    writers.write("a", 0..3).await?;
    writers.write("b", 3..6).await?;
    writers.write("a", 6..9).await?;
    writers.finish("a", "commit").await?;
    writers.write("b", 9..12).await?;
    writers.write("a", 12..15).await?;
    writers.finish("b", "abort").await?;
    writers.write("b", 15..18).await?;
    writers.finish("a", "abort").await?;
    writers.write("a", 18..21).await?;
    writers.finish("b", "commit").await?;
    writers.finish("a", "commit").await?;
    let committed = Vec::from_iter([0..3, 6..9, 15..21].into_iter().flatten());
    writers.stable_up_to(writers.end).await;
    assert_catches_up(&kafka, &writers, &committed).await?;

    // Now the log ends in an aborted transaction.
    writers.write("b", 21..24).await?;
    writers.finish("b", "abort").await?;
    writers.stable_up_to(writers.end).await;
    assert_catches_up(&kafka, &writers, &committed).await?;

    let alone = kafka.client.consumer_without_group();
    assert_eq!(writers.read_to_end(alone.clone()).await?, committed);
    assert_eq!(
        writers.read_to_end(alone.isolation(Isolation::ReadUncommitted)).await?,
        Vec::from_iter(0..24)
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn reading_to_the_end_stops_at_an_open_transaction() -> TestResult {
    let kafka = real_kafka().await?;
    let mut writers = Writers::start(&kafka).await?;
    writers.write("a", 0..3).await?;
    writers.finish("a", "commit").await?;
    writers.stable_up_to(writers.end).await;
    writers.write("b", 3..6).await?;
    // These are committed, but lie behind the transaction that stays open.
    writers.write("a", 6..9).await?;
    writers.finish("a", "commit").await?;

    let alone = kafka.client.consumer_without_group();
    let in_group = kafka.client.consumer(unique("group"));
    assert_eq!(writers.read_to_end(alone.clone()).await?, [0, 1, 2]);
    assert_eq!(writers.read_to_end(in_group.clone()).await?, [0, 1, 2]);
    assert_eq!(writers.read_to_end(alone.isolation(Isolation::ReadUncommitted)).await?, Vec::from_iter(0..9));

    writers.finish("b", "commit").await?;
    writers.stable_up_to(writers.end).await;
    assert_eq!(writers.read_to_end(in_group).await?, Vec::from_iter(3..9));
    Ok(())
}
