//! One seed's story: a cast, a series of blows, and then calm until all has drained.

mod foreign_broker;
mod quiet;
mod recreation;
mod start;
mod zombie;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ottla::BoxError;
use ottla::testing::Fault;

use self::foreign_broker::ForeignCluster;
use super::network::{Link, Weather};
use super::plot::{Blow, Plot};
use super::refusals;
use super::scenario::{Scenario, SlowLink};
use super::store::MemoryStore;
use super::world::World;
use crate::chance::Chance;
use crate::checker::DRAIN_LIMIT;
use crate::history::{Actor, Fact, History, Id, Promise};
use crate::workload::survey::Survey;

const TOPIC: &str = "in";
const BROKERS: [i32; 3] = [1, 2, 3];
const MEMBER_SEATS: u16 = 3;
const MOST_PARTITIONS: u32 = 7;
/// For the director's own calls.
const PATIENCE: Duration = Duration::from_secs(100);
/// How long a steady sender takes over its large records.
const STEADY_LOAD: Duration = Duration::from_secs(17);
/// The longest that a member's listener and handlers hold up a rebalance.
const TIME_TO_REVOKE: Duration = Duration::from_millis(1500);

type Outcome<T = ()> = Result<T, BoxError>;

pub(super) struct Story {
    plot: Plot,
    chance: Chance,
    survey: Survey,
    store: Arc<MemoryStore>,
    partitions: u32,
    /// The latest process in each seat.
    seats: BTreeMap<u16, u16>,
    processes: u16,
    /// When each broker that is down starts again.
    restarts: BTreeMap<i32, Duration>,
    /// Processes that have lost their seats, and may still run.
    zombies: Vec<u16>,
    foreign_cluster: Option<ForeignCluster>,
    world: World,
}

impl Story {
    pub(super) fn new(plot: Plot, chance: Chance) -> Outcome<Self> {
        let mut world = World::new(plot.cluster(chance.seed()), Chance::new(chance.seed()))?;
        let (client, groups) = (world.cluster.client(), vec![plot.member.clone()]);
        let (partitions, replicas) = (plot.partitions, plot.replicas);
        let survey = world.finish(PATIENCE, async move {
            let survey = Survey { client: client.await?, topic: TOPIC.to_owned(), groups };
            survey.create_topics(partitions, replicas).await.map(|()| survey)
        })?;
        let store =
            Arc::new(MemoryStore { contents: Default::default(), chance: Chance::new(chance.seed()) });
        let (seats, restarts, zombies, foreign_cluster) = Default::default();
        Ok(Self {
            plot,
            chance,
            survey,
            store,
            partitions,
            seats,
            processes: 0,
            restarts,
            zombies,
            foreign_cluster,
            world,
        })
    }

    pub(super) fn tell(mut self) -> History {
        let told = self.suffer().and_then(|()| self.drain());
        let history = told.inspect_err(|error| self.note(format!("the story broke off: {error}")));
        History { entries: self.world.take_entries(), ..history.unwrap_or_default() }
    }

    fn suffer(&mut self) -> Outcome {
        self.start()?;
        self.world.network.set_weather(self.plot.weather.clone());
        self.fill_member_seats();
        self.take_turns(self.plot.turns / 2)?;
        match self.plot.scenario {
            Scenario::SlowBroker => self.world.pass(STEADY_LOAD),
            Scenario::Quiet => self.fall_quiet()?,
            Scenario::RecreatedTopic => self.recreate_topic()?,
            _ => {}
        }
        self.take_turns(self.plot.turns.div_ceil(2))?;
        // Long enough, at times, for every timeout to pass.
        self.world.pass(self.chance.time(12_000));
        Ok(())
    }

    fn take_turns(&mut self, count: u64) -> Outcome {
        for _ in 0..count {
            self.world.pass(self.chance.time(self.plot.pause));
            self.restart_brokers(self.world.now())?;
            if self.plot.blows.is_empty() || self.chance.one_in(4) {
                self.recast();
            } else {
                self.strike(self.chance.pick(&self.plot.blows))?;
            }
        }
        Ok(())
    }

