//! Queues many records at once, with one lock of each partition for all of its records.

use std::iter::repeat;
use std::ptr;
use std::sync::Arc;

use super::accumulator::{PartitionBuffer, Route, SizedRecord};
use super::enqueue::EnqueueError;
use super::handle::{BYTES_BETWEEN_YIELDS, Producer};
use super::{Deliveries, Delivery};
use crate::runtime::yield_to_runtime;
use crate::{Error, ErrorKind, Record, Result, UndeliveredRecord};

/// Fewer records than this are quicker to send one by one.
const MIN_RECORDS: usize = 8;

/// A record, with the partition that has been chosen for it.
type Placed<'a> = (usize, SizedRecord<'a>);

impl Producer {
    /// Queues the records as a loop of [`send`](Self::send) would, for less CPU. It is cheapest with a few hundred
    /// records or more of one topic.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
    /// # let cluster = ottla::testing::TestCluster::start(1).await?;
    /// # let client = cluster.client().await?;
    /// # client.admin().create_topic(ottla::NewTopic::new("logs")).await?;
    /// # let producer = client.producer().await?;
    /// use ottla::Record;
    ///
    /// let records = Vec::from_iter("up\ndown\nup".lines().map(|line| Record::new("logs").with_value(line)));
    /// let deliveries = producer.send_all(&records).await?; // all are queued
    /// deliveries.await?; // all are stored
    /// # assert_eq!(producer.stats().records, 3);
    /// # Ok(()) }
    /// ```
    ///
    /// It stops at the first record that cannot be queued. The error's
    /// [`undelivered_records`](Error::undelivered_records) are then copies of that record and all after it. Those
    /// before it are still sent, and [`flush`](Self::flush) reports their failures.
    ///
    /// If this is cancelled, some of the first records may have been queued.
    pub async fn send_all(&self, records: &[Record<'_>]) -> Result<Deliveries> {
        let (mut deliveries, mut rest) = (Deliveries::new(), records);
        match self.enqueue_all(&mut rest, &mut deliveries).await {
            Ok(()) => Ok(deliveries),
            Err(error) => Err(with_unqueued(error, rest)),
        }
    }

    /// Takes each record that it queues from the front of `rest`.
    async fn enqueue_all(&self, rest: &mut &[Record<'_>], deliveries: &mut Deliveries) -> Result<()> {
        let (shared, mut placed) = (&*self.shared, Vec::new());
        while let [first, others @ ..] = *rest {
            if self.is_yield_due() {
                yield_to_runtime().await;
            }
            let Some(route) = self.place(rest, &mut placed) else {
                // `send` looks up the topic, runs the hooks, or says what is wrong with the record.
                deliveries.push(self.send(first).await?);
                *rest = others;
                continue;
            };
            let (all, mut left) = (*rest, &placed[..]);
            let (accumulator, pacing) = (&shared.accumulator, shared.settings.pacing);
            while let Err(error) =
                PartitionBuffer::append_all(&route.buffers, accumulator, &mut left, pacing, deliveries)
            {
                *rest = &all[placed.len() - left.len()..];
                let (partition, sized) = left[0];
                let wait =
                    self.wait_and_enqueue(sized, EnqueueError::from_append(&route.buffers[partition], error));
                deliveries
                    .push(Delivery::batched(Box::pin(shared.cluster.runtime.run_in_context(wait)).await?));
                left = &left[1..];
            }
            *rest = &all[placed.len()..];
        }
        Ok(())
    }

    /// Fills `placed` with the first records of one topic, and returns its route. `None` if the first needs `send`.
    fn place<'a>(&self, records: &'a [Record<'a>], placed: &mut Vec<Placed<'a>>) -> Option<Arc<Route>> {
        let shared = &*self.shared;
        let topic = records.first()?.topic();
        let is_of_topic = |record: &Record<'_>| ptr::eq(record.topic(), topic) || record.topic() == topic;
        if shared.cluster.hooks.is_some() || !records.get(..MIN_RECORDS)?.iter().all(is_of_topic) {
            return None;
        }
        let route = shared.accumulator.routes.load().get(topic).filter(|route| !route.is_deleted())?.clone();
        let (now_millis, mut bytes) = (shared.cluster.clock.now_millis(), 0);
        placed.clear();
        for record in records.iter().take_while(|record| is_of_topic(record)) {
            let Ok(sized) = self.check_record_at(record, record.timestamp().unwrap_or(now_millis)) else {
                break;
            };
            let Ok(buffer) = route.choose_partition(sized, &*shared.partitioner) else { break };
            placed.push((buffer.partition.partition() as usize, sized));
            bytes += self.count_toward_yield(sized);
            if bytes >= BYTES_BETWEEN_YIELDS {
                break;
            }
        }
        (!placed.is_empty()).then_some(route)
    }
}

/// `error` is that of the first of the records.
fn with_unqueued(error: Error, records: &[Record<'_>]) -> Error {
    let later = Error::new(ErrorKind::Aborted, "an earlier record could not be queued").followed_by(&error);
    let errors = [error.clone()].into_iter().chain(repeat(later));
    let copies = records.iter().map(|record| record.clone().into_owned());
    error.with_undelivered_records(
        copies.zip(errors).map(|(record, error)| UndeliveredRecord { record, error }).collect(),
    )
}
