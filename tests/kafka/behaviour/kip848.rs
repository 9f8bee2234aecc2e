//! Groups under KIP-848, and groups that mix it with the classic protocol. These need Kafka 4.4.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ottla::admin::GroupState;
use ottla::{ConsumerBuilder, ErrorCode, ErrorKind, Event, Guarantee};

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

async fn wait_for_first_round(classic: &TestGroup<'_>) {
    eventually("the first round has ended", async || {
        let group = classic.kafka.client.admin().describe_group(&classic.id).await.unwrap();
        group.members.len() == 2 && group.state == GroupState::Stable
    })
    .await;
}

#[tokio::test]
async fn a_member_does_not_upgrade_its_group_between_two_cooperative_rounds() -> TestResult {
    let kafka = Kafka::start().await?;
    let classic = TestGroup::new(&kafka, 2, GroupMode::Cooperative).await?;
    fill(&kafka.client, &classic.topic, 2, 0..2).await?;
    let mut old = classic.settings(&kafka.client).ack_timeout(TEST_TIMEOUT).await?;
    // The old member's revocation waits for these acks, so the group stays between its two rounds.
    let held = take(&mut old, 2).await?;
    let second = classic.join().await?;
    wait_for_first_round(&classic).await;
    let new = TestGroup { mode: GroupMode::Kip848, ..classic.clone() }.join().await?;
    tokio::time::sleep(seconds(2)).await;

    held.into_iter().for_each(ottla::Received::ack);
    eventually("the group is upgraded", async || new.control.is_member()).await;
    old.close().await?;
    let members = [second, new];
    wait_for_balance(&members, &[1, 1]).await;
    for member in members {
        assert_eq!(member.close().await?, []);
    }
    Ok(())
}

#[tokio::test]
async fn an_upgrade_between_two_cooperative_rounds_writes_no_output_twice() -> TestResult {
    let kafka = Kafka::start().await?;
    let (classic, output) = (TestGroup::new(&kafka, 2, GroupMode::Cooperative).await?, kafka.topic(1).await?);
    fill(&kafka.client, &classic.topic, 2, 0..2).await?;
    let (calls, may_finish) = (Recorder::new(), Arc::new(AtomicBool::new(false)));
    let start = async |mode, may_finish: Arc<AtomicBool>| {
        let settings = TestGroup { mode, ..classic.clone() }.settings(&kafka.client);
        let settings = match mode {
            // It soon stops waiting for the second round, and then acts as another client's member would.
            GroupMode::Kip848 => settings.max_poll_interval(seconds(3)),
            _ => settings.ack_timeout(seconds(120)),
        };
        let consumer = settings.guarantee(Guarantee::exactly_once_kafka(unique("id"))).await?;
        let (calls, output) = (calls.clone(), output.clone());
        Ok::<_, ottla::Error>(BackgroundRun::start(consumer.run(async move |message, mut out| {
            calls.push(());
            while !may_finish.load(Ordering::SeqCst) {
                tokio::time::sleep(millis(10)).await;
            }
            out.push(numbered(&output, number_of(message.value())));
            Ok(out)
        })))
    };
    let old = start(GroupMode::Cooperative, may_finish.clone()).await?;
    eventually("both handlers run", async || calls.len() == 2).await;
    // The old member's revocation waits for its handler, so the group stays between its two rounds.
    let second = start(GroupMode::Cooperative, Arc::new(true.into())).await?;
    wait_for_first_round(&classic).await;
    let new = start(GroupMode::Kip848, Arc::new(true.into())).await?;
    committed_numbers(&kafka, &output, 1).await;

    may_finish.store(true, Ordering::SeqCst);
    committed_numbers(&kafka, &output, 2).await;
    for running in [old, second, new] {
        running.stop().await?;
    }
    assert_eq!(sorted(numbers_in(&kafka, &output).await?), [0, 1]);
    let is_the_abort = |event: &Event| event.to_string().contains("upgraded to KIP-848");
    assert!(kafka.events.any(is_the_abort), "{:?}", kafka.events);
    Ok(())
}
