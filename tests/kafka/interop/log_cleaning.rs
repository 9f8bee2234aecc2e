//! Reading a log from which the broker has removed records by itself.

use std::time::UNIX_EPOCH;

use ottla::{Compression, Event, Record};

use super::peers::Kcat;
use super::real_kafka;
use crate::support::*;

const HOUR: i64 = 3_600_000;

/// Writes one batch, by a producer of its own. Brokers roll and expire segments by the timestamps of
/// records, so giving these an age leaves nothing to timing.
async fn write_aged(kafka: &Kafka, age: i64, records: impl IntoIterator<Item = Record<'_>>) -> TestResult {
    let timestamp = UNIX_EPOCH.elapsed()?.as_millis() as i64 - age;
    let producer = kafka.client.producer().compression(Compression::Lz4).linger(TEST_TIMEOUT).await?;
    for record in records {
        producer.send(record.with_timestamp(timestamp)).await?;
    }
    Ok(producer.close().await?)
}

async fn until_only_these_remain(kafka: &Kafka, topic: &str, offsets: &[i64]) {
    eventually("the broker has cleaned the log", async || {
        Kcat::reader(kafka, topic, "%o\n").numbers().await.unwrap() == offsets
    })
    .await;
}

/// Reads a new or resumed group to the end, where it must have no lag. Each record's number is its offset.
async fn offsets_read(kafka: &Kafka, topic: &str, group: &str) -> TestResult<Vec<i64>> {
    let mut consumer = kafka.client.consumer(group).subscribe([topic]).until_end().await?;
    let mut offsets = Vec::new();
    while let Some(message) = wait_for("the end", consumer.recv()).await? {
        assert_eq!(i64::from(number_of(message.value())), message.offset());
        offsets.push(message.offset());
        message.ack();
    }
    assert_eq!(consumer.control().lag((topic, 0)).await?, 0);
    consumer.close().await?;
    Ok(offsets)
}

/// Makes a group that has committed this offset, while the topic is still empty.
async fn group_at(kafka: &Kafka, topic: &str, offset: i64) -> TestResult<String> {
    let group = unique("group");
    let consumer = kafka.client.consumer(&group).assign([(topic, 0)]).await?;
    let control = consumer.control();
    eventually("the partition has a position", async || control.position((topic, 0)).await.is_ok()).await;
    control.commit_offsets([((topic, 0), offset)]).await?;
    consumer.close().await?;
    Ok(group)
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn a_compacted_topic_is_read_to_its_end_across_the_gaps() -> TestResult {
    let kafka = real_kafka().await?;
    let configs =
        [("cleanup.policy", "compact"), ("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0.01")];
    let topic = kafka.topic_with(1, &configs).await?;
    let in_a_gap = group_at(&kafka, &topic, 98).await?;

    // The first batch loses its head, its tail and much between. The second loses every record, and
    // stays as an empty batch, since it is its producer's last.
    let survives = |number: u32| number >= 200 || (number < 100 && number % 10 == 5);
    let record = |number| {
        let has_own_key = survives(number) && number != 200;
        numbered(&topic, number).with_key(if has_own_key { number.to_string() } else { "shared".to_owned() })
    };
    for numbers in [0..100, 100..200, 200..210] {
        write_aged(&kafka, HOUR, numbers.map(record)).await?;
    }
    // The cleaner leaves the newest segment alone, so this starts another.
    write_aged(&kafka, 0, [record(210)]).await?;
    let survivors = Vec::from_iter((0..=210).filter(|number| survives(*number)).map(i64::from));
    until_only_these_remain(&kafka, &topic, &survivors).await;

    assert_eq!(offsets_read(&kafka, &topic, &unique("group")).await?, survivors);
    assert_eq!(offsets_read(&kafka, &topic, &in_a_gap).await?, Vec::from_iter(200..=210));
    assert!(!kafka.events.any(|event| matches!(event, Event::OffsetOutOfRange { .. })));
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn an_offset_that_retention_has_removed_is_reported_and_reading_goes_on_from_the_nearest() -> TestResult
{
    let kafka = real_kafka().await?;
    let topic = kafka.topic_with(1, &[("retention.ms", "600000"), ("segment.ms", "60000")]).await?;
    let group = group_at(&kafka, &topic, 3).await?;
    write_aged(&kafka, HOUR, (0..10).map(|number| numbered(&topic, number))).await?;
    write_aged(&kafka, 0, (10..20).map(|number| numbered(&topic, number))).await?;
    let survivors = Vec::from_iter(10..20);
    until_only_these_remain(&kafka, &topic, &survivors).await;

    assert_eq!(offsets_read(&kafka, &topic, &group).await?, survivors);
    let reported = kafka.events.entries().into_iter().filter_map(|event| match event {
        Event::OffsetOutOfRange { partition, wanted, resumed_at, .. } => {
            Some((partition, wanted, resumed_at))
        }
        _ => None,
    });
    assert_eq!(Vec::from_iter(reported), [((&topic, 0).into(), 3, 10)]);
    Ok(())
}
