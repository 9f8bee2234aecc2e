//! What the members of a classic group tell each other, and what its leader makes of it. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::ownership::{Partitions, check_assigned};
use crate::assignor::{Assignor, Group, Member};
use crate::sync::call_user;
use crate::topic::group_by_topic;
use crate::wire::MAX_DECODED_BYTES;
use crate::wire::messages::{
    CONSUMER_PROTOCOL_VERSION, JoinGroupMember, MemberAssignment, MemberSubscription, MemberTopic,
    SyncGroupAssignment, decode_member_data, decode_member_data_within, encode_member_data,
};
use crate::{Error, ErrorKind, Result, TopicPartition};

/// User data by which an ottla leader knows an ottla member. Under an eager assignor, such a member may
/// still be reading what it lists as owned.
///
/// Kafka refuses to upgrade a group to KIP-848 while an assignment has user data. So a leader shows that
/// it allows for those members by user data that is empty and not null, under the newest version of the
/// assignment. Other clients' leaders write null there, or an older version. Members of ottla 0.1.0 know
/// only this signature, and they need it only in a round that takes a partition from them while they read.
const SIGNATURE: &[u8] = b"ottla";

/// What a member says when it joins.
pub(super) struct Offer<'a> {
    pub(super) topics: &'a BTreeSet<Arc<str>>,
    pub(super) owned: &'a Partitions,
    pub(super) generation: i32,
    /// Makes its bytes differ from those of a first join, so that even a follower starts a rebalance.
    pub(super) insists: bool,
    pub(super) rack: Option<&'a str>,
}

