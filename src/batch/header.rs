//! The fixed part at the start of a batch.

use bytes::{Buf, BufMut};

use super::{BatchError, Compression, legacy};

pub(crate) const HEADER_BYTES: usize = 61;
const LENGTH_AT: usize = 8;
/// The length field counts from here.
pub(super) const LENGTH_END: usize = 12;
/// The magic byte names the message format. It and the length are at the same place in every format.
pub(crate) const MAGIC_AT: usize = 16;
const CRC_AT: usize = 17;
/// The checksum covers every byte from here on.
pub(super) const ATTRIBUTES_AT: usize = 21;
const PRODUCER_AT: usize = 43;
pub(super) const MAGIC: i8 = 2;

pub(super) const CODEC_MASK: i16 = 0b111;
pub(super) const LOG_APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;

/// A batch's producer id, producer epoch and base sequence. A broker uses them to detect duplicates (KIP-98).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sequence {
    pub(crate) producer_id: i64,
    pub(crate) epoch: i16,
    /// The sequence number of the first record.
    pub(crate) first: i32,
}

impl Sequence {
    /// For a producer that is not idempotent.
    pub(crate) const NONE: Self = Self { producer_id: -1, epoch: -1, first: -1 };

    /// The sequence that follows a batch of so many `records`. Sequence numbers wrap from `i32::MAX` to 0.
    pub(crate) fn after(self, records: u32) -> Self {
        Self { first: self.first.wrapping_add_unsigned(records) & i32::MAX, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BatchHeader {
    pub(crate) base_offset: i64,
    /// The size of the whole batch, including this header.
    pub(crate) size: usize,
    pub(crate) leader_epoch: i32,
    pub(crate) magic: i8,
    pub(crate) crc: u32,
    pub(crate) attributes: i16,
    pub(crate) last_offset_delta: i32,
    pub(crate) base_timestamp: i64,
    pub(crate) max_timestamp: i64,
    pub(crate) sequence: Sequence,
    pub(crate) record_count: i32,
}

impl BatchHeader {
    /// The size of the batch that `bytes` starts with, or `None` if too little of it is there to tell.
    #[inline]
    pub(crate) fn size_of(bytes: &[u8]) -> Result<Option<usize>, BatchError> {
        let Some(&magic) = bytes.get(MAGIC_AT) else { return Ok(None) };
        let min_size = match magic as i8 {
            MAGIC => HEADER_BYTES,
            old @ (0 | 1) => legacy::min_size(old),
            unknown => return Err(BatchError::Format(unknown)),
        };
        let size = usize::try_from((&bytes[LENGTH_AT..]).get_i32()).map_or(0, |length| length + LENGTH_END);
        if size < min_size {
            return Err(BatchError::Malformed("its length is less than a header's"));
        }
        Ok(Some(size))
    }

    /// The header of the batch that `bytes` starts with, or `None` if the batch is not all there.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>, BatchError> {
        let Some(size) = Self::size_of(bytes)?.filter(|size| *size <= bytes.len()) else { return Ok(None) };
        if bytes[MAGIC_AT] as i8 != MAGIC {
            return legacy::parse_header(&bytes[..size]).map(Some);
        }
        let mut rest = bytes;
        let base_offset = rest.get_i64();
        rest.advance(LENGTH_END - LENGTH_AT);
        let leader_epoch = rest.get_i32();
        rest.advance(1);
        let header = Self {
            base_offset,
            size,
            leader_epoch,
            magic: MAGIC,
            crc: rest.get_u32(),
            attributes: rest.get_i16(),
            last_offset_delta: rest.get_i32(),
            base_timestamp: rest.get_i64(),
            max_timestamp: rest.get_i64(),
            sequence: Sequence { producer_id: rest.get_i64(), epoch: rest.get_i16(), first: rest.get_i32() },
            record_count: rest.get_i32(),
        };
        let offsets_fit = (0..i64::MAX - i64::from(i32::MAX)).contains(&base_offset);
        if !offsets_fit || header.last_offset_delta < 0 || header.record_count < 0 {
            return Err(BatchError::Malformed("its offsets or its record count are out of range"));
        }
        Ok(Some(header))
    }

    /// Writes over the first [`HEADER_BYTES`] of `out`.
    pub(crate) fn write(&self, mut out: &mut [u8]) {
        out.put_i64(self.base_offset);
        out.put_i32((self.size - LENGTH_END) as i32);
        out.put_i32(self.leader_epoch);
        out.put_i8(MAGIC);
        out.put_u32(self.crc);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        put_sequence(&mut out, self.sequence);
        out.put_i32(self.record_count);
    }

    /// The offset after this batch. It stays the same if compaction removes the batch's last records.
    pub(crate) fn next_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    pub(crate) fn compression(&self) -> Result<Compression, BatchError> {
        Compression::from_id(self.attributes & CODEC_MASK)
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.attributes & CODEC_MASK != 0
    }

    /// Whether it is a message of format 0 or 1.
    pub(crate) fn is_legacy(&self) -> bool {
        self.magic != MAGIC
    }

    /// Whether it is a compressed message of format 0 or 1. Its base offset and its record count then leave
    /// out all but its last record.
    pub(crate) fn is_wrapper(&self) -> bool {
        self.is_legacy() && self.is_compressed()
    }

    /// Whether its records need a buffer of their own, because they cannot be read where they are.
    pub(crate) fn needs_unpacking(&self) -> bool {
        self.is_compressed() || self.is_legacy()
    }

    pub(crate) fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    /// Gives every record this time, as a broker does. The batch then needs a new checksum.
    #[cfg(feature = "testing")]
    pub(crate) fn set_log_append_time(&mut self, millis: i64) {
        self.attributes |= LOG_APPEND_TIME;
        self.max_timestamp = millis;
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether it holds a control record, such as a commit or abort marker, and nothing for the user.
    pub(crate) fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }
}

fn put_sequence(out: &mut &mut [u8], sequence: Sequence) {
    out.put_i64(sequence.producer_id);
    out.put_i16(sequence.epoch);
    out.put_i32(sequence.first);
}

/// Sets the transactional flag of a finished batch. Call [`set_sequence_and_crc`] afterwards.
pub(crate) fn mark_transactional(batch: &mut [u8]) {
    batch[ATTRIBUTES_AT + 1] |= TRANSACTIONAL as u8;
}

/// Makes a finished batch a commit or abort marker. Call [`set_sequence_and_crc`] afterwards.
#[cfg(feature = "testing")]
pub(crate) fn mark_control(batch: &mut [u8]) {
    batch[ATTRIBUTES_AT + 1] |= (TRANSACTIONAL | CONTROL) as u8;
}

/// The checksum covers the sequence, so this is the last step in writing a batch.
pub(crate) fn set_sequence_and_crc(batch: &mut [u8], sequence: Sequence) {
    put_sequence(&mut &mut batch[PRODUCER_AT..], sequence);
    let crc = crc_fast::crc32_iscsi(&batch[ATTRIBUTES_AT..]);
    batch[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&crc.to_be_bytes());
}
