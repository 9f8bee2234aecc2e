//! Ends transactions in the partitions and groups that they wrote to.

use tokio::time::Instant;

use super::Markers;
use crate::testing::groups::choose_coordinator;
use crate::testing::state::{Shared, State};

impl State {
    pub(crate) fn transaction_coordinator(&self, id: &str) -> Option<i32> {
        choose_coordinator(id, &self.running_brokers())
    }

    /// Removes a transactional id that has been idle for too long. Every request for an id calls this first.
    pub(crate) fn expire_transactional_id(&mut self, now: Instant, id: &str) {
        let expiration = self.config.transactional_id_expiration;
        if self.transactions.get(id).is_some_and(|transaction| transaction.idle_time(now) >= expiration) {
            self.transactions.remove(id);
        }
    }

    /// Writes this transactional id's pending markers, if any, and applies its pending offsets if it
    /// committed.
    pub(crate) fn write_markers(&mut self, shared: &Shared, id: &str) {
        let markers = self.transactions.get_mut(id).and_then(|transaction| transaction.markers.take());
        let Some(Markers { producer, committed, participants }) = markers else { return };
        for partition in participants.partitions {
            let topic = self.topics.get_mut(partition.topic());
            if let Some(found) = topic.and_then(|it| it.partitions.get_mut(partition.partition() as usize)) {
                found.append_marker(producer.id, producer.epoch, committed, shared.clock.now_millis());
            }
        }
        for group in participants.groups {
            let group = self.group(&group);
            let pending = group.pending_offsets.remove(&producer.id).filter(|_| committed);
            for (partition, offset) in pending.into_iter().flatten() {
                let Some(offset) = offset else { continue };
                let offsets = group.offsets.entry(partition.topic().to_owned()).or_default();
                offsets.insert(partition.partition(), offset);
            }
        }
        shared.partitions_changed.notify_waiters();
    }

    /// Aborts the transactions whose time is up, and returns the next deadline.
    pub(crate) fn time_out_transactions(&mut self, shared: &Shared, now: Instant) -> Option<Instant> {
        let mut timed_out = Vec::new();
        for (id, transaction) in &mut self.transactions {
            if transaction.deadline().is_some_and(|deadline| deadline <= now) {
                transaction.fence(now, self.has_transactions_v2);
                timed_out.push(id.clone());
            }
        }
        for id in &timed_out {
            self.write_markers(shared, id);
        }
        self.transactions.values().filter_map(|transaction| transaction.deadline()).min()
    }
}