impl Offer<'_> {
    /// Sorted, since other bytes for the same subscription would cause a rebalance.
    pub(super) fn encode(&self, assignor: &dyn Assignor) -> Result<Bytes> {
        let generation = if self.owned.is_empty() && !self.insists { -1 } else { self.generation };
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

/// What a member is given.
#[derive(Default)]
pub(super) struct Share {
    pub(super) partitions: Partitions,
    /// The leader gives away nothing that we list as owned, whichever assignor is chosen.
    pub(super) leader_is_careful: bool,
}

impl Share {
    pub(super) fn decode(bytes: Bytes) -> Result<Self> {
        let is_newest_version = bytes.starts_with(&CONSUMER_PROTOCOL_VERSION.to_be_bytes());
        let assignment: MemberAssignment = decode_member_data(bytes).map_err(|fault| {
            Error::new(ErrorKind::Protocol, format!("the leader's assignment is malformed: {fault}"))
        })?;
        check_assigned(assignment.assigned_partitions.iter().map(|topic| topic.partitions.len()).sum())?;
        let leader_is_careful = assignment
            .user_data
            .is_some_and(|data| data == SIGNATURE || data.is_empty() && is_newest_version);
        Ok(Self { partitions: flatten(&assignment.assigned_partitions).collect(), leader_is_careful })
    }
}

/// The members of one generation, as its leader sees them.
pub(super) struct Roster(Vec<(JoinGroupMember, MemberSubscription)>);

impl Roster {
    /// A member whose bytes make no sense gets nothing, and stops nobody else.
    pub(super) fn read(members: Vec<JoinGroupMember>) -> Self {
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
        let names: BTreeSet<&str> =
            self.0.iter().flat_map(|(_, member)| &member.topics).map(String::as_str).collect();
        names.into_iter().map(Arc::from).collect()
    }

    pub(super) fn assign(
        &self,
        assignor: &dyn Assignor,
        counts: &BTreeMap<Arc<str>, u32>,
    ) -> Result<Vec<SyncGroupAssignment>> {
        let holders = self.holders(assignor.is_cooperative(), counts);
        let members = self.0.iter().map(|(member, subscription)| {
            let is_sole_holder =
                |partition: &_| holders.get(partition).is_some_and(|ids| *ids == [&*member.member_id]);
            let owned = flatten(&subscription.owned_partitions).filter(is_sole_holder);
            let described = Member::new(&member.member_id, &subscription.topics).with_owned(owned);
            member.group_instance_id.iter().fold(described, Member::with_instance_id)
        });
        let group = Group::new(counts.iter().map(|(name, count)| (name, *count)), members);
        let assignment = call_user("the assignor", || assignor.assign(&group));
        if let Some(fault) =
            assignment.as_ref().map_or(Some("panicked".to_owned()), |given| group.fault_in(given))
        {
            return Err(Error::invalid(format!(
                "the assignor {:?} {fault}; mend it, or use another",
                assignor.name()
            )));
        }

        // A partition that moves goes to nobody in this round. Its holder lets go, and joins again.
        let mut shares: BTreeMap<&str, Vec<&TopicPartition>> = BTreeMap::new();
        for (partition, owner) in assignment.iter().flat_map(|assignment| assignment.iter()) {
            if holders.get(partition).is_none_or(|ids| *ids == [owner]) {
                shares.entry(owner).or_default().push(partition);
            }
        }
        let encode = |(member, subscription): &(JoinGroupMember, MemberSubscription)| {
            let partitions = shares.remove(&*member.member_id).unwrap_or_default();
            let must_sign = subscription.user_data.as_deref() == Some(SIGNATURE) && {
                let given = BTreeSet::from_iter(partitions.iter().copied());
                flatten(&subscription.owned_partitions).any(|owned| !given.contains(&owned))
            };
            let user_data = Some(if must_sign { Bytes::from_static(SIGNATURE) } else { Bytes::new() });
            let share = MemberAssignment { assigned_partitions: by_topic(partitions), user_data };
            let assignment = encode_member_data(&share).map_err(Error::invalid)?;
            Ok(SyncGroupAssignment { member_id: member.member_id.clone(), assignment })
        };
        self.0.iter().map(encode).collect()
    }

    /// How many partitions of each topic these encoded shares hold between them. One that is withheld
    /// counts if a member still lists it, since that member will ask for the second round.
    pub(super) fn count_covered(
        &self,
        shares: Vec<Bytes>,
        is_cooperative: bool,
        counts: &BTreeMap<Arc<str>, u32>,
    ) -> BTreeMap<Arc<str>, u32> {
        let mut partitions: Partitions = self.holders(is_cooperative, counts).into_keys().collect();
        partitions.extend(shares.into_iter().flat_map(Share::decode).flat_map(|share| share.partitions));
        let mut covered = BTreeMap::new();
        for partition in partitions {
            *covered.entry(partition.topic().into()).or_default() += 1;
        }
        covered
    }

    /// Who may still be reading each partition. A claim from a later generation beats an earlier one.
    fn holders(
        &self,
        is_cooperative: bool,
        counts: &BTreeMap<Arc<str>, u32>,
    ) -> BTreeMap<TopicPartition, Vec<&str>> {
        let exists = |claimed: &TopicPartition| {
            counts.get(claimed.topic()).is_some_and(|count| claimed.partition() < *count)
        };
        let mut claims: BTreeMap<_, (i32, Vec<&str>)> = BTreeMap::new();
        for (member, subscription) in &self.0 {
            let user_data = subscription.user_data.as_deref().unwrap_or_default();
            if !is_cooperative && user_data != SIGNATURE {
                continue;
            }
            let generation =
                subscription.generation_id.max(user_data.try_into().map_or(-1, i32::from_be_bytes));
            for partition in flatten(&subscription.owned_partitions).filter(exists).collect::<Partitions>() {
                let (best, ids) = claims.entry(partition).or_insert((generation, Vec::new()));
                if generation > *best {
                    (*best, *ids) = (generation, Vec::new());
                }
                if generation == *best {
                    ids.push(&member.member_id);
                }
            }
        }
        claims.into_iter().map(|(partition, (_, ids))| (partition, ids)).collect()
    }
}

fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> Vec<MemberTopic> {
    let numbered = partitions.into_iter().map(|partition| (partition, partition.partition()));
    group_by_topic(numbered).map(|(topic, partitions)| MemberTopic { topic, partitions }).collect()
}

fn flatten(topics: &[MemberTopic]) -> impl Iterator<Item = TopicPartition> {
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
            let offer =
                Offer { topics: &topics, owned: &owned, generation: *generation, insists: false, rack: None };
            JoinGroupMember {
                member_id: index.to_string(),
                group_instance_id: None,
                metadata: offer.encode(assignor).unwrap(),
            }
        });
        let given =
            Roster::read(members.collect()).assign(assignor, &BTreeMap::from([("t".into(), 4)])).unwrap();
        let shares = given.into_iter().map(|given| Share::decode(given.assignment).unwrap().partitions);
        shares.map(|share| share.iter().map(TopicPartition::partition).collect()).collect()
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
        let offer =
            Offer { topics: &topics, owned: &owned, generation: -1, insists: false, rack: Some("east") };
        let metadata = as_version_9(offer.encode(&Range).unwrap());
        let roster = Roster::read(vec![JoinGroupMember { metadata, ..Default::default() }]);
        let given = roster.assign(&Range, &BTreeMap::from([("t".into(), 2)])).unwrap().remove(0);
        assert_eq!(Share::decode(as_version_9(given.assignment)).unwrap().partitions.len(), 2);
    }

    #[test]
    fn an_assignment_of_absurdly_many_partitions_is_refused() {
        let assigned_partitions = vec![MemberTopic { topic: "t".to_owned(), partitions: vec![0; 100_001] }];
        let bytes = encode_member_data(&MemberAssignment { assigned_partitions, user_data: None }).unwrap();
        let error = Share::decode(bytes).err().unwrap().to_string();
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
