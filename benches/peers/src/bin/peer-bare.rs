//! The limit, not a client: blocking sockets to one broker, with no timeouts, retries, metadata,
//! idempotence or compression. It does only what every client must: hash, encode, checksum, copy.

use std::io::{BufReader, IoSlice, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut};
use peers::{Args, Meter, Mode, PARTITION_FETCH_BYTES, Records, Result, Steady, Tally, murmur2};

const HEADER: usize = 61;
const BATCH_BYTES: usize = 128 << 10;
const MOST_IN_FLIGHT: usize = 5;
const SHORT_POLL_MS: i32 = 50;
const LONG_POLL_MS: i32 = 500;

/// The buffer lets one system call read a small response with its size. Large reads bypass it.
type Socket = BufReader<TcpStream>;

fn main() {
    peers::run(async |args| {
        if args.codec != "none" {
            return Err(peers::UNSUPPORTED.into());
        }
        let mut socket = connect(args)?;
        match args.mode {
            Mode::Produce => produce(args, &mut socket),
            Mode::Consume => consume(args, &mut socket),
            Mode::Steady => steady(args, &mut socket).await,
            Mode::Latency => {
                let (records, mut batches) = (Records::load(args)?, Batches::new(args));
                peers::latency(args, async |i| {
                    batches.add(records.slices(i));
                    batches.send(&mut socket)?;
                    batches.confirm(&mut socket)
                })
                .await
            }
            _ => Err(peers::UNSUPPORTED.into()),
        }
    });
}

fn connect(args: &Args) -> Result<Socket> {
    let socket = TcpStream::connect(&args.bootstrap)?;
    socket.set_nodelay(true)?;
    Ok(BufReader::new(socket))
}

fn produce(args: &Args, socket: &mut Socket) -> Result {
    let (records, mut batches) = (Records::load(args)?, Batches::new(args));
    batches.add(records.slices(0));
    batches.send(socket)?;
    batches.confirm(socket)?;
    let meter = Meter::start();
    for i in 0..args.count {
        if batches.add(records.slices(i)) >= BATCH_BYTES || i + 1 == args.count {
            batches.send(socket)?;
        }
    }
    batches.confirm_all(socket)?;
    meter.finish()
}

/// One thread sends and another fetches. The sender reads each response late, so it never wakes for one.
async fn steady(args: &'static Args, socket: &mut Socket) -> Result {
    let (steady, mut fetcher, mut fetch_socket) = (Steady::leak(), Fetcher::new(args), connect(args)?);
    // It ends with the process.
    thread::spawn(move || {
        loop {
            let fetched =
                fetcher.fetch(&mut fetch_socket, LONG_POLL_MS, |key, value| steady.handle(key, value));
            fetched.unwrap_or_else(|error| peers::fail(error));
        }
    });
    let (mut schedule, mut batches, mut opened) = (steady.schedule(args)?, Batches::new(args), None);
    let linger = Duration::from_millis(args.linger_ms);
    while schedule.tick().await? {
        while let Some(record) = schedule.next_record() {
            batches.add(record);
        }
        if opened.get_or_insert_with(Instant::now).elapsed() >= linger || schedule.is_pass_sent() {
            batches.send(socket)?;
            opened = None;
        }
    }
    batches.confirm_all(socket)
}

/// For each partition: its index, the batch's length and the batch, then the count of records.
struct Batches<'a> {
    topic: &'a str,
    open: Vec<(Vec<u8>, i32)>,
    in_flight: usize,
}

impl<'a> Batches<'a> {
    fn new(args: &'a Args) -> Self {
        let open = vec![(vec![0; 8 + HEADER], 0); args.partitions as usize];
        Self { topic: &args.topic, open, in_flight: 0 }
    }

    fn add(&mut self, (key, value): (&[u8], &[u8])) -> usize {
        let partition = murmur2(key) % self.open.len() as u32;
        let (bytes, count) = &mut self.open[partition as usize];
        let varints = [*count as usize, key.len(), value.len()].map(varint_size);
        put_varint(bytes, 3 + varints.iter().sum::<usize>() + key.len() + value.len());
        bytes.extend_from_slice(&[0, 0]);
        put_varint(bytes, *count as usize);
        for field in [key, value] {
            put_varint(bytes, field.len());
            bytes.extend_from_slice(field);
        }
        bytes.push(0);
        *count += 1;
        bytes.len()
    }

    fn send(&mut self, socket: &mut Socket) -> Result {
        if self.in_flight == MOST_IN_FLIGHT {
            self.confirm(socket)?;
        }
        self.in_flight += 1;
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
        let mut parts = Vec::new();
        for (partition, (bytes, count)) in self.open.iter_mut().enumerate() {
            let (size, mut head) = (bytes.len() as i32, &mut bytes[..]);
            head.put_i32(partition as i32);
            head.put_i32(size - 8);
            head.put_i64(0);
            head.put_i32(size - 20);
            head.put_slice(&[255, 255, 255, 255, 2, 0, 0, 0, 0, 0, 0]); // epoch, magic, CRC, flags
            head.put_i32(*count - 1);
            head.put_i64(now);
            head.put_i64(now);
            head.put_bytes(255, 14); // no producer id, epoch or sequence
            head.put_i32(*count);
            let crc = crc_fast::crc32_iscsi(&bytes[29..]);
            bytes[25..29].copy_from_slice(&crc.to_be_bytes());
            if *count > 0 {
                parts.push(IoSlice::new(bytes));
            }
        }
        let mut head = request(0, 3);
        head.put_bytes(255, 4); // no transactional id, acks=all
        head.put_i32(30_000);
        put_topic(&mut head, self.topic, parts.len() as i32);
        write_frame(socket, head, &parts)?;
        for (bytes, count) in &mut self.open {
            bytes.truncate(8 + HEADER);
            *count = 0;
        }
        Ok(())
    }

