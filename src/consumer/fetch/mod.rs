//! Keeps one fetch in flight to each broker, as far as memory allows.
//!
//! Each turn of the loop makes a `plan` of the partitions that can be requested. `request` sends them in
//! a fetch `session`, `response` applies what comes back, and `reset` turns "earliest", "latest" or a
//! timestamp into an offset. At an older broker, `validation` looks for a truncated log.

mod broker;
mod leader_hints;
mod plan;
mod request;
mod reset;
mod response;
mod session;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, timeout};

use self::broker::BrokerFetchState;
use self::plan::{FetchFrom, FetchPlan, PartitionRequest};
use self::request::{FetchLimits, Fetched};
use self::response::{FetchEffects, ResponseHandler, on_partition_error};
use super::settings::{FetchBudget, MemoryBudget, StartAt};
use super::shared::Shared;
use super::state::{BufferCopy, SLOW_READER_TIME, State};
use crate::client::{Broker, Pool};
use crate::collections::{SortedMap, sort_by};
use crate::sync::{DeadlineTimer, join_boxed, keep_earliest};
use crate::{Error, ErrorCode, Event, Result};

/// How often a broker's quiet partitions are fetched while another of its partitions has to wait.
const SHORT_POLL: Duration = Duration::from_millis(25);
/// After a follower has failed, we read from leaders for this long.
const LEADERS_ONLY_TIME: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

enum Completed {
    Fetch(Broker, Vec<PartitionRequest<FetchFrom>>, Result<Fetched>),
    Reset(Vec<PartitionRequest<StartAt>>, Vec<Result<i64>>),
}

