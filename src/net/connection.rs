//! A handle to one open connection.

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
use super::usage::{ClusterContact, Usage};
use super::versions::BrokerVersions;
use super::{Address, Connector, Sasl, Stream};
use crate::buffer_pool::ResponseBufferPool;
use crate::monitoring::Traffic;
use crate::wire::messages::{ApiVersionsRequest, MetadataRequest};
use crate::wire::{self, ApiKey, Request};
use crate::{Error, ErrorCode, ErrorKind, Result};

/// Requests that the socket's task has not yet picked up.
const MAX_QUEUED_CALLS: usize = 1024;

pub(crate) struct ConnectionSettings {
    pub(crate) connector: Arc<dyn Connector>,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) spares: Arc<ResponseBufferPool>,
    pub(crate) client_id: Arc<str>,
    pub(crate) connect_timeout: Duration,
    pub(crate) max_idle: Duration,
    pub(crate) contact: Arc<ClusterContact>,
    pub(crate) tls: Option<TlsClient>,
    pub(crate) sasl: Option<Sasl>,
}

/// The broker that a connection is meant to reach (KIP-1242).
pub(crate) struct Destination {
    pub(crate) cluster_id: String,
    pub(crate) node_id: i32,
}

/// The socket closes when the last clone, and the last wait for a response, is dropped.
#[derive(Clone)]
pub(crate) struct Connection {
    line: Arc<Line>,
    pub(crate) versions: Arc<BrokerVersions>,
    /// Whether the broker has said that it is the [`Destination`].
    pub(crate) has_confirmed_destination: bool,
    /// `None` until the broker is known to belong to the client's cluster.
    pub(crate) cluster_epoch: Option<u32>,
    /// How long the broker took to tell its versions, which is mostly the time on the network.
    pub(crate) round_trip: Duration,
}

struct Line {
    address: Address,
    client_id: Arc<str>,
    calls: mpsc::Sender<Order>,
    next_correlation_id: AtomicI32,
    traffic: Arc<Traffic>,
    contact: Arc<ClusterContact>,
    usage: Arc<Usage>,
}

