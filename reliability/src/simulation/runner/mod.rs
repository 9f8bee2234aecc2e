//! Runs one seed. It starts the producers and the members, causes a series of faults, and then lets
//! everything drain.

mod foreign_broker;
mod offset_reset;
mod quiet;
mod recreation;
mod start;
mod zombie;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use ottla::testing::Fault;
use ottla::{BoxError, ErrorCode};

use self::foreign_broker::ForeignCluster;
use super::config::{Config, FaultKind};
use super::error_codes;
use super::network::{Link, NetworkFaults};
use super::scenario::{Scenario, SlowLink};
use super::store::MemoryStore;
use super::world::World;
use crate::checker::DRAIN_LIMIT;
use crate::history::{Actor, Event, History, RecordId, Semantics};
use crate::rng::SeededRng;
use crate::workload::inspector::Inspector;

const TOPIC: &str = "in";
const BROKERS: [i32; 3] = [1, 2, 3];
const MEMBER_SLOTS: u16 = 3;
const MAX_PARTITIONS: u32 = 7;
/// The timeout of the harness's own calls.
const CALL_TIMEOUT: Duration = Duration::from_secs(100);
/// How long a steady producer takes to send its large records.
const STEADY_LOAD: Duration = Duration::from_secs(17);
/// The longest that a member's listener and handlers hold up a rebalance.
const TIME_TO_REVOKE: Duration = Duration::from_millis(1500);

type BoxResult<T = ()> = Result<T, BoxError>;

pub(super) struct Runner {
    config: Config,
    rng: SeededRng,
    inspector: Inspector,
    store: Arc<MemoryStore>,
    partitions: u32,
    /// The latest process in each slot. The first slots are the producers', and the rest are the members'.
    slots: BTreeMap<u16, u16>,
    processes: u16,
    /// When each broker that is down starts again.
    restarts: BTreeMap<i32, Duration>,
    /// The processes that have been replaced, and may still be running.
    zombies: Vec<u16>,
    foreign_cluster: Option<ForeignCluster>,
    world: World,
}

impl Runner {
    pub(super) fn new(config: Config, rng: SeededRng) -> BoxResult<Self> {
        let mut world = World::new(config.cluster(rng.seed()), SeededRng::new(rng.seed()))?;
        let client = world.cluster.client();
        let groups = vec![config.member.clone()];
        let (partitions, replicas) = (config.partitions, config.replicas);
        let inspector = world.finish(CALL_TIMEOUT, async move {
            let inspector = Inspector { client: client.await?, topic: TOPIC.to_owned(), groups };
            inspector.create_topics(partitions, replicas).await.map(|()| inspector)
        })?;
        let store = Arc::new(MemoryStore { contents: Default::default(), rng: SeededRng::new(rng.seed()) });

        Ok(Self {
            config,
            rng,
            inspector,
            store,
            partitions,
            slots: BTreeMap::new(),
            processes: 0,
            restarts: BTreeMap::new(),
            zombies: Vec::new(),
            foreign_cluster: None,
            world,
        })
    }

    pub(super) fn run(mut self) -> History {
        let result = self.run_with_faults().and_then(|()| self.drain());
        let history = result.inspect_err(|error| self.note_fault(format!("the run stopped early: {error}")));
        History { entries: self.world.take_entries(), ..history.unwrap_or_default() }
    }

    fn run_with_faults(&mut self) -> BoxResult {
        self.start()?;
        self.world.network.set_faults(self.config.network_faults.clone());
        self.start_members();
        self.take_actions(self.config.actions / 2)?;
        match self.config.scenario {
            Scenario::SlowBroker => self.world.advance(STEADY_LOAD),
            Scenario::Quiet => self.fall_quiet()?,
            Scenario::RecreatedTopic => self.recreate_topic()?,
            Scenario::OffsetReset => self.reset_offsets()?,
            _ => {}
        }
        self.take_actions(self.config.actions.div_ceil(2))?;
        // At times this is long enough for every timeout to pass.
        self.world.advance(self.rng.time(12_000));
        Ok(())
    }

