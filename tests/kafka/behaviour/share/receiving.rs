use ottla::{Compression, ErrorKind, Event, Interceptor, MessageRef, Properties, ShareMessage};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn each_record_is_delivered_once_by_recv_and_recv_batch() -> TestResult {
    let queue = queue!(3, 0..3000);
    let producer = queue.kafka.client.producer().compression(Compression::Lz4).await?;
    for number in 3000..6000 {
        producer.send(numbered(&queue.topic, number)).await?;
    }
    producer.close().await?;
    let mut consumer = queue.member().await?;
    let mut seen = accept_jobs(&mut consumer, 2000).await?;
    while seen.len() < 6000 {
        let batch = wait_for("a batch", consumer.recv_batch(700)).await?;
        assert!((1..=700).contains(&batch.len()));
        seen.extend(batch.iter().map(|message| delivery(&message.detach())));
        batch.accept();
    }
    seen.sort_unstable();
    assert_eq!(seen, first_deliveries(0..6000));
    consumer.commit().await?;
    let (stats, control) = (consumer.stats(), consumer.control());
    assert_eq!([stats.messages, stats.accepted, stats.acquired, stats.buffered_bytes], [6000, 6000, 0, 0]);
    assert_eq!((control.assignment().len(), control.health().problem), (3, None));
    consumer.close().await?;
    assert!(!control.health().is_live);
    queue.finished().await;
    Ok(())
}

#[tokio::test]
async fn a_released_or_dropped_message_comes_back_and_an_accepted_or_rejected_one_does_not() -> TestResult {
    let queue = queue!(1, 0..5);
    let mut consumer = queue.member().await?;
    let mut jobs = wait_for("a batch", consumer.recv_batch(5)).await?.into_iter();
    let [accepted, released, rejected, dropped] = [(); 4].map(|()| jobs.next().expect("a whole batch"));
    accepted.accept().await?;
    released.release().await?;
    rejected.reject().await?;
    drop((dropped, jobs));
    assert_eq!(accept_jobs(&mut consumer, 3).await?, [(1, 2), (3, 2), (4, 2)]);
    assert!(stays_pending(consumer.recv()).await);
    consumer.commit().await?;
    let stats = consumer.stats();
    assert_eq!([stats.accepted, stats.released, stats.rejected, stats.failed_acknowledgements], [4, 3, 1, 0]);
    Ok(consumer.close().await?)
}

#[tokio::test]
async fn a_message_is_delivered_no_more_often_than_the_group_allows() -> TestResult {
    let queue = queue!(1, 0..1, ("share.delivery.count.limit", "3"));
    let mut consumer = queue.member().await?;
    for count in 1..=3 {
        assert_eq!(delivery(&*next_job(&mut consumer).await?), (0, count));
    }
    assert!(stays_pending(consumer.recv()).await);
    queue.finished().await;
    Ok(())
}

#[tokio::test]
async fn a_renewed_lock_holds_while_its_neighbour_expires_and_the_user_learns_of_both() -> TestResult {
    let queue = queue!(1, 0..2, SHORT_LOCK);
    let mut consumer = queue.member().await?;
    let batch = wait_for("a batch", consumer.recv_batch(2)).await?;
    let [renewed, expired]: [ShareMessage; 2] = Vec::from_iter(batch).try_into().expect("a whole batch");
    for _ in 0..7 {
        sleep(millis(300)).await;
        renewed.renew().await?;
    }
    let (stored, lost) = (renewed.accept(), expired.accept());
    stored.await?;
    assert_eq!(assert_fails(lost.await, ErrorKind::LockLost, &["offset 1", "expired"]).offset(), Some(1));
    assert_fails(consumer.commit().await, ErrorKind::LockLost, &["offset 1"]);
    assert_eq!(accept_jobs(&mut consumer, 1).await?, [(1, 2)]);
    consumer.commit().await?;
    assert!(
        queue.kafka.events.any(|event| matches!(event, Event::AcknowledgementFailed { messages: 1, .. }))
    );
    Ok(())
}

#[tokio::test]
async fn a_group_that_forbids_renewals_still_stores_the_accept() -> TestResult {
    let queue = queue!(1, 0..1, ("share.renew.acknowledge.enable", "false"));
    let mut consumer = queue.member().await?;
    let job = next_job(&mut consumer).await?;
    assert_fails(job.renew().await, ErrorKind::LockLost, &["INVALID_RECORD_STATE"]);
    Ok(job.accept().await?)
}

#[tokio::test]
async fn a_slow_member_leaves_the_rest_of_a_batch_to_the_others() -> TestResult {
    let queue = queue!(1, 0..500);
    let (mut slow, mut quick) = (queue.member().await?, queue.member().await?);
    let held = next_job(&mut slow).await?;
    assert_eq!(accept_jobs(&mut quick, 499).await?, first_deliveries(1..500));
    assert_eq!(slow.stats().acquired, 1);
    Ok(held.accept().await?)
}

#[tokio::test]
async fn max_acquired_holds_over_all_brokers() -> TestResult {
    let queue = queue!(6, 0..120);
    let mut consumer = queue.member().properties(&Properties::new().set("max.poll.records", "2")).await?;
    accept_jobs(&mut consumer, 100).await?;
    let held = (next_job(&mut consumer).await?, next_job(&mut consumer).await?);
    assert!(stays_pending(consumer.recv()).await);
    assert_eq!(consumer.stats().acquired, 2);
    held.0.accept();
    assert_eq!(accept_jobs(&mut consumer, 18).await?.len(), 18);
    Ok(())
}

