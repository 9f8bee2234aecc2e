//! What we believe of the cluster, and which answers may change that. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::monitoring::trace;
use crate::net::Address;
use crate::wire::Uuid;
use crate::wire::messages::{MetadataResponse, MetadataTopic};
use crate::{Error, ErrorCode, ErrorKind, Result, TopicPartition};

/// An answer that still looks old after this long is the truth: the cluster itself went back.
const STALE_PATIENCE: Duration = Duration::from_secs(10);

/// The same id at a new address counts as another broker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Broker {
    pub(crate) id: i32,
    pub(crate) address: Arc<Address>,
}

#[derive(Debug)]
pub(crate) struct Topic {
    pub(crate) name: Arc<str>,
    pub(crate) id: Uuid,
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
    topics: BTreeMap<Arc<str>, Known>,
}

struct Known {
    topic: Arc<Topic>,
    stale_since: Option<Instant>,
}

impl Metadata {
    pub(super) fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.topics.get(name).map(|known| known.topic.clone())
    }

    /// Takes in a response, and returns what we now believe of each of `names`.
    pub(super) fn update(
        &mut self,
        now: Instant,
        names: &[Arc<str>],
        response: MetadataResponse,
    ) -> Result<Vec<Result<Arc<Topic>>>> {
        Error::check(response.error_code)?;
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
        self.cluster_id = response.cluster_id;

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
            self.topics.remove(name);
        }
        let (Some(answer), ErrorCode::NONE) = (answer, code) else { return Err(Error::broker(code, None)) };
        let mut partitions = self.read_partitions(answer)?;

        let mut stale_since = None;
        let same_topic = self.topics.get(name).filter(|known| !known.topic.id.differs_from(answer.topic_id));
        if let Some(known) = same_topic {
            let since = known.stale_since.unwrap_or(now);
            if now < since + STALE_PATIENCE && keep_newer(&mut partitions, &known.topic.partitions) {
                stale_since = Some(since);
            }
        }
        let topic = Arc::new(Topic {
            name: name.clone(),
            id: answer.topic_id,
            is_internal: answer.is_internal,
            partitions,
        });
        self.topics.insert(name.clone(), Known { topic: topic.clone(), stale_since });
        Ok(topic)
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
    fn a_missing_epoch_does_not_replace_a_real_one() {
        let (mut metadata, now) = (Metadata::default(), Instant::now());
        answer(&mut metadata, now, 7, &[(2, 5)]);
        assert_eq!(answer(&mut metadata, now, 7, &[(-1, -1)]), [(-1, 5)]);
        assert_eq!(answer(&mut metadata, now, 7, &[(1, 4)]), [(-1, 5)]);
    }
}
