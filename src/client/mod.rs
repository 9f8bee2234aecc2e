//! What producers, consumers and the admin share: the cluster's metadata, the ways to reach its brokers, and
//! retries. All of it hangs off [`Cluster`], and each file adds its own methods to that type.
//!
//! | File | Job |
//! |---|---|
//! | `config/` | the builder, and the properties that it reads |
//! | `metadata/` | the cache of brokers and topics, which does no I/O |
//! | `metadata_requests`, `refresher` | fill that cache, on demand and on a timer |
//! | `leader_hints` | moves a partition to the leader that a Produce or Fetch response names |
//! | `any_broker`, `pool`, `coordinator`, `leaders` | send a request to the right broker |
//! | `cluster_id` | checks that each connection leads to the same cluster |
//! | `offsets` | ListOffsets |
//! | `retry`, `reconnect`, `bandwidth` | backoff and the retry loop; request sizes for slow links |
//! | `stats` | the client's statistics |

mod any_broker;
mod bandwidth;
mod cluster;
mod cluster_id;
pub(crate) mod config;
mod coordinator;
mod leader_hints;
mod leaders;
mod metadata;
mod metadata_requests;
mod offsets;
mod pool;
mod reconnect;
mod refresher;
mod retry;
mod single_flight;
mod stats;

use std::fmt;
use std::sync::Arc;

pub(crate) use bandwidth::Bandwidth;
pub(crate) use cluster::Cluster;
pub(crate) use cluster_id::{MIN_RECREATION_TIME, PROMPT_RESPONSE};
pub use config::ClientBuilder;
pub(crate) use coordinator::Coordinator;
pub(crate) use leader_hints::{HintFields, LeaderHints};
pub(crate) use leaders::{LeaderInput, LeaderRequests};
pub(crate) use metadata::{
    Broker, MissingTopic, NEW_TOPIC_GRACE, NewTopicGrace, Topic, TopicFilter, TopicMetadataResults,
};
pub use offsets::Isolation;
pub(crate) use offsets::{ListedOffsets, OffsetMap};
pub(crate) use pool::Pool;
pub(crate) use refresher::Refresher;
pub(crate) use retry::Backoff;

use crate::Result;

/// A client of one Kafka cluster. It is cheap to clone and to share.
///
/// It creates [producers](Self::producer), [consumers](Self::consumer) and the [admin](Self::admin). Build it
/// on a tokio runtime with I/O and time enabled. If you later call it from a thread that has no runtime, it
/// uses the one that it was built on. [`ClientBuilder::build_lazy`] needs no runtime.
#[derive(Clone)]
pub struct Client {
    pub(crate) cluster: Arc<Cluster>,
}

impl Client {
    /// Connects with the default settings. `bootstrap` is `host:port`, or several of those separated by
    /// commas.
    ///
    /// Cancelling this leaves nothing behind.
    pub async fn connect(bootstrap: impl Into<String>) -> Result<Self> {
        Self::builder(bootstrap).await
    }

    /// Settings for a client. Await the builder to connect.
    pub fn builder(bootstrap: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(bootstrap.into())
    }

    /// The cluster id from the latest Metadata response, if the cluster has one. This sends no request.
    pub fn cluster_id(&self) -> Option<String> {
        self.cluster.metadata.lock().cluster_id.clone()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("bootstrap", &self.cluster.bootstrap_addresses).finish_non_exhaustive()
    }
}
