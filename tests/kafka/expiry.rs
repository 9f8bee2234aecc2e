//! A partition is quiet for longer than Kafka keeps offsets, and then its consumer restarts.
//!
//! A real cluster needs `offsets.retention.minutes=1` and `offsets.retention.check.interval.ms=2000`.

use std::time::Duration;

use futures_util::future::try_join_all;
use ottla::testing::TestCluster;
use ottla::{ConsumerBuilder, Guarantee, StartAt};
use tokio::time::sleep;

use crate::support::*;

const RETENTION: Duration = Duration::from_secs(60);
const QUIET: Duration = Duration::from_secs(70);
/// Long enough for the coordinator to find the group empty.
const RESTART: Duration = Duration::from_secs(6);

type Configure = fn(ConsumerBuilder, &str) -> ConsumerBuilder;

async fn acking(kafka: &Kafka, configure: Configure) -> TestResult {
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let mut consumer = configure(kafka.client.consumer(&group), &topic).await?;
    ack_numbers(&mut consumer, 10).await?;
    sleep(QUIET).await;
    consumer.close().await?;
    expect_commit(kafka, &group, &topic, Some(10)).await
}

async fn manual_commits(kafka: &Kafka) -> TestResult {
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let mut consumer = kafka.client.consumer(&group).subscribe([&topic]).commit_manually().await?;
    take(&mut consumer, 10).await?;
    consumer.control().commit_offsets([((&topic, 0), 4)]).await?;
    sleep(QUIET).await;
    consumer.close().await?;
    expect_commit(kafka, &group, &topic, Some(4)).await
}

async fn from_the_end(kafka: &Kafka) -> TestResult {
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let consumer = kafka.client.consumer(&group).subscribe([&topic]).start_at(StartAt::Latest).await?;
    sleep(QUIET).await;
    consumer.close().await?;
    expect_commit(kafka, &group, &topic, Some(10)).await
}

async fn exactly_once(kafka: &Kafka) -> TestResult {
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..10).await?;
    let guarantee = Guarantee::exactly_once_kafka(unique("copier"));
    let consumer = kafka.client.consumer(&group).subscribe([&topic]).guarantee(guarantee).await?;
    consumer.run(async |_, out| Ok(out)).until(sleep(QUIET)).await?;
    expect_commit(kafka, &group, &topic, Some(10)).await
}

/// A job that starts now and then, and finds nothing new.
async fn short_runs(kafka: &Kafka, records: u32, start: StartAt) -> TestResult {
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..records).await?;
    for pause in [0, 1, 1] {
        sleep(QUIET / 2 * pause).await;
        let consumer = kafka.client.consumer(&group).subscribe([&topic]).start_at(start).until_end().await?;
        let calls = Recorder::new();
        let log = calls.clone();
        consumer
            .run(async move |message| {
                log.push(message.offset());
                Ok(())
            })
            .await?;
        assert!(pause == 0 || calls.len() == 0, "offsets {:?} were read again", calls.entries());
    }
    expect_commit(kafka, &group, &topic, Some(records.into())).await
}

/// Shows that this cluster does expire offsets.
async fn without_a_consumer(kafka: &Kafka) -> TestResult {
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    kafka.client.admin().alter_group_offsets(&group, [((&topic, 0), 0)]).await.all()?;
    sleep(QUIET).await;
    expect_commit(kafka, &group, &topic, None).await
}

async fn expect_commit(kafka: &Kafka, group: &str, topic: &str, offset: Option<i64>) -> TestResult {
    sleep(RESTART).await;
    assert_eq!(commits_of(kafka, group, topic, 1).await?, [offset]);
    Ok(())
}

/// They run side by side, since each takes over a minute on a real cluster.
async fn offsets_stay(kafka: &Kafka) -> TestResult {
    let cases: [Configure; 4] = [
        |settings, topic| settings.subscribe([topic]),
        |settings, topic| settings.assign([(topic, 0)]),
        |settings, topic| GroupMode::Cooperative.apply(settings.subscribe([topic])),
        |settings, topic| settings.subscribe([topic]).guarantee(Guarantee::AtMostOnce),
    ];
    tokio::try_join!(
        try_join_all(cases.map(|configure| acking(kafka, configure))),
        short_runs(kafka, 10, StartAt::Earliest),
        short_runs(kafka, 10, StartAt::Latest),
        short_runs(kafka, 0, StartAt::Latest),
        manual_commits(kafka),
        from_the_end(kafka),
        exactly_once(kafka),
        without_a_consumer(kafka),
    )?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_running_consumer_keeps_its_offsets() -> TestResult {
    offsets_stay(
        &Kafka::embed(TestCluster::builder().offsets_retention(RETENTION).in_memory(1).await?).await?,
    )
    .await
}

#[tokio::test]
#[ignore = "needs real Kafka that keeps offsets for one minute"]
async fn a_running_consumer_keeps_its_offsets_on_real_kafka() -> TestResult {
    let kafka = Kafka::start().await?;
    assert!(kafka.is_real(), "set KAFKA_BOOTSTRAP");
    offsets_stay(&kafka).await
}
