//! The network between the hosts and the brokers. It delays and drops frames, closes connections, and replays
//! stale responses. Its links can be slow, it drops idle connections, and an address can lead to another
//! cluster.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla::async_trait;
use ottla::net::{Connector, Stream};
use ottla::testing::ApiKey;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, duplex, sink, split};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use crate::rng::SeededRng;
use crate::workload::Signals;

const PIPE_BYTES: usize = 64 << 10;
/// A NAT or a load balancer forgets a connection that is idle for this long, and tells neither end.
pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(240);
/// A slow link passes its bytes in pieces that take this long.
const PIECE_TIME: Duration = Duration::from_millis(200);
/// How many earlier responses to one request are kept, to be replayed as stale ones.
const OLD_RESPONSES: usize = 6;
/// The position of the correlation id in a request and in a response, after the frame's size.
const IN_REQUEST: std::ops::Range<usize> = 8..12;
const IN_RESPONSE: std::ops::Range<usize> = 4..8;

/// What can happen to one request or response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FrameFault {
    Delay,
    /// This can outlast the request timeout, so that the request is handled after its retry.
    LongDelay,
    /// The connection is closed.
    Disconnect,
    /// The connection stays open, and carries nothing more.
    Silence,
    HalfThenDisconnect,
    HalfThenSilence,
    HalfThenDelay,
}

impl FrameFault {
    pub(super) const ALL: [Self; 7] = [
        Self::Delay,
        Self::LongDelay,
        Self::Disconnect,
        Self::Silence,
        Self::HalfThenDisconnect,
        Self::HalfThenSilence,
        Self::HalfThenDelay,
    ];
}

#[derive(Clone, Debug, Default)]
pub(super) struct NetworkFaults {
    pub(super) kinds: Vec<FrameFault>,
    /// One frame in this many gets a fault.
    pub(super) odds: u64,
    /// One Metadata or FindCoordinator request in this many gets an earlier response.
    pub(super) stale_odds: u64,
    /// Whether a stale response must be one that the same client has received before.
    pub(super) replays_only_own_responses: bool,
}

/// The two ends of a connection. `None` stands for any.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub(super) process: Option<u16>,
    pub(super) broker: Option<i32>,
}

impl Link {
    fn covers(self, other: Self) -> bool {
        self.process.is_none_or(|_| self.process == other.process)
            && self.broker.is_none_or(|_| self.broker == other.broker)
    }
}

/// The process that may get an earlier response (`None` for any), and the request without its correlation id.
type LookupKey = (Option<u16>, Vec<u8>);

#[derive(Default)]
struct State {
    network_faults: NetworkFaults,
    /// The bytes per second of each connection on these links, in each direction.
    rates: Vec<(Link, usize)>,
    /// The processes whose requests count toward `largest_request_bytes`.
    measured: Vec<u16>,
    /// With its size in front.
    largest_request_bytes: usize,
    /// A broker, and the cluster that its address leads to instead.
    foreign: Option<(i32, Arc<dyn Connector>)>,
    /// Nothing passes on each of these links until its time.
    holds: Vec<(Link, Instant)>,
    old_responses: BTreeMap<LookupKey, VecDeque<Vec<u8>>>,
    has_traffic: bool,
    delayed_frames: usize,
}

#[derive(Clone)]
pub(super) struct Network {
    cluster: Arc<dyn Connector>,
    /// The network runs beside the brokers, and goes on while a host is frozen or after it has died.
    runtime: Handle,
    rng: SeededRng,
    state: Arc<Mutex<State>>,
}

impl Network {
    pub(super) fn new(cluster: Arc<dyn Connector>, runtime: Handle, rng: SeededRng) -> Self {
        Self { cluster, runtime, rng, state: Arc::default() }
    }

    pub(super) fn connector(&self, process: u16, signals: Arc<Signals>) -> Arc<dyn Connector> {
        Arc::new(HostConnector { network: self.clone(), process, signals })
    }

    pub(super) fn limit_rate(&self, link: Link, bytes_per_second: usize) {
        self.with(|state| state.rates.push((link, bytes_per_second)));
    }

