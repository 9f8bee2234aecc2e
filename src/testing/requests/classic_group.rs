//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup and DescribeGroups. The rules are in [`ClassicGroup`],
//! and for the classic members of a KIP-848 group in [`ConsumerGroup`].

use rand::RngExt;
use tokio::time::Instant;

use super::RequestContext;
use super::consumer_group::topic_metadata;
use crate::ErrorCode;
use crate::testing::api_error::code_of;
use crate::testing::groups::classic::{ClassicGroup, Join, MemberIdentity, Reply, RequestId};
use crate::testing::groups::consumer::{ConsumerGroup, FindTopic};
use crate::wire::messages::*;

/// The bits of READ, DELETE and DESCRIBE. Without ACLs, a client may do them all.
const GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8;

pub(super) async fn join_group(context: &RequestContext<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let prefix =
        request.group_instance_id.as_ref().or(context.header.client_id.as_ref()).map_or("", |name| name);
    let new_member_id = format!("{prefix:.255}-{:032x}", context.shared.state.lock().rng.random::<u128>());
    let client_id = context.header.client_id.as_deref().unwrap_or_default();
    let join = Join {
        request: &request,
        version: context.version(),
        client_id,
        request_id: 0,
        new_member_id: &new_member_id,
    };
    let reply = submit_and_wait(
        context,
        &request.group_id,
        |group, request_id| group.join(Instant::now(), &Join { request_id, ..join }),
        |group, find_topic| group.classic_join(Instant::now(), &join, find_topic).map(Reply::Joined),
    );
    let mut response = match reply.await {
        Reply::Joined(response) => response,
        other => JoinGroupResponse {
            error_code: error_code_of(other),
            member_id: request.member_id,
            ..Default::default()
        },
    };
    // The name can be null only from version 7.
    if context.version() < 7 {
        response.protocol_name.get_or_insert_default();
    }
    response
}

pub(super) async fn sync_group(context: &RequestContext<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    // From version 5 the request must name the protocol type and the protocol (KIP-559).
    if context.version() >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return SyncGroupResponse {
            error_code: ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
            ..Default::default()
        };
    }
    let reply = submit_and_wait(
        context,
        &request.group_id,
        |group, request_id| group.sync(Instant::now(), request_id, &request),
        |group, _| group.classic_sync(Instant::now(), &request).map(Reply::Synced),
    );
    match reply.await {
        Reply::Synced(response) => response,
        other => SyncGroupResponse { error_code: error_code_of(other), ..Default::default() },
    }
}

pub(super) fn heartbeat(context: &RequestContext<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let identity = MemberIdentity::new(&request.member_id, &request.group_instance_id);
    let (now, generation) = (Instant::now(), request.generation_id);
    let outcome =
        context.coordinated_group(&mut context.shared.state.lock(), &request.group_id).and_then(|group| {
            let outcome =
                group.with_consumer_group(now, |group| group.classic_heartbeat(now, identity, generation));
            outcome.unwrap_or_else(|| {
                group.with_classic_group(|group| group.heartbeat(now, identity, generation))
            })
        });
    // REBALANCE_IN_PROGRESS can start a join deadline. Any other response only postpones a deadline.
    if outcome == Err(ErrorCode::REBALANCE_IN_PROGRESS) {
        context.shared.deadlines_changed.notify_one();
    }
    HeartbeatResponse { error_code: code_of(outcome), ..Default::default() }
}

pub(super) fn leave_group(context: &RequestContext<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let mut state = context.shared.state.lock();
    let group = match context.coordinated_group(&mut state, &request.group_id) {
        Ok(group) => group,
        Err(error_code) => return LeaveGroupResponse { error_code, ..Default::default() },
    };
    let now = Instant::now();
    let mut remove = |identity: MemberIdentity<'_>| {
        let outcome = group.with_consumer_group(now, |group| group.classic_leave(identity));
        code_of(outcome.unwrap_or_else(|| group.with_classic_group(|group| group.leave(now, identity))))
    };
    let mut response = LeaveGroupResponse::default();
    // From version 3 the request has a list of members instead of one member id.
    if context.version() < 3 {
        response.error_code = remove(MemberIdentity::new(&request.member_id, &None));
    }
    for LeavingMember { member_id, group_instance_id, .. } in request.members {
        let error_code = remove(MemberIdentity::new(&member_id, &group_instance_id));
        response.members.push(LeftMember { member_id, group_instance_id, error_code });
    }
    context.shared.deadlines_changed.notify_one();
    response
}

/// Before version 6, Kafka describes an unknown or non-classic group as `Dead`, with no error code.
pub(super) fn describe_groups(
    context: &RequestContext<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let mut state = context.shared.state.lock();
    let dead = || DescribedGroup { group_state: "Dead".to_owned(), ..Default::default() };
    let describe = |group_id: String| match context.coordinated_group(&mut state, &group_id) {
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
async fn submit_and_wait(
    context: &RequestContext<'_>,
    name: &str,
    to_classic_group: impl FnOnce(&mut ClassicGroup, RequestId),
    to_consumer_group: impl FnOnce(&mut ConsumerGroup, FindTopic<'_>) -> Result<Reply, ErrorCode>,
) -> Reply {
    let pending_reply = {
        let state = &mut *context.shared.state.lock();
        // The timer task needs the lock, so it sees the group only after this request has changed it.
        context.shared.deadlines_changed.notify_one();
        if let Err(code) = context.coordinated_group(state, name) {
            return Reply::Error(code);
        }
        let Some(group) = state.groups.get_mut(name) else {
            return Reply::Error(ErrorCode::NOT_COORDINATOR);
        };
        let input = |group: &mut _| to_consumer_group(group, &|name| topic_metadata(&state.topics, name));
        if !group.is_empty()
            && let Some(reply) = group.with_consumer_group(Instant::now(), input)
        {
            return reply.unwrap_or_else(Reply::Error);
        }
        group.submit(to_classic_group)
    };
    pending_reply.await.unwrap_or(Reply::Error(ErrorCode::NOT_COORDINATOR))
}

fn error_code_of(reply: Reply) -> ErrorCode {
    if let Reply::Error(code) = reply { code } else { ErrorCode::UNKNOWN_SERVER_ERROR }
}
