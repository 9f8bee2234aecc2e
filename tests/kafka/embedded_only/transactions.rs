use std::time::Duration;

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{ErrorCode, ErrorKind, Event, TransactionalProducer};
use tokio::time::{Instant, sleep};

use crate::support::*;

const ID: &str = "totals-1";
const MINUTE: Duration = Duration::from_secs(60);

/// A cluster with this version of the transaction protocol, a topic and a producer.
async fn start(version: u8, timeout: Duration) -> TestResult<(Kafka, String, TransactionalProducer)> {
    let cluster = TestCluster::builder().in_memory(version.into()).transaction_version(version).await?;
    let kafka = Kafka::embed(cluster).await?;
    let topic = kafka.topic(2).await?;
    let builder = kafka.client.producer().batch_bytes(200).transaction_timeout(timeout);
    let producer = builder.transactional(ID).await?;
    Ok((kafka, topic, producer))
}

fn counts<const N: usize>(kafka: &Kafka, apis: [ApiKey; N]) -> [usize; N] {
    apis.map(|api| kafka.embedded().request_count(api))
}

#[tokio::test(start_paused = true)]
async fn the_finalized_feature_chooses_the_protocol_whatever_versions_are_offered() -> TestResult {
    for (version, additions) in [(1, 2), (2, 0)] {
        let (kafka, topic, mut producer) = start(version, MINUTE).await?;
        commit_numbers(&mut producer, &topic, 0..50).await?;
        commit_numbers(&mut producer, &topic, 50..100).await?;
        let apis = [ApiKey::InitProducerId, ApiKey::AddPartitionsToTxn, ApiKey::EndTxn];
        assert_eq!(counts(&kafka, apis), [1, additions, 2]);
        assert_committed(&kafka, &topic, 0..100).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_record_leaves_before_its_partition_is_added_and_an_empty_transaction_sends_nothing() -> TestResult
{
    let (kafka, topic, mut producer) = start(1, MINUTE).await?;
    producer.begin().await?.commit().await?;
    producer.begin().await?.abort().await?;
    kafka.embedded().inject(Fault::delay(ApiKey::AddPartitionsToTxn, millis(1000)));
    let transaction = producer.begin().await?;
    assert!(stays_pending(transaction.send(numbered(&topic, 0)).await?).await);
    assert_eq!(counts(&kafka, [ApiKey::Produce, ApiKey::EndTxn]), [0, 0]);
    transaction.commit().await?;

    kafka.embedded().inject(Fault::error(ApiKey::AddPartitionsToTxn, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    assert_fails(commit_numbers(&mut producer, &topic, 9..10).await, ErrorKind::Denied, &[&topic]);
    assert_eq!(counts(&kafka, [ApiKey::Produce]), [1]);
    commit_numbers(&mut producer, &topic, 1..2).await?;
    assert_eq!(numbers_in(&kafka, &topic).await?.len(), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn under_version_2_even_a_failed_first_write_is_followed_by_an_abort() -> TestResult {
    let (kafka, topic, mut producer) = start(2, MINUTE).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::TRANSACTION_ABORTABLE));
    assert_fails(commit_numbers(&mut producer, &topic, 9..10).await, ErrorKind::Broker, &["was aborted"]);
    assert_eq!(counts(&kafka, [ApiKey::EndTxn, ApiKey::InitProducerId]), [1, 1]);
    commit_numbers(&mut producer, &topic, 0..2).await?;
    assert_committed(&kafka, &topic, 0..2).await
}

#[tokio::test(start_paused = true)]
async fn an_abort_drops_what_is_unsent_and_waits_only_for_what_is_in_flight() -> TestResult {
    for version in [1, 2] {
        let (kafka, topic, mut producer) = start(version, MINUTE).await?;
        kafka.embedded().inject(Fault::delay(ApiKey::Produce, millis(3000)));
        let transaction = producer.begin().await?;
        let in_flight = transaction.send(numbered(&topic, 100).with_partition(0)).await?;
        sleep(millis(100)).await;
        let unsent = transaction.send(numbered(&topic, 101).with_partition(0)).await?;
        let started = Instant::now();
        let watch = async {
            sleep(millis(2800)).await;
            counts(&kafka, [ApiKey::EndTxn])
        };
        let (aborted, ends) = tokio::join!(transaction.abort(), watch);
        assert_eq!((aborted?, ends), ((), [0]));
        assert!(started.elapsed() < millis(3100));
        assert_eq!(counts(&kafka, [ApiKey::Produce, ApiKey::EndTxn]), [1, 1]);
        in_flight.await?;
        assert!(!assert_fails(unsent.await, ErrorKind::Aborted, &[]).may_be_written());
        commit_numbers(&mut producer, &topic, 0..2).await?;
        assert_committed(&kafka, &topic, 0..2).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_abort_waits_for_a_request_whose_records_have_timed_out() -> TestResult {
    let (kafka, topic, _) = start(2, MINUTE).await?;
    let builder = kafka.client.producer().transaction_timeout(MINUTE).delivery_timeout(millis(1000));
    let mut producer = builder.transactional(ID).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Produce, millis(5000)));
    let started = Instant::now();
    let error = assert_fails(commit_numbers(&mut producer, &topic, 0..1).await, ErrorKind::Timeout, &[]);
    assert!(started.elapsed() >= millis(5000) && !error.may_be_written(), "{error}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn whichever_batch_fails_nothing_of_its_transaction_is_committed() -> TestResult {
    let codes = [
        ErrorCode::TRANSACTION_ABORTABLE,
        ErrorCode::INVALID_TXN_STATE,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ErrorCode::UNKNOWN_SERVER_ERROR,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        ErrorCode::UNKNOWN_PRODUCER_ID,
        ErrorCode::INVALID_PRODUCER_EPOCH,
    ];
    for version in [1, 2] {
        let (kafka, topic, mut producer) = start(version, MINUTE).await?;
        let mut next = 0;
        for (code, after) in codes.into_iter().flat_map(|code| [0, 1, 3].map(|after| (code, after))) {
            kafka.embedded().inject(Fault::error(ApiKey::Produce, code).after(after));
            let error = commit_numbers(&mut producer, &topic, 1000..1100).await.unwrap_err();
            assert!(error.code() == Some(code) && !error.is_fatal() && !error.may_be_written(), "{error}");
            commit_numbers(&mut producer, &topic, next..next + 30).await?;
            next += 30;
        }
        assert_committed(&kafka, &topic, 0..next).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_transaction_commits_once_through_any_transient_fault() -> TestResult {
    let apis = [ApiKey::InitProducerId, ApiKey::AddPartitionsToTxn, ApiKey::Produce, ApiKey::EndTxn];
    for (version, api) in [1, 2].into_iter().flat_map(|version| apis.map(|api| (version, api))) {
        let codes = [ErrorCode::CONCURRENT_TRANSACTIONS, ErrorCode::NOT_COORDINATOR];
        let mut faults = Vec::from(codes.map(|code| Fault::error(api, code)));
        faults.extend([Fault::drop_request(api), Fault::drop_response(api), Fault::delay(api, MINUTE)]);
        for fault in faults {
            let (kafka, topic, _) = start(version, 5 * MINUTE).await?;
            kafka.embedded().inject(fault.clone());
            let builder = kafka.client.producer().batch_bytes(200).transaction_timeout(5 * MINUTE);
            let mut producer = builder.transactional(ID).await?;
            kafka.embedded().inject(fault.clone().after(1).times(2));
            for first in [0, 40, 80] {
                commit_numbers(&mut producer, &topic, first..first + 40).await?;
            }
            assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..120), "v{version} {fault:?}");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_transaction_follows_its_coordinator_and_its_leader() -> TestResult {
    for version in [1, 2] {
        let (kafka, topic, mut producer) = start(version, MINUTE).await?;
        let transaction = producer.begin().await?;
        store_numbers(&transaction, &topic, 0..30).await?;
        let coordinator = kafka.embedded().transaction_coordinator(ID).ok_or("no coordinator")?;
        kafka.embedded().move_leader((&topic, 0), coordinator)?;
        store_numbers(&transaction, &topic, 30..60).await?;
        kafka.embedded().stop_broker(coordinator)?;
        store_numbers(&transaction, &topic, 60..90).await?;
        transaction.commit().await?;
        assert_committed(&kafka, &topic, 0..90).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_commit_says_so_and_the_next_begin_resolves_it() -> TestResult {
    for version in [1, 2] {
        for fault in [Fault::drop_request(ApiKey::EndTxn), Fault::drop_response(ApiKey::EndTxn)] {
            let (kafka, topic, mut producer) = start(version, 5 * MINUTE).await?;
            kafka.embedded().inject(fault.times(usize::MAX));
            let commit = commit_numbers(&mut producer, &topic, 0..2).await;
            let error = assert_fails(commit, ErrorKind::Timeout, &["outcome is unknown"]);
            assert!(error.may_be_written() && !error.is_fatal());
            assert!(!assert_fails(producer.begin().await, ErrorKind::Timeout, &["last commit"]).is_fatal());

            kafka.embedded().clear_faults();
            let transaction = producer.begin().await?;
            assert_eq!(numbers_in(&kafka, &topic).await?, [0, 1]);
            // Without a new epoch, a late copy of that commit would commit this transaction.
            assert_eq!(counts(&kafka, [ApiKey::InitProducerId]), [if version == 1 { 2 } else { 1 }]);
            store_numbers(&transaction, &topic, 100..101).await?;
            transaction.abort().await?;
            commit_numbers(&mut producer, &topic, 2..3).await?;
            assert_committed(&kafka, &topic, 0..3).await?;
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_commit_that_timed_out_is_survived_only_where_a_successor_is_ruled_out() -> TestResult
{
    for version in [1, 2] {
        let (kafka, topic, mut producer) = start(version, millis(10_000)).await?;
        kafka.embedded().inject(Fault::drop_request(ApiKey::EndTxn).times(usize::MAX));
        assert!(commit_numbers(&mut producer, &topic, 100..102).await.unwrap_err().may_be_written());
        kafka.embedded().clear_faults();
        if version == 1 {
            assert_fails(producer.begin().await, ErrorKind::Fenced, &["timed out"]);
            producer = kafka.client.producer().transactional(ID).await?;
        }
        commit_numbers(&mut producer, &topic, 0..2).await?;
        assert_committed(&kafka, &topic, 0..2).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_distinguished_from_being_fenced() -> TestResult {
    for (version, has_successor) in [(1, false), (1, true), (2, false), (2, true)] {
        let (kafka, topic, mut producer) = start(version, millis(10_000)).await?;
        let late = producer.begin().await?;
        store_numbers(&late, &topic, 100..102).await?;
        sleep(MINUTE).await;
        if has_successor {
            let mut successor = kafka.client.producer().transactional(ID).await?;
            let transaction = successor.begin().await?;
            store_numbers(&transaction, &topic, 0..2).await?;
            assert_fails(late.commit().await, ErrorKind::Fenced, &[]);
            transaction.commit().await?;
        } else {
            let refused = store_numbers(&late, &topic, 102..103).await.unwrap_err();
            assert_eq!(refused.code(), Some(ErrorCode::INVALID_PRODUCER_EPOCH));
            assert_fails(late.commit().await, ErrorKind::Timeout, &["transaction_timeout"]);
            commit_numbers(&mut producer, &topic, 0..2).await?;
        }
        assert_committed(&kafka, &topic, 0..2).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_zombie_whose_commit_went_unanswered_never_takes_its_successors_epoch() -> TestResult {
    for version in [1, 2] {
        let (kafka, topic, mut zombie) = start(version, 5 * MINUTE).await?;
        kafka.embedded().inject(Fault::drop_response(ApiKey::EndTxn).times(usize::MAX));
        assert!(commit_numbers(&mut zombie, &topic, 0..1).await.unwrap_err().may_be_written());
        kafka.embedded().clear_faults();
        let mut successor = kafka.client.producer().transactional(ID).await?;
        let transaction = successor.begin().await?;
        store_numbers(&transaction, &topic, 1..2).await?;
        assert_fails(zombie.begin().await, ErrorKind::Fenced, &[]);
        transaction.commit().await?;
        assert_committed(&kafka, &topic, 0..2).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_abort_that_fails_in_the_background_is_reported_and_done_by_the_next_begin() -> TestResult {
    for version in [1, 2] {
        let (kafka, topic, mut producer) = start(version, 5 * MINUTE).await?;
        let transaction = producer.begin().await?;
        store_numbers(&transaction, &topic, 100..102).await?;
        kafka.embedded().inject(Fault::drop_request(ApiKey::EndTxn).times(usize::MAX));
        drop(transaction);
        sleep(MINUTE).await;
        assert!(kafka.events.any(|event| matches!(event, Event::TransactionFailed { .. })));
        kafka.embedded().clear_faults();
        commit_numbers(&mut producer, &topic, 0..2).await?;
        assert_committed(&kafka, &topic, 0..2).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn compaction_keeps_markers_and_lets_no_aborted_record_replace_a_committed_one() -> TestResult {
    let (kafka, topic, mut producer) = start(2, MINUTE).await?;
    let keyed = |number| numbered(&topic, number).with_key("k").with_partition(0);
    for number in 0..3 {
        let transaction = producer.begin().await?;
        transaction.send(keyed(number)).await?.await?;
        if number == 2 { transaction.abort().await? } else { transaction.commit().await? }
    }
    let transaction = producer.begin().await?;
    transaction.send(keyed(3)).await?.await?;
    kafka.embedded().compact((&topic, 0))?;
    assert_eq!(numbers_in(&kafka, &topic).await?, [1]);
    transaction.commit().await?;
    assert_committed(&kafka, &topic, [1, 3]).await
}
