//! Checks that a slow consumer of a large backlog keeps to its memory cap.

mod support;

use std::env;
use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::time::Duration;

use ottla::{Client, Compression, NewTopic, Record};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use support::{Result, peak_rss_mib, unique};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const USAGE: &str = "\
usage: KAFKA_BOOTSTRAP=HOST:PORT slow_reader all|compressible|incompressible
BUFFER_MIB sets the consumer's buffer_bytes (default 32). FILL_MIB sets the backlog before compression
(default 2048 if it is compressible, and else 8 times the buffer and at least 256).";

const PARTITIONS: u32 = 1000;
const VALUE_BYTES: usize = 1000;
/// The consumer's default `buffer_bytes`.
const DEFAULT_BUFFER_MIB: usize = 32;
/// What the process may need beyond the buffer.
const ALLOWANCE_MIB: usize = 16;
/// For one fill and its reading.
const DEADLINE: Duration = Duration::from_secs(300);
/// The reader stops for this long after its first batch, so that fetching gets as far ahead as it can.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(5);
const MESSAGES_BETWEEN_PAUSES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Data {
    Compressible,
    Incompressible,
}

fn main() -> ExitCode {
    support::main(USAGE, &["all", "compressible", "incompressible", "read"], |words| {
        let bootstrap = env::var("KAFKA_BOOTSTRAP")
            .map_err(|_| "this bench needs a real cluster; set KAFKA_BOOTSTRAP to its HOST:PORT")?;
        let buffer_mib = mib_from("BUFFER_MIB", 1..=1024)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let client = Client::connect(bootstrap).await?;
            let measure = |data| measure(&client, data, buffer_mib.unwrap_or(DEFAULT_BUFFER_MIB));
            match words {
                ["all"] => measure(Data::Compressible).await.and(measure(Data::Incompressible).await),
                ["compressible"] => measure(Data::Compressible).await,
                ["incompressible"] => measure(Data::Incompressible).await,
                // The child process.
                ["read", topic, count] => {
                    timeout(DEADLINE, read_slowly(&client, topic, count.parse()?, buffer_mib)).await?
                }
                _ => Err(USAGE.into()),
            }
        })
    })
}

fn mib_from(variable: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
    let Ok(text) = env::var(variable) else { return Ok(None) };
    let mib = text.parse().ok().filter(|mib| range.contains(mib));
    Ok(Some(mib.ok_or_else(|| format!("{variable} is {text:?}; give a whole number in {range:?}"))?))
}

/// Fills a topic and has a child process read it, so that the peak is the reader's alone.
async fn measure(client: &Client, data: Data, cap_mib: usize) -> Result {
    let fill_mib = mib_from("FILL_MIB", 1..=16_384)?.unwrap_or(match data {
        Data::Compressible => 2048,
        Data::Incompressible => (8 * cap_mib).max(256),
    });
    println!("{data:?}: {fill_mib} MiB on {PARTITIONS} partitions");
    let topic = unique("slow-reader");
    let trial = async {
        client
            .admin()
            .create_topic(NewTopic::new(&topic).partitions(PARTITIONS).replication_factor(1))
            .await?;
        let count = fill(client, &topic, data, fill_mib).await?;
        let mut reader = Command::new(env::current_exe()?);
        let status = reader.args(["read", &topic, &count.to_string()]).kill_on_drop(true).status().await?;
        if status.success() { Ok(()) } else { Err(format!("{data:?}: the reader failed ({status})").into()) }
    };
    let outcome: Result =
        timeout(DEADLINE, trial).await.unwrap_or_else(|_| Err(format!("not done after {DEADLINE:?}").into()));
    // Also after a failed creation, which may have made the topic all the same.
    let deleted = client.admin().delete_topic(&topic).await;
    outcome.and(deleted.map_err(Into::into))
}

/// Returns the number of records.
async fn fill(client: &Client, topic: &str, data: Data, mib: usize) -> Result<usize> {
    let compression = match data {
        Data::Compressible => Compression::Lz4,
        Data::Incompressible => Compression::None,
    };
    // With a long linger and one partition at a time, all but a partition's last batch are full.
    let producer = client.producer().compression(compression).linger(Duration::from_secs(10)).await?;
    let per_partition = (mib << 20).div_ceil(PARTITIONS as usize * VALUE_BYTES);
    let mut value = [b'x'; VALUE_BYTES];
    let mut rng = SmallRng::seed_from_u64(1);
    for partition in 0..PARTITIONS {
        for _ in 0..per_partition {
            if data == Data::Incompressible {
                rng.fill_bytes(&mut value);
            }
            producer.send(Record::new(topic).with_partition(partition).with_value(&value)).await?;
        }
        producer.flush().await?;
    }
    producer.close().await?;
    Ok(per_partition * PARTITIONS as usize)
}

async fn read_slowly(client: &Client, topic: &str, count: usize, buffer_mib: Option<usize>) -> Result {
    let mut settings = client.consumer(unique("slow-reader")).subscribe([topic]).until_end();
    if let Some(mib) = buffer_mib {
        settings = settings.buffer_bytes(mib << 20);
    }
    let mut consumer = settings.await?;
    let mut read = 0;
    while let Some(batch) = consumer.recv_batch(MESSAGES_BETWEEN_PAUSES).await? {
        sleep(if read == 0 { FIRST_PAUSE } else { PAUSE }).await;
        read += batch.len();
        batch.ack();
    }
    consumer.close().await?;

    let peak = peak_rss_mib()?;
    let cap = buffer_mib.unwrap_or(DEFAULT_BUFFER_MIB);
    let within = peak <= (cap + ALLOWANCE_MIB) as f64;
    println!(
        "records={read} peak_rss_mib={peak:.1} cap_mib={cap} allowance_mib={ALLOWANCE_MIB} within={within}"
    );
    if read != count {
        return Err(format!("{read} records came back, of {count}").into());
    }
    if within { Ok(()) } else { Err(format!("the peak is over the cap plus {ALLOWANCE_MIB} MiB").into()) }
}
