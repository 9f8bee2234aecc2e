//! Each limit, tried in a process with 1 GiB of address space. `--nocapture` shows the peaks.

use std::io::{self, Read, Write};

use bytes::BufMut;
use ottla::segment::LogReader;
use ottla::testing::ApiKey;
use ottla::{Consumer, ErrorKind, Event, Properties, Record};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::broker::{MockBrokers, Reply, Request, WriteMode, reader};
use crate::{MIB, SECOND, TOPIC, TestResult, assert_fails, is_isolated, with_deadline};

const MAX_RESPONSE: usize = 256 * MIB;
const MAX_BATCH: usize = 128 * MIB;
// A batch's attributes.
const GZIP: i16 = 1;
const SNAPPY: i16 = 2;
const LZ4: i16 = 3;
const ZSTD: i16 = 4;
const MARKER: i16 = 0b11 << 4;

/// Runs `trial` under the cap, and checks the most heap that it holds at once, its brokers included.
/// The counting allocator grows a buffer by copying it, which is the worst case.
fn within(heap_mib: u64, trial: impl Future<Output = TestResult>) {
    if !is_isolated() {
        return;
    }
    setrlimit(Resource::As, Rlimit { current: Some(1 << 30), maximum: Some(1 << 30) }).unwrap();
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    let peak = allocation_counter::measure(|| runtime.block_on(trial).unwrap()).bytes_max >> 20;
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    eprintln!("{}: heap {peak} MiB, resident {resident}", std::env::args().nth(2).unwrap());
    assert!(peak <= heap_mib);
}

/// A batch of producer 1 whose records are `payload` and then `zeros`, without those zeros.
fn batch(offset: i64, attributes: i16, count: i32, payload: &[u8], zeros: usize) -> Vec<u8> {
    let mut checked = attributes.to_be_bytes().to_vec();
    checked.put_i32(count - 1);
    checked.extend([0, 0, 1].into_iter().flat_map(i64::to_be_bytes));
    checked.extend([0; 6]);
    checked.put_i32(count);
    checked.extend(payload);
    let mut crc = crc32c::crc32c(&checked);
    if zeros > 0 {
        crc = crc32c::crc32c_append(crc, &vec![0; zeros]);
    }
    let length = (9 + checked.len() + zeros) as i32;
    [&offset.to_be_bytes()[..], &length.to_be_bytes(), &[0, 0, 0, 0, 2], &crc.to_be_bytes(), &checked]
        .concat()
}

/// The first 14 bytes of a record of `size` bytes, whose remaining bytes are zeros. Its value has `size - 15`
/// bytes.
fn record_of(size: usize) -> Vec<u8> {
    // Padded to five bytes.
    let varint = |value: usize| {
        [0, 7, 14, 21, 28].map(|shift| (value << 1 >> shift) as u8 & 0x7f | u8::from(shift < 28) << 7)
    };
    [&varint(size - 5)[..], &[0, 0, 0, 1], &varint(size - 15)].concat()
}

/// A zstd frame of `start` and then zeros, which asks for a window of `1 << window_log` bytes.
fn zstd_frame(window_log: u8, start: &[u8], zeros: usize) -> Vec<u8> {
    const BLOCK: usize = 128 << 10;
    let block = |kind: u32, size: usize| ((size as u32) << 3 | kind).to_le_bytes()[..3].to_vec();
    let mut frame =
        [&[0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3][..], &block(0, start.len()), start].concat();
    for done in (0..zeros).step_by(BLOCK) {
        frame.extend(block(2, BLOCK.min(zeros - done)));
        frame.push(0);
    }
    [frame, block(1, 0)].concat()
}

async fn fetching(batches: Vec<u8>, zeros: usize) -> ottla::Result<Consumer> {
    let reply = move |request: Request<'_>| match request.offset() {
        0 => request.records(&batches, zeros),
        _ => Reply { mode: WriteMode::Silent, ..Reply::default() },
    };
    reader(MockBrokers::new(1, ApiKey::Fetch, reply).client()).await
}

async fn assert_corrupt(batches: Vec<u8>, cause: &str) -> TestResult {
    assert_fails(with_deadline(fetching(batches, 0).await?.recv()).await, ErrorKind::Corrupt, cause);
    Ok(())
}

