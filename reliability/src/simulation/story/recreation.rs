//! An operator deletes the input topic, and creates another of the same name.

use std::time::Duration;

use ottla::testing::{ApiKey, Fault};

use super::{Outcome, PATIENCE, Story, TOPIC};
use crate::history::{Actor, Fact};

/// Where a request names its topic, a client can only check the topic's id first. The request must
/// arrive before the next topic does.
const GAP_WITHOUT_TOPIC_IDS: Duration = Duration::from_millis(300);
const BACKLOG: usize = 100;

impl Story {
    pub(super) fn recreate_topic(&mut self) -> Outcome {
        self.restart_brokers(Duration::MAX)?;
        self.world.cluster.clear_faults();
        // The senders then hold batches that the old topic has stored, and that its members may have read.
        if self.chance.one_in(3) {
            self.inject(Fault::drop_response(ApiKey::Produce).times(usize::MAX));
            self.world.pass(Duration::from_millis(700));
        }
        // A member that sleeps through it all finds a topic that is long enough for its old offsets.
        let sleeper = self.holder(self.first_member()).filter(|_| self.chance.one_in(2));
        if let Some(process) = sleeper {
            self.world.freeze(process, self.plot.member.session / 2);
        }
        self.ask(|survey| async move { Ok(survey.client.admin().delete_topic(TOPIC).await?) })?;
        self.world.journal.note(Fact::TopicDeleted);
        self.world.cluster.clear_faults();

        let gap =
            if sleeper.is_some() || self.chance.one_in(2) { Duration::ZERO } else { self.chance.time(4000) };
        self.world.pass(if self.plot.has_topic_ids() { gap } else { gap + GAP_WITHOUT_TOPIC_IDS });
        if self.chance.one_in(3) {
            self.partitions = self.chance.pick(&[1, 2, 3, 5]);
        }
        let (partitions, replicas) = (self.partitions, self.plot.replicas);
        self.world.journal.note(Fact::TopicCreated);
        self.ask(|survey| async move { survey.create_topic(TOPIC, partitions, replicas).await })?;
        if !self.plot.has_topic_ids() {
            self.world.journal.note(Fact::WritesGoByName);
        }
        if let Some(process) = sleeper {
            self.send_to(Vec::from_iter((0..partitions).cycle().take(BACKLOG)), Actor(0, 4))?;
            if self.chance.one_in(2) {
                self.note(format!("stop process {process}"));
                self.end_processes(&[process], self.world.now() + PATIENCE)?;
                self.world.pass(self.plot.member.session);
                self.fill(self.first_member());
            }
        }
        Ok(())
    }
}
