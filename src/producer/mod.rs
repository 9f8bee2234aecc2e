//! The producer.
//!
//! `send` (in `handle` and `enqueue`) runs on the caller's task. It encodes the record into its partition's open
//! batch, in the `accumulator`, and returns a `Delivery`. The rest runs in the background (`task`):
//!
//! - `metadata` looks up topics, and follows their partitions and leaders,
//! - `sender` takes ready batches to their leaders, and handles responses, retries and timeouts,
//! - `transaction` talks to the transaction coordinator, if the producer has a transactional id.
//!
//! A batch is *complete* once it is stored or has failed for good. The sender then resolves its records'
//! deliveries (`delivery`), and wakes the flushes that wait for it (`flush`).
//!
//! `sender::sequencer` explains how a retry keeps order and causes no duplicate.

mod accumulator;
mod builder;
mod callbacks;
mod close;
mod deliveries;
mod delivery;
mod encode;
mod enqueue;
mod flush;
mod handle;
mod intercept;
mod metadata;
mod producer_id;
mod properties;
mod purge;
mod send_all;
mod sender;
mod settings;
mod shared;
mod stats;
mod task;
mod transaction;

pub use builder::ProducerBuilder;
pub use deliveries::Deliveries;
pub use delivery::{Delivery, Stored};
pub use handle::Producer;
pub use purge::Purge;
pub use settings::Acks;
pub use transaction::{Transaction, TransactionalProducer};
