//! The share consumer as its user sees it.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_core::Stream;
use futures_util::stream;
use tokio::sync::oneshot;

use super::acknowledgement::{Acknowledgement, Held};
use super::shared::Shared;
use super::state::Taken;
use super::undecoded::Undecoded;
use super::{LastDeliveries, ShareAck, ShareBatch, ShareControl, ShareMessage, ShareReader};
use crate::setting::check_range;
use crate::stats::ShareConsumerStats;
use crate::{Decoded, Error, MaybeDecoded, Message, MessageType, Result};

/// One call decodes no more often than this, which is about 4 MiB, however many messages were asked for.
const MAX_DECODES_PER_BATCH: usize = 32;

/// A member of a share group (KIP-932), which uses topics as a queue. It needs Kafka 4.2 or later.
///
/// Any number of members can read one partition. Each message is locked for one of them, until that member
/// acknowledges it or the lock expires. Messages have no order, and are delivered at least once.
///
/// ```
/// async fn work(client: &ottla::Client) -> ottla::Result<()> {
///     let mut consumer = client.share_consumer("resizers").subscribe(["images"]).await?;
///     for _ in 0..100 {
///         let job = consumer.recv().await?;
///         println!("{:?}, delivery {:?}", job.value(), job.delivery_count());
///         job.accept();
///     }
///     consumer.close().await
/// }
/// ```
///
/// A new group starts at the end of each partition, unless its group config `share.auto.offset.reset` says
/// otherwise.
///
/// End with [`close`](Self::close). A consumer that is dropped does the same in the background, but only for as
/// long as the process lives.
pub struct ShareConsumer<M = Message> {
    pub(super) reader: ShareReader,
    outcome: oneshot::Receiver<Result<()>>,
    /// Set if the consumer is typed.
    undecoded: Option<Box<Undecoded>>,
    close_on_drop: CloseOnDrop,
    message_type: PhantomData<fn() -> M>,
}

struct CloseOnDrop(Arc<Shared>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.stop(true);
    }
}

impl ShareConsumer {
    pub(super) fn new(reader: ShareReader, outcome: oneshot::Receiver<Result<()>>) -> Self {
        let close_on_drop = CloseOnDrop(reader.shared.clone());
        Self { reader, outcome, undecoded: None, close_on_drop, message_type: PhantomData }
    }

    /// `M` must be what the decoder in its settings decodes to, or `Message` if there is none.
    pub(super) fn with_type<M>(self) -> ShareConsumer<M> {
        let Self { reader, outcome, close_on_drop, .. } = self;
        let undecoded = Undecoded::new(&reader.shared);
        ShareConsumer { reader, outcome, undecoded, close_on_drop, message_type: PhantomData }
    }
}

impl<M: MessageType> ShareConsumer<M> {
    /// A run takes and decodes the messages by itself. Those that `recv` has not delivered are released.
    pub(crate) fn into_untyped(self) -> ShareConsumer {
        let Self { reader, outcome, close_on_drop, .. } = self;
        ShareConsumer { reader, outcome, undecoded: None, close_on_drop, message_type: PhantomData }
    }

    /// The next message. It waits for ever if there is none.
    ///
    /// After an error that is not [fatal](Error::is_fatal), the consumer can go on. Cancelling this loses no
    /// message.
    #[doc(alias = "poll")]
    pub async fn recv(&mut self) -> Result<ShareMessage<M::Received>> {
        let Some(undecoded) = &mut self.undecoded else {
            let ShareMessage { message, ack } = take_one(&mut self.reader).await?;
            return Ok(ShareMessage { message: M::for_recv(message, None).0, ack });
        };
        loop {
            if undecoded.messages.is_empty() {
                undecoded.messages.push_back(take_one(&mut self.reader).await?);
            }
            undecoded.decode(&self.reader.shared, 1).await?;
            if let Some(message) = undecoded.pop::<M>() {
                return Ok(message);
            }
        }
    }

