//! What a seed makes of a story: its cluster, its cast and its kinds of fault.

use std::time::Duration;

use ottla::testing::{ApiKey, TestCluster, TestClusterBuilder};

use super::network::{Mishap, Weather};
use super::scenario::{Scenario, SlowLink};
use crate::chance::Chance;
use crate::history::{Expectation, Promise, Writes};
use crate::workload::{Member, Orders, Role, Sender, Shape, Style};

/// Up to these versions, the cluster passes for Kafka 2.8.
pub(super) const OLD_VERSIONS: &[(ApiKey, i16)] = &[
    (ApiKey::ApiVersions, 3),
    (ApiKey::Produce, 9),
    (ApiKey::Fetch, 12),
    (ApiKey::ListOffsets, 6),
    (ApiKey::Metadata, 11),
    (ApiKey::OffsetCommit, 8),
    (ApiKey::OffsetFetch, 7),
    (ApiKey::JoinGroup, 7),
    (ApiKey::EndTxn, 3),
    (ApiKey::TxnOffsetCommit, 3),
    (ApiKey::ConsumerGroupHeartbeat, 0),
];

/// Kafka 4.0 has KIP-848, but its writes and its offsets still name their topics.
pub(super) const VERSIONS_OF_4_0: &[(ApiKey, i16)] = &[
    (ApiKey::ApiVersions, 4),
    (ApiKey::Produce, 12),
    (ApiKey::OffsetCommit, 9),
    (ApiKey::OffsetFetch, 9),
    (ApiKey::TxnOffsetCommit, 5),
];

/// What the director can do, besides starting and stopping members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blow {
    ErrorCode,
    Throttle,
    MoveLeader,
    MoveCoordinator,
    RestartBroker,
    RestartCluster,
    FreezeBroker,
    Truncate,
    GrowTopic,
    CrashProcess,
    FreezeProcess,
    CutOffProcess,
    FailStore,
    ServerError,
    ForeignBroker,
    /// A transactional sender is frozen and replaced, and then wakes up.
    Zombie,
}

#[derive(Clone, Debug)]
pub(super) struct Plot {
    pub(super) scenario: Scenario,
    pub(super) expectations: Vec<Expectation>,
    pub(super) partitions: u32,
    pub(super) replicas: u16,
    pub(super) senders: Vec<Sender>,
    pub(super) member: Member,
    pub(super) blows: Vec<Blow>,
    pub(super) weather: Weather,
    pub(super) turns: u64,
    /// The longest pause between turns, in milliseconds.
    pub(super) pause: u64,
    pub(super) slow_link: Option<SlowLink>,
    /// Of offsets, producer ids and transactional ids. `None` leaves Kafka's defaults.
    pub(super) retention: Option<Duration>,
    pub(super) max_versions: &'static [(ApiKey, i16)],
    pub(super) reserves_abort_epoch: bool,
    pub(super) request_timeout: Duration,
    pub(super) metadata_max_age: Duration,
    transaction_version: u8,
    cancel_odds: u64,
}

pub(super) fn millis(chance: &Chance, choices: &[u64]) -> Duration {
    Duration::from_millis(chance.pick(choices))
}

impl Plot {
    pub(super) fn new(chance: &Chance) -> Self {
        use Blow::*;
        // Without faults the checker excuses nothing.
        let scenario = Scenario::pick(chance);
        let is_calm = chance.one_in(scenario.calm_odds());
        let odds = |choices: &[u64]| if is_calm { 0 } else { chance.pick(choices) };
        let senders = Vec::from_iter((0..=chance.below(2)).map(|_| sender(chance)));
        let mut member = Member { failure_odds: odds(&[0, 0, 100]), ..member(chance) };

        let mut blows = chance.some_of(&[
            ErrorCode,
            ErrorCode,
            ErrorCode,
            Throttle,
            MoveLeader,
            MoveCoordinator,
            RestartBroker,
            RestartCluster,
            FreezeBroker,
            Truncate,
            CrashProcess,
            CrashProcess,
            FreezeProcess,
            CutOffProcess,
            FailStore,
            ServerError,
        ]);
        // Losing a marker leaves its transaction open for ever, in Kafka too. A user's own offsets have no epochs.
        let has_store = member.promise == Promise::OnceToStore;
        let may_truncate = !has_store
            && !member.commits_manually()
            && senders.iter().all(|sender| sender.writes != Writes::Transactional);
        blows.retain(|blow| {
            !is_calm && (*blow != Truncate || may_truncate) && (*blow != FailStore || has_store)
        });
        blows.extend(chance.one_in(2).then_some(GrowTopic));
        // Nor has a seek an epoch.
        member.seeks =
            member.promise == Promise::AtLeastOnce && !blows.contains(&Truncate) && chance.one_in(3);

        let oldest = if member.style == Style::Kip848 { VERSIONS_OF_4_0 } else { OLD_VERSIONS };
        let calm_expectations = [Expectation::UndisturbedMembers, Expectation::NoFailedSend];
        let mut plot = Self {
            scenario,
            expectations: if is_calm { calm_expectations.to_vec() } else { Vec::new() },
            partitions: chance.pick(&[1, 2, 3, 5]),
            replicas: 3,
            slow_link: None,
            retention: None,
            max_versions: chance.pick(&[oldest, VERSIONS_OF_4_0, &[], &[]]),
            reserves_abort_epoch: true,
            weather: Weather {
                mishaps: chance.some_of(&Mishap::ALL),
                odds: odds(&[0, 15, 60, 300]),
                stale_odds: odds(&[0, 2, 5]),
                repeats_only_own_answers: false,
            },
            turns: 5 + chance.below(25),
            pause: chance.pick(&[300, 1500, 3000]),
            transaction_version: chance.pick(&[1, 2]),
            request_timeout: millis(chance, if is_calm { &[30_000] } else { &[1500, 5000, 30_000] }),
            metadata_max_age: millis(chance, &[1000, 5000, 30_000]),
            cancel_odds: odds(&[0, 3, 20]),
            senders,
            member,
            blows,
        };
        plot.adapt_to_scenario(chance);
        plot
    }

