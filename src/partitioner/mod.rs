//! Which partition a record goes to.
//!
//! [`HashMod`] is the default. To place records your own way, implement [`Partitioner`], or pass a
//! closure to [`from_fn`]. A partitioner is plain code, so a unit test needs no cluster:
//!
//! ```
//! use ottla::Record;
//! use ottla::partitioner::{HashMod, Partitioner, Partitions, Placement};
//!
//! struct VipFirst(HashMod);
//!
//! impl Partitioner for VipFirst {
//!     fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
//!         match record.key() {
//!             Some(key) if key.starts_with(b"vip-") => Placement::Partition(0),
//!             _ => self.0.partition(record, partitions),
//!         }
//!     }
//! }
//!
//! let vip = Record::new("orders").with_key("vip-ada");
//! assert_eq!(VipFirst(HashMod::murmur2()).partition(&vip, &Partitions::new(6)), Placement::Partition(0));
//! ```

mod hash_mod;
mod hashes;
mod spread;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

pub use hash_mod::HashMod;
pub use spread::{Random, RoundRobin};

use crate::Record;

/// Places records. A producer asks once for each record that names no partition itself.
pub trait Partitioner: Send + Sync + 'static {
    /// An answer of [`Partitions::count`] or more fails this record alone.
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement;
}

/// A partitioner's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// This partition, even if it has no leader just now.
    Partition(u32),
    /// Any will do. The producer sends 16 KiB to one available partition, and then moves to the next.
    Any,
}

/// What is known of a topic's partitions.
#[derive(Clone, Copy, Debug)]
pub struct Partitions<'a> {
    count: u32,
    unavailable: &'a [u32],
}

impl<'a> Partitions<'a> {
    /// A topic with `count` partitions, all available. Every topic has one, so 0 counts as 1.
    #[inline]
    pub fn new(count: u32) -> Self {
        Self { count: count.max(1), unavailable: &[] }
    }

    /// Marks partitions as having no leader.
    #[inline]
    #[must_use]
    pub fn with_unavailable(self, unavailable: &'a [u32]) -> Self {
        Self { unavailable, ..self }
    }

    /// All partitions, with or without a leader. Hash by this, or keys move during an outage.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Whether the partition exists and has a leader.
    pub fn is_available(&self, partition: u32) -> bool {
        partition < self.count && !self.unavailable.contains(&partition)
    }

    /// The partitions that have a leader, in order.
    pub fn available(&self) -> impl Iterator<Item = u32> + use<'a> {
        let partitions = *self;
        (0..self.count).filter(move |partition| partitions.is_available(*partition))
    }

    /// The partition whose turn it is among the available ones, or among all if none is available.
    pub(crate) fn in_turn(&self, turn: u64) -> u32 {
        // A producer's list is sorted, so only a test's own costs a copy.
        let mut unavailable = Cow::Borrowed(self.unavailable);
        if !unavailable.is_sorted_by(|a, b| a < b) {
            unavailable.to_mut().sort_unstable();
            unavailable.to_mut().dedup();
        }
        let unavailable = &unavailable[..unavailable.partition_point(|partition| *partition < self.count)];
        let Some(index) = turn.checked_rem(u64::from(self.count) - unavailable.len() as u64) else {
            return (turn % u64::from(self.count)) as u32;
        };
        unavailable
            .iter()
            .fold(index as u32, |partition, skipped| partition + u32::from(*skipped <= partition))
    }
}

/// Makes a partitioner of a closure.
///
/// ```
/// use ottla::partitioner::{self, Placement};
///
/// let by_length = partitioner::from_fn(|record, partitions| match record.key() {
///     Some(key) => Placement::Partition(key.len() as u32 % partitions.count()),
///     None => Placement::Any,
/// });
/// ```
pub fn from_fn<F>(place: F) -> FromFn<F>
where
    F: Fn(&Record<'_>, &Partitions<'_>) -> Placement + Send + Sync + 'static,
{
    FromFn(place)
}

/// The partitioner that [`from_fn`] returns.
#[derive(Clone)]
pub struct FromFn<F>(F);

impl<F> Partitioner for FromFn<F>
where
    F: Fn(&Record<'_>, &Partitions<'_>) -> Placement + Send + Sync + 'static,
{
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        (self.0)(record, partitions)
    }
}

impl<F> fmt::Debug for FromFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FromFn")
    }
}

impl<P: Partitioner + ?Sized> Partitioner for Box<P> {
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        (**self).partition(record, partitions)
    }
}

impl<P: Partitioner + ?Sized> Partitioner for Arc<P> {
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        (**self).partition(record, partitions)
    }
}
