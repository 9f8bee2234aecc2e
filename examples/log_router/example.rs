//! Routes the records of a Db2 diagnostic log to two partitions by process id, and reads them back.
//!
//! `cargo run --example log_router [FILE]`. Without a file it reads a made-up log. It gives up after 60 s.

#[path = "../common/mod.rs"]
mod common;
mod db2_log;
/// Encodings, line ends and records of several lines, as `ottla produce` reads them.
#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../src/bin/ottla/input/text/mod.rs"]
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::{env, fs};

use common::{Demo, Result, check, printable, unique};
use db2_log::Log;
use ottla::partitioner::HashMod;
use ottla::{Message, Record};

const SAMPLE: &[u8] = include_bytes!("../data/db2diag.log");

#[tokio::main]
async fn main() -> ExitCode {
    match read_log() {
        Ok(log) => common::run(async |demo| route(demo, &log).await).await,
        Err(error) => common::fail(&error.to_string()),
    }
}

fn read_log() -> Result<Log> {
    match &Vec::from_iter(env::args_os().skip(1))[..] {
        [] => Ok(Log::split(SAMPLE)?),
        [path] => {
            let name = path.display();
            let bytes = fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
            Ok(Log::split(&bytes).map_err(|error| format!("cannot read {name}: {error}"))?)
        }
        _ => Err("give one file at most; usage: log_router [FILE]".into()),
    }
}

async fn route(demo: &mut Demo, log: &Log) -> Result {
    println!("{log}\n");
    let topic = demo.topic("db2-log", 2, None).await?;

    // One key always hashes to one partition, and a partition keeps its order.
    let producer = demo.client.producer().partitioner(HashMod::java_string()).await?;
    for entry in &log.entries {
        let mut record = Record::new(&topic).with_value(&entry.text);
        if let Some(pid) = &entry.pid {
            record = record.with_key(pid);
        }
        producer.send(record).await.map_err(|error| format!("line {}: {error}", entry.line))?;
    }
    // `send` only queues. This waits until all are stored, and fails if any is not.
    producer.close().await?;

    let mut messages = Vec::new();
    let mut consumer = demo.client.consumer(unique("log-readers")).subscribe([&topic]).until_end().await?;
    while let Some(message) = consumer.recv().await? {
        // A message shares the buffer of its whole fetch, so keep a copy.
        messages.push(message.detach());
        message.ack();
    }
    consumer.close().await?;

    compare(log, &messages)
}

/// Prints where each PID went, and checks what came back against the log.
fn compare(log: &Log, messages: &[Message]) -> Result {
    check(messages.len() == log.entries.len(), "as many records come back as were sent")?;
    let mut by_pid: BTreeMap<_, (Vec<&[u8]>, Vec<&Message>)> = BTreeMap::new();
    for entry in &log.entries {
        by_pid.entry(entry.pid.as_deref()).or_default().0.push(&entry.text);
    }
    for message in messages {
        by_pid.entry(message.key()).or_default().1.push(message);
    }

    println!("{:>10}  {:>9}  {:>7}  the first one ends with", "PID", "partition", "records");
    for (pid, (mut sent, received)) in by_pid {
        let partitions = BTreeSet::from_iter(received.iter().map(|message| message.partition()));
        let mut texts = Vec::from_iter(received.iter().map(|message| message.value().unwrap_or_default()));
        if pid.is_some() {
            check(partitions.len() == 1, "a PID stays on one partition")?;
        } else {
            // Records without a key go to any partition, so they have no order.
            sent.sort_unstable();
            texts.sort_unstable();
        }
        check(texts == sent, "each PID's records come back whole and in order")?;
        if pid == Some(b"14103") {
            check(partitions.contains(&1), "PID 14103 lands on partition 1")?;
        }

        let partition = pid.and(partitions.first()).map_or("any".to_owned(), u32::to_string);
        let pid = printable(pid.unwrap_or(b"none"));
        let last_line = texts[0].rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let excerpt = printable(last_line.trim_ascii());
        println!("{pid:>10}  {partition:>9}  {:>7}  {excerpt:.60}", texts.len());
    }
    println!("\n{} record(s) came back. Each PID kept to one partition, and kept its order.", messages.len());
    Ok(())
}
