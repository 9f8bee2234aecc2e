//! What the reader, the fetcher and the membership have in common. It does no I/O, and lies behind one lock.

mod assignment;
mod pace;
mod queue;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub(super) use self::assignment::AssignedPartition;
use self::assignment::Assignment;
use self::pace::Pace;
pub(super) use self::queue::{Fetched, Leases, Queue, Taken, unreadable};
use super::acquisition::{AckType, Acquisition, Renewing};
use super::settings::Settings;
use crate::collections::SortedMap;
use crate::consumer::shared::BrokerContact;
use crate::sync::keep_earliest;
use crate::{Error, ErrorKind, RemedyKind, TopicPartition};

#[derive(Default)]
pub(super) struct State {
    pub(super) assignment: Assignment,
    pub(super) is_member: bool,
    pub(super) contact: BrokerContact,
    /// Those with a record that has no outcome yet, oldest first.
    pub(super) acquisitions: Vec<Arc<Acquisition>>,
    pub(super) queue: Queue,
    /// `None` until a lookup has succeeded.
    pub(super) delivery_limit: Option<u16>,
    /// Nothing is fetched until the first lookup has ended.
    pub(super) has_asked_for_delivery_limit: bool,
    /// Whether records at that limit go to `last_deliveries`, and not to `queue`.
    pub(super) sets_aside_last_deliveries: bool,
    pub(super) last_deliveries: VecDeque<Fetched>,
    /// While this is set, the reader gets no messages.
    pub(super) has_unstored_last_deliveries: bool,
    /// Whether any fetch is in flight.
    pub(super) is_fetching: bool,
    pub(super) pace: Pace,
    /// How many messages a reader waits for. It outlives a cancelled `recv`, so that short timeouts get messages too.
    pub(super) requested: usize,
    pub(super) delivered: u64,
    /// Counts the user's progress, apart from deliveries.
    pub(super) activity: u64,
    /// The sum of both counts, and when it was last seen to change.
    last_activity: Option<(u64, Instant)>,
    /// Set under `run`: how long a handler may take beyond `max_poll_interval`.
    pub(super) run_grace: Option<Duration>,
    /// How many `KeepLocks` there are.
    pub(super) waiting_decoders: usize,
    /// When the latest of them was dropped. The time that a record has been queued counts from then at the earliest.
    pub(super) decoder_waited_until: Option<Instant>,
    /// For the next `recv`. One that is fatal stays.
    pub(super) error: Option<Error>,
    /// Set by a close, a run's stop or a fatal error. Nothing more is delivered.
    pub(super) is_stopping: bool,
    /// When the close timeout began.
    pub(super) close_started: Option<Instant>,
    /// The user has closed or dropped the consumer.
    pub(super) is_closing: bool,
    /// Names a message that the close had to release.
    pub(super) unacknowledged_at_close: Option<Error>,
}

/// What one share session has to send.
#[derive(Clone, Copy, Default)]
pub(super) struct SessionWork {
    pub(super) send_at: Option<Instant>,
    pub(super) has_pending_renewal: bool,
    pub(super) unacknowledged: usize,
}

impl State {
    #[inline]
    pub(super) fn take(&mut self, limit: usize) -> Option<Taken> {
        if self.is_stopping || self.error.is_some() || self.has_unstored_last_deliveries {
            return None;
        }
        let taken = self.queue.take(limit, self.run_grace.is_some())?;
        self.delivered += taken.range.len() as u64;
        Some(taken)
    }

    /// Keeps the error for the reader. A fatal one stops the consumer.
    pub(super) fn report(&mut self, error: Error) {
        self.is_stopping |= error.is_fatal();
        if self.error.as_ref().is_none_or(|earlier| error.is_fatal() && !earlier.is_fatal()) {
            self.error = Some(error);
        }
    }

