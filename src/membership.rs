//! A group's protocol, and a consumer's place in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::topic::TopicId;

/// How the members of a group agree on who reads what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// One member runs an [`Assignor`](crate::assignor::Assignor) for all. Every broker has it.
    Classic,
    /// KIP-848: the broker assigns, and no member waits for the rest. Needs Kafka 4.0.
    Consumer,
}

/// Who a consumer is in its group at one moment.
///
/// [`Transaction::send_offsets`](crate::Transaction::send_offsets) shows it to the group, which
/// refuses the offsets if it has moved on without that member.
#[derive(Clone, Debug)]
pub struct Membership {
    pub(crate) group: String,
    pub(crate) member_id: String,
    /// Under KIP-848, the member's epoch.
    pub(crate) generation: i32,
    pub(crate) instance_id: Option<String>,
    pub(crate) partitions_lost: PartitionsLostFlag,
    /// The topics that the member's offsets belong to.
    pub(crate) topic_ids: Arc<BTreeMap<Arc<str>, TopicId>>,
    pub(crate) refresh_guard: Arc<RefreshGuard>,
}

/// Keeps the commits that renew a member's unchanged offsets from undoing those of the user's transactions.
#[derive(Debug, Default)]
pub(crate) struct RefreshGuard {
    /// Held while offsets are renewed, and while a transaction sends its own.
    pub(crate) lock: tokio::sync::Mutex<()>,
    is_in_doubt: AtomicBool,
    needs_rejoin: AtomicBool,
}

// The lock guards no data, so a panic cannot leave any in a bad state. `Membership` must stay unwind safe.
impl std::panic::RefUnwindSafe for RefreshGuard {}

impl RefreshGuard {
    /// A renewal went unanswered, and may yet reach the coordinator.
    pub(crate) fn note_doubt(&self) {
        self.is_in_doubt.store(true, Ordering::SeqCst);
    }

    /// If not, the member joins again under a new id, so that the coordinator refuses the late renewal.
    pub(crate) fn admits_transaction(&self) -> bool {
        let is_in_doubt = self.is_in_doubt.load(Ordering::SeqCst);
        self.needs_rejoin.fetch_or(is_in_doubt, Ordering::SeqCst);
        !is_in_doubt
    }

    pub(crate) fn needs_rejoin(&self) -> bool {
        self.needs_rejoin.load(Ordering::SeqCst)
    }
}

/// Whether a member has since lost partitions, or let go of some without a last commit. The group may
/// not know: a member that joins again can get its old id and generation back.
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
