//! A consumer's subscription, and the metadata of the topics that it cares about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::shared::Shared;
use super::state::{Phase, State};
use crate::client::{DELETION_GRACE, TopicMetadataResults, Topic, TopicFilter};
use crate::{Error, ErrorKind, Event, Result, TopicPartition};

#[derive(Default)]
pub(super) struct Topics {
    pub(super) subscription: TopicFilter,
    /// The partitions that the user has named, in place of a subscription.
    pub(super) assigned: Option<BTreeSet<TopicPartition>>,
    /// Other members' topics, which a classic group's leader watches, and so does a static member that is back.
    pub(super) of_the_group: BTreeSet<Arc<str>>,
    pub(super) known: BTreeMap<Arc<str>, Arc<Topic>>,
    missing: BTreeMap<Arc<str>, Missing>,
}

struct Missing {
    last_known: Option<Arc<Topic>>,
    /// Until then it may only have been left out of an answer. `None` once it counts as deleted.
    grace_ends: Option<Instant>,
}

impl Topics {
    pub(super) fn assigning(assigned: Option<BTreeSet<TopicPartition>>) -> Self {
        Self { assigned, ..Self::default() }
    }

    /// The names that were given, and those that match the pattern.
    pub(super) fn subscribed(&self) -> BTreeSet<Arc<str>> {
        let known = self.known.keys().filter(|name| self.is_subscribed(name));
        let left_out = self.missing.keys().filter(|name| {
            self.left_out(name).is_some_and(|topic| !topic.is_internal) && self.is_subscribed(name)
        });
        self.subscription.names.iter().chain(known).chain(left_out).cloned().collect()
    }

    pub(super) fn is_subscribed(&self, name: &str) -> bool {
        let is_internal = || self.known.get(name).is_some_and(|topic| topic.is_internal);
        let matches = |pattern: &regex_lite::Regex| pattern.is_match(name) && !is_internal();
        self.subscription.names.contains(name) || self.subscription.pattern.as_ref().is_some_and(matches)
    }

    pub(super) fn counts_for_the_group(&self) -> BTreeMap<Arc<str>, u32> {
        let known = self.of_the_group.iter().filter_map(|name| self.known.get(name).or(self.left_out(name)));
        known.map(|topic| (topic.name.clone(), topic.partition_count())).collect()
    }

    /// A topic that may only be missing for a moment. The group goes on with it: a rebalance would take
    /// its partitions away just when their offsets cannot be committed.
    fn left_out(&self, name: &str) -> Option<&Arc<Topic>> {
        self.missing.get(name).filter(|missing| missing.grace_ends.is_some())?.last_known.as_ref()
    }

    fn in_grace(&self) -> impl Iterator<Item = &Arc<str>> {
        self.missing.iter().filter(|(_, missing)| missing.grace_ends.is_some()).map(|(name, _)| name)
    }

    /// What a consumer reads if it shares nothing.
    fn all_partitions(&self) -> BTreeSet<TopicPartition> {
        let subscribed = self.known.values().filter(|topic| self.is_subscribed(&topic.name));
        self.assigned
            .clone()
            .unwrap_or_else(|| subscribed.flat_map(|topic| topic.partition_names()).collect())
    }
}

impl Shared {
    /// Follows the metadata until it is dropped.
    pub(super) async fn follow_topics(&self) {
        loop {
            let survey = self.refresher.next(&self.cluster, || self.wanted()).await;
            let wanted = self.wanted();
            let is_wanted = |name: &Arc<str>| wanted.names.contains(name);
            self.with(|state| {
                let mut topics = self.topics.lock();
                topics.known.retain(|name, _| is_wanted(name));
                topics.missing.retain(|name, _| is_wanted(name));
                state.retain_topics(is_wanted);
            });
            self.learn(survey);
        }
    }

    /// All that is subscribed, owned or watched for the group.
    pub(super) fn wanted(&self) -> TopicFilter {
        self.with(|state| {
            let topics = self.topics.lock();
            let mut names = topics.subscribed();
            names.extend(topics.of_the_group.iter().chain(topics.in_grace()).cloned());
            for (_, partition) in state.partitions() {
                if !names.contains(partition.name.topic()) {
                    names.insert(partition.name.topic().into());
                }
            }
            TopicFilter { names, pattern: topics.subscription.pattern.clone() }
        })
    }

    pub(super) fn learn(&self, survey: TopicMetadataResults) {
        let mut events = Vec::new();
        let is_waiting = self.with(|state| {
            let mut topics = self.topics.lock();
            for (name, topic) in survey {
                learn_topic(state, &mut topics, name, topic, &mut events);
            }
            if self.settings.group.is_none() || topics.assigned.is_some() {
                take_all(state, &topics);
            }
            state.wake_all();
            let mut awaited = topics.subscription.names.iter().chain(topics.in_grace());
            awaited.any(|name| !topics.known.contains_key(name))
        });
        if is_waiting {
            self.refresher.request();
        }
        events.into_iter().for_each(|event| self.cluster.emit(event));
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
            // Two tasks ask for metadata, and the one that asked first can be the last to get here.
            if topics.known.get(&name).is_some_and(|known| known.asked_at > topic.asked_at) {
                return;
            }
            if topics.missing.remove(&name).is_some() {
                state.set_missing(&name, false);
            }
            let old_id = state.set_topic_id(&name, topic.id);
            if let Some(old_id) = old_id.filter(|old_id| old_id.differs_from(topic.id)) {
                forget_deleted(state, &name);
                let partitions = state.start_over(&name, old_id.cluster_epoch == topic.id.cluster_epoch);
                events.extend(partitions.into_iter().map(|partition| Event::TopicRecreated { partition }));
            }
            topics.known.insert(name, topic);
        }
        Err(error) if error.kind() == ErrorKind::UnknownTopic => {
            let (now, old) = (Instant::now(), topics.known.remove(&name));
            let missing = topics.missing.entry(name.clone()).or_insert_with(|| {
                events.extend(is_ours.then(|| Event::TopicMissing { topic: name.to_string() }));
                Missing { last_known: old, grace_ends: Some(now + DELETION_GRACE) }
            });
            state.set_missing(&name, true);
            if missing.grace_ends.take_if(|end| now >= *end).is_some() {
                forget_deleted(state, &name);
                if !state.mode.commits && !topics.subscription.names.contains(&name) {
                    state.remove(&state.names(|partition| *partition.name.topic() == *name));
                }
            }
        }
        Err(error) if is_ours && !error.is_retriable() => state.report(error),
        Err(_) => {}
    }
}

/// There is no end to reach any more, and whatever comes under this name is new.
fn forget_deleted(state: &mut State, topic: &str) {
    let is_read = |partition| state.find(partition).is_some_and(|(_, partition)| partition.has_reached_end());
    if !state.finished
        && state.bounds.ends().any(|(partition, _)| partition.topic() == topic && !is_read(partition))
    {
        let text = format!(
            "topic {topic:?} was deleted before its end was read; call recv again to go on without it"
        );
        state.report(Error::new(ErrorKind::UnknownTopic, text));
    }
    state.bounds.forget(topic);
}

/// For a consumer that shares nothing, and so has nobody to ask or tell. A topic that is only missing
/// keeps its place, since an answer can leave it out for a moment.
fn take_all(state: &mut State, topics: &Topics) {
    state.remove(&state.names(|partition| !topics.is_subscribed(partition.name.topic())));
    let (wanted, owned) = (topics.all_partitions(), state.names(|_| true));
    wanted.difference(&owned).for_each(|partition| state.add(partition));
    state.set_phase(wanted.difference(&owned), Phase::Active);
}
