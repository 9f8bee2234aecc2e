use super::groups::{GROUP, committed_offset, join_request};
use super::*;
use crate::wire::{Malformed, Reader, Wire, Writer};

pub(super) fn join() -> ConsumerHeartbeatRequest {
    ConsumerHeartbeatRequest {
        group_id: GROUP.to_owned(),
        member_id: "a".to_owned(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_names: Some(vec![TOPIC.to_owned()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    }
}

pub(super) async fn describe(connection: &Connection) -> DescribedGroup {
    let request = DescribeGroupsRequest { groups: vec![GROUP.to_owned()], ..Default::default() };
    send_request(connection, request).await.groups.remove(0)
}

#[tokio::test(start_paused = true)]
async fn an_empty_group_takes_either_type_and_keeps_its_offsets() -> Result<()> {
    let (cluster, connection) = with_topic(&[]).await;
    cluster.move_coordinator(GROUP, 1)?;
    assert_eq!(describe(&connection).await.group_state, "Dead");
    let generation_id = send_request(&connection, join()).await.member_epoch;
    let partitions = vec![OffsetCommitPartition { committed_offset: 7, ..Default::default() }];
    let topics = vec![OffsetCommitTopic { name: TOPIC.to_owned(), partitions, ..Default::default() }];
    let ConsumerHeartbeatRequest { group_id, member_id, .. } = join();
    send_request(
        &connection,
        OffsetCommitRequest { group_id, member_id, generation_id, topics, ..Default::default() },
    )
    .await;
    assert_eq!(describe(&connection).await.group_state, "Dead");

    sleep(SECOND * 4).await;
    assert_eq!(send_request(&connection, join_request(&connection).await).await.generation_id, 1);
    let group = describe(&connection).await;
    assert_eq!((&*group.group_state, &*group.members[0].client_id), ("CompletingRebalance", "test"));

    sleep(SECOND * 11).await;
    assert_eq!(describe(&connection).await.group_state, "Empty");
    assert_eq!(send_request(&connection, join()).await.member_epoch, 1);
    assert_eq!(committed_offset(&connection).await, 7);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_new_coordinator_knows_the_members_and_restarts_their_sessions() -> Result<()> {
    assert!(TestCluster::builder().consumer_group_timing(SECOND, SECOND).await.is_err());
    let cluster = TestCluster::builder().in_memory(1).consumer_group_timing(SECOND, SECOND * 6).await?;
    cluster.move_coordinator(GROUP, 1)?;
    let old = connect(&cluster, 1).await?;
    assert_eq!(send_request(&old, join()).await.heartbeat_interval_ms, 1000);
    sleep(SECOND * 5).await;
    cluster.move_coordinator(GROUP, 2)?;
    sleep(SECOND * 5).await;
    let beat = ConsumerHeartbeatRequest { member_epoch: 1, ..join() };
    assert_eq!(send_request(&old, beat.clone()).await.error_code, ErrorCode::NOT_COORDINATOR);
    assert_eq!(send_request(&connect(&cluster, 2).await?, beat).await.error_code, ErrorCode::NONE);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn version_0_gives_the_member_its_id() -> Result<()> {
    #[derive(Debug)]
    struct Preview(ConsumerHeartbeatRequest);
    impl Wire for Preview {
        fn write(&self, out: &mut Writer) {
            self.0.write(out);
        }
        fn read(input: &mut Reader) -> Result<Self, Malformed> {
            input.read().map(Self)
        }
    }
    impl Request for Preview {
        const API: ApiKey = ApiKey::ConsumerGroupHeartbeat;
        type Response = ConsumerHeartbeatResponse;
        fn versions(&self) -> std::ops::RangeInclusive<i16> {
            0..=1
        }
        fn throttle_millis(response: &Self::Response) -> i32 {
            response.throttle_time_ms
        }
    }
    let cluster = TestCluster::builder().brokers(1).in_memory(1).max_version(Preview::API, 0).await?;
    let request = Preview(ConsumerHeartbeatRequest { member_id: String::new(), ..join() });
    let response = send_request(&connect(&cluster, 1).await?, request).await;
    assert_eq!((response.member_epoch, response.member_id.map(|id| id.len())), (1, Some(32)));
    Ok(())
}