    pub(super) fn cluster(&self, seed: u64) -> TestClusterBuilder {
        let cluster = (TestCluster::builder().in_memory(seed))
            .transaction_version(self.transaction_version)
            .reserve_abort_epoch(self.reserves_abort_epoch)
            .consumer_group_timing(self.member.session / 8, self.member.session);
        let cluster = self.retention.into_iter().fold(cluster, |cluster, time| {
            cluster.offsets_retention(time).producer_id_expiration(time).transactional_id_expiration(time)
        });
        self.max_versions.iter().fold(cluster, |cluster, (api, version)| cluster.max_version(*api, *version))
    }

    /// Whether every write and every commit can name its topic by id. Under version 1 of the transaction
    /// protocol they cannot.
    pub(super) fn has_topic_ids(&self) -> bool {
        let has_transactions = self.member.promise == Promise::OnceToKafka
            || self.senders.iter().any(|sender| sender.writes == Writes::Transactional);
        self.max_versions.is_empty() && (self.transaction_version == 2 || !has_transactions)
    }

    /// The first seats are the senders'.
    pub(super) fn orders(&self, topic: &str, process: u16, seat: u16, chance: &Chance) -> Orders {
        let sender = self.senders.get(usize::from(seat)).cloned();
        let mut member = self.member.clone();
        // Kafka keeps a group's assignment when a static member upgrades it by coming back under KIP-848.
        // In the middle of a rebalance that leaves partitions without an owner, so a seat keeps its protocol.
        let is_upgraded = || if member.is_static { seat.is_multiple_of(2) } else { chance.one_in(2) };
        if self.scenario == Scenario::MixedProtocols && is_upgraded() {
            member.style = Style::Kip848;
        }
        Orders {
            role: sender.map_or(Role::Member(member), Role::Sender),
            topic: topic.to_owned(),
            process,
            seat,
            seed: chance.seed(),
            request_timeout: self.request_timeout,
            metadata_max_age: self.metadata_max_age,
            cancel_odds: self.cancel_odds,
            may_lose_topic: self.scenario == Scenario::RecreatedTopic,
        }
    }
}

fn sender(chance: &Chance) -> Sender {
    use Writes::*;
    let (burst, pause) = chance.pick(&[(2, 300), (6, 600), (6, 1500), (30, 3000)]);
    let (batch_bytes, buffer_bytes) =
        chance.pick(&[(256, Some(4 << 10)), (1024, Some(1 << 20)), (1024, None), (256 << 10, None)]);
    Sender {
        writes: chance.pick(&[Idempotent, Idempotent, Idempotent, Transactional, Transactional, Repeatable]),
        batch_bytes,
        buffer_bytes,
        linger: chance.one_in(4).then(|| millis(chance, &[0, 20, 200])),
        timeout: millis(chance, &[2000, 8000, 40_000]),
        burst,
        pause,
        large_records: 0,
        is_steady: false,
        max_request_bytes: None,
    }
}

fn member(chance: &Chance) -> Member {
    use {Promise::*, Shape::*, Style::*};
    let at_most_once = AtMostOnce { max_loss: chance.pick(&[2, 10, 1000]) };
    let promise =
        chance.pick(&[at_most_once, AtLeastOnce, AtLeastOnce, OnceToKafka, OnceToKafka, OnceToStore]);
    let shapes: &[Shape] = match promise {
        OnceToKafka => &[Loop, PerPartition, OneAtATime, PerKey, Batches],
        OnceToStore => &[PerPartition, OneAtATime, Batches],
        _ => &[Loop, Loop, Loop, PerPartition, OneAtATime, PerKey, Batches],
    };
    Member {
        group: "group".to_owned(),
        promise,
        shape: chance.pick(shapes),
        style: chance.pick(&[Range, RoundRobin, Cooperative, Voted, Kip848, Kip848]),
        is_static: chance.one_in(6),
        rack: chance.one_in(5).then(|| "rack-2".to_owned()),
        buffer_bytes: chance.pick(&[1 << 10, 16 << 10, 32 << 20]),
        session: millis(chance, &[2000, 4000, 7000]),
        commit_interval: millis(chance, &[100, 700, 5000]),
        max_poll_interval: millis(chance, &[8000, 15_000, 40_000]),
        work: chance.pick(&[4, 60, 200]),
        failure_odds: 0,
        seeks: false,
        starts_at_latest: false,
    }
}
