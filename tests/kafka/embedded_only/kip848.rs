//! Behaviour that is specific to the members of a KIP-848 group.

use std::time::Duration;

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{ErrorCode, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::support::*;

const HEARTBEAT: ApiKey = ApiKey::ConsumerGroupHeartbeat;
const INTERVAL: Duration = Duration::from_secs(5);

/// A cluster with Kafka's default timers, so that waiting for a session timeout is easy to detect.
async fn with_kafka_timers(seed: u64) -> TestResult<Kafka> {
    Kafka::embed(TestCluster::builder().in_memory(seed).consumer_group_timing(INTERVAL, INTERVAL * 9).await?)
        .await
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_offers_kip848_and_then_refuses_it_is_joined_the_classic_way() -> TestResult {
    let kafka = Kafka::in_memory(8).await?;
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    kafka
        .embedded()
        .inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::UNSUPPORTED_VERSION).times(99));
    let mut consumer = kafka.client.consumer("g").subscribe([&test_group.topic]).await?;
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);
    assert_eq!(kafka.embedded().request_count(ApiKey::ConsumerGroupHeartbeat), 1);
    assert_fails(
        wait_for("the error", test_group.settings(&kafka.client).await?.recv()).await,
        ErrorKind::Unsupported,
        &["Kafka 4.0"],
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_held_instance_id_is_waited_for_and_then_refused() -> TestResult {
    let kafka = Kafka::in_memory(10).await?;
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    let member = || test_group.settings(&kafka.client).instance_id("twin");
    let mut first = member().await?;
    ack_offsets(&mut first, 1).await?;
    let received = wait_for("the error", member().await?.recv()).await;
    assert!(assert_fails(received, ErrorKind::Broker, &["instance id", "give each its own"]).is_fatal());

    // To the broker, a close whose leave never arrives is a crash.
    kafka.embedded().inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::UNKNOWN_SERVER_ERROR));
    first.close().await?;
    assert_eq!(ack_offsets(&mut member().await?, 1).await?, [1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_removed_gets_its_partitions_back_without_waiting_for_a_session() -> TestResult {
    let codes = [ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::GROUP_ID_NOT_FOUND];
    for (code, is_static) in codes.into_iter().flat_map(|code| [(code, false), (code, true)]) {
        let kafka = with_kafka_timers(1).await?;
        let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
        let settings = test_group.settings(&kafka.client).commit_manually();
        let mut consumer = if is_static { settings.instance_id("static") } else { settings }.await?;
        ack_offsets(&mut consumer, 20).await?;
        sleep(TEST_TIMEOUT).await;

        kafka.embedded().inject(Fault::error(HEARTBEAT, code));
        let removed_at = Instant::now();
        assert_eq!(ack_offsets(&mut consumer, 1).await?, [0], "{code}");
        assert!(removed_at.elapsed() < INTERVAL * 2, "{code}: {:?}", removed_at.elapsed());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_static_member_whose_join_went_unanswered_does_not_wait_for_itself() -> TestResult {
    let kafka = with_kafka_timers(2).await?;
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    kafka.embedded().inject(Fault::drop_response(HEARTBEAT));
    let started = Instant::now();
    ack_offsets(&mut test_group.settings(&kafka.client).instance_id("static").await?, 1).await?;
    assert!(started.elapsed() < INTERVAL, "{:?}", started.elapsed());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn heartbeats_keep_the_brokers_interval_and_a_lost_assignment_is_sent_again() -> TestResult {
    let kafka = with_kafka_timers(3).await?;
    let cluster = kafka.embedded();
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Kip848).await?;
    let consumer = test_group.settings(&kafka.client).await?;
    sleep(INTERVAL / 2).await;
    let before = cluster.request_count(HEARTBEAT);
    sleep(INTERVAL * 10).await;
    assert_eq!(cluster.request_count(HEARTBEAT), before + 10);

    kafka.client.admin().grow_topic(&test_group.topic, 2).await?;
    cluster.inject(Fault::drop_response(HEARTBEAT));
    wait_for_assignments([&consumer], [2]).await;
    assert_eq!(kafka.events.len(), 0, "{:?}", kafka.events);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_partition_is_released_only_after_its_commit_and_then_at_once() -> TestResult {
    let kafka = with_kafka_timers(4).await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Kip848).await?;
    fill(&kafka.client, &test_group.topic, 2, 0..2).await?;
    let mut first =
        test_group.settings(&kafka.client).commit_interval(TEST_TIMEOUT).ack_timeout(TEST_TIMEOUT).await?;
    let held = take(&mut first, 2).await?;
    let mut second = test_group.settings(&kafka.client).await?;
    sleep(INTERVAL + millis(1000)).await;
    assert_eq!(second.control().assignment(), []);

    kafka.embedded().inject(Fault::delay(ApiKey::OffsetCommit, millis(1000)));
    held.into_iter().for_each(ottla::Received::ack);
    sleep(millis(900)).await;
    assert_eq!(second.control().assignment(), []);
    // Its next heartbeat would not be due for another three seconds.
    sleep(millis(600)).await;
    assert_eq!(second.control().assignment().len(), 1);
    assert!(stays_pending(second.recv()).await);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_partitions_of_a_static_member_that_has_closed_wait_for_it() -> TestResult {
    let kafka = with_kafka_timers(5).await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Kip848).await?;
    let member = |id| test_group.settings(&kafka.client).instance_id(id);
    let leaving = member("restarts").await?;
    let staying = member("stays").await?;
    wait_for_assignments([&leaving, &staying], [1, 1]).await;
    leaving.close().await?;
    sleep(INTERVAL * 3).await;

    let back = member("restarts").await?;
    sleep(millis(100)).await;
    assert_eq!([&back, &staying].map(|consumer| consumer.control().assignment().len()), [1, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn clients_from_clones_of_one_builder_in_memory_are_different_members() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Kip848).await?;
    let builder = kafka.embedded().client();
    let first = test_group.settings(&builder.clone().await?).await?;
    let second = test_group.settings(&builder.await?).await?;
    wait_for_assignments([&first, &second], [1, 1]).await;
    Ok(())
}
