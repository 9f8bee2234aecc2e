//! Keeps the routes true: looks up topics when they are first used, and again as the cluster changes.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use super::delivery::{Delivery, Place};
use super::intake::{Intake, Measured, Prepaid};
use super::ledger::Ticket;
use super::route::Route;
use super::shared::Shared;
use crate::client::{NEW_TOPIC_GRACE, Refresher, Survey, Topic, Wanted};
use crate::sync::{Mutex, call_user};
use crate::topic::check_name;
use crate::{Error, Record, Result, TopicPartition};

/// For this long after a topic was found missing, the next record for it fails without a grace period.
const MISSING_MEMORY: Duration = Duration::from_secs(10);

/// The topics that somebody is waiting to hear of.
#[derive(Default)]
pub(super) struct Lookups {
    pending: Mutex<BTreeMap<Arc<str>, Lookup>>,
    wake: Notify,
    pub(super) refresher: Refresher,
}

#[derive(Default)]
struct Lookup {
    started: bool,
    /// Records from `try_send`, which cannot wait.
    parked: VecDeque<Parked>,
    waiters: Vec<oneshot::Sender<Result<()>>>,
}

struct Parked {
    record: Record<'static>,
    size: usize,
    timestamp: i64,
    memory: OwnedSemaphorePermit,
    ticket: Ticket,
    place: oneshot::Sender<Result<Place>>,
}

impl Lookups {
    /// Waits until the topic has a fresh route.
    pub(super) async fn look_up(&self, shared: &Shared, topic: &str) -> Result<()> {
        check_name(topic)?;
        let (waiter, outcome) = oneshot::channel();
        {
            let mut pending = self.pending.lock();
            if shared.ledger.is_closed() {
                return Err(Error::closed("producer"));
            }
            pending.entry(topic.into()).or_default().waiters.push(waiter);
        }
        self.wake.notify_one();
        outcome.await.unwrap_or_else(|_| Err(Error::closed("producer")))
    }

    /// Keeps a copy of the record until its topic has a route. `None` if it has one by now.
    pub(super) fn park(
        &self,
        shared: &Shared,
        measured: Measured<'_>,
        memory: OwnedSemaphorePermit,
    ) -> Result<Option<Delivery>> {
        let Measured { record, size, timestamp } = measured;
        check_name(record.topic())?;
        let mut pending = self.pending.lock();
        if shared.routes.load().contains_key(record.topic()) {
            return Ok(None);
        }
        let ticket = shared.ledger.ticket().ok_or_else(|| Error::closed("producer"))?;
        let (place, delivery) = oneshot::channel();
        let parked = Parked { record: record.clone().into_owned(), size, timestamp, memory, ticket, place };
        pending.entry(record.topic().into()).or_default().parked.push_back(parked);
        self.wake.notify_one();
        Ok(Some(Delivery::parked(delivery)))
    }

    /// Fails all that is waiting. Call it after the ledger has closed.
    pub(super) fn abandon(&self) {
        let pending = mem::take(&mut *self.pending.lock());
        for parked in pending.into_values().flat_map(|lookup| lookup.parked) {
            parked.ticket.record_failure(1, &Error::closed("producer"));
        }
    }
}

pub(super) struct Router<'a> {
    shared: &'a Shared,
    next_intake_id: usize,
    found_missing: BTreeMap<Arc<str>, Instant>,
}

