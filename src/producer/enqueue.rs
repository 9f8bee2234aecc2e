//! Checks a record and adds it to its partition's batch, waiting for metadata or memory if it must.

use std::sync::Arc;

use tokio::sync::TryAcquireError;
use tokio::time::{Instant, timeout_at};

use super::accumulator::{AppendError, KeptRoutes, PartitionBuffer, Reservation, SizedRecord};
use super::delivery::{Delivery, RecordHandle};
use super::handle::Producer;
use super::settings::Pacing;
use crate::batch::{HEADER_BYTES, record_size_bound};
use crate::error::Text;
use crate::{Error, ErrorKind, Record, RemedyKind, Result, setting};

/// The memory that a record takes beyond its own bytes, while it waits for its topic's metadata.
const DEFERRED_OVERHEAD_BYTES: usize = 512;

/// Why a record could not be queued without waiting.
pub(super) enum EnqueueError {
    /// We have no metadata for the topic.
    NoRoute,
    /// The record names a partition that our metadata lacks. Newer metadata may have it.
    UnknownPartition(Error),
    /// The buffer is full, and the partition needs this many bytes of it.
    NeedsMemory(Arc<PartitionBuffer>, u32),
    /// See [`AppendError::Backpressure`].
    Backpressure(Arc<PartitionBuffer>),
    /// Waiting would not help.
    Failed(Error),
}

impl EnqueueError {
    #[cold]
    pub(super) fn from_append(buffer: &Arc<PartitionBuffer>, error: AppendError) -> Self {
        match error {
            AppendError::NeedsMemory(bytes) => Self::NeedsMemory(buffer.clone(), bytes),
            AppendError::Backpressure => Self::Backpressure(buffer.clone()),
            AppendError::Removed => Self::NoRoute,
            AppendError::Closed => Self::Failed(Error::closed("producer")),
        }
    }
}

impl Producer {
    #[inline(always)]
    pub(super) fn check_record<'a>(&self, record: &'a Record<'a>) -> Result<SizedRecord<'a>> {
        self.check_record_at(
            record,
            record.timestamp().unwrap_or_else(|| self.shared.cluster.clock.now_millis()),
        )
    }

