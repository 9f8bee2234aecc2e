//! How the leader of a classic group shares partitions among its members.
//!
//! The built-in assignors have the names that other clients use, so members of any kind can share
//! a group. An assignor is plain code, so a unit test needs no cluster:
//!
//! ```
//! use ottla::assignor::{Assignment, Assignor, Group, Member};
//!
//! /// One member reads everything, and the others stand by.
//! struct Failover;
//!
//! impl Assignor for Failover {
//!     fn name(&self) -> &str {
//!         "failover"
//!     }
//!
//!     fn assign(&self, group: &Group) -> Assignment {
//!         let mut assignment = Assignment::new();
//!         for partition in group.partitions() {
//!             if let Some(first) = group.subscribers(partition.topic()).next() {
//!                 assignment.give(partition, first);
//!             }
//!         }
//!         assignment
//!     }
//! }
//!
//! let group = Group::new([("orders", 3)], [Member::new("a", ["orders"]), Member::new("b", ["orders"])]);
//! assert_eq!(Failover.assign(&group).partitions_of("a").count(), 3);
//! ```

mod eager;
mod group;
mod sticky;

use std::sync::Arc;

pub use eager::{Range, RoundRobin};
pub use group::{Assignment, Group, Member};
pub use sticky::CooperativeSticky;

/// A strategy for sharing partitions. Only the group's leader runs it.
pub trait Assignor: Send + Sync + 'static {
    /// The name by which members agree on a strategy.
    fn name(&self) -> &str;

    /// Gives each partition to one member that subscribes to its topic. Anything else stops the consumer.
    fn assign(&self, group: &Group) -> Assignment;

    /// Whether members keep reading their partitions during a rebalance. The consumer then sees to
    /// it that a partition moves only after its old owner has let go. By default all let go of everything.
    fn is_cooperative(&self) -> bool {
        false
    }
}

/// So that the strategy can be chosen at run time.
impl<A: Assignor + ?Sized> Assignor for Arc<A> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn assign(&self, group: &Group) -> Assignment {
        (**self).assign(group)
    }

    fn is_cooperative(&self) -> bool {
        (**self).is_cooperative()
    }
}
