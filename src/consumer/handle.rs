//! The consumer as its user sees it.

use std::fmt;

use futures_core::Stream;
use futures_util::stream;
use tokio::time::{Instant, timeout_at};

use super::reader::Decoder;
use super::state::{DeliveredRange, NextStep, State};
use super::task::CloseGuard;
use super::{Batch, Control, Guarantee, Received};
use crate::setting::check_range;
use crate::stats::ConsumerStats;
use crate::{Error, ErrorKind, Membership, Result};

/// One call decodes no more than this, however many messages were asked for.
const MAX_BATCH_BYTES: usize = 4 << 20;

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
pub struct Consumer<G = Guarantee> {
    decoder: Decoder,
    pub(super) close_guard: CloseGuard,
    pub(super) guarantee: G,
    /// Under manual commits, who we were when messages were last delivered.
    membership: Option<Membership>,
}

impl<G> Consumer<G> {
    pub(super) fn new(close_guard: CloseGuard, guarantee: G) -> Self {
        Self {
            decoder: Decoder::new(close_guard.control.shared.clone()),
            close_guard,
            guarantee,
            membership: None,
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
    /// commits, and leaves the group.
    ///
    /// Fails with [`ErrorKind::Unacked`] if a message was not done by then; all before it is still
    /// committed. If this is cancelled, closing goes on in the background.
    pub async fn close(self) -> Result<()> {
        self.close_guard.close().await
    }
}

impl Consumer {
    /// The next message. It waits for ever if there is none, unless
    /// [`until_end`](crate::ConsumerBuilder::until_end) was set: then `None` is the end.
    ///
    /// After an error that is not [fatal](Error::is_fatal), the consumer can go on. Cancelling
    /// this loses no message.
    #[doc(alias = "poll")]
    pub async fn recv(&mut self) -> Result<Option<Received>> {
        if let Some(received) = self.take_decoded() {
            return Ok(Some(received));
        }
        Ok(self.next(1).await?.map(|delivered| Received::new(&self.decoder.shared, delivered)))
    }

    /// Like [`recv`](Self::recv), but with as many as have been fetched, up to `max_messages`. This is the
    /// cheapest way to read.
    ///
    /// Cancelling this loses no message.
    pub async fn recv_batch(&mut self, max_messages: usize) -> Result<Option<Batch>> {
        check_range("max_messages", max_messages, 1..=usize::MAX)?;
        let Some(first) = self.next(max_messages).await? else { return Ok(None) };
        let mut batch = Batch::new(&self.decoder.shared);
        batch.push(first);
        let mut decoded_bytes = 0;
        while batch.len() < max_messages && decoded_bytes < MAX_BATCH_BYTES {
            match self.decoder.shared.with(|state| state.next_step(max_messages - batch.len(), false)) {
                NextStep::Deliver(delivered) => batch.push(delivered),
                NextStep::Decode(job) => decoded_bytes += self.decoder.decode(&job),
                _ => break,
            }
        }
        Ok(Some(batch))
    }

    /// [`recv`](Self::recv) as a stream. It ends at the end, or after a fatal error.
    ///
    /// Cancelling a `next`, or dropping the stream, loses no message.
    pub fn stream(&mut self) -> impl Stream<Item = Result<Received>> + Send + Unpin + use<'_> {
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
            Error::invalid(
                "there is no membership to commit with; build the consumer with a group and commit_manually, and \
                 receive a message first",
            )
        })
    }

    /// The next message, if it is decoded already and no error comes before it.
    #[inline]
    fn take_decoded(&mut self) -> Option<Received> {
        if self.decoder.should_yield() {
            return None;
        }
        let shared = &self.decoder.shared;
        shared.with(|state| {
            let delivered = state.take_decoded(1)?;
            note_membership(&mut self.membership, state);
            Some(Received::new(shared, delivered))
        })
    }

    async fn next(&mut self, limit: usize) -> Result<Option<DeliveredRange>> {
        let mut ack_deadline = None;
        loop {
            self.decoder.yield_if_due().await;
            let step = self.decoder.shared.with(|state| {
                let step = state.next_step(limit, true);
                if matches!(step, NextStep::Deliver(_)) {
                    note_membership(&mut self.membership, state);
                }
                step
            });
            match step {
                NextStep::Deliver(delivered) => return Ok(Some(delivered)),
                NextStep::Decode(job) => {
                    self.decoder.decode(&job);
                }
                NextStep::Fail(error) => return Err(error),
                NextStep::End => return Ok(None),
                NextStep::Wait => {
                    ack_deadline = None;
                    Box::pin(self.decoder.shared.wait_in_recv()).await;
                }
                NextStep::WaitForAck => {
                    let deadline = *ack_deadline
                        .get_or_insert_with(|| Instant::now() + self.decoder.shared.settings.ack_timeout());
                    let wait = async {
                        timeout_at(deadline, self.decoder.shared.wait_in_recv())
                            .await
                            .map_err(|_| self.at_loss_limit())
                    };
                    Box::pin(self.decoder.shared.cluster.runtime.lend_to(wait)).await?;
                }
            }
        }
    }

    fn at_loss_limit(&self) -> Error {
        let settings = &self.decoder.shared.settings;
        let text = format!(
            "{} message(s), all that max_loss allows, have been held for {:?}; ack or drop messages before \
             asking for more, or raise max_loss",
            self.decoder.shared.commit_mode.max_loss().unwrap_or_default(),
            settings.ack_timeout()
        );
        Error::new(ErrorKind::Unacked, text)
    }
}

/// Only manual commits need the membership.
#[inline]
fn note_membership(noted: &mut Option<Membership>, state: &State) {
    if !state.needs_acks() {
        *noted = state.membership();
    }
}

impl<G> fmt::Debug for Consumer<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("group", &self.decoder.shared.settings.group).finish_non_exhaustive()
    }
}
