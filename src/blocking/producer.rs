//! The blocking producer and its builder.

use std::convert::identity;
use std::time::Duration;

use super::TransactionalProducer;
use super::wait::{wait, wait_timeout, wait_unchecked};
use crate::codec::Encode;
use crate::partitioner::Partitioner;
use crate::runtime::BlockingCall;
use crate::stats::ProducerStats;
use crate::{Acks, Compression, Error, IntoRecord, Properties, Record, Result, Stored};

/// The blocking form of [`crate::Producer`]. It is cheap to clone and to share.
///
/// End with [`close`](Self::close). If the last clone is dropped instead, queued records are still sent, but
/// only for as long as the process lives.
#[derive(Clone, Debug)]
pub struct Producer(crate::Producer);

impl Producer {
    /// See [`crate::Producer::send`]. It returns once the record is queued.
    ///
    /// In code that ottla itself has called, it cannot wait, and acts as [`try_send`](Self::try_send).
    pub fn send<'a>(
        &self,
        record: impl IntoRecord<'a, Key = impl Encode, Value = impl Encode>,
    ) -> Result<Delivery> {
        if !BlockingCall::may_wait() {
            return self.try_send(record);
        }
        wait_unchecked(self.0.send(record)).map(Delivery)
    }

    /// See [`crate::Producer::send_all`]. It returns once the records are queued.
    pub fn send_all(&self, records: &[Record<'_>]) -> Result<Deliveries> {
        wait(self.0.send_all(records)).map(Deliveries)
    }

    /// See [`crate::Producer::try_send`].
    pub fn try_send<'a>(
        &self,
        record: impl IntoRecord<'a, Key = impl Encode, Value = impl Encode>,
    ) -> Result<Delivery> {
        self.0.try_send(record).map(Delivery)
    }

    methods! { Producer, wait:
        fn flush() -> Result<()>;
        fn close() -> Result<()>;
        fn close_within(timeout: Duration) -> Result<()>;
    }
    methods! { Producer, identity:
        fn stats() -> ProducerStats;
    }
}

/// The blocking form of [`crate::Delivery`]. Waiting for it is optional, and dropping it cancels nothing.
#[derive(Debug)]
pub struct Delivery(pub(super) crate::Delivery);

impl Delivery {
    /// Waits until the record is stored, or has failed.
    pub fn wait(self) -> Result<Stored> {
        wait(self.0)
    }

    /// Like [`wait`](Self::wait), but returns `None` if the record is still on its way after `timeout`.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Option<Stored>> {
        wait_timeout(timeout, &mut self.0)
    }
}

/// The blocking form of [`crate::Deliveries`]. Waiting for it is optional, and dropping it cancels nothing.
#[derive(Debug)]
pub struct Deliveries(pub(super) crate::Deliveries);

impl Deliveries {
    /// Waits until each record is stored, or has failed.
    pub fn wait(self) -> Result<()> {
        wait(self.0)
    }

    /// Like [`wait`](Self::wait), but returns `None` if a record is still on its way after `timeout`.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Option<()>> {
        wait_timeout(timeout, &mut self.0)
    }
}

/// The blocking form of [`crate::ProducerBuilder`].
#[derive(Clone, Debug)]
#[must_use = "call build to start the producer"]
pub struct ProducerBuilder(pub(super) crate::ProducerBuilder);

impl ProducerBuilder {
    /// Starts the producer, as awaiting the async builder does.
    pub fn build(self) -> Result<Producer> {
        wait(self.0).map(Producer)
    }

    /// See [`crate::ProducerBuilder::build_lazy`].
    pub fn build_lazy(self) -> Result<Producer> {
        wait(async { self.0.build_lazy() }).map(Producer)
    }

    /// See [`crate::ProducerBuilder::transactional`].
    pub fn transactional(self, id: impl Into<String>) -> Result<TransactionalProducer> {
        wait(self.0.transactional(id)).map(TransactionalProducer)
    }

    setters! { ProducerBuilder:
        fn properties(properties: &Properties);
        fn partitioner(partitioner: impl Partitioner);
        fn prefer_rack(rack: impl Into<String>);
        fn on_delivery(callback: impl Fn(Record<'_>, Result<Stored, &Error>) + Send + Sync + 'static);
        fn acks(acks: Acks);
        fn idempotent(idempotent: bool);
        fn compression(compression: Compression);
        fn compression_level(level: i32);
        fn max_block(time: Duration);
        fn max_in_flight(requests: usize);
        fn allow_auto_create_topics(allow: bool);
        fn linger(linger: Duration);
        fn batch_bytes(bytes: usize);
        fn max_record_bytes(bytes: usize);
        fn max_request_bytes(bytes: usize);
        fn buffer_bytes(bytes: usize);
        fn delivery_timeout(timeout: Duration);
        fn transaction_timeout(timeout: Duration);
        fn on_undelivered(callback: impl Fn(Record<'_>, &Error) + Send + Sync + 'static);
    }
}
