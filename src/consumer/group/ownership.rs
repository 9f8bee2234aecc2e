//! Taking partitions on and letting them go, the same under every group protocol.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::offsets::{Commit, Identity, Offsets};
use crate::consumer::shared::Shared;
use crate::consumer::state::{Partition, Phase};
use crate::consumer::{Control, RebalanceListener};
use crate::runtime::spawn_for_user;
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Event, Membership, Result, TopicPartition};

/// A lane that does not end when it is cancelled is blocking its thread.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
/// Four bytes name a partition, and each costs its consumer hundreds.
const MAX_ASSIGNED_PARTITIONS: usize = 100_000;

pub(super) type Partitions = BTreeSet<TopicPartition>;

/// For the number of partitions that a group gives this member.
pub(super) fn check_assigned(count: usize) -> Result<()> {
    if count <= MAX_ASSIGNED_PARTITIONS {
        return Ok(());
    }
    let text =
        format!("it is assigned {count} partitions, and the limit is {MAX_ASSIGNED_PARTITIONS}; add members");
    Err(Error::new(ErrorKind::Protocol, text))
}

/// Why a member wants to leave its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Closed,
    Stalled,
    /// To get a new member id. See [`RefreshGuard`](crate::membership::RefreshGuard).
    Rejoin,
}

#[derive(Clone, Copy)]
enum Change {
    Assigned,
    Revoked,
    Lost,
}

pub(super) struct Ownership<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) offsets: &'a Offsets,
    listener: Option<Arc<dyn RebalanceListener>>,
    /// The listener's latest call. It outlives a wait that is cancelled, and the next call waits for it.
    listener_call: tokio::sync::Mutex<Option<JoinHandle<()>>>,
    /// The user's activity when last seen to change, and when that was.
    last_activity: Mutex<(u64, Instant)>,
    has_told_unreachable: AtomicBool,
}

impl<'a> Ownership<'a> {
    pub(super) fn new(
        shared: &'a Arc<Shared>,
        offsets: &'a Offsets,
        listener: Option<Arc<dyn RebalanceListener>>,
    ) -> Self {
        Self {
            listener,
            shared,
            offsets,
            listener_call: Default::default(),
            last_activity: Mutex::new((0, Instant::now())),
            has_told_unreachable: AtomicBool::new(false),
        }
    }

    /// What is ours and not yet released.
    pub(super) fn held(&self) -> Partitions {
        self.shared.with(|state| state.names(|partition| partition.phase != Phase::Released))
    }

    pub(super) fn set_member(&self, is_member: bool) {
        self.shared.with(|state| state.is_member = is_member);
        self.has_told_unreachable.fetch_and(!is_member, Ordering::Relaxed);
    }

    /// From now on, all that we hold is ours under `identity`.
    pub(super) fn act_as(&self, identity: Identity) {
        let membership = self.offsets.membership(identity, self.shared.settings.instance_id.clone());
        self.shared.with(|state| {
            state.wake.watchers |= std::mem::take(&mut state.is_between_generations);
            let loss = state.membership.take().map(|old| old.loss).filter(|loss| !loss.has_happened());
            state.membership = Some(Membership { loss: loss.unwrap_or_default(), ..membership });
        });
    }

    pub(super) async fn assign(&self, partitions: &Partitions) {
        self.shared.with(|state| partitions.iter().for_each(|partition| state.add(partition)));
        self.shared.note_assignment();
        self.tell_listener(Change::Assigned, partitions).await;
        self.shared.with(|state| state.set_phase(partitions, Phase::Active));
    }

    /// Lets go for a rebalance. Nobody awaits the outcome, so what goes wrong is an event.
    pub(super) async fn revoke(&self, partitions: &Partitions) {
        let (unacked, committed) = self.release(partitions, self.shared.settings.ack_timeout()).await;
        let (cluster, group) = (&self.shared.cluster, || self.offsets.group.clone());
        unacked.into_iter().for_each(|error| cluster.emit(Event::Unacked { group: group(), error }));
        committed.unwrap_or_else(|error| cluster.emit(Event::CommitFailed { group: group(), error }));
    }

    /// Lets go of everything, in order to leave.
    pub(super) async fn revoke_all(&self, exit: Exit) -> Result<()> {
        let patience = if exit == Exit::Closed { self.shared.settings.ack_timeout() } else { Duration::ZERO };
        let (unacked, committed) = self.release(&self.held(), patience).await;
        self.set_member(false);
        self.forget_released(&Partitions::new());
        self.shared.note_assignment();
        committed.and(unacked.map_or(Ok(()), Err))
    }

    /// Stops handing over, calls the listener, waits for acks, and commits.
    async fn release(&self, partitions: &Partitions, patience: Duration) -> (Option<Error>, Result<()>) {
        if partitions.is_empty() {
            return (None, Ok(()));
        }
        let shared = self.shared;
        shared.with(|state| state.set_phase(partitions, Phase::Leaving));
        let (unacked, sought) = if shared.with(|state| state.lanes.is_some()) {
            // The handlers end first, so that the listener can flush what they have done.
            let unacked = self.wait_for_acks(patience).await;
            if unacked.is_some() {
                shared.with(|state| state.cut_off_leaving());
                self.wait_for_acks(CANCEL_TIMEOUT).await;
            }
            self.tell_listener(Change::Revoked, partitions).await;
            (unacked, shared.seeks_found(patience).await)
        } else {
            self.tell_listener(Change::Revoked, partitions).await;
            tokio::join!(biased; self.wait_for_acks(patience), shared.seeks_found(patience))
        };
        let committed = self.offsets.commit(&shared.cluster, Commit::Last).await.and(sought);
        shared.with(|state| {
            // A transaction may still be about to send their offsets. If they come back first, the group
            // need never have seen them go, and would accept offsets for what is by then read again.
            if committed.is_err() || shared.settings.commits_manually {
                state
                    .membership
                    .iter_mut()
                    .for_each(|membership| std::mem::take(&mut membership.loss).note());
            }
            state.set_phase(partitions, Phase::Released);
        });
        (unacked, committed)
    }

