//! Every kind of `run`, through a random sequence of joins, leaves, pauses and faults.
//!
//! `STRESS_SEEDS=40..240` chooses other seeds. A seed repeats its run exactly.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{
    Control, ErrorCode, ErrorKind, Event, Failure, Guarantee, Message, NewTopic, Output, Producer, Record,
    Run,
};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::support::*;

const PARTITIONS: u32 = 4;
const KEYS: u32 = 12;
const INITIAL_RECORDS: u32 = 240;
/// Longer than a run, so that no metadata refresh hides a lost wake-up.
const METADATA_AGE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Semantics {
    AtLeastOnce,
    AtMostOnce,
    Kafka,
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RunMode {
    PerPartition,
    OneAtATime,
    PerKey,
    Batches,
    OneBatchAtATime,
}

#[derive(Clone, Copy, Debug)]
struct Config {
    semantics: Semantics,
    run_mode: RunMode,
    mode: GroupMode,
    buffer_bytes: usize,
    until_end: bool,
    /// Requests fail, and runs are cancelled.
    has_faults: bool,
}

#[derive(Clone)]
struct SeededRng(Arc<Mutex<SmallRng>>);

impl SeededRng {
    fn below(&self, limit: u64) -> u64 {
        self.0.lock().unwrap().random_range(0..limit)
    }

    fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    fn fault(&self) -> Fault {
        use ApiKey::*;
        let errors = [
            (Heartbeat, ErrorCode::ILLEGAL_GENERATION),
            (Heartbeat, ErrorCode::REBALANCE_IN_PROGRESS),
            (ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH),
            (TxnOffsetCommit, ErrorCode::ILLEGAL_GENERATION),
        ];
        let apis = [Produce, Fetch, OffsetCommit, OffsetFetch, TxnOffsetCommit, EndTxn, Heartbeat, SyncGroup];
        let (api, code) = self.pick(&errors);
        let times = self.pick(&[1, 1, 3, 9, 40]);
        match self.below(5) {
            0 | 1 => Fault::error(api, code),
            2 => Fault::drop_request(self.pick(&apis)).times(times),
            3 => Fault::drop_response(self.pick(&apis)).times(times),
            _ => Fault::delay(self.pick(&apis), millis(self.pick(&[30, 400, 3000]))).times(times),
        }
    }
}

/// What every handler does.
#[derive(Clone)]
struct Handler {
    rng: SeededRng,
    may_fail: bool,
    done: Recorder<u32>,
}

impl Handler {
    async fn on(self, messages: &[Message]) -> Result<Vec<u32>, Failure> {
        match self.rng.below(40) {
            0 if self.may_fail => return Err("not this time".into()),
            1 => sleep(millis(700)).await,
            2..25 => sleep(millis(self.rng.below(120))).await,
            _ => {}
        }
        let numbers = Vec::from_iter(messages.iter().map(|message| number_of(message.value())));
        for number in &numbers {
            self.done.push(*number);
        }
        Ok(numbers)
    }

    async fn copy(self, messages: &[Message], mut out: Output) -> Result<Output, Failure> {
        for number in self.on(messages).await? {
            out.push(numbered("out", number));
        }
        Ok(out)
    }
}

struct Worker {
    control: Control,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<ottla::Result<()>>,
}

struct StressTest {
    kafka: Kafka,
    config: Config,
    handler: Handler,
    store: MemoryStore,
    producer: Producer,
    total: u32,
    workers: Vec<Worker>,
    joined: u32,
    /// The reported errors that allow a duplicate, or under at most once a loss.
    disruptions: Recorder<String>,
    has_reached_end: bool,
}

impl StressTest {
    async fn new(seed: u64) -> TestResult<Self> {
        use {RunMode::*, Semantics::*};
        let rng = SeededRng(Arc::new(Mutex::new(SmallRng::seed_from_u64(seed))));
        let semantics = [AtLeastOnce, AtMostOnce, Kafka, Store][seed as usize % 4];
        let run_mode = [PerKey, PerPartition, OneAtATime, Batches, OneBatchAtATime][seed as usize % 5];
        let config = Config {
            semantics,
            run_mode: if (semantics, run_mode) == (Store, PerKey) { PerPartition } else { run_mode },
            mode: rng.pick(&[GroupMode::Range, GroupMode::Cooperative, GroupMode::Kip848]),
            buffer_bytes: rng.pick(&[1 << 10, 8 << 10, 64 << 10, 1 << 20]),
            until_end: rng.below(2) == 0,
            has_faults: rng.below(3) > 0,
        };
        let cluster = TestCluster::builder().in_memory(seed).transaction_version(rng.pick(&[1, 2]));
        let kafka =
            crate::support::Kafka::embed(cluster.consumer_group_timing(millis(200), millis(45_000)).await?)
                .await?;
        for (name, partitions) in [("in", PARTITIONS), ("out", 1)] {
            let topic = NewTopic::new(name).partitions(partitions).replication_factor(3);
            kafka.client.admin().create_topic(topic).await?;
        }
        let mut test = Self {
            producer: kafka.client.producer().batch_bytes(2 << 10).await?,
            handler: Handler { rng, may_fail: semantics != AtMostOnce, done: Recorder::new() },
            store: MemoryStore::default(),
            disruptions: Recorder::new(),
            workers: Vec::new(),
            has_reached_end: false,
            total: 0,
            joined: 0,
            kafka,
            config,
        };
        test.send(INITIAL_RECORDS).await?;
        test.producer.flush().await?;
        Ok(test)
    }

    async fn send(&mut self, count: u32) -> TestResult {
        for number in self.total..self.total + count {
            let record = Record::new("in").with_key((number % KEYS).to_string());
            let record = record.with_value(format!("{number:<100}")).with_partition(number % PARTITIONS);
            self.producer.send(record).await?;
        }
        self.total += count;
        Ok(())
    }

    async fn join(&mut self) -> TestResult {
        let config = self.config;
        let handler = self.handler.clone();
        let disruptions = self.disruptions.clone();
        let client = self.kafka.builder().metadata_max_age(METADATA_AGE).on_event(move |event| {
            if !matches!(&event, Event::CommitFailed { error, .. } if error.kind() == ErrorKind::Store) {
                disruptions.push(format!("{event:?}"));
            }
        });
        let settings = config.mode.apply(client.await?.consumer("group").subscribe(["in"]));
        let settings = settings.buffer_bytes(config.buffer_bytes);
        let settings = if config.has_faults { settings.ack_timeout(millis(500)) } else { settings };
        let settings = if config.until_end { settings.until_end() } else { settings };
        self.joined += 1;
        let has_batches = matches!(config.run_mode, RunMode::Batches | RunMode::OneBatchAtATime);
        match config.semantics {
            Semantics::AtLeastOnce | Semantics::AtMostOnce => {
                let consumer = match config.semantics {
                    Semantics::AtMostOnce => {
                        settings.guarantee(Guarantee::AtMostOnce).max_loss(handler.rng.pick(&[2, 40])).await?
                    }
                    _ => settings.await?,
                };
                let control = consumer.control();
                if has_batches {
                    let run = consumer.run_batches(async move |batch| handler.on(&batch).await.map(drop));
                    self.start(control, run.max_messages(5));
                } else {
                    let run = consumer.run(async move |message| handler.on(&[message]).await.map(drop));
                    self.start(
                        control,
                        if config.run_mode == RunMode::PerKey { run.per_key(5) } else { run },
                    );
                }
            }
            Semantics::Kafka => {
                let id = format!("worker-{}", self.joined);
                let consumer = settings.guarantee(Guarantee::exactly_once_kafka(id)).await?;
                let control = consumer.control();
                if has_batches {
                    let run = consumer.run_batches(async move |batch, out| handler.copy(&batch, out).await);
                    self.start(control, run.max_messages(5));
                } else {
                    let run = consumer.run(async move |message, out| handler.copy(&[message], out).await);
                    self.start(
                        control,
                        if config.run_mode == RunMode::PerKey { run.per_key(5) } else { run },
                    );
                }
            }
            Semantics::Store => {
                let consumer = settings.guarantee(Guarantee::exactly_once_store(self.store.clone())).await?;
                let control = consumer.control();
                let run = consumer.run_batches(async move |batch, _| handler.on(&batch).await);
                self.start(control, run.max_messages(if has_batches { 5 } else { 1 }));
            }
        }
        Ok(())
    }

    fn start<G, U>(&mut self, control: Control, run: Run<G, U>) {
        let is_alone = matches!(self.config.run_mode, RunMode::OneAtATime | RunMode::OneBatchAtATime);
        let run = if is_alone { run.one_at_a_time() } else { run };
        let (stop, stopped) = oneshot::channel();
        let run = run.retries(if self.handler.may_fail { 20 } else { 0 }).until(stopped);
        self.workers.push(Worker { control, stop: Some(stop), task: tokio::spawn(run.into_future()) });
    }

    async fn collect_ended_runs(&mut self) {
        for worker in Vec::from_iter(self.workers.extract_if(.., |worker| worker.task.is_finished())) {
            match worker.task.await {
                Ok(Ok(())) => self.has_reached_end |= worker.stop.is_some(),
                Ok(Err(error)) => self.record_error(&error),
                Err(error) => assert!(error.is_cancelled(), "{error}"),
            }
        }
    }

    /// Records a run's error, and checks that it is expected. Without faults a run fails only if its last
    /// commit meets a rebalance.
    fn record_error(&self, error: &ottla::Error) {
        use ErrorKind::*;
        let is_from_a_fault = matches!(error.kind(), Unacked | Timeout | Network | NotAssigned);
        assert!(error.code().is_some() || self.config.has_faults && is_from_a_fault, "{error:?}");
        self.disruptions.push(error.to_string());
    }

    async fn take_random_action(&mut self) -> TestResult {
        let rng = self.handler.rng.clone();
        let cluster = self.kafka.embedded();
        let (members, broker) = (self.workers.len(), rng.pick(&[1, 2, 3]));
        let worker = self.workers.get_mut(rng.below(members.max(1) as u64) as usize);
        match (rng.below(if self.config.has_faults { 16 } else { 8 }), worker) {
            (0 | 1, _) | (_, None) if members < 4 => self.join().await?,
            (2, Some(worker)) => worker.stop = None,
            (3, Some(worker)) => {
                let control = worker.control.clone();
                let partition = ("in", rng.pick(&[0, 1, 2, 3]));
                let _ = control.pause(partition);
                sleep(millis(rng.below(400))).await;
                let _ = control.resume(partition);
            }
            (4, Some(worker)) => {
                let control = worker.control.clone();
                tokio::spawn(async move { control.commit().await });
            }
            (5 | 6, _) if !self.config.until_end => self.send(rng.below(30) as u32).await?,
            (8, Some(worker)) => worker.task.abort(),
            (9, _) => {
                cluster.stop_broker(broker)?;
                sleep(millis(rng.below(600))).await;
                cluster.start_broker(broker)?;
            }
            (10, _) => {
                let faults = [StoreFault::Begin, StoreFault::BeforeCommit, StoreFault::AfterCommit];
                self.store.with(|contents| contents.faults.push_back(rng.pick(&faults)));
            }
            (11.., _) => cluster.inject(rng.fault()),
            _ => {}
        }
        sleep(millis(rng.below(400))).await;
        Ok(())
    }

    /// Goes on until a run has ended by itself, or the latest message of every key is done.
    async fn run(&mut self) -> TestResult {
        for _ in 0..30 {
            self.collect_ended_runs().await;
            if self.has_reached_end {
                break;
            }
            self.take_random_action().await?;
        }
        sleep(millis(self.handler.rng.pick(&[0, 5000, 40_000]))).await;
        self.kafka.embedded().clear_faults();
        if !self.config.until_end {
            sleep(millis(15_000)).await;
            self.send(KEYS).await?;
        }
        for second in 0.. {
            self.collect_ended_runs().await;
            let done = BTreeSet::from_iter(self.handler.done.entries());
            let has_latest = (self.total - KEYS..self.total).all(|number| done.contains(&number));
            if self.has_reached_end || has_latest && !self.config.until_end {
                break;
            }
            assert!(second < 150, "it has stalled, with {} of {} done", done.len(), self.total);
            if self.workers.is_empty() {
                self.join().await?;
            }
            sleep(millis(1000)).await;
        }
        // When one run has reached the end, the whole group must have. So the others get no time to catch up.
        for mut worker in std::mem::take(&mut self.workers) {
            sleep(millis(if self.has_reached_end { 0 } else { 2000 })).await;
            worker.stop = None;
            if let Ok(Err(error)) = wait_for("a run to stop", worker.task).await {
                self.record_error(&error);
            }
        }
        // At most once commits ahead, so a member can seem done and then give messages back.
        if self.config.semantics == Semantics::AtMostOnce && self.has_reached_end {
            self.join().await?;
            wait_for("the rest", &mut self.workers[0].task).await??;
        }
        // An abandoned transaction holds readers back until it times out.
        sleep(millis(11_000)).await;
        Ok(())
    }

    async fn check(&self) -> TestResult {
        let Config { semantics, run_mode, has_faults, .. } = self.config;
        let numbers = match semantics {
            Semantics::Kafka => numbers_in(&self.kafka, "out").await?,
            Semantics::Store => self.store.with(|contents| contents.numbers.clone()),
            _ => self.handler.done.entries(),
        };
        let is_by_key = run_mode == RunMode::PerKey && semantics != Semantics::Kafka;
        assert_ordered_modulo(&numbers, if is_by_key { KEYS } else { PARTITIONS });
        let distinct = BTreeSet::from_iter(&numbers).len();
        let is_clean = !has_faults && self.disruptions.len() == 0;
        if is_clean || semantics != Semantics::AtMostOnce {
            assert_eq!(distinct, self.total as usize, "some are lost");
        }
        if is_clean || semantics != Semantics::AtLeastOnce {
            assert_eq!(numbers.len(), distinct, "some are duplicated");
        }
        assert!(!is_clean || self.handler.done.len() == distinct, "a handler was called again");
        Ok(())
    }
}

#[test]
fn every_kind_of_run_keeps_its_guarantee_through_random_faults() -> TestResult {
    let seeds = std::env::var("STRESS_SEEDS").unwrap_or_else(|_| "0..20".to_owned());
    let (first, end) = seeds.split_once("..").ok_or("STRESS_SEEDS is a range, such as 40..240")?;
    let mut failures = Vec::new();
    for seed in first.parse()?..end.parse()? {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let mut test = runtime.block_on(StressTest::new(seed))?;
        let config = test.config;
        let disruptions = test.disruptions.clone();
        let result = runtime.block_on(runtime.spawn(async move {
            test.run().await?;
            test.check().await
        }));
        if !matches!(result, Ok(Ok(()))) {
            failures.push(format!(
                "seed {seed}, {config:?}: {result:?}, after {:?}",
                disruptions.entries().last()
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
