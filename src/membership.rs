//! Group protocols, a group's committed offsets, and a consumer's identity in its group.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::collections::SortedMap;
use crate::topic::TopicId;

/// The protocol by which a group assigns partitions to its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// The group's leader runs an [`Assignor`](crate::assignor::Assignor) for all members. Every broker
    /// supports it.
    Classic,
    /// KIP-848: the broker assigns the partitions, and a rebalance does not stop the whole group. Needs Kafka
    /// 4.0.
    Consumer,
    /// KIP-932: the members of a share group read the same partitions, and acknowledge each record. The admin
    /// reports it, and a [`Consumer`](crate::Consumer) cannot use it. Needs Kafka 4.2.
    Share,
}

/// What a group stores for one partition.
#[doc(alias = "OffsetAndMetadata")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CommittedOffset {
    /// The next offset to read.
    pub offset: i64,
    /// The leader epoch of the record before that offset. With it, the next reader notices a truncated log.
    pub leader_epoch: Option<i32>,
    /// Text of the committer's choice, or empty.
    pub metadata: String,
}

impl CommittedOffset {
    /// An offset without a leader epoch or metadata.
    pub fn new(offset: i64) -> Self {
        Self { offset, leader_epoch: None, metadata: String::new() }
    }

    /// Sets the leader epoch. Take it from the [message](crate::Message::leader_epoch) before the offset.
    #[must_use]
    pub fn with_leader_epoch(self, leader_epoch: impl Into<Option<i32>>) -> Self {
        Self { leader_epoch: leader_epoch.into(), ..self }
    }

    /// Sets the metadata.
    #[must_use]
    pub fn with_metadata(self, metadata: impl Into<String>) -> Self {
        Self { metadata: metadata.into(), ..self }
    }
}

/// A consumer's group, member id and generation at one moment.
///
/// [`Transaction::send_offsets`](crate::Transaction::send_offsets) sends it with the offsets. The coordinator
/// rejects them if the group has since rebalanced without that member (KIP-447).
#[derive(Clone, Debug)]
pub struct Membership {
    pub(crate) group: String,
    pub(crate) member_id: String,
    /// Under KIP-848, the member's epoch.
    pub(crate) generation: i32,
    pub(crate) instance_id: Option<String>,
    pub(crate) partitions_lost: PartitionsLostFlag,
    /// Whether this generation of a classic group has taken partitions from the member (KIP-429). Only the
    /// members know that it still has to revoke them. The coordinator does not.
    pub(crate) is_between_rounds: bool,
    /// The topics that the member's offsets belong to.
    pub(crate) topic_ids: Arc<SortedMap<Arc<str>, TopicId>>,
    pub(crate) renewal_guard: Arc<RenewalGuard>,
}

/// A consumer commits unchanged offsets again so that they do not expire. This keeps such a renewal from
/// overwriting a newer offset that one of the user's transactions has committed.
#[derive(Debug, Default)]
pub(crate) struct RenewalGuard {
    /// Held while offsets are renewed, and while a transaction sends its own.
    pub(crate) lock: tokio::sync::Mutex<()>,
    has_unanswered_renewal: AtomicBool,
    needs_rejoin: AtomicBool,
}

// The lock guards no data, so a panic cannot leave any in a bad state. `Membership` must stay unwind safe.
impl std::panic::RefUnwindSafe for RenewalGuard {}

impl RenewalGuard {
    /// A renewal's OffsetCommit got no response, so it may still reach the coordinator.
    pub(crate) fn on_renewal_unanswered(&self) {
        self.has_unanswered_renewal.store(true, Ordering::SeqCst);
    }

    /// False after an unanswered renewal. The member then joins again under a new member id, so that the
    /// coordinator rejects the renewal if it arrives late.
    pub(crate) fn allows_transaction(&self) -> bool {
        let has_unanswered_renewal = self.has_unanswered_renewal.load(Ordering::SeqCst);
        self.needs_rejoin.fetch_or(has_unanswered_renewal, Ordering::SeqCst);
        !has_unanswered_renewal
    }

    pub(crate) fn needs_rejoin(&self) -> bool {
        self.needs_rejoin.load(Ordering::SeqCst)
    }
}

/// Set when a member loses partitions, or gives them up without a last commit. The coordinator cannot always
/// detect that, because a member that joins again can get its old member id and generation back.
#[derive(Clone, Debug, Default)]
pub(crate) struct PartitionsLostFlag(Arc<AtomicBool>);

impl PartitionsLostFlag {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}
