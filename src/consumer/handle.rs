//! The consumer as its user sees it.

use std::fmt;
use std::marker::PhantomData;

use futures_core::Stream;
use futures_util::stream;

use super::decoder::Decoder;
use super::state::{DeliveredRange, NextStep, State};
use super::task::CloseGuard;
use super::{Control, Guarantee, Item, MessageType, Received};
use crate::setting::check_range;
use crate::stats::ConsumerStats;
use crate::{Error, Membership, Message, Result};

/// Reads messages, alone or as a member of a group.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> ottla::Result<()> {
/// # let cluster = ottla::testing::TestCluster::start(1).await?;
/// # let client = cluster.client().await?;
/// # client.admin().create_topic(ottla::NewTopic::new("logs")).await?;
/// # client.producer().await?.send(ottla::Record::new("logs").with_value("up")).await?.await?;
/// let mut consumer = client.consumer("parsers").subscribe(["logs"]).until_end().await?;
/// while let Some(message) = consumer.recv().await? {
///     assert_eq!(message.value(), Some(&b"up"[..]));
///     message.ack();
/// }
/// consumer.close().await?;
/// # Ok(()) }
/// ```
///
/// End with [`close`](Self::close). A consumer that is dropped does the same in the background, but
/// only for as long as the runtime lives.
///
/// `G` is its guarantee. `M` is what it delivers: a [`Message`], or a [`Decoded`](crate::Decoded) after
/// [`ConsumerBuilder::topic`](crate::ConsumerBuilder::topic).
pub struct Consumer<G = Guarantee, M = Message> {
    decoder: Decoder,
    pub(super) close_guard: CloseGuard,
    pub(super) guarantee: G,
    /// Under manual commits, who we were when messages were last delivered.
    membership: Option<Membership>,
    message_type: PhantomData<fn() -> M>,
}

impl<G, M> Consumer<G, M> {
    pub(super) fn new(close_guard: CloseGuard, guarantee: G) -> Self {
        Self {
            decoder: Decoder::for_recv(close_guard.control.shared.clone()),
            close_guard,
            guarantee,
            membership: None,
            message_type: PhantomData,
        }
    }

    /// The same as [`Control::stats`].
    pub fn stats(&self) -> ConsumerStats {
        self.decoder.shared.stats()
    }

    /// A handle that pauses, seeks and commits, from any task.
    pub fn control(&self) -> Control {
        self.close_guard.control.clone()
    }

    /// Waits for outstanding acks, up to [`ack_timeout`](crate::ConsumerBuilder::ack_timeout). Then
    /// commits, and leaves the group. All of it takes [`close_timeout`](crate::ConsumerBuilder::close_timeout) at most.
    ///
    /// Fails with [`ErrorKind::Unacked`](crate::ErrorKind::Unacked) if a message was not done by then; all before it is still
    /// committed. If this is cancelled, closing goes on in the background.
    pub async fn close(self) -> Result<()> {
        self.close_guard.close().await
    }
}

impl<M: MessageType> Consumer<Guarantee, M> {
    /// The next message. It waits for ever if there is none, unless
    /// [`until_end`](crate::ConsumerBuilder::until_end) was set: then `None` is the end.
    ///
    /// After an error that is not [fatal](Error::is_fatal), the consumer can go on. Cancelling
    /// this loses no message.
    ///
    /// A typed consumer gives a [`MaybeDecoded`](crate::MaybeDecoded). While its decoder has a transient failure,
    /// this waits and retries.
    #[doc(alias = "poll")]
    pub async fn recv(&mut self) -> Result<Option<Received<M::Received>>> {
        if let Some(received) = self.take_decoded() {
            return Ok(Some(self.decoder.hand_over::<M>(received)));
        }
        Ok(self
            .next(1)
            .await?
            .map(|delivered| self.decoder.hand_over::<M>(Received::new(&self.decoder.shared, delivered))))
    }

