//! Moves a store's offsets, one compare-and-set at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;

use super::stored::StoredOffset;
use super::{Commit, OffsetStore};
use crate::consumer::dispatch::{ConsumerView, FetchId, MessageReader};
use crate::processing::Failure;
use crate::processing::commit::send_all;
use crate::processing::handler::call_guarded;
use crate::processing::limits::Limits;
use crate::processing::pending::PendingMessages;
use crate::processing::strategy::{CommitStrategy, RetryBudget, WorkerError};
use crate::{BoxError, Error, ErrorKind, Event, Producer, Record, Result, TopicPartition};

pub(super) struct StoreStrategy<S> {
    pub(super) store: Arc<S>,
    pub(super) starts_from_group: bool,
    pub(super) consumer: ConsumerView,
    pub(super) dead_letters: Option<Producer>,
}

#[derive(Default)]
pub(super) struct StoredOffsets {
    /// What the store held for each partition when we last loaded or committed.
    offsets: BTreeMap<TopicPartition, StoredOffset>,
    /// The partition of the latest call to the store, which a failure is reported for.
    latest: Option<TopicPartition>,
    seen_assignment_version: Option<u64>,
    retry_budget: RetryBudget,
}

impl<S: OffsetStore> StoreStrategy<S> {
    async fn commit(
        &self,
        stored: &mut StoredOffsets,
        tx: S::Tx,
        next: BTreeMap<TopicPartition, i64>,
    ) -> Result<(), WorkerError> {
        let checkpoint = |(partition, next): (&TopicPartition, &i64)| {
            stored.offsets.get(partition).unwrap_or(&StoredOffset::default()).checkpoint(partition, *next)
        };
        let checkpoints = Vec::from_iter(next.iter().map(checkpoint));
        let call = match &checkpoints[..] {
            [] => return Ok(()),
            [one] => self.store.commit(tx, one),
            several => self.store.commit_all(tx, several),
        };
        stored.latest = Some(checkpoints[0].partition.clone());
        let outcome = call_store("commit", self.consumer.max_poll_interval(), call).await;
        match outcome {
            Ok(Commit::Done) => {
                for (partition, offset) in next {
                    stored.offsets.entry(partition).or_default().on_committed(offset);
                }
                stored.retry_budget.reset();
                Ok(())
            }
            Ok(Commit::Stale) => {
                let expected = checkpoints[0].expected;
                let text = match checkpoints.len() {
                    1 => format!("the store no longer holds offset {expected:?}; another owner has moved it"),
                    count => format!(
                        "the store no longer holds one of {count} offsets; another owner has moved it"
                    ),
                };
                Err(WorkerError::Retry(Error::new(ErrorKind::Store, text)))
            }
            Err(error)
                if std::error::Error::source(&error)
                    .is_some_and(|cause| cause.is::<super::NoCommitAll>()) =>
            {
                Err(WorkerError::Stop(
                    error.with_kind(ErrorKind::InvalidInput).with_remedy("implement it for this store"),
                ))
            }
            Err(error) => Err(WorkerError::Retry(error)),
        }
    }

    /// Stores an offset without any output.
    async fn commit_offset(
        &self,
        stored: &mut StoredOffsets,
        partition: TopicPartition,
        next: i64,
    ) -> Result<(), WorkerError> {
        stored.latest = Some(partition.clone());
        self.commit(stored, self.begin().await?, BTreeMap::from([(partition, next)])).await
    }

    /// Makes one attempt to start a partition where the store says.
    async fn start_partition(
        &self,
        stored: &mut StoredOffsets,
        reader: &MessageReader,
        id: FetchId,
        partition: TopicPartition,
    ) -> Result<(), WorkerError> {
        stored.latest = Some(partition.clone());
        let loaded = self.load(&partition).await?;
        let (mut offset, is_of_deleted_topic) = (loaded.offset, loaded.is_of_deleted_topic());
        let lacks_topic_id = loaded.topic_id.is_none() && loaded.read_topic_id.is_some();
        if stored.offsets.insert(partition.clone(), loaded).and_then(|before| before.offset) != offset {
            // Some member is making progress, so the store works.
            stored.retry_budget.reset();
        }
        if is_of_deleted_topic == Some(true) {
            // The store is left as it is until we have read from the new topic. Topic ids have no order, so it may be
            // our own metadata that is out of date, and then no fetch succeeds.
            self.report_recreated(&partition);
            reader.start_at_stored_offset(id, Some(0));
            return Ok(());
        }
        if is_of_deleted_topic.is_none()
            && self.shows_recreation(&partition, offset).await.map_err(WorkerError::Retry)?
        {
            // We reset the store's offset, and then commit in Kafka. That commit tells the next owner that the store
            // has been reset already.
            self.commit_offset(stored, partition.clone(), 0).await?;
            self.report_recreated(&partition);
            reader.start_at_stored_offset(id, Some(0));
            return self.consumer.commit().await.map_err(WorkerError::Retry);
        }
        if let Some(offset) = offset.filter(|_| lacks_topic_id) {
            // A quiet partition would otherwise stay without a topic id until its next message.
            self.commit_offset(stored, partition.clone(), offset).await?;
        }
        if offset.is_none() && self.starts_from_group {
            offset = self.consumer.committed(&partition).await.map_err(WorkerError::Retry)?;
            if let Some(committed) = offset {
                self.commit_offset(stored, partition, committed).await?;
            }
        }
        reader.start_at_stored_offset(id, offset);
        Ok(())
    }

