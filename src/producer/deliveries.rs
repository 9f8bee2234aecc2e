//! Tells the user whether all records of one `send_all` were stored.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::delivery::Delivery;
use crate::{Error, ErrorKind, Result};

/// Resolves when each record of a [`send_all`](crate::Producer::send_all) is stored or has failed.
///
/// If any has failed, its error is an [`ErrorKind::Undelivered`], as that of a flush is. That counts the records, and
/// [`on_undelivered`](crate::ProducerBuilder::on_undelivered) tells you which they are. Awaiting this is optional, and
/// dropping it cancels nothing.
pub struct Deliveries {
    /// Each is the delivery of the first of so many neighbouring records in one batch.
    parts: Vec<(Delivery, u32)>,
    /// How many of those are complete.
    complete: usize,
    failed: u64,
    may_be_written: bool,
    first_error: Option<Error>,
}

impl Deliveries {
    pub(super) fn new() -> Self {
        Self { parts: Vec::new(), complete: 0, failed: 0, may_be_written: false, first_error: None }
    }

    /// Returns the index to give to [`add_neighbour`](Self::add_neighbour).
    pub(super) fn push(&mut self, delivery: Delivery) -> usize {
        self.parts.push((delivery, 1));
        self.parts.len() - 1
    }

    /// Counts one more record that follows in the same batch.
    #[inline]
    pub(super) fn add_neighbour(&mut self, index: usize) {
        self.parts[index].1 += 1;
    }
}

impl Future for Deliveries {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let this = self.get_mut();
        while let Some((first, count)) = this.parts.get_mut(this.complete) {
            for (failed, error) in ready!(first.poll_failures(*count, context)) {
                this.failed += u64::from(failed);
                this.may_be_written |= error.may_be_written();
                // In a transaction, the other records are aborted only after the one that is at fault.
                this.first_error.take_if(|first| first.kind() == ErrorKind::Aborted);
                this.first_error.get_or_insert(error);
            }
            this.complete += 1;
        }
        Poll::Ready(match &this.first_error {
            Some(first) => Err(Error::undelivered(this.failed, first.clone(), this.may_be_written)),
            None => Ok(()),
        })
    }
}

impl fmt::Debug for Deliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deliveries").finish_non_exhaustive()
    }
}
