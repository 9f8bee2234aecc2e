//! Membership under KIP-848.
//!
//! Heartbeat responses bring a target assignment. Two futures run side by side: one sends heartbeats, and
//! the other reconciles what we own with the target. Each heartbeat lists what we own, and leaving a
//! partition out of that list tells the coordinator that it has been revoked.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::classic::upgrade;
use super::rebalance::{LeaveReason, Partitions, Rebalancer, check_assignment_size};
use super::{LEAVE_TIMEOUT, MembershipEnd, session_expired};
use crate::client::{Backoff, Coordinator, NEW_TOPIC_GRACE};
use crate::collections::{SortedMap, SortedSet};
use crate::consumer::commit::MemberIdentity;
use crate::consumer::shared::Shared;
use crate::consumer::state::State;
use crate::consumer::subscription::{apply_metadata, topics_to_watch};
use crate::error::Text;
use crate::sync::Mutex;
use crate::wire::messages::{
    ConsumerHeartbeatRequest, ConsumerHeartbeatResponse, JOIN_EPOCH, LEAVE_EPOCH, PartitionsOfTopic,
    STATIC_LEAVE_EPOCH,
};
use crate::wire::{self, Uuid};
use crate::{Error, ErrorCode, ErrorKind, Result, TopicPartition, setting};

/// No heartbeats are sent faster than this, whatever a broker asks for.
pub(crate) const MIN_INTERVAL: Duration = Duration::from_millis(10);
/// A member without partitions has most likely just joined, while others revoke partitions for it. So its
/// first heartbeats come quickly.
pub(crate) const FAST_INTERVAL: Duration = Duration::from_millis(250);
pub(crate) const MAX_FAST_HEARTBEATS: u32 = 40;

/// A partition as the coordinator names it.
type TopicIdPartition = (Uuid, u32);

pub(super) async fn run(rebalancer: &Rebalancer<'_>, coordinator: &Coordinator) -> MembershipEnd {
    let shared = rebalancer.shared;
    let member = Member {
        shared,
        rebalancer,
        coordinator,
        member_id: format!("{:016x}{:016x}", shared.cluster.random(), shared.cluster.random()),
        status: Mutex::default(),
        denied: Mutex::default(),
    };
    let mut backoff = Backoff::default();
    let mut joining_since = Instant::now();
    let end = loop {
        *member.status.lock() = MemberStatus::default();
        let error = tokio::select! {
            biased;
            error = member.send_heartbeats() => error,
            end = member.reconcile() => break end,
        };
        let should_rejoin = match error.code() {
            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => true,
            // The group can be deleted once it has removed us. On a join, this code means a classic group.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) => member.status.lock().epoch != JOIN_EPOCH,
            _ => error.is_unanswered(),
        };
        // If our previous process crashed, its instance id becomes free when its session ends.
        let awaits_instance_id = error.code() == Some(ErrorCode::UNRELEASED_INSTANCE_ID)
            && joining_since.elapsed() < shared.settings.session_timeout() * 3 / 2;
        if awaits_instance_id && backoff.is_clear() {
            tracing::warn!(%error, "waiting in case the holder of the instance id has crashed");
        }
        if !should_rejoin && !awaits_instance_id {
            return MembershipEnd::Refused(error);
        }
        let had_partitions = !rebalancer.owned().is_empty();
        rebalancer.lose_all(&error).await;
        if shared.with(|state| state.is_closing()) {
            break MembershipEnd::removed_while_closing(error, had_partitions);
        }
        if should_rejoin {
            joining_since = Instant::now();
        } else {
            // We may hold the instance id ourselves, if a response was lost. For any other holder this does nothing.
            member.leave(STATIC_LEAVE_EPOCH).await;
        }
        // We keep our member id. With a new one, the old member would hold its partitions until it timed out.
        backoff.cool_down(Instant::now());
        backoff.pause(&shared.cluster).await;
    };
    let will_return = shared.settings.member.instance_id.is_some()
        && matches!(end, MembershipEnd::Left(LeaveReason::Closed, _));
    member.leave(if will_return { STATIC_LEAVE_EPOCH } else { LEAVE_EPOCH }).await;
    end
}

