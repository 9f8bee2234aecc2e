//! The fetcher's side of an acquisition: renewals, expiry, and sending acknowledgements.

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

use super::{AckType, Acquisition, DELIVERED, Ledger, PENDING, QUEUED, Renewal, SENT, Status};
use crate::sync::keep_earliest;
use crate::wire::messages::{AcknowledgementBatch, acknowledge_type};
use crate::{Error, ErrorKind};

/// How long an acknowledgement may wait for a fetch that can carry it, and for its neighbours. The broker keeps
/// one state for a whole range, but one for each offset once the range is acknowledged in parts.
const ACK_LINGER: Duration = Duration::from_millis(20);

/// The records whose locks are renewed without being asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Renewing {
    Queued,
    QueuedAndDelivered,
}

/// Where an acquisition stands.
pub(crate) struct Progress {
    pub(crate) unacknowledged: usize,
    pub(crate) newly_finished: usize,
    /// When the pending acknowledgements must be sent, if there are any.
    pub(crate) send_at: Option<Instant>,
    pub(crate) has_pending_renewal: bool,
    /// When to look again. `None` if every record has its outcome.
    pub(crate) check_at: Option<Instant>,
}

impl Acquisition {
    /// Asks for the renewals that are due, and gives up the locks that have expired.
    pub(crate) fn progress(&self, now: Instant, renewing: Renewing) -> Progress {
        let mut ledger = self.ledger.lock();
        if ledger.next_check.is_none_or(|due| now >= due) {
            self.check_locks(&mut ledger, now, renewing);
        }
        let counts = ledger.counts;
        ledger.pending_since = (counts[PENDING] > 0).then(|| ledger.pending_since.unwrap_or(now));
        let linger = if ledger.is_urgent { Duration::ZERO } else { ACK_LINGER };
        Progress {
            unacknowledged: counts[QUEUED] + counts[DELIVERED],
            newly_finished: std::mem::take(&mut ledger.newly_finished),
            send_at: ledger.pending_since.map(|since| since + linger),
            has_pending_renewal: ledger.has_pending_renewal,
            check_at: ledger.next_check.filter(|_| counts != [0; 4]),
        }
    }

    fn check_locks(&self, ledger: &mut Ledger, now: Instant, renewing: Renewing) {
        let duration = self.origin.lock_duration;
        let (age, lock_millis) = (self.millis_at(now), duration.as_millis() as u32);
        // Most acquisitions end long before any of this is due.
        let mut next_check = Some(self.origin.time + duration / 3);
        if age >= lock_millis / 3 {
            // The outcome of a request in flight decides about its records, and has them checked again.
            next_check = Some(now + duration);
            let mut expired = Vec::new();
            for (index, slot) in ledger.slots.iter_mut().enumerate() {
                let is_renewed = match slot.status {
                    _ if slot.renewal == Renewal::Sent => continue,
                    Status::Queued => true,
                    Status::Delivered => renewing == Renewing::QueuedAndDelivered,
                    Status::Pending(_) => false,
                    _ => continue,
                };
                let mut left = lock_millis.saturating_sub(age.saturating_sub(slot.locked_millis));
                if left == 0 {
                    expired.push(index);
                    continue;
                }
                if is_renewed && slot.renewal == Renewal::None {
                    match left.checked_sub(lock_millis - lock_millis / 3).filter(|until_due| *until_due > 0) {
                        Some(until_due) => left = until_due,
                        None => (slot.renewal, ledger.has_pending_renewal) = (Renewal::Pending, true),
                    }
                }
                keep_earliest(&mut next_check, now + Duration::from_millis(left.into()));
            }
            if !expired.is_empty() {
                let error =
                    Error::new(ErrorKind::LockLost, format!("its lock has expired after {duration:?}"))
                        .with_remedy(
                            "acknowledge it sooner, renew it, or raise share.record.lock.duration.ms",
                        );
                self.fail(ledger, expired, &error);
            }
        }
        ledger.next_check = next_check;
    }

    fn millis_at(&self, now: Instant) -> u32 {
        u32::try_from(now.saturating_duration_since(self.origin.time).as_millis()).unwrap_or(u32::MAX)
    }

    pub(crate) fn is_sent_alone(&self) -> bool {
        self.ledger.lock().is_sent_alone
    }

    /// Adds the pending renewals, or else the pending acknowledgements, to `batches`. They then count as sent.
    pub(crate) fn send(&self, is_renewal: bool, batches: &mut Vec<AcknowledgementBatch>) {
        let mut ledger = self.ledger.lock();
        let has_any = if is_renewal { ledger.has_pending_renewal } else { ledger.counts[PENDING] > 0 };
        if !has_any {
            return;
        }
        for (index, offset) in self.offsets.clone().enumerate() {
            let slot = &mut ledger.slots[index];
            let kind = match slot.status {
                Status::Queued | Status::Delivered if is_renewal && slot.renewal == Renewal::Pending => {
                    slot.renewal = Renewal::Sent;
                    acknowledge_type::RENEW
                }
                Status::Pending(kind) if !is_renewal => {
                    ledger.set(index, Status::Sent(kind));
                    kind as i8
                }
                _ => continue,
            };
            match batches.last_mut() {
                Some(last) if last.last_offset + 1 == offset && last.acknowledge_types[0] == kind => {
                    last.last_offset = offset;
                }
                _ => batches.push(AcknowledgementBatch {
                    first_offset: offset,
                    last_offset: offset,
                    acknowledge_types: vec![kind],
                }),
            }
        }
        if is_renewal {
            ledger.has_pending_renewal = false;
        } else {
            (ledger.is_urgent, ledger.pending_since) = (false, None);
        }
    }

