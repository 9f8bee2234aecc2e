//! What we believe of the cluster, and which answers may change that. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::monitoring::trace;
use crate::net::Address;
use crate::topic::TopicId;
use crate::wire::Uuid;
use crate::wire::messages::{MetadataResponse, MetadataTopic};
use crate::{Error, ErrorCode, ErrorKind, Result, TopicPartition};

/// An answer that still looks old after this long is the truth: the cluster itself went back.
const STALE_PATIENCE: Duration = Duration::from_secs(10);

/// A role asks about its topics far more often than this, unless its `metadata_max_age` is very long.
const TOPIC_LIFETIME: Duration = Duration::from_secs(120);
/// How many of a name's earlier ids are recognised in a stale answer.
const EARLIER_IDS: usize = 4;

/// The same id at a new address counts as another broker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Broker {
    pub(crate) id: i32,
    pub(crate) address: Arc<Address>,
}

#[derive(Debug)]
pub(crate) struct Topic {
    pub(crate) name: Arc<str>,
    pub(crate) id: TopicId,
    /// When the request was sent whose response described it.
    pub(crate) asked_at: Instant,
    pub(crate) is_internal: bool,
    /// By partition number. Never empty.
    pub(crate) partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) leader: Option<Broker>,
    pub(crate) leader_epoch: i32,
    pub(crate) replicas: Vec<i32>,
    pub(crate) in_sync: Vec<i32>,
}

impl Topic {
    pub(crate) fn partition_count(&self) -> u32 {
        self.partitions.len() as u32
    }

    pub(crate) fn partition_names(&self) -> impl Iterator<Item = TopicPartition> + use<'_> {
        (0..self.partition_count()).map(|number| TopicPartition::of(&self.name, number))
    }

    /// A partition's leader and its epoch.
    pub(crate) fn leader(&self, partition: u32) -> Option<(&Broker, i32)> {
        let partition = self.partitions.get(partition as usize)?;
        Some((partition.leader.as_ref()?, partition.leader_epoch))
    }
}

#[derive(Default)]
pub(super) struct Metadata {
    pub(super) brokers: BTreeMap<i32, Broker>,
    pub(super) controller_id: i32,
    pub(super) cluster_id: Option<String>,
    /// Another cluster that a bootstrap address has just led to.
    pub(super) cluster_at_bootstrap: Option<String>,
    cluster_epoch: u32,
    topics: BTreeMap<Arc<str>, Known>,
    next_eviction: Option<Instant>,
}

struct Known {
    /// `None` once it is missing.
    topic: Option<Arc<Topic>>,
    /// The ids that the name has had, with the latest last.
    ids: Vec<Uuid>,
    asked_at: Instant,
    stale_since: Option<Instant>,
}

