//! A group's protocol, and a consumer's place in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
    pub(crate) loss: Loss,
}

/// Whether a member has since lost partitions, or let go of some without a last commit. The group may
/// not know: a member that joins again can get its old id and generation back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loss(Arc<AtomicBool>);

impl Loss {
    pub(crate) fn note(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub(crate) fn has_happened(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}
