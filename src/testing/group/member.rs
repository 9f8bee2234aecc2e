//! What a coordinator knows of one member.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Join, Reply, Ticket};
use crate::ErrorCode;
use crate::wire::messages::{JoinGroupProtocol, JoinGroupRequest};

/// What a member states each time that it joins.
#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) session_timeout: Duration,
    pub(crate) rebalance_timeout: Duration,
    /// Its favourite first.
    pub(crate) protocols: Vec<JoinGroupProtocol>,
}

impl Terms {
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
    pub(super) terms: Terms,
    pub(super) assignment: Bytes,
    pub(super) heard_at: Instant,
    pub(super) parked_join: Option<Ticket>,
    pub(super) parked_sync: Option<Ticket>,
    /// It has sent no SyncGroup in this generation.
    pub(super) owes_sync: bool,
}

impl Member {
    pub(super) fn new(now: Instant, join: &Join<'_>) -> Self {
        Self {
            instance_id: join.request.group_instance_id.clone(),
            client_id: join.client_id.to_owned(),
            terms: Terms::of(join.request),
            assignment: Bytes::new(),
            heard_at: now,
            parked_join: None,
            parked_sync: None,
            owes_sync: false,
        }
    }

    /// `None` while it waits for us, since it cannot send heartbeats then.
    pub(super) fn expiry(&self) -> Option<Instant> {
        let is_parked = self.parked_join.is_some() || self.parked_sync.is_some();
        (!is_parked).then(|| self.heard_at + self.terms.session_timeout)
    }

    pub(super) fn metadata_for(&self, protocol: &str) -> Option<&Bytes> {
        self.terms.protocols.iter().find(|offer| offer.name == protocol).map(|offer| &offer.metadata)
    }

    /// The replies that end its parked requests.
    pub(super) fn turn_away(&mut self, code: ErrorCode) -> impl Iterator<Item = (Ticket, Reply)> + use<> {
        let tickets = self.parked_join.take().into_iter().chain(self.parked_sync.take());
        tickets.map(move |ticket| (ticket, Reply::Refused(code)))
    }
}
