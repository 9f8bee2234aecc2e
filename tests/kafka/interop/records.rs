//! Records pass both ways, in every codec.

use std::time::UNIX_EPOCH;

use ottla::{Compression, Header, Message, Record};

use super::peers::{Java, Kcat, format_record};
use super::real_kafka;
use crate::support::*;

/// Each codec, and the name that Java and librdkafka give it.
const CODECS: &[(Compression, &str)] = &[
    (Compression::None, "none"),
    (Compression::Gzip, "gzip"),
    (Compression::Snappy, "snappy"),
    (Compression::Lz4, "lz4"),
    (Compression::Zstd, "zstd"),
];

/// Text that compresses, but in which no block is like another.
fn text(lines: std::ops::Range<u32>) -> String {
    lines.map(|line| format!("this is line {line} of some text;")).collect()
}

/// It spans several blocks of LZ4 (64 KiB) and of Java's Snappy (32 KiB).
fn large_text() -> String {
    text(0..7000)
}

fn samples(topic: &str) -> Vec<Record<'_>> {
    let at = |timestamp| Record::new(topic).with_timestamp(timestamp);
    // Timestamps go back as well as forth, by more than 32 bits can hold.
    let mut records = vec![
        at(1_700_000_000_000),
        at(5).with_key("").with_value(""),
        at(1_750_000_000_000).with_key("tombstone"),
        at(1_600_000_000_000).with_value(large_text()),
        at(7)
            .with_key(&[0, 255])
            .with_value(&[255, 0, 128])
            .with_header("h", "2")
            .with_null_header("é")
            .with_header("h", "")
            .with_header("h", "1"),
    ];
    records
        .extend((0..200).map(|n| at(1000 + i64::from(n)).with_key(n.to_string()).with_value(text(n..n + 3))));
    records
}

async fn topic_without_retention(kafka: &Kafka) -> TestResult<String> {
    kafka.topic_with(1, &[("retention.ms", "-1")]).await
}

