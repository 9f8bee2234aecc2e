//! Networks that are slow, that limit requests, or that drop idle connections.

use ottla::{Client, NewTopic, Properties, Record};
use tokio::time::sleep;

use crate::support::*;

async fn send_kilobytes(client: &Client, topic: &str, partitions: u32, count: u32) -> TestResult {
    let producer = client.producer().await?;
    for number in 0..count {
        let record = Record::new(topic).with_value(format!("{number:<1000}"));
        producer.send(record.with_partition(number % partitions)).await?;
    }
    Ok(wait_for("the flush", producer.close()).await?)
}

fn failed_requests(client: &Client) -> u64 {
    client.stats().requests.values().map(|stats| stats.failed).sum()
}

#[tokio::test]
async fn a_download_that_outlasts_the_request_timeout_is_not_cut_off() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    send_kilobytes(&kafka.client, &topic, 1, 1500).await?;
    let link = kafka.link(LinkConditions { bytes_per_second: Some(250_000), ..LinkConditions::default() });
    let client = kafka.builder().connector(link).request_timeout(seconds(3)).await?;
    assert_eq!(read_to_end(&client, &topic).await?.len(), 1500);
    Ok(())
}

#[tokio::test]
async fn a_burst_gets_through_an_upload_that_outlasts_the_request_timeout() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(24).await?;
    let link = kafka.link(LinkConditions { bytes_per_second: Some(100_000), ..LinkConditions::default() });
    let client = kafka.builder().connector(link).request_timeout(seconds(3)).await?;
    send_kilobytes(&client, &topic, 24, 2400).await?;
    assert_eq!(sorted(numbers_in(&kafka, &topic).await?), Vec::from_iter(0..2400));
    Ok(())
}

#[tokio::test]
async fn records_without_a_key_move_away_from_a_slow_broker() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(3).await?;
    let only_at = Some(kafka.address(kafka.leader(&topic, 0).await?).await?);
    let link =
        kafka.link(LinkConditions { bytes_per_second: Some(20_000), only_at, ..LinkConditions::default() });
    let producer = kafka.builder().connector(link).await?.producer().await?;
    for number in 0..3000 {
        producer.send(Record::new(&topic).with_value(&[0; 1000])).await?;
        if number % 5 == 0 {
            sleep(millis(5)).await;
        }
    }
    wait_for("the flush", producer.close()).await?;
    let slow = read_to_end(&kafka.client, &topic).await?.iter().filter(|one| one.partition() == 0).count();
    assert!(slow < 500, "the slow broker got {slow} records, where an even share is 1000");
    Ok(())
}

#[tokio::test]
async fn the_size_settings_bound_a_request() -> TestResult {
    let kafka = Kafka::start().await?;
    for name in ["max.request.size", "message.max.bytes"] {
        let topic = kafka.topic(30).await?;
        let conditions = LinkConditions {
            max_request_bytes: Some(200_000),
            delay: millis(20),
            ..LinkConditions::default()
        };
        let settings = Properties::new().set(name, "200000");
        let client = kafka.builder().connector(kafka.link(conditions)).properties(&settings).await?;
        send_kilobytes(&client, &topic, 30, 6000).await?;
        assert_eq!(failed_requests(&client), 0, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn idle_connections_are_closed_before_the_network_drops_them() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let link = kafka.link(LinkConditions { idle_limit: Some(seconds(3)), ..LinkConditions::default() });
    let settings = Properties::new().set("connections.max.idle.ms", "1000");
    let client = kafka.builder().connector(link).properties(&settings).await?;
    let mut producer = client.producer().transactional(unique("sender")).await?;
    for number in 0..2 {
        sleep(seconds(4) * number).await;
        let transaction = producer.begin().await?;
        transaction.send(numbered(&topic, number)).await?;
        transaction.commit().await?;
    }
    assert_eq!(failed_requests(&client), 0);
    Ok(())
}

#[tokio::test]
async fn concurrent_calls_share_a_few_connections() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let client = kafka.builder().await?;
    let control = client.consumer(unique("group")).subscribe([&topic]).await?.control();
    let admin = client.admin();
    let groups = Vec::from_iter((0..100).map(|_| unique("group")));

    let calls = (0..200).map(|_| control.committed((&topic, 0)));
    assert_eq!(futures_util::future::try_join_all(calls).await?, [None; 200]);
    assert_eq!(admin.describe_groups(&groups).await.into_iter().count(), 100);
    let checks = groups.iter().map(|name| admin.create_topic(NewTopic::new(name).replication_factor(9)));
    assert!(futures_util::future::join_all(checks).await.iter().all(Result::is_err));
    assert!(client.stats().connections <= 25, "{} connections", client.stats().connections);
    Ok(())
}
