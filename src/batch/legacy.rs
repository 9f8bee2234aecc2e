//! Message formats 0 and 1, which Kafka wrote before 0.11. A broker still serves them as they are on disk.
//!
//! A message is its offset, its length, a CRC-32, the magic byte, its attributes, a timestamp (format 1
//! only), a key and a value. A compressed message is a wrapper: its value holds more messages, and its offset
//! is that of the last one.
//!
//! Each outer message is read as a batch with no producer and no leader epoch.

use std::ops::Range;

use bytes::Buf;
use twox_hash::XxHash32;

use super::header::{CODEC_MASK, LENGTH_END, LOG_APPEND_TIME, MAGIC_AT};
use super::records::FieldRange;
use super::{
    BatchError, BatchHeader, Compression, MAX_BATCH_RECORDS, RawBatch, RecordEntry, Sequence, decompression,
};
use crate::Record;

/// The checksum covers every byte from the magic byte on.
pub(super) fn checksum(message: &[u8]) -> u32 {
    crc32fast::hash(&message[MAGIC_AT..])
}

/// Where the key's length is.
fn key_at(magic: i8) -> usize {
    if magic == 0 { MAGIC_AT + 2 } else { MAGIC_AT + 2 + size_of::<i64>() }
}

/// The size of a message with no key and no value.
pub(super) fn min_size(magic: i8) -> usize {
    key_at(magic) + 2 * size_of::<i32>()
}

/// `message` must be whole, and of at least [`min_size`].
///
/// Only decompression shows what a wrapper holds, so its header describes just its last message.
#[cold]
pub(super) fn parse_header(message: &[u8]) -> Result<BatchHeader, BatchError> {
    let base_offset = (&message[..LENGTH_END]).get_i64();
    if !(0..i64::MAX).contains(&base_offset) {
        return Err(BatchError::Malformed("its offset is out of range"));
    }
    let mut rest = &message[LENGTH_END..];
    let (crc, magic, attributes) = (rest.get_u32(), rest.get_i8(), i16::from(rest.get_u8()));
    let (known_attributes, timestamp) = match magic {
        0 => (CODEC_MASK, Record::NO_TIMESTAMP),
        _ => (CODEC_MASK | LOG_APPEND_TIME, rest.get_i64()),
    };
    Ok(BatchHeader {
        base_offset,
        size: message.len(),
        leader_epoch: -1,
        magic,
        crc,
        attributes: attributes & known_attributes,
        last_offset_delta: 0,
        base_timestamp: timestamp,
        max_timestamp: timestamp,
        sequence: Sequence::NONE,
        record_count: 1,
    })
}

/// Appends the keys and values of an outer message to `out`, and an entry for each record to `entries`. It
/// decompresses no more than `limit` bytes.
#[cold]
pub(super) fn unpack(
    outer: &RawBatch<'_>,
    out: &mut Vec<u8>,
    entries: &mut Vec<RecordEntry>,
    limit: usize,
) -> Result<(), BatchError> {
    let (start, first_entry) = (out.len(), entries.len());
    let is_wrapper = outer.header.is_compressed();
    if is_wrapper {
        decompress(outer, out, limit)?;
    } else {
        out.extend_from_slice(outer.bytes);
    }

    // Each key and value moves towards the start of the buffer, over bytes that have been read.
    let (mut read_at, mut write_at) = (start, start);
    // Kafka ignores part of a message at the end of a wrapper, and gives it no offset.
    while let Some(inner) = RawBatch::first_of(&out[read_at..])? {
        let header = inner.header;
        if !header.is_legacy() || header.is_compressed() {
            return Err(BatchError::Malformed("a wrapper holds a batch or another wrapper"));
        }
        if is_wrapper {
            inner.verify()?;
        }
        let count = entries.len() - first_entry + 1;
        if count > MAX_BATCH_RECORDS {
            return Err(BatchError::TooManyRecords(count));
        }
        let [key, value] = key_and_value(&inner)?.map(|field| {
            let start = write_at as u32;
            let Some(field) = field else { return FieldRange { start, length: -1 } };
            out.copy_within(read_at + field.start..read_at + field.end, write_at);
            write_at += field.len();
            FieldRange { start, length: field.len() as i32 }
        });
        // An entry expects the number of headers after its value.
        out[write_at] = 0;
        write_at += 1;
        read_at += header.size;
        // With log append time, the broker sets the time in the wrapper, and leaves its messages as they are.
        let timestamp = if outer.header.has_log_append_time() { outer.header } else { header }.max_timestamp;
        entries.push(RecordEntry { offset: header.base_offset, timestamp, key, value });
    }
    out.truncate(write_at);
    make_offsets_absolute(&outer.header, &mut entries[first_entry..])
}

