//! When a group's committed offsets expire (KIP-211, KIP-496).
//!
//! No timer runs for this. Each request for a group first removes what has expired, so no client can
//! tell the difference, and a test can skip weeks at no cost.

use std::time::Duration;

use tokio::time::Instant;

use super::Group;
use crate::TopicPartition;
use crate::wire::messages::OffsetCommitPartition;

pub(crate) struct Commit {
    pub(crate) offset: OffsetCommitPartition,
    pub(crate) time: Instant,
}

impl Group {
    /// Removes the expired offsets. A group without members is deleted with its last offset.
    pub(crate) fn expire_offsets(&mut self, now: Instant, retention: Duration) {
        let is_old = |time: Instant| now.duration_since(time) >= retention;
        let empty_since = self.classic_group().and_then(|group| group.empty_since());
        let is_expired = |commit: &Commit| is_old(empty_since.unwrap_or(commit.time));
        let mut commits = self.offsets.values().flat_map(|commits| commits.values());
        if !empty_since.is_some_and(is_old) && !commits.any(is_expired) {
            return;
        }
        let mut offsets = std::mem::take(&mut self.offsets);
        offsets.retain(|topic, commits| {
            let is_pending = |index| {
                let partition = TopicPartition::new(topic, index);
                self.pending_offsets.values().any(|offsets| offsets.contains_key(&partition))
            };
            if !self.keeps_offsets_of(topic) {
                commits.retain(|index, commit| !is_expired(commit) || is_pending(*index));
            }
            !commits.is_empty()
        });
        self.offsets = offsets;
        if self.offsets.is_empty() && self.pending_offsets.is_empty() && self.is_empty() {
            *self = Self::new(self.coordinator());
        }
    }

    fn keeps_offsets_of(&self, topic: &str) -> bool {
        self.consumer_group().is_some_and(|group| group.subscribes_to(topic))
            || self.classic_group().is_some_and(|group| group.keeps_offsets_of(topic))
    }
}