impl Connection {
    /// Boxed, or TLS and SASL would be compiled again in each crate that awaits a request.
    pub(crate) fn open<'a>(
        address: &'a Address,
        destination: Option<Destination>,
        settings: &'a ConnectionSettings,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let limit = settings.connect_timeout;
            timeout(limit, Self::connect(address, destination, settings)).await.unwrap_or_else(|_| {
                Err(Error::new(ErrorKind::Timeout, format!("broker {address}: no answer within {limit:?}")))
            })
        })
    }

    async fn connect(
        address: &Address,
        destination: Option<Destination>,
        settings: &ConnectionSettings,
    ) -> Result<Self> {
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
        // Before SASL, Kafka answers ApiVersions without looking at the destination.
        let destination = destination.filter(|_| settings.sasl.is_none());
        let connection = Self::over(stream, address, destination, settings).await?;
        if let Some(sasl) = &settings.sasl {
            connection.authenticate(sasl.clone(), settings.connect_timeout).await?;
        }
        Ok(connection)
    }

    /// Agrees on versions, and no more.
    pub(super) async fn over(
        stream: Box<dyn Stream>,
        address: &Address,
        destination: Option<Destination>,
        settings: &ConnectionSettings,
    ) -> Result<Self> {
        let (calls, queue) = mpsc::channel(MAX_QUEUED_CALLS);
        let reader = FrameReader::new(settings.spares.clone());
        tokio::spawn(SocketTask::new(address.clone(), queue, reader, settings.max_idle).run(stream));
        let line = Line {
            address: address.clone(),
            client_id: settings.client_id.clone(),
            calls,
            next_correlation_id: AtomicI32::new(0),
            traffic: settings.traffic.clone(),
            contact: settings.contact.clone(),
            usage: Arc::new(Usage::new()),
        };
        let mut connection = Self {
            line: Arc::new(line),
            versions: Arc::default(),
            has_confirmed_destination: false,
            cluster_epoch: None,
            round_trip: Duration::ZERO,
        };
        connection.negotiate(destination, settings.connect_timeout).await?;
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
            traffic: self.line.traffic.clone(),
            contact: self.line.contact.clone(),
            usage: self.line.usage.clone(),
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

    async fn negotiate(&mut self, mut destination: Option<Destination>, limit: Duration) -> Result<()> {
        let mut version = *ApiKey::ApiVersions.versions().end();
        loop {
            let request = ApiVersionsRequest {
                client_software_name: env!("CARGO_PKG_NAME").to_owned(),
                client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
                cluster_id: destination.as_ref().map(|to| to.cluster_id.clone()),
                node_id: destination.as_ref().map_or(-1, |to| to.node_id),
            };
            let asked = Instant::now();
            let (response, _) = self.send_version(&request, Ok(version), limit).await?;
            self.round_trip = asked.elapsed();
            self.versions = Arc::new(BrokerVersions::new(&response));
            match response.error_code {
                // Always go lower, or a confused broker keeps us here.
                ErrorCode::UNSUPPORTED_VERSION if version > 0 => {
                    version = self.versions.newest(ApiKey::ApiVersions).clamp(0, version - 1);
                }
                // It may be another broker of the right cluster, which the caller can find out.
                ErrorCode::REBOOTSTRAP_REQUIRED if destination.is_some() => destination = None,
                code => {
                    self.has_confirmed_destination = destination.is_some() && version >= 5;
                    return Error::check(code).map_err(|error| self.blame(error));
                }
            }
        }
    }

    /// The smallest request that every broker answers at once.
    pub(crate) fn ask_cluster_id(
        &self,
        limit: Duration,
    ) -> impl Future<Output = Result<Option<String>>> + Send + use<> {
        let response = self.send(&MetadataRequest::about(Some(Vec::new())), limit);
        async move {
            let response = response.await?;
            Error::check(response.error_code)?;
            Ok(response.cluster_id.filter(|id| !id.is_empty()))
        }
    }

    /// Marks the broker as one of the client's cluster, until that is replaced.
    pub(crate) fn in_cluster(self, epoch: u32) -> Self {
        Self { cluster_epoch: Some(epoch), ..self }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.line.address
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.line.calls.is_closed()
            && self.cluster_epoch.is_none_or(|epoch| epoch == self.line.contact.epoch())
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.line, &other.line)
    }

    pub(crate) fn open_requests(&self) -> usize {
        self.line.usage.open_requests()
    }

    pub(crate) fn idle_time(&self) -> Duration {
        self.line.usage.idle_time()
    }

    /// How long one attempt may wait, of a call that has `limit` for all. A connection that has been used
    /// before may have died without a word, so it must leave time to try a new one.
    pub(crate) fn attempt_timeout(&self, limit: Duration) -> Duration {
        if self.line.usage.is_first_try() { limit } else { limit / 3 }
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
        self.versions.choose(request).map_err(|error| self.blame(error))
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
        let permit = self.line.calls.try_reserve().map_err(|_| self.unusable())?;
        let on_response = self.measured(R::API, frame.iter().map(|part| part.len()).sum(), on_response);
        permit.send(Order::Call(Call { correlation_id, frame, timeout, expects_response, on_response }));
        Ok(())
    }

    fn measured(&self, api: ApiKey, sent: usize, on_response: OnResponse) -> OnResponse {
        let (requests, queued) = (self.line.traffic.requests(api), Instant::now());
        let usage = self.line.usage.clone();
        let contact = self.cluster_epoch.map(|_| self.line.contact.clone());
        usage.on_request();
        Box::new(move |bytes| {
            let (received, now) = (bytes.as_ref().map_or(0, |bytes| bytes.len()), Instant::now());
            usage.on_request_ended(now);
            if let Some(contact) = contact.filter(|_| received > 0) {
                contact.on_response(now);
            }
            let throttle = on_response(bytes);
            requests.record(sent, received, now - queued, throttle.as_ref().ok().copied());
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
