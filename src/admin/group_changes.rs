//! Changing a group's offsets, and deleting groups.

use std::collections::BTreeSet;

use super::groups::{checked_ids, unknown_group};
use super::offsets::valid;
use super::partitions::{by_partition, by_topic, checked};
use super::work::Work;
use super::{Admin, Results};
use crate::setting::check_id;
use crate::sync::Mutex;
use crate::wire::messages::*;
use crate::{Error, ErrorCode, ErrorKind, Result, TopicPartition};

impl Admin {
    /// Sets the offsets at which a group resumes, and creates the group if need be. It must have no
    /// members: they would commit over the change. The offsets are not checked against the logs.
    ///
    /// If cancelled, the offsets may be set all the same.
    pub async fn alter_group_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Results<TopicPartition, ()> {
        let check = |offset| check_id("group id", group).and(valid(offset));
        let work =
            Work::new(self, offsets.into_iter().map(|(partition, offset)| checked(partition, check(offset))));
        let coordinator = self.coordinator(group);
        let attempt = || async {
            let topics = by_topic(
                &work.open(),
                |partition_index, &committed_offset| OffsetCommitPartition {
                    partition_index,
                    committed_offset,
                    committed_metadata: Some(String::new()),
                    ..Default::default()
                },
                |name, partitions| OffsetCommitTopic { name, partitions, ..Default::default() },
            );
            let request = OffsetCommitRequest { group_id: group.to_owned(), topics, ..Default::default() };
            let response =
                coordinator.send(&request, self.timeout, OffsetCommitResponse::coordinator_code).await?;
            record(&work, response.topics);
            Ok(())
        };
        work.run(attempt).await.in_partitions(&format!("cannot set the offset of group {group:?} in"))
    }

    /// Makes a group forget its offsets in these partitions. No member may subscribe to their topics.
    ///
    /// If cancelled, the offsets may be deleted all the same.
    pub async fn delete_group_offsets(
        &self,
        group: &str,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Results<TopicPartition, ()> {
        let check = check_id("group id", group);
        let work = Work::new(self, partitions.into_iter().map(|partition| checked(partition, check.clone())));
        let coordinator = self.coordinator(group);
        let attempt = || async {
            let topics = by_topic(
                &work.open(),
                |partition, ()| partition,
                |name, partition_indexes| OffsetFetchTopic { name, partition_indexes, ..Default::default() },
            );
            let request = OffsetDeleteRequest { group_id: group.to_owned(), topics };
            let response = coordinator.send(&request, self.timeout, |r| r.error_code).await?;
            group_verdict(response.error_code)?;
            record(&work, response.topics);
            Ok(())
        };
        work.run(attempt).await.in_partitions(&format!("cannot delete the offset of group {group:?} in"))
    }

    /// Deletes a group with its offsets. It must have no members.
    ///
    /// If cancelled, the group may be deleted all the same.
    pub async fn delete_group(&self, id: &str) -> Result<()> {
        self.delete_groups([id]).await.only()
    }

    /// [`delete_group`](Self::delete_group) for many.
    ///
    /// If it is cancelled, it may still take effect for any of them.
    pub async fn delete_groups(&self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Results<String, ()> {
        let unanswered = &Mutex::new(BTreeSet::new());
        let attempt = |id: String| async move {
            let (coordinator, request) =
                (self.coordinator(&id), DeleteGroupsRequest { groups_names: vec![id.clone()] });
            // Connects, so that a silence after this is one that may hide a deletion.
            coordinator.supports(&request).await?;
            let code_of = |response: &DeleteGroupsResponse| {
                response.results.first().map_or(ErrorCode::UNKNOWN_SERVER_ERROR, |group| group.error_code)
            };
            match coordinator.send(&request, self.timeout, code_of).await.map(|response| code_of(&response)) {
                Ok(ErrorCode::GROUP_ID_NOT_FOUND) if unanswered.lock().contains(&id) => Ok(()),
                Ok(code) => group_verdict(code),
                Err(error) => {
                    unanswered.lock().extend(error.is_unanswered().then_some(id));
                    Err(error)
                }
            }
        };
        self.for_each_group(checked_ids(ids), attempt)
            .await
            .context(|id| format!("cannot delete group {id:?}"))
    }
}

fn record<I: Clone + PartialEq>(work: &Work<'_, TopicPartition, I, ()>, topics: Vec<CommittedTopic>) {
    let topics = topics.into_iter().map(|topic| (topic.name, topic.partitions));
    for (partition, code) in by_partition(topics, |answer| (answer.partition_index, answer.error_code)) {
        work.record(&partition, group_verdict(code).map_err(|error| work.unless_new(error)));
    }
}

fn group_verdict(code: ErrorCode) -> Result<()> {
    match code {
        ErrorCode::GROUP_ID_NOT_FOUND => Err(unknown_group()),
        // A group with members takes a commit from outside for one from a member that it has lost.
        ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION => {
            Err(Error::new(ErrorKind::GroupInUse, ErrorCode::NON_EMPTY_GROUP.meaning()).with_code(code))
        }
        code => Error::check(code),
    }
}
