//! Behaviour that is specific to the members and the leader of a classic group.

use ottla::NewTopic;
use ottla::testing::{ApiKey, Fault};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_eager_rebalance_that_keeps_a_partition_keeps_what_was_fetched() -> TestResult {
    let kafka = Kafka::in_memory(7).await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let mut consumer = test_group.settings(&kafka.client).instance_id("first").await?;
    ack_offsets(&mut consumer, 1).await?;
    kafka.embedded().inject(Fault::drop_request(ApiKey::Fetch).times(9999));
    let _idle = test_group.settings(&kafka.client).await?;
    eventually("both have synced", async || kafka.embedded().request_count(ApiKey::SyncGroup) == 3).await;
    assert_eq!(ack_offsets(&mut consumer, 19).await?, Vec::from_iter(1..20));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_new_member_joins_at_once_with_its_id_and_its_join_may_outlast_the_request_timeout() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let cluster = kafka.embedded();
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let client = kafka.builder().request_timeout(millis(1000)).await?;
    cluster.inject(Fault::delay(ApiKey::JoinGroup, millis(3000)).after(1));
    let started = Instant::now();
    let mut consumer = test_group.settings(&client).await?;
    ack_offsets(&mut consumer, 1).await?;
    assert_eq!((cluster.request_count(ApiKey::JoinGroup), started.elapsed()), (2, millis(3000)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_leader_watches_topics_that_only_other_members_read() -> TestResult {
    let kafka = Kafka::in_memory(2).await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Cooperative).await?;
    let other = kafka.topic(1).await?;
    let leader = test_group.settings(&kafka.client).await?;
    wait_for_assignments([&leader], [1]).await;
    let follower = TestGroup { topic: other.clone(), ..test_group.clone() }.settings(&kafka.client).await?;
    wait_for_assignments([&leader, &follower], [1, 1]).await;
    let syncs = kafka.embedded().request_count(ApiKey::SyncGroup);
    sleep(SESSION_TIMEOUT).await;
    assert_eq!(kafka.embedded().request_count(ApiKey::SyncGroup), syncs);

    kafka.client.admin().grow_topic(&other, 3).await?;
    wait_for_assignments([&leader, &follower], [1, 3]).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_same_topics_in_another_order_cause_no_rebalance() -> TestResult {
    let kafka = Kafka::in_memory(3).await?;
    kafka.client.admin().create_topics(["a", "b"].map(NewTopic::new)).await.all()?;
    let consumer = GroupMode::Range.apply(kafka.client.consumer("g").subscribe(["b", "a"])).await?;
    wait_for_assignments([&consumer], [2]).await;
    consumer.control().subscribe(["a", "b", "a"]).await?;
    sleep(SESSION_TIMEOUT).await;
    assert_eq!(kafka.embedded().request_count(ApiKey::SyncGroup), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn heartbeats_that_were_missed_are_not_made_up_for() -> TestResult {
    let kafka = Kafka::in_memory(4).await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    let consumer = test_group.settings(&kafka.client).await?;
    wait_for_assignments([&consumer], [1]).await;
    let before = kafka.embedded().request_count(ApiKey::Heartbeat);
    // As if the process had stood still for twenty intervals.
    tokio::time::advance(millis(2000)).await;
    sleep(millis(50)).await;
    assert_eq!(kafka.embedded().request_count(ApiKey::Heartbeat), before + 1);
    Ok(())
}
