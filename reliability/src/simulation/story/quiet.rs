//! A time in which nothing is sent. It stands for weeks, since the cluster's retention is short.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Outcome, Story};
use crate::history::Fact;
use crate::simulation::network::IDLE_LIMIT;

/// The senders and the members may still be busy for this long.
const MARGIN: Duration = Duration::from_secs(15);

impl Story {
    pub(super) fn fall_quiet(&mut self) -> Outcome {
        self.restart_brokers(Duration::MAX)?;
        let retention = self.plot.retention.ok_or("the plot has no retention")?;
        let time = if self.chance.one_in(2) { retention } else { IDLE_LIMIT } + MARGIN;
        self.note(format!("be quiet for {time:?}"));
        self.set_quiet(true);
        self.world.pass(time);
        // Kafka keeps the offsets of a topic for as long as a member subscribes to it.
        let restarts = !self.chance.one_in(4);
        if restarts {
            self.empty_the_group()?;
        }
        self.world.journal.note(Fact::QuietEnded);
        self.set_quiet(false);
        if restarts {
            // A member that starts at the latest offset skips what is sent now, if its offsets are gone.
            self.world.pass(Duration::from_secs(2));
            self.fill_member_seats();
        }
        Ok(())
    }

    fn set_quiet(&self, is_quiet: bool) {
        let senders = (0..self.first_member()).filter_map(|seat| self.world.signals(self.holder(seat)?));
        senders.for_each(|signals| signals.is_quiet.store(is_quiet, Ordering::Relaxed));
    }
}
