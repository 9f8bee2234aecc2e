//! Keeps one fetch under way at each broker, as far as memory allows.

mod answer;
mod budget;
mod locate;
mod plan;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};

use self::answer::{Aftermath, Reception};
use self::budget::{Budget, FIRST_FETCH_BYTES, fetch_bytes, in_whole_batches, largest_within, room_for};
use self::plan::{Ask, Plan, Read};
use self::session::{Session, Wish};
use super::StartAt;
use super::shared::Shared;
use super::state::{LANE_PATIENCE, Slot, State};
use crate::client::{Backoff, Bandwidth, Broker, Cluster, Pool};
use crate::sync::{DeadlineTimer, keep_earliest};
use crate::wire::messages::{FetchPartition, FetchRequest, FetchResponse};
use crate::{Error, ErrorCode, Event, Result, wire};

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

/// How long a broker may hold a fetch while it has nothing new.
const LONG_POLL: Duration = Duration::from_millis(500);
/// How often quiet partitions are fetched while others of their broker cannot be.
const SHORT_POLL: Duration = Duration::from_millis(25);
/// After a follower has failed us, we read from leaders for this long.
const FOLLOWER_DISTRUST: Duration = Duration::from_secs(30);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);
/// After this many answers without records, a broker may be one that never holds a fetch, so it is paced.
const EMPTY_ANSWERS_TO_PACE: u32 = 8;

/// One broker that we fetch from.
struct Source {
    bandwidth: Bandwidth,
    session: Session,
    backoff: Backoff,
    /// The memory that is set aside for the fetch under way, if there is one.
    reserved: Option<usize>,
    last_asked: Option<Instant>,
    /// Zero until it has answered.
    round_trip: Duration,
    silence: Option<Silence>,
    /// Answers in a row that have brought no records.
    empty_answers: u32,
}

impl Source {
    fn new(cluster: &Cluster) -> Self {
        Self {
            bandwidth: Bandwidth::new(cluster.request_timeout, FIRST_FETCH_BYTES),
            session: Session::default(),
            backoff: Backoff::default(),
            reserved: None,
            last_asked: None,
            round_trip: Duration::ZERO,
            silence: None,
            empty_answers: 0,
        }
    }
}

/// Fetches in a row that have failed without an answer.
#[derive(Clone, Copy)]
enum Silence {
    Since(Instant),
    Told,
}

struct Limits {
    wait: Duration,
    max_bytes: usize,
    partition_bytes: usize,
}

struct Fetched {
    response: FetchResponse,
    size: usize,
    took: Duration,
    /// Of the connection.
    round_trip: Duration,
}

enum Done {
    Fetch(Broker, Vec<Ask<Read>>, Result<Fetched>),
    Lookup(Vec<Ask<StartAt>>, Vec<Result<i64>>),
}

