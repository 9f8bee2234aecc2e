//! A period in which nothing is sent. The cluster's retention is short, so this stands for weeks.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{BoxResult, Runner};
use crate::history::Event;
use crate::simulation::network::IDLE_LIMIT;

/// The producers and the members may still be busy for this long.
const MARGIN: Duration = Duration::from_secs(15);

impl Runner {
    pub(super) fn fall_quiet(&mut self) -> BoxResult {
        self.restart_brokers(Duration::MAX)?;
        let retention = self.config.retention.ok_or("the config has no retention")?;
        let time = if self.rng.one_in(2) { retention } else { IDLE_LIMIT } + MARGIN;
        self.note_fault(format!("be quiet for {time:?}"));
        self.set_quiet(true);
        self.world.advance(time);
        // Kafka keeps the offsets of a topic for as long as a member subscribes to it.
        let restarts = !self.rng.one_in(4);
        if restarts {
            self.empty_the_group()?;
        }
        self.world.journal.note(Event::QuietEnded);
        self.set_quiet(false);
        if restarts {
            // A member that starts at the latest offset skips what is sent now, if its offsets are gone.
            self.world.advance(Duration::from_secs(2));
            self.start_members();
        }
        Ok(())
    }

    fn set_quiet(&self, is_quiet: bool) {
        let producers =
            (0..self.first_member_slot()).filter_map(|slot| self.world.signals(self.process_in(slot)?));
        for signals in producers {
            signals.is_quiet.store(is_quiet, Ordering::Relaxed);
        }
    }
}