#[test]
fn a_response_near_the_limit_is_read() {
    within(420, async {
        let size = MAX_RESPONSE - 1000;
        let mut consumer = fetching(batch(0, 0, 1, &record_of(size), size - 14), size - 14).await?;
        assert_eq!(with_deadline(consumer.recv()).await?.unwrap().value().unwrap().len(), size - 15);
        Ok(())
    });
}

#[test]
fn a_response_past_the_limit_is_refused() {
    within(2, async {
        let rejection = with_deadline(fetching(Vec::new(), MAX_RESPONSE).await?.recv()).await;
        assert_fails(rejection, ErrorKind::Protocol, "and the limit is 268435456");
        Ok(())
    });
}

#[test]
fn ten_brokers_that_only_claim_the_largest_response_cost_little() {
    within(64, async {
        let claim =
            |_: Request<'_>| Reply { size: Some(MAX_RESPONSE as u32), zeros: 100, ..Reply::default() };
        let (sender, mut events) = mpsc::unbounded_channel();
        let client = MockBrokers::new(10, ApiKey::Fetch, claim).client();
        let _consumer = reader(client.on_event(move |event| drop(sender.send(event)))).await?;
        assert!(matches!(with_deadline(events.recv()).await, Some(Event::BrokerUnreachable { .. })));
        Ok(())
    });
}

#[test]
fn five_brokers_that_send_more_than_fits_cost_an_error() {
    // The count takes in the allocations that fail.
    within(u64::MAX, async {
        let garbage = |_: Request<'_>| Reply { zeros: MAX_RESPONSE - 100, ..Reply::of(vec![0x80; 9]) };
        let client = MockBrokers::new(5, ApiKey::ListGroups, garbage).client().await?;
        // That is time for one attempt.
        let rejection = with_deadline(client.admin().with_timeout(SECOND / 100).list_groups()).await;
        assert_fails(rejection, ErrorKind::Timeout, "there is no memory for a message of");
        Ok(())
    });
}

#[test]
fn a_response_whose_lists_would_fill_the_memory_is_refused() {
    within(100, async {
        const GROUPS: usize = 12_000_000;
        let head = [&[0, 0][..], &(GROUPS as i32).to_be_bytes()].concat();
        let groups = move |_: Request<'_>| Reply { zeros: 4 * GROUPS, ..Reply::of(head.clone()) };
        let client = MockBrokers::new(1, ApiKey::ListGroups, groups).client().await?;
        let rejection = with_deadline(client.admin().list_groups()).await;
        assert_fails(rejection, ErrorKind::Protocol, "more than the limit of 268435456 bytes of memory");
        Ok(())
    });
}

#[test]
fn padding_around_few_records_counts_against_the_buffer() {
    within(100, async {
        let padded = |request: Request<'_>| {
            assert!(request.offset() < 50, "the consumer fetches on");
            let records = batch(request.offset(), 0, 1, &record_of(15), 1);
            Reply { zeros: 4 * MIB, ..request.records(&records, 1) }
        };
        let mut consumer = reader(MockBrokers::new(1, ApiKey::Fetch, padded).client()).await?;
        sleep(10 * SECOND).await;
        assert_eq!(with_deadline(consumer.recv()).await?.unwrap().offset(), 0);
        Ok(())
    });
}

#[test]
fn a_batch_that_expands_to_the_limit_is_read_and_one_byte_more_is_refused() {
    within(300, async {
        let compressed = |size| batch(0, ZSTD, 1, &zstd_frame(27, &record_of(size), size - 14), 0);
        let mut consumer = fetching(compressed(MAX_BATCH), 0).await?;
        assert_eq!(with_deadline(consumer.recv()).await?.unwrap().value().unwrap().len(), MAX_BATCH - 15);
        drop(consumer);
        sleep(SECOND).await;
        assert_corrupt(compressed(MAX_BATCH + 1), "expands to more than the limit of 134217728").await
    });
}

