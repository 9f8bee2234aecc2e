//! One `CommitStrategy` for each guarantee, each with its own form of `Consumer::run`.

mod ack;
mod kafka;
mod store;

pub use kafka::{ExactlyOnceKafka, Output};
pub use store::{Checkpoint, Commit, ExactlyOnceStore, OffsetStore};
