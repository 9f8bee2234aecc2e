//! Handing messages to the lanes of a run, which take them side by side and finish them in order. Pure.

use std::time::Duration;

use super::{Partition, Phase, Position, Slot, State, Step, Ticket};
use crate::Error;

/// Present once the consumer has been given to a run.
#[derive(Default)]
pub(crate) struct Lanes {
    /// Each partition has a reader of its own. Otherwise one reads them all.
    pub(crate) is_by_partition: bool,
    /// Nothing more is handed over.
    pub(crate) is_stopping: bool,
    /// How long a lane may rightly go without a sign of life.
    pub(crate) grace: Duration,
    /// Grows with each change that a lane may have to act on, other than new messages.
    pub(crate) upheavals: u64,
    /// Grows whenever work on messages that were handed over must be cancelled.
    pub(crate) cut_offs: u64,
}

/// The partitions that one lane reads. A lane whose scope has gone must be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    All { cut_offs: u64 },
    One { slot: Slot, stint: u64 },
}

/// Where to divide a hand-over.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    /// How many messages come before it.
    pub(crate) count: usize,
    pub(crate) at: Position,
    pub(crate) next_offset: i64,
}

impl State {
    /// The partition that a lane has to itself, while it does.
    pub(crate) fn in_scope(&self, scope: Scope) -> Option<(Slot, &Partition)> {
        let Scope::One { slot, stint } = scope else { return None };
        Some((slot, self.get(slot).filter(|partition| partition.stint == stint)?))
    }

    #[inline]
    pub(crate) fn is_stopping(&self) -> bool {
        self.lanes.as_ref().is_some_and(|lanes| lanes.is_stopping) || self.has_untold_errors()
    }

    /// Takes up to `limit` messages, and about `bytes` at most. An error stays for the run to find.
    pub(crate) fn lane_step(&mut self, scope: Scope, limit: usize, bytes: usize) -> Step {
        if self.is_stopping() {
            return Step::Wait;
        }
        let step = match scope {
            Scope::All { .. } => self.next_step_within(limit, bytes, true),
            Scope::One { .. } => self.step_alone(scope, limit, bytes),
        };
        match step {
            Step::Fail(error) => {
                self.report(error);
                Step::Wait
            }
            step => step,
        }
    }

    fn step_alone(&mut self, scope: Scope, limit: usize, bytes: usize) -> Step {
        self.activity += 1;
        let Some((slot, partition)) = self.in_scope(scope) else { return Step::Wait };
        if partition.was_evicted {
            self.update(slot, |partition| partition.was_evicted = false);
            self.wake.fetcher = true;
        }
        while self.get(slot).is_some_and(Partition::has_work) {
            match self.step_at(slot, limit, bytes, true) {
                Some(Step::Wait | Step::WaitForAck) => {
                    // It waits for other partitions' acks, which wake whoever is in the queue.
                    if self.update(slot, |p| std::mem::replace(&mut p.is_queued, true)) == Some(false) {
                        self.ready.push_back(slot);
                    }
                    return Step::Wait;
                }
                Some(step) => return step,
                None => {}
            }
        }
        if self.get(slot).is_some_and(Partition::has_reached_end) { Step::End } else { Step::Wait }
    }

    /// The partitions whose lanes should look for messages.
    pub(crate) fn take_ready(&mut self) -> Vec<Scope> {
        let slots = std::mem::take(&mut self.ready).into_iter();
        let scopes = slots.filter_map(|slot| {
            self.update(slot, |partition| {
                partition.is_queued = false;
                Scope::One { slot, stint: partition.stint }
            })
        });
        scopes.collect()
    }

    /// An error also stops the lanes.
    pub(crate) fn take_error(&mut self) -> Option<Error> {
        let error = self.errors.pop_front().or_else(|| self.fatal.clone());
        self.wake.watchers |= error.is_some();
        self.lanes.iter_mut().for_each(|lanes| lanes.is_stopping |= error.is_some());
        error
    }

    /// Whether no lane holds a message.
    pub(crate) fn is_settled(&self) -> bool {
        self.partitions().all(|(_, partition)| partition.progress.outstanding_messages() == 0)
    }

    /// Whether a partition of ours has moved since its last commit.
    pub(crate) fn has_uncommitted(&self) -> bool {
        self.partitions().any(|(_, partition)| partition.is_ours() && partition.progress.has_news(false))
    }

    /// Whether an ack would count.
    #[inline]
    pub(crate) fn holds(&self, ticket: Ticket) -> bool {
        self.get(ticket.slot).is_some_and(|p| p.progress.holds(ticket.offset_before, ticket.serial))
    }

    /// Whether a lane may start on more of these messages.
    #[inline]
    pub(crate) fn wants(&self, ticket: Ticket) -> bool {
        !self.is_stopping() && self.get(ticket.slot).is_some_and(Partition::is_flowing) && self.holds(ticket)
    }

    /// Acks the messages before `cut`, and returns a ticket for the rest.
    #[inline]
    pub(crate) fn ack_before(&mut self, ticket: Ticket, cut: Cut) -> Ticket {
        let Ticket { slot, offset_before, serial } = ticket;
        self.settle_with(slot, true, |progress| progress.settle_before(offset_before, serial, cut));
        Ticket { offset_before: cut.at.offset, ..ticket }
    }

    /// Leaves the messages before `cut` with `ticket`, and returns a ticket for the rest.
    pub(crate) fn divide(&mut self, ticket: Ticket, cut: Cut) -> Ticket {
        let serial = self.next_serial();
        self.update(ticket.slot, |p| p.progress.divide(ticket.offset_before, ticket.serial, cut, serial));
        Ticket { slot: ticket.slot, offset_before: cut.at.offset, serial }
    }

    /// Takes messages back, to hand them over again, with all that came after them.
    pub(crate) fn take_back(&mut self, ticket: Ticket) {
        let settle =
            |partition: &mut Partition| partition.progress.settle(ticket.offset_before, ticket.serial);
        if let Some(handed) = self.update(ticket.slot, settle).flatten() {
            self.rewind(ticket.slot, handed.before);
        }
    }

    /// Has the work on leaving partitions cancelled, so that it cannot overlap the next owner's.
    pub(crate) fn cut_off_leaving(&mut self) {
        let stint = self.next_serial();
        self.update_each(|partition| partition.phase == Phase::Leaving, |partition| partition.stint = stint);
        self.count_cut_off();
        self.wake_all();
    }

    pub(super) fn count_cut_off(&mut self) {
        self.lanes.iter_mut().for_each(|lanes| lanes.cut_offs += 1);
    }
}
