//! Starts or replaces a subscription, and follows the metadata of its topics.

mod bounds;
mod metadata;

use std::collections::BTreeSet;
use std::sync::Arc;

use regex_lite::Regex;

pub(super) use self::metadata::{apply_metadata, follow_metadata, topics_to_watch};
use super::shared::Shared;
use crate::client::{NEW_TOPIC_GRACE, Topic, TopicFilter};
use crate::topic::{check_name, unknown_partition};
use crate::{Error, ErrorKind, Result, TopicPartition};

/// Checks a subscription's syntax. A pattern must match a whole name, as in the Java client.
pub(super) fn parse(names: &[String], pattern: Option<&str>) -> Result<TopicFilter> {
    for name in names {
        check_name(name)?;
    }
    let compile = |text: &str| {
        // It is first compiled alone, since `a)|(b` would be well formed between our own brackets.
        Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$"))).map_err(|cause| {
            Error::invalid(format!("the pattern {text:?} is not a regular expression: {cause}"))
        })
    };
    let pattern = pattern.map(compile).transpose()?;
    Ok(TopicFilter { names: names.iter().map(|name| name.as_str().into()).collect(), pattern })
}

/// Checks a subscription against the cluster, and puts it in place of the present one.
pub(super) async fn subscribe(shared: &Shared, subscription: TopicFilter) -> Result<()> {
    let (before, manual_assignment) = {
        let topics = shared.topics.lock();
        (topics.subscribed(), topics.manual_assignment.clone())
    };
    let names_must_exist = manual_assignment.is_some() || !shared.settings.allow_missing_topics;
    let found = find_topics(shared, &subscription, names_must_exist).await?;
    let added = match manual_assignment {
        Some(assigned) => check_partitions_exist(assigned, &found)?,
        None => {
            let new_topics = found.iter().filter(|topic| !before.contains(&topic.name));
            new_topics.flat_map(|topic| topic.partition_names()).collect()
        }
    };
    let bounds = bounds::look_up(shared, added).await?;
    shared.with(|state| {
        let mut topics = shared.topics.lock();
        topics.subscription = subscription;
        for name in before.iter().filter(|name| !topics.is_subscribed(name)) {
            state.remove_bounds(name);
        }
        state.add_bounds(bounds);
    });
    apply_metadata(shared, found.into_iter().map(|topic| (topic.name.clone(), Ok(topic))).collect());
    Ok(())
}

/// The subscription's topics that exist now.
async fn find_topics(
    shared: &Shared,
    subscription: &TopicFilter,
    names_must_exist: bool,
) -> Result<Vec<Arc<Topic>>> {
    let cluster = &shared.cluster;
    if names_must_exist {
        let names = Vec::from_iter(subscription.names.iter().cloned());
        let named = cluster.require_topics(&names, NEW_TOPIC_GRACE, cluster.request_timeout).await?;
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
    cluster.retry(cluster.request_timeout, attempt).await
}

fn check_partitions_exist(
    assigned: BTreeSet<TopicPartition>,
    topics: &[Arc<Topic>],
) -> Result<Vec<TopicPartition>> {
    for partition in &assigned {
        let topic = topics.iter().find(|topic| *topic.name == *partition.topic());
        let count = topic.map_or(0, |topic| topic.partition_count());
        if partition.partition() >= count {
            return Err(unknown_partition(partition.topic(), partition.partition(), count, "assign names"));
        }
    }
    Ok(assigned.into_iter().collect())
}
