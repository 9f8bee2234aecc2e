//! Numbered records in transactions.

use std::ops::Range;

use ottla::{Transaction, TransactionalProducer};

use super::{Kafka, TestResult, eventually, numbered, numbers_in};

/// Sends these numbers to partition 0, and waits until they are stored.
pub(crate) async fn store_numbers(
    transaction: &Transaction<'_>,
    topic: &str,
    numbers: Range<u32>,
) -> ottla::Result<()> {
    let mut deliveries = Vec::new();
    for number in numbers {
        deliveries.push(transaction.send(numbered(topic, number).with_partition(0)).await?);
    }
    for delivery in deliveries {
        delivery.await?;
    }
    Ok(())
}

/// One whole transaction with these numbers, on partition 0.
pub(crate) async fn commit_numbers(
    producer: &mut TransactionalProducer,
    topic: &str,
    numbers: Range<u32>,
) -> ottla::Result<()> {
    let transaction = producer.begin().await?;
    for number in numbers {
        transaction.send(numbered(topic, number).with_partition(0)).await?;
    }
    transaction.commit().await
}

/// Asserts what a reader of committed data sees. Markers are written a moment after a commit returns.
pub(crate) async fn assert_committed(
    kafka: &Kafka,
    topic: &str,
    expected: impl IntoIterator<Item = u32>,
) -> TestResult {
    let expected = Vec::from_iter(expected);
    eventually("the commit is visible", async || {
        numbers_in(kafka, topic).await.is_ok_and(|numbers| numbers.len() >= expected.len())
    })
    .await;
    assert_eq!(numbers_in(kafka, topic).await?, expected);
    Ok(())
}
