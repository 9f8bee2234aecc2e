//! A consumer's progress, as part of a transaction.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Lot, Source};
use crate::consumer::group::{CommitWish, Entry};
use crate::consumer::shared::Shared;
use crate::consumer::state::{Partition, Slot};
use crate::{Error, ErrorKind, Membership, Result, TopicPartition};

/// The messages whose output is in the open transaction count as acked. They are read again if that aborts.
pub(crate) struct Enlistment {
    shared: Arc<Shared>,
    /// The slots and tenures of the partitions that such messages came from.
    touched: BTreeSet<(Slot, u64)>,
    offered: Vec<Entry>,
}

impl Enlistment {
    /// From now on the consumer's commits arrive as wishes.
    pub(crate) fn new(source: &Source) -> (Self, mpsc::Receiver<CommitWish>) {
        let (wishes, inbox) = mpsc::channel(1);
        source.0.offsets.iter().for_each(|offsets| offsets.delegate(wishes.clone()));
        // A start may be waiting to be committed.
        source.0.wake_committer.notify_one();
        (Self { shared: source.0.clone(), touched: BTreeSet::new(), offered: Vec::new() }, inbox)
    }

    /// Whether a position has moved, if only past transaction markers.
    pub(crate) fn has_news(&self) -> bool {
        self.shared.with(|state| state.has_uncommitted())
    }

    /// Notes that the output of `lots` has been sent. After an error the transaction must abort.
    pub(crate) fn enter(&mut self, lots: &mut [Lot]) -> Result<()> {
        self.shared.with(|state| {
            for lot in lots {
                let ticket = lot.ticket.filter(|ticket| state.holds(*ticket)).ok_or_else(gone)?;
                self.touched.extend(state.get(ticket.slot).map(|partition| (ticket.slot, partition.tenure)));
                state.settle(ticket, true);
                lot.ticket = None;
            }
            Ok(())
        })
    }

    /// The offsets to commit, and who we are while we own them. A broker checks only the latter, so
    /// the two are read in one step.
    pub(crate) async fn offer(&mut self) -> Result<(Membership, Vec<(TopicPartition, i64, i32)>)> {
        let shared = &*self.shared;
        let offered = shared.wait_for(|state| {
            let is_ours =
                |&(slot, tenure)| state.get(slot).is_some_and(|p| p.tenure == tenure && p.is_ours());
            if !self.touched.iter().all(is_ours) {
                return Some(Err(gone()));
            }
            let membership = state.membership().filter(|_| !state.is_between_generations)?;
            Some(Ok((membership, Entry::due(state))))
        });
        let (membership, entries) = timeout(shared.cluster.request_timeout, offered)
            .await
            .map_err(|_| Error::new(ErrorKind::Timeout, "the group is still rebalancing"))??;
        self.offered = entries;
        let offsets = self
            .offered
            .iter()
            .map(|entry| (entry.name.clone(), entry.position.offset, entry.position.epoch));
        Ok((membership, offsets.collect()))
    }

    pub(crate) fn confirm(&mut self) {
        self.touched.clear();
        self.shared.with(|state| {
            for entry in self.offered.drain(..) {
                entry.confirm(state);
            }
        });
    }

    /// Reads again from the committed offsets. The coordinator withholds those until the transaction
    /// has ended, so this is right even if its outcome is unknown.
    pub(crate) fn rewind(&mut self) {
        self.offered.clear();
        self.shared.with(|state| {
            for (slot, tenure) in std::mem::take(&mut self.touched) {
                if state.get(slot).is_some_and(|partition| partition.tenure == tenure) {
                    state.restart(slot, Partition::reload);
                }
            }
        });
        // If the group has moved on without us, or a topic is gone, this is how we find out.
        self.shared.refresher.request();
        self.shared.offsets.iter().for_each(|offsets| offsets.heartbeat_now.notify_one());
    }
}

fn gone() -> Error {
    Error::new(ErrorKind::NotAssigned, "a partition that it had read from has been taken away")
}
