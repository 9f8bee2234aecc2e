//! Classic members inside a KIP-848 group.
//!
//! The coordinator computes the assignment, so there is no leader and no request waits. JoinGroup runs one
//! step of reconciliation, and SyncGroup returns its result. Heartbeat returns REBALANCE_IN_PROGRESS when
//! another step is possible. A member's generation is its member epoch, which can stay the same over a
//! rebalance, or rise by more than one.

use bytes::Bytes;
use tokio::time::Instant;

use super::{ConsumerGroup, FindTopic, Member, Partitions};
use crate::ErrorCode;
use crate::testing::groups::classic::{CONSUMER_PROTOCOL_TYPE, Join, JoinSettings, MemberIdentity};
use crate::wire::messages::*;

pub(super) struct ClassicMember {
    pub(super) settings: JoinSettings,
    /// It has been told to join again, and is removed unless it does so by then.
    join_deadline: Option<Instant>,
    /// It has joined, and is removed unless it syncs by then.
    sync_deadline: Option<Instant>,
}

impl ClassicMember {
    pub(super) fn new(settings: JoinSettings) -> Self {
        Self { settings, join_deadline: None, sync_deadline: None }
    }

    pub(super) fn deadline(&self, last_heartbeat: Instant) -> Instant {
        let timers = self.join_deadline.into_iter().chain(self.sync_deadline);
        timers.fold(last_heartbeat + self.settings.session_timeout, Instant::min)
    }

    pub(super) fn cancel_timers(&mut self) {
        self.join_deadline = None;
        self.sync_deadline = None;
    }

    fn ask_to_join(&mut self, now: Instant) -> ErrorCode {
        self.join_deadline.get_or_insert(now + self.settings.rebalance_timeout);
        ErrorCode::REBALANCE_IN_PROGRESS
    }

    fn supports(&self, protocol: &str) -> bool {
        self.settings.protocols.iter().any(|offered| offered.name == protocol)
    }
}

