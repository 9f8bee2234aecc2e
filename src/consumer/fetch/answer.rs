//! What a fetch response means for each partition.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::on_failure;
use super::plan::{Ask, Read};
use crate::batch::BatchError;
use crate::consumer::StartAt;
use crate::consumer::shared::Shared;
use crate::consumer::state::{Chunk, Cursor, Partition, Position, Scan, State, Unreadable};
use crate::wire::messages::{EpochEnd, FetchResponse, FetchedPartition};
use crate::{Error, ErrorCode, Event, Isolation};

/// After this long at a follower we ask the leader again, in case that follower has fallen behind.
const REPLICA_LIFETIME: Duration = Duration::from_secs(300);
/// A leader sends us to a follower without looking at what we ask, so after this many refusals in a
/// row there, only leaving the rack out gets us the leader's own answer.
const MAX_FOLLOWER_REFUSALS: u8 = 3;

/// What follows from a response, beyond the partitions' own state.
#[derive(Default)]
pub(super) struct Aftermath {
    pub(super) events: Vec<Event>,
    pub(super) needs_metadata: bool,
    pub(super) follower_failed: bool,
    pub(super) largest_batch: usize,
    pub(super) bytes: usize,
    pub(super) errors: u64,
}

pub(super) struct Reception<'a> {
    pub(super) shared: &'a Shared,
    pub(super) now: Instant,
    /// When the request was sent. The response may have waited, as during a pause of this process.
    pub(super) sent: Instant,
    /// The response's number.
    pub(super) serial: u64,
    pub(super) aftermath: Aftermath,
}

