//! Heartbeats under the classic protocol.

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::offsets::{Identity, Offsets};
use super::session_expired;
use crate::client::Coordinator;
use crate::consumer::shared::Shared;
use crate::sync::Mutex;
use crate::wire::messages::HeartbeatRequest;
use crate::{Error, ErrorCode, ErrorKind, Result};

/// The heartbeats of one generation.
pub(super) struct Pulse<'a> {
    shared: &'a Shared,
    offsets: &'a Offsets,
    request: HeartbeatRequest,
    /// When the latest request that the coordinator has answered was sent.
    last_heard: &'a Mutex<Instant>,
}

impl<'a> Pulse<'a> {
    pub(super) fn new(
        shared: &'a Shared,
        offsets: &'a Offsets,
        identity: &Identity,
        last_heard: &'a Mutex<Instant>,
    ) -> Self {
        let request = HeartbeatRequest {
            group_id: offsets.group.clone(),
            generation_id: identity.generation,
            member_id: identity.member_id.clone(),
            group_instance_id: shared.settings.instance_id.clone(),
        };
        Self { shared, offsets, request, last_heard }
    }

    /// Beats until this generation has no place for us. A KIP-848 group that turns classic takes its epoch
    /// as its generation, so if it `may_be_downgraded`, another generation only means that we must join.
    pub(super) async fn keep_alive(
        &self,
        coordinator: &Coordinator,
        rebalancing: &Notify,
        may_be_downgraded: bool,
    ) -> Error {
        loop {
            let due = *self.last_heard.lock() + self.shared.settings.heartbeat_interval();
            let _ = timeout_at(due, self.offsets.heartbeat_now.notified()).await;
            match self.beat(coordinator).await {
                Ok(ErrorCode::NONE) => {}
                Ok(ErrorCode::REBALANCE_IN_PROGRESS) => rebalancing.notify_one(),
                Ok(ErrorCode::ILLEGAL_GENERATION) if may_be_downgraded => rebalancing.notify_one(),
                Ok(code) => return Error::broker(code, None),
                Err(error) => return error,
            }
        }
    }

    /// A join can rightly wait for minutes, while we go on reading. Beats on another connection show
    /// when it waits in vain, and then this ends.
    pub(super) async fn watch_join(&self, joining: &Coordinator) -> Error {
        if self.request.generation_id < 0 {
            return std::future::pending().await;
        }
        let beside = &self.offsets.coordinator;
        loop {
            sleep(self.shared.settings.heartbeat_interval()).await;
            match self.beat(beside).await {
                Ok(code @ ErrorCode::UNKNOWN_MEMBER_ID) => return Error::broker(code, None),
                Ok(_) if beside.last_found() != joining.last_found() => {
                    return Error::new(ErrorKind::Network, "the coordinator has moved");
                }
                Ok(_) => {}
                Err(error) => return error,
            }
        }
    }

    /// Retries for what is left of the session.
    pub(super) async fn beat(&self, coordinator: &Coordinator) -> Result<ErrorCode> {
        let session = self.shared.settings.session_timeout();
        // Half a session for each attempt leaves time to find a coordinator that has moved.
        let attempt = || async {
            let sent = Instant::now();
            let response =
                coordinator.send_with_full_timeout(&self.request, session / 2, |response| response.error_code).await?;
            *self.last_heard.lock() = sent;
            Ok(response.error_code)
        };
        let left = (*self.last_heard.lock() + session).saturating_duration_since(Instant::now());
        let code = self.shared.cluster.retry(left, attempt).await;
        code.map_err(|error| if error.is_unanswered() { session_expired(session, error) } else { error })
    }
}
