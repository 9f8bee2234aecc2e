//! `Consumer::run` under at least once and at most once.

use std::error::Error as _;
use std::num::ParseIntError;
use std::time::Duration;

use ottla::{ConsumerBuilder, ErrorKind, Event, Failure, Guarantee, Message, OnFailure, Record, Run};
use tokio::time::sleep;

use crate::support::*;

fn to_the_end(kafka: &Kafka, group: &str, topic: &str) -> ConsumerBuilder {
    kafka.client.consumer(group).subscribe([topic]).until_end()
}

/// Handles all of a topic slowly, and returns the numbers in their order and how many ran at once.
async fn handle_slowly(
    settings: ConsumerBuilder,
    configure: fn(Run) -> Run,
    expected_peak: usize,
) -> TestResult<(Vec<u32>, usize)> {
    let handled = Recorder::new();
    let concurrency = ConcurrencyCounter::default();
    let (log, counter) = (handled.clone(), concurrency.clone());
    let run = settings.await?.run(async move |message| {
        let _guard = counter.enter();
        while counter.peak() < expected_peak {
            sleep(millis(20)).await;
        }
        sleep(millis(u64::from(number_of(message.value()) % 3))).await;
        log.push(number_of(message.value()));
        Ok(())
    });
    wait_for("the run", configure(run)).await?;
    Ok((handled.entries(), concurrency.peak()))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_kind_of_concurrency_keeps_its_order_and_its_limit() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(6).await?;
    fill_keyed(&kafka.client, &topic, 6, 300, 0..900).await?;
    type Configure = fn(Run) -> Run;
    let cases: [(Configure, usize, u32); 3] =
        [(Run::one_at_a_time, 1, 6), (|run| run, 6, 6), (|run| run.per_key(256), 256, 300)];
    for (configure, limit, modulus) in cases {
        let group = unique("group");
        let (handled, peak) = handle_slowly(to_the_end(&kafka, &group, &topic), configure, limit).await?;
        assert_ordered_modulo(&handled, modulus);
        assert_eq!((sorted(handled), peak), (Vec::from_iter(0..900), limit));
        assert_eq!(commits_of(&kafka, &group, &topic, 6).await?, [Some(150); 6]);
    }
    Ok(())
}

#[tokio::test]
async fn a_consumer_without_a_group_runs_too_and_keyless_messages_wait_for_none() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..50).await?;
    let settings = kafka.client.consumer_without_group().subscribe([&topic]).until_end();
    let (handled, peak) = handle_slowly(settings, |run| run.per_key(8), 8).await?;
    assert_eq!((sorted(handled), peak), (Vec::from_iter(0..50), 8));
    Ok(())
}

#[tokio::test]
async fn errors_panics_and_timeouts_are_retried_before_later_messages_run() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill_keyed(&kafka.client, &topic, 1, 1, 0..3).await?;
    for configure in [|run| run, |run: Run| run.per_key(4)] {
        let calls = Recorder::new();
        let log = calls.clone();
        let run = to_the_end(&kafka, &unique("group"), &topic).await?.run(async move |message| {
            log.push(number_of(message.value()));
            match log.len() {
                2 => Err("not now".into()),
                3 => panic!("a bug"),
                4 => std::future::pending().await,
                _ => Ok(()),
            }
        });
        wait_for("the run", configure(run).retries(3).backoff(millis(1), millis(5)).timeout(millis(100)))
            .await?;
        assert_eq!(calls.entries(), [0, 1, 1, 1, 1, 2]);
    }
    Ok(())
}