    /// Whether an offset that is stored without a topic id is known to be of a deleted topic. Kafka deletes a group's
    /// offsets with their topic. But they can also expire, so their absence is not enough.
    async fn shows_recreation(&self, partition: &TopicPartition, offset: Option<i64>) -> Result<bool> {
        let has_seen = self.consumer.has_seen_recreated(partition);
        if !has_seen && offset <= Some(0) || self.consumer.committed(partition).await?.is_some() {
            return Ok(false);
        }
        Ok(has_seen || self.consumer.would_skip_to_end(partition, offset.unwrap_or(0)).await?)
    }

    /// A consumer that was running at the time has reported it already.
    fn report_recreated(&self, partition: &TopicPartition) {
        if !self.consumer.has_seen_recreated(partition) {
            self.consumer.cluster().emit(Event::TopicRecreated { partition: partition.clone() });
        }
    }

    async fn load(&self, partition: &TopicPartition) -> Result<StoredOffset, WorkerError> {
        let (topic_id, limit) = (self.consumer.topic_id(partition), self.consumer.max_poll_interval());
        let stored =
            StoredOffset::load(&*self.store, partition, topic_id, limit).await.map_err(WorkerError::Retry)?;
        match stored.offset {
            Some(offset) if offset < 0 => Err(WorkerError::Stop(
                Error::invalid(format!("the store holds offset {offset} for {partition}"))
                    .with_remedy("have load return None where it has no offset"),
            )),
            _ => Ok(stored),
        }
    }
}

impl<S: OffsetStore> CommitStrategy for StoreStrategy<S> {
    type Output = S::Tx;
    type WorkerState = StoredOffsets;

    const NEEDS_WORKER_PER_PARTITION: bool = true;

    async fn restart(
        &self,
        stored: &mut StoredOffsets,
        reader: &MessageReader,
        last_error: Option<Error>,
    ) -> Result<()> {
        reader.reload_stored_offsets();
        stored.seen_assignment_version = None;
        let Some(mut error) = last_error else { return Ok(()) };
        if let Some(partition) = &stored.latest {
            error = error.context(partition).in_partition(partition);
        }
        stored.retry_budget.wait(&self.consumer, error).await
    }

    async fn prepare(&self, stored: &mut StoredOffsets, reader: &MessageReader) -> Result<(), WorkerError> {
        let version = Some(reader.assignment_version());
        if std::mem::replace(&mut stored.seen_assignment_version, version) == version {
            return Ok(());
        }
        for (id, partition) in reader.needing_stored_offset() {
            self.start_partition(stored, reader, id, partition).await?;
        }
        // A start is stored at once. A restart would otherwise start later, and skip what came between.
        for (partition, start) in reader.late_starts() {
            if stored.offsets.get(&partition).is_some_and(|held| held.offset.is_none()) {
                self.commit_offset(stored, partition.clone(), start).await?;
            }
            reader.on_start_stored(&partition);
        }
        Ok(())
    }

    /// Other members read the store to see that we are done, so its offset must pass the last transaction markers.
    async fn on_idle(
        &self,
        stored: &mut StoredOffsets,
        reader: &MessageReader,
        limits: &Limits,
    ) -> Result<(), WorkerError> {
        self.prepare(stored, reader).await?;
        for (partition, end) in reader.reached_ends() {
            if stored.offsets.get(&partition).is_some_and(|held| held.offset_to_read() < Some(end)) {
                let _permit = limits.permit().await;
                self.commit_offset(stored, partition, end).await?;
            }
        }
        Ok(())
    }

    async fn begin(&self) -> Result<S::Tx, WorkerError> {
        call_store("begin", self.consumer.max_poll_interval(), self.store.begin())
            .await
            .map_err(WorkerError::Retry)
    }

    async fn output_for_failed(&self, dead_letters: Vec<Record<'static>>) -> Result<S::Tx, WorkerError> {
        send_all(self.dead_letters.as_ref(), dead_letters).await.map_err(WorkerError::Stop)?;
        self.begin().await
    }

    async fn finish(
        &self,
        stored: &mut StoredOffsets,
        pending: &mut PendingMessages,
        count: usize,
        tx: S::Tx,
    ) -> Result<(), WorkerError> {
        self.commit(stored, tx, pending.offsets_after(count)).await?;
        pending.ack_first(count);
        Ok(())
    }
}

/// Turns an error, a panic or a timeout in one of the store's methods into [`ErrorKind::Store`].
pub(super) async fn call_store<T>(
    method: &str,
    limit: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T> {
    call_guarded(limit, || (), call.map_err(Failure::from)).await.map_err(|failure| {
        Error::new(ErrorKind::Store, format!("the offset store's {method} failed"))
            .caused_by(failure.to_string(), failure.cause)
    })
}
