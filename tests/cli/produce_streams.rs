//! `ottla produce` on input that does not end by itself: quiet times, failures and signals.

use ottla::ErrorCode;
use ottla::testing::{ApiKey, Fault, TestCluster};

use crate::harness::{Ottla, Signal, TempDir};
use crate::produce::contents;
use crate::support::{Kafka, TEST_TIMEOUT, TestResult, eventually, read_to_end};

async fn wait_for_records(kafka: &Kafka, topic: &str, count: usize) {
    eventually("the records are stored", async || contents(kafka, topic).await.unwrap().len() >= count).await;
}

#[tokio::test]
async fn a_refusal_ends_it_while_its_input_is_still_open() -> TestResult {
    let kafka = Kafka::embed(TestCluster::start(3).await?).await?;
    let topic = kafka.topic(1).await?;
    kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    let mut running = Ottla::on(&kafka, &format!("produce {topic}")).start()?;
    running.write("a\n").await?;
    running.wait().await?.exits(1, &["line 1 ", "TOPIC_AUTHORIZATION_FAILED", "Stored 0 "]);
    Ok(())
}

#[tokio::test]
async fn a_followed_log_goes_out_when_it_is_quiet_and_a_signal_loses_nothing() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut running =
        Ottla::on(&kafka, &format!(r"produce {topic} --record-start ^@ --key-regex @(\d)")).start()?;
    running.write("@1\nfirst\n").await?;
    wait_for_records(&kafka, &topic, 1).await;
    running.write("late\n@2\nunfinished").await?;
    running.signal(Signal::TERM)?;
    running.wait().await?.exits(0, &["Stored 3 ", "1 record(s) are the rest of one"]);
    assert_eq!(contents(&kafka, &topic).await?, [r"0 1=@1\nfirst", "0 1=late", r"0 2=@2\nunfinished"]);
    Ok(())
}

#[tokio::test]
async fn a_signal_within_a_file_is_a_failure_that_says_how_far_it_got() -> TestResult {
    let kafka = Kafka::embed(TestCluster::start(3).await?).await?;
    let folder = TempDir::new()?;
    let topic = kafka.topic(1).await?;
    let file = folder.file("long", "a line of a log\n".repeat(500_000))?;
    let running = Ottla::on(&kafka, &format!("produce {topic} --json")).arg(file).start()?;
    eventually("it has begun", async || kafka.embedded().request_count(ApiKey::Produce) > 0).await;
    running.signal(Signal::INT)?;
    let ended = running.wait().await?;
    let stored = read_to_end(&kafka.client, &topic).await?.len();
    assert_eq!(ended.objects()[0]["stored"], stored);
    ended.exits(1, &[&format!("nothing after the record on line {stored} of")]);
    Ok(())
}

#[tokio::test]
async fn a_signal_within_a_piped_copy_is_a_failure_and_stores_no_half_line() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut running = Ottla::on(&kafka, &format!("produce {topic}")).start()?;
    running.write(format!("{:999}\n", "whole").repeat(2000) + "hal").await?;
    running.signal(Signal::INT)?;
    running
        .wait()
        .await?
        .exits(1, &["Stored 2000 ", "nothing after the record on line 2000 of standard input"]);
    Ok(())
}

#[tokio::test]
async fn a_second_signal_gives_up_on_a_broker_that_does_not_answer() -> TestResult {
    let kafka = Kafka::embed(TestCluster::start(3).await?).await?;
    let topic = kafka.topic(1).await?;
    kafka.embedded().inject(Fault::delay(ApiKey::Produce, TEST_TIMEOUT).times(10));
    let mut running = Ottla::on(&kafka, &format!("produce {topic}")).start()?;
    running.write("a\n").await?;
    eventually("it has sent", async || kafka.embedded().request_count(ApiKey::Produce) > 0).await;
    running.signal(Signal::TERM)?;
    running.wait_for_note("Interrupt again").await?;
    running.signal(Signal::TERM)?;
    running.wait().await?.exits(1, &["interrupted"]);
    Ok(())
}
