//! The records that wait for a reader. They are decoded a little at a time, as the reader gets to them.
//!
//! Their acquisitions decide whether they may still be delivered, so the queue need not hear of a lost lock at once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::batch::{BatchError, RecordEntry};
use crate::buffer_pool::RecordBufferPool;
use crate::consumer::share::acquisition::{AckType, Acquisition};
use crate::consumer::state::{MemoryLease, MemoryMeter};
use crate::decode::{DecodedRecords, FetchedBatches, Position, UnreadableBatch};
use crate::message::Records;
use crate::{Error, ErrorKind, TopicPartition};

/// The batches that one response has for one partition.
pub(crate) struct Fetched {
    pub(crate) batches: FetchedBatches,
    /// In the order of their offsets. Never empty. Either all of them are last deliveries, or none is.
    pub(crate) acquisitions: Vec<Arc<Acquisition>>,
    /// The acquired offsets that are not decoded yet.
    pub(crate) offsets: Range<i64>,
    pub(crate) response: Arc<MemoryLease>,
    /// Whether most of the records in the batches are not ours. Ours are then copied, so that a slow handler does
    /// not keep the rest in memory.
    pub(crate) is_sparse: bool,
}

/// The memory that decoded records hold: their own, and the response's unless they were copied out of it.
pub(crate) type Leases = Arc<(Arc<MemoryLease>, Option<Arc<MemoryLease>>)>;

/// Decoded records of one acquisition.
pub(crate) struct Decoded {
    acquisition: Arc<Acquisition>,
    records: Arc<Records>,
    next: usize,
    leases: Leases,
}

/// Messages that have been delivered.
pub(crate) struct Taken {
    pub(crate) acquisition: Arc<Acquisition>,
    pub(crate) records: Arc<Records>,
    pub(crate) range: Range<usize>,
    /// Set under `run`.
    pub(crate) leases: Option<Leases>,
}

#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) fetched: VecDeque<Fetched>,
    pub(crate) decoded: VecDeque<Decoded>,
}

impl Queue {
    #[inline]
    pub(crate) fn take(&mut self, limit: usize, keeps_leases: bool) -> Option<Taken> {
        loop {
            let Decoded { acquisition, records, next, leases } = self.decoded.front_mut()?;
            let found = acquisition.deliver(&records.entries[*next..], limit);
            let range = *next + found.start..*next + found.end;
            *next = range.end;
            let taken = (!range.is_empty()).then(|| Taken {
                acquisition: acquisition.clone(),
                records: records.clone(),
                range,
                leases: keeps_leases.then(|| leases.clone()),
            });
            if *next == records.entries.len() {
                self.decoded.pop_front();
            }
            if taken.is_some() {
                return taken;
            }
        }
    }

    pub(crate) fn retain_last_deliveries(&mut self) {
        self.decoded.retain(|decoded| decoded.acquisition.is_last_delivery);
        self.fetched.retain(|fetched| fetched.acquisitions[0].is_last_delivery);
    }

    /// Frees the memory of records that will not be delivered.
    pub(crate) fn remove_undeliverable(&mut self) {
        self.decoded.retain(|decoded| decoded.acquisition.queued() > 0);
        self.fetched
            .retain(|fetched| fetched.acquisitions.iter().any(|acquisition| acquisition.queued() > 0));
    }
}

impl Fetched {
    pub(crate) fn is_done(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Decodes the first batches. Offsets without a message, such as markers and what compaction has removed, are
    /// acknowledged as gaps. Those of a batch that cannot be read are released.
    pub(crate) fn decode(
        &mut self,
        pool: &Arc<RecordBufferPool>,
        memory: &MemoryMeter,
    ) -> Result<Vec<Decoded>, Error> {
        let partition = self.acquisitions[0].origin.partition.clone();
        let outcome =
            match self.batches.decode(&partition, Position::at(self.offsets.start), self.offsets.end, pool) {
                Ok(decoded) => {
                    self.batches.advance(decoded.fetched_bytes);
                    Ok(self.divide(decoded, memory))
                }
                Err(UnreadableBatch { offset, next_offset, cause }) => {
                    self.batches.skip_first();
                    self.release_until(next_offset.unwrap_or(self.offsets.end));
                    Err(unreadable(&partition, offset, &cause))
                }
            };
        // A gap would drop these records for good, and nothing proves that they do not exist.
        if self.batches.is_empty() {
            self.release_until(self.offsets.end);
        }
        outcome
    }

    fn release_until(&mut self, end: i64) {
        let end = end.clamp(self.offsets.start, self.offsets.end);
        for acquisition in &self.acquisitions {
            acquisition.acknowledge_queued(self.offsets.start..end, AckType::Release);
        }
        self.offsets.start = end;
    }

    /// Gives each acquisition its own records.
    fn divide(&mut self, decoded: DecodedRecords, memory: &MemoryMeter) -> Vec<Decoded> {
        let covered = self.offsets.start..decoded.end.offset;
        self.offsets.start = covered.end;
        let all = &decoded.records;
        let mut shared_leases = None;
        let mut parts = Vec::new();
        for acquisition in &self.acquisitions {
            let own = acquisition.offsets.start.max(covered.start)..acquisition.offsets.end.min(covered.end);
            if own.is_empty() {
                continue;
            }
            let index_of = |offset| all.entries.partition_point(|entry| entry.offset < offset);
            let range = index_of(own.start)..index_of(own.end);
            acknowledge_gaps(acquisition, own, &all.entries[range.clone()]);
            if range.is_empty() {
                continue;
            }
            let (mut records, leases) = if self.is_sparse {
                let copy = all.copy(range);
                let lease = memory.lease_for_reader(copy.size());
                (copy, Arc::new((lease, None)))
            } else {
                let (partition, buffer) = (all.partition.clone(), all.buffer.clone());
                let leases = shared_leases.get_or_insert_with(|| {
                    Arc::new((memory.lease_for_reader(decoded.decoded_bytes), Some(self.response.clone())))
                });
                (
                    Records { partition, buffer, entries: all.entries[range].to_vec(), stamp: all.stamp },
                    leases.clone(),
                )
            };
            records.stamp.delivery_count = acquisition.delivery_count;
            records.stamp.is_last_delivery = acquisition.is_last_delivery;
            parts.push(Decoded {
                acquisition: acquisition.clone(),
                records: Arc::new(records),
                next: 0,
                leases,
            });
        }
        parts
    }
}

fn acknowledge_gaps(acquisition: &Acquisition, offsets: Range<i64>, entries: &[RecordEntry]) {
    if entries.len() as i64 == offsets.end - offsets.start {
        return;
    }
    let mut next = offsets.start;
    for offset in entries.iter().map(|entry| entry.offset).chain([offsets.end]) {
        if offset > next {
            acquisition.acknowledge_queued(next..offset, AckType::Gap);
        }
        next = offset + 1;
    }
    acquisition.signals.wake_fetcher.notify_one();
}

pub(crate) fn unreadable(partition: &TopicPartition, offset: i64, cause: &BatchError) -> Error {
    let text = format!("cannot read the batch at offset {offset} of {partition}: {cause}");
    let error = match cause {
        // To go on would use up the deliveries of every such batch, which other members may well be able to read.
        BatchError::Format(_) | BatchError::ZstdDisabled => Error::new(ErrorKind::Unsupported, text).fatal(),
        _ => Error::new(ErrorKind::Corrupt, text),
    };
    error.with_note("its records are released").at(partition, offset)
}
