//! What the admin takes and returns.

use crate::Result;
use crate::client::Topic;
use crate::setting::check_range;
use crate::topic::check_name;
use crate::wire::messages::{CreatableConfig, CreatableTopic};

/// A topic to create. What is not set takes the broker's default.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTopic {
    name: String,
    partitions: Option<u32>,
    replication_factor: Option<u16>,
    configs: Vec<CreatableConfig>,
}

impl NewTopic {
    /// A topic with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), partitions: None, replication_factor: None, configs: Vec::new() }
    }

    /// The number of partitions, which is the most members of one group that can read at once.
    pub fn partitions(mut self, count: u32) -> Self {
        self.partitions = Some(count);
        self
    }

    /// How many brokers hold each partition.
    pub fn replication_factor(mut self, replicas: u16) -> Self {
        self.replication_factor = Some(replicas);
        self
    }

    /// One of Kafka's topic settings, such as `retention.ms`.
    pub fn config(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.configs.push(CreatableConfig { name: name.into(), value: Some(value.into()) });
        self
    }

    pub(super) fn into_request(self) -> Result<CreatableTopic> {
        check_name(&self.name)?;
        check_range("the partition count", self.partitions.unwrap_or(1), 1..=i32::MAX as u32)?;
        check_range("the replication factor", self.replication_factor.unwrap_or(1), 1..=i16::MAX as u16)?;
        Ok(CreatableTopic {
            name: self.name,
            num_partitions: self.partitions.map_or(-1, |count| count as i32),
            replication_factor: self.replication_factor.map_or(-1, |replicas| replicas as i16),
            assignments: Vec::new(),
            configs: self.configs,
        })
    }
}

/// A topic as the cluster describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicDescription {
    /// Its name.
    pub name: String,
    /// Its partitions, in order.
    pub partitions: Vec<PartitionDescription>,
}

/// One partition of a [`TopicDescription`]. Brokers appear by their ids.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionDescription {
    /// Its number.
    pub partition: u32,
    /// The broker that takes its reads and writes, if there is one just now.
    pub leader: Option<i32>,
    /// The brokers that hold it.
    pub replicas: Vec<i32>,
    /// The replicas that are up to date.
    pub in_sync_replicas: Vec<i32>,
}

impl TopicDescription {
    pub(super) fn of(topic: &Topic) -> Self {
        let partitions = topic.partitions.iter().zip(0..).map(|(known, partition)| PartitionDescription {
            partition,
            leader: known.leader.as_ref().map(|leader| leader.id),
            replicas: known.replicas.clone(),
            in_sync_replicas: known.in_sync.clone(),
        });
        Self { name: topic.name.to_string(), partitions: partitions.collect() }
    }
}
