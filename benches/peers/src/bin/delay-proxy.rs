//! Forwards one loopback port to another, and adds a round trip without limiting bandwidth.
//!
//! `delay-proxy LISTEN_PORT TARGET_PORT ROUND_TRIP_MS` prints a line once it listens.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};
use std::{env, thread};

use peers::Result;

const CHUNK_BYTES: usize = 256 << 10;
/// In each direction. At 10 ms that is room for 25 GB a second.
const CHUNKS_IN_FLIGHT: usize = 1024;

struct Chunk {
    due: Instant,
    bytes: Vec<u8>,
}

fn main() {
    if let Err(error) = serve() {
        peers::fail(error);
    }
}

fn serve() -> Result {
    let numbers: Option<Vec<u16>> = env::args().skip(1).map(|word| word.parse().ok()).collect();
    let Some(&[listen_port, target_port, round_trip_ms]) = numbers.as_deref() else {
        return Err("usage: delay-proxy LISTEN_PORT TARGET_PORT ROUND_TRIP_MS".into());
    };
    let delay = Duration::from_millis(round_trip_ms.into()) / 2;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, listen_port))?;
    println!("listening");
    for client in listener.incoming() {
        let (client, broker) = (client?, TcpStream::connect((Ipv4Addr::LOCALHOST, target_port))?);
        forward(client.try_clone()?, broker.try_clone()?, delay)?;
        forward(broker, client, delay)?;
    }
    Ok(())
}

/// Reading and writing have a thread each, so that the wait for one chunk does not hold up the next.
fn forward(from: TcpStream, to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, receiver) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
    thread::spawn(move || read(from, &sender, delay));
    thread::spawn(move || write(to, &receiver));
    Ok(())
}

fn read(mut from: TcpStream, chunks: &SyncSender<Chunk>, delay: Duration) {
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if chunks.send(Chunk { due: Instant::now() + delay, bytes: buffer[..length].to_vec() }).is_err() {
            return;
        }
    }
}

fn write(mut to: TcpStream, chunks: &Receiver<Chunk>) {
    for chunk in chunks {
        thread::sleep(chunk.due.saturating_duration_since(Instant::now()));
        if to.write_all(&chunk.bytes).is_err() {
            break;
        }
    }
    // This ends the other direction too. It fails only if the socket is closed already.
    let _ = to.shutdown(Shutdown::Both);
}
