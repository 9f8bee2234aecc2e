//! Membership of a share group, and the metadata of its topics.
//!
//! Heartbeat responses bring the assignment, which applies at once. Other members may have the same partitions, so
//! there is nothing to revoke or to confirm.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::settings::Settings;
use super::shared::Shared;
use crate::client::{Backoff, Cluster, Coordinator, TopicFilter};
use crate::collections::SortedSet;
use crate::consumer::group::{
    FAST_INTERVAL, LEAVE_TIMEOUT, MAX_FAST_HEARTBEATS, MIN_INTERVAL, check_assignment_size,
};
use crate::wire::messages::{
    JOIN_EPOCH, LEAVE_EPOCH, PartitionsOfTopic, ShareFetchRequest, ShareHeartbeatRequest,
    ShareHeartbeatResponse, acquire_mode,
};
use crate::{Error, ErrorCode, ErrorKind, Event, Result};

/// The broker does not tell its session timeout. This is a third of Kafka's default.
const MAX_INTERVAL: Duration = Duration::from_secs(15);

pub(super) fn unsupported() -> Error {
    Error::unsupported("share groups need Kafka 4.2 or later, with the feature share.version switched on")
        .with_remedy("upgrade the cluster, or use a consumer group")
        .fatal()
}

/// Checks that the cluster has share groups and the topics. Kafka 4.1 has a preview, which can neither renew locks
/// nor limit what is acquired.
pub(super) async fn check_cluster(cluster: &Arc<Cluster>, settings: &Settings) -> Result<()> {
    let request = ShareFetchRequest { share_acquire_mode: acquire_mode::RECORD_LIMIT, ..Default::default() };
    let coordinator = Coordinator::with_shared_connection(cluster.clone(), &settings.group);
    if !cluster.retry(cluster.request_timeout, || coordinator.supports(&request)).await? {
        return Err(unsupported());
    }
    if !settings.allow_missing_topics {
        let names = Vec::from_iter(settings.topics.iter().cloned());
        cluster.require_topics(&names, cluster.request_timeout).await?;
    }
    Ok(())
}

/// Stays in the group until the consumer stops. It then leaves without waiting for slow handlers, so that the records
/// which it releases have a member to go to.
pub(super) async fn run(shared: &Shared, cluster: &Arc<Cluster>, is_checked: bool) {
    let coordinator = Coordinator::for_consumer(cluster.clone(), &shared.settings.group);
    let mut member = Member { shared, cluster, coordinator, epoch: JOIN_EPOCH, may_be_known: false };
    tokio::select! {
        biased;
        () = shared.stopping() => {}
        Err(error) = member.stay_in_group(is_checked) => {
            shared.report(error.context(format_args!("cannot be a member of share group {:?}", shared.settings.group)).fatal());
        }
    }
    member.forget_membership();
    // Kafka keeps the locks of a member that has left, but franz-go's kfake ends them. So acknowledgements go first.
    let all_acknowledged = shared.wait_for(|state| state.acquisitions.is_empty().then_some(()));
    let _ = timeout(shared.settings.max_leave_delay(), all_acknowledged).await;
    member.leave().await;
}

struct Member<'a> {
    shared: &'a Shared,
    cluster: &'a Arc<Cluster>,
    coordinator: Coordinator,
    epoch: i32,
    /// Whether a heartbeat may have reached the coordinator since we last left.
    may_be_known: bool,
}

