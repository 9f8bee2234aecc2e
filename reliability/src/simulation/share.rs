//! The settings of a run whose group is a share group.

use std::time::Duration;

use ottla::testing::TestClusterBuilder;

use super::config::{Config, FaultKind, millis};
use super::scenario::Scenario;
use crate::history::{Expectation, KAFKAS_DELIVERY_LIMIT, Semantics};
use crate::rng::SeededRng;
use crate::workload::{ConsumeMode, ShareOptions};

/// Each fault can use up a delivery of a record that was never handled. No run has this many.
const AMPLE_DELIVERY_LIMIT: u16 = 1000;
/// The client's default.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(25);

/// The seed's last digit decides this, so that it is easy to tell which seeds have a share group.
pub(super) fn has_share_group(seed: u64) -> bool {
    seed % 10 == 9
}

impl Config {
    pub(super) fn use_share_group(&mut self, rng: &SeededRng) {
        use {ConsumeMode::*, FaultKind::*};
        // A share group's start offset has no leader epoch.
        self.faults.retain(|fault| !matches!(fault, Truncate | FailStore));
        self.max_versions = &[];
        let is_fault_free = !self.expectations.is_empty();
        if !is_fault_free && self.scenario == Scenario::Ordinary && rng.one_in(4) {
            self.keep_only(&[MoveCoordinator, GrowTopic]);
            self.faults.push(CrashProcess);
            self.expectations.push(Expectation::LocksHold);
        } else if is_fault_free {
            self.expectations.push(Expectation::LocksHold);
        }
        // A broker sends a whole batch for each few records that are acquired, which a slow link cannot carry in time.
        let is_link_slow = self.slow_link.is_some_and(|link| link.of_members);
        if is_link_slow {
            self.producers[0].batch_bytes = self.producers[0].batch_bytes.min(64 << 10);
        }
        // A series of server errors can refuse every renewal of a short lock.
        let needs_long_locks = self.slow_link.is_some() || self.scenario == Scenario::ServerErrors;
        let member = &mut self.member;
        member.semantics = Semantics::AtLeastOnce;
        member.consume_mode = rng.pick(&[Loop, Loop, PerPartition, Batches]);
        (member.uses_control, member.seeks, member.starts_at_latest) = (false, false, false);
        member.share = Some(ShareOptions {
            lock: millis(rng, if needs_long_locks { &[30_000] } else { &[2000, 4000, 30_000] }),
            delivery_limit: if is_fault_free { KAFKAS_DELIVERY_LIMIT } else { AMPLE_DELIVERY_LIMIT },
            max_record_locks: rng.pick(&[100, 2000]),
            max_acquired: rng.one_in(4).then(|| rng.pick(&[5, 50])).filter(|_| !is_link_slow),
            concurrency: rng.pick(&[1, 4, 16]),
        });

        let mut run = self.run_options(rng);
        run.buffers = false;
        if is_link_slow {
            // After each outage, the member starts again with a few records for each fetch.
            run.longest_outage = run.longest_outage.min(2000);
        }
        if let Some(topics) = &mut run.failure_topics {
            topics.delays.clear();
        }
        if self.expectations.contains(&Expectation::LocksHold) {
            run.close_timeout = Some(CLOSE_TIMEOUT);
        }
        self.member.run = run;
    }
}

pub(super) fn with_group_configs(cluster: TestClusterBuilder, options: &ShareOptions) -> TestClusterBuilder {
    cluster
        .group_config("share.auto.offset.reset", "earliest")
        .group_config("share.isolation.level", "read_committed")
        .group_config("share.record.lock.duration.ms", options.lock.as_millis().to_string())
        .group_config("share.delivery.count.limit", options.delivery_limit.to_string())
        .group_config("share.partition.max.record.locks", options.max_record_locks.to_string())
}
