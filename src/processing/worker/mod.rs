//! A worker is a task that takes the messages of one partition, or of all, and runs the handler for them.

mod key_queue;
mod keyed;
mod ordered;
mod quick;
mod source;
mod undecoded;

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinError;

pub(super) use self::ordered::{Step, split_at_failure, wait_for_retry};
use self::source::MessageSource;
use super::retry::RunContext;
use super::settings::Concurrency;
use super::strategy::CommitStrategy;
use crate::consumer::dispatch::MessageReader;
use crate::{Error, ErrorKind, TopicPartition};

/// A worker and its handlers hold this, so that the partition's next worker starts only after they have ended.
pub(super) type PartitionGuard = Arc<OwnedMutexGuard<()>>;

/// Runs until it is cancelled, or has stopped the run.
pub(super) async fn run<S: CommitStrategy>(
    context: Arc<RunContext<S>>,
    reader: MessageReader,
    partition: Option<TopicPartition>,
    guard: PartitionGuard,
) {
    let source = MessageSource::new(reader, partition.as_ref(), &context.consumer, &context.settings);
    match context.settings.concurrency {
        Concurrency::PerKey(_) | Concurrency::Unordered(_) => {
            keyed::run(context, source, guard.clone()).await
        }
        Concurrency::OneAtATime | Concurrency::PerPartition => ordered::run(context, source).await,
    }
}

/// For a panic outside the handler's call, as in the `Clone` or `Drop` of what the handler captures.
pub(super) fn panicked(error: JoinError) -> Error {
    Error::new(ErrorKind::Handler, format!("a worker has ended: {error}"))
}
