//! What any task may know of the consumer.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::BeforeCommit;
use crate::client::Cluster;
use crate::collections::SortedMap;
use crate::consumer::control::Control;
use crate::consumer::shared::Shared;
use crate::consumer::subscription;
use crate::consumer::until_end::log_ends;
use crate::monitoring::HandlerMeters;
use crate::runtime::Runtime;
use crate::typed::DecodeQueue;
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

    /// Starts the close timeout, unless it has started. Returns how much of it the readers may use.
    pub(crate) fn start_close_timeout(&self) -> Duration {
        self.shared().start_close_timeout();
        self.shared().settings.close_ack_timeout()
    }

    pub(crate) fn is_group_member(&self) -> bool {
        self.shared().commit_mode.has_group() && self.shared().topics.lock().manual_assignment.is_none()
    }

    /// `None` unless the consumer is typed. `pauses` are the first and the longest pause before a retry.
    pub(crate) fn decode_queue(&self, pauses: RangeInclusive<Duration>) -> Option<DecodeQueue> {
        self.shared().decode_queue(pauses)
    }

    pub(crate) fn handler_meters(&self) -> Arc<HandlerMeters> {
        self.shared().meters.handler()
    }

    /// Waits until a consumer from `build_lazy` has subscribed, for up to the request timeout.
    pub(crate) async fn require_started(&self) -> Result<()> {
        self.shared().require_started().await
    }

    /// Reads these topics too, from their starts.
    pub(crate) async fn add_topics(&self, names: BTreeSet<Arc<str>>) -> Result<()> {
        subscription::add_topics(self.shared(), names).await
    }

    /// Without a group there is no commit, and the hook never runs.
    pub(crate) fn set_before_commit(&self, hook: BeforeCommit) {
        if let Some(offsets) = &self.control.offsets {
            *offsets.before_commit.lock() = Some(hook);
        }
    }

    /// The offset of the oldest unfinished message of each partition that is not paused.
    pub(crate) fn oldest_unfinished(&self) -> SortedMap<TopicPartition, i64> {
        self.shared().with(|state| state.oldest_unfinished())
    }

    /// The group's committed offset in Kafka.
    pub(crate) async fn committed(&self, partition: &TopicPartition) -> Result<Option<i64>> {
        self.control.committed(partition).await
    }

    pub(crate) fn max_poll_interval(&self) -> Duration {
        self.shared().settings.max_poll_interval
    }

    /// How long a close waits for acks. A revocation waits at least as long.
    pub(crate) fn close_ack_timeout(&self) -> Duration {
        self.shared().settings.close_ack_timeout()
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

    /// The id of the partition's topic, as text. `None` if the broker has no topic ids.
    pub(crate) fn topic_id(&self, partition: &TopicPartition) -> Option<String> {
        self.shared().with(|state| state.topic_id(partition.topic()))?.uuid.to_text()
    }

    /// Whether we saw the partition's topic being created again.
    pub(crate) fn has_seen_recreated(&self, partition: &TopicPartition) -> bool {
        self.shared().with(|state| state.has_seen_recreated(partition.topic()))
    }

    /// Whether the partition has never reached `offset`, and reading would quietly go on from its end.
    pub(crate) async fn would_skip_to_end(&self, partition: &TopicPartition, offset: i64) -> Result<bool> {
        if self.shared().settings.fails_on_out_of_range {
            return Ok(false);
        }
        let ends = log_ends(self.shared(), [partition].into_iter()).await?;
        Ok(ends.get(partition).is_some_and(|end| offset > *end))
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
