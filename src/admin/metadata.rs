//! One Metadata response, as the broker gave it.

use super::cluster::brokers_of;
use super::{Admin, BrokerDescription, Results, TopicDescription};
use crate::topic::check_name;
use crate::wire::messages::{MetadataRequest, MetadataRequestTopic};
use crate::{Error, Result};

/// Which topics [`Admin::metadata`] asks about.
///
/// No part of the API: it is only for `ottla-rdkafka`.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MetadataTopics {
    /// Every topic that this client may describe.
    All,
    /// These topics. With none, the response has only the brokers.
    Named(Vec<String>),
    /// These topics. A broker with `auto.create.topics.enable` creates those that are missing, and a later
    /// response lists them.
    NamedOrCreated(Vec<String>),
}

/// What one broker knows of the cluster.
///
/// No part of the API: it is only for `ottla-rdkafka`.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metadata {
    /// The cluster's id.
    pub cluster_id: Option<String>,
    /// The brokers that are running, by id.
    pub brokers: Vec<BrokerDescription>,
    /// Each topic, or the broker's error for it.
    pub topics: Results<String, TopicDescription>,
}

impl Admin {
    /// The brokers and some topics, from one request. Unlike [`describe_topics`](Self::describe_topics), it does
    /// not retry a topic that has an error.
    ///
    /// If the call is cancelled, a topic that it asks to have created may be created anyway.
    ///
    /// No part of the API: it is only for `ottla-rdkafka`.
    #[doc(hidden)]
    pub async fn metadata(&self, topics: MetadataTopics) -> Result<Metadata> {
        let (names, may_create) = match topics {
            MetadataTopics::All => (None, false),
            MetadataTopics::Named(names) => (Some(names), false),
            MetadataTopics::NamedOrCreated(names) => (Some(names), true),
        };
        names.iter().flatten().try_for_each(|name| check_name(name))?;
        let named = |name| MetadataRequestTopic { name: Some(name), ..Default::default() };
        let topics = names.map(|names| names.into_iter().map(named).collect());
        let request =
            MetadataRequest { allow_auto_topic_creation: may_create, ..MetadataRequest::about(topics) };
        let attempt = || async {
            // The first response of a new client must go through the cache, which notes the cluster's id.
            if self.cluster.brokers().is_empty() {
                self.cluster.refresh(&[]).await?;
            }
            self.send_metadata(&request).await
        };
        let response = self.cluster.retry(self.timeout, attempt).await;
        let response = response.map_err(|error| error.context("cannot get metadata"))?;

        let topics = response.topics.into_iter().filter_map(|topic| {
            let checked = Error::check(topic.error_code);
            let topic = TopicDescription::from_wire(topic)?;
            Some((topic.name.clone(), checked.map(|()| topic)))
        });
        Ok(Metadata {
            cluster_id: response.cluster_id,
            brokers: brokers_of(response.brokers)?,
            topics: Results(topics.collect()).context(|name| format!("topic {name:?}")),
        })
    }
}
