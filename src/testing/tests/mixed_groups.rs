use super::consumer_groups::{describe, join};
use super::expiry::commit;
use super::groups::{GROUP, join_request};
use super::*;

/// One broker, and a topic of two partitions.
async fn start() -> Result<(TestCluster, Connection)> {
    let cluster =
        TestCluster::builder().brokers(1).in_memory(1).consumer_group_timing(SECOND, TIMEOUT).await?;
    let connection = connect(&cluster, 1).await?;
    create(&connection, 2, 1, &[]).await;
    Ok((cluster, connection))
}

fn of_topic(partitions: &[u32]) -> Vec<MemberTopic> {
    vec![MemberTopic { topic: TOPIC.to_owned(), partitions: partitions.to_vec() }]
}

fn owning(request: &JoinGroupRequest, owned: &[u32]) -> JoinGroupRequest {
    let topics = vec![TOPIC.to_owned()];
    let owned_partitions = of_topic(owned);
    let subscription = MemberSubscription { topics, owned_partitions, ..Default::default() };
    let mut request = request.clone();
    request.protocols[0].metadata = encode_member_data(&subscription).unwrap();
    request
}

pub(super) fn sync_request(joined: &JoinGroupResponse) -> SyncGroupRequest {
    SyncGroupRequest {
        group_id: GROUP.to_owned(),
        generation_id: joined.generation_id,
        member_id: joined.member_id.clone(),
        protocol_type: joined.protocol_type.clone(),
        protocol_name: joined.protocol_name.clone(),
        ..Default::default()
    }
}

/// Joins and syncs. Returns the generation and the partitions.
async fn rebalance(connection: &Connection, request: &JoinGroupRequest, owned: &[u32]) -> (i32, Vec<u32>) {
    let joined = send_request(connection, owning(request, owned)).await;
    assert_eq!((joined.error_code, &*joined.leader, joined.members.len()), (ErrorCode::NONE, "", 0));
    let synced = send_request(connection, sync_request(&joined)).await;
    let assignment: MemberAssignment = decode_member_data(synced.assignment).unwrap();
    (joined.generation_id, assignment.assigned_partitions.into_iter().flat_map(|it| it.partitions).collect())
}

async fn heartbeat(connection: &Connection, request: &JoinGroupRequest, generation_id: i32) -> ErrorCode {
    let JoinGroupRequest { group_id, member_id, group_instance_id, .. } = request.clone();
    send_request(connection, HeartbeatRequest { group_id, generation_id, member_id, group_instance_id })
        .await
        .error_code
}

/// A classic group in generation 1, whose one member has both partitions.
async fn lead_alone(connection: &Connection, user_data: &'static [u8]) -> JoinGroupRequest {
    let request = join_request(connection).await;
    let joined = send_request(connection, owning(&request, &[])).await;
    let assignment =
        MemberAssignment { assigned_partitions: of_topic(&[0, 1]), user_data: Some(user_data.into()) };
    let assignment = encode_member_data(&assignment).unwrap();
    let assignments = vec![SyncGroupAssignment { member_id: joined.member_id.clone(), assignment }];
    send_request(connection, SyncGroupRequest { assignments, ..sync_request(&joined) }).await;
    request
}

fn count(response: ConsumerHeartbeatResponse) -> usize {
    response.assignment.0.unwrap().topic_partitions.iter().map(|topic| topic.partitions.len()).sum()
}

#[tokio::test(start_paused = true)]
async fn a_classic_group_is_upgraded_hands_a_partition_over_and_is_downgraded() -> Result<()> {
    let (_cluster, connection) = start().await?;
    let old = lead_alone(&connection, b"").await;
    assert_eq!(count(send_request(&connection, join()).await), 0);
    assert_eq!(describe(&connection).await.group_state, "Dead");

    assert_eq!(heartbeat(&connection, &old, 1).await, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(rebalance(&connection, &old, &[0, 1]).await, (1, vec![0]));
    assert_eq!(commit(&connection, &old.member_id, 2).await, ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(commit(&connection, &old.member_id, 1).await, ErrorCode::NONE);
    assert_eq!(rebalance(&connection, &old, &[0]).await, (2, vec![0]));
    assert_eq!(heartbeat(&connection, &old, 1).await, ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(heartbeat(&connection, &old, 2).await, ErrorCode::NONE);
    assert_eq!(
        count(send_request(&connection, ConsumerHeartbeatRequest { member_epoch: 2, ..join() }).await),
        1
    );

    send_request(&connection, ConsumerHeartbeatRequest { member_epoch: -1, ..join() }).await;
    assert_eq!(describe(&connection).await.group_state, "PreparingRebalance");
    assert_eq!(heartbeat(&connection, &old, 2).await, ErrorCode::REBALANCE_IN_PROGRESS);
    let joined = send_request(&connection, owning(&old, &[0])).await;
    assert_eq!((joined.generation_id, joined.leader), (3, old.member_id));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn user_data_in_an_assignment_prevents_the_upgrade() -> Result<()> {
    let (_cluster, connection) = start().await?;
    let old = lead_alone(&connection, b"marker").await;
    let refused = send_request(&connection, join()).await;
    assert_eq!(refused.error_code, ErrorCode::GROUP_ID_NOT_FOUND);
    assert!(refused.error_message.is_some_and(|text| text.contains("user data")));
    assert_eq!(heartbeat(&connection, &old, 1).await, ErrorCode::NONE);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_generation_can_jump_and_a_removed_member_comes_back_under_its_old_id() -> Result<()> {
    let (_cluster, connection) = start().await?;
    send_request(&connection, join()).await;
    let classic = join_request(&connection).await;
    assert_eq!(rebalance(&connection, &classic, &[]).await, (2, vec![]));
    for id in ["b", "c", "d"] {
        send_request(&connection, ConsumerHeartbeatRequest { member_id: id.to_owned(), ..join() }).await;
    }
    assert_eq!(rebalance(&connection, &classic, &[]).await.0, 5);

    sleep(SECOND * 11).await;
    assert_eq!(heartbeat(&connection, &classic, 5).await, ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(rebalance(&connection, &classic, &[]).await.0, 7);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_classic_member_that_does_not_join_again_in_time_is_removed() -> Result<()> {
    let (_cluster, connection) = start().await?;
    let old = lead_alone(&connection, b"").await;
    send_request(&connection, join()).await;
    for _ in 0..9 {
        assert_eq!(heartbeat(&connection, &old, 1).await, ErrorCode::REBALANCE_IN_PROGRESS);
        sleep(SECOND * 7).await;
    }
    assert_eq!(heartbeat(&connection, &old, 1).await, ErrorCode::UNKNOWN_MEMBER_ID);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_static_member_keeps_its_partitions_when_it_changes_its_protocol() -> Result<()> {
    let (_cluster, connection) = start().await?;
    let instance_id = Some("pod-1".to_owned());
    let new = ConsumerHeartbeatRequest { instance_id: instance_id.clone(), ..join() };
    assert_eq!(count(send_request(&connection, new.clone()).await), 2);

    let old = JoinGroupRequest {
        member_id: String::new(),
        group_instance_id: instance_id,
        ..join_request(&connection).await
    };
    assert_eq!(rebalance(&connection, &old, &[]).await, (1, vec![0, 1]));
    assert_eq!(describe(&connection).await.group_state, "Stable");
    assert_eq!(count(send_request(&connection, new).await), 2);
    Ok(())
}
