//! What a flush waits for, and what it reports.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::Notify;

use crate::sync::{Mutex, wait_for};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Ledger {
    books: Mutex<Books>,
    /// Changes only under the lock. A send reads it without.
    closed: AtomicBool,
    closing: Notify,
    changed: Notify,
}

struct Books {
    open_tickets: BTreeSet<u64>,
    next_ticket: u64,
    present: Mark,
    /// Where the latest report, by any handle, ended.
    last_reported: Mark,
}

impl Default for Books {
    fn default() -> Self {
        let start = Mark(Arc::default());
        Self { open_tickets: BTreeSet::new(), next_ticket: 0, present: start.clone(), last_reported: start }
    }
}

/// A point in the history of failures. Each handle keeps its own, so no flush hides a failure from
/// another handle, and no list of failures grows.
#[derive(Clone)]
pub(super) struct Mark(Arc<Totals>);

#[derive(Default)]
struct Totals {
    failed: u64,
    maybe_written: u64,
    next_failure: OnceLock<Error>,
}

/// Stands for records that are not yet settled, until its last clone is dropped.
#[derive(Clone)]
pub(super) struct Ticket(Arc<Stub>);

struct Stub {
    number: u64,
    ledger: Arc<Ledger>,
}

impl Ticket {
    pub(super) fn number(&self) -> u64 {
        self.0.number
    }

    pub(super) fn record_failure(&self, records: u32, error: &Error) {
        let mut books = self.0.ledger.books.lock();
        let (before, records) = (&books.present.0, u64::from(records));
        let _ = before.next_failure.set(error.clone());
        books.present = Mark(Arc::new(Totals {
            failed: before.failed + records,
            maybe_written: before.maybe_written + if error.may_be_written() { records } else { 0 },
            next_failure: OnceLock::new(),
        }));
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        let mut books = self.ledger.books.lock();
        let was_oldest = books.open_tickets.first() == Some(&self.number);
        books.open_tickets.remove(&self.number);
        drop(books);
        if was_oldest {
            self.ledger.changed.notify_waiters();
        }
    }
}

impl Ledger {
    /// `None` once closed, so that no record slips in behind the last flush.
    pub(super) fn ticket(self: &Arc<Self>) -> Option<Ticket> {
        let mut books = self.books.lock();
        if self.is_closed() {
            return None;
        }
        let number = books.next_ticket;
        books.next_ticket += 1;
        books.open_tickets.insert(number);
        Some(Ticket(Arc::new(Stub { number, ledger: self.clone() })))
    }

    /// Every ticket so far is below this.
    pub(super) fn next_ticket(&self) -> u64 {
        self.books.lock().next_ticket
    }

    pub(super) fn close(&self) {
        let books = self.books.lock();
        self.closed.store(true, Ordering::Relaxed);
        drop(books);
        self.closing.notify_one();
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub(super) async fn settled_below(&self, ticket: u64) {
        self.wait_until(|books| books.open_tickets.first().is_none_or(|oldest| *oldest >= ticket)).await;
    }

    /// For the producer's task alone.
    pub(super) async fn closed_and_settled(&self) {
        self.closing.notified().await;
        self.wait_until(|books| books.open_tickets.is_empty()).await;
    }

    async fn wait_until(&self, holds: impl Fn(&Books) -> bool) {
        wait_for(&self.changed, || holds(&self.books.lock()).then_some(())).await;
    }

    /// Where a new handle starts: it reports what nobody has, and is not haunted by the rest.
    pub(super) fn last_reported(&self) -> Mark {
        self.books.lock().last_reported.clone()
    }

    /// The failures since `mark`, which moves to the present.
    pub(super) fn report(&self, mark: &mut Mark) -> Result<()> {
        let mut books = self.books.lock();
        books.last_reported = books.present.clone();
        let (then, now) = (std::mem::replace(mark, books.present.clone()).0, &books.present.0);
        then.next_failure.get().map_or(Ok(()), |first| {
            Err(Error::undelivered(
                now.failed - then.failed,
                first.clone(),
                now.maybe_written > then.maybe_written,
            ))
        })
    }
}
