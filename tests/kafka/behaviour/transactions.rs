use std::time::Duration;

use futures_util::FutureExt;
use ottla::partitioner::{self, Placement};
use ottla::{Acks, Compression, ErrorKind, Isolation, Properties, Record};

use crate::support::*;

/// A producer whose transactions do not time out, however busy the machine is.
fn with_long_timeout(kafka: &Kafka) -> ottla::ProducerBuilder {
    kafka.client.producer().transaction_timeout(TEST_TIMEOUT)
}

#[tokio::test]
async fn only_committed_records_are_visible_on_every_partition() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    let builder = with_long_timeout(&kafka).compression(Compression::Lz4).batch_bytes(300);
    let mut producer = builder.transactional(unique("id")).await?;
    for round in 0..6 {
        let transaction = producer.begin().await?;
        let mut last = None;
        for number in round * 90..(round + 1) * 90 {
            last = Some(transaction.send(numbered(&topic, number).with_partition(number % 3)).await?);
        }
        match round {
            1 => transaction.abort().await?,
            3 | 4 => {
                last.unwrap().await?;
                if round == 3 { transaction.abort().await? } else { drop(transaction) }
            }
            _ => transaction.commit().await?,
        }
    }
    producer.begin().await?.commit().await?;
    producer.begin().await?.abort().await?;
    producer.close().await?;

    let mut expected = Vec::from_iter((0..90).chain(180..270).chain(450..540));
    expected.sort_by_key(|number| number % 3);
    assert_committed(&kafka, &topic, expected).await?;
    assert_eq!(kafka.events.len(), 0, "{:?}", kafka.events);
    Ok(())
}

#[tokio::test]
async fn an_open_transaction_holds_back_later_records_from_readers_of_committed_data() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut producer = with_long_timeout(&kafka).transactional(unique("id")).await?;
    fill(&kafka.client, &topic, 1, 0..1).await?;
    let transaction = producer.begin().await?;
    store_numbers(&transaction, &topic, 1..3).await?;
    fill(&kafka.client, &topic, 1, 3..4).await?;

    let reader = || kafka.client.consumer_without_group().subscribe([&topic]);
    let mut read_committed = reader().await?;
    let mut read_uncommitted = reader().isolation(Isolation::ReadUncommitted).await?;
    assert_eq!(ack_numbers(&mut read_uncommitted, 4).await?, [0, 1, 2, 3]);
    assert_eq!(ack_numbers(&mut read_committed, 1).await?, [0]);
    assert!(stays_pending(read_committed.recv()).await);
    assert_eq!(numbers_in(&kafka, &topic).await?, [0]);
    transaction.abort().await?;
    assert_eq!(ack_numbers(&mut read_committed, 1).await?, [3]);
    Ok(())
}

#[tokio::test]
async fn a_zombie_is_fenced_and_does_its_successor_no_harm() -> TestResult {
    for was_in_a_transaction in [true, false] {
        let kafka = Kafka::start().await?;
        let topic = kafka.topic(1).await?;
        let id = unique("id");
        let mut zombie = with_long_timeout(&kafka).transactional(&id).await?;
        commit_numbers(&mut zombie, &topic, 0..1).await?;
        let fenced = zombie.begin().await?;
        if was_in_a_transaction {
            store_numbers(&fenced, &topic, 100..102).await?;
        }
        let mut successor = with_long_timeout(&kafka).transactional(&id).await?;
        let transaction = successor.begin().await?;
        store_numbers(&transaction, &topic, 1..2).await?;

        fenced.send(numbered(&topic, 102)).await?;
        assert!(assert_fails(fenced.commit().await, ErrorKind::Fenced, &[&id, "its own id"]).is_fatal());
        assert!(assert_fails(zombie.begin().await, ErrorKind::Fenced, &[]).is_fatal());
        assert_fails(zombie.close().await, ErrorKind::Fenced, &[]);

        store_numbers(&transaction, &topic, 2..3).await?;
        transaction.commit().await?;
        assert_committed(&kafka, &topic, 0..3).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_producer_goes_on_after_its_transaction_has_timed_out() -> TestResult {
    let kafka = Kafka::start().await?;
    let builder = || kafka.client.producer().transaction_timeout(Duration::from_secs(4));
    let case = async |writes_again: bool| -> TestResult {
        let topic = kafka.topic(1).await?;
        fill(&kafka.client, &topic, 1, 0..1).await?;
        let mut producer = builder().transactional(unique("id")).await?;
        let transaction = producer.begin().await?;
        store_numbers(&transaction, &topic, 100..101).await?;
        // This one shows once the cluster has ended the transaction before it.
        fill(&kafka.client, &topic, 1, 1..2).await?;
        assert_committed(&kafka, &topic, 0..2).await?;
        if writes_again {
            transaction.send(numbered(&topic, 101)).await?;
        }
        let error = assert_fails(transaction.commit().await, ErrorKind::Timeout, &["transaction_timeout"]);
        assert!(!error.is_fatal() && !error.may_be_written(), "{error}");
        commit_numbers(&mut producer, &topic, 2..4).await?;
        assert_committed(&kafka, &topic, 0..4).await
    };
    tokio::try_join!(case(false), case(true)).map(drop)
}

#[tokio::test]
async fn any_refused_record_blocks_the_commit_and_the_next_transaction_works() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "2000")]).await?;
    let builder = with_long_timeout(&kafka).partitioner(partitioner::from_fn(|_, _| Placement::Partition(9)));
    let mut producer = builder.transactional(unique("id")).await?;
    let sized = |bytes| Record::new(&topic).with_partition(0).with_value(vec![b'x'; bytes]);
    let cases = [
        (sized(2_000_000), ErrorKind::RecordTooLarge),
        (sized(5_000), ErrorKind::RecordTooLarge),
        (Record::new(&topic), ErrorKind::UnknownPartition),
        (Record::new("no such name"), ErrorKind::InvalidTopic),
    ];
    for (number, (record, kind)) in (0..).zip(cases) {
        let transaction = producer.begin().await?;
        store_numbers(&transaction, &topic, 100..102).await?;
        let _ = transaction.send(record).await;
        let error = assert_fails(transaction.commit().await, kind, &["was aborted"]);
        assert!(!error.is_fatal() && !error.may_be_written(), "{error}");
        commit_numbers(&mut producer, &topic, number..number + 1).await?;
    }
    assert_committed(&kafka, &topic, 0..4).await
}

