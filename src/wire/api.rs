//! The table of the APIs that ottla supports, with their versions.

use std::ops::RangeInclusive;

#[cfg(test)]
use bytes::Bytes;

use super::messages::*;
use super::{Uuid, Wire};

pub(crate) trait Request: Wire + Send + Sync {
    const API: ApiKey;
    type Response: Wire + Send + 'static;

    /// The versions that can carry this request without changing its meaning.
    fn versions(&self) -> RangeInclusive<i16>;

    /// How long the broker wants us to wait before the next request (KIP-219).
    fn throttle_millis(response: &Self::Response) -> i32;
}

/// Each line has the form `KEY Name(Request => Response) VERSIONS, flexible FIRST_FLEXIBLE_VERSION;`.
///
/// `VERSIONS` are those that the structs can encode. If the client may send only some of them, add
/// `, usable FUNCTION`, where the function takes the request and returns those versions.
macro_rules! apis {
    ($($(#[$attribute:meta])* $key:literal $api:ident($request:ty => $response:ty) $versions:expr, flexible $flexible:literal
        $(, usable $usable:expr)?;)*) => {
        /// A kind of request in the Kafka protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[allow(unreachable_pub, reason = "`testing` exports it")]
        pub enum ApiKey {
            $(#[doc = concat!("API key ", stringify!($key), ".")] $(#[$attribute])* $api = $key,)*
        }

        impl ApiKey {
            #[cfg(any(test, feature = "testing"))]
            pub(crate) const ALL: &[Self] = &[$(Self::$api),*];

            /// The API with this key, if ottla has it.
            ///
            /// No part of the API: it is only for `ottla-rdkafka`.
            #[doc(hidden)]
            #[cfg(feature = "testing")]
            pub fn from_number(key: i16) -> Option<Self> {
                Self::ALL.iter().copied().find(|api| *api as i16 == key)
            }

            /// The versions that the schemas cover.
            pub(crate) fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$api => $versions,)*
                }
            }

            pub(crate) fn is_flexible(self, version: i16) -> bool {
                match self {
                    $(Self::$api => version >= $flexible,)*
                }
            }
        }

        #[cfg(any(test, fuzzing))]
        pub(super) const RESPONSES: &[super::fuzz::Response] = &[$(super::fuzz::Response::to::<$request>()),*];

        #[cfg(test)]
        impl ApiKey {
            /// A response from just after its correlation id, with some of its values changed.
            pub(crate) fn distort(self, response: Bytes, version: i16, distorter: &mut super::distort::Distorter) -> Bytes {
                match self {
                    $(Self::$api => super::distort::response::<$request>(response, version, distorter),)*
                }
            }
        }

        $(impl Request for $request {
            const API: ApiKey = ApiKey::$api;
            type Response = $response;

            fn versions(&self) -> RangeInclusive<i16> {
                apis!(@usable self $($usable)?)
            }

            fn throttle_millis(response: &$response) -> i32 {
                response.throttle_time_ms
            }
        })*
    };
    (@usable $request:ident) => { Self::API.versions() };
    (@usable $request:ident $usable:expr) => { ($usable)($request) };
}

