//! Blocking transactions.

use std::convert::identity;
use std::time::Duration;

use super::wait::wait;
use super::{Deliveries, Delivery};
use crate::codec::Encode;
use crate::stats::ProducerStats;
use crate::{CommittedOffset, IntoRecord, Membership, Record, Result, TopicPartition};

/// The blocking form of [`crate::TransactionalProducer`].
#[derive(Debug)]
pub struct TransactionalProducer(pub(super) crate::TransactionalProducer);

impl TransactionalProducer {
    /// See [`crate::TransactionalProducer::begin`].
    pub fn begin(&mut self) -> Result<Transaction<'_>> {
        wait(self.0.begin()).map(Transaction)
    }

    /// See [`crate::TransactionalProducer::begin_owned`].
    pub fn begin_owned(&mut self) -> Result<Transaction<'static>> {
        wait(self.0.begin_owned()).map(Transaction)
    }

    /// See [`crate::TransactionalProducer::close_within`].
    pub fn close_within(self, timeout: Duration) -> Result<()> {
        wait(self.0.close_within(timeout))
    }

    /// See [`crate::TransactionalProducer::close`].
    pub fn close(self) -> Result<()> {
        wait(self.0.close())
    }

    methods! { TransactionalProducer, identity:
        fn stats() -> ProducerStats;
    }
}

/// The blocking form of [`crate::Transaction`].
#[derive(Debug)]
#[must_use = "a transaction that is dropped without a commit aborts"]
pub struct Transaction<'a>(crate::Transaction<'a>);

impl Transaction<'_> {
    /// See [`crate::Transaction::send`].
    pub fn send<'r>(
        &self,
        record: impl IntoRecord<'r, Key = impl Encode, Value = impl Encode>,
    ) -> Result<Delivery> {
        wait(self.0.send(record)).map(Delivery)
    }

    /// See [`crate::Transaction::send_all`].
    pub fn send_all(&self, records: &[Record<'_>]) -> Result<Deliveries> {
        wait(self.0.send_all(records)).map(Deliveries)
    }

    /// See [`crate::Transaction::try_send`].
    pub fn try_send<'r>(
        &self,
        record: impl IntoRecord<'r, Key = impl Encode, Value = impl Encode>,
    ) -> Result<Delivery> {
        self.0.try_send(record).map(Delivery)
    }

    /// See [`crate::Transaction::commit`].
    pub fn commit(self) -> Result<()> {
        wait(self.0.commit())
    }

    /// See [`crate::Transaction::abort`].
    pub fn abort(self) -> Result<()> {
        wait(self.0.abort())
    }

    methods! { Transaction, wait:
        fn flush() -> Result<()>;
        fn send_offsets_with_metadata(
            member: &Membership,
            offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, CommittedOffset)>
        ) -> Result<()>;
        fn send_offsets(
            member: &Membership,
            offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>
        ) -> Result<()>;
    }
}
