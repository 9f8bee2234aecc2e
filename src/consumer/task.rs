//! The consumer's background task.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_core::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep_until, timeout_at};
use tracing::Instrument;

use super::commit::GroupOffsets;
use super::control::Control;
use super::fetch::Fetcher;
use super::lazy::FirstSubscription;
use super::listener::RebalanceListener;
use super::settings::Settings;
use super::shared::Shared;
use super::state::SubscribedTopics;
use super::{group, lazy, subscription, until_end};
use crate::client::{Cluster, TopicFilter};
use crate::monitoring::{publish_gauges, trace};
use crate::runtime;
use crate::{Error, ErrorKind, Event, Result};

/// All that a consumer starts from.
pub(super) struct StartOptions {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Settings,
    pub(super) subscription: TopicFilter,
    pub(super) manual_assignment: Option<subscription::ManualAssignment>,
    /// The task keeps it, and `Shared` does not. A listener may hold a `Control`, which would make a cycle.
    pub(super) listener: Option<Arc<dyn RebalanceListener>>,
}

/// Closes the consumer when it is dropped.
pub(super) struct CloseGuard {
    pub(super) control: Control,
    /// The runtime of the consumer's task.
    pub(super) runtime: Handle,
    outcome: oneshot::Receiver<Result<()>>,
}

impl CloseGuard {
    pub(super) async fn close(mut self) -> Result<()> {
        self.begin_close();
        (&mut self.outcome).await.unwrap_or_else(|_| Err(Error::closed("consumer")))
    }

    fn begin_close(&self) {
        self.control.shared.start_close_timeout();
        self.control.shared.with(|state| state.begin_close());
    }
}

impl Drop for CloseGuard {
    fn drop(&mut self) {
        self.begin_close();
    }
}

/// The future is boxed, so that the task is compiled here and not in each crate that starts a consumer.
pub(super) fn start(options: StartOptions) -> BoxFuture<'static, Result<CloseGuard>> {
    Box::pin(subscribe_and_spawn(options))
}

async fn subscribe_and_spawn(options: StartOptions) -> Result<CloseGuard> {
    let StartOptions { cluster, settings, subscription, manual_assignment, listener } = options;
    let control = new_control(cluster, settings, manual_assignment.is_some())?;
    FirstSubscription { subscription, manual_assignment }.apply(&control.shared).await?;
    Ok(spawn(control, listener, None))
}

/// Leaves the subscription to the task.
pub(super) fn start_lazy(options: StartOptions) -> Result<CloseGuard> {
    let StartOptions { cluster, settings, subscription, manual_assignment, listener } = options;
    let control = new_control(cluster, settings, manual_assignment.is_some())?;
    control.shared.is_starting.store(true, Ordering::SeqCst);
    Ok(spawn(control, listener, Some(FirstSubscription { subscription, manual_assignment })))
}

fn new_control(cluster: Arc<Cluster>, settings: Settings, is_manual: bool) -> Result<Control> {
    let joins = settings.group.is_some() && !is_manual;
    let heartbeat_runtime = cluster.heartbeat_runtime(joins && settings.has_heartbeat_thread)?;

    let offsets =
        settings.group.as_ref().map(|group| GroupOffsets::new(&cluster, heartbeat_runtime.clone(), group));
    let shared = Shared::new(cluster, heartbeat_runtime, settings, SubscribedTopics::new(is_manual));
    Ok(Control { shared: Arc::new(shared), offsets: offsets.map(Arc::new) })
}

fn spawn(
    control: Control,
    listener: Option<Arc<dyn RebalanceListener>>,
    late_subscription: Option<FirstSubscription>,
) -> CloseGuard {
    let (reply, outcome) = oneshot::channel();
    let span =
        trace::consumer_span(control.shared.cluster.client_id(), control.shared.settings.group.as_deref());
    let task = run(StopOnDrop(control.clone()), listener, late_subscription, reply);
    runtime::spawn(Box::pin(task.instrument(span)));
    CloseGuard { control, runtime: Handle::current(), outcome }
}