    fn drain(&mut self) -> Outcome<History> {
        self.restart_brokers(Duration::MAX)?;
        self.world.cluster.clear_faults();
        self.world.network.set_weather(Weather::default());
        self.store.contents.lock().unwrap().failures_to_come = 0;
        self.world.journal.note(Fact::Healed);
        let (deadline, first_member) = (self.world.now() + DRAIN_LIMIT, self.first_member());

        self.end_processes(&self.zombies.clone(), deadline)?;
        self.dismiss(0..first_member, deadline)?;
        self.world.pass_until(deadline, |world| world.network.is_clear())?;
        // Those that are left must do the work, so that no newcomer hides one that is stuck.
        let (survey, journal) = (self.survey.clone(), self.world.journal.clone());
        self.world.finish(deadline, async move { survey.wait_for_groups(&journal).await })?;
        let seats = first_member..first_member + MEMBER_SEATS;
        Vec::from_iter(seats.clone().filter_map(|seat| self.holder(seat)))
            .into_iter()
            .for_each(|it| self.stop_member(it));
        self.dismiss(seats, deadline)?;
        self.note_foreign_requests();
        if let Some(limit) = self.plot.senders[0].max_request_bytes {
            self.world
                .journal
                .note(Fact::LargestRequest { bytes: self.world.network.largest_request_bytes(), limit });
        }
        self.world.journal.note(Fact::Drained);

        let mut history = self.ask(|survey| async move { survey.read_topics().await })?;
        if self.plot.member.promise == Promise::OnceToStore {
            let rows = std::mem::take(&mut self.store.contents.lock().unwrap().rows);
            history.outputs.insert(self.plot.member.group.clone(), rows);
        }
        Ok(history)
    }

    fn first_member(&self) -> u16 {
        self.plot.senders.len() as u16
    }

    fn note(&self, fault: String) {
        self.world.journal.note(Fact::Fault(fault));
    }

    fn ask<T: Send + 'static, F>(&mut self, question: impl FnOnce(Survey) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>> + Send + 'static,
    {
        self.world.finish(self.world.now() + PATIENCE, question(self.survey.clone()))
    }

    fn send_to(&mut self, partitions: Vec<u32>, actor: Actor) -> Outcome<Vec<Id>> {
        let journal = self.world.journal.of(actor);
        self.ask(|survey| async move { survey.send_to(&partitions, &journal).await })
    }

    fn holder(&self, seat: u16) -> Option<u16> {
        self.seats.get(&seat).copied().filter(|process| self.world.is_running(*process))
    }

    fn fill(&mut self, seat: u16) {
        self.processes += 1;
        self.seats.insert(seat, self.processes);
        let is_slow =
            |slow: &SlowLink| if seat < self.first_member() { slow.of_senders } else { slow.of_members };
        if let Some(slow) = self.plot.slow_link.filter(is_slow) {
            let link = Link { process: Some(self.processes), broker: slow.broker };
            self.world.network.limit_rate(link, slow.bytes_per_second);
        }
        self.world.start(self.plot.orders(TOPIC, self.processes, seat, &self.chance), self.store.clone());
    }

    fn fill_member_seats(&mut self) {
        let first = self.first_member();
        for seat in first..first + self.chance.pick(&[1, 2, 2, 3]) {
            if self.holder(seat).is_none() {
                self.fill(seat);
            }
        }
    }

    /// Stops or kills every member, and waits until the group is empty.
    fn empty_the_group(&mut self) -> Outcome {
        let seats = self.first_member()..self.first_member() + MEMBER_SEATS;
        self.note("empty the group".to_owned());
        if self.chance.one_in(3) {
            Vec::from_iter(seats.filter_map(|seat| self.holder(seat)))
                .into_iter()
                .for_each(|it| self.world.kill(it));
        } else {
            self.dismiss(seats, self.world.now() + PATIENCE)?;
        }
        // A static member, and one that was killed, stays in the group until its session ends.
        self.world.pass(self.plot.member.session + Duration::from_secs(1));
        Ok(())
    }

    fn dismiss(&mut self, seats: std::ops::Range<u16>, deadline: Duration) -> Outcome {
        let processes = Vec::from_iter(seats.filter_map(|seat| self.holder(seat)));
        self.end_processes(&processes, deadline)
    }

    fn end_processes(&mut self, processes: &[u16], deadline: Duration) -> Outcome {
        processes.iter().for_each(|process| self.world.stop(*process));
        self.world.pass_until(deadline, |world| !processes.iter().any(|process| world.is_running(*process)))
    }

    /// Starts or stops a member, but never stops the first.
    fn recast(&mut self) {
        let seat = self.first_member() + 1 + self.chance.below(u64::from(MEMBER_SEATS) - 1) as u16;
        match self.holder(seat) {
            Some(process) => self.stop_member(process),
            None => self.fill(seat),
        }
    }

    /// A downgrade makes the group's epoch the generation, and Kafka then refuses the commits of a member
    /// that has yet to reach that epoch. So where no member may be disturbed, one leaves a group of both
    /// protocols only while that is stable.
    fn stop_member(&mut self, process: u16) {
        let is_careful = self.plot.scenario == Scenario::MixedProtocols && !self.plot.expectations.is_empty();
        if is_careful {
            self.world.pass(self.plot.member.session / 2 + TIME_TO_REVOKE);
        }
        self.note(format!("stop process {process}"));
        self.world.stop(process);
        if is_careful {
            // The drain shows if it never ends.
            let _ = self.world.pass_until(self.world.now() + PATIENCE, |world| !world.is_running(process));
        }
    }

