//! Applies a Fetch response to each of its partitions.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::leader_hints::follow_leader_hints;
use super::plan::{FetchFrom, PartitionRequest};
use super::request::Fetched;
use super::validation::FailedValidations;
use crate::batch::BatchError;
use crate::client::{HintFields, LeaderHints};
use crate::collections::{SortedMap, SortedSet};
use crate::consumer::shared::Shared;
use crate::consumer::state::{FetchId, MemoryLease, SLOW_READER_TIME, State};
use crate::decode::{FetchedBatches, Position, Scan, UnreadableBatch};
use crate::wire::messages::{EpochEnd, FetchResponse, FetchedPartition, MetadataBroker};
use crate::{Error, ErrorCode, Event, Isolation};

/// After this long at a follower we ask the leader again, in case that follower has fallen behind.
const PREFERRED_REPLICA_LIFETIME: Duration = Duration::from_secs(300);
/// A leader sends us to a follower without checking the fetch offset. After this many errors in a row
/// there, we leave the rack out, which gets us the leader's own answer.
const MAX_FOLLOWER_ERRORS: u8 = 3;

type Requested = PartitionRequest<FetchFrom>;

/// What follows from a response, beyond the partitions' own state.
#[derive(Default)]
pub(super) struct FetchEffects {
    pub(super) events: Vec<Event>,
    pub(super) needs_metadata: bool,
    pub(super) has_follower_failed: bool,
    pub(super) largest_batch: usize,
    pub(super) bytes: usize,
}

pub(super) struct ResponseHandler<'a> {
    pub(super) shared: &'a Shared,
    pub(super) now: Instant,
    pub(super) effects: FetchEffects,
}

struct PartitionResponse<'a> {
    requested: &'a Requested,
    answer: FetchedPartition,
    /// `None` if it has no records.
    scan: Option<Scan>,
}

