//! Both forms of exactly once at awkward moments, under paused time.

use std::time::Duration;

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{
    ConsumerBuilder, Control, ErrorCode, ExactlyOnceKafka, Guarantee, RebalanceListener, Record, Run,
    StartAt, TopicPartition, async_trait,
};
use tokio::time::sleep;

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Copies each number to `output`, and takes `pause` over it.
async fn copier(settings: ConsumerBuilder, output: &str, pause: Duration) -> Outcome<Run<ExactlyOnceKafka>> {
    let (consumer, output) =
        (settings.guarantee(Guarantee::exactly_once_kafka("copier")).await?, output.to_owned());
    Ok(consumer.run(async move |message, mut out| {
        sleep(pause).await;
        out.push(numbered(&output, number_of(message.value())));
        Ok(out)
    }))
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_is_lost_and_regained_while_its_offsets_are_on_their_way_is_written_once() -> Outcome
{
    let cluster = TestCluster::builder().in_memory(1).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let (team, output) = (Team::new(&kafka, 1, Style::Kip848).await?, kafka.topic(1).await?);
    fill(&kafka.client, &team.topic, 1, 0..10).await?;
    let cluster = kafka.embedded();
    cluster.inject(Fault::error(ApiKey::TxnOffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).times(8));
    let running = Running::start(copier(team.settings(&kafka.client), &output, millis(1)).await?);
    eventually("it sends offsets", async || cluster.request_count(ApiKey::TxnOffsetCommit) > 0).await;
    // It joins again under its old id, and gets its old epoch.
    cluster.inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
    sleep(MINUTE).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_ones_own_cannot_commit_what_it_read_before_it_lost_and_regained_a_partition() -> Outcome {
    let cluster = TestCluster::builder().in_memory(8).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let team = Team::new(&kafka, 1, Style::Kip848).await?;
    fill(&kafka.client, &team.topic, 1, 0..1).await?;
    let mut producer = kafka.client.producer().transactional("copier").await?;
    let mut consumer = team.settings(&kafka.client).commit_manually().await?;
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);
    let before = consumer.membership()?;
    kafka.embedded().inject(Fault::error(ApiKey::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH));
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);

    let transaction = producer.begin().await?;
    let refusal = transaction.send_offsets(&before, [((&team.topic, 0), 1)]).await.unwrap_err();
    assert_eq!(refusal.code(), Some(ErrorCode::ILLEGAL_GENERATION));
    assert!(transaction.commit().await.is_err());
    let transaction = producer.begin().await?;
    transaction.send_offsets(&consumer.membership()?, [((&team.topic, 0), 1)]).await?;
    Ok(transaction.commit().await?)
}

struct SlowToLetGo;

