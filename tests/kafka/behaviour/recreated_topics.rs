//! A topic is deleted, and another takes its name. Nothing of the first may reach the second.

use ottla::{ConsumerBuilder, Event, Guarantee, OffsetStore};

use crate::support::*;

/// The consumer does not fetch while the topic is replaced, and commits afterwards.
async fn commits_late(
    kafka: &Kafka,
    choose: impl Fn(ConsumerBuilder, &str) -> ConsumerBuilder,
) -> TestResult {
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let unaware = kafka.builder().metadata_max_age(TEST_TIMEOUT).on_event(drop).await?;
    let mut consumer = choose(unaware.consumer(&group), &topic).await?;
    let messages = take(&mut consumer, 10).await?;
    consumer.control().pause((&topic, 0))?;
    tokio::time::sleep(seconds(1)).await;

    kafka.recreate(&topic, 1).await?;
    fill(&kafka.client, &topic, 1, 100..130).await?;
    messages.into_iter().for_each(ottla::Received::ack);
    wait_for("the close", consumer.close()).await?;

    let mut next = choose(kafka.client.consumer(&group), &topic).await?;
    assert_eq!(ack_numbers(&mut next, 1).await?, [100]);
    Ok(())
}

#[tokio::test]
async fn an_offset_of_the_deleted_topic_is_not_committed_to_the_new_one() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in kafka.group_modes().await? {
        commits_late(&kafka, |settings, topic| mode.apply(settings.subscribe([topic]))).await?;
    }
    commits_late(&kafka, |settings, topic| settings.assign([(topic, 0)])).await
}

#[tokio::test]
async fn a_paused_partition_resumes_at_the_start_of_the_new_topic() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let unaware = kafka.builder().metadata_max_age(TEST_TIMEOUT).on_event(drop).await?;
    let mut consumer = unaware.consumer_without_group().subscribe([&topic]).await?;
    ack_numbers(&mut consumer, 10).await?;
    consumer.control().pause((&topic, 0))?;
    tokio::time::sleep(seconds(1)).await;

    kafka.recreate(&topic, 1).await?;
    fill(&kafka.client, &topic, 1, 100..130).await?;
    consumer.control().resume((&topic, 0))?;
    assert_eq!(ack_numbers(&mut consumer, 30).await?, Vec::from_iter(100..130));
    Ok(())
}

#[tokio::test]
async fn a_store_starts_over_with_the_new_topic() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let store = MemoryStore::default();
    let consumer =
        test_group.settings(&kafka.client).guarantee(Guarantee::exactly_once_store(store.clone())).await?;
    let running = BackgroundRun::start(consumer.run(async |message, mut numbers: Vec<u32>| {
        numbers.push(number_of(message.value()));
        Ok(numbers)
    }));
    eventually("the first topic is stored", async || store.sorted_numbers().len() == 20).await;

    kafka.recreate(&test_group.topic, 1).await?;
    fill(&kafka.client, &test_group.topic, 1, 20..50).await?;
    eventually("the second topic is stored", async || store.sorted_numbers().len() >= 50).await;
    running.stop().await?;
    assert_eq!(store.sorted_numbers(), Vec::from_iter(0..50));
    Ok(())
}

#[tokio::test]
async fn an_idle_producer_goes_on_with_the_new_topic() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.builder().metadata_max_age(TEST_TIMEOUT).await?.producer().await?;
    producer.send(numbered(&topic, 0)).await?.await?;
    kafka.recreate(&topic, 1).await?;
    for number in 1..4 {
        producer.send(numbered(&topic, number)).await?;
    }
    wait_for("the flush", producer.close()).await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [1, 2, 3]);
    Ok(())
}

/// Runs a new consumer to the end of the topic.
async fn store_all(test_group: &TestGroup<'_>, store: impl OffsetStore<Tx = Vec<u32>>) -> TestResult {
    let settings = test_group.settings(&test_group.kafka.client).until_end();
    let consumer = settings.guarantee(Guarantee::exactly_once_store(store)).await?;
    let run = consumer.run(async |message, mut numbers: Vec<u32>| {
        numbers.push(number_of(message.value()));
        Ok(numbers)
    });
    Ok(wait_for("the run", run).await?)
}

#[tokio::test]
async fn a_store_with_topic_ids_starts_over_although_no_consumer_saw_the_deletion() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let store = MemoryStore::default();
    // An offset that was stored without a topic id is kept, and gets one without any new message.
    store_all(&test_group, store.clone()).await?;
    assert!(store.with(|contents| contents.topic_ids.values().all(Option::is_none)));
    store_all(&test_group, StoreWithTopicIds(store.clone())).await?;

    // The second topic ends at the stored offset, and the third goes beyond it.
    for numbers in [20..40, 40..70] {
        kafka.recreate(&test_group.topic, 1).await?;
        fill(&kafka.client, &test_group.topic, 1, numbers.clone()).await?;
        for _ in 0..2 {
            store_all(&test_group, StoreWithTopicIds(store.clone())).await?;
            assert_eq!(store.sorted_numbers(), Vec::from_iter(0..numbers.end));
        }
    }
    assert!(kafka.events.any(|event| matches!(event, Event::TopicRecreated { .. })));
    Ok(())
}

#[tokio::test]
async fn a_store_without_topic_ids_starts_over_if_the_new_topic_ends_before_its_offset() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let store = MemoryStore::default();
    store_all(&test_group, store.clone()).await?;
    // A group without offsets in Kafka, as after their expiry, is no sign of a new topic.
    store_all(&TestGroup { id: unique("group"), ..test_group.clone() }, store.clone()).await?;

    kafka.recreate(&test_group.topic, 1).await?;
    fill(&kafka.client, &test_group.topic, 1, 20..25).await?;
    store_all(&test_group, store.clone()).await?;
    assert_eq!(store.sorted_numbers(), Vec::from_iter(0..25));
    Ok(())
}
