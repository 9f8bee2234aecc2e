//! A native async client for Apache Kafka.
//!
//! A [`Client`] reaches one cluster, and makes the three roles: a [`Producer`], a [`Consumer`] and
//! an [`Admin`]. Builders are awaited.
//!
//! ```
//! use ottla::{Client, NewTopic, Record};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
//! # let cluster = ottla::testing::TestCluster::start(1).await?;
//! # let address = cluster.bootstrap();
//! let client = Client::connect(address).await?;
//! client.admin().create_topic(NewTopic::new("orders").partitions(6)).await?;
//!
//! let producer = client.producer().await?;
//! producer.send(Record::new("orders").with_key("ada").with_value("paid")).await?;
//! producer.close().await?;
//!
//! let mut consumer = client.consumer("billing").subscribe(["orders"]).until_end().await?;
//! while let Some(message) = consumer.recv().await? {
//!     println!("{:?}", message.value());
//!     message.ack();
//! }
//! consumer.close().await
//! # }
//! ```
//!
//! | Feature | Default | |
//! |---|---|---|
//! | `tls` | on | [`Tls`], with rustls and ring. It compiles C. |
//! | `keystores` | off | PKCS#12 stores and encrypted keys for TLS. |
//! | `zstd` | on | The zstd codec. It compiles C. |
//! | `metrics` | off | Publishes the [statistics](stats) through the `metrics` crate. |
//! | `testing` | off | `ottla::testing`, a Kafka cluster inside the process. |
//! | `cli` | off | The `ottla` command. |

pub mod admin;
pub mod assignor;
mod batch;
mod buffer_pool;
mod client;
mod clock;
mod consumer;
mod decode;
mod error;
mod error_code;
mod event;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod membership;
mod message;
mod monitoring;
pub mod net;
pub mod partitioner;
mod processing;
mod producer;
mod properties;
mod record;
mod runtime;
pub mod segment;
mod setting;
pub mod stats;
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
    Ack, AnyGuarantee, Batch, BatchIter, Consumer, ConsumerBuilder, Control, Guarantee, RebalanceListener,
    Received, StartAt,
};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use error_code::ErrorCode;
pub use event::Event;
pub use membership::{GroupProtocol, Membership};
pub use message::{Message, MessageRef};
pub use net::{Sasl, Tls};
pub use processing::{
    Checkpoint, Commit, ExactlyOnceKafka, ExactlyOnceStore, Failure, OffsetStore, OnFailure, Output, Run,
};
pub use producer::{Acks, Delivery, Producer, ProducerBuilder, Stored, Transaction, TransactionalProducer};
pub use properties::Properties;
pub use record::{Header, Payload, Record};
pub use topic::TopicPartition;

/// Runs the code in the README and the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/from-rdkafka.md")]
#[doc = include_str!("../docs/partitioning.md")]
#[doc = include_str!("../docs/groups.md")]
#[doc = include_str!("../docs/producing.md")]
#[doc = include_str!("../docs/transactions.md")]
#[doc = include_str!("../docs/consuming.md")]
#[doc = include_str!("../docs/guarantees.md")]
#[doc = include_str!("../docs/processing.md")]
#[doc = include_str!("../docs/client.md")]
#[doc = include_str!("../docs/errors.md")]
#[doc = include_str!("../docs/admin.md")]
#[doc = include_str!("../docs/monitoring.md")]
#[doc = include_str!("../docs/security.md")]
#[doc = include_str!("../docs/settings.md")]
#[doc = include_str!("../docs/testing.md")]
struct Manual;