pub(super) fn unsupported() -> Error {
    let reason = Text::with_names(|naming| {
        let name = naming.of(setting::CONSUMER_PROTOCOL);
        format!("{name} (KIP-848) needs Kafka 4.0 or later, with that protocol switched on")
    });
    let remedy =
        Text::with_names(|naming| format!("upgrade, or use {}", naming.of(setting::CLASSIC_PROTOCOL)));
    Error::new(ErrorKind::Unsupported, reason).with_remedy(remedy)
}

struct Member<'a> {
    shared: &'a Shared,
    rebalancer: &'a Rebalancer<'a>,
    coordinator: &'a Coordinator,
    member_id: String,
    /// Code that also needs the state's or the topics' lock takes those first.
    status: Mutex<MemberStatus>,
    /// Since when heartbeats have got TOPIC_AUTHORIZATION_FAILED, and whether that has been reported.
    denied: Mutex<Option<(Instant, bool)>>,
}

struct MemberStatus {
    epoch: i32,
    target: SortedSet<TopicIdPartition>,
    owned: SortedMap<TopicIdPartition, TopicPartition>,
}

impl Default for MemberStatus {
    fn default() -> Self {
        Self { epoch: JOIN_EPOCH, target: SortedSet::default(), owned: SortedMap::new() }
    }
}

enum Change {
    Assign(Partitions),
    Revoke(SortedSet<TopicIdPartition>, Partitions),
}

