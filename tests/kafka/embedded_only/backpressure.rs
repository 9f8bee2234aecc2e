//! Backpressure on a producer that is faster than its broker.

use std::time::Duration;

use ottla::testing::{ApiKey, Fault};
use ottla::{Producer, Record};
use tokio::time::Instant;

use crate::support::*;

/// 10 MB, which is 40 batches.
const RECORDS: u32 = 1000;

fn large(topic: &str, number: u32) -> Record<'_> {
    Record::new(topic).with_value(format!("{number:<10000}"))
}

/// How long the records took to queue, and the most memory that they held.
async fn burst(producer: &Producer, topic: &str) -> ottla::Result<(Duration, u64)> {
    let (start, mut peak) = (Instant::now(), 0);
    for number in 0..RECORDS {
        producer.send(large(topic, number)).await?;
        peak = peak.max(producer.stats().buffered_bytes);
    }
    Ok((start.elapsed(), peak))
}

async fn with_response_delay(delay: Duration) -> TestResult<(Kafka, String)> {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Produce, delay).times(usize::MAX));
    Ok((kafka, topic))
}

#[tokio::test(start_paused = true)]
async fn send_keeps_pace_with_a_broker_that_keeps_up() -> TestResult {
    let (kafka, topic) = with_response_delay(millis(10)).await?;
    let producer = kafka.client.producer().await?;
    let (_, peak) = burst(&producer, &topic).await?;
    assert!(peak < 2 << 20, "{peak} bytes were buffered");
    producer.flush().await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..RECORDS));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_silent_broker_costs_one_pause_and_then_the_buffer_fills() -> TestResult {
    let (kafka, topic) = with_response_delay(millis(20_000)).await?;
    let (took, peak) = burst(&kafka.client.producer().await?, &topic).await?;
    assert!(took <= millis(110) && peak > 9 << 20, "{peak} bytes were buffered in {took:?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_buffer_size_that_is_set_takes_a_burst_at_once() -> TestResult {
    let (kafka, topic) = with_response_delay(millis(10)).await?;
    let (took, peak) = burst(&kafka.client.producer().buffer_bytes(32 << 20).await?, &topic).await?;
    assert!(took < millis(10) && peak > 9 << 20, "{peak} bytes were buffered in {took:?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn try_send_is_refused_only_by_a_full_buffer() -> TestResult {
    let (kafka, topic) = with_response_delay(millis(10)).await?;
    let producer = kafka.client.producer().await?;
    producer.send(large(&topic, 0)).await?.await?;
    for number in 1..RECORDS {
        producer.try_send(large(&topic, number))?;
    }
    producer.flush().await?;
    assert_eq!(numbers_in(&kafka, &topic).await?, Vec::from_iter(0..RECORDS));
    Ok(())
}
