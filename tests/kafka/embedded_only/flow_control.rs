//! Pausing a whole consumer, the rate limit, and the flush callback.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ottla::{ErrorKind, Failure, OnFailure, Run};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_pause_stops_retries_and_a_resume_starts_their_count_anew() -> TestResult {
    for configure in [|run| run, |run: Run| run.per_key(64)] {
        let kafka = Kafka::in_memory(1).await?;
        let (topic, dead) = (kafka.topic(2).await?, kafka.topic(1).await?);
        fill_keyed(&kafka.client, &topic, 2, 100, 0..1000).await?;
        let consumer = kafka.client.consumer("g").subscribe([&topic]).await?;
        let (calls, handled, is_up) = (Recorder::new(), Recorder::new(), Arc::new(AtomicBool::new(false)));
        let (control, breaker) = (consumer.control(), consumer.control());
        let (call_log, log, bank_is_up) = (calls.clone(), handled.clone(), is_up.clone());
        let run = consumer.run(async move |message| {
            call_log.push(());
            sleep(millis(20)).await;
            if !bank_is_up.load(Ordering::SeqCst) {
                breaker.pause_all();
                return Err("the bank is down".into());
            }
            log.push(number_of(message.value()));
            Ok(())
        });
        let running =
            BackgroundRun::start(configure(run).retries(1).on_failure(OnFailure::dead_letter(&dead)));
        for round in 1..=3 {
            // This is longer than max_poll_interval.
            sleep(seconds(400)).await;
            assert!(
                control.is_all_paused() && control.is_member() && calls.len() <= 64 * round,
                "{} calls",
                calls.len()
            );
            is_up.store(round == 3, Ordering::SeqCst);
            control.resume_all();
        }
        eventually("all is handled", async || handled.len() >= 1000).await;
        running.stop().await?;
        assert_ordered_modulo(&handled.entries(), 100);
        assert_eq!(
            (sorted(handled.entries()), numbers_in(&kafka, &dead).await?),
            (Vec::from_iter(0..1000), vec![])
        );
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_paused_consumer_stays_paused_through_rebalances() -> TestResult {
    for mode in GroupMode::ALL {
        let kafka = Kafka::in_memory(2).await?;
        let group = TestGroup::new(&kafka, 4, mode).await?;
        let mut paused = group.settings(&kafka.client).await?;
        paused.control().pause_all();
        let other = group.settings(&kafka.client).await?;
        wait_for_assignments([&paused, &other], [2, 2]).await;
        other.close().await?;
        wait_for_assignments([&paused], [4]).await;
        fill(&kafka.client, &group.topic, 4, 0..8).await?;
        assert!(stays_pending(paused.recv()).await, "{mode:?}");
        paused.control().resume_all();
        assert_eq!(sorted(ack_numbers(&mut paused, 8).await?), Vec::from_iter(0..8));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_holds_over_all_partitions_and_for_batches() -> TestResult {
    for form in ["per partition", "per key", "batches"] {
        let kafka = Kafka::in_memory(3).await?;
        let (topic, times) = (kafka.topic(4).await?, Recorder::new());
        fill_keyed(&kafka.client, &topic, 4, 100, 0..1000).await?;
        let (consumer, log) =
            (kafka.client.consumer("g").subscribe([&topic]).until_end().await?, times.clone());
        let record = async move |count| {
            (0..count).for_each(|_| log.push(Instant::now()));
            Ok(())
        };
        match form {
            "per partition" => consumer.run(async move |_| record(1).await).rate_limit(50).await?,
            "per key" => consumer.run(async move |_| record(1).await).per_key(32).rate_limit(50).await?,
            _ => consumer.run_batches(async move |batch| record(batch.len()).await).rate_limit(50).await?,
        }
        let times = times.entries();
        assert_eq!(times.len(), 1000);
        assert!(times.windows(101).all(|window| window[100] - window[0] >= millis(990)), "{form}");
        assert!(
            (millis(18_900)..millis(20_500)).contains(&(times[999] - times[0])),
            "{form}: {:?}",
            times[999] - times[0]
        );
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_message_is_committed_before_it_is_flushed() -> TestResult {
    let kafka = Kafka::in_memory(4).await?;
    let topic = topic_with_batches_of_ten(&kafka, 100).await?;
    let (buffered, flushes) = (Recorder::new(), Recorder::new());
    let (buffer, source, log) = (buffered.clone(), buffered.clone(), flushes.clone());
    let consumer = kafka.client.consumer("g").subscribe([&topic]).commit_interval(seconds(5)).await?;
    let run = consumer.run(async move |_| {
        sleep(millis(300)).await;
        buffer.push(());
        Ok(())
    });
    let run = run.flush_every(seconds(1), async move || {
        let count = source.len();
        sleep(millis(700)).await;
        if count > 60 {
            return Err("the disk is full".into());
        }
        log.push(count as i64);
        Ok(())
    });
    assert_fails(wait_for("the run", run).await, ErrorKind::Handler, &["flush", "the disk is full"]);
    let (committed, flushed) = (commits_of(&kafka, "g", &topic, 1).await?[0], flushes.entries().pop());
    assert!(
        Some(30) < committed && committed <= flushed && flushes.len() >= 10,
        "{committed:?} of {flushes:?}"
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_flushes_at_its_end() -> TestResult {
    for guarantee in [ottla::Guarantee::AtLeastOnce, ottla::Guarantee::AtMostOnce] {
        let kafka = Kafka::in_memory(5).await?;
        let topic = topic_with_batches_of_ten(&kafka, 30).await?;
        let (buffered, flushes) = (Recorder::new(), Recorder::new());
        let (buffer, log) = (buffered.clone(), flushes.clone());
        let consumer =
            kafka.client.consumer("g").subscribe([&topic]).until_end().guarantee(guarantee).await?;
        let run = consumer.run(async move |_| {
            buffer.push(());
            Ok(())
        });
        run.flush_every(seconds(3600), async move || {
            log.push(buffered.len());
            Ok(())
        })
        .await?;
        assert_eq!(flushes.entries().pop(), Some(30));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_a_split_batch_waits_for_a_resume() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let consumer = kafka.client.consumer("g").subscribe([&topic]).await?;
    let (handled, control, breaker) = (Recorder::new(), consumer.control(), consumer.control());
    let log = handled.clone();
    let run = consumer.run_batches(async move |messages| {
        if messages[0].offset() == 0 {
            breaker.pause_all();
            return Err(Failure::permanent("poison").at(0));
        }
        messages.iter().for_each(|message| log.push(message.offset()));
        Ok(())
    });
    let running = BackgroundRun::start(run.on_failure(OnFailure::Skip));
    sleep(seconds(60)).await;
    assert_eq!((control.is_all_paused(), handled.len()), (true, 0));
    control.resume_all();
    eventually("the rest is handled", async || handled.len() >= 9).await;
    running.stop().await?;
    assert_eq!(handled.entries(), Vec::from_iter(1..10));
    Ok(())
}
