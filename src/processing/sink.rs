//! Where the guarantees differ.

use std::time::Duration;

use tokio::time::Instant;

use super::hand::Hand;
use crate::client::Backoff;
use crate::consumer::supply::{Feed, Source};
use crate::{Error, Event, Record, Result, TopicPartition};

/// Makes a handler's outcome safe, and only then acks its messages.
pub(super) trait Sink: Send + Sync + 'static {
    /// What a handler writes to and gives back.
    type Work: Send + 'static;
    /// What one lane must remember.
    type Lane: Send;

    /// Whether it can keep a lane waiting.
    const MAY_WAIT: bool = true;
    const NEEDS_A_LANE_PER_PARTITION: bool = false;

    fn lane(&self, partition: Option<TopicPartition>) -> Self::Lane;

    /// Finds the lane's place: at its start, and after a setback.
    fn find_place(
        &self,
        _: &mut Self::Lane,
        _: &Feed,
        _setback: Option<Error>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Before each attempt.
    fn begin(&self) -> impl Future<Output = Result<Self::Work, Halt>> + Send;

    /// The work that stands for failed messages. It has no `letters` if they are skipped.
    fn write_off(
        &self,
        letters: Vec<Record<'static>>,
    ) -> impl Future<Output = Result<Self::Work, Halt>> + Send;

    /// Ends the first `count` messages of `hand`, which made `work`.
    fn finish(
        &self,
        lane: &mut Self::Lane,
        hand: &mut Hand,
        count: usize,
        work: Self::Work,
    ) -> impl Future<Output = Result<(), Halt>> + Send;

    /// The lane holds nothing, and has reached the end that was asked for.
    fn reach_end(&self, _: &mut Self::Lane, _: &Feed) -> impl Future<Output = Result<(), Halt>> + Send {
        async { Ok(()) }
    }

    /// The memory that `work` holds while it waits for earlier messages.
    fn bytes(_work: &Self::Work) -> usize {
        0
    }
}

/// Why a lane cannot go on from where it is.
pub(super) enum Halt {
    /// The run must end.
    Stop(Error),
    /// No message is at fault. The lane gives back what it holds, and finds its place again.
    Setback(Error),
}

/// Bounds a series of setbacks.
#[derive(Default)]
pub(super) struct Patience {
    backoff: Backoff,
    latest: Option<Instant>,
    spent: Duration,
}

impl Patience {
    /// Tells the user and pauses, or fails if nothing has succeeded for too long.
    pub(super) async fn bear(&mut self, source: &Source, error: Error) -> Result<()> {
        let limit = source.max_poll_interval();
        let gap = self.latest.replace(Instant::now()).map(|latest| latest.elapsed());
        // A long gap may mean only that there was nothing to do, so it cannot end the run alone.
        self.spent += gap.unwrap_or_default().min(limit / 2);
        if self.spent >= limit {
            return Err(error.context(format_args!("gave up after {limit:?}")));
        }
        if gap.is_none_or(|gap| gap > limit / 2) {
            let group = source.group().unwrap_or_default().to_owned();
            source.cluster().emit(Event::CommitFailed { group, error });
        }
        source.show_life();
        self.backoff.pause(source.cluster()).await;
        Ok(())
    }

    pub(super) fn renew(&mut self) {
        *self = Self::default();
    }
}
