//! Records that a broker has locked for us, and what has become of each. This module does no I/O.
//!
//! ```text
//! Queued ──► Delivered ──► Pending ◄──► Sent ──► Stored
//!    │           │            ▲           │
//!    └───────────┼────────────┘           ▼
//!                └──► Lost ───────────► Failed
//! ```
//!
//! This file has the reader's and the user's side, and `sending` has the fetcher's.

mod sending;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub(super) use self::sending::Renewing;
use super::signals::Signals;
use crate::batch::RecordEntry;
use crate::sync::Mutex;
use crate::wire::Uuid;
use crate::wire::messages::acknowledge_type;
use crate::{Error, Result, TopicPartition};

/// A partition as the requests name it.
pub(super) type PartitionId = (Uuid, u32);

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(i8)]
pub(super) enum AckType {
    Gap = acknowledge_type::GAP,
    Accept = acknowledge_type::ACCEPT,
    Release = acknowledge_type::RELEASE,
    Reject = acknowledge_type::REJECT,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Queued,
    Delivered,
    Pending(AckType),
    Sent(AckType),
    Stored,
    /// The user holds the message, and its lock is gone.
    Lost,
    Failed,
}

#[derive(Clone, Copy, PartialEq)]
enum Renewal {
    None,
    Pending,
    Sent,
    /// The lock may still hold, as in a group that forbids renewals.
    Failed,
}

#[derive(Clone, Copy)]
struct Slot {
    status: Status,
    renewal: Renewal,
    /// An index into the ledger's errors, once something has failed.
    error: u16,
    /// When its lock began, counted from the acquisition.
    locked_millis: u32,
    /// Whether the user has been told that the broker drops it.
    is_reported_dropped: bool,
}

/// Where and when records were acquired.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) session: u64,
    pub(super) id: PartitionId,
    pub(super) partition: TopicPartition,
    /// When the response came. The locks began a little earlier.
    pub(super) time: Instant,
    pub(super) lock_duration: Duration,
}

/// Consecutive offsets of one partition that came in one response, with one delivery count.
pub(super) struct Acquisition {
    pub(super) origin: Origin,
    pub(super) offsets: Range<i64>,
    pub(super) delivery_count: u16,
    /// Whether the broker drops these records unless we finish them.
    pub(super) is_last_delivery: bool,
    pub(super) signals: Arc<Signals>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// One for each offset.
    slots: Vec<Slot>,
    /// How many slots have each of the first four statuses.
    counts: [usize; 4],
    errors: Vec<Error>,
    /// How many the user has acknowledged since the fetcher last looked.
    newly_finished: usize,
    has_pending_renewal: bool,
    /// Somebody waits for an outcome.
    is_urgent: bool,
    /// When the fetcher first saw the pending acknowledgements.
    pending_since: Option<Instant>,
    /// When a lock next needs a renewal or expires. `None` if that must be worked out again.
    next_check: Option<Instant>,
    /// Set once a request has failed that also carried other acquisitions of the partition.
    is_sent_alone: bool,
}

const QUEUED: usize = 0;
const DELIVERED: usize = 1;
const PENDING: usize = 2;
const SENT: usize = 3;

impl Status {
    /// `None` once there is nothing more to do about the record.
    #[inline]
    fn count_index(self) -> Option<usize> {
        match self {
            Self::Queued => Some(QUEUED),
            Self::Delivered => Some(DELIVERED),
            Self::Pending(_) => Some(PENDING),
            Self::Sent(_) => Some(SENT),
            Self::Stored | Self::Lost | Self::Failed => None,
        }
    }
}

impl Ledger {
    #[inline]
    fn set(&mut self, index: usize, status: Status) {
        if let Some(before) = std::mem::replace(&mut self.slots[index].status, status).count_index() {
            self.counts[before] -= 1;
        }
        if let Some(after) = status.count_index() {
            self.counts[after] += 1;
        }
    }

    fn error_of(&self, slot: Slot) -> &Error {
        &self.errors[usize::from(slot.error)]
    }
}

impl Acquisition {
    pub(super) fn new(
        origin: Origin,
        offsets: Range<i64>,
        delivery_count: u16,
        delivery_limit: Option<u16>,
        signals: Arc<Signals>,
    ) -> Self {
        let slot = Slot {
            status: Status::Queued,
            renewal: Renewal::None,
            error: 0,
            locked_millis: 0,
            is_reported_dropped: false,
        };
        let count = (offsets.end - offsets.start) as usize;
        let mut ledger = Ledger { slots: vec![slot; count], ..Ledger::default() };
        ledger.counts[QUEUED] = count;
        let is_last_delivery = delivery_limit.is_some_and(|limit| delivery_count >= limit);
        Self { origin, offsets, delivery_count, is_last_delivery, signals, ledger: Mutex::new(ledger) }
    }

    pub(super) fn len(&self) -> usize {
        self.index_of(self.offsets.end)
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.len() * size_of::<Slot>()
    }

    #[inline]
    fn index_of(&self, offset: i64) -> usize {
        (offset.clamp(self.offsets.start, self.offsets.end) - self.offsets.start) as usize
    }

    #[inline]
    fn indexes(&self, offsets: &Range<i64>) -> Range<usize> {
        self.index_of(offsets.start)..self.index_of(offsets.end)
    }

    pub(super) fn queued(&self) -> usize {
        self.ledger.lock().counts[QUEUED]
    }

    /// Call it for each record that is released, or loses its lock, before anyone has finished it.
    #[inline]
    fn on_unfinished(&self, ledger: &mut Ledger, index: usize) {
        if self.is_last_delivery && !std::mem::replace(&mut ledger.slots[index].is_reported_dropped, true) {
            self.signals.on_dropped(&self.origin.partition, self.offsets.start + index as i64);
        }
    }

