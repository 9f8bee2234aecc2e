//! Assigns, revokes and loses partitions, in the same way under both group protocols.
//!
//! ```text
//! Assigning -> Active -> Revoking -> Released -> removed
//!     ^                                 |
//!     +-- the rebalance gives it back --+
//! ```
//!
//! A partition becomes `Active` when the listener's `assigned` has returned, and `Released` after its last
//! commit.
//!
//! A revocation duplicates no message, because its steps come in this order:
//!
//! 1. The partitions become `Revoking`, under the lock that `recv` takes. So nothing more is delivered.
//! 2. The listener's `revoked` runs, and the messages that the user holds get `ack_timeout` to be acked.
//!    Under `recv` the listener comes first, because it may be what acks. Under `run` the handlers finish
//!    first, or are cancelled at the timeout.
//! 3. The committer commits the offsets (`CommitKind::BeforeRevoke`), while the member id and the generation
//!    are still valid. Under exactly once to Kafka, it commits the open transaction.
//! 4. Only then does the caller tell the coordinator, with JoinGroup or with the next KIP-848 heartbeat. No
//!    other member can get the partitions before that, so the next owner starts from this commit.
//!
//! Heartbeats go on throughout. Under at least once, a commit never passes an unacked message. So if step 2
//! times out or step 3 fails, messages are duplicated and none is lost.
//!
//! If the coordinator has removed us, or has been silent for a session timeout, another member may own the
//! partitions already. They are then lost: removed at once, without a commit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::listener::{Callback, ListenerCaller};
use crate::consumer::commit::{CommitKind, GroupOffsets, MemberIdentity};
use crate::consumer::control::Control;
use crate::consumer::listener::RebalanceListener;
use crate::consumer::shared::Shared;
use crate::consumer::state::{Partition, Phase};
use crate::{Error, ErrorKind, Event, Membership, Result, TopicPartition};

/// A reader that does not end within this time after it is cancelled is blocking its thread.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
/// A response needs only four bytes to name a partition, but each partition costs us hundreds. This limit
/// keeps a bad response from using up memory.
const MAX_ASSIGNED_PARTITIONS: usize = 100_000;

pub(super) type Partitions = BTreeSet<TopicPartition>;

