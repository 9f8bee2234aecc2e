//! What an assignor is given, and what it returns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::TopicPartition;

/// One member of a [`Group`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    id: Arc<str>,
    instance_id: Option<String>,
    topics: BTreeSet<String>,
    owned: BTreeSet<TopicPartition>,
}

impl Member {
    /// A member that subscribes to `topics`, and owns nothing.
    pub fn new(id: impl AsRef<str>, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let topics = topics.into_iter().map(Into::into).collect();
        Self { id: id.as_ref().into(), instance_id: None, topics, owned: BTreeSet::new() }
    }

    /// Makes it a static member.
    #[must_use]
    pub fn with_instance_id(self, instance_id: impl Into<String>) -> Self {
        Self { instance_id: Some(instance_id.into()), ..self }
    }

    /// Sets what it owned before this rebalance.
    #[must_use]
    pub fn with_owned(self, owned: impl IntoIterator<Item = TopicPartition>) -> Self {
        Self { owned: owned.into_iter().collect(), ..self }
    }

    /// The id that the coordinator gave it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id that a static member keeps across restarts.
    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }

    /// Whether it wants the topic.
    pub fn subscribes_to(&self, topic: &str) -> bool {
        self.topics.contains(topic)
    }

    /// What it owned before this rebalance. Only members of a cooperative group say.
    pub fn owned(&self) -> impl Iterator<Item = &TopicPartition> {
        self.owned.iter()
    }
}

/// The members of a group, and the topics that they subscribe to.
#[derive(Clone, Debug)]
pub struct Group {
    topics: BTreeMap<Arc<str>, u32>,
    members: Vec<Member>,
}

impl Group {
    /// `topics` gives each topic's partition count. Those that nobody subscribes to are left out.
    pub fn new(
        topics: impl IntoIterator<Item = (impl AsRef<str>, u32)>,
        members: impl IntoIterator<Item = Member>,
    ) -> Self {
        let mut members = Vec::from_iter(members);
        // A static member's id changes on a restart, and its place in the order must not.
        members.sort_by_cached_key(|member| {
            (member.instance_id.is_none(), member.instance_id.clone(), member.id.clone())
        });
        let wanted =
            topics.into_iter().filter(|(name, _)| members.iter().any(|m| m.subscribes_to(name.as_ref())));
        Self { topics: wanted.map(|(name, count)| (name.as_ref().into(), count)).collect(), members }
    }

    /// Static members by instance id, and then the others by id.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The members that want one of the group's topics, in the same order.
    pub fn subscribers<'a>(&'a self, topic: &str) -> impl Iterator<Item = &'a Member> + use<'a> {
        let topic = self.topics.get_key_value(topic).map(|(name, _)| name);
        self.members.iter().filter(move |member| topic.is_some_and(|topic| member.subscribes_to(topic)))
    }

    /// Each topic with its partition count, by name.
    pub fn topics(&self) -> impl Iterator<Item = (&str, u32)> {
        self.topics.iter().map(|(name, count)| (&**name, *count))
    }

    /// All partitions to give out, in order.
    pub fn partitions(&self) -> impl Iterator<Item = TopicPartition> {
        self.topics
            .iter()
            .flat_map(|(name, count)| (0..*count).map(move |number| TopicPartition::of(name, number)))
    }

    /// Each topic's partitions, and the places of its subscribers in [`members`](Self::members).
    pub(super) fn by_topic(&self) -> impl Iterator<Item = (Vec<TopicPartition>, Vec<usize>)> {
        self.topics.iter().map(|(name, count)| {
            let subscribers =
                (0..self.members.len()).filter(|index| self.members[*index].subscribes_to(name));
            ((0..*count).map(|number| TopicPartition::of(name, number)).collect(), subscribers.collect())
        })
    }

    /// What is wrong with an assignment, if anything.
    pub(crate) fn fault_in(&self, assignment: &Assignment) -> Option<String> {
        let members: BTreeMap<_, _> = self.members.iter().map(|member| (member.id(), member)).collect();
        let fault = self.partitions().find_map(|partition| {
            match assignment.owner(&partition).map(|id| members.get(id)) {
                Some(Some(owner)) if owner.subscribes_to(partition.topic()) => None,
                Some(_) => Some(format!("gives {partition} to a member that does not subscribe to it")),
                None => Some(format!("gives {partition} to nobody")),
            }
        });
        let invents = assignment.0.len() > self.partitions().count();
        fault.or_else(|| invents.then(|| "gives out partitions that do not exist".to_owned()))
    }
}

/// The owner of each partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment(BTreeMap<TopicPartition, Arc<str>>);

impl Assignment {
    /// Nobody owns anything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `member` the partition's one owner, in place of any other.
    pub fn give(&mut self, partition: TopicPartition, member: &Member) {
        self.0.insert(partition, member.id.clone());
    }

    /// The id of the partition's owner.
    pub fn owner(&self, partition: &TopicPartition) -> Option<&str> {
        self.0.get(partition).map(|id| &**id)
    }

    /// What a member owns, in order.
    pub fn partitions_of(&self, member_id: &str) -> impl Iterator<Item = &TopicPartition> {
        self.iter().filter(move |(_, owner)| *owner == member_id).map(|(partition, _)| partition)
    }

    /// Each partition with its owner's id, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&TopicPartition, &str)> {
        self.0.iter().map(|(partition, owner)| (partition, &**owner))
    }
}
