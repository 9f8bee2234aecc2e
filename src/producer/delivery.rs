//! Tells the user whether a record was stored.
//!
//! All records of a batch share one outcome, which the sender sets through a [`BatchPromise`]. A [`Delivery`]
//! is a pointer to that outcome and the record's index, so it needs no allocation.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use tokio::sync::oneshot;

use super::flush::PendingBatch;
use crate::interceptor::SendSpan;
use crate::sync::{Mutex, call_user};
use crate::{Error, Result};

/// Where a record was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// Its partition.
    pub partition: u32,
    /// Its offset. This is `None` with [`Acks::None`](crate::Acks::None). It is also `None` in the rare case
    /// that a broker answers a retry with `DUPLICATE_SEQUENCE_NUMBER`, and gives no offset.
    pub offset: Option<i64>,
    /// Its timestamp in milliseconds since 1970. If the topic uses log append time, this is the broker's.
    pub timestamp: i64,
}

/// What a Produce response says about a batch that was stored.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AppendInfo {
    pub(super) base_offset: Option<i64>,
    pub(super) log_append_time: Option<i64>,
}

impl AppendInfo {
    pub(super) fn stored(self, partition: u32, offset_delta: u32, timestamp: i64) -> Stored {
        Stored {
            partition,
            offset: self.base_offset.map(|base| base.saturating_add(offset_delta.into())),
            timestamp: self.log_append_time.unwrap_or(timestamp),
        }
    }
}

/// A set of records, by their indexes in the batch that they were first appended to.
enum RecordIndexes {
    /// The first so many records.
    First(u32),
    /// The records of one piece of a split batch, in ascending order.
    Listed(Vec<u32>),
}

impl RecordIndexes {
    fn len(&self) -> u32 {
        match self {
            Self::First(count) => *count,
            Self::Listed(indexes) => indexes.len() as u32,
        }
    }

    fn count_within(&self, range: &Range<u32>) -> u32 {
        let count_below = |end: u32| match self {
            Self::First(count) => end.min(*count),
            Self::Listed(indexes) => indexes.partition_point(|index| *index < end) as u32,
        };
        count_below(range.end) - count_below(range.start)
    }

    /// How many records of the set come before the one at `index`. `None` if that one is not in the set.
    fn offset_delta(&self, index: u32) -> Option<u32> {
        match self {
            Self::First(count) => (index < *count).then_some(index),
            Self::Listed(indexes) => indexes.binary_search(&index).ok().map(|delta| delta as u32),
        }
    }
}

struct BatchOutcome {
    partition: u32,
    state: Mutex<BatchOutcomeState>,
}

#[derive(Default)]
struct BatchOutcomeState {
    /// A batch has one result. If it was split, each piece adds its own.
    results: Vec<(RecordIndexes, Result<AppendInfo>)>,
    /// Each [`Delivery`] that has had to wait owns one slot.
    wakers: Vec<Option<Waker>>,
    /// The spans of the traced records that are not complete, each with its record's index.
    spans: Vec<(u32, Box<dyn SendSpan>)>,
}

impl BatchOutcomeState {
    fn register(&mut self, slot: &mut u32, context: &Context<'_>) {
        let waker = Some(context.waker().clone());
        match self.wakers.get_mut(*slot as usize) {
            Some(own) => *own = waker,
            None => {
                *slot = self.wakers.len() as u32;
                self.wakers.push(waker);
            }
        }
    }
}

impl BatchOutcome {
    fn end_span(&self, span: Box<dyn SendSpan>, offset_delta: u32, result: &Result<AppendInfo>) {
        let place =
            |appended: &AppendInfo| (self.partition, appended.stored(self.partition, offset_delta, 0).offset);
        call_user("the tracer", || span.end(result.as_ref().map(place)));
    }
}

/// Completes the deliveries of a batch. If it is dropped before that, it fails them, so that none hangs.
pub(super) struct BatchPromise {
    outcome: Arc<BatchOutcome>,
    records: RecordIndexes,
    /// By offset delta. It ends after the last tag that is not 0, so it stays empty unless tags are used.
    tags: Vec<u64>,
    pub(super) pending: PendingBatch,
    pub(super) was_sent: bool,
}

