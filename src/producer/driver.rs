//! The producer's task: it carries news, time and answers to the lanes and the sinks.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::task::yield_now;
use tokio::time::Instant;
use tracing::Instrument;

use super::forget::forget_obsolete;
use super::identity::next_producer_id;
use super::lane::{Lane, Workshop};
use super::router::Router;
use super::shared::Shared;
use super::sink::{Lanes, Progress, Sink};
use crate::batch::{Compressor, Sequence};
use crate::client::Broker;
use crate::monitoring::{publish_gauges, trace};
use crate::sync::{DeadlineTimer, keep_earliest};
use crate::topic::Uuid;
use crate::wire::messages::{ProduceResponse, ProducedPartition};
use crate::{Error, ErrorKind, Result};

/// The task ends with `steward`, which shares it so that no batch leaves while it changes the epoch.
pub(super) fn spawn(
    shared: Arc<Shared>,
    producer: Option<Sequence>,
    steward: impl Future<Output = ()> + Send + 'static,
) {
    let compressor = Compressor::new(shared.settings.compression);
    let mut driver = Driver {
        workshop: Workshop {
            shared: shared.clone(),
            compressor,
            producer,
            cluster_epoch: shared.cluster.epoch(),
            sends_by_name: false,
            rush_below: 0,
        },
        cluster_epoch: shared.cluster.epoch(),
        next_backlog_check: None,
        lanes: Lanes::new(),
        sinks: BTreeMap::new(),
        next_expiry: None,
        next_producer: None,
    };
    let transactional_id = shared.transaction.as_ref().map(|gate| gate.id.as_str());
    let span = trace::producer_span(shared.cluster.client_id(), transactional_id);
    let task = async move {
        // In a set, so that they are not polled each time that the driver is.
        let mut chores = FuturesUnordered::from_iter([
            Router::new(&shared).run().boxed(),
            shared.spares.expire().boxed(),
            publish_gauges(|| shared.meters.publish(&shared.stats())).boxed(),
            shared.ledger.closed_and_settled().boxed(),
        ]);
        tokio::select! {
            biased;
            _ = chores.next() => {}
            () = steward => {}
            () = driver.run() => {}
        }
    };
    tokio::spawn(task.instrument(span));
}

struct Driver {
    workshop: Workshop,
    lanes: Lanes,
    sinks: BTreeMap<Broker, Sink>,
    /// No batch times out before this.
    next_expiry: Option<Instant>,
    /// No partition turns slow before this.
    next_backlog_check: Option<Instant>,
    next_producer: Option<BoxFuture<'static, Sequence>>,
    /// The latest that has been acted on.
    cluster_epoch: u32,
}

impl Driver {
    /// Runs until it is dropped.
    async fn run(&mut self) {
        let shared = self.workshop.shared.clone();
        let mut timer = DeadlineTimer::new();
        loop {
            let now = Instant::now();
            self.follow_cluster(now);
            self.read_news(now);
            if self.next_backlog_check.is_some_and(|due| due <= now) {
                self.next_backlog_check =
                    self.lanes.values().filter_map(|lane| lane.publish_backlog(now, &shared)).min();
            }
            if self.next_expiry.is_some_and(|expiry| expiry <= now) {
                self.expire(now);
            }
            for (broker, sink) in &mut self.sinks {
                sink.advance(now, broker, &mut self.lanes, &mut self.workshop);
            }
            let due = self
                .sinks
                .values()
                .filter_map(|sink| sink.due)
                .chain(self.next_expiry)
                .chain(self.next_backlog_check)
                .min();
            tokio::select! {
                biased;
                () = poll_fn(|context| self.poll_progress(context)) => {}
                // More is ready, but the sockets and the senders get their turn first.
                () = yield_now(), if due.is_some_and(|due| due <= now) => {}
                () = shared.wake_driver.notified() => {}
                () = timer.wake_by(due) => {}
            }
        }
    }

    /// In a cluster that has replaced ours, our producer id may be another producer's. No batch goes there
    /// until we have an id of that cluster, and its routes.
    fn follow_cluster(&mut self, now: Instant) {
        let shared = self.workshop.shared.clone();
        let epoch = shared.cluster.epoch();
        if std::mem::replace(&mut self.cluster_epoch, epoch) == epoch {
            return;
        }
        match (&shared.transaction, self.workshop.producer) {
            (None, Some(_)) => self.next_producer = Some(Box::pin(next_producer_id(shared.cluster.clone()))),
            (Some(gate), _) => {
                gate.on_cluster_replaced();
                self.workshop.cluster_epoch = epoch;
            }
            (None, None) => self.workshop.cluster_epoch = epoch,
        }
        self.lanes.values_mut().for_each(|lane| lane.follow_route(&shared));
        self.reschedule_all(now);
    }

    fn read_news(&mut self, now: Instant) {
        let shared = self.workshop.shared.clone();
        let mut news = shared.news.lock();
        let intakes = std::mem::take(&mut news.intakes);
        let leaders_changed = std::mem::take(&mut news.leaders_changed);
        let transaction_changed = std::mem::take(&mut news.transaction_changed);
        let rushed = std::mem::replace(&mut self.workshop.rush_below, news.rush_below) != news.rush_below;
        drop(news);

        if transaction_changed && let Some(gate) = &shared.transaction {
            let producer = gate.producer();
            if self.workshop.producer.replace(producer) != Some(producer) {
                self.lanes.values_mut().for_each(|lane| lane.restart_sequences(&self.workshop));
            }
            self.reschedule_all(now);
        }
        for intake in intakes {
            let id = intake.id;
            if !self.lanes.contains_key(&id) && !intake.is_retired() {
                self.lanes.insert(id, Lane::new(intake, &self.workshop));
            }
            self.schedule(now, id);
        }
        if leaders_changed {
            self.lanes.values_mut().for_each(|lane| lane.follow_route(&shared));
            forget_obsolete(now, &mut self.lanes, &mut self.workshop);
            self.reschedule_all(now);
        }
        if rushed {
            self.sinks.values_mut().for_each(|sink| sink.due = Some(now));
        }
    }