#[tokio::test]
async fn a_last_failure_stops_the_run_and_no_commit_passes_it() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill_keyed(&kafka.client, &topic, 1, 4, 0..40).await?;
    for configure in [|run| run, Run::one_at_a_time, |run: Run| run.per_key(4)] {
        let (group, calls) = (unique("group"), Recorder::new());
        let log = calls.clone();
        let run = to_the_end(&kafka, &group, &topic).await?.run(async move |message| {
            log.push(message.offset());
            sleep(millis(message.offset() as u64 % 4 * 3)).await;
            if message.offset() == 20 {
                Err(Failure::permanent("x".parse::<u8>().unwrap_err()))
            } else {
                Ok(())
            }
        });
        let words = ["1 time(s)", &format!("offset 20 of {topic}-0"), "invalid digit"];
        let error =
            assert_fails(wait_for("the run", configure(run).retries(5)).await, ErrorKind::Handler, &words);
        assert_eq!((error.partition(), error.offset()), (Some(&(&topic, 0).into()), Some(20)));
        assert!(error.source().is_some_and(|source| source.is::<ParseIntError>()));
        assert_eq!(calls.entries().iter().filter(|offset| [20, 24].contains(offset)).count(), 1);
        assert_eq!(commits_of(&kafka, &group, &topic, 1).await?, [Some(20)]);
    }
    Ok(())
}

#[tokio::test]
async fn a_skipped_message_is_reported_and_committed() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..3).await?;
    let consumer = to_the_end(&kafka, &group, &topic).await?;
    let run = consumer.run(async |message| if message.offset() == 2 { Err("no".into()) } else { Ok(()) });
    wait_for("the run", run.on_failure(OnFailure::Skip)).await?;
    assert!(
        kafka.events.any(|event| matches!(event, Event::Skipped { error, .. } if error.offset() == Some(2)))
    );
    assert_eq!(commits_of(&kafka, &group, &topic, 1).await?, [Some(3)]);
    Ok(())
}

/// Users store this format, so it must never change.
#[tokio::test]
async fn a_dead_letter_keeps_the_message_and_names_its_origin() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let dead = kafka.topic(1).await?;
    let group = unique("group");
    let producer = kafka.client.producer().await?;
    let stamp = std::time::UNIX_EPOCH.elapsed()?.as_millis() as i64 - 60_000;
    producer.send(numbered(&topic, 0).with_partition(1)).await?;
    let poison = Record::new(&topic).with_key(b"\xffk").with_header("a", "1").with_null_header("a");
    producer.send(poison.with_partition(1).with_timestamp(stamp)).await?;
    producer.close().await?;

    let run = to_the_end(&kafka, &group, &topic).await?.run(async |message| {
        message.value().ok_or("no\nvalue é")?;
        Ok(())
    });
    wait_for(
        "the run",
        run.retries(2).backoff(millis(1), millis(1)).on_failure(OnFailure::dead_letter(&dead)),
    )
    .await?;

    let [letter] = &read_to_end(&kafka.client, &dead).await?[..] else { panic!("one dead letter") };
    assert_eq!((letter.key(), letter.value()), (Some(&b"\xffk"[..]), None));
    assert!(letter.timestamp() > stamp);
    let headers = Vec::from_iter(letter.headers().map(|header| {
        (header.name().into_owned(), header.value().map(|value| String::from_utf8_lossy(value).into_owned()))
    }));
    let stamp = stamp.to_string();
    let expected = [
        ("a", Some("1")),
        ("a", None),
        ("ottla.dead-letter.topic", Some(&*topic)),
        ("ottla.dead-letter.partition", Some("1")),
        ("ottla.dead-letter.offset", Some("1")),
        ("ottla.dead-letter.timestamp", Some(&stamp)),
        ("ottla.dead-letter.group", Some(&group)),
        ("ottla.dead-letter.attempts", Some("3")),
        ("ottla.dead-letter.error", Some("no\nvalue é")),
    ];
    assert_eq!(headers, expected.map(|(name, value)| (name.to_owned(), value.map(str::to_owned))));
    assert!(kafka.events.any(|event| matches!(event, Event::DeadLettered { topic, .. } if *topic == dead)));
    assert_eq!(commits_of(&kafka, &group, &topic, 2).await?[1], Some(2));
    Ok(())
}

