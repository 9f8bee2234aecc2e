use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{Acks, ErrorCode, ErrorKind, Event, NewTopic, Producer, Record};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

/// Queues a few records to a batch, so that several batches are in flight at once.
async fn send_all(producer: &Producer, topic: &str, numbers: std::ops::Range<u32>) -> TestResult {
    for number in numbers {
        producer.send(numbered(topic, number)).await?;
    }
    Ok(producer.flush().await?)
}

#[tokio::test(start_paused = true)]
async fn a_record_is_written_once_when_its_ack_is_lost() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    kafka.embedded().inject(Fault::drop_response(ApiKey::Produce));
    let first = producer.send(numbered(&topic, 0).with_timestamp(5)).await?;
    producer.send(numbered(&topic, 1).with_timestamp(9)).await?;
    let stored = first.await?;
    assert_eq!((stored.offset, stored.timestamp), (Some(0), 5));
    assert_eq!(kafka.embedded().request_count(ApiKey::Produce), 2);
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn order_holds_whichever_request_of_a_pipeline_fails() -> TestResult {
    let codes = [
        ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::NOT_ENOUGH_REPLICAS,
        ErrorCode::REQUEST_TIMED_OUT,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode::KAFKA_STORAGE_ERROR,
    ];
    let mut faults = Vec::from(codes.map(|code| Fault::error(ApiKey::Produce, code)));
    faults.extend([Fault::drop_request(ApiKey::Produce), Fault::drop_response(ApiKey::Produce)]);
    faults.push(Fault::delay(ApiKey::Produce, millis(40_000)));
    for (fault, after) in faults.into_iter().flat_map(|fault| (0..7).map(move |after| (fault.clone(), after)))
    {
        let kafka = Kafka::in_memory(2).await?;
        let topic = kafka.topic(1).await?;
        let producer = kafka.client.producer().batch_bytes(200).await?;
        kafka.embedded().inject(fault.clone().after(after).times(2));
        send_all(&producer, &topic, 0..200).await?;
        assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..200), "{fault:?} after {after}");
        assert_eq!(kafka.events.len(), 0, "{:?}", kafka.events);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_ack_follows_a_leader_that_moves() -> TestResult {
    for acks in [Acks::All, Acks::Leader, Acks::None] {
        let kafka = Kafka::in_memory(3).await?;
        let topic = kafka.topic(1).await?;
        let client = kafka.embedded().client().await?;
        let producer = client.producer().acks(acks).batch_bytes(200).await?;
        for (round, leader) in (0..).zip([1, 2, 3, 1]) {
            kafka.embedded().move_leader((&topic, 0), leader)?;
            for number in round * 10..(round + 1) * 10 {
                send_all(&producer, &topic, number..number + 1).await?;
                sleep(millis(200)).await;
            }
        }
        let stored = numbers_in(&kafka, &topic).await?;
        // Without acks, the first records after each move are lost.
        let has_followed = (0..40).filter(|number| number % 10 >= 5).all(|number| stored.contains(&number));
        assert!(stored.is_sorted_by(|a, b| a < b) && has_followed, "{acks:?}: {stored:?}");
        assert!(acks == Acks::None || stored.len() == 40);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_says_whether_the_record_may_be_written_and_later_records_are_not_taken_for_duplicates()
-> TestResult {
    for (fault, is_written) in [
        (Fault::drop_response(ApiKey::Produce), true),
        (Fault::error(ApiKey::Produce, ErrorCode::NOT_ENOUGH_REPLICAS), false),
    ] {
        let kafka = Kafka::in_memory(4).await?;
        let topic = kafka.topic(1).await?;
        let producer = kafka.client.producer().delivery_timeout(millis(5000)).await?;
        send_all(&producer, &topic, 0..1).await?;
        kafka.embedded().inject(fault.times(1000));
        let sent = Instant::now();
        let error =
            assert_fails(producer.send(numbered(&topic, 1)).await?.await, ErrorKind::Timeout, &["5s"]);
        assert!((5000..5010).contains(&sent.elapsed().as_millis()));
        assert_eq!(error.may_be_written(), is_written, "{error}");
        assert_eq!(producer.flush().await.map_err(|error| error.may_be_written()), Err(is_written));
        assert!(kafka.embedded().request_count(ApiKey::Produce) < 20, "it did not back off");

        kafka.embedded().clear_faults();
        send_all(&producer, &topic, 2..3).await?;
        assert_eq!(numbers_in(&kafka, &topic).await?, if is_written { vec![0, 1, 2] } else { vec![0, 2] });
        assert_eq!(kafka.events.len(), 0, "{:?}", kafka.events);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_duplicate_is_a_success_without_an_offset() -> TestResult {
    let kafka = Kafka::in_memory(5).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::DUPLICATE_SEQUENCE_NUMBER));
    producer.send(numbered(&topic, 0)).await?;
    assert_eq!(producer.send(numbered(&topic, 1)).await?.await?.offset, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_log_that_lost_acknowledged_records_is_reported_and_writing_goes_on() -> TestResult {
    let kafka = Kafka::in_memory(6).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    send_all(&producer, &topic, 0..1).await?;
    send_all(&producer, &topic, 1..2).await?;
    kafka.embedded().truncate_log((&topic, 0), 1)?;
    send_all(&producer, &topic, 2..3).await?;
    assert!(kafka.events.any(|event| matches!(event, Event::PossibleLoss { .. })));
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 2]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_rejection_fails_its_batch_alone() -> TestResult {
    let kafka = Kafka::in_memory(7).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().batch_bytes(128).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::TOPIC_AUTHORIZATION_FAILED).after(2));
    for number in 0..9 {
        producer.send(Record::new(&topic).with_value(format!("{number:<100}"))).await?;
    }
    assert_fails(producer.close().await, ErrorKind::Undelivered, &["1 record", "ACL"]);
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 1, 3, 4, 5, 6, 7, 8]);
    assert_eq!(kafka.events.len(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn send_waits_for_room_and_a_cancelled_one_queues_nothing() -> TestResult {
    let kafka = Kafka::in_memory(8).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().buffer_bytes(10_000).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Produce, millis(20_000)));
    let mut queued = 0;
    while timeout(millis(1000), producer.send(Record::new(&topic).with_value(format!("{queued:<100}"))))
        .await
        .is_ok()
    {
        queued += 1;
    }
    assert!((40..100).contains(&queued), "{queued} records of 100 bytes");
    send_all(&producer, &topic, 900..901).await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter((0..queued).chain([900])));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_send_that_waits_for_room_is_refused_by_close() -> TestResult {
    let kafka = Kafka::in_memory(9).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().buffer_bytes(1024).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Produce, millis(5000)));
    let record = Record::new(&topic).with_value(&[0; 800]);
    producer.send(&record).await?;
    let (sent, closed) = tokio::join!(biased; producer.send(&record), producer.close());
    assert_fails(sent, ErrorKind::Closed, &["closed"]);
    closed?;
    assert_eq!(read_to_end(&kafka.client, &topic).await?.len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn by_default_a_batch_leaves_at_once_unless_its_broker_is_busy() -> TestResult {
    let kafka = Kafka::in_memory(10).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    let start = Instant::now();
    producer.send(numbered(&topic, 0)).await?.await?;
    assert_eq!(start.elapsed(), millis(0));

    kafka.embedded().inject(Fault::delay(ApiKey::Produce, millis(1000)));
    for number in 1..=5 {
        producer.send(numbered(&topic, number)).await?;
        sleep(millis(1)).await;
    }
    producer.flush().await?;
    assert_eq!(kafka.embedded().request_count(ApiKey::Produce), 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_throttled_connection_waits_and_does_not_time_out() -> TestResult {
    let kafka = Kafka::in_memory(11).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    kafka.embedded().inject(Fault::throttle(ApiKey::Produce, millis(40_000)));
    send_all(&producer, &topic, 0..1).await?;
    let start = Instant::now();
    send_all(&producer, &topic, 1..2).await?;
    assert_eq!((start.elapsed().as_secs(), kafka.embedded().request_count(ApiKey::Produce)), (40, 2));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_whole_cluster_is_reported_once_for_each_broker_and_survived() -> TestResult {
    let kafka = Kafka::in_memory(12).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    send_all(&producer, &topic, 0..1).await?;
    for id in 1..=3 {
        kafka.embedded().stop_broker(id)?;
    }
    producer.send(numbered(&topic, 1)).await?;
    sleep(millis(60_000)).await;
    assert_eq!(
        kafka
            .events
            .entries()
            .iter()
            .filter(|event| matches!(event, Event::BrokerUnreachable { .. }))
            .count(),
        3
    );
    kafka.restore_brokers().await?;
    producer.close().await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_callback_that_panics_does_not_stop_the_producer() -> TestResult {
    let kafka = Kafka::in_memory(13).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().on_undelivered(|_, _| panic!("on purpose")).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::POLICY_VIOLATION));
    assert_fails(producer.send(numbered(&topic, 0)).await?.await, ErrorKind::Broker, &["POLICY_VIOLATION"]);
    assert_eq!(producer.send(numbered(&topic, 1)).await?.await?.offset, Some(0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_a_lost_response_neither_duplicates_records_nor_fails_them_needlessly() -> TestResult
{
    for (fault, is_written) in
        [(Fault::drop_response(ApiKey::Produce), true), (Fault::drop_request(ApiKey::Produce), false)]
    {
        let kafka = Kafka::in_memory(14).await?;
        let topic = kafka.topic(1).await?;
        let producer = kafka.client.producer().await?;
        send_all(&producer, &topic, 0..1).await?;
        kafka.embedded().inject(fault);
        kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::MESSAGE_TOO_LARGE).times(2));
        for number in 1..11 {
            producer.send(numbered(&topic, number)).await?;
        }
        let failures =
            producer.flush().await.err().map(|error| (error.failed_records(), error.may_be_written()));
        assert_eq!(failures, is_written.then_some((10, true)));
        send_all(&producer, &topic, 11..12).await?;
        assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..12));
        assert_eq!(kafka.events.len(), 0);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn many_bad_records_cost_their_neighbours_one_more_request() -> TestResult {
    let kafka = Kafka::in_memory(15).await?;
    let topic = kafka.topic_with(1, &[("cleanup.policy", "compact")]).await?;
    let producer = kafka.client.producer().linger(TEST_TIMEOUT).await?;
    let mut deliveries = Vec::new();
    for number in 0..1000 {
        let record = numbered(&topic, number);
        deliveries.push(producer.send(if number % 10 == 0 { record } else { record.with_key("k") }).await?);
    }
    assert_fails(producer.close().await, ErrorKind::Undelivered, &["100 record"]);
    assert_eq!(kafka.embedded().request_count(ApiKey::Produce), 2);
    for (number, delivery) in (0..).zip(deliveries) {
        let expected = (number % 10 != 0).then_some(number - number / 10 - 1);
        assert_eq!(delivery.await.ok().and_then(|stored| stored.offset), expected);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn records_for_a_deleted_topic_fail_soon_and_ask_the_cluster_seldom() -> TestResult {
    let kafka = Kafka::in_memory(16).await?;
    let admin = kafka.client.admin();
    let topic = kafka.topic(2).await?;
    let producer = kafka.client.producer().await?;
    send_all(&producer, &topic, 0..1).await?;
    admin.delete_topic(&topic).await?;
    let start = Instant::now();
    assert_fails(producer.send(numbered(&topic, 1)).await?.await, ErrorKind::UnknownTopic, &[&topic]);
    assert!(start.elapsed() < millis(15_000));

    let before = kafka.embedded().request_count(ApiKey::Metadata);
    for number in 0..1000 {
        assert_fails(producer.send(numbered(&topic, number)).await, ErrorKind::UnknownTopic, &[&topic]);
    }
    assert!(kafka.embedded().request_count(ApiKey::Metadata) < before + 30);
    admin.create_topic(ottla::NewTopic::new(&topic)).await?;
    assert_eq!(producer.try_send(numbered(&topic, 2))?.await?.offset, Some(0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn one_large_record_for_each_partition_reserves_little_more_than_its_size() -> TestResult {
    let kafka = Kafka::in_memory(17).await?;
    let topic = kafka.topic(200).await?;
    let producer = kafka.client.producer().buffer_bytes(4 << 20).await?;
    producer.send(numbered(&topic, 0)).await?.await?;
    for partition in 0..200 {
        producer.try_send(Record::new(&topic).with_partition(partition).with_value(&[0; 17 << 10]))?;
    }
    assert!(producer.stats().buffered_bytes < 200 * (18 << 10));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn large_batches_in_the_past_do_not_fill_the_buffer_now() -> TestResult {
    let kafka = Kafka::in_memory(17).await?;
    let topic = kafka.topic(200).await?;
    let producer = kafka.client.producer().buffer_bytes(1 << 20).await?;
    for partition in 0..200 {
        producer.send(Record::new(&topic).with_partition(partition).with_value(&[0; 30_000])).await?;
    }
    producer.flush().await?;
    for number in 0..10_000 {
        producer.try_send(numbered(&topic, number).with_partition(number % 200))?;
    }
    assert_eq!(producer.send(numbered(&topic, 0).with_partition(0)).await?.await?.offset, Some(51));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_may_be_written_stays_in_doubt_whatever_later_attempts_say() -> TestResult {
    let doubts = [ErrorCode::REQUEST_TIMED_OUT, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND];
    let denials = [ErrorCode::NOT_ENOUGH_REPLICAS, ErrorCode::TOPIC_AUTHORIZATION_FAILED];
    for (doubt, denial) in doubts.into_iter().flat_map(|doubt| denials.map(|denial| (doubt, denial))) {
        let kafka = Kafka::in_memory(18).await?;
        let topic = kafka.topic(1).await?;
        let producer = kafka.client.producer().delivery_timeout(millis(5000)).await?;
        kafka.embedded().inject(Fault::error(ApiKey::Produce, doubt));
        kafka.embedded().inject(Fault::error(ApiKey::Produce, denial).times(usize::MAX));
        let error = producer.send(numbered(&topic, 0)).await?.await.unwrap_err();
        assert_eq!((error.code(), error.may_be_written()), (Some(denial), true), "{doubt}: {error}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_topic_that_was_denied_a_moment_ago_still_gets_time_to_appear() -> TestResult {
    let kafka = Kafka::in_memory(22).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.builder().await?.producer().await?;
    kafka.embedded().inject(Fault::error(ApiKey::Metadata, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    assert_fails(producer.send(numbered(&topic, 0)).await, ErrorKind::Denied, &[&topic]);
    sleep(millis(2000)).await;
    kafka.embedded().inject(Fault::error(ApiKey::Metadata, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).times(2));
    send_all(&producer, &topic, 1..2).await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_error_that_explains_nothing_leaves_the_record_in_doubt() -> TestResult {
    for code in [ErrorCode::UNKNOWN_SERVER_ERROR, ErrorCode::new(9999)] {
        let kafka = Kafka::in_memory(20).await?;
        let topic = kafka.topic(1).await?;
        let producer = kafka.client.producer().await?;
        kafka.embedded().inject(Fault::late_error(ApiKey::Produce, code));
        let error = producer.send(numbered(&topic, 0)).await?.await.unwrap_err();
        assert_eq!((error.code(), error.may_be_written()), (Some(code), true), "{error}");
        assert_eq!(numbers_in(&kafka, &topic).await?, [0]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_fails_with_an_expired_one_before_it_is_as_transient() -> TestResult {
    let kafka = Kafka::in_memory(21).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().delivery_timeout(millis(5000)).await?;
    send_all(&producer, &topic, 0..1).await?;
    // Holds up the next two, so that they are in flight together.
    kafka.embedded().inject(Fault::delay(ApiKey::Produce, millis(4000)));
    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::REQUEST_TIMED_OUT).times(1000));
    producer.send(numbered(&topic, 1)).await?;
    sleep(millis(100)).await;
    let first = producer.send(numbered(&topic, 2)).await?;
    sleep(millis(3000)).await;
    let second = producer.send(numbered(&topic, 3)).await?;
    assert_fails(first.await, ErrorKind::Timeout, &["5s"]);
    kafka.embedded().clear_faults();
    let error = assert_fails(second.await, ErrorKind::Timeout, &["could repeat it"]);
    assert!(error.is_transient() && error.may_be_written(), "{error}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_has_forgotten_the_producer_is_reported_and_written_to_again() -> TestResult {
    let kafka = Kafka::in_memory(19).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().batch_bytes(200).await?;
    send_all(&producer, &topic, 0..1).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::UNKNOWN_PRODUCER_ID));
    send_all(&producer, &topic, 1..100).await?;
    assert!(kafka.events.any(|event| matches!(event, Event::PossibleLoss { .. })));
    assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..100));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_gets_nothing_while_the_old_one_has_a_request() -> TestResult {
    let kafka = Kafka::in_memory(20).await?;
    let cluster = kafka.embedded();
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    cluster.move_leader((&topic, 0), 1)?;
    send_all(&producer, &topic, 0..1).await?;
    cluster.inject(Fault::delay(ApiKey::Produce, millis(5000)).times(2));
    for number in 1..3 {
        producer.send(numbered(&topic, number)).await?;
        sleep(millis(100)).await;
    }
    cluster.move_leader((&topic, 0), 2)?;
    sleep(millis(2000)).await;

    // The old leader answers one request meanwhile, and holds the other.
    producer.send(numbered(&topic, 3)).await?;
    sleep(millis(5000)).await;
    assert_eq!(cluster.request_count_on(ApiKey::Produce, 2), 0);
    producer.close().await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 1, 2, 3]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_record_larger_than_the_whole_buffer_is_refused_and_blocks_no_other() -> TestResult {
    let kafka = Kafka::in_memory(21).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().buffer_bytes(4096).await?;
    let huge = Record::new(&topic).with_value(&[0; 4096]);
    let started = Instant::now();
    let (refused, queued) = tokio::join!(biased; producer.send(&huge), producer.send(numbered(&topic, 0)));
    assert_fails(refused, ErrorKind::RecordTooLarge, &["limit of 4096"]);
    assert_eq!((queued?.await?.offset, started.elapsed()), (Some(0), millis(0)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failure_callback_can_use_its_producer_and_the_buffer_ends_up_empty() -> TestResult {
    let kafka = Kafka::in_memory(22).await?;
    let (topic, handle) = (kafka.topic(1).await?, Recorder::<Producer>::new());
    let own = handle.clone();
    let resend = move |record: Record<'_>, _: &ottla::Error| drop(own.entries()[0].try_send(&record));
    let producer = kafka.client.producer().on_undelivered(resend).await?;
    handle.push(producer.clone());

    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::POLICY_VIOLATION));
    assert!(send_all(&producer, &topic, 0..3).await.is_err());
    producer.close().await?;
    assert_eq!((numbers_in(&kafka, &topic).await?, producer.stats().buffered_bytes), (vec![0, 1, 2], 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_was_appended_despite_an_error_is_not_sent_again_to_a_recreated_topic() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.builder().metadata_max_age(TEST_TIMEOUT).await?.producer().await?;
    producer.send(numbered(&topic, 0)).await?.await?;
    tokio::time::sleep(seconds(1)).await;
    let appended = Fault::late_error(ApiKey::Produce, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND);
    kafka.embedded().inject(appended.times(usize::MAX));
    let delivery = producer.send(numbered(&topic, 1)).await?;
    tokio::time::sleep(millis(100)).await;

    kafka.recreate(&topic, 1).await?;
    kafka.embedded().clear_faults();
    assert!(delivery.await.is_err_and(|error| error.may_be_written()));
    assert_eq!(kafka.embedded().end_offset((&topic, 0)), Some(0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_has_lingered_takes_its_brokers_other_batches_along_but_a_full_one_does_not()
-> TestResult {
    let cluster = TestCluster::builder().brokers(1).in_memory(1).await?;
    let (client, topic) = (cluster.client().await?, "orders");
    client.admin().create_topic(NewTopic::new(topic).partitions(2)).await?;
    let producer = client.producer().linger(seconds(10)).batch_bytes(1000).await?;
    let record = |partition| Record::new(topic).with_value(&[0; 600]).with_partition(partition);
    let first = producer.send(record(0)).await?;
    let started = Instant::now();
    sleep(seconds(6)).await;
    let (full, last) = (producer.send(record(1)).await?, producer.send(record(1)).await?);
    for (delivery, stored_after) in [(full, 6), (first, 10), (last, 10)] {
        delivery.await?;
        assert_eq!(started.elapsed().as_secs(), stored_after);
    }
    Ok(())
}
