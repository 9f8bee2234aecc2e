//! Who owns what, as members come and go.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use ottla::assignor::{Assignment, Assignor, CooperativeSticky, Group, Range, RoundRobin};
use ottla::{
    Consumer, ConsumerBuilder, Control, ErrorKind, Isolation, NewTopic, RebalanceListener, TopicPartition,
    async_trait,
};

use crate::support::*;

/// Records each call, with its partitions.
#[derive(Clone)]
pub(super) struct RecordingListener(pub(super) Recorder<(&'static str, Vec<u32>)>);

impl RecordingListener {
    fn note(&self, what: &'static str, partitions: &[TopicPartition]) {
        self.0.push((what, partitions.iter().map(TopicPartition::partition).collect()));
    }
}

#[async_trait]
impl RebalanceListener for RecordingListener {
    async fn assigned(&self, _: &Control, partitions: &[TopicPartition]) {
        self.note("assigned", partitions);
    }

    async fn revoked(&self, _: &Control, partitions: &[TopicPartition]) {
        self.note("revoked", partitions);
    }

    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        self.note("lost", partitions);
    }
}

#[tokio::test]
async fn partitions_spread_over_members_and_an_idle_one_takes_over() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in kafka.group_modes().await? {
        let test_group = TestGroup::new(&kafka, 4, mode).await?;
        let mut members = Vec::new();
        for counts in [&[4][..], &[2, 2], &[2, 1, 1], &[1, 1, 1, 1], &[1, 1, 1, 1, 0], &[1, 1, 1, 1, 0, 0]] {
            members.push(test_group.join().await?);
            wait_for_balance(&members, counts).await;
        }
        fill(&kafka.client, &test_group.topic, 4, 0..400).await?;
        eventually("all is read", async || {
            members.iter().map(|member| member.handled.len()).sum::<usize>() == 400
        })
        .await;
        for member in members.iter().filter(|member| member.handled.len() > 0) {
            let handled = member.handled.entries();
            assert!(
                handled.iter().map(|one| one.number).eq((handled[0].partition..400).step_by(4)),
                "{mode:?}"
            );
        }

        let owner = |members: &[Member]| members.iter().position(|member| !member.partitions().is_empty());
        members.remove(owner(&members).ok_or("no owner")?).close().await?;
        wait_for_balance(&members, &[1, 1, 1, 1, 0]).await;
        members.remove(owner(&members).ok_or("no owner")?).crash().await?;
        wait_for_balance(&members, &[1, 1, 1, 1]).await;
        fill(&kafka.client, &test_group.topic, 4, 400..404).await?;
        eventually("each has read", async || {
            members.iter().all(|member| member.handled.any(|one| one.number >= 400))
        })
        .await;
    }
    Ok(())
}

#[tokio::test]
async fn separate_groups_each_get_every_record() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    fill(&kafka.client, &topic, 3, 0..90).await?;
    for _ in 0..2 {
        let mut consumer = kafka.client.consumer(unique("group")).subscribe([&topic]).until_end().await?;
        let mut numbers = BTreeSet::new();
        while let Some(message) = wait_for("the end", consumer.recv()).await? {
            assert!(numbers.insert(number_of(message.value())));
            message.ack();
        }
        assert_eq!(numbers, BTreeSet::from_iter(0..90));
        consumer.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn members_that_read_to_the_end_share_the_work_and_all_stop() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in kafka.group_modes().await? {
        let test_group = TestGroup::new(&kafka, 5, mode).await?;
        fill(&kafka.client, &test_group.topic, 4, 0..400).await?;
        let read = async || {
            let mut consumer = test_group.settings(&kafka.client).until_end().await?;
            let mut numbers = Vec::new();
            while let Some(message) = consumer.recv().await? {
                tokio::time::sleep(millis(3)).await;
                numbers.push(number_of(message.value()));
                message.ack();
            }
            consumer.close().await.map(|()| numbers)
        };
        let (first, second) = wait_for("the end", async { tokio::try_join!(read(), read()) }).await?;
        let mut numbers = [first, second].concat();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..400), "{mode:?}");
    }
    Ok(())
}

