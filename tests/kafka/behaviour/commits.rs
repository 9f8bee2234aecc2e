//! What each guarantee commits, and when.

use ottla::{ConsumerBuilder, Control, ErrorKind, Event, Guarantee, Received, StartAt};

use crate::support::*;

/// A group on a topic whose partitions each hold offsets 0 to 99.
struct Fixture {
    kafka: Kafka,
    topic: String,
    group: String,
    observer: Control,
}

impl Fixture {
    async fn new(partitions: u32) -> TestResult<Self> {
        let kafka = Kafka::start().await?;
        let topic = kafka.topic(partitions).await?;
        let group = unique("group");
        fill(&kafka.client, &topic, partitions, 0..100 * partitions).await?;
        // It never joins, and has closed before it could own anything.
        let other = kafka.topic(1).await?;
        let observer = kafka.client.consumer(&group).assign([(other, 0)]).await?;
        let control = observer.control();
        observer.close().await?;
        Ok(Self { kafka, topic, group, observer: control })
    }

    fn consumer(&self) -> ConsumerBuilder {
        self.kafka.client.consumer(&self.group).subscribe([&self.topic]).commit_interval(TEST_TIMEOUT * 9)
    }

    async fn committed(&self, partition: u32) -> TestResult<i64> {
        Ok(self.observer.committed((&self.topic, partition)).await?.unwrap_or(0))
    }
}

#[tokio::test]
async fn at_least_once_commits_up_to_the_first_message_that_is_not_acked() -> TestResult {
    let fixture = Fixture::new(1).await?;
    let mut consumer = fixture.consumer().await?;
    let control = consumer.control();
    let mut held = take(&mut consumer, 10).await?;
    let fourth = held.remove(4);
    held.into_iter().rev().for_each(Received::ack);
    control.commit().await?;
    assert_eq!(fixture.committed(0).await?, 4);

    tokio::spawn(async move { fourth.into_parts().1.ack() }).await?;
    consumer.close().await?;
    assert_eq!(fixture.committed(0).await?, 10);
    assert_eq!(ack_offsets(&mut fixture.consumer().await?, 1).await?, [10]);
    Ok(())
}

#[tokio::test]
async fn acks_are_committed_on_the_interval_and_when_the_consumer_is_dropped() -> TestResult {
    let fixture = Fixture::new(1).await?;
    let mut consumer = fixture.consumer().commit_interval(millis(100)).await?;
    let batch = wait_for("a batch", consumer.recv_batch(1)).await?.ok_or("no batch")?;
    batch.ack();
    eventually("the interval commits", async || fixture.committed(0).await.unwrap() == 1).await;
    consumer.close().await?;

    ack_offsets(&mut fixture.consumer().await?, 5).await?;
    eventually("the drop commits", async || fixture.committed(0).await.unwrap() == 6).await;
    Ok(())
}

#[tokio::test]
async fn a_message_dropped_without_an_ack_fails_the_next_recv_and_comes_again() -> TestResult {
    let fixture = Fixture::new(1).await?;
    let mut consumer = fixture.consumer().await?;
    ack_offsets(&mut consumer, 3).await?;
    drop(take(&mut consumer, 2).await?);
    let error = assert_fails(consumer.recv().await, ErrorKind::Unacked, &["offset 3", "call ack"]);
    assert_eq!((error.offset(), error.is_fatal()), (Some(3), false));
    assert_eq!(ack_offsets(&mut consumer, 2).await?, [3, 4]);

    drop(take(&mut consumer, 1).await?);
    assert_fails(consumer.close().await, ErrorKind::Unacked, &["offset 5"]);
    assert_eq!(fixture.committed(0).await?, 5);
    Ok(())
}

