//! A rebalance listener whose calls may block.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::Control;
use crate::TopicPartition;

/// The blocking form of [`crate::RebalanceListener`].
///
/// Calls come one at a time and in order, on a thread that is neither yours nor the client's. They may block
/// and make blocking calls: heartbeats go on meanwhile. The rebalance waits for a call for up to
/// [`max_poll_interval`](super::ConsumerBuilder::max_poll_interval).
#[allow(unused_variables)]
pub trait RebalanceListener: Send + Sync + 'static {
    /// See [`crate::RebalanceListener::assigned`].
    fn assigned(&self, control: &Control, partitions: &[TopicPartition]) {}

    /// See [`crate::RebalanceListener::revoked`].
    fn revoked(&self, control: &Control, partitions: &[TopicPartition]) {}

    /// See [`crate::RebalanceListener::lost`].
    fn lost(&self, control: &Control, partitions: &[TopicPartition]) {}
}

/// So that the listener's state can also be shared with the loop that reads.
impl<L: RebalanceListener + ?Sized> RebalanceListener for Arc<L> {
    fn assigned(&self, control: &Control, partitions: &[TopicPartition]) {
        (**self).assigned(control, partitions);
    }

    fn revoked(&self, control: &Control, partitions: &[TopicPartition]) {
        (**self).revoked(control, partitions);
    }

    fn lost(&self, control: &Control, partitions: &[TopicPartition]) {
        (**self).lost(control, partitions);
    }
}

/// A call that blocks cannot be cancelled, so the lock keeps the next one from starting beside it.
pub(super) struct OnBlockingThread<L> {
    listener: Arc<Mutex<L>>,
}

impl<L: RebalanceListener> OnBlockingThread<L> {
    pub(super) fn new(listener: L) -> Self {
        Self { listener: Arc::new(Mutex::new(listener)) }
    }

    async fn call(
        &self,
        method: fn(&L, &Control, &[TopicPartition]),
        control: &crate::Control,
        partitions: &[TopicPartition],
    ) {
        let (control, partitions) = (Control(control.clone()), partitions.to_vec());
        let listener = self.listener.clone().lock_owned().await;
        let outcome = tokio::task::spawn_blocking(move || method(&listener, &control, &partitions)).await;
        // The consumer treats the panic as it does that of an async listener.
        if let Err(Ok(panic)) = outcome.map_err(|error| error.try_into_panic()) {
            std::panic::resume_unwind(panic);
        }
    }
}

#[async_trait]
impl<L: RebalanceListener> crate::RebalanceListener for OnBlockingThread<L> {
    async fn assigned(&self, control: &crate::Control, partitions: &[TopicPartition]) {
        self.call(L::assigned, control, partitions).await;
    }

    async fn revoked(&self, control: &crate::Control, partitions: &[TopicPartition]) {
        self.call(L::revoked, control, partitions).await;
    }

    async fn lost(&self, control: &crate::Control, partitions: &[TopicPartition]) {
        self.call(L::lost, control, partitions).await;
    }
}
