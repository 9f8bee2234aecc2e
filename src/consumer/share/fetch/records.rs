//! Turns a ShareFetch response into acquisitions, and queues their records for the reader.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::Fetcher;
use super::plan::LargestBatch;
use super::response::has_moved;
use super::session::InFlight;
use crate::batch::{BatchError, RawBatch};
use crate::collections::sort_by;
use crate::consumer::share::acquisition::{AckType, Acquisition, Origin};
use crate::consumer::share::state::{Fetched, State, unreadable};
use crate::consumer::state::MemoryLease;
use crate::decode::{FetchedBatches, Scan};
use crate::wire::messages::{AcquiredRecords, ShareFetchResponse};
use crate::{Error, ErrorKind, Result};

/// A broker may round a fetch up to a whole batch. We can read no batch with more records than this.
const MAX_EXTRA_OFFSETS: usize = 4 << 20;

impl Fetcher<'_> {
    pub(super) fn on_fetched(
        &mut self,
        index: usize,
        now: Instant,
        state: &mut State,
        sent: &InFlight,
        response: ShareFetchResponse,
        size: usize,
    ) -> Result<()> {
        Error::check_with_message(response.error_code, &response.error_message)?;
        let Some(fetch) = &sent.fetch else { return Ok(()) };
        let mut answers = Vec::new();
        for topic in response.topics {
            answers
                .extend(topic.partitions.into_iter().map(|one| ((topic.topic_id, one.partition_index), one)));
        }
        // The acknowledgements come first, because the same response can acquire a released record again.
        let results = answers.iter().map(|(id, answer)| {
            (*id, Error::check_with_message(answer.acknowledge_error_code, &answer.acknowledge_error_message))
        });
        self.on_response(index, now, state, sent, &results.collect());
        state.contact.fetched_at = Some(now);
        if response.acquisition_lock_timeout_ms > 0 {
            state.pace.lock_duration = Duration::from_millis(response.acquisition_lock_timeout_ms as u64);
        }
        // The sizes decay, so that one outsize batch does not limit fetching for ever.
        let LargestBatch { bytes, records } = self.largest_batch;
        self.largest_batch = LargestBatch { bytes: bytes - bytes / 8, records: records - records / 8 };

        let (mut leaders, mut failed, mut found) = (Vec::new(), Vec::new(), Vec::new());
        let mut room = fetch.max_records + MAX_EXTRA_OFFSETS;
        for (id, answer) in answers {
            let Some(partition) = fetch.partitions.get(&id) else { continue };
            if let Err(error) = Error::check_with_message(answer.error_code, &answer.error_message) {
                self.shared.signals.meters.consumer.fetch_errors.add(1);
                if has_moved(&error) {
                    self.on_moved(index, state, id, &error);
                }
                if let Some(partition) = state.assignment.get_mut(id) {
                    self.on_partition_error(partition, error, now);
                }
                leaders.push((id, answer.error_code, answer.current_leader));
                failed.push(id);
            } else if !answer.acquired_records.is_empty() {
                let (session, lock_duration) = (self.sessions[index].id, state.pace.lock_duration);
                let origin = Origin { session, id, partition: partition.clone(), time: now, lock_duration };
                let acquisitions = Vec::from_iter(
                    read_ranges(answer.acquired_records, &mut room)?.into_iter().map(|(offsets, count)| {
                        Arc::new(Acquisition::new(
                            origin.clone(),
                            offsets,
                            count,
                            state.delivery_limit,
                            self.shared.signals.clone(),
                        ))
                    }),
                );
                found.push((acquisitions, answer.records.unwrap_or_default()));
            }
        }
        failed.sort_unstable();
        for id in fetch.partitions.keys().filter(|id| failed.binary_search(id).is_err()) {
            if let Some(partition) = state.assignment.get_mut(*id) {
                partition.backoff.reset();
                (partition.waiting_since, partition.has_reported_stall) = (None, false);
            }
        }
        self.follow_leader_hints(state, &leaders, &response.node_endpoints);

        let (session, elapsed) = (&mut self.sessions[index], now - fetch.sent);
        if found.is_empty() {
            let is_early = failed.is_empty() && elapsed <= fetch.max_wait / 2 || fetch.max_wait.is_zero();
            session.empty_responses = session.empty_responses.saturating_add(1);
            session.early_responses = if is_early { session.early_responses.saturating_add(1) } else { 0 };
            return Ok(());
        }
        (session.empty_responses, session.early_responses) = (0, 0);
        state.pace.latency = elapsed.saturating_sub(fetch.max_wait);
        let round_trip =
            session.connection.as_ref().map_or(Duration::ZERO, |connection| connection.round_trip);
        session.bandwidth.on_transfer(size, elapsed, state.pace.latency.saturating_sub(round_trip));
        // Any record keeps the whole response alive.
        let ledgers: usize =
            found.iter().flat_map(|(acquisitions, _)| acquisitions).map(|one| one.size()).sum();
        let lease = self.shared.memory.lease(size + ledgers);
        for (acquisitions, bytes) in found {
            self.queue(state, acquisitions, bytes, &lease);
        }
        state.requested = 0;
        self.shared.wake_reader.notify_one();
        Ok(())
    }

    /// `acquisitions` are those of one partition.
    fn queue(
        &mut self,
        state: &mut State,
        acquisitions: Vec<Arc<Acquisition>>,
        bytes: Bytes,
        lease: &Arc<MemoryLease>,
    ) {
        let (Some(first), Some(last)) = (acquisitions.first(), acquisitions.last()) else { return };
        let (origin, offsets) = (first.origin.clone(), first.offsets.start..last.offsets.end);
        supersede(state, &acquisitions);
        state.acquisitions.extend(acquisitions.iter().cloned());

        let (mut rest, mut records) = (&bytes[..], 0);
        while let Ok(Some(batch)) = RawBatch::first_of(rest) {
            rest = &rest[batch.header.size..];
            records += batch.header.record_count as usize;
            self.largest_batch.records = self.largest_batch.records.max(batch.header.record_count as usize);
        }
        // The broker leaves aborted records out of what it acquires.
        let Scan { found, largest_batch, error } = FetchedBatches::scan(bytes, offsets.start, Vec::new());
        self.largest_batch.bytes = self.largest_batch.bytes.max(largest_batch);
        let readable_end = found.as_ref().map_or(offsets.start, |(_, end)| end.offset);
        if readable_end < offsets.end {
            let cause =
                error.unwrap_or(BatchError::Malformed("the response lacks records that it has acquired"));
            self.errors.push(unreadable(&origin.partition, readable_end, &cause));
            acquisitions
                .iter()
                .for_each(|one| one.acknowledge_queued(readable_end..offsets.end, AckType::Release));
        }
        if let Some((batches, _)) = found {
            self.shared.signals.meters.consumer.bytes.add(batches.len() as u64);
            let is_sparse = acquisitions.iter().map(|one| one.len()).sum::<usize>() < records.div_ceil(2);
            let (last, others): (Vec<_>, Vec<_>) =
                acquisitions.into_iter().partition(|one| one.is_last_delivery);
            let fetched = |acquisitions| Fetched {
                batches: batches.clone(),
                acquisitions,
                offsets: offsets.clone(),
                response: lease.clone(),
                is_sparse,
            };
            if !last.is_empty() && !state.sets_aside_last_deliveries {
                // These go first, because a close or a crash would be the end of them.
                state.queue.fetched.push_front(fetched(last));
            } else if !last.is_empty() {
                state.last_deliveries.push_back(fetched(last));
                state.has_unstored_last_deliveries = true;
                self.shared.wake_watchers.notify_waiters();
            }
            if !others.is_empty() {
                state.queue.fetched.push_back(fetched(others));
            }
        }
    }
}

