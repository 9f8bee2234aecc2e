//! Groups under KIP-848, and groups that mix it with the classic protocol. These need Kafka 4.4.

use ottla::{ConsumerBuilder, ErrorCode, ErrorKind};

use crate::support::*;

#[tokio::test]
async fn the_server_assignor_can_be_chosen() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 4, GroupMode::Kip848).await?;
    let by_range = |settings: ConsumerBuilder| settings.server_assignor("range");
    let members = [test_group.join_with(by_range).await?, test_group.join_with(by_range).await?];
    wait_for_balance(&members, &[2, 2]).await;
    let mut unknown = test_group.settings(&kafka.client).server_assignor("fair").await?;
    assert_fails(
        wait_for("the error", unknown.recv()).await,
        ErrorKind::Broker,
        &["group.consumer.assignors"],
    );
    Ok(())
}

#[tokio::test]
async fn an_earlier_epoch_commits_only_partitions_that_were_held_then() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
    let mut producer = kafka.client.producer().transactional(unique("copier")).await?;
    let mut consumer = test_group.settings(&kafka.client).commit_manually().await?;
    ack_offsets(&mut consumer, 1).await?;
    let earlier = consumer.membership()?;
    kafka.client.admin().grow_topic(&test_group.topic, 2).await?;
    wait_for_assignments([&consumer], [2]).await;

    let transaction = producer.begin().await?;
    transaction.send_offsets(&earlier, [((&test_group.topic, 0), 1)]).await?;
    let error = transaction.send_offsets(&earlier, [((&test_group.topic, 1), 0)]).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::ILLEGAL_GENERATION));
    Ok(())
}

#[tokio::test]
async fn a_running_classic_group_is_upgraded_and_downgraded_without_a_duplicate() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in [GroupMode::Range, GroupMode::Cooperative] {
        let classic = TestGroup::new(&kafka, 4, mode).await?;
        let mut members = vec![classic.join().await?];
        wait_for_balance(&members, &[4]).await;
        fill(&kafka.client, &classic.topic, 4, 0..100).await?;

        members.push(TestGroup { mode: GroupMode::Kip848, ..classic.clone() }.join().await?);
        wait_for_balance(&members, &[2, 2]).await;
        fill(&kafka.client, &classic.topic, 4, 100..200).await?;

        let mut handled = members.remove(1).close().await?;
        wait_for_balance(&members, &[4]).await;
        fill(&kafka.client, &classic.topic, 4, 200..300).await?;
        eventually("all is read", async || handled.len() + members[0].handled.len() >= 300).await;
        handled.extend(members.remove(0).close().await?);
        assert_eq!(sorted(handled.iter().map(|one| one.number).collect()), Vec::from_iter(0..300));
    }
    Ok(())
}

#[tokio::test]
async fn a_cooperative_member_loses_nothing_when_the_epoch_rises_by_more_than_one() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 10, GroupMode::Kip848).await?;
    let losses = LostPartitions::new();
    let mut members = vec![test_group.join().await?];
    wait_for_balance(&members, &[10]).await;
    let classic = TestGroup { mode: GroupMode::Cooperative, ..test_group.clone() };
    let listener = losses.clone();
    // A slow heartbeat lets several members join between two of them.
    let slow =
        |settings: ConsumerBuilder| settings.heartbeat_interval(seconds(2)).session_timeout(seconds(20));
    members.push(classic.join_with(move |settings| slow(settings).listener(listener)).await?);
    wait_for_balance(&members, &[5, 5]).await;

    let newcomers = tokio::try_join!(test_group.join(), test_group.join(), test_group.join())?;
    members.extend(<[Member; 3]>::from(newcomers));
    wait_for_balance(&members, &[2; 5]).await;
    assert_eq!(losses.entries(), []);
    Ok(())
}