#[test]
fn a_bomb_of_2_gib_is_refused_in_each_codec() {
    within(300, async {
        let zeros = vec![0; MIB];
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        gzip.write_all(&zeros)?;
        let lz4 = lz4_flex::block::compress(&zeros[..64 << 10]);
        let lz4 = [&(lz4.len() as u32).to_le_bytes()[..], &lz4].concat().repeat(32 << 10);
        for (codec, bomb) in [
            (GZIP, gzip.finish()?.repeat(2048)),
            (SNAPPY, vec![0x80, 0x80, 0x80, 0x80, 0x08, 0]),
            (LZ4, [&[0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82][..], &lz4, &[0; 4]].concat()),
            (ZSTD, zstd_frame(27, &[], 2048 * MIB)),
        ] {
            assert_corrupt(batch(0, codec, 1, &bomb, 0), "expands to more than the limit of 134217728")
                .await?;
        }
        Ok(())
    });
}

#[test]
fn what_a_codec_only_claims_is_not_allocated() {
    within(2, async {
        assert_corrupt(batch(0, ZSTD, 1, &zstd_frame(31, b"few", 0), 0), "too much memory").await?;
        assert_corrupt(batch(0, SNAPPY, 1, &[0x80, 0x80, 0x80, 0x40, 0], 0), "claims to hold 134217728").await
    });
}

#[test]
fn a_batch_of_too_many_records_is_refused() {
    within(300, async {
        let batch = batch(0, ZSTD, 19_000_000, &zstd_frame(20, &[], MAX_BATCH), 0);
        assert_corrupt(batch, "it has 19000000 records, and the limit is 4194304").await
    });
}

#[test]
fn a_thousand_bombs_as_markers_are_not_unpacked() {
    within(32, async {
        let bomb = zstd_frame(27, &record_of(MAX_BATCH), MAX_BATCH - 14);
        let markers = Vec::from_iter((0..1000).flat_map(|offset| batch(offset, ZSTD | MARKER, 1, &bomb, 0)));
        let brokers = MockBrokers::new(1, ApiKey::Fetch, move |request| {
            request.records_with_aborted(&markers, 0, &[1])
        });
        let rejection = with_deadline(reader(brokers.client()).await?.recv()).await;
        assert_fails(rejection, ErrorKind::Corrupt, "expands to more than the limit of 1024");
        Ok(())
    });
}

#[test]
fn the_largest_batches_in_many_partitions_are_unpacked_one_at_a_time() {
    within(300, async {
        let largest = zstd_frame(20, &record_of(MAX_BATCH), MAX_BATCH - 14);
        let reply = move |request: Request<'_>| match request.offset() {
            0 => request.records(&batch(0, ZSTD, 1, &largest, 0), 0),
            _ => Reply { mode: WriteMode::Silent, ..Reply::default() },
        };
        let mut consumer = reader(MockBrokers::new(9, ApiKey::Fetch, reply).client()).await?;
        for _ in 0..9 {
            with_deadline(consumer.recv()).await?.unwrap().ack();
        }
        Ok(())
    });
}

#[test]
fn a_record_past_the_limit_is_refused_without_a_copy() {
    within(202, async {
        let client = MockBrokers::new(1, ApiKey::Fetch, |_| Reply::default()).client().await?;
        let producer = client.producer().await?;
        let value = vec![0; 200 * MIB];
        let rejection = with_deadline(producer.send(Record::new(TOPIC).with_value(&value))).await;
        assert_fails(rejection, ErrorKind::RecordTooLarge, "1048588");
        let rejection = client.producer().max_record_bytes(MAX_BATCH + 1).await;
        assert_fails(rejection, ErrorKind::InvalidInput, "134217728");
        Ok(())
    });
}

#[test]
fn a_file_without_end_is_refused() {
    within(8, async {
        assert_fails(Properties::load("/dev/zero"), ErrorKind::InvalidInput, "larger than 1 MiB");
        let header = batch(0, 0, 1, &[], 0);
        let huge = [&header[..8], &i32::MAX.to_be_bytes(), &header[12..]].concat();
        let rejection = LogReader::new(Read::chain(&huge[..], io::repeat(1))).next().unwrap();
        assert_fails(rejection, ErrorKind::Corrupt, "over the limit of 134217728");
        Ok(())
    });
}