pub(super) struct Fetcher<'a> {
    shared: &'a Shared,
    connections: Arc<Pool>,
    sources: BTreeMap<Broker, Source>,
    jobs: FuturesUnordered<BoxFuture<'a, Done>>,
    responses: u64,
    /// A response can exceed its limit by one batch, so this much is set aside at least.
    largest_batch: usize,
    leaders_only_until: Option<Instant>,
    /// To be told once the state's lock is released.
    events: Vec<Event>,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            connections: Arc::new(Pool::single()),
            events: Vec::new(),
            sources: BTreeMap::new(),
            jobs: FuturesUnordered::new(),
            responses: 0,
            largest_batch: 0,
            leaders_only_until: None,
        }
    }

    /// Runs until it is dropped.
    pub(super) async fn run(&mut self) {
        let (shared, mut timer) = (self.shared, DeadlineTimer::new());
        loop {
            let due = shared.with(|state| self.start_jobs(Instant::now(), state));
            self.events.drain(..).for_each(|event| shared.cluster.emit(event));
            tokio::select! {
                biased;
                Some(done) = self.jobs.next() => match done {
                    Done::Fetch(broker, asks, response) => self.on_fetch(&broker, &asks, response),
                    Done::Lookup(asks, offsets) => self.on_lookup(&asks, offsets),
                },
                () = shared.wake_fetcher.notified() => {}
                () = timer.wake_by(due) => {}
            }
        }
    }

    /// Gives the brokers their sessions back, if they are quick about it.
    pub(super) async fn close(self) {
        let cluster = &self.shared.cluster;
        drop(self.jobs);
        let farewells = self.sources.iter().filter(|(_, source)| source.backoff.is_clear()).filter_map(
            |(broker, source)| {
                let request = source.session.farewell()?;
                // Our own connection may be stuck behind a long poll.
                Some(async move {
                    let connection = cluster.pool.get(cluster, &broker.address).await?;
                    connection.send(&request, connection.attempt_timeout(cluster.request_timeout)).await
                })
            },
        );
        let _ = timeout(FAREWELL_TIMEOUT, join_all(farewells.collect::<Vec<_>>())).await;
    }

    /// Starts all that can start, and returns when to look again.
    fn start_jobs(&mut self, now: Instant, state: &mut State) -> Option<Instant> {
        let shared = self.shared;
        let budget = Budget::new(shared.settings.buffer_bytes, state, self.largest_batch);
        let is_busy =
            |broker: &Broker| self.sources.get(broker).is_some_and(|source| source.reserved.is_some());
        let plan = Plan::draw(now, state, &shared.topics.lock(), &shared.cluster, budget.buffers, is_busy);
        let Plan { errands, share, mut due, needs_metadata, leaderless, needs_room, is_behind } = plan;
        for slot in leaderless {
            self.events.extend(on_failure(
                shared,
                state,
                slot,
                now,
                Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None),
            ));
        }
        if needs_metadata {
            shared.refresher.request();
        }
        state.fetcher_needs_room = needs_room;

        let mut errands = Vec::from_iter(errands);
        errands.sort_by_key(|(broker, _)| self.sources.get(broker).and_then(|source| source.last_asked));
        let brokers =
            errands.len() + self.sources.values().filter(|source| source.reserved.is_some()).count();
        let poll_bytes = budget.polls / brokers.max(1);
        // With batches larger than that, a long poll would keep the memory from a broker that has a backlog.
        let is_tight = is_behind && self.largest_batch > poll_bytes;
        for (broker, mut errands) in errands {
            self.start_lookup(state, std::mem::take(&mut errands.lookups));
            let source =
                self.sources.entry(broker.clone()).or_insert_with(|| Source::new(&self.shared.cluster));
            if errands.reads.is_empty() || source.reserved.is_some() {
                continue;
            }
            let wanted_bytes = fetch_bytes(source.round_trip, shared.settings.buffer_bytes);
            let link_bytes = in_whole_batches(source.bandwidth.transfer_bytes(), self.largest_batch);
            let max_bytes = wanted_bytes.min(largest_within(poll_bytes)).min(link_bytes);
            let partition_bytes = wanted_bytes.min(share.max(budget.least_for_a_partition));
            let mut ready_at = source.backoff.ready_at(now);
            let is_quiet = (errands.more_is_coming || is_tight) && !errands.has_backlog;
            if is_quiet || source.empty_answers >= EMPTY_ANSWERS_TO_PACE {
                ready_at = source.last_asked.map_or(ready_at, |asked| ready_at.max(asked + SHORT_POLL));
            }
            if ready_at > now {
                keep_earliest(&mut due, ready_at);
            } else if self.has_room(now, state, &budget, room_for(max_bytes).max(self.largest_batch)) {
                let wait = match (is_tight, errands.more_is_coming) {
                    (true, _) => Duration::ZERO,
                    (_, true) => SHORT_POLL,
                    _ => LONG_POLL,
                };
                self.start_fetch(
                    now,
                    state,
                    broker,
                    errands.reads,
                    Limits { wait, max_bytes, partition_bytes },
                );
            } else {
                state.fetcher_needs_room = true;
                // Nothing wakes us when a lane turns out to be slow.
                state.lanes.iter().for_each(|_| keep_earliest(&mut due, now + LANE_PATIENCE));
            }
        }
        due
    }

    fn has_room(&self, now: Instant, state: &mut State, budget: &Budget, bytes: usize) -> bool {
        let cap = self.shared.settings.buffer_bytes;
        let reserved: usize = self.sources.values().filter_map(|source| source.reserved).sum();
        let fits = || self.shared.memory.bytes() + reserved + bytes <= cap;
        if !fits() {
            state.relieve(budget.held_up, now);
        }
        // If waiting would free nothing, one fetch goes ahead.
        fits()
            || reserved == 0
                && !state.partitions().any(|(_, p)| p.buffered_bytes > 0 && !state.is_held_up(p, now))
    }

    fn start_fetch(
        &mut self,
        now: Instant,
        state: &mut State,
        broker: Broker,
        asks: Vec<Ask<Read>>,
        limits: Limits,
    ) {
        let (cluster, settings) = (&self.shared.cluster, &self.shared.settings);
        let Limits { wait, max_bytes, partition_bytes } = limits;
        mark_asked(state, &asks, true);
        let wanted = asks.iter().map(|ask| Wish {
            name: ask.name.clone(),
            topic_id: ask.what.topic_id.uuid,
            fetch: FetchPartition {
                partition: ask.name.partition(),
                current_leader_epoch: ask.what.leader_epoch,
                fetch_offset: ask.what.from.offset,
                last_fetched_epoch: ask.what.from.epoch,
                partition_max_bytes: partition_bytes as i32,
                ..Default::default()
            },
            last_served: ask.what.last_served,
        });
        let source = self.sources.entry(broker.clone()).or_insert_with(|| Source::new(&self.shared.cluster));
        (source.reserved, source.last_asked) = (Some(max_bytes.max(self.largest_batch)), Some(now));
        let trusts_followers = self.leaders_only_until.is_none_or(|until| now >= until);
        let request = FetchRequest {
            max_wait_ms: wire::millis(wait),
            min_bytes: 1,
            max_bytes: max_bytes as i32,
            isolation_level: settings.isolation.level(),
            rack_id: settings.rack.clone().filter(|_| trusts_followers).unwrap_or_default(),
            ..source.session.request(wanted.collect())
        };
        let connections = self.connections.clone();
        self.jobs.push(Box::pin(async move {
            let limit = cluster.request_timeout + LONG_POLL;
            let response = async {
                let connection = connections.get(cluster, &broker.address).await?;
                let is_by_id = connection.version_for(&request)? >= FIRST_VERSION_WITH_TOPIC_IDS;
                // A topic that is deleted between two fetches in a row fails the second.
                let is_unchanged = is_by_id || !asks.iter().any(|ask| ask.what.is_after_pause);
                let topics = asks.chunk_by(|one, next| one.name.topic() == next.name.topic());
                let topics = Vec::from_iter(topics.map(|asks| (asks[0].name.topic(), asks[0].what.topic_id)));
                if !cluster.outdated_topics(&connection, is_unchanged, topics).await?.is_empty() {
                    return Err(Error::broker(ErrorCode::UNKNOWN_TOPIC_ID, None));
                }
                let sent = Instant::now();
                let (response, size) = connection.send_sized(&request, limit).await?;
                Ok(Fetched { response, size, took: sent.elapsed(), round_trip: connection.round_trip })
            };
            let response = response.await;
            Done::Fetch(broker, asks, response)
        }));
    }

    fn on_fetch(&mut self, broker: &Broker, asks: &[Ask<Read>], answer: Result<Fetched>) {
        let (shared, now) = (self.shared, Instant::now());
        let source = self.sources.entry(broker.clone()).or_insert_with(|| Source::new(&self.shared.cluster));
        source.reserved = None;
        source.round_trip = answer.as_ref().map_or(source.round_trip, |fetched| fetched.round_trip);
        let (silence, patience) =
            (answer.as_ref().err().filter(|error| error.is_unanswered()), shared.cluster.request_timeout);
        source.silence = silence.map(|_| source.silence.unwrap_or(Silence::Since(now)));
        // Fetches are retried without end, so the user must hear of it some other way.
        if let (Some(error), Some(Silence::Since(start))) = (silence, source.silence)
            && now >= start + patience
        {
            source.silence = Some(Silence::Told);
            let error = error.clone().context(format_args!("no fetch was answered for {patience:?}"));
            shared.cluster.emit_unresponsive(&broker.address, error);
        }
        shared.with(|state| mark_asked(state, asks, false));
        let aftermath = match answer
            .and_then(|fetched| Error::check(fetched.response.error_code).map(|()| fetched))
        {
            Ok(Fetched { response, size, took, round_trip }) => {
                source.bandwidth.on_transfer(size, took, took.saturating_sub(round_trip + LONG_POLL));
                source.backoff.reset();
                source.session.on_response(response.session_id);
                self.responses += 1;
                let mut reception = Reception {
                    shared,
                    now,
                    sent: now - took,
                    serial: self.responses,
                    aftermath: Aftermath::default(),
                };
                reception.receive(asks, response, size);
                reception.aftermath
            }
            Err(error) => {
                source.backoff.fail(now, shared.cluster.random());
                source.session.restart();
                let follower_failed = error.is_unanswered() && asks.iter().any(|ask| ask.what.at_follower);
                shared.with(|state| {
                        for ask in asks.iter().filter(|_| follower_failed) {
                            state.update_if(ask.slot, ask.generation, |partition| {
                                partition.fetching.replica = None
                            });
                        }
                        let error = error.context("cannot fetch");
                        for ask in asks {
                            if state.update_if(ask.slot, ask.generation, |p| p.fetching.answered_at = None).is_some()
                                // A silent broker has an event of its own.
                                && !error.is_unanswered()
                            {
                                self.events.extend(on_failure(shared, state, ask.slot, now, error.clone()));
                            }
                        }
                    });
                Aftermath { needs_metadata: true, follower_failed, ..Aftermath::default() }
            }
        };
        source.empty_answers = if aftermath.bytes == 0 { source.empty_answers.saturating_add(1) } else { 0 };
        // One outsize batch must not throttle fetching for ever.
        self.largest_batch = aftermath.largest_batch.max(self.largest_batch - self.largest_batch / 8);
        if aftermath.follower_failed {
            self.leaders_only_until = Some(now + FOLLOWER_DISTRUST);
        }
        if aftermath.needs_metadata || aftermath.follower_failed {
            shared.refresher.request();
        }
        aftermath.events.into_iter().for_each(|event| shared.cluster.emit(event));
    }

    fn start_lookup(&mut self, state: &mut State, asks: Vec<Ask<StartAt>>) {
        if asks.is_empty() {
            return;
        }
        mark_asked(state, &asks, true);
        let shared = self.shared;
        self.jobs.push(Box::pin(async move {
            let offsets = locate::locate(&shared.cluster, shared.settings.isolation, &asks).await;
            Done::Lookup(asks, offsets)
        }));
    }

    fn on_lookup(&mut self, asks: &[Ask<StartAt>], offsets: Vec<Result<i64>>) {
        let (shared, now) = (self.shared, Instant::now());
        shared.with(|state| {
            mark_asked(state, asks, false);
            for (ask, offset) in asks.iter().zip(offsets) {
                let error = match offset {
                    Ok(offset) => {
                        self.events.extend(locate::arrive(state, &shared.settings, ask, offset));
                        continue;
                    }
                    Err(error) => error.context("cannot look up offsets"),
                };
                shared.refresher.request();
                let draw = shared.cluster.random();
                if state.update_if(ask.slot, ask.generation, |p| p.fetching.backoff.fail(now, draw)).is_some()
                {
                    self.events.extend(on_failure(shared, state, ask.slot, now, error));
                }
            }
        });
    }
}

/// Every failure is retried. One with a known cause that can pass becomes an event if it lasts for a request
/// timeout, and one without a known cause then becomes an error. Any other is an error at once.
fn on_failure(shared: &Shared, state: &mut State, slot: Slot, now: Instant, error: Error) -> Option<Event> {
    let patience = shared.cluster.request_timeout;
    let is_unexplained = error.code().is_some_and(ErrorCode::is_unexplained);
    if error.is_retriable() && !is_unexplained {
        return state.update(slot, |partition| partition.on_failure(now, patience, error))?;
    }
    if state.update(slot, |partition| partition.fetching.has_failed_for(now, patience))? || !is_unexplained {
        state.report(error);
    }
    None
}

fn mark_asked<T>(state: &mut State, asks: &[Ask<T>], is_under_way: bool) {
    for ask in asks {
        state.update_if(ask.slot, ask.generation, |partition| {
            partition.fetching.asked_in = is_under_way.then_some(ask.generation)
        });
    }
}