impl BatchPromise {
    pub(super) fn new(partition: u32, pending: PendingBatch) -> Self {
        let outcome = Arc::new(BatchOutcome { partition, state: Mutex::default() });
        Self { outcome, records: RecordIndexes::First(0), tags: Vec::new(), pending, was_sent: false }
    }

    /// Returns the record's index.
    #[inline]
    pub(super) fn add_record(&mut self, tag: u64) -> u32 {
        let index = self.records.len();
        if tag != 0 {
            self.set_tag(index, tag);
        }
        self.records = RecordIndexes::First(index + 1);
        index
    }

    #[inline]
    pub(super) fn handle(&self, index: u32, timestamp: i64) -> RecordHandle {
        RecordHandle { outcome: self.outcome.clone(), index, timestamp, waker_slot: u32::MAX }
    }

    #[inline(never)]
    fn set_tag(&mut self, offset_delta: u32, tag: u64) {
        self.tags.resize(offset_delta as usize, 0);
        self.tags.push(tag);
    }

    pub(super) fn tag(&self, offset_delta: u32) -> u64 {
        self.tags.get(offset_delta as usize).copied().unwrap_or(0)
    }

    /// Moves the records that `should_move` accepts to a new promise. It is given each one's offset delta.
    pub(super) fn split_off(&mut self, should_move: impl Fn(u32) -> bool) -> Self {
        let indexes = match mem::replace(&mut self.records, RecordIndexes::First(0)) {
            RecordIndexes::First(count) => (0..count).collect(),
            RecordIndexes::Listed(indexes) => indexes,
        };
        let mut moved = Vec::new();
        let mut kept = Vec::new();
        for (offset_delta, index) in (0..).zip(indexes) {
            if should_move(offset_delta) {
                moved.push(index);
            } else {
                kept.push(index);
            }
        }
        self.records = RecordIndexes::Listed(kept);
        let mut moved_tags = Vec::new();
        for (offset_delta, tag) in (0..).zip(mem::take(&mut self.tags)) {
            let tags = if should_move(offset_delta) { &mut moved_tags } else { &mut self.tags };
            tags.push(tag);
        }
        Self {
            outcome: self.outcome.clone(),
            records: RecordIndexes::Listed(moved),
            tags: moved_tags,
            pending: self.pending.clone(),
            was_sent: self.was_sent,
        }
    }

    pub(super) fn complete(&mut self, result: Result<AppendInfo>) {
        let records = mem::replace(&mut self.records, RecordIndexes::First(0));
        if let Err(error) = &result {
            self.pending.count_failure(records.len(), error);
        }
        let mut state = self.outcome.state.lock();
        let mut spans = Vec::new();
        for (index, span) in mem::take(&mut state.spans) {
            match records.offset_delta(index) {
                Some(offset_delta) => spans.push((offset_delta, span)),
                None => state.spans.push((index, span)),
            }
        }
        state.results.push((records, result.clone()));
        let wakers: Vec<_> = state.wakers.iter_mut().filter_map(Option::take).collect();
        drop(state);
        for (offset_delta, span) in spans {
            self.outcome.end_span(span, offset_delta, &result);
        }
        for waker in wakers {
            waker.wake();
        }
    }
}

impl Drop for BatchPromise {
    fn drop(&mut self) {
        if self.records.len() > 0 {
            let error = Error::closed("producer");
            self.complete(Err(if self.was_sent { error.with_unknown_outcome() } else { error }));
        }
    }
}

/// Finds one record's result in the outcome of its batch.
pub(super) struct RecordHandle {
    outcome: Arc<BatchOutcome>,
    index: u32,
    timestamp: i64,
    /// An index into the outcome's wakers. It is `u32::MAX` until the handle first has to wait.
    waker_slot: u32,
}