pub(crate) fn check_assignment_size(count: usize) -> Result<()> {
    if count <= MAX_ASSIGNED_PARTITIONS {
        return Ok(());
    }
    let text = format!("it is assigned {count} partitions, and the limit is {MAX_ASSIGNED_PARTITIONS}");
    Err(Error::new(ErrorKind::Protocol, text).with_remedy("add members"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LeaveReason {
    Closed,
    Unsubscribed,
    /// The user has exceeded `max_poll_interval`.
    Stalled,
    /// See [`RenewalGuard`](crate::membership::RenewalGuard).
    NewMemberId,
}

/// The outcome of a revocation.
struct Revoked {
    unacked: Option<Error>,
    commit: Result<()>,
}

pub(super) struct Rebalancer<'a> {
    pub(super) shared: &'a Shared,
    pub(super) offsets: &'a GroupOffsets,
    listener: ListenerCaller<'a>,
    has_emitted_unreachable: AtomicBool,
}

impl<'a> Rebalancer<'a> {
    pub(super) fn new(
        control: &'a Control,
        offsets: &'a GroupOffsets,
        listener: Option<Arc<dyn RebalanceListener>>,
    ) -> Self {
        Self {
            shared: &control.shared,
            offsets,
            listener: ListenerCaller::new(control, listener),
            has_emitted_unreachable: AtomicBool::new(false),
        }
    }

    /// The partitions that are ours and not yet released.
    pub(super) fn owned(&self) -> Partitions {
        self.shared.with(|state| state.assignment())
    }

    pub(super) fn set_member(&self, is_member: bool) {
        self.shared.with(|state| state.set_member(is_member));
        if is_member {
            self.has_emitted_unreachable.store(false, Ordering::Relaxed);
        }
    }

    /// From now on, transactions commit our partitions' offsets under `identity`. For the flag, see
    /// [`Membership::is_between_rounds`].
    pub(super) fn set_identity(&self, identity: MemberIdentity, is_between_rounds: bool) {
        let membership = Membership {
            group: self.offsets.group.clone(),
            member_id: identity.member_id,
            generation: identity.generation,
            instance_id: self.shared.settings.member.instance_id.clone(),
            partitions_lost: Default::default(),
            is_between_rounds,
            topic_ids: Arc::default(),
            renewal_guard: self.offsets.renewal_guard.lock().clone(),
        };
        self.shared.with(|state| state.set_membership(membership));
    }

    pub(super) async fn assign(&self, partitions: &Partitions) {
        self.shared.with(|state| {
            for partition in partitions {
                state.add(partition);
            }
        });
        self.trace_assignment();
        self.listener.call(Callback::Assigned, partitions).await;
        self.shared.with(|state| state.activate(partitions));
    }

    /// Revokes partitions for a rebalance. No caller awaits the outcome, so a failure becomes an event.
    pub(super) async fn revoke(&self, partitions: &Partitions) {
        let revoked = self.revoke_within(partitions, self.shared.settings.ack_timeout()).await;
        let group = || self.offsets.group.clone();
        if let Some(error) = revoked.unacked {
            self.shared.cluster.emit(Event::Unacked { group: group(), error });
        }
        if let Err(error) = revoked.commit {
            self.shared.cluster.emit(Event::CommitFailed { group: group(), error });
        }
    }

    /// Revokes every partition, before we leave the group.
    pub(super) async fn revoke_all(&self, reason: LeaveReason) -> Result<()> {
        if reason == LeaveReason::Unsubscribed {
            // This waits for acks and raises events as a rebalance does, and leaves nothing for the steps below.
            self.revoke(&self.owned()).await;
        }
        let ack_timeout = if reason == LeaveReason::Closed {
            self.shared.settings.close_ack_timeout()
        } else {
            Duration::ZERO
        };
        let revoked = self.revoke_within(&self.owned(), ack_timeout).await;
        self.set_member(false);
        self.remove_released();
        self.trace_assignment();
        let outcome = match (revoked.commit, revoked.unacked) {
            (Err(error), _) | (Ok(()), Some(error)) => Err(error),
            (Ok(()), None) => Ok(()),
        };
        if reason == LeaveReason::Closed {
            *self.offsets.last_commit.lock() = Some(outcome.clone());
        }
        outcome
    }

    async fn revoke_within(&self, partitions: &Partitions, ack_timeout: Duration) -> Revoked {
        if partitions.is_empty() {
            return Revoked { unacked: None, commit: Ok(()) };
        }
        let shared = self.shared;
        let can_cancel = shared.with(|state| {
            state.begin_revoke(partitions);
            state.reader_options().can_cancel
        });
        let (unacked, seeks) = if can_cancel {
            // These are the readers of `run`, which ack by themselves. They end before the listener is
            // called, so that it can flush what they have done.
            let unacked = self.wait_for_acks(ack_timeout).await;
            if unacked.is_some() {
                shared.with(|state| state.cancel_revoking_readers());
                self.wait_for_acks(CANCEL_TIMEOUT).await;
            }
            self.listener.call(Callback::Revoked, partitions).await;
            (unacked, shared.wait_for_seeks(ack_timeout).await)
        } else {
            // With `recv`, it may be the listener that acks.
            self.listener.call(Callback::Revoked, partitions).await;
            tokio::join!(biased; self.wait_for_acks(ack_timeout), shared.wait_for_seeks(ack_timeout))
        };
        shared.with(|state| {
            if state.is_closing() {
                // With a listener and no `close_timeout`, the close has had no deadline so far. It gets one
                // now.
                state.set_close_deadline(Instant::now() + shared.close_timeout() * 4 / 5);
            }
        });
        let commit = self.offsets.commit(CommitKind::BeforeRevoke).await.and(seeks);
        shared.with(|state| state.finish_revoke(partitions, commit.is_ok()));
        Revoked { unacked, commit }
    }

    /// Returns an error that names the first message of a revoked partition that was not acked in time.
    async fn wait_for_acks(&self, limit: Duration) -> Option<Error> {
        let is_revoking = |partition: &Partition| partition.phase() == Phase::Revoking;
        let readers_done = self.shared.wait_until(|state| {
            !state.partitions().any(|partition| is_revoking(partition) && partition.awaits_reader())
        });
        let _ = timeout(limit, readers_done).await;
        self.shared.with(|state| state.unacked_error(is_revoking, limit))
    }

    /// Drops the positions and buffers of all released partitions.
    pub(super) fn remove_released(&self) {
        self.remove_released_except(&Partitions::new());
    }

    pub(super) fn remove_released_except(&self, returning: &Partitions) {
        self.shared.with(|state| state.remove_released(returning));
    }

    /// Removes partitions without a commit, since other members may own them by now.
    pub(super) async fn lose(&self, partitions: &Partitions, cause: &Error) {
        self.shared.with(|state| state.lose(partitions));
        if !partitions.is_empty() {
            self.shared.cluster.emit(Event::PartitionsLost {
                group: self.offsets.group.clone(),
                partitions: partitions.iter().cloned().collect(),
                error: cause.clone(),
            });
        }
        self.listener.call(Callback::Lost, partitions).await;
    }

    pub(super) async fn lose_all(&self, cause: &Error) {
        self.set_member(false);
        self.remove_released();
        let owned = self.owned();
        if owned.is_empty() && (cause.is_unanswered() || cause.is_retriable()) {
            self.emit_unreachable(cause);
        }
        self.lose(&owned, cause).await;
        self.trace_assignment();
    }

    /// A member without partitions loses none, so the user would otherwise hear nothing of the outage.
    pub(super) fn emit_unreachable(&self, cause: &Error) {
        if !self.has_emitted_unreachable.swap(true, Ordering::Relaxed) {
            self.shared
                .cluster
                .emit(Event::GroupUnreachable { group: self.offsets.group.clone(), error: cause.clone() });
        }
    }

    /// Call it when a rebalance has ended, so that a partition that came straight back counts as no change.
    pub(super) fn trace_assignment(&self) {
        self.shared.meters.on_assignment(&self.offsets.group, self.owned());
    }

    /// Ends when this member should leave its group.
    pub(super) async fn wait_for_leave_reason(&self) -> LeaveReason {
        tokio::select! {
            biased;
            () = self.shared.wait_until(|state| state.is_closing()) => LeaveReason::Closed,
            () = self.shared.wait_until(|state| state.is_unsubscribed()) => LeaveReason::Unsubscribed,
            reason = self.poll_for_leave_reason() => reason,
        }
    }

    async fn poll_for_leave_reason(&self) -> LeaveReason {
        loop {
            // Heartbeats go on whatever the user does, so the coordinator cannot see that the user's code is stuck.
            if self.shared.stalled_for() >= self.shared.stall_limit() {
                return LeaveReason::Stalled;
            }
            if self.offsets.renewal_guard.lock().needs_rejoin() {
                return LeaveReason::NewMemberId;
            }
            sleep((self.shared.settings.max_poll_interval / 8).min(Duration::from_secs(1))).await;
        }
    }
}
