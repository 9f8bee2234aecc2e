//! Topics that come, grow, go and come back.

use ottla::{Consumer, ConsumerBuilder, Event, NewTopic, StartAt};

use crate::support::*;

/// One builder for each group protocol, and one without a group.
async fn each_kind(kafka: &Kafka) -> TestResult<Vec<ConsumerBuilder>> {
    let members = kafka
        .protocols()
        .await?
        .into_iter()
        .map(|protocol| kafka.client.consumer(unique("group")).protocol(protocol));
    Ok(members.chain([kafka.client.consumer_without_group()]).collect())
}

async fn ack_sorted(consumer: &mut Consumer, count: usize) -> TestResult<Vec<u32>> {
    let mut numbers = ack_numbers(consumer, count).await?;
    numbers.sort_unstable();
    Ok(numbers)
}

#[tokio::test]
async fn later_topics_and_partitions_are_read_from_their_first_record() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    for builder in each_kind(&kafka).await? {
        // Only Kafka's own topics are internal, whatever a name looks like.
        let prefix = format!("__{}", unique("logs"));
        let [old, new, other] = ["1", "2", "2x"].map(|suffix| format!("{prefix}.{suffix}"));
        admin.create_topic(NewTopic::new(&old).partitions(1)).await?;
        fill(&kafka.client, &old, 1, 0..2).await?;
        let mut consumer =
            builder.subscribe_pattern(format!(r"{prefix}\.\d")).start_at(StartAt::Latest).await?;

        for topic in [&other, &new] {
            admin.create_topic(NewTopic::new(topic).partitions(1)).await?;
        }
        admin.grow_topic(&old, 2).await?;
        fill(&kafka.client, &other, 1, 90..92).await?;
        fill(&kafka.client, &old, 2, 2..6).await?;
        fill(&kafka.client, &new, 1, 6..8).await?;
        assert_eq!(ack_sorted(&mut consumer, 6).await?, [2, 3, 4, 5, 6, 7]);
        assert_eq!(consumer.control().assignment().len(), 3);
        consumer.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_topic_can_be_waited_for() -> TestResult {
    let kafka = Kafka::start().await?;
    for builder in each_kind(&kafka).await? {
        let name = unique("late");
        let mut consumer = builder.subscribe([&name]).allow_missing_topics(true).await?;
        let is_notice = |event: &Event| matches!(event, Event::TopicMissing { topic, .. } if *topic == name);
        eventually("the user is told", async || kafka.events.any(is_notice)).await;
        kafka.client.admin().create_topic(NewTopic::new(&name).partitions(2)).await?;
        fill(&kafka.client, &name, 2, 0..4).await?;
        assert_eq!(ack_sorted(&mut consumer, 4).await?, [0, 1, 2, 3]);
        assert_eq!(kafka.events.entries().iter().filter(|event| is_notice(event)).count(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_subscription_can_change_while_running() -> TestResult {
    let kafka = Kafka::start().await?;
    let first = kafka.topic(1).await?;
    let second = kafka.topic(1).await?;
    fill(&kafka.client, &first, 1, 0..2).await?;
    fill(&kafka.client, &second, 1, 10..12).await?;
    for builder in each_kind(&kafka).await? {
        let mut consumer = builder.subscribe([&first]).await?;
        assert_eq!(ack_sorted(&mut consumer, 2).await?, [0, 1]);
        consumer.control().subscribe([&second]).await?;
        assert_eq!(ack_sorted(&mut consumer, 2).await?, [10, 11]);
        assert_eq!(consumer.control().assignment(), [(&second, 0).into()]);
        consumer.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_deleted_topic_is_reported_and_its_successor_is_read_from_the_start() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    for builder in each_kind(&kafka).await? {
        let name = kafka.topic(1).await?;
        let producer = kafka.client.producer().await?;
        for number in 0..3 {
            producer.send(numbered(&name, number)).await?;
        }
        let mut consumer = builder.subscribe([&name]).await?;
        assert_eq!(ack_sorted(&mut consumer, 3).await?, [0, 1, 2]);

        admin.delete_topic(&name).await?;
        let is_missing = |event: &Event| matches!(event, Event::TopicMissing { topic, .. } if *topic == name);
        eventually("the deletion is told", async || kafka.events.any(is_missing)).await;
        eventually("the name is free", async || {
            admin.create_topic(NewTopic::new(&name).partitions(1)).await.is_ok()
        })
        .await;
        for number in 10..15 {
            producer.send(numbered(&name, number)).await?;
        }
        producer.close().await?;
        assert_eq!(ack_sorted(&mut consumer, 5).await?, [10, 11, 12, 13, 14]);
        consumer.close().await?;
    }
    Ok(())
}
