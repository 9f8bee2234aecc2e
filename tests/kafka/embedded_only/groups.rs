use futures_util::StreamExt;
use ottla::testing::{ApiKey, Fault};
use ottla::{Control, ErrorCode, ErrorKind, Event, RebalanceListener, StartAt, TopicPartition, async_trait};
use tokio::time::sleep;

use crate::support::*;

fn heartbeat_of(mode: GroupMode) -> ApiKey {
    if mode == GroupMode::Kip848 { ApiKey::ConsumerGroupHeartbeat } else { ApiKey::Heartbeat }
}

struct LossListener(Recorder<TopicPartition>);

#[async_trait]
impl RebalanceListener for LossListener {
    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.0.push(partition.clone());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_follows_its_coordinator_without_a_rebalance() -> TestResult {
    for mode in GroupMode::ALL {
        let kafka = Kafka::in_memory(1).await?;
        let test_group = group_with_records(&kafka, mode).await?;
        let mut consumer = test_group.settings(&kafka.client).await?;
        for (round, broker) in (0..).zip([1, 2, 3]) {
            assert_eq!(ack_offsets(&mut consumer, 1).await?, [round]);
            kafka.embedded().move_coordinator(&test_group.id, broker)?;
            kafka.embedded().inject(Fault::drop_response(ApiKey::OffsetCommit));
            consumer.control().commit().await?;
            assert_eq!(consumer.control().committed((&test_group.topic, 0)).await?, Some(round + 1));
            sleep(2 * SESSION_TIMEOUT).await;
        }
        assert_eq!(kafka.events.len(), 0, "{mode:?}: {:?}", kafka.events);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_fenced_or_cut_off_loses_its_partitions_without_a_commit_and_joins_again()
-> TestResult {
    let faults = ["fenced", "forgotten", "cut off"];
    for (mode, fault) in GroupMode::ALL.into_iter().flat_map(|mode| faults.map(|fault| (mode, fault))) {
        let kafka = Kafka::in_memory(2).await?;
        let test_group = group_with_records(&kafka, mode).await?;
        let lost = Recorder::new();
        let settings = test_group.settings(&kafka.client).commit_interval(TEST_TIMEOUT * 9);
        let mut consumer = settings.listener(LossListener(lost.clone())).await?;
        ack_offsets(&mut consumer, 2).await?;
        consumer.control().commit().await?;
        ack_offsets(&mut consumer, 1).await?;
        let late = take(&mut consumer, 1).await?;

        let fence = if mode == GroupMode::Kip848 {
            ErrorCode::FENCED_MEMBER_EPOCH
        } else {
            ErrorCode::ILLEGAL_GENERATION
        };
        let api = heartbeat_of(mode);
        kafka.embedded().inject(match fault {
            "fenced" => Fault::error(api, fence),
            "forgotten" => Fault::error(api, ErrorCode::UNKNOWN_MEMBER_ID),
            _ => Fault::drop_request(api).times(9999),
        });
        eventually("the listener hears", async || lost.len() == 1).await;
        kafka.embedded().clear_faults();
        assert!(kafka.events.any(|event| matches!(event, Event::PartitionsLost { .. })));
        drop(late);
        assert_eq!(ack_offsets(&mut consumer, 2).await?, [2, 3], "{mode:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_cannot_join_says_so_once_for_each_outage_and_keeps_trying() -> TestResult {
    for mode in GroupMode::ALL {
        let kafka = Kafka::in_memory(3).await?;
        let test_group = group_with_records(&kafka, mode).await?;
        let join = if mode == GroupMode::Kip848 { ApiKey::ConsumerGroupHeartbeat } else { ApiKey::JoinGroup };
        // What a broker answers when it has failed to load the group.
        let refuse = |api| kafka.embedded().inject(Fault::error(api, ErrorCode::NOT_COORDINATOR).times(9999));
        refuse(join);
        let mut consumer = test_group.settings(&kafka.client).await?;
        for outages in 1..=2 {
            sleep(3 * TEST_TIMEOUT).await;
            let reported = kafka.events.entries().into_iter().filter(|event| {
                matches!(event, Event::GroupUnreachable { group, error, .. }
                    if *group == test_group.id && error.to_string().contains("NOT_COORDINATOR"))
            });
            assert_eq!(reported.count(), outages, "{mode:?}: {:?}", kafka.events);
            kafka.embedded().clear_faults();
            assert_eq!(ack_offsets(&mut consumer, 1).await?, [outages as i64 - 1], "{mode:?}");
            consumer.control().commit().await?;
            [join, heartbeat_of(mode)].into_iter().for_each(refuse);
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_cannot_even_choose_its_protocol_says_so_too() -> TestResult {
    for (api, code) in [
        (ApiKey::FindCoordinator, ErrorCode::COORDINATOR_NOT_AVAILABLE),
        (ApiKey::DescribeGroups, ErrorCode::NOT_COORDINATOR),
    ] {
        let kafka = Kafka::in_memory(3).await?;
        let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
        kafka.embedded().inject(Fault::error(api, code).times(9999));
        let mut consumer = kafka.client.consumer(&test_group.id).subscribe([&test_group.topic]).await?;
        sleep(3 * TEST_TIMEOUT).await;
        let reported = kafka.events.entries().into_iter().filter(
            |event| matches!(event, Event::GroupUnreachable { error, .. } if error.code() == Some(code)),
        );
        assert_eq!(reported.count(), 1, "{api:?}: {:?}", kafka.events);
        kafka.embedded().clear_faults();
        assert_eq!(ack_offsets(&mut consumer, 1).await?, [0], "{api:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn close_ends_in_bounded_time_and_says_so_when_the_cluster_is_gone() -> TestResult {
    for mode in GroupMode::ALL {
        let kafka = Kafka::in_memory(5).await?;
        let test_group = group_with_records(&kafka, mode).await?;
        let mut consumer = test_group.settings(&kafka.client).await?;
        ack_offsets(&mut consumer, 1).await?;
        for id in 1..=3 {
            kafka.embedded().stop_broker(id)?;
        }
        assert_fails(wait_for("the close", consumer.close()).await, ErrorKind::Timeout, &["cannot commit"]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn closing_or_dropping_every_handle_leaves_no_task_behind() -> TestResult {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let kafka = Kafka::in_memory(9).await?;
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    sleep(millis(10_000)).await;
    let before = tasks();
    for closes in [true, false] {
        let client = kafka.builder().await?;
        let producer = client.producer().await?;
        let mut consumer = test_group.settings(&client).await?;
        producer.send(numbered(&test_group.topic, 0)).await?;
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
async fn a_member_whose_join_hangs_stops_reading_once_the_group_has_gone_on() -> TestResult {
    let kafka = Kafka::in_memory(11).await?;
    let test_group = group_with_records(&kafka, GroupMode::Cooperative).await?;
    let lost = Recorder::new();
    let mut first = test_group.settings(&kafka.client).listener(LossListener(lost.clone())).await?;
    ack_offsets(&mut first, 1).await?;
    // The newcomer's two requests pass, and the answer to the owner's is held.
    kafka.embedded().inject(Fault::delay(ApiKey::JoinGroup, millis(200_000)).after(2));
    let _second = test_group.settings(&kafka.client).await?;
    sleep(SESSION_TIMEOUT + millis(1000)).await;
    assert_eq!(lost.len(), 1);
    eventually("it has joined again", async || first.control().is_member()).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_nobody_polls_does_not_hide_a_stall() -> TestResult {
    let kafka = Kafka::in_memory(12).await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    let mut consumer = test_group.settings(&kafka.client).max_poll_interval(millis(10_000)).await?;
    let control = consumer.control();
    let mut stream = consumer.stream();
    assert!(stays_pending(stream.next()).await && control.is_member());
    fill(&kafka.client, &test_group.topic, 1, 0..1).await?;
    eventually("it has left", async || !control.is_member()).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_keeps_its_control_is_freed() -> TestResult {
    struct KeepsControl(Recorder<Control>, #[expect(dead_code)] std::sync::Arc<()>);

    #[async_trait]
    impl RebalanceListener for KeepsControl {
        async fn assigned(&self, control: &Control, _: &[TopicPartition]) {
            self.0.push(control.clone());
        }
    }

    let kafka = Kafka::in_memory(14).await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let token = std::sync::Arc::new(());
    let mut consumer =
        test_group.settings(&kafka.client).listener(KeepsControl(Recorder::new(), token.clone())).await?;
    ack_offsets(&mut consumer, 1).await?;
    consumer.close().await?;
    assert_eq!(std::sync::Arc::strong_count(&token), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_closes_hands_its_partitions_over_without_waiting_for_its_session() -> TestResult {
    for mode in GroupMode::ALL {
        let kafka = Kafka::in_memory(15).await?;
        let test_group = TestGroup::new(&kafka, 2, mode).await?;
        let leaving = test_group.settings(&kafka.client).await?;
        let staying = test_group.settings(&kafka.client).await?;
        wait_for_assignments([&leaving, &staying], [1, 1]).await;
        leaving.close().await?;
        sleep(millis(1000)).await;
        assert_eq!(staying.control().assignment().len(), 2, "{mode:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_that_starts_at_the_end_commits_that_however_slow_its_join() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let member = || test_group.settings(&kafka.client).start_at(StartAt::Latest).until_end();
    kafka.embedded().inject(Fault::delay(ApiKey::JoinGroup, millis(5000)));
    let mut first = member().await?;
    assert!(first.recv().await?.is_none());
    first.close().await?;

    fill(&kafka.client, &test_group.topic, 1, 20..21).await?;
    assert_eq!(ack_offsets(&mut member().await?, 1).await?, [20]);
    Ok(())
}
