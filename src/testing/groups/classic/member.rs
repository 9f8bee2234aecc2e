//! What a coordinator knows of one member.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Join, Reply, RequestId};
use crate::ErrorCode;
use crate::wire::messages::{JoinGroupProtocol, JoinGroupRequest};

/// The timeouts and protocols in a member's JoinGroup request.
#[derive(Clone)]
pub(crate) struct JoinSettings {
    pub(crate) session_timeout: Duration,
    pub(crate) rebalance_timeout: Duration,
    /// In order of preference.
    pub(crate) protocols: Vec<JoinGroupProtocol>,
}

impl JoinSettings {
    pub(crate) fn of(request: &JoinGroupRequest) -> Self {
        let duration = |millis| u64::try_from(millis).map(Duration::from_millis);
        let session_timeout = duration(request.session_timeout_ms).unwrap_or_default();
        // Version 0 has one timeout for both.
        let rebalance_timeout = duration(request.rebalance_timeout_ms).unwrap_or(session_timeout);
        Self { session_timeout, rebalance_timeout, protocols: request.protocols.clone() }
    }
}

pub(super) struct Member {
    pub(super) instance_id: Option<String>,
    pub(super) client_id: String,
    pub(super) settings: JoinSettings,
    pub(super) assignment: Bytes,
    pub(super) last_heartbeat: Instant,
    pub(super) awaiting_join: Option<RequestId>,
    pub(super) awaiting_sync: Option<RequestId>,
    /// It has sent no SyncGroup in this generation.
    pub(super) is_sync_pending: bool,
}

impl Member {
    pub(super) fn new(now: Instant, join: &Join<'_>) -> Self {
        Self {
            instance_id: join.request.group_instance_id.clone(),
            client_id: join.client_id.to_owned(),
            settings: JoinSettings::of(join.request),
            assignment: Bytes::new(),
            last_heartbeat: now,
            awaiting_join: None,
            awaiting_sync: None,
            is_sync_pending: false,
        }
    }

    /// When its session expires. `None` while it waits for a reply, since it cannot send heartbeats then.
    pub(super) fn expiry(&self) -> Option<Instant> {
        let is_waiting = self.awaiting_join.is_some() || self.awaiting_sync.is_some();
        (!is_waiting).then(|| self.last_heartbeat + self.settings.session_timeout)
    }

    pub(super) fn metadata_for(&self, protocol: &str) -> Option<&Bytes> {
        self.settings
            .protocols
            .iter()
            .find(|offered| offered.name == protocol)
            .map(|offered| &offered.metadata)
    }

    /// Returns an error reply for each of its requests that is waiting.
    pub(super) fn fail_waiting_requests(
        &mut self,
        code: ErrorCode,
    ) -> impl Iterator<Item = (RequestId, Reply)> + use<> {
        let request_ids = self.awaiting_join.take().into_iter().chain(self.awaiting_sync.take());
        request_ids.map(move |request_id| (request_id, Reply::Error(code)))
    }
}