    fn confirm_all(&mut self, socket: &mut Socket) -> Result {
        (0..self.in_flight).try_for_each(|_| self.confirm(socket))
    }

    fn confirm(&mut self, socket: &mut Socket) -> Result {
        self.in_flight -= 1;
        let mut buffer = Vec::new();
        let reply = &read_frame(socket, &mut buffer)?[14 + self.topic.len()..];
        match reply.chunks_exact(22).find(|answer| answer[4..6] != [0, 0]) {
            Some(answer) => Err(format!("the broker answered {answer:?}").into()),
            None => Ok(()),
        }
    }
}

fn consume(args: &Args, socket: &mut Socket) -> Result {
    let (mut tally, mut fetcher) = (Tally::start(args), Fetcher::new(args));
    while tally.wants_more() {
        fetcher.fetch(socket, SHORT_POLL_MS, |key, value| tally.add(key, value))?;
    }
    tally.finish()
}

/// Takes the key and the value of a record.
trait Handler: FnMut(Option<&[u8]>, Option<&[u8]>) {}

impl<T: FnMut(Option<&[u8]>, Option<&[u8]>)> Handler for T {}

struct Fetcher<'a> {
    topic: &'a str,
    offsets: Vec<i64>,
    buffer: Vec<u8>,
}

impl<'a> Fetcher<'a> {
    fn new(args: &'a Args) -> Self {
        Self { topic: &args.topic, offsets: vec![0; args.partitions as usize], buffer: Vec::new() }
    }

    fn fetch(&mut self, socket: &mut Socket, wait_ms: i32, mut handle: impl Handler) -> Result {
        let mut head = request(1, 4);
        [-1, wait_ms, 1, peers::FETCH_BYTES].iter().for_each(|&field| head.put_i32(field));
        head.put_i8(0);
        put_topic(&mut head, self.topic, self.offsets.len() as i32);
        for (partition, &offset) in self.offsets.iter().enumerate() {
            head.put_i32(partition as i32);
            head.put_i64(offset);
            head.put_i32(PARTITION_FETCH_BYTES);
        }
        write_frame(socket, head, &[])?;
        let mut reply = &read_frame(socket, &mut self.buffer)?[18 + self.topic.len()..];
        while reply.has_remaining() {
            let partition = reply.get_i32() as usize;
            reply.advance(22);
            let size = reply.get_i32() as usize;
            let mut log = reply.split_off(..size).ok_or("short reply")?;
            while let Some(batch) = next_batch(&mut log) {
                self.offsets[partition] = read_batch(batch, &mut handle)?;
            }
        }
        Ok(())
    }
}

fn next_batch<'a>(log: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = log.get(8..12)?.get_i32() as usize;
    log.split_off(..12 + size)
}

fn read_batch(batch: &[u8], handle: &mut impl Handler) -> Result<i64> {
    if (&batch[17..]).get_u32() != crc_fast::crc32_iscsi(&batch[21..]) || batch[22] & 7 != 0 {
        return Err("a corrupt or compressed batch".into());
    }
    let mut records = &batch[HEADER..];
    while let Some(mut record) = get_field(&mut records) {
        record.advance(1);
        get_varint(&mut record);
        get_varint(&mut record);
        handle(get_field(&mut record), get_field(&mut record));
    }
    Ok((&batch[..]).get_i64() + i64::from((&batch[23..]).get_i32()) + 1)
}

fn request(api: i16, version: i16) -> Vec<u8> {
    [0, 0, api, version, 0, 0, -1].iter().flat_map(|field| field.to_be_bytes()).collect()
}

fn put_topic(head: &mut Vec<u8>, topic: &str, partitions: i32) {
    head.put_i32(1);
    head.put_i16(topic.len() as i16);
    head.put_slice(topic.as_bytes());
    head.put_i32(partitions);
}

fn write_frame(socket: &mut Socket, mut head: Vec<u8>, parts: &[IoSlice]) -> Result {
    let size = head.len() - 4 + parts.iter().map(|part| part.len()).sum::<usize>();
    head[..4].copy_from_slice(&(size as u32).to_be_bytes());
    let mut all = [&[IoSlice::new(&head)], parts].concat();
    let mut left = &mut all[..];
    while !left.is_empty() {
        let written = socket.get_mut().write_vectored(left)?;
        IoSlice::advance_slices(&mut left, written);
    }
    Ok(())
}

fn read_frame<'a>(socket: &mut Socket, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let mut size = [0; 4];
    socket.read_exact(&mut size)?;
    let size = u32::from_be_bytes(size) as usize;
    buffer.resize(buffer.len().max(size), 0);
    socket.read_exact(&mut buffer[..size])?;
    Ok(&buffer[..size])
}

fn varint_size(value: usize) -> usize {
    ((value << 1 | 1).ilog2() / 7 + 1) as usize
}

fn put_varint(bytes: &mut Vec<u8>, value: usize) {
    let mut left = value << 1;
    while left >= 0x80 {
        bytes.push(left as u8 | 0x80);
        left >>= 7;
    }
    bytes.push(left as u8);
}

fn get_varint(bytes: &mut &[u8]) -> Option<usize> {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (value & 1 == 0).then_some(value >> 1);
        }
        shift += 7;
    }
}

fn get_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = get_varint(bytes)?;
    bytes.split_off(..size)
}
