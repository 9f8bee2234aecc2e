//! An address that leads to another cluster.

use std::io;
use std::sync::{Arc, Mutex};

use ottla::net::{Connector, Stream};
use ottla::testing::{ApiKey, TestCluster, TestClusterBuilder};
use ottla::{ClientBuilder, ErrorKind, Event, NewTopic};
use tokio::time::sleep;

use crate::support::*;

/// Two clusters with the same addresses, and a topic `t` in each.
#[derive(Clone)]
struct Clusters {
    ours: Arc<TestCluster>,
    other: Arc<TestCluster>,
    /// The brokers whose addresses lead to the other cluster.
    moved: Arc<Mutex<Vec<i32>>>,
}

impl Clusters {
    async fn start(settings: impl Fn() -> TestClusterBuilder) -> TestResult<Self> {
        let ours = settings().cluster_id("ours").in_memory(1).await?;
        let other = settings().cluster_id("other").in_memory(2).await?;
        for cluster in [&ours, &other] {
            cluster.client().await?.admin().create_topic(NewTopic::new("t").partitions(3)).await?;
        }
        Ok(Self { ours: ours.into(), other: other.into(), moved: Arc::default() })
    }

    fn client(&self) -> (ClientBuilder, Recorder<Event>) {
        with_events(self.ours.client().connector(self.clone()))
    }

    fn lead_elsewhere(&self, brokers: &[i32]) -> ottla::Result<()> {
        *self.moved.lock().unwrap() = brokers.to_vec();
        for id in 1..=3 {
            if brokers.contains(&id) {
                self.ours.stop_broker(id)?;
            } else {
                self.ours.start_broker(id)?;
            }
        }
        Ok(())
    }
}

#[ottla::async_trait]
impl Connector for Clusters {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let has_moved = self.moved.lock().unwrap().iter().any(|id| host == format!("broker-{id}.invalid"));
        if has_moved { &self.other } else { &self.ours }.connector().connect(host, port).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_broker_of_another_cluster_gets_no_record_on_any_version() -> TestResult {
    for version in [5, 3] {
        let clusters =
            Clusters::start(|| TestCluster::builder().max_version(ApiKey::ApiVersions, version)).await?;
        let (client, events) = clusters.client();
        let producer = client.await?.producer().await?;
        for number in 0..90 {
            if number % 30 == 10 {
                clusters.lead_elsewhere(&[1 + number as i32 / 30])?;
            }
            producer.send(numbered("t", number).with_partition(number % 3)).await?.await?;
            sleep(seconds(1)).await;
        }
        clusters.lead_elsewhere(&[])?;
        assert_eq!(
            (clusters.ours.messages("t").await?.len(), clusters.other.messages("t").await?.len()),
            (90, 0)
        );
        assert!(!events.any(|event| matches!(event, Event::ClusterReplaced { .. })));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_replaced_cluster_is_followed_with_an_event_and_without_positions() -> TestResult {
    let clusters = Clusters::start(TestCluster::builder).await?;
    fill(&clusters.other.client().await?, "t", 1, 100..120).await?;
    let (client, events) = clusters.client();
    let client = client.await?;
    let producer = client.producer().await?;
    let mut consumer = client.consumer("g").subscribe(["t"]).await?;
    for number in 0..5 {
        producer.send(numbered("t", number).with_partition(0)).await?;
    }
    ack_numbers(&mut consumer, 5).await?;

    clusters.lead_elsewhere(&[1, 2, 3])?;
    sleep(seconds(1)).await;
    wait_for("a send", producer.send(numbered("t", 120).with_partition(0)).await?).await?;
    assert_eq!(ack_numbers(&mut consumer, 21).await?, Vec::from_iter(100..121));
    assert!(events.any(
        |event| matches!(event, Event::ClusterReplaced { old, new, .. } if old == "ours" && new == "other")
    ));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_pinned_cluster_is_never_left() -> TestResult {
    let clusters = Clusters::start(TestCluster::builder).await?;
    assert_fails(
        clusters.client().0.cluster_id("third").await,
        ErrorKind::InvalidInput,
        &["\"ours\"", "\"third\""],
    );

    let producer = clusters.client().0.cluster_id("ours").await?.producer().await?;
    producer.send(numbered("t", 0)).await?.await?;
    clusters.lead_elsewhere(&[1, 2, 3])?;
    assert_fails(producer.send(numbered("t", 1)).await?.await, ErrorKind::Timeout, &["\"other\""]);
    assert_eq!(clusters.other.messages("t").await?.len(), 0);
    Ok(())
}