    fn take_actions(&mut self, count: u64) -> BoxResult {
        for _ in 0..count {
            self.world.advance(self.rng.time(self.config.pause));
            self.restart_brokers(self.world.now())?;
            if self.config.faults.is_empty() || self.rng.one_in(4) {
                self.start_or_stop_member();
            } else {
                self.cause_fault(self.rng.pick(&self.config.faults))?;
            }
        }
        Ok(())
    }

    fn drain(&mut self) -> BoxResult<History> {
        self.restart_brokers(Duration::MAX)?;
        self.world.cluster.clear_faults();
        self.world.network.set_faults(NetworkFaults::default());
        self.store.contents.lock().unwrap().pending_failures = 0;
        self.world.journal.note(Event::FaultsEnded);
        let deadline = self.world.now() + DRAIN_LIMIT;
        let first_member_slot = self.first_member_slot();

        self.end_processes(&self.zombies.clone(), deadline)?;
        self.stop_slots(0..first_member_slot, deadline)?;
        self.world.advance_until(deadline, |world| world.network.is_clear())?;
        // No member is started now, because a new one could do the work of one that is stuck.
        let inspector = self.inspector.clone();
        let journal = self.world.journal.clone();
        self.world.finish(deadline, async move { inspector.wait_for_groups(&journal).await })?;
        let slots = first_member_slot..first_member_slot + MEMBER_SLOTS;
        for process in self.processes_in(slots.clone()) {
            self.stop_member(process);
        }
        self.stop_slots(slots, deadline)?;
        self.note_foreign_requests();
        if let Some(limit) = self.config.producers[0].max_request_bytes {
            self.world
                .journal
                .note(Event::LargestRequest { bytes: self.world.network.largest_request_bytes(), limit });
        }
        self.world.journal.note(Event::Drained);

        let mut history = self.inspect(|inspector| async move { inspector.read_topics().await })?;
        if self.config.member.semantics == Semantics::ExactlyOnceStore {
            let rows = std::mem::take(&mut self.store.contents.lock().unwrap().rows);
            history.outputs.insert(self.config.member.group.clone(), rows);
        }
        Ok(history)
    }

    fn first_member_slot(&self) -> u16 {
        self.config.producers.len() as u16
    }

    fn note_fault(&self, fault: String) {
        self.world.journal.note(Event::Fault(fault));
    }

    fn inspect<T: Send + 'static, F>(&mut self, call: impl FnOnce(Inspector) -> F) -> BoxResult<T>
    where
        F: Future<Output = BoxResult<T>> + Send + 'static,
    {
        self.world.finish(self.world.now() + CALL_TIMEOUT, call(self.inspector.clone()))
    }

    fn send_to(&mut self, partitions: Vec<u32>, actor: Actor) -> BoxResult<Vec<RecordId>> {
        let journal = self.world.journal.of(actor);
        self.inspect(|inspector| async move { inspector.send_to(&partitions, &journal).await })
    }

    fn process_in(&self, slot: u16) -> Option<u16> {
        self.slots.get(&slot).copied().filter(|process| self.world.is_running(*process))
    }

    fn processes_in(&self, slots: Range<u16>) -> Vec<u16> {
        slots.filter_map(|slot| self.process_in(slot)).collect()
    }

    fn start_process(&mut self, slot: u16) {
        self.processes += 1;
        self.slots.insert(slot, self.processes);
        // Only the first producer has a limit on requests. A member's own producer may send larger ones.
        if slot == 0 {
            self.world.network.measure_requests_of(self.processes);
        }
        let is_slow = |slow: &SlowLink| {
            if slot < self.first_member_slot() { slow.of_producers } else { slow.of_members }
        };
        if let Some(slow) = self.config.slow_link.filter(is_slow) {
            let link = Link { process: Some(self.processes), broker: slow.broker };
            self.world.network.limit_rate(link, slow.bytes_per_second);
        }
        self.world
            .start(self.config.process_config(TOPIC, self.processes, slot, &self.rng), self.store.clone());
    }