pub(super) struct Fetcher<'a> {
    shared: &'a Shared,
    connections: Arc<Pool>,
    brokers: SortedMap<Broker, BrokerFetchState>,
    in_flight: FuturesUnordered<BoxFuture<'a, Completed>>,
    response_count: u64,
    /// A response can exceed its limit by one batch, so a fetch reserves at least this much.
    largest_batch: usize,
    leaders_only_until: Option<Instant>,
    /// These are emitted once the state's lock is released.
    events: Vec<Event>,
    /// These are made once the state's lock is released.
    copies: Vec<BufferCopy>,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            connections: Arc::new(Pool::single()),
            brokers: SortedMap::new(),
            // The set wakes its own task whenever it has polled all of its futures, which would cost a turn for each
            // fetch, and wake another thread. One future that is never polled again prevents that.
            in_flight: FuturesUnordered::from_iter([std::future::pending().boxed()]),
            response_count: 0,
            largest_batch: 0,
            leaders_only_until: None,
            events: Vec::new(),
            copies: Vec::new(),
        }
    }

    /// Runs until it is dropped.
    pub(super) async fn run(&mut self) {
        let shared = self.shared;
        let mut timer = DeadlineTimer::new();
        loop {
            let due = shared.with(|state| self.send_requests(Instant::now(), state));
            for event in self.events.drain(..) {
                shared.cluster.emit(event);
            }
            if !self.copies.is_empty() {
                let mut copies = std::mem::take(&mut self.copies);
                for copy in &mut copies {
                    copy.run(&shared.memory);
                }
                shared.with(|state| state.apply_copies(copies));
                continue;
            }
            tokio::select! {
                biased;
                Some(completed) = self.in_flight.next() => match completed {
                    Completed::Fetch(broker, partitions, result) => self.on_fetch(&broker, &partitions, result),
                    Completed::Reset(partitions, offsets) => self.on_reset(&partitions, offsets),
                },
                () = shared.fetcher_woken() => {}
                () = timer.wake_by(due) => {}
            }
        }
    }

    /// Closes the fetch sessions, if the brokers respond quickly.
    pub(super) async fn close(self) {
        let cluster = &self.shared.cluster;
        drop(self.in_flight);
        let mut closing: Vec<BoxFuture<'_, ()>> = Vec::new();
        for (broker, fetch_state) in &self.brokers {
            let Some(request) =
                fetch_state.session.close_request().filter(|_| fetch_state.backoff.is_clear())
            else {
                continue;
            };
            // Our own connection may be blocked by a long poll.
            closing.push(Box::pin(async move {
                let _ = cluster.pool.send(cluster, &broker.address, &request, cluster.request_timeout).await;
            }));
        }
        let _ = timeout(CLOSE_TIMEOUT, join_boxed(closing)).await;
    }

    /// Sends every request that can be sent now, and returns when to look again.
    fn send_requests(&mut self, now: Instant, state: &mut State) -> Option<Instant> {
        let shared = self.shared;
        let (memory, user_limits) = (shared.settings.memory, shared.settings.fetch);
        let budget = memory.for_fetches(state.has_reader_per_partition(), self.largest_batch);
        let is_busy = |broker: &Broker| self.brokers.get(broker).is_some_and(BrokerFetchState::is_busy);
        let plan =
            FetchPlan::new(now, state, &shared.topics.lock(), &shared.cluster, budget.buffers, is_busy);
        for id in plan.leaderless {
            let error = Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None);
            self.events.extend(on_partition_error(shared, state, id, error, now));
        }
        if plan.needs_metadata {
            shared.refresher.request();
        }

        let mut due = plan.due;
        let mut is_out_of_memory = plan.has_full_buffer;
        // The broker that has waited longest gets the memory first.
        let mut work_by_broker = plan.by_broker.into_vec();
        let last_sent =
            |broker: &Broker| self.brokers.get(broker).and_then(|fetch_state| fetch_state.last_sent);
        sort_by(&mut work_by_broker, |(a, _), (b, _)| last_sent(a).cmp(&last_sent(b)));
        let broker_count =
            work_by_broker.len() + self.brokers.values().filter(|broker| broker.is_busy()).count();
        let bytes_per_broker = budget.in_flight / broker_count.max(1);
        // With batches this large, a long poll would keep the memory from a broker that has a backlog.
        let must_not_wait = plan.has_backlog && self.largest_batch > bytes_per_broker;

        for (broker, work) in work_by_broker {
            self.send_reset(state, work.resets);
            let fetch_state =
                self.brokers.get_or_insert_with(&broker, || BrokerFetchState::new(&shared.cluster));
            if work.fetches.is_empty() || fetch_state.is_busy() {
                continue;
            }
            let (max_wait, is_polling) = match (must_not_wait, work.has_waiting_partition) {
                (true, _) => (Duration::ZERO, true),
                (false, true) => (SHORT_POLL.min(user_limits.max_wait), true),
                (false, false) => (user_limits.max_wait, false),
            };
            let ready_at = fetch_state.ready_at(now, is_polling && !work.has_backlog, SHORT_POLL);
            if ready_at > now {
                keep_earliest(&mut due, ready_at);
                continue;
            }
            let wanted_bytes = memory.fetch_bytes(fetch_state.round_trip).min(user_limits.max_bytes);
            let max_bytes = wanted_bytes
                .min(MemoryBudget::largest_fetch_within(bytes_per_broker))
                .min(fetch_state.link_limit(self.largest_batch));
            let partition_bytes = wanted_bytes
                .min(plan.bytes_per_partition.max(budget.min_partition_bytes))
                .min(user_limits.max_partition_bytes);
            // If the limits keep a response below the minimum, a broker waits even while we are far behind.
            let min_bytes = if work.has_backlog { 1 } else { user_limits.min_bytes.min(max_bytes) };
            if self.make_room(
                now,
                state,
                &budget,
                MemoryBudget::room_for_fetch(max_bytes).max(self.largest_batch),
            ) {
                self.send_fetch(
                    now,
                    state,
                    broker,
                    work.fetches,
                    FetchLimits { max_wait, min_bytes, max_bytes, partition_bytes },
                );
            } else {
                is_out_of_memory = true;
                if state.has_reader_per_partition() {
                    // Nothing wakes us when a reader turns out to be slow.
                    keep_earliest(&mut due, now + SLOW_READER_TIME);
                }
            }
        }
        state.set_fetcher_out_of_memory(is_out_of_memory);
        due
    }

    /// Returns whether a fetch that needs `bytes` may be sent now.
    fn make_room(&mut self, now: Instant, state: &mut State, budget: &FetchBudget, bytes: usize) -> bool {
        let shared = self.shared;
        let reserved: usize = self.brokers.values().filter_map(|broker| broker.reserved_bytes).sum();
        let fits = || shared.memory.bytes() + reserved + bytes <= shared.settings.memory.total;
        if !fits() && self.copies.is_empty() {
            self.copies = state.evict(budget.blocked, now);
        }
        // If waiting would free nothing, one fetch goes ahead.
        fits() || self.copies.is_empty() && reserved == 0 && !state.is_any_buffer_draining(now)
    }

    fn send_fetch(
        &mut self,
        now: Instant,
        state: &mut State,
        broker: Broker,
        partitions: Vec<PartitionRequest<FetchFrom>>,
        limits: FetchLimits,
    ) {
        let (cluster, settings) = (&self.shared.cluster, &self.shared.settings);
        let Some(fetch_state) = self.brokers.get_mut(&broker) else { return };
        set_in_flight(state, &partitions, true);
        fetch_state.reserved_bytes = Some(limits.max_bytes.max(self.largest_batch));
        fetch_state.last_sent = Some(now);
        if partitions.iter().any(|partition| state.needs_log_end(partition.id)) {
            fetch_state.session.restart();
        }
        // Without a rack, the leader does not send us to a follower.
        let rack =
            settings.rack.as_deref().filter(|_| self.leaders_only_until.is_none_or(|until| now >= until));
        let request =
            request::build(&mut fetch_state.session, &partitions, &limits, settings.isolation, rack);
        let connections = self.connections.clone();
        self.in_flight.push(Box::pin(async move {
            let max_wait = settings.fetch.max_wait;
            let result = request::send(cluster, &connections, &broker, &request, &partitions, max_wait).await;
            Completed::Fetch(broker, partitions, result)
        }));
    }

    fn on_fetch(
        &mut self,
        broker: &Broker,
        partitions: &[PartitionRequest<FetchFrom>],
        result: Result<Fetched>,
    ) {
        let (shared, now) = (self.shared, Instant::now());
        let Some(fetch_state) = self.brokers.get_mut(broker) else { return };
        shared.with(|state| set_in_flight(state, partitions, false));
        let mut handler = ResponseHandler { shared, now, effects: FetchEffects::default() };
        match fetch_state.on_result(&shared.cluster, broker, result, now) {
            Ok(fetched) => {
                self.response_count += 1;
                shared.contact.lock().fetched_at = Some(now);
                handler.on_response(partitions, fetched, self.response_count);
            }
            Err(error) => handler.on_request_error(partitions, error),
        }
        let effects = handler.effects;
        fetch_state.count_records(effects.bytes);
        // The size decays, so that one outsize batch does not limit fetching for ever.
        self.largest_batch = effects.largest_batch.max(self.largest_batch - self.largest_batch / 8);
        if effects.has_follower_failed {
            self.leaders_only_until = Some(now + LEADERS_ONLY_TIME);
        }
        if effects.needs_metadata || effects.has_follower_failed {
            shared.refresher.request();
        }
        for event in effects.events {
            shared.cluster.emit(event);
        }
    }

    fn send_reset(&mut self, state: &mut State, partitions: Vec<PartitionRequest<StartAt>>) {
        if partitions.is_empty() {
            return;
        }
        set_in_flight(state, &partitions, true);
        let shared = self.shared;
        self.in_flight.push(Box::pin(async move {
            let offsets = reset::reset_offsets(&shared.cluster, shared.settings.isolation, &partitions).await;
            Completed::Reset(partitions, offsets)
        }));
    }

    fn on_reset(&mut self, partitions: &[PartitionRequest<StartAt>], offsets: Vec<Result<i64>>) {
        let (shared, now) = (self.shared, Instant::now());
        shared.with(|state| {
            set_in_flight(state, partitions, false);
            for (partition, offset) in partitions.iter().zip(offsets) {
                let event = match offset {
                    Ok(offset) => state.on_offset_reset(partition.id, partition.target, offset),
                    Err(error) => {
                        shared.refresher.request();
                        if let Some(status) = state.fetch_status_mut(partition.id) {
                            status.backoff.fail(now, &shared.cluster);
                        }
                        on_partition_error(
                            shared,
                            state,
                            partition.id,
                            error.context("cannot look up offsets"),
                            now,
                        )
                    }
                };
                self.events.extend(event);
            }
        });
    }
}

fn set_in_flight<T>(state: &mut State, partitions: &[PartitionRequest<T>], is_in_flight: bool) {
    let mut now = None;
    for partition in partitions {
        if let Some(status) = state.fetch_status_mut(partition.id) {
            status.in_flight = is_in_flight.then_some(partition.id);
            if is_in_flight {
                status.waiting_since.get_or_insert_with(|| *now.get_or_insert_with(Instant::now));
            }
        }
    }
}
