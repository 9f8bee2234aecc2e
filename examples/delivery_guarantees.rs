//! Crashes a consumer halfway under each guarantee, and counts the records that were lost or duplicated.
//!
//! `cargo run --example delivery_guarantees`. It gives up after 60 s.

mod common;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use common::{Crash, Demo, Result, check, read_keys, spawn_process, unique};
use ottla::{Client, Consumer, Guarantee, Isolation, Message, Record};

const RECORDS: usize = 1000;
/// Under at least once, a crash duplicates what was handled since the last commit.
const COMMIT_EVERY: usize = 150;
/// Under at most once, a crash loses what was committed and not yet handled.
const MAX_LOSS: usize = 30;

#[tokio::main]
async fn main() -> ExitCode {
    common::run(compare_guarantees).await
}

async fn compare_guarantees(demo: &mut Demo) -> Result {
    let topic = demo.topic("delivery-guarantees", 2, None).await?;
    let producer = demo.client.producer().await?;
    for number in 0..RECORDS {
        producer.send(Record::new(&topic).with_key(number.to_string())).await?;
    }
    producer.close().await?;

    println!("At least once: handle, ack, and commit after every {COMMIT_EVERY} records.");
    let (lost, duplicated) = crash_and_recover(demo, &topic, Guarantee::AtLeastOnce).await?;
    check(lost == 0, "at least once loses nothing")?;
    check((1..=COMMIT_EVERY).contains(&duplicated), "only the records since the last commit repeat")?;

    println!("At most once: commit up to {MAX_LOSS} records ahead, and then handle them.");
    let (lost, duplicated) = crash_and_recover(demo, &topic, Guarantee::AtMostOnce).await?;
    check(duplicated == 0, "at most once repeats nothing")?;
    check((1..=MAX_LOSS).contains(&lost), "the record being handled is lost, and at most max_loss in all")?;

    println!("Exactly once: write the output and the offsets in one transaction.");
    let (lost, duplicated) = crash_a_transform(demo, &topic).await?;
    check(lost == 0 && duplicated == 0, "exactly once loses and repeats nothing")?;

    println!("A crash costs repeats or losses, unless the output is committed with the offsets.");
    Ok(())
}

/// Returns how many records have no output, and how many have it twice.
async fn crash_a_transform(demo: &mut Demo, topic: &str) -> Result<(usize, usize)> {
    let output = demo.topic("delivery-output", 2, None).await?;
    let session_timeout = demo.session_timeout;
    let name = unique("handlers");
    let topic = topic.to_owned();
    let target = output.clone();
    let copy = async move |client: Client, crash: Arc<Crash>| -> Result {
        let settings = client.consumer(&name).subscribe([topic]).session_timeout(session_timeout).until_end();
        let run = settings.guarantee(Guarantee::exactly_once_kafka(name)).await?.run(
            async move |message, mut out| {
                crash.count_one().await;
                tokio::time::sleep(Duration::from_millis(1)).await;
                out.push(Record::new(target).with_key(message.key().unwrap_or_default()));
                Ok(out)
            },
        );
        Ok(run.await?)
    };
    let (crashing, crash) = (copy.clone(), Crash::after(RECORDS / 2));
    spawn_process(demo.bootstrap.clone(), |client| crash.clone().run_until_crash(crashing(client, crash)))
        .await??;
    println!("  The first consumer crashed after {} of {RECORDS} records.", RECORDS / 2);
    copy(demo.client.clone(), Crash::never()).await?;
    println!("  The second aborted the open transaction, and went on from the last commit.");

    let keys = read_keys(&demo.client, &output, Isolation::ReadCommitted, RECORDS).await?;
    Ok(count(&keys.iter().map(|key| key.parse()).collect::<std::result::Result<Vec<_>, _>>()?))
}

/// Returns how many records were never handled, and how many twice.
async fn crash_and_recover(demo: &Demo, topic: &str, guarantee: Guarantee) -> Result<(usize, usize)> {
    let session_timeout = demo.session_timeout;
    let group = Group { name: unique("handlers"), topic: topic.to_owned(), guarantee, session_timeout };

    let crashing = group.clone();
    let process = spawn_process(demo.bootstrap.clone(), |client| handle_half(client, crashing));
    let (_crashed, mut handled) = process.await??;
    let before_crash = handled.len();
    println!("  The first consumer crashed after {before_crash} of {RECORDS} records.");

    // It gets the partitions once the dead member's session has run out.
    let mut successor = group.join(&demo.client).await?;
    while let Some(message) = successor.recv().await? {
        handled.push(number_of(&message)?);
        message.ack();
    }
    successor.close().await?;
    println!("  The second went on from the last commit, and handled {}.", handled.len() - before_crash);
    Ok(count(&handled))
}

fn count(handled: &[usize]) -> (usize, usize) {
    let distinct = BTreeSet::from_iter(handled);
    let lost = (0..RECORDS).filter(|number| !distinct.contains(number)).count();
    let duplicated = handled.len() - distinct.len();
    println!("  Lost: {lost}. Repeated: {duplicated}.\n");
    (lost, duplicated)
}

/// Returns the consumer unclosed, which crashes it, and the numbers that it handled.
async fn handle_half(client: Client, group: Group) -> Result<(Consumer, Vec<usize>)> {
    let mut consumer = group.join(&client).await?;
    let mut handled = Vec::new();
    while let Some(message) = consumer.recv().await? {
        if handled.len() == RECORDS / 2 {
            // The crash comes after this message is received, and before it is handled.
            break;
        }
        handled.push(number_of(&message)?);
        message.ack();
        // Acks are also committed every 5 s, which is longer than this consumer lives.
        if group.guarantee == Guarantee::AtLeastOnce && handled.len() % COMMIT_EVERY == 0 {
            consumer.control().commit().await?;
        }
    }
    Ok((consumer, handled))
}

fn number_of(message: &Message) -> Result<usize> {
    Ok(str::from_utf8(message.key().unwrap_or_default())?.parse()?)
}

/// The settings that both consumers use.
#[derive(Clone)]
struct Group {
    name: String,
    topic: String,
    guarantee: Guarantee,
    session_timeout: Duration,
}

impl Group {
    async fn join(&self, client: &Client) -> ottla::Result<Consumer> {
        let mut settings = client
            .consumer(&self.name)
            .subscribe([&self.topic])
            .guarantee(self.guarantee)
            .session_timeout(self.session_timeout)
            .until_end();
        if self.guarantee == Guarantee::AtMostOnce {
            settings = settings.max_loss(MAX_LOSS);
        }
        settings.await
    }
}
