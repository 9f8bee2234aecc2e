//! Keeps the routes true: looks up topics when they are first used, and again as the cluster changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::intake::{Intake, Measured, Prepaid};
use super::lookups::Parked;
use super::route::Route;
use super::shared::Shared;
use crate::batch::MAX_GATHERED_BYTES;
use crate::client::{NEW_TOPIC_GRACE, Survey, Topic, Wanted};
use crate::sync::call_user;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// A look-up's answer serves again for this long, so that a loop of bad records asks only now and then.
const ANSWER_LIFETIME: Duration = Duration::from_millis(500);
/// For this long after a topic was found missing, the next record for it fails without a grace period.
const MISSING_MEMORY: Duration = Duration::from_secs(10);

pub(super) struct Router<'a> {
    shared: &'a Shared,
    /// When each topic was last looked up, and why that failed.
    recent: BTreeMap<Arc<str>, (Instant, Option<Error>)>,
}

impl<'a> Router<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, recent: BTreeMap::new() }
    }

    /// Runs until it is dropped.
    pub(super) async fn run(mut self) {
        let shared = self.shared;
        let routed = || {
            let routes = shared.routes.load();
            let names =
                routes.values().filter(|route| !route.is_gone()).map(|route| route.topic.name.clone());
            Wanted { names: names.collect(), pattern: None }
        };
        let next_refresh = || shared.lookups.refresher.next(&shared.cluster, routed);
        let mut refresh = Box::pin(next_refresh());
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some((name, topic)) = running.next() => {
                    let (name, topic): (Arc<str>, Result<_>) = (name, topic);
                    self.recent.insert(name.clone(), (Instant::now(), topic.clone().err()));
                    self.finish_lookup(&name, topic);
                }
                names = shared.lookups.next() => {
                    self.recent.retain(|_, (when, _)| when.elapsed() < MISSING_MEMORY);
                    for name in names {
                        match self.recent_answer(&name) {
                            Some(topic) => self.finish_lookup(&name, topic),
                            None => running.push(self.look_up(name)),
                        }
                    }
                }
                topics = &mut refresh => {
                    self.apply_refresh(topics);
                    refresh.set(next_refresh());
                }
            }
        }
    }

    /// The client may know better by now, as when it has just created the topic.
    fn recent_answer(&self, name: &str) -> Option<Result<Arc<Topic>>> {
        let (_, error) = self.recent.get(name).filter(|(when, _)| when.elapsed() < ANSWER_LIFETIME)?;
        self.shared.cluster.known_topic(name).map(Ok).or(error.clone().map(Err))
    }

    fn look_up(&self, name: Arc<str>) -> impl Future<Output = (Arc<str>, Result<Arc<Topic>>)> + use<'a> {
        let failure = self.recent.get(&name).and_then(|(_, error)| error.as_ref());
        let was_missing = failure.is_some_and(|error| error.kind() == ErrorKind::UnknownTopic);
        let (shared, grace) = (self.shared, if was_missing { Duration::ZERO } else { NEW_TOPIC_GRACE });
        async move {
            let names = [name.clone()];
            let topics = shared.cluster.require_topics(&names, grace, shared.settings.delivery_timeout).await;
            (name, topics.map(|mut topics| topics.remove(0)))
        }
    }

    fn finish_lookup(&self, name: &str, topic: Result<Arc<Topic>>) {
        let route = topic.map(|topic| self.route_for(topic));
        let unpark = |parked| self.unpark(parked, route.as_deref());
        self.shared
            .lookups
            .finish(name, &route.clone().map(drop), unpark, || self.publish(route.iter().cloned().collect()));
    }

    fn unpark(&self, parked: Parked, route: Result<&Route, &Error>) {
        let shared = self.shared;
        let Parked { record, size, timestamp, memory, ticket, accepted, place } = parked;
        let measured = Measured { record: &record, size, timestamp };
        let placed = route.map_err(Error::clone).and_then(|route| {
            let intake = call_user("the partitioner", || route.place(measured, &*shared.partitioner))
                .unwrap_or_else(|| Err(Error::invalid("the partitioner panicked on this record")))?;
            let prepaid = Prepaid { memory, accepted: Some((ticket.clone(), accepted)) };
            intake.append_prepaid(shared, measured, prepaid).map_err(|_| Error::closed("producer"))
        });
        if let Err(error) = &placed {
            shared.report_failure(record.with_timestamp(timestamp), error);
            shared.meters.failed_records.add(1);
            ticket.record_failure(1, error);
        }
        let _ = place.send(placed);
    }

    fn apply_refresh(&self, topics: Survey) {
        let old = self.shared.routes.load_full();
        let routes = topics.into_iter().filter_map(|(name, topic)| match topic {
            Ok(topic) => Some(self.route_for(topic)),
            Err(error) => Some(Arc::new(old.get(&name)?.troubled(error, Instant::now()))),
        });
        let routes = routes.collect();
        self.publish(routes);
        // Even if nothing has changed: lanes that still lack a leader then ask again.
        self.shared.tell_driver(|news| news.leaders_changed = true);
    }

    fn route_for(&self, topic: Arc<Topic>) -> Arc<Route> {
        let shared = self.shared;
        let old = shared.routes.load().get(&topic.name).cloned();
        if let Some(same) = old.clone().filter(|old| Arc::ptr_eq(&old.topic, &topic) && old.trouble.is_none())
        {
            return same;
        }
        let mut intakes = old.as_ref().map(|old| old.intakes.clone()).unwrap_or_default();
        for partition in intakes.len() as u32..topic.partition_count() {
            let partition = TopicPartition::of(&topic.name, partition);
            let id = shared.intake_count.fetch_add(1, Ordering::Relaxed);
            let size_limit = shared.settings.batch_bytes().min(MAX_GATHERED_BYTES);
            intakes.push(Arc::new(Intake::new(partition, id, size_limit)));
        }
        Arc::new(Route::new(topic, intakes, old.as_deref(), shared.cluster.random()))
    }

    fn publish(&self, mut changed: Vec<Arc<Route>>) {
        let old = self.shared.routes.load_full();
        changed.retain(|route| old.get(&route.topic.name).is_none_or(|old| !Arc::ptr_eq(old, route)));
        if changed.is_empty() {
            return;
        }
        // A topic that is new has no lanes to move.
        let moves_lanes = changed.iter().any(|route| old.contains_key(&route.topic.name));
        let mut routes = BTreeMap::clone(&old);
        routes.extend(changed.into_iter().map(|route| (route.topic.name.clone(), route)));
        self.shared.routes.store(Arc::new(routes));
        self.shared.tell_driver(|news| news.leaders_changed |= moves_lanes);
    }
}
