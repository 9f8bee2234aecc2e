//! The blocking share consumer and its builder.

use std::convert::identity;
use std::time::Duration;

use super::wait::{wait, wait_timeout};
use crate::codec::Decode;
use crate::stats::ShareConsumerStats;
use crate::{
    Acknowledgement, Decoded, Error, MaybeDecoded, Message, MessageType, Properties, Result, ShareBatch,
    ShareControl, ShareMessage, Topic,
};

/// The blocking form of [`crate::ShareConsumer`].
///
/// End with [`close`](Self::close). A consumer that is dropped does the same in the background, but only for as
/// long as the process lives.
#[derive(Debug)]
pub struct ShareConsumer<M = Message>(crate::ShareConsumer<M>);

impl<M: MessageType> ShareConsumer<M> {
    /// See [`crate::ShareConsumer::recv`].
    pub fn recv(&mut self) -> Result<ShareMessage<M::Received>> {
        wait(self.0.recv())
    }

    /// Like [`recv`](Self::recv), but gives `None` once `timeout` has passed.
    #[doc(alias = "poll")]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<ShareMessage<M::Received>>> {
        wait_timeout(timeout, self.0.recv())
    }

    /// [`recv`](Self::recv) as an iterator. It ends after a fatal error.
    #[doc(alias = "stream")]
    pub fn iter(&mut self) -> impl Iterator<Item = Result<ShareMessage<M::Received>>> + Send + use<'_, M> {
        let mut has_failed = false;
        std::iter::from_fn(move || {
            let item = (!has_failed).then(|| self.recv())?;
            has_failed = item.as_ref().is_err_and(Error::is_fatal);
            Some(item)
        })
    }

    /// See [`crate::ShareConsumer::take_last_deliveries`].
    pub fn take_last_deliveries(&mut self) -> Result<Vec<ShareMessage>> {
        wait(self.0.take_last_deliveries())
    }

    /// See [`crate::ShareConsumer::close`].
    pub fn close(self) -> Result<()> {
        wait(self.0.close())
    }

    methods! { ShareConsumer, wait:
        fn commit() -> Result<()>;
    }
    methods! { ShareConsumer, identity:
        fn control() -> ShareControl;
        fn stats() -> ShareConsumerStats;
    }
}

impl ShareConsumer {
    /// See [`crate::ShareConsumer::recv_batch`].
    pub fn recv_batch(&mut self, max_messages: usize) -> Result<ShareBatch> {
        wait(self.0.recv_batch(max_messages))
    }

    /// Like [`recv_batch`](Self::recv_batch), but gives `None` once `timeout` has passed without a message.
    pub fn recv_batch_timeout(
        &mut self,
        max_messages: usize,
        timeout: Duration,
    ) -> Result<Option<ShareBatch>> {
        wait_timeout(timeout, self.0.recv_batch(max_messages))
    }
}

type Messages<K, V> = Vec<ShareMessage<MaybeDecoded<K, V>>>;

impl<K: Send + 'static, V: Send + 'static> ShareConsumer<Decoded<K, V>> {
    /// See [`crate::ShareConsumer::recv_batch`].
    pub fn recv_batch(&mut self, max_messages: usize) -> Result<Messages<K, V>> {
        wait(self.0.recv_batch(max_messages))
    }

    /// Like [`recv_batch`](Self::recv_batch), but gives `None` once `timeout` has passed without a message.
    pub fn recv_batch_timeout(
        &mut self,
        max_messages: usize,
        timeout: Duration,
    ) -> Result<Option<Messages<K, V>>> {
        wait_timeout(timeout, self.0.recv_batch(max_messages))
    }
}

impl Acknowledgement {
    /// Blocks until the broker has stored it, as awaiting it does. It needs the `blocking` feature.
    pub fn wait(self) -> Result<()> {
        wait(self)
    }
}

/// The blocking form of [`crate::ShareConsumerBuilder`].
#[derive(Clone, Debug)]
#[must_use = "call build to start the share consumer"]
pub struct ShareConsumerBuilder<M = Message>(pub(super) crate::ShareConsumerBuilder<M>);

impl ShareConsumerBuilder {
    /// See [`crate::ShareConsumerBuilder::topic`].
    pub fn topic<K: Decode + Clone, V: Decode + Clone>(
        self,
        topic: &Topic<K, V>,
    ) -> ShareConsumerBuilder<Decoded<K::Output, V::Output>> {
        ShareConsumerBuilder(self.0.topic(topic))
    }
}

impl<M: MessageType> ShareConsumerBuilder<M> {
    /// Starts the share consumer, as awaiting the async builder does.
    pub fn build(self) -> Result<ShareConsumer<M>> {
        wait(self.0).map(ShareConsumer)
    }

    /// See [`crate::ShareConsumerBuilder::build_lazy`].
    pub fn build_lazy(self) -> Result<ShareConsumer<M>> {
        wait(async { self.0.build_lazy() }).map(ShareConsumer)
    }

    setters! { ShareConsumerBuilder:
        fn properties(properties: &Properties);
        fn subscribe(topics: impl IntoIterator<Item = impl AsRef<str>>);
        fn allow_missing_topics(allow: bool);
        fn max_acquired(records: usize);
        fn buffer_bytes(bytes: usize);
        fn fetch_min_bytes(bytes: usize);
        fn fetch_max_wait(time: Duration);
        fn fetch_max_bytes(bytes: usize);
        fn rack(rack: impl Into<String>);
        fn close_timeout(timeout: Duration);
        fn max_poll_interval(interval: Duration);
        fn heartbeat_thread(has_thread: bool);
    }
}
