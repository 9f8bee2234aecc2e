//! The user's own metadata in commits.

use std::collections::BTreeMap;

use ottla::{CommittedOffset, ErrorCode, ErrorKind, Received, TopicPartition};

use crate::support::*;

#[tokio::test]
async fn metadata_and_leader_epochs_are_read_as_they_were_committed() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    let all = Vec::from_iter((0..3).map(|number| TopicPartition::new(&topic, number)));
    let consumer = kafka.client.consumer(unique("group")).assign(&all).commit_manually().await?;
    let control = consumer.control();
    let offsets = BTreeMap::from([
        (all[0].clone(), CommittedOffset::new(0).with_metadata("checkpoint é 7").with_leader_epoch(0)),
        (all[2].clone(), CommittedOffset::new(5)),
    ]);
    control.commit_offsets_with_metadata(offsets.clone()).await?;
    assert_eq!(control.committed_offsets(&all).await?, offsets);

    let commit = async |metadata: String| {
        control
            .commit_offsets_with_metadata([(&all[0], CommittedOffset::new(1).with_metadata(metadata))])
            .await
    };
    let error = assert_fails(wait_for("the refusal", commit("x".repeat(5000))).await, ErrorKind::Broker, &[]);
    assert_eq!(error.code(), Some(ErrorCode::OFFSET_METADATA_TOO_LARGE));
    assert_fails(commit("x".repeat(40_000)).await, ErrorKind::InvalidInput, &["length"]);
    assert_fails(commit("ottla:1:x".to_owned()).await, ErrorKind::InvalidInput, &["gaps"]);
    assert_fails(
        control.set_commit_metadata(&all[0], "x"),
        ErrorKind::InvalidInput,
        &["commit_offsets_with_metadata"],
    );
    assert_eq!(control.committed_offsets(&all).await?, offsets);
    Ok(())
}

#[tokio::test]
async fn commits_from_acks_carry_the_metadata_beside_the_gaps() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = topic_with_batches_of_ten(&kafka, 10).await?;
    let partition = TopicPartition::new(&topic, 0);
    let builder = kafka.client.consumer(unique("group")).assign([&partition]).ack_timeout(millis(100));
    let mut consumer = builder.clone().await?;
    let control = consumer.control();
    let stored = async || -> TestResult<_> {
        let committed =
            control.committed_offsets([&partition]).await?.remove(&partition).ok_or("no offset")?;
        Ok((committed.offset, committed.metadata))
    };
    ack_numbers(&mut consumer, 2).await?;
    for metadata in ["first", "second one"] {
        control.set_commit_metadata(&partition, metadata)?;
        control.commit().await?;
        assert_eq!(stored().await?, (2, metadata.to_owned()));
    }
    assert_fails(
        control.set_commit_metadata(&partition, "x".repeat(4097)),
        ErrorKind::InvalidInput,
        &["4096"],
    );

    let mut held = take(&mut consumer, 4).await?;
    let unfinished = held.remove(1);
    held.into_iter().for_each(Received::ack);
    assert_fails(consumer.close().await, ErrorKind::Unacked, &["offset 3"]);
    drop(unfinished);
    assert_eq!(stored().await?, (3, "second one".to_owned()));
    assert_eq!(ack_numbers(&mut builder.await?, 2).await?, [3, 6]);
    Ok(())
}
