//! The only interface through which `run` uses a share consumer.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use super::acquisition::AckType;
use super::shared::Shared;
use super::state::{Leases, Taken};
use super::undecoded::KeepLocks;
use super::{ShareAck, ShareConsumer, ShareReader};
use crate::client::Cluster;
use crate::collections::SortedMap;
use crate::monitoring::HandlerMeters;
use crate::typed::DecodeQueue;
use crate::{Client, Error, Message, Result, TopicPartition};

/// Its methods are those of [`ConsumerView`](crate::consumer::dispatch::ConsumerView), where the names agree.
#[derive(Clone)]
pub(crate) struct ShareView(pub(super) Arc<Shared>);

impl ShareConsumer {
    pub(crate) fn view(&self) -> ShareView {
        ShareView(self.reader.shared.clone())
    }
}

impl ShareView {
    pub(crate) fn client(&self) -> Client {
        Client { cluster: self.0.cluster.clone() }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    pub(crate) fn group(&self) -> Option<&str> {
        Some(&self.0.settings.group)
    }

    pub(crate) fn is_at_most_once(&self) -> bool {
        false
    }

    pub(crate) fn is_subscribed(&self, topic: &str) -> bool {
        self.0.settings.topics.contains(topic)
    }

    pub(crate) fn max_poll_interval(&self) -> Duration {
        self.0.settings.max_poll_interval
    }

    pub(crate) fn decode_queue(&self, pauses: RangeInclusive<Duration>) -> Option<DecodeQueue> {
        self.0.decode_queue(pauses)
    }

    /// Hold it while a decoder waits.
    pub(crate) fn keep_locks(&self) -> KeepLocks {
        KeepLocks::new(&self.0)
    }

    pub(crate) fn handler_meters(&self) -> Arc<HandlerMeters> {
        self.0.signals.meters.consumer.handler()
    }

    pub(crate) fn record_progress(&self) {
        self.0.state.lock().activity += 1;
    }

    pub(crate) fn oldest_unfinished(&self) -> SortedMap<TopicPartition, i64> {
        self.0.state.lock().oldest_unfinished()
    }

    /// From now on the locks of delivered messages are renewed, and their memory counts. `grace` is the longest
    /// time that a healthy handler can go without progress.
    pub(crate) fn start_run(&self, grace: Duration) {
        self.0.change(|state| state.run_grace = Some(grace));
    }

    pub(crate) fn reader(&self) -> ShareReader {
        ShareReader::new(self.0.clone())
    }

    /// It also stops delivery, and releases what has not been delivered.
    pub(crate) fn start_close_timeout(&self) -> Duration {
        self.0.stop(false);
        self.0.settings.close_ack_timeout()
    }

    pub(crate) async fn stopping(&self) {
        self.0.stopping().await;
    }

    pub(crate) fn fail(&self, error: Error) {
        self.0.report(error.fatal());
    }

    /// Ends with the consumer's first error.
    pub(crate) async fn failed(&self) -> Error {
        self.0.wait_for(|state| state.error.clone()).await
    }

    /// An error that names the first message that is not acknowledged, if there is one.
    pub(crate) fn unacknowledged_error(&self) -> Option<Error> {
        self.0.state.lock().unacknowledged_error(&self.0.settings)
    }
}

/// The messages of one call of a handler. Those that have not been acknowledged are released when it is cleared or
/// dropped.
#[derive(Default)]
pub(crate) struct HeldMessages {
    messages: Vec<Message>,
    leases: Vec<Leases>,
    acks: Vec<ShareAck>,
}

impl HeldMessages {
    pub(super) fn push(&mut self, Taken { acquisition, records, range, leases }: Taken) {
        self.leases.extend(leases);
        for index in range {
            self.acks.push(ShareAck::new(acquisition.clone(), records.entries[index].offset));
            self.messages.push(Message::at(records.clone(), index));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.messages.len()
    }

    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn accept(&mut self, range: Range<usize>) {
        self.acks[range].iter_mut().for_each(|ack| drop(ack.acknowledge(AckType::Accept)));
    }

    pub(crate) fn reject(&mut self, range: Range<usize>) {
        self.acks[range].iter_mut().for_each(|ack| drop(ack.acknowledge(AckType::Reject)));
    }

    /// Whether any of them still has its lock.
    pub(crate) fn has_lock(&self, range: Range<usize>) -> bool {
        self.acks[range].iter().any(ShareAck::has_lock)
    }

    pub(crate) fn has_last_delivery(&self, range: Range<usize>) -> bool {
        self.messages[range].iter().any(Message::is_last_delivery)
    }

    /// Releases the messages that have deliveries left.
    pub(crate) fn retain_last_deliveries(&mut self) {
        let all = self.messages.drain(..).zip(self.acks.drain(..));
        (self.messages, self.acks) = all.filter(|(message, _)| message.is_last_delivery()).unzip();
    }

    pub(crate) fn clear(&mut self) {
        self.messages.clear();
        self.leases.clear();
        self.acks.clear();
    }
}

impl ShareReader {
    /// Waits for up to `limit` messages. If there are none, it asks the fetcher for `requested`.
    pub(crate) async fn take_into(
        &mut self,
        held: &mut HeldMessages,
        limit: usize,
        requested: usize,
    ) -> Result<()> {
        self.take(limit, requested).await.map(|taken| held.push(taken))
    }

    /// Takes one message, if it is decoded already.
    pub(crate) fn try_take_into(&self, held: &mut HeldMessages) -> bool {
        self.try_take(1).map(|taken| held.push(taken)).is_some()
    }
}