    fn start_members(&mut self) {
        let first = self.first_member_slot();
        for slot in first..first + self.rng.pick(&[1, 2, 2, 3]) {
            if self.process_in(slot).is_none() {
                self.start_process(slot);
            }
        }
    }

    /// Stops or kills every member, and waits until the group is empty.
    fn empty_the_group(&mut self) -> BoxResult {
        let slots = self.first_member_slot()..self.first_member_slot() + MEMBER_SLOTS;
        self.note_fault("empty the group".to_owned());
        if self.rng.one_in(3) {
            for process in self.processes_in(slots) {
                self.world.kill(process);
            }
        } else {
            self.stop_slots(slots, self.world.now() + CALL_TIMEOUT)?;
        }
        // A static member, and one that was killed, stays in the group until its session ends.
        self.world.advance(self.config.member.session + Duration::from_secs(1));
        Ok(())
    }

    fn stop_slots(&mut self, slots: Range<u16>, deadline: Duration) -> BoxResult {
        let processes = self.processes_in(slots);
        self.end_processes(&processes, deadline)
    }

    fn end_processes(&mut self, processes: &[u16], deadline: Duration) -> BoxResult {
        for process in processes {
            self.world.stop(*process);
        }
        self.world
            .advance_until(deadline, |world| !processes.iter().any(|process| world.is_running(*process)))
    }

    /// Starts or stops a member, but never stops the first.
    fn start_or_stop_member(&mut self) {
        let slot = self.first_member_slot() + 1 + self.rng.below(u64::from(MEMBER_SLOTS) - 1) as u16;
        match self.process_in(slot) {
            Some(process) => self.stop_member(process),
            None => self.start_process(slot),
        }
    }

    /// Stops a member. A downgrade makes the group epoch the generation, and Kafka then rejects the commits
    /// of a member that has not reached that epoch. So in a mixed group where no member may be disturbed, we
    /// wait until the group is stable.
    fn stop_member(&mut self, process: u16) {
        let must_be_stable =
            self.config.scenario == Scenario::MixedProtocols && !self.config.expectations.is_empty();
        if must_be_stable {
            self.world.advance(self.config.member.session / 2 + TIME_TO_REVOKE);
        }
        self.note_fault(format!("stop process {process}"));
        self.world.stop(process);
        if must_be_stable {
            // If the process never ends, the drain reports it.
            let _ =
                self.world.advance_until(self.world.now() + CALL_TIMEOUT, |world| !world.is_running(process));
        }
    }

    fn restart_brokers(&mut self, now: Duration) -> BoxResult {
        let due = Vec::from_iter(self.restarts.iter().filter(|(_, when)| **when <= now).map(|(id, _)| *id));
        for id in due {
            self.note_fault(format!("start broker {id}"));
            self.restarts.remove(&id);
            self.world.network.set_foreign_broker(None);
            self.world.change(|cluster| cluster.start_broker(id))?;
        }
        Ok(())
    }

    fn stop_broker(&mut self, id: i32, time: Duration) -> BoxResult {
        self.restarts.insert(id, self.world.now() + time);
        Ok(self.world.change(|cluster| cluster.stop_broker(id))?)
    }

