//! Writes records straight into a batch's buffer.

use std::mem::MaybeUninit;

use super::header::MAGIC;
use super::{BatchHeader, Compression, Compressor, HEADER_BYTES, Sequence, varint};
use crate::Record;

/// The most that a record's length, attributes, timestamp delta and offset delta can take.
const MAX_RECORD_PREFIX: usize = 5 + 1 + 10 + 5;
/// How much of a buffer is brought into the CPU's cache at a time.
const WARM_BYTES: usize = 8 << 10;
/// A smaller buffer is seldom filled, and is likely to be in the cache already.
const MIN_BUFFER_TO_WARM: usize = 32 << 10;

pub(crate) struct BatchBuilder {
    /// Room for the header, then the records.
    bytes: Vec<u8>,
    /// Up to here, the buffer has been brought into the cache.
    warm_end: usize,
    count: u32,
    base_timestamp: i64,
    max_timestamp: i64,
}

#[inline]
fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}

#[inline]
fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::put(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

/// The most bytes that `record` can take, at any position in a batch.
#[inline(always)]
pub(crate) fn record_size_bound(record: &Record<'_>) -> usize {
    let headers = record.headers();
    let header_count = varint::size(headers.len() as i64);
    let header_bytes: usize =
        headers.map(|header| field_size(Some(header.name)) + field_size(header.value)).sum();
    MAX_RECORD_PREFIX + field_size(record.key()) + field_size(record.value()) + header_count + header_bytes
}

impl BatchBuilder {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self::new(Vec::with_capacity(capacity))
    }

    pub(crate) fn new(mut bytes: Vec<u8>) -> Self {
        bytes.resize(HEADER_BYTES, 0);
        Self { bytes, warm_end: 0, count: 0, base_timestamp: 0, max_timestamp: i64::MIN }
    }

    /// The size so far, with the header.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// Moves the batch into `larger`, which must be empty, and returns the old buffer.
    pub(crate) fn move_to(&mut self, mut larger: Vec<u8>) -> Vec<u8> {
        larger.extend_from_slice(&self.bytes);
        self.warm_end = 0;
        std::mem::replace(&mut self.bytes, larger)
    }

    /// Appends a record. `size_bound` must be its [`record_size_bound`], which the caller has already
    /// computed.
    #[inline(always)]
    pub(crate) fn push(&mut self, record: &Record<'_>, size_bound: usize, timestamp: i64) {
        if self.bytes.len() + size_bound > self.warm_end {
            self.warm(size_bound);
        }
        if self.count == 0 {
            self.base_timestamp = timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);
        let timestamp_delta = timestamp.wrapping_sub(self.base_timestamp);
        let offset_delta = i64::from(self.count);
        let content = size_bound - MAX_RECORD_PREFIX;
        let length = 1 + varint::size(timestamp_delta) + varint::size(offset_delta) + content;

        let out = &mut self.bytes;
        varint::put(out, length as i64);
        out.push(0);
        varint::put(out, timestamp_delta);
        varint::put(out, offset_delta);
        put_field(out, record.key());
        put_field(out, record.value());
        varint::put(out, record.headers().len() as i64);
        for header in record.headers() {
            put_field(out, Some(header.name));
            put_field(out, header.value);
        }
        self.count += 1;
    }

    /// A reused buffer has left the cache, and the atomic operation after each record would wait for that record's
    /// cache lines. Writing zeros ahead loads many lines in one such wait.
    #[cold]
    fn warm(&mut self, record_size: usize) {
        if self.bytes.capacity() < MIN_BUFFER_TO_WARM {
            self.warm_end = self.bytes.capacity();
        } else if record_size <= WARM_BYTES / 2 {
            let (length, spare) = (self.bytes.len(), self.bytes.spare_capacity_mut());
            let end = spare.len().min(WARM_BYTES);
            spare[self.warm_end.saturating_sub(length).min(end)..end].fill(MaybeUninit::new(0));
            self.warm_end = length + end;
        }
    }

    /// Compresses the records and writes the header. The batch still needs
    /// [`set_sequence_and_crc`](super::set_sequence_and_crc).
    pub(crate) fn finish(self, compressor: &mut Compressor) -> Vec<u8> {
        let mut bytes = self.bytes;
        let mut compression = Compression::None;
        if let Some(compressed) = compressor.compress(&bytes[HEADER_BYTES..]) {
            bytes.truncate(HEADER_BYTES);
            bytes.extend_from_slice(compressed);
            compression = compressor.compression();
        }
        let header = BatchHeader {
            base_offset: 0,
            size: bytes.len(),
            leader_epoch: -1,
            magic: MAGIC,
            crc: 0,
            attributes: compression.id(),
            last_offset_delta: self.count as i32 - 1,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            sequence: Sequence::NONE,
            record_count: self.count as i32,
        };
        header.write(&mut bytes);
        bytes
    }
}
