//! The subscriptions and assignments that the members of a classic group exchange, and the leader's work of
//! turning the first into the second. It does no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::PartitionCounts;
use super::racks::ReplicaRacks;
use crate::assignor::{Assignor, Group, Member};
use crate::collections::{SortedMap, SortedSet, sort_by};
use crate::consumer::group::rebalance::{Partitions, check_assignment_size};
use crate::sync::call_user;
use crate::topic::group_by_topic;
use crate::wire::MAX_DECODED_BYTES;
use crate::wire::messages::{
    CONSUMER_PROTOCOL_VERSION, JoinGroupMember, MemberAssignment, MemberSubscription, MemberTopic,
    SyncGroupAssignment, decode_member_data, decode_member_data_within, encode_member_data,
};
use crate::{Error, ErrorKind, Result, TopicPartition};

/// Marks the subscription of an ottla member under an eager assignor. Such a member may still be reading the
/// partitions that it lists as owned, so an ottla leader gives them to no other member in that round.
///
/// A member recognises such a leader by its assignment, which has the newest version and empty user data.
/// Other clients' leaders write null there, or an older version. The data is empty because Kafka refuses to
/// upgrade a group to KIP-848 while an assignment has user data.
///
/// Members of ottla 0.1.0 recognise the leader only by this signature. So the leader writes it in an
/// assignment that takes a partition from a member which has sent it.
const SIGNATURE: &[u8] = b"ottla";

/// What a member sends in JoinGroup.
pub(super) struct Subscription<'a> {
    pub(super) topics: &'a BTreeSet<Arc<str>>,
    pub(super) owned: &'a Partitions,
    pub(super) generation: i32,
    /// Makes its bytes differ from those of a first join, so that even a follower starts a rebalance.
    pub(super) forces_rebalance: bool,
    pub(super) rack: Option<&'a str>,
}

impl Subscription<'_> {
    /// Everything is sorted, since other bytes for the same subscription would cause a rebalance.
    pub(super) fn encode(&self, assignor: &dyn Assignor) -> Result<Bytes> {
        let generation = if self.owned.is_empty() && !self.forces_rebalance { -1 } else { self.generation };
        // Java before 3.4 reads a cooperative member's generation from its user data.
        let user_data = if assignor.is_cooperative() { &generation.to_be_bytes()[..] } else { SIGNATURE };
        let subscription = MemberSubscription {
            topics: self.topics.iter().map(|topic| topic.to_string()).collect(),
            user_data: Some(Bytes::copy_from_slice(user_data)),
            owned_partitions: by_topic(self.owned),
            generation_id: generation,
            rack_id: self.rack.map(str::to_owned),
        };
        encode_member_data(&subscription).map_err(Error::invalid)
    }
}

/// What a member gets from SyncGroup.
#[derive(Default)]
pub(super) struct Assignment {
    pub(super) partitions: Partitions,
    /// The leader gives away nothing that we list as owned, whichever assignor is chosen.
    pub(super) withholds_owned: bool,
}

impl Assignment {
    pub(super) fn decode(bytes: Bytes) -> Result<Self> {
        let is_newest_version = bytes.starts_with(&CONSUMER_PROTOCOL_VERSION.to_be_bytes());
        let assignment: MemberAssignment = decode_member_data(bytes).map_err(|fault| {
            Error::new(ErrorKind::Protocol, format!("the leader's assignment is malformed: {fault}"))
        })?;
        check_assignment_size(
            assignment.assigned_partitions.iter().map(|topic| topic.partitions.len()).sum(),
        )?;
        let withholds_owned = assignment
            .user_data
            .is_some_and(|data| data == SIGNATURE || data.is_empty() && is_newest_version);
        Ok(Self { partitions: flatten(&assignment.assigned_partitions).collect(), withholds_owned })
    }
}

/// The members of one generation, as its leader sees them.
pub(super) struct GroupMembers(Vec<(JoinGroupMember, MemberSubscription)>);

impl GroupMembers {
    /// A member whose subscription is malformed gets no partitions, and the others go on.
    pub(super) fn decode(members: Vec<JoinGroupMember>) -> Self {
        let mut allowance = MAX_DECODED_BYTES;
        let read = |member: JoinGroupMember| {
            let subscription = decode_member_data_within(member.metadata.clone(), &mut allowance);
            let subscription = subscription.unwrap_or_else(|fault| {
                tracing::warn!(member = ?member.member_id, %fault, "a member's subscription is malformed");
                MemberSubscription::default()
            });
            (member, subscription)
        };
        Self(members.into_iter().map(read).collect())
    }

