//! The subscription, and the rebalances that wait for the user's context.
//!
//! A rebalance is done when its callback has returned, and the assignment has been changed in answer to it. Until
//! then no queue returns a message, and ottla does not tell the group that we have let go.

use std::collections::VecDeque;
use std::time::Instant;

use futures_channel::oneshot;
use ottla::{Control, Membership, TopicPartition};

use super::{Notable, State};
use crate::consumer::RebalanceProtocol;
use crate::error::RDKafkaErrorCode as Code;
use crate::topic_partition_list::{Offset, TopicPartitionList};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RebalanceKind {
    Assign,
    Revoke,
    /// Another member may own the partitions already, so nothing is committed for them.
    Lose,
}

struct Rebalance {
    kind: RebalanceKind,
    partitions: Vec<TopicPartition>,
    /// ottla waits until this is dropped.
    done: Option<oneshot::Sender<()>>,
    is_called: bool,
    has_returned: bool,
    is_answered: bool,
}

#[derive(Default)]
pub(crate) struct Group {
    pub(crate) subscription: Vec<String>,
    /// ottla's consumer that is our member of the group.
    pub(crate) member: Option<Control>,
    /// Who we were before we left over `max.poll.interval.ms`, so that the group refuses a late transaction.
    pub(crate) last_membership: Option<Membership>,
    /// Set from `unsubscribe` until the member is gone, even if the user subscribes again.
    pub(crate) must_leave: bool,
    pub(crate) has_stalled: bool,
    pub(crate) is_closing: bool,
    pub(crate) is_closed: bool,
    /// Whether this member has had an assignment, and so has a protocol.
    has_joined: bool,
    /// Whether the latest rebalance was an assignment, even an empty one.
    has_assignment: bool,
    /// Set from a loss of partitions until the next assignment.
    has_lost_partitions: bool,
    /// Set if the user has called `assign` after `unsubscribe`. The revocation that follows leaves that alone.
    has_own_assignment: bool,
    rebalances: VecDeque<Rebalance>,
    pub(super) rebalance_count: i64,
    pub(super) rebalanced_at: Option<Instant>,
}

impl Group {
    #[inline]
    pub(crate) fn holds_messages(&self) -> bool {
        !self.rebalances.is_empty() || self.must_leave || self.has_stalled || self.is_closing
    }

    pub(crate) fn is_rebalancing(&self) -> bool {
        !self.rebalances.is_empty()
    }

    /// ottla stops waiting for a revocation at `max.poll.interval.ms`, and the partitions are then lost too.
    pub(crate) fn is_lost(&self) -> bool {
        self.has_stalled && self.has_assignment
            || self.rebalances.iter().filter(|rebalance| !rebalance.is_answered).any(|rebalance| {
                match rebalance.kind {
                    RebalanceKind::Assign => false,
                    RebalanceKind::Revoke if rebalance.partitions.is_empty() => false,
                    RebalanceKind::Revoke => rebalance.done.as_ref().is_none_or(oneshot::Sender::is_canceled),
                    RebalanceKind::Lose => true,
                }
            })
    }

    /// librdkafka sends a commit after a loss under the old member id, and the group refuses it. Ours would wait
    /// for the join, and be accepted.
    pub(super) fn commit_refusal(&self) -> Option<Code> {
        let is_out =
            self.has_lost_partitions && self.member.as_ref().is_some_and(|member| !member.is_member());
        is_out.then_some(Code::UnknownMemberId)
    }

    pub(super) fn begin_callback(&mut self) -> Option<Notable> {
        let rebalance = self.rebalances.front_mut().filter(|rebalance| !rebalance.is_called)?;
        rebalance.is_called = true;
        let mut list = TopicPartitionList::new();
        for name in &rebalance.partitions {
            list.push(name, Offset::Invalid);
        }
        Some(Notable::Rebalance(rebalance.kind, list))
    }

    pub(super) fn join_state(&self) -> &'static str {
        match self.rebalances.front().map(|rebalance| rebalance.kind) {
            Some(RebalanceKind::Assign) => "wait-assign-call",
            Some(_) => "wait-unassign-call",
            None => match &self.member {
                Some(member) if member.is_member() => "steady",
                Some(_) => "wait-join",
                None => "init",
            },
        }
    }
}

impl State {
    pub(crate) fn protocol(&self) -> RebalanceProtocol {
        match (self.group.has_joined, self.options.is_cooperative) {
            (false, _) => RebalanceProtocol::None,
            (true, false) => RebalanceProtocol::Eager,
            (true, true) => RebalanceProtocol::Cooperative,
        }
    }

    pub(crate) fn subscribe(&mut self, topics: Vec<String>) {
        if topics.is_empty() {
            self.group.must_leave = self.group.member.is_some();
            self.group.last_membership = None;
        }
        self.group.subscription = topics;
        self.wake_tasks();
    }