#[tokio::test]
async fn members_that_commit_manually_reach_an_end_that_lies_behind_markers() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Range).await?;
    let mut producer = kafka.client.producer().transactional(unique("writer")).await?;
    let transaction = producer.begin().await?;
    transaction.send(numbered(&test_group.topic, 0).with_partition(0)).await?;
    transaction.commit().await?;
    let transaction = producer.begin().await?;
    transaction.send(numbered(&test_group.topic, 1).with_partition(1)).await?.await?;
    transaction.abort().await?;
    // Brokers write markers after they have answered.
    tokio::time::sleep(millis(500)).await;

    let member = || {
        test_group.settings(&kafka.client).isolation(Isolation::ReadCommitted).commit_manually().until_end()
    };
    let mut first = member().await?;
    let mut second = member().await?;
    wait_for_assignments([&first, &second], [1, 1]).await;
    // Neither closes, which would give its partition to the other.
    let read = async |consumer: &mut Consumer| {
        let mut numbers = Vec::new();
        while let Some(message) = consumer.recv().await? {
            // The other must wait for this, however long it takes.
            tokio::time::sleep(millis(3000)).await;
            consumer.control().commit_offsets([(message.topic_partition(), message.offset() + 1)]).await?;
            numbers.push(number_of(message.value()));
        }
        Ok::<_, ottla::Error>((numbers, consumer.control().committed((&test_group.topic, 0)).await?))
    };
    let (first, second) =
        wait_for("the end", async { tokio::try_join!(read(&mut first), read(&mut second)) }).await?;
    assert_eq!(([first.0, second.0].concat(), first.1, second.1), (vec![0], Some(1), Some(1)));
    Ok(())
}

#[tokio::test]
async fn only_an_eager_member_gives_up_what_it_keeps() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in kafka.group_modes().await? {
        let test_group = TestGroup::new(&kafka, 4, mode).await?;
        let calls = RecordingListener(Recorder::new());
        let listener = calls.clone();
        let mut members = vec![test_group.join_with(|settings| settings.listener(listener)).await?];
        wait_for_balance(&members, &[4]).await;
        members.push(test_group.join().await?);
        wait_for_balance(&members, &[2, 2]).await;
        let kept = members[0].partitions();
        let moved = members[1].partitions();
        members.remove(0).close().await?;

        let mut expected =
            vec![("assigned", vec![0, 1, 2, 3]), ("revoked", moved), ("revoked", kept.clone())];
        if matches!(mode, GroupMode::Range | GroupMode::RoundRobin) {
            expected.splice(1..2, [("revoked", vec![0, 1, 2, 3]), ("assigned", kept)]);
        }
        assert_eq!(calls.0.entries(), expected, "{mode:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_listener_can_seek_first_and_can_outlast_the_session_to_ack() -> TestResult {
    struct Slow(std::sync::Mutex<Vec<ottla::Received>>);

    #[async_trait]
    impl RebalanceListener for Slow {
        async fn assigned(&self, control: &Control, partitions: &[TopicPartition]) {
            tokio::time::sleep(millis(300)).await;
            control.seek(&partitions[0], ottla::StartAt::Offset(5)).unwrap();
        }

        async fn revoked(&self, _: &Control, _: &[TopicPartition]) {
            tokio::time::sleep(SESSION_TIMEOUT + millis(1000)).await;
            self.0.lock().unwrap().drain(..).for_each(ottla::Received::ack);
        }
    }

    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    fill(&kafka.client, &test_group.topic, 1, 0..10).await?;
    let listener = std::sync::Arc::new(Slow(Default::default()));
    let mut consumer = test_group.settings(&kafka.client).listener(listener.clone()).await?;
    let control = consumer.control();
    let held = take(&mut consumer, 2).await?;
    assert_eq!(held[0].offset(), 5);
    *listener.0.lock().unwrap() = held;
    consumer.close().await?;
    assert_eq!(control.committed((&test_group.topic, 0)).await?, Some(7));
    Ok(())
}

#[tokio::test]
async fn a_member_that_stops_taking_messages_leaves_and_gets_an_error_but_one_that_pauses_stays() -> TestResult
{
    let kafka = Kafka::start().await?;
    for mode in kafka.group_modes().await? {
        let test_group = TestGroup::new(&kafka, 1, mode).await?;
        fill(&kafka.client, &test_group.topic, 1, 0..10).await?;
        let mut consumer = test_group.settings(&kafka.client).max_poll_interval(millis(1000)).await?;
        let control = consumer.control();
        take(&mut consumer, 1).await?.remove(0).ack();
        control.pause((&test_group.topic, 0))?;
        tokio::time::sleep(millis(1600)).await;
        assert_eq!(control.assignment().len(), 1);

        control.resume((&test_group.topic, 0))?;
        eventually("it has left", async || control.assignment().is_empty()).await;
        let received = wait_for("the error", consumer.recv()).await;
        assert!(!assert_fails(received, ErrorKind::Stalled, &["1s", "max_poll_interval"]).is_fatal());
        assert_eq!(take(&mut consumer, 1).await?[0].offset(), 1, "{mode:?}");
    }
    Ok(())
}

#[tokio::test]
async fn by_default_a_member_joins_a_classic_group_on_its_terms() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 4, GroupMode::RoundRobin).await?;
    let mut members = vec![test_group.join().await?];
    wait_for_balance(&members, &[4]).await;
    let group = test_group.id.clone();
    let topic = test_group.topic.clone();
    members.push(Member::start(kafka.builder(), |client| client.consumer(group).subscribe([topic])).await?);
    wait_for_balance(&members, &[2, 2]).await;
    assert!([vec![0, 2], vec![1, 3]].contains(&members[1].partitions()));
    Ok(())
}

