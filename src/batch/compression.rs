//! The codecs, in the framing that Kafka's clients use.

use std::io::{self, BufRead, Read, Write};

use lz4_flex::frame::FrameDecoder;

use super::BatchError;

/// The Java client wraps snappy in xerial's chunks: this magic, and then two versions.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_BYTES: usize = 16;
/// Snappy's densest element makes 64 bytes of three.
const SNAPPY_MAX_RATIO: usize = 22;
/// The magic; independent blocks, as Java refuses linked ones; their size; and a checksum of the last two.
const LZ4_FRAME_HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const LZ4_BLOCK_BYTES: usize = 64 << 10;
/// Set in the length of a block that is not compressed.
const LZ4_PLAIN_BLOCK: u32 = 1 << 31;

/// How a producer compresses its batches. A consumer reads all of them.
///
/// A batch that would not shrink is sent as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    #[default]
    None,
    /// gzip at level 6: small and slow.
    Gzip,
    /// Snappy: fast.
    Snappy,
    /// LZ4: fast.
    Lz4,
    /// Zstandard at level 3: as small as gzip, and several times as fast. Needs the `zstd` feature.
    Zstd,
}

impl Compression {
    /// In the order of their ids.
    pub(crate) const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(crate) fn id(self) -> i16 {
        self as i16
    }

    pub(crate) fn from_id(id: i16) -> Result<Self, BatchError> {
        Self::ALL.get(id as usize).copied().ok_or(BatchError::UnknownCodec(id))
    }
}

/// Compresses one batch after another, and keeps its tables and its buffer between them.
pub(crate) struct Compressor {
    compression: Compression,
    out: Vec<u8>,
    #[cfg(feature = "zstd")]
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub(crate) fn new(compression: Compression) -> Self {
        Self {
            compression,
            out: Vec::new(),
            #[cfg(feature = "zstd")]
            zstd: None,
        }
    }

    pub(crate) fn compression(&self) -> Compression {
        self.compression
    }

    /// `None` if the input is better sent as it is. So a batch never outgrows its size limit here.
    pub(crate) fn compress(&mut self, input: &[u8]) -> Option<&[u8]> {
        self.out.clear();
        match self.compression {
            Compression::None => return None,
            Compression::Gzip => self.gzip(input),
            Compression::Snappy => self.snappy(input),
            Compression::Lz4 => self.lz4(input),
            Compression::Zstd => self.zstd(input),
        }
        .inspect_err(|error| tracing::warn!(%error, "compression failed, so the batch goes as it is"))
        .ok()?;
        (self.out.len() < input.len()).then_some(&self.out)
    }

    fn gzip(&mut self, input: &[u8]) -> io::Result<()> {
        let mut encoder = flate2::write::GzEncoder::new(&mut self.out, flate2::Compression::default());
        encoder.write_all(input)?;
        encoder.try_finish()
    }

    fn snappy(&mut self, input: &[u8]) -> io::Result<()> {
        self.out.resize(snap::raw::max_compress_len(input.len()), 0);
        let length = snap::raw::Encoder::new().compress(input, &mut self.out)?;
        self.out.truncate(length);
        Ok(())
    }

    /// The crate's own frame encoder takes a sixth more time than its blocks do.
    fn lz4(&mut self, input: &[u8]) -> io::Result<()> {
        let out = &mut self.out;
        out.extend(LZ4_FRAME_HEADER);
        for block in input.chunks(LZ4_BLOCK_BYTES) {
            let start = out.len() + size_of::<u32>();
            out.resize(start + lz4_flex::block::get_maximum_output_size(block.len()), 0);
            let packed =
                lz4_flex::block::compress_into(block, &mut out[start..]).map_err(io::Error::other)?;
            let length = if packed < block.len() {
                out.truncate(start + packed);
                packed as u32
            } else {
                out.truncate(start);
                out.extend_from_slice(block);
                block.len() as u32 | LZ4_PLAIN_BLOCK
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
            empty => empty.insert(zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?),
        };
        self.out.reserve(zstd::zstd_safe::compress_bound(input.len()));
        context.compress_to_buffer(input, &mut self.out).map(drop)
    }

    #[cfg(not(feature = "zstd"))]
    fn zstd(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::Error::other(BatchError::ZstdDisabled))
    }
}

/// Appends at most `limit` bytes to `out`. A few compressed bytes can claim gigabytes.
pub(crate) fn decompress(
    compression: Compression,
    input: &[u8],
    out: &mut Vec<u8>,
    limit: usize,
) -> Result<(), BatchError> {
    let end = out.len() + limit;
    let fits = match compression {
        Compression::None => copy_chunks(input, out, end),
        Compression::Gzip => read_all(flate2::bufread::MultiGzDecoder::new(input), out, end),
        Compression::Snappy => unsnappy(input, out, end),
        Compression::Lz4 => unlz4(input, out, end),
        #[cfg(feature = "zstd")]
        Compression::Zstd => {
            zstd::Decoder::with_buffer(input).and_then(|decoder| read_all(decoder, out, end))
        }
        #[cfg(not(feature = "zstd"))]
        Compression::Zstd => return Err(BatchError::ZstdDisabled),
    };
    match fits {
        Ok(true) => Ok(()),
        Ok(false) => Err(BatchError::TooLarge(limit)),
        Err(error) => Err(BatchError::Decompression(compression, error.to_string())),
    }
}

/// Doubles the buffer as a `Vec` would, but not past the one byte that shows an output to be too long.
fn make_room(out: &mut Vec<u8>, more: usize, end: usize) {
    if out.len() + more > out.capacity() {
        let capacity = (out.len() + more).max(2 * out.capacity()).min(end + 1);
        out.reserve_exact(capacity - out.len());
    }
}

// Each of these says whether the output ended by `end`.

fn read_all(mut decoder: impl Read, out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    const LEAST_READ: usize = 512;
    while out.len() <= end {
        make_room(out, LEAST_READ.min(end + 1 - out.len()), end);
        let room = out.capacity().min(end + 1) - out.len();
        if decoder.by_ref().take(room as u64).read_to_end(out)? < room {
            return Ok(true);
        }
    }
    Ok(false)
}

fn copy_chunks(mut decoder: impl BufRead, out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    loop {
        let chunk = decoder.fill_buf()?;
        let length = chunk.len();
        if length == 0 || out.len() + length > end {
            return Ok(length == 0);
        }
        make_room(out, length, end);
        out.extend_from_slice(chunk);
        decoder.consume(length);
    }
}

// Inlined among the other codecs, the decoder's own inner calls are not inlined, which costs a tenth more CPU.
#[inline(never)]
fn unlz4(input: &[u8], out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    copy_chunks(FrameDecoder::new(input), out, end)
}

fn unsnappy(input: &[u8], out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    if !input.starts_with(XERIAL_MAGIC) {
        return unsnappy_block(input, out, end);
    }
    let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let mut rest = input.get(XERIAL_HEADER_BYTES..).ok_or_else(cut_short)?;
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let (block, after) =
            after.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(cut_short)?;
        if !unsnappy_block(block, out, end)? {
            return Ok(false);
        }
        rest = after;
    }
    Ok(true)
}

fn unsnappy_block(block: &[u8], out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    let start = out.len();
    let length = snap::raw::decompress_len(block)?;
    if length > end - start {
        return Ok(false);
    }
    if length / SNAPPY_MAX_RATIO > block.len() {
        return Err(io::Error::other(format!("a block of {} bytes claims to hold {length}", block.len())));
    }
    make_room(out, length, end);
    out.resize(start + length, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
    Ok(true)
}