impl Metadata {
    pub(super) fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.topics.get(name)?.topic.clone()
    }

    pub(super) fn forget_topic(&mut self, name: &str) {
        if let Some(known) = self.topics.get_mut(name) {
            known.topic = None;
        }
    }

    /// The id of the broker that advertises this address.
    pub(super) fn broker_at(&self, address: &Address) -> Option<i32> {
        self.brokers.values().find(|broker| *broker.address == *address).map(|broker| broker.id)
    }

    /// Forgets all about the known cluster, and returns its id.
    pub(super) fn replace_cluster(&mut self, id: String, cluster_epoch: u32) -> String {
        let new = Self { cluster_id: Some(id), cluster_epoch, ..Self::default() };
        std::mem::replace(self, new).cluster_id.unwrap_or_default()
    }

    /// Topics that nobody asks about any more, such as deleted ones, would otherwise stay for ever.
    fn evict_unused(&mut self, now: Instant) {
        if self.next_eviction.is_none_or(|due| now >= due) {
            self.next_eviction = Some(now + STALE_PATIENCE);
            self.topics.retain(|_, known| now < known.asked_at + TOPIC_LIFETIME);
        }
    }

    /// Takes in the response to a request sent at `now`, and returns what we now believe of each of `names`.
    pub(super) fn update(
        &mut self,
        now: Instant,
        names: &[Arc<str>],
        response: MetadataResponse,
    ) -> Result<Vec<Result<Arc<Topic>>>> {
        Error::check(response.error_code)?;
        let cluster_id = response.cluster_id.filter(|id| !id.is_empty());
        if let (Some(ours), Some(theirs)) = (&self.cluster_id, &cluster_id)
            && ours != theirs
        {
            let text = format!("the metadata is of cluster {theirs:?}, and not of cluster {ours:?}");
            return Err(Error::new(ErrorKind::Network, text));
        }
        if response.brokers.is_empty() {
            return Err(Error::new(
                ErrorKind::Network,
                "the cluster lists no brokers, so it is still starting",
            ));
        }
        let brokers = response.brokers.iter().map(|broker| {
            let address = Arc::new(Address::advertised(&broker.host, broker.port)?);
            Ok((broker.node_id, Broker { id: broker.node_id, address }))
        });
        let before = std::mem::replace(&mut self.brokers, brokers.collect::<Result<_>>()?);
        if !before.is_empty() && before != self.brokers {
            trace::brokers_changed(&names_of(&before), &names_of(&self.brokers));
        }
        self.controller_id = response.controller_id;
        self.cluster_id = cluster_id.or(self.cluster_id.take());
        self.evict_unused(now);

        let answers: BTreeMap<_, _> =
            response.topics.iter().filter_map(|topic| Some((topic.name.as_deref()?, topic))).collect();
        let update = |name: &Arc<str>| {
            let topic = self.update_topic(now, name, answers.get(&**name).copied());
            topic.map_err(|error| error.context(format_args!("topic {name:?}")))
        };
        Ok(names.iter().map(update).collect())
    }

    fn update_topic(
        &mut self,
        now: Instant,
        name: &Arc<str>,
        answer: Option<&MetadataTopic>,
    ) -> Result<Arc<Topic>> {
        let code = answer.map_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, |answer| answer.error_code);
        if code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
            self.forget_topic(name);
        }
        let (Some(answer), ErrorCode::NONE) = (answer, code) else {
            return Err(Error::broker(code, None).retriable_if_unknown());
        };
        let mut partitions = self.read_partitions(answer)?;
        let id = TopicId { cluster_epoch: self.cluster_epoch, uuid: answer.topic_id };
        let blank = || Known { topic: None, ids: Vec::new(), asked_at: now, stale_since: None };
        let known = self.topics.entry(name.clone()).or_insert_with(blank);
        known.asked_at = now;
        let stale_since = known.stale_since.take().unwrap_or(now);
        if now < stale_since + STALE_PATIENCE {
            if known.ids.iter().rev().skip(1).any(|earlier| *earlier == id.uuid) {
                known.stale_since = Some(stale_since);
                let deleted = || Error::broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None);
                return known.topic.clone().ok_or_else(deleted);
            }
            let same_topic = known.topic.as_ref().filter(|topic| !topic.id.differs_from(id));
            if same_topic.is_some_and(|topic| keep_newer(&mut partitions, &topic.partitions)) {
                known.stale_since = Some(stale_since);
            }
        }
        if id.uuid != Uuid::NONE && known.ids.last() != Some(&id.uuid) {
            known.ids.retain(|earlier| *earlier != id.uuid);
            known.ids.drain(..known.ids.len().saturating_sub(EARLIER_IDS));
            known.ids.push(id.uuid);
        }
        let topic =
            Topic { name: name.clone(), id, asked_at: now, is_internal: answer.is_internal, partitions };
        Ok(known.topic.insert(Arc::new(topic)).clone())
    }

    fn read_partitions(&self, answer: &MetadataTopic) -> Result<Vec<Partition>> {
        let mut listed: Vec<_> = answer.partitions.iter().collect();
        listed.sort_by_key(|partition| partition.partition_index);
        // Hashing by the count of a partial list would send keys astray.
        if listed.is_empty()
            || listed.iter().zip(0..).any(|(partition, index)| partition.partition_index != index)
        {
            return Err(Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None)
                .context("some partitions are not listed"));
        }
        let partitions = listed.into_iter().map(|partition| Partition {
            leader: self.brokers.get(&partition.leader_id).cloned(),
            leader_epoch: partition.leader_epoch,
            replicas: partition.replica_nodes.clone(),
            in_sync: partition.isr_nodes.clone(),
        });
        Ok(partitions.collect())
    }
}

