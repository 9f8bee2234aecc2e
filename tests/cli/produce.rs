//! `ottla produce`.

use std::fs;

use ottla::Message;
use serde_json::json;

use crate::harness::{DB2_LOG, Ottla, TempDir};
use crate::support::{Kafka, TestResult, read_to_end, unique};

const DB2_FLAGS: &str =
    r"--record-start ^\d{4}-\d\d-\d\d- --key-regex PID\s*:\s*(\d+)\s*TID --partitioner java-string";

/// `PARTITION KEY=VALUE` for each record, with `-` for no key.
pub(crate) async fn contents(kafka: &Kafka, topic: &str) -> TestResult<Vec<String>> {
    let describe = |message: &Message| {
        let key = message.key().unwrap_or(b"-");
        let value = message.value().expect("a value");
        format!("{} {}={}", message.partition(), key.escape_ascii(), value.escape_ascii())
    };
    Ok(read_to_end(&kafka.client, topic).await?.iter().map(describe).collect())
}

#[tokio::test]
async fn db2_log_puts_pid_14103_on_partition_1_of_2() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let ended =
        Ottla::on(&kafka, &format!("produce {topic} {DB2_FLAGS}")).arg(DB2_LOG).run().await?.exits(0, &[]);

    let messages = read_to_end(&kafka.client, &topic).await?;
    let on = |partition| messages.iter().filter(|message| message.partition() == partition).count();
    let summary = format!(
        "Stored 60 record(s) in {topic}.\n  partition 0: {}\n  partition 1: {}\n\
         1 record(s) have no key, as none was found in them.\n60 blank line(s) after records are left out.\n",
        on(0),
        on(1)
    );
    assert_eq!((&*ended.stdout, ended.stderr), (&b""[..], summary));
    for (partition, count) in [(0, 0), (1, 9)] {
        let shown =
            Ottla::on(&kafka, &format!("consume {topic} --partition {partition} --until-end")).run().await?;
        assert_eq!(shown.text().matches("PID     : 14103 ").count(), count);
    }
    Ok(())
}

#[tokio::test]
async fn the_way_that_a_log_was_saved_changes_no_record() -> TestResult {
    let kafka = Kafka::start().await?;
    let log = fs::read_to_string(DB2_LOG)?;
    let windows = format!("\u{feff}{}", log.replace('\n', "\r\n"));
    let mut seen = Vec::new();
    for file in [
        log.clone().into_bytes(),
        format!("the end of an older record\n{}", log.trim_end()).into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        let topic = kafka.topic(2).await?;
        Ottla::on(&kafka, &format!("produce {topic} {DB2_FLAGS}"))
            .run_with(file)
            .await?
            .exits(0, &["Stored 60 "]);
        // The one record without a key may land anywhere.
        let (keyless, keyed): (Vec<_>, Vec<_>) =
            contents(&kafka, &topic).await?.into_iter().partition(|record| record[2..].starts_with("-="));
        seen.push((keyless[0][2..].to_owned(), keyed));
    }
    assert!(seen.iter().all(|records| *records == seen[0]));
    Ok(())
}

#[tokio::test]
async fn keys_come_from_a_flag_a_separator_or_a_pattern() -> TestResult {
    let kafka = Kafka::start().await?;
    for (flags, without_key, expected) in [
        ("", 0, [r"0 -=a\tb\tc", "0 -=", r"0 -=id \xc9!"]),
        ("--key k", 0, [r"0 k=a\tb\tc", "0 k=", r"0 k=id \xc9!"]),
        (r"--key-separator \t", 2, [r"0 a=b\tc", "0 -=", r"0 -=id \xc9!"]),
        (r"--key-regex id.(\S+)", 2, [r"0 -=a\tb\tc", "0 -=", r"0 \xc9!=id \xc9!"]),
        ("--key-regex [b-d]", 1, [r"0 b=a\tb\tc", "0 -=", r"0 d=id \xc9!"]),
    ] {
        let topic = kafka.topic(1).await?;
        let ended = Ottla::on(&kafka, &format!("produce {topic} --json {flags}"))
            .run_with(b"a\tb\tc\n\nid \xc9!")
            .await?;
        assert_eq!(ended.json()[0]["without_key"], without_key, "{flags}");
        assert_eq!(contents(&kafka, &topic).await?, expected, "{flags}");
    }
    Ok(())
}

#[tokio::test]
async fn records_land_where_the_partition_command_says() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(7).await?;
    let keys = String::from_iter((0..200).map(|key| format!("key-{key}\n")));
    let counts = async |flags: &str| {
        let ended = Ottla::on(&kafka, &format!("produce {topic} --key-regex .+ --json {flags}"))
            .run_with(&keys)
            .await;
        let summary = ended.unwrap().json().remove(0);
        json!(Vec::from_iter(summary["partitions"].as_array().unwrap().iter().map(|entry| &entry["records"])))
    };
    let spreads = Ottla::offline("partition --partitions 7 --json").run_with(&keys).await?.json();
    for spread in &spreads {
        assert_eq!(
            counts(&format!("--partitioner {}", spread["partitioner"].as_str().unwrap())).await,
            spread["counts"]
        );
    }
    assert_eq!(counts("").await, spreads[0]["counts"]);
    assert_eq!(counts("--partitioner round-robin").await, json!([29, 29, 29, 29, 28, 28, 28]));
    assert_ne!(counts("--partitioner random").await, counts("--partitioner random").await);
    Ok(())
}