impl<'a> Router<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, next_intake_id: 0, found_missing: BTreeMap::new() }
    }

    /// Runs until it is dropped.
    pub(super) async fn run(mut self) {
        let shared = self.shared;
        let routed = || Wanted { names: shared.routes.load().keys().cloned().collect(), pattern: None };
        let next_refresh = || shared.lookups.refresher.next(&shared.cluster, routed);
        let mut refresh = Box::pin(next_refresh());
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some((name, topic)) = running.next() => self.finish_lookup(name, topic),
                () = shared.lookups.wake.notified() => {
                    running.extend(self.start_lookups().into_iter().map(|(name, grace)| async move {
                        let names = [Arc::clone(&name)];
                        let topics = shared.cluster.require_topics(&names, grace, shared.settings.delivery_timeout);
                        (name, topics.await.map(|mut topics| topics.remove(0)))
                    }));
                }
                topics = &mut refresh => {
                    self.apply_refresh(topics);
                    refresh.set(next_refresh());
                }
            }
        }
    }

    /// The topics to ask about, each with its grace period.
    fn start_lookups(&mut self) -> Vec<(Arc<str>, Duration)> {
        self.found_missing.retain(|_, when| when.elapsed() < MISSING_MEMORY);
        let grace =
            |name| if self.found_missing.contains_key(name) { Duration::ZERO } else { NEW_TOPIC_GRACE };
        let mut pending = self.shared.lookups.pending.lock();
        let new = pending
            .iter_mut()
            .filter_map(|(name, lookup)| (!mem::replace(&mut lookup.started, true)).then_some(name));
        new.map(|name| (name.clone(), grace(name))).collect()
    }

    fn finish_lookup(&mut self, name: Arc<str>, topic: Result<Arc<Topic>>) {
        let shared = self.shared;
        let route = topic.map(|topic| self.route_for(topic, None));
        if route.is_err() {
            self.found_missing.insert(name.clone(), Instant::now());
        }
        // The route goes public only when no parked record is left, so none is overtaken.
        let waiters = loop {
            let mut pending = shared.lookups.pending.lock();
            let parked =
                pending.get_mut(&name).map(|lookup| mem::take(&mut lookup.parked)).unwrap_or_default();
            if parked.is_empty() {
                self.publish(route.iter().cloned());
                break pending.remove(&name).map(|lookup| lookup.waiters).unwrap_or_default();
            }
            drop(pending);
            parked.into_iter().for_each(|parked| self.unpark(parked, route.as_deref()));
        };
        for waiter in waiters {
            let _ = waiter.send(route.clone().map(drop));
        }
    }

    fn unpark(&self, parked: Parked, route: Result<&Route, &Error>) {
        let shared = self.shared;
        let Parked { record, size, timestamp, memory, ticket, place } = parked;
        let measured = Measured { record: &record, size, timestamp };
        let placed = route.map_err(Error::clone).and_then(|route| {
            let intake = call_user("the partitioner", || route.place(measured, &*shared.partitioner))
                .unwrap_or_else(|| Err(Error::invalid("the partitioner panicked on this record")))?;
            let prepaid = Prepaid { memory, ticket: Some(ticket.clone()) };
            intake.append(shared, measured, Some(prepaid)).map_err(|_| Error::closed("producer"))
        });
        if let Err(error) = &placed {
            shared.report_failure(record.with_timestamp(timestamp), error);
            ticket.record_failure(1, error);
        }
        let _ = place.send(placed);
    }

    /// A topic that is not listed keeps its route and its records: an answer can leave it out for a moment.
    fn apply_refresh(&mut self, topics: Survey) {
        let old = self.shared.routes.load_full();
        let routes: Vec<_> = (topics.into_iter())
            .filter_map(|(name, topic)| match topic {
                Ok(topic) => Some(self.route_for(topic, None)),
                Err(error) => Some(self.route_for(old.get(&name)?.topic.clone(), Some(error))),
            })
            .collect();
        self.publish(routes);
    }

    fn route_for(&mut self, topic: Arc<Topic>, trouble: Option<Error>) -> Arc<Route> {
        let shared = self.shared;
        let mut intakes =
            shared.routes.load().get(&topic.name).map(|old| old.intakes.clone()).unwrap_or_default();
        for partition in intakes.len() as u32..topic.partition_count() {
            let partition = TopicPartition::of(&topic.name, partition);
            intakes.push(Arc::new(Intake::new(
                partition,
                self.next_intake_id,
                shared.settings.batch_bytes(),
            )));
            self.next_intake_id += 1;
        }
        Arc::new(Route::new(topic, intakes, trouble, shared.cluster.random()))
    }

    fn publish(&self, changed: impl IntoIterator<Item = Arc<Route>>) {
        let mut routes = BTreeMap::clone(&self.shared.routes.load());
        routes.extend(changed.into_iter().map(|route| (route.topic.name.clone(), route)));
        self.shared.routes.store(Arc::new(routes));
        self.shared.tell_driver(|news| news.leaders_changed = true);
    }
}
