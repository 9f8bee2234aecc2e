//! Clients, producers and consumers that are set up by name.

use ottla::partitioner::RoundRobin;
use ottla::{Acks, Client, ErrorKind, Properties, Record, StartAt};

use crate::support::{Kafka, TestResult, ack_numbers, assert_fails, fill, numbered, unique};

fn file(kafka: &Kafka, lines: &str) -> TestResult<Properties> {
    Ok(Properties::from_bytes(format!("bootstrap.servers={}\n{lines}", kafka.bootstrap))?)
}

async fn client(kafka: &Kafka, lines: &str) -> TestResult<Client> {
    Ok(Client::from_properties(&file(kafka, lines)?).await?)
}

#[tokio::test]
async fn one_file_serves_the_client_the_producer_and_the_consumer() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..3).await?;
    let lines =
        format!("max.request.size=1000\ngroup.id={group}\nauto.offset.reset=latest\nkey.serializer=a.B");
    let client = client(&kafka, &lines).await?;

    let mut consumer = client.consumer_from_properties().subscribe([&topic]).await?;
    let producer = client.producer().await?;
    let too_large = producer.send(Record::new(&topic).with_value(vec![0; 1000])).await;
    assert_fails(too_large, ErrorKind::RecordTooLarge, &["1000"]);
    producer.send(numbered(&topic, 3)).await?.await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [3]);
    consumer.close().await?;

    let control = kafka.client.consumer(group).assign([(topic.as_str(), 0)]).await?;
    assert_eq!(control.control().committed((topic.as_str(), 0)).await?, Some(4));
    Ok(())
}

#[tokio::test]
async fn a_file_of_kafka_0_8_works_and_a_later_call_overrides_it() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let properties = Properties::from_iter([
        ("metadata.broker.list", kafka.bootstrap.as_str()),
        ("request.required.acks", "1"),
        ("compression.codec", "2"),
        ("serializer.class", "kafka.serializer.StringEncoder"),
        ("zookeeper.session.timeout.ms", "400"),
        ("auto.commit.interval.ms", "1000"),
        ("auto.offset.reset", "largest"),
    ]);
    assert_eq!(Vec::from_iter(properties.ignored()), ["serializer.class", "zookeeper.session.timeout.ms"]);
    let client = Client::from_properties(&properties).await?;
    assert_fails(client.producer().idempotent(true).await, ErrorKind::InvalidInput, &["Acks::Leader"]);
    client.producer().await?.send(numbered(&topic, 0)).await?.await?;
    client.producer().acks(Acks::All).idempotent(true).await?.send(numbered(&topic, 1)).await?.await?;

    let mut consumer =
        client.consumer_without_group().subscribe([&topic]).start_at(StartAt::Earliest).await?;
    assert_eq!(ack_numbers(&mut consumer, 2).await?, [0, 1]);
    Ok(())
}

#[tokio::test]
async fn settings_for_a_member_do_not_stop_a_consumer_that_joins_no_group() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 0..2).await?;
    let lines = "session.timeout.ms=45000\npartition.assignment.strategy=range\ngroup.instance.id=a";
    let client = client(&kafka, lines).await?;
    for builder in [
        client.consumer_without_group().subscribe([&topic]),
        client.consumer(unique("g")).assign([(&*topic, 0)]),
    ] {
        assert_eq!(ack_numbers(&mut builder.await?, 2).await?, [0, 1]);
    }
    assert_fails(
        client.consumer_from_properties().subscribe([&topic]).await,
        ErrorKind::InvalidInput,
        &["group.id"],
    );
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_honoured_stops_the_role_that_it_concerns() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let lines = "partitioner.class=com.example.Mine\noffsets.storage=zookeeper";
    let properties = file(&kafka, lines)?.allow_unknown(true);
    let client = Client::from_properties(&properties).await?;
    assert_eq!(client.admin().describe_topic(&topic).await?.partitions.len(), 1);
    assert_fails(client.producer().await, ErrorKind::Unsupported, &["line 2", "com.example.Mine"]);
    let consumer = client.consumer_without_group().subscribe([&topic]);
    assert_fails(consumer.await, ErrorKind::Unsupported, &["line 3", "offsets.storage=zookeeper"]);

    let client = Client::from_properties(&properties.remove("partitioner.class")).await?;
    client.producer().partitioner(RoundRobin::new()).await?.send(numbered(&topic, 0)).await?.await?;
    Ok(())
}
