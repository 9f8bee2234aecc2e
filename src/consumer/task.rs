//! The consumer's background task.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_core::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::commit::GroupOffsets;
use super::control::Control;
use super::fetch::Fetcher;
use super::listener::RebalanceListener;
use super::settings::Settings;
use super::shared::Shared;
use super::state::SubscribedTopics;
use super::{group, subscription, until_end};
use crate::client::{Cluster, TopicFilter};
use crate::clock::Clock;
use crate::monitoring::{publish_gauges, trace};
use crate::runtime::{Runtime, is_clock_paused};
use crate::{Error, ErrorKind, Event, Result, TopicPartition};

/// All that a consumer starts from.
pub(super) struct StartOptions {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Settings,
    pub(super) subscription: TopicFilter,
    pub(super) manual_assignment: Option<BTreeSet<TopicPartition>>,
    /// The task keeps it, and `Shared` does not. A listener may hold a `Control`, which would make a cycle.
    pub(super) listener: Option<Arc<dyn RebalanceListener>>,
}

/// Closes the consumer when it is dropped.
pub(super) struct CloseGuard {
    pub(super) control: Control,
    outcome: oneshot::Receiver<Result<()>>,
}

impl CloseGuard {
    pub(super) async fn close(mut self) -> Result<()> {
        self.control.shared.with(|state| state.begin_close());
        (&mut self.outcome).await.unwrap_or_else(|_| Err(Error::closed("consumer")))
    }
}

impl Drop for CloseGuard {
    fn drop(&mut self) {
        self.control.shared.with(|state| state.begin_close());
    }
}

/// The future is boxed, so that the task is compiled here and not in each crate that starts a consumer.
pub(super) fn start(options: StartOptions) -> BoxFuture<'static, Result<CloseGuard>> {
    Box::pin(subscribe_and_spawn(options))
}

async fn subscribe_and_spawn(options: StartOptions) -> Result<CloseGuard> {
    let StartOptions { cluster, settings, subscription, manual_assignment, listener } = options;
    // A test under paused time, or on a cluster in memory, must repeat exactly, which a thread would prevent.
    let is_real_time = matches!(cluster.clock, Clock::System) && !is_clock_paused();
    let joins = settings.group.is_some() && manual_assignment.is_none();
    let has_thread = joins && is_real_time && settings.has_heartbeat_thread;
    let heartbeat_runtime = if has_thread { Some(Runtime::background("ottla-heartbeat")?) } else { None };

    let offsets =
        settings.group.as_ref().map(|group| GroupOffsets::new(&cluster, heartbeat_runtime.clone(), group));
    let shared = Shared::new(cluster, heartbeat_runtime, settings, SubscribedTopics::new(manual_assignment));
    let control = Control { shared: Arc::new(shared), offsets: offsets.map(Arc::new) };
    subscription::subscribe(&control.shared, subscription).await?;

    let (reply, outcome) = oneshot::channel();
    let span =
        trace::consumer_span(control.shared.cluster.client_id(), control.shared.settings.group.as_deref());
    tokio::spawn(run(StopOnDrop(control.clone()), listener, reply).instrument(span));
    Ok(CloseGuard { control, outcome })
}

async fn run(
    guard: StopOnDrop,
    listener: Option<Arc<dyn RebalanceListener>>,
    reply: oneshot::Sender<Result<()>>,
) {
    let control = &guard.0;
    let shared = &*control.shared;
    let mut fetcher = Fetcher::new(shared);
    // Only the group's future ever ends.
    let outcome = tokio::select! {
        biased;
        outcome = run_group(control.clone(), listener) => outcome,
        () = fetcher.run() => Ok(()),
        () = subscription::follow_metadata(shared) => Ok(()),
        () = until_end::watch(control), if shared.settings.until_end => Ok(()),
        () = publish_gauges(|| shared.meters.publish(&shared.stats())) => Ok(()),
    };
    shared.with(|state| state.stop(outcome.clone().err().filter(|_| !state.is_closing())));
    fetcher.close().await;

    // If nobody awaits `close`, its error becomes an event.
    if let (Err(Err(error)), Some(group)) = (reply.send(outcome), shared.settings.group.clone()) {
        shared.cluster.emit(match error.kind() {
            ErrorKind::Unacked => Event::Unacked { group, error },
            _ => Event::CommitFailed { group, error },
        });
    }
}

async fn run_group(control: Control, listener: Option<Arc<dyn RebalanceListener>>) -> Result<()> {
    let heartbeat_runtime = control.shared.heartbeat_runtime.clone();
    let work = async move { group::run(&control, listener).await };
    let Some(runtime) = heartbeat_runtime else { return work.await };
    // A set cancels its task when it is dropped, as it is when the user's runtime stops.
    let mut task = JoinSet::new();
    task.spawn_on(work.in_current_span(), runtime.handle());
    task.join_next().await.and_then(Result::ok).unwrap_or_else(|| Err(Error::closed("consumer")))
}

/// If the task's runtime stops, a `recv` on another runtime gets an error and does not hang.
struct StopOnDrop(Control);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.shared.with(|state| state.stop(None));
    }
}
