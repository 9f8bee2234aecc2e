//! Takes back a commit that has reached a new topic of the same name.
//!
//! Before Kafka 4.2 an OffsetCommit has no topic id. We check the id before we send it, but the topic can be deleted
//! and created again while the request is on its way. The coordinator then stores the old topic's offset for the new
//! one, whose first records the group would skip. So a commit that was slow is followed by a second check.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::GroupOffsets;
use crate::consumer::shared::Shared;
use crate::consumer::state::CommitEntry;
use crate::topic::Uuid;
use crate::{CommittedOffset, Event, Result, TopicPartition};

/// The check nearly always finds nothing, so it must not hold up a rebalance or a close for long.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const RESET_TIMEOUT: Duration = Duration::from_secs(5);

/// `sent` are the entries of a commit by name. The caller holds the commit lock.
pub(super) async fn take_back(shared: &Shared, offsets: &GroupOffsets, sent: &[&CommitEntry]) {
    let at_risk = sent.iter().filter(|entry| entry.topic_id.uuid != Uuid::NONE && entry.position.offset > 0);
    let names =
        Vec::from_iter(BTreeSet::from_iter(at_risk.clone().map(|entry| Arc::from(entry.name.topic()))));
    if names.is_empty() {
        return;
    }
    let Ok(Ok(topics)) = timeout(CHECK_TIMEOUT, offsets.cluster.refresh(&names)).await else { return };
    let ids = BTreeMap::from_iter(topics.iter().flatten().map(|topic| (&*topic.name, topic.id)));
    let is_recreated = |entry: &&CommitEntry| {
        let old = entry.topic_id;
        let new = ids.get(entry.name.topic());
        new.is_some_and(|new| new.cluster_epoch == old.cluster_epoch && new.uuid.differs_from(old.uuid))
    };
    let recreated = Vec::from_iter(at_risk.copied().filter(is_recreated));
    let Some(first) = recreated.first() else { return };
    if let Err(error) = offsets.cluster.retry(RESET_TIMEOUT, || reset(shared, offsets, &recreated)).await {
        let error = error
            .context(format_args!("an offset of the deleted {} may be stored for the new one", first.name))
            .with_remedy("reset the group's offsets in that topic")
            .in_partition(&first.name);
        shared.cluster.emit(Event::CommitFailed { group: offsets.group.clone(), error });
    }
}

/// Kafka deletes a topic's offsets with it. So an entry that is still stored has arrived after the deletion.
async fn reset(shared: &Shared, offsets: &GroupOffsets, entries: &[&CommitEntry]) -> Result<()> {
    let names: Vec<TopicPartition> = entries.iter().map(|entry| entry.name.clone()).collect();
    let stored = offsets.fetch(&offsets.coordinator, &offsets.with_any_id(&names)).await?;
    let mut starts = BTreeMap::new();
    for (entry, stored) in entries.iter().zip(stored) {
        if stored?
            .is_some_and(|stored| stored.position == entry.position && stored.metadata == entry.metadata)
        {
            starts.insert(entry.name.clone(), CommittedOffset::new(0));
        }
    }
    if starts.is_empty() {
        return Ok(());
    }
    let identity = offsets.identity.lock().clone();
    offsets.commit_by_name(shared, &offsets.coordinator, identity, &starts).await?.into_values().collect()
}
