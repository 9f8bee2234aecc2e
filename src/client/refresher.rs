//! When a role asks for its topics' metadata again.

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Backoff, Cluster, TopicFilter, TopicMetadataResults};
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct Refresher {
    requested: Notify,
    /// Keeps a storm of errors from becoming a storm of requests.
    pace: Mutex<Backoff>,
}

impl Refresher {
    /// Says that the metadata looks out of date.
    pub(crate) fn request(&self) {
        self.requested.notify_one();
    }

    /// Waits until a refresh is requested or due, and returns the news of each topic.
    pub(crate) async fn next(
        &self,
        cluster: &Cluster,
        wanted: impl Fn() -> TopicFilter,
    ) -> TopicMetadataResults {
        let _ = timeout(cluster.metadata_max_age, self.requested.notified()).await;
        loop {
            let now = Instant::now();
            let ready_at = {
                let mut pace = self.pace.lock();
                pace.cool_down(now);
                let ready_at = pace.ready_at(now);
                pace.fail(ready_at, cluster.random());
                ready_at
            };
            if ready_at > now {
                sleep_until(ready_at).await;
            }
            match cluster.fetch_metadata(wanted()).await {
                Ok(survey) => return survey,
                Err(error) => tracing::debug!(%error, "cannot refresh metadata"),
            }
        }
    }
}
