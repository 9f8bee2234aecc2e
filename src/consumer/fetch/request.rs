//! Builds and sends one Fetch request.

use std::time::Duration;

use tokio::time::Instant;

use super::plan::{FetchFrom, PartitionRequest};
use super::session::{FetchSession, SessionPartition};
use super::validation::{FailedValidations, validate_positions};
use crate::client::{Broker, Cluster, PROMPT_RESPONSE, Pool};
use crate::wire::messages::{FetchPartition, FetchRequest, FetchResponse};
use crate::{Error, ErrorCode, Isolation, Result, wire};

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

pub(super) struct FetchLimits {
    pub(super) max_wait: Duration,
    pub(super) min_bytes: usize,
    pub(super) max_bytes: usize,
    pub(super) partition_bytes: usize,
}

pub(super) struct Fetched {
    pub(super) response: FetchResponse,
    pub(super) failed_validations: FailedValidations,
    pub(super) size: usize,
    pub(super) elapsed: Duration,
    /// The broker may have spent this much of `elapsed` in waiting for records.
    pub(super) max_wait: Duration,
    /// As measured when the connection was opened.
    pub(super) round_trip: Duration,
}

pub(super) fn build(
    session: &mut FetchSession,
    partitions: &[PartitionRequest<FetchFrom>],
    limits: &FetchLimits,
    isolation: Isolation,
    rack: Option<&str>,
) -> FetchRequest {
    let partitions = partitions.iter().map(|PartitionRequest { name, target, .. }| SessionPartition {
        name: name.clone(),
        topic_id: target.topic_id.uuid,
        fetch: FetchPartition {
            partition: name.partition(),
            current_leader_epoch: target.leader_epoch,
            fetch_offset: target.position.offset,
            last_fetched_epoch: target.position.epoch,
            partition_max_bytes: limits.partition_bytes as i32,
            ..Default::default()
        },
        last_served: target.last_served,
    });
    FetchRequest {
        max_wait_ms: wire::millis(limits.max_wait),
        min_bytes: limits.min_bytes as i32,
        max_bytes: limits.max_bytes as i32,
        isolation_level: isolation.level(),
        rack_id: rack.unwrap_or_default().to_owned(),
        ..session.request(partitions.collect())
    }
}

pub(super) async fn send(
    cluster: &Cluster,
    connections: &Pool,
    broker: &Broker,
    request: &FetchRequest,
    partitions: &[PartitionRequest<FetchFrom>],
    max_wait: Duration,
) -> Result<Fetched> {
    let connection = connections.get(cluster, &broker.address).await?;
    let version = connection.version_for(request)?;
    // A fetch by name could read a topic that has taken the name. That needs a check only after a pause in
    // fetching, because deleting a topic makes one of two fetches in a row fail.
    let is_by_id = version >= FIRST_VERSION_WITH_TOPIC_IDS;
    let is_safe = is_by_id || !partitions.iter().any(|partition| partition.target.is_after_pause);
    let by_topic = partitions.chunk_by(|one, next| one.name.has_topic_of(&next.name));
    let topics = Vec::from_iter(by_topic.map(|same| (same[0].name.topic(), same[0].target.topic_id)));
    if !cluster.outdated_topics(&connection, is_safe, topics.iter().copied()).await?.is_empty() {
        return Err(Error::broker(ErrorCode::UNKNOWN_TOPIC_ID, None));
    }
    let sent = Instant::now();
    let (response, size) = connection.send_sized(request, cluster.request_timeout + max_wait).await?;
    // A request that was held up on its way can have read the new topic at the offsets of the old one.
    let was_held_up = !is_by_id && sent.elapsed() > max_wait + PROMPT_RESPONSE;
    if was_held_up && !cluster.outdated_topics(&connection, false, topics).await?.is_empty() {
        return Err(Error::broker(ErrorCode::UNKNOWN_TOPIC_ID, None));
    }
    let failed_validations = validate_positions(cluster, &connection, version, partitions).await?;
    Ok(Fetched {
        response,
        failed_validations,
        size,
        elapsed: sent.elapsed(),
        max_wait,
        round_trip: connection.round_trip,
    })
}
