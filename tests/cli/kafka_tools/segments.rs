//! `dump-log` beside Kafka's DumpLogSegments, on files that a real broker wrote.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ottla::Record;
use serde_json::Value;

use crate::harness::{Ottla, java_tool, real_kafka};
use crate::peers::Java;
use crate::support::{Kafka, TestResult, eventually, unique};

/// Where `scripts/kafka` keeps the leader's copy of partition 0.
async fn folder_of(kafka: &Kafka, topic: &str) -> TestResult<PathBuf> {
    let port = env::var("KAFKA_PORT").unwrap_or_else(|_| "19090".to_owned());
    let home =
        env::var_os("KAFKA_DIR").map_or(env::temp_dir().join(format!("ottla-kafka-{port}")), PathBuf::from);
    let folder = home.join(format!("run/data-{}/{topic}-0", kafka.leader(topic, 0).await?));
    assert!(folder.is_dir(), "this test needs the cluster of scripts/kafka, with its data in {folder:?}");
    Ok(folder)
}

/// Every codec, with and without a producer id, and transactions that end both ways.
async fn write_all_kinds(kafka: &Kafka, java: &Java, topic: &str) -> TestResult {
    let value = "again ".repeat(30);
    let record =
        || Record::new(topic).with_key("k").with_value(&value).with_header("a", "1").with_null_header("b");
    for (index, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let id = unique("transactions");
        java.ask(&format!("producer p transactional.id={id} compression.type={codec} linger.ms=9000"))
            .await?;
        java.ask("begin p").await?;
        for record in [record(), Record::new(topic).with_value(""), record().with_key("")] {
            java.send("p", &record).await?;
        }
        java.ask("flush p").await?;
        java.ask(if index % 2 == 0 { "commit p" } else { "abort p" }).await?;
    }
    eventually("the markers are written", async || {
        java.ask(&format!("stable-end {topic}")).await.unwrap() == ["20"]
    })
    .await;
    let producer = kafka.client.producer().idempotent(false).await?;
    for _ in 0..3 {
        producer.send(Record::new(topic).with_key("tombstone")).await?.await?;
    }
    Ok(())
}

