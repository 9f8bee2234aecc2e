//! librdkafka, driven through kcat.

use std::collections::BTreeSet;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{LIFETIME_SECONDS, record, spawn};
use crate::support::{HandledRecord, Kafka, Recorder, TestResult, wait_for};

/// A kcat command line.
pub(crate) struct Kcat(Command);

impl Kcat {
    fn new(kafka: &Kafka, arguments: &[&str]) -> Self {
        let mut command = Command::new("kcat");
        command.args(["-b", &kafka.bootstrap]).args(arguments).stderr(Stdio::piped());
        Self(command)
    }

    /// Writes each line of its input: `KEY|VALUE`, or a value alone.
    pub(crate) fn producer(kafka: &Kafka, topic: &str) -> Self {
        Self::new(kafka, &["-P", "-t", topic, "-K", "|"]).set(["enable.idempotence=true"])
    }

    /// Prints all that a topic holds, in kcat's `-f` format.
    pub(crate) fn reader(kafka: &Kafka, topic: &str, format: &str) -> Self {
        Self::new(kafka, &["-C", "-t", topic, "-e", "-f", format])
            .set(["check.crcs=true", "fetch.wait.max.ms=10"])
    }

    /// Reads in a group. Give the topic last.
    pub(crate) fn member(kafka: &Kafka, group: &str, format: &str) -> Self {
        Self::new(kafka, &["-G", group, "-u", "-f", format]).set(["auto.offset.reset=earliest"])
    }

    pub(crate) fn with(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    /// Adds librdkafka settings, each as `NAME=VALUE`.
    pub(crate) fn set<'a>(mut self, settings: impl IntoIterator<Item = &'a str>) -> Self {
        for setting in settings {
            self.0.args(["-X", setting]);
        }
        self
    }

    /// Runs to its end, which must be a success.
    pub(crate) async fn run(mut self, input: &[u8]) -> TestResult<Output> {
        let mut process = spawn(&mut self.0)?;
        let mut stdin = process.stdin.take().expect("a pipe");
        let feed = async move { stdin.write_all(input).await };
        let (fed, output) =
            wait_for("kcat to end", async { tokio::join!(feed, process.wait_with_output()) }).await;
        let output = output?;
        assert!(output.status.success(), "{:?} failed: {}", self.0, String::from_utf8_lossy(&output.stderr));
        fed?;
        Ok(output)
    }

    /// Runs to its end, and returns the number that each line of its output holds.
    pub(crate) async fn numbers(self) -> TestResult<Vec<i64>> {
        String::from_utf8(self.run(b"").await?.stdout)?.lines().map(|line| Ok(line.parse()?)).collect()
    }

    /// Leaves a [`member`](Self::member) running. Its format must be [`KcatMember::FORMAT`].
    pub(crate) fn start(mut self) -> TestResult<KcatMember> {
        let (records, notices) = (Recorder::new(), Recorder::new());
        let watcher = tokio::spawn(watch(spawn(&mut self.0)?, records.clone(), notices.clone()));
        Ok(KcatMember { records, notices, watcher })
    }
}

pub(crate) struct KcatMember {
    records: Recorder<String>,
    notices: Recorder<String>,
    watcher: JoinHandle<()>,
}

impl KcatMember {
    pub(crate) const FORMAT: &str = "%p %s\n";

    /// What it owns now, going by the rebalances that it has announced.
    pub(crate) fn partitions(&self) -> TestResult<Vec<u32>> {
        let notices = self.notices.entries();
        let mut owned = BTreeSet::new();
        assert!(!self.watcher.is_finished(), "kcat has ended: {notices:#?}");
        for notice in notices.iter().filter(|notice| notice.contains(" rebalanced")) {
            for (number, _) in notice.split('[').skip(1).filter_map(|rest| rest.split_once(']')) {
                if notice.contains("revoke") {
                    owned.remove(&number.parse()?);
                } else {
                    owned.insert(number.parse()?);
                }
            }
        }
        Ok(owned.into_iter().collect())
    }

    pub(crate) fn handled(&self) -> TestResult<Vec<HandledRecord>> {
        self.records.entries().iter().map(|line| record(line)).collect()
    }
}

impl Drop for KcatMember {
    fn drop(&mut self) {
        self.watcher.abort();
        // The test harness shows this only if the test has failed.
        println!("kcat said: {:#?}", self.notices.entries());
    }
}

/// Owns the process, so that it is killed when this ends or is cancelled.
async fn watch(mut process: Child, records: Recorder<String>, notices: Recorder<String>) {
    let stdout = process.stdout.take().expect("a pipe");
    let stderr = process.stderr.take().expect("a pipe");
    let both = async { tokio::join!(keep_lines(stdout, records), keep_lines(stderr, notices)) };
    let _ = timeout(Duration::from_secs(LIFETIME_SECONDS), both).await;
}

async fn keep_lines(pipe: impl AsyncRead + Unpin, log: Recorder<String>) {
    let mut lines = BufReader::new(pipe).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        if !line.starts_with("% Reached end") {
            log.push(line);
        }
    }
}
