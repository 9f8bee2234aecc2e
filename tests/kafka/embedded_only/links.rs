//! How well a link is used, in simulated time.

use ottla::{Client, ErrorKind, Guarantee, Record};
use tokio::time::{Instant, sleep};

use crate::support::*;

async fn send_kilobytes(client: &Client, topic: &str, count: u32) -> ottla::Result<()> {
    let producer = client.producer().await?;
    for _ in 0..count {
        producer.send(Record::new(topic).with_value(&[0; 1000])).await?;
    }
    producer.close().await
}

#[tokio::test(start_paused = true)]
async fn over_half_of_a_link_of_any_speed_is_used() -> TestResult {
    for rate in [8000, 100_000, 1_000_000] {
        let kafka = Kafka::in_memory(1).await?;
        let topic = kafka.topic(1).await?;
        let link = kafka.link(LinkConditions {
            bytes_per_second: Some(rate),
            delay: millis(20),
            ..LinkConditions::default()
        });
        let client = kafka.builder().connector(link).await?;
        // The link carries these in 50 s.
        let (count, start) = (rate / 20, Instant::now());
        send_kilobytes(&client, &topic, count).await?;
        let upload = start.elapsed();
        let mut consumer = client.consumer_without_group().subscribe([&topic]).await?;
        take(&mut consumer, count as usize).await?;
        let download = start.elapsed() - upload;
        assert!(upload.max(download) < seconds(100), "{upload:?} up and {download:?} down at {rate} B/s");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn transactions_are_sized_to_a_slow_link() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let input = kafka.topic(1).await?;
    let output = kafka.topic(1).await?;
    let producer = kafka.client.producer().batch_bytes(16_000).await?;
    for _ in 0..900 {
        producer.send(Record::new(&input).with_value(&[0; 1000])).await?;
    }
    producer.close().await?;

    let link = kafka.link(LinkConditions {
        bytes_per_second: Some(15_000),
        delay: millis(20),
        ..LinkConditions::default()
    });
    let consumer = kafka.builder().connector(link).await?.consumer("g").subscribe([&input]).until_end();
    let (target, start) = (output.clone(), Instant::now());
    let run = consumer.guarantee(Guarantee::exactly_once_kafka("copier")).await?.run(
        async move |message, mut out| {
            out.push(message.to_record(target));
            Ok(out)
        },
    );
    run.until(sleep(seconds(300))).await?;
    // The link carries the output in 60 s.
    assert!(start.elapsed() < seconds(120), "{:?}", start.elapsed());
    assert_eq!(read_to_end(&kafka.client, &output).await?.len(), 900);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_trickles_bytes_costs_an_error() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    let link = kafka.link(LinkConditions::default());
    let producer = kafka.builder().connector(link.clone()).on_event(drop).await?.producer().await?;
    producer.send(Record::new(&topic)).await?.await?;
    link.change(|conditions| conditions.bytes_per_second = Some(200));
    let start = Instant::now();
    let delivery = producer.send(Record::new(&topic).with_value(vec![0; 500_000])).await?;
    assert_fails(delivery.await, ErrorKind::Timeout, &[]);
    assert!(start.elapsed() < seconds(160), "{:?}", start.elapsed());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_producer_regains_its_throughput_after_the_delay_has_risen() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    let mut times = Vec::new();
    for first_delay in [millis(50), millis(1)] {
        let link = kafka.link(LinkConditions { delay: first_delay, ..LinkConditions::default() });
        let producer = kafka.builder().connector(link.clone()).await?.producer().batch_bytes(10_000).await?;
        let burst = async || {
            let start = Instant::now();
            for _ in 0..5000 {
                producer.send(Record::new(&topic).with_value(&[0; 1000])).await?;
            }
            producer.flush().await.map(|()| start.elapsed())
        };
        burst().await?;
        link.change(|conditions| conditions.delay = millis(50));
        burst().await?;
        times.push(burst().await?);
    }
    assert!(times[1] < times[0] * 5 / 4, "{times:?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn by_default_no_connection_is_idle_for_the_usual_limit_of_a_nat() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let link = kafka.link(LinkConditions { idle_limit: Some(seconds(240)), ..LinkConditions::default() });
    let topic = kafka.topic(1).await?;
    let client = kafka.builder().connector(link).await?;
    let producer = client.producer().await?;
    producer.send(Record::new(&topic)).await?.await?;
    sleep(seconds(600)).await;
    let start = Instant::now();
    producer.send(Record::new(&topic)).await?.await?;
    assert!(start.elapsed() < seconds(1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_dead_connection_does_not_use_up_a_call() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let link = kafka.link(LinkConditions { idle_limit: Some(seconds(4)), ..LinkConditions::default() });
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    let client = kafka.builder().connector(link).await?;
    fill(&client, &topic, 1, 0..2).await?;
    let mut consumer = client.consumer(&group).assign([(&topic, 0)]).commit_interval(TEST_TIMEOUT).await?;
    ack_numbers(&mut consumer, 1).await?;
    consumer.control().commit().await?;
    client.admin().list_offsets([(&topic, 0)], ottla::admin::OffsetSpec::Latest).await.all()?;
    sleep(seconds(5)).await;
    ack_numbers(&mut consumer, 1).await?;
    consumer.close().await?;
    client.admin().list_offsets([(&topic, 0)], ottla::admin::OffsetSpec::Latest).await.all()?;
    assert_eq!(commits_of(&kafka, &group, &topic, 1).await?, [Some(2)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_large_batch_crosses_a_slow_link_under_a_short_request_timeout() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(1).await?;
    let link = kafka.link(LinkConditions { bytes_per_second: Some(10_000), ..LinkConditions::default() });
    let client = kafka.builder().connector(link).request_timeout(seconds(1)).on_event(drop).await?;
    client.producer().await?.send(Record::new(&topic).with_value(vec![0; 100_000])).await?.await?;
    assert_eq!(kafka.embedded().end_offset((&topic, 0)), Some(1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_handled_sooner_than_it_is_fetched_crosses_the_link_once() -> TestResult {
    let kafka = Kafka::in_memory(1).await?;
    let topic = kafka.topic(3).await?;
    let producer = kafka.client.producer().batch_bytes(200_000).linger(seconds(60)).await?;
    for _ in 0..100 {
        producer.send(Record::new(&topic).with_partition(0).with_value(&[0; 1000])).await?;
    }
    producer.close().await?;

    let link = kafka.link(LinkConditions { bytes_per_second: Some(10_000), ..LinkConditions::default() });
    let client = kafka.builder().connector(link).await?;
    let consumer = client.consumer("group").subscribe([&topic]).buffer_bytes(64 << 10).await?;
    let (control, handled) = (consumer.control(), Recorder::new());
    let log = handled.clone();
    let run = BackgroundRun::start(consumer.run(async move |message| {
        sleep(millis(50)).await;
        log.push(message.offset());
        Ok(())
    }));
    sleep(seconds(200)).await;
    assert_eq!(handled.len(), 100);
    assert!(control.stats().bytes < 150_000, "{:?}", control.stats());
    Ok(run.stop().await?)
}
