//! The reassignment of a partition to other brokers (KIP-455).

use super::Partition;

/// A reassignment that waits for a stopped broker. Copying takes no time, so any other ends at once.
pub(crate) struct Reassignment {
    pub(crate) from: Vec<i32>,
    pub(crate) to: Vec<i32>,
}

impl Partition {
    pub(crate) fn start_reassignment(&mut self, to: Vec<i32>, running: &[i32]) {
        let from = self.reassignment.take().map_or_else(|| self.replicas.clone(), |earlier| earlier.from);
        self.replicas = to.iter().chain(from.iter().filter(|id| !to.contains(id))).copied().collect();
        self.reassignment = Some(Reassignment { from, to });
        self.finish_reassignment(running);
    }

    pub(crate) fn finish_reassignment(&mut self, running: &[i32]) {
        let has_caught_up = |Reassignment { from, to }: &mut Reassignment| {
            to.iter().all(|id| running.contains(id) || from.contains(id))
                && to.iter().any(|id| running.contains(id))
        };
        if let Some(finished) = self.reassignment.take_if(has_caught_up) {
            self.replicas = finished.to;
        }
        self.replace_removed_leader(running);
    }

    /// Returns whether a reassignment was in progress.
    pub(crate) fn cancel_reassignment(&mut self, running: &[i32]) -> bool {
        let Some(cancelled) = self.reassignment.take() else { return false };
        self.replicas = cancelled.from;
        self.replace_removed_leader(running);
        true
    }

    fn replace_removed_leader(&mut self, running: &[i32]) {
        if self.leader.is_some_and(|id| !self.replicas.contains(&id)) {
            self.set_leader(self.in_sync(running).first().copied());
        }
    }
}
