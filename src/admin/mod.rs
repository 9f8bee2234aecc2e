//! Managing topics.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
//! # let cluster = ottla::testing::TestCluster::start(3).await?;
//! # let client = cluster.client().await?;
//! use ottla::NewTopic;
//!
//! let admin = client.admin();
//! admin.create_topic(NewTopic::new("orders").partitions(6).replication_factor(3)).await?;
//! assert_eq!(admin.describe_topic("orders").await?.partitions.len(), 6);
//! admin.delete_topic("orders").await?;
//! # Ok(()) }
//! ```

mod types;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use types::{NewTopic, PartitionDescription, TopicDescription};

use crate::client::{Cluster, NEW_TOPIC_GRACE, Topic};
use crate::setting::check_range;
use crate::topic::check_name;
use crate::wire::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, GrowingTopic, LATEST_TIMESTAMP,
};
use crate::wire::{self, Request};
use crate::{Client, Error, ErrorCode, ErrorKind, Isolation, Result, TopicPartition};

/// Creates, describes and deletes topics. Cheap to clone and to share.
///
/// A call that is cancelled, or that times out, may still take effect.
#[derive(Clone)]
pub struct Admin {
    cluster: Arc<Cluster>,
}

impl Client {
    /// The handle that manages topics.
    pub fn admin(&self) -> Admin {
        Admin { cluster: self.cluster.clone() }
    }
}

impl Admin {
    /// Creates a topic, and returns once each of its partitions has a leader that answers.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<()> {
        let creatable = topic.into_request()?;
        let (name, partitions, replicas) =
            (creatable.name.clone(), creatable.num_partitions, creatable.replication_factor);
        let request = CreateTopicsRequest {
            topics: vec![creatable],
            timeout_ms: self.timeout_ms(),
            validate_only: false,
        };
        let created = self.change(&request, ErrorCode::TOPIC_ALREADY_EXISTS, |response| {
            response.topics.into_iter().next().map(|topic| (topic.error_code, topic.error_message))
        });
        let doubt = created.await.map_err(|error| {
            let brokers = self.cluster.brokers().len();
            let lacks_brokers = error.code() == Some(ErrorCode::INVALID_REPLICATION_FACTOR)
                && i64::from(replicas) > brokers as i64;
            let error = if lacks_brokers {
                Error::invalid(format!(
                    "the replication factor is {replicas}, but the cluster has {brokers} broker(s); \
                     lower it, or start more brokers"
                ))
                .with_code(ErrorCode::INVALID_REPLICATION_FACTOR)
            } else {
                error
            };
            error.context(format_args!("cannot create topic {name:?}"))
        })?;
        let is_as_asked = |topic: &Topic| {
            let fits = |asked: i32, actual: usize| asked < 0 || asked as usize == actual;
            fits(partitions, topic.partitions.len())
                && fits(replicas.into(), topic.partitions[0].replicas.len())
        };
        let outcome = self.wait_for_leaders(&name, 1).await?;
        doubt
            .filter(|_| !outcome.is_some_and(|topic| is_as_asked(&topic)))
            .map_or(Ok(()), |error| Err(error.context(format_args!("cannot create topic {name:?}"))))
    }

    /// A topic's partitions, with their leaders and replicas.
    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription> {
        check_name(name)?;
        let topics = self
            .cluster
            .require_topics(&[name.into()], NEW_TOPIC_GRACE, self.cluster.request_timeout)
            .await?;
        Ok(TopicDescription::of(&topics[0]))
    }

    /// Raises a topic's partition count to `total`. Keys then hash to other partitions than before.
    pub async fn grow_topic(&self, name: &str, total: u32) -> Result<()> {
        check_name(name)?;
        check_range("the partition count", total, 1..=i32::MAX as u32)?;
        let topics = vec![GrowingTopic { name: name.to_owned(), count: total as i32, assignments: None }];
        let request = CreatePartitionsRequest { topics, timeout_ms: self.timeout_ms(), validate_only: false };
        let grown = self.change(&request, ErrorCode::INVALID_PARTITIONS, |response| {
            response.results.into_iter().next().map(|topic| (topic.error_code, topic.error_message))
        });
        let grow = async {
            let doubt = grown.await?;
            let outcome = self.wait_for_leaders(name, total).await?;
            doubt.filter(|_| outcome.is_none_or(|topic| topic.partition_count() != total)).map_or(Ok(()), Err)
        };
        grow.await.map_err(|error| error.context(format_args!("cannot grow topic {name:?}")))
    }

    /// Deletes a topic with all its records. Brokers may list it for a moment longer.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        check_name(name)?;
        let request =
            DeleteTopicsRequest { topic_names: vec![name.to_owned()], timeout_ms: self.timeout_ms() };
        let deleted = self.change(&request, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, |response| {
            response.responses.into_iter().next().map(|topic| (topic.error_code, topic.error_message))
        });
        deleted.await.map(drop).map_err(|error| error.context(format_args!("cannot delete topic {name:?}")))
    }

    fn timeout_ms(&self) -> i32 {
        wire::millis(self.cluster.request_timeout)
    }

    /// Sends a change to the controller. If an attempt went unanswered, a later one that is told
    /// `already_done` may have met that attempt's work. That error comes back for the caller to judge.
    async fn change<R: Request>(
        &self,
        request: &R,
        already_done: ErrorCode,
        result_of: impl Fn(R::Response) -> Option<(ErrorCode, Option<String>)>,
    ) -> Result<Option<Error>> {
        let cluster = &self.cluster;
        let may_have_happened = AtomicBool::new(false);
        let attempt = || async {
            // A change can take seconds, so it gets a connection of its own.
            let connection = cluster.connect(&cluster.controller().await?.address).await?;
            let earlier_may_have = may_have_happened.swap(true, Ordering::Relaxed);
            let response = connection.send(request, cluster.request_timeout).await?;
            let (code, explanation) = result_of(response)
                .ok_or_else(|| Error::new(ErrorKind::Protocol, "the response has no result"))?;
            may_have_happened
                .store(earlier_may_have || code == ErrorCode::REQUEST_TIMED_OUT, Ordering::Relaxed);
            let error = Error::broker(code, explanation.as_deref());
            if !code.is_error() || (code == already_done && earlier_may_have) {
                return Ok(code.is_error().then_some(error));
            }
            // The controller has the last word on which topics exist.
            Err(if error.kind() == ErrorKind::UnknownTopic { error.definite() } else { error })
        };
        cluster.retry(cluster.request_timeout, attempt).await
    }

    /// Metadata names a leader a moment before that leader is ready, so each is asked for an offset.
    async fn wait_for_leaders(&self, name: &str, partitions: u32) -> Result<Option<Arc<Topic>>> {
        let cluster = &self.cluster;
        let listed = || async {
            let topic: Arc<Topic> = cluster.refresh(&[name.into()]).await?.remove(0)?;
            let is_whole = topic.partition_count() >= partitions;
            if is_whole { Ok(topic) } else { Err(Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None)) }
        };
        let ready = async {
            let topic = cluster.retry(cluster.request_timeout, listed).await?;
            let ends =
                (0..topic.partition_count()).map(|p| (TopicPartition::of(&topic.name, p), LATEST_TIMESTAMP));
            cluster.offsets(&ends.collect(), Isolation::ReadUncommitted).await.map(|_| topic)
        };
        match ready.await {
            // The right to create a topic does not include the right to look at it.
            Err(error) if error.kind() != ErrorKind::Denied => {
                Err(error.context(format_args!("topic {name:?} was changed, but is not ready")))
            }
            outcome => Ok(outcome.ok()),
        }
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}
