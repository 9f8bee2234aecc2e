//! `produce`, `consume` and `partition`, beside Kafka's console tools and kcat.

use ottla::Record;

use crate::harness::{Ottla, java_tool, kcat, real_kafka};
use crate::support::{TestResult, fill, unique};

fn sorted(text: String) -> Vec<String> {
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    lines.sort_unstable();
    lines
}

#[tokio::test]
#[ignore = "needs real Kafka and Java"]
async fn produce_and_partition_agree_with_the_console_producer() -> TestResult {
    let kafka = real_kafka().await?;
    let ours = kafka.topic(5).await?;
    let theirs = kafka.topic(5).await?;
    let address = &kafka.bootstrap;
    let keys = Vec::from_iter((0..100).map(|number| format!("clé-{number}")));
    let input = String::from_iter(keys.iter().map(|key| format!("{key}:a: 计算 \r\n"))) + ":no key\nlast:";
    Ottla::on(&kafka, &format!("produce {ours} --key-separator :")).run_with(&input).await?.exits(0, &[]);
    let flags = format!(
        "--bootstrap-server {address} --topic {theirs} --property parse.key=true --property key.separator=:"
    );
    java_tool("ConsoleProducer", &flags).await?.finish_with(input.as_bytes()).await?.exits(0, &[]);

    let read = async |topic: &str| {
        Ottla::on(&kafka, &format!(r"consume {topic} -e -f %k=%p/%o/%K/%S/%s\n")).run().await
    };
    let records = sorted(read(&theirs).await?.text());
    assert_eq!((records.len(), &records), (102, &sorted(read(&ours).await?.text())));

    let words = format!("partition --partitions 5 --partitioner murmur2 --json {}", keys.join(" "));
    for (key, place) in keys.iter().zip(Ottla::offline(&words).run().await?.json()) {
        assert!(
            records.iter().any(|record| record.starts_with(&format!("{key}={}/", place["partition"]))),
            "{place}"
        );
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka and Java"]
async fn consume_and_the_console_consumer_take_turns_in_a_group() -> TestResult {
    let kafka = real_kafka().await?;
    let topic = kafka.topic(1).await?;
    let group = unique("group");
    fill(&kafka.client, &topic, 1, 0..6).await?;
    let ours =
        |flags| Ottla::on(&kafka, &format!("consume {topic} --group {group} --from-beginning {flags}")).run();
    assert_eq!(ours("--count 2").await?.text(), "0\n1\n");
    let flags =
        format!("--bootstrap-server {} --topic {topic} --group {group} --max-messages 2", kafka.bootstrap);
    assert_eq!(java_tool("consumer.ConsoleConsumer", &flags).await?.wait().await?.text(), "2\n3\n");
    assert_eq!(ours("--until-end").await?.text(), "4\n5\n");
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka and kcat"]
async fn a_format_prints_what_it_prints_in_kcat() -> TestResult {
    let kafka = real_kafka().await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    let full =
        Record::new(&topic).with_key("k").with_value(b"\xff\n").with_header("a", "1").with_null_header("b");
    for record in
        [full, Record::new(&topic), Record::new(&topic).with_key("").with_value("").with_header("c", "")]
    {
        producer.send(record).await?;
    }
    producer.close().await?;
    let flags = r"-e -f %t|%p|%o|%k|%K|%s|%S|%h|%T|%%\t\x21\r\n";
    let theirs =
        kcat(&kafka.bootstrap, &format!("-C -t {topic} {flags}"))?.wait().await?.exits(0, &[]).stdout;
    let ours = Ottla::on(&kafka, &format!("consume {topic} {flags}")).run().await?.exits(0, &[]).stdout;
    assert!(ours.starts_with(topic.as_bytes()));
    assert_eq!(ours.escape_ascii().to_string(), theirs.escape_ascii().to_string());
    Ok(())
}
