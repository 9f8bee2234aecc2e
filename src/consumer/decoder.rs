//! The work that runs on the task of whoever takes messages: waiting, decoding, and yielding to other tasks.

use std::future::poll_fn;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::lookahead::Lookahead;
use super::shared::Shared;
use super::state::{DecodeJob, DeliveredRange, NextStep, State, UnlockedMessages, Upcoming};
use super::{Batch, Item, MessageType, Received};
use crate::runtime::yield_to_runtime;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// One call decodes no more than this, however many messages were asked for.
const MAX_BATCH_BYTES: usize = 4 << 20;

/// A reader yields after this many decode jobs, as well as on every tick of the clock.
const DECODES_BETWEEN_YIELDS: u32 = 8;

pub(super) struct Decoder {
    pub(super) shared: Arc<Shared>,
    /// Set for the `recv` of a typed consumer.
    pub(super) lookahead: Option<Box<Lookahead>>,
    /// What `recv` may take next without the state's lock.
    pub(super) unlocked: Option<UnlockedMessages>,
    last_yield_millis: i64,
    decodes: u32,
}

impl Decoder {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, lookahead: None, unlocked: None, last_yield_millis: 0, decodes: 0 }
    }

    pub(super) fn for_recv(shared: Arc<Shared>) -> Self {
        Self { lookahead: Lookahead::new(&shared), ..Self::new(shared) }
    }

    /// A loop that always finds messages would otherwise starve the fetches on its thread.
    #[inline]
    pub(super) fn should_yield(&self) -> bool {
        self.shared.cluster.clock.now_millis() != self.last_yield_millis
            || self.decodes >= DECODES_BETWEEN_YIELDS
    }

    /// The time as of the latest check for a yield.
    #[inline]
    pub(super) fn now_millis(&self) -> i64 {
        self.last_yield_millis
    }

    #[inline]
    pub(super) async fn yield_if_due(&mut self) {
        if self.should_yield() {
            // This comes first too, so that a call which is always cancelled at its yield still gets further.
            self.on_yielded();
            yield_to_runtime().await;
            self.on_yielded();
        }
    }

    /// A wait for messages counts as a yield. Another right after it would cost the runtime a system call.
    #[inline]
    pub(super) fn on_yielded(&mut self) {
        self.last_yield_millis = self.shared.cluster.clock.now_millis();
        self.decodes = 0;
    }

    #[inline]
    pub(super) fn take_unlocked(&mut self) -> Option<Received> {
        let unlocked = self.unlocked.as_mut()?;
        let is_decoded =
            |lookahead: &Lookahead| lookahead.has_result_for(&unlocked.records, unlocked.range.start);
        if !self.lookahead.as_deref().is_none_or(is_decoded) {
            return None;
        }
        let (message, token) = unlocked.take(&self.shared.steps)?;
        Some(Received::with_token(&self.shared, message, token))
    }

    /// Follows the steps that `next_step` gives, until there are messages, an error or the end. `wake` is the
    /// signal of a partition's stream, and `None` for the consumer's own `recv`. `next_step` gets the number of
    /// messages to take, which is `limit` at most.
    pub(super) async fn next(
        &mut self,
        wake: Option<&Notify>,
        limit: usize,
        mut next_step: impl FnMut(&mut State, usize) -> NextStep,
    ) -> Result<Option<DeliveredRange>> {
        let mut ack_deadline = None;
        self.unlocked = None;
        loop {
            self.yield_if_due().await;
            let now_millis = self.now_millis();
            let step = self.step(limit, |state, limit| {
                state.set_now(now_millis);
                next_step(state, limit)
            });
            match step {
                NextStep::Deliver(delivered) => return Ok(Some(delivered)),
                NextStep::Upcoming(upcoming) => {
                    if !self.follow(upcoming) {
                        Box::pin(self.wait_for_lookahead(wake)).await;
                    }
                }
                NextStep::Decode(job) => {
                    self.decode(&job);
                }
                NextStep::Fail(error) => return Err(error),
                NextStep::End => return Ok(None),
                NextStep::Wait => {
                    ack_deadline = None;
                    Box::pin(woken(&self.shared, wake)).await;
                    self.on_yielded();
                }
                NextStep::WaitForAck => {
                    let deadline = *ack_deadline
                        .get_or_insert_with(|| Instant::now() + self.shared.settings.ack_timeout());
                    let wait = async {
                        timeout_at(deadline, woken(&self.shared, wake))
                            .await
                            .map_err(|_| self.at_loss_limit())
                    };
                    Box::pin(self.shared.cluster.runtime.run_in_context(wait)).await?;
                }
            }
        }
    }

    /// Runs `next_step` under the state's lock. A typed consumer first decodes what it can without waiting.
    #[inline(always)]
    fn step(&mut self, limit: usize, mut next_step: impl FnMut(&mut State, usize) -> NextStep) -> NextStep {
        let Some(lookahead) = &mut self.lookahead else {
            return self.shared.with(|state| next_step(state, limit));
        };
        lookahead.decode_now(limit);
        self.shared.with(|state| lookahead.step(limit, |limit| next_step(state, limit)))
    }

    /// Returns whether the first of the messages has been decoded without waiting.
    fn follow(&mut self, upcoming: Upcoming) -> bool {
        self.lookahead.as_mut().is_some_and(|lookahead| {
            lookahead.follow(upcoming);
            lookahead.decode_now(1)
        })
    }

    /// Ends when the next message is decoded, or when another one may have become the next.
    async fn wait_for_lookahead(&mut self, wake: Option<&Notify>) {
        let (shared, Some(lookahead)) = (&self.shared, &mut self.lookahead) else { return };
        let decoded = poll_fn(|task| {
            shared.with(State::record_activity);
            lookahead.poll_decode(1, task)
        });
        tokio::select! {
            biased;
            () = decoded => {}
            () = woken(shared, wake) => {}
        }
    }

    /// Like [`next`](Self::next) for one message, unless `take_end_notice` has a notice first.
    pub(super) async fn next_item<M: MessageType>(
        &mut self,
        wake: Option<&Notify>,
        take_end_notice: impl Fn(&mut State) -> Option<(TopicPartition, i64)>,
        mut next_step: impl FnMut(&mut State, usize) -> NextStep,
    ) -> Result<Option<Item<M::Received>>> {
        let mut notice = None;
        let delivered = self.next(wake, 1, |state, limit| {
            notice = take_end_notice(state);
            if notice.is_some() { NextStep::End } else { next_step(state, limit) }
        });
        Ok(match delivered.await? {
            Some(delivered) => {
                Some(Item::Message(self.hand_over::<M>(Received::new(&self.shared, delivered))))
            }
            None => notice.map(|(partition, offset)| Item::PartitionEnd { partition, offset }),
        })
    }

    /// Adds to `first` all that needs no waiting. `next_step` gets the number of messages that still fit.
    pub(super) fn fill_batch<M: MessageType>(
        &mut self,
        first: DeliveredRange,
        max_messages: usize,
        next_step: impl Fn(&mut State, usize) -> NextStep,
    ) -> M::Batch {
        let mut batch = Batch::new(&self.shared);
        batch.push(first);
        let mut decoded_bytes = 0;
        while batch.len() < max_messages && decoded_bytes < MAX_BATCH_BYTES {
            match self.step(max_messages - batch.len(), &next_step) {
                NextStep::Deliver(delivered) => batch.push(delivered),
                NextStep::Decode(job) => decoded_bytes += self.decode(&job),
                NextStep::Upcoming(upcoming) => {
                    if !self.follow(upcoming) {
                        break;
                    }
                }
                _ => break,
            }
        }
        if let Some(hooks) = &self.shared.cluster.hooks {
            hooks.on_receive(&batch);
        }
        M::for_recv_batch(batch, self.lookahead.as_mut().map(|lookahead| &mut lookahead.queue))
    }

    /// Shows a message to the interceptors, and gives it the type that the user gets.
    #[inline]
    pub(super) fn hand_over<M: MessageType>(&mut self, received: Received) -> Received<M::Received> {
        if let Some(hooks) = &self.shared.cluster.hooks {
            hooks.on_receive([received.view()]);
        }
        received.map(|message| {
            let (message, unused) =
                M::for_recv(message, self.lookahead.as_mut().map(|lookahead| &mut lookahead.queue));
            if let (Some(unused), Some(lookahead)) = (unused, &mut self.lookahead) {
                lookahead.reuse(unused);
            }
            message
        })
    }

    fn at_loss_limit(&self) -> Error {
        let text = format!(
            "{} message(s), all that max_loss allows, have been held for {:?}",
            self.shared.commit_mode.max_loss().unwrap_or_default(),
            self.shared.settings.ack_timeout()
        );
        Error::new(ErrorKind::Unacked, text)
            .with_remedy("ack or drop messages before asking for more, or raise max_loss")
    }

    /// Returns the size of the decoded records.
    pub(super) fn decode(&mut self, job: &DecodeJob) -> usize {
        let result = job.run(&self.shared.buffer_pool);
        let size = result.as_ref().map_or(0, |decoded| decoded.size());
        let result = result.map(|decoded| {
            let lease = self.shared.memory.lease(decoded.decoded_bytes);
            (decoded, lease)
        });
        self.shared.with(|state| state.on_decoded(job, result));
        self.decodes += 1;
        size
    }
}

async fn woken(shared: &Shared, wake: Option<&Notify>) {
    match wake {
        Some(wake) => wake.notified().await,
        None => shared.wait_in_recv().await,
    }
}
