//! Which topic id each position belongs to, and what happens when a topic is deleted or created again.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::State;
use crate::TopicPartition;
use crate::collections::SortedMap;
use crate::consumer::settings::StartAt;
use crate::topic::{TopicId, Uuid};

#[derive(Default)]
pub(super) struct TopicIds {
    /// From the latest metadata.
    pub(super) current: Arc<SortedMap<Arc<str>, TopicId>>,
    /// Under KIP-848, the id under which the coordinator assigned a topic's partitions.
    assigned: SortedMap<Arc<str>, Uuid>,
    /// The names whose id we have seen change.
    recreated: BTreeSet<Arc<str>>,
}

impl TopicIds {
    pub(super) fn is_assigned_under_old_id(&self, topic: &str) -> bool {
        let ids = self.assigned.get(topic).zip(self.current.get(topic));
        ids.is_some_and(|(assigned, current)| assigned.differs_from(current.uuid))
    }
}

impl State {
    pub(crate) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.topic_ids.current.get(topic).copied()
    }

    /// Takes a topic's id from the metadata. If the name had another id, its partitions start over, and are returned.
    pub(crate) fn set_topic_id(&mut self, topic: &Arc<str>, id: TopicId) -> BTreeSet<TopicPartition> {
        let old = self.topic_id(topic);
        if old != Some(id) {
            Arc::make_mut(&mut self.topic_ids.current).insert(topic.clone(), id);
        }
        match old {
            Some(old) if old.differs_from(id) => {
                self.start_over(topic, old.cluster_epoch == id.cluster_epoch)
            }
            _ => BTreeSet::new(),
        }
    }

    /// The positions in a deleted topic mean nothing in the topic that has taken its name.
    fn start_over(&mut self, topic: &Arc<str>, is_same_cluster: bool) -> BTreeSet<TopicPartition> {
        self.remove_bounds_of_deleted(topic);
        self.topic_ids.recreated.insert(topic.clone());
        let end = if self.until_end { 0 } else { i64::MAX };
        let commit_mode = self.commit_mode;
        let is_of_deleted_topic = self.topic_ids.is_assigned_under_old_id(topic);
        let names = self.names_where(|partition| *partition.name.topic() == **topic);
        for name in &names {
            self.reposition(self.slots[name], |partition| {
                let had_position = partition.position().is_some();
                partition.was_recreated |= is_same_cluster && had_position;
                partition.has_only_delivered_deleted |= had_position;
                partition.is_of_deleted_topic = is_of_deleted_topic;
                partition.end = end;
                partition.reload_committed();
                if !commit_mode.has_group() {
                    partition.start_at(StartAt::Earliest, false);
                }
            });
        }
        names
    }

    /// While a topic is missing from the metadata, its partitions are neither delivered nor committed.
    pub(crate) fn set_topic_missing(&mut self, topic: &str, is_missing: bool) {
        self.update_where(
            |partition| partition.name.topic() == topic,
            |partition| partition.is_topic_missing = is_missing,
        );
    }

    /// A topic has been missing for so long that it counts as deleted.
    pub(crate) fn on_topic_deleted(&mut self, topic: &str, is_subscribed_by_name: bool) {
        self.remove_bounds_of_deleted(topic);
        // In a group, a rebalance removes the partitions.
        if !self.commit_mode.has_group() && !is_subscribed_by_name {
            self.remove(&self.names_where(|partition| partition.name.topic() == topic));
        }
    }

    /// Call it after a metadata response has been applied, since leaders may have moved.
    pub(crate) fn on_metadata_applied(&mut self) {
        self.wake_all();
    }

    pub(crate) fn set_assigned_topic_id(&mut self, topic: &Arc<str>, id: Uuid) {
        self.topic_ids.assigned.insert(topic.clone(), id);
    }

    pub(crate) fn clear_assigned_topic_ids(&mut self) {
        self.topic_ids.assigned.clear();
    }

    pub(crate) fn retain_topic_ids(&mut self, keep: impl Fn(&Arc<str>) -> bool) {
        let TopicIds { current, assigned, recreated } = &mut self.topic_ids;
        if !current.keys().all(&keep) {
            Arc::make_mut(current).retain(|name, _| keep(name));
        }
        assigned.retain(|name, _| keep(name));
        recreated.retain(keep);
    }

    pub(crate) fn has_seen_recreated(&self, topic: &str) -> bool {
        self.topic_ids.recreated.contains(topic)
    }
}