    /// Names the first message of a leaving partition that is still not acked after `patience`.
    async fn wait_for_acks(&self, patience: Duration) -> Option<Error> {
        let is_leaving = |partition: &Partition| partition.phase == Phase::Leaving;
        let is_awaited =
            |partition: &Partition| is_leaving(partition) && partition.progress.outstanding_messages() > 0;
        let acks =
            self.shared.wait_until(|state| !state.partitions().any(|(_, partition)| is_awaited(partition)));
        let _ = timeout(patience, acks).await;
        self.shared.with(|state| state.unacked(is_leaving, patience))
    }

    /// Drops what was kept of released partitions, but for those that are coming back.
    pub(super) fn forget_released(&self, returning: &Partitions) {
        self.shared.with(|state| {
            state.remove(&state.names(|p| p.phase == Phase::Released && !returning.contains(&p.name)))
        });
    }

    /// Drops partitions without a commit, since others may own them by now.
    pub(super) async fn lose(&self, partitions: &Partitions, error: &Error) {
        self.shared.with(|state| {
            state.membership.iter().filter(|_| !partitions.is_empty()).for_each(|old| old.loss.note());
            state.remove(partitions);
        });
        if !partitions.is_empty() {
            let (group, lost) = (self.offsets.group.clone(), partitions.iter().cloned().collect());
            self.shared.cluster.emit(Event::PartitionsLost { group, partitions: lost, error: error.clone() });
        }
        self.tell_listener(Change::Lost, partitions).await;
    }

    pub(super) async fn lose_all(&self, error: &Error) {
        self.set_member(false);
        self.forget_released(&Partitions::new());
        let held = self.held();
        if held.is_empty() && (error.is_unanswered() || error.is_retriable()) {
            self.tell_unreachable(error);
        }
        self.lose(&held, error).await;
        self.shared.note_assignment();
    }

    /// With nothing to lose, the user would otherwise hear nothing for as long as this lasts.
    pub(super) fn tell_unreachable(&self, error: &Error) {
        if !self.has_told_unreachable.swap(true, Ordering::Relaxed) {
            let group = self.offsets.group.clone();
            self.shared.cluster.emit(Event::GroupUnreachable { group, error: error.clone() });
        }
    }

    /// The listener gets a task of its own, so that neither its work nor its panic stops heartbeats.
    async fn tell_listener(&self, change: Change, partitions: &Partitions) {
        let Some(listener) = self.listener.clone().filter(|_| !partitions.is_empty()) else {
            return;
        };
        let (control, partitions) =
            (Control::new(self.shared.clone()), Vec::from_iter(partitions.iter().cloned()));
        let limit = self.shared.settings.max_poll_interval;
        let mut latest = self.listener_call.lock().await;
        let earlier = latest.take();
        let call = latest.insert(spawn_for_user(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let call = match change {
                Change::Assigned => listener.assigned(&control, &partitions),
                Change::Revoked => listener.revoked(&control, &partitions),
                Change::Lost => listener.lost(&control, &partitions),
            };
            if timeout(limit, call).await.is_err() {
                tracing::error!("the rebalance listener was cancelled after {limit:?}");
            }
        }));
        if call.await.is_err() {
            tracing::error!("the rebalance listener panicked");
        }
        *latest = None;
    }

    /// Ends when the user closes the consumer, or has left work untouched for too long.
    pub(super) async fn exit_wanted(&self) -> Exit {
        tokio::select! {
            biased;
            () = self.shared.wait_until(|state| state.closing) => Exit::Closed,
            exit = self.watch_user() => exit,
        }
    }

    /// Heartbeats go on whatever the user does, so it is up to us to notice one that is stuck.
    async fn watch_user(&self) -> Exit {
        let limit = self.shared.settings.max_poll_interval;
        loop {
            let (activity, has_work, grace) = self.shared.with(|state| {
                let holds_messages = || {
                    state.partitions().any(|(_, p)| p.is_flowing() && p.progress.outstanding_messages() > 0)
                };
                let grace = state.lanes.as_ref().map_or(Duration::ZERO, |lanes| lanes.grace);
                (state.activity, state.has_work() || holds_messages(), grace)
            });
            let is_neglected = has_work && !self.shared.reader_is_waiting.load(Ordering::Relaxed);
            let idle_for = {
                let mut last = self.last_activity.lock();
                if activity != last.0 || !is_neglected {
                    *last = (activity, Instant::now());
                }
                last.1.elapsed()
            };
            if idle_for >= limit + grace {
                return Exit::Stalled;
            }
            if self.offsets.refresh_guard.lock().needs_rejoin() {
                return Exit::Rejoin;
            }
            sleep((limit / 8).min(Duration::from_secs(1))).await;
        }
    }
}
