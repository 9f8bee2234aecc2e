//! What the client knows about brokers and topics. This module does no I/O.

mod cache;
mod grace;

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use regex_lite::Regex;
use tokio::time::Instant;

pub(super) use self::cache::MetadataCache;
pub(crate) use self::grace::{MissingTopic, NEW_TOPIC_GRACE, NewTopicGrace};
use crate::net::Address;
use crate::topic::TopicId;
use crate::wire::messages::MetadataBroker;
use crate::{Result, TopicPartition};

/// The topics to request metadata for: these names, and all that match the pattern.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopicFilter {
    pub(crate) names: BTreeSet<Arc<str>>,
    pub(crate) pattern: Option<Regex>,
}

/// Each topic's name, with its metadata or its error.
pub(crate) type TopicMetadataResults = Vec<(Arc<str>, Result<Arc<Topic>>)>;

/// The same id at a new address counts as another broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Broker {
    pub(crate) id: i32,
    pub(crate) address: Arc<Address>,
    pub(crate) rack: Option<Arc<str>>,
}

impl Ord for Broker {
    /// The fetcher looks up a broker for every partition at every fetch. `==` skips an address that is shared.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.id.cmp(&other.id) {
            Ordering::Equal if self != other => {
                (&self.address, &self.rack).cmp(&(&other.address, &other.rack))
            }
            by_id => by_id,
        }
    }
}

impl PartialOrd for Broker {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Broker {
    pub(crate) fn advertised(broker: &MetadataBroker) -> Result<Self> {
        let address = Arc::new(Address::advertised(&broker.host, broker.port)?);
        Ok(Self { id: broker.node_id, address, rack: broker.rack.as_deref().map(Arc::from) })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub(crate) name: Arc<str>,
    pub(crate) id: TopicId,
    /// When we sent the Metadata request that this came from.
    pub(crate) requested_at: Instant,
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
