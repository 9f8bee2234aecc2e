//! The situations of ordinary life in production that a seed can add to its faults.
//!
//! Each leaves out the faults under which Kafka itself gives no guarantee in that situation, since the
//! checker would otherwise have to excuse the very thing that the scenario looks for.

use std::time::Duration;

use super::network::Weather;
use super::plot::{Blow, OLD_VERSIONS, Plot, millis};
use crate::chance::Chance;
use crate::history::{Expectation, Promise, Writes};
use crate::workload::{Sender, Style};

/// The client's default.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scenario {
    /// Only the faults.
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
}

/// Which connections are slow.
#[derive(Clone, Copy, Debug)]
pub(super) struct SlowLink {
    pub(super) bytes_per_second: usize,
    /// `None` stands for all.
    pub(super) broker: Option<i32>,
    pub(super) of_senders: bool,
    pub(super) of_members: bool,
}

impl Scenario {
    /// The slow and the quiet ones cost the most, so they are rarer.
    pub(super) fn pick(chance: &Chance) -> Self {
        match chance.below(50) {
            0 => Self::SlowBroker,
            1..3 => Self::ServerErrors,
            3..6 => Self::SlowLink,
            6..9 => Self::Quiet,
            9..13 => Self::RecreatedTopic,
            13..15 => Self::ForeignBroker,
            15..18 => Self::OfflinePartition,
            18..23 => Self::MixedProtocols,
            23..25 => Self::Zombie,
            _ => Self::Ordinary,
        }
    }

    /// One seed in so many has no other fault.
    pub(super) fn calm_odds(self) -> u64 {
        match self {
            Self::Ordinary => 8,
            Self::ServerErrors | Self::SlowBroker => 1,
            _ => 2,
        }
    }
}

impl Plot {
    pub(super) fn adapt_to_scenario(&mut self, chance: &Chance) {
        match self.scenario {
            Scenario::Ordinary => {}
            Scenario::ServerErrors => self.blows.push(Blow::ServerError),
            Scenario::SlowLink => self.add_slow_link(chance),
            Scenario::SlowBroker => self.add_slow_broker(chance),
            Scenario::Quiet => self.add_quiet_time(chance),
            Scenario::RecreatedTopic => self.add_recreation(),
            Scenario::ForeignBroker => self.add_foreign_broker(),
            Scenario::OfflinePartition => self.add_offline_partition(chance),
            Scenario::MixedProtocols => self.mix_protocols(chance),
            Scenario::Zombie => self.add_zombies(chance),
        }
    }

    fn add_slow_link(&mut self, chance: &Chance) {
        use Blow::*;
        // The backlog takes much of the time that the drain has, so nothing else may take long.
        self.keep_only(&[MoveLeader, MoveCoordinator, RestartBroker, GrowTopic]);
        let (of_senders, of_members) = chance.pick(&[(true, true), (true, false), (false, true)]);
        let broker = chance.one_in(4).then_some(1);
        let bytes_per_second = chance.pick(&[20_000, 20_000, 60_000]);
        self.slow_link = Some(SlowLink { bytes_per_second, broker, of_senders, of_members });
        self.request_timeout = millis(chance, &[1500, 3000, 30_000]);
        self.member.buffer_bytes = chance.pick(&[64 << 10, 32 << 20, 32 << 20]);
        let max_request_bytes = chance.one_in(3).then_some(30_000);
        if max_request_bytes.is_some() {
            // Each broker then leads more than one, so a request can hold several batches.
            self.partitions = 7;
        }
        // Each seek fetches a large batch again, and they can come faster than the link carries those.
        self.member.seeks = false;
        self.senders.truncate(1);
        self.senders[0] = Sender {
            batch_bytes: chance.pick(&[16 << 10, 256 << 10, 256 << 10]),
            buffer_bytes: None,
            timeout: DELIVERY_TIMEOUT,
            burst: 100,
            pause: 3000,
            large_records: 100,
            max_request_bytes,
            ..self.senders[0].clone()
        };
        self.turns = self.turns.min(10);
    }

