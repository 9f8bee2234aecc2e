//! The consumer's background task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::fetch::Fetcher;
use super::settings::Settings;
use super::shared::Shared;
use super::state::{Phase, State};
use super::topics::Topics;
use super::{Consumer, group};
use crate::client::{Cluster, Wanted};
use crate::{Error, ErrorKind, Event, Result, TopicPartition};

/// How often a member that has read its share asks whether the others have read theirs.
const END_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) async fn start(
    cluster: Arc<Cluster>,
    settings: Settings,
    subscription: Wanted,
    assigned: Option<BTreeSet<TopicPartition>>,
) -> Result<Consumer> {
    let shared = Arc::new(Shared::new(cluster, settings, Topics::assigning(assigned)));
    shared.subscribe(subscription).await?;
    let (report, outcome) = oneshot::channel();
    let running = Running(shared.clone());
    tokio::spawn(async move {
        let shared = &running.0;
        let mut fetcher = Fetcher::new(shared);
        let outcome = tokio::select! {
            biased;
            outcome = group::run(shared) => outcome,
            () = fetcher.run() => Ok(()),
            () = shared.follow_topics() => Ok(()),
            () = watch_for_end(shared), if shared.settings.until_end => Ok(()),
        };
        let was_asked_for = shared.with(|state| state.closing);
        stop(shared, outcome.clone().err().filter(|_| !was_asked_for));
        fetcher.close().await;
        if let (Err(Err(error)), Some(group)) = (report.send(outcome), shared.settings.group.clone()) {
            let is_unacked = error.kind() == ErrorKind::Unacked;
            shared.cluster.tell(if is_unacked {
                Event::Unacked { group, error }
            } else {
                Event::CommitFailed { group, error }
            });
        }
    });
    Ok(Consumer::new(shared, outcome))
}

/// If the runtime stops under the task, a reader on another one gets an error instead of a hang.
struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        stop(&self.0, None);
    }
}

fn stop(shared: &Shared, cause: Option<Error>) {
    shared.with(|state| {
        state.fatal.get_or_insert_with(|| cause.map_or_else(|| Error::closed("consumer"), Error::fatal));
        state.remove(&state.names(|_| true));
    });
}

/// Keeps `finished` true to the facts, until it is dropped.
async fn watch_for_end(shared: &Shared) {
    loop {
        let others =
            shared.wait_for(|state| ends_left_to_others(shared, state).filter(|_| !state.finished)).await;
        if !others.is_empty() && !have_committed(shared, &others).await {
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

async fn have_committed(shared: &Shared, ends: &BTreeMap<TopicPartition, i64>) -> bool {
    let Some(offsets) = &shared.offsets else { return true };
    // The others may be waiting for us in the same way.
    shared.wake_committer.notify_one();
    let committed = offsets.fetch(&shared.cluster, &Vec::from_iter(ends.keys().cloned())).await;
    committed.is_ok_and(|committed| {
        (committed.into_iter().zip(ends.values()))
            .all(|(at, end)| at.is_ok_and(|at| at.is_some_and(|at| at.offset >= *end)))
    })
}
