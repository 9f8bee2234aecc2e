//! Looks up where partitions begin and end at the moment of subscribing.

use std::collections::BTreeMap;

use crate::client::NEW_TOPIC_GRACE;
use crate::consumer::settings::StartAt;
use crate::consumer::shared::Shared;
use crate::consumer::state::PartitionBounds;
use crate::wire::messages::{EARLIEST_TIMESTAMP, LATEST_TIMESTAMP};
use crate::{Result, TopicPartition};

/// Only `until_end` and `StartAt::Latest` need any request.
pub(super) async fn look_up(
    shared: &Shared,
    partitions: Vec<TopicPartition>,
) -> Result<Vec<(TopicPartition, PartitionBounds)>> {
    let (cluster, settings) = (&shared.cluster, &shared.settings);
    let all_at = |timestamp: i64| partitions.iter().map(|partition| (partition.clone(), timestamp)).collect();
    let starts_at_end = settings.start_at == StartAt::Latest;
    let now = cluster.clock.now_millis();
    let mut ends = BTreeMap::new();
    let mut log_starts = BTreeMap::new();
    if settings.until_end {
        ends = cluster.list_offsets(&all_at(LATEST_TIMESTAMP), settings.isolation).await?;
        log_starts = cluster.list_offsets(&all_at(EARLIEST_TIMESTAMP), settings.isolation).await?;
    } else if starts_at_end {
        ends = ends_of_online_partitions(shared, &all_at(LATEST_TIMESTAMP)).await?;
    }

    // Retention may have emptied a partition. It must still be fetched if an offset out of range is an error.
    let fetches_emptied = settings.fails_on_out_of_range && shared.commit_mode.is_automatic();
    let mut bounds = Vec::new();
    for partition in partitions {
        let start = match ends.get(&partition) {
            _ if !starts_at_end => settings.start_at,
            Some(end) => StartAt::Offset(*end),
            None => StartAt::Timestamp(now),
        };
        let end = ends.get(&partition).copied().unwrap_or(0);
        let is_empty = match log_starts.get(&partition) {
            None => true,
            Some(_) if fetches_emptied => end == 0,
            Some(log_start) => *log_start >= end,
        };
        bounds.push((partition, PartitionBounds { start, end, is_empty }));
    }
    Ok(bounds)
}

/// Leaves out the partitions whose leaders do not respond soon, so that the others can be read.
async fn ends_of_online_partitions(
    shared: &Shared,
    timestamps: &BTreeMap<TopicPartition, i64>,
) -> Result<BTreeMap<TopicPartition, i64>> {
    let limit = NEW_TOPIC_GRACE.min(shared.cluster.request_timeout);
    let mut ends = BTreeMap::new();
    for (partition, end) in
        shared.cluster.list_offsets_each(timestamps, shared.settings.isolation, limit).await
    {
        match end {
            Ok(end) => {
                ends.insert(partition, end);
            }
            Err(error) if error.is_retriable() => tracing::debug!(%error, "starting by timestamp"),
            Err(error) => return Err(error),
        }
    }
    Ok(ends)
}
