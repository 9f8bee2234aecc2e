//! A share consumer that stops, and the records at its group's delivery limit.

use ottla::{ErrorKind, Failure, OnFailure, ShareConsumer};
use tokio::time::{sleep, timeout};

use super::share::with_one_delivery_left;
use crate::support::*;

/// A member whose `recv` was cancelled, so that a fetch of its own waits at the broker.
async fn with_fetch_in_flight(queue: &Queue) -> TestResult<ShareConsumer> {
    let mut consumer = queue.member().fetch_max_wait(seconds(20)).await?;
    assert!(timeout(seconds(8), consumer.recv()).await.is_err());
    Ok(consumer)
}

#[tokio::test(start_paused = true)]
async fn a_last_delivery_that_is_buffered_or_on_its_way_can_be_taken_before_a_close() -> TestResult {
    for is_buffered in [true, false] {
        let (queue, _holder, job) = with_one_delivery_left().await?;
        let mut consumer = with_fetch_in_flight(&queue).await?;
        let release = async {
            sleep(millis(100)).await;
            job.release().await
        };
        let take = async {
            sleep(seconds(is_buffered.into())).await;
            consumer.take_last_deliveries().await
        };
        let (taken, released) = tokio::join!(take, release);
        let taken = released.and(taken)?;
        assert_eq!(Vec::from_iter(taken.iter().map(|job| delivery(job))), [(0, 2)]);
        taken.into_iter().for_each(|job| drop(job.accept()));
        assert_fails(consumer.recv().await, ErrorKind::Closed, &[]);
        let control = consumer.control();
        consumer.close().await?;
        assert_eq!((control.stats().accepted, queue.dropped_offsets()), (1, vec![]));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn records_with_deliveries_left_are_not_taken_but_released() -> TestResult {
    let (queue, _holder, _job) = with_one_delivery_left().await?;
    let mut consumer = with_fetch_in_flight(&queue).await?;
    queue.fill(1..2).await?;
    eventually("it is buffered", async || consumer.stats().acquired == 1).await;
    assert!(consumer.take_last_deliveries().await?.is_empty());
    assert_eq!(accept_jobs(&mut queue.member().await?, 1).await?, [(1, 2)]);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    BufferedAtClose,
    BufferedAtRestart,
    HeldAtClose,
    DroppedAfterExpiry,
}

#[tokio::test(start_paused = true)]
async fn each_unfinished_end_of_a_last_delivery_is_reported_once() -> TestResult {
    for end in [End::BufferedAtClose, End::BufferedAtRestart, End::HeldAtClose, End::DroppedAfterExpiry] {
        let (queue, _holder, job) = with_one_delivery_left().await?;
        let (cluster, mut consumer) = (queue.kafka.embedded(), with_fetch_in_flight(&queue).await?);
        job.release().await?;
        eventually("it is buffered", async || consumer.stats().acquired == 1).await;
        let mut held = None;
        match end {
            End::BufferedAtClose => {}
            End::BufferedAtRestart => {
                (1..=3).try_for_each(|id| cluster.stop_broker(id).and_then(|()| cluster.start_broker(id)))?;
                eventually("it is reported", async || !queue.dropped_offsets().is_empty()).await;
            }
            End::HeldAtClose => held = Some(next_job(&mut consumer).await?),
            End::DroppedAfterExpiry => {
                let _job = next_job(&mut consumer).await?;
                sleep(seconds(31)).await;
            }
        }
        assert_eq!(consumer.close().await.is_err(), end == End::HeldAtClose);
        drop(held);
        assert_eq!(queue.dropped_offsets(), [0], "{end:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_keeps_a_last_delivery_that_arrives_during_its_stop() -> TestResult {
    for has_dead_letters in [true, false] {
        let (queue, _holder, job) = with_one_delivery_left().await?;
        let (dead, handled) = (queue.kafka.topic(1).await?, Recorder::new());
        let on_failure = if has_dead_letters { OnFailure::dead_letter(&dead) } else { OnFailure::Stop };
        let log = handled.clone();
        let run = queue.member().fetch_max_wait(seconds(20)).await?.run(async move |job| {
            log.push(job.offset());
            Ok(())
        });
        let run = BackgroundRun::start(run.on_failure(on_failure));
        sleep(seconds(8)).await;
        let release = async {
            sleep(millis(100)).await;
            job.release().await
        };
        let (stopped, released) = tokio::join!(run.stop(), release);
        stopped.and(released)?;
        let expected = if has_dead_letters { (vec![0], vec![]) } else { (vec![], vec![0]) };
        assert_eq!((numbers_in(&queue.kafka, &dead).await?, handled.entries()), expected);
        assert_eq!(queue.dropped_offsets(), [0; 0]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stop_handles_a_last_delivery_that_waits_for_its_batch_to_fill() -> TestResult {
    let (queue, _holder, job) = with_one_delivery_left().await?;
    job.release().await?;
    queue.fill(1..2).await?;
    let (consumer, handled) = (queue.member().await?, Recorder::new());
    let (control, log) = (consumer.control(), handled.clone());
    let run = consumer.run_batches(async move |jobs| {
        jobs.iter().for_each(|job| log.push(job.offset()));
        Ok(())
    });
    let run = BackgroundRun::start(run.max_messages(10).max_wait(seconds(60)));
    eventually("both are acquired", async || control.stats().acquired == 2).await;
    run.stop().await?;
    assert_eq!((handled.entries(), queue.dropped_offsets()), (vec![0], vec![]));
    assert_eq!(accept_jobs(&mut queue.member().await?, 1).await?, [(1, 2)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stop_retries_a_last_delivery_until_the_close_timeout() -> TestResult {
    for (failures, is_kept) in [(4, true), (u32::MAX, false)] {
        let (queue, _holder, job) = with_one_delivery_left().await?;
        job.release().await?;
        let attempts = Recorder::new();
        let log = attempts.clone();
        let run = BackgroundRun::start(queue.member().await?.run(async move |job| {
            log.push(job.attempt());
            let failure = Failure::transient("the service is down").retry_after(seconds(1));
            if job.attempt() > failures { Ok(()) } else { Err(failure) }
        }));
        eventually("it has failed", async || attempts.len() > 0).await;
        if is_kept {
            run.stop().await?;
            assert_eq!((attempts.entries(), queue.dropped_offsets()), (vec![1, 2, 3, 4, 5], vec![]));
        } else {
            assert_fails(run.stop().await, ErrorKind::Unacked, &["offset 0"]);
            assert_eq!(queue.dropped_offsets(), [0]);
        }
    }
    Ok(())
}
