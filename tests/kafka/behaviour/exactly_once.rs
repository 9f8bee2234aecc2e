//! Both forms of exactly once.

use ottla::{
    ConsumerBuilder, ErrorKind, Event, ExactlyOnceKafka, Failure, Guarantee, Isolation, OnFailure, Record,
    Run, StartAt,
};
use tokio::time::sleep;

use crate::support::*;

fn in_transactions(settings: ConsumerBuilder) -> ConsumerBuilder<ExactlyOnceKafka> {
    settings.guarantee(Guarantee::exactly_once_kafka(unique("worker")))
}

/// Copies each number to the same partition of `output`, and counts the calls.
async fn copier(
    settings: ConsumerBuilder<ExactlyOnceKafka>,
    output: &str,
    calls: &Recorder<u32>,
) -> TestResult<Run<ExactlyOnceKafka>> {
    let (output, calls) = (output.to_owned(), calls.clone());
    Ok(settings.await?.run(async move |message, mut out| {
        let number = number_of(message.value());
        calls.push(number);
        sleep(millis(u64::from(number % 3))).await;
        out.push(numbered(&output, number).with_partition(message.partition()));
        Ok(out)
    }))
}

/// Leaves offsets that hold no message: 0 to 5 and 9, with numbers 0 to 2 between.
async fn fill_among_markers(kafka: &Kafka, topic: &str) -> TestResult {
    let mut producer = kafka.client.producer().transactional(unique("source")).await?;
    let aborted = producer.begin().await?;
    for number in 100..105 {
        aborted.send(numbered(topic, number)).await?.await?;
    }
    aborted.abort().await?;
    let transaction = producer.begin().await?;
    for number in 0..3 {
        transaction.send(numbered(topic, number)).await?;
    }
    transaction.commit().await?;
    committed_numbers(kafka, topic, 3).await;
    Ok(producer.close().await?)
}

