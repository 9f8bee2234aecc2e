//! Both forms of exactly once at awkward moments, under paused time.

use std::time::Duration;

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{
    ConsumerBuilder, Control, ErrorCode, ErrorKind, ExactlyOnceKafka, Failure, Guarantee, RebalanceListener,
    Record, Run, StartAt, TopicPartition, async_trait,
};
use tokio::time::sleep;

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Copies each number to `output`, and takes `pause` over it.
async fn copier(
    settings: ConsumerBuilder,
    output: &str,
    pause: Duration,
) -> TestResult<Run<ExactlyOnceKafka>> {
    let consumer = settings.guarantee(Guarantee::exactly_once_kafka("copier")).await?;
    let output = output.to_owned();
    Ok(consumer.run(async move |message, mut out| {
        sleep(pause).await;
        out.push(numbered(&output, number_of(message.value())));
        Ok(out)
    }))
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_is_lost_and_regained_while_its_offsets_are_in_flight_is_written_once() -> TestResult
{
    let cluster = TestCluster::builder().in_memory(1).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Kip848).await?;
    let output = kafka.topic(1).await?;
    fill(&kafka.client, &test_group.topic, 1, 0..10).await?;
    let cluster = kafka.embedded();
    cluster.inject(Fault::error(ApiKey::TxnOffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).times(8));
    let running = BackgroundRun::start(copier(test_group.settings(&kafka.client), &output, millis(1)).await?);
    eventually("it sends offsets", async || cluster.request_count(ApiKey::TxnOffsetCommit) > 0).await;
    // It joins again under its old id, and gets its old epoch.
    cluster.inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
    sleep(MINUTE).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_manual_transaction_loop_cannot_commit_what_it_read_before_it_lost_and_regained_a_partition()
-> TestResult {
    let cluster = TestCluster::builder().in_memory(8).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Kip848).await?;
    fill(&kafka.client, &test_group.topic, 1, 0..1).await?;
    let mut producer = kafka.client.producer().transactional("copier").await?;
    let mut consumer = test_group.settings(&kafka.client).commit_manually().await?;
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);
    let before = consumer.membership()?;
    kafka.embedded().inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);

    let transaction = producer.begin().await?;
    let error = transaction.send_offsets(&before, [((&test_group.topic, 0), 1)]).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::ILLEGAL_GENERATION));
    assert!(transaction.commit().await.is_err());
    let transaction = producer.begin().await?;
    transaction.send_offsets(&consumer.membership()?, [((&test_group.topic, 0), 1)]).await?;
    Ok(transaction.commit().await?)
}

struct SlowRevocation;

#[async_trait]
impl RebalanceListener for SlowRevocation {
    async fn revoked(&self, _: &Control, _: &[TopicPartition]) {
        sleep(millis(1000)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_manual_transaction_loop_cannot_commit_what_it_read_before_a_partition_was_revoked_and_came_back()
-> TestResult {
    let cluster = TestCluster::builder().in_memory(2).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Kip848).await?;
    let mut producer = kafka.client.producer().transactional("copier").await?;
    fill(&kafka.client, &test_group.topic, 1, 0..1).await?;
    let mut consumer = test_group.settings(&kafka.client).commit_manually().listener(SlowRevocation).await?;
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);
    let before = consumer.membership()?;
    // This member leaves again before the first one has acknowledged the revocation.
    let visitor = test_group.settings(&kafka.client).await?;
    sleep(millis(500)).await;
    visitor.close().await?;
    sleep(millis(5000)).await;

    let transaction = producer.begin().await?;
    let error = transaction.send_offsets(&before, [((&test_group.topic, 0), 1)]).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::ILLEGAL_GENERATION));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn partitions_that_are_revoked_and_come_back_while_their_offsets_are_held_up_are_written_once()
