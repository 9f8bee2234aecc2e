//! The task that owns a socket. Callers come and go, so none of them may hold half a frame.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::frame::{FrameReader, FrameWriter};
use super::progress::{Deadline, Transferred};
use super::session::{SHORTEST_PAUSE, Session};
use super::{Address, Stream};
use crate::sync::DeadlineTimer;
use crate::{Error, ErrorKind, Result};

/// A broker's word on throttling is followed up to here.
const MAX_THROTTLE: Duration = Duration::from_secs(300);

/// Takes a response's bytes, or the reason that there are none. Returns the broker's throttle time.
pub(super) type OnResponse = Box<dyn FnOnce(Result<Bytes>) -> Result<Duration> + Send>;

pub(super) struct Call {
    pub(super) correlation_id: i32,
    pub(super) frame: Vec<Bytes>,
    pub(super) timeout: Duration,
    /// If not, the call is done once it is written.
    pub(super) expects_response: bool,
    pub(super) on_response: OnResponse,
}

pub(super) enum Order {
    Call(Call),
    /// From here on, calls need this session to be valid.
    Keep(Box<Session>),
}

pub(super) struct SocketTask {
    address: Address,
    calls: mpsc::Receiver<Order>,
    session: Option<Box<Session>>,
    reader: FrameReader,
    writer: FrameWriter,
    /// In the order of the requests, which is the order of the responses. Each has the number of bytes
    /// that will have been written once its request is out.
    open_calls: VecDeque<(Call, u64)>,
    /// That of the first open call. With none open, it is when the connection closes as idle.
    deadline: Deadline,
    max_idle: Duration,
    throttled_until: Option<Instant>,
    /// Requests that need no answer, and may each get one all the same.
    unanswered: u64,
    /// Whether the broker has yet to answer.
    #[cfg_attr(not(feature = "tls"), allow(dead_code))]
    is_new: bool,
}

impl SocketTask {
    pub(super) fn new(
        address: Address,
        calls: mpsc::Receiver<Order>,
        reader: FrameReader,
        max_idle: Duration,
    ) -> Self {
        Self {
            address,
            calls,
            session: None,
            writer: FrameWriter::default(),
            open_calls: VecDeque::new(),
            reader,
            deadline: Deadline::new(Instant::now(), max_idle, [0, 0]),
            max_idle,
            throttled_until: None,
            unanswered: 0,
            is_new: true,
        }
    }

    pub(super) async fn run(mut self, stream: Box<dyn Stream>) {
        let Err(error) = self.serve(stream).await else { return };
        let error = error.context(format_args!("broker {}", self.address));
        tracing::debug!(%error, "connection ended");
        self.calls.close();
        let mut failed = Vec::from_iter(self.open_calls.into_iter().map(|(call, _)| call));
        failed.extend(self.session.into_iter().flat_map(|session| session.held));
        while let Ok(order) = self.calls.try_recv() {
            if let Order::Call(call) = order {
                failed.push(call);
            }
        }
        for call in failed {
            let _ = (call.on_response)(Err(error.clone()));
        }
    }

