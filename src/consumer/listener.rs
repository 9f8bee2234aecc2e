//! The user's hooks into a rebalance.

use std::sync::Arc;

use async_trait::async_trait;

use super::control::Control;
use crate::TopicPartition;

/// Is called when a member of a group gains or gives up partitions.
///
/// Calls come one at a time, in order, and by default never with an empty list. They may await: heartbeats go
/// on meanwhile. A call that takes longer than
/// [`max_poll_interval`](crate::ConsumerBuilder::max_poll_interval) is cancelled.
///
/// A call runs beside your loop, on a task of its own. So what `recv` has just delivered on another
/// thread can reach your code after `revoked` or `lost` has begun.
///
/// ```
/// use ottla::{Control, RebalanceListener, TopicPartition, async_trait};
///
/// struct Announce;
///
/// #[async_trait]
/// impl RebalanceListener for Announce {
///     async fn assigned(&self, _: &Control, partitions: &[TopicPartition]) {
///         println!("now reading {partitions:?}");
///     }
/// }
/// ```
#[async_trait]
#[allow(unused_variables)]
pub trait RebalanceListener: Send + Sync + 'static {
    /// No message of these partitions is delivered until this returns, so it can seek or pause.
    async fn assigned(&self, control: &Control, partitions: &[TopicPartition]) {}

    /// No more messages of these partitions are delivered. Flush and ack now: the commit follows.
    async fn revoked(&self, control: &Control, partitions: &[TopicPartition]) {}

    /// Another member may own these partitions already, so it is too late to commit.
    async fn lost(&self, control: &Control, partitions: &[TopicPartition]) {}

    /// Whether [`assigned`](Self::assigned) is also called, with an empty list, when a rebalance of the classic
    /// protocol adds no partition. Default: no.
    ///
    /// No part of the API: it is only for `ottla-rdkafka`.
    #[doc(hidden)]
    fn wants_empty_assignments(&self) -> bool {
        false
    }
}

/// So that the listener's state can also be shared with the loop that reads.
#[async_trait]
impl<L: RebalanceListener + ?Sized> RebalanceListener for Arc<L> {
    async fn assigned(&self, control: &Control, partitions: &[TopicPartition]) {
        (**self).assigned(control, partitions).await;
    }

    async fn revoked(&self, control: &Control, partitions: &[TopicPartition]) {
        (**self).revoked(control, partitions).await;
    }

    async fn lost(&self, control: &Control, partitions: &[TopicPartition]) {
        (**self).lost(control, partitions).await;
    }

    fn wants_empty_assignments(&self) -> bool {
        (**self).wants_empty_assignments()
    }
}
