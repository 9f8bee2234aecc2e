//! The requests that we speak, their versions, and the headers around them.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::messages::*;
use super::{Malformed, Reader, Uuid, Wire, Writer};
use crate::ErrorCode;

pub(crate) trait Request: Wire + Send + Sync {
    const API: ApiKey;
    type Response: Wire + Send + 'static;

    /// The versions that can carry this request without changing its meaning.
    fn versions(&self) -> RangeInclusive<i16>;

    /// How long the broker wants the connection left alone.
    fn throttle_millis(response: &Self::Response) -> i32;
}

macro_rules! apis {
    ($($key:literal $api:ident($request:ty => $response:ty) $versions:expr, flexible $flexible:literal
        $(, usable $usable:expr)?;)*) => {
        /// A kind of request in the Kafka protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[allow(unreachable_pub, reason = "`testing` exports it")]
        pub enum ApiKey {
            $(#[doc = concat!("API key ", stringify!($key), ".")] $api = $key,)*
        }

        impl ApiKey {
            #[cfg(any(test, feature = "testing"))]
            pub(crate) const ALL: &[Self] = &[$(Self::$api),*];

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
            pub(crate) fn distort(self, response: Bytes, version: i16, dice: &mut super::distort::Dice) -> Bytes {
                match self {
                    $(Self::$api => super::distort::response::<$request>(response, version, dice),)*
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
    2 ListOffsets(ListOffsetsRequest => ListOffsetsResponse) 1..=7, flexible 6, usable |_| 2..=7;
    // Before version 4, asking about a topic can create it.
    3 Metadata(MetadataRequest => MetadataResponse) 0..=13, flexible 9, usable |_| 4..=13;
    8 OffsetCommit(OffsetCommitRequest => OffsetCommitResponse) 2..=10, flexible 8, usable offset_commit_versions;
    9 OffsetFetch(OffsetFetchRequest => OffsetFetchResponse) 1..=10, flexible 6, usable offset_fetch_versions;
    10 FindCoordinator(FindCoordinatorRequest => FindCoordinatorResponse) 0..=3, flexible 3;
    // Before version 5 it has no instance id, and a static member would join as a dynamic one.
    11 JoinGroup(JoinGroupRequest => JoinGroupResponse) 0..=9, flexible 6, usable |r: &Self| if r.group_instance_id.is_some() { 5..=9 } else { 0..=9 };
    12 Heartbeat(HeartbeatRequest => HeartbeatResponse) 0..=4, flexible 4;
    13 LeaveGroup(LeaveGroupRequest => LeaveGroupResponse) 0..=5, flexible 4;
    14 SyncGroup(SyncGroupRequest => SyncGroupResponse) 0..=5, flexible 4;
    15 DescribeGroups(DescribeGroupsRequest => DescribeGroupsResponse) 0..=5, flexible 5;
    16 ListGroups(ListGroupsRequest => ListGroupsResponse) 0..=5, flexible 3;
    // After version 0, the mechanism's messages would travel without a header. No version is flexible.
    17 SaslHandshake(SaslHandshakeRequest => SaslHandshakeResponse) 0..=1, flexible 2, usable |_| 1..=1;
    18 ApiVersions(ApiVersionsRequest => ApiVersionsResponse) 0..=5, flexible 3;
    // Version 4 lets the broker choose the partition count and the replication factor.
    19 CreateTopics(CreateTopicsRequest => CreateTopicsResponse) 2..=7, flexible 5, usable |_| 4..=7;
    20 DeleteTopics(DeleteTopicsRequest => DeleteTopicsResponse) 1..=5, flexible 4;
    21 DeleteRecords(DeleteRecordsRequest => DeleteRecordsResponse) 0..=2, flexible 2;
    22 InitProducerId(InitProducerIdRequest => InitProducerIdResponse) 0..=4, flexible 2, usable init_versions;
    // Later versions are for brokers.
    24 AddPartitionsToTxn(AddPartitionsToTxnRequest => AddPartitionsToTxnResponse) 0..=3, flexible 3;
    25 AddOffsetsToTxn(AddOffsetsToTxnRequest => AddOffsetsToTxnResponse) 0..=4, flexible 3;
    // The version of these two tells the broker which transaction protocol is meant.
    26 EndTxn(EndTxnRequest => EndTxnResponse) 0..=5, flexible 3, usable |r: &Self| if r.v2 { 5..=5 } else { 0..=4 };
    28 TxnOffsetCommit(TxnOffsetCommitRequest => TxnOffsetCommitResponse) 0..=6, flexible 3, usable txn_offset_commit_versions;
    29 DescribeAcls(DescribeAclsRequest => DescribeAclsResponse) 1..=3, flexible 2;
    30 CreateAcls(CreateAclsRequest => CreateAclsResponse) 1..=3, flexible 2;
    31 DeleteAcls(DeleteAclsRequest => DeleteAclsResponse) 1..=3, flexible 2;
    32 DescribeConfigs(DescribeConfigsRequest => DescribeConfigsResponse) 1..=4, flexible 4;
    36 SaslAuthenticate(SaslAuthenticateRequest => SaslAuthenticateResponse) 0..=2, flexible 2;
    37 CreatePartitions(CreatePartitionsRequest => CreatePartitionsResponse) 0..=3, flexible 2;
    42 DeleteGroups(DeleteGroupsRequest => DeleteGroupsResponse) 0..=2, flexible 2;
    // Version 0 has only the preferred election.
    43 ElectLeaders(ElectLeadersRequest => ElectLeadersResponse) 0..=2, flexible 2, usable |_| 1..=2;
    // AlterConfigs (33) is left out: it erases every setting that it does not name, secrets included.
    44 IncrementalAlterConfigs(IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse) 0..=1, flexible 1;
    45 AlterPartitionReassignments(AlterReassignmentsRequest => AlterReassignmentsResponse) 0..=0, flexible 0;
    46 ListPartitionReassignments(ListReassignmentsRequest => ListReassignmentsResponse) 0..=0, flexible 0;
    47 OffsetDelete(OffsetDeleteRequest => OffsetDeleteResponse) 0..=0, flexible 1;
    55 DescribeQuorum(DescribeQuorumRequest => DescribeQuorumResponse) 0..=1, flexible 0;
    // Version 0 was a preview.
    68 ConsumerGroupHeartbeat(ConsumerHeartbeatRequest => ConsumerHeartbeatResponse) 0..=1, flexible 0, usable |_| 1..=1;
    69 ConsumerGroupDescribe(ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse) 0..=1, flexible 0;
}

/// From version 12 a write adds its partition to the transaction, which only version 2 of that protocol
/// may. Version 13 names topics by id.
fn produce_versions(request: &ProduceRequest) -> RangeInclusive<i16> {
    let newest = if all_known(request.topics.iter().map(|topic| topic.topic_id)) { 13 } else { 12 };
    match (&request.transactional_id, request.v2) {
        (None, _) => 3..=newest,
        (Some(_), false) => 3..=11,
        (Some(_), true) => 12..=newest,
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

/// Before version 3 it names no member, and so fences no zombie. From version 5 it belongs to version 2
/// of the transaction protocol. Version 6 names topics by id.
fn txn_offset_commit_versions(request: &TxnOffsetCommitRequest) -> RangeInclusive<i16> {
    match request.v2 {
        false => 3..=4,
        true if all_known(request.topics.iter().map(|topic| topic.topic_id)) => 5..=6,
        true => 5..=5,
    }
}

fn all_known(mut topic_ids: impl Iterator<Item = Uuid>) -> bool {
    topic_ids.all(|id| id != Uuid::NONE)
}

/// Before version 3 it cannot name the epoch that it follows, so a zombie would fence its successor.
fn init_versions(request: &InitProducerIdRequest) -> RangeInclusive<i16> {
    if request.transactional_id.is_some() { 3..=4 } else { ApiKey::InitProducerId.versions() }
}

/// From version 13 a fetch names topics by id, and a broker can offer that while it gives no ids.
fn fetch_versions(request: &FetchRequest) -> RangeInclusive<i16> {
    let lacks_ids = !all_known(request.topics.iter().map(|topic| topic.topic_id));
    if request.by_name || lacks_ids { 4..=12 } else { ApiKey::Fetch.versions() }
}

impl ApiKey {
    /// An ApiVersions response must be readable before versions are known, so its header never has tags.
    pub(crate) fn response_header_has_tags(self, version: i16) -> bool {
        self != Self::ApiVersions && self.is_flexible(version)
    }
}

super::schema::schema! {
    /// Always in the old encoding. In a flexible version, tags follow it.
    struct RequestHeader {
        api_key: i16,
        api_version: i16,
        correlation_id: i32,
        client_id: Option<String>,
    }
}

/// A request with its header, but without the size that goes before it.
pub(crate) fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> Result<Vec<Bytes>, Malformed> {
    let mut out = Writer::new(version, false);
    let client_id = Some(client_id.to_owned());
    RequestHeader { api_key: R::API as i16, api_version: version, correlation_id, client_id }.write(&mut out);
    out.flexible = R::API.is_flexible(version);
    out.write_no_tags();
    request.write(&mut out);
    out.into_segments()
}

/// Reads a response from just after its correlation id.
pub(crate) fn decode_response<R: Request>(bytes: Bytes, version: i16) -> Result<R::Response, Malformed> {
    // A broker that finds ApiVersions too new answers in version 0.
    let refused = R::API == ApiKey::ApiVersions
        && bytes.starts_with(&ErrorCode::UNSUPPORTED_VERSION.get().to_be_bytes());
    let version = if refused { 0 } else { version };
    let mut input = Reader::new(bytes, version, R::API.is_flexible(version));
    if R::API.response_header_has_tags(version) {
        input.skip_tags()?;
    }
    input.read()
}
