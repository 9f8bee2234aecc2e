//! A rebalance: its start, the end of its join phase, and its timeouts.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::member::Member;
use super::{ClassicGroup, GroupState, Reply};
use crate::ErrorCode;

/// Keeps a deadline in the future, even if the members ask for no time at all.
const MIN_REBALANCE_TIMEOUT: Duration = Duration::from_millis(1);

impl ClassicGroup {
    /// When [`tick`](Self::tick) next has something to do.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let sessions = self.members.values().filter_map(Member::expiry);
        sessions.chain(self.pending_members.values().copied()).chain(self.rebalance_deadline).min()
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        self.pending_members.retain(|_, expiry| now < *expiry);
        if self.remove_members(|_, member| member.expiry().is_some_and(|expiry| expiry <= now)) {
            self.start_rebalance(now);
        }
        if self.rebalance_deadline.take_if(|deadline| *deadline <= now).is_some() {
            if self.state == GroupState::PreparingRebalance {
                // A static member that has not rejoined stays in the group until its session expires.
                self.remove_members(|_, member| {
                    member.awaiting_join.is_none() && member.instance_id.is_none()
                });
                self.finish_join(now);
            } else if self.remove_members(|_, member| member.is_sync_pending) {
                self.start_rebalance(now);
            }
        }
        self.finish_join_if_ready(now);
    }

    pub(super) fn start_rebalance(&mut self, now: Instant) {
        if self.state == GroupState::PreparingRebalance {
            return;
        }
        for member in self.members.values_mut() {
            if let Some(request_id) = member.awaiting_sync.take() {
                self.replies.push_back((request_id, Reply::Error(ErrorCode::REBALANCE_IN_PROGRESS)));
                member.last_heartbeat = now;
            }
        }
        self.state = GroupState::PreparingRebalance;
        self.set_rebalance_deadline(now);
    }

    pub(super) fn set_rebalance_deadline(&mut self, now: Instant) {
        let timeouts = self.members.values().map(|member| member.settings.rebalance_timeout);
        self.rebalance_deadline = Some(now + timeouts.fold(MIN_REBALANCE_TIMEOUT, Duration::max));
    }

    pub(super) fn finish_join_if_ready(&mut self, now: Instant) {
        let all_joined = self.members.values().all(|member| member.awaiting_join.is_some());
        if self.state == GroupState::PreparingRebalance && all_joined && self.pending_members.is_empty() {
            self.finish_join(now);
        }
    }

    fn finish_join(&mut self, now: Instant) {
        if self.members.is_empty() {
            self.generation += 1;
            self.state = GroupState::Empty;
            self.protocol = None;
            self.rebalance_deadline = None;
            self.emptied_at = Some(now);
            return;
        }
        self.set_rebalance_deadline(now);
        let joined: Vec<_> = self
            .members
            .iter_mut()
            .filter_map(|(id, member)| Some((id.clone(), member.awaiting_join.take()?)))
            .collect();
        // If only static members remain and none has rejoined, there is no leader, so the group goes on
        // waiting.
        let Some((first, _)) = joined.first() else { return };
        if joined.iter().all(|(id, _)| *id != self.leader) {
            self.leader = first.clone();
        }
        self.generation += 1;
        self.state = GroupState::CompletingRebalance;
        self.protocol = self.select_protocol();
        for member in self.members.values_mut() {
            member.last_heartbeat = now;
            member.is_sync_pending = true;
        }
        for (id, request_id) in joined {
            self.replies.push_back((request_id, Reply::Joined(self.join_response(&id))));
        }
    }

    pub(super) fn is_supported_by_all(&self, protocol: &str) -> bool {
        self.members.values().all(|member| member.metadata_for(protocol).is_some())
    }

    /// Each member votes for its preferred protocol among those that all members support.
    pub(super) fn select_protocol(&self) -> Option<String> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.members.values() {
            let preferred =
                member.settings.protocols.iter().find(|offered| self.is_supported_by_all(&offered.name))?;
            *votes.entry(&preferred.name).or_default() += 1;
        }
        votes.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name.to_owned())
    }
}
