//! A partition's batches while senders can still add to them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, TryAcquireError};
use tokio::time::{Instant, timeout_at};

use super::delivery::{Place, Receipt};
use super::ledger::Ticket;
use super::shared::Shared;
use crate::batch::{BatchBuilder, HEADER_BYTES};
use crate::sync::Mutex;
use crate::{Record, TopicPartition};

/// A batch reserves at least this, which also pays for its bookkeeping.
const SMALLEST_RESERVATION: usize = 512;
/// With this much in full batches, a partition has all that its next request can use. Queuing more
/// would deliver nothing sooner, and would push the batches out of the processor's cache.
const LEAD_BYTES: usize = 256 << 10;
/// A batch that has not left by this age has a broker in trouble, which is what the buffer is for.
const PACING_AGE: Duration = Duration::from_millis(100);

/// A record that has passed the checks, with what they found out.
#[derive(Clone, Copy)]
pub(super) struct Measured<'a> {
    pub(super) record: &'a Record<'a>,
    pub(super) size: usize,
    pub(super) timestamp: i64,
}

/// Memory that a record has waited for: at least its size and a batch header.
pub(super) struct Prepaid {
    pub(super) memory: OwnedSemaphorePermit,
    /// Set if the record was accepted earlier: flushes since then wait for it, and its time runs.
    pub(super) accepted: Option<(Ticket, Instant)>,
}

pub(super) enum Refusal {
    /// Come back with this many bytes prepaid.
    NeedsMemory(u32),
    /// The sender is ahead of the broker. Come back after [`Intake::keep_pace`].
    Ahead,
    /// The producer has forgotten the topic. Look it up again.
    Retired,
    Closed,
}

/// Whether a sender that is ahead of the broker is refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pacing {
    On,
    Off,
}

pub(super) struct OpenBatch {
    pub(super) builder: BatchBuilder,
    pub(super) receipt: Receipt,
    pub(super) memory: OwnedSemaphorePermit,
    pub(super) opened: Instant,
    /// The size that the batch can reach without more memory.
    room: usize,
}

impl OpenBatch {
    #[inline(always)]
    fn push(&mut self, record: Measured<'_>) -> Place {
        self.builder.push(record.record, record.size, record.timestamp);
        self.receipt.add_record(record.timestamp)
    }
}

/// The oldest batch of an [`Intake`].
#[derive(Clone, Copy)]
pub(super) struct Oldest {
    pub(super) opened: Instant,
    pub(super) ticket: u64,
    pub(super) is_full: bool,
}

pub(super) struct Intake {
    pub(super) partition: TopicPartition,
    /// Tells this one from the producer's others.
    pub(super) id: usize,
    batches: Mutex<Batches>,
    full_batch_left: Notify,
    /// The bytes that wait for a broker that does not keep up. 0 while it does.
    backlog: AtomicUsize,
}

struct Batches {
    open: Option<OpenBatch>,
    full: VecDeque<OpenBatch>,
    size_limit: usize,
    /// The next batch starts with room for as much as the last one held.
    last_size: usize,
    is_retired: bool,
}

impl Batches {
    /// Until when a sender should wait for the full batches to leave, if at all.
    fn paced_until(&self) -> Option<Instant> {
        let until = self.full.front()?.opened + PACING_AGE;
        (self.full.len() * self.size_limit >= LEAD_BYTES && Instant::now() < until).then_some(until)
    }
}

impl Intake {
    pub(super) fn new(partition: TopicPartition, id: usize, size_limit: usize) -> Self {
        let batches =
            Batches { open: None, full: VecDeque::new(), size_limit, last_size: 0, is_retired: false };
        Self {
            partition,
            id,
            batches: Mutex::new(batches),
            full_batch_left: Notify::new(),
            backlog: 0.into(),
        }
    }

    // Inlined all the way from `send`, so that the place stays in registers.
    #[inline(always)]
    pub(super) fn append(
        self: &Arc<Self>,
        shared: &Shared,
        record: Measured<'_>,
        pacing: Pacing,
    ) -> Result<Place, Refusal> {
        let mut batches = self.batches.lock();
        let open = match &mut batches.open {
            Some(open) if open.builder.size() + record.size <= open.room => open,
            _ => self.make_room(&mut batches, shared, record.size, None, pacing)?,
        };
        Ok(open.push(record))
    }

    pub(super) fn append_prepaid(
        self: &Arc<Self>,
        shared: &Shared,
        record: Measured<'_>,
        prepaid: Prepaid,
    ) -> Result<Place, Refusal> {
        Ok(self
            .make_room(&mut self.batches.lock(), shared, record.size, Some(prepaid), Pacing::Off)?
            .push(record))
    }

