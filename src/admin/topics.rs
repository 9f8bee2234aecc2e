//! Creating, describing, growing and deleting topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::routes::{Doubt, Missing, verdict};
use super::work::Work;
use super::{Admin, NewTopic, OffsetSpec, Results, TopicDescription};
use crate::client::Topic;
use crate::setting::check_range;
use crate::topic::check_name;
use crate::wire::messages::*;
use crate::{Error, ErrorCode, ErrorKind, Result};

impl Admin {
    /// Creates a topic, and returns once it can be written to: each partition has a leader that answers.
    ///
    /// If cancelled, the topic may be created all the same.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<()> {
        self.create_topics([topic]).await.only()
    }

    /// [`create_topic`](Self::create_topic) for many.
    ///
    /// If it is cancelled, it may still take effect for any of them.
    pub async fn create_topics(&self, topics: impl IntoIterator<Item = NewTopic>) -> Results<String, ()> {
        let work =
            Work::new(self, topics.into_iter().map(|topic| (topic.name.clone(), topic.into_request())));
        let wanted = BTreeMap::from_iter(work.open());
        let request = |topics: Vec<(String, CreatableTopic)>| CreateTopicsRequest {
            topics: topics.into_iter().map(|(_, topic)| topic).collect(),
            timeout_ms: self.broker_timeout_ms(),
            validate_only: false,
        };
        let created = self.change(work, Some(ErrorCode::TOPIC_ALREADY_EXISTS), request, |_, response| {
            Ok(response
                .topics
                .into_iter()
                .map(|t| (t.name, verdict(t.error_code, &t.error_message)))
                .collect())
        });
        let created = created.await.map(|name, result| {
            result
                .map_err(|error| self.explain_replicas(error, wanted.get(name).map(|t| t.replication_factor)))
        });
        let is_as_asked = |topic: &Topic| {
            let fits = |asked: i32, actual: usize| asked < 0 || asked as usize == actual;
            let asked = &wanted[&*topic.name];
            fits(asked.num_partitions, topic.partitions.len())
                && fits(asked.replication_factor.into(), topic.partitions[0].replicas.len())
        };
        let ready = self.make_ready(created, |_| 1, is_as_asked).await;
        ready.context(|name| format!("cannot create topic {name:?}"))
    }

    /// Every topic that this client may see, by name, with Kafka's internal ones. One that is still
    /// being created may lack partitions.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_topics(&self) -> Result<Vec<TopicDescription>> {
        let response = self.cluster.retry(self.timeout, || self.metadata(None)).await;
        let topics = response.map_err(|error| error.context("cannot list topics"))?.topics;
        let mut topics: Vec<_> = topics.into_iter().filter_map(TopicDescription::listed).collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// A topic's partitions, with their leaders and replicas. An unknown name is tried for 3 s, in case
    /// the topic is new.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription> {
        self.describe_topics([name]).await.only()
    }

    /// [`describe_topic`](Self::describe_topic) for many.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_topics(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Results<String, TopicDescription> {
        let work = Work::new(self, checked_names(names));
        let topics = self.look_up(&work, |(), topic| topic.map_err(|error| work.unless_new(error))).await;
        topics.map(|_, topic| topic.map(|topic| TopicDescription::of(&topic)))
    }

    /// Raises a topic's partition count to `total`, and returns once the new partitions can be written
    /// to. Keys then hash to other partitions than before.
    ///
    /// If cancelled, the topic may grow all the same.
    pub async fn grow_topic(&self, name: &str, total: u32) -> Result<()> {
        self.grow_topics([(name, total)]).await.only()
    }

    /// [`grow_topic`](Self::grow_topic) for many.
    ///
    /// If it is cancelled, it may still take effect for any of them.
    pub async fn grow_topics(
        &self,
        totals: impl IntoIterator<Item = (impl AsRef<str>, u32)>,
    ) -> Results<String, ()> {
        let work =
            Work::new(self, totals.into_iter().map(|(name, total)| checked_total(name.as_ref(), total)));
        let totals = BTreeMap::from_iter(work.open());
        let request = |topics: Vec<(String, u32)>| {
            let grow = |(name, total)| GrowingTopic { name, count: total as i32, assignments: None };
            let topics = topics.into_iter().map(grow).collect();
            CreatePartitionsRequest { topics, timeout_ms: self.broker_timeout_ms(), validate_only: false }
        };
        let grown = self.change(work, Some(ErrorCode::INVALID_PARTITIONS), request, |_, response| {
            Ok(response
                .results
                .into_iter()
                .map(|t| (t.name, verdict(t.error_code, &t.error_message)))
                .collect())
        });
        let is_as_asked = |topic: &Topic| topic.partition_count() == totals[&*topic.name];
        let ready = self.make_ready(grown.await, |name| totals[name], is_as_asked).await;
        ready.context(|name| format!("cannot grow topic {name:?}"))
    }

    /// Deletes a topic with all its records.
    ///
    /// If cancelled, the topic may be deleted all the same.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        self.delete_topics([name]).await.only()
    }

    /// [`delete_topic`](Self::delete_topic) for many.
    ///
    /// If it is cancelled, it may still take effect for any of them.
    pub async fn delete_topics(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Results<String, ()> {
        let work = Work::new(self, checked_names(names));
        let request = |topics: Vec<(String, ())>| DeleteTopicsRequest {
            topic_names: topics.into_iter().map(|(name, ())| name).collect(),
            timeout_ms: self.broker_timeout_ms(),
        };
        let deleted =
            self.change(work, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), request, |_, response| {
                Ok(response
                    .responses
                    .into_iter()
                    .map(|t| (t.name, verdict(t.error_code, &t.error_message)))
                    .collect())
            });
        let deleted = deleted.await;
        deleted.successes().for_each(|(name, _)| self.cluster.forget_topic(name));
        let names = deleted.successes().map(|(name, _)| name.clone()).collect();
        self.settle_topics(names, |_, topic| topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).await;
        deleted.map(|_, result| result.map(drop)).context(|name| format!("cannot delete topic {name:?}"))
    }

    fn explain_replicas(&self, error: Error, replicas: Option<i16>) -> Error {
        let brokers = self.cluster.brokers().len();
        let too_many = replicas.filter(|replicas| i64::from(*replicas) > brokers as i64);
        match (error.code(), too_many) {
            (Some(code @ ErrorCode::INVALID_REPLICATION_FACTOR), Some(replicas)) => Error::invalid(format!(
                "the replication factor is {replicas}, but the cluster has {brokers} broker(s); \
                 lower it, or start more brokers"
            ))
            .with_code(code),
            _ => error,
        }
    }

    /// Asks for the topics' metadata until `judge` is content with each.
    async fn look_up<I: Clone + PartialEq>(
        &self,
        work: &Work<'_, String, I, Arc<Topic>>,
        judge: impl Fn(I, Result<Arc<Topic>>) -> Result<Arc<Topic>>,
    ) -> Results<String, Arc<Topic>> {
        let attempt = || async {
            let items = work.open();
            let names: Vec<_> = items.iter().map(|(name, _)| Arc::from(name.as_str())).collect();
            let topics = self.cluster.refresh(&names).await?;
            for ((name, input), topic) in items.into_iter().zip(topics) {
                work.record(&name, judge(input, topic));
            }
            Ok(())
        };
        work.run(attempt).await
    }

    /// Waits until each changed topic can be written to, and decides the doubtful changes.
    async fn make_ready(
        &self,
        changed: Results<String, Doubt>,
        least_partitions: impl Fn(&str) -> u32,
        is_as_asked: impl Fn(&Topic) -> bool,
    ) -> Results<String, ()> {
        let wanted: Vec<_> =
            changed.successes().map(|(name, _)| (name.clone(), Ok(least_partitions(name)))).collect();
        let mut ready = self.wait_for_leaders(Work::new(self, wanted)).await.0;
        changed.map(|name, doubt| match (doubt?, ready.remove(name)) {
            // The right to create a topic does not include the right to look at it.
            (_, Some(Err(error))) if error.kind() != ErrorKind::Denied => {
                Err(error.context("the change was made, but the topic is not ready"))
            }
            (Some(_), Some(Ok(topic))) if is_as_asked(&topic) => Ok(()),
            (doubt, _) => doubt.map_or(Ok(()), Err),
        })
    }

    /// Metadata names a leader a moment before that leader is ready, so each is asked for an offset.
    async fn wait_for_leaders(&self, work: Work<'_, String, u32, Arc<Topic>>) -> Results<String, Arc<Topic>> {
        let is_whole = |least: u32, topic: Result<Arc<Topic>>| match topic? {
            topic if topic.partition_count() >= least => Ok(topic),
            _ => Err(Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None)),
        };
        let mut topics = self.look_up(&work, is_whole).await;
        let counts: BTreeMap<_, _> =
            topics.successes().map(|(name, topic)| (name.clone(), topic.partitions.len())).collect();
        self.settle_topics(counts.keys().cloned().collect(), |name, topic| {
            counts.get(name).is_none_or(|count| topic.partitions.len() >= *count)
        })
        .await;
        let partitions: Vec<_> = topics.successes().flat_map(|(_, topic)| topic.partition_names()).collect();
        for (partition, end) in self.find_offsets(partitions, OffsetSpec::Latest, Missing::New).await {
            if let Err(error) = end {
                topics.0.insert(partition.topic().to_owned(), Err(error));
            }
        }
        topics
    }
}

fn checked_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<(String, Result<()>)> {
    names.into_iter().map(|name| (name.as_ref().to_owned(), check_name(name.as_ref()))).collect()
}

fn checked_total(name: &str, total: u32) -> (String, Result<u32>) {
    let check =
        check_name(name).and_then(|()| check_range("the partition count", total, 1..=i32::MAX as u32));
    (name.to_owned(), check.map(|()| total))
}
