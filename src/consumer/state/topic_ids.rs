//! Which topic id each position belongs to, and what happens when a name gets another. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Slot, State};
use crate::consumer::StartAt;
use crate::topic::{TopicId, Uuid};
use crate::{Error, ErrorKind, Membership, Result, TopicPartition};

#[derive(Default)]
pub(super) struct TopicIds {
    current: Arc<BTreeMap<Arc<str>, TopicId>>,
    /// Under KIP-848, the id under which the coordinator gave us a topic's partitions.
    assigned: BTreeMap<Arc<str>, Uuid>,
    /// The names whose id we have seen change.
    recreated: BTreeSet<Arc<str>>,
}

impl TopicIds {
    /// Whether the coordinator gave us another topic than the one that has this name now.
    pub(super) fn is_replaced(&self, topic: &str) -> bool {
        let ids = self.assigned.get(topic).zip(self.current.get(topic));
        ids.is_some_and(|(assigned, current)| assigned.differs_from(current.uuid))
    }
}

impl State {
    pub(crate) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.topic_ids.current.get(topic).copied()
    }

    /// Returns the id that the name had before.
    pub(crate) fn set_topic_id(&mut self, topic: &Arc<str>, id: TopicId) -> Option<TopicId> {
        let old = self.topic_id(topic);
        if old != Some(id) {
            Arc::make_mut(&mut self.topic_ids.current).insert(topic.clone(), id);
        }
        old
    }

    pub(crate) fn set_assigned_id(&mut self, topic: &Arc<str>, id: Uuid) {
        self.topic_ids.assigned.insert(topic.clone(), id);
    }

    pub(crate) fn forget_assigned_ids(&mut self) {
        self.topic_ids.assigned.clear();
    }

    pub(crate) fn retain_topics(&mut self, is_wanted: impl Fn(&Arc<str>) -> bool) {
        let TopicIds { current, assigned, recreated } = &mut self.topic_ids;
        if !current.keys().all(&is_wanted) {
            Arc::make_mut(current).retain(|name, _| is_wanted(name));
        }
        assigned.retain(|name, _| is_wanted(name));
        recreated.retain(is_wanted);
    }

    pub(crate) fn has_seen_recreated(&self, topic: &str) -> bool {
        self.topic_ids.recreated.contains(topic)
    }

    /// Who we are in the group, with the topics that our offsets belong to.
    pub(crate) fn membership(&self) -> Option<Membership> {
        Some(Membership { topic_ids: self.topic_ids.current.clone(), ..self.membership.clone()? })
    }

    /// For an offset that the user names. If the topic was created again and none of its messages has been
    /// handed over, that offset can only be from the deleted topic.
    pub(crate) fn check_same_topic(&self, slot: Slot) -> Result<()> {
        match self.get(slot).filter(|partition| partition.has_only_delivered_deleted) {
            None => Ok(()),
            Some(partition) => {
                let name = &partition.name;
                let text = format!(
                    "cannot commit {name}: its topic was deleted and created again since its last message"
                );
                Err(Error::new(ErrorKind::UnknownTopic, text).in_partition(name))
            }
        }
    }

    /// The positions in a deleted topic mean nothing in the one that has taken its name. Returns the
    /// partitions that start over.
    pub(crate) fn start_over(&mut self, topic: &Arc<str>, is_same_cluster: bool) -> BTreeSet<TopicPartition> {
        self.topic_ids.recreated.insert(topic.clone());
        let until = if self.mode.until_end { 0 } else { i64::MAX };
        let (commits, is_replaced) = (self.mode.commits, self.topic_ids.is_replaced(topic));
        let names = self.names(|partition| *partition.name.topic() == **topic);
        for name in &names {
            let Some((slot, _)) = self.find(name) else { continue };
            let stint = self.next_serial();
            let restarts_lane = self.mode.keeps_offsets_in_store;
            self.restart(slot, |partition| {
                let had_position = partition.progress.position.is_some();
                partition.was_recreated |= is_same_cluster && had_position;
                partition.has_only_delivered_deleted |= had_position;
                partition.is_replaced = is_replaced;
                partition.until = until;
                partition.reload();
                if !commits {
                    partition.start(StartAt::Earliest);
                }
                if restarts_lane {
                    partition.stint = stint;
                }
            });
        }
        names
    }
}