    #[inline(always)]
    pub(super) fn check_record_at<'a>(
        &self,
        record: &'a Record<'a>,
        timestamp: i64,
    ) -> Result<SizedRecord<'a>> {
        let size = record_size_bound(record);
        let fits = HEADER_BYTES + size <= self.shared.settings.max_record_bytes();
        if fits && timestamp >= Record::NO_TIMESTAMP && !self.shared.accumulator.flush_tracker.is_closed() {
            Ok(SizedRecord { record, size, timestamp })
        } else {
            Err(self.check_error(record, HEADER_BYTES + size, timestamp))
        }
    }

    /// Says which of the conditions in [`check_record`](Self::check_record) does not hold.
    #[cold]
    fn check_error(&self, record: &Record<'_>, size: usize, timestamp: i64) -> Error {
        let topic = record.topic();
        let limit = self.shared.settings.max_record_bytes();
        if size > limit {
            let fits_buffer = size <= self.shared.settings.buffer_bytes;
            let remedy = Text::with_names(|naming| {
                let mut limits = naming.of(setting::MAX_RECORD_BYTES).to_owned();
                if !fits_buffer {
                    limits = format!("{} and {limits}", naming.of(setting::PRODUCER_BUFFER));
                }
                format!("send less, or raise the producer's {limits}, and the topic's max.message.bytes")
            });
            let remedy_kind = if fits_buffer { RemedyKind::RaiseRecordLimit } else { RemedyKind::Other };
            let text = format!("a record of {size} bytes for topic {topic:?} is over the limit of {limit}");
            Error::new(ErrorKind::RecordTooLarge, text).with_remedy_of(remedy_kind, remedy)
        } else if timestamp < Record::NO_TIMESTAMP {
            Error::invalid(format!("a record for topic {topic:?} has timestamp {timestamp}"))
                .with_remedy("give milliseconds since 1970")
        } else {
            Error::closed("producer")
        }
    }

    #[inline(always)]
    pub(super) fn enqueue(
        &self,
        sized: SizedRecord<'_>,
        pacing: Pacing,
    ) -> Result<RecordHandle, EnqueueError> {
        let shared = &*self.shared;
        let mut routes = KeptRoutes::of(&shared.accumulator.routes);
        let Some(route) = routes.get(sized.record.topic()).filter(|route| !route.is_deleted()) else {
            return Err(EnqueueError::NoRoute);
        };
        let buffer = match route.choose_partition(sized, &*shared.partitioner) {
            Ok(buffer) => buffer,
            Err(error) if sized.record.partition().is_some() => {
                return Err(EnqueueError::UnknownPartition(error));
            }
            Err(error) => return Err(EnqueueError::Failed(error)),
        };
        buffer
            .append(&shared.accumulator, sized, pacing)
            .map_err(|error| EnqueueError::from_append(buffer, error))
    }

    /// The path of `try_send`, which never waits.
    pub(super) fn enqueue_or_defer(&self, record: &Record<'_>) -> Result<Delivery> {
        let sized = self.check_record(record)?;
        loop {
            match self.enqueue(sized, Pacing::Off) {
                Ok(handle) => return Ok(Delivery::batched(handle)),
                Err(EnqueueError::Failed(error)) => return Err(error),
                Err(EnqueueError::NeedsMemory(..) | EnqueueError::Backpressure(_)) => {
                    return Err(self.on_buffer_full());
                }
                Err(EnqueueError::UnknownPartition(error)) => {
                    self.shared.refresher.request();
                    return Err(error);
                }
                Err(EnqueueError::NoRoute) => {
                    if let Some(delivery) = self.defer(sized)? {
                        return Ok(delivery);
                    }
                }
            }
        }
    }

    /// Keeps a copy of the record until its topic has a route. Returns `None` if the topic has one by now.
    fn defer(&self, sized: SizedRecord<'_>) -> Result<Option<Delivery>> {
        let accumulator = &self.shared.accumulator;
        let bytes = (sized.size + DEFERRED_OVERHEAD_BYTES).min(self.shared.settings.buffer_bytes);
        match accumulator.memory.try_reserve(bytes as u32) {
            Ok(memory) => accumulator.defer(sized, memory),
            Err(TryAcquireError::Closed) => Err(Error::closed("producer")),
            Err(TryAcquireError::NoPermits) => Err(self.on_buffer_full()),
        }
    }

    /// The slow path of `send`. Once a record has a partition, it waits for that partition: a partitioner
    /// such as round robin would choose another if it were asked again.
    pub(super) async fn wait_and_enqueue(
        &self,
        sized: SizedRecord<'_>,
        mut error: EnqueueError,
    ) -> Result<RecordHandle> {
        let accumulator = &self.shared.accumulator;
        let deadline = self.shared.settings.max_block.map(|time| Instant::now() + time);
        let mut has_looked_up = false;
        loop {
            let result = match error {
                EnqueueError::NeedsMemory(buffer, bytes) => {
                    self.wait_for_memory(sized, &buffer, bytes, deadline).await
                }
                EnqueueError::Failed(error) => return Err(error),
                EnqueueError::UnknownPartition(error) if has_looked_up => return Err(error),
                EnqueueError::NoRoute | EnqueueError::UnknownPartition(_) => {
                    let topic = sized.record.topic();
                    let outcome = until(deadline, accumulator.look_up(topic)).await;
                    outcome.ok_or_else(|| no_metadata_within_max_block(topic))??;
                    has_looked_up = true;
                    self.enqueue(sized, Pacing::Off)
                }
                EnqueueError::Backpressure(buffer) => {
                    until(deadline, buffer.wait_out_backpressure()).await;
                    buffer
                        .append(accumulator, sized, Pacing::Off)
                        .map_err(|error| EnqueueError::from_append(&buffer, error))
                }
            };
            error = match result {
                Ok(handle) => return Ok(handle),
                Err(error) => error,
            };
        }
    }

    async fn wait_for_memory(
        &self,
        sized: SizedRecord<'_>,
        buffer: &Arc<PartitionBuffer>,
        bytes: u32,
        max_block_end: Option<Instant>,
    ) -> Result<RecordHandle, EnqueueError> {
        let accumulator = &self.shared.accumulator;
        accumulator.skip_linger();
        let deadline =
            max_block_end.unwrap_or_else(|| Instant::now() + self.shared.settings.delivery_timeout);
        let memory = match timeout_at(deadline, accumulator.memory.reserve(bytes)).await {
            Ok(Ok(memory)) => memory,
            Ok(Err(_)) => return Err(EnqueueError::Failed(Error::closed("producer"))),
            Err(_) => {
                let limit = if max_block_end.is_some() {
                    "the time that a send may block"
                } else {
                    "the delivery timeout"
                };
                let error = self.on_buffer_full().context(format_args!("no room came free within {limit}"));
                return Err(EnqueueError::Failed(error));
            }
        };
        let result = buffer.append_reserved(accumulator, sized, Reservation { memory, deferred: None });
        if accumulator.memory.free_bytes() == 0 {
            // Other sends may be waiting for the memory that this batch now holds.
            accumulator.skip_linger();
        }
        result.map_err(|error| EnqueueError::from_append(buffer, error))
    }

    /// Has all batches sent without lingering, so that their memory is freed. Returns the user's error.
    fn on_buffer_full(&self) -> Error {
        self.shared.accumulator.skip_linger();
        let bytes = self.shared.settings.buffer_bytes;
        let text = format!("the producer's buffer of {bytes} bytes is full");
        let remedy = Text::with_names(|naming| {
            format!("send more slowly, or raise {}", naming.of(setting::PRODUCER_BUFFER))
        });
        Error::new(ErrorKind::BufferFull, text).with_remedy(remedy)
    }
}

/// Returns `None` if there is a deadline and it passes first.
async fn until<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

fn no_metadata_within_max_block(topic: &str) -> Error {
    let remedy = Text::with_names(|naming| {
        format!(
            "check that the brokers are up and the topic exists, or raise {}",
            naming.of(setting::MAX_BLOCK)
        )
    });
    let text = format!("no metadata for topic {topic:?} came within the time that a send may block");
    Error::new(ErrorKind::Timeout, text).with_remedy(remedy)
}
