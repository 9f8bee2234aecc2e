//! Creating, describing, growing and deleting topics.

mod defaults;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::types::{NewTopic, PartitionDescription, TopicDescription};
use super::call::{Applied, BatchedCall, OnMissing};
use super::{Admin, OffsetSpec, Results};
use crate::client::Topic;
use crate::setting::check_range;
use crate::topic::check_name;
use crate::wire::messages::*;
use crate::{Error, ErrorCode, ErrorKind, Result};

impl Admin {
    /// Creates a topic, and returns once it can be written to: each partition has a leader that responds.
    ///
    /// If the call is cancelled, the topic may be created anyway.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<()> {
        self.create_topics([topic]).await.into_single()
    }

    /// [`create_topic`](Self::create_topic) for many.
    ///
    /// If the call is cancelled, it may still take effect for any of the items.
    pub async fn create_topics(&self, topics: impl IntoIterator<Item = NewTopic>) -> Results<String, ()> {
        self.add_topics(Vec::from_iter(topics), false).await
    }

    pub(super) async fn add_topics(&self, topics: Vec<NewTopic>, validate_only: bool) -> Results<String, ()> {
        let call = BatchedCall::new(
            self,
            topics.into_iter().map(|topic| (topic.name.clone(), topic.into_request())),
        );
        let wanted = BTreeMap::from_iter(call.pending());
        let mut created = self.send_create_topics(call, validate_only).await;
        self.retry_with_explicit_defaults(&wanted, validate_only, &mut created).await;
        let created = created.map(|name, result| {
            result
                .map_err(|error| self.explain_replicas(error, wanted.get(name).map(|t| t.replication_factor)))
        });
        let is_as_requested = |topic: &Topic| {
            let fits = |requested: i32, actual: usize| requested < 0 || requested as usize == actual;
            let requested = &wanted[&*topic.name];
            (requested.assignments.is_empty() || requested.assignments.len() == topic.partitions.len())
                && fits(requested.num_partitions, topic.partitions.len())
                && fits(requested.replication_factor.into(), topic.partitions[0].replicas.len())
        };
        let ready = if validate_only {
            validated(created)
        } else {
            self.await_writable(created, |_| 1, is_as_requested).await
        };
        ready.context(|name| format!("cannot create topic {name:?}"))
    }

    /// Every topic that this client may describe, sorted by name, including Kafka's internal topics. A topic
    /// that is still being created may lack partitions.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_topics(&self) -> Result<Vec<TopicDescription>> {
        let response = self.cluster.retry(self.timeout, || self.raw_metadata(None)).await;
        let topics = response.map_err(|error| error.context("cannot list topics"))?.topics;
        let mut topics: Vec<_> = topics.into_iter().filter_map(TopicDescription::from_wire).collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// A topic's partitions, with their leaders and replicas. An unknown topic is retried for 3 s, in case it
    /// has just been created.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription> {
        self.describe_topics([name]).await.into_single()
    }

    /// [`describe_topic`](Self::describe_topic) for many.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_topics(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Results<String, TopicDescription> {
        let call = BatchedCall::new(self, topic_items(names));
        let topics = self
            .look_up(&call, |(), topic| topic.map_err(|error| call.limit_unknown_topic_retries(error)))
            .await;
        topics.map(|_, topic| topic.map(|topic| TopicDescription::of(&topic)))
    }

    /// Raises a topic's partition count to `total`, and returns once the new partitions can be written
    /// to. Keys then hash to other partitions than before.
    ///
    /// If the call is cancelled, the topic may grow anyway.
    pub async fn grow_topic(&self, name: &str, total: u32) -> Result<()> {
        self.grow_topics([(name, total)]).await.into_single()
    }

    /// [`grow_topic`](Self::grow_topic) for many.
    ///
    /// If the call is cancelled, it may still take effect for any of the items.
    pub async fn grow_topics(
        &self,
        totals: impl IntoIterator<Item = (impl AsRef<str>, u32)>,
    ) -> Results<String, ()> {
        self.add_partitions(growth_items(totals), None, false).await
    }

    /// Like [`grow_topic`](Self::grow_topic), with the ids of the brokers that hold each new partition.
    ///
    /// If the call is cancelled, the topic may grow anyway.
    pub async fn grow_topic_with_replicas(
        &self,
        name: &str,
        total: u32,
        replicas: impl IntoIterator<Item = impl Into<Vec<i32>>>,
    ) -> Result<()> {
        let replicas = replicas.into_iter().map(Into::into).collect();
        self.add_partitions(vec![growth_item(name, total)], Some(replicas), false).await.into_single()
    }

    /// `replicas` is only for a call with one topic.
    pub(super) async fn add_partitions(
        &self,
        totals: Vec<(String, Result<u32>)>,
        replicas: Option<Vec<Vec<i32>>>,
        validate_only: bool,
    ) -> Results<String, ()> {
        let call = BatchedCall::new(self, totals);
        let totals = BTreeMap::from_iter(call.pending());
        let assignments = replicas
            .map(|all| Vec::from_iter(all.into_iter().map(|broker_ids| NewPartitionReplicas { broker_ids })));
        let request = |topics: Vec<(String, u32)>| {
            let grow = |(name, total)| CreatePartitionsTopic {
                name,
                count: total as i32,
                assignments: assignments.clone(),
            };
            let topics = topics.into_iter().map(grow).collect();
            CreatePartitionsRequest { topics, timeout_ms: self.broker_timeout_ms(), validate_only }
        };
        let grown =
            self.run_at_controller(call, Some(ErrorCode::INVALID_PARTITIONS), request, |_, response| {
                Ok(response
                    .results
                    .into_iter()
                    .map(|t| (t.name, Error::check_with_message(t.error_code, &t.error_message)))
                    .collect())
            });
        let is_as_requested = |topic: &Topic| topic.partition_count() == totals[&*topic.name];
        let ready = if validate_only {
            validated(grown.await)
        } else {
            self.await_writable(grown.await, |name| totals[name], is_as_requested).await
        };
        ready.context(|name| format!("cannot grow topic {name:?}"))
    }

    /// Deletes a topic with all its records.
    ///
    /// If the call is cancelled, the topic may be deleted anyway.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        self.delete_topics([name]).await.into_single()
    }

    /// [`delete_topic`](Self::delete_topic) for many.
    ///
    /// If the call is cancelled, it may still take effect for any of the items.
    pub async fn delete_topics(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Results<String, ()> {
        let call = BatchedCall::new(self, topic_items(names));
        let request = |topics: Vec<(String, ())>| DeleteTopicsRequest {
            topic_names: topics.into_iter().map(|(name, ())| name).collect(),
            timeout_ms: self.broker_timeout_ms(),
        };
        let deleted = self.run_at_controller(
            call,
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            request,
            |_, response| {
                Ok(response
                    .responses
                    .into_iter()
                    .map(|t| (t.name, Error::check_with_message(t.error_code, &t.error_message)))
                    .collect())
            },
        );
        let deleted = deleted.await;
        for (name, _) in deleted.successes() {
            self.cluster.forget_topic(name);
        }
        let names = deleted.successes().map(|(name, _)| name.clone()).collect();
        self.await_topics(names, |_, topic| topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).await;
        deleted.map(|_, result| result.map(drop)).context(|name| format!("cannot delete topic {name:?}"))
    }

    async fn send_create_topics(
        &self,
        call: BatchedCall<'_, String, CreatableTopic, Applied>,
        validate_only: bool,
    ) -> Results<String, Applied> {
        let request = |topics: Vec<(String, CreatableTopic)>| CreateTopicsRequest {
            topics: topics.into_iter().map(|(_, topic)| topic).collect(),
            timeout_ms: self.broker_timeout_ms(),
            validate_only,
        };
        let created =
            self.run_at_controller(call, Some(ErrorCode::TOPIC_ALREADY_EXISTS), request, |_, response| {
                Ok(response
                    .topics
                    .into_iter()
                    .map(|t| (t.name, Error::check_with_message(t.error_code, &t.error_message)))
                    .collect())
            });
        created.await
    }

    fn explain_replicas(&self, error: Error, replicas: Option<i16>) -> Error {
        let brokers = self.cluster.brokers().len();
        let too_many = replicas.filter(|replicas| i64::from(*replicas) > brokers as i64);
        match (error.code(), too_many) {
            (Some(code @ ErrorCode::INVALID_REPLICATION_FACTOR), Some(replicas)) => Error::invalid(format!(
                "the replication factor is {replicas}, but the cluster has {brokers} broker(s)"
            ))
            .with_remedy("lower it, or start more brokers")
            .with_code(code),
            _ => error,
        }
    }

    /// Requests the topics' metadata until `check` returns a value or a non-retriable error for each.
    async fn look_up<I: Clone + PartialEq>(
        &self,
        call: &BatchedCall<'_, String, I, Arc<Topic>>,
        check: impl Fn(I, Result<Arc<Topic>>) -> Result<Arc<Topic>>,
    ) -> Results<String, Arc<Topic>> {
        let attempt = || async {
            let items = call.pending();
            let names: Vec<_> = items.iter().map(|(name, _)| Arc::from(name.as_str())).collect();
            let topics = self.cluster.refresh(&names).await?;
            for ((name, input), topic) in items.into_iter().zip(topics) {
                call.record(&name, check(input, topic));
            }
            Ok(())
        };
        call.run(attempt).await
    }

    /// Waits until each changed topic can be written to. A change that is [`Applied::Maybe`] counts as a
    /// success if the topic `is_as_requested`.
    async fn await_writable(
        &self,
        changed: Results<String, Applied>,
        min_partitions: impl Fn(&str) -> u32,
        is_as_requested: impl Fn(&Topic) -> bool,
    ) -> Results<String, ()> {
        let wanted: Vec<_> =
            changed.successes().map(|(name, _)| (name.clone(), Ok(min_partitions(name)))).collect();
        let mut ready = self.await_leaders(BatchedCall::new(self, wanted)).await.0;
        changed.map(|name, applied| match (applied?, ready.remove(name)) {
            // An ACL can allow creating a topic and not describing it.
            (_, Some(Err(error))) if error.kind() != ErrorKind::Denied => {
                Err(error.context("the change was made, but the topic is not ready"))
            }
            (Applied::Yes, _) => Ok(()),
            (Applied::Maybe(_), Some(Ok(topic))) if is_as_requested(&topic) => Ok(()),
            (Applied::Maybe(error), _) => Err(error),
        })
    }

    /// Metadata names a leader a moment before that leader is ready, so we also send ListOffsets to each.
    async fn await_leaders(
        &self,
        call: BatchedCall<'_, String, u32, Arc<Topic>>,
    ) -> Results<String, Arc<Topic>> {
        let has_all_partitions = |count: u32, topic: Result<Arc<Topic>>| match topic? {
            topic if topic.partition_count() >= count => Ok(topic),
            _ => Err(Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None)),
        };
        let mut topics = self.look_up(&call, has_all_partitions).await;
        let counts: BTreeMap<_, _> =
            topics.successes().map(|(name, topic)| (name.clone(), topic.partitions.len())).collect();
        self.await_topics(counts.keys().cloned().collect(), |name, topic| {
            counts.get(name).is_none_or(|count| topic.partitions.len() >= *count)
        })
        .await;
        let partitions: Vec<_> = topics.successes().flat_map(|(_, topic)| topic.partition_names()).collect();
        for (partition, end) in self.find_offsets(partitions, OffsetSpec::Latest, OnMissing::Retry).await {
            if let Err(error) = end {
                topics.0.insert(partition.topic().to_owned(), Err(error));
            }
        }
        topics
    }
}

fn topic_items(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<(String, Result<()>)> {
    names.into_iter().map(|name| (name.as_ref().to_owned(), check_name(name.as_ref()))).collect()
}

/// The lost attempt of a dry run has changed nothing, so the retry's error stands.
#[inline]
fn validated(results: Results<String, Applied>) -> Results<String, ()> {
    results.map(|_, applied| match applied? {
        Applied::Yes => Ok(()),
        Applied::Maybe(error) => Err(error),
    })
}

pub(super) fn growth_items(
    totals: impl IntoIterator<Item = (impl AsRef<str>, u32)>,
) -> Vec<(String, Result<u32>)> {
    totals.into_iter().map(|(name, total)| growth_item(name.as_ref(), total)).collect()
}

fn growth_item(name: &str, total: u32) -> (String, Result<u32>) {
    let check =
        check_name(name).and_then(|()| check_range("the partition count", total, 1..=i32::MAX as u32));
    (name.to_owned(), check.map(|()| total))
}