    pub(super) fn topics(&self) -> BTreeSet<Arc<str>> {
        let mut names = BTreeSet::new();
        for (_, subscription) in &self.0 {
            for name in &subscription.topics {
                if !names.contains(name.as_str()) {
                    names.insert(name.as_str().into());
                }
            }
        }
        names
    }

    pub(super) fn has_racks(&self) -> bool {
        self.0.iter().any(|(_, subscription)| rack_of(subscription).is_some())
    }

    pub(super) fn assign(
        &self,
        assignor: &dyn Assignor,
        counts: &PartitionCounts,
        racks: &ReplicaRacks,
    ) -> Result<Vec<SyncGroupAssignment>> {
        let owners = self.owners(assignor.is_cooperative(), counts);
        let members = self.0.iter().map(|(member, subscription)| {
            let is_sole_owner =
                |partition: &_| owners.get(partition).is_some_and(|ids| *ids == [&*member.member_id]);
            let owned = flatten(&subscription.owned_partitions).filter(is_sole_owner);
            let mut described = Member::new(&member.member_id, &subscription.topics).with_owned(owned);
            if let Some(rack) = rack_of(subscription) {
                described = described.with_rack(rack);
            }
            match &member.group_instance_id {
                Some(instance_id) => described.with_instance_id(instance_id),
                None => described,
            }
        });
        let group = Group::new(counts.iter().map(|(name, count)| (name, *count)), members)
            .with_replica_racks(racks.iter());
        let assignment = call_user("the assignor", || assignor.assign(&group));
        if let Some(fault) =
            assignment.as_ref().map_or(Some("panicked".to_owned()), |given| group.find_problem(given))
        {
            return Err(Error::invalid(format!("the assignor {:?} {fault}", assignor.name()))
                .with_remedy("mend it, or use another"));
        }

        // A partition that moves goes to nobody in this round. Its owner revokes it, and joins again (KIP-429).
        let mut assignments: SortedMap<&str, Vec<&TopicPartition>> =
            self.0.iter().map(|(member, _)| (&*member.member_id, Vec::new())).collect();
        for (partition, owner) in assignment.iter().flat_map(|assignment| assignment.iter()) {
            if owners.get(partition).is_none_or(|ids| *ids == [owner]) {
                assignments.get_or_insert_with(&owner, Vec::new).push(partition);
            }
        }
        let mut encoded = Vec::new();
        for (member, subscription) in &self.0 {
            let partitions = std::mem::take(assignments.get_or_insert_with(&&*member.member_id, Vec::new));
            let must_sign = subscription.user_data.as_deref() == Some(SIGNATURE) && {
                let given = SortedSet::from_iter(partitions.iter().copied());
                flatten(&subscription.owned_partitions).any(|owned| !given.contains(&owned))
            };
            let user_data = Some(if must_sign { Bytes::from_static(SIGNATURE) } else { Bytes::new() });
            let assignment = MemberAssignment { assigned_partitions: by_topic(partitions), user_data };
            let assignment = encode_member_data(&assignment).map_err(Error::invalid)?;
            encoded.push(SyncGroupAssignment { member_id: member.member_id.clone(), assignment });
        }
        Ok(encoded)
    }

    /// How many partitions of each topic these encoded assignments hold between them. One that is withheld
    /// counts if a member still lists it, since that member will ask for the second round.
    pub(super) fn count_covered(
        &self,
        assignments: Vec<Bytes>,
        is_cooperative: bool,
        counts: &PartitionCounts,
    ) -> PartitionCounts {
        let mut partitions = Partitions::new();
        for (partition, _) in self.owners(is_cooperative, counts) {
            partitions.insert(partition);
        }
        for bytes in assignments {
            if let Ok(assignment) = Assignment::decode(bytes) {
                partitions.extend(assignment.partitions);
            }
        }
        let mut covered = PartitionCounts::new();
        for partition in partitions {
            *covered.get_or_insert_with(&partition.topic().into(), || 0) += 1;
        }
        covered
    }

