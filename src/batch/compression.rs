//! Compresses batches, in the framing that Kafka's clients use.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use super::BatchError;

/// Four bytes of magic, the flags, the block size, and a checksum of those two bytes. The flags declare
/// independent blocks, because the Java client refuses linked ones.
const LZ4_FRAME_HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const LZ4_BLOCK_BYTES: usize = 64 << 10;
/// Set in the length of a block that is not compressed.
const LZ4_UNCOMPRESSED_BLOCK: u32 = 1 << 31;

/// How a producer compresses its batches. A consumer can read every codec.
///
/// A batch that would not shrink is sent uncompressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    #[default]
    None,
    /// gzip, by default at level 6: small and slow.
    Gzip,
    /// Snappy: fast.
    Snappy,
    /// LZ4: fast.
    Lz4,
    /// Zstandard, by default at level 3: as small as gzip, and several times as fast. Needs the `zstd` feature.
    Zstd,
}

impl Compression {
    /// In the order of their ids.
    pub(crate) const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(crate) fn id(self) -> i16 {
        self as i16
    }

    /// `None` if our encoder for it has only one level.
    pub(crate) fn levels(self) -> Option<RangeInclusive<i32>> {
        match self {
            Self::Gzip => Some(0..=9),
            Self::Zstd => Some(-(1 << 17)..=22),
            Self::None | Self::Snappy | Self::Lz4 => None,
        }
    }

    pub(crate) fn from_id(id: i16) -> Result<Self, BatchError> {
        Self::ALL.get(id as usize).copied().ok_or(BatchError::UnknownCodec(id))
    }
}

/// Compresses one batch after another, and keeps its tables and its buffer between them.
pub(crate) struct Compressor {
    compression: Compression,
    /// `None` for the codec's default.
    level: Option<i32>,
    out: Vec<u8>,
    #[cfg(feature = "zstd")]
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub(crate) fn new(compression: Compression) -> Self {
        Self {
            compression,
            level: None,
            out: Vec::new(),
            #[cfg(feature = "zstd")]
            zstd: None,
        }
    }

    /// `level` must be one of the codec's [`levels`](Compression::levels).
    pub(crate) fn with_level(self, level: Option<i32>) -> Self {
        Self { level, ..self }
    }

    pub(crate) fn compression(&self) -> Compression {
        self.compression
    }

    /// Returns `None` unless the output is smaller than the input. So compression never takes a batch over
    /// its size limit.
    pub(crate) fn compress(&mut self, input: &[u8]) -> Option<&[u8]> {
        self.out.clear();
        let result = match self.compression {
            Compression::None => return None,
            Compression::Gzip => self.gzip(input),
            Compression::Snappy => self.snappy(input),
            Compression::Lz4 => self.lz4(input),
            Compression::Zstd => self.zstd(input),
        };
        if let Err(error) = result {
            tracing::warn!(%error, "compression failed, so the batch goes as it is");
            return None;
        }
        (self.out.len() < input.len()).then_some(&self.out)
    }

    fn gzip(&mut self, input: &[u8]) -> io::Result<()> {
        let level = self.level.map(|level| flate2::Compression::new(level.unsigned_abs()));
        let mut encoder = flate2::write::GzEncoder::new(&mut self.out, level.unwrap_or_default());
        encoder.write_all(input)?;
        encoder.try_finish()
    }

    fn snappy(&mut self, input: &[u8]) -> io::Result<()> {
        self.out.resize(snap::raw::max_compress_len(input.len()), 0);
        let length = snap::raw::Encoder::new().compress(input, &mut self.out)?;
        self.out.truncate(length);
        Ok(())
    }

    /// We write the frame ourselves, because `lz4_flex`'s frame encoder takes a sixth longer than its block
    /// encoder.
    fn lz4(&mut self, input: &[u8]) -> io::Result<()> {
        let out = &mut self.out;
        out.extend(LZ4_FRAME_HEADER);
        for block in input.chunks(LZ4_BLOCK_BYTES) {
            let start = out.len() + size_of::<u32>();
            out.resize(start + lz4_flex::block::get_maximum_output_size(block.len()), 0);
            let compressed =
                lz4_flex::block::compress_into(block, &mut out[start..]).map_err(io::Error::other)?;
            let length = if compressed < block.len() {
                out.truncate(start + compressed);
                compressed as u32
            } else {
                out.truncate(start);
                out.extend_from_slice(block);
                block.len() as u32 | LZ4_UNCOMPRESSED_BLOCK
            };
            out[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
        }
        out.extend(0_u32.to_le_bytes());
        Ok(())
    }

    #[cfg(feature = "zstd")]
    fn zstd(&mut self, input: &[u8]) -> io::Result<()> {
        let context = match &mut self.zstd {
            Some(context) => context,
            empty => empty
                .insert(zstd::bulk::Compressor::new(self.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))?),
        };
        self.out.reserve(zstd::zstd_safe::compress_bound(input.len()));
        context.compress_to_buffer(input, &mut self.out).map(drop)
    }

    #[cfg(not(feature = "zstd"))]
    fn zstd(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::Error::other(BatchError::ZstdDisabled))
    }
}
