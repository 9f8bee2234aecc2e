//! Snapshots of what a client, a producer or a consumer has counted since it started.
//!
//! Taking one asks no broker. Its fields are read one after another, so under load they can be a
//! batch apart.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
//! # let cluster = ottla::testing::TestCluster::start(1).await?;
//! # let client = cluster.client().await?;
//! # client.admin().create_topic(ottla::NewTopic::new("orders")).await?;
//! let producer = client.producer().await?;
//! producer.send(ottla::Record::new("orders").with_value("paid")).await?.await?;
//! assert_eq!(producer.stats().records, 1);
//! assert_eq!(client.stats().requests["Produce"].count, 1);
//! # Ok(()) }
//! ```

use std::collections::BTreeMap;
use std::time::Duration;

use crate::TopicPartition;

/// From [`Client::stats`](crate::Client::stats). It covers the client's producers, consumers and admin.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClientStats {
    /// Connections opened.
    pub connections: u64,
    /// Attempts to connect that failed.
    pub failed_connections: u64,
    /// By Kafka's name for the API, such as `Produce`, `Fetch` or `OffsetCommit`.
    pub requests: BTreeMap<String, RequestStats>,
    /// How often each [`Event`](crate::Event) was told, by its name in snake case, such as `commit_failed`.
    pub events: BTreeMap<String, u64>,
}

/// The requests of one API.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RequestStats {
    /// Those that have ended, well or not.
    pub count: u64,
    /// Those that got no readable response. An error code in a response does not count.
    pub failed: u64,
    /// Their bytes, without TLS and with a few bytes of framing left out.
    pub sent_bytes: u64,
    /// The same for their responses.
    pub received_bytes: u64,
    /// The sum of the times from queueing a request to its end. A fetch includes its wait for records.
    pub total_latency: Duration,
    /// The longest of those times.
    pub max_latency: Duration,
    /// The sum of the waits that brokers imposed for quotas.
    pub throttled: Duration,
}

/// From [`Producer::stats`](crate::Producer::stats). It covers all clones.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ProducerStats {
    /// Records stored, whether or not a transaction later aborts them.
    pub records: u64,
    /// The batches that they were stored in.
    pub batches: u64,
    /// The bytes of those batches, as sent.
    pub bytes: u64,
    /// Their bytes before compression.
    pub uncompressed_bytes: u64,
    /// The largest of them, before compression.
    pub max_batch_bytes: u64,
    /// How often a batch was sent again.
    pub retries: u64,
    /// Records that were queued and then failed, or were dropped by an abort.
    pub failed_records: u64,
    /// How much of [`buffer_bytes`](crate::ProducerBuilder::buffer_bytes) is in use now.
    pub buffered_bytes: u64,
    /// Commits that the coordinator has confirmed. An empty transaction never reaches it.
    pub committed_transactions: u64,
    /// Aborts that it has confirmed, those after a timeout included.
    pub aborted_transactions: u64,
}

/// From [`Control::stats`](crate::Control::stats).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ConsumerStats {
    /// Messages handed over. One that is delivered again counts again.
    pub messages: u64,
    /// The bytes of the batches fetched, as the brokers store them.
    pub bytes: u64,
    /// Errors that a broker gave for one partition of a fetch. Most are retried.
    pub fetch_errors: u64,
    /// How often the partitions that the group gives this member have changed.
    pub rebalances: u64,
    /// The memory that fetched data holds now.
    pub buffered_bytes: u64,
    /// The partitions that it owns now.
    pub partitions: BTreeMap<TopicPartition, PartitionStats>,
}

/// One partition of a consumer. A field is `None` until it is known.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PartitionStats {
    /// The offset that reading goes on from.
    pub position: Option<i64>,
    /// Its end as of the latest fetch. It stands still while the partition is paused or its buffer is full.
    pub end: Option<i64>,
    /// The offsets between the two. [`Control::lag`](crate::Control::lag) asks the leader instead.
    pub lag: Option<u64>,
}

impl PartitionStats {
    pub(crate) fn new(position: Option<i64>, end: Option<i64>) -> Self {
        let lag = position.zip(end).map(|(position, end)| end.saturating_sub(position).max(0) as u64);
        Self { position, end, lag }
    }
}
