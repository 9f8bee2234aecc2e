//! Finds out when a consumer with `until_end` has reached the end.
//!
//! A member of a group must also wait for the other members' commits, in case it has to take over.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::control::Control;
use super::handle::Consumer;
use super::settings::{CommitMode, Guarantee, MemoryBudget, Settings, StartAt};
use super::shared::Shared;
use super::state::{Phase, State};
use super::subscription;
use super::task::{self, StartOptions};
use crate::client::OffsetMap;
use crate::wire::messages::LATEST_TIMESTAMP;
use crate::{Event, Isolation, Result, TopicPartition};

/// How often a member that has read its own partitions checks the other members' commits.
const COMMIT_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Under KIP-848, partitions can follow a little after the join. A member that is left idle never gets any.
const FIRST_ASSIGNMENT_TIMEOUT: Duration = Duration::from_secs(3);
const TRUNCATION_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// How long another member's commit must stay short of the end before we read what is left.
const FIRST_PROBE_DELAY: Duration = Duration::from_secs(2);
/// A message that a probe finds can still be deleted unread, so the probe is repeated.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);
const PROBE_BYTES: usize = 1 << 20;

/// The part of another member's partition that is not committed.
#[derive(PartialEq)]
struct Uncommitted {
    partition: TopicPartition,
    start: StartAt,
    end: i64,
}

/// Runs until it is dropped.
pub(super) async fn watch(control: &Control) {
    tokio::join!(biased; watch_for_end(control), watch_for_truncation(&control.shared));
}

/// If a log is truncated ahead of the reader, the end that was noted would never be reached.
async fn watch_for_truncation(shared: &Shared) {
    loop {
        sleep(TRUNCATION_POLL_INTERVAL).await;
        shared.wait_until(|state| !state.is_finished()).await;
        let noted: OffsetMap =
            shared.with(|state| state.ends().map(|(name, end)| (name.clone(), end)).collect());
        for (partition, end) in log_ends(shared, noted.keys()).await.unwrap_or_default() {
            if let Some(&reached) = noted.get(&partition).filter(|noted| (0..**noted).contains(&end)) {
                shared.with(|state| state.lower_end(&partition, end));
                shared.cluster.emit(Event::LogTruncated { partition, reached, resumed_at: end });
            }
        }
    }
}

pub(super) async fn log_ends(
    shared: &Shared,
    partitions: impl Iterator<Item = &TopicPartition>,
) -> Result<OffsetMap> {
    let timestamps = partitions.map(|partition| (partition.clone(), LATEST_TIMESTAMP)).collect();
    shared.cluster.list_offsets(&timestamps, Isolation::ReadUncommitted).await
}

/// It goes on after the end has been reached, because a seek or a rebalance can undo that.
async fn watch_for_end(control: &Control) {
    let shared = &*control.shared;
    let mut probe = Probe::new(Vec::new());
    wait_for_assignment(shared).await;
    loop {
        let ends =
            shared.wait_for(|state| state.ends_of_other_members().filter(|_| !state.is_finished())).await;
        let is_done = match find_uncommitted(control, &ends).await {
            Some(uncommitted) => uncommitted.is_empty() || probe.finds_no_message(shared, uncommitted).await,
            None => false,
        };
        if is_done && (!shared.commit_mode.has_group() || shared.with(|state| has_all_positions(state))) {
            shared.with(|state| state.on_others_finished(&ends));
        } else {
            sleep(COMMIT_POLL_INTERVAL).await;
        }
    }
}

/// A member that has nothing to read must still get its partitions. Its close then commits its start, and
/// keeps the group's offsets from expiring.
pub(super) async fn wait_for_assignment(shared: &Shared) {
    if shared.commit_mode.has_group() && shared.topics.lock().manual_assignment.is_none() {
        shared.wait_until(State::is_member).await;
        let _ =
            timeout(FIRST_ASSIGNMENT_TIMEOUT, shared.wait_until(|state| state.partition_count() > 0)).await;
    }
}

