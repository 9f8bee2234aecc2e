use super::*;
use crate::testing::fetch_session::MAX_SESSIONS;

/// One broker, and a topic with three partitions.
async fn with_partitions() -> Result<(TestCluster, Connection, Uuid)> {
    let cluster = TestCluster::builder().brokers(1).in_memory(1).await?;
    let connection = connect(&cluster, 1).await?;
    let id = create(&connection, 3, 1, &[]).await.topic_id;
    Ok((cluster, connection, id))
}

/// Does not wait, and has room for one batch.
fn in_session(topic_id: Uuid, session_id: i32, session_epoch: i32, partitions: &[u32]) -> FetchRequest {
    let partitions = partitions.iter().map(|&partition| FetchPartition { partition, ..at(0) }).collect();
    let topics = vec![FetchTopic { name: TOPIC.to_owned(), topic_id, partitions }];
    FetchRequest { session_id, session_epoch, topics, max_bytes: 1, ..Default::default() }
}

/// Each partition in the response, and whether it has records.
fn listed(response: FetchResponse) -> Vec<(u32, bool)> {
    assert_eq!(response.error_code, ErrorCode::NONE);
    let partitions = response.topics.into_iter().flat_map(|topic| topic.partitions);
    partitions.map(|it| (it.partition_index, !it.records.unwrap().is_empty())).collect()
}

#[tokio::test(start_paused = true)]
async fn a_session_sends_only_changes_and_rotates_its_partitions() -> Result<()> {
    let (cluster, connection, topic_id) = with_partitions().await?;
    let full = send_request(&connection, in_session(topic_id, 0, 0, &[0, 1, 2])).await;
    let id = full.session_id;
    let next = |epoch| in_session(topic_id, id, epoch, &[]);
    assert_eq!(listed(full).len(), 3);
    assert_eq!(listed(send_request(&connection, next(1)).await), []);
    for index in [0, 1] {
        let mut request = produce_request(plain_batch());
        request.topics[0].partitions[0].index = index;
        send_request(&connection, request).await;
    }
    assert_eq!(listed(send_request(&connection, next(2)).await), [(0, true), (1, false)]);
    assert_eq!(listed(send_request(&connection, next(3)).await), [(1, true)]);

    let forget = |epoch, partitions| {
        let forgotten_topics = vec![ForgottenTopic { name: TOPIC.to_owned(), topic_id, partitions }];
        FetchRequest { forgotten_topics, ..next(epoch) }
    };
    assert_eq!(listed(send_request(&connection, forget(4, vec![0])).await), [(1, true)]);
    cluster.inject(Fault::throttle(ApiKey::Fetch, SECOND));
    assert_eq!(listed(send_request(&connection, next(5)).await), []);
    assert_eq!(send_request(&connection, forget(6, vec![1, 2])).await.session_id, 0);
    assert_eq!(cluster.fetch_session_count(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_session_is_held_to_its_epoch_its_naming_and_its_topic() -> Result<()> {
    let (cluster, connection, topic_id) = with_partitions().await?;
    let id = send_request(&connection, in_session(topic_id, 0, 0, &[0])).await.session_id;
    let next = |epoch| in_session(topic_id, id, epoch, &[]);
    assert_eq!(send_request(&connection, next(2)).await.error_code, ErrorCode::INVALID_FETCH_SESSION_EPOCH);
    let by_name = FetchRequest { by_name: true, ..next(1) };
    assert_eq!(send_request(&connection, by_name).await.error_code, ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);

    send_request(&connection, DeleteTopicsRequest { topic_names: vec![TOPIC.to_owned()], timeout_ms: 0 })
        .await;
    create(&connection, 1, 1, &[]).await;
    let response = send_request(&connection, next(1)).await;
    assert_eq!(response.topics[0].partitions[0].error_code, ErrorCode::INCONSISTENT_TOPIC_ID);

    send_request(&connection, next(-1)).await;
    assert_eq!(cluster.fetch_session_count(), 0);
    assert_eq!(send_request(&connection, next(2)).await.error_code, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_full_cache_opens_no_session_until_one_is_stale() -> Result<()> {
    let (cluster, connection, topic_id) = with_partitions().await?;
    let open = async || send_request(&connection, in_session(topic_id, 0, 0, &[0])).await.session_id;
    for _ in 0..MAX_SESSIONS {
        assert_ne!(open().await, 0);
    }
    assert_eq!(open().await, 0);
    sleep(SECOND * 121).await;
    assert_ne!(open().await, 0);
    assert_eq!(cluster.fetch_session_count(), MAX_SESSIONS);
    cluster.stop_broker(1)?;
    assert_eq!(cluster.fetch_session_count(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_leader_sends_a_consumer_to_the_running_replica_in_its_rack() -> Result<()> {
    let (cluster, leader) = with_topic(&[]).await;
    produce(&leader, plain_batch()).await;
    let from_rack = async |connection: &Connection, rack: &str| {
        let request = FetchRequest { rack_id: rack.to_owned(), ..fetch_request(vec![at(0)]) };
        let fetched = send_request(connection, request).await.topics.remove(0).partitions.remove(0);
        (fetched.preferred_read_replica, !fetched.records.unwrap().is_empty())
    };
    assert_eq!(from_rack(&leader, "rack-2").await, (2, false));
    assert_eq!(from_rack(&leader, "rack-1").await, (-1, true));
    assert_eq!(from_rack(&connect(&cluster, 2).await?, "rack-3").await, (-1, true));
    cluster.stop_broker(2)?;
    assert_eq!(from_rack(&leader, "rack-2").await, (-1, true));
    assert_eq!([1, 2, 3].map(|broker| cluster.request_count_on(ApiKey::Fetch, broker)), [3, 1, 0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_follower_refuses_a_fetch_before_version_11() -> Result<()> {
    let cluster = TestCluster::builder().in_memory(1).max_version(ApiKey::Fetch, 10).await?;
    let follower = connect(&cluster, 2).await?;
    create(&follower, 1, 3, &[]).await;
    assert_eq!(fetch(&follower, at(0)).await.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    Ok(())
}
