//! An operator deletes the input topic, and creates another of the same name.

use std::time::Duration;

use super::{Outcome, Story, TOPIC};
use crate::history::Fact;

/// Where a request names its topic, a client can only check the topic's id first. The request must
/// arrive before the next topic does.
const GAP_WITHOUT_TOPIC_IDS: Duration = Duration::from_millis(300);

impl Story {
    pub(super) fn recreate_topic(&mut self) -> Outcome {
        self.restart_brokers(Duration::MAX)?;
        self.world.cluster.clear_faults();
        self.ask(|survey| async move { Ok(survey.client.admin().delete_topic(TOPIC).await?) })?;
        self.world.journal.note(Fact::TopicDeleted);

        let gap = if self.chance.one_in(2) { Duration::ZERO } else { self.chance.time(4000) };
        self.world.pass(if self.plot.max_versions.is_empty() { gap } else { gap + GAP_WITHOUT_TOPIC_IDS });
        if self.chance.one_in(3) {
            self.partitions = self.chance.pick(&[1, 2, 3, 5]);
        }
        let (partitions, replicas) = (self.partitions, self.plot.replicas);
        self.world.journal.note(Fact::TopicCreated);
        self.ask(|survey| async move { survey.create_topic(TOPIC, partitions, replicas).await })
    }
}
