//! A transactional producer is frozen and replaced, and then wakes up while its replacement is running.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Runner;
use crate::history::{Entry, Event};

/// The scenario makes the first producer transactional.
const SLOT: u16 = 0;

impl Runner {
    pub(super) fn make_zombie(&mut self, sleep: Duration) {
        let Some(process) = self.process_in(SLOT) else { return };
        // A producer that has not initialized its transactional id yet would rightly fence its replacement on
        // waking.
        let has_the_id = |entries: &[Entry]| {
            let mut events =
                entries.iter().filter(|entry| entry.actor.process() == process).map(|entry| &entry.event);
            let last =
                events.rfind(|event| matches!(event, Event::TookTransactionalId { .. } | Event::Ended));
            matches!(last, Some(Event::TookTransactionalId { .. }))
        };
        if let Some(signals) = self.world.signals(process).filter(|_| self.world.with_history(has_the_id)) {
            signals.is_replaced.store(true, Ordering::Relaxed);
            self.world.freeze(process, sleep);
            self.zombies.push(process);
            self.start_process(SLOT);
        }
    }
}
