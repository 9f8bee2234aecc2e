//! The consumer's background task.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_core::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::fetch::Fetcher;
use super::handle::Lifeline;
use super::settings::Settings;
use super::shared::Shared;
use super::topics::Topics;
use super::{RebalanceListener, end, group};
use crate::client::{Cluster, TopicFilter};
use crate::clock::Clock;
use crate::monitoring::trace;
use crate::runtime::{Runtime, is_clock_paused};
use crate::{Error, ErrorKind, Event, Result, TopicPartition};

/// Boxed, so that the task is compiled here and not in each crate that starts a consumer.
pub(super) fn start(
    cluster: Arc<Cluster>,
    settings: Settings,
    subscription: TopicFilter,
    assigned: Option<BTreeSet<TopicPartition>>,
) -> BoxFuture<'static, Result<Lifeline>> {
    Box::pin(subscribe_and_spawn(cluster, settings, subscription, assigned))
}

async fn subscribe_and_spawn(
    cluster: Arc<Cluster>,
    mut settings: Settings,
    subscription: TopicFilter,
    assigned: Option<BTreeSet<TopicPartition>>,
) -> Result<Lifeline> {
    // A listener may keep a `Control`, so if the shared state kept the listener, neither would be freed.
    let listener = settings.listener.take();
    // A run under paused time, or on a cluster in memory, must repeat exactly, which a thread would prevent.
    let is_real = matches!(cluster.clock, Clock::System) && !is_clock_paused();
    let joins = settings.group.is_some() && assigned.is_none();
    let background = if joins && is_real && settings.has_heartbeat_thread {
        Some(Runtime::background("ottla-heartbeat")?)
    } else {
        None
    };
    let shared = Arc::new(Shared::new(cluster, background, settings, Topics::assigning(assigned)));
    shared.subscribe(subscription).await?;
    let (report, outcome) = oneshot::channel();
    let running = Running(shared.clone());
    let span = trace::consumer_span(shared.cluster.client_id(), shared.settings.group.as_deref());
    let task = async move {
        let shared = &running.0;
        let mut fetcher = Fetcher::new(shared);
        let outcome = tokio::select! {
            biased;
            outcome = run_group(shared.clone(), listener) => outcome,
            () = fetcher.run() => Ok(()),
            () = shared.follow_topics() => Ok(()),
            () = end::watch(shared), if shared.settings.until_end => Ok(()),
            () = shared.publish_gauges() => Ok(()),
        };
        let was_asked_for = shared.with(|state| state.closing);
        stop(shared, outcome.clone().err().filter(|_| !was_asked_for));
        fetcher.close().await;
        if let (Err(Err(error)), Some(group)) = (report.send(outcome), shared.settings.group.clone()) {
            let is_unacked = error.kind() == ErrorKind::Unacked;
            shared.cluster.emit(if is_unacked {
                Event::Unacked { group, error }
            } else {
                Event::CommitFailed { group, error }
            });
        }
    };
    tokio::spawn(task.instrument(span));
    Ok(Lifeline { shared, outcome })
}

async fn run_group(shared: Arc<Shared>, listener: Option<Arc<dyn RebalanceListener>>) -> Result<()> {
    let background = shared.background.clone();
    let work = async move { group::run(&shared, listener).await };
    let Some(background) = background else { return work.await };
    // A set cancels its task when it is dropped, as it is when the user's runtime stops.
    let mut task = JoinSet::new();
    task.spawn_on(work.in_current_span(), background.handle());
    task.join_next().await.and_then(Result::ok).unwrap_or_else(|| Err(Error::closed("consumer")))
}

/// If the runtime stops under the task, a reader on another one gets an error instead of a hang.
struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        stop(&self.0, None);
    }
}

fn stop(shared: &Shared, cause: Option<Error>) {
    shared.with(|state| {
        state.fatal.get_or_insert_with(|| cause.map_or_else(|| Error::closed("consumer"), Error::fatal));
        state.remove(&state.names(|_| true));
    });
}
