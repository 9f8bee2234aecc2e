//! Batches for the targets to start from.

use crate::batch::{BatchBuilder, BatchHeader, Compressor, Sequence, record_size_bound, stamp};
use crate::{Compression, Record};

const TRANSACTIONAL: i16 = 1 << 4;
const MARKER: i16 = TRANSACTIONAL | 1 << 5;

pub(crate) fn codecs() -> impl Iterator<Item = Compression> {
    Compression::ALL.into_iter().filter(|codec| cfg!(feature = "zstd") || *codec != Compression::Zstd)
}

pub(crate) fn encode(records: &[Record<'_>], codec: Compression) -> Vec<u8> {
    let mut builder = BatchBuilder::with_capacity(0);
    for record in records {
        builder.push(record, record_size_bound(record), record.timestamp().unwrap_or(0));
    }
    builder.finish(&mut Compressor::new(codec))
}

/// Offsets 0 to 10: plain records, then a transaction of producer 1 that is aborted and one that is committed.
pub(crate) fn log(codec: Compression) -> Vec<u8> {
    let records = [
        Record::new("t").with_key("k").with_value("again ".repeat(12)).with_timestamp(1_700_000_000_000),
        Record::new("t").with_header("h", "v").with_null_header("none"),
        Record::new("t").with_value(""),
    ];
    let marker = |kind| [Record::new("t").with_key(vec![0, 0, 0, kind]).with_value(vec![0; 6])];
    let batch = |base_offset, records: &[Record<'_>], attributes: i16| {
        let mut bytes = encode(records, codec);
        let header = BatchHeader::parse(&bytes).unwrap().unwrap();
        BatchHeader { base_offset, attributes: header.attributes | attributes, ..header }.write(&mut bytes);
        stamp(&mut bytes, Sequence { producer_id: 1, epoch: 0, first: 0 });
        bytes
    };
    [
        batch(0, &records, 0),
        batch(3, &records, TRANSACTIONAL),
        batch(6, &marker(0), MARKER),
        batch(7, &records, TRANSACTIONAL),
        batch(10, &marker(1), MARKER),
    ]
    .concat()
}
