//! A program that produces.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use ottla::{
    Client, Compression, Delivery, Producer, ProducerBuilder, Record, Result, TransactionalProducer,
};
use serde::{Deserialize, Serialize};
use tokio::task::unconstrained;
use tokio::time::{sleep, timeout};

use super::{Life, records};
use crate::history::{Conclusion, Fact, Id, Writes};

const KEYS: u64 = 8;
const QUIET_POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sender {
    pub(crate) writes: Writes,
    pub(crate) batch_bytes: usize,
    pub(crate) buffer_bytes: Option<usize>,
    pub(crate) linger: Option<Duration>,
    /// Of a delivery, or of a transaction.
    pub(crate) timeout: Duration,
    /// The most records that are sent at once.
    pub(crate) burst: u64,
    /// The longest pause after a burst, in milliseconds.
    pub(crate) pause: u64,
    /// So many of its first records are large.
    pub(crate) large_records: u32,
    /// It sends one record without a key after each `pause`, and never waits for room.
    pub(crate) is_steady: bool,
    pub(crate) max_request_bytes: Option<usize>,
}

impl Sender {
    pub(super) async fn work(&self, life: &Life, client: Client) -> Result<()> {
        let mut outbox = Outbox { life, sender: self, sent: 0, pending: VecDeque::new() };
        let outcome = if self.writes == Writes::Transactional {
            let id = format!("{}-sender-{}", life.orders.topic, life.orders.seat);
            let settings = self.settings(life, &client).transaction_timeout(self.timeout);
            let producer = settings.transactional(id).await?;
            life.journal.note(Fact::TookTransactionalId { seat: life.orders.seat });
            outbox.transact(producer).await
        } else {
            let is_idempotent = self.writes == Writes::Idempotent;
            let settings =
                || self.settings(life, &client).delivery_timeout(self.timeout).idempotent(is_idempotent);
            outbox.stream(life.insist(settings).await?).await
        };
        outbox.collect();
        outcome
    }

    fn settings(&self, life: &Life, client: &Client) -> ProducerBuilder {
        use Compression::*;
        let settings = client.producer().batch_bytes(self.batch_bytes);
        // A large record is mostly padding, which a codec would remove.
        let codecs: &[_] =
            if self.large_records > 0 { &[None] } else { &[None, None, None, Snappy, Lz4, Gzip, Zstd] };
        let settings = settings.compression(life.chance.pick(codecs));
        let settings = self.max_request_bytes.into_iter().fold(settings, ProducerBuilder::max_request_bytes);
        let settings = self.linger.into_iter().fold(settings, ProducerBuilder::linger);
        self.buffer_bytes.into_iter().fold(settings, ProducerBuilder::buffer_bytes)
    }
}

struct Outbox<'a> {
    life: &'a Life,
    sender: &'a Sender,
    sent: u32,
    pending: VecDeque<(Id, Delivery)>,
}

impl<'a> Outbox<'a> {
    async fn stream(&mut self, producer: Producer) -> Result<()> {
        let life = self.life;
        while !life.must_stop() {
            for _ in 0..=life.chance.below(self.sender.burst) {
                let (id, record) = self.next_record();
                let queued = if self.sender.is_steady || life.chance.one_in(8) {
                    Some(producer.try_send(&record))
                } else {
                    life.attempt(producer.send(record)).await
                };
                self.keep(id, queued);
            }
            if self.sender.is_steady {
                sleep(Duration::from_millis(self.sender.pause)).await;
                self.collect();
                continue;
            }
            if life.chance.one_in(20)
                && let Some(flushed) = life.attempt(producer.flush()).await
            {
                self.note_flush(flushed);
            }
            self.rest().await;
            self.wait_while_quiet().await;
        }
        self.note_flush(life.insist(|| producer.close()).await);
        Ok(())
    }

    async fn transact(&mut self, mut producer: TransactionalProducer) -> Result<()> {
        let life = self.life;
        while !life.must_stop() {
            match self.one_transaction(&mut producer).await {
                Err(error) if error.is_fatal() => {
                    self.wait_for_outcomes().await;
                    return Err(error);
                }
                outcome => outcome.unwrap_or_else(|error| life.suffer(&error)),
            }
            self.rest().await;
            self.wait_while_quiet().await;
        }
        let closed = producer.close().await;
        self.wait_for_outcomes().await;
        closed
    }

