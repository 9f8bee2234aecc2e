//! A native async client for Apache Kafka.

mod batch;
mod clock;
mod error;
mod error_code;
mod net;
mod record;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod topic;
mod wire;

pub use batch::Compression;
pub use error::{Error, ErrorKind, Result};
pub use error_code::ErrorCode;
pub use record::{Header, Payload, Record};
pub use topic::TopicPartition;
