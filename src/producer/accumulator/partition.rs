//! One partition's batches, from their first record until the sender takes them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, TryAcquireError};
use tokio::time::{Instant, timeout_at};

use super::Accumulator;
use crate::batch::{BatchBuilder, HEADER_BYTES};
use crate::producer::deliveries::Deliveries;
use crate::producer::delivery::{BatchPromise, Delivery, RecordHandle};
use crate::producer::flush::PendingBatch;
use crate::producer::settings::Pacing;
use crate::stats::ProducerPartitionStats;
use crate::sync::Mutex;
use crate::{Record, TopicPartition};

/// A batch reserves at least this much, which also covers the memory of its bookkeeping.
const MIN_RESERVATION_BYTES: usize = 512;
/// A batch with less room than this counts as full, because hardly any record would fit.
const MIN_USEFUL_ROOM_BYTES: usize = 32;
/// Backpressure starts when a partition's full batches hold this much, which is all that its next request
/// can use. Queuing more would deliver nothing sooner, and would push the batches out of the CPU's cache.
const BACKPRESSURE_BYTES: usize = 256 << 10;
/// Backpressure ends when the oldest full batch reaches this age. Its broker is then slow or down, and the
/// buffer exists to absorb that.
const BACKPRESSURE_MAX_AGE: Duration = Duration::from_millis(100);

/// Identifies a [`PartitionBuffer`] within its producer. An id is never used twice.
pub(crate) type BufferId = usize;

/// A record that has passed the checks of `send`.
#[derive(Clone, Copy)]
pub(crate) struct SizedRecord<'a> {
    pub(crate) record: &'a Record<'a>,
    /// The most bytes that it can take in a batch.
    pub(crate) size: usize,
    /// The record's own timestamp, or else the time of the send.
    pub(crate) timestamp: i64,
}

/// Memory that was reserved for a record before the append. It covers the record and a batch header.
pub(crate) struct Reservation {
    pub(crate) memory: OwnedSemaphorePermit,
    /// Set for a deferred record, with the time when `try_send` accepted it. Its batch inherits both, so that
    /// flushes since then wait for the batch, and the delivery timeout counts from then.
    pub(crate) deferred: Option<(PendingBatch, Instant)>,
}

pub(crate) enum AppendError {
    /// The buffer is full. Reserve this many bytes, and call [`PartitionBuffer::append_reserved`].
    NeedsMemory(u32),
    /// The caller sends faster than the broker stores. Call [`PartitionBuffer::wait_out_backpressure`].
    Backpressure,
    /// The producer has removed the topic's route. Look the topic up again.
    Removed,
    Closed,
}

/// A batch that has not been compressed or sent yet.
pub(crate) struct OpenBatch {
    pub(crate) builder: BatchBuilder,
    pub(crate) promise: BatchPromise,
    pub(crate) memory: OwnedSemaphorePermit,
    /// The linger and the delivery timeout count from this time.
    pub(crate) opened_at: Instant,
    /// The size that the batch can reach without reserving more memory.
    capacity: usize,
}

impl OpenBatch {
    #[inline(always)]
    fn push(&mut self, sized: SizedRecord<'_>) -> RecordHandle {
        let index = self.push_without_handle(sized);
        self.promise.handle(index, sized.timestamp)
    }

    /// Returns the record's index.
    #[inline(always)]
    fn push_without_handle(&mut self, sized: SizedRecord<'_>) -> u32 {
        self.builder.push(sized.record, sized.size, sized.timestamp);
        self.promise.add_record(sized.record.tag())
    }

    #[inline(always)]
    fn has_room_for(&self, sized: SizedRecord<'_>) -> bool {
        self.builder.size() + sized.size <= self.capacity
    }
}

/// What the sender must know about a partition's oldest batch to decide when to send it.
#[derive(Clone, Copy)]
pub(crate) struct OldestBatch {
    pub(crate) opened_at: Instant,
    /// See [`PendingBatch::number`].
    pub(crate) number: u64,
    pub(crate) is_full: bool,
}