impl ResponseHandler<'_> {
    /// `partitions` are in the order of their names. `number` counts the fetcher's responses.
    pub(super) fn on_response(&mut self, partitions: &[Requested], mut fetched: Fetched, number: u64) {
        // Any record keeps the whole response alive.
        let lease = self.shared.memory.lease(fetched.size);
        // The response may have waited, as during a pause of this process.
        let sent = self.now - fetched.elapsed;
        // Evicting batches sooner than they can be fetched again would fill a slow link with the same batches.
        let read_by = self.now + SLOW_READER_TIME.max(fetched.elapsed.saturating_sub(fetched.max_wait));
        let node_endpoints = fetched.response.node_endpoints.take();
        let mut responses = self.scan(partitions, fetched.response);
        replace_failed_validations(&mut responses, partitions, fetched.failed_validations);
        let (hints, hinted) = read_leader_hints(&responses, node_endpoints.as_deref());
        let failed = responses.iter().filter(|response| response.answer.error_code.is_error());
        let failed = SortedSet::from_iter(failed.map(|response| response.requested.id));
        self.shared.with(|state| {
            // A response in a fetch session leaves out the partitions that have neither records nor an error.
            for requested in partitions.iter().filter(|requested| !failed.contains(&requested.id)) {
                if let Some(status) = state.fetch_status_mut(requested.id) {
                    status.clear_failures();
                    status.succeeded_at = Some(sent);
                    status.validated_epoch = Some(requested.target.leader_epoch);
                }
            }
            for response in responses {
                let PartitionResponse { requested, answer, .. } = &response;
                match answer.diverging_epoch.as_ref().filter(|end| end.epoch >= 0 && end.end_offset >= 0) {
                    _ if answer.error_code.is_error() => self.on_error(state, requested, answer.error_code),
                    // A follower may only be behind, so it takes the leader to confirm a truncation.
                    Some(_) if requested.target.is_at_follower => {
                        self.on_error(state, requested, answer.error_code)
                    }
                    Some(end) => self.on_diverging_epoch(state, requested, end),
                    None => self.on_records(state, response, &lease, read_by, number),
                }
            }
        });
        if !hints.is_empty() {
            follow_leader_hints(self.shared, &hints, &hinted);
        }
        self.shared.meters.bytes.add(self.effects.bytes as u64);
    }

    /// Reads the batch headers, before the state's lock is taken.
    fn scan<'r>(&self, partitions: &'r [Requested], response: FetchResponse) -> Vec<PartitionResponse<'r>> {
        let mut by_id = Vec::new();
        let mut by_name = SortedMap::new();
        for same_topic in partitions.chunk_by(|one, next| one.name.has_topic_of(&next.name)) {
            by_id.push((same_topic[0].target.topic_id.uuid, same_topic));
            by_name.insert(same_topic[0].name.topic(), same_topic);
        }
        let by_id = SortedMap::from(by_id);
        let mut responses = Vec::new();
        let mut is_first_with_records = true;
        for topic in response.topics {
            let found =
                if topic.name.is_empty() { by_id.get(&topic.topic_id) } else { by_name.get(&*topic.name) };
            let Some(&of_topic) = found else { continue };
            for mut answer in topic.partitions {
                let index = of_topic
                    .binary_search_by_key(&answer.partition_index, |requested| requested.name.partition());
                let Ok(requested) = index.map(|index| &of_topic[index]) else { continue };
                let scan = answer.records.take().filter(|records| !records.is_empty()).map(|records| {
                    let aborted = answer.aborted_transactions.take().filter(|_| self.is_read_committed());
                    let mut scan = FetchedBatches::scan(
                        records,
                        requested.target.position.offset,
                        aborted.unwrap_or_default(),
                    );
                    // A broker sends the first batch of a response whole, whatever the limits (KIP-74).
                    if std::mem::take(&mut is_first_with_records) && scan.largest_batch == 0 {
                        scan.error.get_or_insert(BatchError::Malformed(
                            "it is longer than the bytes that the broker has",
                        ));
                    }
                    scan
                });
                responses.push(PartitionResponse { requested, answer, scan });
            }
        }
        responses
    }

    fn is_read_committed(&self) -> bool {
        self.shared.settings.isolation == Isolation::ReadCommitted
    }

    fn on_records(
        &mut self,
        state: &mut State,
        response: PartitionResponse<'_>,
        lease: &Arc<MemoryLease>,
        read_by: Instant,
        number: u64,
    ) {
        let PartitionResponse { requested, answer, scan } = response;
        let Some(status) = state.fetch_status_mut(requested.id) else { return };
        if requested.target.is_at_follower {
            status.follower_errors = 0;
        } else if answer.preferred_read_replica >= 0 {
            status.preferred_replica =
                Some((answer.preferred_read_replica, self.now + PREFERRED_REPLICA_LIFETIME));
            self.effects.has_follower_failed |=
                self.shared.cluster.broker(answer.preferred_read_replica).is_none();
        }

        let Scan { found, largest_batch, error } =
            scan.unwrap_or(Scan { found: None, largest_batch: 0, error: None });
        self.effects.largest_batch = self.effects.largest_batch.max(largest_batch);
        let reached = found.as_ref().map_or(requested.target.position.offset, |(_, end)| end.offset);
        let log_end =
            if self.is_read_committed() { answer.last_stable_offset } else { answer.high_watermark };
        status.has_backlog = reached < log_end;
        if log_end >= 0 {
            status.log_end = Some(log_end);
        }
        if let Some((batches, end)) = found {
            status.last_served = number;
            status.backoff.reset();
            self.effects.bytes += batches.len();
            state.append(requested.id, batches, end, lease.clone(), read_by);
        } else if largest_batch > 0 {
            // Whole batches that all lie before the fetch offset would make the loop spin.
            status.backoff.cool_down(self.now);
            status.backoff.fail(self.now, &self.shared.cluster);
        }
        if log_end >= 0 {
            state.on_log_end(requested.id, log_end);
        }
        if let Some(cause) = error {
            state.halt_at(requested.id, UnreadableBatch { offset: reached, next_offset: None, cause });
        }
    }

    /// The leader's log differs from what we have read, at or before the fetch offset.
    fn on_diverging_epoch(&mut self, state: &mut State, requested: &Requested, end: &EpochEnd) {
        let reached = requested.target.position.offset;
        let agreed = Position { offset: end.end_offset.min(reached), epoch: end.epoch };
        let Some(id) = state.on_truncation(requested.id, agreed, reached) else { return };
        self.back_off(state, id);
        if agreed.offset < reached {
            let partition = requested.name.clone();
            self.effects.events.push(Event::LogTruncated { partition, reached, resumed_at: agreed.offset });
        }
    }

    fn on_error(&mut self, state: &mut State, requested: &Requested, code: ErrorCode) {
        self.shared.meters.fetch_errors.add(1);
        self.effects.needs_metadata |= code.needs_metadata_refresh();
        self.back_off(state, requested.id);
        let Some(status) = state.fetch_status_mut(requested.id) else { return };
        status.preferred_replica = None;
        status.validated_epoch = None;
        // A follower may only be behind, so its errors just send us back to the leader.
        if requested.target.is_at_follower {
            status.follower_errors = (status.follower_errors + 1) % MAX_FOLLOWER_ERRORS;
            self.effects.has_follower_failed |= status.follower_errors == 0;
            return;
        }
        let (name, offset) = (&requested.name, requested.target.position.offset);
        match code {
            ErrorCode::OFFSET_OUT_OF_RANGE => state.on_offset_out_of_range(requested.id, offset),
            ErrorCode::CORRUPT_MESSAGE => {
                let cause = BatchError::Malformed("the broker finds it damaged");
                state.halt_at(requested.id, UnreadableBatch { offset, next_offset: None, cause });
            }
            _ => {
                let error =
                    Error::broker(code, None).context(format_args!("cannot fetch {name} at offset {offset}"));
                let event =
                    on_partition_error(self.shared, state, requested.id, error.at(name, offset), self.now);
                self.effects.events.extend(event);
            }
        }
    }

    /// The whole request has failed.
    pub(super) fn on_request_error(&mut self, partitions: &[Requested], error: Error) {
        let has_follower_failed =
            error.is_unanswered() && partitions.iter().any(|one| one.target.is_at_follower);
        self.effects.has_follower_failed = has_follower_failed;
        self.effects.needs_metadata = true;
        let error = error.context("cannot fetch");
        self.shared.with(|state| {
            for requested in partitions {
                let Some(status) = state.fetch_status_mut(requested.id) else { continue };
                status.succeeded_at = None;
                if has_follower_failed {
                    status.preferred_replica = None;
                }
                // A broker that does not respond has an event of its own.
                if !error.is_unanswered() {
                    self.effects.events.extend(on_partition_error(
                        self.shared,
                        state,
                        requested.id,
                        error.clone(),
                        self.now,
                    ));
                }
            }
        });
    }

    fn back_off(&self, state: &mut State, id: FetchId) {
        if let Some(status) = state.fetch_status_mut(id) {
            status.backoff.cool_down(self.now);
            status.backoff.fail(self.now, &self.shared.cluster);
            status.has_backlog = false;
        }
    }
}

