//! The situations from production that a seed can add to its faults.
//!
//! Each scenario leaves out the faults under which Kafka itself gives no guarantee in that situation.
//! Otherwise the checker would have to allow the very failure that the scenario looks for.

use std::time::Duration;

use super::config::{Config, FaultKind, METADATA_LIMIT, OLD_VERSIONS, millis};
use super::network::NetworkFaults;
use crate::history::{Expectation, ProducerMode, Semantics};
use crate::rng::SeededRng;
use crate::workload::{ConsumeMode, GroupMode, ProducerSpec};

/// The client's default.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scenario {
    /// No special situation, only the faults.
    Ordinary,
    /// UNKNOWN_SERVER_ERROR is the only fault.
    ServerErrors,
    /// Large records cross links on which a transfer can outlast the request timeout.
    SlowLink,
    /// Records without a key are sent steadily, and one broker cannot take its share.
    SlowBroker,
    /// Nothing is sent for longer than offsets and producer ids are kept, and then the members restart.
    Quiet,
    RecreatedTopic,
    ForeignBroker,
    /// The topic has one replica, and the group starts while a broker is down.
    OfflinePartition,
    /// Each member speaks the classic protocol or KIP-848, so the group is upgraded and downgraded.
    MixedProtocols,
    Zombie,
    /// The group stops while it has gaps, and an operator moves its offsets back.
    OffsetReset,
    /// A busy topic has a hot key, and keys get stuck, so that commits have many gaps.
    StuckKeys,
}

/// Which connections are slow.
#[derive(Clone, Copy, Debug)]
pub(super) struct SlowLink {
    pub(super) bytes_per_second: usize,
    /// `None` stands for all.
    pub(super) broker: Option<i32>,
    pub(super) of_producers: bool,
    pub(super) of_members: bool,
}

impl Scenario {
    /// The slow and the quiet scenarios take the most CPU time, so they are rarer.
    pub(super) fn pick(rng: &SeededRng) -> Self {
        match rng.below(50) {
            0 => Self::SlowBroker,
            1..3 => Self::ServerErrors,
            3..6 => Self::SlowLink,
            6..9 => Self::Quiet,
            9..13 => Self::RecreatedTopic,
            13..15 => Self::ForeignBroker,
            15..18 => Self::OfflinePartition,
            18..23 => Self::MixedProtocols,
            23..25 => Self::Zombie,
            25..27 => Self::OffsetReset,
            27..31 => Self::StuckKeys,
            _ => Self::Ordinary,
        }
    }

    /// The other scenarios are about committed offsets, group protocols or producers.
    pub(super) fn pick_for_share_group(rng: &SeededRng) -> Self {
        match rng.below(20) {
            0 => Self::ServerErrors,
            1 => Self::SlowLink,
            2 => Self::ForeignBroker,
            3 => Self::OfflinePartition,
            _ => Self::Ordinary,
        }
    }

    /// One seed in this many has no faults besides the scenario.
    pub(super) fn fault_free_odds(self) -> u64 {
        match self {
            Self::Ordinary => 8,
            Self::StuckKeys => 3,
            Self::ServerErrors | Self::SlowBroker => 1,
            _ => 2,
        }
    }
}

impl Config {
    pub(super) fn adapt_to_scenario(&mut self, rng: &SeededRng) {
        match self.scenario {
            Scenario::Ordinary => {}
            Scenario::ServerErrors => self.faults.push(FaultKind::ServerError),
            Scenario::SlowLink => self.add_slow_link(rng),
            Scenario::SlowBroker => self.add_slow_broker(rng),
            Scenario::Quiet => self.add_quiet_time(rng),
            Scenario::RecreatedTopic => self.add_recreation(),
            Scenario::ForeignBroker => self.add_foreign_broker(),
            Scenario::OfflinePartition => self.add_offline_partition(rng),
            Scenario::MixedProtocols => self.mix_protocols(rng),
            Scenario::Zombie => self.add_zombies(rng),
            Scenario::OffsetReset => self.add_offset_reset(),
            Scenario::StuckKeys => self.add_stuck_keys(rng),
        }
    }

