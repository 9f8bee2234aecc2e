//! Decodes a consumer's messages, and retries a transient failure for as long as it lasts.

use std::collections::VecDeque;
use std::fmt;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::decoded::decode_error;
use super::slot::{self, Slot};
use super::{MaybeDecoded, Topic};
use crate::client::{Backoff, Cluster};
use crate::codec::{CodecError, Decode};
use crate::sync::{DeadlineTimer, Mutex};
use crate::{Event, Message, Result};

/// The first and the longest pause before a retry, under `recv`.
pub(crate) const RECV_PAUSES: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(1);
/// A call that takes this long is reported before it fails. A frozen registry fails only after all its timeouts.
const SLOW_CALL: Duration = Duration::from_secs(5);

/// A typed topic with its types erased, as a consumer's settings hold it.
#[derive(Clone)]
pub(crate) struct TopicDecoder(Arc<Erased>);

struct Erased {
    name: String,
    new_slot: Box<dyn Fn() -> Box<dyn Slot> + Send + Sync>,
    /// Each message that is being retried holds a clone, so that only the first of an outage raises an event.
    outage: Arc<()>,
    /// The same, for each message whose call has been slow.
    slow_call: Arc<()>,
}

impl TopicDecoder {
    pub(crate) fn of<K: Decode + Clone, V: Decode + Clone>(topic: &Topic<K, V>) -> Self {
        let (name, topic) = (topic.name().to_owned(), Arc::new(topic.clone()));
        let new_slot = Box::new(move || slot::new(topic.clone()));
        Self(Arc::new(Erased { name, new_slot, outage: Arc::default(), slow_call: Arc::default() }))
    }

    pub(crate) fn topic(&self) -> &str {
        &self.0.name
    }

    /// A call that takes longer than `limit` is cancelled, and counts as a transient failure. `pauses` are the
    /// first and the longest pause before a retry.
    pub(crate) fn queue(
        &self,
        cluster: &Arc<Cluster>,
        limit: Duration,
        pauses: RangeInclusive<Duration>,
    ) -> DecodeQueue {
        let (slot, decoder, cluster) = (Mutex::new((self.0.new_slot)()), self.clone(), cluster.clone());
        DecodeQueue { slot, len: 0, waiting: None, decoder, cluster, limit, pauses }
    }
}

impl fmt::Debug for TopicDecoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicDecoder").field(&self.topic()).finish()
    }
}

/// Decodes one message at a time, and holds the results in order. All progress is kept here, so whoever polls it
/// can be cancelled and go on later.
pub(crate) struct DecodeQueue {
    /// It is never locked. The mutex only makes it `Sync`, which a decoder's future need not be.
    slot: Mutex<Box<dyn Slot>>,
    len: usize,
    waiting: Option<Box<Waiting>>,
    decoder: TopicDecoder,
    cluster: Arc<Cluster>,
    limit: Duration,
    pauses: RangeInclusive<Duration>,
}

/// The state of a message that did not decode at once.
struct Waiting {
    /// Whether a call is running. Otherwise this is the pause before the next one.
    is_running: bool,
    /// The call's deadline, or the end of the pause.
    until: Instant,
    timer: DeadlineTimer,
    backoff: Backoff,
    outage: Option<Arc<()>>,
    slow_call: Option<Arc<()>>,
}

impl DecodeQueue {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Decodes a message, and adds the result. The error says that it is a poison message, which is added too.
    ///
    /// Until it is ready, or the queue is truncated, `message` must give the same message. While it is pending, it
    /// wakes its task four times within the limit, so that a consumer can show that it has not stalled.
    #[inline]
    pub(crate) fn poll_push(
        &mut self,
        mut message: impl FnMut() -> Message,
        task: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        if self.waiting.is_some() {
            return self.poll_call(&mut message, task);
        }
        let Some(first) = self.slot.get_mut().push_now(message()) else {
            self.len += 1;
            return Poll::Ready(Ok(()));
        };
        let mut first = Some(first);
        self.poll_call(&mut || first.take().unwrap_or_else(&mut message), task)
    }

    /// Empties the queue, and adds the result for `message` if that needs no future and is no error.
    #[inline]
    pub(crate) fn replace_now(&mut self, message: &Message) -> bool {
        self.truncate(0);
        self.len = usize::from(self.slot.get_mut().push_now(message.clone()).is_none());
        self.len == 1
    }

