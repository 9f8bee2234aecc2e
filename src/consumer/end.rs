//! Finds out when a consumer that reads to the end has got there.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::Keeping;
use super::shared::Shared;
use super::state::{Phase, State};
use crate::wire::messages::LATEST_TIMESTAMP;
use crate::{Event, Isolation, TopicPartition};

/// How often a member that has read its share asks whether the others have read theirs.
const END_POLL_INTERVAL: Duration = Duration::from_millis(200);
const TRUNCATION_POLL_INTERVAL: Duration = Duration::from_secs(5);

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
        let actual = shared.cluster.offsets(&asked, Isolation::ReadUncommitted).await.unwrap_or_default();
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
            shared.cluster.tell(Event::LogTruncated { partition, reached, resumed_at: end });
        }
    }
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
    if let Keeping::InStore(load) = &shared.settings.keeping {
        // Kafka's copy may be from a store that has since been emptied or restored.
        for (partition, end) in ends {
            if load(partition.clone()).await.is_none_or(|stored| stored < *end) {
                return false;
            }
        }
        return true;
    }
    // The others may be waiting for us in the same way.
    shared.wake_committer.notify_one();
    let Ok(committed) = offsets.fetch(&shared.cluster, &Vec::from_iter(ends.keys().cloned())).await else {
        return false;
    };
    let mut beyond = BTreeMap::new();
    for ((partition, end), committed) in ends.iter().zip(committed) {
        match committed {
            Ok(Some(at)) if at.offset > *end => drop(beyond.insert(partition.clone(), at.offset)),
            Ok(Some(at)) if at.offset == *end => {}
            _ => return false,
        }
    }
    // An offset that the log has never reached proves nothing. Its owner must first find it out of range.
    let asked = beyond.keys().map(|partition| (partition.clone(), LATEST_TIMESTAMP)).collect();
    let log_ends = shared.cluster.offsets(&asked, Isolation::ReadUncommitted).await;
    log_ends.is_ok_and(|log_ends| {
        beyond.values().zip(log_ends.values()).all(|(committed, log_end)| committed <= log_end)
    })
}
