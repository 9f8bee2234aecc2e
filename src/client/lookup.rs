//! Questions that any broker can answer, metadata first among them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use regex_lite::Regex;
use tokio::time::{Instant, timeout};

use super::identity::REPLACEMENT_GRACE;
use super::{Broker, Cluster, Topic};
use crate::net::{Connection, find_missing_sasl, first_to_succeed};
use crate::wire::Request;
use crate::wire::messages::{MetadataRequest, MetadataRequestTopic, MetadataResponse};
use crate::{Error, ErrorCode, ErrorKind, Result};

/// A new topic can be unknown to some brokers for a moment. After this long, the name is wrong.
pub(crate) const NEW_TOPIC_GRACE: Duration = Duration::from_secs(3);
/// A broker that is cut off from its cluster answers from an old view, so none is asked for ever.
const QUESTIONS_PER_BROKER: u32 = 16;
const SHORTEST_STAY: Duration = Duration::from_secs(5);
/// Just under the longest pause of a `Backoff`, so that a lone asker's attempts are all real.
const LONGEST_SHARED_FAILURE: Duration = Duration::from_millis(750);

/// Topics to ask about: these names, and all that match the pattern.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopicFilter {
    pub(crate) names: BTreeSet<Arc<str>>,
    pub(crate) pattern: Option<Regex>,
}

pub(crate) type TopicMetadataResults = Vec<(Arc<str>, Result<Arc<Topic>>)>;

#[derive(Default)]
pub(super) struct Lookup(tokio::sync::Mutex<Contact>);

#[derive(Default)]
enum Contact {
    #[default]
    None,
    /// The connection that look-ups go to, how many have gone there, and since when.
    Open { connection: Connection, questions: u32, since: Instant },
    /// No broker could be reached. Until `shared_until`, askers get `cause`, or each would dial every broker.
    Lost { cause: Error, since: Instant, shared_until: Instant },
}

impl Contact {
    fn lose(&mut self, cause: &Error, now: Instant) {
        // A refusal ends its call, and the next may bring new credentials.
        if !cause.is_retriable() {
            *self = Self::None;
            return;
        }
        let since = if let Self::Lost { since, .. } = *self { since } else { now };
        let shared_until = now + ((now - since) / 2).min(LONGEST_SHARED_FAILURE);
        *self = Self::Lost { cause: cause.clone(), since, shared_until };
    }
}

impl Cluster {
    /// One attempt, at whichever broker is at hand. Each broker gets the whole request timeout. But while
    /// one is silent the request also goes to another, since any can answer it.
    pub(crate) async fn ask_any<R: Request>(&self, request: &R) -> Result<R::Response> {
        let head_start = (self.request_timeout / 3).min(self.connection_settings.connect_timeout);
        let mut connection = self.any_connection().await?;
        let mut responses = FuturesUnordered::new();
        loop {
            // A connection that has been idle may be dead, and the call may meet more dead ones after it.
            let may_be_dead = connection.idle_time() >= Duration::from_secs(1);
            let head_start = if may_be_dead { head_start / 4 } else { head_start };
            responses.push(connection.send(request, self.request_timeout));
            if let Ok(Some(response)) = timeout(head_start, responses.next()).await {
                return response;
            }
            connection = tokio::select! {
                biased;
                Some(response) = responses.next() => return response,
                Ok(other) = self.connection_other_than(&connection) => other,
            };
        }
    }

    async fn connection_other_than(&self, silent: &Connection) -> Result<Connection> {
        {
            let mut contact = self.lookup.0.lock().await;
            if matches!(&*contact, Contact::Open { connection, .. } if connection.is_same(silent)) {
                *contact = Contact::None;
            }
        }
        self.any_connection().await
    }

    /// One attempt at the first question, which shows whether the listener wants SASL.
    pub(super) async fn greet(&self) -> Result<()> {
        let Err(error) = self.refresh(&[]).await else { return Ok(()) };
        let asked = std::mem::take(&mut *self.lookup.0.lock().await);
        let (Contact::Open { connection, .. }, ErrorKind::Network) = (asked, error.kind()) else {
            return Err(error);
        };
        Err(find_missing_sasl(connection.address(), &self.connection_settings).await.unwrap_or(error))
    }

    async fn any_connection(&self) -> Result<Connection> {
        let mut contact = self.lookup.0.lock().await;
        match &mut *contact {
            Contact::Open { connection, questions, since }
                if connection.is_open()
                    && (*questions < QUESTIONS_PER_BROKER || since.elapsed() < SHORTEST_STAY) =>
            {
                *questions = questions.saturating_add(1);
                return Ok(connection.clone());
            }
            Contact::Lost { cause, shared_until, .. } if Instant::now() < *shared_until => {
                return Err(cause.clone());
            }
            _ => {}
        }
        self.metadata.lock().cluster_at_bootstrap = None;
        let mut connection = self.connect_to_any().await;
        let is_long_lost =
            matches!(&*contact, Contact::Lost { since, .. } if since.elapsed() >= REPLACEMENT_GRACE);
        if connection.is_err() && is_long_lost && self.follow_replacement() {
            connection = self.connect_to_any().await;
        }
        let connection = connection.inspect_err(|cause| contact.lose(cause, Instant::now()))?;
        *contact = Contact::Open { connection: connection.clone(), questions: 1, since: Instant::now() };
        Ok(connection)
    }

