//! A native async client for Apache Kafka.

pub mod admin;
pub mod assignor;
mod batch;
mod client;
mod clock;
mod consumer;
mod error;
mod error_code;
mod event;
mod message;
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
/// For implementing this crate's traits that have async methods.
pub use async_trait::async_trait;
pub use batch::Compression;
pub use client::{Client, ClientBuilder, Isolation};
pub use consumer::{
    Ack, Batch, Consumer, ConsumerBuilder, Control, GroupProtocol, Guarantee, RebalanceListener, Received,
    StartAt,
};
pub use error::{Error, ErrorKind, Result};
pub use error_code::ErrorCode;
pub use event::Event;
pub use message::{Message, MessageRef};
pub use producer::{Acks, Delivery, Producer, ProducerBuilder, Stored};
pub use record::{Header, Payload, Record};
pub use topic::TopicPartition;
