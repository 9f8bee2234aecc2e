//! The delivery guarantee, and the commit mode that follows from it.

pub(crate) use sealed::{CommitMode, LoadStoredOffset, Sealed};

const DEFAULT_MAX_LOSS: usize = 1000;

/// What a crash may cost a consumer in a group.
///
/// | | After a crash |
/// |---|---|
/// | [`AtMostOnce`](Self::AtMostOnce) | some messages are never handled |
/// | [`AtLeastOnce`](Self::AtLeastOnce) | some are handled again |
/// | [`exactly_once_kafka`](Self::exactly_once_kafka) | some are handled again, but the records that they make are seen once |
/// | [`exactly_once_store`](Self::exactly_once_store) | some are handled again, but their writes to your store happen once |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Guarantee {
    /// Only acked messages are committed. A crash loses nothing, and duplicates what was not yet committed.
    #[default]
    AtLeastOnce,
    /// Messages are committed before they are delivered. A crash duplicates nothing, and loses up to
    /// [`max_loss`](crate::ConsumerBuilder::max_loss) messages.
    AtMostOnce,
}

/// What [`ConsumerBuilder::guarantee`](crate::ConsumerBuilder::guarantee) takes: a [`Guarantee`], or
/// one of its exactly-once forms. Only ottla implements it.
pub trait AnyGuarantee: Sealed + Send + 'static {}

impl AnyGuarantee for Guarantee {}

impl Sealed for Guarantee {
    fn commit_mode(&self) -> CommitMode {
        match self {
            Self::AtLeastOnce => CommitMode::AfterAck,
            Self::AtMostOnce => CommitMode::BeforeDelivery { max_loss: DEFAULT_MAX_LOSS },
        }
    }
}

mod sealed {
    use std::sync::Arc;

    use futures_core::future::BoxFuture;

    use crate::TopicPartition;

    pub trait Sealed {
        fn commit_mode(&self) -> CommitMode;

        /// Set under [`CommitMode::InStore`].
        fn load_stored_offset(&self) -> Option<LoadStoredOffset> {
            None
        }
    }

    /// Asks the user's store for a partition's offset in the topic with this id. It gives `None` if the store has none, or fails.
    pub(crate) type LoadStoredOffset =
        Arc<dyn Fn(TopicPartition, Option<String>) -> BoxFuture<'static, Option<i64>> + Send + Sync>;

    /// When offsets are committed, and where.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum CommitMode {
        /// The consumer has no group.
        Never,
        /// Only the offsets that the user names.
        Manual,
        /// At least once.
        AfterAck,
        /// At most once.
        BeforeDelivery { max_loss: usize },
        /// Exactly once, inside the transactions that carry the output.
        InTransactions,
        /// Exactly once, in the user's store. Kafka gets a copy after the ack.
        InStore,
    }
}

impl CommitMode {
    pub(crate) fn has_group(self) -> bool {
        self != Self::Never
    }

    /// Whether the consumer commits by itself, and so needs an ack for each message.
    pub(crate) fn is_automatic(self) -> bool {
        !matches!(self, Self::Never | Self::Manual)
    }

    /// `None` unless the guarantee is at most once.
    #[inline]
    pub(crate) fn max_loss(self) -> Option<usize> {
        match self {
            Self::BeforeDelivery { max_loss } => Some(max_loss),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_at_most_once(self) -> bool {
        self.max_loss().is_some()
    }

    pub(crate) fn is_exactly_once(self) -> bool {
        matches!(self, Self::InTransactions | Self::InStore)
    }
}
