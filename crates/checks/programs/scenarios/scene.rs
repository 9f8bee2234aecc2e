//! What each scenario has: a topic and a group of its own, and a transcript.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, process};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::util::current_time_millis;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, Statistics, TopicPartitionList};

pub const PATIENCE: Duration = Duration::from_secs(40);
pub const MOMENT: Duration = Duration::from_millis(50);

pub type Settings<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct Scene {
    /// Of its topic, its group and its transactions. The transcript has `NAME` in its place.
    pub name: String,
    lines: Arc<Mutex<Vec<String>>>,
    statistics: Arc<Mutex<Option<Statistics>>>,
}

impl Scene {
    pub fn new(scenario: &str) -> Self {
        let name = format!("{}-{}-{}", scenario.replace("::", "-"), process::id(), current_time_millis());
        Self { name, lines: Arc::default(), statistics: Arc::default() }
    }

    /// The same topic and group, with a transcript of its own.
    pub fn aside(&self) -> Self {
        Self { lines: Arc::default(), statistics: Arc::default(), ..self.clone() }
    }

    pub fn say(&self, line: impl AsRef<str>) {
        self.lines.lock().unwrap().push(line.as_ref().replace(&self.name, "NAME"));
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    pub fn count(&self, start: &str) -> usize {
        self.lines().iter().filter(|line| line.starts_with(start)).count()
    }

    pub fn config(&self, settings: Settings) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", env::var("KAFKA_BOOTSTRAP").expect("KAFKA_BOOTSTRAP is not set"));
        config.extend(settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        config
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config(&[]).create().unwrap()
    }

    /// Creates the topic, with this many records in each partition. Record N has the value N and the timestamp 1000 + N.
    pub fn fill(&self, partitions: i32, records: i64) {
        let topic =
            NewTopic::new(&self.name, partitions, TopicReplication::Fixed(1)).set("retention.ms", "-1");
        block_on(self.admin().create_topics([&topic], &AdminOptions::new())).unwrap();
        let producer: FutureProducer = self.config(&[("enable.idempotence", "true")]).create().unwrap();
        for (partition, number) in
            (0..partitions).flat_map(|partition| (0..records).map(move |number| (partition, number)))
        {
            let value = number.to_string();
            let record = FutureRecord::<(), _>::to(&self.name)
                .partition(partition)
                .payload(&value)
                .timestamp(1000 + number);
            block_on(producer.send_result(record).unwrap()).unwrap().unwrap();
        }
    }

    /// It starts at the earliest offset and commits nothing, unless the settings say otherwise.
    pub fn consumer(&self, settings: Settings) -> BaseConsumer<Self> {
        let defaults =
            [("group.id", &*self.name), ("auto.offset.reset", "earliest"), ("enable.auto.commit", "false")];
        self.config(&[&defaults, settings].concat()).create_with_context(self.clone()).unwrap()
    }

    pub fn list(&self, offsets: &[(i32, Offset)]) -> TopicPartitionList {
        offsets.iter().map(|(partition, offset)| (self.name.clone(), *partition, *offset)).collect()
    }

    /// Calls `poll` until the statistics that it brings are as wanted.
    pub fn statistics_when(&self, poll: impl Fn(), is_wanted: impl Fn(&Statistics) -> bool) -> Statistics {
        let mut found = None;
        until(|| {
            poll();
            found = self.statistics.lock().unwrap().take();
            found.as_ref().is_some_and(&is_wanted)
        });
        found.unwrap()
    }
}

pub fn until(mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed() < PATIENCE, "it has not happened in time");
    }
}

/// The next results of a poll, each as `partition@offset` or as its error.
pub fn read(consumer: &BaseConsumer<Scene>, count: usize) -> Vec<String> {
    let mut results = Vec::new();
    until(|| {
        results.extend(consumer.poll(MOMENT).map(describe));
        results.len() == count
    });
    results
}

/// All that comes within two seconds.
pub fn read_more(consumer: &BaseConsumer<Scene>) -> Vec<String> {
    (0..40).filter_map(|_| consumer.poll(MOMENT).map(describe)).collect()
}

pub fn describe(result: KafkaResult<impl Message>) -> String {
    result.map_or_else(
        |error| error.to_string(),
        |message| format!("{}@{}", message.partition(), message.offset()),
    )
}

pub fn brief(list: &TopicPartitionList) -> Vec<String> {
    let elements = list.elements();
    let mut all = Vec::from_iter(elements.iter().map(|one| {
        let error = one.error().err().map(|error| error.to_string()).unwrap_or_default();
        format!("{}/{} {:?} {} {error}", one.topic(), one.partition(), one.offset(), one.metadata())
            .trim()
            .to_owned()
    }));
    all.sort();
    all
}

pub fn listed(list: KafkaResult<TopicPartitionList>) -> KafkaResult<Vec<String>> {
    list.map(|list| brief(&list))
}

impl ClientContext for Scene {
    fn stats(&self, statistics: Statistics) {
        *self.statistics.lock().unwrap() = Some(statistics);
    }
}

impl Scene {
    fn on_rebalance(&self, when: &str, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        let step = match rebalance {
            Rebalance::Assign(list) => format!("assign {}", list.count()),
            Rebalance::Revoke(list) => format!("revoke {}", list.count()),
            Rebalance::Error(error) => error.to_string(),
        };
        let owned = match consumer.assignment() {
            // During a drop, librdkafka may end its group as soon as the last revocation is done.
            Err(KafkaError::MetadataFetch(RDKafkaErrorCode::BrokerDestroy)) => 0,
            assignment => assignment.unwrap().count(),
        };
        self.say(format!("{when} {step}: owns {owned}, lost: {}", consumer.assignment_lost()));
    }
}

impl ConsumerContext for Scene {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        self.on_rebalance("before", consumer, rebalance);
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        self.on_rebalance("after", consumer, rebalance);
    }

    fn commit_callback(&self, result: KafkaResult<()>, offsets: &TopicPartitionList) {
        // librdkafka also lists the partitions that have nothing to commit.
        let offsets = Vec::from_iter(brief(offsets).into_iter().filter(|one| !one.contains("Invalid")));
        self.say(format!("commit callback {result:?} {offsets:?}"));
    }
}
