//! What any task may know of the consumer.

use std::sync::Arc;
use std::time::Duration;

use crate::client::Cluster;
use crate::consumer::control::Control;
use crate::consumer::shared::Shared;
use crate::runtime::Runtime;
use crate::{Client, Error, Result, TopicPartition};

#[derive(Clone)]
pub(crate) struct ConsumerView {
    pub(super) control: Control,
}

impl ConsumerView {
    pub(super) fn new(control: Control) -> Self {
        Self { control }
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.control.shared
    }

    pub(crate) fn client(&self) -> Client {
        Client { cluster: self.shared().cluster.clone() }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.shared().cluster
    }

    /// Where heartbeats run, if not on the user's runtime.
    pub(crate) fn heartbeat_runtime(&self) -> Option<&Runtime> {
        self.shared().heartbeat_runtime.as_ref()
    }

    pub(crate) fn group(&self) -> Option<&str> {
        self.shared().settings.group.as_deref()
    }

    pub(crate) fn is_at_most_once(&self) -> bool {
        self.shared().commit_mode.is_at_most_once()
    }

    pub(crate) fn ack_timeout(&self) -> Duration {
        self.shared().settings.ack_timeout()
    }

    pub(crate) fn max_poll_interval(&self) -> Duration {
        self.shared().settings.max_poll_interval
    }

    pub(crate) fn commit_interval(&self) -> Duration {
        self.shared().settings.commit_interval()
    }

    /// How many bytes of output may wait for a transaction.
    pub(crate) fn max_waiting_output(&self) -> usize {
        self.shared().settings.memory.waiting_output()
    }

    pub(crate) fn is_subscribed(&self, topic: &str) -> bool {
        self.shared().topics.lock().is_subscribed(topic)
    }

    /// Whether we saw the partition's topic being created again, and no member has committed in the new one.
    pub(crate) async fn is_uncommitted_since_recreation(&self, partition: &TopicPartition) -> Result<bool> {
        let has_seen = self.shared().with(|state| state.has_seen_recreated(partition.topic()));
        Ok(has_seen && self.control.committed(partition).await?.is_none())
    }

    /// Commits the acked offsets to Kafka now.
    pub(crate) async fn commit(&self) -> Result<()> {
        self.control.commit().await
    }

    /// Starts `max_poll_interval` anew.
    pub(crate) fn record_progress(&self) {
        self.shared().with(|state| state.record_activity());
    }

    /// Stops delivery, and has [`Dispatcher::poll`](super::Dispatcher::poll) return this error.
    pub(crate) fn fail(&self, error: Error) {
        self.shared().with(|state| state.report(error));
    }

    /// Ends once the consumer has closed or failed.
    pub(crate) async fn stopped(&self) {
        self.shared().wait_until(|state| state.has_stopped()).await;
    }
}
