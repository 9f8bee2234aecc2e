//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup and DescribeGroups. The rules are in [`ClassicGroup`],
//! and for the classic members of a KIP-848 group in [`ConsumerGroup`].

use rand::RngExt;
use tokio::time::Instant;

use super::Call;
use super::consumer_group::shape_of;
use crate::ErrorCode;
use crate::testing::consumer_group::{ConsumerGroup, FindTopic};
use crate::testing::group::{ClassicGroup, Identity, Join, Reply, Ticket};
use crate::testing::refusal::code_of;
use crate::wire::messages::*;

/// The bits of READ, DELETE and DESCRIBE. Without ACLs, a client may do them all.
const GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8;

pub(super) async fn join(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let prefix =
        request.group_instance_id.as_ref().or(call.header.client_id.as_ref()).map_or("", |name| name);
    let fresh_id = format!("{prefix:.255}-{:032x}", call.shared.state.lock().rng.random::<u128>());
    let client_id = call.header.client_id.as_deref().unwrap_or_default();
    let join = Join { request: &request, version: call.version(), client_id, ticket: 0, fresh_id: &fresh_id };
    let reply = park(
        call,
        &request.group_id,
        |group, ticket| group.join(Instant::now(), &Join { ticket, ..join }),
        |group, find_topic| group.classic_join(Instant::now(), &join, find_topic).map(Reply::Joined),
    );
    let mut response = match reply.await {
        Reply::Joined(response) => response,
        other => JoinGroupResponse {
            error_code: refusal(other),
            member_id: request.member_id,
            ..Default::default()
        },
    };
    // The name can be null only from version 7.
    if call.version() < 7 {
        response.protocol_name.get_or_insert_default();
    }
    response
}

pub(super) async fn sync(call: &Call<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    // From version 5 a member must say what it thinks was chosen (KIP-559).
    if call.version() >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return SyncGroupResponse {
            error_code: ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
            ..Default::default()
        };
    }
    let reply = park(
        call,
        &request.group_id,
        |group, ticket| group.sync(Instant::now(), ticket, &request),
        |group, _| group.classic_sync(Instant::now(), &request).map(Reply::Synced),
    );
    match reply.await {
        Reply::Synced(response) => response,
        other => SyncGroupResponse { error_code: refusal(other), ..Default::default() },
    }
}

pub(super) fn heartbeat(call: &Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let who = Identity::new(&request.member_id, &request.group_instance_id);
    let (now, generation) = (Instant::now(), request.generation_id);
    let outcome = call.coordinated(&mut call.shared.state.lock(), &request.group_id).and_then(|group| {
        let outcome = group.drive_consumer_group(now, |group| group.classic_heartbeat(now, who, generation));
        outcome.unwrap_or_else(|| group.drive(|group| group.heartbeat(now, who, generation)))
    });
    // A call to join again can start a timer. Any other answer only puts a deadline off.
    if outcome == Err(ErrorCode::REBALANCE_IN_PROGRESS) {
        call.shared.groups_changed.notify_one();
    }
    HeartbeatResponse { error_code: code_of(outcome), ..Default::default() }
}

pub(super) fn leave(call: &Call<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let mut state = call.shared.state.lock();
    let group = match call.coordinated(&mut state, &request.group_id) {
        Ok(group) => group,
        Err(error_code) => return LeaveGroupResponse { error_code, ..Default::default() },
    };
    let now = Instant::now();
    let mut remove = |who: Identity<'_>| {
        let outcome = group.drive_consumer_group(now, |group| group.classic_leave(who));
        code_of(outcome.unwrap_or_else(|| group.drive(|group| group.leave(now, who))))
    };
    let mut response = LeaveGroupResponse::default();
    // Version 3 put a list in place of the one member.
    if call.version() < 3 {
        response.error_code = remove(Identity::new(&request.member_id, &None));
    }
    for LeavingMember { member_id, group_instance_id, .. } in request.members {
        let error_code = remove(Identity::new(&member_id, &group_instance_id));
        response.members.push(LeftMember { member_id, group_instance_id, error_code });
    }
    call.shared.groups_changed.notify_one();
    response
}

/// Before version 6, Kafka calls a group that is unknown or not classic dead, with no error.
pub(super) fn describe(call: &Call<'_>, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let mut state = call.shared.state.lock();
    let dead = || DescribedGroup { group_state: "Dead".to_owned(), ..Default::default() };
    let describe = |group_id: String| match call.coordinated(&mut state, &group_id) {
        Ok(group) => DescribedGroup {
            group_id,
            authorized_operations: if request.include_authorized_operations {
                GROUP_OPERATIONS
            } else {
                i32::MIN
            },
            ..group.classic_group().map_or_else(dead, ClassicGroup::describe)
        },
        Err(error_code) => DescribedGroup { group_id, error_code, ..Default::default() },
    };
    DescribeGroupsResponse {
        groups: request.groups.into_iter().map(describe).collect(),
        ..Default::default()
    }
}

/// Hands a request to its group, and waits for the reply. A KIP-848 group that has members replies at once.
async fn park(
    call: &Call<'_>,
    name: &str,
    to_classic_group: impl FnOnce(&mut ClassicGroup, Ticket),
    to_consumer_group: impl FnOnce(&mut ConsumerGroup, FindTopic<'_>) -> Result<Reply, ErrorCode>,
) -> Reply {
    let parked = {
        let state = &mut *call.shared.state.lock();
        // The timer needs the lock, so it sees the group only after this request.
        call.shared.groups_changed.notify_one();
        if let Err(code) = call.coordinated(state, name) {
            return Reply::Refused(code);
        }
        let Some(group) = state.groups.get_mut(name) else {
            return Reply::Refused(ErrorCode::NOT_COORDINATOR);
        };
        let input = |group: &mut _| to_consumer_group(group, &|name| shape_of(&state.topics, name));
        if !group.is_empty()
            && let Some(reply) = group.drive_consumer_group(Instant::now(), input)
        {
            return reply.unwrap_or_else(Reply::Refused);
        }
        group.park(to_classic_group)
    };
    parked.await.unwrap_or(Reply::Refused(ErrorCode::NOT_COORDINATOR))
}

fn refusal(reply: Reply) -> ErrorCode {
    if let Reply::Refused(code) = reply { code } else { ErrorCode::UNKNOWN_SERVER_ERROR }
}
