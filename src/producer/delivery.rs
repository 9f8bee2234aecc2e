//! How a record's fate reaches the user: one shared outcome for the batch, and an index into it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use tokio::sync::oneshot;

use super::ledger::Ticket;
use crate::sync::Mutex;
use crate::{Error, Result};

/// Where a record was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// Its partition.
    pub partition: u32,
    /// Its offset. `None` with [`Acks::None`](crate::Acks::None), and in the rare case that a broker
    /// confirms a repeat without saying where the first copy is.
    pub offset: Option<i64>,
    /// Its timestamp in milliseconds since 1970: the broker's, if the topic uses log append time.
    pub timestamp: i64,
}

/// What a broker says of the records that it stored.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Written {
    pub(super) base_offset: Option<i64>,
    pub(super) append_time: Option<i64>,
}

/// Some of a batch's records, by their places in it.
enum Indexes {
    First(u32),
    /// In order.
    Picked(Vec<u32>),
}

impl Indexes {
    fn len(&self) -> u32 {
        match self {
            Self::First(count) => *count,
            Self::Picked(indexes) => indexes.len() as u32,
        }
    }

    /// How many of these come before `index`, if it is one of them.
    fn rank(&self, index: u32) -> Option<u32> {
        match self {
            Self::First(count) => (index < *count).then_some(index),
            Self::Picked(indexes) => indexes.binary_search(&index).ok().map(|rank| rank as u32),
        }
    }
}

struct Outcome {
    partition: u32,
    state: Mutex<OutcomeState>,
}

#[derive(Default)]
struct OutcomeState {
    /// One part, unless the batch had to be split.
    parts: Vec<(Indexes, Result<Written>)>,
    /// Each waiting [`Delivery`] keeps its place in this list.
    wakers: Vec<Option<Waker>>,
}

/// The duty to settle some records. Dropped unsettled, it fails them, so that nobody waits for ever.
pub(super) struct Receipt {
    outcome: Arc<Outcome>,
    records: Indexes,
    pub(super) ticket: Ticket,
    pub(super) was_sent: bool,
}

impl Receipt {
    pub(super) fn new(partition: u32, ticket: Ticket) -> Self {
        let outcome = Arc::new(Outcome { partition, state: Mutex::default() });
        Self { outcome, records: Indexes::First(0), ticket, was_sent: false }
    }

    #[inline]
    pub(super) fn add_record(&mut self, timestamp: i64) -> Place {
        let index = self.records.len();
        self.records = Indexes::First(index + 1);
        Place { outcome: self.outcome.clone(), index, timestamp, waker: u32::MAX }
    }

    /// Hands the records whose ranks are `picked` to a receipt of their own.
    pub(super) fn split_off(&mut self, picked: impl Fn(u32) -> bool) -> Self {
        let indexes = match mem::replace(&mut self.records, Indexes::First(0)) {
            Indexes::First(count) => (0..count).collect(),
            Indexes::Picked(indexes) => indexes,
        };
        let side = |wanted| {
            indexes
                .iter()
                .zip(0..)
                .filter(|(_, rank)| picked(*rank) == wanted)
                .map(|(index, _)| *index)
                .collect()
        };
        self.records = Indexes::Picked(side(false));
        let (outcome, ticket) = (self.outcome.clone(), self.ticket.clone());
        Self { outcome, records: Indexes::Picked(side(true)), ticket, was_sent: self.was_sent }
    }

    pub(super) fn settle(&mut self, result: Result<Written>) {
        let records = mem::replace(&mut self.records, Indexes::First(0));
        if let Err(error) = &result {
            self.ticket.record_failure(records.len(), error);
        }
        let mut state = self.outcome.state.lock();
        state.parts.push((records, result));
        let wakers: Vec<_> = state.wakers.iter_mut().filter_map(Option::take).collect();
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.records.len() > 0 {
            let error = Error::closed("producer");
            self.settle(Err(if self.was_sent { error.with_unknown_outcome() } else { error }));
        }
    }
}

/// One record's place in a batch.
pub(super) struct Place {
    outcome: Arc<Outcome>,
    index: u32,
    timestamp: i64,
    /// Where its waker is in the outcome's list. Beyond the end until it has waited.
    waker: u32,
}

impl Place {
    fn poll(&mut self, context: &Context<'_>) -> Poll<Result<Stored>> {
        let mut state = self.outcome.state.lock();
        let part = state.parts.iter().find_map(|(records, result)| Some((records.rank(self.index)?, result)));
        if let Some((rank, result)) = part {
            return Poll::Ready(result.clone().map(|written| Stored {
                partition: self.outcome.partition,
                offset: written.base_offset.map(|base| base.saturating_add(rank.into())),
                timestamp: written.append_time.unwrap_or(self.timestamp),
            }));
        }
        let waker = Some(context.waker().clone());
        match state.wakers.get_mut(self.waker as usize) {
            Some(slot) => *slot = waker,
            None => {
                self.waker = state.wakers.len() as u32;
                state.wakers.push(waker);
            }
        }
        Poll::Pending
    }
}

/// Resolves when its record is stored, or has failed.
///
/// Awaiting it is optional. Dropping it cancels nothing, and a failure still reaches
/// [`flush`](crate::Producer::flush), [`close`](crate::Producer::close) and
/// [`on_undelivered`](crate::ProducerBuilder::on_undelivered).
pub struct Delivery(Stage);

enum Stage {
    /// The record waits for its topic's metadata.
    Parked(oneshot::Receiver<Result<Place>>),
    Batched(Place),
    Failed(Error),
}

impl Delivery {
    #[inline]
    pub(super) fn batched(place: Place) -> Self {
        Self(Stage::Batched(place))
    }

    pub(super) fn parked(place: oneshot::Receiver<Result<Place>>) -> Self {
        Self(Stage::Parked(place))
    }
}

impl Future for Delivery {
    type Output = Result<Stored>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            self.0 = match &mut self.0 {
                Stage::Batched(place) => return place.poll(context),
                Stage::Failed(error) => return Poll::Ready(Err(error.clone())),
                Stage::Parked(place) => ready!(Pin::new(place).poll(context))
                    .unwrap_or_else(|_| Err(Error::closed("producer")))
                    .map_or_else(Stage::Failed, Stage::Batched),
            };
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}
