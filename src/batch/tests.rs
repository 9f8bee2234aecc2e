use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::Record;

fn codecs() -> impl Iterator<Item = Compression> {
    Compression::ALL.into_iter().filter(|codec| cfg!(feature = "zstd") || *codec != Compression::Zstd)
}

fn encode(records: &[Record<'_>], compression: Compression) -> Vec<u8> {
    let mut builder = BatchBuilder::with_capacity(0);
    for record in records {
        let (before, bound) = (builder.size(), record_size_bound(record));
        builder.push(record, bound, record.timestamp().unwrap_or(0));
        assert!(builder.size() - before <= bound);
    }
    let mut bytes = builder.finish(&mut Compressor::new(compression));
    set_sequence_and_crc(&mut bytes, Sequence::NONE);
    bytes
}

fn decode(bytes: &[u8]) -> Result<Vec<Record<'static>>, BatchError> {
    let batch = RawBatch::first_of(bytes)?.ok_or(BatchError::Malformed("partial"))?;
    batch.verify()?;
    let (buffer, entries) = batch.decode()?;
    Ok(entries.iter().map(|entry| entry.to_record("t", &buffer).into_owned()).collect())
}

fn any_record() -> impl Strategy<Value = Record<'static>> {
    let field = || option::of(vec(0..3u8, 0..200));
    (field(), field(), vec(("[ab]{0,2}", field()), 0..4), 0..i64::MAX).prop_map(
        |(key, value, headers, time)| {
            let headers = headers
                .iter()
                .map(|(name, value)| crate::Header { name: name.as_bytes(), value: value.as_deref() });
            Record::from_parts("t", key.as_deref(), value.as_deref(), headers)
                .with_timestamp(time)
                .into_owned()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn records_come_back_as_they_went_in(records in vec(any_record(), 1..20)) {
        for codec in codecs() {
            prop_assert_eq!(&decode(&encode(&records, codec)).unwrap(), &records);
        }
    }

    #[test]
    fn damage_under_the_checksum_is_noticed(records in vec(any_record(), 1..5), at: prop::sample::Index, bit in 0..8u8) {
        let mut bytes = encode(&records, Compression::None);
        let at = 16 + at.index(bytes.len() - 16);
        bytes[at] ^= 1u8 << bit;
        prop_assert!(decode(&bytes).is_err());
    }

    #[test]
    fn damage_with_a_good_checksum_gives_an_error_or_the_stated_count(
        records in vec(any_record(), 1..5),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        for codec in codecs() {
            let mut bytes = encode(&records, codec);
            for (at, byte) in &damage {
                let at = at.index(bytes.len());
                bytes[at] = *byte;
            }
            set_sequence_and_crc(&mut bytes, Sequence::NONE);
            if let Ok(decoded) = decode(&bytes) {
                prop_assert_eq!(decoded.len() as i32, BatchHeader::parse(&bytes).unwrap().unwrap().record_count);
            }
        }
    }

    #[test]
    fn varints_round_trip(value: i64, shift in 0..64u8) {
        let (value, mut bytes, mut at) = (value >> shift, Vec::new(), 0);
        varint::put(&mut bytes, value);
        prop_assert_eq!(varint::get(&bytes, &mut at), Some(value));
        prop_assert_eq!((at, bytes.len()), (varint::size(value), varint::size(value)));
    }
}

#[test]
fn a_batch_that_is_cut_short_is_not_an_error() {
    let bytes = encode(&[Record::new("t").with_value("v")], Compression::None);
    for length in 0..bytes.len() {
        assert_eq!(BatchHeader::parse(&bytes[..length]), Ok(None));
    }
}

#[test]
fn an_unknown_message_format_is_refused_by_name() {
    let mut bytes = encode(&[Record::new("t")], Compression::None);
    bytes[16] = 3;
    assert_eq!(BatchHeader::parse(&bytes), Err(BatchError::Format(3)));
}

#[test]
fn log_append_time_overrides_every_records_own() {
    let records = [Record::new("t").with_timestamp(5), Record::new("t").with_timestamp(9)];
    let mut bytes = encode(&records, Compression::None);
    let header = BatchHeader::parse(&bytes).unwrap().unwrap();
    BatchHeader { attributes: 1 << 3, max_timestamp: 77, ..header }.write(&mut bytes);
    set_sequence_and_crc(&mut bytes, Sequence::NONE);
    let times: Vec<_> = decode(&bytes).unwrap().iter().map(Record::timestamp).collect();
    assert_eq!(times, [Some(77), Some(77)]);
}

#[test]
fn decompression_stops_at_the_limit() {
    for codec in codecs().skip(1) {
        let compressed = Compressor::new(codec).compress(&[0; 100_000]).unwrap().to_vec();
        let mut out = vec![1];
        assert_eq!(
            decompression::decompress(codec, &compressed, &mut out, 99_999),
            Err(BatchError::TooLarge(99_999))
        );
        out.truncate(1);
        assert_eq!(decompression::decompress(codec, &compressed, &mut out, 100_000), Ok(()));
        assert_eq!(out.len(), 100_001);
    }
}

#[test]
fn a_batch_that_is_cut_short_leaves_nothing_behind_for_the_next() {
    let plain = b"some text, some text, some more text".repeat(10_000);
    for codec in codecs().skip(1) {
        let compressed = Compressor::new(codec).compress(&plain).unwrap().to_vec();
        let half = &compressed[..compressed.len() / 2];
        assert!(decompression::decompress(codec, half, &mut Vec::new(), plain.len()).is_err());
        let mut out = Vec::new();
        decompression::decompress(codec, &compressed, &mut out, plain.len()).unwrap();
        assert!(out == plain, "{codec:?}");
    }
}

#[test]
fn snappy_in_xerial_chunks_is_read() {
    let mut input = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for part in ["one ", "two"] {
        let block = snap::raw::Encoder::new().compress_vec(part.as_bytes()).unwrap();
        input.extend((block.len() as u32).to_be_bytes());
        input.extend(block);
    }
    let mut out = Vec::new();
    decompression::decompress(Compression::Snappy, &input, &mut out, 100).unwrap();
    assert_eq!(out, b"one two");
    assert!(
        decompression::decompress(Compression::Snappy, &input[..input.len() - 1], &mut out, 100).is_err()
    );
}

#[test]
fn sequence_numbers_wrap_to_zero() {
    let last = Sequence { producer_id: 1, epoch: 0, first: i32::MAX - 1 };
    assert_eq!([1, 2, 5].map(|records| last.after(records).first), [i32::MAX, 0, 3]);
}

#[test]
fn a_compressor_carries_nothing_from_one_batch_to_the_next() {
    for compression in codecs() {
        let mut reused = Compressor::new(compression);
        for input in ["first ".repeat(30_000), "x".to_owned(), "first second ".repeat(50)] {
            let mut fresh = Compressor::new(compression);
            assert_eq!(
                reused.compress(input.as_bytes()),
                fresh.compress(input.as_bytes()),
                "{compression:?}"
            );
        }
    }
}

#[test]
fn an_lz4_frame_may_mix_compressed_and_uncompressed_blocks() {
    let mut state = 1_u64;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    });
    let input: Vec<u8> = [7; 100_000].into_iter().chain(noise.take(150_000)).chain([9; 77_681]).collect();
    for length in [100, 1 << 16, input.len()] {
        let (mut compressor, mut output) = (Compressor::new(Compression::Lz4), Vec::new());
        let frame = compressor.compress(&input[..length]).unwrap();
        std::io::copy(&mut lz4_flex::frame::FrameDecoder::new(frame), &mut output).unwrap();
        assert!(output == input[..length], "{length} bytes came back changed");
    }
}
