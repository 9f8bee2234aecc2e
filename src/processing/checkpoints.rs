//! Moving a store's offsets, one compare-and-set at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;

use super::hand::Hand;
use super::handler::guard;
use super::sink::{Halt, Patience, Sink};
use super::{Checkpoint, Commit, Failure, OffsetStore, dead_letter};
use crate::consumer::supply::{Feed, Source};
use crate::{BoxError, Error, ErrorKind, Producer, Record, Result, TopicPartition};

pub(super) struct Checkpoints<S> {
    pub(super) store: Arc<S>,
    pub(super) source: Source,
    pub(super) dead_letters: Option<Producer>,
}

pub(super) struct Place {
    partition: TopicPartition,
    /// What the store held when we last loaded or committed.
    stored: Option<i64>,
    patience: Patience,
}

impl<S: OffsetStore> Checkpoints<S> {
    async fn commit(&self, place: &mut Place, tx: S::Tx, next: i64) -> Result<(), Halt> {
        let at = Checkpoint::new(&place.partition, place.stored, next);
        match ask("commit", self.source.max_poll_interval(), self.store.commit(tx, &at))
            .await
            .map_err(Halt::Setback)?
        {
            Commit::Done => {
                place.stored = Some(next);
                place.patience.renew();
                Ok(())
            }
            Commit::Stale => {
                let text =
                    format!("the store no longer holds offset {:?}; another owner has moved it", at.expected);
                Err(Halt::Setback(Error::new(ErrorKind::Store, text)))
            }
        }
    }

    /// One attempt to start the partition where the store says.
    async fn resume(&self, place: &mut Place, feed: &Feed) -> Result<(), Halt> {
        let stored = self.load(&place.partition).await.map_err(|error| {
            if error.kind() == ErrorKind::Store { Halt::Setback(error) } else { Halt::Stop(error) }
        })?;
        if std::mem::replace(&mut place.stored, stored) != stored {
            // Somebody is getting work done, if not we.
            place.patience.renew();
        }
        if self.source.is_untouched_since_recreation(&place.partition).await.map_err(Halt::Setback)? {
            // The store knows no topic ids, and its offset is of the deleted topic. The commit in Kafka,
            // which goes with the topic, tells the next owner that the store has started over.
            self.commit(place, self.begin().await?, 0).await?;
            feed.resume_at(Some(0));
            return self.source.commit().await.map_err(Halt::Setback);
        }
        feed.resume_at(stored);
        // A restart must find this start, or it would start later and skip what came in between.
        if stored.is_none()
            && let Some(start) = feed.start_to_store().await
        {
            self.commit(place, self.begin().await?, start).await?;
        }
        Ok(())
    }

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>> {
        match ask("load", self.source.max_poll_interval(), self.store.load(partition)).await? {
            Some(offset) if offset < 0 => Err(Error::invalid(format!(
                "the store holds offset {offset} for {partition}; have load return None where it has no offset"
            ))),
            stored => Ok(stored),
        }
    }
}

impl<S: OffsetStore> Sink for Checkpoints<S> {
    type Work = S::Tx;
    type Lane = Place;

    const NEEDS_A_LANE_PER_PARTITION: bool = true;

    fn lane(&self, partition: Option<TopicPartition>) -> Place {
        let partition = partition.unwrap_or_else(|| unreachable!("each partition has a lane of its own"));
        Place { partition, stored: None, patience: Patience::default() }
    }

    async fn find_place(&self, place: &mut Place, feed: &Feed, mut setback: Option<Error>) -> Result<()> {
        loop {
            if let Some(error) = setback {
                let error = error.context(&place.partition).in_partition(&place.partition);
                place.patience.bear(&self.source, error).await?;
            }
            match self.resume(place, feed).await {
                Ok(()) => return Ok(()),
                Err(Halt::Setback(error)) => setback = Some(error),
                Err(Halt::Stop(error)) => return Err(error),
            }
        }
    }

    async fn begin(&self) -> Result<S::Tx, Halt> {
        ask("begin", self.source.max_poll_interval(), self.store.begin()).await.map_err(Halt::Setback)
    }

    async fn write_off(&self, letters: Vec<Record<'static>>) -> Result<S::Tx, Halt> {
        dead_letter::store(self.dead_letters.as_ref(), letters).await.map_err(Halt::Stop)?;
        self.begin().await
    }

    async fn finish(&self, place: &mut Place, hand: &mut Hand, count: usize, tx: S::Tx) -> Result<(), Halt> {
        if let Some(next) = hand.offset_after(count) {
            self.commit(place, tx, next).await?;
        }
        hand.ack_first(count);
        Ok(())
    }

    /// Other members look to the store to see that we are done, so it must pass the last markers too.
    async fn reach_end(&self, place: &mut Place, feed: &Feed) -> Result<(), Halt> {
        match feed.end_reached().filter(|end| place.stored < Some(*end)) {
            Some(end) => self.commit(place, self.begin().await?, end).await,
            None => Ok(()),
        }
    }
}

/// Makes one call to the store.
pub(super) async fn ask<T>(
    method: &str,
    limit: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T> {
    guard(limit, &mut false, call.map_err(Failure::from)).await.map_err(|failure| {
        Error::new(ErrorKind::Store, format!("the offset store's {method} failed: {failure}"))
            .caused_by(failure.cause)
    })
}
