//! A record that comes back with its error.

use crate::{Error, Record};

/// A record that a producer could not deliver. See [`Error::undelivered_records`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UndeliveredRecord {
    /// If it had been queued, it has its timestamp, and its partition if one had been chosen.
    pub record: Record<'static>,
    /// Why it failed. Check [`may_be_written`](Error::may_be_written) before you send it again.
    pub error: Error,
}