/// If we get a record that we still hold, its earlier lock is gone. An acknowledgement of the earlier message must
/// not be taken for one of the later.
fn supersede(state: &State, new: &[Arc<Acquisition>]) {
    let mut error = None;
    for old in state.acquisitions.iter().filter(|old| old.origin.id == new[0].origin.id) {
        let from = new.partition_point(|one| one.offsets.end <= old.offsets.start);
        for one in new[from..].iter().take_while(|one| one.offsets.start < old.offsets.end) {
            let text = "its lock has ended, and it has been delivered again";
            old.lose(&one.offsets, error.get_or_insert_with(|| Error::new(ErrorKind::LockLost, text)));
        }
    }
}

/// The offsets and the delivery count of each range, in order. Overlaps are removed, and neighbours are joined.
fn read_ranges(mut acquired: Vec<AcquiredRecords>, room: &mut usize) -> Result<Vec<(Range<i64>, u16)>> {
    sort_by(&mut acquired, |one, other| one.first_offset.cmp(&other.first_offset));
    let mut ranges: Vec<(Range<i64>, u16)> = Vec::new();
    for AcquiredRecords { first_offset, last_offset, delivery_count } in acquired {
        let is_valid = (0..=last_offset).contains(&first_offset) && last_offset < i64::MAX;
        let count = is_valid.then(|| usize::try_from(last_offset - first_offset + 1).ok()).flatten();
        *room = count.and_then(|count| room.checked_sub(count)).ok_or_else(|| {
            let text =
                format!("the broker says that it has acquired the offsets {first_offset} to {last_offset}");
            Error::new(ErrorKind::Protocol, text)
        })?;
        let start = ranges.last().map_or(first_offset, |(before, _)| before.end.max(first_offset));
        let delivery_count = delivery_count.max(1) as u16;
        match ranges.last_mut() {
            _ if start > last_offset => {}
            Some((before, count)) if before.end == start && *count == delivery_count => {
                before.end = last_offset + 1
            }
            _ => ranges.push((start..last_offset + 1, delivery_count)),
        }
    }
    Ok(ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(ranges: &[(i64, i64, i16)]) -> Result<Vec<(Range<i64>, u16)>> {
        let acquired = |&(first_offset, last_offset, delivery_count)| AcquiredRecords {
            first_offset,
            last_offset,
            delivery_count,
        };
        read_ranges(ranges.iter().map(acquired).collect(), &mut 100)
    }

    #[test]
    fn ranges_are_sorted_and_joined_and_no_offset_is_delivered_twice() {
        let ranges = read(&[(8, 9, 2), (0, 3, 1), (4, 5, 1), (5, 6, 2), (8, 8, 3)]).unwrap();
        assert_eq!(ranges, [(0..6, 1), (6..7, 2), (8..10, 2)]);
    }

    #[test]
    fn a_range_that_is_backwards_or_far_too_long_is_refused() {
        for range in [(5, 4, 1), (-1, 4, 1), (0, 100, 1), (0, i64::MAX, 1), (i64::MAX, i64::MAX, 1)] {
            assert_eq!(read(&[range]).unwrap_err().kind(), ErrorKind::Protocol);
        }
    }
}
