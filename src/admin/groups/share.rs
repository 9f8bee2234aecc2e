//! Share groups: describing them, and reading and changing their start offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::describe::{topics_of, with_partitions};
use super::{GroupDescription, GroupMember, GroupPartition, GroupState, ShareGroupOffset};
use crate::admin::call::{BatchedCall, by_topic, keys_of, partition_item};
use crate::admin::offsets::check_offset;
use crate::admin::{Admin, Results};
use crate::client::Coordinator;
use crate::setting::check_id;
use crate::sync::Mutex;
use crate::topic::{check_name, split_by_partition};
use crate::wire::Request;
use crate::wire::messages::*;
use crate::{Error, ErrorCode, ErrorKind, GroupProtocol, Result, TopicPartition};

impl Admin {
    /// A share group's start offset and lag in each partition that it knows. Needs Kafka 4.2.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_share_group_offsets(
        &self,
        group: &str,
    ) -> Result<Results<TopicPartition, ShareGroupOffset>> {
        let coordinator = self.coordinator(group);
        let attempt = || async {
            check_id("group id", group)?;
            let offsets = self.read_share_offsets(&coordinator, group).await?;
            // Kafka lists no offsets for a group that it does not know, and gives no error.
            if offsets.0.is_empty() && self.read_share_members(&coordinator, group).await?.is_none() {
                return Err(unknown_share_group());
            }
            Ok(offsets)
        };
        match self.cluster.retry(self.timeout, attempt).await {
            Ok(offsets) => {
                Ok(offsets.in_partitions(&format!("cannot read the offset of share group {group:?} in")))
            }
            Err(error) => {
                Err(error.context(format_args!("cannot list the offsets of share group {group:?}")))
            }
        }
    }

    /// Sets a share group's start offsets, and creates the group if it does not exist. Every record from there
    /// on is delivered again, with a new delivery count. The group must have no members. The offsets are not
    /// checked against the logs. Needs Kafka 4.2.
    ///
    /// If the call is cancelled, the offsets may be set anyway.
    pub async fn alter_share_group_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Results<TopicPartition, ()> {
        let item = |(partition, offset)| {
            partition_item(partition, check_id("group id", group).and(check_offset(offset)))
        };
        let call = BatchedCall::new(self, offsets.into_iter().map(item));
        let coordinator = self.coordinator(group);
        let attempt = || async {
            let topics = by_topic(
                &call.pending(),
                |partition_index, &start_offset| AlterShareOffsetsPartition { partition_index, start_offset },
                |topic_name, partitions| AlterShareOffsetsTopic { topic_name, partitions },
            );
            let request = AlterShareOffsetsRequest { group_id: group.to_owned(), topics };
            check_support(&coordinator, &request).await?;
            let response = coordinator.send(&request, self.timeout, |response| response.error_code).await?;
            check_share_code(response.error_code, &response.error_message)?;
            let topics = response.topics.into_iter().map(|topic| (topic.topic_name, topic.partitions));
            for (partition, altered) in
                split_by_partition(topics, |altered| (altered.partition_index, altered))
            {
                let result = check_share_code(altered.error_code, &altered.error_message);
                call.record(&partition, result.map_err(|error| call.limit_unknown_topic_retries(error)));
            }
            Ok(())
        };
        call.run(attempt).await.in_partitions(&format!("cannot set the offset of share group {group:?} in"))
    }

    /// Deletes all that a share group knows of these topics. It next reads them from where its config
    /// `share.auto.offset.reset` says. The group must have no members. Needs Kafka 4.2.
    ///
    /// If the call is cancelled, the offsets may be deleted anyway.
    pub async fn delete_share_group_offsets(
        &self,
        group: &str,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Results<String, ()> {
        let item = |topic: &str| (topic.to_owned(), check_id("group id", group).and(check_name(topic)));
        let call = BatchedCall::new(self, topics.into_iter().map(|topic| item(topic.as_ref())));
        let coordinator = self.coordinator(group);
        // The topics that an attempt may have deleted without telling us.
        let unanswered = Mutex::new(BTreeSet::new());
        let attempt = || async {
            let names = keys_of(&call.pending());
            let topics = names.iter().cloned().map(|topic_name| DeleteShareOffsetsTopic { topic_name });
            let request = DeleteShareOffsetsRequest { group_id: group.to_owned(), topics: topics.collect() };
            check_support(&coordinator, &request).await?;
            let response = coordinator.send(&request, self.timeout, |response| response.error_code).await;
            if response.as_ref().is_err_and(Error::is_unanswered) {
                unanswered.lock().extend(names);
            }
            let response = response?;
            check_share_code(response.error_code, &response.error_message)?;
            for DeletedShareTopic { topic_name, error_code, error_message, .. } in response.topics {
                let result = match error_code {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION if unanswered.lock().contains(&topic_name) => {
                        Ok(())
                    }
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Err(no_offsets()),
                    code => check_share_code(code, &error_message),
                };
                call.record(&topic_name, result);
            }
            Ok(())
        };
        let action =
            |topic: &String| format!("cannot delete the offsets of share group {group:?} in {topic:?}");
        call.run(attempt).await.context(action)
    }

    /// Makes one attempt to read everything except the end offsets. `None` unless it is a share group.
    pub(super) async fn read_share_group(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Option<GroupDescription>> {
        let Some(mut group) = self.read_share_members(coordinator, id).await? else { return Ok(None) };
        let assigned = group.members.iter().flat_map(|member| &member.partitions);
        let mut offsets = BTreeMap::from_iter(assigned.map(|partition| (partition.clone(), None)));
        // A partition without a leader has an error in place of its offset.
        let listed = self.read_share_offsets(coordinator, id).await?;
        offsets.extend(listed.into_iter().map(|(partition, offset)| (partition, offset.ok())));
        let partitions = offsets.into_iter().map(|(partition, offset)| GroupPartition {
            committed: offset.and_then(|offset| offset.start_offset),
            share_lag: offset.and_then(|offset| offset.lag),
            ..GroupPartition::new(partition)
        });
        group.partitions = partitions.collect();
        Ok(Some(group))
    }

    async fn read_share_members(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Option<GroupDescription>> {
        let Some(group) = coordinator.describe_share_group(id, self.timeout).await? else { return Ok(None) };
        let members = group.members.into_iter().map(|member| {
            let described = GroupMember::new(member.member_id, None, member.client_id, &member.client_host);
            (described, topics_of(member.assignment))
        });
        Ok(Some(GroupDescription {
            id: id.to_owned(),
            state: GroupState::named(&group.group_state),
            protocol: GroupProtocol::Share,
            protocol_type: "share".to_owned(),
            assignor: Some(group.assignor_name).filter(|name| !name.is_empty()),
            coordinator: None,
            members: with_partitions(members.collect())?,
            partitions: Vec::new(),
        }))
    }

    async fn read_share_offsets(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Results<TopicPartition, ShareGroupOffset>> {
        let groups = vec![DescribeShareOffsetsGroup { group_id: id.to_owned(), topics: None }];
        let request = DescribeShareOffsetsRequest { groups };
        check_support(coordinator, &request).await?;
        let code_of = |response: &DescribeShareOffsetsResponse| {
            response.groups.first().map(|group| group.error_code).unwrap_or_default()
        };
        let group = coordinator.send(&request, self.timeout, code_of).await?.groups.into_iter().next();
        let group = group.ok_or_else(crate::admin::results::no_result)?;
        check_share_code(group.error_code, &group.error_message)?;
        let topics = group.topics.into_iter().map(|topic| (topic.topic_name, topic.partitions));
        let offsets = split_by_partition(topics, |listed| {
            let start_offset = (listed.start_offset >= 0).then_some(listed.start_offset);
            let offset = ShareGroupOffset { start_offset, lag: u64::try_from(listed.lag).ok() };
            let checked = Error::check_with_message(listed.error_code, &listed.error_message);
            (listed.partition_index, checked.map(|()| offset))
        });
        Ok(Results(offsets.into_iter().collect()))
    }
}

async fn check_support(coordinator: &Coordinator, request: &impl Request) -> Result<()> {
    if coordinator.supports(request).await? { Ok(()) } else { Err(no_share_groups()) }
}

fn check_share_code(code: ErrorCode, message: &Option<String>) -> Result<()> {
    match code {
        ErrorCode::GROUP_ID_NOT_FOUND => Err(unknown_share_group()),
        // A broker offers the requests even while the feature is off.
        ErrorCode::UNSUPPORTED_VERSION => Err(no_share_groups().with_code(code)),
        code => Error::check_with_message(code, message),
    }
}

fn no_share_groups() -> Error {
    Error::unsupported("the cluster has no share groups")
        .with_remedy("use Kafka 4.2 or later, with the feature share.version at 1")
}

fn unknown_share_group() -> Error {
    Error::new(ErrorKind::UnknownGroup, "the cluster has no such share group")
        .with_remedy("check the id, and that no consumer group has it")
        .with_code(ErrorCode::GROUP_ID_NOT_FOUND)
}

fn no_offsets() -> Error {
    Error::new(ErrorKind::UnknownTopic, "the group has no offsets in that topic")
        .with_remedy("check the name")
        .with_code(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        .non_retriable()
}
