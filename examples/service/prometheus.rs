//! The page that Prometheus scrapes. A service with a web framework would add a route instead.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::common::Result;

const MAX_REQUEST_BYTES: u64 = 8 << 10;
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(5);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Serves until it is dropped.
pub(crate) struct Exporter {
    pub(crate) address: SocketAddr,
    _tasks: JoinSet<()>,
}

impl Exporter {
    pub(crate) async fn install(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.map_err(|error| format!("cannot serve metrics on port {port}: {error}"))?;
        let address = listener.local_addr()?;
        let metrics = PrometheusBuilder::new().install_recorder()?;
        let mut tasks = JoinSet::new();
        tasks.spawn(serve(listener, metrics.clone()));
        tasks.spawn(async move {
            loop {
                // Without this, samples would pile up while nobody scrapes.
                sleep(UPKEEP_INTERVAL).await;
                metrics.run_upkeep();
            }
        });
        Ok(Self { address, _tasks: tasks })
    }
}

async fn serve(listener: TcpListener, metrics: PrometheusHandle) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let _ = timeout(SCRAPE_TIMEOUT, respond(stream, &metrics)).await;
            }
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn respond(mut stream: TcpStream, metrics: &PrometheusHandle) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let is_scrape = lines.next_line().await?.is_some_and(|line| line.starts_with("GET /metrics "));
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let (status, body) =
        if is_scrape { ("200 OK", metrics.render()) } else { ("404 Not Found", String::new()) };
    let headers = format!("Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}", body.len());
    stream
        .write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{body}").as_bytes())
        .await
}
