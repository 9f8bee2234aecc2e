//! Membership under the classic protocol: JoinGroup, SyncGroup, and then heartbeats until the next rebalance.
//!
//! This file runs one generation after another. `join` gets us into a generation, `heartbeat` keeps us in
//! it, and `assignment` has the bytes that members exchange and the leader's work.

mod assignment;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod heartbeat;
mod join;
pub(super) mod mismatch;
mod racks;
pub(super) mod upgrade;

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use self::assignment::Assignment;
use self::heartbeat::Heartbeat;
use self::racks::ReplicaRacks;
use super::rebalance::{LeaveReason, Partitions, Rebalancer};
use super::{LEAVE_TIMEOUT, MembershipEnd};
use crate::assignor::{Assignor, CooperativeSticky, Range, RoundRobin};
use crate::client::Coordinator;
use crate::collections::SortedMap;
use crate::consumer::commit::MemberIdentity;
use crate::consumer::settings::Settings;
use crate::consumer::shared::Shared;
use crate::sync::Mutex;
use crate::wire::messages::{LeaveGroupRequest, LeavingMember};
use crate::{Error, ErrorCode, ErrorKind, Result};

/// A rebalance takes a few short generations. More in a row are a loop, and each is then made to last this long.
const SHORT_GENERATION: Duration = Duration::from_millis(100);
const MAX_SHORT_GENERATIONS: u32 = 8;

pub(super) async fn run(rebalancer: &Rebalancer<'_>, coordinator: &Coordinator) -> MembershipEnd {
    let shared = rebalancer.shared;
    let mut member = Member {
        shared,
        rebalancer,
        coordinator,
        assignors: offered_assignors(&shared.settings),
        identity: MemberIdentity::default(),
        listed_as_owned: Partitions::new(),
        last_join: None,
        last_confirmed: None,
    };
    shared.with(|state| state.clear_assigned_topic_ids());
    let end = member.run_generations().await;
    // A static member that closes stays in the group, so that it keeps its partitions through a restart.
    let must_leave = matches!(end, MembershipEnd::Left(reason, _) if reason != LeaveReason::Closed);
    if must_leave || shared.settings.member.instance_id.is_none() {
        member.leave().await;
    }
    end
}

fn offered_assignors(settings: &Settings) -> Vec<Arc<dyn Assignor>> {
    if !settings.member.assignors.is_empty() {
        settings.member.assignors.clone()
    } else if settings.co_partitioned.is_empty() {
        vec![Arc::new(CooperativeSticky), Arc::new(Range), Arc::new(RoundRobin)]
    } else {
        vec![Arc::new(Range)]
    }
}

/// How many partitions each topic has.
type PartitionCounts = SortedMap<Arc<str>, u32>;

struct Member<'a> {
    shared: &'a Shared,
    rebalancer: &'a Rebalancer<'a>,
    coordinator: &'a Coordinator,
    assignors: Vec<Arc<dyn Assignor>>,
    identity: MemberIdentity,
    /// The partitions that our next JoinGroup lists as owned.
    listed_as_owned: Partitions,
    last_join: Option<LastJoin>,
    /// When we sent the latest request whose response showed us to be a member.
    last_confirmed: Option<Instant>,
}

struct LastJoin {
    member_id: String,
    /// See [`Generation::inherited`].
    was_inherited: bool,
    /// Whether the group was a KIP-848 group, in which the coordinator assigns.
    was_kip848: bool,
}

/// The outcome of one rebalance.
struct Generation {
    assignment: Assignment,
    is_cooperative: bool,
    subscribed: BTreeSet<Arc<str>>,
    /// If we are the leader: the partition counts that the assignment was made from.
    counts: Option<PartitionCounts>,
    /// If we are the leader: the racks that the assignment was made from.
    racks: ReplicaRacks,
    /// If we are a static member that has restarted, which causes no rebalance: how many partitions the
    /// existing assignment covers. Our previous process may have revoked a partition and never asked for the
    /// second round. Before Kafka 3.2 we may also be the leader without being told.
    inherited: Option<PartitionCounts>,
}

