//! The one request by which a member joins, stays, learns its partitions and leaves.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::{ConsumerGroup, Member, Partitions, Timing, TopicShape, assignors};
use crate::ErrorCode;
use crate::wire::messages::*;
use crate::wire::{self, Nullable};

pub(crate) struct Heartbeat<'a> {
    /// It has passed [`validate_heartbeat`](super::validate_heartbeat).
    pub(crate) request: &'a ConsumerHeartbeatRequest,
    /// The request's, or a fresh one if it has none.
    pub(crate) member_id: &'a str,
    pub(crate) client_id: &'a str,
    pub(crate) timing: Timing,
    pub(crate) find_topic: &'a dyn Fn(&str) -> Option<TopicShape>,
}

impl ConsumerGroup {
    pub(crate) fn heartbeat(
        &mut self,
        now: Instant,
        heartbeat: &Heartbeat<'_>,
    ) -> Result<ConsumerHeartbeatResponse, ErrorCode> {
        let Heartbeat { request, member_id, timing, .. } = *heartbeat;
        let response =
            ConsumerHeartbeatResponse { member_id: Some(member_id.to_owned()), ..Default::default() };
        if request.member_epoch < JOIN_EPOCH {
            self.leave(request)?;
            return Ok(ConsumerHeartbeatResponse { member_epoch: request.member_epoch, ..response });
        }
        let owned = request.topic_partitions.as_deref().map(flatten);
        let is_new = if request.member_epoch == JOIN_EPOCH {
            self.join(now, heartbeat)?
        } else {
            self.sender_of(request)?.check_epoch(request.member_epoch, owned.as_ref())?;
            false
        };
        let member = self.members.get_mut(member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        heartbeat.client_id.clone_into(&mut member.client_id);
        let has_resubscribed = member.update(now, request);
        let have_topics_changed = self.refresh_topics(heartbeat.find_topic);
        self.epoch += i32::from(is_new || has_resubscribed || have_topics_changed);
        if self.target_epoch < self.epoch {
            assignors::set_targets(&mut self.members, &self.topics);
            self.target_epoch = self.epoch;
        }

        let (id, mut member) = self.members.remove_entry(member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let is_free = |partition: &_| !self.members.values().any(|other| other.holds(partition));
        let has_changed = member.reconcile(now, self.target_epoch, owned.as_ref(), is_free);
        // A member states everything after an error, when it may have missed an assignment.
        let is_full = request.member_epoch == JOIN_EPOCH
            || request.rebalance_timeout_ms != -1
                && request.subscribed_topic_names.is_some()
                && owned.is_some();
        let response = ConsumerHeartbeatResponse {
            member_epoch: member.epoch,
            heartbeat_interval_ms: wire::millis(timing.heartbeat),
            assignment: Nullable((has_changed || is_full).then(|| by_topic(&member.assigned))),
            ..response
        };
        self.members.insert(id, member);
        Ok(response)
    }

    /// Returns whether the group has one more member. One that was fenced joins under its old id.
    fn join(&mut self, now: Instant, heartbeat: &Heartbeat<'_>) -> Result<bool, ErrorCode> {
        let id = heartbeat.member_id;
        if let Some((old_id, old)) = self.holder_of(&heartbeat.request.instance_id) {
            if old.epoch != STATIC_LEAVE_EPOCH {
                return Err(ErrorCode::UNRELEASED_INSTANCE_ID);
            }
            // It inherits the partitions, and the others notice nothing.
            let mut member = self.members.remove(&old_id.to_owned()).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            (member.epoch, member.previous_epoch) = (JOIN_EPOCH, JOIN_EPOCH);
            self.epoch += i32::from(self.members.insert(id.to_owned(), member).is_some());
            return Ok(false);
        }
        let is_new = !self.members.contains_key(id);
        self.members.entry(id.to_owned()).or_insert_with(|| Member::new(now, heartbeat.timing.session));
        Ok(is_new)
    }

    fn leave(&mut self, request: &ConsumerHeartbeatRequest) -> Result<(), ErrorCode> {
        let member = self.sender_of(request)?;
        if request.member_epoch == STATIC_LEAVE_EPOCH {
            // Its partitions wait for its successor until its session ends.
            member.epoch = STATIC_LEAVE_EPOCH;
            member.revoking.clear();
            member.given_in = member.assigned.iter().map(|partition| (*partition, JOIN_EPOCH)).collect();
        } else {
            self.members.remove(&request.member_id);
            self.epoch += 1;
        }
        Ok(())
    }

    fn holder_of(&self, instance_id: &Option<String>) -> Option<(&String, &Member)> {
        instance_id.as_ref()?;
        self.members.iter().find(|(_, member)| member.instance_id == *instance_id)
    }

    fn sender_of(&mut self, request: &ConsumerHeartbeatRequest) -> Result<&mut Member, ErrorCode> {
        if request.instance_id.is_some() {
            let (holder, _) = self.holder_of(&request.instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            if *holder != request.member_id {
                return Err(ErrorCode::FENCED_INSTANCE_ID);
            }
        }
        self.members.get_mut(&request.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    /// Returns whether a subscribed topic has appeared, grown, gone or been recreated.
    fn refresh_topics(&mut self, find_topic: &dyn Fn(&str) -> Option<TopicShape>) -> bool {
        let names: BTreeSet<_> = self.members.values().flat_map(|member| &member.subscription).collect();
        let topics: BTreeMap<_, _> =
            names.into_iter().filter_map(|name| Some((name.clone(), find_topic(name)?))).collect();
        let have_changed = topics != self.topics;
        self.topics = topics;
        have_changed
    }
}

pub(super) fn flatten(topics: &[PartitionsOfTopic]) -> Partitions {
    topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index))).collect()
}

pub(super) fn by_topic(partitions: &Partitions) -> TargetAssignment {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions.iter().for_each(|(id, index)| topics.entry(*id).or_default().push(*index));
    let topics = topics.into_iter().map(|(topic_id, partitions)| PartitionsOfTopic { topic_id, partitions });
    TargetAssignment { topic_partitions: topics.collect() }
}
