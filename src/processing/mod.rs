//! `Consumer::run`: the loop around a consumer, so that the user writes only the handler.
//!
//! `run` holds the builder. The `supervisor` keeps a `worker` task running for each partition. A worker
//! takes messages through `consumer::dispatch`, and `retry` calls the handler for them and applies the
//! failure policy. The guarantee's `strategy`, one of those in `commit`, then stores the outcome and acks.

mod commit;
mod dead_letter;
mod failure;
mod handler;
mod pending;
mod retry;
mod run;
mod settings;
mod strategy;
mod supervisor;
mod worker;

pub use commit::{Checkpoint, Commit, ExactlyOnceKafka, ExactlyOnceStore, OffsetStore, Output};
pub use failure::{Failure, OnFailure};
pub use run::Run;