#[tokio::test]
async fn files_are_read_in_order_with_headers_and_each_codec() -> TestResult {
    let kafka = Kafka::start().await?;
    let folder = TempDir::new()?;
    let first = folder.file("first", "1")?;
    let last = folder.file("last", b"\xff\xfe3\0")?;
    let topic = kafka.topic(2).await?;
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let words = format!("produce {topic} --partition 1 --compression {codec} --header a=b=c --header a=");
        Ottla::on(&kafka, &words)
            .arg(&first)
            .arg("-")
            .arg(&last)
            .run_with("2\n")
            .await?
            .exits(0, &["partition 1: 3"]);
    }
    let read = Ottla::on(&kafka, &format!("consume {topic} -e -f %p:%s:%h;")).run().await?;
    assert_eq!(read.text(), "1:1:a=b=c,a=;1:2:a=b=c,a=;1:3:a=b=c,a=;".repeat(5));
    Ok(())
}

#[tokio::test]
async fn summary_accounts_for_all_of_the_input() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let words = format!(r"produce {topic} --partition 1 --record-start ^@ --key-regex ^id=(\d+)$");
    let input = "older\nstill older\n@a\n\nid=7\n\n \n@b\n\n";
    let summary = json!({
        "topic": topic, "stored": 2, "partitions": [{"partition": 1, "records": 2}], "failed": 0, "too_large": 0,
        "without_key": 1, "late_parts": 0, "lines_before_first_record": 2, "trailing_blank_lines": 3,
        "damaged_characters": 0,
    });
    assert_eq!(Ottla::on(&kafka, &words).arg("--json").run_with(input).await?.json(), [summary]);
    assert_eq!(contents(&kafka, &topic).await?, [r"1 7=@a\n\nid=7", "1 -=@b"]);
    let remarks = ["1 record(s) have no key", "2 line(s) before the first record", "3 blank line(s)"];
    Ottla::on(&kafka, &words).run_with(input).await?.exits(0, &remarks);
    Ottla::on(&kafka, &words).run_with("a,b\n").await?.exits(1, &["no line of standard input matches"]);
    Ottla::on(&kafka, &words)
        .run_with("a\n".repeat(1000) + "@")
        .await?
        .exits(0, &["warning: none of the first"]);
    Ottla::on(&kafka, &words).run().await?.exits(0, &["Stored 0 "]);
    Ok(())
}

#[tokio::test]
async fn a_record_that_is_too_large_is_refused_with_its_line_and_the_rest_are_stored() -> TestResult {
    let kafka = Kafka::start().await?;
    // Too large for the reader, for the producer once it is framed, and for the topic.
    for size in [3 << 20, 1_048_580, 50_000] {
        let topic = kafka.topic_with(1, &[("max.message.bytes", "20000")]).await?;
        let ended =
            Ottla::on(&kafka, &format!("produce {topic}")).run_with(format!("a\n{}\nb\n", "x".repeat(size)));
        ended.await?.exits(1, &["line 2 of standard input", "Stored 2 ", "1 record(s) were not stored"]);
        assert_eq!(contents(&kafka, &topic).await?, ["0 -=a", "0 -=b"]);
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_line_without_end_takes_no_more_memory_than_a_record() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut running = Ottla::on(&kafka, &format!("produce {topic}")).start()?;
    running.write("a\n").await?;
    let mebibyte = vec![b'x'; 1 << 20];
    for _ in 0..128 {
        running.write(&mebibyte).await?;
    }
    assert!(running.peak_memory_mib()? < 64);
    running.finish_with(b"").await?.exits(1, &["line 2 "]);
    Ok(())
}

#[tokio::test]
async fn nothing_is_sent_if_a_file_cannot_be_read() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    for (path, cause) in [("no-such.log", "cannot read no-such.log"), (".", "directory")] {
        Ottla::on(&kafka, &format!("produce {topic}")).arg(DB2_LOG).arg(path).run().await?.exits(1, &[cause]);
    }
    assert_eq!(contents(&kafka, &topic).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_missing_topic_or_partition_fails_before_any_input_comes() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let missing = unique("missing");
    for (words, code, cause) in [
        (&*missing, 1, &*missing),
        (&format!("{topic} --partition 1"), 1, "no partition 1"),
        ("not/legal", 2, "'/'"),
    ] {
        Ottla::on(&kafka, &format!("produce {words}")).start()?.wait().await?.exits(code, &[cause]);
    }
    Ok(())
}