    pub(super) fn measure_requests_of(&self, process: u16) {
        self.with(|state| state.measured.push(process));
    }

    pub(super) fn largest_request_bytes(&self) -> usize {
        self.with(|state| state.largest_request_bytes)
    }

    /// Only new connections are affected.
    pub(super) fn set_foreign_broker(&self, foreign: Option<(i32, Arc<dyn Connector>)>) {
        self.with(|state| state.foreign = foreign);
    }

    pub(super) fn set_faults(&self, network_faults: NetworkFaults) {
        self.with(|state| state.network_faults = network_faults);
    }

    pub(super) fn hold(&self, link: Link, time: Duration) {
        let _clock = self.runtime.enter();
        self.with(|state| state.holds.push((link, Instant::now() + time)));
    }

    /// Whether a frame has moved since the last call.
    pub(super) fn has_traffic(&self) -> bool {
        self.with(|state| std::mem::take(&mut state.has_traffic))
    }

    /// Whether no frame is being delayed, so that none can still arrive late.
    pub(super) fn is_clear(&self) -> bool {
        self.with(|state| state.delayed_frames == 0)
    }

    async fn delay_until(&self, until: Instant) {
        struct Delayed<'a>(&'a Network);
        impl Drop for Delayed<'_> {
            fn drop(&mut self) {
                self.0.with(|state| state.delayed_frames -= 1);
            }
        }
        self.with(|state| state.delayed_frames += 1);
        let _delayed = Delayed(self);
        sleep_until(until).await;
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        work(&mut self.state.lock().unwrap())
    }

    /// Runs until the broker's side closes, because a request that was sent is handled even if its client is
    /// gone.
    async fn relay(self, link: Link, client: impl Stream, broker: impl Stream) {
        let (mut from_client, mut to_client) = split(client);
        let (mut from_broker, mut to_broker) = split(broker);
        let lookups = Mutex::new(VecDeque::new());
        let last_use = Mutex::new(Instant::now());
        let was_idle_too_long =
            || std::mem::replace(&mut *last_use.lock().unwrap(), Instant::now()).elapsed() >= IDLE_LIMIT;
        let requests = async {
            while let Ok(request) = read_frame(&mut from_client).await {
                if was_idle_too_long() {
                    let _ = copy(&mut from_client, &mut sink()).await;
                    return;
                }
                self.with(|state| {
                    if link.process.is_some_and(|process| state.measured.contains(&process)) {
                        state.largest_request_bytes = state.largest_request_bytes.max(request.len());
                    }
                });
                lookups.lock().unwrap().push_back(lookup_in(&request));
                if !self.forward(link, &request, &mut to_broker, &mut from_client).await {
                    return;
                }
            }
            let _ = to_broker.shutdown().await;
            std::future::pending().await
        };
        let responses = async {
            while let Ok(mut response) = read_frame(&mut from_broker).await {
                *last_use.lock().unwrap() = Instant::now();
                if let Some(Some(lookup)) = lookups.lock().unwrap().pop_front() {
                    self.maybe_make_stale(link, lookup, &mut response);
                }
                if !self.forward(link, &response, &mut to_client, &mut from_broker).await {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = requests => {}
            () = responses => {}
        }
    }

    /// Passes one frame on, with any fault. Returns whether the connection stays open.
    async fn forward(
        &self,
        link: Link,
        frame: &[u8],
        to: &mut (impl AsyncWrite + Unpin),
        from: &mut (impl AsyncRead + Unpin),
    ) -> bool {
        use FrameFault::*;
        let rng = &self.rng;
        let (fault, held_until) = self.with(|State { network_faults, holds, .. }| {
            let has_fault = !network_faults.kinds.is_empty() && rng.one_in(network_faults.odds);
            holds.retain(|(_, until)| *until > Instant::now());
            let held_until =
                holds.iter().filter(|(held, _)| held.covers(link)).map(|(_, until)| *until).max();
            (has_fault.then(|| rng.pick(&network_faults.kinds)), held_until)
        });
        if let Some(until) = held_until {
            self.delay_until(until).await;
        }
        let is_halved = matches!(fault, Some(HalfThenDisconnect | HalfThenSilence | HalfThenDelay));
        let (first, rest) =
            frame.split_at(if is_halved { rng.below(frame.len() as u64) as usize } else { 0 });
        self.transfer(link, first, to).await;
        match fault {
            None => {}
            Some(Delay | HalfThenDelay) => self.delay_until(Instant::now() + rng.time(500)).await,
            Some(LongDelay) => self.delay_until(Instant::now() + rng.time(100) * 100).await,
            Some(Disconnect | HalfThenDisconnect) => return false,
            Some(Silence | HalfThenSilence) => {
                let _ = copy(from, &mut sink()).await;
                return false;
            }
        }
        self.transfer(link, rest, to).await;
        self.with(|state| state.has_traffic = true);
        true
    }

    /// Writes as fast as the link allows.
    async fn transfer(&self, link: Link, bytes: &[u8], to: &mut (impl AsyncWrite + Unpin)) {
        let rate =
            self.with(|state| state.rates.iter().find(|(slow, _)| slow.covers(link)).map(|(_, rate)| *rate));
        let Some(rate) = rate else {
            let _ = to.write_all(bytes).await;
            return;
        };
        for piece in bytes.chunks((rate as f64 * PIECE_TIME.as_secs_f64()) as usize) {
            self.delay_until(Instant::now() + Duration::from_secs_f64(piece.len() as f64 / rate as f64))
                .await;
            if to.write_all(piece).await.is_err() {
                return;
            }
        }
    }

    fn maybe_make_stale(&self, link: Link, lookup: Vec<u8>, response: &mut Vec<u8>) {
        self.with(|State { network_faults, old_responses, .. }| {
            let old = old_responses
                .entry((link.process.filter(|_| network_faults.replays_only_own_responses), lookup))
                .or_default();
            let is_same = |other: &Vec<u8>| other[IN_RESPONSE.end..] == response[IN_RESPONSE.end..];
            if !old.back().is_some_and(is_same) {
                old.drain(..old.len().saturating_sub(OLD_RESPONSES));
                old.push_back(response.clone());
            }
            if self.rng.one_in(network_faults.stale_odds) {
                let mut stale = old[self.rng.below(old.len() as u64) as usize].clone();
                stale[IN_RESPONSE].copy_from_slice(&response[IN_RESPONSE]);
                *response = stale;
            }
        });
    }
}

/// For a request to which a lagging broker could give a stale response, its bytes without the correlation id.
fn lookup_in(request: &[u8]) -> Option<Vec<u8>> {
    let is = |api: ApiKey| request[4..6] == (api as i16).to_be_bytes();
    (is(ApiKey::Metadata) || is(ApiKey::FindCoordinator))
        .then(|| [&request[..IN_REQUEST.start], &request[IN_REQUEST.end..]].concat())
}

/// With its size in front.
async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let size = from.read_u32().await?;
    let mut frame = size.to_be_bytes().to_vec();
    frame.resize(4 + size as usize, 0);
    from.read_exact(&mut frame[4..]).await?;
    Ok(frame)
}

struct HostConnector {
    network: Network,
    process: u16,
    signals: Arc<Signals>,
}

#[async_trait]
impl Connector for HostConnector {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let id =
            host.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().map_err(io::Error::other)?;
        // A client that has not yet reached our cluster has no way to tell that another is the wrong one.
        let knows_its_cluster = self.signals.is_connected.load(Ordering::Relaxed);
        if !knows_its_cluster {
            // The process has started over with a new client.
            self.network
                .with(|state| state.old_responses.retain(|(process, _), _| *process != Some(self.process)));
        }
        let foreign = self.network.with(|state| state.foreign.clone());
        let foreign = foreign.filter(|(broker, _)| *broker == id && knows_its_cluster);
        let cluster = foreign.as_ref().map_or(&self.network.cluster, |(_, cluster)| cluster);
        let broker = cluster.connect(host, port).await?;
        let (near, far) = duplex(PIPE_BYTES);
        let link = Link { process: Some(self.process), broker: Some(id) };
        self.network.runtime.spawn(self.network.clone().relay(link, far, broker));
        Ok(Box::new(near))
    }
}
