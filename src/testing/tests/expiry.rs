use super::consumer_groups::{describe, join};
use super::groups::{GROUP, committed_offset, join_request};
use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const RETENTION: Duration = Duration::from_secs(60);

/// One broker that keeps offsets for a minute, and members for an hour.
async fn with_short_retention() -> Result<(TestCluster, Connection)> {
    let cluster = TestCluster::builder().brokers(1).in_memory(1).offsets_retention(RETENTION);
    let cluster = cluster.consumer_group_timing(SECOND, HOUR).await?;
    let connection = connect(&cluster, 1).await?;
    create(&connection, 1, 1, &[]).await;
    Ok((cluster, connection))
}

pub(super) async fn commit(connection: &Connection, member_id: &str, generation_id: i32) -> ErrorCode {
    let partitions = vec![OffsetCommitPartition { committed_offset: 7, ..Default::default() }];
    let topics = vec![OffsetCommitTopic { name: TOPIC.to_owned(), partitions, ..Default::default() }];
    let group_id = GROUP.to_owned();
    let member_id = member_id.to_owned();
    let request = OffsetCommitRequest { group_id, member_id, generation_id, topics, ..Default::default() };
    send_request(connection, request).await.topics[0].partitions[0].error_code
}

#[tokio::test(start_paused = true)]
async fn a_group_without_members_keeps_an_offset_for_seven_days_from_its_last_commit() -> Result<()> {
    assert!(TestCluster::builder().offsets_retention(Duration::ZERO).await.is_err());
    let (cluster, connection) = with_topic(&[]).await;
    cluster.move_coordinator(GROUP, 1)?;
    for _ in 0..2 {
        commit(&connection, "", -1).await;
        sleep(DAY * 7 - SECOND).await;
        assert_eq!(committed_offset(&connection).await, 7);
    }
    sleep(SECOND).await;
    assert_eq!(send_request(&connection, ListGroupsRequest::default()).await.groups.len(), 0);
    assert_eq!(committed_offset(&connection).await, -1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_kip_848_group_loses_an_old_offset_as_soon_as_its_last_subscriber_leaves() -> Result<()> {
    let (_cluster, connection) = with_short_retention().await?;
    commit(&connection, "a", send_request(&connection, join()).await.member_epoch).await;
    sleep(RETENTION * 2).await;
    assert_eq!(committed_offset(&connection).await, 7);
    send_request(&connection, ConsumerHeartbeatRequest { member_epoch: -1, ..join() }).await;
    assert_eq!(committed_offset(&connection).await, -1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_classic_group_keeps_its_offsets_from_when_its_last_member_leaves() -> Result<()> {
    let (_cluster, connection) = with_short_retention().await?;
    commit(&connection, "", -1).await;
    // The member never syncs, so the group rebalances until it is removed, after 100 s.
    let request = join_request(&connection).await;
    send_request(
        &connection,
        JoinGroupRequest { session_timeout_ms: 100_000, rebalance_timeout_ms: 200_000, ..request },
    )
    .await;
    sleep(SECOND * 99).await;
    assert_eq!(committed_offset(&connection).await, 7);
    sleep(RETENTION).await;
    assert_eq!(
        (committed_offset(&connection).await, &*describe(&connection).await.group_state),
        (7, "Empty")
    );
    sleep(SECOND * 2).await;
    assert_eq!(
        (committed_offset(&connection).await, &*describe(&connection).await.group_state),
        (-1, "Dead")
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stable_classic_group_keeps_only_the_offsets_of_the_topics_that_it_reads() -> Result<()> {
    for (topic, expected) in [(TOPIC, 7), ("another", -1)] {
        let (cluster, connection) = with_short_retention().await?;
        commit(&connection, "", -1).await;
        let subscription = MemberSubscription { topics: vec![topic.to_owned()], ..Default::default() };
        let mut request = JoinGroupRequest { session_timeout_ms: 600_000, ..join_request(&connection).await };
        request.protocols[0].metadata = encode_member_data(&subscription).unwrap();
        let joined = send_request(&connection, request).await;
        send_request(&connection, super::mixed_groups::sync_request(&joined)).await;
        sleep(RETENTION * 2).await;
        assert_eq!(committed_offset(&connect(&cluster, 1).await?).await, expected);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_partition_forgets_the_sequences_of_a_producer_that_is_idle_for_a_day() {
    let (_cluster, connection) = with_topic(&[]).await;
    let batch = || batch_at(&[10], Sequence { producer_id: 7, epoch: 0, first: 0 });
    let mut offsets = Vec::new();
    for pause in [DAY - SECOND, SECOND, SECOND] {
        offsets.push(produce(&connection, batch()).await.base_offset);
        sleep(pause).await;
    }
    assert_eq!(offsets, [0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_forgets_an_idle_transactional_id_but_not_one_with_an_open_transaction() -> Result<()> {
    let cluster =
        TestCluster::builder().brokers(1).in_memory(1).transactional_id_expiration(RETENTION).await?;
    let connection = connect(&cluster, 1).await?;
    let init = InitProducerIdRequest {
        transactional_id: Some("id".to_owned()),
        transaction_timeout_ms: 900_000,
        producer_id: -1,
        producer_epoch: -1,
    };
    let InitProducerIdResponse { producer_id, producer_epoch, .. } =
        send_request(&connection, init.clone()).await;
    let transactional_id = "id".to_owned();
    let group_id = GROUP.to_owned();
    let add = AddOffsetsToTxnRequest { transactional_id, producer_id, producer_epoch, group_id };
    for pause in [RETENTION - SECOND, RETENTION * 2] {
        sleep(pause).await;
        assert_eq!(send_request(&connection, add.clone()).await.error_code, ErrorCode::NONE);
    }
    sleep(HOUR).await;
    assert_eq!(send_request(&connection, add).await.error_code, ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    let renewed =
        send_request(&connection, InitProducerIdRequest { producer_id, producer_epoch, ..init }).await;
    assert_eq!((renewed.producer_id > producer_id, renewed.producer_epoch), (true, 0));
    Ok(())
}
