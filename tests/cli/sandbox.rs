//! `ottla sandbox`.

use std::net::TcpListener;

use ottla::{Client, Record};

use crate::harness::{Ottla, Running, Signal, java_tool, kcat};
use crate::support::{TestResult, read_to_end};

/// A sandbox on free ports, and its addresses.
async fn sandbox(flags: &str) -> TestResult<(Running, String)> {
    let mut running = Ottla::offline(&format!("sandbox --port 0 {flags}")).start()?;
    let bootstrap = running.line().await?;
    Ok((running, bootstrap))
}

fn numbers(text: String) -> Vec<u32> {
    let mut numbers = Vec::from_iter(text.lines().filter_map(|line| line.parse().ok()));
    numbers.sort_unstable();
    numbers
}

fn keyed(numbers: std::ops::Range<u32>) -> Vec<u8> {
    numbers.flat_map(|number| format!("key-{number}:{number}\n").into_bytes()).collect()
}

#[tokio::test]
async fn topics_appear_when_first_written_to_or_followed_and_a_signal_ends_it() -> TestResult {
    let (running, address) = sandbox("--partitions 2").await?;
    assert_eq!(address.split(',').filter(|broker| broker.starts_with("127.0.0.1:")).count(), 3);
    Ottla::at(&address, "produce logs -p 1").run_with("hello\n").await?.exits(0, &["Created topic logs"]);
    assert_eq!(Ottla::at(&address, "consume logs --until-end").run().await?.text(), "hello\n");
    Ottla::at(&address, "consume typo --until-end").run().await?.exits(1, &["typo"]);
    Ottla::at(&address, "consume later --count 0").run().await?.exits(0, &["Created topic later"]);
    running.signal(Signal::INT)?;
    running.wait().await?.exits(0, &["ready"]);
    Ok(())
}

#[tokio::test]
async fn it_listens_on_the_port_that_it_is_given_or_says_why_not() -> TestResult {
    let taken = TcpListener::bind("127.0.0.1:0")?;
    let address = taken.local_addr()?;
    let words = format!("sandbox --brokers 1 --json --port {}", address.port());
    Ottla::offline(&words).run().await?.exits(1, &[&address.to_string(), "another port"]);
    drop(taken);
    assert_eq!(Ottla::offline(&words).start()?.line().await?, format!(r#"{{"bootstrap":"{address}"}}"#));
    Ok(())
}

#[tokio::test]
async fn a_flood_loses_its_oldest_records_and_spares_the_other_topics() -> TestResult {
    let (running, address) = sandbox("--memory 4").await?;
    for topic in ["quiet", "flood"] {
        Ottla::at(&address, &format!("produce {topic}")).run_with("0\n").await?.exits(0, &[]);
    }
    let client = Client::connect(&address).await?;
    let producer = client.producer().buffer_bytes(2 << 20).await?;
    let value = vec![b'x'; 100_000];
    for _ in 0..1000 {
        producer.send(Record::new("flood").with_value(&value)).await?;
    }
    producer.close().await?;

    let kept = Vec::from_iter(read_to_end(&client, "flood").await?.iter().map(ottla::Message::offset));
    assert!((25..=43).contains(&kept.len()), "{kept:?}");
    assert_eq!(kept, Vec::from_iter(1001 - kept.len() as i64..1001));
    assert_eq!(read_to_end(&client, "quiet").await?.len(), 1);
    #[cfg(target_os = "linux")]
    assert!(running.peak_memory_mib()? < 64);
    drop(running);
    Ok(())
}

#[tokio::test]
#[ignore = "needs kcat"]
async fn kcat_writes_to_it_and_reads_from_it_alone_and_in_a_group() -> TestResult {
    let (_running, address) = sandbox("--partitions 3").await?;
    let member = "-G readers -X auto.offset.reset=earliest -e logs";
    for (range, flags) in
        [(0..10, "-z lz4"), (10..20, "-X enable.idempotence=true"), (20..30, "-X transactional.id=t")]
    {
        kcat(&address, &format!("-P -t logs -K : {flags}"))?
            .finish_with(&keyed(range.clone()))
            .await?
            .exits(0, &[]);
        assert_eq!(numbers(kcat(&address, member)?.wait().await?.text()), Vec::from_iter(range));
    }
    assert_eq!(numbers(kcat(&address, "-C -t logs -e")?.wait().await?.text()), Vec::from_iter(0..30));
    assert!(kcat(&address, "-L")?.wait().await?.text().contains(r#"topic "logs" with 3 partitions"#));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Java and Kafka's jars"]
async fn javas_console_tools_write_to_it_and_read_from_it_in_groups_of_both_protocols() -> TestResult {
    let (_running, address) = sandbox("--partitions 3").await?;
    let common = format!("--bootstrap-server {address} --topic logs");
    let flags = format!("{common} --property parse.key=true --property key.separator=:");
    java_tool("ConsoleProducer", &flags).await?.finish_with(&keyed(0..30)).await?.exits(0, &[]);
    for protocol in ["classic", "consumer"] {
        let flags =
            format!("--from-beginning --group {protocol} --consumer-property group.protocol={protocol}");
        let consumer =
            java_tool("consumer.ConsoleConsumer", &format!("{common} {flags} --max-messages 20")).await?;
        let first = consumer.wait().await?.text();
        // Only if Java has committed what it printed does this give the rest, and no more.
        let rest =
            Ottla::at(&address, &format!("consume logs --group {protocol} --until-end")).run().await?.text();
        assert_eq!(
            (numbers(rest.clone()).len(), numbers(first + &rest)),
            (10, Vec::from_iter(0..30)),
            "{protocol}"
        );
    }
    Ok(())
}
