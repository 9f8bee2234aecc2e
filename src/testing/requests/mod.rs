//! Turns each request into its response. The files follow the families of requests.

mod acls;
mod admin;
mod cluster;
mod configs;
mod consumer_group;
mod fetch;
mod group;
mod group_admin;
mod leadership;
mod list_offsets;
mod offsets;
mod produce;
mod read;
mod transaction;

use bytes::Bytes;
use tokio::time::Instant;

use super::ApiKey;
use super::coordinator::HostedGroup;
use super::fault::Effect;
use super::state::{Shared, State};
use crate::ErrorCode;
use crate::wire::messages::ApiVersionsResponse;
use crate::wire::{self, Malformed, Reader, RequestHeader, Wire, Writer};

/// Why a broker closes a connection instead of answering.
#[derive(Debug, thiserror::Error)]
pub(super) enum Hangup {
    #[error("a message is malformed: {0}")]
    Malformed(#[from] Malformed),
    #[error("the request is too large")]
    TooLarge,
    #[error("version {version} of API {key} is not offered")]
    Unsupported { key: i16, version: i16 },
    #[error("a write without acks failed: {0}")]
    UnackedWrite(ErrorCode),
    #[error("a fault was injected")]
    Fault,
    #[error("the broker is stopped")]
    Stopped,
}

/// All about a request but its body.
pub(super) struct Call<'a> {
    pub(super) shared: &'a Shared,
    pub(super) broker: i32,
    pub(super) api: ApiKey,
    pub(super) header: RequestHeader,
    pub(super) effect: Option<Effect>,
}

impl Call<'_> {
    fn version(&self) -> i16 {
        self.header.api_version
    }

    /// The error that a fault wants. Each handler asks first, wherever its API carries errors.
    fn check_fault(&self) -> Result<(), ErrorCode> {
        match self.effect {
            Some(Effect::Error(code) | Effect::ThrottledError(code, _)) if code.is_error() => Err(code),
            _ => Ok(()),
        }
    }

    fn throttle_millis(&self) -> i32 {
        match self.effect {
            Some(Effect::Throttle(time) | Effect::ThrottledError(_, time)) => wire::millis(time),
            _ => 0,
        }
    }

    /// The group, if this broker may serve the request for it.
    fn coordinated<'s>(&self, state: &'s mut State, name: &str) -> Result<&'s mut HostedGroup, ErrorCode> {
        self.check_fault()?;
        // Kafka lets old clients keep offsets under the empty name.
        if name.is_empty()
            && !matches!(self.api, ApiKey::OffsetCommit | ApiKey::OffsetFetch | ApiKey::DescribeGroups)
        {
            return Err(ErrorCode::INVALID_GROUP_ID);
        }
        let retention = state.policies.offsets_retention;
        let group = state.group(name);
        if group.coordinator() != Some(self.broker) {
            return Err(ErrorCode::NOT_COORDINATOR);
        }
        group.expire_offsets(Instant::now(), retention);
        Ok(group)
    }

    fn encode(&self, response: &impl Wire, version: i16) -> Result<Vec<Bytes>, Malformed> {
        let mut out = Writer::new(version, self.api.is_flexible(version));
        self.header.correlation_id.write(&mut out);
        if self.api.response_header_has_tags(version) {
            out.write_no_tags();
        }
        response.write(&mut out);
        out.into_segments()
    }

    /// A client learns the versions from this response, so a refusal is in the one that all can read.
    fn encode_api_versions(&self, response: &ApiVersionsResponse) -> Result<Vec<Bytes>, Malformed> {
        let is_refused = response.error_code == ErrorCode::UNSUPPORTED_VERSION;
        self.encode(response, if is_refused { 0 } else { self.version() })
    }
}