impl ConsumerGroup {
    pub(crate) fn classic_join(
        &mut self,
        now: Instant,
        join: &Join<'_>,
        find_topic: FindTopic<'_>,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let request = join.request;
        join.check_session_timeout()?;
        let preferred = self.preferred_protocol(request).ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let id = if request.member_id.is_empty() { join.new_member_id } else { &request.member_id };
        let response = JoinGroupResponse { member_id: id.to_owned(), ..Default::default() };
        if join.requires_member_id() {
            return Ok(JoinGroupResponse { error_code: ErrorCode::MEMBER_ID_REQUIRED, ..response });
        }
        let subscription: MemberSubscription = decode_member_data(preferred.metadata.clone())
            .map_err(|_| ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let identity = MemberIdentity::new(id, &request.group_instance_id);
        // The coordinator keeps no list of the ids that it has given out, so a dynamic member that it
        // has removed comes back under its old id, with no error.
        if request.member_id.is_empty() || identity.instance_id.is_none() {
            self.add_member(now, id, identity.instance_id)?;
        } else {
            self.member(identity)?;
        }
        let member = self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let settings = JoinSettings::of(request);
        let sync_deadline = Some(now + settings.rebalance_timeout);
        member.classic = Some(ClassicMember { sync_deadline, ..ClassicMember::new(settings) });
        member.instance_id = request.group_instance_id.clone().or(member.instance_id.take());
        member.client_id = join.client_id.to_owned();
        member.last_heartbeat = now;
        let has_resubscribed = member.subscribe(&subscription.topics);
        self.update_targets(has_resubscribed, find_topic);
        self.reconcile(now, id, Some(&by_id(&subscription.owned_partitions, find_topic)));
        Ok(JoinGroupResponse {
            generation_id: self.members[id].epoch,
            protocol_type: Some(CONSUMER_PROTOCOL_TYPE.to_owned()),
            protocol_name: Some(preferred.name.clone()),
            ..response
        })
    }

    pub(crate) fn classic_sync(
        &mut self,
        now: Instant,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let identity = MemberIdentity::new(&request.member_id, &request.group_instance_id);
        let target_epoch = self.target_epoch;
        let member = self.member(identity)?;
        let is_behind = member.epoch < target_epoch && member.revoking.is_empty();
        let classic = classic_of(member, request.generation_id)?;
        let preferred = classic.settings.protocols.first().map(|offered| &offered.name);
        if request.protocol_type.as_ref().is_some_and(|stated| stated != CONSUMER_PROTOCOL_TYPE)
            || request.protocol_name.as_ref().is_some_and(|stated| Some(stated) != preferred)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if is_behind {
            return Err(classic.ask_to_join(now));
        }
        classic.sync_deadline = None;
        member.last_heartbeat = now;
        Ok(SyncGroupResponse {
            protocol_type: request.protocol_type.clone(),
            protocol_name: request.protocol_name.clone(),
            assignment: self.encode_assignment(&self.members[identity.member_id].assigned),
            ..Default::default()
        })
    }

    pub(crate) fn classic_heartbeat(
        &mut self,
        now: Instant,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        let must_join = self.members.get(identity.member_id).is_some_and(|member| self.needs_rejoin(member));
        let member = self.member(identity)?;
        let classic = classic_of(member, generation)?;
        let outcome = if must_join { Err(classic.ask_to_join(now)) } else { Ok(()) };
        member.last_heartbeat = now;
        outcome
    }

    /// LeaveGroup removes a member of either kind. An operator names a static one by its instance id alone.
    pub(crate) fn classic_leave(&mut self, identity: MemberIdentity<'_>) -> Result<(), ErrorCode> {
        let static_member =
            self.static_member(identity.instance_id).filter(|_| identity.member_id.is_empty());
        let id = static_member.map_or(identity.member_id, |(id, _)| id).to_owned();
        self.member(MemberIdentity { member_id: &id, ..identity })?;
        self.remove_members(|member_id, _| member_id == id);
        Ok(())
    }

    pub(super) fn encode_assignment(&self, partitions: &Partitions) -> Bytes {
        let topics = self.named(partitions).topic_partitions.into_iter();
        let topics = topics.map(|it| MemberTopic { topic: it.topic_name, partitions: it.partitions });
        let assignment = MemberAssignment { assigned_partitions: topics.collect(), user_data: None };
        // Encoding fails only for a name that is longer than any topic's.
        encode_member_data(&assignment).unwrap_or_default()
    }

    /// The member's first protocol. `None` unless it shares one with the other classic members, as a
    /// downgrade requires.
    fn preferred_protocol<'a>(&self, request: &'a JoinGroupRequest) -> Option<&'a JoinGroupProtocol> {
        let others = || self.members.values().filter_map(|member| member.classic.as_ref());
        let shares_one =
            request.protocols.iter().any(|offered| others().all(|it| it.supports(&offered.name)));
        request.protocols.first().filter(|_| shares_one && request.protocol_type == CONSUMER_PROTOCOL_TYPE)
    }

    /// A member that waits for partitions is asked to rejoin only when their owners have released all of
    /// them.
    fn needs_rejoin(&self, member: &Member) -> bool {
        let is_held = |partition| self.members.values().any(|other| other.holds(partition));
        let awaited = Vec::from_iter(member.target.difference(&member.assigned));
        member.epoch < self.target_epoch
            || !member.revoking.is_empty()
            || !awaited.is_empty() && !awaited.into_iter().any(is_held)
    }
}

fn classic_of(member: &mut Member, generation: i32) -> Result<&mut ClassicMember, ErrorCode> {
    let classic = member.classic.as_mut().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
    if member.epoch == generation { Ok(classic) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
}

/// Leaves out the topics that do not exist.
pub(super) fn by_id(topics: &[MemberTopic], find_topic: FindTopic<'_>) -> Partitions {
    let known = topics.iter().filter_map(|it| Some((find_topic(&it.topic)?.id, &it.partitions)));
    known.flat_map(|(id, partitions)| partitions.iter().map(move |index| (id, *index))).collect()
}
