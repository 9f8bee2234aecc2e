//! Moving a partition to other brokers.

use super::Partition;

/// A move that waits for a stopped broker. Copying takes no time, so no other lasts.
pub(crate) struct Move {
    pub(crate) from: Vec<i32>,
    pub(crate) to: Vec<i32>,
}

impl Partition {
    pub(crate) fn start_move(&mut self, to: Vec<i32>, running: &[i32]) {
        let from = self.moving.take().map_or_else(|| self.replicas.clone(), |earlier| earlier.from);
        self.replicas = to.iter().chain(from.iter().filter(|id| !to.contains(id))).copied().collect();
        self.moving = Some(Move { from, to });
        self.finish_move(running);
    }

    pub(crate) fn finish_move(&mut self, running: &[i32]) {
        let has_caught_up = |Move { from, to }: &mut Move| {
            to.iter().all(|id| running.contains(id) || from.contains(id))
                && to.iter().any(|id| running.contains(id))
        };
        if let Some(finished) = self.moving.take_if(has_caught_up) {
            self.replicas = finished.to;
        }
        self.depose_outsider(running);
    }

    /// Returns whether there was a move.
    pub(crate) fn cancel_move(&mut self, running: &[i32]) -> bool {
        let Some(cancelled) = self.moving.take() else { return false };
        self.replicas = cancelled.from;
        self.depose_outsider(running);
        true
    }

    fn depose_outsider(&mut self, running: &[i32]) {
        if self.leader.is_some_and(|id| !self.replicas.contains(&id)) {
            self.set_leader(self.in_sync(running).first().copied());
        }
    }
}
