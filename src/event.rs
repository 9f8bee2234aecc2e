//! Notices: what the user must know, but need not stop for.

use std::fmt;

use crate::{Error, TopicPartition};

/// Something worth knowing that stops nothing. See [`ClientBuilder::on_event`](crate::ClientBuilder::on_event).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A broker cannot be reached, or answers no fetch. Told once for each outage; the client keeps trying,
    /// unless it was refused.
    #[non_exhaustive]
    BrokerUnreachable {
        /// Its `host:port`.
        address: String,
        /// Why.
        error: Error,
    },
    /// A topic that a consumer reads does not exist. Reading starts when it appears.
    #[non_exhaustive]
    TopicMissing {
        /// Its name.
        topic: String,
    },
    /// A topic was deleted and created again. The consumer reads the new one from its start.
    #[non_exhaustive]
    TopicRecreated {
        /// The partition that starts over.
        partition: TopicPartition,
    },
    /// The log does not hold a consumer's offset, most often because retention has removed it.
    #[non_exhaustive]
    OffsetOutOfRange {
        /// Where.
        partition: TopicPartition,
        /// The offset that the consumer asked for.
        wanted: i64,
        /// The nearest offset, where it goes on.
        resumed_at: i64,
    },
    /// A new leader lacks records that a consumer has fetched or is to read, as after an unclean leader election.
    #[non_exhaustive]
    LogTruncated {
        /// Where.
        partition: TopicPartition,
        /// The offset that the log is known to have reached.
        reached: i64,
        /// The last offset that both logs agree on, where it goes on.
        resumed_at: i64,
    },
    /// A commit that nobody was waiting for has failed.
    #[non_exhaustive]
    CommitFailed {
        /// The group's id.
        group: String,
        /// Why.
        error: Error,
    },
    /// Partitions were given up with messages still unacked. At least once, they are delivered again.
    #[non_exhaustive]
    Unacked {
        /// The group's id.
        group: String,
        /// Names the first such message.
        error: Error,
    },
    /// A consumer lost its place in the group before it could commit. It joins again.
    #[non_exhaustive]
    PartitionsLost {
        /// The group's id.
        group: String,
        /// What it owned.
        partitions: Vec<TopicPartition>,
        /// Why.
        error: Error,
    },
    /// A consumer has no partitions, and its coordinator has been silent or not ready for at least a
    /// session's length. Told once until it is a member again; it keeps trying.
    #[non_exhaustive]
    GroupUnreachable {
        /// The group's id.
        group: String,
        /// Why.
        error: Error,
    },
    /// A run has skipped a message, or a batch, whose handler failed.
    #[non_exhaustive]
    Skipped {
        /// Names the message and the cause.
        error: Error,
    },
    /// A run has sent a message, or a batch, to its dead-letter topic.
    #[non_exhaustive]
    DeadLettered {
        /// The dead-letter topic.
        topic: String,
        /// Names the message and the cause.
        error: Error,
    },
    /// A broker no longer has records that it had acknowledged, as after an unclean leader election.
    #[non_exhaustive]
    PossibleLoss {
        /// Where.
        partition: TopicPartition,
    },
    /// A commit or an abort that nobody was waiting for has failed.
    #[non_exhaustive]
    TransactionFailed {
        /// What the call would have returned.
        error: Error,
    },
    /// A producer was dropped with failures that no flush had reported.
    #[non_exhaustive]
    Undelivered {
        /// What `close` would have returned.
        error: Error,
    },
    /// No broker of the known cluster answers, and a bootstrap address leads to another, which the client
    /// now uses. No position is carried over. See [`ClientBuilder::cluster_id`](crate::ClientBuilder::cluster_id).
    #[non_exhaustive]
    ClusterReplaced {
        /// The id of the cluster that is gone.
        old: String,
        /// The id of the cluster that is in use.
        new: String,
    },
    /// A consumer could not read a partition, or find where to start it, for a whole request timeout.
    /// Told once for each such time; it keeps trying.
    #[non_exhaustive]
    PartitionStalled {
        /// Which.
        partition: TopicPartition,
        /// The latest cause.
        error: Error,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BrokerUnreachable { error, .. } if error.is_retriable() => {
                write!(f, "cannot connect, and will keep trying: {error}")
            }
            Self::BrokerUnreachable { error, .. } => write!(f, "cannot connect: {error}"),
            Self::TopicMissing { topic } => write!(f, "topic {topic:?} does not exist; waiting for it"),
            Self::TopicRecreated { partition } => {
                write!(f, "{partition} was deleted and created again; reading it from its start")
            }
            Self::OffsetOutOfRange { partition, wanted, resumed_at } => {
                write!(f, "{partition} does not hold offset {wanted}; going on from {resumed_at}")
            }
            Self::LogTruncated { partition, reached, resumed_at } => {
                write!(f, "{partition} has lost the records from offset {resumed_at} up to {reached}")
            }
            Self::CommitFailed { group, error } | Self::Unacked { group, error } => {
                write!(f, "group {group:?}: {error}")
            }
            Self::PartitionsLost { group, partitions, error } => {
                write!(f, "group {group:?}: lost {partitions:?} without a last commit: {error}")
            }
            Self::GroupUnreachable { group, error } => {
                write!(f, "group {group:?}: cannot join, and will keep trying: {error}")
            }
            Self::Skipped { error } => write!(f, "skipped: {error}"),
            Self::DeadLettered { topic, error } => write!(f, "sent to topic {topic:?}: {error}"),
            Self::PossibleLoss { partition } => {
                write!(f, "the leader of {partition} may have lost records that were acknowledged")
            }
            Self::TransactionFailed { error } => write!(f, "a transaction failed in the background: {error}"),
            Self::Undelivered { error } => write!(f, "a producer was dropped without close: {error}"),
            Self::ClusterReplaced { old, new } => {
                write!(
                    f,
                    "cluster {old:?} is gone, and the bootstrap address leads to {new:?}; using that one"
                )
            }
            Self::PartitionStalled { partition, error } => {
                write!(f, "cannot read {partition}, and will keep trying: {error}")
            }
        }
    }
}
