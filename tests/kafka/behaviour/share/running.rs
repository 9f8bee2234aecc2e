use std::collections::BTreeSet;

use ottla::{DeadLetter, ErrorKind, Failure, Message, OnFailure};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn eight_workers_on_two_partitions_all_get_work_and_none_is_done_twice() -> TestResult {
    let (queue, handled) = (queue!(2, 0..0), Recorder::new());
    let mut runs = Vec::new();
    let mut controls = Vec::new();
    for worker in 0..8 {
        let (consumer, handled) = (queue.member().await?, handled.clone());
        controls.push(consumer.control());
        runs.push(BackgroundRun::start(consumer.run(async move |job| {
            sleep(millis(40)).await;
            handled.push((worker, number_of(job.value())));
            Ok(())
        })));
    }
    eventually("all have partitions", async || controls.iter().all(|one| !one.assignment().is_empty())).await;
    queue.fill(0..400).await?;
    queue.finished().await;
    for run in runs {
        run.stop().await?;
    }
    let (workers, numbers): (BTreeSet<_>, Vec<_>) = handled.entries().into_iter().unzip();
    assert_eq!((workers.len(), sorted(numbers)), (8, Vec::from_iter(0..400)));
    Ok(())
}

#[tokio::test]
async fn a_run_keeps_its_concurrency_retries_and_sends_dead_letters() -> TestResult {
    let (queue, handled, counter) = (queue!(2, 0..60), Recorder::new(), ConcurrencyCounter::default());
    let (dead, consumer) = (queue.kafka.topic(1).await?, queue.member().await?);
    let (control, log, running) = (consumer.control(), handled.clone(), counter.clone());
    let run = consumer.run(async move |job| {
        let _running = running.enter();
        sleep(millis(100)).await;
        match (number_of(job.value()), job.attempt()) {
            (7, _) => return Err("poison".into()),
            (8, 1) => return Err("busy".into()),
            (number, _) => log.push(number),
        }
        Ok(())
    });
    let run = BackgroundRun::start(run.concurrency(5).retries(2).on_failure(OnFailure::dead_letter(&dead)));
    queue.finished().await;
    run.stop().await?;
    assert_eq!(sorted(handled.entries()), Vec::from_iter((0..60).filter(|number| *number != 7)));
    let letters = read_to_end(&queue.kafka.client, &dead).await?;
    let letter = DeadLetter::parse(&letters[0])?;
    assert_eq!((letters.len(), letter.attempts(), letter.group()), (1, 3, Some(&*queue.group)));
    let stats = control.stats();
    assert_eq!([stats.accepted, stats.rejected, stats.handler.retries, counter.peak() as u64], [59, 1, 3, 5]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_keeps_its_lock_for_longer_than_the_lock_lasts_even_if_it_blocks_its_thread() -> TestResult
{
    let (queue, calls) = (queue!(1, 0..1, SHORT_LOCK), Recorder::new());
    let mut runs = Vec::new();
    for _ in 0..2 {
        let calls = calls.clone();
        runs.push(BackgroundRun::start(queue.member().await?.run(async move |job| {
            calls.push(delivery(&job));
            std::thread::sleep(millis(3500));
            Ok(())
        })));
    }
    queue.finished().await;
    for run in runs {
        run.stop().await?;
    }
    assert_eq!(calls.entries(), [(0, 1)]);
    Ok(())
}

#[tokio::test]
async fn a_failure_stops_the_run_and_releases_its_message() -> TestResult {
    let queue = queue!(1, 0..1);
    let run = queue.member().await?.run(async |_| Err("no".into()));
    assert_fails(wait_for("the run", run).await, ErrorKind::Handler, &["offset 0", "no"]);
    assert_eq!(accept_jobs(&mut queue.member().await?, 1).await?, [(0, 2)]);

    let run = queue.member().await?.run(async |_| Ok(()));
    assert_fails(run.concurrency(0).await, ErrorKind::InvalidInput, &["concurrency"]);
    let run = queue.member().await?.run(async |_| Ok(())).on_failure(OnFailure::dead_letter(&queue.topic));
    assert_fails(run.await, ErrorKind::InvalidInput, &["for ever"]);
    Ok(())
}

#[tokio::test]
async fn only_the_blamed_message_of_a_batch_is_skipped() -> TestResult {
    async fn handle(handled: &Recorder<u32>, batch: Vec<Message>) -> Result<(), Failure> {
        assert!(batch.len() <= 20);
        let numbers = Vec::from_iter(batch.iter().map(|message| number_of(message.value())));
        if let Some(index) = numbers.iter().position(|number| *number == 13) {
            return Err(Failure::permanent("unlucky").at(index));
        }
        numbers.into_iter().for_each(|number| handled.push(number));
        Ok(())
    }
    let (queue, handled) = (queue!(2, 0..100), Recorder::new());
    let run = queue.member().await?.run_batches_with(handled.clone(), handle);
    let run = BackgroundRun::start(run.max_messages(20).on_failure(OnFailure::Skip));
    queue.finished().await;
    run.stop().await?;
    assert_eq!(sorted(handled.entries()), Vec::from_iter((0..100).filter(|number| *number != 13)));
    Ok(())
}

/// Runs a worker whose handler always fails for the time being, and stops it once it has been called.
async fn stop_during_an_outage(queue: &Queue, on_failure: OnFailure) -> TestResult<ottla::Result<()>> {
    let calls = Recorder::new();
    let log = calls.clone();
    let run = queue.member().close_timeout(seconds(8)).await?.run(async move |job| {
        log.push(job.offset());
        Err(Failure::transient("the database is down"))
    });
    let run = BackgroundRun::start(run.on_failure(on_failure));
    eventually("the handler has been called", async || !calls.entries().is_empty()).await;
    Ok(run.stop().await)
}

#[tokio::test]
async fn a_job_that_restarts_take_to_the_delivery_limit_becomes_a_dead_letter() -> TestResult {
    let queue = queue!(1, 0..1, ("share.delivery.count.limit", "3"));
    let dead = queue.kafka.topic(1).await?;
    for _ in 0..2 {
        stop_during_an_outage(&queue, OnFailure::dead_letter(&dead)).await??;
    }
    queue.fill(1..20).await?;
    let handled = Recorder::new();
    let log = handled.clone();
    let run = queue.member().await?.run(async move |job| {
        log.push(number_of(job.value()));
        Ok(())
    });
    let run = BackgroundRun::start(run.on_failure(OnFailure::dead_letter(&dead)));
    queue.finished().await;
    run.stop().await?;

    let letters = read_to_end(&queue.kafka.client, &dead).await?;
    let letter = DeadLetter::parse(&letters[0])?;
    assert_eq!((letters.len(), letter.original_offset()), (1, 0));
    assert!(letter.error().contains("share.delivery.count.limit"), "{}", letter.error());
    assert_eq!(sorted(handled.entries()), Vec::from_iter(1..20));
    Ok(())
}

#[tokio::test]
async fn without_a_dead_letter_topic_a_job_that_is_dropped_at_the_delivery_limit_is_reported() -> TestResult {
    let queue = queue!(1, 0..1, ("share.delivery.count.limit", "2"));
    stop_during_an_outage(&queue, OnFailure::Stop).await??;
    assert_eq!(queue.dropped_offsets(), [0; 0]);
    assert_fails(stop_during_an_outage(&queue, OnFailure::Stop).await?, ErrorKind::Unacked, &["offset 0"]);
    assert_eq!(queue.dropped_offsets(), [0]);
    Ok(())
}
