//! Finds the records in a batch, without copying them.

use std::borrow::Cow;

use super::header::ATTRIBUTES_AT;
use super::{
    BatchError, BatchHeader, HEADER_BYTES, MAX_BATCH_BYTES, MAX_BATCH_RECORDS, decompression, legacy, varint,
};
use crate::{Header, Record};

/// The types of the control records that end a transaction.
pub(crate) const ABORT_MARKER: i16 = 0;
pub(crate) const COMMIT_MARKER: i16 = 1;
/// A marker is about 17 bytes. The limit is low because markers are decoded while a Fetch response is
/// scanned, and that must stay fast.
const MAX_MARKER_BYTES: usize = 1024;

/// Where a field lies in a buffer. Buffers are far below 4 GiB.
#[derive(Clone, Copy, Debug)]
pub(super) struct FieldRange {
    pub(super) start: u32,
    /// Negative if the field is absent.
    pub(super) length: i32,
}

impl FieldRange {
    #[inline]
    fn of(self, buffer: &[u8]) -> Option<&[u8]> {
        let length = usize::try_from(self.length).ok()?;
        buffer.get(self.start as usize..self.start as usize + length)
    }

    /// Reads a length and steps over that many bytes.
    #[inline(always)]
    fn read(bytes: &[u8], at: &mut usize) -> Option<Self> {
        let length = varint::get(bytes, at)?;
        let start = *at as u32;
        if length != -1 {
            *at += usize::try_from(length).ok().filter(|length| *length <= bytes.len() - *at)?;
        }
        Some(Self { start, length: length as i32 })
    }
}

/// One record that has been checked. Its key and value are ranges in the buffer that holds it, and its
/// headers follow the value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordEntry {
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
    pub(super) key: FieldRange,
    pub(super) value: FieldRange,
}

impl RecordEntry {
    #[inline]
    pub(crate) fn key<'a>(&self, buffer: &'a [u8]) -> Option<&'a [u8]> {
        self.key.of(buffer)
    }

    #[inline]
    pub(crate) fn value<'a>(&self, buffer: &'a [u8]) -> Option<&'a [u8]> {
        self.value.of(buffer)
    }

    pub(crate) fn headers<'a>(&self, buffer: &'a [u8]) -> Headers<'a> {
        let mut at = self.value.start as usize + self.value.length.max(0) as usize;
        let remaining = varint::get(buffer, &mut at).map_or(0, |count| count as usize);
        Headers { buffer, at, remaining }
    }

    /// Copies the bytes of these consecutive records, and returns the copy with entries that point into it.
    pub(crate) fn detach(entries: &[Self], buffer: &[u8]) -> (Vec<u8>, Vec<Self>) {
        let Some((first, last)) = entries.first().zip(entries.last()) else { return Default::default() };
        // The last record ends where its headers do.
        let mut headers = last.headers(buffer);
        while headers.next().is_some() {}
        let start = first.key.start;
        let moved = |range: FieldRange| FieldRange { start: range.start - start, ..range };
        let entries =
            entries.iter().map(|entry| Self { key: moved(entry.key), value: moved(entry.value), ..*entry });
        (buffer[start as usize..headers.at].to_vec(), entries.collect())
    }

    /// The record as a producer would send it.
    pub(crate) fn to_record<'a>(self, topic: &'a str, buffer: &'a [u8]) -> Record<'a> {
        Record::from_parts(topic, self.key(buffer), self.value(buffer), self.headers(buffer))
            .with_timestamp(self.timestamp)
    }
}

#[derive(Clone)]
pub(crate) struct Headers<'a> {
    buffer: &'a [u8],
    at: usize,
    remaining: usize,
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let name = FieldRange::read(self.buffer, &mut self.at)?.of(self.buffer)?;
        let value = FieldRange::read(self.buffer, &mut self.at)?.of(self.buffer);
        Some(Header { name, value })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Headers<'_> {}

/// A whole batch whose records have not been checked or decompressed.
#[derive(Clone, Copy)]
pub(crate) struct RawBatch<'a> {
    pub(crate) header: BatchHeader,
    pub(crate) bytes: &'a [u8],
}

impl<'a> RawBatch<'a> {
    /// The batch that `bytes` starts with, or `None` if it is not all there.
    pub(crate) fn first_of(bytes: &'a [u8]) -> Result<Option<Self>, BatchError> {
        Ok(BatchHeader::parse(bytes)?.map(|header| Self { header, bytes: &bytes[..header.size] }))
    }

