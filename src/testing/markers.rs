//! Ends transactions in the partitions and groups that they wrote to.

use tokio::time::Instant;

use super::coordinator::choose_coordinator;
use super::state::{Shared, State};
use super::transaction::Markers;

impl State {
    pub(super) fn transaction_coordinator(&self, id: &str) -> Option<i32> {
        choose_coordinator(id, &self.running_brokers())
    }

    /// Forgets a transactional id that has been idle for too long. Each request for it asks first.
    pub(super) fn expire_transactional_id(&mut self, now: Instant, id: &str) {
        let expiration = self.policies.transactional_id_expiration;
        if self.transactions.get(id).is_some_and(|known| known.idle_time(now) >= expiration) {
            self.transactions.remove(id);
        }
    }

    /// Writes the markers that this transactional id owes, if any.
    pub(super) fn write_markers(&mut self, shared: &Shared, id: &str) {
        let markers = self.transactions.get_mut(id).and_then(|known| known.markers.take());
        let Some(Markers { holder, committed, scope }) = markers else { return };
        for partition in scope.partitions {
            let topic = self.topics.get_mut(partition.topic());
            if let Some(found) = topic.and_then(|it| it.partitions.get_mut(partition.partition() as usize)) {
                found.append_marker(holder.id, holder.epoch, committed, shared.clock.now_millis());
            }
        }
        for group in scope.groups {
            let group = self.group(&group);
            let pending = group.pending_offsets.remove(&holder.id).filter(|_| committed);
            for (partition, offset) in pending.into_iter().flatten() {
                let Some(offset) = offset else { continue };
                let offsets = group.offsets.entry(partition.topic().to_owned()).or_default();
                offsets.insert(partition.partition(), offset);
            }
        }
        shared.partitions_changed.notify_waiters();
    }

    /// Aborts the transactions whose time is up, and returns the next deadline.
    pub(super) fn time_out_transactions(&mut self, shared: &Shared, now: Instant) -> Option<Instant> {
        let mut late = Vec::new();
        for (id, known) in &mut self.transactions {
            if known.deadline().is_some_and(|deadline| deadline <= now) {
                known.fence(now, self.has_transactions_v2);
                late.push(id.clone());
            }
        }
        late.iter().for_each(|id| self.write_markers(shared, id));
        self.transactions.values().filter_map(|known| known.deadline()).min()
    }
}
