//! The group's delivery limit, and the errors for a record that has reached it.
//!
//! No response says that a delivery is a record's last, so the limit comes from the group's configs.

use std::time::Duration;

use tokio::time::sleep;

use super::shared::Shared;
use crate::client::Cluster;
use crate::wire::messages::{DescribeConfigsRequest, DescribeConfigsResource, config_resource};
use crate::{Error, ErrorKind, Result, TopicPartition};

const CONFIG: &str = "share.delivery.count.limit";
const KAFKAS_DEFAULT: u16 = 5;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// An operator can change the limit while the group runs.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(60);

/// Keeps the limit up to date. Runs until it is dropped.
pub(super) async fn follow(shared: &Shared, cluster: &Cluster) {
    // A consumer can start while the cluster is down. Its first fetch must still find the limit known.
    shared.wait_for(|state| state.is_member.then_some(())).await;
    loop {
        let found = cluster.retry(LOOKUP_TIMEOUT, || look_up(cluster, &shared.settings.group)).await;
        let (limit, again) = match found {
            Ok(limit) => (Some(limit.unwrap_or(KAFKAS_DEFAULT)), Some(LOOKUP_INTERVAL)),
            Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Unsupported) => {
                tracing::info!(%error, "assuming that {CONFIG} is {KAFKAS_DEFAULT}");
                (Some(KAFKAS_DEFAULT), None)
            }
            Err(error) => {
                tracing::debug!(%error, "cannot read {CONFIG}");
                (None, Some(LOOKUP_TIMEOUT))
            }
        };
        shared.change(|state| {
            state.delivery_limit = limit.or(state.delivery_limit);
            state.has_asked_for_delivery_limit = true;
        });
        match again {
            Some(wait) => sleep(wait).await,
            None => return std::future::pending().await,
        }
    }
}

/// `None` on a broker that has no such group config.
async fn look_up(cluster: &Cluster, group: &str) -> Result<Option<u16>> {
    let resource = DescribeConfigsResource {
        resource_type: config_resource::GROUP,
        resource_name: group.to_owned(),
        configuration_keys: None,
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let response = cluster.send_to_any_broker(&request).await?;
    let Some(described) = response.results.first() else { return Ok(None) };
    Error::check_with_message(described.error_code, &described.error_message)?;
    let config = described.configs.iter().find(|config| config.name == CONFIG);
    Ok(config.and_then(|config| config.value.as_ref()?.parse().ok()))
}

pub(crate) fn at_delivery_limit(partition: &TopicPartition, offset: i64, outcome: &str) -> Error {
    let text =
        format!("offset {offset} of {partition} is in the last delivery that {CONFIG} allows, and {outcome}");
    Error::new(ErrorKind::Handler, text).at(partition, offset)
}

pub(super) fn dropped_at_delivery_limit(partition: &TopicPartition, offset: i64) -> Error {
    at_delivery_limit(partition, offset, "it is released unfinished, so the broker drops it").with_remedy(
        "keep such records with a run's dead-letter topic, or with is_last_delivery and take_last_deliveries",
    )
}
