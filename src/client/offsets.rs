//! Asks leaders for the offsets in their logs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::{Broker, Cluster};
use crate::sync::Mutex;
use crate::topic::group_by_topic;
use crate::wire::messages::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use crate::{Error, ErrorCode, Result, TopicPartition};

/// Whether a consumer sees the records of transactions that have not committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// Aborted records stay hidden, and reading waits at the first open transaction.
    #[default]
    ReadCommitted,
    /// Every record is delivered.
    ReadUncommitted,
}

impl Isolation {
    pub(crate) fn level(self) -> i8 {
        i8::from(self == Self::ReadCommitted)
    }
}

type Questions<'a> = Vec<(&'a TopicPartition, ListOffsetsPartition)>;

/// An offset or an error for each partition that was asked about.
pub(crate) type ListedOffsets = BTreeMap<TopicPartition, Result<i64>>;

impl Cluster {
    /// For each partition, the first offset at or after a time, or -1. Retries, and follows leaders.
    pub(crate) async fn list_offsets(
        &self,
        times: &BTreeMap<TopicPartition, i64>,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let listed = self.list_offsets_each(times, isolation, self.request_timeout).await;
        listed.into_iter().map(|(partition, offset)| Ok((partition, offset?))).collect()
    }

    /// Like [`list_offsets`](Self::list_offsets), but a partition that fails does not fail the others.
    pub(crate) async fn list_offsets_each(
        &self,
        times: &BTreeMap<TopicPartition, i64>,
        isolation: Isolation,
        limit: Duration,
    ) -> ListedOffsets {
        let listed = Mutex::new(ListedOffsets::new());
        let attempt = || async {
            let mut open = times.clone();
            open.retain(|partition, _| {
                listed
                    .lock()
                    .get(partition)
                    .is_none_or(|offset| offset.as_ref().is_err_and(Error::is_retriable))
            });
            self.list_offsets_once(&open, isolation, &listed).await;
            let Some(cause) = first_retriable(&listed.lock()) else { return Ok(()) };
            let names: BTreeSet<&str> = open.keys().map(TopicPartition::topic).collect();
            self.refresh(&names.into_iter().map(Arc::from).collect::<Vec<_>>()).await?;
            Err(cause)
        };
        let gave_up = self.retry(limit, attempt).await.err();
        let mut listed = std::mem::take(&mut *listed.lock());
        let final_result = |partition: &TopicPartition| {
            let error = match (listed.remove(partition), &gave_up) {
                (Some(Ok(offset)), _) => return Ok(offset),
                (Some(Err(error)), _) if !error.is_retriable() => error,
                (_, Some(error)) if !error.is_retriable() => error.clone(),
                (cause, _) => Error::gave_up(limit, cause.and_then(Result::err)),
            };
            Err(error.context("cannot look up offsets"))
        };
        times.keys().cloned().zip(times.keys().map(final_result)).collect()
    }

    /// One attempt. Each leader's results go into `listed` as they come, so a slow one loses no other's.
    pub(crate) async fn list_offsets_once(
        &self,
        times: &BTreeMap<TopicPartition, i64>,
        isolation: Isolation,
        listed: &Mutex<ListedOffsets>,
    ) {
        let mut by_leader: BTreeMap<Broker, Questions<'_>> = BTreeMap::new();
        for (partition, &timestamp) in times {
            let (topic, partition_index) = (self.known_topic(partition.topic()), partition.partition());
            let code = match topic.as_ref().map(|topic| topic.leader(partition_index)) {
                Some(Some((leader, current_leader_epoch))) => {
                    let question = ListOffsetsPartition { partition_index, current_leader_epoch, timestamp };
                    by_leader.entry(leader.clone()).or_default().push((partition, question));
                    continue;
                }
                Some(None) => ErrorCode::LEADER_NOT_AVAILABLE,
                None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            };
            listed.lock().insert(partition.clone(), Err(refusal(partition, code)));
        }
        let asks = by_leader
            .into_iter()
            .map(|(leader, questions)| self.ask_leader(leader, questions, isolation, listed));
        join_all(asks).await;
    }

    async fn ask_leader(
        &self,
        leader: Broker,
        questions: Questions<'_>,
        isolation: Isolation,
        listed: &Mutex<ListedOffsets>,
    ) {
        let asked: Vec<_> = questions.iter().map(|(partition, _)| *partition).collect();
        let topics =
            group_by_topic(questions).map(|(name, partitions)| ListOffsetsTopic { name, partitions });
        let request = ListOffsetsRequest {
            isolation_level: isolation.level(),
            topics: topics.collect(),
            ..Default::default()
        };
        let response = match self.pool.get(self, &leader.address).await {
            Ok(connection) => {
                connection.send(&request, connection.attempt_timeout(self.request_timeout)).await
            }
            Err(error) => Err(error),
        };
        let answers: BTreeMap<_, _> = (response.iter().flat_map(|response| &response.topics))
            .flat_map(|topic| {
                topic.partitions.iter().map(|answer| ((&*topic.name, answer.partition_index), answer))
            })
            .collect();
        for partition in asked {
            let offset = match (&response, answers.get(&(partition.topic(), partition.partition()))) {
                (Err(error), _) => Err(error.clone()),
                (_, Some(answer)) if !answer.error_code.is_error() => Ok(answer.offset),
                (_, Some(answer)) => Err(refusal(partition, answer.error_code)),
                (_, None) => Err(refusal(partition, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)),
            };
            listed.lock().insert(partition.clone(), offset);
        }
    }
}

fn first_retriable(listed: &ListedOffsets) -> Option<Error> {
    listed.values().filter_map(|offset| offset.as_ref().err()).find(|error| error.is_retriable()).cloned()
}

fn refusal(partition: &TopicPartition, code: ErrorCode) -> Error {
    Error::broker(code, None).retriable_if_unknown().context(partition).in_partition(partition)
}
