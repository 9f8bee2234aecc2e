//! Starting a subscription, or replacing one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use regex_lite::Regex;

use super::StartAt;
use super::shared::Shared;
use super::state::Extent;
use crate::client::{NEW_TOPIC_GRACE, Topic, TopicFilter};
use crate::topic::{check_name, unknown_partition};
use crate::wire::messages::{EARLIEST_TIMESTAMP, LATEST_TIMESTAMP};
use crate::{Error, ErrorKind, Result, TopicPartition};

/// Checks a subscription. A pattern must match a whole name, as in the Java client.
pub(super) fn subscription(names: &[String], pattern: Option<&str>) -> Result<TopicFilter> {
    names.iter().try_for_each(|name| check_name(name))?;
    // Alone first, since `a)|(b` would be well formed between our own brackets.
    let whole = pattern.map(|text| Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$"))));
    let pattern = whole.transpose().map_err(|cause| {
        Error::invalid(format!(
            "the pattern {:?} is not a regular expression: {cause}",
            pattern.unwrap_or_default()
        ))
    })?;
    Ok(TopicFilter { names: names.iter().map(|name| name.as_str().into()).collect(), pattern })
}

impl Shared {
    /// Checks a subscription against the cluster, and puts it in place of the present one.
    pub(super) async fn subscribe(&self, subscription: TopicFilter) -> Result<()> {
        let (before, assigned) = {
            let topics = self.topics.lock();
            (topics.subscribed(), topics.assigned.clone())
        };
        let found =
            self.find(&subscription, assigned.is_some() || !self.settings.allow_missing_topics).await?;
        let added = match assigned {
            Some(assigned) => check_assigned(assigned, &found)?,
            None => found
                .iter()
                .filter(|topic| !before.contains(&topic.name))
                .flat_map(|topic| topic.partition_names())
                .collect(),
        };
        let extents = self.measure(added).await?;
        self.with(|state| {
            let mut topics = self.topics.lock();
            topics.subscription = subscription;
            before
                .iter()
                .filter(|name| !topics.is_subscribed(name))
                .for_each(|name| state.bounds.forget(name));
            state.bounds.extend(extents);
            state.finished = false;
        });
        self.learn(found.into_iter().map(|topic| (topic.name.clone(), Ok(topic))).collect());
        Ok(())
    }

    /// The subscription's topics that exist now.
    async fn find(&self, subscription: &TopicFilter, names_must_exist: bool) -> Result<Vec<Arc<Topic>>> {
        let (cluster, limit) = (&self.cluster, self.cluster.request_timeout);
        if names_must_exist {
            let names = Vec::from_iter(subscription.names.iter().cloned());
            let named = cluster.require_topics(&names, NEW_TOPIC_GRACE, limit).await?;
            if subscription.pattern.is_none() {
                return Ok(named);
            }
        }
        let attempt = || async {
            let topics = cluster.fetch_metadata(subscription.clone()).await?.into_iter().map(|(_, topic)| topic);
            topics
                .filter(|topic| !topic.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnknownTopic))
                .collect()
        };
        cluster.retry(limit, attempt).await
    }

    /// Where the partitions begin and end now. It asks for no more than the settings need.
    async fn measure(&self, partitions: Vec<TopicPartition>) -> Result<Vec<(TopicPartition, Extent)>> {
        let settings = &self.settings;
        let asked = |time: i64| partitions.iter().map(|partition| (partition.clone(), time)).collect();
        let starts_at_end = settings.start_at == StartAt::Latest;
        let now = self.cluster.clock.now_millis();
        let (mut ends, mut beginnings) = Default::default();
        if settings.until_end {
            ends = self.cluster.list_offsets(&asked(LATEST_TIMESTAMP), settings.isolation).await?;
            beginnings = self.cluster.list_offsets(&asked(EARLIEST_TIMESTAMP), settings.isolation).await?;
        } else if starts_at_end {
            ends = self.ends_within_reach(&asked(LATEST_TIMESTAMP)).await?;
        }
        // Retention can empty a partition, and only its owner can find the group's offset out of range.
        let checks_empty =
            settings.fails_on_out_of_range && settings.group.is_some() && !settings.commits_manually;
        let extents = partitions.iter().map(|partition| {
            let start = match ends.get(partition) {
                _ if !starts_at_end => settings.start_at,
                Some(end) => StartAt::Offset(*end),
                None => StartAt::Timestamp(now),
            };
            let end = ends.get(partition).copied().unwrap_or(0);
            let is_empty = BTreeMap::get(&beginnings, partition)
                .is_none_or(|beginning| if checks_empty { end == 0 } else { *beginning >= end });
            (partition.clone(), Extent { start, end, is_empty })
        });
        Ok(extents.collect())
    }

    /// Leaves out the partitions whose leaders do not answer soon, so that the others can be read.
    async fn ends_within_reach(
        &self,
        asked: &BTreeMap<TopicPartition, i64>,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let limit = NEW_TOPIC_GRACE.min(self.cluster.request_timeout);
        let mut ends = BTreeMap::new();
        for (partition, end) in self.cluster.list_offsets_each(asked, self.settings.isolation, limit).await {
            match end {
                Ok(end) => drop(ends.insert(partition, end)),
                Err(error) if error.is_retriable() => tracing::debug!(%error, "starting by time"),
                Err(error) => return Err(error),
            }
        }
        Ok(ends)
    }
}

fn check_assigned(assigned: BTreeSet<TopicPartition>, topics: &[Arc<Topic>]) -> Result<Vec<TopicPartition>> {
    let check = |partition: TopicPartition| {
        let (name, number) = (partition.topic(), partition.partition());
        let count =
            topics.iter().find(|topic| *topic.name == *name).map_or(0, |topic| topic.partition_count());
        if number < count {
            Ok(partition)
        } else {
            Err(unknown_partition(name, number, count, "assign names"))
        }
    };
    assigned.into_iter().map(check).collect()
}
