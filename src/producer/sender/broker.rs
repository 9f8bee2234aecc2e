//! One broker's connection, and the Produce requests in flight on it.

use std::collections::{BTreeSet, VecDeque};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::context::SenderContext;
use super::partition::PartitionSenders;
use super::pipeline::PipelineDepth;
use super::request::{RequestBuilder, SentBatch};
use crate::client::{Backoff, Bandwidth, Broker};
use crate::net::Connection;
use crate::producer::accumulator::BufferId;
use crate::producer::settings::Acks;
use crate::producer::shared::Shared;
use crate::sync::keep_earliest;
use crate::wire::messages::ProduceResponse;
use crate::{Error, ErrorKind, Result};

/// The size limit of a request, until the bandwidth to its broker has been measured.
const INITIAL_REQUEST_BYTES: usize = 512 << 10;
/// A connection that has been idle for this long may have been dropped silently, as by a NAT.
const MAYBE_DROPPED_AFTER: Duration = Duration::from_secs(1);
/// The first version of Produce that names topics by id (KIP-516).
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

enum BrokerConnection {
    Disconnected,
    Connecting(BoxFuture<'static, Result<Connection>>),
    Connected(Connection),
    /// The round trip is being measured. See [`PipelineDepth`].
    Probing(BoxFuture<'static, (Connection, Duration)>),
}

struct InFlightProduce {
    batches: Vec<SentBatch>,
    response: BoxFuture<'static, Result<Option<ProduceResponse>>>,
    sent_at: Instant,
    bytes: usize,
}

pub(super) enum BrokerEvent {
    /// The connection has opened, or its probe has ended.
    Ready,
    ConnectFailed(Error),
    /// A request has ended. With `acks=0` its response is `None`.
    Response {
        batches: Vec<SentBatch>,
        response: Result<Option<ProduceResponse>>,
    },
}

pub(super) struct BrokerSender {
    /// The partitions that this broker leads, and that may have batches.
    pub(super) partition_ids: BTreeSet<BufferId>,
    /// When to look at those partitions again. None of them is ready before then.
    pub(super) next_check: Option<Instant>,
    connection: BrokerConnection,
    reconnect_backoff: Backoff,
    in_flight: VecDeque<InFlightProduce>,
    depth: PipelineDepth,
    bandwidth: Bandwidth,
    last_response_at: Instant,
    /// As measured when the connection opened.
    round_trip: Duration,
    /// The partition that did not fit in the last full request. Requests start with it, so that none starves.
    first_partition_id: BufferId,
}

impl BrokerSender {
    pub(super) fn new(shared: &Shared) -> Self {
        let timeout = shared.cluster.request_timeout.min(shared.settings.delivery_timeout);
        Self {
            partition_ids: BTreeSet::new(),
            next_check: None,
            connection: BrokerConnection::Disconnected,
            reconnect_backoff: Backoff::default(),
            in_flight: VecDeque::new(),
            depth: PipelineDepth::default(),
            bandwidth: Bandwidth::new(timeout, INITIAL_REQUEST_BYTES),
            last_response_at: Instant::now(),
            round_trip: Duration::ZERO,
            first_partition_id: 0,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// How long a batch waits for more records. Unless the user set a linger, none waits for an idle broker.
    pub(super) fn linger(&self, context: &SenderContext) -> Duration {
        let settings = &context.shared.settings;
        if settings.linger.is_none() && self.is_idle() { Duration::ZERO } else { settings.max_linger() }
    }

    /// Connects or sends one request, if `next_check` has come.
    pub(super) fn connect_or_send(
        &mut self,
        now: Instant,
        broker: &Broker,
        partitions: &mut PartitionSenders,
        context: &mut SenderContext,
    ) {
        if self.next_check.is_none_or(|due| due > now) {
            return;
        }
        // Wherever we have to wait below, the wait ends in a `BrokerEvent`, which sets `next_check` again.
        self.next_check = None;
        match &self.connection {
            BrokerConnection::Connected(connection) if connection.is_open() => {
                if self.depth.needs_probe(now) {
                    if self.is_idle() {
                        self.connection =
                            BrokerConnection::Probing(probe(connection.clone(), &context.shared));
                    }
                } else if self.in_flight.len()
                    < self.depth.max_in_flight().min(context.shared.settings.max_in_flight)
                {
                    self.send_if_ready(now, connection.clone(), partitions, context);
                }
            }
            BrokerConnection::Connecting(_) | BrokerConnection::Probing(_) => {}
            // The requests on the closed connection must fail first, or a new batch could overtake their
            // retries.
            _ if !self.is_idle() => {}
            _ => self.connect(now, broker, partitions, &context.shared),
        }
    }

    fn connect(&mut self, now: Instant, broker: &Broker, partitions: &PartitionSenders, shared: &Shared) {
        let was_connected = matches!(self.connection, BrokerConnection::Connected(_));
        self.connection = BrokerConnection::Disconnected;
        if was_connected {
            // With `acks=0`, a broker that is not the leader can say so only by closing the connection.
            shared.refresher.request();
        }
        self.partition_ids.retain(|id| partitions[id].has_batches());
        if self.partition_ids.is_empty() {
            return;
        }
        let ready_at = self.reconnect_backoff.ready_at(now);
        if ready_at > now {
            self.next_check = Some(ready_at);
            return;
        }
        let cluster = shared.cluster.clone();
        let address = broker.address.clone();
        self.connection =
            BrokerConnection::Connecting(Box::pin(async move { cluster.connect(&address).await }));
    }

    fn send_if_ready(
        &mut self,
        now: Instant,
        connection: Connection,
        partitions: &mut PartitionSenders,
        context: &mut SenderContext,
    ) {
        self.update_next_check(now, partitions, context);
        if self.next_check.is_some_and(|due| due <= now) {
            self.send(now, &connection, partitions, context);
            self.update_next_check(now, partitions, context);
        }
    }

    /// Sets `next_check` to when the first partition is ready, and forgets the partitions without batches.
    fn update_next_check(&mut self, now: Instant, partitions: &PartitionSenders, context: &SenderContext) {
        let linger = self.linger(context);
        self.next_check = None;
        self.partition_ids.retain(|id| {
            let partition = &partitions[id];
            let Some(ready_at) = partition.ready_at(now, linger, context) else {
                return partition.has_batches();
            };
            keep_earliest(&mut self.next_check, ready_at);
            true
        });
    }

    /// Sends one request, with at most one batch of each partition.
    fn send(
        &mut self,
        now: Instant,
        connection: &Connection,
        partitions: &mut PartitionSenders,
        context: &mut SenderContext,
    ) {
        let shared = context.shared.clone();
        let settings = &shared.settings;
        // A request is being sent anyway, so it takes every open batch along. If the user has set a linger, it does
        // so only once that has passed for some batch, or a busy partition would keep the others' batches small.
        let has_lingered =
            |linger| self.partition_ids.iter().any(|id| partitions[id].has_lingered(now, linger, context));
        let linger = settings.linger.filter(|linger| !has_lingered(*linger)).unwrap_or_default();
        let max_bytes = settings.max_request_bytes().min(self.bandwidth.transfer_bytes());
        let mut builder = RequestBuilder::new(max_bytes, context);
        let first = self.first_partition_id;
        for &id in self.partition_ids.range(first..).chain(self.partition_ids.range(..first)) {
            let Some(partition) = partitions.get_mut(&id) else { continue };
            let is_ready = partition.ready_at(now, linger, context).is_some_and(|ready_at| ready_at <= now);
            if is_ready && !builder.try_add(now, id, partition, context) {
                self.first_partition_id = id;
                break;
            }
        }
        if builder.is_empty() {
            return;
        }
        connection.broker_meters().on_batches_sent(now, builder.new_batches_opened_at());
        let bytes = builder.batch_bytes();
        let (request, batches) = builder.build(partitions, context);
        if let Some(transaction) = &context.transaction {
            transaction.on_produce_sent();
        }
        if connection.version_for(&request).is_ok_and(|version| version < FIRST_VERSION_WITH_TOPIC_IDS) {
            context.sends_topic_names = true;
        }
        let extra_time = self.bandwidth.extra_time(bytes).min(settings.delivery_timeout);
        let limit = request_timeout(connection, &shared) + extra_time;
        let response = match settings.acks {
            Acks::None => {
                connection.send_without_response(&request, limit).map(|sent| sent.map(|()| None)).boxed()
            }
            _ => connection.send(&request, limit).map(|response| response.map(Some)).boxed(),
        };
        self.in_flight.push_back(InFlightProduce { batches, response, sent_at: now, bytes });
    }

    pub(super) fn poll(&mut self, task: &mut Context<'_>, shared: &Shared) -> Poll<BrokerEvent> {
        match &mut self.connection {
            BrokerConnection::Probing(probe) => {
                let (connection, round_trip) = ready!(probe.poll_unpin(task));
                self.connection = BrokerConnection::Connected(connection);
                self.depth.on_probe(round_trip);
                Poll::Ready(BrokerEvent::Ready)
            }
            BrokerConnection::Connecting(connecting) => {
                let result = ready!(connecting.poll_unpin(task));
                Poll::Ready(self.on_connect_finished(result, shared))
            }
            BrokerConnection::Connected(_) | BrokerConnection::Disconnected => self.poll_response(task),
        }
    }

    fn on_connect_finished(&mut self, result: Result<Connection>, shared: &Shared) -> BrokerEvent {
        self.depth = PipelineDepth::default();
        // A broker can accept a connection and drop it at once. So every attempt raises the backoff, and only
        // a response resets it.
        self.reconnect_backoff.fail_to_connect(Instant::now(), &shared.cluster);
        match result {
            Ok(connection) => {
                self.round_trip = connection.round_trip;
                self.connection = BrokerConnection::Connected(connection);
                BrokerEvent::Ready
            }
            Err(error) => {
                self.connection = BrokerConnection::Disconnected;
                BrokerEvent::ConnectFailed(error)
            }
        }
    }

    /// Polls only the oldest request, because the sequencers must get their outcomes in order.
    fn poll_response(&mut self, task: &mut Context<'_>) -> Poll<BrokerEvent> {
        let Some(oldest) = self.in_flight.front_mut() else { return Poll::Pending };
        let response = ready!(oldest.response.poll_unpin(task));
        let now = Instant::now();
        let latency = now - oldest.sent_at;
        // This leaves out the time that the request waited behind the one before it.
        let own_time = now - oldest.sent_at.max(self.last_response_at);
        self.last_response_at = now;
        self.depth.on_response(now, latency);
        match &response {
            Ok(_) => {
                self.bandwidth.on_transfer(oldest.bytes, latency, own_time.saturating_sub(self.round_trip));
                self.reconnect_backoff.reset();
            }
            Err(error) if error.kind() == ErrorKind::Timeout => {
                self.bandwidth.on_timeout(oldest.bytes, own_time)
            }
            Err(_) => {}
        }
        let batches = std::mem::take(&mut oldest.batches);
        self.in_flight.pop_front();
        Poll::Ready(BrokerEvent::Response { batches, response })
    }
}

/// A request on a connection that may have been dropped gets a third of the time, so that there is time left
/// to retry on a new one. That needs idempotence, because otherwise an early retry could cause a duplicate.
fn request_timeout(connection: &Connection, shared: &Shared) -> Duration {
    let timeout = shared.cluster.request_timeout;
    if connection.idle_time() >= MAYBE_DROPPED_AFTER && shared.settings.is_idempotent() {
        timeout.min(shared.settings.delivery_timeout) / 3
    } else {
        timeout
    }
}

/// Measures the round trip with a Metadata request for no topics. It is zero if the request fails.
fn probe(connection: Connection, shared: &Shared) -> BoxFuture<'static, (Connection, Duration)> {
    let limit = request_timeout(&connection, shared);
    let sent_at = Instant::now();
    let response = connection.fetch_cluster_id(limit);
    Box::pin(async move {
        let round_trip = response.await.map_or(Duration::ZERO, |_| sent_at.elapsed());
        (connection, round_trip)
    })
}