/// Writes one batch.
async fn write(kafka: &Kafka, codec: Compression, records: &[Record<'_>]) -> TestResult {
    let producer =
        kafka.client.producer().compression(codec).batch_bytes(500_000).linger(TEST_TIMEOUT).await?;
    for record in records {
        producer.send(record).await?;
    }
    Ok(producer.close().await?)
}

/// A producer may leave a batch uncompressed, and then its codec would go untested.
async fn assert_stored_as(kafka: &Kafka, topic: &str, codec: &str) -> TestResult {
    let log = Kcat::reader(kafka, topic, "\n").set(["debug=fetch,msg"]).run(b"").await?.stderr;
    let log = String::from_utf8_lossy(&log);
    let fetches = Vec::from_iter(log.lines().filter(|line| line.contains("Enqueue")));
    let ending = format!(", {})", if codec == "none" { "uncompressed" } else { codec });
    assert!(
        !fetches.is_empty() && fetches.iter().all(|line| line.ends_with(&ending)),
        "the broker does not hold {codec} batches: {fetches:#?}"
    );
    Ok(())
}

/// Shows no more than the start of a record, as one is very long.
#[track_caller]
fn assert_same(read: &[String], written: &[String], codec: &str) {
    for (offset, (read, written)) in read.iter().zip(written).enumerate() {
        assert!(read == written, "{codec}, offset {offset}: read {read:.200}, but wrote {written:.200}");
    }
    assert_eq!(read.len(), written.len(), "{codec}");
}

fn format_records(records: &[Record<'_>]) -> Vec<String> {
    records.iter().map(|r| format_record(r.timestamp(), r.key(), r.value(), r.headers())).collect()
}

const KCAT_FORMAT: &str = "%T|%K|%k|%S|%s|%h\n";

/// A record in `KCAT_FORMAT`, without the end of the line.
fn as_kcat_prints(record: &Record<'_>) -> String {
    let sized = |field: Option<&[u8]>| match field {
        Some(bytes) => format!("{}|{}", bytes.len(), bytes.escape_ascii()),
        None => "-1|".to_owned(),
    };
    let header = |header: Header<'_>| {
        format!("{}={}", header.name_bytes().escape_ascii(), header.value().unwrap_or(b"NULL").escape_ascii())
    };
    let headers = Vec::from_iter(record.headers().map(header)).join(",");
    let timestamp = record.timestamp().expect("a timestamp");
    format!("{timestamp}|{}|{}|{headers}", sized(record.key()), sized(record.value()))
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn java_reads_every_field_that_ottla_writes_in_every_codec() -> TestResult {
    let kafka = real_kafka().await?;
    let java = Java::start(&kafka).await?;
    for &(codec, name) in CODECS {
        let topic = topic_without_retention(&kafka).await?;
        let records = samples(&topic);
        write(&kafka, codec, &records).await?;
        assert_stored_as(&kafka, &topic, name).await?;
        assert_same(&java.ask(&format!("read {topic}")).await?, &format_records(&records), name);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_reads_every_field_that_java_writes_in_every_codec() -> TestResult {
    let kafka = real_kafka().await?;
    let java = Java::start(&kafka).await?;
    for &(_, name) in CODECS {
        let topic = topic_without_retention(&kafka).await?;
        let records = samples(&topic);
        java.ask(&format!("producer {name} compression.type={name} batch.size=500000 linger.ms=60000"))
            .await?;
        for record in &records {
            java.send(name, record).await?;
        }
        java.ask(&format!("flush {name}")).await?;
        assert_stored_as(&kafka, &topic, name).await?;

        let messages = read_to_end(&kafka.client, &topic).await?;
        let read =
            messages.iter().map(|m| format_record(Some(m.timestamp()), m.key(), m.value(), m.headers()));
        assert_same(&Vec::from_iter(read), &format_records(&records), name);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn kcat_reads_every_field_that_ottla_writes_in_every_codec() -> TestResult {
    let kafka = real_kafka().await?;
    for &(codec, name) in CODECS {
        let topic = topic_without_retention(&kafka).await?;
        let records = samples(&topic);
        write(&kafka, codec, &records).await?;
        assert_stored_as(&kafka, &topic, name).await?;

        let printed = Kcat::reader(&kafka, &topic, KCAT_FORMAT).run(b"").await?.stdout;
        let lines = printed.trim_ascii_end().split(|byte| *byte == b'\n');
        let read = Vec::from_iter(lines.map(|line| line.escape_ascii().to_string()));
        assert_same(&read, &Vec::from_iter(records.iter().map(as_kcat_prints)), name);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_reads_every_field_that_kcat_writes_in_every_codec() -> TestResult {
    let kafka = real_kafka().await?;
    let large = large_text();
    let input = format!("|\nkey|\n|value\n{large}\n");
    for &(_, name) in CODECS {
        let topic = kafka.topic(1).await?;
        let started = UNIX_EPOCH.elapsed()?.as_millis() as i64;
        let producer = || Kcat::producer(&kafka, &topic).with(&["-z", name]).set(["linger.ms=200"]);
        // Headers hold for a whole run, as does -Z, which makes what is empty absent.
        producer().with(&["-H", "h=2", "-H", "null", "-H", "h=", "-H", "h=1"]).run(input.as_bytes()).await?;
        producer().with(&["-Z"]).run(input.as_bytes()).await?;
        assert_stored_as(&kafka, &topic, name).await?;

        let bare = || Record::new(&topic);
        let headed = || {
            bare().with_header("h", "2").with_null_header("null").with_header("h", "").with_header("h", "1")
        };
        let written = [
            headed().with_key("").with_value(""),
            headed().with_key("key").with_value(""),
            headed().with_key("").with_value("value"),
            headed().with_value(&large),
            bare(),
            bare().with_key("key"),
            bare().with_value("value"),
            bare().with_value(&large),
        ];
        let messages = read_to_end(&kafka.client, &topic).await?;
        let read = messages.iter().map(|m| format_record(None, m.key(), m.value(), m.headers()));
        assert_same(&Vec::from_iter(read), &format_records(&written), name);

        // kcat cannot be given a timestamp, but it can tell which ones it chose.
        let timestamps = Kcat::reader(&kafka, &topic, "%T\n").numbers().await?;
        assert!(timestamps.iter().all(|timestamp| *timestamp >= started), "{name}: {timestamps:?}");
        assert_eq!(Vec::from_iter(messages.iter().map(Message::timestamp)), timestamps, "{name}");
    }
    Ok(())
}