#[async_trait]
impl RebalanceListener for SlowToLetGo {
    async fn revoked(&self, _: &Control, _: &[TopicPartition]) {
        sleep(millis(1000)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_ones_own_cannot_commit_what_it_read_before_a_partition_was_revoked_and_came_back()
-> Outcome {
    let cluster = TestCluster::builder().in_memory(2).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let team = Team::new(&kafka, 2, Style::Kip848).await?;
    let mut producer = kafka.client.producer().transactional("copier").await?;
    fill(&kafka.client, &team.topic, 1, 0..1).await?;
    let mut consumer = team.settings(&kafka.client).commit_manually().listener(SlowToLetGo).await?;
    assert_eq!(ack_offsets(&mut consumer, 1).await?, [0]);
    let before = consumer.membership()?;
    // It is gone again before the group hears that the partition was let go.
    let visitor = team.settings(&kafka.client).await?;
    sleep(millis(500)).await;
    visitor.close().await?;
    sleep(millis(5000)).await;

    let transaction = producer.begin().await?;
    let refusal = transaction.send_offsets(&before, [((&team.topic, 0), 1)]).await.unwrap_err();
    assert_eq!(refusal.code(), Some(ErrorCode::ILLEGAL_GENERATION));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn partitions_that_are_revoked_and_come_back_while_their_offsets_are_held_up_are_written_once()
-> Outcome {
    let cluster = TestCluster::builder().in_memory(1).consumer_group_timing(millis(100), MINUTE);
    let kafka = Kafka::embed(cluster.await?).await?;
    let (team, output) = (Team::new(&kafka, 2, Style::Kip848).await?, kafka.topic(1).await?);
    fill(&kafka.client, &team.topic, 2, 0..10).await?;
    let (cluster, client) = (kafka.embedded(), kafka.builder().request_timeout(millis(2000)).await?);
    // Each attempt is answered in time, and the revocation runs out of patience before the last.
    let loading = Fault::error(ApiKey::TxnOffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    cluster.inject(loading.times(9999));
    let running = Running::start(copier(team.settings(&client), &output, millis(1)).await?);
    eventually("it sends offsets", async || cluster.request_count(ApiKey::TxnOffsetCommit) > 0).await;

    let visitor = team.settings(&kafka.client).await?;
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
async fn a_rewind_covers_a_partition_that_a_rebalance_is_about_to_give_back() -> Outcome {
    let kafka = Kafka::in_memory(9).await?;
    let team = team_with_records(&kafka, Style::Range).await?;
    let mut consumer = team.settings(&kafka.client).commit_manually().await?;
    let control = consumer.control();
    assert_eq!(ack_offsets(&mut consumer, 3).await?, [0, 1, 2]);
    control.commit_offsets([((&team.topic, 0), 1)]).await?;

    kafka.embedded().inject(Fault::delay(ApiKey::JoinGroup, millis(1000)));
    control.subscribe([&team.topic, &kafka.topic(1).await?]).await?;
    owning([&consumer], [0]).await;
    control.rewind()?;
    assert_eq!(ack_offsets(&mut consumer, 2).await?, [1, 2]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_is_not_at_its_end_if_it_loses_its_last_messages() -> Outcome {
    let kafka = Kafka::in_memory(2).await?;
    let (team, output) = (Team::new(&kafka, 1, Style::Cooperative).await?, kafka.topic(1).await?);
    fill(&kafka.client, &team.topic, 1, 0..10).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Heartbeat, ErrorCode::ILLEGAL_GENERATION).after(30));
    copier(team.settings(&kafka.client).until_end(), &output, millis(1000)).await?.await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_is_not_at_its_end_while_its_last_transaction_is_slow_to_fail() -> Outcome {
    let kafka = Kafka::in_memory(3).await?;
    let (team, output) = (Team::new(&kafka, 1, Style::Range).await?, kafka.topic(1).await?);
    fill(&kafka.client, &team.topic, 1, 0..10).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::TxnOffsetCommit, millis(4500)));
    kafka.embedded().inject(Fault::drop_request(ApiKey::EndTxn).times(usize::MAX));
    let running = Running::start(copier(team.settings(&kafka.client).until_end(), &output, millis(1)).await?);
    sleep(millis(45_000)).await;
    kafka.embedded().clear_faults();
    eventually("the run ends", async || running.has_ended()).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn two_failed_transactions_with_a_quiet_time_between_do_not_stop_the_run() -> Outcome {
    let kafka = Kafka::in_memory(4).await?;
    let (input, output) = (kafka.topic(1).await?, kafka.topic(1).await?);
    fill(&kafka.client, &input, 1, 0..1).await?;
    // This one is committed after all, so no success follows it.
    kafka.embedded().inject(Fault::drop_response(ApiKey::EndTxn).times(45));
    let settings = kafka.client.consumer("copiers").subscribe([&input]).max_poll_interval(MINUTE);
    let running = Running::start(copier(settings, &output, millis(1)).await?);
    sleep(MINUTE * 3).await;
    kafka.embedded().inject(Fault::error(ApiKey::TxnOffsetCommit, ErrorCode::ILLEGAL_GENERATION));
    fill(&kafka.client, &input, 1, 1..2).await?;
    sleep(MINUTE / 6).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, [0, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn two_failures_of_a_store_with_a_quiet_time_between_do_not_stop_the_run() -> Outcome {
    let kafka = Kafka::in_memory(5).await?;
    let (topic, store) = (kafka.topic(1).await?, MemoryStore::default());
    store.with(|contents| contents.mishaps.extend([Mishap::Load, Mishap::BeforeCommit]));
    let settings = kafka.client.consumer("archivers").subscribe([&topic]).max_poll_interval(MINUTE);
    let consumer = settings.guarantee(Guarantee::exactly_once_store(store.clone())).await?;
    let running = Running::start(consumer.run(async |message, _| Ok(vec![number_of(message.value())])));
    sleep(MINUTE * 2).await;
    fill(&kafka.client, &topic, 1, 0..1).await?;
    sleep(MINUTE / 6).await;
    running.stop().await?;
    assert_eq!((store.sorted_numbers(), kafka.events.len()), (vec![0], 2));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn members_that_start_at_the_end_tell_each_other_so_through_the_store() -> Outcome {
    let kafka = Kafka::in_memory(6).await?;
    let (team, store) = (Team::new(&kafka, 2, Style::Range).await?, MemoryStore::default());
    fill(&kafka.client, &team.topic, 2, 0..10).await?;
    let client = kafka.builder().metadata_max_age(MINUTE * 60).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::ListOffsets, millis(300)).times(usize::MAX));
    let member = async || {
        let settings = team.settings(&client).start_at(StartAt::Timestamp(i64::MAX)).until_end();
        settings
            .guarantee(Guarantee::exactly_once_store(store.clone()))
            .await?
            .run(async |_, tx| Ok(tx))
            .await
    };
    soon("both runs", async { tokio::try_join!(member(), member()) }).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn output_that_waits_for_a_stuck_key_stays_within_the_share_of_memory() -> Outcome {
    const OUTPUT_BYTES: usize = 16 << 10;
    let kafka = Kafka::in_memory(7).await?;
    let (input, output, calls) = (kafka.topic(1).await?, kafka.topic(1).await?, Log::new());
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
    let running = Running::start(run.per_key(4));
    sleep(MINUTE / 2).await;
    assert!((8..=(256 << 10) / OUTPUT_BYTES + 4).contains(&calls.len()), "{} outputs wait", calls.len());
    eventually("the run ends", async || running.has_ended()).await;
    running.stop().await?;
    assert_eq!(numbers_in(&kafka, &output).await?, Vec::from_iter(0..200));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stopped_while_its_transactions_fail_names_their_cause() -> Outcome {
    for seconds in 1..20 {
        let kafka = Kafka::in_memory(seconds).await?;
        let (team, output) = (Team::new(&kafka, 1, Style::Range).await?, kafka.topic(1).await?);
        fill(&kafka.client, &team.topic, 1, 0..10).await?;
        let code = ErrorCode::NOT_ENOUGH_REPLICAS;
        kafka.embedded().inject(Fault::error(ApiKey::TxnOffsetCommit, code).times(usize::MAX));
        let client = kafka.builder().request_timeout(millis(3000)).await?;
        let run = copier(team.settings(&client).max_poll_interval(millis(5000)), &output, millis(1)).await?;
        if let Err(error) = run.until(sleep(Duration::from_secs(seconds))).await {
            assert_ne!(error.kind(), ottla::ErrorKind::Closed, "after {seconds} s: {error}");
        }
    }
    Ok(())
}