/// A partition can be committed only once its position is known.
fn has_all_positions(state: &State) -> bool {
    let mut owned = state.partitions().filter(|partition| partition.phase() != Phase::Released);
    !owned.any(|partition| partition.is_looking_up_position())
}

/// `None` if it cannot be told yet.
async fn find_uncommitted(control: &Control, ends: &OffsetMap) -> Option<Vec<Uncommitted>> {
    let shared = &*control.shared;
    let mut uncommitted = Vec::new();
    let Some(offsets) = control.offsets.as_ref().filter(|_| !ends.is_empty()) else {
        return Some(uncommitted);
    };
    if let Some(load) = &shared.settings.load_stored_offset {
        // Kafka's copy may be from a store that has since been emptied or restored.
        for (partition, end) in ends {
            let topic_id = shared.with(|state| state.topic_id(partition.topic()))?.uuid.to_text();
            load(partition.clone(), topic_id).await.filter(|stored| stored >= end)?;
        }
        return Some(uncommitted);
    }

    // The other members may be waiting for our commit in the same way.
    shared.with(|state| state.request_commit());
    let committed = offsets.fetch_by_name(&Vec::from_iter(ends.keys().cloned())).await.ok()?;
    let mut beyond_end = OffsetMap::new();
    for (&(ref partition, end), committed) in ends.iter().zip(committed) {
        let start = match committed.ok()?.map(|committed| committed.position.offset) {
            Some(offset) if offset == end => continue,
            Some(offset) if offset > end => {
                beyond_end.insert(partition.clone(), offset);
                continue;
            }
            Some(offset) => StartAt::Offset(offset),
            None => shared.with(|state| state.default_start(partition)),
        };
        uncommitted.push(Uncommitted { partition: partition.clone(), start, end });
    }
    // An offset that the log has never reached proves nothing. Its owner must first find it out of range.
    let log_ends = log_ends(shared, beyond_end.keys()).await.ok()?;
    beyond_end
        .values()
        .zip(log_ends.values())
        .all(|(committed, log_end)| committed <= log_end)
        .then_some(uncommitted)
}

/// A member that commits by hand stops after its last message. That is short of the end if transaction
/// markers or aborted records follow, and only reading them shows that no message is left.
struct Probe {
    uncommitted: Vec<Uncommitted>,
    due: Instant,
}

impl Probe {
    fn new(uncommitted: Vec<Uncommitted>) -> Self {
        Self { uncommitted, due: Instant::now() + FIRST_PROBE_DELAY }
    }

    async fn finds_no_message(&mut self, shared: &Shared, uncommitted: Vec<Uncommitted>) -> bool {
        // Members that commit automatically do reach the end, so they are always waited for.
        let applies = shared.commit_mode == CommitMode::Manual && shared.with(|state| state.is_member());
        if !applies || uncommitted != self.uncommitted {
            *self = Self::new(uncommitted);
        }
        if Instant::now() < self.due {
            return false;
        }
        for range in &self.uncommitted {
            let found = timeout(shared.cluster.request_timeout, range.holds_a_message(shared)).await;
            if !matches!(found, Ok(Ok(false))) {
                tracing::debug!(partition = %range.partition, ?found, "waiting for another member's commit");
                self.due = Instant::now() + PROBE_INTERVAL;
                return false;
            }
        }
        true
    }
}

impl Uncommitted {
    /// Reads the range with a second consumer, which has no group.
    async fn holds_a_message(&self, shared: &Shared) -> Result<bool> {
        let settings = Settings {
            start_at: self.start,
            until_end: true,
            isolation: shared.settings.isolation,
            rack: shared.settings.rack.clone(),
            memory: MemoryBudget { total: PROBE_BYTES },
            ..Settings::new(None)
        };
        let started = task::start(StartOptions {
            cluster: shared.cluster.clone(),
            settings,
            subscription: subscription::parse(&[self.partition.topic().to_owned()], None)?,
            manual_assignment: Some(vec![(self.partition.clone(), None)].into()),
            listener: None,
        });
        let mut consumer: Consumer = Consumer::new(started.await?, Guarantee::default());
        Ok(consumer.recv().await?.is_some_and(|message| message.offset() < self.end))
    }
}
