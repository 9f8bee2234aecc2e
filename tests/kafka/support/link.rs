//! A proxy between a client and the brokers that limits, delays or drops traffic.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla::net::{Connector, Stream};
use ottla::testing::ApiKey;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

/// What a socket's buffer holds.
const BUFFER_BYTES: usize = 64 << 10;
const PACKET_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub(crate) struct LinkConditions {
    /// The rate of each connection, in each direction.
    pub(crate) bytes_per_second: Option<u32>,
    /// If set, the rate is limited only for this broker's address.
    pub(crate) only_at: Option<String>,
    /// The delay in each direction.
    pub(crate) delay: Duration,
    /// A connection that has been idle for longer carries nothing more, and stays open, as behind a NAT.
    pub(crate) idle_limit: Option<Duration>,
    /// A connection is closed when a request is larger, as by Azure Event Hubs.
    pub(crate) max_request_bytes: Option<usize>,
    /// A connection is closed when ApiVersions has a newer version, as by Azure Event Hubs.
    pub(crate) max_api_versions: Option<u8>,
    /// A Metadata request that names this topic is never answered.
    pub(crate) drops_metadata_of: Option<String>,
    /// Each request of this API takes this much longer to reach its broker.
    pub(crate) holds_up: Option<(ApiKey, Duration)>,
    pub(crate) is_frozen: bool,
}

#[derive(Clone)]
pub(crate) struct Link {
    brokers: Arc<dyn Connector>,
    conditions: Arc<Mutex<LinkConditions>>,
}

impl Link {
    pub(super) fn new(brokers: Arc<dyn Connector>, conditions: LinkConditions) -> Self {
        Self { brokers, conditions: Arc::new(Mutex::new(conditions)) }
    }

    /// From now on nothing gets through, and the connections stay open. To the brokers the client looks killed,
    /// and to the client the brokers look frozen.
    pub(crate) fn freeze(&self) {
        self.change(|conditions| conditions.is_frozen = true);
    }

    /// It applies to open connections too.
    pub(crate) fn change(&self, change: impl FnOnce(&mut LinkConditions)) {
        change(&mut self.conditions.lock().unwrap());
    }
}

#[ottla::async_trait]
impl Connector for Link {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let (from_broker, to_broker) = tokio::io::split(self.brokers.connect(host, port).await?);
        let (near, far) = tokio::io::duplex(BUFFER_BYTES);
        let (from_client, to_client) = tokio::io::split(far);
        let last_used = Mutex::new(Instant::now());
        let connection = Connection { address: format!("{host}:{port}"), link: self.clone(), last_used };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = connection.forward(from_client, to_broker, true) => {}
                _ = connection.forward(from_broker, to_client, false) => {}
            }
        });
        Ok(Box::new(near))
    }
}

struct Connection {
    address: String,
    link: Link,
    last_used: Mutex<Instant>,
}

impl Connection {
    async fn forward(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        has_requests: bool,
    ) -> io::Result<()> {
        let (sent, mut arriving) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
        let send = async {
            loop {
                let size = from.read_u32().await?;
                let limit = self.link.conditions.lock().unwrap().max_request_bytes;
                if has_requests && limit.is_some_and(|limit| size as usize > limit) {
                    return Ok(());
                }
                let mut packet = size.to_be_bytes().to_vec();
                let mut left = size as usize;
                while left > 0 {
                    let (start, length) = (packet.len(), left.min(PACKET_BYTES));
                    packet.resize(start + length, 0);
                    from.read_exact(&mut packet[start..]).await?;
                    left -= length;
                    if has_requests && start > 0 && self.is_unknown_version(&packet) {
                        return Ok(());
                    }
                    if has_requests && start > 0 && self.is_dropped_request(&packet) {
                        std::future::pending::<()>().await;
                    }
                    if let Some(time) = self.time_held_up(&packet).filter(|_| has_requests && start > 0) {
                        sleep(time).await;
                    }
                    let _ = sent.send((self.transmit(packet.len()).await, std::mem::take(&mut packet)));
                }
            }
        };
        let deliver = async {
            while let Some((time, packet)) = arriving.recv().await {
                if time > Instant::now() {
                    sleep_until(time).await;
                }
                to.write_all(&packet).await?;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            outcome = deliver => outcome,
            outcome = send => outcome,
        }
    }

    /// `packet` is the start of a request: its size, its API key, and more.
    fn is_dropped_request(&self, packet: &[u8]) -> bool {
        const METADATA: [u8; 2] = [0, 3];
        let conditions = self.link.conditions.lock().unwrap();
        let Some(topic) = &conditions.drops_metadata_of else { return false };
        packet[4..].starts_with(&METADATA)
            && packet.windows(topic.len()).any(|bytes| bytes == topic.as_bytes())
    }

    fn time_held_up(&self, packet: &[u8]) -> Option<Duration> {
        let (api, time) = self.link.conditions.lock().unwrap().holds_up?;
        let number = i16::from_be_bytes(*packet.get(4..)?.first_chunk()?);
        (ApiKey::from_number(number) == Some(api)).then_some(time)
    }

    fn is_unknown_version(&self, packet: &[u8]) -> bool {
        const API_VERSIONS: u8 = 18;
        let newest = self.link.conditions.lock().unwrap().max_api_versions;
        matches!(packet[4..], [0, API_VERSIONS, 0, version, ..] if newest.is_some_and(|newest| version > newest))
    }

    /// Takes as long as these bytes need to leave, and returns when they arrive.
    async fn transmit(&self, bytes: usize) -> Instant {
        let conditions = self.link.conditions.lock().unwrap().clone();
        let idle = self.last_used.lock().unwrap().elapsed();
        if conditions.is_frozen || conditions.idle_limit.is_some_and(|limit| idle > limit) {
            std::future::pending::<()>().await;
        }
        *self.last_used.lock().unwrap() = Instant::now();
        let is_limited = conditions.only_at.is_none_or(|address| address == self.address);
        if let Some(rate) = conditions.bytes_per_second.filter(|_| is_limited) {
            sleep(Duration::from_secs(bytes as u64) / rate).await;
        }
        Instant::now() + conditions.delay
    }
}
