//! A consumer's subscription, and the metadata of the topics that it cares about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::StartAt;
use super::bounds::{Bounds, partitions_of};
use super::shared::Shared;
use super::state::{Phase, State};
use crate::client::{NEW_TOPIC_GRACE, Survey, Topic, Wanted};
use crate::topic::unknown_partition;
use crate::wire::Uuid;
use crate::{ErrorKind, Event, Result, TopicPartition};

#[derive(Default)]
pub(super) struct Topics {
    subscription: Wanted,
    /// The partitions that the user has named, in place of a subscription.
    pub(super) assigned: Option<BTreeSet<TopicPartition>>,
    /// Other members' topics, which the leader of a classic group must watch.
    pub(super) of_the_group: BTreeSet<Arc<str>>,
    pub(super) known: BTreeMap<Arc<str>, Arc<Topic>>,
    /// Topics that are not there, with the ids that they last had.
    missing: BTreeMap<Arc<str>, Uuid>,
}

impl Topics {
    pub(super) fn assigning(assigned: Option<BTreeSet<TopicPartition>>) -> Self {
        Self { assigned, ..Self::default() }
    }

    /// The names that were given, and those that match the pattern.
    pub(super) fn subscribed(&self) -> BTreeSet<Arc<str>> {
        let known = self.known.keys().filter(|name| self.is_subscribed(name));
        self.subscription.names.iter().chain(known).cloned().collect()
    }

    fn is_subscribed(&self, name: &str) -> bool {
        // Of Kafka's internal topics, only one that another member has named can be known here.
        let is_internal = || name.starts_with("__") && self.of_the_group.contains(name);
        let matches = |pattern: &regex::bytes::Regex| pattern.is_match(name.as_bytes()) && !is_internal();
        self.subscription.names.contains(name) || self.subscription.pattern.as_ref().is_some_and(matches)
    }

    pub(super) fn counts_for_the_group(&self) -> BTreeMap<Arc<str>, u32> {
        let known = self.of_the_group.iter().filter_map(|name| self.known.get(name));
        known.map(|topic| (topic.name.clone(), topic.partition_count())).collect()
    }

    pub(super) fn is_missing(&self, name: &str) -> bool {
        self.missing.contains_key(name)
    }

    /// What a consumer reads if it shares nothing.
    fn all_partitions(&self) -> BTreeSet<TopicPartition> {
        let subscribed = self.known.values().filter(|topic| self.is_subscribed(&topic.name));
        self.assigned.clone().unwrap_or_else(|| subscribed.flat_map(partitions_of).collect())
    }
}

impl Shared {
    /// Checks a subscription against the cluster, and puts it in place of the present one.
    pub(super) async fn subscribe(&self, subscription: Wanted) -> Result<()> {
        let (cluster, settings) = (&self.cluster, &self.settings);
        let (before, assigned) = {
            let topics = self.topics.lock();
            (topics.subscribed(), topics.assigned.clone())
        };
        let names = Vec::from_iter(subscription.names.iter().cloned());
        let mut found = Vec::new();
        if assigned.is_some() || !settings.allow_missing_topics {
            found = cluster.require_topics(&names, NEW_TOPIC_GRACE, cluster.request_timeout).await?;
        }
        if found.len() < names.len() || subscription.pattern.is_some() {
            let survey =
                cluster.retry(cluster.request_timeout, || cluster.survey(subscription.clone())).await?;
            found = survey.into_iter().filter_map(|(_, topic)| topic.ok()).collect();
        }
        for partition in assigned.iter().flatten() {
            let count = found
                .iter()
                .find(|topic| *topic.name == *partition.topic())
                .map_or(0, |t| t.partition_count());
            if partition.partition() >= count {
                return Err(unknown_partition(
                    partition.topic(),
                    partition.partition(),
                    count,
                    "assign names",
                ));
            }
        }
        let added = found.iter().filter(|topic| !before.contains(&topic.name)).flat_map(partitions_of);
        let added =
            added.filter(|partition| assigned.as_ref().is_none_or(|assigned| assigned.contains(partition)));
        let bounds = Bounds::measure(cluster, settings, Vec::from_iter(added)).await?;

        let is_whole = names.iter().all(|name| found.iter().any(|topic| topic.name == *name));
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
        if !is_whole {
            self.refresher.request();
        }
        Ok(())
    }

