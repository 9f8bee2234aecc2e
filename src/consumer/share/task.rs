//! The share consumer's background task.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::sleep_until;
use tracing::Instrument;

use super::fetch::Fetcher;
use super::settings::Settings;
use super::shared::Shared;
use super::{ShareConsumer, ShareReader, delivery_limit, membership};
use crate::client::Cluster;
use crate::monitoring::{publish_gauges, trace};
use crate::{Error, ErrorKind, Event, Result, runtime};

/// `is_checked` is whether the cluster is known to have share groups and the topics.
pub(super) fn start(cluster: Arc<Cluster>, settings: Settings, is_checked: bool) -> Result<ShareConsumer> {
    let own_runtime = cluster.heartbeat_runtime(settings.has_heartbeat_thread)?;
    let span = trace::consumer_span(cluster.client_id(), Some(&settings.group));
    let shared = Arc::new(Shared::new(cluster.clone(), settings));
    let cluster =
        own_runtime.clone().map_or_else(|| cluster.clone(), |own| Arc::new(cluster.for_runtime(own)));
    let (reply, outcome) = oneshot::channel();
    let task = Box::pin(run(StopOnDrop(shared.clone()), cluster, is_checked, reply).instrument(span));
    match own_runtime {
        Some(own) => own.spawn(task),
        None => runtime::spawn(task),
    };
    Ok(ShareConsumer::new(ShareReader::new(shared), outcome))
}

async fn run(guard: StopOnDrop, cluster: Arc<Cluster>, is_checked: bool, reply: oneshot::Sender<Result<()>>) {
    let shared = guard.0.clone();
    let (settings, signals) = (&shared.settings, &shared.signals);
    let work = async {
        tokio::join!(biased; membership::run(&shared, &cluster, is_checked), Fetcher::new(&shared, &cluster).run());
    };
    let close_timed_out = async {
        let started = shared.wait_for(|state| state.close_started).await;
        sleep_until(started + settings.close_timeout).await;
        let text =
            format!("the broker did not respond within the close timeout of {:?}", settings.close_timeout);
        let error = Error::new(ErrorKind::Timeout, text).with_unknown_acknowledgement();
        shared.state.lock().lose(0..i64::MAX, &error, |_| true);
    };
    let publish = || {
        let assignment = shared.state.lock().assignment.names();
        signals.meters.publish(&shared.stats(), assignment);
    };
    // Only the first two futures ever end.
    tokio::select! {
        biased;
        () = work => {}
        () = close_timed_out => {}
        () = membership::follow_metadata(&shared, &cluster) => {}
        () = delivery_limit::follow(&shared, &cluster) => {}
        () = publish_gauges(publish) => {}
    }
    super::fetch::announce_failures(&shared);
    let (failure, unacknowledged) = {
        let mut state = shared.state.lock();
        (state.error.clone().filter(Error::is_fatal), state.unacknowledged_at_close.take())
    };
    drop(guard);
    let outcome = failure.or(unacknowledged.clone()).map_or_else(|| signals.take_unreported(), Err);
    // If nobody awaits `close`, its error becomes an event.
    if let (Err(_), Some(error)) = (reply.send(outcome), unacknowledged) {
        cluster.emit(Event::Unacked { group: settings.group.clone(), error });
    }
}

/// If the task's runtime stops, a `recv` or an acknowledgement on another runtime gets an error and does not hang.
struct StopOnDrop(Arc<Shared>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let error = Error::closed("share consumer");
        self.0.change(|state| {
            state.lose(0..i64::MAX, &error, |_| true);
            state.acquisitions.clear();
            state.queue = Default::default();
            state.last_deliveries.clear();
            state.assignment = Default::default();
            state.report(error);
        });
    }
}