    /// The receiver ends when the rebalance is done.
    pub(crate) fn begin_rebalance(
        &mut self,
        kind: RebalanceKind,
        partitions: &[TopicPartition],
    ) -> oneshot::Receiver<()> {
        match kind {
            RebalanceKind::Assign => {
                self.revoke_empty_assignment();
                self.group.has_lost_partitions = false;
            }
            RebalanceKind::Revoke => {}
            RebalanceKind::Lose => {
                self.fail_commits();
                self.group.has_lost_partitions = true;
            }
        }
        let ((done, is_done), group) = (oneshot::channel(), &mut self.group);
        group.rebalances.push_back(Rebalance {
            kind,
            partitions: partitions.to_vec(),
            done: Some(done).filter(|_| !group.has_stalled),
            is_called: false,
            has_returned: false,
            is_answered: false,
        });
        (group.has_joined, group.has_assignment) = (true, kind == RebalanceKind::Assign);
        group.rebalance_count += 1;
        group.rebalanced_at = Some(Instant::now());
        self.wake_main_queue();
        is_done
    }

    /// Under an eager assignor librdkafka revokes every assignment, and ottla only one that has partitions.
    pub(crate) fn revoke_empty_assignment(&mut self) {
        if self.group.has_assignment && !self.options.is_cooperative {
            drop(self.begin_rebalance(RebalanceKind::Revoke, &[]));
        }
    }

    /// Makes one of the user's changes. If a rebalance waits for one, this is its answer.
    pub(super) fn change_assignment(
        &mut self,
        is_incremental: bool,
        change: impl FnOnce(&mut Self) -> Result<(), Code>,
    ) -> Result<(), Code> {
        self.require_group()?;
        let is_answer =
            self.group.rebalances.front().is_some_and(|first| first.is_called && !first.is_answered);
        let takes_over = self.group.must_leave && !is_answer && !is_incremental;
        if self.group.has_joined
            && is_incremental != self.options.is_cooperative
            && !takes_over
            && !self.group.is_closing
        {
            return Err(Code::State);
        }
        if !(is_answer && self.group.has_own_assignment) {
            change(self)?;
        }
        self.group.has_own_assignment |= takes_over;
        if is_answer {
            self.group.rebalances[0].is_answered = true;
            self.settle();
        }
        Ok(())
    }

    pub(crate) fn end_callback(&mut self, has_panicked: bool) {
        let Some(first) = self.group.rebalances.front_mut() else { return };
        first.has_returned = true;
        if has_panicked && !first.is_answered {
            // The callback may have been about to flush what the stored offsets stand for.
            first.kind = if first.kind == RebalanceKind::Assign { first.kind } else { RebalanceKind::Lose };
            self.answer_for_user();
        }
        self.settle();
    }

    /// A callback that never answers must not keep the consumer from closing, nor leave it with revoked partitions.
    fn answer_for_user(&mut self) {
        let first = &self.group.rebalances[0];
        if first.kind == RebalanceKind::Assign {
            let new = first
                .partitions
                .iter()
                .filter(|name| self.find_assigned(name.topic(), name.partition() as i32).is_err());
            self.add(new.map(|name| (name.clone(), Offset::Stored)).collect());
        } else {
            self.remove(first.partitions.iter().filter_map(|name| self.slot_of(name)).collect());
        }
        self.group.rebalances[0].is_answered = true;
    }

    fn settle(&mut self) {
        let Some(first) = self.group.rebalances.front().filter(|first| first.has_returned) else { return };
        if !first.is_answered && self.group.is_closing {
            self.answer_for_user();
        }
        if self.group.rebalances[0].is_answered {
            self.group.rebalances.pop_front();
            if self.group.is_rebalancing() {
                self.wake_main_queue();
            }
            self.wake_pollers();
            self.wake_tasks();
        }
    }

    /// The user has not polled for `max.poll.interval.ms`, so ottla is not to wait for any callback.
    pub(crate) fn on_stalled(&mut self) {
        self.group.has_stalled = true;
        self.group.rebalances.iter_mut().for_each(|rebalance| rebalance.done = None);
    }

    /// The member has left, and its rebalances are done.
    pub(crate) fn on_left(&mut self) {
        if !self.group.is_closing {
            self.fail_commits();
        }
        let group = &mut self.group;
        let membership = group.member.take().and_then(|member| member.membership().ok());
        group.last_membership = membership.filter(|_| !group.must_leave);
        (group.must_leave, group.has_stalled, group.has_own_assignment) = (false, false, false);
        (group.has_joined, group.has_assignment, group.has_lost_partitions) = (false, false, false);
        self.wake_pollers();
    }

    pub(crate) fn begin_close(&mut self) {
        self.group.is_closing = true;
        self.settle();
        self.wake_tasks();
    }

    /// Gives up the partitions that did not come from the group.
    pub(crate) fn remove_all(&mut self) {
        self.remove(Vec::from_iter(self.assigned()));
    }
}