    /// A third of the load would fill the buffer in ten seconds.
    fn add_slow_broker(&mut self, chance: &Chance) {
        let broker = Some(chance.pick(&[1, 2, 3]));
        self.slow_link =
            Some(SlowLink { bytes_per_second: 5000, broker, of_senders: true, of_members: false });
        self.senders = vec![Sender {
            writes: Writes::Idempotent,
            batch_bytes: 16 << 10,
            buffer_bytes: Some(600_000),
            linger: None,
            timeout: DELIVERY_TIMEOUT,
            burst: 1,
            pause: 40,
            large_records: 400,
            is_steady: true,
            max_request_bytes: None,
        }];
        self.expectations.push(Expectation::NoBackpressure);
        (self.partitions, self.turns, self.member.work) = (chance.pick(&[3, 6]), 0, 4);
    }

    fn add_quiet_time(&mut self, chance: &Chance) {
        use Blow::*;
        // Offsets do expire if no member can reach the coordinator for the whole retention.
        self.keep_only(&[MoveLeader, MoveCoordinator, RestartBroker, CrashProcess, FailStore]);
        self.retention = Some(millis(chance, &[60_000, 90_000]));
        // These are nearer to the defaults, under which connections fall idle. They also cost less.
        self.metadata_max_age = Duration::from_secs(300);
        self.member.session = Duration::from_secs(12);
        self.member.commit_interval = self.member.commit_interval.max(Duration::from_millis(700));
        self.turns = self.turns.min(10);
        if chance.one_in(3) {
            self.start_at_latest();
        }
    }

    fn add_recreation(&mut self) {
        use Blow::*;
        // Where a request names its topic, one that is delayed or retried can reach the new topic.
        if !self.has_topic_ids() {
            self.keep_only(&[MoveLeader, MoveCoordinator, CrashProcess, GrowTopic]);
        }
        self.blows.retain(|blow| *blow != Truncate);
        // Topic ids have no order, so a client takes one that it has never seen for the newest.
        self.weather.repeats_only_own_answers = true;
        self.expectations.clear();
        // Offsets that the user keeps have no topic id.
        self.member.seeks = false;
        if self.member.promise == Promise::OnceToStore {
            self.member.promise = Promise::AtLeastOnce;
        }
    }

    fn add_foreign_broker(&mut self) {
        use Blow::*;
        // A client may follow the other cluster once no broker of ours answers.
        self.keep_only(&[ErrorCode, MoveLeader, MoveCoordinator, CrashProcess, FreezeProcess, FailStore]);
        self.blows.extend([ForeignBroker; 2]);
        self.expectations.clear();
    }

    fn add_offline_partition(&mut self, chance: &Chance) {
        // A leader that moves adds a replica.
        self.blows.retain(|blow| *blow != Blow::MoveLeader);
        (self.replicas, self.partitions) = (1, self.partitions.max(2));
        if chance.one_in(2) {
            self.start_at_latest();
        }
    }

    fn mix_protocols(&mut self, chance: &Chance) {
        use Style::*;
        self.member.style = chance.pick(&[Range, RoundRobin, Cooperative, Cooperative, Cooperative, Voted]);
        if self.max_versions == OLD_VERSIONS {
            self.max_versions = &[];
        }
        self.partitions = self.partitions.max(3);
        // A member epoch skips a number when two members join between two heartbeats.
        self.pause = self.pause.min(chance.pick(&[300, 3000]));
        if !self.expectations.is_empty() {
            self.turns = self.turns.min(14);
            // A static member leaves when its session ends, and the group may not be stable then.
            self.member.is_static = false;
        }
    }

    fn add_zombies(&mut self, chance: &Chance) {
        self.senders[0].writes = Writes::Transactional;
        self.blows.retain(|blow| *blow != Blow::Truncate);
        self.blows.extend([Blow::Zombie; 2]);
        self.reserves_abort_epoch = chance.one_in(3);
    }

    /// A member that commits by hand commits no start, and a seek could go back before it. A partition
    /// that is added, or that loses records, has no start that the checker could know.
    fn start_at_latest(&mut self) {
        self.member.starts_at_latest = !self.member.commits_manually();
        self.member.seeks = false;
        self.blows.retain(|blow| !matches!(blow, Blow::GrowTopic | Blow::Truncate));
    }

    /// Also clears the weather.
    fn keep_only(&mut self, blows: &[Blow]) {
        self.blows.retain(|blow| blows.contains(blow));
        self.weather = Weather::default();
    }
}
