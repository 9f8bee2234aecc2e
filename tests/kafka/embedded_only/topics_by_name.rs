//! Brokers that take writes and offsets by topic name, so that the client must check the topic's id first.

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{Consumer, ErrorCode, GroupProtocol, StartAt};
use tokio::time::sleep;

use crate::support::*;

/// A cluster that acts as Kafka 4.0, and a topic of one partition with ten records.
async fn start() -> TestResult<(Kafka, String)> {
    let cluster = TestCluster::builder().in_memory(1).transaction_version(1).max_version(ApiKey::Produce, 12);
    let cluster = cluster.max_version(ApiKey::OffsetCommit, 9).max_version(ApiKey::OffsetFetch, 9);
    let kafka = Kafka::embed(cluster.await?).await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    Ok((kafka, topic))
}

/// A member of the group `g` that has committed its start, and has acked three records since.
async fn ack_three(kafka: &Kafka, topic: &str, protocol: GroupProtocol) -> TestResult<Consumer> {
    let client = kafka.builder().on_event(drop).await?;
    let mut consumer =
        client.consumer("g").subscribe([topic]).protocol(protocol).commit_interval(TEST_TIMEOUT).await?;
    let messages = take(&mut consumer, 3).await?;
    consumer.control().commit().await?;
    messages.into_iter().for_each(ottla::Received::ack);
    Ok(consumer)
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_waited_while_its_partition_was_lost_is_not_sent() -> TestResult {
    let (kafka, topic) = start().await?;
    let consumer = ack_three(&kafka, &topic, GroupProtocol::Consumer).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Metadata, seconds(2)));
    kafka.embedded().inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
    consumer.control().commit().await?;
    assert_eq!(commits_of(&kafka, "g", &topic, 1).await?, [Some(0)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn close_commits_although_a_broker_briefly_leaves_the_topic_out() -> TestResult {
    let (kafka, topic) = start().await?;
    let consumer = ack_three(&kafka, &topic, GroupProtocol::Classic).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Metadata, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).times(4));
    consumer.close().await?;
    kafka.embedded().clear_faults();
    assert_eq!(commits_of(&kafka, "g", &topic, 1).await?, [Some(3)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_commit_does_not_trust_a_check_that_was_held_up() -> TestResult {
    let (kafka, topic) = start().await?;
    let consumer = ack_three(&kafka, &topic, GroupProtocol::Classic).await?;
    consumer.control().pause((&topic, 0))?;
    sleep(seconds(1)).await;
    kafka.embedded().inject(Fault::delay(ApiKey::Metadata, seconds(2)));
    let recreate = async {
        sleep(millis(100)).await;
        kafka.recreate(&topic, 1).await
    };
    let control = consumer.control();
    let (committed, recreated) = tokio::join!(control.commit(), recreate);
    recreated.and(committed.map_err(Into::into))?;
    assert_ne!(commits_of(&kafka, "g", &topic, 1).await?, [Some(3)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_retry_does_not_take_a_transactions_offsets_to_a_recreated_topic() -> TestResult {
    let (kafka, topic) = start().await?;
    let client = kafka.builder().on_event(drop).await?;
    let consumer = client.consumer("g").subscribe([&topic]).protocol(GroupProtocol::Classic);
    let mut consumer = consumer.commit_manually().await?;
    take(&mut consumer, 3).await?;
    let membership = consumer.membership()?;
    let mut producer = client.producer().transactional("id").await?;
    let transaction = producer.begin().await?;
    let loading = Fault::error(ApiKey::TxnOffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    kafka.embedded().inject(loading.times(usize::MAX));
    let recreate = async {
        sleep(seconds(1)).await;
        kafka.recreate(&topic, 1).await.map(|()| kafka.embedded().clear_faults())
    };
    let (sent, recreated) = tokio::join!(transaction.send_offsets(&membership, [((&topic, 0), 3)]), recreate);
    recreated?;
    assert_eq!(sent.map_err(|error| error.code()), Err(Some(ErrorCode::UNKNOWN_TOPIC_ID)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_ack_was_lost_is_not_sent_again_to_a_recreated_topic() -> TestResult {
    for millis_until_deletion in (100..3000).step_by(170) {
        let (kafka, topic) = start().await?;
        let producer = kafka.builder().on_event(drop).await?.producer().await?;
        kafka.embedded().inject(Fault::drop_response(ApiKey::Produce).times(usize::MAX));
        let delivery = producer.send(numbered(&topic, 10)).await?;
        sleep(millis(millis_until_deletion)).await;
        kafka.client.admin().delete_topic(&topic).await?;
        kafka.embedded().clear_faults();
        sleep(millis(150)).await;
        kafka.client.admin().create_topic(ottla::NewTopic::new(&topic)).await?;

        let error = delivery.await.expect_err("the new topic must not get it");
        assert!(error.may_be_written(), "{error}");
        assert_eq!(kafka.embedded().end_offset((&topic, 0)), Some(0));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_fetch_after_a_response_that_was_held_up_does_not_go_on_in_a_recreated_topic() -> TestResult {
    let kafka =
        Kafka::embed(TestCluster::builder().in_memory(1).max_version(ApiKey::Fetch, 12).await?).await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let unaware = kafka.builder().metadata_max_age(TEST_TIMEOUT).on_event(drop).await?;
    let mut consumer = unaware.consumer_without_group().subscribe([&topic]).await?;
    ack_numbers(&mut consumer, 10).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Fetch, seconds(5)));
    sleep(seconds(2)).await;

    kafka.recreate(&topic, 1).await?;
    fill(&kafka.client, &topic, 1, 100..130).await?;
    assert_eq!(ack_numbers(&mut consumer, 30).await?, Vec::from_iter(100..130));
    Ok(())
}

/// A client whose requests of `api` take two seconds to arrive, once the returned function has been called.
async fn client_to_hold_up(kafka: &Kafka, api: ApiKey) -> TestResult<(ottla::Client, impl Fn() + use<>)> {
    let link = kafka.link(LinkConditions { delay: millis(5), ..LinkConditions::default() });
    let client =
        kafka.builder().connector(link.clone()).metadata_max_age(TEST_TIMEOUT).on_event(drop).await?;
    Ok((client, move || link.change(|conditions| conditions.holds_up = Some((api, seconds(2))))))
}

async fn recreate_soon(kafka: &Kafka, topic: &str) -> TestResult {
    sleep(millis(700)).await;
    kafka.recreate(topic, 1).await?;
    fill(&kafka.client, topic, 1, 100..130).await
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_reaches_a_recreated_topic_is_taken_back() -> TestResult {
    for (protocol, is_answered) in
        [(GroupProtocol::Classic, true), (GroupProtocol::Consumer, true), (GroupProtocol::Classic, false)]
    {
        let (kafka, topic) = start().await?;
        let (client, hold_up) = client_to_hold_up(&kafka, ApiKey::OffsetCommit).await?;
        let mut consumer = client.consumer("g").subscribe([&topic]).protocol(protocol).await?;
        ack_numbers(&mut consumer, 3).await?;
        hold_up();
        if !is_answered {
            kafka.embedded().inject(Fault::drop_response(ApiKey::OffsetCommit));
        }
        let (_, recreated) = tokio::join!(consumer.close(), recreate_soon(&kafka, &topic));
        recreated?;
        let mut next = kafka.client.consumer("g").subscribe([&topic]).await?;
        assert_eq!(ack_numbers(&mut next, 1).await?, [100], "{protocol:?}, {is_answered}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_transaction_whose_offsets_reach_a_recreated_topic_cannot_commit() -> TestResult {
    let (kafka, topic) = start().await?;
    let (client, hold_up) = client_to_hold_up(&kafka, ApiKey::TxnOffsetCommit).await?;
    let consumer = client.consumer("g").subscribe([&topic]).protocol(GroupProtocol::Classic);
    let mut consumer = consumer.commit_manually().await?;
    take(&mut consumer, 3).await?;
    consumer.control().pause((&topic, 0))?;
    sleep(seconds(1)).await;
    let (membership, mut producer) = (consumer.membership()?, client.producer().transactional("id").await?);
    let transaction = producer.begin().await?;
    hold_up();
    let send = transaction.send_offsets(&membership, [((&topic, 0), 3)]);
    let (sent, recreated) = tokio::join!(send, recreate_soon(&kafka, &topic));
    recreated?;
    assert_eq!(sent.map_err(|error| error.code()), Err(Some(ErrorCode::UNKNOWN_TOPIC_ID)));
    assert!(transaction.commit().await.is_err());
    assert_eq!(commits_of(&kafka, "g", &topic, 1).await?, [None]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_fetch_that_reaches_a_recreated_topic_delivers_nothing() -> TestResult {
    let kafka =
        Kafka::embed(TestCluster::builder().in_memory(1).max_version(ApiKey::Fetch, 12).await?).await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let (client, hold_up) = client_to_hold_up(&kafka, ApiKey::Fetch).await?;
    // The first fetch has no session, which the deletion would make fail.
    hold_up();
    let mut consumer = client.consumer_without_group().assign_at([((&topic, 0), StartAt::Offset(5))]).await?;
    let (numbers, recreated) = tokio::join!(ack_numbers(&mut consumer, 1), recreate_soon(&kafka, &topic));
    recreated?;
    assert_eq!(numbers?, [100]);
    Ok(())
}