impl Reception<'_> {
    /// `asks` are in the order of their names. Any record keeps all `size` bytes of the response alive.
    pub(super) fn receive(&mut self, asks: &[Ask<Read>], response: FetchResponse, size: usize) {
        let by_topic = || asks.chunk_by(|one, next| one.name.topic() == next.name.topic());
        let by_id: BTreeMap<_, _> = by_topic().map(|asks| (asks[0].what.topic_id.uuid, asks)).collect();
        let by_name: BTreeMap<_, _> = by_topic().map(|asks| (asks[0].name.topic(), asks)).collect();
        let lease = self.shared.memory.lease(size);
        let is_filtered = self.shared.settings.isolation == Isolation::ReadCommitted;

        // The batches are walked before the lock is taken.
        let mut answers = Vec::new();
        let mut is_first_with_data = true;
        for topic in response.topics {
            let asks =
                if topic.name.is_empty() { by_id.get(&topic.topic_id) } else { by_name.get(&*topic.name) };
            let Some(asks) = asks else { continue };
            for mut answer in topic.partitions {
                let found = asks.binary_search_by_key(&answer.partition_index, |ask| ask.name.partition());
                let Ok(ask) = found.map(|index| &asks[index]) else { continue };
                let scan = answer.records.take().filter(|records| !records.is_empty()).map(|records| {
                    let aborted =
                        answer.aborted_transactions.take().filter(|_| is_filtered).unwrap_or_default();
                    let mut scan = Chunk::scan(records, ask.what.from.offset, aborted, lease.clone());
                    // The first batch of a response comes whole, whatever the limits.
                    if std::mem::take(&mut is_first_with_data) && scan.largest_batch == 0 {
                        scan.fault.get_or_insert(BatchError::Malformed(
                            "it is longer than the bytes that the broker has",
                        ));
                    }
                    scan
                });
                answers.push((ask, answer, scan));
            }
        }
        self.shared.with(|state| {
            // A response within a session leaves out the partitions that have neither records nor an error.
            let failed = answers.iter().filter(|(_, answer, _)| answer.error_code.is_error());
            let failed = BTreeSet::from_iter(failed.map(|(ask, ..)| ask.slot));
            for ask in asks.iter().filter(|ask| !failed.contains(&ask.slot)) {
                state.update_if(ask.slot, ask.generation, |partition| {
                    partition.fetching.on_success();
                    partition.fetching.answered_at = Some(self.sent);
                });
            }
            for (ask, answer, scan) in answers {
                self.apply(state, ask, &answer, scan);
            }
        });
        self.shared.meters.bytes.add(self.aftermath.bytes as u64);
        self.shared.meters.fetch_errors.add(self.aftermath.errors);
    }

    fn apply(&mut self, state: &mut State, ask: &Ask<Read>, answer: &FetchedPartition, scan: Option<Scan>) {
        let diverges = answer.diverging_epoch.as_ref().filter(|end| end.epoch >= 0 && end.end_offset >= 0);
        if answer.error_code.is_error() || diverges.is_some() && ask.what.at_follower {
            return self.on_error(state, ask, answer.error_code);
        }
        match diverges {
            Some(end) => self.on_divergence(state, ask, end),
            None => {
                state.update_if(ask.slot, ask.generation, |partition| {
                    self.on_data(partition, ask, answer, scan)
                });
            }
        }
    }

    fn on_data(
        &mut self,
        partition: &mut Partition,
        ask: &Ask<Read>,
        answer: &FetchedPartition,
        scan: Option<Scan>,
    ) {
        if ask.what.at_follower {
            partition.fetching.follower_refusals = 0;
        } else if answer.preferred_read_replica >= 0 {
            partition.fetching.replica = Some((answer.preferred_read_replica, self.now + REPLICA_LIFETIME));
            self.aftermath.follower_failed |=
                self.shared.cluster.broker(answer.preferred_read_replica).is_none();
        }
        let mut reached = ask.what.from.offset;
        if let Some(Scan { found, largest_batch, fault }) = scan {
            self.aftermath.largest_batch = self.aftermath.largest_batch.max(largest_batch);
            match found {
                Some((chunk, end)) => {
                    reached = end.offset;
                    let before = partition.buffered_bytes;
                    partition.push(chunk, end, self.now);
                    self.aftermath.bytes += partition.buffered_bytes - before;
                    partition.fetching.last_served = self.serial;
                    partition.fetching.backoff.reset();
                }
                // Whole batches that lead nowhere would make the loop spin.
                None if largest_batch > 0 => self.back_off(partition),
                None => {}
            }
            if let Some(cause) = fault {
                partition.halt_at(Unreadable { offset: reached, next_offset: None, cause });
            }
        }
        let is_filtered = self.shared.settings.isolation == Isolation::ReadCommitted;
        let end = if is_filtered { answer.last_stable_offset } else { answer.high_watermark };
        partition.fetching.is_behind = reached < end;
        partition.fetching.end = Some(end).filter(|end| *end >= 0).or(partition.fetching.end);
    }

    /// The leader's log parts from what we have read, at or before the offset that we asked for.
    fn on_divergence(&mut self, state: &mut State, ask: &Ask<Read>, end: &EpochEnd) {
        let Some(partition) = state.get(ask.slot).filter(|partition| partition.generation == ask.generation)
        else {
            return;
        };
        let reached = ask.what.from.offset;
        let agreed = Position { offset: end.end_offset.min(reached), epoch: end.epoch };
        let has_lost_position =
            partition.progress.position.filter(|position| position.offset > agreed.offset);
        if let Some(position) = has_lost_position.filter(|_| self.shared.settings.fails_on_out_of_range) {
            state.restart(ask.slot, |_| ());
            state.update(ask.slot, |partition| {
                partition.halt_out_of_range(position.offset, agreed.offset);
                // The log may have grown past the position again, and only its epoch shows the loss.
                partition.cursor = Cursor::At(position);
            });
            return;
        }
        match partition.progress.position {
            Some(position) if position.offset >= agreed.offset => state.rewind(ask.slot, agreed),
            _ if agreed.offset < reached => state.restart(ask.slot, |_| ()),
            _ => drop(state.update(ask.slot, |partition| partition.cursor = Cursor::At(agreed))),
        }
        state.update(ask.slot, |partition| self.back_off(partition));
        if agreed.offset < reached {
            self.aftermath.events.push(Event::LogTruncated {
                partition: ask.name.clone(),
                reached,
                resumed_at: agreed.offset,
            });
        }
    }

    fn on_error(&mut self, state: &mut State, ask: &Ask<Read>, code: ErrorCode) {
        self.aftermath.errors += 1;
        self.aftermath.needs_metadata |= code.outdates_leader();
        let is_current = state.update_if(ask.slot, ask.generation, |partition| {
            self.back_off(partition);
            partition.fetching.replica = None;
            if ask.what.at_follower {
                let refusals = &mut partition.fetching.follower_refusals;
                *refusals = (*refusals + 1) % MAX_FOLLOWER_REFUSALS;
                self.aftermath.follower_failed |= *refusals == 0;
            } else if code == ErrorCode::OFFSET_OUT_OF_RANGE {
                partition.cursor = Cursor::Find(StartAt::Offset(ask.what.from.offset));
            }
        });
        // A follower may only be behind, so the leader has the last word.
        if is_current.is_none() || ask.what.at_follower || code == ErrorCode::OFFSET_OUT_OF_RANGE {
            return;
        }
        let offset = ask.what.from.offset;
        if code == ErrorCode::CORRUPT_MESSAGE {
            let cause = BatchError::Malformed("the broker finds it damaged");
            state.update(ask.slot, |partition| {
                partition.halt_at(Unreadable { offset, next_offset: None, cause })
            });
            return;
        }
        let error =
            Error::broker(code, None).context(format_args!("cannot fetch {} at offset {offset}", ask.name));
        let event = on_failure(self.shared, state, ask.slot, self.now, error.at(&ask.name, offset));
        self.aftermath.events.extend(event);
    }

    fn back_off(&self, partition: &mut Partition) {
        partition.fetching.backoff.cool_down(self.now);
        partition.fetching.backoff.fail(self.now, self.shared.cluster.random());
        partition.fetching.is_behind = false;
    }
}