    /// Like [`recv`](Self::recv), but with as many as have been fetched, up to `max_messages`. This is the
    /// cheapest way to read.
    ///
    /// Cancelling this loses no message.
    pub async fn recv_batch(&mut self, max_messages: usize) -> Result<Option<M::Batch>> {
        check_range("max_messages", max_messages, 1..=usize::MAX)?;
        let Some(first) = self.next(max_messages).await? else { return Ok(None) };
        Ok(Some(
            self.decoder.fill_batch::<M>(first, max_messages, |state, limit| state.next_step(limit, false)),
        ))
    }

    /// Like [`recv`](Self::recv), and it also tells when a partition has been read to its end.
    ///
    /// Cancelling this loses nothing.
    pub async fn recv_item(&mut self) -> Result<Option<Item<M::Received>>> {
        let membership = &mut self.membership;
        self.decoder
            .next_item::<M>(None, State::take_end_notice, |state, limit| next_step(state, limit, membership))
            .await
    }

    /// [`recv`](Self::recv) as a stream. It ends at the end, or after a fatal error.
    ///
    /// Cancelling a `next`, or dropping the stream, loses no message.
    pub fn stream(
        &mut self,
    ) -> impl Stream<Item = Result<Received<M::Received>>> + Send + Unpin + use<'_, M> {
        Box::pin(stream::unfold(Some(self), |consumer| async move {
            let consumer = consumer?;
            let item = consumer.recv().await.transpose()?;
            let goes_on = !item.as_ref().is_err_and(Error::is_fatal);
            Some((item, goes_on.then_some(consumer)))
        }))
    }

    /// Who this consumer was in its group when it last delivered messages, for
    /// [`Transaction::send_offsets`](crate::Transaction::send_offsets). Needs
    /// [`commit_manually`](crate::ConsumerBuilder::commit_manually).
    ///
    /// Take it after the first messages of a transaction. If their partitions move meanwhile, the
    /// group then refuses the offsets.
    pub fn membership(&self) -> Result<Membership> {
        self.membership.clone().ok_or_else(|| {
            Error::invalid("there is no membership to commit with").with_remedy(
                "build the consumer with a group and commit_manually, and receive a message first",
            )
        })
    }

    /// The next message, if it is decoded already and no error comes before it.
    #[inline]
    fn take_decoded(&mut self) -> Option<Received> {
        if self.decoder.should_yield() {
            return None;
        }
        if let Some(lookahead) = &mut self.decoder.lookahead {
            lookahead.decode_now(1);
        }
        let received = match self.decoder.take_unlocked() {
            Some(received) => received,
            None => self.take_under_lock()?,
        };
        if let Some(lookahead) = &mut self.decoder.lookahead {
            lookahead.on_delivered(1);
        }
        Some(received)
    }

    #[inline]
    fn take_under_lock(&mut self) -> Option<Received> {
        let now_millis = self.decoder.now_millis();
        let Decoder { shared, lookahead, unlocked, .. } = &mut self.decoder;
        *unlocked = None;
        shared.with(|state| {
            state.set_now(now_millis);
            if lookahead.as_ref().is_some_and(|lookahead| !lookahead.has_next_of(state)) {
                return None;
            }
            *unlocked = state.start_step_counter(&shared.steps);
            let received = match unlocked {
                Some(unlocked) => {
                    let (message, token) = unlocked.take(&shared.steps)?;
                    Received::with_token(shared, message, token)
                }
                None => Received::new(shared, state.take_decoded(1)?),
            };
            note_membership(&mut self.membership, state);
            Some(received)
        })
    }

    async fn next(&mut self, limit: usize) -> Result<Option<DeliveredRange>> {
        let membership = &mut self.membership;
        self.decoder.next(None, limit, |state, limit| next_step(state, limit, membership)).await
    }
}

#[inline]
fn next_step(state: &mut State, limit: usize, membership: &mut Option<Membership>) -> NextStep {
    let step = state.next_step(limit, true);
    if matches!(step, NextStep::Deliver(_)) {
        note_membership(membership, state);
    }
    step
}

/// Only manual commits need the membership.
#[inline]
fn note_membership(noted: &mut Option<Membership>, state: &State) {
    if !state.needs_acks() {
        *noted = state.membership();
    }
}

impl<G, M> fmt::Debug for Consumer<G, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("group", &self.decoder.shared.settings.group).finish_non_exhaustive()
    }
}
