//! Finds the records in a batch, without copying them.

use std::borrow::Cow;

use super::header::ATTRIBUTES_AT;
use super::{BatchError, BatchHeader, HEADER_BYTES, MAX_BATCH_BYTES, MAX_BATCH_RECORDS, compression, varint};
use crate::{Header, Record};

/// The types of the control records that end a transaction.
pub(crate) const ABORT_MARKER: i16 = 0;
pub(crate) const COMMIT_MARKER: i16 = 1;
/// A marker is about 17 bytes. Markers are read while a response is scanned, which must stay quick.
const MAX_MARKER_BYTES: usize = 1024;

/// Where a field lies in a buffer. Buffers are far below 4 GiB.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    /// Negative if the field is absent.
    length: i32,
}

impl Span {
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

/// One record that has been checked, as places in the buffer that holds it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
    key: Span,
    value: Span,
}

impl Entry {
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
        let left = varint::get(buffer, &mut at).map_or(0, |count| count as usize);
        Headers { buffer, at, left }
    }

    /// A copy of the bytes of these neighbouring records alone, and their entries in that copy.
    pub(crate) fn detach(entries: &[Self], buffer: &[u8]) -> (Vec<u8>, Vec<Self>) {
        let Some((first, last)) = entries.first().zip(entries.last()) else { return Default::default() };
        let mut headers = last.headers(buffer);
        headers.by_ref().for_each(drop);
        let start = first.key.start;
        let moved = |span: Span| Span { start: span.start - start, ..span };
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
    left: usize,
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        self.left = self.left.checked_sub(1)?;
        let name = Span::read(self.buffer, &mut self.at)?.of(self.buffer)?;
        let value = Span::read(self.buffer, &mut self.at)?.of(self.buffer);
        Some(Header { name, value })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Headers<'_> {}

/// A whole batch whose records have not been looked at.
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
        let (stored, computed) = (self.header.crc, crc32c::crc32c(&self.bytes[ATTRIBUTES_AT..]));
        if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) }
    }

    /// Appends the records' bytes, decompressed, to `out`.
    pub(crate) fn decompress_into(&self, out: &mut Vec<u8>) -> Result<(), BatchError> {
        compression::decompress(self.header.compression()?, &self.bytes[HEADER_BYTES..], out, MAX_BATCH_BYTES)
    }

    /// Checks the records, which fill `buffer` from `start` on, and appends their entries.
    pub(crate) fn index(
        &self,
        buffer: &[u8],
        start: usize,
        entries: &mut Vec<Entry>,
    ) -> Result<(), BatchError> {
        const SMALLEST_RECORD: usize = 7;
        let count = self.header.record_count as usize;
        if count > (buffer.len() - start) / SMALLEST_RECORD {
            return Err(BatchError::Malformed("it claims more records than its bytes can hold"));
        }
        if count > MAX_BATCH_RECORDS {
            return Err(BatchError::TooManyRecords(count));
        }
        entries.reserve(count);
        let (mut at, mut lowest_offset, end_offset) =
            (start, self.header.base_offset, self.header.next_offset());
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

    /// The buffer that holds the records, and their entries. For paths where speed does not matter.
    pub(crate) fn decode(&self) -> Result<(Cow<'a, [u8]>, Vec<Entry>), BatchError> {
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

    fn decode_within(&self, limit: usize) -> Result<(Cow<'a, [u8]>, Vec<Entry>), BatchError> {
        let mut buffer = Cow::Borrowed(&self.bytes[HEADER_BYTES..]);
        if self.header.is_compressed() {
            let mut unpacked = Vec::new();
            compression::decompress(self.header.compression()?, &buffer, &mut unpacked, limit)?;
            buffer = Cow::Owned(unpacked);
        }
        let mut entries = Vec::new();
        self.index(&buffer, 0, &mut entries)?;
        Ok((buffer, entries))
    }

    /// [`decode`](Self::decode) for bytes that must start with a whole batch.
    pub(crate) fn decode_whole(bytes: &'a [u8]) -> Result<(Cow<'a, [u8]>, Vec<Entry>), BatchError> {
        Self::first_of(bytes)?.ok_or(BatchError::Malformed("it is cut short"))?.decode()
    }

    #[inline]
    fn read_entry(&self, buffer: &[u8], next: &mut usize) -> Option<Entry> {
        let length = usize::try_from(varint::get(buffer, next)?).ok()?;
        let record = buffer.get(..next.checked_add(length)?)?;
        // The fields get a cursor of their own, so the processor can start on the next record meanwhile.
        let at = &mut (*next + 1); // past the attributes, of which none is defined
        *next = record.len();
        let timestamp_delta = varint::get(record, at)?;
        let offset_delta = varint::get(record, at)?;
        let key = Span::read(record, at)?;
        let value = Span::read(record, at)?;
        for _ in 0..usize::try_from(varint::get(record, at)?).ok()? {
            Span::read(record, at).filter(|name| name.length >= 0)?;
            Span::read(record, at)?;
        }
        // A broker that stamps its own time rewrites only the header.
        let timestamp = if self.header.has_log_append_time() {
            self.header.max_timestamp
        } else {
            self.header.base_timestamp.wrapping_add(timestamp_delta)
        };
        let offset = self.header.base_offset.checked_add(offset_delta)?;
        (*at == record.len()).then_some(Entry { offset, timestamp, key, value })
    }
}
