//! For tests of `Consumer::run`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ottla::{Client, Run};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Kafka, Outcome, numbered, soon};

/// Stores these numbers with key `number % keys`. `keys` is a multiple of `partitions`.
pub(crate) async fn fill_keyed(
    client: &Client,
    topic: &str,
    partitions: u32,
    keys: u32,
    numbers: Range<u32>,
) -> Outcome {
    let producer = client.producer().await?;
    for number in numbers {
        let record = numbered(topic, number).with_key((number % keys).to_string());
        producer.send(record.with_partition(number % partitions)).await?;
    }
    Ok(producer.close().await?)
}

pub(crate) fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}

/// Asserts that numbers which are equal modulo `lanes` first appear in rising order.
#[track_caller]
pub(crate) fn assert_lanes_in_order(numbers: &[u32], lanes: u32) {
    let (mut seen, mut latest) = (BTreeSet::new(), BTreeMap::new());
    for &number in numbers.iter().filter(|number| seen.insert(**number)) {
        let before = latest.insert(number % lanes, number);
        assert!(before < Some(number), "{number} came after {before:?}");
    }
}

/// The offsets that a group has committed on a topic.
pub(crate) async fn commits_of(
    kafka: &Kafka,
    group: &str,
    topic: &str,
    partitions: u32,
) -> Outcome<Vec<Option<i64>>> {
    let observer = kafka.client.consumer(group).assign([(topic, 0)]).commit_manually().await?;
    let mut commits = Vec::new();
    for partition in 0..partitions {
        commits.push(observer.control().committed((topic, partition)).await?);
    }
    Ok(commits)
}

/// Counts the handlers that run at once.
#[derive(Clone, Default)]
pub(crate) struct Crowd(Arc<[AtomicUsize; 2]>);

pub(crate) struct Presence(Crowd);

impl Crowd {
    pub(crate) fn enter(&self) -> Presence {
        self.0[1].fetch_max(self.0[0].fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        Presence(self.clone())
    }

    pub(crate) fn now(&self) -> usize {
        self.0[0].load(Ordering::SeqCst)
    }

    pub(crate) fn peak(&self) -> usize {
        self.0[1].load(Ordering::SeqCst)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.0[0].fetch_sub(1, Ordering::SeqCst);
    }
}

/// A run in the background.
pub(crate) struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<ottla::Result<()>>,
}

impl Running {
    pub(crate) fn start<G, U>(run: Run<G, U>) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(run.until(stopped).into_future()) }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    pub(crate) async fn stop(self) -> ottla::Result<()> {
        drop(self.stop);
        soon("a run to stop", self.task).await.expect("the run does not panic")
    }
}
