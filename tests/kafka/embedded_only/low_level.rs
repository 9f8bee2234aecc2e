//! The calls that another client's API is built from, and the cluster's failures that last.

use std::sync::{Arc, Mutex};

use ottla::admin::MetadataTopics;
use ottla::testing::{ApiKey, Fault};
use ottla::{
    CommittedOffset, Control, ErrorCode, ErrorKind, GroupProtocol, NewTopic, Purge, RebalanceListener,
    TopicPartition, async_trait,
};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_purge_fails_what_is_not_stored_and_the_producer_goes_on() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().linger(seconds(1)).await?;
    let before_metadata = producer.try_send(numbered(&topic, 0))?;
    producer.purge(Purge::Queued).await;
    assert_eq!(before_metadata.await.unwrap_err().kind(), ErrorKind::Aborted);

    kafka.embedded().inject(Fault::delay(ApiKey::Produce, seconds(10)));
    let in_flight = producer.send(numbered(&topic, 1)).await?;
    tokio::time::sleep(seconds(2)).await;
    let lingering = producer.send(numbered(&topic, 2)).await?;
    producer.purge(Purge::Queued).await;
    assert!(!lingering.await.unwrap_err().may_be_written());
    producer.purge(Purge::All).await;
    assert!(in_flight.await.unwrap_err().may_be_written());

    producer.send(numbered(&topic, 3)).await?.await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [1, 3]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_transaction_takes_records_without_waiting_and_offsets_with_metadata() -> TestResult {
    let kafka = Kafka::in_memory(2).await?;
    let topic = kafka.topic(1).await?;
    let consumer = kafka.client.consumer("g").subscribe([&topic]).commit_manually().await?;
    let control = consumer.control();
    eventually("the member has joined", async || !control.assignment().is_empty()).await;
    let mut producer = kafka.client.producer().transactional("t").await?;

    let transaction = producer.begin().await?;
    transaction.try_send(numbered("missing", 0))?;
    assert!(transaction.flush().await.is_err() && transaction.commit().await.is_err());
    let transaction = producer.begin().await?;
    transaction.try_send(numbered(&topic, 1))?;
    transaction.purge(Purge::Queued).await;
    assert!(transaction.commit().await.is_err());

    let transaction = producer.begin().await?;
    transaction.try_send(numbered(&topic, 2))?;
    let offset = CommittedOffset::new(7).with_leader_epoch(0).with_metadata("mine");
    transaction.send_offsets_with_metadata(&control.membership()?, [((&topic, 0), offset.clone())]).await?;
    transaction.commit().await?;
    let committed = control.committed_offsets([(&topic, 0)]).await?;
    assert_eq!(committed, kafka.client.admin().list_group_offsets("g").await?);
    assert_eq!(Vec::from_iter(committed.into_values()), [offset]);
    assert_committed(&kafka, &topic, [2]).await
}

#[tokio::test(start_paused = true)]
async fn any_partition_can_be_committed_and_read_from_there() -> TestResult {
    let kafka = Kafka::in_memory(3).await?;
    let topic = topic_with_batches_of_ten(&kafka, 20).await?;
    let other = kafka.topic(1).await?;
    let mut consumer = kafka.client.consumer("g").assign([(&topic, 0)]).commit_manually().await?;
    let (control, offset) = (consumer.control(), CommittedOffset::new(12).with_leader_epoch(0));
    let results =
        control.commit_any_partitions([0, 5].map(|number| ((&other, number), offset.clone()))).await?;
    assert_eq!(Vec::from_iter(results.values().map(Result::is_ok)), [true, false]);
    assert_eq!(control.committed((&other, 0)).await?, Some(12));
    control.seek_with_leader_epoch((&topic, 0), offset.offset, offset.leader_epoch)?;
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [12]);

    let automatic = kafka.client.consumer("g").assign([(&topic, 0)]).await?;
    let refused = automatic.control().commit_any_partitions([((&other, 0), offset)]).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidInput);
    Ok(())
}

struct Sizes(Mutex<Vec<usize>>);

#[async_trait]
impl RebalanceListener for Sizes {
    async fn assigned(&self, _: &Control, partitions: &[TopicPartition]) {
        self.0.lock().unwrap().push(partitions.len());
    }

    fn wants_empty_assignments(&self) -> bool {
        true
    }
}

#[tokio::test(start_paused = true)]
async fn a_listener_can_hear_of_an_empty_assignment() -> TestResult {
    let kafka = Kafka::in_memory(4).await?;
    let sizes = Arc::new(Sizes(Mutex::default()));
    let builder = kafka.client.consumer("g").subscribe_pattern("nothing").protocol(GroupProtocol::Classic);
    let _consumer = builder.listener(sizes.clone()).await?;
    eventually("the listener is called", async || *sizes.0.lock().unwrap() == [0]).await;
    let member = &kafka.client.admin().describe_group("g").await?.members[0];
    assert!(!member.raw_metadata.is_empty() && !member.raw_assignment.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn metadata_shows_chosen_replicas_and_lasting_failures() -> TestResult {
    let kafka = Kafka::in_memory(5).await?;
    let (admin, cluster) = (kafka.client.admin(), kafka.embedded());
    admin.create_topic(NewTopic::new("t").replicas([[2, 1]])).await?;
    admin.dry_run().grow_topic_with_replicas("t", 2, [[1, 2]]).await?;
    admin.grow_topic_with_replicas("t", 2, [[3, 2]]).await?;
    cluster.remove_leader(("t", 0))?;
    let look_up = async || admin.metadata(MetadataTopics::Named(vec!["t".to_owned()])).await?.topics.all();
    let partitions = look_up().await?.remove("t").expect("the topic").partitions;
    let found =
        Vec::from_iter(partitions.into_iter().map(|partition| (partition.leader, partition.replicas)));
    assert_eq!(found, [(None, vec![2, 1]), (Some(3), vec![3, 2])]);

    cluster.set_topic_error("t", ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    cluster.inject(Fault::drop_request(ApiKey::from_number(3).expect("Metadata")).times(usize::MAX));
    cluster.clear_faults_of(ApiKey::Metadata);
    (1..=3).try_for_each(|broker| cluster.set_latency(broker, seconds(2)))?;
    let started = Instant::now();
    assert_eq!(look_up().await.unwrap_err().kind(), ErrorKind::Denied);
    assert!(started.elapsed() >= seconds(2));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_retried_until_after_a_loss_and_a_new_join_fails() -> TestResult {
    for is_for_any_partition in [false, true] {
        let kafka = Kafka::in_memory(1).await?;
        let test_group = group_with_records(&kafka, GroupMode::Kip848).await?;
        let (cluster, partition) = (kafka.embedded(), (&test_group.topic, 0));
        let mut consumer = test_group.settings(&kafka.client).commit_manually().await?;
        take(&mut consumer, 3).await?;
        let (control, offsets) = (consumer.control(), [(partition, CommittedOffset::new(3))]);
        let loading = Fault::error(ApiKey::OffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        cluster.inject(loading.times(7));
        let commit = async {
            if is_for_any_partition {
                control.commit_any_partitions(offsets).await?.into_values().collect()
            } else {
                control.commit_offsets_with_metadata(offsets).await
            }
        };
        // The member is out of the group only between two attempts of the commit.
        let lose = async {
            eventually("the retries are slow", async || cluster.request_count(ApiKey::OffsetCommit) >= 6)
                .await;
            cluster.inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
        };
        assert_fails(tokio::join!(commit, lose).0, ErrorKind::NotAssigned, &["taken from this consumer"]);
        assert_eq!(control.committed(partition).await?, None);
    }
    Ok(())
}
