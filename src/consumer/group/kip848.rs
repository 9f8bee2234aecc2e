//! Membership under KIP-848: heartbeats bring a target, and we move towards it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::offsets::Identity;
use super::ownership::{Exit, Ownership, Partitions, check_assigned};
use super::{Ending, LEAVE_TIMEOUT, session_expired};
use crate::client::{Backoff, Coordinator, NEW_TOPIC_GRACE};
use crate::consumer::shared::Shared;
use crate::consumer::state::State;
use crate::sync::Mutex;
use crate::wire::messages::{
    ConsumerHeartbeatRequest, ConsumerHeartbeatResponse, JOIN_EPOCH, LEAVE_EPOCH, PartitionsOfTopic,
    STATIC_LEAVE_EPOCH,
};
use crate::wire::{self, Uuid};
use crate::{Error, ErrorCode, ErrorKind, Result, TopicPartition};

/// Whatever a broker asks for.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// A member with nothing to read has most likely just joined, and others are letting go for it.
const EAGER_INTERVAL: Duration = Duration::from_millis(250);
const EAGER_HEARTBEATS: u32 = 40;

/// A partition as the coordinator names it.
type Id = (Uuid, u32);

pub(super) async fn run(ownership: &Ownership<'_>, coordinator: &Coordinator) -> Ending {
    let shared = &**ownership.shared;
    let member_id = format!("{:016x}{:016x}", shared.cluster.random(), shared.cluster.random());
    let (view, denial) = Default::default();
    let member = Member { shared, ownership, coordinator, member_id, view, denial };
    let (mut backoff, mut joining_since) = (Backoff::default(), Instant::now());
    let ending = loop {
        *member.view.lock() = View::default();
        let error = tokio::select! {
            biased;
            error = member.keep_alive() => error,
            ending = member.reconcile() => break ending,
        };
        let is_setback = match error.code() {
            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => true,
            // The group can be deleted once it has dropped us. To a join, this code means a classic group.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) => member.view.lock().epoch != JOIN_EPOCH,
            _ => error.is_unanswered(),
        };
        // If our last process crashed, its instance id is ours once its session has run out.
        let may_inherit = error.code() == Some(ErrorCode::UNRELEASED_INSTANCE_ID)
            && joining_since.elapsed() < shared.settings.session_timeout() * 3 / 2;
        if may_inherit && backoff.is_clear() {
            tracing::warn!(%error, "waiting in case the holder of the instance id has crashed");
        }
        if !is_setback && !may_inherit {
            return Ending::Refused(error);
        }
        let had_partitions = !ownership.held().is_empty();
        ownership.lose_all(&error).await;
        if shared.with(|state| state.closing) {
            break Ending::closed_after(error, had_partitions);
        }
        if is_setback {
            joining_since = Instant::now();
        } else {
            // The holder may be ourselves, from before a setback or a lost answer. Any other ignores this.
            member.leave(STATIC_LEAVE_EPOCH).await;
        }
        // We keep our id, or the old member would hold its partitions until it timed out.
        backoff.cool_down(Instant::now());
        backoff.pause(&shared.cluster).await;
    };
    let stays_static =
        shared.settings.instance_id.is_some() && matches!(ending, Ending::Left(Exit::Closed, _));
    member.leave(if stays_static { STATIC_LEAVE_EPOCH } else { LEAVE_EPOCH }).await;
    ending
}

pub(super) fn unsupported() -> Error {
    let text = "GroupProtocol::Consumer (KIP-848) needs Kafka 4.0 or later, with that protocol switched on; \
                upgrade, or use GroupProtocol::Classic";
    Error::new(ErrorKind::Unsupported, text)
}

struct Member<'a> {
    shared: &'a Shared,
    ownership: &'a Ownership<'a>,
    coordinator: &'a Coordinator,
    member_id: String,
    /// Take it after the state's and the topics' locks.
    view: Mutex<View>,
    /// Since when the coordinator has denied us a subscribed topic, and whether the user has been told.
    denial: Mutex<Option<(Instant, bool)>>,
}

struct View {
    epoch: i32,
    target: BTreeSet<Id>,
    owned: BTreeMap<Id, TopicPartition>,
}

impl Default for View {
    fn default() -> Self {
        Self { epoch: JOIN_EPOCH, target: BTreeSet::new(), owned: BTreeMap::new() }
    }
}

