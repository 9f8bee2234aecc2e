//! What the drivers share: the command line, the records and the meter.
//!
//! ```text
//! DRIVER produce   BOOTSTRAP TOPIC COUNT VALUE_BYTES none|lz4|zstd
//! DRIVER consume   BOOTSTRAP TOPIC COUNT
//! DRIVER share     BOOTSTRAP TOPIC COUNT               (ottla, franz-go and Java)
//! DRIVER latency   BOOTSTRAP TOPIC COUNT
//! DRIVER steady    BOOTSTRAP TOPIC COUNT LINGER_MS     (ottla, rdkafka, franz-go, Java and the bare loop)
//! DRIVER transform BOOTSTRAP TOPIC COUNT OUTPUT_TOPIC  (ottla, rdkafka, franz-go and Java)
//! DRIVER restart   BOOTSTRAP TOPIC SECONDS             (the same four)
//! DRIVER idle      BOOTSTRAP TOPIC SECONDS             (ottla)
//! DRIVER audit     BOOTSTRAP TOPIC                     (rdkafka)
//! ```
//!
//! A run prints one line of figures, or exits non-zero. `produce` sends record 0 once more, before
//! the meter starts, so it leaves `COUNT + 1` records. `steady`, `restart` and `idle` need an empty
//! topic, and `transform` one with exactly `COUNT` records. `restart` first prints `ready`, and then
//! runs until its standard input closes, which must happen within `SECONDS`. A line of input
//! discards the gaps so far. `audit` gives the checksum of all of a topic's committed records.
//!
//! | Variable | |
//! |---|---|
//! | `CORPUS` | the 4 MiB file that values are cut from |
//! | `SHARE_GROUPS` | new share groups that start at the earliest offset, between commas. Java needs three, and the others one |
//! | `RUNTIME` | `current` (the default) or `multi`, on which ottla's driver works in a spawned task |
//! | `RATE` | records a second for `steady`; 10,000 by default |
//! | `HEADERS` | if set, `produce` adds three headers, and `consume` and `audit` read them |
//! | `PARTITIONS` | how many the topic has; 12 by default |
//! | `TLS_CA` | a PEM file; ottla, rdkafka, franz-go and Java then connect over TLS |
//! | `RDKAFKA_SETTINGS` | more settings for rdkafka, as `name=value` with spaces between |
//! | `STYLE`, for rdkafka | `future`: `FutureProducer` and `StreamConsumer` |
//! | `STYLE`, for barnabas | `many`: produce with `send_keyed` |
//! | `STYLE`, for ottla | `batch` (the default): `send` with one `flush`, and `recv_batch` |
//! | | `single`: await every `Delivery`; `recv` and `ack` or `accept` one at a time |
//! | | `run`: consume with `run` |
//! | | `custom`: produce with a user's partitioner that does what the default does |
//! | | `many`: produce with `send_all`, 1,000 records a call |
//! | | `tasks`: produce from 64 tasks; set `RUNTIME=multi` too |

mod args;
mod deliveries;
mod gaps;
mod meter;
mod murmur2;
mod records;
mod steady;
mod tally;
mod timing;

use std::time::Duration;
use std::{env, fmt, process};

pub use args::{Args, Mode};
pub use deliveries::{delivered, expect_delivered, report_delivery};
pub use gaps::Gaps;
pub use meter::Meter;
pub use murmur2::murmur2;
pub use records::{Records, headers, transformed};
pub use steady::Steady;
pub use tally::{Tally, checksum, header_checksum};
pub use timing::latency;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

// How the peers are tuned.
pub const BATCH_BYTES: usize = 1_000_000;
pub const BUFFER_BYTES: usize = 32 << 20;
pub const PARTITION_FETCH_BYTES: i32 = 1 << 20;
pub const FETCH_BYTES: i32 = 50 << 20;
/// Records for each poll. Much larger polls were slower, or no faster, in every client.
pub const POLL_RECORDS: i32 = 2000;
/// The default of ottla's `exactly_once_kafka`.
pub const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);

/// How long a driver waits for the broker before it gives up.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const POLL_TIMEOUT: Duration = Duration::from_secs(1);
/// The error of a driver that lacks a mode.
pub const UNSUPPORTED: &str = "this driver cannot do that";

/// Runs a driver on the chosen runtime.
pub fn run(driver: impl AsyncFnOnce(&'static Args) -> Result) {
    let args = Args::from_process().unwrap_or_else(|error| fail(error));
    let mut builder = match env::var("RUNTIME").as_deref() {
        Err(_) | Ok("current") => tokio::runtime::Builder::new_current_thread(),
        Ok("multi") => tokio::runtime::Builder::new_multi_thread(),
        Ok(other) => fail(format!("RUNTIME is {other}, not current or multi")),
    };
    let runtime = builder.worker_threads(2).enable_all().build().unwrap_or_else(|error| fail(error));
    if let Err(error) = runtime.block_on(driver(Box::leak(Box::new(args)))) {
        fail(error);
    }
}

pub fn fail(error: impl fmt::Display) -> ! {
    eprintln!("error: {error}");
    process::exit(1);
}

/// Turns `key => value` pairs into a map of strings.
#[macro_export]
macro_rules! settings {
    ($($key:literal => $value:expr),* $(,)?) => {
        std::collections::HashMap::from([$(($key.to_string(), $value.to_string())),*])
    };
}