fn names_of(brokers: &BTreeMap<i32, Broker>) -> BTreeSet<String> {
    brokers.values().map(|broker| format!("{}@{}", broker.id, broker.address)).collect()
}

/// Puts back what we knew better than the broker that answered, and says whether there was any.
fn keep_newer(answered: &mut Vec<Partition>, known: &[Partition]) -> bool {
    let mut was_stale = answered.len() < known.len();
    for (answered, known) in answered.iter_mut().zip(known) {
        if answered.leader_epoch < 0 && (answered.leader.is_none() || answered.leader == known.leader) {
            answered.leader_epoch = known.leader_epoch;
        } else if answered.leader_epoch < known.leader_epoch {
            *answered = known.clone();
            was_stale = true;
        }
    }
    answered.extend_from_slice(known.get(answered.len()..).unwrap_or_default());
    was_stale
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::messages::{MetadataBroker, MetadataPartition};

    /// Answers with a leader and an epoch for each partition, and returns those that are believed.
    fn answer(metadata: &mut Metadata, now: Instant, id: u128, leaders: &[(i32, i32)]) -> Vec<(i32, i32)> {
        let broker = |node_id| MetadataBroker { node_id, host: "h".into(), port: node_id, rack: None };
        let partitions = leaders.iter().zip(0..).map(|(&(leader_id, leader_epoch), partition_index)| {
            MetadataPartition { partition_index, leader_id, leader_epoch, ..Default::default() }
        });
        let topic = MetadataTopic {
            name: Some("t".into()),
            topic_id: Uuid(id),
            partitions: partitions.collect(),
            ..Default::default()
        };
        let response = MetadataResponse {
            brokers: vec![broker(1), broker(2)],
            topics: vec![topic],
            ..Default::default()
        };
        let topic = metadata.update(now, &["t".into()], response).unwrap().remove(0).unwrap();
        topic.partitions.iter().map(|p| (p.leader.as_ref().map_or(-1, |b| b.id), p.leader_epoch)).collect()
    }

    #[test]
    fn an_old_answer_is_ignored_until_it_has_persisted() {
        let (mut metadata, now) = (Metadata::default(), Instant::now());
        answer(&mut metadata, now, 7, &[(2, 5), (2, 5)]);
        assert_eq!(answer(&mut metadata, now, 7, &[(1, 4)]), [(2, 5), (2, 5)]);
        assert_eq!(answer(&mut metadata, now + STALE_PATIENCE, 7, &[(1, 4)]), [(1, 4)]);
    }

    #[test]
    fn a_recreated_topic_starts_its_epochs_again() {
        let (mut metadata, now) = (Metadata::default(), Instant::now());
        answer(&mut metadata, now, 7, &[(2, 5), (2, 5)]);
        assert_eq!(answer(&mut metadata, now, 8, &[(1, 0)]), [(1, 0)]);
    }

    #[test]
    fn a_stale_answer_does_not_bring_a_deleted_topic_back() {
        let (mut metadata, now) = (Metadata::default(), Instant::now());
        answer(&mut metadata, now, 7, &[(2, 5)]);
        answer(&mut metadata, now, 8, &[(1, 0)]);
        assert_eq!(answer(&mut metadata, now, 7, &[(2, 5)]), [(1, 0)]);
        assert_eq!(answer(&mut metadata, now + STALE_PATIENCE, 7, &[(2, 5)]), [(2, 5)]);
    }

    #[test]
    fn a_missing_epoch_does_not_replace_a_real_one() {
        let (mut metadata, now) = (Metadata::default(), Instant::now());
        answer(&mut metadata, now, 7, &[(2, 5)]);
        assert_eq!(answer(&mut metadata, now, 7, &[(-1, -1)]), [(-1, 5)]);
        assert_eq!(answer(&mut metadata, now, 7, &[(1, 4)]), [(-1, 5)]);
    }
}