    /// Grows the open batch, or opens one, so that `size` more bytes fit.
    #[cold]
    fn make_room<'a>(
        self: &Arc<Self>,
        batches: &'a mut Batches,
        shared: &Shared,
        size: usize,
        prepaid: Option<Prepaid>,
        pacing: Pacing,
    ) -> Result<&'a mut OpenBatch, Refusal> {
        if batches.is_retired {
            return Err(Refusal::Retired);
        }
        let limit = batches.size_limit;
        if let Some(full) = batches.open.take_if(|open| open.builder.size() + size > limit) {
            batches.last_size = limit;
            batches.full.push_back(full);
            self.announce(shared);
        }
        let (needed, held, wished) = match &batches.open {
            // Rounded up below, to the next size.
            Some(open) => (open.builder.size() + size, open.memory.num_permits(), open.room + 1),
            None if pacing == Pacing::On && batches.paced_until().is_some() => return Err(Refusal::Ahead),
            None => (HEADER_BYTES + size, 0, batches.last_size.min(shared.largest_guess())),
        };
        let Prepaid { memory, accepted } = match prepaid {
            Some(prepaid) => prepaid,
            None => {
                // Few sizes, so that the buffer of one batch fits the next.
                let rounded = wished.max(SMALLEST_RESERVATION).next_power_of_two();
                let more = rounded.min(limit).max(needed).saturating_sub(held);
                match shared.memory.clone().try_acquire_many_owned(more as u32) {
                    Ok(memory) => Prepaid { memory, accepted: None },
                    Err(TryAcquireError::Closed) => return Err(Refusal::Closed),
                    Err(TryAcquireError::NoPermits) => {
                        return Err(Refusal::NeedsMemory(more.max(HEADER_BYTES + size) as u32));
                    }
                }
            }
        };
        let open = match &mut batches.open {
            Some(open) => {
                open.memory.merge(memory);
                if let Some(older) =
                    accepted.filter(|(ticket, _)| ticket.number() < open.receipt.ticket.number())
                {
                    (open.receipt.ticket, open.opened) = older;
                }
                open
            }
            none => {
                let accepted = accepted.or_else(|| Some((shared.ledger.ticket()?, Instant::now())));
                let (ticket, opened) = accepted.ok_or(Refusal::Closed)?;
                self.announce(shared);
                let room = memory.num_permits().min(limit).max(needed);
                none.insert(OpenBatch {
                    builder: BatchBuilder::new(shared.buffer(room)),
                    receipt: Receipt::new(self.partition.partition(), ticket),
                    memory,
                    opened,
                    room,
                })
            }
        };
        drop(open.memory.split(open.memory.num_permits().saturating_sub(limit.max(needed))));
        if needed > open.room {
            open.room = open.memory.num_permits();
            shared.spares.keep(open.builder.move_to(shared.buffer(open.room)));
        }
        Ok(open)
    }

    /// Waits for a full batch to leave, if that is still worth waiting for.
    pub(super) async fn keep_pace(&self) {
        let left = self.full_batch_left.notified();
        let Some(until) = self.batches.lock().paced_until() else { return };
        let _ = timeout_at(until, left).await;
    }

    fn announce(self: &Arc<Self>, shared: &Shared) {
        shared.tell_driver(|news| news.intakes.push(self.clone()));
    }

    pub(super) fn oldest(&self) -> Option<Oldest> {
        let batches = self.batches.lock();
        let batch = batches.full.front().or(batches.open.as_ref())?;
        // No record is so small that it fits in what is left.
        let is_full = !batches.full.is_empty() || batch.builder.size() + 32 > batches.size_limit;
        Some(Oldest { opened: batch.opened, ticket: batch.receipt.ticket.number(), is_full })
    }

    /// About how much its batches hold.
    pub(super) fn bytes(&self) -> usize {
        let batches = self.batches.lock();
        batches.full.len() * batches.size_limit + batches.open.as_ref().map_or(0, |open| open.builder.size())
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog.load(Ordering::Relaxed)
    }

    pub(super) fn set_backlog(&self, bytes: usize) {
        self.backlog.store(bytes, Ordering::Relaxed);
    }

    /// Makes all of these refuse records for good, unless one of them holds some.
    pub(super) fn retire_all(intakes: &[Arc<Self>]) -> bool {
        let mut locked = Vec::from_iter(intakes.iter().map(|intake| intake.batches.lock()));
        let are_empty = locked.iter().all(|batches| batches.open.is_none() && batches.full.is_empty());
        for batches in &mut locked {
            batches.is_retired = are_empty;
        }
        are_empty
    }

    pub(super) fn is_retired(&self) -> bool {
        self.batches.lock().is_retired
    }

    pub(super) fn take_oldest(&self) -> Option<OpenBatch> {
        self.take_oldest_within(usize::MAX)
    }

    /// A sender on another thread can add to the batch until this takes it, so its size is checked here.
    pub(super) fn take_oldest_within(&self, bytes: usize) -> Option<OpenBatch> {
        let mut batches = self.batches.lock();
        batches.full.front().or(batches.open.as_ref()).filter(|batch| batch.builder.size() <= bytes)?;
        if let Some(full) = batches.full.pop_front() {
            drop(batches);
            self.full_batch_left.notify_waiters();
            return Some(full);
        }
        let open = batches.open.take()?;
        batches.last_size = open.builder.size() + open.builder.size() / 8;
        Some(open)
    }

    /// For a topic that takes less than our batches hold.
    pub(super) fn limit_size(&self, bytes: usize) {
        let mut batches = self.batches.lock();
        batches.size_limit = batches.size_limit.min(bytes.max(SMALLEST_RESERVATION));
    }
}
