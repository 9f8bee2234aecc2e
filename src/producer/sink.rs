//! One broker on the driver's side: its connection, and the requests in flight on it.

use std::collections::{BTreeSet, VecDeque};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::Acks;
use super::lane::{Lane, Workshop};
use super::pipeline::Depth;
use super::shared::Shared;
use crate::client::{Backoff, Bandwidth, Broker};
use crate::net::Connection;
use crate::topic::{Uuid, group_by_topic};
use crate::wire::messages::{ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic};
use crate::{Compression, Error, ErrorKind, Result, wire};

/// Compression happens on the runtime's thread, so this bounds what other tasks may have to wait for.
const COMPRESSED_REQUEST_BYTES: usize = 1 << 20;
/// What a request carries before the link to its broker has been timed.
const FIRST_REQUEST_BYTES: usize = 512 << 10;
/// The most that a request spends on itself, and on each batch, beside ids, names and records.
const FRAMING_BYTES: usize = 48;
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

/// The lanes of a producer, by the ids of their intakes.
pub(super) type Lanes = std::collections::BTreeMap<usize, Lane>;

enum Link {
    Down,
    Connecting(BoxFuture<'static, Result<Connection>>),
    Up(Connection),
    /// The round trip is being timed. See [`Depth`].
    Probing(BoxFuture<'static, (Connection, Duration)>),
}

struct InFlight {
    /// Each batch's lane, topic id and attempt.
    batches: Vec<(usize, Uuid, u64)>,
    response: BoxFuture<'static, Result<Option<ProduceResponse>>>,
    sent: Instant,
    bytes: usize,
}

pub(super) enum Progress {
    Connected,
    CannotConnect(Error),
    /// The response is `None` when acks are off.
    Answered {
        batches: Vec<(usize, Uuid, u64)>,
        response: Result<Option<ProduceResponse>>,
    },
}

pub(super) struct Sink {
    /// The lanes that this broker leads, and that may have batches.
    pub(super) lanes: BTreeSet<usize>,
    /// When to look at the lanes again. Until then none can be ready.
    pub(super) due: Option<Instant>,
    link: Link,
    backoff: Backoff,
    in_flight: VecDeque<InFlight>,
    depth: Depth,
    bandwidth: Bandwidth,
    last_response: Instant,
    round_trip: Duration,
    /// Where the last full request stopped, so that every lane gets its turn.
    resume_at: usize,
}

impl Sink {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            bandwidth: Bandwidth::new(
                shared.cluster.request_timeout.min(shared.settings.delivery_timeout),
                FIRST_REQUEST_BYTES,
            ),
            last_response: Instant::now(),
            round_trip: Duration::ZERO,
            lanes: BTreeSet::new(),
            due: None,
            link: Link::Down,
            backoff: Backoff::default(),
            in_flight: VecDeque::new(),
            depth: Depth::default(),
            resume_at: 0,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// How long open batches wait just now.
    pub(super) fn linger(&self, workshop: &Workshop) -> Duration {
        let settings = &workshop.shared.settings;
        if settings.linger.is_none() && self.is_idle() { Duration::ZERO } else { settings.longest_linger() }
    }

    /// Connects, or sends one request, if it is time to.
    pub(super) fn advance(
        &mut self,
        now: Instant,
        broker: &Broker,
        lanes: &mut Lanes,
        workshop: &mut Workshop,
    ) {
        if self.due.is_none_or(|due| due > now) {
            return;
        }
        // Whatever is pending now ends in progress, and that sets a new time.
        self.due = None;
        match &self.link {
            Link::Up(connection) if connection.is_open() => {
                if self.depth.needs_probe(now) {
                    if self.is_idle() {
                        self.link = Link::Probing(probe(connection.clone(), &workshop.shared));
                    }
                } else if self.in_flight.len() < self.depth.get() {
                    self.send_if_ready(now, connection.clone(), lanes, workshop);
                }
            }
            Link::Connecting(_) | Link::Probing(_) => {}
            // The failures of the old connection come first, or a new batch could overtake them.
            _ if !self.is_idle() => {}
            _ => self.connect(now, broker, lanes, workshop),
        }
    }

    fn connect(&mut self, now: Instant, broker: &Broker, lanes: &Lanes, workshop: &Workshop) {
        if matches!(std::mem::replace(&mut self.link, Link::Down), Link::Up(_)) {
            // With acks off, closing the connection is how a broker says that it is not the leader.
            workshop.shared.lookups.refresher.request();
        }
        self.lanes.retain(|id| lanes[id].oldest().is_some());
        if self.lanes.is_empty() {
            return;
        }
        if self.backoff.ready_at(now) > now {
            self.due = Some(self.backoff.ready_at(now));
            return;
        }
        let (cluster, address) = (workshop.shared.cluster.clone(), broker.address.clone());
        self.link = Link::Connecting(Box::pin(async move { cluster.connect(&address).await }));
    }

    fn send_if_ready(
        &mut self,
        now: Instant,
        connection: Connection,
        lanes: &mut Lanes,
        workshop: &mut Workshop,
    ) {
        self.due = self.next_ready(now, lanes, workshop);
        if self.due.is_some_and(|due| due <= now) {
            self.send(now, &connection, lanes, workshop);
            self.due = self.next_ready(now, lanes, workshop);
        }
    }

    fn next_ready(&mut self, now: Instant, lanes: &Lanes, workshop: &Workshop) -> Option<Instant> {
        let (linger, mut earliest) = (self.linger(workshop), None);
        self.lanes.retain(|id| {
            let lane = &lanes[id];
            let ready_at = lane.ready_at(now, linger, workshop);
            earliest = earliest.into_iter().chain(ready_at).min();
            ready_at.is_some() || lane.oldest().is_some()
        });
        earliest
    }

    fn send(&mut self, now: Instant, connection: &Connection, lanes: &mut Lanes, workshop: &mut Workshop) {
        let shared = workshop.shared.clone();
        let (settings, limit) = (&shared.settings, shared.cluster.request_timeout);
        // A request is leaving anyway, so open batches come along, unless the user wants them to wait.
        let linger = settings.linger.unwrap_or_default();
        let mut room = settings.max_request_bytes().min(self.bandwidth.transfer_bytes());
        if settings.compression != Compression::None {
            room = room.min(COMPRESSED_REQUEST_BYTES);
        }
        let ids =
            shared.cluster.client_id().len() + shared.transaction.as_ref().map_or(0, |gate| gate.id.len());
        room = room.saturating_sub(FRAMING_BYTES + ids);
        let (mut shipments, mut bytes) = (Vec::new(), 0);
        for &id in self.lanes.range(self.resume_at..).chain(self.lanes.range(..self.resume_at)) {
            let Some(lane) = lanes.get_mut(&id) else { continue };
            if lane.ready_at(now, linger, workshop).is_none_or(|ready_at| ready_at > now) {
                continue;
            }
            room = room.saturating_sub(FRAMING_BYTES + lane.intake.partition.topic().len());
            // The first batch goes whatever its size.
            let Some(shipment) =
                lane.ship(now, if shipments.is_empty() { usize::MAX } else { room }, workshop)
            else {
                self.resume_at = id;
                break;
            };
            room = room.saturating_sub(shipment.raw_size.max(shipment.bytes.len()));
            bytes += shipment.bytes.len();
            shipments.push((id, shipment));
        }
        if shipments.is_empty() {
            return;
        }
        shipments.sort_by_key(|(id, _)| &lanes[id].intake.partition);
        let batches =
            shipments.iter().map(|(id, shipment)| (*id, lanes[id].topic_id.uuid, shipment.attempt)).collect();
        let partitions = shipments.into_iter().map(|(id, shipment)| {
            let (partition, topic_id) = (&lanes[&id].intake.partition, lanes[&id].topic_id.uuid);
            (
                partition,
                (topic_id, ProducePartition { index: partition.partition(), records: Some(shipment.bytes) }),
            )
        });
        let topics = group_by_topic(partitions).map(|(name, batches)| ProduceTopic {
            name,
            topic_id: batches[0].0,
            partitions: batches.into_iter().map(|(_, batch)| batch).collect(),
        });
        let request = ProduceRequest {
            transactional_id: shared.transaction.as_ref().map(|gate| gate.id.clone()),
            v2: shared.transaction.as_ref().is_some_and(|gate| gate.on_request()),
            acks: match settings.acks {
                Acks::None => 0,
                Acks::Leader => 1,
                Acks::All => -1,
            },
            timeout_ms: wire::broker_timeout_millis(limit),
            topics: topics.collect(),
        };
        workshop.sends_by_name |=
            connection.version_for(&request).is_ok_and(|version| version < FIRST_VERSION_WITH_TOPIC_IDS);
        let limit =
            timeout_on(connection, &shared) + self.bandwidth.extra_time(bytes).min(settings.delivery_timeout);
        let response = match settings.acks {
            Acks::None => connection.send_unanswered(&request, limit).map(|sent| sent.map(|()| None)).boxed(),
            _ => connection.send(&request, limit).map(|response| response.map(Some)).boxed(),
        };
        self.in_flight.push_back(InFlight { batches, response, sent: now, bytes });
    }

    /// Only the oldest request is polled, so that answers are handled in order.
    pub(super) fn poll(&mut self, context: &mut Context<'_>, workshop: &Workshop) -> Poll<Progress> {
        if let Link::Probing(probe) = &mut self.link {
            let (connection, round_trip) = ready!(probe.poll_unpin(context));
            self.link = Link::Up(connection);
            self.depth.on_probe(round_trip);
            return Poll::Ready(Progress::Connected);
        }
        let progress = if let Link::Connecting(connecting) = &mut self.link {
            let connected = ready!(connecting.poll_unpin(context));
            self.link = connected.clone().map_or(Link::Down, Link::Up);
            self.round_trip = connected.as_ref().map_or(self.round_trip, |connection| connection.round_trip);
            self.depth = Depth::default();
            // Even a connection that opens may be dropped at once, so only an answer ends the backoff.
            self.backoff.fail(Instant::now(), workshop.shared.cluster.random());
            connected.map_or_else(Progress::CannotConnect, |_| Progress::Connected)
        } else {
            let Some(oldest) = self.in_flight.front_mut() else { return Poll::Pending };
            let response = ready!(oldest.response.poll_unpin(context));
            let now = Instant::now();
            let (took, since_turn) = (now - oldest.sent, now - oldest.sent.max(self.last_response));
            self.last_response = now;
            self.depth.on_answer(now, took);
            match &response {
                Ok(_) => {
                    self.bandwidth.on_transfer(oldest.bytes, took, since_turn.saturating_sub(self.round_trip))
                }
                Err(error) if error.kind() == ErrorKind::Timeout => {
                    self.bandwidth.on_timeout(oldest.bytes, since_turn)
                }
                Err(_) => {}
            }
            let batches = self.in_flight.pop_front().map(|request| request.batches).unwrap_or_default();
            if response.is_ok() {
                self.backoff.reset();
            }
            Progress::Answered { batches, response }
        };
        Poll::Ready(progress)
    }
}

/// A connection that has been idle may have been dropped on the way, so it must leave time to try a new
/// one. That is worth it only where a retry cannot cause a duplicate.
fn timeout_on(connection: &Connection, shared: &Shared) -> Duration {
    let (limit, settings) = (shared.cluster.request_timeout, &shared.settings);
    let may_be_dead = connection.idle_time() >= SUSPECT_AFTER;
    if may_be_dead && settings.is_idempotent() { limit.min(settings.delivery_timeout) / 3 } else { limit }
}

fn probe(connection: Connection, shared: &Shared) -> BoxFuture<'static, (Connection, Duration)> {
    let limit = timeout_on(&connection, shared);
    let (sent, response) = (Instant::now(), connection.ask_cluster_id(limit));
    Box::pin(async move {
        let round_trip = response.await.map_or(Duration::ZERO, |_| sent.elapsed());
        (connection, round_trip)
    })
}
