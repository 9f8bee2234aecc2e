//! What goes in comes out.

use ottla::{Acks, Compression, Message, Record};

use crate::support::*;

fn as_record(message: &Message) -> Record<'_> {
    let mut record = Record::new(message.topic()).with_timestamp(message.timestamp());
    if let Some(key) = message.key() {
        record = record.with_key(key);
    }
    if let Some(value) = message.value() {
        record = record.with_value(value);
    }
    for header in message.headers() {
        record = match header.value() {
            Some(value) => record.with_header(header.name_bytes(), value),
            None => record.with_null_header(header.name_bytes()),
        };
    }
    record
}

#[tokio::test]
async fn every_field_survives_every_codec() -> TestResult {
    let kafka = Kafka::start().await?;
    let large = "compressible ".repeat(20_000);
    let codecs =
        [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    for codec in codecs {
        let topic = kafka.topic_with(1, &[("retention.ms", "-1")]).await?;
        let record = |timestamp| Record::new(&topic).with_timestamp(timestamp);
        let records = [
            record(1_700_000_000_000),
            record(0).with_key("").with_value(""),
            record(1_600_000_000_000).with_key("tombstone"),
            record(5).with_value(&large),
            record(7)
                .with_key(&[0, 255])
                .with_header("h", "1")
                .with_null_header("é")
                .with_header("h", "")
                .with_header("", "2"),
        ];
        let producer = kafka.client.producer().compression(codec).linger(TEST_TIMEOUT).await?;
        for record in &records {
            producer.send(record).await?;
        }
        producer.close().await?;

        let messages = read_to_end(&kafka.client, &topic).await?;
        assert_eq!(Vec::from_iter(messages.iter().map(as_record)), records, "{codec:?}");
        let detached = Vec::from_iter(messages.iter().map(Message::detach));
        assert_eq!(Vec::from_iter(detached.iter().map(as_record)), records, "{codec:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_delivery_names_the_offset_and_the_time_that_a_reader_sees() -> TestResult {
    let kafka = Kafka::start().await?;
    for time_type in ["CreateTime", "LogAppendTime"] {
        let topic = kafka.topic_with(3, &[("message.timestamp.type", time_type)]).await?;
        let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let producer = kafka.client.producer().await?;
        let before = now();
        let mut deliveries = Vec::new();
        for number in 0..50 {
            deliveries.push(producer.send(numbered(&topic, number).with_key(number.to_string())).await?);
        }
        producer.flush().await?;
        let messages = read_to_end(&kafka.client, &topic).await?;
        assert_eq!(messages.len(), 50);
        for message in messages {
            let stored = (&mut deliveries[number_of(message.value()) as usize]).await?;
            let seen = (message.partition(), Some(message.offset()), message.timestamp());
            assert_eq!((stored.partition, stored.offset, stored.timestamp), seen, "{time_type}");
            assert!((before - 1000..=now()).contains(&stored.timestamp));
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_tasks_records_keep_their_order_under_every_kind_of_ack() -> TestResult {
    let kafka = Kafka::start().await?;
    for acks in [Acks::None, Acks::Leader, Acks::All] {
        let topic = kafka.topic(4).await?;
        let producer = kafka.client.producer().acks(acks).batch_bytes(2000).buffer_bytes(20_000).await?;
        let tasks = Vec::from_iter((0..8_u8).map(|task| {
            let (producer, topic) = (producer.clone(), topic.clone());
            tokio::spawn(async move {
                for number in 0..999 {
                    producer.send(numbered(&topic, number).with_key(&[task])).await?;
                }
                producer.send(&numbered(&topic, 999).with_key(&[task])).await?.await
            })
        }));
        for task in tasks {
            assert_eq!(wait_for("a sender", task).await??.offset.is_none(), acks == Acks::None);
        }
        producer.close().await?;

        eventually("all have replicated", async || {
            read_to_end(&kafka.client, &topic).await.unwrap().len() >= 8000
        })
        .await;
        let messages = read_to_end(&kafka.client, &topic).await?;
        for task in 0..8 {
            let own = messages.iter().filter(|message| message.key() == Some(&[task]));
            assert!(own.map(|message| number_of(message.value())).eq(0..1000), "{acks:?}");
        }
    }
    Ok(())
}