#[tokio::test]
async fn a_retried_transform_writes_once_and_its_dead_letters_are_in_the_transaction() -> TestResult {
    let kafka = Kafka::start().await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic(1).await?;
    let dead = kafka.topic(1).await?;
    let group = unique("group");
    let calls = Recorder::new();
    let target = output.clone();
    fill_among_markers(&kafka, &input).await?;
    let consumer = in_transactions(kafka.client.consumer(&group).subscribe([&input]).until_end()).await?;
    let run = consumer.run(async move |message, mut out| {
        let number = number_of(message.value());
        calls.push(number);
        out.push(numbered(&target, number));
        match (number, calls.len()) {
            (0, 1) => Err("not yet".into()),
            (1, _) => Err(Failure::permanent("poison")),
            _ => Ok(out),
        }
    });
    wait_for(
        "the run",
        run.retries(1).backoff(millis(1), millis(1)).on_failure(OnFailure::dead_letter(&dead)),
    )
    .await?;
    assert_eq!(committed_numbers(&kafka, &output, 2).await, [0, 2]);
    assert_eq!(committed_numbers(&kafka, &dead, 1).await, [1]);
    assert_eq!(commits_of(&kafka, &group, &input, 1).await?, [Some(10)]);
    let control = kafka.client.consumer_without_group().subscribe([&dead]).await?;
    control.control().pause((&dead, 0))?;
    assert_eq!(control.control().lag((&dead, 0)).await?, 2, "a dead letter and a marker");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn transforms_write_each_record_once_and_in_order_through_rebalances() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in kafka.group_modes().await?.into_iter().filter(|mode| *mode != GroupMode::RoundRobin) {
        let test_group = TestGroup::new(&kafka, 6, mode).await?;
        let output = kafka.topic(6).await?;
        let join = async |calls: &Recorder<u32>| -> TestResult<BackgroundRun> {
            let run = copier(in_transactions(test_group.settings(&kafka.client)), &output, calls).await?;
            Ok(BackgroundRun::start(if mode == GroupMode::Range { run } else { run.per_key(16) }))
        };
        let mut old_run = join(&Recorder::new()).await?;
        let mut total = 0;
        for _ in 0..3 {
            let calls = Recorder::new();
            let newcomer = join(&calls).await?;
            while calls.len() == 0 {
                assert!(total < 60_000 && !newcomer.has_ended(), "the newcomer gets no work");
                fill_keyed(&kafka.client, &test_group.topic, 6, 60, total..total + 120).await?;
                total += 120;
                sleep(millis(50)).await;
            }
            // Its last transaction may meet a rebalance, and then the newcomer does that work again.
            let stopped = std::mem::replace(&mut old_run, newcomer).stop().await;
            assert!(stopped.as_ref().err().is_none_or(|error| error.code().is_some()), "{stopped:?}");
        }
        committed_numbers(&kafka, &output, total).await;
        old_run.stop().await?;
        let numbers = numbers_in(&kafka, &output).await?;
        assert_ordered_modulo(&numbers, 6);
        assert!(sorted(numbers).into_iter().eq(0..total), "{mode:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_transform_is_fenced_by_the_next_holder_of_its_id() -> TestResult {
    let kafka = Kafka::start().await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic(1).await?;
    let id = unique("worker");
    let settings = kafka.client.consumer(unique("group")).subscribe([&input]);
    let zombie = BackgroundRun::start(
        copier(settings.guarantee(Guarantee::exactly_once_kafka(&id)), &output, &Recorder::new()).await?,
    );
    fill(&kafka.client, &input, 1, 0..1).await?;
    committed_numbers(&kafka, &output, 1).await;
    let _successor = kafka.client.producer().transactional(&id).await?;
    fill(&kafka.client, &input, 1, 1..2).await?;
    eventually("the zombie has stopped", async || zombie.has_ended()).await;
    assert_fails(zombie.stop().await, ErrorKind::Fenced, &[&id]);
    assert_eq!(numbers_in(&kafka, &output).await?, [0]);
    Ok(())
}

#[tokio::test]
async fn output_that_a_broker_refuses_stops_the_run_with_the_offset_of_its_input() -> TestResult {
    let kafka = Kafka::start().await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic_with(3, &[("max.message.bytes", "20000")]).await?;
    fill(&kafka.client, &input, 1, 0..3000).await?;
    let consumer = in_transactions(kafka.client.consumer(unique("group")).subscribe([&input])).await?;
    let run = consumer.run(async move |message, mut out| {
        out.push(numbered(&output, 0).with_partition(message.offset() as u32 % 2));
        if message.offset() == 40 {
            out.push(Record::new(&output).with_partition(2).with_value(vec![0; 30_000]));
        }
        Ok(out)
    });
    assert_fails(wait_for("the run", run).await, ErrorKind::RecordTooLarge, &["output for offset 40 of"]);
    Ok(())
}

#[tokio::test]
async fn output_that_can_never_be_written_stops_the_run_and_commits_nothing_of_it() -> TestResult {
    let kafka = Kafka::start().await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &input, 1, 0..1).await?;
    let target = output.clone();
    let consumer = in_transactions(kafka.client.consumer(&group).subscribe([&input])).await?;
    let run = consumer.run_batches(async move |_, mut out| {
        out.push(numbered(&target, 0));
        out.push(Record::new(&target).with_value(vec![0; 2 << 20]));
        Ok(out)
    });
    assert_fails(wait_for("the run", run).await, ErrorKind::RecordTooLarge, &["output for offset 0"]);
    assert_ne!(commits_of(&kafka, &group, &input, 1).await?, [Some(1)]);
    assert_eq!(numbers_in(&kafka, &output).await?, [0; 0]);
    Ok(())
}

#[tokio::test]
async fn a_manual_transaction_loop_commits_offsets_only_while_its_partitions_are_its_own() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in [GroupMode::Range, GroupMode::Kip848] {
        if !kafka.group_modes().await?.contains(&mode) {
            continue;
        }
        let test_group = TestGroup::new(&kafka, 1, mode).await?;
        fill(&kafka.client, &test_group.topic, 1, 0..2).await?;
        let mut producer = kafka.client.producer().transactional(unique("worker")).await?;
        let mut consumer = test_group.settings(&kafka.client).commit_manually().await?;
        assert_fails(consumer.membership(), ErrorKind::InvalidInput, &["receive a message"]);
        drop(take(&mut consumer, 2).await?);
        let membership = consumer.membership()?;
        let transaction = producer.begin().await?;
        transaction.send_offsets(&membership, [((&test_group.topic, 0), 1)]).await?;
        transaction.commit().await?;
        consumer.close().await?;

        let mut successor = test_group.settings(&kafka.client).commit_manually().await?;
        assert_eq!(ack_offsets(&mut successor, 1).await?, [1]);
        let transaction = producer.begin().await?;
        let error = transaction.send_offsets(&membership, [((&test_group.topic, 0), 2)]).await.unwrap_err();
        assert!(error.code().is_some() && !error.is_fatal(), "{error}");
        assert!(transaction.commit().await.is_err());
        assert_eq!(successor.control().committed((&test_group.topic, 0)).await?, Some(1));
    }
    Ok(())
}

#[tokio::test]
async fn a_rewind_goes_back_to_the_committed_offset_or_the_start() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let mut consumer = test_group.settings(&kafka.client).commit_manually().await?;
    let control = consumer.control();
    assert_eq!(ack_offsets(&mut consumer, 3).await?, [0, 1, 2]);
    control.rewind()?;
    assert_eq!(ack_offsets(&mut consumer, 3).await?, [0, 1, 2]);
    control.commit_offsets([((&test_group.topic, 0), 2)]).await?;
    control.rewind()?;
    assert_eq!(ack_offsets(&mut consumer, 2).await?, [2, 3]);
    consumer.close().await?;

    let acking = test_group.settings(&kafka.client).await?;
    assert_fails(acking.control().rewind(), ErrorKind::InvalidInput, &["commit_manually"]);
    Ok(())
}

/// Writes each number to the store, in batches, and returns how many calls that took.
async fn store_all(settings: ConsumerBuilder, store: &MemoryStore) -> TestResult<usize> {
    let calls = Recorder::new();
    let log = calls.clone();
    let consumer = settings.until_end().guarantee(Guarantee::exactly_once_store(store.clone())).await?;
    let run = consumer.run_batches(async move |messages, mut tx| {
        log.push(());
        sleep(millis(2)).await;
        tx.extend(messages.iter().map(|message| number_of(message.value())));
        Ok(tx)
    });
    wait_for("the run", run.max_messages(5)).await?;
    Ok(calls.len())
}

