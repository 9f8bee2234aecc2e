//! A transactional sender is taken for dead and replaced, and then wakes up beside its successor.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Story;
use crate::history::{Entry, Fact};

/// The scenario makes the first sender transactional.
const SEAT: u16 = 0;

impl Story {
    pub(super) fn make_zombie(&mut self, sleep: Duration) {
        let Some(process) = self.holder(SEAT) else { return };
        // One that has yet to take the id would take it from its successor, and rightly.
        let has_the_id = |entries: &[Entry]| {
            let mut facts =
                entries.iter().filter(|entry| entry.actor.process() == process).map(|entry| &entry.fact);
            let last = facts.rfind(|fact| matches!(fact, Fact::TookTransactionalId { .. } | Fact::Ended));
            matches!(last, Some(Fact::TookTransactionalId { .. }))
        };
        if let Some(signals) = self.world.signals(process).filter(|_| self.world.recall(has_the_id)) {
            signals.is_replaced.store(true, Ordering::Relaxed);
            self.world.freeze(process, sleep);
            self.zombies.push(process);
            self.fill(SEAT);
        }
    }
}