    /// Ends well when the last handle is dropped.
    async fn serve(&mut self, stream: Box<dyn Stream>) -> Result<()> {
        let (mut input, mut output) = tokio::io::split(stream);
        let mut timer = DeadlineTimer::new();
        loop {
            let due = self.throttled_until.unwrap_or(self.deadline.at);
            let may_write = !self.writer.is_idle() && self.throttled_until.is_none();
            let is_quiet = self.open_calls.is_empty() && self.throttled_until.is_none();
            // A throttle can outlast a session, so until it ends we cannot say whether a call must wait.
            let may_take = self.session.is_none() || self.throttled_until.is_none() || self.calls.is_closed();
            let renewing = async {
                match &mut self.session {
                    Some(session) => session.next_calls(is_quiet).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                written = self.writer.write(&mut output), if may_write => {
                    written.map_err(|error| self.broken(error))?;
                    self.finish_unanswered_calls();
                }
                frame = self.reader.read(&mut input) => self.on_frame(frame.map_err(|error| self.broken(error))?)?,
                order = self.calls.recv(), if may_take => match order {
                    Some(Order::Call(call)) => match &mut self.session {
                        Some(session) if session.is_due() => session.held.push_back(call),
                        _ => self.on_call(call),
                    },
                    Some(Order::Keep(session)) => self.session = Some(session),
                    None => return Ok(()),
                },
                calls = renewing => calls?.into_iter().for_each(|call| self.on_call(call)),
                () = timer.wake_by(Some(due)) => self.on_alarm(Instant::now())?,
            }
        }
    }

    /// Starts the timeout of the call whose turn it is, or else the idle time.
    fn start_waiting(&mut self, now: Instant) {
        let timeout = self.open_calls.front().map_or(self.max_idle, |(call, _)| call.timeout);
        self.deadline =
            Deadline::new(now, timeout, [self.reader.transferred.bytes, self.writer.transferred.bytes]);
    }

    fn on_call(&mut self, mut call: Call) {
        self.unanswered += u64::from(!call.expects_response);
        self.writer.push(std::mem::take(&mut call.frame));
        self.open_calls.push_back((call, self.writer.pushed));
        if self.open_calls.len() == 1 {
            self.start_waiting(Instant::now());
        }
    }

    fn finish_unanswered_calls(&mut self) {
        while let Some(index) = self.open_calls.iter().position(|(call, _)| !call.expects_response) {
            if let Some((call, _)) = self.open_calls.remove(index) {
                let _ = (call.on_response)(Ok(Bytes::new()));
            }
            if index == 0 {
                self.start_waiting(Instant::now());
            }
        }
    }

    fn on_frame(&mut self, mut frame: Bytes) -> Result<()> {
        self.is_new = false;
        let id = frame.try_get_i32().ok();
        let is_awaited = |(call, _): &(Call, u64)| call.expects_response && Some(call.correlation_id) == id;
        let call =
            if self.open_calls.front().is_some_and(is_awaited) { self.open_calls.pop_front() } else { None };
        let Some((call, _)) = call else {
            // Some services answer even when acks are off.
            if self.unanswered > 0 {
                self.unanswered -= 1;
                return Ok(());
            }
            let text = "it answered a request that was not asked; check that it is a Kafka broker";
            return Err(Error::new(ErrorKind::Protocol, text));
        };
        let throttle = (call.on_response)(Ok(frame))?;
        let now = Instant::now();
        self.start_waiting(now);
        if !throttle.is_zero() {
            self.throttled_until = Some(now + throttle.min(MAX_THROTTLE));
        }
        Ok(())
    }

    fn on_alarm(&mut self, now: Instant) -> Result<()> {
        if let Some(until) = self.throttled_until {
            if now >= until {
                self.throttled_until = None;
                self.start_waiting(now);
            }
            return Ok(());
        }
        if let Some((_, request_end)) = self.open_calls.front() {
            // The bytes of later requests say nothing of this one's progress.
            let written = self.writer.transferred;
            let written = Transferred { bytes: written.bytes.min(*request_end), ..written };
            self.deadline.extend(self.reader.transferred, written);
        }
        if now < self.deadline.at {
            return Ok(());
        }
        let waited = now - self.deadline.started;
        if !self.open_calls.is_empty() {
            return Err(Error::new(ErrorKind::Timeout, format!("no answer within {waited:.1?}")));
        }
        if self.session.as_ref().is_some_and(|session| !session.held.is_empty()) {
            self.start_waiting(now + SHORTEST_PAUSE);
            return Ok(());
        }
        Err(Error::new(ErrorKind::Network, format!("the connection was idle for {waited:.1?}")))
    }

    fn broken(&self, error: io::Error) -> Error {
        // Under TLS 1.3 a broker refuses our certificate only after the handshake has ended for us.
        #[cfg(feature = "tls")]
        if let Some(error) = super::tls::explain(&error, self.is_new) {
            return error;
        }
        if let Some(ours) = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>()) {
            return ours.clone();
        }
        let kind =
            if error.kind() == io::ErrorKind::InvalidData { ErrorKind::Protocol } else { ErrorKind::Network };
        Error::new(kind, error)
    }
}
