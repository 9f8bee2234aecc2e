//! Questions that any broker can answer, metadata first among them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use regex_lite::Regex;
use tokio::time::Instant;

use super::{Broker, Cluster, Topic};
use crate::net::{Connection, find_missing_sasl, first_to_succeed};
use crate::wire::Request;
use crate::wire::messages::{MetadataRequest, MetadataRequestTopic, MetadataResponse};
use crate::{Error, ErrorCode, ErrorKind, Result};

/// A new topic can be unknown to some brokers for a moment. After this long, the name is wrong.
pub(crate) const NEW_TOPIC_GRACE: Duration = Duration::from_secs(3);
/// An answer can leave a topic out for a moment. One that stays missing this long has been deleted.
pub(crate) const DELETION_GRACE: Duration = Duration::from_secs(10);
/// A broker that is cut off from its cluster answers from an old view, so none is asked for ever.
const QUESTIONS_PER_BROKER: u32 = 16;
const SHORTEST_STAY: Duration = Duration::from_secs(5);

/// Topics to ask about: these names, and all that match the pattern.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    pub(crate) names: BTreeSet<Arc<str>>,
    pub(crate) pattern: Option<Regex>,
}

pub(crate) type Survey = Vec<(Arc<str>, Result<Arc<Topic>>)>;

/// The connection that look-ups go to, how many have gone there, and since when.
#[derive(Default)]
pub(super) struct Lookup(tokio::sync::Mutex<Option<(Connection, u32, Instant)>>);

impl Cluster {
    /// One attempt, at whichever broker is at hand.
    pub(crate) async fn ask_any<R: Request>(&self, request: &R) -> Result<R::Response> {
        // Another broker can answer as well, so a silent one gets little time.
        let limit = self.request_timeout.min(self.connection_settings.connect_timeout);
        self.any_connection().await?.send(request, limit).await
    }

    /// One attempt at the first question, which shows whether the listener wants SASL.
    pub(super) async fn greet(&self) -> Result<()> {
        let Err(error) = self.refresh(&[]).await else { return Ok(()) };
        let asked = self.lookup.0.lock().await.take().filter(|_| error.kind() == ErrorKind::Network);
        let Some((connection, ..)) = asked else { return Err(error) };
        Err(find_missing_sasl(connection.address(), &self.connection_settings).await.unwrap_or(error))
    }

    async fn any_connection(&self) -> Result<Connection> {
        let mut current = self.lookup.0.lock().await;
        if let Some((connection, questions, since)) = &mut *current
            && connection.is_open()
            && (*questions < QUESTIONS_PER_BROKER || since.elapsed() < SHORTEST_STAY)
        {
            *questions = questions.saturating_add(1);
            return Ok(connection.clone());
        }
        let mut addresses: Vec<_> = self.brokers().iter().map(|broker| (*broker.address).clone()).collect();
        let first = self.random() as usize % addresses.len().max(1);
        addresses.rotate_left(first);
        let other_seeds: Vec<_> =
            self.seeds.iter().filter(|seed| !addresses.contains(seed)).cloned().collect();
        addresses.extend(other_seeds);

        let attempts = addresses.iter().map(|address| self.connect(address)).collect();
        let is_refusal = |error: &Error| error.kind() == ErrorKind::Authentication;
        let connection = first_to_succeed(attempts, is_refusal).await.map_err(|errors| {
            // One address that is merely down is reason enough to try again, unless another has refused us.
            let cause = errors.into_iter().min_by_key(|error| (!is_refusal(error), !error.is_retriable()));
            cause.unwrap_or_else(|| Error::new(ErrorKind::Network, "no broker is known"))
        })?;
        *current = Some((connection.clone(), 1, Instant::now()));
        Ok(connection)
    }

    /// Asks once about these topics, and returns a result for each, in order.
    pub(crate) async fn refresh(&self, names: &[Arc<str>]) -> Result<Vec<Result<Arc<Topic>>>> {
        let topics = names
            .iter()
            .map(|name| MetadataRequestTopic { name: Some(name.to_string()), ..Default::default() });
        let response = self.ask_metadata(Some(topics.collect())).await?;
        self.metadata.lock().update(Instant::now(), names, response)
    }

    /// Asks once about the wanted topics, and returns a result for each by its name.
    pub(crate) async fn survey(&self, wanted: Wanted) -> Result<Survey> {
        let Wanted { mut names, pattern } = wanted;
        let Some(pattern) = pattern else {
            let names = Vec::from_iter(names);
            let topics = self.refresh(&names).await?;
            return Ok(names.into_iter().zip(topics).collect());
        };
        let response = self.ask_metadata(None).await?;
        let listed = response
            .topics
            .iter()
            .filter(|topic| !topic.is_internal)
            .filter_map(|topic| topic.name.as_deref());
        names.extend(listed.filter(|name| pattern.is_match(name)).map(Arc::from));
        let names = Vec::from_iter(names);
        let topics = self.metadata.lock().update(Instant::now(), &names, response)?;
        Ok(names.into_iter().zip(topics).collect())
    }

    async fn ask_metadata(&self, topics: Option<Vec<MetadataRequestTopic>>) -> Result<MetadataResponse> {
        let response = self.ask_any(&MetadataRequest::about(topics)).await?;
        if response.error_code == ErrorCode::REBOOTSTRAP_REQUIRED {
            self.metadata.lock().brokers.clear();
            *self.lookup.0.lock().await = None;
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
                Err(error.definite())
            }
            topic => topic,
        };
        self.retry(limit, || async { self.refresh(names).await?.into_iter().map(judge).collect() }).await
    }

    /// The topic as last heard of.
    pub(crate) fn known_topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.metadata.lock().topic(name)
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
