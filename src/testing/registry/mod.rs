//! A schema registry inside the process.

mod api;
mod compatibility;
mod store;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::store::{Refusal, Store};
use super::network::ACCEPT_BACKOFF;
use crate::registry::Registry;
use crate::registry::references::MAX_SCHEMA_BYTES;
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Result};

/// A schema is escaped inside the request's JSON, which can double its size.
const MAX_REQUEST_BYTES: usize = 2 * MAX_SCHEMA_BYTES;

/// A schema registry inside the process, for tests and examples. It needs the feature `schema-registry`.
///
/// It serves Confluent's API on loopback, so other clients can use it too, and it stops when it is dropped. As in
/// Confluent's registry, a subject's compatibility is `BACKWARD` unless you set another. To check that of
/// Protobuf it needs the feature `protobuf-reflect`.
///
/// ```
/// use ottla::ErrorKind;
/// use ottla::registry::Schema;
/// use ottla::testing::TestRegistry;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
/// let server = TestRegistry::start().await?;
/// let registry = server.client();
/// registry.register("totals-value", &Schema::avro(r#""long""#)).await?;
///
/// let refused = registry.register("totals-value", &Schema::avro(r#""string""#)).await.unwrap_err();
/// assert_eq!(refused.kind(), ErrorKind::IncompatibleSchema);
/// # Ok(()) }
/// ```
pub struct TestRegistry {
    url: String,
    state: Arc<Mutex<State>>,
    /// Dropping it ends the listener, and with that every connection.
    _listener: JoinSet<()>,
}

#[derive(Default)]
struct State {
    store: Store,
    requests: usize,
    failure: Option<u16>,
    delay: Duration,
    authorization: Option<String>,
}

impl TestRegistry {
    /// Starts an empty registry on a free port.
    pub async fn start() -> Result<Self> {
        Self::start_on(0).await
    }

    /// Starts an empty registry on this port of 127.0.0.1.
    pub async fn start_on(port: u16) -> Result<Self> {
        let cannot_listen = |error| {
            Error::new(ErrorKind::Network, format!("the schema registry cannot listen on 127.0.0.1:{port}"))
                .with_source(error)
                .with_remedy("choose another port")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot_listen)?;
        let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
        let (state, mut task) = (Arc::<Mutex<State>>::default(), JoinSet::new());
        task.spawn(listen(listener, state.clone()));
        Ok(Self { url, state, _listener: task })
    }

    /// Such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A new client of it, with the default settings and an empty cache.
    pub fn client(&self) -> Registry {
        Registry::new(self.url()).expect("its own URL is valid")
    }

    /// How many requests it has received, including those that it failed.
    pub fn request_count(&self) -> usize {
        self.state.lock().requests
    }

    /// Answers every request with this HTTP status, such as 503, until it is called with `None`.
    pub fn fail_with(&self, status: Option<u16>) {
        self.state.lock().failure = status;
    }

    /// Waits this long before each answer.
    pub fn set_latency(&self, time: Duration) {
        self.state.lock().delay = time;
    }

    /// Answers 401 unless a request's `Authorization` header has this value, such as `Bearer abc`.
    pub fn require_authorization(&self, value: Option<&str>) {
        self.state.lock().authorization = value.map(str::to_owned);
    }
}

async fn listen(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let state = state.clone();
        let service = service_fn(move |request| respond(state.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, json) = match answer(&state, request).await {
        Ok(json) => (200, json),
        Err(refusal) => (refusal.status(), json!({"error_code": refusal.code, "message": refusal.message})),
    };
    let mut response = Response::new(Full::from(json.to_string()));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/vnd.schemaregistry.v1+json"));
    Ok(response)
}

async fn answer(state: &Mutex<State>, request: Request<Incoming>) -> Result<Value, Refusal> {
    let delay = {
        let mut state = state.lock();
        state.requests += 1;
        state.delay
    };
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
    let body =
        body.map_err(|error| Refusal::new(413, format!("cannot read the request: {error}")))?.to_bytes();
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let mut state = state.lock();
    if let Some(status) = state.failure {
        return Err(Refusal::new(status.into(), "the test registry was told to fail"));
    }
    let given = head.headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
    if state.authorization.as_ref().is_some_and(|required| given != Some(required.as_bytes())) {
        return Err(Refusal::new(401, "Unauthorized"));
    }
    api::handle(&mut state.store, &head.method, &head.uri, &body)
}

impl std::fmt::Debug for TestRegistry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TestRegistry").field("url", &self.url).finish_non_exhaustive()
    }
}
