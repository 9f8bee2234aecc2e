//! Fetched bytes, and the messages in them. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use tokio::time::Instant;

use super::Position;
use crate::TopicPartition;
use crate::batch::{ABORT_MARKER, BatchError, HEADER_BYTES, RawBatch};
use crate::message::Records;
use crate::buffer_pool::RecordBufferPool;
use crate::wire::messages::AbortedTransaction;

/// About this much is decoded at a time, so that it is still in the cache when the user reads it.
const RUN_BYTES: usize = 128 << 10;

/// Counts the memory that a consumer holds.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<AtomicUsize>);

/// A buffer's share of the [`Meter`], until the last user of that buffer lets go.
pub(crate) struct Lease {
    meter: Meter,
    bytes: usize,
}

impl Meter {
    pub(crate) fn lease(&self, bytes: usize) -> Arc<Lease> {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Arc::new(Lease { meter: self.clone(), bytes })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Lease {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.meter.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// Whole batches of one partition, from one response.
#[derive(Clone)]
pub(crate) struct Chunk {
    pub(super) bytes: Bytes,
    /// The base offsets of the batches that belong to aborted transactions.
    aborted: Option<Arc<BTreeSet<i64>>>,
    lease: Arc<Lease>,
    pub(super) is_detached: bool,
    pub(super) arrived: Option<Instant>,
}

/// What the headers of a response's batches say.
pub(crate) struct Scan {
    /// The whole batches, and where they end. `None` if none reaches the offset that was asked for.
    pub(crate) found: Option<(Chunk, Position)>,
    pub(crate) largest_batch: usize,
    /// Why the scan stopped early.
    pub(crate) fault: Option<BatchError>,
}

/// The next messages of a chunk, checked and decompressed.
pub(crate) struct Run {
    pub(super) records: Arc<Records>,
    /// How many have been handed over.
    pub(super) taken: usize,
    pub(super) epoch: i32,
    /// Past the messages, and past any markers and gaps that follow them.
    pub(super) end: Position,
    pub(super) chunk_bytes: usize,
    pub(super) decoded_bytes: usize,
    _lease: Arc<Lease>,
}

impl Run {
    /// The memory that it needs, fetched or decoded.
    pub(crate) fn size(&self) -> usize {
        self.chunk_bytes + self.decoded_bytes
    }

    #[inline]
    pub(super) fn left(&self) -> usize {
        self.records.entries.len() - self.taken
    }

    /// About how many of its messages fit in `bytes`, and at least one.
    #[inline]
    pub(super) fn count_within(&self, bytes: usize) -> usize {
        if bytes >= self.size() {
            return usize::MAX;
        }
        (bytes / self.size().div_ceil(self.records.entries.len().max(1))).max(1)
    }

    /// The position once `count` more messages are taken.
    #[inline]
    pub(super) fn position_after(&self, count: usize) -> Position {
        if count == self.left() {
            return self.end;
        }
        Position { offset: self.records.entries[self.taken + count - 1].offset + 1, epoch: self.epoch }
    }
}

impl Chunk {
    /// Looks at headers only. A response may end in part of a batch, which is dropped.
    pub(crate) fn scan(
        bytes: Bytes,
        from: i64,
        mut transactions: Vec<AbortedTransaction>,
        lease: Arc<Lease>,
    ) -> Scan {
        transactions.sort_by_key(|transaction| transaction.first_offset);
        let mut transactions = transactions.into_iter().peekable();
        let (mut aborting_producers, mut aborted) = (BTreeSet::new(), BTreeSet::new());
        let (mut length, mut end, mut largest_batch) = (0, None, 0);
        let fault = loop {
            let batch = match RawBatch::first_of(&bytes[length..]) {
                Ok(Some(batch)) => batch,
                stop => break stop.err(),
            };
            let header = batch.header;
            if end.is_some_and(|end: Position| header.base_offset < end.offset) {
                break Some(BatchError::Malformed("its offsets overlap those of the batch before it"));
            }
            while let Some(transaction) =
                transactions.next_if(|next| next.first_offset < header.next_offset())
            {
                aborting_producers.insert(transaction.producer_id);
            }
            if header.is_transactional() && aborting_producers.contains(&header.sequence.producer_id) {
                aborted.insert(header.base_offset);
                match header.is_control().then(|| batch.control_type()) {
                    Some(Ok(Some(ABORT_MARKER))) => {
                        aborting_producers.remove(&header.sequence.producer_id);
                    }
                    // Passing over it would hide the producer's later transactions. `decode` finds a bad checksum.
                    Some(Err(cause)) if batch.verify().is_ok() => break Some(cause),
                    _ => {}
                }
            }
            length += header.size;
            largest_batch = largest_batch.max(header.size);
            end = Some(Position { offset: header.next_offset(), epoch: header.leader_epoch });
        };
        let aborted = (!aborted.is_empty()).then(|| Arc::new(aborted));
        let chunk = Self { bytes: bytes.slice(..length), aborted, lease, is_detached: false, arrived: None };
        Scan { found: end.filter(|end| end.offset > from).map(|end| (chunk, end)), largest_batch, fault }
    }

    /// Stops sharing the response's buffer, so that waiting here does not keep all of it alive.
    pub(super) fn detach(&mut self) {
        if !std::mem::replace(&mut self.is_detached, true) {
            self.bytes = Bytes::copy_from_slice(&self.bytes);
            self.lease = self.lease.meter.lease(self.bytes.len());
        }
    }

    /// Decodes the first batches, and keeps the messages from `from` up to `until`. A bad batch ends
    /// the run before it, and is an error once it comes first.
    pub(crate) fn decode(
        &self,
        partition: &TopicPartition,
        from: Position,
        until: i64,
        spares: &Arc<RecordBufferPool>,
    ) -> Result<Run, Unreadable> {
        let (mut entries, mut unpacked) = (Vec::new(), Vec::new());
        let (mut at, mut end) = (0, from);
        // The messages of a run share one buffer and one leader epoch.
        let mut shared_traits = None;
        while end.offset < until
            && let Ok(Some(batch)) = RawBatch::first_of(&self.bytes[at..])
        {
            let header = batch.header;
            let is_aborted =
                self.aborted.as_ref().is_some_and(|aborted| aborted.contains(&header.base_offset));
            let is_wanted = !header.is_control() && !is_aborted && header.next_offset() > from.offset;
            let has_messages = is_wanted && header.record_count > 0;
            let traits = (header.is_compressed(), header.leader_epoch);
            if has_messages
                && (*shared_traits.get_or_insert(traits) != traits
                    || !entries.is_empty() && at.max(unpacked.len()) >= RUN_BYTES)
            {
                break;
            }
            let (good_entries, good_bytes) = (entries.len(), unpacked.len());
            let read = batch.verify().and_then(|()| match (has_messages, header.is_compressed()) {
                (false, _) => Ok(()),
                (true, false) => {
                    batch.index(&self.bytes[..at + header.size], at + HEADER_BYTES, &mut entries)
                }
                (true, true) => {
                    if unpacked.capacity() == 0 {
                        unpacked = spares.take_any();
                    }
                    batch
                        .decompress_into(&mut unpacked)
                        .and_then(|()| batch.index(&unpacked, good_bytes, &mut entries))
                }
            });
            match read {
                Err(cause) if at == 0 => {
                    // Where the batch says that it ends is under its checksum, and may be the damaged part.
                    let own_end = batch.verify().is_ok().then(|| header.next_offset());
                    let following = RawBatch::first_of(&self.bytes[header.size..]).ok().flatten();
                    let next_offset = following.map(|next| next.header.base_offset).or(own_end);
                    return Err(Unreadable { offset: header.base_offset, next_offset, cause });
                }
                Err(_) => {
                    entries.truncate(good_entries);
                    entries.shrink_to_fit();
                    unpacked.truncate(good_bytes);
                    break;
                }
                Ok(()) => at += header.size,
            }
            if header.next_offset() > end.offset {
                // If the end lies in a gap before this batch, the epoch is still the earlier one.
                let epoch = if header.base_offset < until { header.leader_epoch } else { end.epoch };
                end = Position { offset: header.next_offset().min(until), epoch };
            }
        }
        // The first batch can begin before the offset that was asked for.
        entries.truncate(entries.partition_point(|entry| entry.offset < until));
        let taken = entries.partition_point(|entry| entry.offset < from.offset);
        let (is_compressed, epoch) = shared_traits.unwrap_or_default();
        let unpacked = spares.trim(unpacked);
        let decoded_bytes = unpacked.capacity() + size_of_val(&*entries);
        let buffer = if is_compressed { spares.lend(unpacked) } else { self.bytes.clone() };
        let records = Arc::new(Records { partition: partition.clone(), buffer, entries });
        Ok(Run {
            records,
            taken,
            epoch,
            end,
            chunk_bytes: at,
            decoded_bytes,
            _lease: self.lease.meter.lease(decoded_bytes),
        })
    }
}

/// A batch that cannot be read.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub(crate) offset: i64,
    pub(crate) next_offset: Option<i64>,
    pub(crate) cause: BatchError,
}

#[cfg(test)]
#[path = "chunk_tests.rs"]
mod tests;
