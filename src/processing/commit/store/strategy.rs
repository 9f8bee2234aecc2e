//! Moves a store's offsets, one compare-and-set at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;

use super::{Checkpoint, Commit, OffsetStore};
use crate::consumer::dispatch::{ConsumerView, MessageReader};
use crate::processing::handler::call_guarded;
use crate::processing::pending::PendingMessages;
use crate::processing::strategy::{CommitStrategy, RetryBudget, WorkerError};
use crate::processing::{Failure, dead_letter};
use crate::{BoxError, Error, ErrorKind, Producer, Record, Result, TopicPartition};

pub(super) struct StoreStrategy<S> {
    pub(super) store: Arc<S>,
    pub(super) consumer: ConsumerView,
    pub(super) dead_letters: Option<Producer>,
}

pub(super) struct StoredPartition {
    name: TopicPartition,
    /// What the store held when we last loaded or committed.
    offset: Option<i64>,
    retry_budget: RetryBudget,
}

impl<S: OffsetStore> StoreStrategy<S> {
    async fn commit(&self, partition: &mut StoredPartition, tx: S::Tx, next: i64) -> Result<(), WorkerError> {
        let checkpoint = Checkpoint::new(&partition.name, partition.offset, next);
        let outcome =
            call_store("commit", self.consumer.max_poll_interval(), self.store.commit(tx, &checkpoint)).await;
        match outcome.map_err(WorkerError::Retry)? {
            Commit::Done => {
                partition.offset = Some(next);
                partition.retry_budget.reset();
                Ok(())
            }
            Commit::Stale => {
                let text = format!(
                    "the store no longer holds offset {:?}; another owner has moved it",
                    checkpoint.expected
                );
                Err(WorkerError::Retry(Error::new(ErrorKind::Store, text)))
            }
        }
    }

    /// Stores an offset without any output.
    async fn commit_offset(&self, partition: &mut StoredPartition, next: i64) -> Result<(), WorkerError> {
        self.commit(partition, self.begin().await?, next).await
    }

    /// Makes one attempt to start the partition where the store says.
    async fn try_start_reading(
        &self,
        partition: &mut StoredPartition,
        reader: &MessageReader,
    ) -> Result<(), WorkerError> {
        let stored = self.load(&partition.name).await?;
        if std::mem::replace(&mut partition.offset, stored) != stored {
            // Some member is making progress, so the store works.
            partition.retry_budget.reset();
        }
        if self.consumer.is_uncommitted_since_recreation(&partition.name).await.map_err(WorkerError::Retry)? {
            // The store knows no topic ids, and its offset is of the deleted topic. The commit in Kafka,
            // which goes with the topic, tells the next owner that the store has started over.
            self.commit_offset(partition, 0).await?;
            reader.start_at_stored_offset(Some(0));
            return self.consumer.commit().await.map_err(WorkerError::Retry);
        }
        reader.start_at_stored_offset(stored);
        // The start is stored at once. A restart would otherwise start later, and skip what came between.
        if stored.is_none()
            && let Some(start) = reader.start_offset().await
        {
            self.commit_offset(partition, start).await?;
        }
        Ok(())
    }

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, WorkerError> {
        let stored = call_store("load", self.consumer.max_poll_interval(), self.store.load(partition)).await;
        match stored.map_err(WorkerError::Retry)? {
            Some(offset) if offset < 0 => Err(WorkerError::Stop(Error::invalid(format!(
                "the store holds offset {offset} for {partition}; have load return None where it has no offset"
            )))),
            stored => Ok(stored),
        }
    }
}

impl<S: OffsetStore> CommitStrategy for StoreStrategy<S> {
    type Output = S::Tx;
    type WorkerState = StoredPartition;

    const NEEDS_WORKER_PER_PARTITION: bool = true;

    fn worker_state(&self, partition: Option<TopicPartition>) -> StoredPartition {
        let name = partition.unwrap_or_else(|| unreachable!("each partition has a worker of its own"));
        StoredPartition { name, offset: None, retry_budget: RetryBudget::default() }
    }

    async fn start_reading(
        &self,
        partition: &mut StoredPartition,
        reader: &MessageReader,
        mut last_error: Option<Error>,
    ) -> Result<()> {
        loop {
            if let Some(error) = last_error {
                let error = error.context(&partition.name).in_partition(&partition.name);
                partition.retry_budget.wait(&self.consumer, error).await?;
            }
            match self.try_start_reading(partition, reader).await {
                Ok(()) => return Ok(()),
                Err(WorkerError::Retry(error)) => last_error = Some(error),
                Err(WorkerError::Stop(error)) => return Err(error),
            }
        }
    }

    async fn begin(&self) -> Result<S::Tx, WorkerError> {
        call_store("begin", self.consumer.max_poll_interval(), self.store.begin())
            .await
            .map_err(WorkerError::Retry)
    }

    async fn output_for_failed(&self, dead_letters: Vec<Record<'static>>) -> Result<S::Tx, WorkerError> {
        dead_letter::send(self.dead_letters.as_ref(), dead_letters).await.map_err(WorkerError::Stop)?;
        self.begin().await
    }

    async fn finish(
        &self,
        partition: &mut StoredPartition,
        pending: &mut PendingMessages,
        count: usize,
        tx: S::Tx,
    ) -> Result<(), WorkerError> {
        if let Some(next) = pending.offset_after(count) {
            self.commit(partition, tx, next).await?;
        }
        pending.ack_first(count);
        Ok(())
    }

    /// Other members read the store to see that we are done, so its offset must pass the last transaction markers.
    async fn on_end(
        &self,
        partition: &mut StoredPartition,
        reader: &MessageReader,
    ) -> Result<(), WorkerError> {
        match reader.reached_end() {
            Some(end) if partition.offset < Some(end) => self.commit_offset(partition, end).await,
            _ => Ok(()),
        }
    }
}

/// Turns an error, a panic or a timeout in one of the store's methods into [`ErrorKind::Store`].
pub(super) async fn call_store<T>(
    method: &str,
    limit: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T> {
    call_guarded(limit, &mut false, call.map_err(Failure::from)).await.map_err(|failure| {
        Error::new(ErrorKind::Store, format!("the offset store's {method} failed: {failure}"))
            .caused_by(failure.cause)
    })
}