apis! {
    0 Produce(ProduceRequest => ProduceResponse) 3..=13, flexible 9, usable produce_versions;
    1 Fetch(FetchRequest => FetchResponse) 4..=16, flexible 12, usable fetch_versions;
    // Version 1 has no isolation level.
    2 ListOffsets(ListOffsetsRequest => ListOffsetsResponse) 1..=11, flexible 6, usable list_offsets_versions;
    // Before version 4, asking about a topic can create it.
    3 Metadata(MetadataRequest => MetadataResponse) 0..=13, flexible 9, usable |_| 4..=13;
    8 OffsetCommit(OffsetCommitRequest => OffsetCommitResponse) 2..=10, flexible 8, usable offset_commit_versions;
    9 OffsetFetch(OffsetFetchRequest => OffsetFetchResponse) 1..=10, flexible 6, usable offset_fetch_versions;
    10 FindCoordinator(FindCoordinatorRequest => FindCoordinatorResponse) 0..=3, flexible 3;
    // Before version 5 it has no instance id, and a static member would join as a dynamic one.
    11 JoinGroup(JoinGroupRequest => JoinGroupResponse) 0..=9, flexible 6, usable |r: &Self| if r.group_instance_id.is_some() { 5..=9 } else { 0..=9 };
    12 Heartbeat(HeartbeatRequest => HeartbeatResponse) 0..=4, flexible 4;
    // Before version 3 it has no list of members, but only the id of the one that leaves.
    13 LeaveGroup(LeaveGroupRequest => LeaveGroupResponse) 0..=5, flexible 4, usable |r: &Self| if r.member_id.is_empty() { 3..=5 } else { 0..=5 };
    14 SyncGroup(SyncGroupRequest => SyncGroupResponse) 0..=5, flexible 4;
    15 DescribeGroups(DescribeGroupsRequest => DescribeGroupsResponse) 0..=5, flexible 5;
    16 ListGroups(ListGroupsRequest => ListGroupsResponse) 0..=5, flexible 3;
    // After a version 0 handshake, SASL messages would be sent without SaslAuthenticate. No version is
    // flexible.
    17 SaslHandshake(SaslHandshakeRequest => SaslHandshakeResponse) 0..=1, flexible 2, usable |_| 1..=1;
    18 ApiVersions(ApiVersionsRequest => ApiVersionsResponse) 0..=5, flexible 3;
    19 CreateTopics(CreateTopicsRequest => CreateTopicsResponse) 2..=7, flexible 5, usable create_topics_versions;
    20 DeleteTopics(DeleteTopicsRequest => DeleteTopicsResponse) 1..=5, flexible 4;
    21 DeleteRecords(DeleteRecordsRequest => DeleteRecordsResponse) 0..=2, flexible 2;
    22 InitProducerId(InitProducerIdRequest => InitProducerIdResponse) 0..=4, flexible 2, usable init_producer_id_versions;
    // Before version 3, only a broker is authorized to send it.
    23 OffsetForLeaderEpoch(OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse) 2..=4, flexible 4, usable |_| 3..=4;
    // Later versions are for brokers.
    24 AddPartitionsToTxn(AddPartitionsToTxnRequest => AddPartitionsToTxnResponse) 0..=3, flexible 3;
    25 AddOffsetsToTxn(AddOffsetsToTxnRequest => AddOffsetsToTxnResponse) 0..=4, flexible 3;
    // For EndTxn and TxnOffsetCommit, the version tells the broker which transaction protocol we use
    // (KIP-890).
    26 EndTxn(EndTxnRequest => EndTxnResponse) 0..=5, flexible 3, usable |r: &Self| if r.v2 { 5..=5 } else { 0..=4 };
    27 WriteTxnMarkers(WriteTxnMarkersRequest => WriteTxnMarkersResponse) 0..=1, flexible 1;
    28 TxnOffsetCommit(TxnOffsetCommitRequest => TxnOffsetCommitResponse) 0..=6, flexible 3, usable txn_offset_commit_versions;
    29 DescribeAcls(DescribeAclsRequest => DescribeAclsResponse) 1..=3, flexible 2;
    30 CreateAcls(CreateAclsRequest => CreateAclsResponse) 1..=3, flexible 2;
    31 DeleteAcls(DeleteAclsRequest => DeleteAclsResponse) 1..=3, flexible 2;
    32 DescribeConfigs(DescribeConfigsRequest => DescribeConfigsResponse) 1..=4, flexible 4;
    // Only the embedded cluster uses this. It erases every setting that it does not name, secrets included.
    #[cfg_attr(not(feature = "testing"), allow(dead_code))]
    33 AlterConfigs(AlterConfigsRequest => IncrementalAlterConfigsResponse) 0..=2, flexible 2;
    34 AlterReplicaLogDirs(AlterReplicaLogDirsRequest => AlterReplicaLogDirsResponse) 0..=2, flexible 2;
    35 DescribeLogDirs(DescribeLogDirsRequest => DescribeLogDirsResponse) 0..=5, flexible 2;
    36 SaslAuthenticate(SaslAuthenticateRequest => SaslAuthenticateResponse) 0..=2, flexible 2;
    37 CreatePartitions(CreatePartitionsRequest => CreatePartitionsResponse) 0..=3, flexible 2;
    // Before version 3 a token belongs to the user that creates it.
    38 CreateDelegationToken(CreateTokenRequest => CreateTokenResponse) 0..=3, flexible 2, usable |r: &Self| if r.owner_principal_name.is_some() { 3..=3 } else { 0..=3 };
    39 RenewDelegationToken(RenewTokenRequest => TokenExpiryResponse) 0..=2, flexible 2;
    40 ExpireDelegationToken(ExpireTokenRequest => TokenExpiryResponse) 0..=2, flexible 2;
    41 DescribeDelegationToken(DescribeTokensRequest => DescribeTokensResponse) 0..=3, flexible 2;
    42 DeleteGroups(DeleteGroupsRequest => DeleteGroupsResponse) 0..=2, flexible 2;
    // Version 0 has only the preferred election.
    43 ElectLeaders(ElectLeadersRequest => ElectLeadersResponse) 0..=2, flexible 2, usable |_| 1..=2;
    44 IncrementalAlterConfigs(IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse) 0..=1, flexible 1;
    45 AlterPartitionReassignments(AlterReassignmentsRequest => AlterReassignmentsResponse) 0..=0, flexible 0;
    46 ListPartitionReassignments(ListReassignmentsRequest => ListReassignmentsResponse) 0..=0, flexible 0;
    47 OffsetDelete(OffsetDeleteRequest => OffsetDeleteResponse) 0..=0, flexible 1;
    48 DescribeClientQuotas(DescribeClientQuotasRequest => DescribeClientQuotasResponse) 0..=1, flexible 1;
    49 AlterClientQuotas(AlterClientQuotasRequest => AlterClientQuotasResponse) 0..=1, flexible 1;
    50 DescribeUserScramCredentials(DescribeScramRequest => DescribeScramResponse) 0..=0, flexible 0;
    51 AlterUserScramCredentials(AlterScramRequest => AlterScramResponse) 0..=0, flexible 0;
    55 DescribeQuorum(DescribeQuorumRequest => DescribeQuorumResponse) 0..=2, flexible 0;
    // Version 0 has no dry run, and would make the change.
    57 UpdateFeatures(UpdateFeaturesRequest => UpdateFeaturesResponse) 0..=2, flexible 0, usable |r: &Self| if r.validate_only { 1..=2 } else { 0..=2 };
    61 DescribeProducers(DescribeProducersRequest => DescribeProducersResponse) 0..=0, flexible 0;
    64 UnregisterBroker(UnregisterBrokerRequest => NodeChangeResponse) 0..=0, flexible 0;
    65 DescribeTransactions(DescribeTransactionsRequest => DescribeTransactionsResponse) 0..=0, flexible 0;
    66 ListTransactions(ListTransactionsRequest => ListTransactionsResponse) 0..=2, flexible 0, usable list_transactions_versions;
    // Version 0 was a preview.
    68 ConsumerGroupHeartbeat(ConsumerHeartbeatRequest => ConsumerHeartbeatResponse) 0..=1, flexible 0, usable |_| 1..=1;
    69 ConsumerGroupDescribe(ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse) 0..=1, flexible 0;
    74 ListConfigResources(ListConfigResourcesRequest => ListConfigResourcesResponse) 0..=1, flexible 0, usable |r: &Self| if r.resource_types == [config_resource::CLIENT_METRICS] { 0..=1 } else { 1..=1 };
    // Version 0 of these four was a preview, which only Kafka 4.0 had.
    76 ShareGroupHeartbeat(ShareHeartbeatRequest => ShareHeartbeatResponse) 1..=1, flexible 0;
    77 ShareGroupDescribe(ShareGroupDescribeRequest => ShareGroupDescribeResponse) 1..=1, flexible 0;
    // Version 2 can renew locks (KIP-1222) and limit what is acquired (KIP-1206).
    78 ShareFetch(ShareFetchRequest => ShareFetchResponse) 1..=2, flexible 0, usable |r: &Self| if r.is_renew_ack || r.share_acquire_mode != acquire_mode::BATCH_OPTIMIZED { 2..=2 } else { 1..=2 };
    79 ShareAcknowledge(ShareAcknowledgeRequest => ShareAcknowledgeResponse) 1..=2, flexible 0, usable |r: &Self| if r.is_renew_ack { 2..=2 } else { 1..=2 };
    80 AddRaftVoter(AddRaftVoterRequest => NodeChangeResponse) 0..=0, flexible 0;
    81 RemoveRaftVoter(RemoveRaftVoterRequest => NodeChangeResponse) 0..=0, flexible 0;
    90 DescribeShareGroupOffsets(DescribeShareOffsetsRequest => DescribeShareOffsetsResponse) 0..=1, flexible 0;
    91 AlterShareGroupOffsets(AlterShareOffsetsRequest => AlterShareOffsetsResponse) 0..=0, flexible 0;
    92 DeleteShareGroupOffsets(DeleteShareOffsetsRequest => DeleteShareOffsetsResponse) 0..=0, flexible 0;
    94 UnregisterController(UnregisterControllerRequest => NodeChangeResponse) 0..=0, flexible 0;
}

