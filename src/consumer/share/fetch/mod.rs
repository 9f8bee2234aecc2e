//! Keeps a share session with each leader, and sends fetches, acknowledgements and renewals through it.
//!
//! Each turn of the loop brings the acquisitions up to date, and gives each free `session` its next request. `plan`
//! sizes the fetches, and `response` and `records` apply what comes back.

mod plan;
mod records;
mod response;
mod session;

use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};

use self::plan::{FetchLimits, FetchPlan, LargestBatch};
use self::session::{FetchInFlight, InFlight, Session, topics_of};
use super::acquisition::PartitionId;
use super::delivery_limit::dropped_at_delivery_limit;
use super::shared::Shared;
use super::state::{SessionWork, State};
use crate::client::{Broker, Cluster};
use crate::collections::{SortedMap, sort_by};
use crate::net::Connection;
use crate::sync::{DeadlineTimer, join_boxed, keep_earliest};
use crate::wire::messages::{
    ShareAcknowledgeRequest, ShareAcknowledgeResponse, ShareFetchRequest, ShareFetchResponse, acquire_mode,
    share_session_epoch,
};
use crate::{Error, ErrorCode, ErrorKind, Event, Result, TopicPartition, wire};

/// How long a close waits for a broker that holds none of our records.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

enum Completed {
    Connect(Result<Connection>),
    /// With the size of the response.
    Fetch(Result<(ShareFetchResponse, usize)>),
    Acknowledge(Result<ShareAcknowledgeResponse>),
}

type Partitions = Vec<(PartitionId, TopicPartition)>;

