//! Where in a log each leader epoch began (KIP-101).

use crate::wire::messages::EpochEnd;

struct EpochStart {
    epoch: i32,
    offset: i64,
}

/// Both the epochs and the offsets rise.
#[derive(Default)]
pub(super) struct EpochHistory(Vec<EpochStart>);

impl EpochHistory {
    /// Epochs that are left with no records are forgotten.
    pub(super) fn begin(&mut self, epoch: i32, offset: i64) {
        self.0.retain(|start| start.offset < offset);
        self.0.push(EpochStart { epoch, offset });
    }

    /// Forgets the epochs that ended before the log's new start.
    pub(super) fn raise_start(&mut self, offset: i64) {
        let begun = self.0.partition_point(|start| start.offset <= offset);
        if let Some(current) = begun.checked_sub(1) {
            self.0[current].offset = offset;
            self.0.drain(..current);
        }
    }

    /// The latest epoch that is not above `epoch`, and its end offset. `None` if `epoch` is above every known
    /// one.
    pub(super) fn end_of(&self, epoch: i32, log_end: i64) -> Option<EpochEnd> {
        let (earlier, later) = self.0.split_at(self.0.partition_point(|start| start.epoch <= epoch));
        let known = earlier.last().map(|start| start.epoch);
        match later.first() {
            Some(next) => Some(EpochEnd { epoch: known.unwrap_or(epoch), end_offset: next.offset }),
            None => (known == Some(epoch)).then_some(EpochEnd { epoch, end_offset: log_end }),
        }
    }
}
