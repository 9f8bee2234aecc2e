//! What only a member of a classic group, and its leader, must see to.

use ottla::NewTopic;
use ottla::testing::{ApiKey, Fault};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_eager_rebalance_that_keeps_a_partition_keeps_what_was_fetched() -> Outcome {
    let kafka = Kafka::in_memory(7).await?;
    let team = team_with_records(&kafka, Style::Range).await?;
    let mut consumer = team.settings(&kafka.client).instance_id("first").await?;
    ack_offsets(&mut consumer, 1).await?;
    kafka.embedded().inject(Fault::drop_request(ApiKey::Fetch).times(9999));
    let _idle = team.settings(&kafka.client).await?;
    eventually("both have synced", async || kafka.embedded().request_count(ApiKey::SyncGroup) == 3).await;
    assert_eq!(ack_offsets(&mut consumer, 19).await?, Vec::from_iter(1..20));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_new_member_joins_at_once_with_its_id_and_its_join_may_outlast_the_request_timeout() -> Outcome {
    let kafka = Kafka::in_memory(1).await?;
    let (cluster, team) = (kafka.embedded(), team_with_records(&kafka, Style::Range).await?);
    let client = kafka.builder().request_timeout(millis(1000)).await?;
    cluster.inject(Fault::delay(ApiKey::JoinGroup, millis(3000)).after(1));
    let started = Instant::now();
    let mut consumer = team.settings(&client).await?;
    ack_offsets(&mut consumer, 1).await?;
    assert_eq!((cluster.request_count(ApiKey::JoinGroup), started.elapsed()), (2, millis(3000)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_leader_watches_topics_that_only_other_members_read() -> Outcome {
    let kafka = Kafka::in_memory(2).await?;
    let (team, other) = (Team::new(&kafka, 1, Style::Cooperative).await?, kafka.topic(1).await?);
    let leader = team.settings(&kafka.client).await?;
    owning([&leader], [1]).await;
    let follower = Team { topic: other.clone(), ..team.clone() }.settings(&kafka.client).await?;
    owning([&leader, &follower], [1, 1]).await;
    let syncs = kafka.embedded().request_count(ApiKey::SyncGroup);
    sleep(SESSION).await;
    assert_eq!(kafka.embedded().request_count(ApiKey::SyncGroup), syncs);

    kafka.client.admin().grow_topic(&other, 3).await?;
    owning([&leader, &follower], [1, 3]).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_same_topics_in_another_order_cause_no_rebalance() -> Outcome {
    let kafka = Kafka::in_memory(3).await?;
    kafka.client.admin().create_topics(["a", "b"].map(NewTopic::new)).await.all()?;
    let consumer = Style::Range.apply(kafka.client.consumer("g").subscribe(["b", "a"])).await?;
    owning([&consumer], [2]).await;
    consumer.control().subscribe(["a", "b", "a"]).await?;
    sleep(SESSION).await;
    assert_eq!(kafka.embedded().request_count(ApiKey::SyncGroup), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn heartbeats_that_were_missed_are_not_made_up_for() -> Outcome {
    let kafka = Kafka::in_memory(4).await?;
    let team = Team::new(&kafka, 1, Style::Range).await?;
    let consumer = team.settings(&kafka.client).await?;
    owning([&consumer], [1]).await;
    let before = kafka.embedded().request_count(ApiKey::Heartbeat);
    // As if the process had stood still for twenty intervals.
    tokio::time::advance(millis(2000)).await;
    sleep(millis(50)).await;
    assert_eq!(kafka.embedded().request_count(ApiKey::Heartbeat), before + 1);
    Ok(())
}
