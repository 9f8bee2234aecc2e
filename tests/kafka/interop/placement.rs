//! A key lands on the same partition, whichever client writes it.

use ottla::Record;
use ottla::partitioner::{HashMod, Partitioner, Partitions, Placement};

use super::peers::{Java, Kcat};
use super::real_kafka;
use crate::support::*;

/// Not a power of two, so that the hash's sign and high bits matter.
const PARTITIONS: u32 = 7;

/// Keys of every length up to 24. Half of their bytes would be negative in Java, and none is a
/// delimiter of kcat's.
fn keys() -> Vec<Vec<u8>> {
    let bytes = Vec::from_iter((0..=255).filter(|byte| !b"|\n".contains(byte)));
    let key = |n: usize| (0..n % 25).map(|index| bytes[(n * 31 + index * 97) % bytes.len()]).collect();
    (0..500).map(key).collect()
}

async fn assert_placed_by(hash: HashMod, kafka: &Kafka, topic: &str, count: usize) -> TestResult {
    let messages = read_to_end(&kafka.client, topic).await?;
    assert_eq!(messages.len(), count, "{hash:?}");
    for message in messages {
        let key = message.key().ok_or("a record has lost its key")?;
        let ours = hash.partition(&Record::new(topic).with_key(key), &Partitions::new(PARTITIONS));
        assert_eq!(ours, Placement::Partition(message.partition()), "{hash:?} of {key:?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn the_default_hash_puts_a_key_where_java_does() -> TestResult {
    let kafka = real_kafka().await?;
    let java = Java::start(&kafka).await?;
    let topic = kafka.topic(PARTITIONS).await?;
    let keys = keys();
    java.ask("producer keys").await?;
    for key in &keys {
        java.send("keys", &Record::new(&topic).with_key(key)).await?;
    }
    java.ask("flush keys").await?;
    assert_placed_by(HashMod::default(), &kafka, &topic, keys.len()).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn each_hash_puts_a_key_where_its_librdkafka_partitioner_does() -> TestResult {
    let kafka = real_kafka().await?;
    let pairs = [
        ("consistent_random", HashMod::crc32()),
        ("murmur2", HashMod::murmur2()),
        ("fnv1a", HashMod::fnv1a()),
    ];
    for (name, hash) in pairs {
        let topic = kafka.topic(PARTITIONS).await?;
        let mut keys = keys();
        // That one scatters empty keys.
        keys.retain(|key| name != "consistent_random" || !key.is_empty());
        let input = Vec::from_iter(keys.iter().flat_map(|key| key.iter().chain(b"|value\n")).copied());
        Kcat::producer(&kafka, &topic).set([&*format!("partitioner={name}")]).run(&input).await?;
        assert_placed_by(hash, &kafka, &topic, keys.len()).await?;
    }
    Ok(())
}
