//! Events: problems that the user should know about, but that no call returns as an error.

use std::fmt;
use std::time::Duration;

use crate::{Error, Remedy, TopicPartition};

/// A problem in the background that does not stop the client. See
/// [`ClientBuilder::on_event`](crate::ClientBuilder::on_event).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A broker cannot be reached, or does not respond to fetches. It is emitted once for each outage. The
    /// client keeps trying, unless the broker has rejected it.
    #[non_exhaustive]
    BrokerUnreachable {
        /// Its `host:port`.
        address: String,
        /// The cause.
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
        /// The partition.
        partition: TopicPartition,
        /// The offset that the consumer asked for.
        wanted: i64,
        /// The nearest offset in the log, where the consumer resumes.
        resumed_at: i64,
    },
    /// The log was truncated, as after an unclean leader election: the new leader lacks records that a
    /// consumer has fetched or was going to read.
    #[non_exhaustive]
    LogTruncated {
        /// The partition.
        partition: TopicPartition,
        /// The offset that the log is known to have reached.
        reached: i64,
        /// The offset where the old and the new log diverge, and where the consumer resumes.
        resumed_at: i64,
    },
    /// A commit in the background has failed.
    #[non_exhaustive]
    CommitFailed {
        /// The group's id.
        group: String,
        /// The cause.
        error: Error,
    },
    /// Partitions were revoked while some of their messages were unacked. Under at least once, those messages
    /// are delivered again.
    #[non_exhaustive]
    Unacked {
        /// The group's id.
        group: String,
        /// Names the first such message.
        error: Error,
    },
    /// A consumer was removed from its group before it could commit. It joins again.
    #[non_exhaustive]
    PartitionsLost {
        /// The group's id.
        group: String,
        /// The partitions that it owned.
        partitions: Vec<TopicPartition>,
        /// The cause.
        error: Error,
    },
    /// A consumer has no partitions, and its coordinator has been unreachable or not ready for a session
    /// timeout. It is emitted once until the consumer has joined. The consumer keeps trying.
    #[non_exhaustive]
    GroupUnreachable {
        /// The group's id.
        group: String,
        /// The cause.
        error: Error,
    },
    /// A run has skipped a message, or a batch, whose handler failed. Or a share consumer has not finished a record
    /// in its last delivery, so that the broker drops it.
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
        /// The partition.
        partition: TopicPartition,
    },
    /// The commit or abort of a transaction has failed, and no caller was waiting for the result.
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
    /// No broker of the original cluster responds, and a bootstrap address leads to another cluster, which
    /// the client now uses. Consumers' positions are not carried over. See
    /// [`ClientBuilder::cluster_id`](crate::ClientBuilder::cluster_id).
    #[non_exhaustive]
    ClusterReplaced {
        /// The id of the cluster that is gone.
        old: String,
        /// The id of the cluster that is in use.
        new: String,
    },
    /// For a whole request timeout, a consumer could not fetch a partition or find its starting offset. It is
    /// emitted once for each such stall. The consumer keeps trying.
    #[non_exhaustive]
    PartitionStalled {
        /// The partition.
        partition: TopicPartition,
        /// The latest cause.
        error: Error,
    },
    /// A run has sent a message, or a batch, to one of its retry topics.
    #[non_exhaustive]
    SentToRetryTopic {
        /// The retry topic.
        topic: String,
        /// Names the message and the cause.
        error: Error,
    },
    /// One message has been the oldest unfinished one of its partition for a run's
    /// [`stuck_after`](crate::Run::stuck_after). It is raised once for each such message.
    #[non_exhaustive]
    MessageStuck {
        /// Its partition.
        partition: TopicPartition,
        /// Its offset. The partition's committed offset cannot pass it.
        offset: i64,
        /// For how long it has been the oldest.
        duration: Duration,
    },
    /// A builder was given a setting that no Kafka client knows, and
    /// [`allow_unknown`](crate::Properties::allow_unknown) has let it pass. It has no effect.
    #[non_exhaustive]
    UnknownSetting {
        /// Its name. `None` if it does not look like a name, and so may be part of a secret.
        name: Option<String>,
        /// Its line, if it is from a file.
        line: Option<usize>,
    },
    /// A file with a certificate, a key or a password has changed, and cannot be used. New connections go on
    /// with what was read before. It is emitted once for each such change.
    #[non_exhaustive]
    ReloadFailed {
        /// Names the file and the cause.
        error: Error,
    },
    /// A typed consumer's decoder has a [transient](crate::codec::CodecError::transient) failure, as when a schema
    /// registry is down. It is emitted once for each outage, and once before that if a call has waited for 5 s and
    /// is far from its timeout. The consumer keeps trying.
    #[non_exhaustive]
    DecodeStalled {
        /// Names the first message that has to wait, and the cause.
        error: Error,
    },
    /// A share consumer could not accept or reject messages, or renew their locks. They may be delivered again.
    #[non_exhaustive]
    AcknowledgementFailed {
        /// The group's id.
        group: String,
        /// How many messages it concerns.
        messages: u64,
        /// Names the first of them, and the cause.
        error: Error,
    },
}