pub(crate) struct PartitionBuffer {
    pub(crate) partition: TopicPartition,
    pub(crate) id: BufferId,
    queue: Mutex<BatchQueue>,
    full_batch_taken: Notify,
    /// The bytes that wait for a slow broker. It is 0 while the broker keeps up. The sender sets it.
    backlog: AtomicUsize,
    /// The counts of the batches that the sender has taken.
    counts: Mutex<ProducerPartitionStats>,
}

struct BatchQueue {
    /// The batch that records are appended to.
    current: Option<OpenBatch>,
    /// The batches before it, oldest first.
    full: VecDeque<OpenBatch>,
    max_batch_bytes: usize,
    /// A new batch reserves about as much as the last one held, so that it seldom has to grow.
    expected_batch_bytes: usize,
    is_removed: bool,
}

impl BatchQueue {
    fn oldest(&self) -> Option<&OpenBatch> {
        self.full.front().or(self.current.as_ref())
    }

    /// When backpressure ends if no full batch is sent before. `None` if there is no backpressure.
    fn backpressure_deadline(&self) -> Option<Instant> {
        let deadline = self.full.front()?.opened_at + BACKPRESSURE_MAX_AGE;
        let full_bytes = self.full.len() * self.max_batch_bytes;
        (full_bytes >= BACKPRESSURE_BYTES && Instant::now() < deadline).then_some(deadline)
    }

    /// The size of the current batch, or of a new one, with a record of `record_size` added.
    fn size_with(&self, record_size: usize) -> usize {
        self.current.as_ref().map_or(HEADER_BYTES, |batch| batch.builder.size()) + record_size
    }

    /// Reserves the memory to grow the current batch, or to open one, without waiting.
    fn try_reserve(&self, accumulator: &Accumulator, record_size: usize) -> Result<Reservation, AppendError> {
        let memory = &accumulator.memory;
        let (wanted, held) = match &self.current {
            // One more byte is rounded up to the next power of two.
            Some(batch) => (batch.capacity + 1, batch.memory.num_permits()),
            None => (self.expected_batch_bytes.min(memory.max_initial_reservation()), 0),
        };
        // With so few different sizes, the pool can give one batch's buffer to the next.
        let rounded = wanted.max(MIN_RESERVATION_BYTES).next_power_of_two();
        let total = rounded.min(self.max_batch_bytes).max(self.size_with(record_size));
        let missing = total.saturating_sub(held);
        match memory.try_reserve(missing as u32) {
            Ok(memory) => Ok(Reservation { memory, deferred: None }),
            Err(TryAcquireError::Closed) => Err(AppendError::Closed),
            // The current batch may be sent while the caller waits, so the amount must cover a new batch too.
            Err(TryAcquireError::NoPermits) => {
                Err(AppendError::NeedsMemory(missing.max(HEADER_BYTES + record_size) as u32))
            }
        }
    }
}

impl PartitionBuffer {
    pub(crate) fn new(partition: TopicPartition, id: BufferId, max_batch_bytes: usize) -> Self {
        let queue = BatchQueue {
            current: None,
            full: VecDeque::new(),
            max_batch_bytes,
            expected_batch_bytes: 0,
            is_removed: false,
        };
        Self {
            partition,
            id,
            queue: Mutex::new(queue),
            full_batch_taken: Notify::new(),
            backlog: 0.into(),
            counts: Mutex::default(),
        }
    }

    // This is inlined all the way into `send`, so that the handle stays in registers.
    #[inline(always)]
    pub(crate) fn append(
        self: &Arc<Self>,
        accumulator: &Accumulator,
        sized: SizedRecord<'_>,
        pacing: Pacing,
    ) -> Result<RecordHandle, AppendError> {
        self.append_locked(&mut self.queue.lock(), accumulator, sized, pacing)
    }

    #[inline(always)]
    fn append_locked(
        self: &Arc<Self>,
        queue: &mut BatchQueue,
        accumulator: &Accumulator,
        sized: SizedRecord<'_>,
        pacing: Pacing,
    ) -> Result<RecordHandle, AppendError> {
        let batch = match &mut queue.current {
            Some(batch) if batch.has_room_for(sized) => batch,
            _ => self.make_room(queue, accumulator, sized.size, None, pacing)?,
        };
        Ok(batch.push(sized))
    }

