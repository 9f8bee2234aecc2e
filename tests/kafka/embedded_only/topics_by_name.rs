//! Brokers that take writes and offsets by topic name, so that the client must check the topic's id first.

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{Consumer, ErrorCode, GroupProtocol};
use tokio::time::sleep;

use crate::support::*;

/// Passes for Kafka 4.0. Has a topic of one partition, with ten records.
async fn start() -> Outcome<(Kafka, String)> {
    let cluster = TestCluster::builder().in_memory(1).transaction_version(1).max_version(ApiKey::Produce, 12);
    let cluster = cluster.max_version(ApiKey::OffsetCommit, 9).max_version(ApiKey::OffsetFetch, 9);
    let kafka = Kafka::embed(cluster.await?).await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    Ok((kafka, topic))
}

/// A member of the group `g` that has committed its start, and has acked three records since.
async fn ack_three(kafka: &Kafka, topic: &str, protocol: GroupProtocol) -> Outcome<Consumer> {
    let client = kafka.builder().on_event(drop).await?;
    let mut consumer =
        client.consumer("g").subscribe([topic]).protocol(protocol).commit_interval(PATIENCE).await?;
    let messages = take(&mut consumer, 3).await?;
    consumer.control().commit().await?;
    messages.into_iter().for_each(ottla::Received::ack);
    Ok(consumer)
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_waited_while_its_partition_was_lost_is_not_sent() -> Outcome {
    let (kafka, topic) = start().await?;
    let consumer = ack_three(&kafka, &topic, GroupProtocol::Consumer).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Metadata, seconds(2)));
    kafka.embedded().inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
    consumer.control().commit().await?;
    assert_eq!(commits_of(&kafka, "g", &topic, 1).await?, [Some(0)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn close_commits_although_a_broker_briefly_leaves_the_topic_out() -> Outcome {
    let (kafka, topic) = start().await?;
    let consumer = ack_three(&kafka, &topic, GroupProtocol::Classic).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Metadata, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).times(4));
    consumer.close().await?;
    kafka.embedded().clear_faults();
    assert_eq!(commits_of(&kafka, "g", &topic, 1).await?, [Some(3)]);
    Ok(())
}
