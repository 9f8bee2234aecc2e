//! Who owns what, as members come and go.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use ottla::assignor::{Assignment, Assignor, CooperativeSticky, Group, Range, RoundRobin};
use ottla::{
    Consumer, ConsumerBuilder, Control, ErrorKind, Isolation, NewTopic, RebalanceListener, TopicPartition,
    async_trait,
};

use crate::support::*;

/// Notes each call, with its partitions.
#[derive(Clone)]
pub(super) struct Diary(pub(super) Log<(&'static str, Vec<u32>)>);

impl Diary {
    fn note(&self, what: &'static str, partitions: &[TopicPartition]) {
        self.0.push((what, partitions.iter().map(TopicPartition::partition).collect()));
    }
}

#[async_trait]
impl RebalanceListener for Diary {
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
async fn partitions_spread_over_members_and_an_idle_one_takes_over() -> Outcome {
    let kafka = Kafka::start().await?;
    for style in kafka.styles().await? {
        let team = Team::new(&kafka, 4, style).await?;
        let mut members = Vec::new();
        for loads in [&[4][..], &[2, 2], &[2, 1, 1], &[1, 1, 1, 1], &[1, 1, 1, 1, 0], &[1, 1, 1, 1, 0, 0]] {
            members.push(team.join().await?);
            settled(&members, loads).await;
        }
        fill(&kafka.client, &team.topic, 4, 0..400).await?;
        eventually("all is read", async || {
            members.iter().map(|member| member.handled.len()).sum::<usize>() == 400
        })
        .await;
        for member in members.iter().filter(|member| member.handled.len() > 0) {
            let handled = member.handled.entries();
            assert!(
                handled.iter().map(|one| one.number).eq((handled[0].partition..400).step_by(4)),
                "{style:?}"
            );
        }

        let owner = |members: &[Member]| members.iter().position(|member| !member.partitions().is_empty());
        members.remove(owner(&members).ok_or("no owner")?).close().await?;
        settled(&members, &[1, 1, 1, 1, 0]).await;
        members.remove(owner(&members).ok_or("no owner")?).crash().await?;
        settled(&members, &[1, 1, 1, 1]).await;
        fill(&kafka.client, &team.topic, 4, 400..404).await?;
        eventually("each has read", async || {
            members.iter().all(|member| member.handled.any(|one| one.number >= 400))
        })
        .await;
    }
    Ok(())
}

#[tokio::test]
async fn separate_groups_each_get_every_record() -> Outcome {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    fill(&kafka.client, &topic, 3, 0..90).await?;
    for _ in 0..2 {
        let mut consumer = kafka.client.consumer(unique("group")).subscribe([&topic]).until_end().await?;
        let mut numbers = BTreeSet::new();
        while let Some(message) = soon("the end", consumer.recv()).await? {
            assert!(numbers.insert(number_of(message.value())));
            message.ack();
        }
        assert_eq!(numbers, BTreeSet::from_iter(0..90));
        consumer.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn members_that_read_to_the_end_share_the_work_and_all_stop() -> Outcome {
    let kafka = Kafka::start().await?;
    for style in kafka.styles().await? {
        let team = Team::new(&kafka, 5, style).await?;
        fill(&kafka.client, &team.topic, 4, 0..400).await?;
        let read = async || {
            let mut consumer = team.settings(&kafka.client).until_end().await?;
            let mut numbers = Vec::new();
            while let Some(message) = consumer.recv().await? {
                tokio::time::sleep(millis(3)).await;
                numbers.push(number_of(message.value()));
                message.ack();
            }
            consumer.close().await.map(|()| numbers)
        };
        let (first, second) = soon("the end", async { tokio::try_join!(read(), read()) }).await?;
        let mut numbers = [first, second].concat();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..400), "{style:?}");
    }
    Ok(())
}

#[tokio::test]
async fn members_that_commit_by_hand_reach_an_end_that_lies_behind_markers() -> Outcome {
    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 2, Style::Range).await?;
    let mut producer = kafka.client.producer().transactional(unique("writer")).await?;
    let transaction = producer.begin().await?;
    transaction.send(numbered(&team.topic, 0).with_partition(0)).await?;
    transaction.commit().await?;
    let transaction = producer.begin().await?;
    transaction.send(numbered(&team.topic, 1).with_partition(1)).await?.await?;
    transaction.abort().await?;
    // Brokers write markers after they have answered.
    tokio::time::sleep(millis(500)).await;

    let member =
        || team.settings(&kafka.client).isolation(Isolation::ReadCommitted).commit_manually().until_end();
    let (mut first, mut second) = (member().await?, member().await?);
    owning([&first, &second], [1, 1]).await;
    // Neither closes, which would give its partition to the other.
    let read = async |consumer: &mut Consumer| {
        let mut numbers = Vec::new();
        while let Some(message) = consumer.recv().await? {
            // The other must wait for this, however long it takes.
            tokio::time::sleep(millis(3000)).await;
            consumer.control().commit_offsets([(message.topic_partition(), message.offset() + 1)]).await?;
            numbers.push(number_of(message.value()));
        }
        Ok::<_, ottla::Error>((numbers, consumer.control().committed((&team.topic, 0)).await?))
    };
    let (first, second) =
        soon("the end", async { tokio::try_join!(read(&mut first), read(&mut second)) }).await?;
    assert_eq!(([first.0, second.0].concat(), first.1, second.1), (vec![0], Some(1), Some(1)));
    Ok(())
}

#[tokio::test]
async fn only_an_eager_member_gives_up_what_it_keeps() -> Outcome {
    let kafka = Kafka::start().await?;
    for style in kafka.styles().await? {
        let (team, diary) = (Team::new(&kafka, 4, style).await?, Diary(Log::new()));
        let listener = diary.clone();
        let mut members = vec![team.join_with(|settings| settings.listener(listener)).await?];
        settled(&members, &[4]).await;
        members.push(team.join().await?);
        settled(&members, &[2, 2]).await;
        let (kept, moved) = (members[0].partitions(), members[1].partitions());
        members.remove(0).close().await?;

        let mut expected =
            vec![("assigned", vec![0, 1, 2, 3]), ("revoked", moved), ("revoked", kept.clone())];
        if matches!(style, Style::Range | Style::RoundRobin) {
            expected.splice(1..2, [("revoked", vec![0, 1, 2, 3]), ("assigned", kept)]);
        }
        assert_eq!(diary.0.entries(), expected, "{style:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_listener_can_seek_first_and_can_outlast_the_session_to_ack() -> Outcome {
    struct Slow(std::sync::Mutex<Vec<ottla::Received>>);

    #[async_trait]
    impl RebalanceListener for Slow {
        async fn assigned(&self, control: &Control, partitions: &[TopicPartition]) {
            tokio::time::sleep(millis(300)).await;
            control.seek(&partitions[0], ottla::StartAt::Offset(5)).unwrap();
        }

        async fn revoked(&self, _: &Control, _: &[TopicPartition]) {
            tokio::time::sleep(SESSION + millis(1000)).await;
            self.0.lock().unwrap().drain(..).for_each(ottla::Received::ack);
        }
    }

    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 1, Style::Range).await?;
    fill(&kafka.client, &team.topic, 1, 0..10).await?;
    let listener = std::sync::Arc::new(Slow(Default::default()));
    let mut consumer = team.settings(&kafka.client).listener(listener.clone()).await?;
    let (control, held) = (consumer.control(), take(&mut consumer, 2).await?);
    assert_eq!(held[0].offset(), 5);
    *listener.0.lock().unwrap() = held;
    consumer.close().await?;
    assert_eq!(control.committed((&team.topic, 0)).await?, Some(7));
    Ok(())
}

#[tokio::test]
async fn a_member_that_stops_taking_messages_leaves_and_is_told_but_one_that_pauses_stays() -> Outcome {
    let kafka = Kafka::start().await?;
    for style in kafka.styles().await? {
        let team = Team::new(&kafka, 1, style).await?;
        fill(&kafka.client, &team.topic, 1, 0..10).await?;
        let mut consumer = team.settings(&kafka.client).max_poll_interval(millis(1000)).await?;
        let control = consumer.control();
        take(&mut consumer, 1).await?.remove(0).ack();
        control.pause((&team.topic, 0))?;
        tokio::time::sleep(millis(1600)).await;
        assert_eq!(control.assignment().len(), 1);

        control.resume((&team.topic, 0))?;
        eventually("it has left", async || control.assignment().is_empty()).await;
        let received = soon("the error", consumer.recv()).await;
        assert!(!assert_fails(received, ErrorKind::Stalled, &["1s", "max_poll_interval"]).is_fatal());
        assert_eq!(take(&mut consumer, 1).await?[0].offset(), 1, "{style:?}");
    }
    Ok(())
}

#[tokio::test]
async fn by_default_a_member_joins_a_classic_group_on_its_terms() -> Outcome {
    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 4, Style::RoundRobin).await?;
    let mut members = vec![team.join().await?];
    settled(&members, &[4]).await;
    let (group, topic) = (team.group.clone(), team.topic.clone());
    members.push(Member::start(kafka.builder(), |client| client.consumer(group).subscribe([topic])).await?);
    settled(&members, &[2, 2]).await;
    assert!([vec![0, 2], vec![1, 3]].contains(&members[1].partitions()));
    Ok(())
}

#[tokio::test]
async fn a_cooperative_group_turns_eager_without_a_repeat() -> Outcome {
    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 6, Style::Cooperative).await?;
    let flexible = |settings: ConsumerBuilder| settings.assignor(Range);
    let mut members = vec![team.join_with(flexible).await?, team.join_with(flexible).await?];
    settled(&members, &[3, 3]).await;
    fill(&kafka.client, &team.topic, 6, 0..60).await?;
    members.push(Team { style: Style::Range, ..team.clone() }.join().await?);
    settled(&members, &[2, 2, 2]).await;
    fill(&kafka.client, &team.topic, 6, 60..120).await?;
    let handled =
        || Vec::from_iter(members.iter().flat_map(|member| member.handled.entries()).map(|one| one.number));
    eventually("all is read", async || BTreeSet::from_iter(handled()).len() == 120).await;
    assert_eq!(handled().len(), 120);
    Ok(())
}

#[tokio::test]
async fn a_member_that_shares_no_assignor_with_its_group_is_refused() -> Outcome {
    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 1, Style::Range).await?;
    let members = [team.join().await?];
    settled(&members, &[1]).await;
    let builder = kafka.client.consumer(&team.group).subscribe([&team.topic]);
    let mut misfit = builder.assignor(CooperativeSticky).assignor(RoundRobin).await?;
    assert_fails(soon("the refusal", misfit.recv()).await, ErrorKind::Broker, &["share no assignor"]);
    Ok(())
}