    /// How many have not been acknowledged, and still have their locks.
    pub(super) fn unacknowledged(&self) -> usize {
        let counts = self.ledger.lock().counts;
        counts[QUEUED] + counts[DELIVERED]
    }

    pub(super) fn first_delivered(&self) -> Option<i64> {
        let index = self.ledger.lock().slots.iter().position(|slot| slot.status == Status::Delivered)?;
        Some(self.offsets.start + index as i64)
    }

    /// Delivers up to `limit` neighbours among `entries`, and returns their indexes. It passes over those that have
    /// been released or lost meanwhile.
    #[inline]
    pub(super) fn deliver(&self, entries: &[RecordEntry], limit: usize) -> Range<usize> {
        let mut ledger = self.ledger.lock();
        let mut taken = 0..0;
        for entry in entries {
            let index = self.index_of(entry.offset);
            if ledger.slots[index].status == Status::Queued {
                ledger.set(index, Status::Delivered);
                taken.end += 1;
            } else if taken.is_empty() {
                taken = taken.end + 1..taken.end + 1;
            } else {
                break;
            }
            if taken.len() == limit {
                break;
            }
        }
        taken
    }

    /// For records that will not be delivered. A gap counts as finished, so that fetches grow in a long one.
    pub(super) fn acknowledge_queued(&self, offsets: Range<i64>, kind: AckType) {
        let mut ledger = self.ledger.lock();
        for index in self.indexes(&offsets) {
            if ledger.slots[index].status == Status::Queued {
                ledger.set(index, Status::Pending(kind));
                ledger.newly_finished += usize::from(kind == AckType::Gap);
                if kind == AckType::Release {
                    ledger.is_urgent = true;
                    self.on_unfinished(&mut ledger, index);
                }
            }
        }
    }

    /// The user's acknowledgement. It does nothing for a message that has had one.
    pub(super) fn acknowledge(&self, offsets: &Range<i64>, kind: AckType) {
        let mut ledger = self.ledger.lock();
        let had_pending = ledger.counts[PENDING] > 0;
        let mut lost = None;
        for index in self.indexes(offsets) {
            match ledger.slots[index].status {
                Status::Delivered => {
                    ledger.set(index, Status::Pending(kind));
                    ledger.newly_finished += 1;
                }
                Status::Lost => {
                    ledger.set(index, Status::Failed);
                    lost.get_or_insert((0, index)).0 += 1;
                }
                _ => continue,
            }
            if kind == AckType::Release {
                self.on_unfinished(&mut ledger, index);
            }
        }
        // A message that has lost its lock is as good as released.
        if let Some((count, first)) = lost.filter(|_| kind != AckType::Release) {
            self.signals.on_failed(count, self.error_at(&ledger, first));
        }
        drop(ledger);
        if !had_pending {
            self.signals.wake_fetcher.notify_one();
        }
    }

    pub(super) fn renew(&self, offsets: &Range<i64>) {
        let mut ledger = self.ledger.lock();
        for index in self.indexes(offsets) {
            let slot = &mut ledger.slots[index];
            if slot.status == Status::Delivered && slot.renewal != Renewal::Sent {
                slot.renewal = Renewal::Pending;
                ledger.has_pending_renewal = true;
            }
        }
        drop(ledger);
        self.signals.wake_fetcher.notify_one();
    }

    pub(super) fn has_lock(&self, offsets: &Range<i64>) -> bool {
        self.ledger.lock().slots[self.indexes(offsets)].iter().any(|slot| slot.status == Status::Delivered)
    }

    /// Has what is pending sent at once.
    pub(super) fn hurry(&self) {
        let mut ledger = self.ledger.lock();
        if ledger.counts[PENDING] > 0 {
            ledger.is_urgent = true;
            self.signals.wake_fetcher.notify_one();
        }
    }

    /// The offsets whose acknowledgements have no outcome yet.
    pub(super) fn unconfirmed(&self) -> Vec<Range<i64>> {
        let ledger = self.ledger.lock();
        let is_open = |slot: &Slot| matches!(slot.status, Status::Pending(_) | Status::Sent(_));
        let mut next = self.offsets.start;
        let runs = ledger.slots.chunk_by(|one, next| is_open(one) == is_open(next)).filter_map(|run| {
            next += run.len() as i64;
            is_open(&run[0]).then(|| next - run.len() as i64..next)
        });
        runs.collect()
    }

    /// The outcome of the acknowledgements or the renewals of these offsets, once all of them have one.
    pub(super) fn outcome(&self, offsets: &Range<i64>, is_renewal: bool) -> Option<Result<()>> {
        let ledger = self.ledger.lock();
        let mut first_failed = None;
        for index in self.indexes(offsets) {
            let Slot { status, renewal, .. } = ledger.slots[index];
            match (status, renewal) {
                (Status::Lost | Status::Failed, _) => first_failed = first_failed.or(Some(index)),
                (Status::Pending(_) | Status::Sent(_), _) if !is_renewal => return None,
                (Status::Delivered, Renewal::Pending | Renewal::Sent) => return None,
                (_, Renewal::Failed) if is_renewal => first_failed = first_failed.or(Some(index)),
                _ => {}
            }
        }
        Some(first_failed.map_or(Ok(()), |index| Err(self.error_at(&ledger, index))))
    }

    fn error_at(&self, ledger: &Ledger, index: usize) -> Error {
        let (partition, offset) = (&self.origin.partition, self.offsets.start + index as i64);
        let error = ledger.error_of(ledger.slots[index]).clone();
        error.context(format_args!("cannot acknowledge offset {offset} of {partition}")).at(partition, offset)
    }
}