#[tokio::test]
async fn markers_and_aborted_records_are_not_delivered_and_hold_nothing_back() -> TestResult {
    let queue = queue!(1, 0..0, ("share.isolation.level", "read_committed"));
    let mut producer = queue.kafka.client.producer().transactional(unique("id")).await?;
    commit_numbers(&mut producer, &queue.topic, 0..3).await?;
    let aborted = producer.begin().await?;
    store_numbers(&aborted, &queue.topic, 100..400).await?;
    aborted.abort().await?;
    for number in 3..6 {
        commit_numbers(&mut producer, &queue.topic, number..number + 1).await?;
    }
    let mut consumer = queue.member().await?;
    assert_eq!(accept_jobs(&mut consumer, 6).await?, first_deliveries(0..6));
    tokio::select! {
        message = consumer.recv() => panic!("{message:?} was delivered"),
        () = queue.finished() => Ok(()),
    }
}

#[tokio::test]
async fn a_close_releases_what_it_has_not_delivered_before_it_waits_for_what_it_has() -> TestResult {
    // No lock expires within the time that the test may take.
    let queue = queue!(1, 0..100, ("share.record.lock.duration.ms", "60000"));
    let mut closing = queue.member().close_timeout(seconds(60)).await?;
    let mut accepted = 0;
    let held = loop {
        let job = next_job(&mut closing).await?;
        if closing.stats().acquired > 1 {
            break job;
        }
        job.accept();
        accepted += 1;
    };
    let closed = tokio::spawn(closing.close());
    let rest = accept_jobs(&mut queue.member().await?, 99 - accepted).await?;
    assert!(rest.iter().any(|(_, count)| *count == 2) && !closed.is_finished(), "{rest:?}");
    held.accept().await?;
    closed.await??;
    queue.finished().await;
    Ok(())
}

#[tokio::test]
async fn a_close_releases_a_message_that_is_held_for_too_long() -> TestResult {
    let queue = queue!(1, 0..1, ("share.record.lock.duration.ms", "60000"));
    let mut consumer = queue.member().close_timeout(seconds(2)).await?;
    let held = next_job(&mut consumer).await?;
    assert_fails(consumer.close().await, ErrorKind::Unacked, &["offset 0"]);
    assert_fails(held.accept().await, ErrorKind::LockLost, &["closed"]);
    let mut next = queue.member().await?;
    assert_eq!(tokio::time::timeout(seconds(40), accept_jobs(&mut next, 1)).await??, [(0, 2)]);
    Ok(())
}

#[tokio::test]
async fn mistakes_are_named() -> TestResult {
    let queue = queue!(1, 0..1);
    let client = &queue.kafka.client;
    assert_fails(client.share_consumer("g").await, ErrorKind::InvalidInput, &["subscribe"]);
    assert_fails(client.share_consumer_from_properties().await, ErrorKind::InvalidInput, &["group.id"]);
    assert_fails(queue.member().max_acquired(0).await, ErrorKind::InvalidInput, &["max_acquired"]);
    for (name, value) in [("auto.offset.reset", "earliest"), ("isolation.level", "read_committed")] {
        let builder = queue.member().properties(&Properties::new().set(name, value));
        assert_fails(builder.await, ErrorKind::Unsupported, &[&format!("share.{name}")]);
    }
    let mut lazy = queue.member().subscribe([unique("missing")]).build_lazy()?;
    assert!(assert_fails(wait_for("the error", lazy.recv()).await, ErrorKind::UnknownTopic, &[]).is_fatal());

    let taken = unique("group");
    let mut owner = client.consumer(&taken).subscribe([&queue.topic]).await?;
    ack_numbers(&mut owner, 1).await?;
    let mut consumer = client.share_consumer(taken).subscribe([&queue.topic]).await?;
    assert_fails(wait_for("the error", consumer.recv()).await, ErrorKind::InvalidInput, &["another type"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_blocking_form_receives_and_acknowledges_and_interceptors_see_it() -> TestResult {
    struct Seen(Recorder<i64>);
    impl Interceptor for Seen {
        fn on_receive(&self, message: MessageRef<'_>) {
            self.0.push(message.offset());
        }
    }
    let (queue, seen) = (queue!(1, 0..3), Recorder::new());
    let builder = ottla::blocking::ClientBuilder::from(queue.kafka.builder().interceptor(Seen(seen.clone())));
    let (topic, group) = (queue.topic.clone(), queue.group.clone());
    let work = move || {
        let mut consumer = builder.build()?.share_consumer(group).subscribe([topic]).build()?;
        consumer.recv()?.accept().wait()?;
        consumer.recv_batch(9)?.accept();
        assert!(consumer.recv_timeout(millis(100))?.is_none());
        consumer.close()
    };
    wait_for("the thread", tokio::task::spawn_blocking(work)).await??;
    assert_eq!(seen.entries(), [0, 1, 2]);
    queue.finished().await;
    Ok(())
}

#[tokio::test]
async fn a_last_delivery_is_marked_and_its_release_is_reported() -> TestResult {
    let queue = queue!(1, 0..1, ("share.delivery.count.limit", "2"));
    let mut consumer = queue.member().await?;
    for is_last in [false, true] {
        let batch = wait_for("a batch", consumer.recv_batch(10)).await?;
        assert_eq!(Vec::from_iter(batch.iter().map(|job| job.is_last_delivery())), [is_last]);
        batch.release().await?;
        assert_eq!(queue.dropped_offsets(), Vec::from_iter(is_last.then_some(0)));
    }
    queue.finished().await;
    Ok(consumer.close().await?)
}