    fn cause_fault(&mut self, kind: FaultKind) -> BoxResult {
        let rng = self.rng.clone();
        let broker = rng.pick(&BROKERS);
        let partition = rng.below(self.partitions.into()) as u32;
        let slot = rng.below((self.first_member_slot() + MEMBER_SLOTS).into()) as u16;
        let beyond_a_session = self.config.member.session + rng.time(3000);
        let time = if rng.one_in(3) { beyond_a_session } else { rng.time(50) * 300 };
        let is_up = !self.restarts.contains_key(&broker);
        let process = self.process_in(slot);
        self.note_fault(format!(
            "{kind:?}, of broker {broker}, partition {partition}, process {process:?}, {time:?}"
        ));
        let targets_share_group = self.config.member.share.is_some() && !rng.one_in(4);
        match (kind, process) {
            (FaultKind::ErrorCode, _) if targets_share_group => self.inject(error_codes::share_error(&rng)),
            (FaultKind::ServerError, _) if targets_share_group => self
                .inject(Fault::error(error_codes::share_session_api(&rng), ErrorCode::UNKNOWN_SERVER_ERROR)),
            (FaultKind::Throttle, _) if targets_share_group => {
                self.inject(Fault::throttle(error_codes::any_share_api(&rng), time / 4).times(3))
            }
            (FaultKind::ErrorCode, _) => self.inject(error_codes::any_error(&rng)),
            (FaultKind::ServerError, _) => self.inject(error_codes::server_error(&rng)),
            (FaultKind::ForeignBroker, _) if self.restarts.is_empty() => {
                self.put_foreign_broker_at(broker, time)?
            }
            (FaultKind::Zombie, _) => self.make_zombie(time),
            (FaultKind::Throttle, _) => {
                self.inject(Fault::throttle(error_codes::any_api(&rng), time / 4).times(3))
            }
            (FaultKind::MoveLeader, _) if is_up => {
                self.world.change(|cluster| cluster.move_leader((TOPIC, partition), broker))?
            }
            (FaultKind::MoveCoordinator, _) if is_up => {
                self.world.change(|cluster| cluster.move_coordinator(&self.config.member.group, broker))?;
            }
            (FaultKind::RestartBroker, _) => self.stop_broker(broker, time / 2)?,
            (FaultKind::RestartCluster, _) => {
                for id in BROKERS {
                    self.stop_broker(id, rng.time(4000))?;
                }
            }
            (FaultKind::FreezeBroker, _) => {
                self.world.network.hold(Link { process: None, broker: Some(broker) }, time)
            }
            (FaultKind::Truncate, _) => self.truncate(partition)?,
            (FaultKind::GrowTopic, _) if self.partitions < MAX_PARTITIONS && self.restarts.is_empty() => {
                self.world.cluster.clear_faults();
                self.partitions += 1;
                let total = self.partitions;
                self.inspect(|inspector| async move {
                    Ok(inspector.client.admin().grow_topic(TOPIC, total).await?)
                })?;
            }
            (FaultKind::CrashProcess, Some(process)) => {
                self.world.kill(process);
                if slot <= self.first_member_slot() || rng.one_in(2) {
                    self.start_process(slot);
                }
            }
            (FaultKind::FreezeProcess, Some(process)) => {
                if time > self.config.member.session / 2 {
                    self.world.journal.note(Event::Frozen { process });
                }
                self.world.freeze(process, time);
            }
            (FaultKind::CutOffProcess, Some(_)) => {
                self.world.network.hold(Link { process, broker: rng.one_in(2).then_some(broker) }, time);
            }
            (FaultKind::FailStore, _) => {
                self.store.contents.lock().unwrap().pending_failures += 1 + rng.below(4)
            }
            _ => {}
        }
        Ok(())
    }

    fn inject(&self, fault: Fault) {
        self.note_fault(format!("{fault:?}"));
        self.world.cluster.inject(fault);
    }

    fn truncate(&self, partition: u32) -> BoxResult {
        let end_offset = || self.world.cluster.end_offset((TOPIC, partition)).ok_or("the partition is gone");
        let to = (end_offset()? - self.rng.below(12) as i64).max(0);
        self.world.change(|cluster| cluster.truncate_log((TOPIC, partition), to))?;
        self.world.journal.note(Event::Truncated { partition, end: end_offset()? });
        Ok(())
    }
}