    async fn one_transaction(&mut self, producer: &mut TransactionalProducer) -> Result<()> {
        let (life, chance) = (self.life, &self.life.chance);
        let Some(transaction) = life.attempt(producer.begin()).await.transpose()? else { return Ok(()) };
        for _ in 0..chance.below(self.sender.burst * 2) {
            let (id, record) = self.next_record();
            self.keep(id, life.attempt(transaction.send(record)).await);
            if chance.one_in(6) {
                self.rest().await;
            }
        }
        if chance.one_in(4) {
            life.journal.note(Fact::Concluded(Conclusion::Aborted));
            // Dropping it aborts too.
            return if chance.one_in(2) {
                life.attempt(transaction.abort()).await.unwrap_or(Ok(()))
            } else {
                Ok(())
            };
        }
        life.journal.note(Fact::Committing);
        let outcome = life.attempt(transaction.commit()).await;
        life.journal.note(Fact::Concluded(match &outcome {
            Some(Ok(())) => Conclusion::Committed,
            Some(Err(error)) if !error.may_be_written() => Conclusion::Aborted,
            _ => Conclusion::InDoubt,
        }));
        outcome.unwrap_or(Ok(()))
    }

    fn next_record(&mut self) -> (Id, Record<'a>) {
        let Life { journal, chance, orders, .. } = self.life;
        self.sent += 1;
        let is_large = self.sent <= self.sender.large_records;
        let id = journal.actor.id(if is_large { self.sent } else { records::FIRST_SMALL + self.sent });
        journal.note(Fact::Sending(id));
        let has_key = !self.sender.is_steady && !chance.one_in(5);
        (id, records::input(&orders.topic, id, has_key.then(|| chance.below(KEYS) as u8)))
    }

    fn keep(&mut self, id: Id, queued: Option<Result<Delivery>>) {
        match queued {
            Some(Ok(delivery)) => return self.pending.push_back((id, delivery)),
            Some(Err(error)) => self.life.suffer(&error),
            None => {}
        }
        self.life.journal.note(Fact::NotQueued(id));
    }

    async fn rest(&mut self) {
        let life = self.life;
        if life.chance.one_in(10)
            && let Some((id, delivery)) = self.pending.front_mut()
            && let Some(outcome) = life.attempt(delivery).await
        {
            life.journal.note(fact_of(*id, &outcome));
            self.pending.pop_front();
        }
        sleep(life.chance.time(self.sender.pause)).await;
        self.collect();
    }

    async fn wait_while_quiet(&mut self) {
        while self.life.signals.is_quiet.load(Ordering::Relaxed) && !self.life.must_stop() {
            sleep(QUIET_POLL_INTERVAL).await;
            self.collect();
        }
    }

    /// Notes the outcomes that are at hand.
    fn collect(&mut self) {
        self.pending.retain_mut(|(id, delivery)| {
            let outcome = unconstrained(delivery).now_or_never();
            outcome.inspect(|outcome| self.life.journal.note(fact_of(*id, outcome))).is_none()
        });
    }

    /// A transactional producer can end with records in flight. They have their delivery timeout.
    async fn wait_for_outcomes(&mut self) {
        for (id, delivery) in self.pending.drain(..) {
            if let Ok(outcome) = timeout(self.sender.timeout * 2, delivery).await {
                self.life.journal.note(fact_of(id, &outcome));
            }
        }
    }

    fn note_flush(&mut self, flushed: Result<()>) {
        self.collect();
        self.life
            .journal
            .note(Fact::Flushed { failures: flushed.map_or_else(|e| e.failed_records(), |()| 0) });
    }
}

pub(super) fn fact_of(id: Id, outcome: &Result<ottla::Stored>) -> Fact {
    match outcome {
        Ok(stored) => Fact::Stored { id, partition: stored.partition, offset: stored.offset },
        Err(error) => Fact::Failed { id, may_be_written: error.may_be_written() },
    }
}
