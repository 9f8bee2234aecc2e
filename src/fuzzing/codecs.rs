//! An input is a codec, a limit in units of four bytes, and the compressed bytes.

use super::samples::codecs;
use super::{Codecs, Target};
use crate::batch::decompression::decompress;
use crate::batch::{BatchError, Compression, Compressor};

/// What the buffer holds from an earlier batch.
const EARLIER: &[u8] = b"earlier";

impl Target for Codecs {
    fn samples() -> Vec<Vec<u8>> {
        let text = b"one record, and one more record. ".repeat(8);
        let compressed = |codec| Compressor::new(codec).compress(&text).unwrap_or(&text).to_vec();
        let block = compressed(Compression::Snappy);
        let chunk = [&(block.len() as u32).to_be_bytes()[..], &block].concat();
        let framings = [
            (Compression::Snappy, [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &chunk, &chunk].concat()),
            (Compression::Gzip, compressed(Compression::Gzip).repeat(2)),
        ];
        let streams = codecs().map(|codec| (codec, compressed(codec))).chain(framings);
        streams.map(|(codec, bytes)| [&[codec.id() as u8, 1, 0][..], &bytes].concat()).collect()
    }

    fn check(input: &[u8]) -> bool {
        let [codec, high, low, compressed @ ..] = input else { return false };
        let Ok(codec) = Compression::from_id(i16::from(codec & 0b111)) else { return false };
        let Ok(plain) =
            checked_decompress(codec, compressed, 4 * usize::from(u16::from_be_bytes([*high, *low])))
        else {
            return false;
        };
        // The limit is exact.
        assert_eq!(checked_decompress(codec, compressed, plain.len()).as_ref(), Ok(&plain));
        if let Some(limit) = plain.len().checked_sub(1) {
            assert_eq!(checked_decompress(codec, compressed, limit), Err(BatchError::TooLarge(limit)));
        }
        if let Some(again) = Compressor::new(codec).compress(&plain) {
            assert_eq!(checked_decompress(codec, again, plain.len()), Ok(plain));
        }
        true
    }
}

/// Whether it fails or not, the buffer keeps what it held, and does not outgrow the limit.
fn checked_decompress(codec: Compression, compressed: &[u8], limit: usize) -> Result<Vec<u8>, BatchError> {
    let mut out = EARLIER.to_vec();
    let outcome = decompress(codec, compressed, &mut out, limit);
    assert!(out.starts_with(EARLIER) && out.capacity() <= EARLIER.len() + limit + 1);
    outcome.map(|()| out.split_off(EARLIER.len()))
}
