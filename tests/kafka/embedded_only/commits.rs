//! Reading and writing a group's offsets through faults.

use ottla::testing::{ApiKey, Fault};
use ottla::{ErrorCode, ErrorKind, Event, Guarantee};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_committed_offset_that_cannot_be_read_yet_is_waited_for_and_never_reset() -> TestResult {
    for code in [
        ErrorCode::UNSTABLE_OFFSET_COMMIT,
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode::NOT_COORDINATOR,
    ] {
        let kafka = Kafka::in_memory(3).await?;
        let test_group = group_with_records(&kafka, GroupMode::Range).await?;
        let mut consumer = test_group.settings(&kafka.client).await?;
        ack_offsets(&mut consumer, 5).await?;
        consumer.close().await?;
        // For longer than any request may retry.
        kafka.embedded().inject(Fault::error(ApiKey::OffsetFetch, code).times(60));
        assert_eq!(ack_offsets(&mut test_group.settings(&kafka.client).await?, 1).await?, [5], "{code}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn at_most_once_delivers_nothing_while_commits_fail() -> TestResult {
    let kafka = Kafka::in_memory(4).await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let mut consumer = test_group.settings(&kafka.client).guarantee(Guarantee::AtMostOnce).await?;
    kafka.embedded().inject(Fault::drop_request(ApiKey::OffsetCommit).times(9999));
    assert!(tokio::time::timeout(millis(40_000), consumer.recv()).await.is_err());
    assert!(kafka.events.any(|event| matches!(event, Event::CommitFailed { .. })));

    kafka.embedded().clear_faults();
    assert_eq!(ack_offsets(&mut consumer, 20).await?, Vec::from_iter(0..20));
    kafka.embedded().inject(Fault::error(ApiKey::OffsetCommit, ErrorCode::GROUP_AUTHORIZATION_FAILED));
    fill(&kafka.client, &test_group.topic, 1, 20..21).await?;
    assert_fails(wait_for("the error", consumer.recv()).await, ErrorKind::Denied, &["cannot commit", "ACL"]);
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [20]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_meets_a_stale_epoch_is_tried_again() -> TestResult {
    let kafka = Kafka::in_memory(6).await?;
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    let mut consumer = test_group.settings(&kafka.client).await?;
    ack_offsets(&mut consumer, 3).await?;
    kafka.embedded().inject(Fault::error(ApiKey::OffsetCommit, ErrorCode::STALE_MEMBER_EPOCH).times(2));
    let control = consumer.control();
    consumer.close().await?;
    assert_eq!(control.committed((&test_group.topic, 0)).await?, Some(3));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn at_most_once_is_not_held_up_by_a_deleted_topic() -> TestResult {
    let kafka = Kafka::in_memory(13).await?;
    let doomed = group_with_records(&kafka, GroupMode::Range).await?.topic;
    let healthy = kafka.topic(1).await?;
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
async fn a_commit_waits_for_the_one_in_flight_even_if_that_was_cancelled() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let cluster = kafka.embedded();
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    let mut consumer = test_group.settings(&kafka.client).await?;
    let control = consumer.control();
    cluster.inject(Fault::delay(ApiKey::OffsetCommit, millis(5000)));
    ack_offsets(&mut consumer, 2).await?;
    assert!(stays_pending(control.commit()).await);

    ack_offsets(&mut consumer, 2).await?;
    assert!(stays_pending(control.commit()).await);
    assert_eq!(cluster.request_count(ApiKey::OffsetCommit), 1);
    control.commit().await?;
    assert_eq!(control.committed((&test_group.topic, 0)).await?, Some(4));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_tried_again_leaves_out_a_partition_that_was_lost_meanwhile() -> TestResult {
    let kafka = Kafka::in_memory(2).await?;
    let cluster = kafka.embedded();
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    let mut consumer = test_group.settings(&kafka.client).commit_interval(TEST_TIMEOUT).await?;
    let control = consumer.control();
    ack_offsets(&mut consumer, 3).await?;
    cluster.inject(Fault::error(ApiKey::OffsetCommit, ErrorCode::STALE_MEMBER_EPOCH).times(5));
    cluster.inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
    control.commit().await?;

    assert!(kafka.events.any(|event| matches!(event, Event::PartitionsLost { .. })));
    assert_ne!(control.committed((&test_group.topic, 0)).await?, Some(3));
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_commit_in_the_middle_of_a_rebalance_waits_for_the_new_generation() -> TestResult {
    let kafka = Kafka::in_memory(3).await?;
    let cluster = kafka.embedded();
    let test_group = group_with_records(&kafka, GroupMode::Cooperative).await?;
    let mut owner = test_group.settings(&kafka.client).await?;
    ack_offsets(&mut owner, 1).await?;
    // The newcomer's two requests pass, and the answer to the owner's is held.
    cluster.inject(Fault::delay(ApiKey::JoinGroup, millis(2000)).after(2));
    let _newcomer = test_group.settings(&kafka.client).await?;
    sleep(millis(1000)).await;

    ack_offsets(&mut owner, 2).await?;
    owner.control().commit().await?;
    assert_eq!(owner.control().committed((&test_group.topic, 0)).await?, Some(3));
    assert_eq!(kafka.events.len(), 0, "{:?}", kafka.events);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_still_lacks_its_offset_at_a_rebalance_is_read_after_it() -> TestResult {
    for mode in GroupMode::ALL {
        let kafka = Kafka::in_memory(4).await?;
        let cluster = kafka.embedded();
        let test_group = TestGroup::new(&kafka, 2, mode).await?;
        fill(&kafka.client, &test_group.topic, 2, 0..20).await?;
        kafka
            .client
            .admin()
            .alter_group_offsets(&test_group.id, [0, 1].map(|p| ((&test_group.topic, p), 7)))
            .await
            .all()?;
        cluster
            .inject(Fault::error(ApiKey::OffsetFetch, ErrorCode::UNSTABLE_OFFSET_COMMIT).times(usize::MAX));
        let mut first = test_group.settings(&kafka.client).await?;
        wait_for_assignments([&first], [2]).await;
        let mut second = test_group.settings(&kafka.client).await?;
        wait_for_assignments([&first, &second], [1, 1]).await;

        cluster.clear_faults();
        for consumer in [&mut first, &mut second] {
            assert_eq!(ack_offsets(consumer, 1).await?, [7], "{mode:?}");
        }
    }
    Ok(())
}