-> TestResult {
    let cluster = TestCluster::builder().in_memory(1).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Kip848).await?;
    let output = kafka.topic(1).await?;
    fill(&kafka.client, &test_group.topic, 2, 0..10).await?;
    let cluster = kafka.embedded();
    let client = kafka.builder().request_timeout(millis(2000)).await?;
    // Each attempt gets a response in time, but the revocation times out before the last one.
    let loading = Fault::error(ApiKey::TxnOffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    cluster.inject(loading.times(9999));
    let running = BackgroundRun::start(copier(test_group.settings(&client), &output, millis(1)).await?);
    eventually("it sends offsets", async || cluster.request_count(ApiKey::TxnOffsetCommit) > 0).await;

    let visitor = test_group.settings(&kafka.client).await?;
    sleep(millis(500)).await;
    visitor.close().await?;
    let reads = cluster.request_count(ApiKey::OffsetFetch);
    eventually("it starts over", async || cluster.request_count(ApiKey::OffsetFetch) > reads).await;
    cluster.clear_faults();
    sleep(MINUTE).await;
    running.stop().await?;
    let mut numbers = numbers_in(&kafka, &output).await?;
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_rewind_covers_a_partition_that_a_rebalance_is_about_to_give_back() -> TestResult {
    let kafka = Kafka::in_memory(9).await?;
    let test_group = group_with_records(&kafka, GroupMode::Range).await?;
    let mut consumer = test_group.settings(&kafka.client).commit_manually().await?;
    let control = consumer.control();
    assert_eq!(ack_offsets(&mut consumer, 3).await?, [0, 1, 2]);
    control.commit_offsets([((&test_group.topic, 0), 1)]).await?;

    kafka.embedded().inject(Fault::delay(ApiKey::JoinGroup, millis(1000)));
    control.subscribe([&test_group.topic, &kafka.topic(1).await?]).await?;
    wait_for_assignments([&consumer], [0]).await;
    control.rewind()?;
    assert_eq!(ack_offsets(&mut consumer, 2).await?, [1, 2]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_is_not_at_its_end_if_it_loses_its_last_messages() -> TestResult {
    let kafka = Kafka::in_memory(2).await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Cooperative).await?;
    let output = kafka.topic(1).await?;
    fill(&kafka.client, &test_group.topic, 1, 0..10).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Heartbeat, ErrorCode::ILLEGAL_GENERATION).after(30));
    copier(test_group.settings(&kafka.client).until_end(), &output, millis(1000)).await?.await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_is_not_at_its_end_while_its_last_transaction_is_slow_to_fail() -> TestResult {
    let kafka = Kafka::in_memory(3).await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    let output = kafka.topic(1).await?;
    fill(&kafka.client, &test_group.topic, 1, 0..10).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::TxnOffsetCommit, millis(4500)));
    kafka.embedded().inject(Fault::drop_request(ApiKey::EndTxn).times(usize::MAX));
    let running = BackgroundRun::start(
        copier(test_group.settings(&kafka.client).until_end(), &output, millis(1)).await?,
    );
    sleep(millis(45_000)).await;
    kafka.embedded().clear_faults();
    eventually("the run ends", async || running.has_ended()).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn two_failed_transactions_with_a_quiet_time_between_do_not_stop_the_run() -> TestResult {
    let kafka = Kafka::in_memory(4).await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic(1).await?;
    fill(&kafka.client, &input, 1, 0..1).await?;
    // This one is committed after all, so no success follows it.
    kafka.embedded().inject(Fault::drop_response(ApiKey::EndTxn).times(45));
    let settings = kafka.client.consumer("copiers").subscribe([&input]).max_poll_interval(MINUTE);
    let running = BackgroundRun::start(copier(settings, &output, millis(1)).await?);
    sleep(MINUTE * 3).await;
    kafka.embedded().inject(Fault::error(ApiKey::TxnOffsetCommit, ErrorCode::ILLEGAL_GENERATION));
    fill(&kafka.client, &input, 1, 1..2).await?;
    sleep(MINUTE / 6).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, [0, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn two_failures_of_a_store_with_a_quiet_time_between_do_not_stop_the_run() -> TestResult {
    let kafka = Kafka::in_memory(5).await?;
    let topic = kafka.topic(1).await?;
    let store = MemoryStore::default();
    store.with(|contents| contents.faults.extend([StoreFault::Load, StoreFault::BeforeCommit]));
    let settings = kafka.client.consumer("archivers").subscribe([&topic]).max_poll_interval(MINUTE);
    let consumer = settings.guarantee(Guarantee::exactly_once_store(store.clone())).await?;
    let running = BackgroundRun::start(consumer.run(async |message, _| Ok(vec![number_of(message.value())])));
    sleep(MINUTE * 2).await;
    fill(&kafka.client, &topic, 1, 0..1).await?;
    sleep(MINUTE / 6).await;
    running.stop().await?;
    assert_eq!((store.sorted_numbers(), kafka.events.len()), (vec![0], 2));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn members_that_start_at_the_end_share_that_start_through_the_store() -> TestResult {
    let kafka = Kafka::in_memory(6).await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Range).await?;
    let store = MemoryStore::default();
    fill(&kafka.client, &test_group.topic, 2, 0..10).await?;
    let client = kafka.builder().metadata_max_age(MINUTE * 60).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::ListOffsets, millis(300)).times(usize::MAX));
    let member = async || {
        let settings = test_group.settings(&client).start_at(StartAt::Timestamp(i64::MAX)).until_end();
        settings
            .guarantee(Guarantee::exactly_once_store(store.clone()))
            .await?
            .run(async |_, tx| Ok(tx))
            .await
    };
    wait_for("both runs", async { tokio::try_join!(member(), member()) }).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn output_that_waits_for_a_stuck_key_stays_within_the_share_of_memory() -> TestResult {
    const OUTPUT_BYTES: usize = 16 << 10;
    let kafka = Kafka::in_memory(7).await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic(1).await?;
    let calls = Recorder::new();
    fill_keyed(&kafka.client, &input, 1, 2, 0..200).await?;
    let (log, target) = (calls.clone(), output.clone());
    let settings = kafka.client.consumer("copiers").subscribe([&input]).buffer_bytes(1 << 20).until_end();
    let consumer = settings.guarantee(Guarantee::exactly_once_kafka("copier")).await?;
    let run = consumer.run(async move |message, mut out| {
        sleep(if message.offset() == 0 { MINUTE } else { millis(1) }).await;
        log.push(());
        out.push(Record::new(&target).with_value(format!("{:<OUTPUT_BYTES$}", message.offset())));
        Ok(out)
    });
    let running = BackgroundRun::start(run.per_key(4));
    sleep(MINUTE / 2).await;
    assert!((8..=(256 << 10) / OUTPUT_BYTES + 4).contains(&calls.len()), "{} outputs wait", calls.len());
    eventually("the run ends", async || running.has_ended()).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..200));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stopped_while_its_transactions_fail_names_their_cause() -> TestResult {
    for seconds in 1..20 {
        let kafka = Kafka::in_memory(seconds).await?;
        let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
        let output = kafka.topic(1).await?;
        fill(&kafka.client, &test_group.topic, 1, 0..10).await?;
        let code = ErrorCode::NOT_ENOUGH_REPLICAS;
        kafka.embedded().inject(Fault::error(ApiKey::TxnOffsetCommit, code).times(usize::MAX));
        let client = kafka.builder().request_timeout(millis(3000)).await?;
        let run =
            copier(test_group.settings(&client).max_poll_interval(millis(5000)), &output, millis(1)).await?;
        if let Err(error) = run.until(sleep(Duration::from_secs(seconds))).await {
            assert_ne!(error.kind(), ottla::ErrorKind::Closed, "after {seconds} s: {error}");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refused_output_names_its_input_while_its_other_records_are_in_flight() -> TestResult {
    let kafka = Kafka::embed(TestCluster::builder().in_memory(2).await?).await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic_with(2, &[("max.message.bytes", "20000")]).await?;
    fill(&kafka.client, &input, 1, 0..1).await?;
    let cluster = kafka.embedded();
    let slow_broker = cluster.leader((&output, 0)).ok_or("no leader")?;
    assert_ne!(cluster.leader((&output, 1)), Some(slow_broker));
    cluster.inject(Fault::delay(ApiKey::Produce, seconds(2)).on_broker(slow_broker));
    let consumer = kafka.client.consumer("group").subscribe([&input]);
    let consumer = consumer.guarantee(Guarantee::exactly_once_kafka("copier")).await?;
    let run = consumer.run(async move |_, mut out| {
        out.push(numbered(&output, 0).with_partition(0));
        out.push(Record::new(&output).with_partition(1).with_value(vec![0; 30_000]));
        Ok(out)
    });
    assert_fails(wait_for("the run", run).await, ErrorKind::RecordTooLarge, &["output for offset 0 of"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_latest_start_reaches_the_store_while_the_only_worker_is_busy() -> TestResult {
    for is_retrying in [true, false] {
        let kafka = Kafka::in_memory(3).await?;
        let (topic, store, cluster) = (kafka.topic(2).await?, MemoryStore::default(), kafka.embedded());
        fill(&kafka.client, &topic, 2, 0..4).await?;
        sleep(seconds(1)).await;
        let leader = cluster.leader((&topic, 1)).ok_or("no leader")?;
        let settings = kafka.client.consumer("group").subscribe([&topic]).start_at(StartAt::Latest);
        cluster.remove_leader((&topic, 1))?;
        let consumer = settings.guarantee(Guarantee::exactly_once_store(store.clone())).await?;
        let run = consumer.run_batches(async move |_, numbers: Vec<u32>| {
            if is_retrying {
                return Err(Failure::transient("the service is down"));
            }
            sleep(seconds(20)).await;
            Ok(numbers)
        });
        let running = BackgroundRun::start(run.across_partitions());
        let stored_start =
            |partition| store.with(|all| all.offsets.get(&(&topic, partition).into()).copied());
        eventually("the first start is stored", async || stored_start(0) == Some(2)).await;
        kafka.client.producer().await?.send(numbered(&topic, 4).with_partition(0)).await?.await?;
        sleep(seconds(2)).await;
        cluster.move_leader((&topic, 1), leader)?;
        sleep(seconds(10)).await;
        assert_eq!(stored_start(1), is_retrying.then_some(2));
        running.stop().await?;
        assert_eq!(stored_start(1), Some(2));
    }
    Ok(())
}
