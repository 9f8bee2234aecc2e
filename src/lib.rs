//! A native async client for Apache Kafka.
//!
//! A [`Client`] connects to one cluster. From it you create a [`Producer`], a [`Consumer`], a [`ShareConsumer`]
//! or an [`Admin`]. You await each builder, or call its `build_lazy` to start without waiting for the cluster.
//! [`Consumer::run`] calls your handler with concurrency, retries and dead letters, and a [`Topic`] gives keys and
//! values your own types. The manual is in the folder `docs` of ottla's source, and the README lists its pages.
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
//! | `rustls` | off | TLS with your own provider or config of rustls 0.23. Without `tls`, ring is not built. |
//! | `openssl` | off | TLS with the system's OpenSSL 3: X.509 version 1, P-521, revocation lists and FIPS. |
//! | `oidc` | off | `Sasl::oidc`: tokens from an OAuth 2.0 or OIDC provider. |
//! | `aws` | off | `Sasl::aws_msk_iam`: IAM for Amazon MSK. `aws-sdk` adds the AWS SDK's providers of credentials. |
//! | `kerberos` | off | `Sasl::kerberos`, on Unix. It needs libclang to build, and the system's GSSAPI library. |
//! | `zstd` | on | The zstd codec. It compiles C. |
//! | `blocking` | off | `ottla::blocking`, for code that is not async. |
//! | `json` | off | `ottla::codec::Json`, with serde. |
//! | `protobuf` | off | `ottla::codec::Protobuf`, with prost 0.14. |
//! | `avro` | off | `ottla::codec::Avro`, with serde. |
//! | `schema-registry` | off | `ottla::registry`: a client of a schema registry, and codecs that use it. |
//! | `protobuf-reflect` | off | The registry's Protobuf without generated types, in `registry::AnySchema`. |
//! | `metrics` | off | Publishes the [statistics](stats) through `metrics` 0.25. |
//! | `opentelemetry` | off | `ottla::otel`: spans for sends and handler calls, with `opentelemetry` 0.33. |
//! | `testing` | off | `ottla::testing`, a Kafka cluster inside the process. |
//! | `cli` | off | The `ottla` command. |

pub mod admin;
pub mod assignor;
mod batch;
#[cfg(feature = "blocking")]
pub mod blocking;
mod buffer_pool;
mod client;
mod clock;
pub mod codec;
mod collections;
mod consumer;
mod decode;
mod error;
mod event;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod interceptor;
mod membership;
mod message;
mod monitoring;
pub mod net;
#[cfg(feature = "opentelemetry")]
pub mod otel;
pub mod partitioner;
mod processing;
mod producer;
mod properties;
mod record;
#[cfg(feature = "schema-registry")]
pub mod registry;
mod runtime;
#[cfg(any(feature = "avro", feature = "schema-registry"))]
mod schema;
pub mod segment;
mod setting;
pub mod stats;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod topic;
mod typed;
mod wire;

pub use admin::{Admin, NewTopic};
/// For implementing this crate's traits that have async methods.
pub use async_trait::async_trait;
pub use batch::Compression;
pub use client::{Client, ClientBuilder, Isolation};
pub use consumer::{
    Ack, Acknowledgement, AnyGuarantee, Batch, BatchIter, BatchMessages, Consumer, ConsumerBuilder, Control,
    DecodedBatch, Guarantee, Item, MessageType, PartitionStream, PartitionStreams, RebalanceListener,
    Received, ShareAck, ShareBatch, ShareBatchMessages, ShareConsumer, ShareConsumerBuilder, ShareControl,
    ShareMessage, StartAt,
};
pub use error::{BoxError, Error, ErrorCode, ErrorKind, Remedy, RemedyKind, Result, UndeliveredRecord};
pub use event::Event;
pub use interceptor::Interceptor;
pub use membership::{CommittedOffset, GroupProtocol, Membership};
pub use message::{Message, MessageRef, TimestampType};
pub use net::{Sasl, Tls};
pub use processing::{
    Checkpoint, Commit, DeadLetter, ExactlyOnceKafka, ExactlyOnceStore, Failure, OffsetStore, OnFailure,
    Output, Run, ShareGroup, StateHandler,
};
#[doc(hidden)]
pub use producer::Purge;
pub use producer::{
    Acks, Deliveries, Delivery, Producer, ProducerBuilder, Stored, Transaction, TransactionalProducer,
};
pub use properties::Properties;
pub use record::{Header, Payload, Record};
pub use topic::TopicPartition;
pub use typed::{Decoded, IntoRecord, MaybeDecoded, Nullable, Topic, TypedRecord};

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
// `cli` turns on serde's derive macros, which this page uses.
#[cfg_attr(all(feature = "json", feature = "cli"), doc = include_str!("../docs/typed-topics.md"))]
#[doc = include_str!("../docs/share-groups.md")]
#[doc = include_str!("../docs/recipes.md")]
#[doc = include_str!("../docs/client.md")]
#[doc = include_str!("../docs/blocking.md")]
#[doc = include_str!("../docs/errors.md")]
#[doc = include_str!("../docs/admin.md")]
#[doc = include_str!("../docs/monitoring.md")]
#[cfg_attr(feature = "opentelemetry", doc = include_str!("../docs/tracing.md"))]
#[cfg_attr(all(feature = "avro", feature = "cli"), doc = include_str!("../docs/schema-registry.md"))]
#[doc = include_str!("../docs/security.md")]
#[doc = include_str!("../docs/tls.md")]
#[cfg_attr(all(feature = "aws", feature = "oidc"), doc = include_str!("../docs/logins.md"))]
#[doc = include_str!("../docs/settings.md")]
#[doc = include_str!("../docs/testing.md")]
struct Manual;
