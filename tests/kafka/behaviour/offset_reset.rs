//! Where a group starts without a valid offset.

use ottla::{ErrorKind, StartAt};

use crate::support::*;

#[tokio::test]
async fn a_group_that_starts_at_the_end_skips_nothing_over_a_crash() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let first = test_group
        .join_with(|settings| settings.start_at(StartAt::Latest).commit_interval(TEST_TIMEOUT * 2))
        .await?;
    eventually("the start is committed", async || {
        commits_of(&kafka, &test_group.id, &test_group.topic, 1).await.unwrap() == [Some(20)]
    })
    .await;
    first.crash().await?;

    fill(&kafka.client, &test_group.topic, 1, 20..25).await?;
    let mut second = test_group.settings(&kafka.client).start_at(StartAt::Latest).await?;
    assert_eq!(ack_numbers(&mut second, 5).await?, [20, 21, 22, 23, 24]);
    Ok(())
}

#[tokio::test]
async fn an_offset_out_of_range_can_fail_without_moving() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let admin = kafka.client.admin();
    admin.alter_group_offsets(&test_group.id, [((&test_group.topic, 0), 3)]).await.all()?;
    admin.delete_records([((&test_group.topic, 0), 10)]).await.all()?;

    let mut consumer = test_group.settings(&kafka.client).fail_on_out_of_range(true).await?;
    let error = assert_fails(
        wait_for("the error", consumer.recv()).await,
        ErrorKind::OffsetOutOfRange,
        &["offset 3"],
    );
    assert_eq!((error.offset(), error.is_fatal()), (Some(3), false));
    consumer.control().commit().await?;
    assert_eq!(commits_of(&kafka, &test_group.id, &test_group.topic, 1).await?, [Some(3)]);

    consumer.control().seek((&test_group.topic, 0), StartAt::Offset(15))?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [15]);
    Ok(())
}

#[tokio::test]
async fn a_start_or_a_seek_that_is_out_of_range_is_not_committed() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let mut consumer =
        test_group.settings(&kafka.client).start_at(StartAt::Offset(99)).fail_on_out_of_range(true).await?;
    assert_fails(wait_for("the error", consumer.recv()).await, ErrorKind::OffsetOutOfRange, &["offset 99"]);
    consumer.control().seek((&test_group.topic, 0), StartAt::Offset(77))?;
    assert_fails(wait_for("the error", consumer.recv()).await, ErrorKind::OffsetOutOfRange, &["offset 77"]);
    consumer.close().await?;
    assert_eq!(commits_of(&kafka, &test_group.id, &test_group.topic, 1).await?, [None]);
    Ok(())
}

#[tokio::test]
async fn a_missing_offset_can_fail_without_a_commit() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let mut consumer = test_group.settings(&kafka.client).require_committed_offset().await?;
    assert_fails(
        wait_for("the error", consumer.recv()).await,
        ErrorKind::NoCommittedOffset,
        &[&test_group.topic],
    );
    consumer.close().await?;
    assert_eq!(commits_of(&kafka, &test_group.id, &test_group.topic, 1).await?, [None]);
    Ok(())
}
