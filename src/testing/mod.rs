//! A Kafka cluster inside the process, for tests and examples.
//!
//! A [`TestCluster`] speaks Kafka's wire protocol, so other clients can use it too. It checks
//! leadership, epochs, sequences and generations as Kafka does, and it fails on request: see
//! [`Fault`] and [`TestCluster::stop_broker`].
//!
//! ```
//! use ottla::ErrorCode;
//! use ottla::testing::{ApiKey, Fault, TestCluster};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> ottla::Result<()> {
//! let cluster = TestCluster::start(3).await?;
//! println!("connect to {}", cluster.bootstrap());
//!
//! cluster.inject(Fault::error(ApiKey::Produce, ErrorCode::NOT_ENOUGH_REPLICAS).times(2));
//! cluster.stop_broker(1)?;
//! assert_ne!(cluster.coordinator("parsers"), Some(1));
//! # Ok(())
//! # }
//! ```
//!
//! # Differences from Kafka
//!
//! - The brokers share one copy of the data, in memory. Replication and elections take no time, so
//!   no follower lags, no log is truncated and no broker's metadata is stale.
//! - Only leaders serve fetches, and there are no fetch sessions.
//! - There are no transactions, KIP-848 groups, internal topics, TLS, SASL or ACLs.
//! - Topics are never created on first use. Records and committed offsets never expire, and logs
//!   are never compacted.
//! - The topic configs that take effect are `max.message.bytes`, `message.timestamp.type`,
//!   `min.insync.replicas` and `cleanup.policy` (`compact` refuses a record without a key). Kafka's
//!   others are accepted and ignored.
//! - A new group rebalances at once, and a session timeout can be as short as 100 ms.

mod builder;
mod cluster;
mod connection;
mod coordinator;
mod fault;
mod group;
mod network;
mod refusal;
mod requests;
mod state;
mod storage;
#[cfg(test)]
mod tests;

pub use builder::TestClusterBuilder;
pub use cluster::TestCluster;
pub use fault::Fault;

pub use crate::wire::ApiKey;
