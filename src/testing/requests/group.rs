//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup and DescribeGroups. The rules are in [`ClassicGroup`].

use rand::RngExt;
use tokio::time::Instant;

use super::Call;
use crate::ErrorCode;
use crate::testing::ApiKey;
use crate::testing::group::{ClassicGroup, Identity, Join, Reply, Ticket};
use crate::testing::refusal::code_of;
use crate::wire::messages::*;

/// The bits of READ, DELETE and DESCRIBE. Without ACLs, a client may do them all.
const GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8;

pub(super) async fn join(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let prefix =
        request.group_instance_id.as_ref().or(call.header.client_id.as_ref()).map_or("", |name| name);
    let fresh_id = format!("{prefix:.255}-{:032x}", call.shared.state.lock().rng.random::<u128>());
    let reply = park(call, &request.group_id, |group, ticket| {
        let client_id = call.header.client_id.as_deref().unwrap_or_default();
        let join =
            Join { request: &request, version: call.version(), client_id, ticket, fresh_id: &fresh_id };
        group.join(Instant::now(), &join);
    });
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
    match park(call, &request.group_id, |group, ticket| group.sync(Instant::now(), ticket, &request)).await {
        Reply::Synced(response) => response,
        other => SyncGroupResponse { error_code: refusal(other), ..Default::default() },
    }
}

/// A heartbeat only puts a deadline off, so the timer need not hear of it.
pub(super) fn heartbeat(call: &Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let who = Identity::new(&request.member_id, &request.group_instance_id);
    let outcome = call
        .coordinated(&mut call.shared.state.lock(), &request.group_id)
        .and_then(|group| group.drive(|group| group.heartbeat(Instant::now(), who, request.generation_id)));
    HeartbeatResponse { error_code: code_of(outcome), ..Default::default() }
}

pub(super) fn leave(call: &Call<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let mut state = call.shared.state.lock();
    let group = match call.coordinated(&mut state, &request.group_id) {
        Ok(group) => group,
        Err(error_code) => return LeaveGroupResponse { error_code, ..Default::default() },
    };
    let mut remove = |who: Identity<'_>| code_of(group.drive(|group| group.leave(Instant::now(), who)));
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

/// Hands a request to its group, and waits for the reply.
async fn park(call: &Call<'_>, group: &str, input: impl FnOnce(&mut ClassicGroup, Ticket)) -> Reply {
    let parked = call.coordinated(&mut call.shared.state.lock(), group).and_then(|group| {
        if call.api == ApiKey::JoinGroup && group.consumer_group().is_some_and(|group| !group.is_empty()) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        Ok(group.park(input))
    });
    call.shared.groups_changed.notify_one();
    match parked {
        Ok(reply) => reply.await.unwrap_or(Reply::Refused(ErrorCode::NOT_COORDINATOR)),
        Err(code) => Reply::Refused(code),
    }
}

fn refusal(reply: Reply) -> ErrorCode {
    if let Reply::Refused(code) = reply { code } else { ErrorCode::UNKNOWN_SERVER_ERROR }
}
