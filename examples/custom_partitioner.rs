//! Places records with a partitioner of your own, and shows where each one landed.
//!
//! `cargo run --example custom_partitioner`. It needs three brokers, and gives up after 60 s.

mod common;

use std::collections::BTreeMap;
use std::process::ExitCode;

use common::{Demo, Result, check, printable, unique};
use ottla::Record;
use ottla::partitioner::{Partitioner, Partitions, Placement};

/// Java's `abs(key.hashCode()) % n`, written out. `HashMod::java_string()` is the ready-made one.
struct ByHashCode;

impl Partitioner for ByHashCode {
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        let Some(key) = record.key() else { return Placement::Any };
        let hash_code = String::from_utf8_lossy(key)
            .encode_utf16()
            .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        // The lowest i32 has no absolute value.
        let hash = hash_code.checked_abs().unwrap_or(0).unsigned_abs();
        // Count all partitions, not just the available ones, or keys would move during an outage.
        Placement::Partition(hash % partitions.count())
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    common::run(place_and_read).await
}

async fn place_and_read(demo: &mut Demo) -> Result {
    let topic = demo.topic("custom-partitioner", 6, Some(3)).await?;

    let producer = demo.client.producer().partitioner(ByHashCode).await?;
    for number in 0..6 {
        let record = Record::new(&topic).with_key(format!("key{number}")).with_value("hello");
        producer.send(record).await?;
    }
    // `send` only queues. This waits until all are stored, and fails if any is not.
    producer.close().await?;

    let mut landed = BTreeMap::new();
    let mut consumer = demo.client.consumer(unique("readers")).subscribe([&topic]).until_end().await?;
    while let Some(message) = consumer.recv().await? {
        let key = printable(message.key().unwrap_or_default());
        println!("{key} came from partition {}", message.partition());
        landed.insert(key, message.partition());
        message.ack();
    }
    consumer.close().await?;

    check(landed.into_values().eq([5, 0, 1, 2, 3, 4]), "key0 to key5 land on 5, 0, 1, 2, 3, 4")?;
    println!("\nkey0 to key5 landed on 5, 0, 1, 2, 3, 4, where Java's hashCode puts them.");
    Ok(())
}