/// The offsets inside a wrapper are absolute in format 0, and relative in format 1 (KIP-31). Compaction leaves
/// gaps in them, so they are counted back from the last one.
fn make_offsets_absolute(outer: &BatchHeader, entries: &mut [RecordEntry]) -> Result<(), BatchError> {
    let last = entries.last().ok_or(BatchError::Malformed("a wrapper holds no message"))?.offset;
    let shift = if outer.magic == 0 { 0 } else { outer.base_offset - last };
    // As in format 2, the distance between a batch's offsets must fit in 32 bits.
    let mut lowest_offset = (outer.base_offset - i64::from(i32::MAX)).max(0);
    for entry in entries {
        entry.offset = entry.offset.saturating_add(shift);
        if !(lowest_offset..=outer.base_offset).contains(&entry.offset) {
            return Err(BatchError::Malformed("a record's offset is out of order"));
        }
        lowest_offset = entry.offset + 1;
    }
    Ok(())
}

/// Where they are in the message. `None` is null.
fn key_and_value(message: &RawBatch<'_>) -> Result<[Option<Range<usize>>; 2], BatchError> {
    let mut rest = &message.bytes[key_at(message.header.magic)..];
    let mut read_field = || {
        let length = rest.try_get_i32().ok()?;
        if length == -1 {
            return Some(None);
        }
        let start = message.bytes.len() - rest.len();
        rest = rest.get(usize::try_from(length).ok()?..)?;
        Some(Some(start..start + length as usize))
    };
    match (read_field(), read_field()) {
        (Some(key), Some(value)) if rest.is_empty() => Ok([key, value]),
        _ => Err(BatchError::Malformed("a message's key and value do not fit its length")),
    }
}

fn decompress(wrapper: &RawBatch<'_>, out: &mut Vec<u8>, limit: usize) -> Result<(), BatchError> {
    let [_, value] = key_and_value(wrapper)?;
    let value = &wrapper.bytes[value.ok_or(BatchError::Malformed("a wrapper has no value"))?];
    match (wrapper.header.compression()?, wrapper.header.magic) {
        (Compression::Lz4, 0) => {
            decompression::decompress(Compression::Lz4, &with_right_lz4_checksum(value), out, limit)
        }
        (codec, _) => decompression::decompress(codec, value, out, limit),
    }
}

/// In format 0, Kafka computes the checksum of an LZ4 frame's header over the wrong bytes (KIP-57), and our
/// decoder would refuse it. The wrapper's own checksum covers that header too.
fn with_right_lz4_checksum(frame: &[u8]) -> Vec<u8> {
    const FLAGS_AT: usize = 4;
    const HAS_CONTENT_SIZE: u8 = 1 << 3;
    let mut frame = frame.to_vec();
    let has_content_size = frame.get(FLAGS_AT).is_some_and(|flags| flags & HAS_CONTENT_SIZE != 0);
    let checksum_at = FLAGS_AT + 2 + if has_content_size { size_of::<u64>() } else { 0 };
    if checksum_at < frame.len() {
        frame[checksum_at] = (XxHash32::oneshot(0, &frame[FLAGS_AT..checksum_at]) >> 8) as u8;
    }
    frame
}
