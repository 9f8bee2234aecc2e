//! What the tests share.

mod acls;
mod cluster;
mod codec;
mod link;
mod members;
mod queue;
mod records;
mod runs;
mod store;
mod test_group;
mod transactions;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use acls::check_acl_calls;
pub(crate) use cluster::{Kafka, is_kafka_older_than, script, unique};
pub(crate) use codec::{Numbers, Outage, fill_with_text};
pub(crate) use link::{Link, LinkConditions};
pub(crate) use members::{HandledRecord, LostPartitions, Member, wait_for_balance};
use ottla::{ClientBuilder, Event};
pub(crate) use queue::{Queue, SHORT_LOCK, accept_jobs, delivery, first_deliveries, next_job, queue};
pub(crate) use records::{
    ack_numbers, ack_offsets, committed_numbers, fill, number_of, numbered, numbers_in, read_to_end, take,
    topic_with_batches_of_ten,
};
pub(crate) use runs::{
    BackgroundRun, ConcurrencyCounter, assert_ordered_modulo, commits_of, fill_keyed, fill_with_keys,
    hot_key, sorted,
};
pub(crate) use store::{MemoryStore, StoreFault, StoreWithTopicIds};
pub(crate) use test_group::{
    GroupMode, SESSION_TIMEOUT, TestGroup, group_with_records, wait_for_assignments,
};
use tokio::time::{Instant, sleep, timeout};
pub(crate) use transactions::{assert_committed, commit_numbers, store_numbers};

pub(crate) type TestResult<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How long anything may take before the test fails as hung.
pub(crate) const TEST_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Fails the test if `work` hangs.
pub(crate) async fn wait_for<T>(what: &str, work: impl IntoFuture<Output = T>) -> T {
    timeout(TEST_TIMEOUT, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Fails the test if `holds` never does.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(millis(20)).await;
    }
}

/// Whether `work` is still waiting after a while.
pub(crate) async fn stays_pending(work: impl Future) -> bool {
    timeout(millis(700), work).await.is_err()
}

/// A shared list, in which callbacks and tasks record what they see.
#[derive(Debug)]
pub(crate) struct Recorder<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Recorder<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn any(&self, matches: impl Fn(&T) -> bool) -> bool {
        self.0.lock().unwrap().iter().any(matches)
    }
}

impl<T> Clone for Recorder<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Makes a client record its events.
pub(crate) fn with_events(builder: ClientBuilder) -> (ClientBuilder, Recorder<Event>) {
    let events = Recorder::new();
    let log = events.clone();
    (builder.on_event(move |event| log.push(event)), events)
}

/// Asserts an error's kind, and that its text has each of these words.
#[track_caller]
pub(crate) fn assert_fails<T>(
    result: ottla::Result<T>,
    kind: ottla::ErrorKind,
    words: &[&str],
) -> ottla::Error {
    let Err(error) = result else { panic!("expected {kind:?}, but it succeeded") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
    error
}
