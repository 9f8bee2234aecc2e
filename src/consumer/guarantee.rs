//! What a crash may cost, and who keeps the offsets.

use std::sync::Arc;

use futures_core::future::BoxFuture;

use crate::TopicPartition;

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
    /// Only acked messages are committed. A crash loses nothing, and repeats what was not yet committed.
    #[default]
    AtLeastOnce,
    /// Messages are committed before they are handed over. A crash repeats nothing, and loses up to
    /// [`max_loss`](crate::ConsumerBuilder::max_loss) messages.
    AtMostOnce,
}

/// What [`ConsumerBuilder::guarantee`](crate::ConsumerBuilder::guarantee) takes: a [`Guarantee`], or
/// one of its exactly-once forms. Only ottla implements it.
pub trait AnyGuarantee: sealed::Sealed + Send + 'static {}

impl AnyGuarantee for Guarantee {}

impl sealed::Sealed for Guarantee {
    fn keeping(&self) -> sealed::Keeping {
        match self {
            Self::AtLeastOnce => sealed::Keeping::AfterAck,
            Self::AtMostOnce => sealed::Keeping::BeforeHandover,
        }
    }
}

pub(crate) mod sealed {
    use super::{Arc, BoxFuture, TopicPartition};

    pub trait Sealed {
        fn keeping(&self) -> Keeping;
    }

    /// How offsets are kept.
    #[derive(Clone)]
    #[allow(missing_debug_implementations, reason = "users cannot name it")]
    pub enum Keeping {
        AfterAck,
        BeforeHandover,
        /// Only inside the transactions of a run.
        InTransactions,
        /// In the user's store, which this asks. Kafka gets a copy after each ack.
        InStore(Arc<dyn Fn(TopicPartition) -> BoxFuture<'static, Option<i64>> + Send + Sync>),
    }

    impl Keeping {
        pub(crate) fn is_exactly_once(&self) -> bool {
            matches!(self, Self::InTransactions | Self::InStore(_))
        }
    }
}
