//! Listing and describing groups.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};

use super::partitions::by_partition;
use super::results::check_expansion;
use super::routes::{Missing, verdict};
use super::work::Work;
use super::{
    Admin, GroupDescription, GroupListing, GroupMember, GroupPartition, GroupState, OffsetSpec, Results,
};
use crate::client::{Broker, Coordinator};
use crate::setting::check_id;
use crate::wire::MAX_DECODED_BYTES;
use crate::wire::messages::*;
use crate::{Error, ErrorCode, ErrorKind, GroupProtocol, Result, TopicPartition};

/// Each group that is being asked about has a connection.
const GROUPS_AT_ONCE: usize = 8;
/// A group is described most often when something is wrong, so a silent leader may not hold that up.
const END_PATIENCE: Duration = Duration::from_secs(5);
const CONSUMER: &str = "consumer";

impl Admin {
    /// Every group that this client may see, by id. It fails rather than leave out a broker's groups.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let ask = |broker: Broker| async move {
            let response = self.ask(&self.cluster.pool, &broker, &ListGroupsRequest::default()).await?;
            Error::check(response.error_code)
                .map_err(|error| error.context(format_args!("broker {}", broker.id)))?;
            Ok::<_, Error>(response.groups)
        };
        let attempt = || async {
            self.cluster.refresh(&[]).await?;
            try_join_all(self.cluster.brokers().into_iter().map(ask)).await
        };
        let lists = self.cluster.retry(self.timeout, attempt).await;
        let lists = lists.map_err(|error| error.context("cannot list groups"))?;
        // While a group moves, two brokers can list it.
        let groups: BTreeMap<_, _> = lists.into_iter().flatten().map(|g| (g.group_id.clone(), g)).collect();
        Ok(groups.into_values().map(listing_of).collect())
    }

    /// A group of either protocol: its members, what each owns, and each partition's lag.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_group(&self, id: &str) -> Result<GroupDescription> {
        self.describe_groups([id]).await.only()
    }

    /// [`describe_group`](Self::describe_group) for many.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_groups(
        &self,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Results<String, GroupDescription> {
        let mut groups = self.for_each_group(checked_ids(ids), |id| self.read_group(id)).await;
        // The ends are read last, so that no lag comes out below zero.
        let partitions: Vec<_> = groups
            .successes()
            .flat_map(|(_, group)| &group.partitions)
            .map(|p| p.partition.clone())
            .collect();
        let hasty = self.with_timeout(self.timeout.min(END_PATIENCE));
        let ends = hasty.find_offsets(partitions, OffsetSpec::Latest, Missing::GiveUp).await;
        for partition in groups.0.values_mut().flatten().flat_map(|group| &mut group.partitions) {
            partition.end = ends.get(&partition.partition).and_then(|end| Some(end.as_ref().ok()?.offset));
        }
        groups.context(|id| format!("cannot describe group {id:?}"))
    }

    pub(super) async fn for_each_group<V, F: Future<Output = Result<V>>>(
        &self,
        ids: Vec<(String, Result<()>)>,
        attempt: impl Fn(String) -> F,
    ) -> Results<String, V> {
        let (work, attempt) = (&Work::new(self, ids), &attempt);
        let one = |(id, ()): (String, ())| async move {
            let result = attempt(id.clone()).await;
            work.record(&id, result);
        };
        let round = || async {
            stream::iter(work.open()).for_each_concurrent(GROUPS_AT_ONCE, one).await;
            Ok(())
        };
        work.run(round).await
    }

    pub(super) fn coordinator(&self, group: &str) -> Coordinator {
        Coordinator::for_outsider(self.cluster.clone(), group)
    }

    /// One attempt at all but the ends of the logs.
    async fn read_group(&self, id: String) -> Result<GroupDescription> {
        let coordinator = self.coordinator(&id);
        let mut group = match self.read_consumer_group(&coordinator, &id).await? {
            Some(group) => group,
            None => self.read_classic_group(&coordinator, &id).await?,
        };
        let mut partitions = BTreeMap::new();
        let blank = |partition| GroupPartition { partition, owner: None, committed: None, end: None };
        for (partition, offset) in self.read_commits(&coordinator, &id).await? {
            partitions
                .insert(partition.clone(), GroupPartition { committed: Some(offset), ..blank(partition) });
        }
        group.members.sort_by(|a, b| a.id.cmp(&b.id));
        for member in &group.members {
            for partition in &member.partitions {
                let entry = partitions.entry(partition.clone()).or_insert_with(|| blank(partition.clone()));
                entry.owner = Some(member.id.clone());
            }
        }
        group.partitions = partitions.into_values().collect();
        let address = coordinator.last_found();
        let broker =
            self.cluster.brokers().into_iter().find(|broker| Some(&*broker.address) == address.as_ref());
        group.coordinator = broker.map(|broker| broker.id);
        Ok(group)
    }

    /// `None` unless it is a KIP-848 group.
    async fn read_consumer_group(
        &self,
        coordinator: &Coordinator,
        id: &str,
    ) -> Result<Option<GroupDescription>> {
        let request = ConsumerGroupDescribeRequest { group_ids: vec![id.to_owned()], ..Default::default() };
        if !coordinator.supports(&request).await? {
            return Ok(None);
        }
        let code_of =
            |r: &ConsumerGroupDescribeResponse| r.groups.first().map(|g| g.error_code).unwrap_or_default();
        let group = coordinator.send(&request, self.timeout, code_of).await?.groups.into_iter().next();
        // Kafka 3.9 offers the request, and refuses it while the protocol is off.
        let not_one = [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION];
        let Some(group) = group.filter(|group| !not_one.contains(&group.error_code)) else { return Ok(None) };
        verdict(group.error_code, &group.error_message)?;
        let members = group.members.into_iter().map(|member| {
            let described = GroupMember {
                id: member.member_id,
                instance_id: member.instance_id,
                client_id: member.client_id,
                host: host_of(&member.client_host),
                partitions: Vec::new(),
            };
            let topics = member.assignment.topic_partitions.into_iter();
            (
                described,
                topics.map(|t| MemberTopic { topic: t.topic_name, partitions: t.partitions }).collect(),
            )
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

    async fn read_classic_group(&self, coordinator: &Coordinator, id: &str) -> Result<GroupDescription> {
        let request = DescribeGroupsRequest::of_group(id);
        let response = coordinator.send(&request, self.timeout, DescribeGroupsResponse::group_code).await?;
        Error::check(response.group_code())?;
        // Kafka describes a group that it does not know as dead.
        let is_alive = |group: &DescribedGroup| GroupState::named(&group.group_state) != GroupState::Dead;
        let group = response.groups.into_iter().find(is_alive).ok_or_else(unknown_group)?;
        let mut allowance = MAX_DECODED_BYTES;
        let members = group.members.into_iter().map(|member| {
            // An assignment is the members' own business, so one that cannot be read is not a failure.
            let assignment = (group.protocol_type == CONSUMER).then(|| {
                decode_member_data_within::<MemberAssignment>(member.member_assignment, &mut allowance).ok()
            });
            let topics = assignment.flatten().unwrap_or_default().assigned_partitions;
            let described = GroupMember {
                id: member.member_id,
                instance_id: member.group_instance_id,
                client_id: member.client_id,
                host: host_of(&member.client_host),
                partitions: Vec::new(),
            };
            (described, topics)
        });
        Ok(GroupDescription {
            id: id.to_owned(),
            state: GroupState::named(&group.group_state),
            protocol: GroupProtocol::Classic,
            members: with_partitions(members.collect())?,
            protocol_type: group.protocol_type,
            assignor: Some(group.protocol_data).filter(|name| !name.is_empty()),
            coordinator: None,
            partitions: Vec::new(),
        })
    }

    async fn read_commits(&self, coordinator: &Coordinator, id: &str) -> Result<Vec<(TopicPartition, i64)>> {
        let request = OffsetFetchRequest::of_group(id, None);
        let response = coordinator.send(&request, self.timeout, OffsetFetchResponse::group_code).await?;
        Error::check(response.group_code())?;
        let topics = response.into_topics();
        let stored =
            by_partition(topics.map(|topic| (topic.name, topic.partitions)), |p| (p.partition_index, p));
        stored.iter().try_for_each(|(_, stored)| Error::check(stored.error_code))?;
        let offsets = stored.into_iter().map(|(partition, stored)| (partition, stored.committed_offset));
        Ok(offsets.filter(|(_, offset)| *offset >= 0).collect())
    }
}

pub(super) fn checked_ids(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<(String, Result<()>)> {
    ids.into_iter().map(|id| (id.as_ref().to_owned(), check_id("group id", id.as_ref()))).collect()
}

pub(super) fn unknown_group() -> Error {
    Error::new(ErrorKind::UnknownGroup, "the cluster has no such consumer group; check the id")
        .with_code(ErrorCode::GROUP_ID_NOT_FOUND)
}

fn listing_of(group: ListedGroup) -> GroupListing {
    // Brokers that name no type have only classic groups.
    let protocol = match group.group_type.to_lowercase().as_str() {
        "" | "classic" => Some(GroupProtocol::Classic),
        CONSUMER => Some(GroupProtocol::Consumer),
        _ => None,
    };
    let state = GroupState::named(&group.group_state);
    GroupListing { id: group.group_id, state, protocol, protocol_type: group.protocol_type }
}

/// Java prints an address with a slash before it.
fn host_of(client_host: &str) -> String {
    client_host.trim_start_matches('/').to_owned()
}

/// Gives each member the partitions of its topics, in order.
fn with_partitions(members: Vec<(GroupMember, Vec<MemberTopic>)>) -> Result<Vec<GroupMember>> {
    // Each partition is later described with a copy of its owner's id, and is asked about.
    check_expansion(members.iter().flat_map(|(member, topics)| {
        topics.iter().map(|topic| (topic.partitions.len(), member.id.len() + 4 * size_of::<GroupPartition>()))
    }))?;
    let complete = |(member, topics): (GroupMember, Vec<MemberTopic>)| {
        let numbered = by_partition(topics.into_iter().map(|t| (t.topic, t.partitions)), |p| (p, ()));
        let mut partitions = Vec::from_iter(numbered.into_iter().map(|(partition, ())| partition));
        partitions.sort();
        GroupMember { partitions, ..member }
    };
    Ok(members.into_iter().map(complete).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_id_for_each_of_many_partitions_is_refused() {
        let group = |id_length| {
            let (id, client_id, host) = ("m".repeat(id_length), String::new(), String::new());
            let member = GroupMember { id, instance_id: None, client_id, host, partitions: Vec::new() };
            vec![(member, vec![MemberTopic { topic: "t".to_owned(), partitions: (0..10_000).collect() }])]
        };
        assert_eq!(with_partitions(group(100)).unwrap()[0].partitions.len(), 10_000);
        assert_eq!(with_partitions(group(32_000)).unwrap_err().kind(), ErrorKind::Protocol);
    }
}
