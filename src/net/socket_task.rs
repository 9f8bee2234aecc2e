//! The task that owns a socket. Callers come and go, so none of them may hold half a frame.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::frame::{FrameReader, FrameWriter};
use super::session::Session;
use super::{Address, Stream};
use crate::sync::Alarm;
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
    writer: FrameWriter,
    /// In the order of the requests, which is the order of the responses.
    open_calls: VecDeque<Call>,
    /// When the first open call became the first.
    waiting_since: Instant,
    throttled_until: Option<Instant>,
    /// Requests that need no answer, and may each get one all the same.
    unanswered: u64,
    /// Whether the broker has yet to answer.
    #[cfg_attr(not(feature = "tls"), allow(dead_code))]
    is_new: bool,
}

impl SocketTask {
    pub(super) fn new(address: Address, calls: mpsc::Receiver<Order>) -> Self {
        Self {
            address,
            calls,
            session: None,
            writer: FrameWriter::default(),
            open_calls: VecDeque::new(),
            waiting_since: Instant::now(),
            throttled_until: None,
            unanswered: 0,
            is_new: true,
        }
    }

    pub(super) async fn run(mut self, stream: Box<dyn Stream>, reader: FrameReader) {
        let Err(error) = self.serve(stream, reader).await else { return };
        let error = error.context(format_args!("broker {}", self.address));
        tracing::debug!(%error, "connection ended");
        self.calls.close();
        self.open_calls.extend(self.session.into_iter().flat_map(|session| session.held));
        while let Ok(order) = self.calls.try_recv() {
            if let Order::Call(call) = order {
                self.open_calls.push_back(call);
            }
        }
        for call in self.open_calls {
            let _ = (call.on_response)(Err(error.clone()));
        }
    }

    /// Ends well when the last handle is dropped.
    async fn serve(&mut self, stream: Box<dyn Stream>, mut reader: FrameReader) -> Result<()> {
        let (mut input, mut output) = tokio::io::split(stream);
        let mut alarm = Alarm::new();
        loop {
            let due = self.next_deadline();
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
                frame = reader.read(&mut input) => self.on_frame(frame.map_err(|error| self.broken(error))?)?,
                order = self.calls.recv(), if may_take => match order {
                    Some(Order::Call(call)) => match &mut self.session {
                        Some(session) if session.is_due() => session.held.push_back(call),
                        _ => self.on_call(call),
                    },
                    Some(Order::Keep(session)) => self.session = Some(session),
                    None => return Ok(()),
                },
                calls = renewing => calls?.into_iter().for_each(|call| self.on_call(call)),
                () = alarm.ring_by(due) => self.on_alarm(Instant::now())?,
            }
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.throttled_until.or_else(|| Some(self.waiting_since + self.open_calls.front()?.timeout))
    }

    fn on_call(&mut self, mut call: Call) {
        if self.open_calls.is_empty() {
            self.waiting_since = Instant::now();
        }
        self.unanswered += u64::from(!call.expects_response);
        self.writer.push(std::mem::take(&mut call.frame));
        self.open_calls.push_back(call);
    }

    fn finish_unanswered_calls(&mut self) {
        while let Some(index) = self.open_calls.iter().position(|call| !call.expects_response) {
            if let Some(call) = self.open_calls.remove(index) {
                let _ = (call.on_response)(Ok(Bytes::new()));
            }
        }
    }

    fn on_frame(&mut self, mut frame: Bytes) -> Result<()> {
        self.is_new = false;
        let id = frame.try_get_i32().ok();
        let is_awaited = |call: &Call| call.expects_response && Some(call.correlation_id) == id;
        let call =
            if self.open_calls.front().is_some_and(is_awaited) { self.open_calls.pop_front() } else { None };
        let Some(call) = call else {
            // Some services answer even when acks are off.
            if self.unanswered > 0 {
                self.unanswered -= 1;
                return Ok(());
            }
            let text = "it answered a request that was not asked; check that it is a Kafka broker";
            return Err(Error::new(ErrorKind::Protocol, text));
        };
        let throttle = (call.on_response)(Ok(frame))?;
        self.waiting_since = Instant::now();
        if !throttle.is_zero() {
            self.throttled_until = Some(self.waiting_since + throttle.min(MAX_THROTTLE));
        }
        Ok(())
    }

    fn on_alarm(&mut self, now: Instant) -> Result<()> {
        if self.next_deadline().is_none_or(|due| now < due) {
            return Ok(());
        }
        if self.throttled_until.take().is_some() {
            self.waiting_since = now;
            return Ok(());
        }
        Err(Error::new(ErrorKind::Timeout, format!("no answer within {:.1?}", now - self.waiting_since)))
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
