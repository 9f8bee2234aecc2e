//! Transactions.
//!
//! The `handle`s only queue commands. The `steward` carries them out one at a time on the
//! producer's task, so that none is cancelled halfway, and speaks through `requests`. The `gate`
//! tells the driver which batches may leave.

mod gate;
mod handle;
mod requests;
mod steward;
#[cfg(test)]
mod tests;

pub(super) use gate::Gate;
pub use handle::{Transaction, TransactionalProducer};