    /// Puts a lane that has batches before its leader's sink.
    fn schedule(&mut self, now: Instant, id: usize) {
        let (Some(lane), shared) = (self.lanes.get_mut(&id), &self.workshop.shared) else { return };
        lane.leave_old_topic(&self.workshop);
        lane.follow_transaction(shared);
        if let Some(slow_at) = lane.publish_backlog(now, shared) {
            keep_earliest(&mut self.next_backlog_check, slow_at);
        }
        let Some(opened) = lane.oldest() else { return };
        keep_earliest(&mut self.next_expiry, opened + shared.settings.delivery_timeout);
        if lane.needs_producer_id(&self.workshop) && self.next_producer.is_none() {
            self.next_producer = Some(Box::pin(next_producer_id(shared.cluster.clone())));
        }
        let Some(leader) = &lane.leader else { return shared.lookups.refresher.request() };
        let sink = match self.sinks.get_mut(leader) {
            Some(sink) => sink,
            None => self.sinks.entry(leader.clone()).or_insert_with(|| Sink::new(shared)),
        };
        sink.lanes.insert(id);
        if let Some(ready_at) = lane.ready_at(now, sink.linger(&self.workshop), &self.workshop) {
            keep_earliest(&mut sink.due, ready_at);
        }
    }

    fn reschedule_all(&mut self, now: Instant) {
        self.sinks.values_mut().for_each(|sink| sink.lanes.clear());
        self.next_expiry = None;
        for id in self.lanes.keys().copied().collect::<Vec<_>>() {
            self.schedule(now, id);
        }
        let leaders: BTreeSet<_> = self.lanes.values().filter_map(|lane| lane.leader.as_ref()).collect();
        self.sinks.retain(|broker, sink| !sink.is_idle() || leaders.contains(broker));
    }

    fn expire(&mut self, now: Instant) {
        self.lanes.values_mut().for_each(|lane| lane.expire(now, &self.workshop.shared));
        self.reschedule_all(now);
    }

    /// Handles all that has finished, and is ready if there was any.
    fn poll_progress(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Some(Poll::Ready(producer)) = self.next_producer.as_mut().map(|next| next.poll_unpin(context))
        {
            (self.workshop.producer, self.next_producer) = (Some(producer), None);
            self.workshop.cluster_epoch = self.cluster_epoch;
            self.reschedule_all(Instant::now());
            return Poll::Ready(());
        }
        let mut finished = Vec::new();
        for (broker, sink) in &mut self.sinks {
            while let Poll::Ready(progress) = sink.poll(context, &self.workshop) {
                finished.push((broker.clone(), progress));
            }
        }
        if finished.is_empty() {
            return Poll::Pending;
        }
        let now = Instant::now();
        finished.into_iter().for_each(|(broker, progress)| self.on_progress(now, &broker, progress));
        Poll::Ready(())
    }

    fn on_progress(&mut self, now: Instant, broker: &Broker, progress: Progress) {
        if let Some(sink) = self.sinks.get_mut(broker) {
            sink.due = Some(now);
        }
        match progress {
            Progress::Connected => {}
            Progress::CannotConnect(error) => {
                self.workshop.shared.lookups.refresher.request();
                for lane in self.lanes.values_mut().filter(|lane| lane.leader.as_ref() == Some(broker)) {
                    lane.on_cannot_connect(&error, &self.workshop.shared);
                }
            }
            Progress::Answered { batches, response } => self.on_response(now, batches, &response),
        }
    }

    fn on_response(
        &mut self,
        now: Instant,
        batches: Vec<(usize, Uuid, u64)>,
        response: &Result<Option<ProduceResponse>>,
    ) {
        if let Some(gate) = &self.workshop.shared.transaction {
            gate.on_response();
        }
        let topics = response.iter().flatten().flat_map(|response| &response.topics);
        let answers: BTreeMap<_, _> = topics
            .flat_map(|topic| {
                topic.partitions.iter().map(|answer| ((&*topic.name, topic.topic_id, answer.index), answer))
            })
            .collect();
        let unacknowledged = ProducedPartition::default();
        for (id, topic_id, attempt) in batches {
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            let partition = &lane.intake.partition;
            let answer = match response {
                Ok(None) => Ok(&unacknowledged),
                Ok(Some(_)) => (answers.get(&("", topic_id, partition.partition())))
                    .or_else(|| answers.get(&(partition.topic(), Uuid::NONE, partition.partition())))
                    .copied()
                    .ok_or_else(|| {
                        Error::new(ErrorKind::Protocol, "the broker's response leaves this partition out")
                    }),
                Err(error) => Err(error.clone()),
            };
            lane.on_response(now, attempt, answer, &mut self.workshop);
            self.schedule(now, id);
        }
    }
}

impl Drop for Driver {
    /// If the runtime stops under us, every record that is left fails instead of hanging.
    fn drop(&mut self) {
        let shared = &self.workshop.shared;
        shared.close();
        shared.lookups.abandon();
        for intake in shared.routes.load().values().flat_map(|route| &route.intakes) {
            while intake.take_oldest().is_some() {}
        }
    }
}
