//! Where byte streams come from. All I/O starts here, so a test can replace the network.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

/// How long one attempt has before the next starts beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(2);

/// A NAT or a load balancer usually drops a connection after 240 s of silence, and a JoinGroup can wait
/// for longer than that.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

/// A connection's bytes. Whatever has tokio's I/O traits is one.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Opens the client's connections: through a proxy or a tunnel, to another address, or with another
/// TLS stack. The client's own [`Tls`](super::Tls) and [`Sasl`](super::Sasl) run on top of it.
///
/// ```
/// use ottla::net::{Connector, Stream, TcpConnector};
///
/// /// Each broker's port is forwarded to this machine.
/// struct Forwarded;
///
/// #[ottla::async_trait]
/// impl Connector for Forwarded {
///     async fn connect(&self, _host: &str, port: u16) -> std::io::Result<Box<dyn Stream>> {
///         TcpConnector::default().connect("127.0.0.1", port).await
///     }
/// }
/// ```
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// Connects to a bootstrap address, or to one that a broker advertises. A failure is retried.
    /// It is cancelled at the client's `connect_timeout`, and when the connection is no longer wanted.
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>>;
}

#[async_trait]
impl<C: Connector + ?Sized> Connector for Arc<C> {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        (**self).connect(host, port).await
    }
}

/// The default: TCP with keepalive, to each of the name's addresses in turn.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TcpConnector;

#[async_trait]
impl Connector for TcpConnector {
    /// Resolves the name anew each time, since brokers move.
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let attempts: Vec<_> = lookup_host((host, port)).await?.map(TcpStream::connect).collect();
        let stream = first_to_succeed(attempts, |_| false).await.map_err(|mut errors| {
            errors.pop().unwrap_or_else(|| io::Error::other("the name has no address"))
        })?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
        Ok(Box::new(stream))
    }
}

/// Tries each in turn, but lets no silent one hold up the rest, or for long hold back an error that `is_telling`.
pub(crate) async fn first_to_succeed<T, E>(
    attempts: Vec<impl Future<Output = Result<T, E>>>,
    is_telling: impl Fn(&E) -> bool,
) -> Result<T, Vec<E>> {
    let mut waiting = attempts.into_iter();
    let mut running = FuturesUnordered::new();
    let (mut errors, mut patience) = (Vec::new(), PATIENCE);
    loop {
        running.extend(waiting.next());
        match timeout(HEAD_START, running.next()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(error))) => errors.push(error),
            Ok(None) => return Err(errors),
            Err(_) if waiting.len() > 0 || !errors.iter().any(&is_telling) => {}
            Err(_) if patience.is_zero() => return Err(errors),
            Err(_) => patience = patience.saturating_sub(HEAD_START),
        }
    }
}
