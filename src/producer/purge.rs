//! Failing a producer's records on request, without closing it.

use tokio::sync::oneshot;

use crate::{Error, ErrorKind};

/// Which records [`Producer::purge`](crate::Producer::purge) fails.
///
/// No part of the API: it is only for `ottla-rdkafka`.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Purge {
    /// Those that wait to be sent. One that waits for a retry is kept if its partition has a request in flight.
    Queued,
    /// Those in flight too. They [may be written](Error::may_be_written) all the same.
    All,
}

/// The sender drops the channel once it has failed the records.
pub(super) type PurgeRequest = (Purge, oneshot::Sender<()>);

pub(super) fn purged_error() -> Error {
    Error::new(ErrorKind::Aborted, "the producer was purged")
}
