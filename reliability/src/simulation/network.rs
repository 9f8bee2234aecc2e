//! The network between the hosts and the brokers. It delays, cuts, swallows and replays frames.
//! Its links can be slow, it forgets idle connections, and an address can lead to another cluster.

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

use crate::chance::Chance;
use crate::workload::Signals;

const PIPE_BYTES: usize = 64 << 10;
/// A NAT or a load balancer forgets a connection that is idle for this long, and tells neither end.
pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(240);
/// A slow link passes its bytes in pieces that take this long.
const PIECE_TIME: Duration = Duration::from_millis(200);
/// How many answers to one question are kept, to be given again when they are stale.
const OLD_ANSWERS: usize = 6;
/// Where the correlation id lies, behind a frame's size.
const IN_REQUEST: std::ops::Range<usize> = 8..12;
const IN_RESPONSE: std::ops::Range<usize> = 4..8;

/// What can befall a request or a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mishap {
    Delay,
    /// It can outlast the client's patience, and the request is then handled after its retry.
    LongDelay,
    Cut,
    Silence,
    HalfThenCut,
    HalfThenSilence,
    HalfThenDelay,
}

impl Mishap {
    pub(super) const ALL: [Self; 7] = [
        Self::Delay,
        Self::LongDelay,
        Self::Cut,
        Self::Silence,
        Self::HalfThenCut,
        Self::HalfThenSilence,
        Self::HalfThenDelay,
    ];
}

#[derive(Clone, Debug, Default)]
pub(super) struct Weather {
    pub(super) mishaps: Vec<Mishap>,
    /// One frame in so many has a mishap.
    pub(super) odds: u64,
    /// One look-up of metadata or of a coordinator in so many gets an earlier answer.
    pub(super) stale_odds: u64,
    /// Whether that must be an answer which the same client has had before.
    pub(super) repeats_only_own_answers: bool,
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

/// The process that may get an earlier answer, or `None` for any, and its request without the correlation id.
type Question = (Option<u16>, Vec<u8>);

#[derive(Default)]
struct State {
    weather: Weather,
    /// The bytes a second that each connection on these links carries, each way.
    rates: Vec<(Link, usize)>,
    /// With its size in front.
    largest_request_bytes: usize,
    /// A broker, and the cluster that its address leads to instead.
    foreign: Option<(i32, Arc<dyn Connector>)>,
    /// Nothing passes on these links until then.
    holds: Vec<(Link, Instant)>,
    answers: BTreeMap<Question, VecDeque<Vec<u8>>>,
    has_traffic: bool,
    delayed_frames: usize,
}

#[derive(Clone)]
pub(super) struct Network {
    cluster: Arc<dyn Connector>,
    /// The network runs beside the brokers, and goes on while a host is frozen or after it has died.
    runtime: Handle,
    chance: Chance,
    state: Arc<Mutex<State>>,
}

impl Network {
    pub(super) fn new(cluster: Arc<dyn Connector>, runtime: Handle, chance: Chance) -> Self {
        Self { cluster, runtime, chance, state: Arc::default() }
    }

    pub(super) fn connector(&self, process: u16, signals: Arc<Signals>) -> Arc<dyn Connector> {
        Arc::new(Socket { network: self.clone(), process, signals })
    }

    pub(super) fn limit_rate(&self, link: Link, bytes_per_second: usize) {
        self.with(|state| state.rates.push((link, bytes_per_second)));
    }

    pub(super) fn largest_request_bytes(&self) -> usize {
        self.with(|state| state.largest_request_bytes)
    }

    /// Only new connections are affected.
    pub(super) fn set_foreign_broker(&self, foreign: Option<(i32, Arc<dyn Connector>)>) {
        self.with(|state| state.foreign = foreign);
    }

    pub(super) fn set_weather(&self, weather: Weather) {
        self.with(|state| state.weather = weather);
    }

    pub(super) fn hold(&self, link: Link, time: Duration) {
        let _clock = self.runtime.enter();
        self.with(|state| state.holds.push((link, Instant::now() + time)));
    }

    /// Whether a frame has moved since the last call.
    pub(super) fn has_traffic(&self) -> bool {
        self.with(|state| std::mem::take(&mut state.has_traffic))
    }

    /// Whether no frame is held up, so that none can still land late.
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

