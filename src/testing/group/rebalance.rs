//! How a group gets from one generation to the next, and the timers that push it along.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::member::Member;
use super::{ClassicGroup, Phase, Reply};
use crate::ErrorCode;

/// Keeps a deadline in the future, even if the members ask for no time at all.
const MIN_REBALANCE_TIMEOUT: Duration = Duration::from_millis(1);

impl ClassicGroup {
    /// When [`tick`](Self::tick) next has something to do.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let sessions = self.members.values().filter_map(Member::expiry);
        sessions.chain(self.pending.values().copied()).chain(self.rebalance_deadline).min()
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        self.pending.retain(|_, expiry| now < *expiry);
        if self.remove_members(|_, member| member.expiry().is_some_and(|expiry| expiry <= now)) {
            self.start_rebalance(now);
        }
        if self.rebalance_deadline.take_if(|deadline| *deadline <= now).is_some() {
            if self.phase == Phase::PreparingRebalance {
                // A static member keeps its place until its session ends.
                self.remove_members(|_, member| member.parked_join.is_none() && member.instance_id.is_none());
                self.finish_join(now);
            } else if self.remove_members(|_, member| member.owes_sync) {
                self.start_rebalance(now);
            }
        }
        self.finish_join_if_ready(now);
    }

    pub(super) fn start_rebalance(&mut self, now: Instant) {
        if self.phase == Phase::PreparingRebalance {
            return;
        }
        for member in self.members.values_mut() {
            if let Some(ticket) = member.parked_sync.take() {
                self.replies.push_back((ticket, Reply::Refused(ErrorCode::REBALANCE_IN_PROGRESS)));
                member.heard_at = now;
            }
        }
        self.phase = Phase::PreparingRebalance;
        self.set_rebalance_deadline(now);
    }

    pub(super) fn set_rebalance_deadline(&mut self, now: Instant) {
        let timeouts = self.members.values().map(|member| member.terms.rebalance_timeout);
        self.rebalance_deadline = Some(now + timeouts.fold(MIN_REBALANCE_TIMEOUT, Duration::max));
    }

    pub(super) fn finish_join_if_ready(&mut self, now: Instant) {
        let all_joined = self.members.values().all(|member| member.parked_join.is_some());
        if self.phase == Phase::PreparingRebalance && all_joined && self.pending.is_empty() {
            self.finish_join(now);
        }
    }

    fn finish_join(&mut self, now: Instant) {
        if self.members.is_empty() {
            self.generation += 1;
            (self.phase, self.protocol, self.rebalance_deadline) = (Phase::Empty, None, None);
            self.emptied_at = Some(now);
            return;
        }
        self.set_rebalance_deadline(now);
        let joined: Vec<_> = self
            .members
            .iter_mut()
            .filter_map(|(id, member)| Some((id.clone(), member.parked_join.take()?)))
            .collect();
        // With only absent static members there is nobody to lead, so the wait goes on.
        let Some((first, _)) = joined.first() else { return };
        if joined.iter().all(|(id, _)| *id != self.leader) {
            self.leader = first.clone();
        }
        self.generation += 1;
        self.phase = Phase::CompletingRebalance;
        self.protocol = self.vote();
        for member in self.members.values_mut() {
            member.heard_at = now;
            member.owes_sync = true;
        }
        for (id, ticket) in joined {
            self.replies.push_back((ticket, Reply::Joined(self.join_response(&id))));
        }
    }

    pub(super) fn is_offered_by_all(&self, protocol: &str) -> bool {
        self.members.values().all(|member| member.metadata_for(protocol).is_some())
    }

    /// Each member votes for its favourite among the protocols that all offer.
    pub(super) fn vote(&self) -> Option<String> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.members.values() {
            let favourite =
                member.terms.protocols.iter().find(|offer| self.is_offered_by_all(&offer.name))?;
            *votes.entry(&favourite.name).or_default() += 1;
        }
        votes.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name.to_owned())
    }
}