#[tokio::test]
async fn the_users_own_assignor_decides_unless_it_breaks_the_rules() -> Outcome {
    /// Gives the first so many partitions to the first member.
    struct Hoard(usize);

    impl Assignor for Hoard {
        fn name(&self) -> &str {
            "hoard"
        }

        fn assign(&self, group: &Group) -> Assignment {
            let mut assignment = Assignment::new();
            group
                .partitions()
                .take(self.0)
                .for_each(|partition| assignment.give(partition, &group.members()[0]));
            assignment
        }
    }

    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    let builder = |group| kafka.client.consumer(group).subscribe([&topic]).heartbeat_interval(millis(100));
    let group = unique("group");
    let standby = builder(group.clone()).assignor(Hoard(3)).instance_id("b").await?;
    eventually("it has all", async || standby.control().assignment().len() == 3).await;
    let chief = builder(group).assignor(Hoard(3)).instance_id("a").await?;
    eventually("all have moved", async || chief.control().assignment().len() == 3).await;
    assert_eq!(standby.control().assignment(), []);

    let mut broken = builder(unique("group")).assignor(Hoard(2)).await?;
    assert_fails(
        soon("the error", broken.recv()).await,
        ErrorKind::InvalidInput,
        &["\"hoard\"", "-2 to nobody"],
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_call_works_on_a_spawned_task_with_acks_from_others() -> Outcome {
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
        Outcome::Ok(client.admin().delete_topic(&topic).await?)
    });
    soon("the task", work).await?
}