impl Member<'_> {
    /// Returns only with an error that waiting cannot cure.
    async fn stay_in_group(&mut self, mut is_checked: bool) -> Result<()> {
        let (shared, cluster) = (self.shared, self.cluster);
        let is_stalled = || shared.state.lock().is_stalled(Instant::now(), &shared.settings);
        let (mut backoff, mut fast_heartbeats) = (Backoff::default(), 0);
        let mut report_outage_at = Some(Instant::now() + cluster.request_timeout);
        loop {
            if is_stalled() {
                self.leave().await;
                tracing::warn!(limit = ?shared.settings.max_poll_interval, "left the share group, as no message was asked for");
                while is_stalled() {
                    sleep(FAST_INTERVAL).await;
                }
            }
            let sent = Instant::now();
            let attempt = async {
                if !is_checked {
                    // The grace for a topic that was just created must not be used up by an outage.
                    cluster.refresh(&[]).await?;
                    check_cluster(cluster, &shared.settings).await?;
                    is_checked = true;
                }
                self.heartbeat().await
            };
            let error = match attempt.await {
                Ok(mut interval) => {
                    backoff.cool_down(sent);
                    report_outage_at = Some(sent + interval + cluster.request_timeout);
                    // The coordinator assigns a topic only once it has set up the topic's share state.
                    if !shared.state.lock().assignment.partitions.is_empty() {
                        fast_heartbeats = 0;
                    } else if fast_heartbeats < MAX_FAST_HEARTBEATS {
                        fast_heartbeats += 1;
                        interval = interval.min(FAST_INTERVAL);
                    }
                    sleep_until(sent + interval).await;
                    continue;
                }
                Err(error) => error,
            };
            match error.code() {
                Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => {
                    self.forget_membership()
                }
                Some(ErrorCode::GROUP_ID_NOT_FOUND) if self.epoch != JOIN_EPOCH => self.forget_membership(),
                // We go on fetching meanwhile, because the locks keep members apart.
                _ if error.is_retriable() => {
                    if report_outage_at.take_if(|at| Instant::now() >= *at).is_some() {
                        cluster.emit(Event::GroupUnreachable { group: shared.settings.group.clone(), error });
                    }
                }
                _ => return Err(error),
            }
            backoff.pause(cluster).await;
        }
    }

    /// Every heartbeat has all its fields, so one that is lost needs no special care. Returns the interval.
    async fn heartbeat(&mut self) -> Result<Duration> {
        let settings = &self.shared.settings;
        let request = ShareHeartbeatRequest {
            rack_id: settings.rack.clone(),
            subscribed_topic_names: Some(settings.topics.iter().map(|name| name.to_string()).collect()),
            ..self.request(self.epoch)
        };
        self.shared.state.lock().contact.heartbeat.on_sent();
        self.coordinator.connection().await?;
        self.may_be_known = true;
        let response = self.send(&request, self.cluster.request_timeout).await?;
        self.epoch = response.member_epoch;
        if let Some(assignment) = response.assignment.0 {
            check_assignment_size(
                assignment.topic_partitions.iter().map(|topic| topic.partitions.len()).sum(),
            )?;
            self.assign(&assignment.topic_partitions);
        }
        let mut state = self.shared.state.lock();
        state.contact.heartbeat.on_success();
        if !std::mem::replace(&mut state.is_member, true) {
            self.shared.wake_watchers.notify_waiters();
        }
        Ok(Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64)
            .clamp(MIN_INTERVAL, MAX_INTERVAL))
    }

    fn request(&self, member_epoch: i32) -> ShareHeartbeatRequest {
        let (group_id, member_id) = (self.shared.settings.group.clone(), self.shared.member_id.clone());
        ShareHeartbeatRequest { group_id, member_id, member_epoch, ..Default::default() }
    }

    async fn send(&self, request: &ShareHeartbeatRequest, limit: Duration) -> Result<ShareHeartbeatResponse> {
        let response = self.coordinator.send(request, limit, |response| response.error_code).await?;
        let Err(error) = Error::check_with_message(response.error_code, &response.error_message) else {
            return Ok(response);
        };
        Err(match response.error_code {
            // A broker lists the request in ApiVersions even while share groups are switched off.
            code @ ErrorCode::UNSUPPORTED_VERSION => unsupported().with_code(code),
            ErrorCode::GROUP_ID_NOT_FOUND if request.member_epoch == JOIN_EPOCH => {
                Error::invalid("a group of another type has this id")
                    .with_code(response.error_code)
                    .with_remedy("choose another id, or delete that group")
            }
            _ => error,
        })
    }

    fn assign(&self, topics: &[PartitionsOfTopic]) {
        let ids =
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|number| (topic.topic_id, *number)));
        self.shared.state.lock().assignment.replace(ids.collect());
        on_assignment_changed(self.shared);
    }

    fn forget_membership(&mut self) {
        self.epoch = JOIN_EPOCH;
        self.shared.state.lock().is_member = false;
        self.assign(&[]);
    }

    async fn leave(&mut self) {
        self.forget_membership();
        if self.may_be_known {
            let request = self.request(LEAVE_EPOCH);
            if let Err(error) = self.cluster.retry(LEAVE_TIMEOUT, || self.send(&request, LEAVE_TIMEOUT)).await
            {
                tracing::debug!(%error, "cannot leave the share group");
            }
            self.may_be_known = false;
        }
    }
}

fn on_assignment_changed(shared: &Shared) {
    let (names, lacks_a_leader) = {
        let assignment = &shared.state.lock().assignment;
        (assignment.names(), assignment.lacks_a_leader())
    };
    if lacks_a_leader {
        shared.refresher.request();
    }
    shared.signals.meters.consumer.on_assignment(&shared.settings.group, names.into_iter().collect());
    shared.signals.wake_fetcher.notify_one();
}

/// Runs until it is dropped.
pub(super) async fn follow_metadata(shared: &Shared, cluster: &Cluster) {
    let filter = || TopicFilter { names: shared.settings.topics.clone(), pattern: None };
    let mut missing = SortedSet::default();
    shared.refresher.request();
    loop {
        let mut topics = Vec::new();
        for (name, result) in shared.refresher.next(cluster, filter).await {
            match result {
                Ok(topic) => {
                    missing.remove(&name);
                    topics.push(topic);
                }
                Err(error) if error.kind() == ErrorKind::UnknownTopic => {
                    if missing.insert(name.clone()) {
                        cluster.emit(Event::TopicMissing { topic: name.to_string() });
                    }
                }
                Err(error) if !error.is_retriable() => shared.report(error),
                Err(_) => {}
            }
        }
        shared.state.lock().assignment.add_topics(topics);
        on_assignment_changed(shared);
    }
}
