//! Sending records.
//!
//! A send runs on the caller's task, and encodes the record into its partition's open batch
//! (`intake`). One background task does the rest: `router` keeps track of partitions and leaders,
//! and `driver` takes batches to brokers, in the order that each partition's `sequencer` allows.

mod builder;
mod delivery;
mod driver;
mod forget;
mod handle;
mod identity;
mod intake;
mod lane;
mod ledger;
mod lookups;
mod pipeline;
mod properties;
mod route;
mod router;
mod routes;
mod sealed;
mod sequencer;
mod shared;
mod sink;
mod spares;
mod sticky;
mod transaction;

pub use builder::{Acks, ProducerBuilder};
pub use delivery::{Delivery, Stored};
pub use handle::Producer;
pub use transaction::{Transaction, TransactionalProducer};
