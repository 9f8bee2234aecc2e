//! Listing and describing groups.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{
    GroupDescription, GroupListing, GroupMember, GroupPartition, GroupState, group_items, unknown_group,
};
use crate::admin::call::OnMissing;
use crate::admin::convert::known;
use crate::admin::results::check_expansion;
use crate::admin::{Admin, OffsetSpec, Results};
use crate::client::Coordinator;
use crate::collections::{SortedMap, sort_by};
use crate::setting::check_id;
use crate::topic::split_by_partition;
use crate::wire::MAX_DECODED_BYTES;
use crate::wire::messages::*;
use crate::{CommittedOffset, Error, ErrorCode, GroupProtocol, Result, TopicPartition};

/// A group is often described during an outage, so we wait only this long for the end offsets.
const END_OFFSETS_TIMEOUT: Duration = Duration::from_secs(5);
const CONSUMER: &str = "consumer";

impl Admin {
    /// Every group that this client may describe, sorted by id. If one broker cannot be reached, the call
    /// fails, so that no group is left out.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let lists =
            self.ask_every_broker(&ListGroupsRequest::default(), |response| response.error_code).await;
        let lists = lists.map_err(|error| error.context("cannot list groups"))?;
        // While a group moves to another coordinator, both brokers can list it.
        let groups = lists.into_iter().flat_map(|(_, response)| response.groups);
        let groups: BTreeMap<_, _> = groups.map(|g| (g.group_id.clone(), g)).collect();
        Ok(groups.into_values().map(listing_of).collect())
    }

    /// A consumer group or a share group: its members, what each owns, and each partition's lag.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_group(&self, id: &str) -> Result<GroupDescription> {
        self.describe_groups([id]).await.into_single()
    }

    /// [`describe_group`](Self::describe_group) for many.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_groups(
        &self,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Results<String, GroupDescription> {
        let mut groups = self.run_each(group_items(ids), |id| self.read_group(id)).await;
        // The end offsets are read after the committed offsets, so that no lag is negative.
        let partitions: Vec<_> = groups
            .successes()
            .flat_map(|(_, group)| &group.partitions)
            .map(|p| p.partition.clone())
            .collect();
        let admin = self.with_timeout(self.timeout.min(END_OFFSETS_TIMEOUT));
        let ends = admin.find_offsets(partitions, OffsetSpec::Latest, OnMissing::Fail).await;
        for partition in groups.0.values_mut().flatten().flat_map(|group| &mut group.partitions) {
            partition.end = ends.get(&partition.partition).and_then(|end| Some(end.as_ref().ok()?.offset));
        }
        groups.context(|id| format!("cannot describe group {id:?}"))
    }

    /// A group's committed offsets, with their metadata. A group that does not exist has none. Nor has a share
    /// group, whose offsets come from [`list_share_group_offsets`](Self::list_share_group_offsets).
    ///
    /// The metadata is as the broker stores it, so it includes any acks that ottla has recorded there.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_group_offsets(&self, id: &str) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
        check_id("group id", id)?;
        let coordinator = self.coordinator(id);
        let offsets = self.cluster.retry(self.timeout, || self.read_commits(&coordinator, id)).await;
        let offsets = offsets
            .map_err(|error| error.context(format_args!("cannot list the offsets of group {id:?}")))?;
        Ok(offsets.into_iter().collect())
    }

    /// Makes one attempt to read everything except the end offsets.
    async fn read_group(&self, id: String) -> Result<GroupDescription> {
        let coordinator = self.coordinator(&id);
        let mut group = self.read_members(&coordinator, &id).await?;
        match &mut group {
            Some(group) => group.partitions = self.read_partitions(&coordinator, group).await?,
            None => group = self.read_share_group(&coordinator, &id).await?,
        }
        let mut group = group.ok_or_else(unknown_group)?;
        group.members.sort_by(|a, b| a.id.cmp(&b.id));
        group.coordinator = self.coordinator_id(&coordinator);
        Ok(group)
    }

    /// Makes one attempt to read a consumer group without its offsets. `None` if there is no such group.
    pub(super) async fn read_members(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Option<GroupDescription>> {
        match self.read_consumer_group(coordinator, id).await? {
            Some(group) => Ok(Some(group)),
            None => self.read_classic_group(coordinator, id).await,
        }
    }

    /// The partitions of a consumer group, with their owners and committed offsets.
    async fn read_partitions(
        &self,
        coordinator: &Coordinator,
        group: &GroupDescription,
    ) -> Result<Vec<GroupPartition>> {
        let mut partitions = BTreeMap::new();
        for (partition, CommittedOffset { offset, .. }) in self.read_commits(coordinator, &group.id).await? {
            partitions.insert(
                partition.clone(),
                GroupPartition { committed: Some(offset), ..GroupPartition::new(partition) },
            );
        }
        for member in &group.members {
            for partition in &member.partitions {
                let entry = partitions
                    .entry(partition.clone())
                    .or_insert_with(|| GroupPartition::new(partition.clone()));
                entry.owner = Some(member.id.clone());
            }
        }
        Ok(partitions.into_values().collect())
    }

    /// `None` unless it is a KIP-848 group.
    async fn read_consumer_group(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Option<GroupDescription>> {
        let Some(mut group) = coordinator.describe_consumer_group(id, self.timeout).await? else {
            return Ok(None);
        };
        self.fill_in_topic_names(group.members.iter_mut().map(|member| &mut member.assignment).collect())
            .await?;
        let members = group.members.into_iter().map(|member| {
            let described =
                GroupMember::new(member.member_id, member.instance_id, member.client_id, &member.client_host);
            (described, topics_of(member.assignment))
        });
        Ok(Some(GroupDescription {
            id: id.to_owned(),
            state: GroupState::named(&group.group_state),
            protocol: GroupProtocol::Consumer,
            protocol_type: CONSUMER.to_owned(),
            assignor: Some(group.assignor_name).filter(|name| !name.is_empty()),
            coordinator: None,
            members: with_partitions(members.collect())?,
            partitions: Vec::new(),
        }))
    }

    /// `None` unless it is a classic group.
    /// Kafka gives the id and the name of each assigned topic. Other brokers, such as franz-go's kfake, give
    /// only the id. A topic that the metadata does not list has been deleted, and is left out.
    async fn fill_in_topic_names(&self, assignments: Vec<&mut DescribedAssignment>) -> Result<()> {
        let is_unnamed = |topic: &NamedPartitions| topic.topic_name.is_empty();
        if !assignments.iter().any(|assignment| assignment.topic_partitions.iter().any(is_unnamed)) {
            return Ok(());
        }
        let listed = self.raw_metadata(None).await?.topics;
        let names: SortedMap<_, _> =
            listed.into_iter().filter_map(|topic| Some((topic.topic_id, topic.name?))).collect();
        for assignment in assignments {
            for topic in assignment.topic_partitions.iter_mut().filter(|topic| is_unnamed(topic)) {
                topic.topic_name = names.get(&topic.topic_id).cloned().unwrap_or_default();
            }
            assignment.topic_partitions.retain(|topic| !is_unnamed(topic));
        }
        Ok(())
    }

    async fn read_classic_group(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Option<GroupDescription>> {
        let request = DescribeGroupsRequest::of_group(id);
        let response = coordinator.send(&request, self.timeout, DescribeGroupsResponse::group_code).await?;
        Error::check(response.group_code())?;
        // Kafka describes a group that it does not know as dead.
        let is_alive = |group: &DescribedGroup| GroupState::named(&group.group_state) != GroupState::Dead;
        let Some(group) = response.groups.into_iter().find(is_alive) else { return Ok(None) };
        let mut allowance = MAX_DECODED_BYTES;
        let members = group.members.into_iter().map(|member| {
            // Members may put any bytes in an assignment, so one that cannot be decoded is not an error.
            let mut topics = Vec::new();
            if group.protocol_type == CONSUMER
                && let Ok(assignment) = decode_member_data_within::<MemberAssignment>(
                    member.member_assignment.clone(),
                    &mut allowance,
                )
            {
                topics = assignment.assigned_partitions;
            }
            let described = GroupMember {
                raw_metadata: member.member_metadata,
                raw_assignment: member.member_assignment,
                ..GroupMember::new(
                    member.member_id,
                    member.group_instance_id,
                    member.client_id,
                    &member.client_host,
                )
            };
            (described, topics)
        });
        Ok(Some(GroupDescription {
            id: id.to_owned(),
            state: GroupState::named(&group.group_state),
            protocol: GroupProtocol::Classic,
            members: with_partitions(members.collect())?,
            protocol_type: group.protocol_type,
            assignor: Some(group.protocol_data).filter(|name| !name.is_empty()),
            coordinator: None,
            partitions: Vec::new(),
        }))
    }

    async fn read_commits(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Vec<(TopicPartition, CommittedOffset)>> {
        let request = OffsetFetchRequest::of_group(id, None);
        let response = coordinator.send(&request, self.timeout, OffsetFetchResponse::group_code).await?;
        // Kafka lists no offsets for a group that it does not know, but some other brokers return this code.
        if response.group_code() != ErrorCode::GROUP_ID_NOT_FOUND {
            Error::check(response.group_code())?;
        }
        let topics = response.into_topics();
        let topics = topics.map(|topic| (topic.name, topic.partitions));
        let mut offsets = Vec::new();
        for (partition, stored) in split_by_partition(topics, |stored| (stored.partition_index, stored)) {
            Error::check(stored.error_code)?;
            if stored.committed_offset >= 0 {
                let offset = CommittedOffset {
                    offset: stored.committed_offset,
                    leader_epoch: known(stored.committed_leader_epoch),
                    metadata: stored.metadata.unwrap_or_default(),
                };
                offsets.push((partition, offset));
            }
        }
        Ok(offsets)
    }
}

fn listing_of(group: ListedGroup) -> GroupListing {
    // A broker that reports no group type has only classic groups.
    let protocol = match group.group_type.to_lowercase().as_str() {
        "" | "classic" => Some(GroupProtocol::Classic),
        CONSUMER => Some(GroupProtocol::Consumer),
        "share" => Some(GroupProtocol::Share),
        _ => None,
    };
    let state = GroupState::named(&group.group_state);
    GroupListing { id: group.group_id, state, protocol, protocol_type: group.protocol_type }
}

pub(super) fn topics_of(assignment: DescribedAssignment) -> Vec<MemberTopic> {
    let topics = assignment.topic_partitions.into_iter();
    topics.map(|topic| MemberTopic { topic: topic.topic_name, partitions: topic.partitions }).collect()
}

/// Gives each member the partitions of its topics, in order.
pub(super) fn with_partitions(members: Vec<(GroupMember, Vec<MemberTopic>)>) -> Result<Vec<GroupMember>> {
    // Each partition later gets a copy of its owner's id, and an entry in a ListOffsets call.
    check_expansion(members.iter().flat_map(|(member, topics)| {
        topics.iter().map(|topic| (topic.partitions.len(), member.id.len() + 4 * size_of::<GroupPartition>()))
    }))?;
    let mut completed = Vec::new();
    for (mut member, topics) in members {
        for topic in topics {
            let name = topic.topic.into();
            for number in topic.partitions {
                member.partitions.push(TopicPartition::of(&name, number));
            }
        }
        sort_by(&mut member.partitions, TopicPartition::cmp);
        completed.push(member);
    }
    Ok(completed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_long_id_for_each_of_many_partitions_is_refused() {
        let group = |id_length| {
            let member = GroupMember::new("m".repeat(id_length), None, String::new(), "");
            vec![(member, vec![MemberTopic { topic: "t".to_owned(), partitions: (0..10_000).collect() }])]
        };
        assert_eq!(with_partitions(group(100)).unwrap()[0].partitions.len(), 10_000);
        assert_eq!(with_partitions(group(32_000)).unwrap_err().kind(), ErrorKind::Protocol);
    }
}
