//! Every form of `run`, through a random story of members, pauses and faults.
//!
//! `STRESS_SEEDS=40..240` chooses other seeds. A seed repeats its story exactly.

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
const AT_FIRST: u32 = 240;
/// Longer than a story, so that no refresh makes up for a lost wake-up.
const METADATA_AGE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    AtLeastOnce,
    AtMostOnce,
    Kafka,
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    PerPartition,
    OneAtATime,
    PerKey,
    Batches,
    OneBatchAtATime,
}

#[derive(Clone, Copy, Debug)]
struct Plot {
    form: Form,
    shape: Shape,
    style: Style,
    buffer_bytes: usize,
    until_end: bool,
    /// Requests fail, and runs are cancelled.
    is_rough: bool,
}

#[derive(Clone)]
struct Chance(Arc<Mutex<SmallRng>>);

impl Chance {
    fn below(&self, limit: u64) -> u64 {
        self.0.lock().unwrap().random_range(0..limit)
    }

    fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    fn fault(&self) -> Fault {
        use ApiKey::*;
        let refusals = [
            (Heartbeat, ErrorCode::ILLEGAL_GENERATION),
            (Heartbeat, ErrorCode::REBALANCE_IN_PROGRESS),
            (ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH),
            (TxnOffsetCommit, ErrorCode::ILLEGAL_GENERATION),
        ];
        let apis = [Produce, Fetch, OffsetCommit, OffsetFetch, TxnOffsetCommit, EndTxn, Heartbeat, SyncGroup];
        let ((api, code), times) = (self.pick(&refusals), self.pick(&[1, 1, 3, 9, 40]));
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
struct Work {
    chance: Chance,
    may_fail: bool,
    done: Log<u32>,
}

impl Work {
    async fn on(self, messages: &[Message]) -> Result<Vec<u32>, Failure> {
        match self.chance.below(40) {
            0 if self.may_fail => return Err("not this time".into()),
            1 => sleep(millis(700)).await,
            2..25 => sleep(millis(self.chance.below(120))).await,
            _ => {}
        }
        let numbers = Vec::from_iter(messages.iter().map(|message| number_of(message.value())));
        numbers.iter().for_each(|number| self.done.push(*number));
        Ok(numbers)
    }

    async fn copy(self, messages: &[Message], mut out: Output) -> Result<Output, Failure> {
        self.on(messages).await?.into_iter().for_each(|number| out.push(numbered("out", number)));
        Ok(out)
    }
}

struct Worker {
    control: Control,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<ottla::Result<()>>,
}

struct Story {
    kafka: Kafka,
    plot: Plot,
    work: Work,
    store: MemoryStore,
    feeder: Producer,
    total: u32,
    workers: Vec<Worker>,
    joined: u32,
    /// Something was reported that allows a repeat, or under at most once a loss.
    mishaps: Log<String>,
    has_reached_end: bool,
}

impl Story {
    async fn new(seed: u64) -> Outcome<Self> {
        use {Form::*, Shape::*};
        let chance = Chance(Arc::new(Mutex::new(SmallRng::seed_from_u64(seed))));
        let form = [AtLeastOnce, AtMostOnce, Kafka, Store][seed as usize % 4];
        let shape = [PerKey, PerPartition, OneAtATime, Batches, OneBatchAtATime][seed as usize % 5];
        let plot = Plot {
            form,
            shape: if (form, shape) == (Store, PerKey) { PerPartition } else { shape },
            style: chance.pick(&[Style::Range, Style::Cooperative, Style::Kip848]),
            buffer_bytes: chance.pick(&[1 << 10, 8 << 10, 64 << 10, 1 << 20]),
            until_end: chance.below(2) == 0,
            is_rough: chance.below(3) > 0,
        };
        let cluster = TestCluster::builder().in_memory(seed).transaction_version(chance.pick(&[1, 2]));
        let kafka =
            crate::support::Kafka::embed(cluster.consumer_group_timing(millis(200), millis(45_000)).await?)
                .await?;
        for (name, partitions) in [("in", PARTITIONS), ("out", 1)] {
            let topic = NewTopic::new(name).partitions(partitions).replication_factor(3);
            kafka.client.admin().create_topic(topic).await?;
        }
        let mut story = Self {
            feeder: kafka.client.producer().batch_bytes(2 << 10).await?,
            work: Work { chance, may_fail: form != AtMostOnce, done: Log::new() },
            store: MemoryStore::default(),
            mishaps: Log::new(),
            workers: Vec::new(),
            has_reached_end: false,
            total: 0,
            joined: 0,
            kafka,
            plot,
        };
        story.feed(AT_FIRST).await?;
        story.feeder.flush().await?;
        Ok(story)
    }

    async fn feed(&mut self, count: u32) -> Outcome {
        for number in self.total..self.total + count {
            let record = Record::new("in").with_key((number % KEYS).to_string());
            let record = record.with_value(format!("{number:<100}")).with_partition(number % PARTITIONS);
            self.feeder.send(record).await?;
        }
        self.total += count;
        Ok(())
    }

    async fn join(&mut self) -> Outcome {
        let (plot, work, mishaps) = (self.plot, self.work.clone(), self.mishaps.clone());
        let client = self.kafka.builder().metadata_max_age(METADATA_AGE).on_event(move |event| {
            if !matches!(&event, Event::CommitFailed { error, .. } if error.kind() == ErrorKind::Store) {
                mishaps.push(format!("{event:?}"));
            }
        });
        let settings = plot.style.apply(client.await?.consumer("group").subscribe(["in"]));
        let settings = settings.buffer_bytes(plot.buffer_bytes);
        let settings = if plot.is_rough { settings.ack_timeout(millis(500)) } else { settings };
        let settings = if plot.until_end { settings.until_end() } else { settings };
        self.joined += 1;
        let has_batches = matches!(plot.shape, Shape::Batches | Shape::OneBatchAtATime);
        match plot.form {
            Form::AtLeastOnce | Form::AtMostOnce => {
                let consumer = match plot.form {
                    Form::AtMostOnce => {
                        settings.guarantee(Guarantee::AtMostOnce).max_loss(work.chance.pick(&[2, 40])).await?
                    }
                    _ => settings.await?,
                };
                let control = consumer.control();
                if has_batches {
                    let run = consumer.run_batches(async move |batch| work.on(&batch).await.map(drop));
                    self.start(control, run.max_messages(5));
                } else {
                    let run = consumer.run(async move |message| work.on(&[message]).await.map(drop));
                    self.start(control, if plot.shape == Shape::PerKey { run.per_key(5) } else { run });
                }
            }
            Form::Kafka => {
                let id = format!("worker-{}", self.joined);
                let consumer = settings.guarantee(Guarantee::exactly_once_kafka(id)).await?;
                let control = consumer.control();
                if has_batches {
                    let run = consumer.run_batches(async move |batch, out| work.copy(&batch, out).await);
                    self.start(control, run.max_messages(5));
                } else {
                    let run = consumer.run(async move |message, out| work.copy(&[message], out).await);
                    self.start(control, if plot.shape == Shape::PerKey { run.per_key(5) } else { run });
                }
            }
            Form::Store => {
                let consumer = settings.guarantee(Guarantee::exactly_once_store(self.store.clone())).await?;
                let control = consumer.control();
                let run = consumer.run_batches(async move |batch, _| work.on(&batch).await);
                self.start(control, run.max_messages(if has_batches { 5 } else { 1 }));
            }
        }
        Ok(())
    }

    fn start<G, U>(&mut self, control: Control, run: Run<G, U>) {
        let is_alone = matches!(self.plot.shape, Shape::OneAtATime | Shape::OneBatchAtATime);
        let run = if is_alone { run.one_at_a_time() } else { run };
        let (stop, stopped) = oneshot::channel();
        let run = run.retries(if self.work.may_fail { 20 } else { 0 }).until(stopped);
        self.workers.push(Worker { control, stop: Some(stop), task: tokio::spawn(run.into_future()) });
    }

    async fn note_endings(&mut self) {
        for worker in Vec::from_iter(self.workers.extract_if(.., |worker| worker.task.is_finished())) {
            match worker.task.await {
                Ok(Ok(())) => self.has_reached_end |= worker.stop.is_some(),
                Ok(Err(error)) => self.excuse(&error),
                Err(error) => assert!(error.is_cancelled(), "{error}"),
            }
        }
    }

    /// Without faults a run fails only if its last commit meets a rebalance.
    fn excuse(&self, error: &ottla::Error) {
        use ErrorKind::*;
        let is_from_a_fault = matches!(error.kind(), Unacked | Timeout | Network | NotAssigned);
        assert!(error.code().is_some() || self.plot.is_rough && is_from_a_fault, "{error:?}");
        self.mishaps.push(error.to_string());
    }

    async fn take_a_turn(&mut self) -> Outcome {
        let (chance, cluster) = (self.work.chance.clone(), self.kafka.embedded());
        let (members, broker) = (self.workers.len(), chance.pick(&[1, 2, 3]));
        let worker = self.workers.get_mut(chance.below(members.max(1) as u64) as usize);
        match (chance.below(if self.plot.is_rough { 16 } else { 8 }), worker) {
            (0 | 1, _) | (_, None) if members < 4 => self.join().await?,
            (2, Some(worker)) => worker.stop = None,
            (3, Some(worker)) => {
                let (control, partition) = (worker.control.clone(), ("in", chance.pick(&[0, 1, 2, 3])));
                let _ = control.pause(partition);
                sleep(millis(chance.below(400))).await;
                let _ = control.resume(partition);
            }
            (4, Some(worker)) => {
                let control = worker.control.clone();
                tokio::spawn(async move { control.commit().await });
            }
            (5 | 6, _) if !self.plot.until_end => self.feed(chance.below(30) as u32).await?,
            (8, Some(worker)) => worker.task.abort(),
            (9, _) => {
                cluster.stop_broker(broker)?;
                sleep(millis(chance.below(600))).await;
                cluster.start_broker(broker)?;
            }
            (10, _) => {
                let mishaps = [Mishap::Begin, Mishap::BeforeCommit, Mishap::AfterCommit];
                self.store.with(|contents| contents.mishaps.push_back(chance.pick(&mishaps)));
            }
            (11.., _) => cluster.inject(chance.fault()),
            _ => {}
        }
        sleep(millis(chance.below(400))).await;
        Ok(())
    }

    /// Goes on until a run has ended by itself, or the latest message of every key is done.
    async fn tell(&mut self) -> Outcome {
        for _ in 0..30 {
            self.note_endings().await;
            if self.has_reached_end {
                break;
            }
            self.take_a_turn().await?;
        }
        sleep(millis(self.work.chance.pick(&[0, 5000, 40_000]))).await;
        self.kafka.embedded().clear_faults();
        if !self.plot.until_end {
            sleep(millis(15_000)).await;
            self.feed(KEYS).await?;
        }
        for second in 0.. {
            self.note_endings().await;
            let done = BTreeSet::from_iter(self.work.done.entries());
            let has_latest = (self.total - KEYS..self.total).all(|number| done.contains(&number));
            if self.has_reached_end || has_latest && !self.plot.until_end {
                break;
            }
            assert!(second < 150, "it has stalled, with {} of {} done", done.len(), self.total);
            if self.workers.is_empty() {
                self.join().await?;
            }
            sleep(millis(1000)).await;
        }
        // A run that has reached the end speaks for the whole group, so nobody may make up for it.
        for mut worker in std::mem::take(&mut self.workers) {
            sleep(millis(if self.has_reached_end { 0 } else { 2000 })).await;
            worker.stop = None;
            if let Ok(Err(error)) = soon("a run to stop", worker.task).await {
                self.excuse(&error);
            }
        }
        // At most once commits ahead, so a member can seem done and then give messages back.
        if self.plot.form == Form::AtMostOnce && self.has_reached_end {
            self.join().await?;
            soon("the rest", &mut self.workers[0].task).await??;
        }
        // An abandoned transaction holds readers back until it times out.
        sleep(millis(11_000)).await;
        Ok(())
    }

    async fn check(&self) -> Outcome {
        let Plot { form, shape, is_rough, .. } = self.plot;
        let numbers = match form {
            Form::Kafka => numbers_in(&self.kafka, "out").await?,
            Form::Store => self.store.with(|contents| contents.numbers.clone()),
            _ => self.work.done.entries(),
        };
        let is_by_key = shape == Shape::PerKey && form != Form::Kafka;
        assert_lanes_in_order(&numbers, if is_by_key { KEYS } else { PARTITIONS });
        let distinct = BTreeSet::from_iter(&numbers).len();
        let is_clean = !is_rough && self.mishaps.len() == 0;
        if is_clean || form != Form::AtMostOnce {
            assert_eq!(distinct, self.total as usize, "some are lost");
        }
        if is_clean || form != Form::AtLeastOnce {
            assert_eq!(numbers.len(), distinct, "some are repeated");
        }
        assert!(!is_clean || self.work.done.len() == distinct, "a handler was called again");
        Ok(())
    }
}

#[test]
fn every_form_of_run_keeps_its_guarantee_through_a_random_story() -> Outcome {
    let seeds = std::env::var("STRESS_SEEDS").unwrap_or_else(|_| "0..20".to_owned());
    let (first, end) = seeds.split_once("..").ok_or("STRESS_SEEDS is a range, such as 40..240")?;
    let mut failures = Vec::new();
    for seed in first.parse()?..end.parse()? {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let mut story = runtime.block_on(Story::new(seed))?;
        let (plot, mishaps) = (story.plot, story.mishaps.clone());
        let told = runtime.block_on(runtime.spawn(async move {
            story.tell().await?;
            story.check().await
        }));
        if !matches!(told, Ok(Ok(()))) {
            failures.push(format!("seed {seed}, {plot:?}: {told:?}, after {:?}", mishaps.entries().last()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
