//! What all roles share: the cluster's metadata, its coordinators, and retries.

mod bandwidth;
mod builder;
mod cluster;
mod coordinator;
mod identity;
pub(crate) mod jaas;
mod lookup;
mod metadata;
mod missing_topic;
mod offsets;
mod pool;
mod properties;
mod refresher;
mod retry;
mod security;
mod single_flight;
mod unsigned_tokens;

use std::fmt;
use std::sync::Arc;

pub(crate) use bandwidth::Bandwidth;
pub use builder::ClientBuilder;
pub(crate) use cluster::Cluster;
pub(crate) use coordinator::Coordinator;
pub(crate) use lookup::{NEW_TOPIC_GRACE, TopicFilter, TopicMetadataResults};
pub(crate) use metadata::{Broker, Topic};
pub(crate) use missing_topic::MissingTopic;
pub use offsets::Isolation;
pub(crate) use offsets::ListedOffsets;
pub(crate) use pool::Pool;
pub(crate) use refresher::Refresher;
pub(crate) use retry::Backoff;

use crate::Result;
use crate::stats::ClientStats;

/// The way in to one Kafka cluster. Cheap to clone and to share.
///
/// It makes [producers](Self::producer), [consumers](Self::consumer) and the [admin](Self::admin).
/// Build it on a tokio runtime with I/O and time enabled. On a thread without a runtime, its calls use
/// that one.
#[derive(Clone)]
pub struct Client {
    pub(crate) cluster: Arc<Cluster>,
}

impl Client {
    /// Connects with the default settings. `bootstrap` is `host:port`, or several with commas between.
    ///
    /// Cancelling this leaves nothing behind.
    pub async fn connect(bootstrap: impl Into<String>) -> Result<Self> {
        Self::builder(bootstrap).await
    }

    /// Settings for a client. Await the builder to connect.
    pub fn builder(bootstrap: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(bootstrap.into())
    }

    /// The id that the cluster last gave for itself, if it has one. This sends no request.
    pub fn cluster_id(&self) -> Option<String> {
        self.cluster.metadata.lock().cluster_id.clone()
    }

    /// Connections, requests and events so far, of this client and of all that it has made.
    pub fn stats(&self) -> ClientStats {
        self.cluster.traffic().snapshot()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("bootstrap", &self.cluster.seeds).finish_non_exhaustive()
    }
}
