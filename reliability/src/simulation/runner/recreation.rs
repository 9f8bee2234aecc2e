//! An operator deletes the input topic, and creates another of the same name.

use std::time::Duration;

use ottla::testing::{ApiKey, Fault};

use super::{BoxResult, CALL_TIMEOUT, Runner, TOPIC};
use crate::history::{Actor, Event};

/// Without topic ids in requests, a client can only check the topic's id before it sends. The request must
/// then arrive before the new topic is created, and this gap ensures that.
const GAP_WITHOUT_TOPIC_IDS: Duration = Duration::from_millis(300);
const BACKLOG: usize = 100;

impl Runner {
    pub(super) fn recreate_topic(&mut self) -> BoxResult {
        self.restart_brokers(Duration::MAX)?;
        self.world.cluster.clear_faults();
        // The producers then retry batches that the old topic has stored, and that the members may have read.
        if self.rng.one_in(3) {
            self.inject(Fault::drop_response(ApiKey::Produce).times(usize::MAX));
            self.world.advance(Duration::from_millis(700));
        }
        // A member that is frozen throughout wakes up to a new topic in which its old offsets are valid.
        let frozen = self.process_in(self.first_member_slot()).filter(|_| self.rng.one_in(2));
        if let Some(process) = frozen {
            self.world.freeze(process, self.config.member.session / 2);
        }
        self.inspect(|inspector| async move { Ok(inspector.client.admin().delete_topic(TOPIC).await?) })?;
        self.world.journal.note(Event::TopicDeleted);
        self.world.cluster.clear_faults();

        let gap = if frozen.is_some() || self.rng.one_in(2) { Duration::ZERO } else { self.rng.time(4000) };
        self.world.advance(if self.config.has_topic_ids() { gap } else { gap + GAP_WITHOUT_TOPIC_IDS });
        if self.rng.one_in(3) {
            self.partitions = self.rng.pick(&[1, 2, 3, 5]);
        }
        let partitions = self.partitions;
        let replicas = self.config.replicas;
        self.world.journal.note(Event::TopicCreated);
        self.inspect(|inspector| async move { inspector.create_topic(TOPIC, partitions, replicas).await })?;
        if !self.config.has_topic_ids() {
            self.world.journal.note(Event::WritesGoByName);
        }
        if let Some(process) = frozen {
            self.send_to(Vec::from_iter((0..partitions).cycle().take(BACKLOG)), Actor(0, 4))?;
            if self.rng.one_in(2) {
                self.note_fault(format!("stop process {process}"));
                self.end_processes(&[process], self.world.now() + CALL_TIMEOUT)?;
                self.world.advance(self.config.member.session);
                self.start_process(self.first_member_slot());
            }
        }
        Ok(())
    }
}