impl Event {
    /// The same event, with its error worded by [`Error::for_properties`].
    #[must_use]
    pub fn for_properties(&self, advise: impl Fn(&Remedy) -> Option<String>) -> Self {
        let mut event = self.clone();
        if let Some(error) = event.error_mut() {
            *error = error.for_properties(advise);
        }
        event
    }

    fn error_mut(&mut self) -> Option<&mut Error> {
        match self {
            Self::BrokerUnreachable { error, .. }
            | Self::CommitFailed { error, .. }
            | Self::Unacked { error, .. }
            | Self::AcknowledgementFailed { error, .. }
            | Self::PartitionsLost { error, .. }
            | Self::GroupUnreachable { error, .. }
            | Self::Skipped { error }
            | Self::DecodeStalled { error }
            | Self::DeadLettered { error, .. }
            | Self::TransactionFailed { error }
            | Self::Undelivered { error }
            | Self::ReloadFailed { error }
            | Self::PartitionStalled { error, .. }
            | Self::SentToRetryTopic { error, .. } => Some(error),
            Self::TopicMissing { .. }
            | Self::TopicRecreated { .. }
            | Self::OffsetOutOfRange { .. }
            | Self::LogTruncated { .. }
            | Self::PossibleLoss { .. }
            | Self::ClusterReplaced { .. }
            | Self::UnknownSetting { .. }
            | Self::MessageStuck { .. } => None,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BrokerUnreachable { error, .. } if error.is_retriable() => {
                write!(f, "cannot connect, and will keep trying: {error}")
            }
            Self::BrokerUnreachable { error, .. } => write!(f, "cannot connect: {error}"),
            Self::UnknownSetting { name, line } => {
                let name = name.as_ref().map_or("a name".to_owned(), |name| format!("{name:?}"));
                let place = line.map(|line| format!(" on line {line}")).unwrap_or_default();
                write!(f, "{name}{place} is not a known setting, and has no effect")
            }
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
            Self::ReloadFailed { error } => {
                write!(f, "a changed file cannot be used, so the old credentials stay in use: {error}")
            }
            Self::DecodeStalled { error } => write!(f, "will keep trying: {error}"),
            Self::AcknowledgementFailed { group, messages, error } => {
                write!(f, "group {group:?}: {messages} message(s) may be delivered again: {error}")
            }
            Self::Skipped { error } => write!(f, "skipped: {error}"),
            Self::DeadLettered { topic, error } => write!(f, "sent to topic {topic:?}: {error}"),
            Self::SentToRetryTopic { topic, error } => write!(f, "sent to retry topic {topic:?}: {error}"),
            Self::MessageStuck { partition, offset, duration } => {
                write!(
                    f,
                    "offset {offset} of {partition} has been unfinished for {duration:.0?}, and holds back its partition"
                )
            }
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