    /// Brings every acquisition up to date. Returns the work of each session that has one, and lowers `due` to
    /// when this must be called again.
    pub(super) fn advance(
        &mut self,
        now: Instant,
        settings: &Settings,
        due: &mut Option<Instant>,
    ) -> SortedMap<u64, SessionWork> {
        self.release_at_close(now, settings, due);
        let keeps_locks = self.waiting_decoders > 0 && !self.is_stalled(now, settings);
        let renewing = if self.run_grace.is_some() || keeps_locks {
            Renewing::QueuedAndDelivered
        } else {
            Renewing::Queued
        };
        let waited_until = self.decoder_waited_until;
        // A run that is stopping is about to take its last deliveries.
        let is_run_stopping = self.run_grace.is_some() && self.is_stopping;
        let keeps_last_deliveries = (self.sets_aside_last_deliveries || is_run_stopping) && !self.is_closing;
        let Self { acquisitions, pace, activity, is_stopping, .. } = self;
        let mut work = SortedMap::new();
        pace.advance(now, true);
        acquisitions.retain(|acquisition| {
            // Another member is better off with records that wait here. But each release uses up one of their
            // deliveries, so those that have been delivered before stay for as long as we are in the group.
            let max_queue_time = if acquisition.delivery_count == 1 {
                pace.max_queue_time()
            } else {
                settings.max_poll_interval
            };
            let acquired_at = acquisition.origin.time;
            let release_at = waited_until.map_or(acquired_at, |time| time.max(acquired_at)) + max_queue_time;
            if acquisition.queued() > 0 && !(acquisition.is_last_delivery && keeps_last_deliveries) {
                if *is_stopping || now >= release_at && !keeps_locks {
                    acquisition.acknowledge_queued(acquisition.offsets.clone(), AckType::Release);
                } else if !keeps_locks {
                    keep_earliest(due, release_at);
                }
            }
            let progress = acquisition.progress(now, renewing);
            pace.on_finished(progress.newly_finished, now - acquired_at);
            *activity += progress.newly_finished as u64;
            let Some(check_at) = progress.check_at else {
                // A run renews its locks, so its batches may take as long as they need.
                if renewing == Renewing::Queued {
                    pace.on_acquisition_ended(acquisition.len(), now - acquired_at);
                }
                return false;
            };
            keep_earliest(due, check_at);
            let session = work.get_or_insert_with(&acquisition.origin.session, SessionWork::default);
            session.unacknowledged += progress.unacknowledged;
            session.has_pending_renewal |= progress.has_pending_renewal;
            if let Some(send_at) = progress.send_at {
                keep_earliest(&mut session.send_at, if *is_stopping { now } else { send_at });
            }
            true
        });
        pace.advance(now, work.values().any(|session| session.unacknowledged > 0));
        self.queue.remove_undeliverable();
        work
    }

    /// Gives up the messages that the user still holds when their part of the close timeout has passed. The end of
    /// their session releases them.
    fn release_at_close(&mut self, now: Instant, settings: &Settings, due: &mut Option<Instant>) {
        let Some(started) = self.close_started.filter(|_| self.is_closing) else { return };
        if now < started + settings.close_ack_timeout() {
            return keep_earliest(due, started + settings.close_ack_timeout());
        }
        self.unacknowledged_at_close =
            self.unacknowledged_at_close.take().or_else(|| self.unacknowledged_error(settings));
        let error = Error::new(ErrorKind::LockLost, "the consumer has closed, and has released it");
        self.acquisitions.iter().for_each(|acquisition| acquisition.lose_delivered(&error));
    }

    /// Gives up the locks on `offsets` in the acquisitions that `is_lost` selects.
    pub(super) fn lose(&self, offsets: Range<i64>, error: &Error, is_lost: impl Fn(&Acquisition) -> bool) {
        for acquisition in self.acquisitions.iter().filter(|acquisition| is_lost(acquisition)) {
            acquisition.lose(&offsets, error);
        }
    }

    /// The lowest offset of each partition that is delivered and not acknowledged.
    pub(super) fn oldest_unfinished(&self) -> SortedMap<TopicPartition, i64> {
        let mut oldest = SortedMap::new();
        for acquisition in &self.acquisitions {
            if let Some(offset) = acquisition.first_delivered() {
                let lowest = oldest.get_or_insert_with(&acquisition.origin.partition, || offset);
                *lowest = offset.min(*lowest);
            }
        }
        oldest
    }

    pub(super) fn unacknowledged_error(&self, settings: &Settings) -> Option<Error> {
        let (partition, offset) = self.oldest_unfinished().into_iter().next()?;
        let limit = settings.close_ack_timeout();
        let text =
            format!("offset {offset} of {partition} was not done {limit:?} after the stop, and is released");
        let error = Error::new(ErrorKind::Unacked, text).at(&partition, offset);
        Some(error.with_remedy_of(RemedyKind::ConsumeSooner, "work in smaller steps, or raise close_timeout"))
    }

    /// How long the user has neither waited for a message nor made progress. Progress is noticed only when this is
    /// called, so call it regularly.
    pub(super) fn stalled_for(&mut self, now: Instant) -> Duration {
        let count = self.delivered + self.activity;
        let last = self.last_activity.filter(|(before, _)| *before == count && self.requested == 0);
        now - self.last_activity.insert(last.unwrap_or((count, now))).1
    }

    pub(super) fn is_stalled(&mut self, now: Instant, settings: &Settings) -> bool {
        self.stalled_for(now) >= settings.max_poll_interval + self.run_grace.unwrap_or_default()
    }
}