    /// Who may still be reading each partition. A claim from a later generation beats an earlier one.
    fn owners(&self, is_cooperative: bool, counts: &PartitionCounts) -> SortedMap<TopicPartition, Vec<&str>> {
        let exists = |claimed: &TopicPartition| {
            counts.get(claimed.topic()).is_some_and(|count| claimed.partition() < *count)
        };
        let mut claims = Vec::new();
        for (member, subscription) in &self.0 {
            let user_data = subscription.user_data.as_deref().unwrap_or_default();
            if !is_cooperative && user_data != SIGNATURE {
                continue;
            }
            let generation =
                subscription.generation_id.max(user_data.try_into().map_or(-1, i32::from_be_bytes));
            for partition in flatten(&subscription.owned_partitions).filter(exists).collect::<Partitions>() {
                claims.push((partition, generation, &*member.member_id));
            }
        }

        // Each partition's claims end up together, with the latest generation first.
        sort_by(&mut claims, |a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        let mut owners = SortedMap::new();
        let mut latest = -1;
        for (partition, generation, member_id) in claims {
            let ids = owners.get_or_insert_with(&partition, Vec::new);
            if ids.is_empty() || generation == latest {
                latest = generation;
                ids.push(member_id);
            }
        }
        owners
    }
}

/// librdkafka sends an empty string for no rack.
fn rack_of(subscription: &MemberSubscription) -> Option<&str> {
    subscription.rack_id.as_deref().filter(|rack| !rack.is_empty())
}

fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> Vec<MemberTopic> {
    let numbered = partitions.into_iter().map(|partition| (partition, partition.partition()));
    group_by_topic(numbered).map(|(topic, partitions)| MemberTopic { topic, partitions }).collect()
}

pub(super) fn flatten(topics: &[MemberTopic]) -> impl Iterator<Item = TopicPartition> {
    topics.iter().flat_map(|topic| {
        let name = Arc::from(&*topic.topic);
        topic.partitions.iter().map(move |number| TopicPartition::of(&name, *number))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::assignor::{CooperativeSticky, Range};

    /// Each member says what it owns of four partitions, and since when. Returns what each is given.
    fn round(assignor: &dyn Assignor, members: &[(&[u32], i32)]) -> Vec<Vec<u32>> {
        let topics = BTreeSet::from(["t".into()]);
        let members = members.iter().enumerate().map(|(index, (owned, generation))| {
            let owned = owned.iter().map(|number| TopicPartition::new("t", *number)).collect();
            let subscription = Subscription {
                topics: &topics,
                owned: &owned,
                generation: *generation,
                forces_rebalance: false,
                rack: None,
            };
            JoinGroupMember {
                member_id: index.to_string(),
                group_instance_id: None,
                metadata: subscription.encode(assignor).unwrap(),
            }
        });
        let given = GroupMembers::decode(members.collect())
            .assign(assignor, &PartitionCounts::from(vec![("t".into(), 4)]), &ReplicaRacks::default())
            .unwrap();
        let assignments =
            given.into_iter().map(|given| Assignment::decode(given.assignment).unwrap().partitions);
        assignments.map(|assignment| assignment.iter().map(TopicPartition::partition).collect()).collect()
    }

    #[test]
    fn a_partition_that_moves_is_withheld_for_a_round() {
        for assignor in [&CooperativeSticky as &dyn Assignor, &Range] {
            assert_eq!(round(assignor, &[(&[0, 1, 2, 3], 1), (&[], -1)]), [vec![0, 1], vec![]]);
            assert_eq!(round(assignor, &[(&[0, 1], 2), (&[], -1)]), [vec![0, 1], vec![2, 3]]);
        }
    }

    #[test]
    fn the_bytes_of_a_newer_version_are_read_as_far_as_they_are_known() {
        let as_version_9 = |bytes: Bytes| Bytes::from([&[0, 9], &bytes[2..], b"a new field"].concat());
        let (topics, owned) = (BTreeSet::from(["t".into()]), Partitions::new());
        let subscription = Subscription {
            topics: &topics,
            owned: &owned,
            generation: -1,
            forces_rebalance: false,
            rack: Some("east"),
        };
        let metadata = as_version_9(subscription.encode(&Range).unwrap());
        let members = GroupMembers::decode(vec![JoinGroupMember { metadata, ..Default::default() }]);
        let given = members
            .assign(&Range, &PartitionCounts::from(vec![("t".into(), 2)]), &ReplicaRacks::default())
            .unwrap()
            .remove(0);
        assert_eq!(Assignment::decode(as_version_9(given.assignment)).unwrap().partitions.len(), 2);
    }

    #[test]
    fn an_assignment_of_absurdly_many_partitions_is_refused() {
        let assigned_partitions = vec![MemberTopic { topic: "t".to_owned(), partitions: vec![0; 100_001] }];
        let bytes = encode_member_data(&MemberAssignment { assigned_partitions, user_data: None }).unwrap();
        let error = Assignment::decode(bytes).err().unwrap().to_string();
        assert!(error.contains("100001 partitions, and the limit is 100000"), "{error}");
    }

    #[test]
    fn a_claim_from_an_earlier_generation_is_ignored() {
        assert_eq!(round(&CooperativeSticky, &[(&[0, 1], 3), (&[0, 1], 4)]), [vec![2, 3], vec![0, 1]]);
    }

    #[test]
    fn a_partition_that_two_claim_alike_goes_to_neither() {
        assert!(!round(&CooperativeSticky, &[(&[0, 1], 4), (&[0, 2], 4)]).concat().contains(&0));
    }
}