impl Member<'_> {
    async fn run_generations(&mut self) -> MembershipEnd {
        let rebalancer = self.rebalancer;
        let mut short_generations = 0_u32;
        loop {
            let earliest_end = Instant::now() + SHORT_GENERATION;
            let (generation, leave_reason) = match self.join_unless_leaving().await {
                (Some(Ok(generation)), reason) => (generation, reason),
                (Some(Err(error)), _) => return MembershipEnd::Refused(error),
                (None, reason) => {
                    let reason = reason.unwrap_or(LeaveReason::Closed);
                    return MembershipEnd::Left(reason, rebalancer.revoke_all(reason).await);
                }
            };

            let rebalancing = Notify::new();
            let last_answered = Mutex::new(Instant::now());
            let heartbeat = Heartbeat::new(self.shared, rebalancer.offsets, &self.identity, &last_answered);
            let may_be_downgraded = self.was_kip848();
            let outcome = tokio::select! {
                biased;
                error = heartbeat.run(self.coordinator, &rebalancing, may_be_downgraded) => Err(error),
                end = self.run_generation(&generation, leave_reason, &rebalancing) => Ok(end),
            };
            self.last_confirmed = Some(*last_answered.lock());
            match outcome {
                Ok(Some(end)) => return end,
                Ok(None) if generation.is_cooperative => {
                    self.listed_as_owned = generation.assignment.partitions
                }
                Ok(None) => self.listed_as_owned.clear(),
                Err(error) if should_rejoin(&error) => {
                    let had_partitions = !rebalancer.owned().is_empty();
                    self.lose_all(&error).await;
                    if self.shared.with(|state| state.is_closing()) {
                        return MembershipEnd::removed_while_closing(error, had_partitions);
                    }
                }
                Err(error) => return MembershipEnd::Refused(error),
            }

            short_generations =
                if Instant::now() < earliest_end { short_generations.saturating_add(1) } else { 0 };
            if short_generations > MAX_SHORT_GENERATIONS {
                sleep_until(earliest_end).await;
            }
        }
    }

    /// A member that owns partitions finishes its join before it leaves, since its last commit needs the
    /// new generation.
    async fn join_unless_leaving(&mut self) -> (Option<Result<Generation>>, Option<LeaveReason>) {
        let rebalancer = self.rebalancer;
        let limit = self.shared.settings.ack_timeout();
        let mut join = pin!(self.join());
        let reason = tokio::select! {
            biased;
            reason = rebalancer.wait_for_leave_reason() => reason,
            joined = &mut join => return (Some(joined), None),
        };
        let joined = if rebalancer.owned().is_empty() { None } else { timeout(limit, join).await.ok() };
        (joined, Some(reason))
    }

    fn was_kip848(&self) -> bool {
        self.last_join.as_ref().is_some_and(|last| last.was_kip848)
    }

    async fn lose_all(&mut self, cause: &Error) {
        if cause.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID) {
            self.identity = MemberIdentity::default();
        }
        self.listed_as_owned.clear();
        self.rebalancer.lose_all(cause).await;
    }

    /// Applies a generation's assignment, and waits. Returns `None` when it is time to join again.
    async fn run_generation(
        &self,
        generation: &Generation,
        mut leave_reason: Option<LeaveReason>,
        rebalancing: &Notify,
    ) -> Option<MembershipEnd> {
        let (rebalancer, assignment) = (self.rebalancer, &generation.assignment);
        rebalancer.remove_released_except(&assignment.partitions);
        let owned = rebalancer.owned();
        let removed = &owned - &assignment.partitions;
        let added = &assignment.partitions - &owned;
        if generation.is_cooperative || assignment.withholds_owned {
            rebalancer.set_identity(self.identity.clone(), !removed.is_empty() && !self.was_kip848());
            rebalancer.revoke(&removed).await;
            rebalancer.remove_released_except(&assignment.partitions);
        } else {
            rebalancer
                .lose(&removed, &Error::new(ErrorKind::Broker, "the group has changed to an eager assignor"))
                .await;
            rebalancer.set_identity(self.identity.clone(), false);
        }

        if leave_reason.is_none() {
            rebalancer.assign(&added).await;
            rebalancer.set_member(true);
            // What we listed and did not get reaches its new owner only in a second round (KIP-429).
            let needs_second_round = !self.listed_as_owned.is_subset(&assignment.partitions);
            leave_reason = tokio::select! {
                biased;
                reason = rebalancer.wait_for_leave_reason() => Some(reason),
                () = std::future::ready(()), if needs_second_round => None,
                () = rebalancing.notified() => None,
                () = self.shared.wait_until(|_| self.is_outdated(generation)) => None,
            };
        }
        if let Some(reason) = leave_reason {
            return Some(MembershipEnd::Left(reason, rebalancer.revoke_all(reason).await));
        }

        // The group's next vote may go to an eager assignor, and another client's leader would then give
        // away partitions that we are still reading.
        let stays_cooperative = self.assignors.iter().all(|assignor| assignor.is_cooperative());
        let keeps_reading = generation.is_cooperative && (stays_cooperative || assignment.withholds_owned);
        if !keeps_reading {
            rebalancer.revoke(&rebalancer.owned()).await;
        }
        None
    }

    /// Whether the subscription, the partition counts or the racks have changed, so that we must start a rebalance.
    fn is_outdated(&self, generation: &Generation) -> bool {
        let topics = self.shared.topics.lock();
        let leaves_some_out = |covered: &PartitionCounts| {
            let mut known =
                generation.subscribed.iter().chain(&topics.group_topics).filter_map(|name| topics.get(name));
            known.any(|topic| topic.partition_count() > covered.get(&topic.name).copied().unwrap_or(0))
        };
        topics.subscribed() != generation.subscribed
            || generation.inherited.as_ref().is_some_and(leaves_some_out)
            || generation.counts.as_ref().is_some_and(|counts| *counts != topics.group_partition_counts())
            || generation.racks.have_changed(&self.shared.cluster, &topics)
    }

    async fn leave(&self) {
        let member_id = self.identity.member_id.clone();
        if member_id.is_empty() {
            return;
        }
        let group_instance_id = self.shared.settings.member.instance_id.clone();
        let members = vec![LeavingMember { member_id: member_id.clone(), group_instance_id, reason: None }];
        let request =
            LeaveGroupRequest { group_id: self.rebalancer.offsets.group.clone(), member_id, members };
        let attempt = || self.coordinator.send(&request, LEAVE_TIMEOUT, |response| response.error_code);
        if let Err(error) = self.shared.cluster.retry(LEAVE_TIMEOUT, attempt).await {
            tracing::debug!(%error, "cannot leave the group");
        }
    }
}

/// Whether the error means only that we are out of the group, and can join again.
fn should_rejoin(error: &Error) -> bool {
    error.is_unanswered()
        || matches!(error.code(), Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION))
}
