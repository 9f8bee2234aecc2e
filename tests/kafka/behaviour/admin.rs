use ottla::{ErrorKind, NewTopic};

use crate::support::*;

#[tokio::test]
async fn a_topic_is_created_described_grown_and_deleted() -> Outcome {
    let kafka = Kafka::start().await?;
    let (admin, name) = (kafka.client.admin(), unique("topic"));
    admin.create_topic(NewTopic::new(&name).partitions(4).replication_factor(2)).await?;
    assert_fails(admin.create_topic(NewTopic::new(&name)).await, ErrorKind::TopicExists, &[&name]);

    let topic = admin.describe_topic(&name).await?;
    assert_eq!(Vec::from_iter(topic.partitions.iter().map(|p| p.partition)), [0, 1, 2, 3]);
    for partition in &topic.partitions {
        assert_eq!(partition.replicas.len(), 2);
        assert!(partition.in_sync_replicas.contains(&partition.leader.ok_or("no leader")?));
    }
    admin.grow_topic(&name, 6).await?;
    assert_eq!(admin.describe_topic(&name).await?.partitions.len(), 6);

    admin.delete_topic(&name).await?;
    eventually("the topic is gone", async || {
        admin.describe_topic(&name).await.is_err_and(|error| error.kind() == ErrorKind::UnknownTopic)
    })
    .await;
    assert_fails(admin.delete_topic(&name).await, ErrorKind::UnknownTopic, &[&name]);
    Ok(())
}

#[tokio::test]
async fn more_replicas_than_brokers_is_refused_with_both_numbers() -> Outcome {
    let kafka = Kafka::start().await?;
    let created =
        kafka.client.admin().create_topic(NewTopic::new(unique("topic")).replication_factor(5)).await;
    assert_fails(created, ErrorKind::InvalidInput, &["factor is 5", "3 broker"]);
    Ok(())
}

#[tokio::test]
async fn a_topic_setting_that_kafka_does_not_know_is_refused_by_name() -> Outcome {
    let kafka = Kafka::start().await?;
    let created =
        kafka.client.admin().create_topic(NewTopic::new(unique("topic")).config("retension.ms", "1")).await;
    assert_fails(created, ErrorKind::Broker, &["INVALID_CONFIG", "retension.ms"]);
    Ok(())
}