#[tokio::test]
async fn the_store_decides_where_to_start_and_kafka_gets_a_copy() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let group = unique("group");
    let store = MemoryStore::default();
    fill(&kafka.client, &topic, 2, 0..20).await?;
    let settings = || kafka.client.consumer(&group).subscribe([&topic]);
    store.with(|contents| contents.offsets.insert((&topic, 1).into(), 8));
    store_all(settings(), &store).await?;
    assert_eq!(store.sorted_numbers(), [0, 2, 4, 6, 8, 10, 12, 14, 16, 17, 18, 19]);
    assert_eq!(commits_of(&kafka, &group, &topic, 2).await?, [Some(10); 2]);
    assert_eq!(store_all(settings(), &store).await?, 0);

    let emptied = MemoryStore::default();
    store_all(settings(), &emptied).await?;
    assert_eq!(emptied.sorted_numbers(), Vec::from_iter(0..20));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_live_owners_write_each_record_once() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let store = MemoryStore::default();
    fill(&kafka.client, &topic, 2, 0..2000).await?;
    // No group keeps these two apart, so only the store can.
    let owner =
        || store_all(kafka.client.consumer(unique("group")).assign([(&topic, 0), (&topic, 1)]), &store);
    tokio::try_join!(owner(), owner())?;
    assert_eq!(store.sorted_numbers(), Vec::from_iter(0..2000));
    assert!(store.with(|contents| contents.stale_commits) > 0, "the two never met");
    Ok(())
}

#[tokio::test]
async fn a_store_that_fails_in_any_call_loses_and_duplicates_nothing() -> TestResult {
    use StoreFault::*;
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let store = MemoryStore::default();
    fill(&kafka.client, &topic, 1, 0..40).await?;
    store.with(|contents| {
        contents.faults.extend([Load, Load, Begin, AfterCommit, BeforeCommit, Panic, AfterCommit])
    });
    store_all(kafka.client.consumer(unique("group")).subscribe([&topic]), &store).await?;
    assert_eq!(
        store.with(|contents| (contents.numbers.clone(), contents.faults.len())),
        (Vec::from_iter(0..40), 0)
    );
    assert!(
        kafka.events.any(
            |event| matches!(event, Event::CommitFailed { error, .. } if error.kind() == ErrorKind::Store)
        )
    );
    Ok(())
}

#[tokio::test]
async fn skips_dead_letters_and_markers_advance_the_store() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let dead = kafka.topic(1).await?;
    fill_among_markers(&kafka, &topic).await?;
    for choice in [OnFailure::Skip, OnFailure::dead_letter(&dead)] {
        let store = MemoryStore::default();
        let settings = kafka.client.consumer(unique("group")).subscribe([&topic]).until_end();
        let run = settings.guarantee(Guarantee::exactly_once_store(store.clone())).await?.run(
            async |message, mut tx| {
                tx.push(number_of(message.value()));
                if tx == [1] { Ok(tx) } else { Err("poison".into()) }
            },
        );
        wait_for("the run", run.one_at_a_time().on_failure(choice)).await?;
        assert_eq!(
            store.with(|contents| (contents.numbers.clone(), contents.offsets[&(&topic, 0).into()])),
            (vec![1], 10)
        );
    }
    assert_eq!(numbers_in(&kafka, &dead).await?, [0, 2]);
    Ok(())
}

#[tokio::test]
async fn what_would_break_exactly_once_is_refused() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let member = || kafka.client.consumer(unique("group")).subscribe([&topic]);
    let stored =
        |settings: ConsumerBuilder| settings.guarantee(Guarantee::exactly_once_store(MemoryStore::default()));
    let invalid = ErrorKind::InvalidInput;
    for (settings, word) in [
        (member().isolation(Isolation::ReadUncommitted), "ReadUncommitted"),
        (member().commit_manually(), "commit_manually"),
        (member().max_loss(5), "max_loss"),
        (kafka.client.consumer_without_group().subscribe([&topic]), "group"),
    ] {
        assert_fails(in_transactions(settings.clone()).await, invalid, &[word]);
        assert_fails(stored(settings).await, invalid, &[word]);
    }
    assert_fails(
        in_transactions(kafka.client.consumer("g").assign([(&topic, 0)])).await,
        invalid,
        &["subscribe"],
    );
    for control in [in_transactions(member()).await?.control(), stored(member()).await?.control()] {
        assert_fails(control.seek((&topic, 0), StartAt::Earliest), invalid, &["exactly once"]);
        assert_fails(control.commit_offsets([((&topic, 0), 1)]).await, invalid, &["exactly once"]);
    }
    let slow = in_transactions(member().commit_interval(TEST_TIMEOUT)).await?.run(async |_, out| Ok(out));
    assert_fails(slow.await, invalid, &["commit_interval", "transaction_timeout"]);
    Ok(())
}
