//! Messages on a stream, each behind its size. A frame in progress survives a cancelled call.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::progress::Transferred;
use crate::Error;
use crate::buffer_pool::{NEAR_RESPONSE_BYTES, ResponseBufferPool};

/// The largest frame that we read.
const MAX_FRAME_BYTES: usize = 256 << 20;
/// A broker first tells its versions, in about 1 KiB. Whatever starts with more is not a broker.
const MAX_FIRST_RESPONSE_BYTES: usize = 1 << 20;
/// A size is only a claim, so no more is set aside before bytes arrive.
const TRUSTED_BYTES: usize = NEAR_RESPONSE_BYTES;
/// Enough to take a small frame, with its size, in one read.
const READ_AHEAD_BYTES: usize = 4096;
const MAX_WRITE_SLICES: usize = 64;

#[derive(Default)]
pub(crate) struct FrameReader {
    ahead: BytesMut,
    /// The frame being read, in a buffer of its own that messages can go on to share.
    body: Vec<u8>,
    body_size: Option<usize>,
    /// A stream that has delivered large frames is trusted with more, so that its buffers need not grow.
    largest_frame: usize,
    awaits_first_response: bool,
    spares: Arc<ResponseBufferPool>,
    pub(super) transferred: Transferred,
}

impl FrameReader {
    pub(super) fn new(spares: Arc<ResponseBufferPool>) -> Self {
        Self { spares, awaits_first_response: true, ..Self::default() }
    }

    /// A size that cannot be right is `InvalidData`, and the end of the stream is `UnexpectedEof`.
    pub(crate) async fn read(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
        loop {
            let bytes_read = match self.body_size {
                Some(size) if self.body.len() == size => {
                    (self.body_size, self.awaits_first_response) = (None, false);
                    self.largest_frame = self.largest_frame.max(size);
                    return Ok(self.spares.lend(mem::take(&mut self.body)));
                }
                Some(size) => {
                    let missing = size - self.body.len();
                    if self.body.len() == self.body.capacity() {
                        self.body.try_reserve_exact(missing.min(self.body.len())).map_err(|_| {
                            io::Error::new(
                                io::ErrorKind::OutOfMemory,
                                format!("there is no memory for a message of {size} bytes"),
                            )
                        })?;
                    }
                    stream.read_buf(&mut (&mut self.body).limit(missing)).await?
                }
                None if self.ahead.len() >= 4 => {
                    let limit =
                        if self.awaits_first_response { MAX_FIRST_RESPONSE_BYTES } else { MAX_FRAME_BYTES };
                    let size = check_size(self.ahead.get_u32(), limit)?;
                    let at_hand = size.min(self.ahead.len());
                    self.body = self.spares.take(size.min(TRUSTED_BYTES.max(2 * self.largest_frame)));
                    self.body.extend_from_slice(&self.ahead[..at_hand]);
                    self.ahead.advance(at_hand);
                    self.body_size = Some(size);
                    continue;
                }
                None => {
                    self.ahead.reserve(READ_AHEAD_BYTES);
                    stream.read_buf(&mut self.ahead).await?
                }
            };
            if bytes_read == 0 {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "the other side closed the connection",
                ));
            }
            self.transferred.add(bytes_read);
        }
    }
}

fn check_size(size: u32, limit: usize) -> io::Result<usize> {
    let fault = match size.to_be_bytes() {
        [0x15, 0x03, ..] => {
            let text = "it answered with a TLS alert, so this listener needs TLS; call ClientBuilder::tls, or \
                        set security.protocol to SSL or SASL_SSL";
            return Err(io::Error::new(io::ErrorKind::InvalidData, Error::authentication(text)));
        }
        [b'H', b'T', b'T', b'P'] => "it answered in HTTP; check the port".to_owned(),
        _ if size as usize > limit => format!(
            "it announced a message of {size} bytes, and the limit is {limit}; check that it is a Kafka broker"
        ),
        _ => return Ok(size as usize),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, fault))
}

#[derive(Default)]
pub(crate) struct FrameWriter {
    segments: VecDeque<Bytes>,
    unflushed: bool,
    /// The bytes of all frames so far, written or not.
    pub(super) pushed: u64,
    pub(super) transferred: Transferred,
}

impl FrameWriter {
    pub(crate) fn push(&mut self, frame: Vec<Bytes>) {
        let size: usize = frame.iter().map(Bytes::len).sum();
        self.segments.push_back(Bytes::copy_from_slice(&(size as u32).to_be_bytes()));
        self.segments.extend(frame.into_iter().filter(|segment| !segment.is_empty()));
        self.unflushed = true;
        self.pushed += 4 + size as u64;
    }

    pub(crate) fn is_idle(&self) -> bool {
        !self.unflushed
    }

    /// Writes and flushes all that was pushed.
    pub(crate) async fn write(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while !self.segments.is_empty() {
            let slices: Vec<_> =
                self.segments.iter().take(MAX_WRITE_SLICES).map(|s| IoSlice::new(s)).collect();
            let mut written = stream.write_vectored(&slices).await?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.transferred.add(written);
            while let Some(first) = self.segments.front_mut() {
                if written < first.len() {
                    first.advance(written);
                    break;
                }
                written -= first.len();
                self.segments.pop_front();
            }
        }
        stream.flush().await?;
        self.unflushed = false;
        Ok(())
    }
}