#[tokio::test]
async fn a_cooperative_group_turns_eager_without_a_duplicate() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 6, GroupMode::Cooperative).await?;
    let flexible = |settings: ConsumerBuilder| settings.assignor(Range);
    let mut members = vec![test_group.join_with(flexible).await?, test_group.join_with(flexible).await?];
    wait_for_balance(&members, &[3, 3]).await;
    fill(&kafka.client, &test_group.topic, 6, 0..60).await?;
    members.push(TestGroup { mode: GroupMode::Range, ..test_group.clone() }.join().await?);
    wait_for_balance(&members, &[2, 2, 2]).await;
    fill(&kafka.client, &test_group.topic, 6, 60..120).await?;
    let handled =
        || Vec::from_iter(members.iter().flat_map(|member| member.handled.entries()).map(|one| one.number));
    eventually("all is read", async || BTreeSet::from_iter(handled()).len() == 120).await;
    assert_eq!(handled().len(), 120);
    Ok(())
}

#[tokio::test]
async fn a_member_that_shares_no_assignor_with_its_group_is_refused() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    let members = [test_group.join().await?];
    wait_for_balance(&members, &[1]).await;
    let builder = kafka.client.consumer(&test_group.id).subscribe([&test_group.topic]);
    let mut incompatible = builder.assignor(CooperativeSticky).assignor(RoundRobin).await?;
    assert_fails(
        wait_for("the refusal", incompatible.recv()).await,
        ErrorKind::Broker,
        &["share no assignor"],
    );
    Ok(())
}

#[tokio::test]
async fn the_users_own_assignor_decides_unless_it_breaks_the_rules() -> TestResult {
    /// Gives this many partitions, from the first on, to the first member.
    struct AllToFirst(usize);

    impl Assignor for AllToFirst {
        fn name(&self) -> &str {
            "first"
        }

        fn assign(&self, group: &Group) -> Assignment {
            let mut assignment = Assignment::new();
            for partition in group.partitions().take(self.0) {
                assignment.give(partition, &group.members()[0]);
            }
            assignment
        }
    }

    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    let builder = |group| kafka.client.consumer(group).subscribe([&topic]).heartbeat_interval(millis(100));
    let group = unique("group");
    let standby = builder(group.clone()).assignor(AllToFirst(3)).instance_id("b").await?;
    eventually("it has all", async || standby.control().assignment().len() == 3).await;
    let preferred = builder(group).assignor(AllToFirst(3)).instance_id("a").await?;
    eventually("all have moved", async || preferred.control().assignment().len() == 3).await;
    assert_eq!(standby.control().assignment(), []);

    let mut broken = builder(unique("group")).assignor(AllToFirst(2)).await?;
    assert_fails(
        wait_for("the error", broken.recv()).await,
        ErrorKind::InvalidInput,
        &["\"first\"", "-2 to nobody"],
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_call_works_on_a_spawned_task_with_acks_from_others() -> TestResult {
    let kafka = Kafka::start().await?;
    let (builder, topic) = (kafka.builder(), unique("topic"));
    let work = tokio::spawn(async move {
        let client = builder.await?;
        client.admin().create_topic(NewTopic::new(&topic).partitions(1)).await?;
        fill(&client, &topic, 1, 0..3000).await?;
        let mut consumer = client.consumer(unique("group")).subscribe([&topic]).until_end().await?;
        let (control, partition) = (consumer.control(), (&topic, 0));
        for message in consumer.recv().await?.into_iter().chain(consumer.stream().next().await.transpose()?) {
            tokio::spawn(async move { message.ack() });
        }
        control.subscribe([&topic]).await?;
        control.commit_offsets([(partition, 1)]).await?;
        while let Some(batch) = consumer.recv_batch(7).await? {
            tokio::spawn(async move { batch.ack() });
        }
        control.commit().await?;
        assert_eq!((control.position(partition).await?, control.lag(partition).await?), (3000, 0));
        consumer.close().await?;
        assert_eq!(control.committed(partition).await?, Some(3000));
        TestResult::Ok(client.admin().delete_topic(&topic).await?)
    });
    wait_for("the task", work).await?
}
