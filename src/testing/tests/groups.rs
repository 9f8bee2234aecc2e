use super::*;

pub(super) const GROUP: &str = "parsers";

/// Gets a member id, and returns the request that joins with it.
pub(super) async fn join_request(connection: &Connection) -> JoinGroupRequest {
    let request = JoinGroupRequest {
        group_id: GROUP.to_owned(),
        session_timeout_ms: 10_000,
        rebalance_timeout_ms: 60_000,
        protocol_type: "consumer".to_owned(),
        protocols: vec![JoinGroupProtocol { name: "range".to_owned(), metadata: Bytes::new() }],
        ..Default::default()
    };
    JoinGroupRequest { member_id: send_request(connection, request.clone()).await.member_id, ..request }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_join_follows_the_coordinator_and_outlasts_a_dead_member() -> Result<()> {
    let (cluster, old) = with_topic(&[]).await;
    cluster.move_coordinator(GROUP, 1)?;
    assert_eq!(send_request(&old, join_request(&old).await).await.generation_id, 1);
    let join = join_request(&old).await;
    let waiting = old.send(&join, TIMEOUT);
    sleep(SECOND).await;

    cluster.move_coordinator(GROUP, 2)?;
    assert_eq!(waiting.await?.error_code, ErrorCode::NOT_COORDINATOR);
    assert_eq!(send_request(&old, join.clone()).await.error_code, ErrorCode::NOT_COORDINATOR);

    let start = Instant::now();
    let joined = send_request(&connect(&cluster, 2).await?, join).await;
    assert_eq!((joined.generation_id, joined.members.len(), start.elapsed()), (2, 1, SECOND * 10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn offsets_outlive_their_coordinator_but_not_their_topic() -> Result<()> {
    for version in ApiKey::OffsetFetch.versions() {
        let cluster = TestCluster::builder().in_memory(1).max_version(ApiKey::OffsetFetch, version).await?;
        cluster.move_coordinator(GROUP, 1)?;
        let old = connect(&cluster, 1).await?;
        create(&old, 1, 1, &[]).await;
        let offset = |partition_index| OffsetCommitPartition {
            partition_index,
            committed_offset: 7,
            ..Default::default()
        };
        let topics = vec![OffsetCommitTopic {
            name: TOPIC.to_owned(),
            partitions: vec![offset(0), offset(1)],
            ..Default::default()
        }];
        let committed = send_request(
            &old,
            OffsetCommitRequest { group_id: GROUP.to_owned(), topics, ..Default::default() },
        )
        .await;
        let codes: Vec<_> =
            committed.topics[0].partitions.iter().map(|partition| partition.error_code).collect();
        assert_eq!(codes, [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);

        cluster.stop_broker(1)?;
        let new = connect(&cluster, cluster.coordinator(GROUP).unwrap()).await?;
        assert_eq!(committed_offset(&new).await, 7);
        send_request(&new, DeleteTopicsRequest { topic_names: vec![TOPIC.to_owned()], timeout_ms: 0 }).await;
        assert_eq!(committed_offset(&new).await, -1);
    }
    Ok(())
}

/// Fills in both forms of OffsetFetch, for one group and for several. The version decides which is sent.
pub(super) async fn committed_offset(connection: &Connection) -> i64 {
    let group_id = GROUP.to_owned();
    let topics = Some(vec![OffsetFetchTopic {
        name: TOPIC.to_owned(),
        partition_indexes: vec![0],
        ..Default::default()
    }]);
    let groups =
        vec![OffsetFetchGroup { group_id: group_id.clone(), topics: topics.clone(), ..Default::default() }];
    let response =
        send_request(connection, OffsetFetchRequest { group_id, topics, groups, require_stable: true }).await;
    response.groups.first().map_or(&response.topics, |group| &group.topics)[0].partitions[0].committed_offset
}