    pub(crate) fn verify(&self) -> Result<(), BatchError> {
        let stored = self.header.crc;
        let computed = if self.header.is_legacy() {
            legacy::checksum(self.bytes)
        } else {
            crc_fast::crc32_iscsi(&self.bytes[ATTRIBUTES_AT..])
        };
        if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) }
    }

    /// For a batch that [needs unpacking](BatchHeader::needs_unpacking). Checks its records, appends their
    /// bytes to `out`, and appends their entries.
    pub(crate) fn unpack(&self, out: &mut Vec<u8>, entries: &mut Vec<RecordEntry>) -> Result<(), BatchError> {
        self.unpack_within(MAX_BATCH_BYTES, out, entries)
    }

    fn unpack_within(
        &self,
        limit: usize,
        out: &mut Vec<u8>,
        entries: &mut Vec<RecordEntry>,
    ) -> Result<(), BatchError> {
        if self.header.is_legacy() {
            return legacy::unpack(self, out, entries, limit);
        }
        let start = out.len();
        decompression::decompress(self.header.compression()?, &self.bytes[HEADER_BYTES..], out, limit)?;
        self.index(out, start, entries)
    }

    /// Checks the records of format 2, which fill `buffer` from `start` on, and appends their entries.
    pub(crate) fn index(
        &self,
        buffer: &[u8],
        start: usize,
        entries: &mut Vec<RecordEntry>,
    ) -> Result<(), BatchError> {
        const MIN_RECORD_BYTES: usize = 7;
        let count = self.header.record_count as usize;
        if count > (buffer.len() - start) / MIN_RECORD_BYTES {
            return Err(BatchError::Malformed("it claims more records than its bytes can hold"));
        }
        if count > MAX_BATCH_RECORDS {
            return Err(BatchError::TooManyRecords(count));
        }
        entries.reserve(count);
        let mut at = start;
        let mut lowest_offset = self.header.base_offset;
        let end_offset = self.header.next_offset();
        for _ in 0..count {
            let entry =
                self.read_entry(buffer, &mut at).ok_or(BatchError::Malformed("a record is cut short"))?;
            if !(lowest_offset..end_offset).contains(&entry.offset) {
                return Err(BatchError::Malformed("a record's offset is out of order"));
            }
            lowest_offset = entry.offset + 1;
            entries.push(entry);
        }
        if at == buffer.len() { Ok(()) } else { Err(BatchError::Malformed("bytes follow its last record")) }
    }

    /// Returns the buffer that holds the records, and their entries. It allocates, so it is not for hot
    /// paths.
    pub(crate) fn decode(&self) -> Result<(Cow<'a, [u8]>, Vec<RecordEntry>), BatchError> {
        self.decode_within(MAX_BATCH_BYTES)
    }

    /// The type of a control batch's record, such as [`ABORT_MARKER`].
    pub(crate) fn control_type(&self) -> Result<Option<i16>, BatchError> {
        let (buffer, entries) = self.decode_within(MAX_MARKER_BYTES)?;
        // The key is a version and a type, of 16 bits each.
        Ok(match entries.first().and_then(|entry| entry.key(&buffer)) {
            Some(&[_, _, high, low, ..]) => Some(i16::from_be_bytes([high, low])),
            _ => None,
        })
    }

    fn decode_within(&self, limit: usize) -> Result<(Cow<'a, [u8]>, Vec<RecordEntry>), BatchError> {
        let mut entries = Vec::new();
        if self.header.needs_unpacking() {
            let mut buffer = Vec::new();
            self.unpack_within(limit, &mut buffer, &mut entries)?;
            return Ok((Cow::Owned(buffer), entries));
        }
        let buffer = &self.bytes[HEADER_BYTES..];
        self.index(buffer, 0, &mut entries)?;
        Ok((Cow::Borrowed(buffer), entries))
    }

    /// [`decode`](Self::decode) for bytes that must start with a whole batch.
    pub(crate) fn decode_whole(bytes: &'a [u8]) -> Result<(Cow<'a, [u8]>, Vec<RecordEntry>), BatchError> {
        Self::first_of(bytes)?.ok_or(BatchError::Malformed("it is cut short"))?.decode()
    }

    #[inline]
    fn read_entry(&self, buffer: &[u8], next: &mut usize) -> Option<RecordEntry> {
        let length = usize::try_from(varint::get(buffer, next)?).ok()?;
        let record = buffer.get(..next.checked_add(length)?)?;
        // The fields have a cursor of their own, so that the CPU can start on the next record while it reads
        // them. It starts after the attributes byte, which Kafka does not use.
        let at = &mut (*next + 1);
        *next = record.len();
        let timestamp_delta = varint::get(record, at)?;
        let offset_delta = varint::get(record, at)?;
        let key = FieldRange::read(record, at)?;
        let value = FieldRange::read(record, at)?;
        for _ in 0..usize::try_from(varint::get(record, at)?).ok()? {
            FieldRange::read(record, at).filter(|name| name.length >= 0)?;
            FieldRange::read(record, at)?;
        }
        // With log append time, the broker sets the time in the header, and leaves the records as they are.
        let timestamp = if self.header.has_log_append_time() {
            self.header.max_timestamp
        } else {
            self.header.base_timestamp.wrapping_add(timestamp_delta)
        };
        let offset = self.header.base_offset.checked_add(offset_delta)?;
        (*at == record.len()).then_some(RecordEntry { offset, timestamp, key, value })
    }
}
