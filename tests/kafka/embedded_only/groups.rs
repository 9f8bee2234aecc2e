use futures_util::StreamExt;
use ottla::testing::{ApiKey, Fault};
use ottla::{
    Control, ErrorCode, ErrorKind, Event, Guarantee, RebalanceListener, TopicPartition, async_trait,
};
use tokio::time::sleep;

use crate::support::*;

async fn team_with_records(kafka: &Kafka, style: Style) -> Outcome<Team<'_>> {
    let team = Team::new(kafka, 1, style).await?;
    fill(&kafka.client, &team.topic, 1, 0..20).await?;
    Ok(team)
}

fn heartbeat_of(style: Style) -> ApiKey {
    if style == Style::Kip848 { ApiKey::ConsumerGroupHeartbeat } else { ApiKey::Heartbeat }
}

struct Losses(Log<TopicPartition>);

#[async_trait]
impl RebalanceListener for Losses {
    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        partitions.iter().for_each(|partition| self.0.push(partition.clone()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_follows_its_coordinator_without_a_rebalance() -> Outcome {
    for style in Style::ALL {
        let kafka = Kafka::in_memory(1).await?;
        let team = team_with_records(&kafka, style).await?;
        let mut consumer = team.settings(&kafka.client).await?;
        for (round, broker) in (0..).zip([1, 2, 3]) {
            assert_eq!(ack_offsets(&mut consumer, 1).await?, [round]);
            kafka.embedded().move_coordinator(&team.group, broker)?;
            kafka.embedded().inject(Fault::drop_response(ApiKey::OffsetCommit));
            consumer.control().commit().await?;
            assert_eq!(consumer.control().committed((&team.topic, 0)).await?, Some(round + 1));
            sleep(2 * SESSION).await;
        }
        assert_eq!(kafka.events.len(), 0, "{style:?}: {:?}", kafka.events);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_fenced_or_cut_off_loses_its_partitions_without_a_commit_and_joins_again() -> Outcome
{
    for (style, is_cut_off) in Style::ALL.into_iter().flat_map(|style| [(style, false), (style, true)]) {
        let kafka = Kafka::in_memory(2).await?;
        let (team, lost) = (team_with_records(&kafka, style).await?, Log::new());
        let settings = team.settings(&kafka.client).commit_interval(PATIENCE * 9);
        let mut consumer = settings.listener(Losses(lost.clone())).await?;
        ack_offsets(&mut consumer, 2).await?;
        consumer.control().commit().await?;
        ack_offsets(&mut consumer, 1).await?;
        let late = take(&mut consumer, 1).await?;

        let fence = if style == Style::Kip848 {
            ErrorCode::FENCED_MEMBER_EPOCH
        } else {
            ErrorCode::ILLEGAL_GENERATION
        };
        let api = heartbeat_of(style);
        kafka.embedded().inject(if is_cut_off {
            Fault::drop_request(api).times(9999)
        } else {
            Fault::error(api, fence)
        });
        eventually("the listener hears", async || lost.len() == 1).await;
        kafka.embedded().clear_faults();
        assert!(kafka.events.any(|event| matches!(event, Event::PartitionsLost { .. })));
        drop(late);
        assert_eq!(ack_offsets(&mut consumer, 2).await?, [2, 3], "{style:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_committed_offset_that_cannot_be_read_yet_is_waited_for_and_never_reset() -> Outcome {
    for code in [
        ErrorCode::UNSTABLE_OFFSET_COMMIT,
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode::NOT_COORDINATOR,
    ] {
        let kafka = Kafka::in_memory(3).await?;
        let team = team_with_records(&kafka, Style::Range).await?;
        let mut consumer = team.settings(&kafka.client).await?;
        ack_offsets(&mut consumer, 5).await?;
        consumer.close().await?;
        // For longer than any request may retry.
        kafka.embedded().inject(Fault::error(ApiKey::OffsetFetch, code).times(60));
        assert_eq!(ack_offsets(&mut team.settings(&kafka.client).await?, 1).await?, [5], "{code}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn at_most_once_hands_nothing_over_while_commits_fail() -> Outcome {
    let kafka = Kafka::in_memory(4).await?;
    let team = team_with_records(&kafka, Style::Range).await?;
    let mut consumer = team.settings(&kafka.client).guarantee(Guarantee::AtMostOnce).await?;
    kafka.embedded().inject(Fault::drop_request(ApiKey::OffsetCommit).times(9999));
    assert!(tokio::time::timeout(millis(40_000), consumer.recv()).await.is_err());
    assert!(kafka.events.any(|event| matches!(event, Event::CommitFailed { .. })));

    kafka.embedded().clear_faults();
    assert_eq!(ack_offsets(&mut consumer, 20).await?, Vec::from_iter(0..20));
    kafka.embedded().inject(Fault::error(ApiKey::OffsetCommit, ErrorCode::GROUP_AUTHORIZATION_FAILED));
    fill(&kafka.client, &team.topic, 1, 20..21).await?;
    assert_fails(soon("the error", consumer.recv()).await, ErrorKind::Denied, &["cannot commit", "ACL"]);
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [20]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn close_ends_in_bounded_time_and_says_so_when_the_cluster_is_gone() -> Outcome {
    for style in Style::ALL {
        let kafka = Kafka::in_memory(5).await?;
        let team = team_with_records(&kafka, style).await?;
        let mut consumer = team.settings(&kafka.client).await?;
        ack_offsets(&mut consumer, 1).await?;
        (1..=3).try_for_each(|id| kafka.embedded().stop_broker(id))?;
        assert_fails(soon("the close", consumer.close()).await, ErrorKind::Timeout, &["cannot commit"]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_meets_a_stale_epoch_is_tried_again() -> Outcome {
    let kafka = Kafka::in_memory(6).await?;
    let team = team_with_records(&kafka, Style::Kip848).await?;
    let mut consumer = team.settings(&kafka.client).await?;
    ack_offsets(&mut consumer, 3).await?;
    kafka.embedded().inject(Fault::error(ApiKey::OffsetCommit, ErrorCode::STALE_MEMBER_EPOCH).times(2));
    let control = consumer.control();
    consumer.close().await?;
    assert_eq!(control.committed((&team.topic, 0)).await?, Some(3));
    Ok(())
}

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
async fn closing_or_dropping_every_handle_leaves_no_task_behind() -> Outcome {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let kafka = Kafka::in_memory(9).await?;
    let team = team_with_records(&kafka, Style::Kip848).await?;
    sleep(millis(10_000)).await;
    let before = tasks();
    for closes in [true, false] {
        let client = kafka.builder().await?;
        let (producer, mut consumer) = (client.producer().await?, team.settings(&client).await?);
        producer.send(numbered(&team.topic, 0)).await?;
        ack_offsets(&mut consumer, 1).await?;
        assert!(tasks() > before);
        if closes {
            tokio::try_join!(producer.close(), consumer.close())?;
        }
    }
    eventually("all tasks have ended", async || tasks() == before).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn under_kip848_a_held_instance_id_is_waited_for_and_then_refused() -> Outcome {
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
async fn a_member_whose_join_hangs_stops_reading_once_the_group_has_gone_on() -> Outcome {
    let kafka = Kafka::in_memory(11).await?;
    let (team, lost) = (team_with_records(&kafka, Style::Cooperative).await?, Log::new());
    let mut first = team.settings(&kafka.client).listener(Losses(lost.clone())).await?;
    ack_offsets(&mut first, 1).await?;
    // The newcomer's two requests pass, and the answer to the owner's is held.
    kafka.embedded().inject(Fault::delay(ApiKey::JoinGroup, millis(200_000)).after(2));
    let _second = team.settings(&kafka.client).await?;
    sleep(SESSION + millis(1000)).await;
    assert_eq!(lost.len(), 1);
    eventually("it has joined again", async || first.control().is_member()).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_nobody_polls_does_not_hide_a_stall() -> Outcome {
    let kafka = Kafka::in_memory(12).await?;
    let team = Team::new(&kafka, 1, Style::Range).await?;
    let mut consumer = team.settings(&kafka.client).max_poll_interval(millis(10_000)).await?;
    let (control, mut stream) = (consumer.control(), consumer.stream());
    assert!(stays_pending(stream.next()).await && control.is_member());
    fill(&kafka.client, &team.topic, 1, 0..1).await?;
    eventually("it has left", async || !control.is_member()).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn at_most_once_is_not_held_up_by_a_deleted_topic() -> Outcome {
    let kafka = Kafka::in_memory(13).await?;
    let (doomed, healthy) = (team_with_records(&kafka, Style::Range).await?.topic, kafka.topic(1).await?);
    let builder = kafka.client.consumer("g").assign([(&doomed, 0), (&healthy, 0)]);
    let mut consumer = builder.guarantee(Guarantee::AtMostOnce).max_loss(2).await?;
    ack_offsets(&mut consumer, 1).await?;
    kafka.client.admin().delete_topic(&doomed).await?;
    sleep(millis(2000)).await;
    fill(&kafka.client, &healthy, 1, 0..1).await?;
    assert_eq!(take(&mut consumer, 1).await?[0].topic(), healthy);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_keeps_its_control_is_freed() -> Outcome {
    struct Keeper(Log<Control>, #[expect(dead_code)] std::sync::Arc<()>);

    #[async_trait]
    impl RebalanceListener for Keeper {
        async fn assigned(&self, control: &Control, _: &[TopicPartition]) {
            self.0.push(control.clone());
        }
    }

    let kafka = Kafka::in_memory(14).await?;
    let (team, token) = (team_with_records(&kafka, Style::Range).await?, std::sync::Arc::new(()));
    let mut consumer = team.settings(&kafka.client).listener(Keeper(Log::new(), token.clone())).await?;
    ack_offsets(&mut consumer, 1).await?;
    consumer.close().await?;
    assert_eq!(std::sync::Arc::strong_count(&token), 1);
    Ok(())
}
