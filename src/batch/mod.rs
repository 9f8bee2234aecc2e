//! Record batches (format 2) and their compression. Pure: no sockets and no clocks.

mod builder;
pub(crate) mod compression;
#[cfg(feature = "testing")]
mod filter;
mod header;
mod records;
#[cfg(test)]
mod tests;
mod varint;

pub(crate) use builder::{BatchBuilder, record_size_bound};
pub use compression::Compression;
pub(crate) use compression::Compressor;
#[cfg(feature = "testing")]
pub(crate) use header::mark_control;
pub(crate) use header::{BatchHeader, HEADER_BYTES, Sequence, mark_transactional, stamp};
pub(crate) use records::{ABORT_MARKER, COMMIT_MARKER, Entry, RawBatch};

/// The most that a batch may hold after decompression.
pub(crate) const MAX_BATCH_BYTES: usize = 128 << 20;
/// A record can be seven bytes, and its entry is 32. So many entries take as much as the largest batch.
const MAX_BATCH_RECORDS: usize = MAX_BATCH_BYTES / size_of::<Entry>();
/// A batch of this size is within [`MAX_BATCH_RECORDS`], as all but its first records take nine bytes or more.
pub(crate) const MAX_GATHERED_BYTES: usize = 8 * MAX_BATCH_RECORDS;

/// Why a batch cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BatchError {
    #[error("its checksum is {stored:#010x}, but its bytes give {computed:#010x}")]
    Checksum { stored: u32, computed: u32 },
    #[error("it has message format {0}, and only format 2 (Kafka 0.11 and later) can be read")]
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
