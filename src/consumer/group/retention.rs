//! Keeps a running consumer's committed offsets from expiring.
//!
//! Kafka deletes an offset `offsets.retention.minutes` after its last commit: at once for a consumer that
//! uses `assign`, and in a KIP-848 group whenever that is empty, as during a restart. So the offset of a
//! quiet partition is read from the coordinator and committed again as it is, with its metadata.

use std::time::Duration;

use tokio::time::Instant;

use super::committer::Entry;
use super::offsets::Offsets;
use crate::consumer::shared::Shared;
use crate::consumer::state::{Cursor, State};
use crate::{Error, Result};

/// Kafka keeps offsets for at least a minute.
const REFRESH_AGE: Duration = Duration::from_secs(15);
pub(super) const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Our partitions that have not been committed lately.
fn aging(state: &State, now: Instant) -> Vec<Entry> {
    let aging = state.partitions().filter(|(_, partition)| {
        let is_old = partition.progress.committed_at.is_none_or(|at| now >= at + REFRESH_AGE);
        is_old && partition.is_ours() && partition.cursor != Cursor::Committed
    });
    aging.filter_map(|(slot, partition)| Entry::new(state, slot, partition.progress.position?)).collect()
}

/// Where only transactions commit, has the next one carry the offsets that are growing old. Says whether
/// there are any.
pub(super) fn refresh_in_next_transaction(shared: &Shared) -> bool {
    shared.with(|state| {
        let entries = aging(state, Instant::now());
        for entry in &entries {
            entry.apply(state, |progress| progress.forget_commit());
        }
        !entries.is_empty()
    })
}

/// One attempt. The caller holds the commit lock.
pub(super) async fn refresh(shared: &Shared, offsets: &Offsets) -> Result<()> {
    let now = Instant::now();
    let entries = shared.with(|state| aging(state, now));
    if entries.is_empty() {
        return Ok(());
    }
    // Or a hand-written transaction could commit between our read and our commit, and be undone.
    let guard = offsets.refresh_guard.lock().clone();
    let _no_transaction = guard.lock.lock().await;
    let partitions = Vec::from_iter(entries.iter().map(|entry| (entry.name.clone(), entry.topic_id)));
    let stored = offsets.fetch(&offsets.coordinator, &partitions).await?;
    let mut again = Vec::new();
    for (mut entry, stored) in entries.into_iter().zip(stored) {
        match stored {
            Ok(Some(stored)) => {
                (entry.position, entry.metadata) = (stored.position, stored.metadata);
                again.push(entry);
            }
            // It has expired all the same, or nothing was ever committed.
            Ok(None) => shared.with(|state| {
                entry.apply(state, |progress| {
                    progress.forget_commit();
                    progress.committed_at = Some(now);
                });
            }),
            Err(error) => tracing::debug!(%error, "cannot refresh an offset yet"),
        }
    }
    if again.is_empty() {
        return Ok(());
    }
    let codes = offsets.send_commit(shared, &again).await.inspect_err(|error| {
        if error.is_unanswered() && shared.with(|state| state.is_member) {
            guard.note_doubt();
        }
    })?;
    let mut outcome = Ok(());
    shared.with(|state| {
        for (entry, code) in again.iter().zip(codes) {
            match Error::check(code) {
                Ok(()) => entry.apply(state, |progress| progress.committed_at = Some(now)),
                Err(error) => outcome = Err(error.context(&entry.name).in_partition(&entry.name)),
            }
        }
    });
    outcome
}