    pub(crate) fn on_stored(&self, now: Instant) {
        let (mut ledger, locked_millis) = (self.ledger.lock(), self.millis_at(now));
        let (mut stored, mut renewed) = ([0; 4], 0);
        for index in 0..ledger.slots.len() {
            let slot = &mut ledger.slots[index];
            if slot.renewal == Renewal::Sent {
                (slot.renewal, slot.locked_millis) = (Renewal::None, locked_millis);
                renewed += 1;
            } else if let Status::Sent(kind) = slot.status {
                ledger.set(index, Status::Stored);
                stored[kind as usize] += 1;
            }
        }
        ledger.next_check = None;
        let meters = &self.signals.meters;
        meters.accepted.add(stored[AckType::Accept as usize]);
        meters.released.add(stored[AckType::Release as usize]);
        meters.rejected.add(stored[AckType::Reject as usize]);
        meters.renewed.add(renewed);
    }

    /// Makes what was sent pending again. If `alone`, it is next sent without the partition's other acquisitions.
    pub(crate) fn retry(&self, alone: bool) {
        let mut ledger = self.ledger.lock();
        for index in 0..ledger.slots.len() {
            let slot = &mut ledger.slots[index];
            if slot.renewal == Renewal::Sent {
                (slot.renewal, ledger.has_pending_renewal) = (Renewal::Pending, true);
            } else if let Status::Sent(kind) = slot.status {
                ledger.set(index, Status::Pending(kind));
            }
        }
        ledger.is_sent_alone |= alone;
        (ledger.is_urgent, ledger.next_check) = (true, None);
    }

    /// Fails what was sent.
    pub(crate) fn on_failed(&self, error: &Error) {
        let mut ledger = self.ledger.lock();
        let indexes = 0..ledger.slots.len();
        if ledger.counts[SENT] > 0 {
            let sent =
                indexes.filter(|index| matches!(ledger.slots[*index].status, Status::Sent(_))).collect();
            return self.fail(&mut ledger, sent, error);
        }
        let renewals = Vec::from_iter(indexes.filter(|index| ledger.slots[*index].renewal == Renewal::Sent));
        let Some(&first) = renewals.first() else { return };
        let error = add_error(&mut ledger, error);
        for &index in &renewals {
            (ledger.slots[index].renewal, ledger.slots[index].error) = (Renewal::Failed, error);
        }
        ledger.next_check = None;
        self.signals
            .on_failed(renewals.len() as u64, self.error_at(&ledger, first).context("a renewal failed"));
    }

    /// Gives up the locks of these offsets.
    pub(crate) fn lose(&self, offsets: &Range<i64>, error: &Error) {
        let mut ledger = self.ledger.lock();
        let open = self.indexes(offsets).filter(|index| ledger.slots[*index].status.count_index().is_some());
        let open = open.collect();
        self.fail(&mut ledger, open, error);
    }

    pub(crate) fn lose_delivered(&self, error: &Error) {
        let mut ledger = self.ledger.lock();
        let delivered =
            Vec::from_iter((0..self.len()).filter(|index| ledger.slots[*index].status == Status::Delivered));
        // The consumer is closing, so it could raise no event when the user drops them.
        delivered.iter().for_each(|index| self.on_unfinished(&mut ledger, *index));
        self.fail(&mut ledger, delivered, error);
    }

    fn fail(&self, ledger: &mut Ledger, indexes: Vec<usize>, error: &Error) {
        if indexes.is_empty() {
            return;
        }
        let error = add_error(ledger, error);
        let mut failed = None;
        for index in indexes {
            let status = match ledger.slots[index].status {
                Status::Queued => {
                    self.on_unfinished(ledger, index);
                    Status::Failed
                }
                Status::Delivered => Status::Lost,
                // A gap can lie within a batch of messages, and must not fail their acknowledgement.
                Status::Pending(AckType::Gap) | Status::Sent(AckType::Gap) => Status::Stored,
                Status::Pending(kind) | Status::Sent(kind) if kind != AckType::Release => {
                    failed.get_or_insert((0, index)).0 += 1;
                    Status::Failed
                }
                _ => Status::Failed,
            };
            ledger.set(index, status);
            (ledger.slots[index].renewal, ledger.slots[index].error) = (Renewal::None, error);
        }
        if let Some((count, first)) = failed {
            self.signals.on_failed(count, self.error_at(ledger, first));
        }
        self.signals.outcomes.notify_waiters();
    }
}

/// Once the indexes are used up, the last error stands for all later ones.
fn add_error(ledger: &mut Ledger, error: &Error) -> u16 {
    ledger.errors.truncate(u16::MAX.into());
    ledger.errors.push(error.clone());
    (ledger.errors.len() - 1) as u16
}
