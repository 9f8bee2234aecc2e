//! Starting a subscription, or replacing one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::bounds::{Bounds, partitions_of};
use super::shared::Shared;
use crate::client::{NEW_TOPIC_GRACE, Topic, Wanted};
use crate::topic::unknown_partition;
use crate::{ErrorKind, Result, TopicPartition};

impl Shared {
    /// Checks a subscription against the cluster, and puts it in place of the present one.
    pub(super) async fn subscribe(&self, subscription: Wanted) -> Result<()> {
        let (before, assigned) = {
            let topics = self.topics.lock();
            (topics.subscribed(), topics.assigned.clone())
        };
        let found =
            self.find(&subscription, assigned.is_some() || !self.settings.allow_missing_topics).await?;
        let added = match assigned {
            Some(assigned) => check_assigned(assigned, &found)?,
            None => {
                found.iter().filter(|topic| !before.contains(&topic.name)).flat_map(partitions_of).collect()
            }
        };
        let bounds = Bounds::measure(&self.cluster, &self.settings, added).await?;
        self.with(|state| {
            let mut topics = self.topics.lock();
            topics.subscription = subscription;
            before
                .iter()
                .filter(|name| !topics.is_subscribed(name))
                .for_each(|name| state.bounds.forget(name));
            state.bounds.extend(bounds);
            state.finished = false;
        });
        self.learn(found.into_iter().map(|topic| (topic.name.clone(), Ok(topic))).collect());
        Ok(())
    }

    /// The subscription's topics that exist now.
    async fn find(&self, subscription: &Wanted, names_must_exist: bool) -> Result<Vec<Arc<Topic>>> {
        let (cluster, limit) = (&self.cluster, self.cluster.request_timeout);
        if names_must_exist {
            let names = Vec::from_iter(subscription.names.iter().cloned());
            let named = cluster.require_topics(&names, NEW_TOPIC_GRACE, limit).await?;
            if subscription.pattern.is_none() {
                return Ok(named);
            }
        }
        let attempt = || async {
            let topics = cluster.survey(subscription.clone()).await?.into_iter().map(|(_, topic)| topic);
            topics
                .filter(|topic| !topic.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnknownTopic))
                .collect()
        };
        cluster.retry(limit, attempt).await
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
