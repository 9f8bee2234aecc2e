//! Managing topics, configs, offsets, groups, transactions, users and the cluster itself.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
//! # let cluster = ottla::testing::TestCluster::start(3).await?;
//! # let client = cluster.client().await?;
//! use ottla::NewTopic;
//!
//! let admin = client.admin();
//! admin.create_topic(NewTopic::new("orders").partitions(6).replication_factor(3)).await?;
//! assert_eq!(admin.describe_topic("orders").await?.partitions.len(), 6);
//!
//! for (name, result) in admin.delete_topics(["orders", "odrers"]).await {
//!     assert_eq!(result.is_ok(), name == "orders");
//! }
//! # Ok(()) }
//! ```

mod acls;
mod call;
mod cluster;
mod configs;
mod convert;
mod dry_run;
mod features;
mod groups;
mod leadership;
mod log_dirs;
mod metadata;
mod offsets;
mod quorum;
mod quotas;
mod results;
mod scram;
mod tokens;
mod topics;
mod transactions;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use acls::{Acl, AclFilter, AclOperation, AclPermission, AclResource, AclResourceKind};
pub use cluster::{BrokerDescription, ClusterDescription, ControllerDescription};
pub use configs::{Config, ConfigChange, ConfigEntry, ConfigResource, ConfigResourceKind, ConfigSource};
pub use dry_run::DryRun;
pub use features::{FeatureUpdate, Features};
pub use groups::{GroupDescription, GroupListing, GroupMember, GroupPartition, GroupState, ShareGroupOffset};
pub use leadership::{Elected, Election, Reassignment};
pub use log_dirs::{LogDir, Replica, ReplicaLog, ReplicaLogDirs};
#[doc(hidden)]
pub use metadata::{Metadata, MetadataTopics};
pub use offsets::{ListedOffset, OffsetSpec};
pub use quorum::{QuorumDescription, QuorumNode};
pub use quotas::{QuotaChange, QuotaEntity, QuotaFilter, QuotaName, Quotas};
pub use results::Results;
pub use scram::{ScramChange, ScramCredential, ScramMechanism};
pub use tokens::{DelegationToken, NewDelegationToken};
pub use topics::{NewTopic, PartitionDescription, TopicDescription};
pub use transactions::{
    FencedProducer, ProducerState, TransactionDescription, TransactionFilter, TransactionListing,
    TransactionState,
};

use crate::Client;
use crate::client::Cluster;
use crate::setting::MAX_DURATION;

/// Manages a cluster. It is cheap to clone and to share.
///
/// A call for many items returns [`Results`], in which each item succeeds or fails independently.
///
/// Cancelling a call that only reads changes nothing. A change that is cancelled, or that times out,
/// may still take effect, for some of its items or for all.
#[derive(Clone)]
pub struct Admin {
    cluster: Arc<Cluster>,
    timeout: Duration,
}

impl Client {
    /// The handle that manages topics, configs, groups and the rest of the cluster.
    pub fn admin(&self) -> Admin {
        Admin { cluster: self.cluster.clone(), timeout: self.cluster.request_timeout }
    }
}

impl Admin {
    /// Returns a handle whose calls keep retrying for this long, up to 24 days. After a change, waiting for
    /// all brokers to show it can take as long again. Default: the client's request timeout.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_DURATION), ..self.clone() }
    }

    fn broker_timeout_ms(&self) -> i32 {
        crate::wire::broker_timeout_millis(self.timeout)
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
