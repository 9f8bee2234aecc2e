//! Tells the sender what has changed, and wakes it.

use std::mem;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::PartitionBuffer;
use crate::producer::purge::PurgeRequest;
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct SenderSignals {
    pending: Mutex<PendingSignals>,
    wake: Notify,
}

/// What has changed since the sender last looked.
#[derive(Default)]
pub(crate) struct PendingSignals {
    /// The partitions in which a batch has opened or has become full.
    pub(crate) changed_buffers: Vec<Arc<PartitionBuffer>>,
    /// Batches with lower numbers must not linger. This only rises, and is never reset.
    pub(crate) skip_linger_below: u64,
    pub(crate) metadata_changed: bool,
    /// The transaction has gained partitions, has failed, or has a new epoch.
    pub(crate) transaction_changed: bool,
    pub(in crate::producer) purges: Vec<PurgeRequest>,
}

impl SenderSignals {
    pub(super) fn buffer_changed(&self, buffer: Arc<PartitionBuffer>) {
        let mut pending = self.pending.lock();
        pending.changed_buffers.push(buffer);
        let is_first = pending.changed_buffers.len() == 1;
        drop(pending);
        // A second wake-up would make the sender take one more turn, for nothing.
        if is_first {
            self.wake();
        }
    }

    pub(super) fn skip_linger_below(&self, batch_number: u64) {
        let mut pending = self.pending.lock();
        pending.skip_linger_below = pending.skip_linger_below.max(batch_number);
        drop(pending);
        self.wake();
    }

    pub(crate) fn metadata_changed(&self) {
        self.pending.lock().metadata_changed = true;
        self.wake();
    }

    pub(crate) fn transaction_changed(&self) {
        self.pending.lock().transaction_changed = true;
        self.wake();
    }

    pub(in crate::producer) fn request_purge(&self, request: PurgeRequest) {
        self.pending.lock().purges.push(request);
        self.wake();
    }

    pub(crate) fn wake(&self) {
        self.wake.notify_one();
    }

    /// Ends at the next signal, or at once if one has come since the last wait.
    pub(crate) fn wait(&self) -> Notified<'_> {
        self.wake.notified()
    }

    pub(crate) fn take(&self) -> PendingSignals {
        let mut pending = self.pending.lock();
        let cleared = PendingSignals { skip_linger_below: pending.skip_linger_below, ..Default::default() };
        mem::replace(&mut pending, cleared)
    }
}
