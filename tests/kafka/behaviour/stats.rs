use ottla::TopicPartition;

use crate::support::*;

#[tokio::test]
async fn statistics_agree_with_what_the_cluster_holds() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    for number in 0..50 {
        producer.send(numbered(&topic, number)).await?;
    }
    producer.flush().await?;
    let mut consumer = kafka.client.consumer(unique("group")).subscribe([&topic]).await?;
    ack_numbers(&mut consumer, 20).await?;
    let partition = TopicPartition::new(&topic, 0);
    eventually("the lag is known", async || consumer.stats().partitions[&partition].lag == Some(30)).await;
    ack_numbers(&mut consumer, 30).await?;

    let (sent, read) = (producer.stats(), consumer.stats());
    assert_eq!((sent.records, read.messages, read.rebalances), (50, 50, 1));
    assert_eq!((read.bytes, read.partitions[&partition].lag), (sent.bytes, Some(0)));
    assert!(kafka.client.stats().requests["Fetch"].received_bytes > read.bytes);
    Ok(())
}
