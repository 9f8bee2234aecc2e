//! The blocking handle that pauses, seeks and commits.

use std::collections::BTreeMap;
use std::convert::identity;

use super::wait::wait;
use crate::stats::{ConsumerStats, Health};
use crate::{CommittedOffset, Membership, Result, StartAt, TopicPartition};

/// The blocking form of [`crate::Control`]. It is cheap to clone and to share.
#[derive(Clone, Debug)]
pub struct Control(pub(super) crate::Control);

impl Control {
    methods! { Control, identity:
        fn assignment() -> Vec<TopicPartition>;
        fn is_member() -> bool;
        fn stats() -> ConsumerStats;
        fn health() -> Health;
        fn pause_all();
        fn resume_all();
        fn is_all_paused() -> bool;
        fn pause(partition: impl Into<TopicPartition>) -> Result<()>;
        fn resume(partition: impl Into<TopicPartition>) -> Result<()>;
        fn seek(partition: impl Into<TopicPartition>, to: StartAt) -> Result<()>;
        fn seek_with_leader_epoch(
            partition: impl Into<TopicPartition>, offset: i64, leader_epoch: Option<i32>
        ) -> Result<()>;
        fn membership() -> Result<Membership>;
        fn rewind() -> Result<()>;
        fn pause_partitions(partitions: impl IntoIterator<Item = impl Into<TopicPartition>>) -> Result<()>;
        fn resume_partitions(partitions: impl IntoIterator<Item = impl Into<TopicPartition>>) -> Result<()>;
        fn set_commit_metadata(partition: impl Into<TopicPartition>, metadata: impl Into<String>) -> Result<()>;
    }
    methods! { Control, wait:
        fn position(partition: impl Into<TopicPartition>) -> Result<i64>;
        fn lag(partition: impl Into<TopicPartition>) -> Result<u64>;
        fn committed(partition: impl Into<TopicPartition>) -> Result<Option<i64>>;
        fn commit() -> Result<()>;
        fn commit_offsets(offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>) -> Result<()>;
        fn subscribe(topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()>;
        fn subscribe_pattern(pattern: &str) -> Result<()>;
        fn unsubscribe() -> Result<()>;
        fn assign(partitions: impl IntoIterator<Item = impl Into<TopicPartition>>) -> Result<()>;
        fn assign_at(
            starts: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<Option<StartAt>>)>
        ) -> Result<()>;
        fn caught_up() -> Result<()>;
        fn lags(
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>
        ) -> Result<BTreeMap<TopicPartition, u64>>;
        fn committed_offsets(
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>
        ) -> Result<BTreeMap<TopicPartition, CommittedOffset>>;
        fn commit_offsets_with_metadata(
            offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, CommittedOffset)>
        ) -> Result<()>;
    }
}
