//! The loop around a consumer, so that a user writes only the handler.
//!
//! `run` holds the settings. The `supervisor` keeps one task going for each lane: an `ordered` one, or
//! a `keyed` one that fans out. Each puts its messages through the `job`, which calls the handler,
//! retries and applies the failure policy. The guarantee's `sink` then makes the outcome safe.

mod checkpoints;
mod dead_letter;
mod failure;
mod hand;
mod handler;
mod job;
mod keyed;
mod ordered;
mod plain;
mod run;
mod sink;
mod store;
mod supervisor;
mod transform;
mod window;
mod writer;

pub use failure::{Failure, OnFailure};
pub use run::Run;
pub use store::{Checkpoint, Commit, ExactlyOnceStore, OffsetStore};
pub use transform::{ExactlyOnceKafka, Output};
