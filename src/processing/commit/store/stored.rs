//! What a store holds for one partition, and which topic that belongs to.

use std::error::Error as _;
use std::time::Duration;

use super::strategy::call_store;
use super::{Checkpoint, NoTopicIds, OffsetStore};
use crate::{Result, TopicPartition};

#[derive(Default)]
pub(super) struct StoredOffset {
    pub(super) offset: Option<i64>,
    /// The topic id in the store.
    pub(super) topic_id: Option<String>,
    /// The id of the topic that we read. `None` if the store or the broker has no topic ids.
    pub(super) read_topic_id: Option<String>,
}

impl StoredOffset {
    /// Another member can commit between the two calls. A commit of ours is then stale, since it checks both values.
    pub(super) async fn load(
        store: &impl OffsetStore,
        partition: &TopicPartition,
        read_topic_id: Option<String>,
        limit: Duration,
    ) -> Result<Self> {
        // The id comes first, so that an offset of a deleted topic is never taken for one of the new topic.
        let (topic_id, read_topic_id) =
            match call_store("load_topic_id", limit, store.load_topic_id(partition)).await {
                Err(error) if error.source().is_some_and(|cause| cause.is::<NoTopicIds>()) => (None, None),
                topic_id => (topic_id?, read_topic_id),
            };
        Ok(Self { offset: call_store("load", limit, store.load(partition)).await?, topic_id, read_topic_id })
    }

    /// `None` if the topic ids cannot tell.
    pub(super) fn is_of_deleted_topic(&self) -> Option<bool> {
        self.offset?;
        Some(self.topic_id.as_ref()? != self.read_topic_id.as_ref()?)
    }

    /// A topic that has taken the name of a deleted one is read from its start.
    pub(super) fn offset_to_read(&self) -> Option<i64> {
        if self.is_of_deleted_topic() == Some(true) { Some(0) } else { self.offset }
    }

    pub(super) fn checkpoint(&self, partition: &TopicPartition, next: i64) -> Checkpoint {
        Checkpoint {
            expected_topic_id: self.topic_id.clone(),
            topic_id: self.read_topic_id.clone(),
            ..Checkpoint::new(partition, self.offset, next)
        }
    }

    pub(super) fn on_committed(&mut self, next: i64) {
        self.offset = Some(next);
        self.topic_id.clone_from(&self.read_topic_id);
    }
}
