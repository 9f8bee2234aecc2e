//! The group coordinator: which broker has each group, its committed offsets, and its type.
//!
//! Each type of group has a folder with its state machine: `classic`, `consumer` for KIP-848, and `share`.
//! A new type gets a folder beside them and a field in [`Group`].

pub(super) mod classic;
mod config;
pub(super) mod consumer;
mod retention;
pub(super) mod share;

use std::collections::BTreeMap;

use tokio::sync::oneshot;
use tokio::time::Instant;

use self::classic::{ClassicGroup, Reply, RequestId};
pub(super) use self::config::{GROUP_DEFAULTS, GroupConfig, group_defaults};
use self::consumer::{ConsumerGroup, FindTopic};
pub(super) use self::retention::Commit;
use self::share::ShareGroup;
use super::api_error::ApiError;
use crate::{ErrorCode, TopicPartition};

pub(crate) struct Group {
    /// The last commits, by topic and partition.
    pub(crate) offsets: BTreeMap<String, BTreeMap<u32, Commit>>,
    /// The offsets of open transactions, by producer id. An entry is `None` if a plain commit has replaced
    /// it.
    pub(crate) pending_offsets: BTreeMap<i64, BTreeMap<TopicPartition, Option<Commit>>>,
    coordinator: Option<i32>,
    classic: ClassicGroup,
    /// While this is set, the group is of the KIP-848 type and `classic` is unused.
    consumer_group: Option<ConsumerGroup>,
    /// While this is set, the group is a share group, and has neither offsets nor other members.
    pub(crate) share_group: Option<ShareGroup>,
    /// The JoinGroup and SyncGroup requests that wait for a reply from `classic`.
    waiting: BTreeMap<RequestId, oneshot::Sender<Reply>>,
    next_request_id: RequestId,
}

impl Group {
    pub(crate) fn new(coordinator: Option<i32>) -> Self {
        Self {
            offsets: BTreeMap::new(),
            pending_offsets: BTreeMap::new(),
            coordinator,
            classic: ClassicGroup::default(),
            consumer_group: None,
            share_group: None,
            waiting: BTreeMap::new(),
            next_request_id: 0,
        }
    }

    pub(crate) fn coordinator(&self) -> Option<i32> {
        self.coordinator
    }

    /// Whether Kafka would have this group. FindCoordinator alone does not create one.
    pub(crate) fn exists(&self) -> bool {
        self.share_group.is_some()
            || self.consumer_group.is_some()
            || self.classic.was_ever_joined()
            || !self.offsets.is_empty()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.classic.is_empty()
            && self.consumer_group.as_ref().is_none_or(ConsumerGroup::is_empty)
            && self.share_group.as_ref().is_none_or(ShareGroup::is_empty)
    }

    /// `None` unless the group is of the KIP-848 type.
    pub(crate) fn consumer_group(&self) -> Option<&ConsumerGroup> {
        self.consumer_group.as_ref()
    }

    /// `None` unless the group exists and is classic. A group that has only offsets counts as classic.
    pub(crate) fn classic_group(&self) -> Option<&ClassicGroup> {
        (self.exists() && self.consumer_group.is_none() && self.share_group.is_none())
            .then_some(&self.classic)
    }

    /// A group of another type never becomes a share group, even while it is empty.
    pub(crate) fn find_share_group(&mut self, may_create: bool) -> Result<&mut ShareGroup, ApiError> {
        let exists = self.exists();
        if may_create && !exists {
            return Ok(self.share_group.insert(ShareGroup::default()));
        }
        let reason = if exists { "the group is not a share group" } else { "there is no such share group" };
        self.share_group.as_mut().ok_or_else(|| ApiError::new(ErrorCode::GROUP_ID_NOT_FOUND, reason))
    }

    /// Upgrades the group to KIP-848, for the first such member that joins. Classic members stay in it.
    pub(crate) fn upgrade(&mut self, now: Instant, find_topic: FindTopic<'_>) -> Result<(), ApiError> {
        if self.consumer_group.is_none() {
            self.consumer_group = Some(if self.classic.is_empty() {
                ConsumerGroup::default()
            } else {
                self.with_classic_group(|group| ConsumerGroup::upgraded(now, group, find_topic))?
            });
            self.classic = ClassicGroup::default();
        }
        Ok(())
    }

    /// Runs `change` on a KIP-848 group, and downgrades the group if only classic members remain. Returns
    /// `None` if the group is classic.
    pub(crate) fn with_consumer_group<T>(
        &mut self,
        now: Instant,
        change: impl FnOnce(&mut ConsumerGroup) -> T,
    ) -> Option<T> {
        let group = self.consumer_group.as_mut()?;
        let count = group.member_count();
        let outcome = change(group);
        if group.has_only_classic_members() {
            self.classic = group.downgraded(now, group.member_count() < count);
            self.consumer_group = None;
        }
        Some(outcome)
    }

    pub(crate) fn move_to(&mut self, now: Instant, coordinator: Option<i32>) {
        if self.coordinator != coordinator {
            self.coordinator = coordinator;
            self.with_classic_group(|group| group.change_coordinator(now));
            if let Some(group) = &mut self.consumer_group {
                group.change_coordinator(now);
            }
            if let Some(group) = &mut self.share_group {
                group.change_coordinator(now);
            }
        }
    }

    /// Runs `change` on the classic group, and sends the replies that result to the requests that wait for
    /// them.
    pub(crate) fn with_classic_group<T>(&mut self, change: impl FnOnce(&mut ClassicGroup) -> T) -> T {
        let outcome = change(&mut self.classic);
        // A classic join converts an empty KIP-848 group.
        if self.classic.was_ever_joined() {
            self.consumer_group = None;
        }
        while let Some((request_id, reply)) = self.classic.poll_reply() {
            if let Some(request) = self.waiting.remove(&request_id) {
                // The receiver is gone if the request's broker has stopped.
                let _ = request.send(reply);
            }
        }
        outcome
    }

    /// Like [`with_classic_group`](Self::with_classic_group), for a request whose reply can come later.
    pub(crate) fn submit(
        &mut self,
        change: impl FnOnce(&mut ClassicGroup, RequestId),
    ) -> oneshot::Receiver<Reply> {
        let (sender, reply) = oneshot::channel();
        let request_id = self.next_request_id;
        self.next_request_id += 1;
        self.waiting.insert(request_id, sender);
        self.with_classic_group(|group| change(group, request_id));
        reply
    }

    /// Handles the timeouts that are due, and returns the next deadline. A group without a coordinator has
    /// none.
    pub(crate) fn tick(&mut self, now: Instant) -> Option<Instant> {
        self.coordinator?;
        if let Some(group) = &mut self.share_group {
            return group.tick(now);
        }
        self.with_consumer_group(now, |group| group.tick(now));
        if let Some(group) = &self.consumer_group {
            return group.deadline();
        }
        self.with_classic_group(|group| group.tick(now));
        self.classic.deadline()
    }
}

pub(crate) fn choose_coordinator(group: &str, running: &[i32]) -> Option<i32> {
    let index = (crc_fast::crc32_iscsi(group.as_bytes()) as usize).checked_rem(running.len())?;
    Some(running[index])
}
