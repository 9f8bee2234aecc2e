//! The client for code that is not async. It needs the `blocking` feature.
//!
//! Each type and method has the name of its async form, whose docs apply. Where you would await a builder, call
//! `build`. Records, messages, settings and errors are the same types in both.
//!
//! ```
//! # let runtime = tokio::runtime::Runtime::new().unwrap();
//! # let cluster = runtime.block_on(ottla::testing::TestCluster::start(1))?;
//! # let address = cluster.bootstrap();
//! use ottla::{NewTopic, Record};
//!
//! let client = ottla::blocking::Client::connect(address)?;
//! client.admin().create_topic(NewTopic::new("orders"))?;
//!
//! let producer = client.producer().build()?;
//! producer.send(Record::new("orders").with_key("ada").with_value("paid"))?;
//! producer.close()?;
//!
//! let mut consumer = client.consumer("billing").subscribe(["orders"]).until_end().build()?;
//! while let Some(message) = consumer.recv()? {
//!     assert_eq!(message.value(), Some(&b"paid"[..]));
//!     message.ack();
//! }
//! consumer.close()?;
//! # Ok::<_, ottla::Error>(())
//! ```
//!
//! A [`Client`] does its I/O on a thread of its own. So a call works on any thread, including one of another
//! runtime, which it blocks. The exception is code that ottla itself has called, such as an `on_event` callback
//! or a `tracing` layer with one of ottla's log lines. There, [`Producer::send`] acts as `try_send`, and any
//! other call that could wait fails at once.

/// Forwards builder methods to the async builder in `self.0`.
macro_rules! setters {
    ($type:ident: $(fn $name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[doc = concat!("See [`crate::", stringify!($type), "::", stringify!($name), "`].")]
        pub fn $name(self, $($argument: $kind),*) -> Self {
            Self(self.0.$name($($argument),*))
        }
    )*};
}

/// Forwards methods to the async handle in `self.0`, and passes what each returns through `$finish`.
macro_rules! methods {
    ($type:ident, $finish:path: $(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $output:ty)?;)*) => {$(
        #[doc = concat!("See [`crate::", stringify!($type), "::", stringify!($name), "`].")]
        pub fn $name(&self, $($argument: $kind),*) $(-> $output)? {
            $finish(self.0.$name($($argument),*))
        }
    )*};
}

/// The ways to read, which a consumer and the stream of one partition have in common.
macro_rules! reads {
    ($type:ident) => {
        #[doc = concat!("See [`crate::", stringify!($type), "::recv`].")]
        pub fn recv(&mut self) -> Result<Option<Received<M::Received>>> {
            wait(self.0.recv())
        }

        /// Like [`recv`](Self::recv), but waits for `timeout` at most. With zero, it takes only what has been
        /// fetched already.
        #[doc(alias = "poll")]
        pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Polled<Received<M::Received>>> {
            Polled::wait(timeout, self.0.recv())
        }

        #[doc = concat!("See [`crate::", stringify!($type), "::recv_batch`].")]
        pub fn recv_batch(&mut self, max_messages: usize) -> Result<Option<M::Batch>> {
            wait(self.0.recv_batch(max_messages))
        }

        /// Like [`recv_batch`](Self::recv_batch), but waits for the first message for `timeout` at most.
        pub fn recv_batch_timeout(
            &mut self,
            max_messages: usize,
            timeout: Duration,
        ) -> Result<Polled<M::Batch>> {
            Polled::wait(timeout, self.0.recv_batch(max_messages))
        }

        #[doc = concat!("See [`crate::", stringify!($type), "::recv_item`].")]
        pub fn recv_item(&mut self) -> Result<Option<Item<M::Received>>> {
            wait(self.0.recv_item())
        }

        /// Like [`recv_item`](Self::recv_item), but waits for `timeout` at most.
        pub fn recv_item_timeout(&mut self, timeout: Duration) -> Result<Polled<Item<M::Received>>> {
            Polled::wait(timeout, self.0.recv_item())
        }

        /// [`recv`](Self::recv) as an iterator. It ends at the end, or after a fatal error.
        #[doc(alias = "stream")]
        pub fn iter(&mut self) -> impl Iterator<Item = Result<Received<M::Received>>> + Send + use<'_, M> {
            let mut has_failed = false;
            std::iter::from_fn(move || {
                let item = if has_failed { None } else { self.recv().transpose() }?;
                has_failed = item.as_ref().is_err_and(crate::Error::is_fatal);
                Some(item)
            })
        }
    };
}

mod admin;
mod client;
mod consumer;
mod control;
mod listener;
mod producer;
mod share;
mod streams;
mod transaction;
mod wait;

pub use admin::{Admin, DryRun};
pub use client::{Client, ClientBuilder};
pub use consumer::{Consumer, ConsumerBuilder, Polled};
pub use control::Control;
pub use listener::RebalanceListener;
pub use producer::{Deliveries, Delivery, Producer, ProducerBuilder};
pub use share::{ShareConsumer, ShareConsumerBuilder};
pub use streams::{PartitionStream, PartitionStreams};
pub use transaction::{Transaction, TransactionalProducer};