#[tokio::test]
async fn close_waits_for_an_outstanding_ack() -> TestResult {
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::AtMostOnce] {
        let fixture = Fixture::new(1).await?;
        let mut consumer = fixture.consumer().guarantee(guarantee).await?;
        let held = take(&mut consumer, 3).await?;
        let mut closing = Box::pin(consumer.close());
        assert!(stays_pending(&mut closing).await);
        held.into_iter().for_each(Received::ack);
        closing.await?;
        assert_eq!(fixture.committed(0).await?, 3, "{guarantee:?}");
    }
    Ok(())
}

#[tokio::test]
async fn close_reports_an_ack_that_misses_the_deadline() -> TestResult {
    for (guarantee, committed) in [(Guarantee::AtLeastOnce, 2), (Guarantee::AtMostOnce, 3)] {
        let fixture = Fixture::new(1).await?;
        let mut consumer = fixture.consumer().guarantee(guarantee).ack_timeout(millis(200)).await?;
        ack_offsets(&mut consumer, 2).await?;
        let late = take(&mut consumer, 1).await?.remove(0);
        assert_fails(consumer.close().await, ErrorKind::Unacked, &["offset 2", "200ms", "ack_timeout"]);
        late.ack();
        assert_eq!(fixture.committed(0).await?, committed, "{guarantee:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_revocation_waits_for_acks_and_reports_those_that_miss_the_deadline() -> TestResult {
    for protocol in Kafka::start().await?.protocols().await? {
        for acks_in_time in [true, false] {
            let fixture = Fixture::new(2).await?;
            let ack_timeout = if acks_in_time { TEST_TIMEOUT } else { millis(200) };
            let mut first = fixture.consumer().protocol(protocol).ack_timeout(ack_timeout).await?;
            let held = take(&mut first, 200).await?;
            let mut second = fixture.consumer().protocol(protocol).await?;
            let is_report =
                |event: &Event| matches!(event, Event::Unacked { error, .. } if error.offset() == Some(0));
            if acks_in_time {
                // Long enough for the first to hear of the second.
                tokio::time::sleep(millis(3500)).await;
                assert_eq!(second.control().assignment(), []);
                held.into_iter().for_each(Received::ack);
                eventually("the second has a partition", async || second.control().assignment().len() == 1)
                    .await;
                assert_eq!(second.control().position(&second.control().assignment()[0]).await?, 100);
                assert!(!fixture.kafka.events.any(is_report));
            } else {
                assert_eq!(ack_offsets(&mut second, 100).await?, Vec::from_iter(0..100));
                assert!(fixture.kafka.events.any(is_report));
                // Late acks for the partition that has moved are harmless.
                held.into_iter().for_each(Received::ack);
            }
            second.close().await?;
            first.close().await?;
            assert_eq!(
                [fixture.committed(0).await?, fixture.committed(1).await?],
                [100, 100],
                "{protocol:?}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn at_most_once_commits_first_and_never_more_than_max_loss_ahead() -> TestResult {
    for max_loss in [1, 7] {
        let fixture = Fixture::new(3).await?;
        let mut consumer = fixture.consumer().guarantee(Guarantee::AtMostOnce).max_loss(max_loss).await?;
        for done in 0..40 {
            let message = take(&mut consumer, 1).await?.remove(0);
            let committed =
                [fixture.committed(0).await?, fixture.committed(1).await?, fixture.committed(2).await?];
            assert!(committed[message.partition() as usize] > message.offset());
            assert!(committed.iter().sum::<i64>() - done <= max_loss as i64, "{committed:?} after {done}");
        }
        consumer.close().await?;
        assert_eq!(
            fixture.committed(0).await? + fixture.committed(1).await? + fixture.committed(2).await?,
            40
        );
    }
    Ok(())
}

#[tokio::test]
async fn at_the_loss_limit_recv_waits_for_an_ack_and_a_pause_frees_its_precommit() -> TestResult {
    let fixture = Fixture::new(2).await?;
    let builder = fixture.consumer().guarantee(Guarantee::AtMostOnce).max_loss(2).ack_timeout(millis(300));
    let mut consumer = builder.await?;
    let held = take(&mut consumer, 2).await?;
    assert_fails(
        wait_for("the error", consumer.recv()).await,
        ErrorKind::Unacked,
        &["2 message", "max_loss"],
    );
    drop(held);

    let first = take(&mut consumer, 1).await?.remove(0).into_parts().0;
    consumer.control().pause(first.topic_partition())?;
    assert!(take(&mut consumer, 2).await?.iter().all(|message| message.partition() != first.partition()));
    assert_eq!(fixture.committed(first.partition()).await?, first.offset() + 1);
    assert_fails(
        consumer.control().commit_offsets([((&fixture.topic, 0), 0)]).await,
        ErrorKind::InvalidInput,
        &["seek"],
    );
    Ok(())
}

#[tokio::test]
async fn an_explicit_offset_stands_and_a_seek_is_committed_backwards() -> TestResult {
    let fixture = Fixture::new(1).await?;
    let partition = (&fixture.topic, 0);
    let mut consumer = fixture.consumer().await?;
    ack_offsets(&mut consumer, 5).await?;
    consumer.control().commit_offsets([(partition, 40)]).await?;
    ack_offsets(&mut consumer, 5).await?;
    consumer.close().await?;
    assert_eq!(fixture.committed(0).await?, 40);

    let mut consumer = fixture.consumer().await?;
    let unacked = take(&mut consumer, 1).await?;
    assert_eq!(unacked[0].offset(), 40);
    consumer.control().seek(partition, StartAt::Offset(20))?;
    drop(unacked);
    consumer.close().await?;
    assert_eq!(fixture.committed(0).await?, 20);
    Ok(())
}

#[tokio::test]
async fn assigned_partitions_are_committed_to_a_group_without_members() -> TestResult {
    let fixture = Fixture::new(2).await?;
    let assigned = || fixture.kafka.client.consumer(&fixture.group).assign([(&fixture.topic, 1)]);
    for offsets in [[0, 1], [2, 3]] {
        let mut consumer = assigned().await?;
        assert_eq!(ack_offsets(&mut consumer, 2).await?, offsets);
        consumer.close().await?;
    }
    let mut member = fixture.consumer().await?;
    ack_offsets(&mut member, 1).await?;
    let mut consumer = assigned().await?;
    ack_offsets(&mut consumer, 1).await?;
    assert_fails(consumer.close().await, ErrorKind::InvalidInput, &["has members"]);
    Ok(())
}

#[tokio::test]
async fn a_close_right_after_a_seek_commits_the_new_position() -> TestResult {
    for (guarantee, to, offset) in
        [(Guarantee::AtMostOnce, StartAt::Earliest, 0), (Guarantee::AtLeastOnce, StartAt::Latest, 100)]
    {
        let fixture = Fixture::new(1).await?;
        let mut consumer = fixture.consumer().guarantee(guarantee).await?;
        ack_offsets(&mut consumer, 3).await?;
        consumer.control().commit().await?;
        consumer.control().seek((&fixture.topic, 0), to)?;
        consumer.close().await?;
        assert_eq!(fixture.committed(0).await?, offset);
    }
    Ok(())
}

#[tokio::test]
async fn reading_to_the_end_reports_a_committed_offset_beyond_it() -> TestResult {
    let fixture = Fixture::new(1).await?;
    let ahead = fixture.kafka.client.consumer(&fixture.group).assign([(&fixture.topic, 0)]).await?;
    ahead.control().commit_offsets([((&fixture.topic, 0), 1000)]).await?;
    ahead.close().await?;
    assert!(wait_for("the end", fixture.consumer().until_end().await?.recv()).await?.is_none());
    assert!(
        fixture
            .kafka
            .events
            .any(|event| matches!(event, Event::OffsetOutOfRange { wanted: 1000, resumed_at: 100, .. }))
    );
    Ok(())
}
