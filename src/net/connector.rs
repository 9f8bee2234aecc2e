//! Where byte streams come from. All I/O starts here, so a test can replace the network.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

/// How long one attempt has before the next starts beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[async_trait]
pub(crate) trait Connector: Send + Sync + 'static {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>>;
}

pub(crate) struct TcpConnector;

#[async_trait]
impl Connector for TcpConnector {
    /// Resolves the name anew each time, since brokers move.
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let attempts: Vec<_> = lookup_host((host, port)).await?.map(TcpStream::connect).collect();
        let stream = first_to_succeed(attempts).await.map_err(|mut errors| {
            errors.pop().unwrap_or_else(|| io::Error::other("the name has no address"))
        })?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}

/// Tries each in turn, but lets no silent one hold up the rest.
pub(crate) async fn first_to_succeed<T, E>(
    attempts: Vec<impl Future<Output = Result<T, E>>>,
) -> Result<T, Vec<E>> {
    let mut waiting = attempts.into_iter();
    let mut running = FuturesUnordered::new();
    let mut errors = Vec::new();
    loop {
        running.extend(waiting.next());
        match timeout(HEAD_START, running.next()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(error))) => errors.push(error),
            Ok(None) => return Err(errors),
            Err(_) => {}
        }
    }
}
