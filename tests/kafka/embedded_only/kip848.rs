//! What only a member of a KIP-848 group must see to.

use std::time::Duration;

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{ErrorCode, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::support::*;

const HEARTBEAT: ApiKey = ApiKey::ConsumerGroupHeartbeat;
const INTERVAL: Duration = Duration::from_secs(5);

/// A cluster with Kafka's own timers, under which a wait for a session shows.
async fn unhurried(seed: u64) -> Outcome<Kafka> {
    Kafka::embed(TestCluster::builder().in_memory(seed).consumer_group_timing(INTERVAL, INTERVAL * 9).await?)
        .await
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_offers_kip848_and_then_refuses_it_is_joined_the_classic_way() -> Outcome {
    let kafka = Kafka::in_memory(8).await?;
    let team = team_with_records(&kafka, Style::Kip848).await?;
    kafka
        .embedded()
        .inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::UNSUPPORTED_VERSION).times(99));
    let mut consumer = kafka.client.consumer("g").subscribe([&team.topic]).await?;
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);
    assert_eq!(kafka.embedded().request_count(ApiKey::ConsumerGroupHeartbeat), 1);
    assert_fails(
        soon("the error", team.settings(&kafka.client).await?.recv()).await,
        ErrorKind::Unsupported,
        &["Kafka 4.0"],
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_held_instance_id_is_waited_for_and_then_refused() -> Outcome {
    let kafka = Kafka::in_memory(10).await?;
    let team = team_with_records(&kafka, Style::Kip848).await?;
    let member = || team.settings(&kafka.client).instance_id("twin");
    let mut first = member().await?;
    ack_offsets(&mut first, 1).await?;
    let received = soon("the error", member().await?.recv()).await;
    assert!(assert_fails(received, ErrorKind::Broker, &["instance id", "give each its own"]).is_fatal());

    // To the broker, a close whose leave never arrives is a crash.
    kafka.embedded().inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::UNKNOWN_SERVER_ERROR));
    first.close().await?;
    assert_eq!(ack_offsets(&mut member().await?, 1).await?, [1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_put_out_gets_its_partitions_back_without_waiting_for_a_session() -> Outcome {
    let codes = [ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::GROUP_ID_NOT_FOUND];
    for (code, is_static) in codes.into_iter().flat_map(|code| [(code, false), (code, true)]) {
        let kafka = unhurried(1).await?;
        let team = team_with_records(&kafka, Style::Kip848).await?;
        let settings = team.settings(&kafka.client).commit_manually();
        let mut consumer = if is_static { settings.instance_id("old hand") } else { settings }.await?;
        ack_offsets(&mut consumer, 20).await?;
        sleep(PATIENCE).await;

        kafka.embedded().inject(Fault::error(HEARTBEAT, code));
        let put_out = Instant::now();
        assert_eq!(ack_offsets(&mut consumer, 1).await?, [0], "{code}");
        assert!(put_out.elapsed() < INTERVAL * 2, "{code}: {:?}", put_out.elapsed());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_static_member_whose_join_went_unanswered_does_not_wait_for_itself() -> Outcome {
    let kafka = unhurried(2).await?;
    let team = team_with_records(&kafka, Style::Kip848).await?;
    kafka.embedded().inject(Fault::drop_response(HEARTBEAT));
    let started = Instant::now();
    ack_offsets(&mut team.settings(&kafka.client).instance_id("new hand").await?, 1).await?;
    assert!(started.elapsed() < INTERVAL, "{:?}", started.elapsed());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn heartbeats_keep_the_brokers_interval_and_a_lost_assignment_is_sent_again() -> Outcome {
    let kafka = unhurried(3).await?;
    let (cluster, team) = (kafka.embedded(), Team::new(&kafka, 1, Style::Kip848).await?);
    let consumer = team.settings(&kafka.client).await?;
    sleep(INTERVAL / 2).await;
    let before = cluster.request_count(HEARTBEAT);
    sleep(INTERVAL * 10).await;
    assert_eq!(cluster.request_count(HEARTBEAT), before + 10);

    kafka.client.admin().grow_topic(&team.topic, 2).await?;
    cluster.inject(Fault::drop_response(HEARTBEAT));
    owning([&consumer], [2]).await;
    assert_eq!(kafka.events.len(), 0, "{:?}", kafka.events);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_partition_is_released_only_after_its_commit_and_then_at_once() -> Outcome {
    let kafka = unhurried(4).await?;
    let team = Team::new(&kafka, 2, Style::Kip848).await?;
    fill(&kafka.client, &team.topic, 2, 0..2).await?;
    let mut first = team.settings(&kafka.client).commit_interval(PATIENCE).ack_timeout(PATIENCE).await?;
    let held = take(&mut first, 2).await?;
    let mut second = team.settings(&kafka.client).await?;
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
async fn the_partitions_of_a_static_member_that_has_closed_wait_for_it() -> Outcome {
    let kafka = unhurried(5).await?;
    let team = Team::new(&kafka, 2, Style::Kip848).await?;
    let member = |id| team.settings(&kafka.client).instance_id(id);
    let (leaving, staying) = (member("restarts").await?, member("stays").await?);
    owning([&leaving, &staying], [1, 1]).await;
    leaving.close().await?;
    sleep(INTERVAL * 3).await;

    let back = member("restarts").await?;
    sleep(millis(100)).await;
    assert_eq!([&back, &staying].map(|consumer| consumer.control().assignment().len()), [1, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn clients_from_clones_of_one_builder_in_memory_are_different_members() -> Outcome {
    let kafka = Kafka::in_memory(1).await?;
    let (team, builder) = (Team::new(&kafka, 2, Style::Kip848).await?, kafka.embedded().client());
    let first = team.settings(&builder.clone().await?).await?;
    let second = team.settings(&builder.await?).await?;
    owning([&first, &second], [1, 1]).await;
    Ok(())
}