    /// Ends with the broker's side, since a request that has left is handled even if its client is gone.
    async fn relay(self, link: Link, client: impl Stream, broker: impl Stream) {
        let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
            (split(client), split(broker));
        let asked = Mutex::new(VecDeque::new());
        let last_use = Mutex::new(Instant::now());
        let is_forgotten =
            || std::mem::replace(&mut *last_use.lock().unwrap(), Instant::now()).elapsed() >= IDLE_LIMIT;
        let requests = async {
            while let Ok(request) = read_frame(&mut from_client).await {
                if is_forgotten() {
                    let _ = copy(&mut from_client, &mut sink()).await;
                    return;
                }
                self.with(|state| {
                    state.largest_request_bytes = state.largest_request_bytes.max(request.len())
                });
                asked.lock().unwrap().push_back(look_up_in(&request));
                if !self.carry(link, &request, &mut to_broker, &mut from_client).await {
                    return;
                }
            }
            let _ = to_broker.shutdown().await;
            std::future::pending().await
        };
        let responses = async {
            while let Ok(mut response) = read_frame(&mut from_broker).await {
                *last_use.lock().unwrap() = Instant::now();
                if let Some(Some(look_up)) = asked.lock().unwrap().pop_front() {
                    self.maybe_make_stale(link, look_up, &mut response);
                }
                if !self.carry(link, &response, &mut to_client, &mut from_broker).await {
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

    /// Says whether the connection goes on.
    async fn carry(
        &self,
        link: Link,
        frame: &[u8],
        to: &mut (impl AsyncWrite + Unpin),
        from: &mut (impl AsyncRead + Unpin),
    ) -> bool {
        use Mishap::*;
        let chance = &self.chance;
        let (mishap, held_until) = self.with(|State { weather, holds, .. }| {
            let strikes = !weather.mishaps.is_empty() && chance.one_in(weather.odds);
            holds.retain(|(_, until)| *until > Instant::now());
            let held_until =
                holds.iter().filter(|(held, _)| held.covers(link)).map(|(_, until)| *until).max();
            (strikes.then(|| chance.pick(&weather.mishaps)), held_until)
        });
        if let Some(until) = held_until {
            self.delay_until(until).await;
        }
        let is_halved = matches!(mishap, Some(HalfThenCut | HalfThenSilence | HalfThenDelay));
        let (first, rest) =
            frame.split_at(if is_halved { chance.below(frame.len() as u64) as usize } else { 0 });
        self.transfer(link, first, to).await;
        match mishap {
            None => {}
            Some(Delay | HalfThenDelay) => self.delay_until(Instant::now() + chance.time(500)).await,
            Some(LongDelay) => self.delay_until(Instant::now() + chance.time(100) * 100).await,
            Some(Cut | HalfThenCut) => return false,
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
        let Some(rate) = rate else { return drop(to.write_all(bytes).await) };
        for piece in bytes.chunks((rate as f64 * PIECE_TIME.as_secs_f64()) as usize) {
            self.delay_until(Instant::now() + Duration::from_secs_f64(piece.len() as f64 / rate as f64))
                .await;
            if to.write_all(piece).await.is_err() {
                return;
            }
        }
    }

    fn maybe_make_stale(&self, link: Link, look_up: Vec<u8>, response: &mut Vec<u8>) {
        self.with(|State { weather, answers, .. }| {
            let old = answers
                .entry((link.process.filter(|_| weather.repeats_only_own_answers), look_up))
                .or_default();
            let is_same = |other: &Vec<u8>| other[IN_RESPONSE.end..] == response[IN_RESPONSE.end..];
            if !old.back().is_some_and(is_same) {
                old.drain(..old.len().saturating_sub(OLD_ANSWERS));
                old.push_back(response.clone());
            }
            if self.chance.one_in(weather.stale_odds) {
                let mut stale = old[self.chance.below(old.len() as u64) as usize].clone();
                stale[IN_RESPONSE].copy_from_slice(&response[IN_RESPONSE]);
                *response = stale;
            }
        });
    }
}

/// The request without its correlation id, if a broker that lags could answer it wrongly.
fn look_up_in(request: &[u8]) -> Option<Vec<u8>> {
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

struct Socket {
    network: Network,
    process: u16,
    signals: Arc<Signals>,
}

#[async_trait]
impl Connector for Socket {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let id =
            host.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().map_err(io::Error::other)?;
        // A client that has not yet reached our cluster has no way to tell that another is the wrong one.
        let knows_its_cluster = self.signals.is_connected.load(Ordering::Relaxed);
        if !knows_its_cluster {
            // The process has started over with a new client.
            self.network.with(|state| state.answers.retain(|(process, _), _| *process != Some(self.process)));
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
