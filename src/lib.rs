//! A native async client for Apache Kafka.

pub mod admin;
mod batch;
mod client;
mod clock;
mod error;
mod error_code;
mod event;
mod net;
pub mod partitioner;
mod producer;
mod record;
mod setting;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod topic;
mod wire;

pub use admin::{Admin, NewTopic};
pub use batch::Compression;
pub use client::{Client, ClientBuilder, Isolation};
pub use error::{Error, ErrorKind, Result};
pub use error_code::ErrorCode;
pub use event::Event;
pub use producer::{Acks, Delivery, Producer, ProducerBuilder, Stored};
pub use record::{Header, Payload, Record};
pub use topic::TopicPartition;
