//! A steady stream of numbered records, during which a fault happens.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ottla::Producer;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::support::*;

/// The second half of a load is stretched over this many ticks, which no fault should outlast.
const SLOW_TICKS: u32 = 12_000;
const TICK: Duration = Duration::from_millis(5);
const FAST_RECORDS_PER_TICK: u32 = 2000;
/// Number `n` has key `n % KEYS`. Every partition count in use divides it.
pub(crate) const KEYS: u32 = 600;

/// Sends `numbers`, each to partition `number % partitions`. Halfway it runs `fault`, and records
/// keep flowing until that is over.
pub(crate) async fn send_during_fault<T>(
    producer: &Producer,
    topic: &str,
    partitions: u32,
    numbers: Range<u32>,
    fault: impl Future<Output = TestResult<T>>,
) -> TestResult<T> {
    let (halfway, is_over) = (Notify::new(), AtomicBool::new(false));
    let middle = numbers.start.midpoint(numbers.end);
    let slow_count = (numbers.end - middle).div_ceil(SLOW_TICKS);
    // A small load is stretched by longer ticks, since each carries at least one record.
    let slow_tick = TICK * (SLOW_TICKS / (numbers.end - middle).max(1)).max(1);
    let load = async {
        let mut next = numbers.start;
        while next < numbers.end {
            let is_slow = next >= middle && !is_over.load(Ordering::Relaxed);
            let count = if is_slow { slow_count } else { FAST_RECORDS_PER_TICK };
            let end = (next + count).min(if next < middle { middle } else { numbers.end });
            for number in next..end {
                let record = numbered(topic, number).with_key((number % KEYS).to_string());
                producer.send(record.with_partition(number % partitions)).await?;
            }
            next = end;
            if next >= middle {
                halfway.notify_one();
            }
            sleep(if is_slow { slow_tick } else { TICK }).await;
        }
        assert!(is_over.load(Ordering::Relaxed), "the load ran out before the fault was over");
        TestResult::Ok(())
    };
    let run_fault = async {
        halfway.notified().await;
        let outcome = fault.await;
        is_over.store(true, Ordering::Relaxed);
        outcome
    };
    Ok(tokio::try_join!(load, run_fault)?.1)
}

/// How many of the numbers below `total` are missing, and how many deliveries were duplicates.
pub(crate) fn lost_and_duplicated(numbers: impl IntoIterator<Item = u32>, total: u32) -> (usize, usize) {
    let mut counts = vec![0_usize; total as usize];
    for number in numbers {
        counts[number as usize] += 1;
    }
    (
        counts.iter().filter(|count| **count == 0).count(),
        counts.iter().map(|count| count.saturating_sub(1)).sum(),
    )
}

/// Asserts that each partition has exactly its numbers below `total`, in order.
pub(crate) fn assert_whole_and_in_order(handled: &[HandledRecord], partitions: u32, total: u32) {
    assert_eq!(lost_and_duplicated(handled.iter().map(|one| one.number), total), (0, 0), "(lost, repeated)");
    for partition in 0..partitions {
        let numbers = handled.iter().filter(|one| one.partition == partition).map(|one| one.number);
        assert!(
            numbers.eq((partition..total).step_by(partitions as usize)),
            "partition {partition} is out of order"
        );
    }
}
