//! Keeps the routes true: looks up topics when they are first used, and again as the cluster changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use super::intake::{Intake, Measured, Prepaid};
use super::lookups::Parked;
use super::route::Route;
use super::routes::Routes;
use super::shared::Shared;
use crate::batch::MAX_GATHERED_BYTES;
use crate::client::{Backoff, NEW_TOPIC_GRACE, Topic, TopicFilter, TopicMetadataResults};
use crate::sync::call_user;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// A look-up's answer serves again for this long, so that a loop of bad records asks only now and then.
const ANSWER_LIFETIME: Duration = Duration::from_millis(500);
/// For this long after a topic was found missing, the next record for it fails without a grace period.
const MISSING_MEMORY: Duration = Duration::from_secs(10);

/// The producer's request has a header, and names a topic and a partition, around each batch.
const REQUEST_OVERHEAD_BYTES: usize = 512;

pub(super) struct Router<'a> {
    shared: &'a Shared,
    /// When each topic was last looked up, and why that failed.
    recent: BTreeMap<Arc<str>, (Instant, Option<Error>)>,
    next_intake_id: usize,
}

/// Topics that were first wanted together, and that one Metadata request asks about.
struct Search {
    /// Each with the time until which it may be merely new to the brokers.
    names: Vec<(Arc<str>, Instant)>,
    deadline: Instant,
    backoff: Backoff,
    last_cause: Option<Error>,
}

type Found = Vec<(Arc<str>, Result<Arc<Topic>>)>;

impl Search {
    /// One attempt. Returns the topics whose look-up has ended, and the search for the others.
    async fn step(mut self, shared: &Shared) -> (Found, Self) {
        let cluster = &shared.cluster;
        let names = Vec::from_iter(self.names.iter().map(|(name, _)| name.clone()));
        let attempt = async {
            if self.last_cause.is_some() {
                self.backoff.pause(cluster).await;
            }
            cluster.refresh(&names).await
        };
        let topics = match timeout_at(self.deadline, attempt).await {
            Ok(Ok(topics)) => topics,
            Ok(Err(error)) => vec![Err(error); names.len()],
            Err(_) => {
                let error = Error::gave_up(shared.settings.delivery_timeout, self.last_cause.take());
                vec![Err(error.non_retriable()); names.len()]
            }
        };
        let (mut found, now) = (Found::new(), Instant::now());
        for ((name, new_until), topic) in std::mem::take(&mut self.names).into_iter().zip(topics) {
            match topic {
                Err(error) if error.kind() == ErrorKind::UnknownTopic && now >= new_until => {
                    found.push((name, Err(error.non_retriable())));
                }
                Err(error) if error.is_retriable() => {
                    self.names.push((name, new_until));
                    self.last_cause = Some(error);
                }
                topic => found.push((name, topic)),
            }
        }
        (found, self)
    }
}

impl<'a> Router<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, recent: BTreeMap::new(), next_intake_id: 0 }
    }

    /// Runs until it is dropped.
    pub(super) async fn run(mut self) {
        let shared = self.shared;
        let routed = || {
            let routes = shared.routes.load();
            let names =
                routes.values().filter(|route| !route.is_gone()).map(|route| route.topic.name.clone());
            TopicFilter { names: names.collect(), pattern: None }
        };
        let next_refresh = || shared.lookups.refresher.next(&shared.cluster, routed);
        let mut refresh = Box::pin(next_refresh());
        let mut running = FuturesUnordered::new();
        let mut next_cleaning = Instant::now();
        loop {
            if Instant::now() >= next_cleaning {
                self.recent.retain(|_, (when, _)| when.elapsed() < MISSING_MEMORY);
                next_cleaning = Instant::now() + ANSWER_LIFETIME;
            }
            tokio::select! {
                biased;
                Some((found, search)) = running.next() => {
                    let (found, search): (Found, Search) = (found, search);
                    for (name, topic) in found {
                        self.recent.insert(name.clone(), (Instant::now(), topic.clone().err()));
                        self.finish_lookup(&name, topic);
                    }
                    if !search.names.is_empty() {
                        running.push(search.step(shared));
                    }
                }
                names = shared.lookups.next() => {
                    let search = self.search_for(names);
                    if !search.names.is_empty() {
                        running.push(search.step(shared));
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

    /// Answers at once for the topics that were looked up just now.
    fn search_for(&mut self, wanted: Vec<Arc<str>>) -> Search {
        let (now, limit, mut names) = (Instant::now(), self.shared.settings.delivery_timeout, Vec::new());
        for name in wanted {
            if let Some(topic) = self.recent_answer(&name) {
                self.finish_lookup(&name, topic);
                continue;
            }
            let recent = self.recent.get(&name).filter(|(when, _)| now < *when + MISSING_MEMORY);
            let failure = recent.and_then(|(_, error)| error.as_ref());
            let was_missing = failure.is_some_and(|error| error.kind() == ErrorKind::UnknownTopic);
            names.push((name, if was_missing { now } else { now + NEW_TOPIC_GRACE.min(limit / 2) }));
        }
        Search { names, deadline: now + limit, backoff: Backoff::default(), last_cause: None }
    }

    fn finish_lookup(&mut self, name: &str, topic: Result<Arc<Topic>>) {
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

    fn apply_refresh(&mut self, topics: TopicMetadataResults) {
        let old = self.shared.routes.load_full();
        // A topic can have been forgotten while the request was under way.
        let topics = topics.into_iter().filter(|(name, _)| old.get(name).is_some());
        let routes = topics.filter_map(|(name, topic)| match topic {
            Ok(topic) => Some(self.route_for(topic)),
            Err(error) => Some(Arc::new(old.get(&name)?.troubled(error, Instant::now()))),
        });
        let routes = routes.collect();
        self.publish(routes);
        // Even if nothing has changed: lanes that still lack a leader then ask again.
        self.shared.tell_driver(|news| news.leaders_changed = true);
    }

    fn route_for(&mut self, topic: Arc<Topic>) -> Arc<Route> {
        let shared = self.shared;
        let old = shared.routes.load().get(&topic.name).cloned();
        if let Some(same) = old.clone().filter(|old| Arc::ptr_eq(&old.topic, &topic) && old.trouble.is_none())
        {
            return same;
        }
        let mut intakes = old.as_ref().map(|old| old.intakes.clone()).unwrap_or_default();
        for partition in intakes.len() as u32..topic.partition_count() {
            let partition = TopicPartition::of(&topic.name, partition);
            shared.intake_count.fetch_add(1, Ordering::Relaxed);
            let in_request = shared.settings.max_request_bytes().saturating_sub(REQUEST_OVERHEAD_BYTES);
            let size_limit = shared.settings.batch_bytes().min(MAX_GATHERED_BYTES).min(in_request);
            intakes.push(Arc::new(Intake::new(partition, self.next_intake_id, size_limit)));
            self.next_intake_id += 1;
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
        let moves_lanes = changed.iter().any(|route| old.get(&route.topic.name).is_some());
        let mut routes = Routes::clone(&old);
        for route in changed {
            routes.insert(route);
        }
        self.shared.routes.store(Arc::new(routes));
        self.shared.tell_driver(|news| news.leaders_changed |= moves_lanes);
    }
}
