//! Clients that end leave no task, thread, socket or memory behind.
//!
//! The clients and their tasks have one thread, whose heap is counted. The cluster has another. The heap
//! is counted for one thread only, so that part goes without heartbeat threads.

use std::time::Duration;

use futures_util::future::try_join_all;
use ottla::testing::TestCluster;
use ottla::{Client, GroupProtocol, NewTopic, Record};
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, sleep};

use crate::{SECOND, TOPIC, TestResult, is_isolated, with_deadline};

const CLIENTS: usize = 1000;
const AT_ONCE: usize = 20;
/// The runtime's own queues may grow a little. The smallest block for each client would be more.
const SLACK_BYTES: i64 = 8 * CLIENTS as i64;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Closed,
    /// With records unsent, a transaction open, or a message unacked.
    Dropped,
}

/// One client, in the role that its number gives it.
async fn run_client(bootstrap: &str, number: usize, ending: Ending, has_thread: bool) -> TestResult {
    let client = Client::connect(bootstrap).await?;
    let id = format!("client-{number}");
    let record = Record::new(TOPIC).with_value("paid");
    let member =
        |protocol| client.consumer(&id).subscribe([TOPIC]).protocol(protocol).heartbeat_thread(has_thread);
    match number % 5 {
        0 => {
            let producer = client.producer().await?;
            producer.send(&record).await?.await?;
            producer.send(&record).await?;
            if ending == Ending::Closed {
                producer.close().await?;
            }
        }
        1 => {
            let mut producer = client.producer().transactional(&id).await?;
            let transaction = producer.begin().await?;
            transaction.send(&record).await?.await?;
            if ending == Ending::Closed {
                transaction.commit().await?;
                producer.close().await?;
            }
        }
        role @ (2 | 3) => {
            let mut consumer = member([GroupProtocol::Classic, GroupProtocol::Consumer][role - 2]).await?;
            let message = consumer.recv().await?.ok_or("the topic has no end")?;
            if ending == Ending::Closed {
                message.ack();
                consumer.close().await?;
            }
        }
        _ => {
            let (sender, mut handled) = tokio::sync::mpsc::unbounded_channel();
            let run = member(GroupProtocol::Classic).await?.run(async move |_| {
                let _ = sender.send(());
                sleep(Duration::from_millis(1)).await;
                Ok(())
            });
            let has_started = async move { handled.recv().await };
            match ending {
                Ending::Closed => run.until(has_started).await?,
                Ending::Dropped => tokio::select! {
                    outcome = run.into_future() => outcome?,
                    _ = has_started => {}
                },
            }
        }
    }
    Ok(())
}

fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

fn heartbeat_threads() -> usize {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name.trim() == "ottla-heartbeat").count()
}

/// Runs the clients, and waits until all their resources are freed. A dropped handle's task takes a moment to
/// end.
async fn run_clients(bootstrap: &str, numbers: std::ops::Range<usize>, ending: Ending, has_thread: bool) {
    let before = (0, descriptors(), 0);
    for first in numbers.step_by(AT_ONCE) {
        let clients =
            (first..first + AT_ONCE).map(|number| run_client(bootstrap, number, ending, has_thread));
        with_deadline(try_join_all(clients)).await.unwrap();
    }
    let now = || (Handle::current().metrics().num_alive_tasks(), descriptors(), heartbeat_threads());
    assert_ne!(now(), before, "nothing is counted");
    let deadline = Instant::now() + 60 * SECOND;
    while now() != before {
        assert!(
            Instant::now() < deadline,
            "the tasks, descriptors and threads were {before:?}, and are {:?}",
            now()
        );
        sleep(SECOND / 20).await;
    }
}

fn leaves_nothing(ending: Ending) {
    if !is_isolated() {
        return;
    }
    let brokers = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let cluster = brokers.block_on(TestCluster::start(1)).unwrap();
    let bootstrap = cluster.bootstrap();
    // It stays open, so that the count of descriptors starts from a steady state.
    let _first = brokers.block_on(async {
        let client = cluster.client().await.unwrap();
        client.admin().create_topic(NewTopic::new(TOPIC)).await.unwrap();
        let producer = client.producer().await.unwrap();
        producer.send(Record::new(TOPIC)).await.unwrap().await.unwrap();
        producer
    });

    // The first clients fill what a process makes only once.
    runtime.block_on(run_clients(&bootstrap, CLIENTS..CLIENTS + 10 * AT_ONCE, ending, true));
    let heap =
        allocation_counter::measure(|| runtime.block_on(run_clients(&bootstrap, 0..CLIENTS, ending, false)));
    eprintln!("{CLIENTS} clients took {} bytes in all, and left {}", heap.bytes_total, heap.bytes_current);
    assert!(heap.bytes_total > 0 && heap.bytes_current < SLACK_BYTES);
}

#[test]
fn a_thousand_clients_that_are_closed_leave_nothing() {
    leaves_nothing(Ending::Closed);
}

#[test]
fn a_thousand_clients_that_are_dropped_leave_nothing() {
    leaves_nothing(Ending::Dropped);
}
