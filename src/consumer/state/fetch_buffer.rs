//! The batches of one partition that have been fetched and not yet delivered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{FetchId, MemoryLease, MemoryMeter};
use crate::decode::{DecodedRecords, FetchedBatches};

/// A reader that leaves fetched batches untouched for at least this long counts as slow.
pub(crate) const SLOW_READER_TIME: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct FetchBuffer {
    fetches: VecDeque<CompletedFetch>,
    bytes: usize,
    /// The first batches of the first fetch.
    decoded: Option<(DecodedRecords, Arc<MemoryLease>)>,
}

struct CompletedFetch {
    batches: FetchedBatches,
    /// The offset after its last batch, which tells it from the partition's other fetches.
    end_offset: i64,
    /// At first this covers the whole response, which all its partitions share.
    _lease: Arc<MemoryLease>,
    is_copy: bool,
    /// From then on its reader counts as slow.
    read_by: Instant,
}

/// Batches to copy out of their response. The copy is made without the state's lock.
pub(crate) struct BufferCopy {
    pub(super) partition: FetchId,
    end_offset: i64,
    batches: FetchedBatches,
    lease: Option<Arc<MemoryLease>>,
}

impl BufferCopy {
    pub(crate) fn run(&mut self, memory: &MemoryMeter) {
        self.batches = self.batches.copy();
        self.lease = Some(memory.lease(self.batches.len()));
    }
}

impl FetchBuffer {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.fetches.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn decoded_bytes(&self) -> usize {
        self.decoded().map_or(0, |decoded| decoded.decoded_bytes)
    }

    pub(super) fn clear(&mut self) {
        self.fetches.clear();
        self.bytes = 0;
        self.decoded = None;
    }

    pub(super) fn push(
        &mut self,
        batches: FetchedBatches,
        end_offset: i64,
        lease: Arc<MemoryLease>,
        read_by: Instant,
    ) {
        self.bytes += batches.len();
        self.fetches.push_back(CompletedFetch {
            batches,
            end_offset,
            _lease: lease,
            is_copy: false,
            read_by,
        });
    }

    pub(super) fn first_batches(&self) -> Option<&FetchedBatches> {
        Some(&self.fetches.front()?.batches)
    }

    pub(super) fn has_waited_long(&self, now: Instant) -> bool {
        self.fetches.front().is_some_and(|fetch| now >= fetch.read_by)
    }

    #[inline]
    pub(super) fn decoded(&self) -> Option<&DecodedRecords> {
        Some(&self.decoded.as_ref()?.0)
    }

    #[inline]
    pub(super) fn mark_delivered(&mut self, count: usize) {
        if let Some((decoded, _)) = &mut self.decoded {
            decoded.next += count;
        }
    }

    pub(super) fn set_decoded(&mut self, decoded: DecodedRecords, lease: Arc<MemoryLease>) {
        self.decoded = Some((decoded, lease));
    }

    /// Frees the decoded records. Their batches stay, and are decoded again when needed.
    pub(super) fn drop_decoded(&mut self) {
        self.decoded = None;
    }

    /// Drops the batches whose records have all been delivered, and all that lies beyond `end`. Returns
    /// whether that used up a fetch.
    pub(super) fn advance_past_decoded(&mut self, end: i64) -> bool {
        let (Some((decoded, _)), Some(fetch)) = (self.decoded.take(), self.fetches.front_mut()) else {
            return false;
        };
        let used = if decoded.end.offset >= end { fetch.batches.len() } else { decoded.fetched_bytes };
        fetch.batches.advance(used);
        self.bytes -= used;
        fetch.batches.is_empty() && self.fetches.pop_front().is_some()
    }

    /// The copies that would let this buffer stop keeping whole responses alive.
    pub(super) fn copies_needed(&self, partition: FetchId) -> impl Iterator<Item = BufferCopy> {
        self.fetches.iter().filter(|fetch| !fetch.is_copy).map(move |fetch| BufferCopy {
            partition,
            end_offset: fetch.end_offset,
            batches: fetch.batches.clone(),
            lease: None,
        })
    }

    /// Puts a copy in the place of its original, of which some may have been delivered meanwhile.
    pub(super) fn replace_with_copy(&mut self, copy: BufferCopy) {
        let BufferCopy { end_offset, mut batches, lease: Some(lease), .. } = copy else { return };
        let Some(index) = self.fetches.iter().position(|fetch| fetch.end_offset == end_offset) else {
            return;
        };
        let fetch = &mut self.fetches[index];
        batches.advance(batches.len() - fetch.batches.len());
        *fetch = CompletedFetch { batches, _lease: lease, is_copy: true, ..*fetch };
        if index == 0 {
            // Records that were not compressed still point into the response.
            self.decoded = None;
        }
    }
}