/// From version 12, a transactional write also adds its partition to the transaction, which is allowed only
/// under version 2 of the transaction protocol (KIP-890). Version 13 names topics by id.
fn produce_versions(request: &ProduceRequest) -> RangeInclusive<i16> {
    let newest = if all_known(request.topics.iter().map(|topic| topic.topic_id)) { 13 } else { 12 };
    match (&request.transactional_id, request.v2) {
        (None, _) => 3..=newest,
        (Some(_), false) => 3..=11,
        (Some(_), true) => 12..=newest,
    }
}

/// Each special timestamp came with a version of its own. An older broker would take it for a time, and
/// return the first offset.
fn list_offsets_versions(request: &ListOffsetsRequest) -> RangeInclusive<i16> {
    let partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
    match partitions.map(|partition| partition.timestamp).min() {
        Some(MAX_TIMESTAMP) => 7..=11,
        Some(EARLIEST_LOCAL_TIMESTAMP) => 8..=11,
        Some(LATEST_TIERED_TIMESTAMP) => 9..=11,
        Some(EARLIEST_PENDING_UPLOAD_TIMESTAMP) => 11..=11,
        _ => 2..=7,
    }
}

/// A version that lacks a filter would list too much.
fn list_transactions_versions(request: &ListTransactionsRequest) -> RangeInclusive<i16> {
    match request {
        ListTransactionsRequest { transactional_id_pattern: Some(_), .. } => 2..=2,
        ListTransactionsRequest { duration_filter: 0.., .. } => 1..=2,
        _ => 0..=2,
    }
}