    /// Appends each record to the buffer whose index it comes with, and takes it from the front of `records`. An
    /// error is about the first that is left.
    pub(crate) fn append_all<'a>(
        buffers: &'a [Arc<Self>],
        accumulator: &Accumulator,
        records: &mut &[(usize, SizedRecord<'_>)],
        pacing: Pacing,
        deliveries: &mut Deliveries,
    ) -> Result<(), AppendError> {
        let mut is_used = vec![false; buffers.len()];
        for (index, _) in *records {
            is_used[*index] = true;
        }
        // Whoever holds several of these locks takes them in the order of the partitions, so none deadlocks.
        let lock = |(buffer, is_used): (&'a Arc<Self>, bool)| is_used.then(|| (buffer.queue.lock(), None));
        let mut queues = Vec::from_iter(buffers.iter().zip(is_used).map(lock));
        while let [(index, sized), rest @ ..] = *records
            && let Some((queue, neighbours)) = &mut queues[*index]
        {
            match (&mut queue.current, *neighbours) {
                (Some(batch), Some(neighbours)) if batch.has_room_for(*sized) => {
                    batch.push_without_handle(*sized);
                    deliveries.add_neighbour(neighbours);
                }
                _ => {
                    let handle = buffers[*index].append_locked(queue, accumulator, *sized, pacing)?;
                    *neighbours = Some(deliveries.push(Delivery::batched(handle)));
                }
            }
            *records = rest;
        }
        Ok(())
    }

    pub(crate) fn append_reserved(
        self: &Arc<Self>,
        accumulator: &Accumulator,
        sized: SizedRecord<'_>,
        reservation: Reservation,
    ) -> Result<RecordHandle, AppendError> {
        let mut queue = self.queue.lock();
        let batch = self.make_room(&mut queue, accumulator, sized.size, Some(reservation), Pacing::Off)?;
        Ok(batch.push(sized))
    }

    /// Grows the current batch, or opens a new one, so that a record of `record_size` fits.
    #[cold]
    fn make_room<'a>(
        self: &Arc<Self>,
        queue: &'a mut BatchQueue,
        accumulator: &Accumulator,
        record_size: usize,
        reservation: Option<Reservation>,
        pacing: Pacing,
    ) -> Result<&'a mut OpenBatch, AppendError> {
        if queue.is_removed {
            return Err(AppendError::Removed);
        }
        let max_bytes = queue.max_batch_bytes;
        if let Some(full) = queue.current.take_if(|batch| batch.builder.size() + record_size > max_bytes) {
            queue.expected_batch_bytes = max_bytes;
            queue.full.push_back(full);
            accumulator.signals.buffer_changed(self.clone());
        }
        if queue.current.is_none() && pacing == Pacing::On && queue.backpressure_deadline().is_some() {
            return Err(AppendError::Backpressure);
        }
        let needed = queue.size_with(record_size);
        let Reservation { memory, deferred } = match reservation {
            Some(reservation) => reservation,
            None => queue.try_reserve(accumulator, record_size)?,
        };
        let batch = match &mut queue.current {
            Some(batch) => {
                batch.memory.merge(memory);
                if let Some((pending, accepted_at)) = deferred
                    && pending.number() < batch.promise.pending.number()
                {
                    batch.promise.pending = pending;
                    batch.opened_at = accepted_at;
                }
                batch
            }
            empty => {
                let (pending, opened_at) = match deferred {
                    Some(deferred) => deferred,
                    None => {
                        (accumulator.flush_tracker.register().ok_or(AppendError::Closed)?, Instant::now())
                    }
                };
                accumulator.signals.buffer_changed(self.clone());
                let capacity = memory.num_permits().min(max_bytes).max(needed);
                empty.insert(OpenBatch {
                    builder: BatchBuilder::new(accumulator.memory.allocate(capacity)),
                    promise: BatchPromise::new(self.partition.partition(), pending),
                    memory,
                    opened_at,
                    capacity,
                })
            }
        };
        // A reservation that was made in advance can be more than the batch will ever use.
        let surplus = batch.memory.num_permits().saturating_sub(max_bytes.max(needed));
        drop(batch.memory.split(surplus));
        if needed > batch.capacity {
            batch.capacity = batch.memory.num_permits();
            let old_bytes = batch.builder.move_to(accumulator.memory.allocate(batch.capacity));
            accumulator.memory.pool.put(old_bytes);
        }
        Ok(batch)
    }