impl Member<'_> {
    /// Heartbeats until the group has no place for us.
    async fn keep_alive(&self) -> Error {
        let (shared, offsets) = (self.shared, self.ownership.offsets);
        // The broker does not tell its session timeout, so this is Kafka's default.
        let session = shared.settings.session_timeout();
        let (mut last_heard, mut eager_heartbeats) = (Instant::now(), EAGER_HEARTBEATS);
        loop {
            let attempt = || async {
                let (sent, request) = (Instant::now(), self.request());
                Ok((sent, self.heartbeat(&request, session / 3).await?, request))
            };
            let left = (last_heard + session).saturating_duration_since(Instant::now());
            let (sent, response, request) = match shared.cluster.retry(left, attempt).await {
                Ok(answered) => answered,
                Err(error) if error.is_unanswered() => return session_expired(session, error),
                Err(error) => return error,
            };
            last_heard = sent;
            let mut interval = Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64)
                .clamp(SHORTEST_INTERVAL, session / 2);
            self.take_in(response);
            if self.view.lock().target.is_empty() && eager_heartbeats > 0 {
                eager_heartbeats -= 1;
                interval = interval.min(EAGER_INTERVAL);
            }
            // What we own, and what we subscribe to, is told at once.
            let has_news = shared.wait_until(|_| {
                let next = self.request();
                next.topic_partitions != request.topic_partitions
                    || next.subscribed_topic_names != request.subscribed_topic_names
            });
            let _ = timeout_at(sent + interval, async {
                tokio::select! {
                    biased;
                    () = has_news => {}
                    () = offsets.heartbeat_now.notified() => {}
                }
            })
            .await;
        }
    }

    /// Every heartbeat has all fields, so one that is lost needs no special care.
    fn request(&self) -> ConsumerHeartbeatRequest {
        let settings = &self.shared.settings;
        let subscribed = self.shared.topics.lock().subscribed();
        let view = self.view.lock();
        // Leaving a partition out releases it. One that we are about to take must be listed too, or
        // it could be given away while we do.
        let listed: BTreeSet<_> = view.owned.keys().chain(&view.target).collect();
        let mut topics: BTreeMap<Uuid, Vec<u32>> = BTreeMap::new();
        listed.into_iter().for_each(|(topic, number)| topics.entry(*topic).or_default().push(*number));
        ConsumerHeartbeatRequest {
            group_id: self.ownership.offsets.group.clone(),
            member_id: self.member_id.clone(),
            member_epoch: view.epoch,
            instance_id: settings.instance_id.clone(),
            rack_id: settings.rack.clone(),
            rebalance_timeout_ms: wire::millis(settings.max_poll_interval),
            subscribed_topic_names: Some(subscribed.iter().map(|name| name.to_string()).collect()),
            subscribed_topic_regex: None,
            server_assignor: settings.server_assignor.clone(),
            topic_partitions: Some(
                topics
                    .into_iter()
                    .map(|(topic_id, partitions)| PartitionsOfTopic { topic_id, partitions })
                    .collect(),
            ),
        }
    }

    /// The broker refuses a whole heartbeat that names a topic which we may not describe. The ACL may be
    /// on its way or may come back, so we stay in the group under the subscription that it already has.
    async fn heartbeat(
        &self,
        request: &ConsumerHeartbeatRequest,
        limit: Duration,
    ) -> Result<ConsumerHeartbeatResponse> {
        let error = match self.send(request, limit).await {
            Err(error) if error.code() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => error,
            outcome => return outcome.inspect(|_| *self.denial.lock() = None),
        };
        let is_news = {
            let mut denial = self.denial.lock();
            let (since, was_told) = denial.get_or_insert((Instant::now(), false));
            since.elapsed() >= NEW_TOPIC_GRACE && !std::mem::replace(was_told, true)
        };
        if is_news {
            let error = error.clone().context(format_args!("group {:?}", request.group_id));
            self.shared.with(|state| state.report(error));
        }
        if request.member_epoch == JOIN_EPOCH {
            return Err(error.retriable());
        }
        let unchanged = ConsumerHeartbeatRequest { subscribed_topic_names: None, ..request.clone() };
        self.send(&unchanged, limit)
            .await
            .map_err(|again| if again.code() == error.code() { again.retriable() } else { again })
    }

    async fn send(
        &self,
        request: &ConsumerHeartbeatRequest,
        limit: Duration,
    ) -> Result<ConsumerHeartbeatResponse> {
        let response = self.coordinator.send_with_full_timeout(request, limit, |response| response.error_code).await?;
        let assigned = response.assignment.0.iter().flat_map(|assignment| &assignment.topic_partitions);
        check_assigned(assigned.map(|topic| topic.partitions.len()).sum())?;
        match response.error_code {
            ErrorCode::NONE => Ok(response),
            // A broker can offer the request with the protocol switched off.
            code @ ErrorCode::UNSUPPORTED_VERSION => Err(unsupported().with_code(code)),
            code => Err(Error::broker(code, response.error_message.as_deref())),
        }
    }

    fn take_in(&self, response: ConsumerHeartbeatResponse) {
        let identity = Identity { member_id: self.member_id.clone(), generation: response.member_epoch };
        *self.ownership.offsets.identity.lock() = identity.clone();
        self.ownership.act_as(identity);
        self.ownership.set_member(true);
        let mut view = self.view.lock();
        view.epoch = response.member_epoch;
        let Some(assignment) = response.assignment.0 else { return };
        let topics = assignment.topic_partitions.iter();
        let target = topics
            .flat_map(|topic| topic.partitions.iter().map(|number| (topic.topic_id, *number)))
            .collect();
        if view.target != target {
            view.target = target;
            drop(view);
            self.shared.announce();
        }
    }

    /// Lets go of what the target lacks and takes on what it adds, until it is time to leave.
    async fn reconcile(&self) -> Ending {
        let (shared, ownership) = (self.shared, self.ownership);
        loop {
            let change = tokio::select! {
                biased;
                exit = ownership.exit_wanted() => return Ending::Left(exit, ownership.revoke_all(exit).await),
                change = shared.wait_for(|state| self.next_change(state)) => change,
            };
            match change {
                Change::Take(partitions) => ownership.assign(&partitions).await,
                Change::Release(ids, partitions) => {
                    self.look_for_deleted_topics(&ids).await;
                    ownership.revoke(&partitions).await;
                    ownership.forget_released(&Partitions::new());
                    shared.note_assignment();
                    self.view.lock().owned.retain(|id, _| !ids.contains(id));
                    shared.announce();
                }
            }
        }
    }

    fn next_change(&self, state: &mut State) -> Option<Change> {
        let topics = self.shared.topics.lock();
        let mut view = self.view.lock();
        let going = view.owned.iter().filter(|(id, _)| !view.target.contains(id));
        let (ids, partitions): (BTreeSet<_>, _) = going.map(|(id, name)| (*id, name.clone())).unzip();
        if !ids.is_empty() {
            return Some(Change::Release(ids, partitions));
        }
        let names: BTreeMap<_, _> = topics.known.values().map(|topic| (topic.id.uuid, &topic.name)).collect();
        let mut coming = BTreeMap::new();
        for id in view.target.iter().filter(|id| !view.owned.contains_key(id)) {
            match names.get(&id.0) {
                Some(name) => {
                    state.set_assigned_id(name, id.0);
                    coming.insert(*id, TopicPartition::of(name, id.1));
                }
                // It stays in the target until the metadata has caught up.
                None => self.shared.refresher.request(),
            }
        }
        let partitions: Partitions = coming.values().cloned().collect();
        view.owned.extend(coming);
        (!partitions.is_empty()).then_some(Change::Take(partitions))
    }

    /// A whole topic is often taken from us because it was deleted, and then there is nothing to commit.
    async fn look_for_deleted_topics(&self, going: &BTreeSet<Id>) {
        let staying: BTreeSet<_> = self.view.lock().target.iter().map(|(topic, _)| *topic).collect();
        if going.iter().any(|(topic, _)| !staying.contains(topic))
            && let Ok(survey) = self.coordinator.cluster().fetch_metadata(self.shared.wanted()).await
        {
            self.shared.learn(survey);
        }
    }

    async fn leave(&self, member_epoch: i32) {
        let request = ConsumerHeartbeatRequest {
            group_id: self.ownership.offsets.group.clone(),
            member_id: self.member_id.clone(),
            member_epoch,
            instance_id: self.shared.settings.instance_id.clone(),
            ..Default::default()
        };
        if let Err(error) =
            self.shared.cluster.retry(LEAVE_TIMEOUT, || self.send(&request, LEAVE_TIMEOUT)).await
        {
            tracing::debug!(%error, "cannot leave the group");
        }
    }
}

enum Change {
    Take(Partitions),
    Release(BTreeSet<Id>, Partitions),
}
