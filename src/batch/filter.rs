//! Takes records out of a batch, as a broker's log cleaner does.

use super::header::CODEC_MASK;
use super::{BatchError, BatchHeader, Compressor, HEADER_BYTES, RawBatch, stamp, varint};

impl RawBatch<'_> {
    /// A copy with only the records whose offsets `keep` accepts. It spans the same offsets.
    pub(crate) fn filter(&self, keep: impl Fn(i64) -> bool) -> Result<Vec<u8>, BatchError> {
        let (buffer, entries) = self.decode()?;
        let (mut records, mut record_count, mut latest) = (Vec::new(), 0, None);
        let mut at = 0;
        for entry in entries {
            let start = at;
            let length =
                varint::get(&buffer, &mut at).ok_or(BatchError::Malformed("a record is cut short"))?;
            at += length as usize;
            if keep(entry.offset) {
                records.extend_from_slice(&buffer[start..at]);
                record_count += 1;
                latest = latest.max(Some(entry.timestamp));
            }
        }
        let mut compressor = Compressor::new(self.header.compression()?);
        let packed = if records.is_empty() { None } else { compressor.compress(&records) };
        let mut bytes = [&self.bytes[..HEADER_BYTES], packed.unwrap_or(&records)].concat();
        let header = BatchHeader {
            size: bytes.len(),
            attributes: self.header.attributes & if packed.is_some() { !0 } else { !CODEC_MASK },
            base_timestamp: latest.map_or(-1, |_| self.header.base_timestamp),
            max_timestamp: latest.unwrap_or(self.header.max_timestamp),
            record_count,
            ..self.header
        };
        header.write(&mut bytes);
        stamp(&mut bytes, header.sequence);
        Ok(bytes)
    }
}
