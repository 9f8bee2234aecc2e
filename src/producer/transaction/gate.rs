//! What the driver, the steward and the handles know of the present transaction.

use std::collections::BTreeSet;
use std::sync::MutexGuard;
use std::time::Duration;

use tokio::sync::Notify;

use crate::batch::Sequence;
use crate::sync::{Mutex, wait_for};
use crate::{Error, ErrorKind, Result, TopicPartition};

pub(in crate::producer) struct Gate {
    pub(in crate::producer) id: String,
    pub(super) timeout: Duration,
    state: Mutex<State>,
    changed: Notify,
}

pub(super) struct State {
    /// The producer id and epoch, at sequence 0.
    pub(super) producer: Sequence,
    /// Whether version 2 of the protocol (KIP-890) is in use. It changes only between transactions.
    pub(super) v2: bool,
    /// Why the transaction cannot commit. It stays until the next one begins.
    pub(super) blocker: Option<Error>,
    /// A sequence was used up, or a request may yet arrive late. Only a new epoch makes that safe.
    pub(super) epoch_is_spoiled: bool,
    pub(super) progress: Progress,
    requests_in_flight: usize,
}

/// How far the coordinator may have got with the transaction.
#[derive(Default)]
pub(super) struct Progress {
    /// Under version 1, the partitions that wait to be added, and those that were.
    pub(super) wanted: BTreeSet<TopicPartition>,
    pub(super) added: BTreeSet<TopicPartition>,
    /// A request has left that opens it, even if that request failed.
    pub(super) may_be_open: bool,
    /// Such a request has succeeded.
    pub(super) was_opened: bool,
    /// An EndTxn has left, and no answer has said what came of it.
    pub(super) may_be_ended: bool,
}

impl Gate {
    pub(in crate::producer) fn new(id: String, timeout: Duration) -> Self {
        let state = State {
            producer: Sequence::NONE,
            v2: false,
            blocker: None,
            epoch_is_spoiled: false,
            progress: Progress::default(),
            requests_in_flight: 0,
        };
        Self { id, timeout, state: Mutex::new(state), changed: Notify::new() }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(in crate::producer) fn producer(&self) -> Sequence {
        self.state().producer
    }

    /// Fails if the transaction can no longer commit.
    pub(in crate::producer) fn check(&self) -> Result<()> {
        self.state().blocker.clone().map_or(Ok(()), Err)
    }

    /// Keeps the first reason, and says whether this was it.
    pub(in crate::producer) fn block(&self, error: &Error) -> bool {
        let mut state = self.state();
        let is_first = state.blocker.is_none();
        state.blocker.get_or_insert_with(|| error.clone());
        is_first
    }

    pub(in crate::producer) fn spoil_epoch(&self) {
        self.state().epoch_is_spoiled = true;
    }

    /// What the open transaction has written is in the old cluster, so it must not commit in the new one.
    pub(in crate::producer) fn on_cluster_replaced(&self) {
        let mut state = self.state();
        state.epoch_is_spoiled = true;
        if state.progress.may_be_open {
            let error =
                Error::new(ErrorKind::Aborted, "the cluster was replaced by another during the transaction");
            state.blocker.get_or_insert(error);
        }
    }

    /// Whether a batch may leave for this partition. Under version 1 a write that the coordinator
    /// has not heard of would never get its marker.
    pub(in crate::producer) fn admits(&self, partition: &TopicPartition) -> bool {
        let state = self.state();
        state.blocker.is_none() && (state.v2 || state.progress.added.contains(partition))
    }

    /// Has the partition added to the transaction, if that is needed.
    pub(in crate::producer) fn want(&self, partition: &TopicPartition) {
        let mut state = self.state();
        let is_needed = state.blocker.is_none() && !state.v2 && !state.progress.added.contains(partition);
        if is_needed && state.progress.wanted.insert(partition.clone()) {
            self.changed.notify_waiters();
        }
    }

    /// Counts a Produce request, and says whether it goes under version 2.
    pub(in crate::producer) fn on_request(&self) -> bool {
        let mut state = self.state();
        state.requests_in_flight += 1;
        state.progress.may_be_open = true;
        state.v2
    }

    pub(in crate::producer) fn on_response(&self) {
        self.state().requests_in_flight -= 1;
        self.changed.notify_waiters();
    }

    pub(in crate::producer) fn on_stored(&self) {
        self.state().progress.was_opened = true;
    }

    pub(super) async fn partitions_are_wanted(&self) {
        self.wait_until(|state| state.blocker.is_none() && !state.progress.wanted.is_empty()).await;
    }

    /// A request outlives its batches if they time out.
    pub(super) async fn nothing_is_in_flight(&self) {
        self.wait_until(|state| state.requests_in_flight == 0).await;
    }

    async fn wait_until(&self, holds: impl Fn(&State) -> bool) {
        wait_for(&self.changed, || holds(&self.state()).then_some(())).await;
    }
}