    fn restart_brokers(&mut self, now: Duration) -> Outcome {
        let due = Vec::from_iter(self.restarts.iter().filter(|(_, when)| **when <= now).map(|(id, _)| *id));
        for id in due {
            self.note(format!("start broker {id}"));
            self.restarts.remove(&id);
            self.world.network.set_foreign_broker(None);
            self.world.change(|cluster| cluster.start_broker(id))?;
        }
        Ok(())
    }

    fn stop_broker(&mut self, id: i32, time: Duration) -> Outcome {
        self.restarts.insert(id, self.world.now() + time);
        Ok(self.world.change(|cluster| cluster.stop_broker(id))?)
    }

    fn strike(&mut self, blow: Blow) -> Outcome {
        let chance = self.chance.clone();
        let (broker, partition) = (chance.pick(&BROKERS), chance.below(self.partitions.into()) as u32);
        let seat = chance.below((self.first_member() + MEMBER_SEATS).into()) as u16;
        let beyond_a_session = self.plot.member.session + chance.time(3000);
        let time = if chance.one_in(3) { beyond_a_session } else { chance.time(50) * 300 };
        let (is_up, process) = (!self.restarts.contains_key(&broker), self.holder(seat));
        self.note(format!(
            "{blow:?}, of broker {broker}, partition {partition}, process {process:?}, {time:?}"
        ));
        match (blow, process) {
            (Blow::ErrorCode, _) => self.inject(refusals::any_error(&chance)),
            (Blow::ServerError, _) => self.inject(refusals::server_error(&chance)),
            (Blow::ForeignBroker, _) if self.restarts.is_empty() => {
                self.put_foreign_broker_at(broker, time)?
            }
            (Blow::Zombie, _) => self.make_zombie(time),
            (Blow::Throttle, _) => {
                self.inject(Fault::throttle(refusals::any_api(&chance), time / 4).times(3))
            }
            (Blow::MoveLeader, _) if is_up => {
                self.world.change(|it| it.move_leader((TOPIC, partition), broker))?
            }
            (Blow::MoveCoordinator, _) if is_up => {
                self.world.change(|cluster| cluster.move_coordinator(&self.plot.member.group, broker))?;
            }
            (Blow::RestartBroker, _) => self.stop_broker(broker, time / 2)?,
            (Blow::RestartCluster, _) => {
                BROKERS.iter().try_for_each(|id| self.stop_broker(*id, chance.time(4000)))?
            }
            (Blow::FreezeBroker, _) => {
                self.world.network.hold(Link { process: None, broker: Some(broker) }, time)
            }
            (Blow::Truncate, _) => self.truncate(partition)?,
            (Blow::GrowTopic, _) if self.partitions < MOST_PARTITIONS && self.restarts.is_empty() => {
                self.world.cluster.clear_faults();
                self.partitions += 1;
                let total = self.partitions;
                self.ask(|survey| async move { Ok(survey.client.admin().grow_topic(TOPIC, total).await?) })?;
            }
            (Blow::CrashProcess, Some(process)) => {
                self.world.kill(process);
                if seat <= self.first_member() || chance.one_in(2) {
                    self.fill(seat);
                }
            }
            (Blow::FreezeProcess, Some(process)) => {
                if time > self.plot.member.session / 2 {
                    self.world.journal.note(Fact::Frozen { process });
                }
                self.world.freeze(process, time);
            }
            (Blow::CutOffProcess, Some(_)) => {
                self.world.network.hold(Link { process, broker: chance.one_in(2).then_some(broker) }, time);
            }
            (Blow::FailStore, _) => {
                self.store.contents.lock().unwrap().failures_to_come += 1 + chance.below(4)
            }
            _ => {}
        }
        Ok(())
    }

    fn inject(&self, fault: Fault) {
        self.note(format!("{fault:?}"));
        self.world.cluster.inject(fault);
    }

    fn truncate(&self, partition: u32) -> Outcome {
        let end_offset = || self.world.cluster.end_offset((TOPIC, partition)).ok_or("the partition is gone");
        let to = (end_offset()? - self.chance.below(12) as i64).max(0);
        self.world.change(|cluster| cluster.truncate_log((TOPIC, partition), to))?;
        self.world.journal.note(Fact::Truncated { partition, end: end_offset()? });
        Ok(())
    }
}
