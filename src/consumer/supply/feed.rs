//! One lane's way to its messages.

use std::sync::Arc;

use tokio::sync::Notify;

use super::{Lot, Scope, Source};
use crate::StartAt;
use crate::consumer::reader::Reader;
use crate::consumer::state::{Position, Step};

/// A larger lot would save no time, and a handler that keeps one message pins its whole lot.
const MAX_LOT_BYTES: usize = 64 << 10;

pub(crate) struct Feed {
    reader: Reader,
    scope: Scope,
    bell: Arc<Notify>,
    lane_bytes: usize,
    share: usize,
}

pub(crate) enum Next {
    Lot(Lot),
    /// The end that was asked for has been reached.
    End,
    /// Nothing for now.
    Wait,
}

impl Feed {
    /// The run rings `bell` when the lane should look again.
    pub(crate) fn new(source: &Source, scope: Scope, bell: Arc<Notify>) -> Self {
        let lane_bytes = source.lane_bytes();
        Self { reader: Reader::new(source.0.clone()), scope, bell, lane_bytes, share: lane_bytes }
    }

    /// Takes up to `limit` messages of one partition.
    pub(crate) fn take(&mut self, limit: usize) -> Next {
        loop {
            let step = self.reader.shared.with(|state| {
                if let Scope::One { .. } = self.scope {
                    self.share = self.lane_bytes / state.partition_count().max(1);
                }
                state.lane_step(self.scope, limit, MAX_LOT_BYTES.min(self.share / 2))
            });
            match step {
                Step::Take(handover) => return Next::Lot(Lot::new(&self.reader.shared, handover)),
                Step::Decode(decoding) => drop(self.reader.decode(&decoding)),
                Step::End => return Next::End,
                Step::Wait | Step::WaitForAck | Step::Fail(_) => return Next::Wait,
            }
        }
    }

    /// The memory that this lane may hold.
    pub(crate) fn share(&self) -> usize {
        self.share
    }

    /// Ends when there may be new messages, or those in hand may no longer be wanted.
    pub(crate) async fn changed(&self) {
        self.bell.notified().await;
    }

    #[inline]
    pub(crate) async fn let_others_run(&mut self) {
        self.reader.let_others_run().await;
    }

    /// Reads the lane's one partition from `offset`, or else from where the consumer starts.
    pub(crate) fn resume_at(&self, offset: Option<i64>) {
        self.reader.shared.with(|state| {
            let Some((slot, partition)) = state.in_scope(self.scope) else { return };
            let start = state.bounds.start(&partition.name);
            state.restart(slot, |partition| match offset {
                Some(offset) => partition.start(StartAt::Offset(offset)),
                None if self.reader.shared.settings.requires_committed_offset => {}
                None => partition.start(start),
            });
            state.update(slot, |partition| {
                if offset.is_none() && self.reader.shared.settings.requires_committed_offset {
                    partition.halt_without_offset();
                }
            });
        });
    }

    /// Where the lane's one partition starts, once that is known. `None` if it starts at its first record.
    pub(crate) async fn start_to_store(&self) -> Option<i64> {
        let start = self.reader.shared.wait_for(|state| {
            let Some((_, partition)) = state.in_scope(self.scope) else { return Some(None) };
            if state.bounds.start(&partition.name) == StartAt::Earliest {
                return Some(None);
            }
            partition.progress.position.map(|position| Some(position.offset))
        });
        start.await
    }

    /// Where the lane's one partition ends, once it has been read to there and while it is ours to commit.
    pub(crate) fn end_reached(&self) -> Option<i64> {
        self.reader.shared.with(|state| {
            let (_, partition) = state.in_scope(self.scope).filter(|_| !state.is_stopping())?;
            let has_records = state.bounds.has_records(&partition.name);
            let position = partition.progress.position.map(|Position { offset, .. }| offset);
            position.filter(|_| has_records && partition.is_flowing() && partition.has_reached_end())
        })
    }
}
