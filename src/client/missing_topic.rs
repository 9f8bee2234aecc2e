//! Decides when a topic that the metadata does not list counts as deleted.

use std::time::Duration;

use tokio::time::Instant;

/// A broker with stale metadata can leave a topic out for a moment, but not for this long.
const DELETION_GRACE: Duration = Duration::from_secs(10);

/// A topic that every Metadata response has left out since some moment.
#[derive(Clone, Copy)]
pub(crate) struct MissingTopic {
    since: Instant,
}

impl MissingTopic {
    pub(crate) fn since(since: Instant) -> Self {
        Self { since }
    }

    pub(crate) fn is_deleted(self, now: Instant) -> bool {
        now >= self.since + DELETION_GRACE
    }
}
