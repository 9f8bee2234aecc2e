//! Copying a topic exactly, with the recipe in `docs/recipes.md`.

use ottla::{Client, Message, Record};

use crate::support::*;

async fn mirror(source: &Client, target: &Client, from: &str, to: &str) -> ottla::Result<()> {
    let producer = target.producer().await?;
    let mut consumer = source.consumer(format!("mirror-{from}")).subscribe([from]).until_end().await?;
    while let Some(batch) = consumer.recv_batch(10_000).await? {
        for message in &batch {
            let copy = message.to_record(to).with_partition(message.partition());
            producer.send(copy.with_timestamp(message.timestamp())).await?;
        }
        producer.flush().await?; // The copies are stored before their originals are acked.
        batch.ack();
    }
    producer.close().await?;
    consumer.close().await
}

fn content(message: &Message) -> (u32, i64, Record<'_>) {
    (message.partition(), message.timestamp(), message.to_record(""))
}

#[test]
fn the_recipe_is_the_one_in_the_manual() {
    let function = |text: &'static str| text.split("async fn mirror").nth(1)?.split("\n}").next();
    assert_eq!(function(include_str!("../../../docs/recipes.md")), function(include_str!("mirror.rs")));
}

#[tokio::test]
async fn a_mirror_keeps_every_field_and_goes_on_where_it_stopped() -> TestResult {
    let kafka = Kafka::start().await?;
    let forever = [("retention.ms", "-1")];
    let (from, to) = (kafka.topic_with(3, &forever).await?, kafka.topic_with(3, &forever).await?);
    let fields = [None, Some(""), Some("text")];
    let mut records = Vec::new();
    for (partition, key) in (0..).zip(fields) {
        for (value, timestamp) in fields.into_iter().zip([Record::NO_TIMESTAMP, 1_700_000_000_000, 0]) {
            let record = Record::new(&from).with_optional_key(key).with_optional_value(value);
            let record = record.with_header("h", "1").with_null_header(b"\xff").with_header("h", "");
            records.push(record.with_partition(partition).with_timestamp(timestamp));
        }
    }
    let producer = kafka.client.producer().await?;
    for part in [&records[..4], &records[4..]] {
        for record in part {
            producer.send(record).await?;
        }
        producer.flush().await?;
        wait_for("the mirror", mirror(&kafka.client, &kafka.builder().await?, &from, &to)).await?;
    }

    let (originals, copies) =
        (read_to_end(&kafka.client, &from).await?, read_to_end(&kafka.client, &to).await?);
    assert_eq!(Vec::from_iter(copies.iter().map(content)), Vec::from_iter(originals.iter().map(content)));
    let copied =
        copies.iter().map(|copy| (copy.key(), copy.value(), Some(copy.timestamp()), copy.headers().len()));
    let sent = records.iter().map(|record| (record.key(), record.value(), record.timestamp(), 3));
    assert_eq!(Vec::from_iter(copied), Vec::from_iter(sent));
    Ok(())
}

#[tokio::test]
async fn headers_are_changed_in_place() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut record = Record::new(&topic);
    for (name, value) in
        [("a", "1"), ("b", "2"), ("a", "3"), ("x-c", "4"), ("d", "5"), ("b", "6"), ("d", "7")]
    {
        record.add_header(name, value);
    }
    record.set_header("a", "8");
    record.remove_header("b");
    record.retain_headers(|header| !header.name().starts_with("x-"));
    kafka.client.producer().await?.send(record).await?.await?;

    let expected = Record::new(&topic).with_header("d", "5").with_header("d", "7").with_header("a", "8");
    assert_eq!(read_to_end(&kafka.client, &topic).await?[0].to_record(&topic), expected);
    Ok(())
}