/// Version 10 names topics by id.
fn offset_commit_versions(request: &OffsetCommitRequest) -> RangeInclusive<i16> {
    if all_known(request.topics.iter().map(|topic| topic.topic_id)) { 2..=10 } else { 2..=9 }
}

/// Version 10 names topics by id, also in the response to a request for all topics.
fn offset_fetch_versions(request: &OffsetFetchRequest) -> RangeInclusive<i16> {
    match &request.topics {
        Some(topics) if all_known(topics.iter().map(|topic| topic.topic_id)) => 1..=10,
        _ => 1..=9,
    }
}

/// Before version 3 the request has no member id, so the coordinator cannot fence a zombie (KIP-447). Version
/// 5 and later belong to version 2 of the transaction protocol (KIP-890). Version 6 names topics by id.
fn txn_offset_commit_versions(request: &TxnOffsetCommitRequest) -> RangeInclusive<i16> {
    match request.v2 {
        false => 3..=4,
        true if all_known(request.topics.iter().map(|topic| topic.topic_id)) => 5..=6,
        true => 5..=5,
    }
}

/// Version 4 lets the broker choose the partition count and the replication factor (KIP-464).
fn create_topics_versions(request: &CreateTopicsRequest) -> RangeInclusive<i16> {
    if request.topics.iter().any(CreatableTopic::needs_defaults) { 4..=7 } else { 2..=7 }
}

fn all_known(mut topic_ids: impl Iterator<Item = Uuid>) -> bool {
    topic_ids.all(|id| id != Uuid::NONE)
}

/// Before version 3 the request has no producer id and epoch (KIP-360), so a zombie would fence the producer
/// that replaced it.
fn init_producer_id_versions(request: &InitProducerIdRequest) -> RangeInclusive<i16> {
    if request.transactional_id.is_some() { 3..=4 } else { ApiKey::InitProducerId.versions() }
}

/// From version 13, a fetch names topics by id. A broker can support that version and still report no topic
/// ids.
fn fetch_versions(request: &FetchRequest) -> RangeInclusive<i16> {
    let lacks_ids = !all_known(request.topics.iter().map(|topic| topic.topic_id));
    if request.by_name || lacks_ids { 4..=12 } else { ApiKey::Fetch.versions() }
}