#[tokio::test]
async fn a_dead_letter_that_cannot_be_stored_is_not_committed() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    let dead = kafka.topic_with(1, &[("max.message.bytes", "100")]).await?;
    fill(&kafka.client, &topic, 1, 0..3).await?;
    let consumer = to_the_end(&kafka, &group, &topic).await?;
    let run = consumer.run(async |message| if message.offset() == 1 { Err("poison".into()) } else { Ok(()) });
    let outcome = wait_for("the run", run.on_failure(OnFailure::dead_letter(dead))).await;
    assert_fails(outcome, ErrorKind::RecordTooLarge, &["dead letter for offset 1", "poison"]);
    assert_eq!(commits_of(&kafka, &group, &topic, 1).await?, [Some(1)]);
    Ok(())
}

#[tokio::test]
async fn a_batch_leaves_when_it_is_full_or_its_time_is_up() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let batches = Recorder::new();
    fill(&kafka.client, &topic, 2, 0..50).await?;
    // With `one_at_a_time`, a batch spans partitions.
    for (is_one_at_a_time, expected) in [(false, vec![5, 5, 20, 20]), (true, vec![10, 20, 20])] {
        let (log, before) = (batches.clone(), batches.len());
        let consumer = kafka.client.consumer_without_group().subscribe([&topic]).await?;
        let run = consumer.run_batches(async move |messages| {
            log.push(messages.len() as u32);
            Ok(())
        });
        let run = run.max_messages(20).max_wait(Duration::from_secs(2));
        let running = BackgroundRun::start(if is_one_at_a_time { run.one_at_a_time() } else { run });
        eventually("all is handled", async || batches.entries()[before..].iter().sum::<u32>() == 50).await;
        running.stop().await?;
        assert_eq!(sorted(batches.entries().split_off(before)), expected);
    }
    Ok(())
}

#[tokio::test]
async fn only_the_blamed_message_of_a_batch_gets_the_failure_policy() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let all = Vec::from_iter(0..10);
    for (guarantee, blames, expected_dead) in [
        (Guarantee::AtLeastOnce, true, vec![0, 4, 9]),
        (Guarantee::AtLeastOnce, false, all.clone()),
        (Guarantee::AtMostOnce, true, all.clone()),
    ] {
        let dead = kafka.topic(1).await?;
        let written = Recorder::new();
        let log = written.clone();
        let consumer = to_the_end(&kafka, &unique("group"), &topic).guarantee(guarantee).await?;
        let run = consumer.run_batches(async move |messages: Vec<Message>| {
            match messages.iter().position(|message| [0, 4, 9].contains(&message.offset())) {
                Some(index) if blames => return Err(Failure::permanent("poison").at(index)),
                Some(_) => return Err(Failure::permanent("poison")),
                None => {
                    for message in &messages {
                        log.push(number_of(message.value()));
                    }
                }
            }
            Ok(())
        });
        wait_for("the run", run.max_wait(TEST_TIMEOUT).on_failure(OnFailure::dead_letter(&dead))).await?;
        assert_eq!(numbers_in(&kafka, &dead).await?, expected_dead);
        assert!(all.iter().copied().filter(|number| !expected_dead.contains(number)).eq(written.entries()));
    }
    Ok(())
}