    fn add_slow_link(&mut self, rng: &SeededRng) {
        use FaultKind::*;
        // The backlog uses much of the drain's time limit, so only quick faults are kept.
        self.keep_only(&[MoveLeader, MoveCoordinator, RestartBroker, GrowTopic]);
        let (of_producers, of_members) = rng.pick(&[(true, true), (true, false), (false, true)]);
        let broker = rng.one_in(4).then_some(1);
        let bytes_per_second = rng.pick(&[20_000, 20_000, 60_000]);
        self.slow_link = Some(SlowLink { bytes_per_second, broker, of_producers, of_members });
        self.request_timeout = millis(rng, &[1500, 3000, 30_000]);
        self.member.buffer_bytes = rng.pick(&[64 << 10, 32 << 20, 32 << 20]);
        let max_request_bytes = rng.one_in(3).then_some(30_000);
        if max_request_bytes.is_some() {
            // Each broker then leads several partitions, so a request can hold several batches.
            self.partitions = 7;
        }
        // Each seek fetches a large batch again, and seeks can come faster than the link carries those
        // batches.
        self.member.seeks = false;
        self.producers.truncate(1);
        self.producers[0] = ProducerSpec {
            batch_bytes: rng.pick(&[16 << 10, 256 << 10, 256 << 10]),
            buffer_bytes: None,
            timeout: DELIVERY_TIMEOUT,
            burst: 100,
            pause: 3000,
            large_records: 100,
            max_request_bytes,
            ..self.producers[0].clone()
        };
        if self.producers[0].batch_bytes > self.member.buffer_bytes {
            // Such a batch cannot be kept while its partition is paused, so each pause fetches it again too.
            self.member.uses_control = false;
        }
        self.actions = self.actions.min(10);
    }

    /// If the slow broker got its even share of the records, the buffer would fill in ten seconds.
    fn add_slow_broker(&mut self, rng: &SeededRng) {
        let broker = Some(rng.pick(&[1, 2, 3]));
        self.slow_link =
            Some(SlowLink { bytes_per_second: 5000, broker, of_producers: true, of_members: false });
        self.producers = vec![ProducerSpec {
            mode: ProducerMode::Idempotent,
            batch_bytes: 16 << 10,
            buffer_bytes: Some(600_000),
            linger: None,
            timeout: DELIVERY_TIMEOUT,
            burst: 1,
            pause: 40,
            large_records: 400,
            is_steady: true,
            max_request_bytes: None,
            has_hot_key: false,
        }];
        self.expectations.push(Expectation::NoBackpressure);
        self.partitions = rng.pick(&[3, 6]);
        self.actions = 0;
        self.member.work = 4;
    }

    fn add_quiet_time(&mut self, rng: &SeededRng) {
        use FaultKind::*;
        // Offsets do expire if no member can reach the coordinator for the whole retention.
        self.keep_only(&[MoveLeader, MoveCoordinator, RestartBroker, CrashProcess, FailStore]);
        self.retention = Some(millis(rng, &[60_000, 90_000]));
        // These values are closer to the defaults, under which connections fall idle. They also take less CPU
        // time.
        self.metadata_max_age = Duration::from_secs(300);
        self.member.session = Duration::from_secs(12);
        self.member.commit_interval = self.member.commit_interval.max(Duration::from_millis(700));
        self.actions = self.actions.min(10);
        if rng.one_in(3) {
            self.start_at_latest();
        }
    }

    fn add_recreation(&mut self) {
        use FaultKind::*;
        // Where a request names its topic, one that is delayed or retried can reach the new topic.
        if !self.has_topic_ids() {
            self.keep_only(&[MoveLeader, MoveCoordinator, CrashProcess, GrowTopic]);
        }
        self.faults.retain(|fault| *fault != Truncate);
        // Topic ids have no order, so a client assumes that an id it has never seen is the newest.
        self.network_faults.replays_only_own_responses = true;
        self.expectations.clear();
        // Offsets that the user keeps have no topic id.
        self.member.seeks = false;
        if self.member.semantics == Semantics::ExactlyOnceStore {
            self.member.semantics = Semantics::AtLeastOnce;
        }
    }