/// One of our objects, as DumpLogSegments would print it. Its fields that we lack are left out.
fn in_kafkas_words(object: &Value, clock: &str) -> Vec<String> {
    let field = |name: &str| match &object[name] {
        Value::Null => "-1".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let named = |pairs: &[(&str, &str)]| {
        Vec::from_iter(pairs.iter().map(|(theirs, ours)| format!("{theirs}: {}", field(ours))))
    };
    match &*field("type") {
        "batch" => named(&[
            ("baseOffset", "base_offset"),
            ("lastOffset", "last_offset"),
            ("count", "records"),
            ("baseSequence", "base_sequence"),
            ("producerId", "producer_id"),
            ("producerEpoch", "producer_epoch"),
            ("partitionLeaderEpoch", "leader_epoch"),
            ("isTransactional", "transactional"),
            ("isControl", "control"),
            ("position", "position"),
            (if object["log_append_time"] == true { "LogAppendTime" } else { "CreateTime" }, "max_timestamp"),
            ("size", "size"),
            ("compresscodec", "compression"),
            ("crc", "crc"),
            ("isvalid", "crc_valid"),
        ]),
        "record" => {
            let mut words = named(&[("offset", "offset"), (clock, "timestamp")]);
            for (ours, theirs) in [("key", "key"), ("value", "payload")] {
                words.push(format!(
                    "{ours}Size: {}",
                    object[ours].as_str().map_or(-1, |text| text.len() as i64)
                ));
                words.extend(object[ours].as_str().map(|text| format!("{theirs}: {text}")));
            }
            let names =
                object["headers"].as_array().unwrap().iter().map(|header| header["name"].as_str().unwrap());
            words.push(format!("headerKeys: [{}]", Vec::from_iter(names).join(",")));
            words
        }
        "offset_entry" => named(&[("offset", "offset"), ("position", "position")]),
        _ => named(&[("timestamp", "timestamp"), ("offset", "offset")]),
    }
}

/// Asserts that both tools see the same in a file, and returns what that is.
async fn compare(file: &Path, dump: &str, clock: &str) -> TestResult<Vec<Value>> {
    let words = if file.extension().is_some_and(|kind| kind == "log") { "--print-data" } else { "" };
    let objects = Ottla::offline(&format!("dump-log --json {words}")).arg(file).run().await?.json();
    let mut ours = Vec::new();
    for object in &objects {
        ours.push(in_kafkas_words(object, clock));
        ours.extend(
            object["marker"].as_str().map(|marker| vec![format!("endTxnMarker: {}", marker.to_uppercase())]),
        );
    }
    let section =
        dump.split("Dumping ").find(|section| section.starts_with(&format!("{}\n", file.display())));
    let is_item = |line: &&str| {
        ["baseOffset: ", "| offset: ", "offset: ", "timestamp: "].iter().any(|start| line.starts_with(start))
    };
    // Kafka takes the first zeros of an active index for an entry.
    let is_filling = |line: &&str| line.starts_with("timestamp: 0 ") || line.ends_with(" position: 0");
    let theirs =
        Vec::from_iter(section.ok_or("no dump")?.lines().filter(is_item).filter(|line| !is_filling(line)));
    assert_eq!(ours.len(), theirs.len(), "{file:?}: {ours:#?} {theirs:#?}");
    for (words, line) in ours.iter().zip(theirs) {
        assert!(
            words.iter().all(|word| format!(" {line} ").contains(&format!(" {word} "))),
            "{words:?} is not {line}"
        );
    }
    Ok(objects)
}

#[tokio::test]
#[ignore = "needs real Kafka and Java"]
async fn dump_log_agrees_with_kafkas_tool_on_closed_and_active_segments() -> TestResult {
    let kafka = real_kafka().await?;
    let java = Java::start(&kafka).await?;
    for clock in ["CreateTime", "LogAppendTime"] {
        let configs =
            [("index.interval.bytes", "1"), ("segment.bytes", "1048576"), ("message.timestamp.type", clock)];
        let topic = kafka.topic_with(1, &configs).await?;
        write_all_kinds(&kafka, &java, &topic).await?;
        // The second of these does not fit in the first segment.
        let producer = kafka.client.producer().await?;
        for size in [600_000, 600_000, 1, 1] {
            producer.send(Record::new(&topic).with_value("x".repeat(size))).await?.await?;
        }

        let mut files = Vec::from_iter(
            fs::read_dir(folder_of(&kafka, &topic).await?)?.map(|entry| entry.unwrap().path()),
        );
        files.retain(|file| {
            file.extension().is_some_and(|kind| kind == "log" || kind == "index" || kind == "timeindex")
        });
        assert_eq!(files.len(), 6, "{files:?}");
        assert!(
            files.iter().any(|file| file.metadata().unwrap().len() > 10_000_000),
            "no index is preallocated"
        );
        let list = Vec::from_iter(files.iter().map(|file| file.display().to_string())).join(",");
        let tool = java_tool("DumpLogSegments", &format!("--print-data-log --files {list}")).await?;
        let dump = tool.finish_with(b"").await?.text();

        let mut seen = BTreeSet::new();
        for file in &files {
            let objects = compare(file, &dump, clock).await?;
            assert!(!objects.is_empty(), "{file:?}");
            let kinds = objects.iter().flat_map(|object| [&object["compression"], &object["marker"]]);
            seen.extend(kinds.filter_map(|kind| kind.as_str().map(str::to_owned)));
        }
        assert_eq!(Vec::from_iter(seen), ["abort", "commit", "gzip", "lz4", "none", "snappy", "zstd"]);
    }
    Ok(())
}