/// Handles the request in `input`, which has been read up to its header's tags. Returns the frame
/// of its response, if it gets one.
pub(super) async fn dispatch(call: &Call<'_>, mut input: Reader) -> Result<Option<Vec<Bytes>>, Hangup> {
    let version = call.version();
    if !call.shared.versions(call.api).contains(&version) {
        return match call.api {
            ApiKey::ApiVersions => Ok(Some(call.encode_api_versions(&cluster::refuse_api_versions(call))?)),
            api => Err(Hangup::Unsupported { key: api as i16, version }),
        };
    }
    input.version = version;
    input.flexible = call.api.is_flexible(version);
    input.skip_tags()?;

    macro_rules! encode {
        ($response:expr) => {{
            let mut response = $response;
            response.throttle_time_ms = call.throttle_millis();
            call.encode(&response, version)
        }};
    }
    let frame = match call.api {
        ApiKey::ApiVersions => call.encode_api_versions(&cluster::api_versions(call, input.read()?)),
        // What a listener without SASL says.
        ApiKey::SaslHandshake => {
            encode!(wire::messages::SaslHandshakeResponse {
                error_code: ErrorCode::ILLEGAL_SASL_STATE,
                ..Default::default()
            })
        }
        ApiKey::SaslAuthenticate => {
            encode!(wire::messages::SaslAuthenticateResponse {
                error_code: ErrorCode::ILLEGAL_SASL_STATE,
                ..Default::default()
            })
        }
        ApiKey::Metadata => encode!(cluster::metadata(call, input.read()?)),
        ApiKey::FindCoordinator => encode!(cluster::find_coordinator(call, input.read()?)),
        ApiKey::CreateTopics => encode!(admin::create_topics(call, input.read()?)),
        ApiKey::DeleteTopics => encode!(admin::delete_topics(call, input.read()?)),
        ApiKey::CreatePartitions => encode!(admin::create_partitions(call, input.read()?)),
        ApiKey::DeleteRecords => encode!(admin::delete_records(call, input.read()?)),
        ApiKey::DescribeConfigs => encode!(configs::describe(call, input.read()?)),
        ApiKey::IncrementalAlterConfigs => encode!(configs::alter(call, input.read()?)),
        ApiKey::DescribeQuorum => encode!(leadership::describe_quorum(call, input.read()?)),
        ApiKey::ElectLeaders => encode!(leadership::elect(call, input.read()?)),
        ApiKey::AlterPartitionReassignments => encode!(leadership::reassign(call, input.read()?)),
        ApiKey::ListPartitionReassignments => encode!(leadership::list_reassignments(call, input.read()?)),
        ApiKey::CreateAcls => encode!(acls::create(call, input.read()?)),
        ApiKey::DescribeAcls => encode!(acls::describe(call, input.read()?)),
        ApiKey::DeleteAcls => encode!(acls::delete(call, input.read()?)),
        ApiKey::ListGroups => encode!(group_admin::list(call, input.read()?)),
        ApiKey::ConsumerGroupDescribe => encode!(group_admin::describe(call, input.read()?)),
        ApiKey::DeleteGroups => encode!(group_admin::delete(call, input.read()?)),
        ApiKey::OffsetDelete => encode!(group_admin::delete_offsets(call, input.read()?)),
        ApiKey::InitProducerId => encode!(produce::init_producer_id(call, input.read()?)),
        ApiKey::Produce => match produce::produce(call, input.read()?)? {
            Some(response) => encode!(response),
            None => return Ok(None),
        },
        ApiKey::Fetch => encode!(fetch::fetch(call, input.read()?).await),
        ApiKey::ListOffsets => encode!(list_offsets::list_offsets(call, input.read()?)),
        ApiKey::JoinGroup => encode!(group::join(call, input.read()?).await),
        ApiKey::SyncGroup => encode!(group::sync(call, input.read()?).await),
        ApiKey::Heartbeat => encode!(group::heartbeat(call, input.read()?)),
        ApiKey::LeaveGroup => encode!(group::leave(call, input.read()?)),
        ApiKey::DescribeGroups => encode!(group::describe(call, input.read()?)),
        ApiKey::ConsumerGroupHeartbeat => encode!(consumer_group::heartbeat(call, input.read()?)),
        ApiKey::OffsetCommit => encode!(offsets::commit(call, input.read()?)),
        ApiKey::OffsetFetch => encode!(offsets::fetch(call, input.read()?)),
        ApiKey::AddPartitionsToTxn => encode!(transaction::add_partitions(call, input.read()?)),
        ApiKey::AddOffsetsToTxn => encode!(transaction::add_offsets(call, input.read()?)),
        ApiKey::TxnOffsetCommit => encode!(transaction::commit_offsets(call, input.read()?)),
        ApiKey::EndTxn => encode!(transaction::end(call, input.read()?)),
    };
    Ok(Some(frame?))
}
