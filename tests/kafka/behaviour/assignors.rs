//! Co-partitioned topics, racks, and assignors that the members do not share.

use std::collections::BTreeMap;

use ottla::assignor::{Assignment, Assignor, CooperativeSticky, Group, Range};
use ottla::{ErrorCode, ErrorKind, NewTopic, Record};

use crate::support::*;

#[tokio::test]
async fn a_member_gets_the_same_partitions_of_co_partitioned_topics() -> TestResult {
    let kafka = Kafka::start().await?;
    for protocol in kafka.protocols().await? {
        let (topics, group) = ([kafka.topic(3).await?, kafka.topic(3).await?], unique("group"));
        let mut members = Vec::new();
        // An even assignment would give each member three partitions.
        for counts in [&[6][..], &[4, 2]] {
            let (topics, group) = (topics.clone(), group.clone());
            let member = Member::start(kafka.builder(), move |client| {
                client.consumer(group).subscribe_co_partitioned(topics).protocol(protocol)
            });
            members.push(member.await?);
            wait_for_balance(&members, counts).await;
        }
        for member in members {
            let partitions = member.partitions();
            let (one, other) = partitions.split_at(partitions.len() / 2);
            assert_eq!(one, other, "{protocol:?}");
            member.close().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn co_partitioning_refuses_other_counts_and_assignors() -> TestResult {
    let kafka = Kafka::start().await?;
    let (one, other, larger) = (kafka.topic(2).await?, kafka.topic(2).await?, kafka.topic(3).await?);
    let builder = kafka.client.consumer(unique("group"));
    let mismatch = builder.clone().subscribe_co_partitioned([&one, &larger]).await;
    assert_fails(mismatch, ErrorKind::InvalidInput, &[&one, &larger, "not co-partitioned"]);

    let builder = builder.subscribe_co_partitioned([&one, &other]).subscribe([&larger]);
    assert_fails(
        builder.clone().assignor(CooperativeSticky).await,
        ErrorKind::InvalidInput,
        &["cooperative-sticky"],
    );
    assert_fails(builder.clone().server_assignor("uniform").await, ErrorKind::InvalidInput, &["uniform"]);

    let client = kafka.builder().await?;
    let mut consumer = client
        .consumer(unique("group"))
        .subscribe_co_partitioned([&one, &other])
        .subscribe([&larger])
        .await?;
    kafka.client.admin().grow_topic(&other, 4).await?;
    assert_fails(
        wait_for("the error", consumer.recv()).await,
        ErrorKind::InvalidInput,
        &["not co-partitioned"],
    );
    Ok(())
}

/// The recipe of `docs/recipes.md`.
#[tokio::test]
async fn a_table_is_complete_before_the_first_record_is_joined_with_it() -> TestResult {
    let kafka = Kafka::start().await?;
    let (customers, orders) = (kafka.topic(3).await?, kafka.topic(2).await?);
    let producer = kafka.client.producer().await?;
    for number in 0..600 {
        let key = (number % 200).to_string();
        producer.send(numbered(&customers, number).with_key(key.clone())).await?;
        producer.send(Record::new(&orders).with_key(key)).await?;
    }
    producer.close().await?;

    let mut changes = kafka.client.consumer_without_group().subscribe([&customers]).await?;
    let mut input = kafka.client.consumer(unique("group")).subscribe([&orders]).until_end().await?;
    let control = changes.control();
    let mut caught_up = std::pin::pin!(control.caught_up());
    let (mut table, mut is_loaded, mut joined) = (BTreeMap::new(), false, 0);
    let join = async {
        loop {
            tokio::select! {
                outcome = &mut caught_up, if !is_loaded => is_loaded = outcome.map(|()| true)?,
                change = changes.recv() => {
                    let change = change?.ok_or("the table has ended")?;
                    table.insert(number_of(change.key()), number_of(change.value()));
                }
                order = input.recv(), if is_loaded => {
                    let Some(order) = order? else { return TestResult::Ok(()) };
                    assert_eq!(table[&number_of(order.key())], number_of(order.key()) + 400);
                    joined += 1;
                    order.ack();
                }
            }
        }
    };
    wait_for("the join", join).await?;
    assert_eq!(joined, 600);
    Ok(())
}

#[tokio::test]
async fn members_get_the_partitions_in_their_racks_and_follow_a_reassignment() -> TestResult {
    let mut kafka = Kafka::start().await?;
    // The group's leader learns that a reassignment has ended only from its next metadata refresh.
    kafka.client = kafka.builder().metadata_max_age(seconds(1)).await?;
    let admin = kafka.client.admin();
    let brokers = admin.describe_cluster().await?.brokers;
    for mode in [GroupMode::Range, GroupMode::Cooperative] {
        let group = TestGroup { kafka: &kafka, topic: unique("topic"), id: unique("group"), mode };
        admin.create_topic(NewTopic::new(&group.topic).partitions(6).replication_factor(1)).await?;
        let mut members = Vec::new();
        for broker in &brokers {
            let rack = broker.rack.clone().ok_or("this test needs brokers in racks of their own")?;
            members.push(group.join_with(|settings| settings.rack(rack)).await?);
        }
        for shift in [0, 1] {
            let broker_of = |partition: u32| (partition as usize + shift) % 3;
            let replicas = (0..6).map(|number| ((&group.topic, number), [brokers[broker_of(number)].id]));
            admin.reassign_partitions(replicas).await.all()?;
            eventually("the replicas have moved", async || {
                let moves = admin.list_reassignments().await.unwrap();
                moves.iter().all(|moving| moving.partition.topic() != group.topic)
            })
            .await;
            eventually("each member reads in its own rack", async || {
                let local = |index| Vec::from_iter((0..6).filter(|number| broker_of(*number) == index));
                members.iter().enumerate().all(|(index, member)| member.partitions() == local(index))
            })
            .await;
        }
        for member in members {
            member.close().await?;
        }
    }
    Ok(())
}

struct Foreign;

impl Assignor for Foreign {
    fn name(&self) -> &str {
        "RoundRobinAssigner"
    }

    fn assign(&self, group: &Group) -> Assignment {
        Range.assign(group)
    }
}

#[tokio::test]
async fn the_error_names_the_assignor_that_the_group_uses() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, group) = (kafka.topic(1).await?, unique("group"));
    let builder = kafka.client.consumer(&group).subscribe([&topic]);
    let first = builder.clone().assignor(Foreign).await?;
    wait_for_assignments([&first], [1]).await;
    for builder in [builder.clone(), builder.assignor(Range)] {
        let refusal = wait_for("the refusal", builder.await?.recv()).await;
        let error =
            assert_fails(refusal, ErrorKind::Broker, &["\"RoundRobinAssigner\"", "\"range\"", &group]);
        assert_eq!((error.code(), error.is_fatal()), (Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL), true));
    }
    Ok(first.close().await?)
}