#[tokio::test]
async fn blaming_an_index_that_the_batch_lacks_stops_the_run() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let consumer = to_the_end(&kafka, &group, &topic).await?;
    let run = consumer.run_batches(async |messages| Err(Failure::permanent("poison").at(messages.len())));
    let outcome = wait_for("the run", run.max_wait(TEST_TIMEOUT).on_failure(OnFailure::Skip)).await;
    assert_fails(outcome, ErrorKind::Handler, &["index 10", "poison"]);
    assert_eq!(commits_of(&kafka, &group, &topic, 1).await?[0].unwrap_or(0), 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn clean_stops_and_rebalances_duplicate_nothing_under_per_key() -> TestResult {
    const KEYS: u32 = 60;
    let kafka = Kafka::start().await?;
    let group_modes = kafka.group_modes().await?.into_iter().filter(|mode| *mode != GroupMode::RoundRobin);
    let cases = group_modes.zip([Guarantee::AtLeastOnce, Guarantee::AtMostOnce].into_iter().cycle());
    for (mode, guarantee) in cases {
        let test_group = TestGroup::new(&kafka, 6, mode).await?;
        let handled = Recorder::new();
        let mut total = 0;
        let join = async || -> TestResult<(BackgroundRun, ConcurrencyCounter)> {
            let log = handled.clone();
            let concurrency = ConcurrencyCounter::default();
            let counter = concurrency.clone();
            let run =
                test_group.settings(&kafka.client).guarantee(guarantee).await?.run(async move |message| {
                    let number = number_of(message.value());
                    let _guard = counter.enter();
                    // Some keys fall far behind the others.
                    sleep(millis(if number % KEYS < 6 { 20 } else { 2 })).await;
                    log.push(number);
                    Ok(())
                });
            Ok((BackgroundRun::start(run.per_key(16)), concurrency))
        };
        let mut old_run = join().await?.0;
        for _ in 0..3 {
            let (newcomer, concurrency) = join().await?;
            // Both runs must have messages in progress when the old one stops.
            while concurrency.peak() == 0 {
                assert!(total < 600_000 && !newcomer.has_ended(), "the newcomer gets no work");
                if total as usize - handled.len() < 1200 {
                    fill_keyed(&kafka.client, &test_group.topic, 6, KEYS, total..total + 1200).await?;
                    total += 1200;
                }
                sleep(millis(20)).await;
            }
            std::mem::replace(&mut old_run, newcomer).stop().await?;
        }
        eventually("all is handled", async || handled.len() >= total as usize).await;
        old_run.stop().await?;
        assert_ordered_modulo(&handled.entries(), KEYS);
        assert!(sorted(handled.entries()).into_iter().eq(0..total), "{mode:?}, {guarantee:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_run_that_cannot_keep_its_guarantee_is_refused() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..1).await?;
    let settings = || to_the_end(&kafka, &unique("group"), &topic);
    let idle =
        async |settings: ConsumerBuilder| settings.await.map(|consumer| consumer.run(async |_| Ok(())));
    let invalid = |outcome, words: &[&str]| drop(assert_fails(outcome, ErrorKind::InvalidInput, words));

    invalid(
        idle(settings().guarantee(Guarantee::AtMostOnce)).await?.retries(1).await,
        &["retry", "AtMostOnce"],
    );
    invalid(idle(settings().commit_manually()).await?.await, &["commit_manually"]);
    invalid(idle(settings()).await?.per_key(0).await, &["per_key"]);
    invalid(idle(settings()).await?.timeout(Duration::MAX).await, &["timeout"]);
    invalid(idle(settings()).await?.backoff(millis(9), millis(1)).await, &["longest backoff"]);
    invalid(idle(settings()).await?.producer(kafka.client.producer()).await, &["drop producer"]);
    invalid(idle(settings()).await?.on_failure(OnFailure::dead_letter(&topic)).await, &["come back"]);
    invalid(settings().await?.run_batches(async |_| Ok(())).max_messages(0).await, &["max_messages"]);
    let missing = idle(settings()).await?.on_failure(OnFailure::dead_letter(unique("missing"))).await;
    assert_fails(missing, ErrorKind::UnknownTopic, &["dead-letter topic"]);

    let mut consumer = settings().await?;
    let _held = take(&mut consumer, 1).await?;
    invalid(consumer.run(async |_| Ok(())).await, &["unacked"]);
    Ok(())
}
