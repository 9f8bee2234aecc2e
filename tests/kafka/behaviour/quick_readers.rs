//! A user who finishes each message before the next, and never waits, takes shorter paths through `recv` and `run`.
//! Whatever else happens meanwhile must find the same state as on the other paths.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use ottla::{Consumer, ErrorKind, Failure, Guarantee, Message, OnFailure, StartAt};

use crate::support::*;

async fn member_with_backlog(kafka: &Kafka, count: u32) -> TestResult<(String, Consumer)> {
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..count).await?;
    let consumer = kafka.client.consumer(unique("group")).subscribe([&topic]).until_end().await?;
    Ok((topic, consumer))
}

async fn ack_each(consumer: &mut Consumer, offsets: std::ops::Range<i64>) -> TestResult {
    for offset in offsets {
        assert_eq!(ack_offsets(consumer, 1).await?, [offset]);
    }
    Ok(())
}

#[tokio::test]
async fn a_commit_a_seek_a_pause_and_a_drop_each_see_exactly_what_recv_has_delivered() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, mut consumer) = member_with_backlog(&kafka, 1000).await?;
    let (control, partition) = (consumer.control(), (&topic, 0));

    ack_each(&mut consumer, 0..20).await?;
    let held = take(&mut consumer, 1).await?.remove(0);
    control.commit().await?;
    assert_eq!((control.committed(partition).await?, control.position(partition).await?), (Some(20), 21));
    ack_each(&mut consumer, 21..40).await?;
    control.commit().await?;
    assert_eq!(control.committed(partition).await?, Some(20));
    held.ack();

    ack_each(&mut consumer, 40..60).await?;
    let before_seek = take(&mut consumer, 1).await?.remove(0);
    control.seek(partition, StartAt::Offset(50))?;
    ack_each(&mut consumer, 50..60).await?;
    let dropped = take(&mut consumer, 1).await?;
    before_seek.ack();
    drop(dropped);
    assert_fails(consumer.recv().await, ErrorKind::Unacked, &["offset 60"]);

    ack_each(&mut consumer, 60..80).await?;
    control.pause(partition)?;
    assert!(stays_pending(consumer.recv()).await);
    control.resume(partition)?;
    ack_each(&mut consumer, 80..100).await?;
    control.commit().await?;
    assert_eq!((control.committed(partition).await?, consumer.stats().messages), (Some(100), 112));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn another_thread_never_sees_more_acked_or_less_delivered_than_is_so() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, mut consumer) = member_with_backlog(&kafka, 100_000).await?;
    let (control, taken, is_done) = (consumer.control(), AtomicI64::new(0), AtomicBool::new(false));
    let (acking, partition) = (AtomicI64::new(0), ottla::TopicPartition::new(&topic, 0));
    let watch = || {
        let mut looks = 0;
        while !is_done.load(SeqCst) {
            let taken_before = taken.load(SeqCst);
            let Some(stats) = control.stats().partitions.remove(&partition) else { continue };
            let Some(position) = stats.position else { continue };
            assert!(position >= taken_before && stats.unfinished <= 1);
            assert!(position - stats.unfinished as i64 <= acking.load(SeqCst));
            looks += 1;
        }
        looks
    };
    let read = async {
        while let Some(message) = consumer.recv().await? {
            assert_eq!(message.offset(), taken.fetch_add(1, SeqCst));
            acking.fetch_add(1, SeqCst);
            message.ack();
        }
        control.commit().await
    };
    let runtime = tokio::runtime::Handle::current();
    let (outcome, looks) = tokio::task::block_in_place(|| {
        std::thread::scope(|scope| {
            let watcher = scope.spawn(watch);
            let read = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(wait_for(
                "the end", read,
            )));
            let outcome = runtime.block_on(read);
            is_done.store(true, SeqCst);
            (outcome.unwrap(), watcher.join().unwrap())
        })
    });
    outcome?;
    assert!(looks > 0);
    assert_eq!((taken.load(SeqCst), control.committed(&partition).await?), (100_000, Some(100_000)));
    Ok(())
}

#[tokio::test]
async fn a_call_that_fails_panics_or_waits_among_quick_ones_is_made_once_for_each_attempt() -> TestResult {
    let kafka = Kafka::start().await?;
    let (_, consumer) = member_with_backlog(&kafka, 200).await?;
    let (control, calls) = (consumer.control(), Recorder::new());
    let recorder = calls.clone();
    let handler = async move |message: Message| {
        recorder.push((message.offset(), message.attempt()));
        match (message.offset(), message.attempt()) {
            (50, 1) => return Err("once".into()),
            (100, 1) => panic!("once"),
            (150, _) => tokio::time::sleep(millis(5)).await,
            (170, _) => return Err(Failure::permanent("always")),
            _ => {}
        }
        Ok(())
    };
    wait_for("the run", consumer.run(handler).retries(1).on_failure(OnFailure::Skip)).await?;
    let attempts = |offset| {
        (1..=if offset == 50 || offset == 100 { 2 } else { 1 }).map(move |attempt| (offset, attempt))
    };
    assert_eq!(calls.entries(), Vec::from_iter((0..200).flat_map(attempts)));
    let handler = control.stats().handler;
    assert_eq!((handler.calls, handler.failures, handler.retries), (202, 3, 2));
    Ok(())
}

#[tokio::test]
async fn no_quick_call_starts_after_a_pause_and_the_commit_is_right_after_the_last() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..200).await?;
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::AtMostOnce] {
        let (group, last) = (unique("group"), Arc::new(AtomicI64::new(-1)));
        let consumer = kafka.client.consumer(&group).subscribe([&topic]).guarantee(guarantee).await?;
        let (control, handled) = (consumer.control(), last.clone());
        let run = BackgroundRun::start(consumer.run(async move |message| {
            assert_eq!(handled.swap(message.offset(), SeqCst), message.offset() - 1);
            if message.offset() == 30 {
                control.pause_all();
            }
            Ok(())
        }));
        eventually("the handler has paused", async || last.load(SeqCst) >= 30).await;
        run.stop().await?;
        let next = kafka.client.consumer(&group).subscribe([&topic]).await?;
        assert_eq!((last.load(SeqCst), next.control().committed((&topic, 0)).await?), (30, Some(31)));
    }
    Ok(())
}