    async fn connect_to_any(&self) -> Result<Connection> {
        let mut addresses: Vec<_> = self.brokers().iter().map(|broker| (*broker.address).clone()).collect();
        let first = self.random() as usize % addresses.len().max(1);
        addresses.rotate_left(first);
        let other_seeds: Vec<_> =
            self.seeds.iter().filter(|seed| !addresses.contains(seed)).cloned().collect();
        addresses.extend(other_seeds);

        let attempts = addresses.iter().map(|address| self.connect(address)).collect();
        let is_refusal = |error: &Error| error.kind() == ErrorKind::Authentication;
        first_to_succeed(attempts, is_refusal).await.map_err(|errors| {
            // One address that is merely down is reason enough to try again, unless another has refused us.
            let cause = errors.into_iter().min_by_key(|error| (!is_refusal(error), !error.is_retriable()));
            cause.unwrap_or_else(|| Error::new(ErrorKind::Network, "no broker is known"))
        })
    }

    /// Asks once about these topics, and returns a result for each, in order.
    pub(crate) async fn refresh(&self, names: &[Arc<str>]) -> Result<Vec<Result<Arc<Topic>>>> {
        let topics = names
            .iter()
            .map(|name| MetadataRequestTopic { name: Some(name.to_string()), ..Default::default() });
        let asked = Instant::now();
        let response = self.ask_metadata(Some(topics.collect())).await?;
        self.metadata.lock().update(asked, names, response)
    }

    /// Asks once about the wanted topics, and returns a result for each by its name.
    pub(crate) async fn fetch_metadata(&self, wanted: TopicFilter) -> Result<TopicMetadataResults> {
        let TopicFilter { mut names, pattern } = wanted;
        let Some(pattern) = pattern else {
            let names = Vec::from_iter(names);
            let topics = self.refresh(&names).await?;
            return Ok(names.into_iter().zip(topics).collect());
        };
        let asked = Instant::now();
        let response = self.ask_metadata(None).await?;
        let listed = response
            .topics
            .iter()
            .filter(|topic| !topic.is_internal)
            .filter_map(|topic| topic.name.as_deref());
        names.extend(listed.filter(|name| pattern.is_match(name)).map(Arc::from));
        let names = Vec::from_iter(names);
        let topics = self.metadata.lock().update(asked, &names, response)?;
        Ok(names.into_iter().zip(topics).collect())
    }

    async fn ask_metadata(&self, topics: Option<Vec<MetadataRequestTopic>>) -> Result<MetadataResponse> {
        let response = self.ask_any(&MetadataRequest::about(topics)).await?;
        if response.error_code == ErrorCode::REBOOTSTRAP_REQUIRED {
            self.metadata.lock().brokers.clear();
            *self.lookup.0.lock().await = Contact::None;
        }
        Ok(response)
    }

    /// Fresh metadata for topics that must exist. One that is still unknown after `grace` is an error.
    pub(crate) async fn require_topics(
        &self,
        names: &[Arc<str>],
        grace: Duration,
        limit: Duration,
    ) -> Result<Vec<Arc<Topic>>> {
        let patient_until = Instant::now() + grace.min(limit / 2);
        let judge = |topic: Result<Arc<Topic>>| match topic {
            Err(error) if error.kind() == ErrorKind::UnknownTopic && Instant::now() >= patient_until => {
                Err(error.non_retriable())
            }
            topic => topic,
        };
        self.retry(limit, || async { self.refresh(names).await?.into_iter().map(judge).collect() }).await
    }

    /// The topic as last heard of.
    pub(crate) fn known_topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.metadata.lock().topic(name)
    }

    /// For topics that this client has deleted.
    pub(crate) fn forget_topic(&self, name: &str) {
        self.metadata.lock().forget_topic(name);
    }

    pub(crate) fn broker(&self, id: i32) -> Option<Broker> {
        self.metadata.lock().brokers.get(&id).cloned()
    }

    /// The brokers as last heard of.
    pub(crate) fn brokers(&self) -> Vec<Broker> {
        self.metadata.lock().brokers.values().cloned().collect()
    }

    /// The broker that takes changes to topics. Under KRaft it is any broker, which passes them on.
    pub(crate) async fn controller(&self) -> Result<Broker> {
        self.refresh(&[]).await?;
        let metadata = self.metadata.lock();
        let controller = metadata.brokers.get(&metadata.controller_id).cloned();
        controller
            .ok_or_else(|| Error::broker(ErrorCode::NOT_CONTROLLER, None).context("no controller is known"))
    }
}
