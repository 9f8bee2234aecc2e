//! Waiting until every broker shows a change.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::Admin;
use crate::client::{Broker, NEW_TOPIC_GRACE};
use crate::wire::Request;
use crate::wire::messages::{MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataTopic};
use crate::{Error, ErrorCode, ErrorKind};

impl Admin {
    /// Brokers hear of a change one by one. This waits a little for each to show it, so that the
    /// caller's next step sees it wherever it asks. A broker that fails or lags holds up nothing more.
    pub(super) async fn settle<R: Request>(
        &self,
        brokers: Vec<Broker>,
        request: &R,
        is_shown: impl Fn(R::Response) -> bool,
    ) {
        let is_shown = &is_shown;
        let wait_for = |broker: Broker| async move {
            let look = || async {
                let response =
                    self.ask(&self.cluster.pool, &broker, request).await.map_err(Error::non_retriable)?;
                if is_shown(response) { Ok(()) } else { Err(Error::new(ErrorKind::Timeout, "it is behind")) }
            };
            if let Err(error) = self.cluster.retry(NEW_TOPIC_GRACE.min(self.timeout), look).await {
                tracing::debug!(broker = broker.id, %error, "a broker has not shown a change");
            }
        };
        join_all(brokers.into_iter().map(wait_for)).await;
    }

    /// [`settle`](Self::settle), for a change that shows in the metadata of these topics.
    pub(super) async fn settle_topics(
        &self,
        names: BTreeSet<String>,
        is_shown: impl Fn(&str, &MetadataTopic) -> bool,
    ) {
        if names.is_empty() {
            return;
        }
        let topics =
            names.into_iter().map(|name| MetadataRequestTopic { name: Some(name), ..Default::default() });
        let request = MetadataRequest::about(Some(topics.collect()));
        let all_shown = |response: MetadataResponse| {
            response.topics.iter().all(|topic| {
                topic.error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED
                    || is_shown(topic.name.as_deref().unwrap_or_default(), topic)
            })
        };
        self.settle(self.cluster.brokers(), &request, all_shown).await;
    }
}
