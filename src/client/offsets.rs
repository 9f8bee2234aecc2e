//! Asks leaders for the offsets in their logs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::{Broker, Cluster};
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

impl Cluster {
    /// For each partition, the first offset at or after a time, or -1. Retries, and follows leaders.
    pub(crate) async fn offsets(
        &self,
        times: &BTreeMap<TopicPartition, i64>,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let attempt = || async {
            let offsets = self.ask_leaders(times, isolation).await;
            if offsets.as_ref().is_err_and(Error::is_retriable) {
                let names: BTreeSet<&str> = times.keys().map(TopicPartition::topic).collect();
                self.refresh(&names.into_iter().map(Arc::from).collect::<Vec<_>>()).await?;
            }
            offsets
        };
        self.retry(self.request_timeout, attempt)
            .await
            .map_err(|error| error.context("cannot look up offsets"))
    }

    async fn ask_leaders(
        &self,
        times: &BTreeMap<TopicPartition, i64>,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let mut by_leader: BTreeMap<Broker, Questions<'_>> = BTreeMap::new();
        for (partition, &timestamp) in times {
            let topic = self.known_topic(partition.topic());
            let topic = topic.ok_or_else(|| refusal(partition, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
            let partition_index = partition.partition();
            let (leader, current_leader_epoch) = topic
                .leader(partition_index)
                .ok_or_else(|| refusal(partition, ErrorCode::LEADER_NOT_AVAILABLE))?;
            let question = ListOffsetsPartition { partition_index, current_leader_epoch, timestamp };
            by_leader.entry(leader.clone()).or_default().push((partition, question));
        }
        let asks =
            by_leader.into_iter().map(|(leader, questions)| self.ask_leader(leader, questions, isolation));
        Ok(try_join_all(asks).await?.into_iter().flatten().collect())
    }

    async fn ask_leader(
        &self,
        leader: Broker,
        questions: Questions<'_>,
        isolation: Isolation,
    ) -> Result<Vec<(TopicPartition, i64)>> {
        let asked: Vec<_> = questions.iter().map(|(partition, _)| *partition).collect();
        let topics =
            group_by_topic(questions).map(|(name, partitions)| ListOffsetsTopic { name, partitions });
        let request = ListOffsetsRequest {
            isolation_level: isolation.level(),
            topics: topics.collect(),
            ..Default::default()
        };
        let response =
            self.pool.get(self, &leader.address).await?.send(&request, self.request_timeout).await?;

        let answers: BTreeMap<_, _> = (response.topics.iter())
            .flat_map(|topic| {
                topic.partitions.iter().map(|answer| ((&*topic.name, answer.partition_index), answer))
            })
            .collect();
        let offset_of =
            |partition: &TopicPartition| match answers.get(&(partition.topic(), partition.partition())) {
                Some(answer) if !answer.error_code.is_error() => Ok((partition.clone(), answer.offset)),
                Some(answer) => Err(refusal(partition, answer.error_code)),
                None => Err(refusal(partition, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)),
            };
        asked.into_iter().map(offset_of).collect()
    }
}

fn refusal(partition: &TopicPartition, code: ErrorCode) -> Error {
    Error::broker(code, None).context(partition).in_partition(partition)
}
