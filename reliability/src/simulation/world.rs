//! Hosts on one thread. Each has a runtime and a paused clock of its own, so that it can be frozen or
//! killed as a process can, with every task that the client has started.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use ottla::BoxError;
use ottla::testing::{TestCluster, TestClusterBuilder};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{advance, sleep};

use super::network::Network;
use crate::chance::Chance;
use crate::history::{Entry, Fact, Journal};
use crate::workload::{self, Orders, Signals, Store, Surroundings};

/// The hosts take turns, each for one step. Steps grow to this while no frame moves.
const LONGEST_STEP: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Chronicle {
    now: Duration,
    entries: Vec<Entry>,
    /// A process that is being killed runs its destructors, which a real one would not.
    is_deaf: bool,
}

struct Host {
    runtime: Runtime,
    main: JoinHandle<()>,
    stop: Option<oneshot::Sender<()>>,
    signals: Arc<Signals>,
    /// What its clock says.
    time: Duration,
    frozen_until: Duration,
}

pub(super) struct World {
    pub(super) cluster: TestCluster,
    pub(super) network: Network,
    pub(super) journal: Journal,
    chronicle: Arc<Mutex<Chronicle>>,
    chance: Chance,
    step: Duration,
    /// By process.
    hosts: BTreeMap<u16, Host>,
    /// Runs the brokers, the network and the director's client.
    stage: Runtime,
}

fn paused_runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().expect("it opens nothing")
}

impl World {
    pub(super) fn new(cluster: TestClusterBuilder, chance: Chance) -> ottla::Result<Self> {
        let (stage, chronicle) = (paused_runtime(), Arc::<Mutex<Chronicle>>::default());
        let (cluster, written) = (stage.block_on(cluster.into_future())?, chronicle.clone());
        let journal = Journal::new(move |actor, fact| {
            let Chronicle { now, entries, is_deaf } = &mut *written.lock().unwrap();
            entries.extend((!*is_deaf).then_some(Entry { millis: now.as_millis() as u64, actor, fact }));
        });
        let network = Network::new(cluster.connector(), stage.handle().clone(), Chance::new(chance.seed()));
        Ok(Self {
            cluster,
            network,
            journal,
            chronicle,
            chance,
            step: LONGEST_STEP,
            hosts: BTreeMap::new(),
            stage,
        })
    }

    pub(super) fn now(&self) -> Duration {
        self.chronicle.lock().unwrap().now
    }

    pub(super) fn take_entries(&self) -> Vec<Entry> {
        std::mem::take(&mut self.chronicle.lock().unwrap().entries)
    }

    /// Looks at the history so far.
    pub(super) fn recall<T>(&self, read: impl FnOnce(&[Entry]) -> T) -> T {
        read(&self.chronicle.lock().unwrap().entries)
    }

    /// The cluster reads the clock of whichever runtime is current.
    pub(super) fn change<T>(&self, change: impl FnOnce(&TestCluster) -> T) -> T {
        let _clock = self.stage.enter();
        change(&self.cluster)
    }

    pub(super) fn start(&mut self, orders: Orders, store: Store) {
        let (process, runtime, (stop, stopped)) = (orders.process, paused_runtime(), oneshot::channel());
        let signals = Arc::<Signals>::default();
        let (client, connector) = (self.cluster.client(), self.network.connector(process, signals.clone()));
        let journal = self.journal.clone();
        let around = Surroundings { client, connector, store, journal, signals: signals.clone() };
        let main = runtime.spawn(workload::live(orders, around, stopped));
        let time = self.now();
        self.hosts
            .insert(process, Host { runtime, main, stop: Some(stop), signals, time, frozen_until: time });
    }

    pub(super) fn is_running(&self, process: u16) -> bool {
        self.hosts.contains_key(&process)
    }

    pub(super) fn signals(&self, process: u16) -> Option<&Signals> {
        self.hosts.get(&process).map(|host| &*host.signals)
    }

    /// SIGTERM.
    pub(super) fn stop(&mut self, process: u16) {
        self.hosts.entry(process).and_modify(|host| host.stop = None);
    }

    pub(super) fn freeze(&mut self, process: u16, time: Duration) {
        let until = self.now() + time;
        self.hosts.entry(process).and_modify(|host| host.frozen_until = until);
    }

    pub(super) fn kill(&mut self, process: u16) {
        self.journal.note(Fact::Killed { process });
        self.remove(process);
    }

    fn remove(&mut self, process: u16) {
        self.chronicle.lock().unwrap().is_deaf = true;
        self.hosts.remove(&process);
        self.chronicle.lock().unwrap().is_deaf = false;
    }

    pub(super) fn pass(&mut self, time: Duration) {
        let _ = self.pass_until(self.now() + time, |_| false);
    }

    pub(super) fn pass_until(
        &mut self,
        deadline: Duration,
        is_over: impl Fn(&Self) -> bool,
    ) -> Result<(), BoxError> {
        while !is_over(self) {
            if self.now() >= deadline {
                return Err("the time is up".into());
            }
            self.take_step();
        }
        Ok(())
    }

    /// Runs `work` beside the brokers, while the world goes on.
    pub(super) fn finish<T: Send + 'static>(
        &mut self,
        deadline: Duration,
        work: impl Future<Output = Result<T, BoxError>> + Send + 'static,
    ) -> Result<T, BoxError> {
        let task = self.stage.spawn(work);
        self.pass_until(deadline, |_| task.is_finished())?;
        task.now_or_never().ok_or("it has not finished")??
    }

    fn take_step(&mut self) {
        let quick = Duration::from_millis(1 + self.chance.below(8));
        self.step = if self.network.has_traffic() { quick } else { LONGEST_STEP.min(self.step * 3) };
        let (now, step) = (self.now(), self.step);
        for host in self.hosts.values_mut().filter(|host| host.frozen_until <= now) {
            let missed = now - std::mem::replace(&mut host.time, now + step);
            host.runtime.block_on(async {
                if !missed.is_zero() {
                    advance(missed).await;
                }
                sleep(step).await;
            });
        }
        self.stage.block_on(async { sleep(step).await });
        self.chronicle.lock().unwrap().now += step;
        while let Some((process, _)) = self.hosts.iter().find(|(_, host)| host.main.is_finished()) {
            self.remove(*process);
        }
    }
}
