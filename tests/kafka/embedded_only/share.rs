//! The share consumer under faults and limits, in paused time.

use std::future::pending;

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{ErrorCode, ErrorKind, Event, Failure, OnFailure, Record, ShareConsumer, ShareMessage};
use tokio::time::{Instant, sleep};

use crate::support::*;

async fn in_memory(partitions: u32, numbers: std::ops::Range<u32>) -> TestResult<Queue> {
    Queue::new(Kafka::in_memory(1).await?, partitions, numbers, &[]).await
}

#[tokio::test(start_paused = true)]
async fn the_preview_of_kafka_4_1_is_refused() -> TestResult {
    let cluster = TestCluster::builder().in_memory(1).max_version(ApiKey::ShareFetch, 1).await?;
    let builder = cluster.client().await?.share_consumer("g").subscribe(["t"]);
    assert_fails(builder.clone().await, ErrorKind::Unsupported, &["Kafka 4.2"]);
    assert_fails(builder.build_lazy()?.recv().await, ErrorKind::Unsupported, &["Kafka 4.2"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_record_is_lost_to_lost_responses_session_errors_leader_moves_or_restarts() -> TestResult {
    type Break = Box<dyn FnOnce(&TestCluster, &str) -> ottla::Result<()>>;
    let inject = |fault| -> Break {
        Box::new(|cluster, _| {
            cluster.inject(fault);
            Ok(())
        })
    };
    let leader = |cluster: &TestCluster, topic: &str| cluster.leader((topic, 0)).unwrap();
    let faults = [
        inject(Fault::drop_response(ApiKey::ShareFetch)),
        inject(Fault::drop_request(ApiKey::ShareFetch)),
        inject(Fault::error(ApiKey::ShareFetch, ErrorCode::INVALID_SHARE_SESSION_EPOCH)),
        inject(Fault::error(ApiKey::ShareFetch, ErrorCode::SHARE_SESSION_NOT_FOUND)),
        inject(Fault::error(ApiKey::ShareGroupHeartbeat, ErrorCode::UNKNOWN_MEMBER_ID)),
        Box::new(move |cluster, topic| cluster.move_leader((topic, 0), leader(cluster, topic) % 3 + 1)),
        Box::new(move |cluster, topic| cluster.stop_broker(leader(cluster, topic))),
        Box::new(|cluster, _| {
            (1..=3).try_for_each(|id| cluster.stop_broker(id).and_then(|()| cluster.start_broker(id)))
        }),
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        let (queue, handled) = (in_memory(3, 0..300).await?, Recorder::new());
        let log = handled.clone();
        let run = BackgroundRun::start(queue.member().await?.run(async move |job| {
            sleep(millis(10)).await;
            log.push(number_of(job.value()));
            Ok(())
        }));
        eventually("the run is at work", async || handled.len() >= 100).await;
        fault(queue.kafka.embedded(), &queue.topic)?;
        queue.finished().await;
        run.stop().await?;
        let mut numbers = sorted(handled.entries());
        numbers.dedup();
        assert_eq!(numbers, Vec::from_iter(0..300), "fault {index}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_acknowledgement_tells_a_lost_response_from_a_lost_lock_and_outlasts_a_busy_coordinator()
-> TestResult {
    let queue = in_memory(1, 0..1).await?;
    let (cluster, mut consumer) = (queue.kafka.embedded(), queue.member().await?);
    let job = next_job(&mut consumer).await?;
    cluster.move_leader((&queue.topic, 0), cluster.leader((&queue.topic, 0)).ok_or("no leader")? % 3 + 1)?;
    assert!(!assert_fails(job.accept().await, ErrorKind::LockLost, &["leader"]).may_be_written());

    let job = next_job(&mut consumer).await?;
    cluster.inject(Fault::error(ApiKey::ShareAcknowledge, ErrorCode::COORDINATOR_NOT_AVAILABLE).times(3));
    job.accept().await?;

    queue.fill(1..2).await?;
    let job = next_job(&mut consumer).await?;
    cluster.inject(Fault::drop_response(ApiKey::ShareAcknowledge));
    assert!(assert_fails(job.accept().await, ErrorKind::Network, &["may have been stored"]).may_be_written());
    queue.finished().await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn one_refused_acknowledgement_does_not_fail_those_of_other_fetches() -> TestResult {
    let queue = in_memory(1, 0..2).await?;
    let mut consumer = queue.member().await?;
    let jobs = [next_job(&mut consumer).await?, next_job(&mut consumer).await?];
    queue
        .kafka
        .embedded()
        .inject(Fault::error(ApiKey::ShareAcknowledge, ErrorCode::INVALID_RECORD_STATE).times(2));
    let [refused, stored] = jobs.map(|job| job.accept());
    assert_fails(refused.await, ErrorKind::LockLost, &["offset 0"]);
    Ok(stored.await?)
}

#[tokio::test(start_paused = true)]
async fn records_that_wait_behind_a_slow_one_go_to_another_member_long_before_their_locks_expire()
-> TestResult {
    let queue = in_memory(1, 0..100).await?;
    let mut slow = queue.member().await?;
    accept_jobs(&mut slow, 40).await?;
    let (held, started) = (next_job(&mut slow).await?, Instant::now());
    assert!(slow.stats().acquired > 1);
    accept_jobs(&mut queue.member().await?, 59).await?;
    assert!(started.elapsed() < seconds(3) && slow.stats().buffered_bytes == 0);
    Ok(held.accept().await?)
}

#[tokio::test(start_paused = true)]
async fn a_member_that_stops_asking_leaves_its_partitions_to_others_and_returns() -> TestResult {
    let queue = in_memory(2, 0..0).await?;
    let mut idle = queue.member().max_poll_interval(seconds(10)).await?;
    let mut other = queue.member().await?;
    sleep(seconds(1)).await;
    queue.fill(0..10).await?;
    assert_eq!(accept_jobs(&mut other, 10).await?, first_deliveries(0..10));
    assert!(!idle.control().health().is_live);
    other.close().await?;
    queue.fill(10..12).await?;
    assert_eq!(accept_jobs(&mut idle, 2).await?, first_deliveries(10..12));
    assert!(idle.control().health().is_ready);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn compacted_offsets_are_passed_and_a_corrupt_batch_spares_its_neighbours() -> TestResult {
    let queue = in_memory(1, 0..0).await?;
    let (cluster, partition) = (queue.kafka.embedded(), (&queue.topic, 0));
    fill_with_keys(&queue.kafka.client, &queue.topic, 1, |number| number.min(1), 0..5000).await?;
    cluster.compact(partition)?;
    queue.fill(5000..5002).await?;
    queue.fill(5002..5004).await?;
    cluster.corrupt_batch(partition, 5000)?;
    let (mut consumer, mut seen) = (queue.member().await?, Vec::new());
    let mut errors = 0;
    while seen.len() < 4 || errors == 0 {
        match wait_for("a message", consumer.recv()).await {
            Ok(job) => {
                seen.push(delivery(&job));
                job.accept();
            }
            corrupt => {
                errors += usize::from(!assert_fails(corrupt, ErrorKind::Corrupt, &["offset 5000"]).is_fatal())
            }
        }
    }
    assert_eq!(seen, first_deliveries([0, 4999, 5002, 5003]));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_keeps_to_buffer_bytes_however_many_handlers_it_may_start() -> TestResult {
    const BUFFER: usize = 1 << 20;
    let queue = in_memory(3, 0..0).await?;
    let producer = queue.kafka.client.producer().batch_bytes(40_000).await?;
    for _ in 0..400 {
        producer.send(Record::new(&queue.topic).with_value(&[7; 16_000])).await?;
    }
    producer.close().await?;
    let (consumer, counter, sizes) =
        (queue.member().buffer_bytes(BUFFER).await?, ConcurrencyCounter::default(), Recorder::new());
    let (control, running, log) = (consumer.control(), counter.clone(), sizes.clone());
    let run = consumer.run(async move |_| {
        let _running = running.enter();
        log.push(control.stats().buffered_bytes as usize);
        sleep(seconds(1)).await;
        Ok(())
    });
    let run = BackgroundRun::start(run.concurrency(1000));
    queue.finished().await;
    run.stop().await?;
    assert!((10..=BUFFER / 16_000).contains(&counter.peak()), "{}", counter.peak());
    assert!(sizes.len() == 400 && !sizes.any(|size| *size > BUFFER));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_also_limits_what_is_acquired() -> TestResult {
    let queue = in_memory(1, 0..100).await?;
    let consumer = queue.member().await?;
    let control = consumer.control();
    consumer.run(async |_| Ok(())).concurrency(64).rate_limit(4).until(sleep(seconds(10))).await?;
    let stats = control.stats();
    assert!((38..=41).contains(&stats.accepted) && stats.released <= 4, "{stats:?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_retries_at_once_and_cancels_a_stuck_handler_at_its_deadline() -> TestResult {
    let queue = in_memory(1, 0..2).await?;
    let consumer = queue.member().close_timeout(seconds(10)).await?;
    let run = consumer
        .run(async |job| if job.offset() == 0 { Err(Failure::transient("down")) } else { pending().await });
    let run = BackgroundRun::start(run.concurrency(2));
    sleep(seconds(70)).await;
    assert!(queue.kafka.events.any(|event| matches!(event, Event::MessageStuck { offset: 0, .. })));
    let (stopping, started) = (tokio::spawn(run.stop()), Instant::now());
    let mut next = queue.member().await?;
    assert_eq!((accept_jobs(&mut next, 1).await?, started.elapsed().as_secs()), (vec![(0, 2)], 0));
    assert_eq!((accept_jobs(&mut next, 1).await?, started.elapsed().as_secs()), (vec![(1, 2)], 6));
    assert_fails(stopping.await?, ErrorKind::Unacked, &["offset 1"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_close_leaves_the_group_after_its_last_acknowledgement_or_after_a_second() -> TestResult {
    for (held_for, is_member) in [(millis(500), true), (millis(1100), false)] {
        let queue = in_memory(1, 0..1).await?;
        let admin = queue.kafka.client.admin();
        let has_member = async || admin.describe_group(&queue.group).await.map(|it| !it.members.is_empty());
        let mut consumer = queue.member().await?;
        let held = next_job(&mut consumer).await?;
        let closed = tokio::spawn(consumer.close());
        sleep(held_for).await;
        assert_eq!(has_member().await?, is_member, "after {held_for:?}");
        held.accept().await?;
        sleep(millis(100)).await;
        assert!(!has_member().await?, "after {held_for:?}");
        closed.await??;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outage_ends_readiness_and_a_close_keeps_its_deadline() -> TestResult {
    let queue = in_memory(1, 0..1).await?;
    let mut consumer = queue.member().close_timeout(seconds(5)).await?;
    let job = next_job(&mut consumer).await?;
    for api in [ApiKey::ShareAcknowledge, ApiKey::ShareGroupHeartbeat] {
        queue.kafka.embedded().inject(Fault::delay(api, seconds(600)).times(usize::MAX));
    }
    let acknowledgement = job.accept();
    sleep(seconds(7)).await;
    let (health, started) = (consumer.control().health(), Instant::now());
    assert_eq!((health.is_ready, health.is_live), (false, true));
    assert!(assert_fails(consumer.close().await, ErrorKind::Timeout, &["close timeout"]).may_be_written());
    assert!(started.elapsed().as_secs() == 5 && acknowledgement.await.is_err());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_idle_member_sends_two_fetches_a_second_and_a_busy_one_acknowledges_with_its_fetches() -> TestResult
{
    let queue = in_memory(1, 0..20_000).await?;
    let (cluster, mut consumer) = (queue.kafka.embedded(), queue.member().await?);
    accept_jobs(&mut consumer, 20_000).await?;
    let busy = [ApiKey::ShareFetch, ApiKey::ShareAcknowledge].map(|api| cluster.request_count(api));
    assert!(busy[0] < 30 && busy[1] == 0, "{busy:?}");
    assert!(tokio::time::timeout(seconds(10), consumer.recv()).await.is_err());
    assert!((20..=22).contains(&(cluster.request_count(ApiKey::ShareFetch) - busy[0])));
    Ok(())
}

/// A queue whose limit is two deliveries, and a member that holds its first record.
pub(super) async fn with_one_delivery_left() -> TestResult<(Queue, ShareConsumer, ShareMessage)> {
    let queue =
        Queue::new(Kafka::in_memory(1).await?, 1, 0..1, &[("share.delivery.count.limit", "2")]).await?;
    let mut holder = queue.member().await?;
    let job = next_job(&mut holder).await?;
    Ok((queue, holder, job))
}

#[tokio::test(start_paused = true)]
async fn no_handler_starts_until_a_last_delivery_is_in_the_dead_letter_topic() -> TestResult {
    let (queue, _holder, job) = with_one_delivery_left().await?;
    let (dead, letters_at_call) = (queue.kafka.topic(1).await?, Recorder::new());
    job.release().await?;
    queue.fill(1..2).await?;
    queue.kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::NOT_ENOUGH_REPLICAS).times(3));
    let (log, client, topic) = (letters_at_call.clone(), queue.kafka.client.clone(), dead.clone());
    let run = queue.member().await?.run(async move |_| {
        log.push(read_to_end(&client, &topic).await.map_or(0, |letters| letters.len()));
        Ok(())
    });
    let run = BackgroundRun::start(run.concurrency(2).on_failure(OnFailure::dead_letter(&dead)));
    queue.finished().await;
    run.stop().await?;
    assert_eq!(letters_at_call.entries(), [1]);
    Ok(())
}
