//! ConsumerGroupHeartbeat. The rules are in [`ConsumerGroup`](crate::testing::consumer_group::ConsumerGroup).

use std::collections::BTreeMap;

use rand::RngExt;
use tokio::time::Instant;

use super::Call;
use crate::ErrorCode;
use crate::testing::consumer_group::{Heartbeat, TopicShape, validate_heartbeat};
use crate::testing::refusal::Refusal;
use crate::testing::storage::Topic;
use crate::wire::messages::*;

pub(super) fn heartbeat(call: &Call<'_>, request: ConsumerHeartbeatRequest) -> ConsumerHeartbeatResponse {
    let outcome = answer(call, &request);
    call.shared.groups_changed.notify_one();
    outcome.unwrap_or_else(|refusal| ConsumerHeartbeatResponse {
        error_code: refusal.code,
        error_message: refusal.message,
        ..Default::default()
    })
}

fn answer(call: &Call<'_>, request: &ConsumerHeartbeatRequest) -> Result<ConsumerHeartbeatResponse, Refusal> {
    call.check_fault()?;
    validate_heartbeat(request, call.version())?;
    let state = &mut *call.shared.state.lock();
    call.coordinated(state, &request.group_id)?;
    let member_id = match request.member_id.as_str() {
        "" => &format!("{:032x}", state.rng.random::<u128>()),
        id => id,
    };
    let find_topic = &|name: &str| shape_of(&state.topics, name);
    let (now, timing) = (Instant::now(), call.shared.consumer_group_timing);
    let hosted = state.groups.get_mut(&request.group_id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
    if request.member_epoch == JOIN_EPOCH {
        hosted.upgrade(now, find_topic)?;
    }
    let client_id = call.header.client_id.as_deref().unwrap_or_default();
    let heartbeat = Heartbeat { request, member_id, client_id, timing, find_topic };
    let outcome = hosted.drive_consumer_group(now, |group| group.heartbeat(now, &heartbeat));
    Ok(outcome.ok_or(ErrorCode::GROUP_ID_NOT_FOUND)??)
}

pub(super) fn shape_of(topics: &BTreeMap<String, Topic>, name: &str) -> Option<TopicShape> {
    topics.get(name).map(|topic| TopicShape { id: topic.id, partitions: topic.partitions.len() as u32 })
}
