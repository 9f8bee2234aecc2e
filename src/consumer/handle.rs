//! The consumer as its user sees it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_core::Stream;
use futures_util::stream;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::reader::Reader;
use super::shared::Shared;
use super::state::{Handover, State, Step};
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
    pub(super) reader: Reader,
    pub(super) lifeline: Lifeline,
    pub(super) guarantee: G,
    /// Under manual commits, who we were when messages were last handed over.
    membership: Option<Membership>,
}

/// Closes the consumer when it is dropped.
pub(super) struct Lifeline {
    pub(super) shared: Arc<Shared>,
    pub(super) outcome: oneshot::Receiver<Result<()>>,
}

impl Lifeline {
    pub(super) async fn close(mut self) -> Result<()> {
        self.begin_close();
        (&mut self.outcome).await.unwrap_or_else(|_| Err(Error::closed("consumer")))
    }

    fn begin_close(&self) {
        self.shared.with(|state| {
            state.closing = true;
            state.wake_all();
        });
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.begin_close();
    }
}

impl<G> Consumer<G> {
    pub(super) fn new(lifeline: Lifeline, guarantee: G) -> Self {
        Self { reader: Reader::new(lifeline.shared.clone()), lifeline, guarantee, membership: None }
    }

    /// The same as [`Control::stats`].
    pub fn stats(&self) -> ConsumerStats {
        self.reader.shared.stats()
    }

    /// A handle that pauses, seeks and commits, from any task.
    pub fn control(&self) -> Control {
        Control::new(self.reader.shared.clone())
    }

    /// Waits for outstanding acks, up to [`ack_timeout`](crate::ConsumerBuilder::ack_timeout). Then
    /// commits, and leaves the group.
    ///
    /// Fails with [`ErrorKind::Unacked`] if a message was not done by then; all before it is still
    /// committed. If this is cancelled, closing goes on in the background.
    pub async fn close(self) -> Result<()> {
        self.lifeline.close().await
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
        if let Some(received) = self.at_hand() {
            return Ok(Some(received));
        }
        Ok(self.next(1).await?.map(|handover| Received::new(&self.reader.shared, handover)))
    }

    /// Like [`recv`](Self::recv), but with as many as are at hand, up to `max_messages`. This is the
    /// cheapest way to read.
    ///
    /// Cancelling this loses no message.
    pub async fn recv_batch(&mut self, max_messages: usize) -> Result<Option<Batch>> {
        check_range("max_messages", max_messages, 1..=usize::MAX)?;
        let Some(first) = self.next(max_messages).await? else { return Ok(None) };
        let mut batch = Batch::new(&self.reader.shared);
        batch.push(first);
        let mut decoded_bytes = 0;
        while batch.len() < max_messages && decoded_bytes < MAX_BATCH_BYTES {
            match self.reader.shared.with(|state| state.next_step(max_messages - batch.len(), false)) {
                Step::Take(handover) => batch.push(handover),
                Step::Decode(decoding) => decoded_bytes += self.reader.decode(&decoding),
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

    /// Who this consumer was in its group when it last handed over messages, for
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

    /// The next message, if there is nothing to wait for, to decode or to tell first.
    #[inline]
    fn at_hand(&mut self) -> Option<Received> {
        if self.reader.should_yield() {
            return None;
        }
        let shared = &self.reader.shared;
        shared.with(|state| {
            let handover = state.take_at_hand(1)?;
            note_membership(&mut self.membership, state);
            Some(Received::new(shared, handover))
        })
    }

    async fn next(&mut self, limit: usize) -> Result<Option<Handover>> {
        let mut ack_deadline = None;
        loop {
            self.reader.let_others_run().await;
            let step = self.reader.shared.with(|state| {
                let step = state.next_step(limit, true);
                if matches!(step, Step::Take(_)) {
                    note_membership(&mut self.membership, state);
                }
                step
            });
            match step {
                Step::Take(handover) => return Ok(Some(handover)),
                Step::Decode(decoding) => drop(self.reader.decode(&decoding)),
                Step::Fail(error) => return Err(error),
                Step::End => return Ok(None),
                Step::Wait => {
                    ack_deadline = None;
                    Box::pin(self.wait()).await;
                }
                Step::WaitForAck => {
                    let deadline = *ack_deadline
                        .get_or_insert_with(|| Instant::now() + self.reader.shared.settings.ack_timeout());
                    let wait =
                        async { timeout_at(deadline, self.wait()).await.map_err(|_| self.at_loss_limit()) };
                    Box::pin(self.reader.shared.cluster.runtime.lend_to(wait)).await?;
                }
            }
        }
    }

    async fn wait(&self) {
        struct Waiting<'a>(&'a AtomicBool);

        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::Relaxed);
            }
        }

        self.reader.shared.reader_is_waiting.store(true, Ordering::Relaxed);
        let _waiting = Waiting(&self.reader.shared.reader_is_waiting);
        self.reader.shared.wake_reader.notified().await;
    }

    fn at_loss_limit(&self) -> Error {
        let settings = &self.reader.shared.settings;
        let text = format!(
            "{} message(s), all that max_loss allows, have been held for {:?}; ack or drop messages before \
             asking for more, or raise max_loss",
            settings.loss_limit().unwrap_or_default(),
            settings.ack_timeout()
        );
        Error::new(ErrorKind::Unacked, text)
    }
}

/// Only manual commits need it.
#[inline]
fn note_membership(noted: &mut Option<Membership>, state: &State) {
    if !state.mode.needs_acks {
        *noted = state.membership();
    }
}

impl<G> fmt::Debug for Consumer<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("group", &self.reader.shared.settings.group).finish_non_exhaustive()
    }
}
