//! The producer as its user sees it.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::TryAcquireError;
use tokio::time::timeout;

use super::Delivery;
use super::delivery::Place;
use super::intake::{Intake, Measured, Pacing, Prepaid, Refusal};
use super::ledger::Mark;
use super::shared::Shared;
use crate::batch::{HEADER_BYTES, record_size_bound};
use crate::stats::ProducerStats;
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Record, Result};

/// A loop of sends lets other tasks run after this much work, counted in bytes.
const WORK_BETWEEN_YIELDS: usize = 256 << 10;
const WORK_PER_RECORD: usize = 128;
/// What a record costs beyond its bytes while it waits for its topic's metadata.
const PARKED_OVERHEAD: usize = 512;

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
    shared: Arc<Shared>,
    last_handle: Arc<CloseOnDrop>,
    reported: Mutex<Mark>,
    work: AtomicUsize,
}

struct CloseOnDrop(Arc<Shared>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Why a record could not be queued on the spot.
enum Obstacle {
    /// The topic has no route, or its route lacks the partition that the record names.
    Route(Option<Error>),
    Memory(Arc<Intake>, u32),
    Ahead(Arc<Intake>),
    Failed(Error),
}

impl Obstacle {
    #[cold]
    fn at(intake: &Arc<Intake>, refusal: Refusal) -> Self {
        match refusal {
            Refusal::NeedsMemory(bytes) => Self::Memory(intake.clone(), bytes),
            Refusal::Ahead => Self::Ahead(intake.clone()),
            Refusal::Retired => Self::Route(None),
            Refusal::Closed => Self::Failed(Error::closed("producer")),
        }
    }
}

impl Producer {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let last_handle = Arc::new(CloseOnDrop(shared.clone()));
        let reported = Mutex::new(shared.ledger.last_reported());
        Self { shared, last_handle, reported, work: AtomicUsize::new(0) }
    }

    /// Queues a record, or a reference to one. Waits if the buffer is full, or the topic is new to
    /// this producer. With the default [`buffer_bytes`](crate::ProducerBuilder::buffer_bytes) it also
    /// waits, for 100 ms at most, while a full batch of its partition is next in line.
    ///
    /// Records for one partition are stored in the order in which they were queued. Sends that run
    /// side by side, as in `join_all`, can be queued in any order. After an error, or if this future
    /// is cancelled, nothing was queued.
    #[expect(clippy::manual_async_fn, reason = "an async fn would copy the record once more")]
    pub fn send<'a>(&self, record: impl Borrow<Record<'a>>) -> impl Future<Output = Result<Delivery>> {
        async move {
            // Before the record is queued, since a yield is a chance to be cancelled.
            if self.work.load(Ordering::Relaxed) >= WORK_BETWEEN_YIELDS {
                self.work.store(0, Ordering::Relaxed);
                tokio::task::yield_now().await;
            }
            let measured = self.measure(record.borrow())?;
            // An update lost to another thread does no harm, and this costs less than an atomic add.
            let work = self.work.load(Ordering::Relaxed) + measured.size + WORK_PER_RECORD;
            self.work.store(work, Ordering::Relaxed);
            // Not one match, or the place would be stored in the future and read back.
            let obstacle = match self.queue(measured, self.shared.settings.pacing) {
                Ok(place) => return Ok(Delivery::batched(place)),
                Err(obstacle) => obstacle,
            };
            let wait = self.shared.cluster.runtime.lend_to(self.wait_and_queue(measured, obstacle));
            Box::pin(wait).await.map(Delivery::batched)
        }
    }

    /// Queues a record, or a reference to one, without waiting. With no room, it fails with
    /// [`ErrorKind::BufferFull`].
    ///
    /// If the topic is new to this producer, the record is kept until its metadata is known. An
    /// unknown topic or partition is then reported like any failed delivery.
    pub fn try_send<'a>(&self, record: impl Borrow<Record<'a>>) -> Result<Delivery> {
        self.queue_or_park(record.borrow())
    }

    fn queue_or_park(&self, record: &Record<'_>) -> Result<Delivery> {
        let shared = &self.shared;
        let measured = self.measure(record)?;
        loop {
            match self.queue(measured, Pacing::Off) {
                Ok(place) => return Ok(Delivery::batched(place)),
                Err(Obstacle::Failed(error)) => return Err(error),
                Err(Obstacle::Memory(..) | Obstacle::Ahead(_)) => return Err(self.buffer_full()),
                Err(Obstacle::Route(Some(error))) => {
                    shared.lookups.refresher.request();
                    return Err(error);
                }
                Err(Obstacle::Route(None)) => {
                    let cost = (measured.size + PARKED_OVERHEAD).min(shared.settings.buffer_bytes);
                    let memory = shared.memory.clone().try_acquire_many_owned(cost as u32).map_err(
                        |error| match error {
                            TryAcquireError::Closed => Error::closed("producer"),
                            TryAcquireError::NoPermits => self.buffer_full(),
                        },
                    )?;
                    if let Some(delivery) = shared.lookups.park(shared, measured, memory)? {
                        return Ok(delivery);
                    }
                }
            }
        }
    }

    /// Sends all that any clone has queued so far, and waits until each record is stored or has failed.
    ///
    /// Fails with [`ErrorKind::Undelivered`] if any record has failed since this handle last
    /// reported, whether or not its [`Delivery`] was awaited. Each clone reports for itself, and a new
    /// one starts with the failures that none has reported. Cancelling loses no report.
    pub async fn flush(&self) -> Result<()> {
        let ledger = &self.shared.ledger;
        ledger.settled_below(self.shared.rush()).await;
        ledger.report(&mut self.reported.lock())
    }

    /// Stops every clone from taking records, and then does a [`flush`](Self::flush).
    ///
    /// If this is cancelled, the queued records are still sent.
    pub async fn close(&self) -> Result<()> {
        self.shared.close();
        self.flush().await
    }

    /// What this producer and its clones have sent so far, and how full their buffer is.
    pub fn stats(&self) -> ProducerStats {
        self.shared.stats()
    }

    #[inline(always)]
    fn measure<'a>(&self, record: &'a Record<'a>) -> Result<Measured<'a>> {
        let size = record_size_bound(record);
        let timestamp = record.timestamp().unwrap_or_else(|| self.shared.cluster.clock.now_millis());
        let fits = HEADER_BYTES + size <= self.shared.settings.max_record_bytes();
        if fits && timestamp >= 0 && !self.shared.ledger.is_closed() {
            Ok(Measured { record, size, timestamp })
        } else {
            Err(self.refuse(record, HEADER_BYTES + size, timestamp))
        }
    }

    #[cold]
    fn refuse(&self, record: &Record<'_>, size: usize, timestamp: i64) -> Error {
        let (topic, limit) = (record.topic(), self.shared.settings.max_record_bytes());
        if size > limit {
            let buffer = if size > self.shared.settings.buffer_bytes { "buffer_bytes and " } else { "" };
            let text = format!(
                "a record of {size} bytes for topic {topic:?} is over the limit of {limit}; send less, or raise \
                 the producer's {buffer}max_record_bytes, and the topic's max.message.bytes"
            );
            Error::new(ErrorKind::RecordTooLarge, text)
        } else if timestamp < 0 {
            Error::invalid(format!(
                "a record for topic {topic:?} has timestamp {timestamp}; give milliseconds since 1970"
            ))
        } else {
            Error::closed("producer")
        }
    }

    #[inline(always)]
    fn queue(&self, measured: Measured<'_>, pacing: Pacing) -> Result<Place, Obstacle> {
        let shared = &*self.shared;
        let routes = shared.routes.load();
        let route = routes
            .get(measured.record.topic())
            .filter(|route| !route.is_gone())
            .ok_or(Obstacle::Route(None))?;
        let intake = route.place(measured, &*shared.partitioner).map_err(|error| {
            match measured.record.partition() {
                Some(_) => Obstacle::Route(Some(error)),
                None => Obstacle::Failed(error),
            }
        })?;
        intake.append(shared, measured, pacing).map_err(|refusal| Obstacle::at(intake, refusal))
    }

    async fn wait_and_queue(&self, measured: Measured<'_>, mut obstacle: Obstacle) -> Result<Place> {
        let shared = &*self.shared;
        let mut looked_up = false;
        loop {
            let retried = match obstacle {
                Obstacle::Memory(intake, bytes) => self.wait_for_memory(measured, &intake, bytes).await,
                Obstacle::Failed(error) => return Err(error),
                Obstacle::Route(Some(error)) if looked_up => return Err(error),
                Obstacle::Route(_) => {
                    shared.lookups.look_up(shared, measured.record.topic()).await?;
                    looked_up = true;
                    self.queue(measured, Pacing::Off)
                }
                Obstacle::Ahead(intake) => {
                    intake.keep_pace().await;
                    intake
                        .append(shared, measured, Pacing::Off)
                        .map_err(|refusal| Obstacle::at(&intake, refusal))
                }
            };
            obstacle = match retried {
                Ok(place) => return Ok(place),
                Err(obstacle) => obstacle,
            };
        }
    }

    async fn wait_for_memory(
        &self,
        measured: Measured<'_>,
        intake: &Arc<Intake>,
        bytes: u32,
    ) -> Result<Place, Obstacle> {
        let shared = &*self.shared;
        shared.rush();
        let memory =
            match timeout(shared.settings.delivery_timeout, shared.memory.clone().acquire_many_owned(bytes))
                .await
            {
                Ok(memory) => memory.map_err(|_| Obstacle::Failed(Error::closed("producer")))?,
                Err(_) => {
                    let error = self.buffer_full().context("no room came free within the delivery timeout");
                    return Err(Obstacle::Failed(error));
                }
            };
        let place = intake.append_prepaid(shared, measured, Prepaid { memory, accepted: None });
        if shared.memory.available_permits() == 0 {
            // Others are waiting for the memory that this batch now holds.
            shared.rush();
        }
        place.map_err(|refusal| Obstacle::at(intake, refusal))
    }

    fn buffer_full(&self) -> Error {
        self.shared.rush();
        let bytes = self.shared.settings.buffer_bytes;
        let text = format!(
            "the producer's buffer of {bytes} bytes is full; send more slowly, or raise buffer_bytes"
        );
        Error::new(ErrorKind::BufferFull, text)
    }
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            last_handle: self.last_handle.clone(),
            reported: Mutex::new(self.shared.ledger.last_reported()),
            work: AtomicUsize::new(0),
        }
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("settings", &self.shared.settings).finish_non_exhaustive()
    }
}
