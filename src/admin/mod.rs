//! Managing topics, configs, offsets, groups, leaders and ACLs.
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

mod acl_types;
mod acls;
mod cluster;
mod config_types;
mod configs;
mod group_changes;
mod group_types;
mod groups;
mod leadership;
mod offsets;
mod partitions;
mod results;
mod routes;
mod settle;
mod topic_types;
mod topics;
mod work;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use acl_types::{Acl, AclFilter, AclOperation, AclPermission, AclResource, AclResourceKind};
pub use cluster::{BrokerDescription, ClusterDescription, ControllerDescription};
pub use config_types::{Config, ConfigChange, ConfigEntry, ConfigResource, ConfigSource};
pub use group_types::{GroupDescription, GroupListing, GroupMember, GroupPartition, GroupState};
pub use leadership::{Elected, Election, Reassignment};
pub use offsets::{ListedOffset, OffsetSpec};
pub use results::Results;
pub use topic_types::{NewTopic, PartitionDescription, TopicDescription};

use crate::Client;
use crate::client::Cluster;
use crate::setting::MAX_DURATION;

/// Manages a cluster. Cheap to clone and to share.
///
/// A call for many items gives [`Results`], in which each succeeds or fails by itself.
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
    /// A handle whose calls keep trying for this long, up to 24 days. Waiting for a change to show
    /// can take as long again. Default: the client's request timeout.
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