    fn poll_call(
        &mut self,
        mut message: &mut dyn FnMut() -> Message,
        task: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        // If the runtime has stopped, so has the consumer, and its next step fails.
        let Ok(_entered) = self.cluster.runtime.enter_for_codec() else { return Poll::Pending };
        let slot = self.slot.get_mut();
        loop {
            let was_running = self.waiting.as_ref().is_some_and(|waiting| waiting.is_running);
            if !was_running && let Some(waiting) = &mut self.waiting {
                ready!(waiting.poll_until(waiting.until, self.limit / 4, task));
            }
            let error = match slot.poll((!was_running).then(&mut message), task) {
                Poll::Ready(Err(error)) if error.is_transient() => error,
                Poll::Ready(outcome) => {
                    self.len += 1;
                    self.waiting = None;
                    return Poll::Ready(outcome);
                }
                Poll::Pending => {
                    let waiting = self.waiting.get_or_insert_with(Waiting::new);
                    if !was_running {
                        (waiting.is_running, waiting.until) = (true, Instant::now() + self.limit);
                    }
                    if waiting.slow_call.is_none() && self.limit > SLOW_CALL * 2 {
                        ready!(waiting.poll_until(
                            waiting.until - (self.limit - SLOW_CALL),
                            self.limit / 4,
                            task
                        ));
                        let Erased { outage, slow_call, .. } = &*self.decoder.0;
                        if Arc::strong_count(outage) == 1 && Arc::strong_count(slow_call) == 1 {
                            let cause = format!("the decoder has been waiting for {SLOW_CALL:?}");
                            let error = decode_error("the message", &message(), CodecError::transient(cause));
                            self.cluster.emit(Event::DecodeStalled { error });
                        }
                        waiting.slow_call = Some(slow_call.clone());
                    }
                    ready!(waiting.poll_until(waiting.until, self.limit / 4, task));
                    slot.truncate(self.len);
                    let cause = format!("the decoder did not finish within {:?}", self.limit);
                    decode_error("the message", &message(), CodecError::transient(cause))
                }
            };
            tracing::debug!(%error, "the decoder will be retried");
            let (waiting, outage) = (self.waiting.get_or_insert_with(Waiting::new), &self.decoder.0.outage);
            if Arc::strong_count(outage) == 1 {
                self.cluster.emit(Event::DecodeStalled { error });
            }
            waiting.outage = Some(outage.clone());
            waiting.is_running = false;
            waiting.until =
                waiting.backoff.fail_within(self.pauses.clone(), Instant::now(), self.cluster.random());
        }
    }

    /// Takes the oldest result. There must be one, and `K` and `V` must be what the topic decodes to. A consumer's
    /// type ensures that.
    #[inline]
    pub(crate) fn pop<K: 'static, V: 'static>(&mut self) -> MaybeDecoded<K, V> {
        self.len -= 1;
        let results = self.slot.get_mut().results().downcast_mut::<VecDeque<MaybeDecoded<K, V>>>();
        results.and_then(VecDeque::pop_front).expect("a message is decoded before it is delivered")
    }

    /// Gives up the message that is being decoded, and keeps only the first `len` results.
    #[inline]
    pub(crate) fn truncate(&mut self, len: usize) {
        if self.waiting.take().is_some() || self.len > len {
            self.len = self.len.min(len);
            self.slot.get_mut().truncate(len);
        }
    }
}

impl Waiting {
    #[cold]
    fn new() -> Box<Self> {
        let (until, timer) = (Instant::now(), DeadlineTimer::new());
        Box::new(Self {
            is_running: false,
            until,
            timer,
            backoff: Backoff::default(),
            outage: None,
            slow_call: None,
        })
    }

    /// Waits for `until`, and wakes the task at least once in each `interval`.
    #[cold]
    fn poll_until(&mut self, until: Instant, interval: Duration, task: &mut Context<'_>) -> Poll<()> {
        while Instant::now() < until {
            ready!(pin!(self.timer.wake_by(Some(until.min(Instant::now() + interval)))).poll(task));
        }
        Poll::Ready(())
    }
}
