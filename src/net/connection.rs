//! A handle to one open connection.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::TryFutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::frame::FrameReader;
use super::session::Session;
use super::socket_task::{Call, OnResponse, Order, SocketTask};
use super::tls::TlsClient;
use super::{Address, Connector, Sasl, Stream};
use crate::monitoring::Traffic;
use crate::spares::ResponseSpares;
use crate::wire::messages::ApiVersionsRequest;
use crate::wire::{self, ApiKey, Request};
use crate::{Error, ErrorCode, ErrorKind, Result};

/// Requests that the socket's task has not yet picked up.
const MAX_QUEUED_CALLS: usize = 1024;

pub(crate) struct ConnectionSettings {
    pub(crate) connector: Arc<dyn Connector>,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) spares: Arc<ResponseSpares>,
    pub(crate) client_id: Arc<str>,
    pub(crate) connect_timeout: Duration,
    pub(crate) tls: Option<TlsClient>,
    pub(crate) sasl: Option<Sasl>,
}

/// The socket closes when the last clone, and the last wait for a response, is dropped.
#[derive(Clone)]
pub(crate) struct Connection {
    line: Arc<Line>,
    traffic: Arc<Traffic>,
    /// What the broker at the other end speaks, by API key.
    versions: Arc<BTreeMap<i16, RangeInclusive<i16>>>,
    /// The cluster's finalized `transaction.version` when the connection opened, or 0.
    pub(crate) transaction_version: i16,
    /// How long the broker took to tell its versions, which is mostly the time on the network.
    pub(crate) round_trip: Duration,
}

struct Line {
    address: Address,
    client_id: Arc<str>,
    calls: mpsc::Sender<Order>,
    next_correlation_id: AtomicI32,
}

