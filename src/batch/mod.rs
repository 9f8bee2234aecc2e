//! Record batches and their compression. This module does no I/O.
//!
//! It writes message format 2, and also reads the `legacy` formats 0 and 1.

mod builder;
mod compression;
pub(crate) mod decompression;
#[cfg(feature = "testing")]
mod filter;
mod header;
mod legacy;
mod records;
#[cfg(test)]
mod tests;
mod varint;

pub(crate) use builder::{BatchBuilder, record_size_bound};
pub use compression::Compression;
pub(crate) use compression::Compressor;
#[cfg(feature = "testing")]
pub(crate) use header::mark_control;
pub(crate) use header::{
    BatchHeader, HEADER_BYTES, MAGIC_AT, Sequence, mark_transactional, set_sequence_and_crc,
};
pub(crate) use records::{ABORT_MARKER, COMMIT_MARKER, RawBatch, RecordEntry};

/// The most that a batch may hold after decompression.
pub(crate) const MAX_BATCH_BYTES: usize = 128 << 20;
/// A record can be as small as 7 bytes, but its [`RecordEntry`] takes 32. This limit keeps the entries of a
/// batch within [`MAX_BATCH_BYTES`] too.
const MAX_BATCH_RECORDS: usize = MAX_BATCH_BYTES / size_of::<RecordEntry>();
/// The producer starts a new batch at this size, so that it never exceeds [`MAX_BATCH_RECORDS`]. In so large
/// a batch, nearly every record takes nine bytes or more.
pub(crate) const MAX_PRODUCED_BATCH_BYTES: usize = 8 * MAX_BATCH_RECORDS;

/// Why a batch cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BatchError {
    #[error("its checksum is {stored:#010x}, but its bytes give {computed:#010x}")]
    Checksum { stored: u32, computed: u32 },
    #[error("it has message format {0}, and only formats 0, 1 and 2 are known")]
    Format(i8),
    #[error("it is malformed: {0}")]
    Malformed(&'static str),
    #[error("it has the unknown compression codec {0}")]
    UnknownCodec(i16),
    #[error("it is compressed with zstd, and ottla was built without its `zstd` feature")]
    #[cfg_attr(feature = "zstd", expect(dead_code))]
    ZstdDisabled,
    #[error("its {0:?} data is damaged: {1}")]
    Decompression(Compression, String),
    #[error("it expands to more than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("it has {0} records, and the limit is {MAX_BATCH_RECORDS}")]
    TooManyRecords(usize),
}