impl RecordHandle {
    pub(super) fn end_when_complete(&self, span: Box<dyn SendSpan>) {
        let mut state = self.outcome.state.lock();
        let own_result = state
            .results
            .iter()
            .find_map(|(records, result)| Some((records.offset_delta(self.index)?, result.clone())));
        let Some((offset_delta, result)) = own_result else { return state.spans.push((self.index, span)) };
        drop(state);
        self.outcome.end_span(span, offset_delta, &result);
    }

    fn poll(&mut self, context: &Context<'_>) -> Poll<Result<Stored>> {
        let mut state = self.outcome.state.lock();
        for (records, result) in &state.results {
            if let Some(delta) = records.offset_delta(self.index) {
                let stored =
                    |appended: AppendInfo| appended.stored(self.outcome.partition, delta, self.timestamp);
                return Poll::Ready(result.clone().map(stored));
            }
        }
        state.register(&mut self.waker_slot, context);
        Poll::Pending
    }

    fn poll_failures(&mut self, count: u32, context: &Context<'_>) -> Poll<Vec<(u32, Error)>> {
        let mut state = self.outcome.state.lock();
        let indexes = self.index..self.index + count;
        let counts = state.results.iter().map(|(records, result)| (records.count_within(&indexes), result));
        if counts.clone().map(|(count, _)| count).sum::<u32>() < count {
            state.register(&mut self.waker_slot, context);
            return Poll::Pending;
        }
        let failures = counts
            .filter(|(count, _)| *count > 0)
            .filter_map(|(count, result)| Some((count, result.clone().err()?)));
        Poll::Ready(failures.collect())
    }
}

/// Resolves when its record is stored, or has failed.
///
/// Awaiting it is optional. Dropping it cancels nothing, and a failure still reaches
/// [`flush`](crate::Producer::flush), [`close`](crate::Producer::close) and
/// [`on_undelivered`](crate::ProducerBuilder::on_undelivered).
pub struct Delivery(DeliveryState);

enum DeliveryState {
    /// The record is from `try_send`, and waits for its topic's metadata.
    Deferred(oneshot::Receiver<Result<RecordHandle>>),
    Batched(RecordHandle),
    /// The record was deferred, and could not be added to a batch.
    Failed(Error),
}

impl Delivery {
    #[inline]
    pub(super) fn batched(handle: RecordHandle) -> Self {
        Self(DeliveryState::Batched(handle))
    }

    pub(super) fn deferred(handle: oneshot::Receiver<Result<RecordHandle>>) -> Self {
        Self(DeliveryState::Deferred(handle))
    }

    /// Waits for `count` neighbouring records of a batch, of which this is the first. Returns each error, with the
    /// number of those records that it applies to.
    pub(super) fn poll_failures(&mut self, count: u32, context: &mut Context<'_>) -> Poll<Vec<(u32, Error)>> {
        match &mut self.0 {
            DeliveryState::Batched(handle) => handle.poll_failures(count, context),
            _ => Pin::new(self)
                .poll(context)
                .map(|result| Vec::from_iter(result.err().map(|error| (1, error)))),
        }
    }

    /// The record's handle, or for a deferred record, a future that gives it.
    pub(super) fn into_handle(self) -> Result<RecordHandle, impl Future<Output = Result<RecordHandle>>> {
        let state = match self.0 {
            DeliveryState::Batched(handle) => return Ok(handle),
            state => state,
        };
        Err(async move {
            match state {
                DeliveryState::Batched(handle) => Ok(handle),
                DeliveryState::Failed(error) => Err(error),
                DeliveryState::Deferred(receiver) => {
                    receiver.await.unwrap_or_else(|_| Err(Error::closed("producer")))
                }
            }
        })
    }
}

impl Future for Delivery {
    type Output = Result<Stored>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            self.0 = match &mut self.0 {
                DeliveryState::Batched(handle) => return handle.poll(context),
                DeliveryState::Failed(error) => return Poll::Ready(Err(error.clone())),
                DeliveryState::Deferred(receiver) => match ready!(Pin::new(receiver).poll(context)) {
                    Ok(Ok(handle)) => DeliveryState::Batched(handle),
                    Ok(Err(error)) => DeliveryState::Failed(error),
                    Err(_) => DeliveryState::Failed(Error::closed("producer")),
                },
            };
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}
