//! Decompresses batches, in every framing that Kafka's clients use.

use std::io::{self, BufRead, Read};

use lz4_flex::frame::FrameDecoder;

use super::{BatchError, Compression};

/// The Java client uses xerial's framing for snappy. Its header is this magic and two version numbers.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_BYTES: usize = 16;
/// At best, three bytes of snappy expand to 64.
const SNAPPY_MAX_RATIO: usize = 22;

/// Appends the output to `out`. It fails beyond `limit` bytes, because a small input can expand to gigabytes.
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
        Compression::Snappy => decompress_snappy(input, out, end),
        Compression::Lz4 => decompress_lz4(input, out, end),
        #[cfg(feature = "zstd")]
        Compression::Zstd => decompress_zstd(input, out, end),
        #[cfg(not(feature = "zstd"))]
        Compression::Zstd => return Err(BatchError::ZstdDisabled),
    };
    match fits {
        Ok(true) => Ok(()),
        Ok(false) => Err(BatchError::TooLarge(limit)),
        Err(error) => Err(BatchError::Decompression(compression, error.to_string())),
    }
}

/// Doubles the capacity as a `Vec` would, but stops at `end + 1`. The extra byte shows that an output is too
/// long.
fn make_room(out: &mut Vec<u8>, more: usize, end: usize) {
    if out.len() + more > out.capacity() {
        let capacity = (out.len() + more).max(2 * out.capacity()).min(end + 1);
        out.reserve_exact(capacity - out.len());
    }
}

// Each of the functions below returns false if the output would take `out` beyond `end` bytes.

fn read_all(mut decoder: impl Read, out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    const MIN_READ_BYTES: usize = 512;
    while out.len() <= end {
        make_room(out, MIN_READ_BYTES.min(end + 1 - out.len()), end);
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

// If this is inlined into `decompress`, the decoder's own inner calls are not. That costs a tenth more CPU.
#[inline(never)]
fn decompress_lz4(input: &[u8], out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    copy_chunks(FrameDecoder::new(input), out, end)
}

/// Each thread keeps its context. Making one costs more than decompressing a small batch, and its window costs page
/// faults.
#[cfg(feature = "zstd")]
fn decompress_zstd(input: &[u8], out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    use zstd::zstd_safe::{DCtx, ResetDirective};

    /// This is enough for the window of the default level.
    const MAX_KEPT_BYTES: usize = 3 << 20;
    thread_local! {
        static KEPT: std::cell::Cell<Option<DCtx<'static>>> = const { std::cell::Cell::new(None) };
    }

    let kept = KEPT.try_with(|kept| kept.take()).ok().flatten();
    let mut context = kept.or_else(DCtx::try_create).ok_or(io::ErrorKind::OutOfMemory)?;
    let fits = read_all(zstd::Decoder::with_context(input, &mut context), out, end);
    // The batch may have ended inside a frame.
    if context.reset(ResetDirective::SessionOnly).is_ok() && context.sizeof() <= MAX_KEPT_BYTES {
        let _ = KEPT.try_with(|kept| kept.set(Some(context)));
    }
    fits
}

fn decompress_snappy(input: &[u8], out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
    if !input.starts_with(XERIAL_MAGIC) {
        return decompress_snappy_block(input, out, end);
    }
    let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let mut rest = input.get(XERIAL_HEADER_BYTES..).ok_or_else(cut_short)?;
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let (block, after) =
            after.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(cut_short)?;
        if !decompress_snappy_block(block, out, end)? {
            return Ok(false);
        }
        rest = after;
    }
    Ok(true)
}

fn decompress_snappy_block(block: &[u8], out: &mut Vec<u8>, end: usize) -> io::Result<bool> {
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