    /// Follows the metadata until it is dropped.
    pub(super) async fn follow_topics(&self) {
        loop {
            let survey = self.refresher.next(&self.cluster, || self.wanted()).await;
            let wanted = self.wanted();
            let is_wanted = |name: &Arc<str>| wanted.names.contains(name);
            let mut topics = self.topics.lock();
            topics.known.retain(|name, _| is_wanted(name));
            topics.missing.retain(|name, _| is_wanted(name));
            drop(topics);
            self.learn(survey);
        }
    }

    /// All that is subscribed, owned or watched for the group.
    pub(super) fn wanted(&self) -> Wanted {
        self.with(|state| {
            let topics = self.topics.lock();
            let mut names = topics.subscribed();
            names.extend(topics.of_the_group.iter().cloned());
            for (_, partition) in state.partitions() {
                if !names.contains(partition.name.topic()) {
                    names.insert(partition.name.topic().into());
                }
            }
            Wanted { names, pattern: topics.subscription.pattern.clone() }
        })
    }

    pub(super) fn learn(&self, survey: Survey) {
        let mut events = Vec::new();
        let is_waiting = self.with(|state| {
            let mut topics = self.topics.lock();
            for (name, topic) in survey {
                learn_topic(state, &mut topics, name, topic, &mut events);
            }
            if self.settings.group.is_none() {
                take_all(state, &topics);
            }
            state.wake_all();
            topics.subscription.names.iter().any(|name| !topics.known.contains_key(name))
        });
        if is_waiting {
            self.refresher.request();
        }
        events.into_iter().for_each(|event| self.cluster.tell(event));
    }
}

fn learn_topic(
    state: &mut State,
    topics: &mut Topics,
    name: Arc<str>,
    topic: Result<Arc<Topic>>,
    events: &mut Vec<Event>,
) {
    let is_ours = topics.is_subscribed(&name);
    match topic {
        Ok(topic) => {
            let id_when_missed = topics.missing.remove(&name);
            let old_id =
                topics.known.insert(name.clone(), topic.clone()).map(|old| old.id).or(id_when_missed);
            if old_id.is_some_and(|old_id| old_id.differs_from(topic.id)) {
                start_over(state, &name, events);
            }
        }
        Err(error) if error.kind() == ErrorKind::UnknownTopic => {
            if !topics.is_missing(&name) {
                let id = topics.known.remove(&name).map_or(Uuid::NONE, |old| old.id);
                topics.missing.insert(name.clone(), id);
                events.extend(is_ours.then(|| Event::TopicMissing { topic: name.to_string() }));
                // There is no end to reach any more, and whatever comes under this name is new.
                state.bounds.forget(&name);
            }
        }
        Err(error) if is_ours && !error.is_retriable() => state.report(error),
        Err(_) => {}
    }
}

/// The offsets of a deleted topic mean nothing in the one that has taken its name.
fn start_over(state: &mut State, topic: &str, events: &mut Vec<Event>) {
    state.bounds.forget(topic);
    let until = if state.mode.until_end { 0 } else { i64::MAX };
    for partition in state.names(|partition| partition.name.topic() == topic) {
        let Some((slot, _)) = state.find(&partition) else { continue };
        state.restart(slot, |partition| {
            partition.progress = Default::default();
            partition.until = until;
            partition.start(StartAt::Earliest);
        });
        events.push(Event::TopicRecreated { partition });
    }
}

/// Without a group there is nothing to commit and nobody to tell. A topic that is only missing
/// keeps its place, since an answer can leave it out for a moment.
fn take_all(state: &mut State, topics: &Topics) {
    state.remove(&state.names(|partition| !topics.is_subscribed(partition.name.topic())));
    let (wanted, owned) = (topics.all_partitions(), state.names(|_| true));
    wanted.difference(&owned).for_each(|partition| state.add(partition));
    state.set_phase(wanted.difference(&owned), Phase::Active);
}