    /// Waits until the sender takes a full batch, or until the oldest one reaches [`BACKPRESSURE_MAX_AGE`].
    pub(crate) async fn wait_out_backpressure(&self) {
        let taken = self.full_batch_taken.notified();
        let Some(deadline) = self.queue.lock().backpressure_deadline() else { return };
        let _ = timeout_at(deadline, taken).await;
    }

    pub(crate) fn oldest(&self) -> Option<OldestBatch> {
        let queue = self.queue.lock();
        let batch = queue.oldest()?;
        let is_full =
            !queue.full.is_empty() || batch.builder.size() + MIN_USEFUL_ROOM_BYTES > queue.max_batch_bytes;
        Some(OldestBatch { opened_at: batch.opened_at, number: batch.promise.pending.number(), is_full })
    }

    pub(crate) fn approximate_bytes(&self) -> usize {
        let queue = self.queue.lock();
        let current_bytes = queue.current.as_ref().map_or(0, |batch| batch.builder.size());
        queue.full.len() * queue.max_batch_bytes + current_bytes
    }

    pub(crate) fn backlog(&self) -> usize {
        self.backlog.load(Ordering::Relaxed)
    }

    pub(crate) fn set_backlog(&self, bytes: usize) {
        self.backlog.store(bytes, Ordering::Relaxed);
    }

    /// If all of `buffers` are empty, this makes them refuse records for good, and returns true. It holds all
    /// their locks together, so that no record can arrive in between.
    pub(crate) fn remove_if_all_empty(buffers: &[Arc<Self>]) -> bool {
        let mut queues = Vec::from_iter(buffers.iter().map(|buffer| buffer.queue.lock()));
        let are_empty = queues.iter().all(|queue| queue.oldest().is_none());
        for queue in &mut queues {
            queue.is_removed = are_empty;
        }
        are_empty
    }

    pub(crate) fn is_removed(&self) -> bool {
        self.queue.lock().is_removed
    }

    pub(crate) fn take_oldest(&self) -> Option<OpenBatch> {
        self.take_oldest_within(usize::MAX)
    }

    /// Takes the oldest batch unless it is larger than `max_bytes`. The size is checked here, under the lock,
    /// because another thread can append to the batch until it is taken.
    pub(crate) fn take_oldest_within(&self, max_bytes: usize) -> Option<OpenBatch> {
        let mut queue = self.queue.lock();
        let oldest = &queue.oldest()?.builder;
        if oldest.size() > max_bytes {
            return None;
        }
        self.counts.lock().in_flight_records += u64::from(oldest.count());
        if let Some(full) = queue.full.pop_front() {
            drop(queue);
            self.full_batch_taken.notify_waiters();
            return Some(full);
        }
        let batch = queue.current.take()?;
        queue.expected_batch_bytes = batch.builder.size() + batch.builder.size() / 8;
        Some(batch)
    }

    pub(crate) fn count_stored(&self, records: u32, bytes: usize) {
        let mut counts = self.counts.lock();
        counts.in_flight_records -= u64::from(records);
        counts.records += u64::from(records);
        counts.batches += 1;
        counts.bytes += bytes as u64;
    }

    pub(crate) fn count_failed(&self, records: u32) {
        let mut counts = self.counts.lock();
        counts.in_flight_records -= u64::from(records);
        counts.failed_records += u64::from(records);
    }

    /// All but the leader, which the route has.
    pub(crate) fn stats(&self) -> ProducerPartitionStats {
        let queue = self.queue.lock();
        let mut stats = self.counts.lock().clone();
        for batch in queue.full.iter().chain(&queue.current) {
            stats.queued_records += u64::from(batch.builder.count());
            stats.queued_bytes += batch.builder.size() as u64;
        }
        stats
    }

    /// Makes later batches smaller, after the broker has answered one with MESSAGE_TOO_LARGE.
    pub(crate) fn lower_max_batch_bytes(&self, bytes: usize) {
        let mut queue = self.queue.lock();
        queue.max_batch_bytes = queue.max_batch_bytes.min(bytes.max(MIN_RESERVATION_BYTES));
    }
}
