//! With every broker down, each role backs off and says little.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use ottla::net::{Connector, Stream};
use ottla::testing::TestCluster;
use ottla::{Client, ErrorKind, GroupProtocol, Guarantee, NewTopic, Record};
use tokio::time::{sleep, timeout};
use tracing::{Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::{SECOND, TOPIC, TestResult, assert_fails};

const BROKERS: i32 = 3;
const ROLES: [Role; 6] = [
    Role::Producer,
    Role::Transactions,
    Role::Member(GroupProtocol::Classic),
    Role::Member(GroupProtocol::Consumer),
    Role::Run,
    Role::ExactlyOnceRun,
];

thread_local! {
    /// The client's lines at INFO and above.
    static LINES: Cell<u64> = const { Cell::new(0) };
}

struct LineCounter;

impl<S: Subscriber> Layer<S> for LineCounter {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let about = event.metadata();
        LINES.set(
            LINES.get() + u64::from(*about.level() <= Level::INFO && !about.target().contains("testing")),
        );
    }
}

/// `tracing` caches for the whole process whether anybody listens, so one subscriber serves all threads.
fn lines() -> u64 {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(LineCounter)).unwrap();
    });
    LINES.get()
}

#[derive(Clone, Copy, Debug)]
enum Role {
    Producer,
    Transactions,
    Member(GroupProtocol),
    Run,
    ExactlyOnceRun,
}

impl Role {
    /// Works for ever, as a service that outlives its errors does.
    fn run_forever(self, client: &Client) -> LocalBoxFuture<'_, ()> {
        async move {
            loop {
                let _ = self.work(client).await;
                sleep(SECOND).await;
            }
        }
        .boxed_local()
    }

    async fn work(self, client: &Client) -> ottla::Result<()> {
        let record = Record::new(TOPIC).with_value("paid");
        let member = client.consumer("billing").subscribe([TOPIC]);
        match self {
            Self::Producer => {
                let producer = client.producer().await?;
                loop {
                    for partition in 0..6 {
                        producer.send(record.clone().with_partition(partition)).await?;
                    }
                    sleep(SECOND).await;
                }
            }
            Self::Transactions => {
                let mut producer = client.producer().transactional("id").await?;
                loop {
                    let transaction = producer.begin().await?;
                    transaction.send(&record).await?;
                    sleep(SECOND).await;
                    transaction.commit().await?;
                }
            }
            Self::Member(protocol) => {
                let mut consumer = member.protocol(protocol).await?;
                while let Some(message) = consumer.recv().await? {
                    sleep(SECOND).await;
                    message.ack();
                }
                Ok(())
            }
            Self::Run => {
                let run = member.await?.run(async |_| {
                    sleep(SECOND).await;
                    Ok(())
                });
                run.await
            }
            Self::ExactlyOnceRun => {
                let consumer = member.guarantee(Guarantee::exactly_once_kafka("id")).await?;
                let run = consumer.run(async |_, mut output| {
                    sleep(SECOND).await;
                    output.push(Record::new(TOPIC));
                    Ok(output)
                });
                run.await
            }
        }
    }
}

async fn fill(client: &Client) -> TestResult {
    client.admin().create_topic(NewTopic::new(TOPIC).partitions(6)).await?;
    let producer = client.producer().await?;
    for number in 0..600 {
        producer.send(Record::new(TOPIC).with_partition(number % 6)).await?;
    }
    Ok(producer.close().await?)
}

#[tokio::test(start_paused = true)]
async fn each_role_tries_seldom_and_says_little() -> TestResult {
    for role in ROLES {
        let cluster =
            TestCluster::builder().in_memory(1).consumer_group_timing(5 * SECOND, 45 * SECOND).await?;
        let client = cluster.client().await?;
        fill(&client).await?;
        let mut work = role.run_forever(&client);
        let _ = timeout(5 * SECOND, &mut work).await;
        for broker in 1..=BROKERS {
            cluster.stop_broker(broker)?;
        }

        let mut minutes = Vec::new();
        for _ in 0..4 {
            let before = (client.stats().failed_connections, lines());
            let _ = timeout(60 * SECOND, &mut work).await;
            minutes.push((client.stats().failed_connections - before.0, lines() - before.1));
        }
        println!("{role:?}: (attempts, lines) in each minute: {minutes:?}");
        // At most three attempts a second at each broker, and a line for each at first.
        assert!(minutes.iter().all(|(attempts, _)| (60..=3 * 60 * BROKERS as u64).contains(attempts)));
        assert!((3..=12).contains(&minutes[0].1) && minutes[1..].iter().all(|(_, lines)| *lines <= 4));
    }
    Ok(())
}

struct Refusing(Arc<AtomicU64>);

#[ottla::async_trait]
impl Connector for Refusing {
    async fn connect(&self, _: &str, _: u16) -> io::Result<Box<dyn Stream>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_client_tries_each_address_once_a_second_and_names_it_once() {
    let (attempts, before) = (Arc::new(AtomicU64::new(0)), lines());
    let client = Client::builder("a.invalid,b.invalid,c.invalid").connector(Refusing(attempts.clone()));
    assert_fails(client.connect_timeout(60 * SECOND).await, ErrorKind::Timeout, "connection refused");
    let attempts = attempts.load(Ordering::Relaxed);
    println!("{attempts} attempts in a minute");
    assert!((3 * 50..=3 * 82).contains(&attempts));
    assert_eq!(lines() - before, 3);
}

/// The client has this thread, and the stopped brokers, which still accept and hang up, have another.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "a measurement, which takes three minutes"]
async fn measure_the_share_of_a_core() -> TestResult {
    use rustix::time::{ClockId, clock_gettime};

    let cpu = || std::time::Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let measure = async |what: &str, work: LocalBoxFuture<'_, ()>| {
        let before = cpu();
        assert!(timeout(25 * SECOND, work).await.is_err());
        println!("{what}: {:.2}% of a core", 100.0 * (cpu() - before).div_duration_f64(25 * SECOND));
    };
    let brokers = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    for role in ROLES {
        let cluster = brokers.spawn(TestCluster::start(BROKERS as usize)).await??;
        let client = cluster.client().await?;
        fill(&client).await?;
        let mut work = role.run_forever(&client);
        let _ = timeout(2 * SECOND, &mut work).await;
        for broker in 1..=BROKERS {
            cluster.stop_broker(broker)?;
        }
        measure(&format!("{role:?}"), work).await;
    }
    let cluster = brokers.spawn(TestCluster::start(BROKERS as usize)).await??;
    for broker in 1..=BROKERS {
        cluster.stop_broker(broker)?;
    }
    let connecting = cluster.client().connect_timeout(60 * SECOND).into_future();
    measure("Connecting", connecting.map(drop).boxed_local()).await;
    brokers.shutdown_background();
    Ok(())
}