    fn add_foreign_broker(&mut self) {
        use FaultKind::*;
        // A client may follow the other cluster once no broker of ours answers.
        self.keep_only(&[ErrorCode, MoveLeader, MoveCoordinator, CrashProcess, FreezeProcess, FailStore]);
        self.faults.extend([ForeignBroker; 2]);
        self.expectations.clear();
    }

    fn add_offline_partition(&mut self, rng: &SeededRng) {
        // Moving a leader would add a replica.
        self.faults.retain(|fault| *fault != FaultKind::MoveLeader);
        self.replicas = 1;
        self.partitions = self.partitions.max(2);
        if rng.one_in(2) {
            self.start_at_latest();
        }
    }

    fn mix_protocols(&mut self, rng: &SeededRng) {
        use GroupMode::*;
        self.member.group_mode =
            rng.pick(&[Range, RoundRobin, Cooperative, Cooperative, Cooperative, AnyAssignor]);
        if self.max_versions == OLD_VERSIONS {
            self.max_versions = &[];
        }
        self.partitions = self.partitions.max(3);
        // A member epoch skips a number when two members join between two heartbeats.
        self.pause = self.pause.min(rng.pick(&[300, 3000]));
        if !self.expectations.is_empty() {
            self.actions = self.actions.min(14);
            // A static member leaves when its session ends, and the group may not be stable then.
            self.member.is_static = false;
        }
    }

    fn add_zombies(&mut self, rng: &SeededRng) {
        self.producers[0].mode = ProducerMode::Transactional;
        self.faults.retain(|fault| *fault != FaultKind::Truncate);
        self.faults.extend([FaultKind::Zombie; 2]);
        self.reserves_abort_epoch = rng.one_in(3);
    }

    fn add_offset_reset(&mut self) {
        self.member.semantics = Semantics::AtLeastOnce;
        self.member.consume_mode = ConsumeMode::PerKey;
        // An operator's offset has no leader epoch.
        self.faults.retain(|fault| *fault != FaultKind::Truncate);
    }

    fn add_stuck_keys(&mut self, rng: &SeededRng) {
        self.producers.truncate(1);
        self.producers[0] =
            ProducerSpec { burst: 30, pause: 1500, has_hot_key: true, ..self.producers[0].clone() };
        if self.expectations.is_empty() && rng.one_in(2) {
            self.producers[0].mode = ProducerMode::Idempotent;
            self.faults.extend([FaultKind::Truncate; 3]);
        }
        let member = &mut self.member;
        member.semantics = rng.pick(&[Semantics::AtLeastOnce, Semantics::ExactlyOnceKafka]);
        member.consume_mode = ConsumeMode::PerKey;
        member.buffer_bytes = rng.pick(&[256 << 10, 32 << 20]);
        member.seeks = member.semantics == Semantics::AtLeastOnce
            && !self.faults.contains(&FaultKind::Truncate)
            && rng.one_in(2);
        self.metadata_limit = rng.pick(&[20, 40, 64, 100, METADATA_LIMIT, METADATA_LIMIT]);
        self.partitions = self.partitions.min(2);
        self.pause = 3000;
    }

    /// A member with manual commits does not commit its start, and a seek could go back before the start. The
    /// checker also cannot know the start of a partition that is added or truncated. So these are left out.
    fn start_at_latest(&mut self) {
        self.member.starts_at_latest = !self.member.commits_manually();
        self.member.seeks = false;
        self.faults.retain(|fault| !matches!(fault, FaultKind::GrowTopic | FaultKind::Truncate));
    }

    /// Keeps only these kinds of fault, and turns the network's faults off.
    pub(super) fn keep_only(&mut self, faults: &[FaultKind]) {
        self.faults.retain(|fault| faults.contains(fault));
        self.network_faults = NetworkFaults::default();
    }
}
