//! [`Producer`], the handle that the user sends records through.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_core::future::BoxFuture;

use super::accumulator::SizedRecord;
use super::delivery::Delivery;
use super::encode::{encode, try_encode};
use super::flush::FailureCursor;
use super::intercept::intercept;
use super::purge::Purge;
use super::shared::Shared;
use crate::codec::Encode;
use crate::interceptor::Hooks;
use crate::runtime::yield_to_runtime;
use crate::stats::ProducerStats;
use crate::sync::Mutex;
use crate::{IntoRecord, Record, Result};

/// A loop of sends yields to other tasks after this many bytes.
pub(super) const BYTES_BETWEEN_YIELDS: usize = 256 << 10;
/// Each record counts for this much more than its size, so that a loop of tiny records yields too.
const YIELD_BYTES_PER_RECORD: usize = 128;

/// Sends records in batches. Cheap to clone and to share.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
/// # let cluster = ottla::testing::TestCluster::start(1).await?;
/// # let client = cluster.client().await?;
/// # client.admin().create_topic(ottla::NewTopic::new("orders")).await?;
/// use ottla::Record;
///
/// let producer = client.producer().await?;
/// let delivery = producer.send(Record::new("orders").with_key("ada").with_value("paid")).await?; // queued
/// assert_eq!(delivery.await?.offset, Some(0)); // stored
/// producer.close().await?;
/// # Ok(()) }
/// ```
///
/// End with [`close`](Self::close). If the last clone is dropped instead, queued records are still
/// sent, but only for as long as the runtime lives.
pub struct Producer {
    pub(super) shared: Arc<Shared>,
    close_on_last_drop: Arc<CloseOnDrop>,
    /// The point up to which this handle's flushes have reported failures.
    reported: Mutex<FailureCursor>,
    bytes_since_yield: AtomicUsize,
}

struct CloseOnDrop(Arc<Shared>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.accumulator.close();
    }
}

