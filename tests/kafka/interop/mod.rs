//! ottla beside the Java client and kcat (librdkafka), on real Kafka.
//!
//! ```sh
//! KAFKA_BOOTSTRAP=$(scripts/kafka up) cargo test --test kafka interop -- --include-ignored
//! ```

mod groups;
mod log_cleaning;
mod mixed_group;
mod offsets;
mod peers;
mod placement;
mod records;
mod transactions;

pub(crate) use self::peers::Java;
use crate::support::{Kafka, TestResult};

/// Unlike `Kafka::start`, this never falls back on the embedded cluster.
async fn real_kafka() -> TestResult<Kafka> {
    let kafka = Kafka::start().await?;
    assert!(kafka.is_real(), "this test needs real Kafka; set KAFKA_BOOTSTRAP=$(scripts/kafka up)");
    Ok(kafka)
}