async fn run(
    guard: StopOnDrop,
    listener: Option<Arc<dyn RebalanceListener>>,
    late_subscription: Option<FirstSubscription>,
    reply: oneshot::Sender<Result<()>>,
) {
    let control = &guard.0;
    let shared = &*control.shared;
    let mut fetcher = Fetcher::new(shared);
    // `FuturesUnordered` polls each of these only when it is woken, and not for each fetch. Only the first ever ends.
    let mut housekeeping = FuturesUnordered::from_iter([
        lazy::subscribe_when_reachable(shared, late_subscription).boxed(),
        shared.after_start(subscription::follow_metadata(shared)).map(Ok).boxed(),
        publish_gauges(|| shared.meters.publish(&shared.stats())).map(Ok).boxed(),
    ]);
    if shared.settings.until_end {
        housekeeping.push(shared.after_start(until_end::watch(control)).map(Ok).boxed());
    }
    if !shared.settings.co_partitioned.is_empty() {
        housekeeping.push(shared.after_start(subscription::watch_co_partitioning(shared)).map(Ok).boxed());
    }
    let outcome = tokio::select! {
        biased;
        outcome = run_group(control.clone(), listener) => outcome,
        outcome = close_timed_out(control) => outcome,
        Some(outcome) = housekeeping.next() => outcome,
        () = fetcher.run() => Ok(()),
    };
    drop(housekeeping);
    shared.with(|state| state.stop(outcome.clone().err().filter(|_| !state.is_closing())));
    match shared.with(|state| state.close_deadline()) {
        Some(deadline) => drop(timeout_at(deadline, fetcher.close()).await),
        None => fetcher.close().await,
    }

    // If nobody awaits `close`, its error becomes an event.
    if let (Err(Err(error)), Some(group)) = (reply.send(outcome), shared.settings.group.clone()) {
        shared.cluster.emit(match error.kind() {
            ErrorKind::Unacked => Event::Unacked { group, error },
            _ => Event::CommitFailed { group, error },
        });
    }
}

/// Ends at the close deadline, with the outcome of the last commit if that has been made.
async fn close_timed_out(control: &Control) -> Result<()> {
    let shared = &control.shared;
    sleep_until(shared.wait_for(|state| state.close_deadline().filter(|_| state.is_closing())).await).await;
    if let Some(outcome) = control.offsets.as_ref().and_then(|offsets| offsets.last_commit.lock().take()) {
        return outcome;
    }
    let limit = shared.close_timeout();
    // After a transaction has failed, its partitions are rewound and have nothing to commit.
    let has_failed = shared.contact.lock().commit.waiting_since.is_some();
    if !has_failed && !shared.with(|state| state.has_uncommitted()) {
        return shared.with(|state| state.unacked_error(|_| true, limit)).map_or(Ok(()), Err);
    }
    let text = format!(
        "cannot commit within the close timeout of {limit:?}, so the latest messages may be \
             delivered again"
    );
    Err(Error::new(ErrorKind::Timeout, text)
        .with_remedy("check the group's coordinator, or raise close_timeout"))
}

async fn run_group(control: Control, listener: Option<Arc<dyn RebalanceListener>>) -> Result<()> {
    let heartbeat_runtime = control.shared.heartbeat_runtime.clone();
    let work: BoxFuture<'static, _> = Box::pin(async move { group::run(&control, listener).await });
    let Some(runtime) = heartbeat_runtime else { return work.await };
    let (reply, outcome) = oneshot::channel();
    let task = async move {
        let _ = reply.send(work.await);
    };
    let _task = AbortOnDrop(runtime.spawn(Box::pin(task.in_current_span())));
    outcome.await.unwrap_or_else(|_| Err(Error::closed("consumer")))
}

/// Cancels the task on the heartbeat thread when the user's runtime stops.
struct AbortOnDrop(JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// If the task's runtime stops, a `recv` on another runtime gets an error and does not hang.
struct StopOnDrop(Control);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.shared.with(|state| state.stop(None));
        // The hook may hold a `Control`, which would make a cycle.
        if let Some(offsets) = &self.0.offsets {
            drop(offsets.before_commit.lock().take());
        }
    }
}