/// Records from a position that the leader has not confirmed must not be delivered.
fn replace_failed_validations<'a>(
    responses: &mut Vec<PartitionResponse<'a>>,
    partitions: &'a [Requested],
    failed: FailedValidations,
) {
    responses.retain(|response| failed.get(&response.requested.name).is_none());
    for (name, answer) in failed {
        if let Ok(index) = partitions.binary_search_by(|requested| requested.name.cmp(&name)) {
            responses.push(PartitionResponse { requested: &partitions[index], answer, scan: None });
        }
    }
}

/// Also returns the partitions whose responses name a leader.
fn read_leader_hints<'a>(
    responses: &[PartitionResponse<'a>],
    node_endpoints: Option<&[MetadataBroker]>,
) -> (LeaderHints, Vec<&'a Requested>) {
    let (mut hints, mut hinted) = (LeaderHints::default(), Vec::new());
    for PartitionResponse { requested, answer, .. } in responses {
        let current_leader = answer.current_leader.as_ref();
        if current_leader.is_some() {
            let fields = HintFields { error_code: answer.error_code, current_leader, node_endpoints };
            hints.add(&requested.name, requested.target.topic_id.uuid, fields);
            hinted.push(*requested);
        }
    }
    (hints, hinted)
}

/// Every failure is retried, and this decides how the user hears of it. A retriable error becomes an event
/// once it has lasted for a request timeout, and UNKNOWN_SERVER_ERROR then becomes an error for `recv`. Any
/// other is such an error at once.
pub(super) fn on_partition_error(
    shared: &Shared,
    state: &mut State,
    id: FetchId,
    error: Error,
    now: Instant,
) -> Option<Event> {
    let limit = shared.cluster.request_timeout;
    let is_unexplained = error.code().is_some_and(ErrorCode::is_unexplained);
    if error.is_retriable() && !is_unexplained {
        return state.on_retriable_error(id, error, now, limit);
    }
    if state.fetch_status_mut(id)?.has_failed_for(now, limit) || !is_unexplained {
        state.report(error);
    }
    None
}
