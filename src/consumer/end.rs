//! Finds out when a consumer that reads to the end has got there.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::settings::Settings;
use super::shared::Shared;
use super::state::{Phase, State};
use super::subscribe::subscription;
use super::{Consumer, Guarantee, Keeping, StartAt, task};
use crate::wire::messages::LATEST_TIMESTAMP;
use crate::{Event, Isolation, Result, TopicPartition};

/// How often a member that has read its share asks whether the others have read theirs.
const END_POLL_INTERVAL: Duration = Duration::from_millis(200);
const TRUNCATION_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// How long another member's commit stays short of the end before we look at what is left.
const STALL: Duration = Duration::from_secs(2);
/// What was found there can yet be deleted unread.
const SECOND_LOOK: Duration = Duration::from_secs(30);
const LOOK_BYTES: usize = 1 << 20;

/// A part of another member's partition that is not committed.
#[derive(PartialEq)]
struct Rest {
    partition: TopicPartition,
    start: StartAt,
    end: i64,
}

/// Runs until it is dropped.
pub(super) async fn watch(shared: &Shared) {
    tokio::join!(biased; watch_for_end(shared), watch_for_truncation(shared));
}

/// A log that loses its tail ahead of the reader would never reach the end that was noted.
async fn watch_for_truncation(shared: &Shared) {
    loop {
        sleep(TRUNCATION_POLL_INTERVAL).await;
        let noted: BTreeMap<_, _> = shared
            .wait_for(|state| {
                (!state.finished)
                    .then(|| state.bounds.ends().map(|(name, end)| (name.clone(), end)).collect())
            })
            .await;
        let asked = noted.keys().map(|name| (name.clone(), LATEST_TIMESTAMP)).collect();
        let actual = shared.cluster.list_offsets(&asked, Isolation::ReadUncommitted).await.unwrap_or_default();
        for (partition, end) in actual {
            let Some(&reached) = noted.get(&partition).filter(|noted| (0..**noted).contains(&end)) else {
                continue;
            };
            shared.with(|state| {
                state.bounds.lower_end(&partition, end);
                state
                    .update_each(|owned| owned.name == partition, |owned| owned.until = owned.until.min(end));
                state.wake_all();
            });
            shared.cluster.emit(Event::LogTruncated { partition, reached, resumed_at: end });
        }
    }
}

/// Keeps `finished` true to the facts, until it is dropped.
async fn watch_for_end(shared: &Shared) {
    let mut stall = Stall::on(Vec::new());
    loop {
        let others =
            shared.wait_for(|state| ends_left_to_others(shared, state).filter(|_| !state.finished)).await;
        let is_done = match uncommitted(shared, &others).await {
            Some(rests) => rests.is_empty() || stall.finds_no_message(shared, rests).await,
            None => false,
        };
        if !is_done {
            sleep(END_POLL_INTERVAL).await;
            continue;
        }
        shared.with(|state| {
            state.finished = ends_left_to_others(shared, state).is_some_and(|left| left == others);
            state.wake.reader = true;
        });
    }
}

/// `None` until our own partitions have been read to their ends.
fn ends_left_to_others(shared: &Shared, state: &State) -> Option<BTreeMap<TopicPartition, i64>> {
    let mut others = BTreeMap::new();
    for (name, end) in state.bounds.ends() {
        match state
            .find(name)
            .map(|(_, partition)| partition)
            .filter(|partition| partition.phase != Phase::Released)
        {
            Some(partition) if partition.has_reached_end() => {}
            None if shared.offsets.is_some() => drop(others.insert(name.clone(), end)),
            _ => return None,
        }
    }
    Some(others)
}

/// `None` if it cannot be told yet.
async fn uncommitted(shared: &Shared, ends: &BTreeMap<TopicPartition, i64>) -> Option<Vec<Rest>> {
    let mut rests = Vec::new();
    let Some(offsets) = shared.offsets.as_ref().filter(|_| !ends.is_empty()) else { return Some(rests) };
    if let Keeping::InStore(load) = &shared.settings.keeping {
        // Kafka's copy may be from a store that has since been emptied or restored.
        for (partition, end) in ends {
            load(partition.clone()).await.filter(|stored| stored >= end)?;
        }
        return Some(rests);
    }
    // The others may be waiting for us in the same way.
    shared.wake_committer.notify_one();
    let committed = offsets.fetch_by_name(&Vec::from_iter(ends.keys().cloned())).await.ok()?;
    let mut beyond = BTreeMap::new();
    for ((partition, &end), committed) in ends.iter().zip(committed) {
        let rest = |start| Rest { partition: partition.clone(), start, end };
        match committed.ok()?.map(|committed| committed.position) {
            Some(at) if at.offset > end => drop(beyond.insert(partition.clone(), at.offset)),
            Some(at) if at.offset == end => {}
            Some(at) => rests.push(rest(StartAt::Offset(at.offset))),
            None => rests.push(rest(shared.with(|state| state.bounds.start(partition)))),
        }
    }
    // An offset that the log has never reached proves nothing. Its owner must first find it out of range.
    let asked = beyond.keys().map(|partition| (partition.clone(), LATEST_TIMESTAMP)).collect();
    let log_ends = shared.cluster.list_offsets(&asked, Isolation::ReadUncommitted).await.ok()?;
    beyond.values().zip(log_ends.values()).all(|(committed, log_end)| committed <= log_end).then_some(rests)
}

/// A member that commits by hand stops after its last message. That is short of the end if markers
/// or aborted records follow, and only reading them shows it.
struct Stall {
    rests: Vec<Rest>,
    look_at: Instant,
}

impl Stall {
    fn on(rests: Vec<Rest>) -> Self {
        Self { rests, look_at: Instant::now() + STALL }
    }

    async fn finds_no_message(&mut self, shared: &Shared, rests: Vec<Rest>) -> bool {
        // Members that commit by themselves get to the end, and must, since that also records where they began.
        let applies = shared.settings.commits_manually && shared.with(|state| state.is_member);
        if !applies || rests != self.rests {
            *self = Self::on(rests);
        }
        if Instant::now() < self.look_at {
            return false;
        }
        for rest in &self.rests {
            let found = timeout(shared.cluster.request_timeout, rest.holds_a_message(shared)).await;
            if !matches!(found, Ok(Ok(false))) {
                tracing::debug!(partition = %rest.partition, ?found, "waiting for another member's commit");
                self.look_at = Instant::now() + SECOND_LOOK;
                return false;
            }
        }
        true
    }
}

impl Rest {
    async fn holds_a_message(&self, shared: &Shared) -> Result<bool> {
        let settings = Settings {
            start_at: self.start,
            until_end: true,
            isolation: shared.settings.isolation,
            rack: shared.settings.rack.clone(),
            buffer_bytes: LOOK_BYTES,
            ..Settings::new(None)
        };
        let topic = subscription(&[self.partition.topic().to_owned()], None)?;
        let started =
            task::start(shared.cluster.clone(), settings, topic, Some([self.partition.clone()].into()));
        let mut reader = Consumer::new(started.await?, Guarantee::default());
        Ok(reader.recv().await?.is_some_and(|message| message.offset() < self.end))
    }
}