impl Member<'_> {
    /// Returns when we are no longer a member.
    async fn send_heartbeats(&self) -> Error {
        let shared = self.shared;
        // The broker does not tell its session timeout, so this is Kafka's default.
        let session = shared.settings.session_timeout();
        let mut last_answered = Instant::now();
        let mut fast_heartbeats = 0;
        let join_by = Instant::now() + shared.settings.max_poll_interval;
        loop {
            let attempt = || async {
                if Instant::now() < join_by && self.must_wait_to_join(session / 3).await? {
                    return Ok(None);
                }
                let (sent, request) = (Instant::now(), self.request());
                Ok(Some((sent, self.heartbeat(&request, session / 3).await?, request)))
            };
            shared.contact.lock().heartbeat.on_sent();
            let time_left = (last_answered + session).saturating_duration_since(Instant::now());
            let (sent, response, request) = match shared.cluster.retry(time_left, attempt).await {
                Ok(Some(answered)) => answered,
                Ok(None) => {
                    tracing::debug!("waiting for the classic group's rebalance to end before upgrading it");
                    last_answered = Instant::now();
                    sleep(FAST_INTERVAL).await;
                    continue;
                }
                Err(error) if error.is_unanswered() => return session_expired(session, error),
                Err(error) => return error,
            };
            last_answered = sent;
            shared.contact.lock().heartbeat.on_success();
            let mut interval = Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64)
                .clamp(MIN_INTERVAL, session / 2);
            self.on_response(response);
            if self.status.lock().target.is_empty() && fast_heartbeats < MAX_FAST_HEARTBEATS {
                fast_heartbeats += 1;
                interval = interval.min(FAST_INTERVAL);
            }
            let _ = timeout_at(sent + interval, self.early_heartbeat_needed(&request)).await;
        }
    }

    /// A join upgrades a classic group, which is not safe during a rebalance. Each attempt to join asks again, so
    /// that the answer is only one round trip old.
    async fn must_wait_to_join(&self, limit: Duration) -> Result<bool> {
        if self.status.lock().epoch != JOIN_EPOCH {
            return Ok(false);
        }
        let instance_id = self.shared.settings.member.instance_id.as_deref();
        upgrade::is_rebalancing(self.coordinator, &self.rebalancer.offsets.group, instance_id, limit).await
    }

    /// A change in what we own or subscribe to is sent at once.
    async fn early_heartbeat_needed(&self, last: &ConsumerHeartbeatRequest) {
        let has_changed = self.shared.wait_until(|_| {
            let next = self.request();
            next.topic_partitions != last.topic_partitions
                || next.subscribed_topic_names != last.subscribed_topic_names
        });
        tokio::select! {
            biased;
            () = has_changed => {}
            () = self.rebalancer.offsets.heartbeat_now.notified() => {}
        }
    }

    /// Every heartbeat has all its fields, so one that is lost needs no special care.
    fn request(&self) -> ConsumerHeartbeatRequest {
        let settings = &self.shared.settings;
        let subscribed = self.shared.topics.lock().subscribed();
        let status = self.status.lock();
        // A partition that we are about to take is listed too, or it could be given away while we take it.
        let owned_or_target = SortedSet::from_iter(status.owned.keys().chain(status.target.iter()).copied());
        let mut listed: Vec<PartitionsOfTopic> = Vec::new();
        for &(topic_id, number) in owned_or_target.iter() {
            match listed.last_mut() {
                Some(topic) if topic.topic_id == topic_id => topic.partitions.push(number),
                _ => listed.push(PartitionsOfTopic { topic_id, partitions: vec![number] }),
            }
        }
        ConsumerHeartbeatRequest {
            group_id: self.rebalancer.offsets.group.clone(),
            member_id: self.member_id.clone(),
            member_epoch: status.epoch,
            instance_id: settings.member.instance_id.clone(),
            rack_id: settings.rack.clone(),
            rebalance_timeout_ms: wire::millis(settings.max_poll_interval),
            subscribed_topic_names: Some(subscribed.iter().map(|name| name.to_string()).collect()),
            subscribed_topic_regex: None,
            server_assignor: settings.server_assignor(),
            topic_partitions: Some(listed),
        }
    }

    /// The broker refuses a whole heartbeat that names a topic which we may not describe. The ACL may be
    /// on its way, so we stay in the group under the subscription that the coordinator already has.
    async fn heartbeat(
        &self,
        request: &ConsumerHeartbeatRequest,
        limit: Duration,
    ) -> Result<ConsumerHeartbeatResponse> {
        let error = match self.send(request, limit).await {
            Err(error) if error.code() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => error,
            outcome => return outcome.inspect(|_| *self.denied.lock() = None),
        };
        let must_report = {
            let mut denied = self.denied.lock();
            let (since, was_reported) = denied.get_or_insert((Instant::now(), false));
            since.elapsed() >= NEW_TOPIC_GRACE && !std::mem::replace(was_reported, true)
        };
        if must_report {
            let error = error.clone().context(format_args!("group {:?}", request.group_id));
            self.shared.with(|state| state.report(error));
        }
        if request.member_epoch == JOIN_EPOCH {
            return Err(error.retriable());
        }
        let without_topics = ConsumerHeartbeatRequest { subscribed_topic_names: None, ..request.clone() };
        let outcome = self.send(&without_topics, limit).await;
        outcome.map_err(|again| if again.code() == error.code() { again.retriable() } else { again })
    }

    async fn send(
        &self,
        request: &ConsumerHeartbeatRequest,
        limit: Duration,
    ) -> Result<ConsumerHeartbeatResponse> {
        let response =
            self.coordinator.send_with_full_timeout(request, limit, |response| response.error_code).await?;
        let assigned = response.assignment.0.iter().flat_map(|assignment| &assignment.topic_partitions);
        check_assignment_size(assigned.map(|topic| topic.partitions.len()).sum())?;
        match response.error_code {
            ErrorCode::NONE => Ok(response),
            // A broker can list the request in ApiVersions while the protocol is switched off.
            code @ ErrorCode::UNSUPPORTED_VERSION => Err(unsupported().with_code(code)),
            code => Err(Error::broker(code, response.error_message.as_deref())),
        }
    }

    fn on_response(&self, response: ConsumerHeartbeatResponse) {
        let identity =
            MemberIdentity { member_id: self.member_id.clone(), generation: response.member_epoch };
        *self.rebalancer.offsets.identity.lock() = identity.clone();
        self.rebalancer.set_identity(identity, false);
        self.rebalancer.set_member(true);

        let mut status = self.status.lock();
        status.epoch = response.member_epoch;
        let Some(assignment) = response.assignment.0 else { return };
        let mut target = Vec::new();
        for topic in &assignment.topic_partitions {
            for number in &topic.partitions {
                target.push((topic.topic_id, *number));
            }
        }
        let target = SortedSet::from_iter(target);
        if status.target != target {
            status.target = target;
            drop(status);
            self.shared.wake_watchers();
        }
    }

    /// Revokes what the target lacks and assigns what it adds, until it is time to leave.
    async fn reconcile(&self) -> MembershipEnd {
        let rebalancer = self.rebalancer;
        loop {
            let change = tokio::select! {
                biased;
                reason = rebalancer.wait_for_leave_reason() => {
                    return MembershipEnd::Left(reason, rebalancer.revoke_all(reason).await);
                }
                change = self.shared.wait_for(|state| self.next_change(state)) => change,
            };
            match change {
                Change::Assign(partitions) => rebalancer.assign(&partitions).await,
                Change::Revoke(ids, partitions) => {
                    self.check_for_deleted_topics(&ids).await;
                    rebalancer.revoke(&partitions).await;
                    rebalancer.remove_released();
                    rebalancer.trace_assignment();
                    self.status.lock().owned.retain(|id, _| !ids.contains(id));
                    self.shared.wake_watchers();
                }
            }
        }
    }

    fn next_change(&self, state: &mut State) -> Option<Change> {
        let topics = self.shared.topics.lock();
        let mut status = self.status.lock();
        let mut ids = SortedSet::default();
        let mut partitions = Partitions::new();
        for (id, partition) in &status.owned {
            if !status.target.contains(id) {
                ids.insert(*id);
                partitions.insert(partition.clone());
            }
        }
        if !ids.is_empty() {
            return Some(Change::Revoke(ids, partitions));
        }

        let names: SortedMap<_, _> = topics.all().map(|topic| (topic.id.uuid, &topic.name)).collect();
        let mut added = Vec::new();
        for &(topic_id, number) in status.target.iter().filter(|id| !status.owned.contains_key(*id)) {
            match names.get(&topic_id) {
                Some(name) => {
                    state.set_assigned_topic_id(name, topic_id);
                    let partition = TopicPartition::of(name, number);
                    partitions.insert(partition.clone());
                    added.push(((topic_id, number), partition));
                }
                // The partition stays in the target until the metadata has its topic id.
                None => self.shared.refresher.request(),
            }
        }
        status.owned.extend(added);
        (!partitions.is_empty()).then_some(Change::Assign(partitions))
    }

    /// When a whole topic is revoked, it has often been deleted, and then there is nothing to commit.
    async fn check_for_deleted_topics(&self, revoked: &SortedSet<TopicIdPartition>) {
        let staying: SortedSet<_> = self.status.lock().target.iter().map(|(topic_id, _)| *topic_id).collect();
        if revoked.iter().any(|(topic_id, _)| !staying.contains(topic_id))
            && let Ok(results) = self.coordinator.cluster().fetch_metadata(topics_to_watch(self.shared)).await
        {
            apply_metadata(self.shared, results);
        }
    }

    async fn leave(&self, member_epoch: i32) {
        let request = ConsumerHeartbeatRequest {
            group_id: self.rebalancer.offsets.group.clone(),
            member_id: self.member_id.clone(),
            member_epoch,
            instance_id: self.shared.settings.member.instance_id.clone(),
            ..Default::default()
        };
        if let Err(error) =
            self.shared.cluster.retry(LEAVE_TIMEOUT, || self.send(&request, LEAVE_TIMEOUT)).await
        {
            tracing::debug!(%error, "cannot leave the group");
        }
    }
}