#[tokio::test]
async fn a_batch_that_is_too_large_is_split_inside_its_transaction() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "1000")]).await?;
    let mut producer = with_long_timeout(&kafka).batch_bytes(3000).transactional(unique("id")).await?;
    let transaction = producer.begin().await?;
    store_numbers(&transaction, &topic, 0..2).await?;
    store_numbers(&transaction, &topic, 2..1000).await?;
    transaction.commit().await?;
    commit_numbers(&mut producer, &topic, 1000..1002).await?;
    assert_committed(&kafka, &topic, 0..1002).await
}

#[tokio::test]
async fn a_cancelled_commit_goes_on_and_a_dropped_producer_aborts() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let builder = kafka.client.producer().transaction_timeout(2 * TEST_TIMEOUT);
    let mut producer = builder.transactional(unique("id")).await?;
    let transaction = producer.begin().await?;
    transaction.send(numbered(&topic, 0)).await?;
    assert!(transaction.commit().now_or_never().is_none());

    let forgotten = producer.begin().await?;
    store_numbers(&forgotten, &topic, 100..101).await?;
    std::mem::forget(forgotten);
    commit_numbers(&mut producer, &topic, 1..2).await?;

    let transaction = producer.begin().await?;
    store_numbers(&transaction, &topic, 101..102).await?;
    drop(transaction);
    drop(producer);
    fill(&kafka.client, &topic, 1, 2..3).await?;
    assert_committed(&kafka, &topic, 0..3).await
}

#[tokio::test]
async fn settings_that_cannot_keep_the_guarantee_are_refused() -> TestResult {
    let kafka = Kafka::start().await?;
    let builder = || kafka.client.producer();
    let cases = [
        (builder().acks(Acks::Leader), "id", "Acks::All"),
        (builder().idempotent(false), "id", "idempotence"),
        (builder().delivery_timeout(millis(10_001)), "id", "at most transaction_timeout"),
        (builder().linger(millis(10_000)), "id", "linger"),
        (builder().transaction_timeout(Duration::ZERO), "id", "transaction_timeout"),
        (builder(), "", "transactional id"),
    ];
    for (builder, id, word) in cases {
        assert_fails(builder.transactional(id).await, ErrorKind::InvalidInput, &[word]);
    }
    assert_fails(with_long_timeout(&kafka).await, ErrorKind::InvalidInput, &["transactional(id)"]);
    let named = Properties::new().set("transaction.timeout.ms", "3600000");
    builder().properties(&named).await?;
    let named = named.set("transactional.id", "id");
    assert_fails(builder().properties(&named).await, ErrorKind::Unsupported, &["transactional(id)"]);
    let too_long = builder().properties(&named).transactional(unique("id"));
    assert_fails(too_long.await, ErrorKind::Broker, &["transaction.max.timeout.ms"]);
    Ok(())
}