    /// [`recv`](Self::recv) as a stream. It ends after a fatal error.
    ///
    /// Cancelling a `next`, or dropping the stream, loses no message.
    pub fn stream(
        &mut self,
    ) -> impl Stream<Item = Result<ShareMessage<M::Received>>> + Send + Unpin + use<'_, M> {
        Box::pin(stream::unfold(Some(self), |consumer| async move {
            let consumer = consumer?;
            let item = consumer.recv().await;
            let goes_on = !item.as_ref().is_err_and(Error::is_fatal);
            Some((item, goes_on.then_some(consumer)))
        }))
    }

    /// Sends the acknowledgements made so far, and waits until the brokers have stored them. Without this call
    /// they are sent within about 20 ms.
    ///
    /// It fails if an accept, a reject or a renewal has failed since the last call. Await an
    /// [`Acknowledgement`] to learn about one message. If this is cancelled, they are still sent.
    #[doc(alias("commit_sync", "flush"))]
    pub async fn commit(&self) -> Result<()> {
        let shared = &self.reader.shared;
        let mut unconfirmed = Vec::new();
        for acquisition in &shared.state.lock().acquisitions {
            let held = |offsets| Held { acquisition: acquisition.clone(), offsets };
            unconfirmed.extend(acquisition.unconfirmed().into_iter().map(held));
        }
        let _ = Acknowledgement::of_many(unconfirmed, false).await;
        shared.signals.take_unreported()
    }

    /// The same as [`ShareControl::stats`].
    pub fn stats(&self) -> ShareConsumerStats {
        self.reader.shared.stats()
    }

    /// A handle that gives the consumer's health, statistics and assignment, from any task.
    pub fn control(&self) -> ShareControl {
        ShareControl(self.reader.shared.clone())
    }

    /// Stops the consumer, and returns the records in their [last delivery](Message::is_last_delivery) that it has
    /// acquired and not yet delivered. Call it before [`close`](Self::close), which would release them, so that the
    /// broker would drop them. Finish each, or keep it elsewhere and reject it.
    ///
    /// It waits up to a second for a fetch that is in flight, and starts the close timeout. A typed consumer does
    /// not decode these messages. If this is cancelled, the next call returns them.
    pub async fn take_last_deliveries(&mut self) -> Result<Vec<ShareMessage>> {
        let shared = &self.reader.shared;
        let stop = async { Ok(LastDeliveries::at_stop(shared).await) };
        let (mut last, mut batch) = (shared.cluster.runtime.run_in_context(stop).await?, ShareBatch::new());
        while let Some(taken) = last.take_queued(usize::MAX) {
            batch.push(taken);
        }
        shared.state.lock().delivered += batch.len() as u64;
        if let Some(hooks) = shared.cluster.hooks.as_ref().filter(|_| !batch.is_empty()) {
            hooks.on_receive(&batch);
        }
        let undecoded = self.undecoded.iter_mut().flat_map(|undecoded| undecoded.take_all());
        Ok(undecoded.filter(|message| message.is_last_delivery()).chain(batch).collect())
    }

    /// Releases the records that have not been delivered, and leaves the group within a second. It also waits for
    /// the messages that you hold, and stores their acknowledgements. All of it takes
    /// [`close_timeout`](crate::ShareConsumerBuilder::close_timeout) at most. To lose no record at the delivery
    /// limit, call [`take_last_deliveries`](Self::take_last_deliveries) first.
    ///
    /// Fails with [`ErrorKind::Unacked`](crate::ErrorKind::Unacked) if it had to release a message that you held,
    /// or as [`commit`](Self::commit) does if one of these last acknowledgements fails. If this is cancelled,
    /// closing goes on in the background.
    pub async fn close(mut self) -> Result<()> {
        self.undecoded = None;
        self.reader.shared.stop(true);
        (&mut self.outcome).await.unwrap_or_else(|_| Err(Error::closed("share consumer")))
    }
}

impl ShareConsumer {
    /// Like [`recv`](Self::recv), but with as many as have been acquired, up to `max_messages`. This is the
    /// cheapest way to read. Ask for no more than you can handle before their locks expire.
    ///
    /// Cancelling this loses no message.
    pub async fn recv_batch(&mut self, max_messages: usize) -> Result<ShareBatch> {
        check_range("max_messages", max_messages, 1..=usize::MAX)?;
        take_batch(&mut self.reader, max_messages).await
    }
}

impl<K: Send + 'static, V: Send + 'static> ShareConsumer<Decoded<K, V>> {
    /// Like [`recv`](Self::recv), but with as many as have been acquired and decode without waiting, up to
    /// `max_messages`. Acknowledge each by itself, since any may be a poison message.
    ///
    /// Cancelling this loses no message.
    pub async fn recv_batch(&mut self, max_messages: usize) -> Result<Vec<ShareMessage<MaybeDecoded<K, V>>>> {
        check_range("max_messages", max_messages, 1..=usize::MAX)?;
        let undecoded = self.undecoded.as_mut().expect("a typed consumer has a decoder");
        let mut batch = Vec::new();
        while batch.is_empty() {
            if undecoded.messages.is_empty() {
                undecoded.messages.extend(take_batch(&mut self.reader, max_messages).await?);
            }
            undecoded.decode(&self.reader.shared, max_messages).await?;
            batch.extend(std::iter::from_fn(|| undecoded.pop::<Decoded<K, V>>()).take(max_messages));
        }
        Ok(batch)
    }
}

#[inline]
async fn take_one(reader: &mut ShareReader) -> Result<ShareMessage> {
    let Taken { acquisition, records, range, .. } = reader.take(1, 1).await?;
    let message = Message::at(records, range.start);
    let ack = ShareAck::new(acquisition, message.offset());
    if let Some(hooks) = &reader.shared.cluster.hooks {
        hooks.on_receive([message.view()]);
    }
    Ok(ShareMessage { message, ack })
}

async fn take_batch(reader: &mut ShareReader, max_messages: usize) -> Result<ShareBatch> {
    let mut batch = ShareBatch::new();
    batch.push(reader.take(max_messages, max_messages).await?);
    let mut decodes = 0;
    while batch.len() < max_messages {
        match reader.try_take(max_messages - batch.len()) {
            Some(taken) => batch.push(taken),
            None if decodes < MAX_DECODES_PER_BATCH && reader.decode_next() => decodes += 1,
            None => break,
        }
    }
    if let Some(hooks) = &reader.shared.cluster.hooks {
        hooks.on_receive(&batch);
    }
    Ok(batch)
}

impl<M> fmt::Debug for ShareConsumer<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShareConsumer")
            .field("group", &self.reader.shared.settings.group)
            .finish_non_exhaustive()
    }
}