pub(super) struct Fetcher<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    sessions: Vec<Session>,
    session_count: u64,
    /// Each comes with the id of its session.
    in_flight: FuturesUnordered<BoxFuture<'a, (u64, Completed)>>,
    largest_batch: LargestBatch,
    /// These are passed on once the state's lock is released.
    events: Vec<Event>,
    errors: Vec<Error>,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(shared: &'a Shared, cluster: &'a Cluster) -> Self {
        Self {
            shared,
            cluster,
            sessions: Vec::new(),
            session_count: 0,
            in_flight: FuturesUnordered::new(),
            largest_batch: LargestBatch::default(),
            events: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// Runs until the consumer is closed and every record has its outcome.
    pub(super) async fn run(mut self) {
        let shared = self.shared;
        let (mut timer, mut give_up_at) = (DeadlineTimer::new(), None);
        loop {
            let now = Instant::now();
            let (mut due, is_done, is_fetching) = {
                let mut state = shared.state.lock();
                let due = self.send_requests(now, &mut state);
                let is_fetching = self.sessions.iter().any(|session| session.fetch_in_flight().is_some());
                let was_fetching = std::mem::replace(&mut state.is_fetching, is_fetching);
                // A stop waits for the last fetch, and the member waits to leave until it holds no record.
                if state.is_stopping && (was_fetching || state.acquisitions.is_empty()) {
                    shared.wake_watchers.notify_waiters();
                }
                (due, state.is_closing && state.acquisitions.is_empty(), is_fetching)
            };
            self.events.drain(..).for_each(|event| self.cluster.emit(event));
            self.errors.drain(..).for_each(|error| shared.report(error));
            announce_failures(shared);
            if is_done {
                // A fetch that is still in flight may acquire records, which we then release.
                let give_up_at = *give_up_at.get_or_insert(now + CLOSE_TIMEOUT);
                if now >= give_up_at || !is_fetching {
                    return self.close().await;
                }
                keep_earliest(&mut due, give_up_at);
            }
            tokio::select! {
                biased;
                Some((id, completed)) = self.in_flight.next() => self.on_completed(id, completed),
                () = shared.signals.wake_fetcher.notified() => {}
                () = timer.wake_by(due) => {}
            }
        }
    }

    async fn close(self) {
        let mut closing: Vec<BoxFuture<'_, ()>> = Vec::new();
        let request = self.acknowledge_request(share_session_epoch::CLOSE);
        for session in &self.sessions {
            let is_open = session.in_flight.is_none() && session.epoch != share_session_epoch::OPEN;
            if let Some(connection) = session.connection.as_ref().filter(|_| is_open) {
                let response = connection.send(&request, CLOSE_TIMEOUT);
                closing.push(Box::pin(async { drop(response.await) }));
            }
        }
        let _ = timeout(CLOSE_TIMEOUT, join_boxed(closing)).await;
    }

    /// Sends every request that can be sent now, and returns when to look again.
    fn send_requests(&mut self, now: Instant, state: &mut State) -> Option<Instant> {
        let (shared, mut due) = (self.shared, None);
        for index in 0..self.sessions.len() {
            let Session { connection, in_flight, .. } = &self.sessions[index];
            if in_flight.is_none() && connection.as_ref().is_some_and(|connection| !connection.is_open()) {
                self.restart(index, state, Error::new(ErrorKind::Network, "its connection has closed"));
            }
        }
        let work = state.advance(now, &shared.settings, &mut due);
        let mut fetchable = self.fetchable(now, state, &mut due);
        self.sessions.retain(|session| {
            let leads =
                || state.assignment.partitions.iter().any(|one| one.leader.as_ref() == Some(&session.broker));
            session.in_flight.is_some() || work.contains_key(&session.id) || state.is_stopping || leads()
        });
        // The broker that has waited longest is asked first.
        sort_by(&mut self.sessions, |one, other| one.last_fetch.cmp(&other.last_fetch));
        let leaders = self.sessions.iter().filter(|session| fetchable.contains_key(&session.broker));
        let held = (work.values().map(|work| work.unacknowledged).sum(), shared.memory.bytes());
        let mut plan =
            FetchPlan::new(now, &shared.settings, state, (&self.sessions, leaders), held, self.largest_batch);

        for index in 0..self.sessions.len() {
            let session = &mut self.sessions[index];
            let (work, partitions) = (work.get(&session.id).copied(), fetchable.remove(&session.broker));
            if session.in_flight.is_some() || work.is_none() && partitions.is_none() {
                continue;
            }
            let work = work.unwrap_or_default();
            if session.backoff.ready_at(now) > now {
                keep_earliest(&mut due, session.backoff.ready_at(now));
            } else if session.connection.is_none() {
                session.in_flight = Some(InFlight::default());
                let (cluster, id, address) = (self.cluster, session.id, session.broker.address.clone());
                self.in_flight
                    .push(Box::pin(async move { (id, Completed::Connect(cluster.connect(&address).await)) }));
            } else if let Some(retry_at) = self.send_next(index, now, state, work, partitions, &mut plan) {
                keep_earliest(&mut due, retry_at);
            }
        }
        due
    }

    /// The partitions to fetch now, by leader. Each such leader gets a session.
    fn fetchable(
        &mut self,
        now: Instant,
        state: &mut State,
        due: &mut Option<Instant>,
    ) -> SortedMap<Broker, Partitions> {
        let mut by_leader = SortedMap::new();
        if state.requested == 0 || state.is_stopping || !state.has_asked_for_delivery_limit {
            return by_leader;
        }
        for partition in &mut state.assignment.partitions {
            let ready_at = partition.backoff.ready_at(now);
            match (&partition.name, &partition.leader) {
                _ if ready_at > now => keep_earliest(due, ready_at),
                (Some(name), Some(leader)) => {
                    by_leader.get_or_insert_with(leader, Vec::new).push((partition.id, name.clone()));
                }
                _ => {
                    self.on_partition_error(
                        partition,
                        Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None),
                        now,
                    );
                    keep_earliest(due, partition.backoff.ready_at(now));
                }
            }
        }
        for leader in by_leader.keys() {
            if self.sessions.iter().all(|session| session.broker != *leader) {
                self.session_count += 1;
                self.sessions.push(Session::new(leader.clone(), self.session_count, self.cluster));
            }
        }
        by_leader
    }

    /// Sends the next request of a session that is connected and free. If there is none, it may say when to look again.
    fn send_next(
        &mut self,
        index: usize,
        now: Instant,
        state: &mut State,
        work: SessionWork,
        partitions: Option<Partitions>,
        plan: &mut FetchPlan<'_>,
    ) -> Option<Instant> {
        let session = &mut self.sessions[index];
        // Renewals go first, but take turns with acknowledgements so that neither can starve.
        let has_just_renewed = std::mem::take(&mut session.has_just_renewed);
        if work.has_pending_renewal {
            let is_renewal = !has_just_renewed || work.send_at.is_none();
            return self.acknowledge(index, now, state, is_renewal);
        }
        let mut due = work.send_at;
        if let Some(partitions) = partitions {
            match plan.next(session, work) {
                Ok(limits) => {
                    self.fetch(index, now, state, partitions, &limits);
                    return None;
                }
                Err(retry_at) => keep_earliest(&mut due, retry_at),
            }
        }
        if work.send_at.is_some_and(|at| at <= now) {
            self.acknowledge(index, now, state, false)
        } else {
            due
        }
    }

    fn fetch(
        &mut self,
        index: usize,
        now: Instant,
        state: &mut State,
        partitions: Partitions,
        limits: &FetchLimits,
    ) {
        let FetchLimits { max_records, max_wait, reserved_bytes, .. } = *limits;
        let session = &mut self.sessions[index];
        let (mut in_flight, batches) = session.take_pending(&state.acquisitions, false);
        if !batches.is_empty() {
            state.contact.commit.on_sent();
        }
        let (topics, forgotten_topics) =
            session.fetch_topics(partitions.iter().map(|(id, _)| *id).collect(), batches);
        let request = ShareFetchRequest {
            group_id: Some(self.shared.settings.group.clone()),
            member_id: Some(self.shared.member_id.clone()),
            share_session_epoch: session.epoch,
            max_wait_ms: wire::millis(max_wait),
            min_bytes: limits.min_bytes as i32,
            max_bytes: limits.max_bytes as i32,
            max_records: max_records as i32,
            batch_size: max_records as i32,
            share_acquire_mode: if limits.is_exact {
                acquire_mode::RECORD_LIMIT
            } else {
                acquire_mode::BATCH_OPTIMIZED
            },
            is_renew_ack: false,
            topics,
            forgotten_topics,
        };
        for (id, _) in &partitions {
            if let Some(partition) = state.assignment.get_mut(*id) {
                partition.waiting_since.get_or_insert(now);
            }
        }
        let partitions = partitions.into();
        in_flight.fetch =
            Some(FetchInFlight { partitions, sent: now, max_wait, max_records, reserved_bytes });
        (session.in_flight, session.last_fetch) = (Some(in_flight), Some(now));
        if let Some(connection) = &session.connection {
            let (id, response) =
                (session.id, connection.send_sized(&request, self.cluster.request_timeout + max_wait));
            self.in_flight.push(Box::pin(async move { (id, Completed::Fetch(response.await)) }));
        }
    }

    /// Returns `now` if there was nothing to send after all.
    fn acknowledge(
        &mut self,
        index: usize,
        now: Instant,
        state: &mut State,
        is_renewal: bool,
    ) -> Option<Instant> {
        let request = self.acknowledge_request(self.sessions[index].epoch);
        let session = &mut self.sessions[index];
        let (in_flight, batches) = session.take_pending(&state.acquisitions, is_renewal);
        let Some(connection) = session.connection.as_ref().filter(|_| !batches.is_empty()) else {
            return Some(now);
        };
        let request =
            ShareAcknowledgeRequest { is_renew_ack: is_renewal, topics: topics_of(batches), ..request };
        let (id, response) = (session.id, connection.send(&request, self.cluster.request_timeout));
        (session.in_flight, session.has_just_renewed) = (Some(in_flight), is_renewal);
        state.contact.commit.on_sent();
        self.in_flight.push(Box::pin(async move { (id, Completed::Acknowledge(response.await)) }));
        None
    }

    fn acknowledge_request(&self, share_session_epoch: i32) -> ShareAcknowledgeRequest {
        let (group_id, member_id) =
            (Some(self.shared.settings.group.clone()), Some(self.shared.member_id.clone()));
        ShareAcknowledgeRequest { group_id, member_id, share_session_epoch, ..Default::default() }
    }
}

/// Emits one event for the acknowledgements that have failed since the last call, and one for each record that the
/// broker drops.
pub(super) fn announce_failures(shared: &Shared) {
    for (partition, offset) in shared.signals.take_dropped() {
        shared.cluster.emit(Event::Skipped { error: dropped_at_delivery_limit(&partition, offset) });
    }
    if let Some((messages, error)) = shared.signals.take_unannounced() {
        shared.cluster.emit(Event::AcknowledgementFailed {
            group: shared.settings.group.clone(),
            messages,
            error,
        });
    }
}
