//! How a story starts: what the checker is told, and the group's first start if that is special.

use std::time::Duration;

use super::{Outcome, Scenario, Story, TOPIC};
use crate::history::{Actor, Entry, Fact};

/// By then a member has joined, and has found and committed where it starts.
const TIME_TO_START: Duration = Duration::from_secs(8);
/// For the records of healthy partitions. It is shorter than the default request timeout, so that no
/// member may wait for the offline partition first.
const TIME_TO_DELIVER: Duration = Duration::from_secs(15);

impl Story {
    /// Ends with the senders running.
    pub(super) fn start(&mut self) -> Outcome {
        let journal = self.world.journal.clone();
        self.plot.expectations.iter().for_each(|expectation| journal.note(Fact::Expected(*expectation)));
        if self.plot.scenario == Scenario::MixedProtocols {
            journal.note(Fact::MixedProtocols);
        }

        let starts_at_latest = self.plot.member.starts_at_latest;
        if starts_at_latest {
            self.send_to(Vec::from_iter((0..self.partitions).cycle().take(10)), Actor::BEFORE_THE_START)?;
            for partition in 0..self.partitions {
                let offset =
                    self.world.cluster.end_offset((TOPIC, partition)).ok_or("the partition is gone")?;
                journal.note(Fact::StartsAt { partition, offset });
            }
        }
        if self.plot.scenario == Scenario::OfflinePartition {
            self.start_with_an_offline_partition()?;
        } else if starts_at_latest {
            self.start_first_member();
        }
        if starts_at_latest {
            self.empty_the_group()?;
        }
        (0..self.first_member()).for_each(|seat| self.fill(seat));
        if starts_at_latest {
            // The next member skips what is sent now, unless the first one has committed its start.
            self.world.pass(Duration::from_secs(2));
        }
        Ok(())
    }

    fn start_first_member(&mut self) {
        self.fill(self.first_member());
        self.world.pass(TIME_TO_START);
    }

    fn start_with_an_offline_partition(&mut self) -> Outcome {
        let broker = self.world.cluster.leader((TOPIC, 0)).ok_or("the partition has no leader")?;
        self.note(format!("stop broker {broker}"));
        self.stop_broker(broker, Duration::ZERO)?;
        self.start_first_member();
        if self.chance.one_in(2) {
            self.empty_the_group()?;
            self.start_first_member();
        }
        let is_healthy = |partition: &u32| self.world.cluster.leader((TOPIC, *partition)).is_some();
        let ids = self.send_to(Vec::from_iter((0..self.partitions).filter(is_healthy)), Actor(0, 2))?;
        let are_delivered =
            |entries: &[Entry]| ids.iter().all(|id| entries.iter().any(|entry| entry.fact.delivers(*id)));
        // The checker says so if the time runs out.
        let _ =
            self.world.pass_until(self.world.now() + TIME_TO_DELIVER, |world| world.recall(are_delivered));
        self.world.journal.note(Fact::Due(ids));
        self.restart_brokers(Duration::MAX)?;
        // This can arrive before the member has found where the partition starts.
        if self.chance.one_in(2) {
            self.send_to(vec![0], Actor(0, 3))?;
        }
        self.world.pass(TIME_TO_START);
        Ok(())
    }
}
