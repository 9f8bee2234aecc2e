//! The offsets in a partition's log, and moving its start.

use super::partitions::{by_partition, by_topic, checked};
use super::routes::{Missing, Question};
use super::work::Work;
use super::{Admin, Results};
use crate::setting::check_range;
use crate::wire::messages::*;
use crate::{Error, ErrorCode, Isolation, Result, TopicPartition};

/// Which offset of a partition to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetSpec {
    /// That of the oldest record that is still there.
    Earliest,
    /// The end: the one that the next record will get.
    Latest,
    /// The end for a reader of committed records, which stops at the first open transaction.
    LatestStable,
    /// That of the first record stamped at or after these milliseconds since 1970, or else the end.
    Timestamp(i64),
}

/// An offset that was looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedOffset {
    /// The offset.
    pub offset: i64,
    /// The record's time, if [`OffsetSpec::Timestamp`] found a record.
    pub timestamp: Option<i64>,
}

impl Admin {
    /// Looks up one offset in each of these partitions.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_offsets(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        spec: OffsetSpec,
    ) -> Results<TopicPartition, ListedOffset> {
        let partitions: Vec<TopicPartition> = partitions.into_iter().map(Into::into).collect();
        if !matches!(spec, OffsetSpec::Timestamp(_)) {
            return self.find_offsets(partitions, spec, Missing::Wait).await;
        }
        // The ends come first, or a record written between the two questions would be passed over.
        let ends = self.find_offsets(partitions, OffsetSpec::Latest, Missing::Wait).await;
        let partitions = ends.successes().map(|(partition, _)| partition.clone()).collect();
        let mut found = self.find_offsets(partitions, spec, Missing::Wait).await.0;
        ends.map(|partition, end| match found.remove(partition).transpose()? {
            Some(found) if found.offset >= 0 => Ok(found),
            _ => end,
        })
    }

    /// Deletes each partition's records below an offset, and gives the offset at which it now starts.
    ///
    /// If cancelled, the records may be deleted all the same.
    pub async fn delete_records(
        &self,
        before: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Results<TopicPartition, i64> {
        // Kafka takes -1 to mean everything, which is too much for a slip in arithmetic.
        let work =
            Work::new(self, before.into_iter().map(|(partition, offset)| checked(partition, valid(offset))));
        let request = |questions: Vec<Question<i64>>| DeleteRecordsRequest {
            topics: by_topic(
                &questions,
                |partition_index, &(offset, _)| TrimPartition { partition_index, offset },
                |name, partitions| TrimTopic { name, partitions },
            ),
            timeout_ms: self.broker_timeout_ms(),
        };
        let answers = |response: DeleteRecordsResponse| {
            by_partition(response.topics.into_iter().map(|topic| (topic.name, topic.partitions)), |answer| {
                let start = Error::check(answer.error_code).map(|()| answer.low_watermark);
                (answer.partition_index, start.map_err(explain_trim))
            })
        };
        let starts = self.ask_leaders(work, &self.cluster.change_pool, Missing::Wait, request, answers).await;
        starts.in_partitions("cannot delete records of")
    }

    /// The offset is -1 where no record is as late as a timestamp.
    pub(super) async fn find_offsets(
        &self,
        partitions: Vec<TopicPartition>,
        spec: OffsetSpec,
        missing: Missing,
    ) -> Results<TopicPartition, ListedOffset> {
        let timestamp = match spec {
            OffsetSpec::Earliest => Ok(EARLIEST_TIMESTAMP),
            OffsetSpec::Latest | OffsetSpec::LatestStable => Ok(LATEST_TIMESTAMP),
            OffsetSpec::Timestamp(millis) => {
                check_range("the timestamp", millis, 0..=i64::MAX).map(|()| millis)
            }
        };
        let isolation = if spec == OffsetSpec::LatestStable {
            Isolation::ReadCommitted
        } else {
            Isolation::ReadUncommitted
        };
        let work =
            Work::new(self, partitions.into_iter().map(|partition| checked(partition, timestamp.clone())));
        let request = |questions: Vec<Question<i64>>| ListOffsetsRequest {
            isolation_level: isolation.level(),
            topics: by_topic(
                &questions,
                |partition_index, &(timestamp, current_leader_epoch)| ListOffsetsPartition {
                    partition_index,
                    current_leader_epoch,
                    timestamp,
                },
                |name, partitions| ListOffsetsTopic { name, partitions },
            ),
            ..Default::default()
        };
        let answers = |response: ListOffsetsResponse| {
            by_partition(response.topics.into_iter().map(|topic| (topic.name, topic.partitions)), |answer| {
                let timestamp = Some(answer.timestamp).filter(|millis| *millis >= 0);
                let listed = ListedOffset { offset: answer.offset, timestamp };
                (answer.partition_index, Error::check(answer.error_code).map(|()| listed))
            })
        };
        let offsets = self.ask_leaders(work, &self.cluster.pool, missing, request, answers).await;
        offsets.in_partitions("cannot look up an offset of")
    }
}

pub(super) fn valid(offset: i64) -> Result<i64> {
    check_range("the offset", offset, 0..=i64::MAX).map(|()| offset)
}

fn explain_trim(error: Error) -> Error {
    match error.code() {
        Some(ErrorCode::OFFSET_OUT_OF_RANGE) => error.context("the offset is past the end"),
        Some(ErrorCode::POLICY_VIOLATION) => error.context("its cleanup.policy must include delete"),
        _ => error,
    }
}
