//! What a coordinator knows of one transactional id. Pure: no sockets and no clocks.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use crate::batch::Sequence;
use crate::{ErrorCode, TopicPartition};

/// The one after it is kept for the markers that fence this one.
const LAST_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Holder {
    pub(super) id: i64,
    pub(super) epoch: i16,
}

impl Holder {
    pub(super) fn of(sequence: Sequence) -> Self {
        Self { id: sequence.producer_id, epoch: sequence.epoch }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Empty,
    Open { deadline: Instant },
    Ended { committed: bool },
}

/// Where a transaction has written.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) partitions: BTreeSet<TopicPartition>,
    pub(super) groups: BTreeSet<String>,
}

pub(super) struct Markers {
    pub(super) holder: Holder,
    pub(super) committed: bool,
    pub(super) scope: Scope,
}

pub(super) struct TransactionalId {
    pub(super) holder: Holder,
    /// Who held it before the latest bump, if that bump was its own and it may ask again.
    previous: Option<Holder>,
    timeout: Duration,
    phase: Phase,
    /// When it was last initialised, or last ended a transaction.
    changed_at: Instant,
    scope: Scope,
    /// For the caller to write.
    pub(super) markers: Option<Markers>,
}

impl TransactionalId {
    pub(super) fn new(now: Instant, id: i64) -> Self {
        Self {
            holder: Holder { id, epoch: -1 },
            previous: None,
            timeout: Duration::ZERO,
            phase: Phase::Empty,
            changed_at: now,
            scope: Scope::default(),
            markers: None,
        }
    }

    /// InitProducerId. `spare_id` is taken if the epochs are used up.
    pub(super) fn init(
        &mut self,
        now: Instant,
        claim: Option<Holder>,
        timeout: Duration,
        spare_id: i64,
        v2: bool,
    ) -> Result<Holder, ErrorCode> {
        let claim = claim.filter(|_| self.holder.epoch >= 0);
        let is_retry = claim.is_some() && claim == self.previous;
        if claim.is_some_and(|claim| claim.id != self.holder.id) && !is_retry {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        // Kafka does this before it looks at the epoch, so a zombie can abort its successor's work.
        if self.deadline().is_some() {
            self.fence(now, v2);
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        if !is_retry {
            if claim.is_some_and(|claim| claim != self.holder) {
                return Err(ErrorCode::PRODUCER_FENCED);
            }
            self.bump(spare_id);
            self.previous = claim;
        }
        (self.timeout, self.phase, self.changed_at) = (timeout, Phase::Empty, now);
        Ok(self.holder)
    }

    /// Aborts the open transaction, if any, and leaves the next epoch for a successor.
    pub(super) fn abort_in_place(&mut self, now: Instant) {
        if self.deadline().is_some() {
            self.close(now, self.holder, false);
        }
    }

    /// Opens a transaction if none is open, and gives its scope to add to.
    pub(super) fn open(&mut self, now: Instant, claim: Holder) -> Result<&mut Scope, ErrorCode> {
        self.check(claim)?;
        if self.deadline().is_none() {
            self.phase = Phase::Open { deadline: now + self.timeout };
        }
        Ok(&mut self.scope)
    }

    pub(super) fn scope(&self, claim: Holder) -> Result<&Scope, ErrorCode> {
        self.check(claim).map(|()| &self.scope)
    }

    /// EndTxn. Under version 2 it raises the epoch, and knows a retry by the epoch before.
    pub(super) fn end(
        &mut self,
        now: Instant,
        claim: Holder,
        committed: bool,
        spare_id: i64,
        v2: bool,
    ) -> Result<Holder, ErrorCode> {
        let is_retry = match self.phase {
            Phase::Ended { .. } if v2 => self.previous == Some(claim),
            Phase::Ended { .. } => self.holder == claim,
            _ => false,
        };
        if is_retry {
            let agrees = self.phase == Phase::Ended { committed };
            return if agrees { Ok(self.holder) } else { Err(ErrorCode::INVALID_TXN_STATE) };
        }
        self.check(claim)?;
        // A client of version 2 cannot know whether a failed write has opened its transaction.
        if self.deadline().is_none() && (committed || !v2) {
            return Err(ErrorCode::INVALID_TXN_STATE);
        }
        self.close(now, Holder { epoch: claim.epoch.saturating_add(v2.into()), ..claim }, committed);
        if v2 {
            self.bump(spare_id);
            self.previous = Some(claim);
        }
        Ok(self.holder)
    }

    /// When the open transaction times out, if there is one.
    pub(super) fn deadline(&self) -> Option<Instant> {
        if let Phase::Open { deadline } = self.phase { Some(deadline) } else { None }
    }

    /// An id with an open transaction is never idle.
    pub(super) fn idle_time(&self, now: Instant) -> Duration {
        if self.deadline().is_some() { Duration::ZERO } else { now.duration_since(self.changed_at) }
    }

    /// Aborts under an epoch that no producer is given. Under version 1 the holder cannot tell this
    /// from a successor's arrival.
    pub(super) fn fence(&mut self, now: Instant, v2: bool) {
        self.previous = v2.then_some(self.holder);
        self.holder.epoch = self.holder.epoch.saturating_add(1);
        self.close(now, self.holder, false);
    }

    fn close(&mut self, now: Instant, holder: Holder, committed: bool) {
        (self.phase, self.changed_at) = (Phase::Ended { committed }, now);
        self.markers = Some(Markers { holder, committed, scope: mem::take(&mut self.scope) });
    }

    fn bump(&mut self, spare_id: i64) {
        self.holder = match self.holder {
            Holder { epoch: LAST_EPOCH.., .. } => Holder { id: spare_id, epoch: 0 },
            Holder { id, epoch } => Holder { id, epoch: epoch + 1 },
        };
    }

    fn check(&self, claim: Holder) -> Result<(), ErrorCode> {
        if claim.id != self.holder.id {
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        } else if claim.epoch != self.holder.epoch {
            Err(ErrorCode::PRODUCER_FENCED)
        } else {
            Ok(())
        }
    }
}