impl Connection {
    /// Boxed, or TLS and SASL would be compiled again in each crate that awaits a request.
    pub(crate) fn open<'a>(
        address: &'a Address,
        settings: &'a ConnectionSettings,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let limit = settings.connect_timeout;
            timeout(limit, Self::connect(address, settings)).await.unwrap_or_else(|_| {
                Err(Error::new(ErrorKind::Timeout, format!("broker {address}: no answer within {limit:?}")))
            })
        })
    }

    async fn connect(address: &Address, settings: &ConnectionSettings) -> Result<Self> {
        let stream = settings.connector.connect(&address.host, address.port).await;
        let stream =
            stream.map_err(|error| Error::new(ErrorKind::Network, format!("broker {address}: {error}")))?;
        #[cfg(feature = "tls")]
        let stream = match &settings.tls {
            Some(tls) => match tls.secure(stream, address).await {
                Ok(stream) => stream,
                Err(error) => return Err(super::probe::explain_handshake(error, address, settings).await),
            },
            None => stream,
        };
        let connection = Self::over(stream, address, settings).await?;
        if let Some(sasl) = &settings.sasl {
            connection.authenticate(sasl.clone(), settings.connect_timeout).await?;
        }
        Ok(connection)
    }

    /// Agrees on versions, and no more.
    pub(super) async fn over(
        stream: Box<dyn Stream>,
        address: &Address,
        settings: &ConnectionSettings,
    ) -> Result<Self> {
        let (calls, queue) = mpsc::channel(MAX_QUEUED_CALLS);
        let reader = FrameReader::new(settings.spares.clone());
        tokio::spawn(SocketTask::new(address.clone(), queue).run(stream, reader));
        let client_id = settings.client_id.clone();
        let line =
            Line { address: address.clone(), client_id, calls, next_correlation_id: AtomicI32::new(0) };
        let mut connection = Self {
            line: Arc::new(line),
            traffic: settings.traffic.clone(),
            versions: Arc::default(),
            transaction_version: 0,
            round_trip: Duration::ZERO,
        };
        connection.negotiate(settings.connect_timeout).await?;
        Ok(connection)
    }

    /// If the session has an end, the socket's task gets the means to renew it.
    async fn authenticate(&self, sasl: Sasl, limit: Duration) -> Result<()> {
        let Some(renew_at) = sasl.authenticate(self, limit).await? else { return Ok(()) };
        let (calls, own_calls) = mpsc::channel(1);
        let line = Line {
            address: self.address().clone(),
            client_id: self.line.client_id.clone(),
            calls,
            // Far from the ids of other calls, whose unwanted answers may still be on their way.
            next_correlation_id: AtomicI32::new(i32::MAX / 2),
        };
        let side_door = Self { line: Arc::new(line), ..self.clone() };
        let renew = Box::new(move || {
            let (sasl, connection) = (sasl.clone(), side_door.clone());
            Box::pin(async move {
                let late = |_| Error::new(ErrorKind::Timeout, format!("it took more than {limit:?}"));
                timeout(limit, sasl.authenticate(&connection, limit)).await.map_err(late)?
            }) as _
        });
        let session = Box::new(Session::new(renew_at, renew, own_calls));
        self.line.calls.try_send(Order::Keep(session)).map_err(|_| self.unusable())
    }

    async fn negotiate(&mut self, limit: Duration) -> Result<()> {
        let request = ApiVersionsRequest {
            client_software_name: env!("CARGO_PKG_NAME").to_owned(),
            client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Default::default()
        };
        let mut version = *ApiKey::ApiVersions.versions().end();
        loop {
            let asked = Instant::now();
            let (response, _) = self.send_version(&request, Ok(version), limit).await?;
            self.round_trip = asked.elapsed();
            let ranges = response.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version));
            self.versions = Arc::new(ranges.collect());
            let mut features = response.finalized_features.iter().flatten();
            let feature = features.find(|feature| feature.name == "transaction.version");
            self.transaction_version = feature.map_or(0, |feature| feature.max_version_level);
            if response.error_code != ErrorCode::UNSUPPORTED_VERSION || version == 0 {
                return Error::check(response.error_code).map_err(|error| self.blame(error));
            }
            // Always go lower, or a confused broker keeps us here.
            let offered = self.versions.get(&(ApiKey::ApiVersions as i16)).map_or(0, |range| *range.end());
            version = offered.clamp(0, version - 1);
        }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.line.address
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.line.calls.is_closed()
    }

    /// Queues the request now, so requests leave in the order of these calls. If no response comes
    /// within `limit` of its turn, the connection closes.
    pub(crate) fn send<R: Request>(
        &self,
        request: &R,
        limit: Duration,
    ) -> impl Future<Output = Result<R::Response>> + Send + use<R> {
        self.send_sized(request, limit).map_ok(|(response, _)| response)
    }

    /// Like [`send`](Self::send), with the size of the buffer that the response's byte strings keep alive.
    pub(crate) fn send_sized<R: Request>(
        &self,
        request: &R,
        limit: Duration,
    ) -> impl Future<Output = Result<(R::Response, usize)>> + Send + use<R> {
        self.send_version(request, self.version_for(request), limit)
    }

    /// Like [`send`](Self::send), for a request that gets no response. Done once it is written.
    pub(crate) fn send_unanswered<R: Request>(
        &self,
        request: &R,
        limit: Duration,
    ) -> impl Future<Output = Result<()>> + Send + use<R> {
        let (reply, outcome) = oneshot::channel();
        let on_written = Box::new(move |written: Result<_>| {
            let _ = reply.send(written.map(drop));
            Ok(Duration::ZERO)
        });
        let queued = self
            .version_for(request)
            .and_then(|version| self.queue(request, version, limit, false, on_written));
        self.clone().wait(queued, outcome)
    }

    /// The highest version that both sides speak.
    pub(crate) fn version_for<R: Request>(&self, request: &R) -> Result<i16> {
        let ours = request.versions();
        let theirs = self.versions.get(&(R::API as i16));
        let shared = theirs.map(|theirs| *ours.start().max(theirs.start())..=*ours.end().min(theirs.end()));
        shared.filter(|shared| !shared.is_empty()).map(|shared| *shared.end()).ok_or_else(|| {
            let theirs = theirs.map_or("none".to_owned(), |range| format!("{range:?}"));
            let text = format!(
                "its versions of {:?} are {theirs}, and ottla needs one of {ours:?}; use Kafka 2.8 or later",
                R::API
            );
            self.blame(Error::new(ErrorKind::Unsupported, text))
        })
    }

    fn send_version<R: Request>(
        &self,
        request: &R,
        version: Result<i16>,
        limit: Duration,
    ) -> impl Future<Output = Result<(R::Response, usize)>> + Send + use<R> {
        let (reply, outcome) = oneshot::channel();
        let queued = version.and_then(|version| {
            let line = Arc::downgrade(&self.line);
            let on_response = Box::new(move |bytes: Result<Bytes>| {
                let size = bytes.as_ref().map_or(0, Bytes::len);
                let response = bytes.and_then(|bytes| {
                    wire::decode_response::<R>(bytes, version).map_err(|fault| {
                        let broker = line.upgrade().map(|line| line.address.to_string()).unwrap_or_default();
                        let text = format!("the {:?} response of {broker} is malformed: {fault}", R::API);
                        Error::new(ErrorKind::Protocol, text)
                    })
                });
                let throttle = response.as_ref().map(R::throttle_millis).map_err(Error::clone);
                let _ = reply.send(response.map(|response| (response, size)));
                throttle.map(|millis| Duration::from_millis(millis.max(0) as u64))
            });
            self.queue(request, version, limit, true, on_response)
        });
        self.clone().wait(queued, outcome)
    }

    fn queue<R: Request>(
        &self,
        request: &R,
        version: i16,
        timeout: Duration,
        expects_response: bool,
        on_response: OnResponse,
    ) -> Result<()> {
        let correlation_id = self.line.next_correlation_id.fetch_add(1, Ordering::Relaxed) & i32::MAX;
        let frame =
            wire::encode_request(request, version, correlation_id, &self.line.client_id).map_err(|_| {
                Error::invalid(format!(
                    "a text in the {:?} request is longer than 32767 bytes; shorten it",
                    R::API
                ))
            })?;
        let on_response = self.measured(R::API, frame.iter().map(|part| part.len()).sum(), on_response);
        let call = Call { correlation_id, frame, timeout, expects_response, on_response };
        self.line.calls.try_send(Order::Call(call)).map_err(|_| self.unusable())
    }

    fn measured(&self, api: ApiKey, sent: usize, on_response: OnResponse) -> OnResponse {
        let (requests, queued) = (self.traffic.requests(api), Instant::now());
        Box::new(move |bytes| {
            let (received, latency) = (bytes.as_ref().map_or(0, |bytes| bytes.len()), queued.elapsed());
            let throttle = on_response(bytes);
            requests.record(sent, received, latency, throttle.as_ref().ok().copied());
            throttle
        })
    }

    async fn wait<T>(self, queued: Result<()>, outcome: oneshot::Receiver<Result<T>>) -> Result<T> {
        queued?;
        outcome.await.unwrap_or_else(|_| Err(self.unusable()))
    }

    fn unusable(&self) -> Error {
        self.blame(Error::new(
            ErrorKind::Network,
            "the connection is closed, or has too many requests waiting",
        ))
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format_args!("broker {}", self.address()))
    }
}
