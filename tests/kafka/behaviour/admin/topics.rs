use ottla::{Client, ErrorCode, ErrorKind, NewTopic};

use crate::support::*;

#[tokio::test]
async fn a_topic_is_created_described_grown_and_deleted() -> TestResult {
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
async fn more_replicas_than_brokers_is_refused_with_both_numbers() -> TestResult {
    let kafka = Kafka::start().await?;
    let created =
        kafka.client.admin().create_topic(NewTopic::new(unique("topic")).replication_factor(5)).await;
    assert_fails(created, ErrorKind::InvalidInput, &["factor is 5", "3 broker"]);
    Ok(())
}

#[tokio::test]
async fn a_topic_setting_that_kafka_does_not_know_is_refused_by_name() -> TestResult {
    let kafka = Kafka::start().await?;
    let created =
        kafka.client.admin().create_topic(NewTopic::new(unique("topic")).config("retension.ms", "1")).await;
    assert_fails(created, ErrorKind::Broker, &["INVALID_CONFIG", "retension.ms"]);
    Ok(())
}

#[tokio::test]
async fn each_topic_of_a_bulk_call_has_its_own_result() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let old = kafka.topic(2).await?;
    let [new, twice, odd] = ["new", "twice", "odd"].map(unique);
    let topics = [
        NewTopic::new(&new),
        NewTopic::new(&new),
        NewTopic::new(&old),
        NewTopic::new("no spaces"),
        NewTopic::new(&twice).partitions(1),
        NewTopic::new(&twice).partitions(2),
        NewTopic::new(&odd).config("retention.ms", "1".repeat(40_000)),
    ];
    let created = admin.create_topics(topics).await;
    let result = |name: &str| created.get(name).expect("a result").clone();
    result(&new)?;
    assert_fails(result(&old), ErrorKind::TopicExists, &[&old]);
    assert_fails(result("no spaces"), ErrorKind::InvalidTopic, &["' '"]);
    assert_fails(result(&twice), ErrorKind::InvalidInput, &["names it twice"]);
    assert_fails(result(&odd), ErrorKind::InvalidInput, &["retention.ms", "40000"]);

    let grown = admin.grow_topics([(&new, 3), (&old, 1), (&twice, 3)]).await;
    let codes =
        Vec::from_iter(grown.into_iter().map(|(_, result)| result.err().and_then(|error| error.code())));
    assert_eq!(
        codes,
        [None, Some(ErrorCode::INVALID_PARTITIONS), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)]
    );

    let described = admin.describe_topics([&new, &old]).await.all()?;
    assert_eq!((described[&new].partitions.len(), described[&old].partitions.len()), (3, 2));
    let listed = admin.list_topics().await?;
    assert!(listed.is_sorted_by_key(|topic| &topic.name));
    assert!(
        listed.iter().any(|topic| topic.name == new && topic.partitions.len() == 3 && !topic.is_internal)
    );

    let deleted = admin.delete_topics([&new, &twice]).await;
    assert!(deleted.get(&new).is_some_and(Result::is_ok));
    assert_fails(deleted.all(), ErrorKind::UnknownTopic, &[&twice]);
    assert!(admin.delete_topics([""; 0]).await.all()?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_new_topic_is_known_at_every_broker_and_can_be_written_to() -> TestResult {
    let kafka = Kafka::start().await?;
    let mut others = Vec::new();
    for broker in kafka.client.admin().describe_cluster().await?.brokers {
        others.push(Client::connect(format!("{}:{}", broker.host, broker.port)).await?);
    }
    let name = kafka.topic(6).await?;
    for other in &others {
        assert!(other.admin().list_topics().await?.iter().any(|topic| topic.name == name));
    }
    fill(&others[0], &name, 6, 0..6).await
}