impl Producer {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let close_on_last_drop = Arc::new(CloseOnDrop(shared.clone()));
        let reported = Mutex::new(shared.accumulator.flush_tracker.last_reported());
        Self { shared, close_on_last_drop, reported, bytes_since_yield: AtomicUsize::new(0) }
    }

    /// Queues a [`Record`], a reference to one, or a [record of a typed topic](crate::Topic::record).
    ///
    /// It waits if the buffer is full, or if the producer has no metadata for the topic yet. Unless you set
    /// [`buffer_bytes`](crate::ProducerBuilder::buffer_bytes), it also applies backpressure: while a full
    /// batch of the record's partition has yet to be sent, it waits for up to 100 ms.
    ///
    /// Records for one partition are stored in the order in which they were queued. Concurrent sends, as in
    /// `join_all`, can be queued in any order. After an error, or if this future is cancelled, nothing was
    /// queued.
    ///
    /// A typed record is encoded first, within [`max_block`](crate::ProducerBuilder::max_block) or else the
    /// delivery timeout. If that fails, the error is an [`ErrorKind::Encode`](crate::ErrorKind::Encode).
    #[expect(clippy::manual_async_fn, reason = "an async fn would copy the record once more")]
    pub fn send<'a>(
        &self,
        mut record: impl IntoRecord<'a, Key = impl Encode, Value = impl Encode>,
    ) -> impl Future<Output = Result<Delivery>> {
        async move {
            // The future can be cancelled at a yield, so the yield comes before the record is queued.
            if self.is_yield_due() {
                yield_to_runtime().await;
            }
            if let Some(typed) = record.as_typed()
                && !typed.encode_for_send_now()
            {
                encode(&self.shared, typed).await?;
            }
            if let Some(hooks) = &self.shared.cluster.hooks {
                return self.send_with_hooks(hooks, record.as_record()).await;
            }
            let sized = self.check_record(record.as_record())?;
            self.count_toward_yield(sized);
            // An await inside this match would make the compiler store the handle in the future, which is
            // slower.
            let error = match self.enqueue(sized, self.shared.settings.pacing) {
                Ok(handle) => {
                    record.keep_buffers();
                    return Ok(Delivery::batched(handle));
                }
                Err(error) => error,
            };
            let wait = self.shared.cluster.runtime.run_in_context(self.wait_and_enqueue(sized, error));
            Box::pin(wait).await.map(Delivery::batched)
        }
    }

    /// It is boxed, so that the future of a send without hooks stays small.
    #[inline(never)]
    fn send_with_hooks<'a>(
        &'a self,
        hooks: &'a Hooks,
        record: &'a Record<'a>,
    ) -> BoxFuture<'a, Result<Delivery>> {
        Box::pin(async move {
            let (record, traced) = intercept(hooks, &self.shared, record)?;
            let queue = async {
                let sized = self.check_record(&record)?;
                self.count_toward_yield(sized);
                match self.enqueue(sized, self.shared.settings.pacing) {
                    Ok(handle) => Ok(handle),
                    Err(error) => {
                        self.shared.cluster.runtime.run_in_context(self.wait_and_enqueue(sized, error)).await
                    }
                }
            };
            traced.follow(&self.shared, queue.await.map(Delivery::batched))
        })
    }

    /// If it is, the count starts again.
    #[inline(always)]
    pub(super) fn is_yield_due(&self) -> bool {
        let is_due = self.bytes_since_yield.load(Ordering::Relaxed) >= BYTES_BETWEEN_YIELDS;
        if is_due {
            self.bytes_since_yield.store(0, Ordering::Relaxed);
        }
        is_due
    }

    /// Returns what the record counts for.
    #[inline(always)]
    pub(super) fn count_toward_yield(&self, sized: SizedRecord<'_>) -> usize {
        let bytes = sized.size + YIELD_BYTES_PER_RECORD;
        // A load and a store cost less than an atomic add. Losing another thread's update does no harm.
        self.bytes_since_yield
            .store(self.bytes_since_yield.load(Ordering::Relaxed) + bytes, Ordering::Relaxed);
        bytes
    }

    /// Like [`send`](Self::send), without waiting. If the buffer is full, it fails with
    /// [`ErrorKind::BufferFull`](crate::ErrorKind::BufferFull). If an encoder would have to wait, it fails with a
    /// transient [`ErrorKind::Encode`](crate::ErrorKind::Encode).
    ///
    /// If the producer has no metadata for the topic yet, it keeps the record until the metadata arrives. An
    /// unknown topic or partition is then reported like any failed delivery.
    pub fn try_send<'a>(
        &self,
        mut record: impl IntoRecord<'a, Key = impl Encode, Value = impl Encode>,
    ) -> Result<Delivery> {
        if let Some(typed) = record.as_typed() {
            try_encode(&self.shared, typed)?;
        }
        let queued = match &self.shared.cluster.hooks {
            None => self.enqueue_or_defer(record.as_record()),
            Some(hooks) => self.try_send_with_hooks(hooks, record.as_record()),
        };
        record.keep_buffers();
        queued
    }

    fn try_send_with_hooks(&self, hooks: &Hooks, record: &Record<'_>) -> Result<Delivery> {
        let (record, traced) = intercept(hooks, &self.shared, record)?;
        traced.follow(&self.shared, self.enqueue_or_defer(&record))
    }

    /// Sends all the records that any clone has queued so far, and waits until each is stored or has failed.
    ///
    /// It fails with [`ErrorKind::Undelivered`](crate::ErrorKind::Undelivered) if any record has failed since this
    /// handle's last flush, even if that record's [`Delivery`] has reported it. Each clone reports failures
    /// separately, and a new clone starts with those that no clone has reported yet. If a flush is cancelled, the
    /// next one reports its failures.
    pub async fn flush(&self) -> Result<()> {
        self.wait_for_queued().await;
        self.shared.accumulator.flush_tracker.take_failures(&mut self.reported.lock())
    }

    pub(super) async fn wait_for_queued(&self) {
        let accumulator = &self.shared.accumulator;
        accumulator.flush_tracker.wait_for_batches_below(accumulator.skip_linger()).await;
    }

    /// Fails the records that any clone has queued, with [`ErrorKind::Aborted`](crate::ErrorKind::Aborted). The
    /// producer stays open. They are reported like any failed record.
    ///
    /// If this is cancelled, the records may still be failed.
    ///
    /// No part of the API: it is only for `ottla-rdkafka`.
    #[doc(hidden)]
    pub async fn purge(&self, which: Purge) {
        self.shared.purge(which).await;
    }

    /// Stops every clone from accepting records, and then does a [`flush`](Self::flush).
    ///
    /// While a broker is down, this takes up to the delivery timeout. [`close_within`](Self::close_within)
    /// takes a deadline. If this is cancelled, the queued records are still sent.
    pub async fn close(&self) -> Result<()> {
        self.shared.accumulator.close();
        self.flush().await
    }

    /// Like [`close`](Self::close), but fails the records that are not stored when `timeout` has passed.
    ///
    /// The error's [`undelivered_records`](crate::Error::undelivered_records) are all those that failed during this
    /// call, so that you can save them. They are copies of at most one buffer's records.
    pub async fn close_within(&self, timeout: Duration) -> Result<()> {
        let accumulator = &self.shared.accumulator;
        let collector = self.shared.close_deadline.start_collecting();
        accumulator.close();
        self.stop_after(timeout, accumulator.flush_tracker.wait_for_batches_below(u64::MAX)).await;
        self.flush().await.map_err(|error| error.with_undelivered_records(collector.into_records()))
    }

    /// Waits for `work` until `timeout` has passed, and then stops the producer's task.
    pub(super) async fn stop_after<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        let wait = async { Ok(tokio::time::timeout(timeout, work).await.ok()) };
        let outcome = self.shared.cluster.runtime.run_in_context(wait).await.ok().flatten();
        if outcome.is_none() {
            self.shared.accumulator.close();
            self.shared.close_deadline.pass(timeout);
        }
        outcome
    }

    /// What this producer and its clones have sent so far, and how full their buffer is.
    pub fn stats(&self) -> ProducerStats {
        self.shared.stats_with_partitions()
    }
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            close_on_last_drop: self.close_on_last_drop.clone(),
            reported: Mutex::new(self.shared.accumulator.flush_tracker.last_reported()),
            bytes_since_yield: AtomicUsize::new(0),
        }
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("settings", &self.shared.settings).finish_non_exhaustive()
    }
}
