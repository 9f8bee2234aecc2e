//! What producers and consumers count. Nothing here is touched for each record.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use super::instruments::{Counter, Gauge, Histogram, Labels};
use super::{Traffic, trace};
use crate::TopicPartition;
use crate::stats::{ConsumerStats, PartitionStats, ProducerStats};
use crate::sync::Mutex;

pub(crate) struct ProducerMeters {
    pub(crate) failed_records: Counter,
    pub(crate) retries: Counter,
    pub(crate) committed_transactions: Counter,
    pub(crate) aborted_transactions: Counter,
    records: Counter,
    batches: Counter,
    bytes: Counter,
    uncompressed_bytes: Counter,
    max_batch_bytes: AtomicU64,
    batch_sizes: Histogram,
    buffered_bytes: Gauge,
}

impl ProducerMeters {
    pub(crate) fn new(client: &Traffic) -> Self {
        let counter = |name, help| client.labels.counter(name, help);
        Self {
            failed_records: counter(
                "ottla_producer_failed_records_total",
                "Records that were queued and failed",
            ),
            retries: counter("ottla_producer_retries_total", "Batches that were sent again"),
            committed_transactions: counter(
                "ottla_producer_committed_transactions_total",
                "Confirmed commits",
            ),
            aborted_transactions: counter("ottla_producer_aborted_transactions_total", "Confirmed aborts"),
            records: counter("ottla_producer_records_total", "Records stored"),
            batches: counter("ottla_producer_batches_total", "Batches stored"),
            bytes: counter("ottla_producer_bytes_total", "Bytes of the batches stored"),
            uncompressed_bytes: counter(
                "ottla_producer_uncompressed_bytes_total",
                "Their bytes before compression",
            ),
            max_batch_bytes: AtomicU64::new(0),
            batch_sizes: client
                .labels
                .histogram("ottla_producer_batch_bytes", "Batch sizes before compression"),
            buffered_bytes: client
                .labels
                .gauge("ottla_producer_buffered_bytes", "The part of the buffer in use"),
        }
    }

    pub(crate) fn on_stored(&self, records: u32, bytes: usize, uncompressed_bytes: usize) {
        self.records.add(records.into());
        self.batches.add(1);
        self.bytes.add(bytes as u64);
        self.uncompressed_bytes.add(uncompressed_bytes as u64);
        self.max_batch_bytes.fetch_max(uncompressed_bytes as u64, Ordering::Relaxed);
        self.batch_sizes.record(uncompressed_bytes as f64);
    }

    pub(crate) fn snapshot(&self, buffered_bytes: usize) -> ProducerStats {
        ProducerStats {
            records: self.records.get(),
            batches: self.batches.get(),
            bytes: self.bytes.get(),
            uncompressed_bytes: self.uncompressed_bytes.get(),
            max_batch_bytes: self.max_batch_bytes.load(Ordering::Relaxed),
            retries: self.retries.get(),
            failed_records: self.failed_records.get(),
            buffered_bytes: buffered_bytes as u64,
            committed_transactions: self.committed_transactions.get(),
            aborted_transactions: self.aborted_transactions.get(),
        }
    }

    pub(crate) fn publish(&self, stats: &ProducerStats) {
        self.buffered_bytes.set(stats.buffered_bytes);
    }
}

pub(crate) struct ConsumerMeters {
    pub(crate) bytes: Counter,
    pub(crate) fetch_errors: Counter,
    /// Only as of the last publishing. The consumer counts them under the lock that it holds anyway.
    messages: Counter,
    rebalances: Counter,
    buffered_bytes: Gauge,
    partitions: Gauge,
    lags: Mutex<BTreeMap<TopicPartition, Gauge>>,
    assignment: Mutex<BTreeSet<TopicPartition>>,
    labels: Labels,
}

impl ConsumerMeters {
    pub(crate) fn new(client: &Traffic, group: Option<&str>) -> Self {
        let labels = client.labels.with("group", group.unwrap_or_default());
        Self {
            bytes: labels.counter("ottla_consumer_bytes_total", "Bytes of the batches fetched"),
            fetch_errors: labels
                .counter("ottla_consumer_fetch_errors_total", "Errors that fetches met on a partition"),
            messages: labels.counter("ottla_consumer_messages_total", "Messages handed over"),
            rebalances: labels.counter("ottla_consumer_rebalances_total", "Changes of the assignment"),
            buffered_bytes: labels.gauge("ottla_consumer_buffered_bytes", "Memory that fetched data holds"),
            partitions: labels.gauge("ottla_consumer_partitions", "Partitions owned"),
            lags: Mutex::default(),
            assignment: Mutex::default(),
            labels,
        }
    }

    /// Counts and traces the change, if there is one.
    pub(crate) fn on_assignment(&self, group: &str, owned: BTreeSet<TopicPartition>) {
        let before = mem::replace(&mut *self.assignment.lock(), owned.clone());
        if before != owned {
            self.rebalances.add(1);
            trace::assignment_changed(group, &before, &owned);
        }
    }

    pub(crate) fn snapshot(
        &self,
        messages: u64,
        buffered_bytes: usize,
        partitions: BTreeMap<TopicPartition, PartitionStats>,
    ) -> ConsumerStats {
        ConsumerStats {
            messages,
            bytes: self.bytes.get(),
            fetch_errors: self.fetch_errors.get(),
            rebalances: self.rebalances.get(),
            buffered_bytes: buffered_bytes as u64,
            partitions,
        }
    }

    /// Only the consumer's task calls this.
    pub(crate) fn publish(&self, stats: &ConsumerStats) {
        self.messages.add(stats.messages - self.messages.get());
        self.buffered_bytes.set(stats.buffered_bytes);
        self.partitions.set(stats.partitions.len() as u64);
        let mut old = mem::take(&mut *self.lags.lock());
        let lags = stats.partitions.iter().filter_map(|(partition, stats)| {
            let lag = stats.lag?;
            let gauge = old.remove(partition).unwrap_or_else(|| {
                let labels =
                    self.labels.with("topic", partition.topic()).with("partition", partition.partition());
                labels
                    .gauge("ottla_consumer_lag", "Offsets between the position and the end, as last fetched")
            });
            gauge.set(lag);
            Some((partition.clone(), gauge))
        });
        let lags = lags.collect();
        *self.lags.lock() = lags;
    }
}
