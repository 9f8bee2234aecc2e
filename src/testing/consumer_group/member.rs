//! One member, and its steps towards its target.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::Partitions;
use super::assignors::Assignor;
use super::classic::ClassicMember;
use crate::ErrorCode;
use crate::wire::Uuid;
use crate::wire::messages::{ConsumerHeartbeatRequest, JOIN_EPOCH};

pub(super) struct Member {
    pub(super) instance_id: Option<String>,
    pub(super) client_id: String,
    pub(super) subscription: BTreeSet<String>,
    pub(super) assignor: Option<Assignor>,
    pub(super) epoch: i32,
    pub(super) previous_epoch: i32,
    /// What it should have in the end.
    pub(super) target: Partitions,
    /// What it has been told that it has.
    pub(super) assigned: Partitions,
    /// What it has been told to give up, and may still be working on.
    pub(super) revoking: Partitions,
    /// The epoch in which it was given each partition that it holds.
    pub(super) given_in: BTreeMap<(Uuid, u32), i32>,
    pub(super) revoking_since: Instant,
    pub(super) heard_at: Instant,
    /// Set if it speaks the classic protocol, and then has timeouts of its own.
    pub(super) classic: Option<ClassicMember>,
    session_timeout: Duration,
    rebalance_timeout: Duration,
}

impl Member {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            instance_id: None,
            client_id: String::new(),
            subscription: BTreeSet::new(),
            assignor: None,
            epoch: JOIN_EPOCH,
            previous_epoch: -1,
            target: Partitions::new(),
            assigned: Partitions::new(),
            revoking: Partitions::new(),
            given_in: BTreeMap::new(),
            revoking_since: now,
            heard_at: now,
            classic: None,
            session_timeout: Duration::ZERO,
            rebalance_timeout: Duration::ZERO,
        }
    }

    pub(super) fn deadline(&self) -> Instant {
        if let Some(classic) = &self.classic {
            return classic.deadline(self.heard_at);
        }
        let expiry = self.heard_at + self.session_timeout;
        if self.revoking.is_empty() {
            expiry
        } else {
            expiry.min(self.revoking_since + self.rebalance_timeout)
        }
    }

    /// The error for offsets that come under another epoch than its own.
    pub(super) fn wrong_epoch_code(&self) -> ErrorCode {
        if self.classic.is_some() { ErrorCode::ILLEGAL_GENERATION } else { ErrorCode::STALE_MEMBER_EPOCH }
    }

    pub(super) fn check_epoch(&self, epoch: i32, owned: Option<&Partitions>) -> Result<(), ErrorCode> {
        // The response with its new epoch may have been lost. That is harmless if it shows that it
        // holds nothing that has gone to another member since.
        let missed_a_response = epoch < self.epoch
            && epoch == self.previous_epoch
            && owned.is_some_and(|owned| owned.is_subset(&self.assigned));
        if epoch == self.epoch || missed_a_response { Ok(()) } else { Err(ErrorCode::FENCED_MEMBER_EPOCH) }
    }

    /// Takes the fields that are not null. Returns whether the subscription changed.
    pub(super) fn update(
        &mut self,
        now: Instant,
        request: &ConsumerHeartbeatRequest,
        session: Duration,
    ) -> bool {
        (self.heard_at, self.session_timeout, self.classic) = (now, session, None);
        self.instance_id = request.instance_id.clone().or(self.instance_id.take());
        self.assignor = request.server_assignor.as_deref().and_then(Assignor::named).or(self.assignor);
        if request.rebalance_timeout_ms != -1 {
            self.rebalance_timeout = Duration::from_millis(request.rebalance_timeout_ms.max(0) as u64);
        }
        request.subscribed_topic_names.as_ref().is_some_and(|names| self.subscribe(names))
    }

    /// Returns whether the subscription changed.
    pub(super) fn subscribe(&mut self, names: &[String]) -> bool {
        let subscription = names.iter().cloned().collect();
        let has_changed = self.subscription != subscription;
        self.subscription = subscription;
        has_changed
    }

    /// Takes one step: first it gives up what it must, and only then does it get the target's epoch
    /// and whichever of its new partitions are free. Returns whether `assigned` changed.
    pub(super) fn reconcile(
        &mut self,
        now: Instant,
        target_epoch: i32,
        owned: Option<&Partitions>,
        is_free: impl Fn(&(Uuid, u32)) -> bool,
    ) -> bool {
        // A null list says that nothing has changed, so it releases nothing.
        let still_owns =
            |some: &Partitions| !some.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(some));
        if self.is_settled(target_epoch) || still_owns(&self.revoking) {
            return false;
        }
        self.previous_epoch = self.epoch;
        let surplus = &self.assigned - &self.target;
        let mut next = &self.assigned & &self.target;
        if still_owns(&surplus) {
            (self.revoking, self.revoking_since) = (surplus, now);
        } else {
            self.epoch = target_epoch;
            self.revoking.clear();
            next.extend(self.target.difference(&self.assigned).filter(|partition| is_free(partition)));
        }
        let has_changed = next != self.assigned;
        self.assigned = next;
        let given_in = |partition: &_| (*partition, *self.given_in.get(partition).unwrap_or(&self.epoch));
        self.given_in = self.assigned.union(&self.revoking).map(given_in).collect();
        has_changed
    }

    pub(super) fn is_settled(&self, target_epoch: i32) -> bool {
        self.epoch == target_epoch && self.revoking.is_empty() && self.assigned == self.target
    }

    pub(super) fn holds(&self, partition: &(Uuid, u32)) -> bool {
        self.assigned.contains(partition) || self.revoking.contains(partition)
    }
}
