//! Keeps a client on one cluster.
//!
//! An address can start to lead to another cluster, as when a pod's IP address is reused. So each new
//! connection is checked against the known cluster id: by the broker itself (KIP-1242), or else with a
//! Metadata request. A broker of another cluster counts as unreachable.
//!
//! The client moves to another cluster only if a bootstrap address leads there, no broker of the known
//! cluster has responded for [`REPLACEMENT_GRACE`], and the user has not pinned the id. The cluster epoch
//! then rises. That closes every connection, and makes every topic count as recreated.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Cluster;
use crate::collections::SortedMap;
use crate::net::{Address, Connection, Destination};
use crate::topic::{TopicId, Uuid};
use crate::{Error, ErrorKind, Event, Result};

/// A cluster that is silent for less than this may only be restarting.
pub(super) const REPLACEMENT_GRACE: Duration = Duration::from_secs(5);
/// A response that takes longer than this has been held up.
pub(crate) const PROMPT_RESPONSE: Duration = Duration::from_millis(250);
/// Creating a topic takes at least this long, which is the default of `controller.quorum.append.linger.ms`. So offsets
/// that are stored by name within this time of a check of the topic's id need no second check.
pub(crate) const MIN_RECREATION_TIME: Duration = Duration::from_millis(25);

impl Cluster {
    /// How often the cluster has been replaced by another.
    pub(crate) fn epoch(&self) -> u32 {
        self.connection_settings.cluster_status.epoch()
    }

    /// Returns those of `topics` that may no longer have the given id. A request about them must not be sent
    /// on `connection`, because it could reach another topic of the same name.
    ///
    /// If the request `is_by_id`, the broker checks the ids, and no Metadata request is needed.
    pub(crate) async fn outdated_topics<'a>(
        &self,
        connection: &Connection,
        is_by_id: bool,
        topics: impl IntoIterator<Item = (&'a str, TopicId)>,
    ) -> Result<BTreeSet<Arc<str>>> {
        let mut outdated = BTreeSet::new();
        let mut to_check = Vec::new();
        for (name, id) in topics {
            if connection.cluster_epoch != Some(id.cluster_epoch) {
                outdated.insert(name.into());
            } else if !is_by_id && id.uuid != Uuid::NONE {
                to_check.push((name, id));
            }
        }
        if !to_check.is_empty() {
            self.check_topic_ids(to_check.into(), &mut outdated).await?;
        }
        Ok(outdated)
    }

    /// Adds to `outdated` each topic that fresh metadata does not confirm to have the expected id.
    async fn check_topic_ids(
        &self,
        expected: SortedMap<&str, TopicId>,
        outdated: &mut BTreeSet<Arc<str>>,
    ) -> Result<()> {
        let mut names = Vec::new();
        for (name, _) in &expected {
            names.push(Arc::from(*name));
        }
        let sent = Instant::now();
        let mut found = self.refresh(&names).await?;
        // A response that was delayed, as by a pause of this process, may be out of date already.
        if sent.elapsed() > PROMPT_RESPONSE {
            found = self.refresh(&names).await?;
        }
        for ((name, id), topic) in expected.iter().zip(&found) {
            let is_outdated = match topic {
                Ok(topic) => topic.id.differs_from(*id),
                Err(error) => error.is_retriable(),
            };
            if is_outdated {
                outdated.insert(Arc::from(*name));
            }
        }
        Ok(())
    }

    /// Opens a connection, and makes sure that it leads to our cluster.
    pub(super) async fn open_checked(&self, address: &Address) -> Result<Connection> {
        let (epoch, expected, node_id) = {
            let metadata = self.metadata.lock();
            let expected = self.pinned_cluster_id.clone().or(metadata.cluster_id.clone());
            (self.epoch(), expected, metadata.broker_at(address))
        };
        let destination =
            expected.clone().zip(node_id).map(|(cluster_id, node_id)| Destination { cluster_id, node_id });
        let connection = Connection::open(address, destination, &self.connection_settings).await?;
        if let Some(expected) = expected.filter(|_| !connection.has_confirmed_destination) {
            let actual = connection.fetch_cluster_id(self.request_timeout).await?;
            self.check_cluster_id(address, &expected, actual)?;
        }
        Ok(connection.in_cluster(epoch))
    }

    fn check_cluster_id(&self, address: &Address, expected: &str, actual: Option<String>) -> Result<()> {
        let is_pinned = self.pinned_cluster_id.is_some();
        // A broker that reports no cluster id is accepted, unless the user has pinned one.
        if actual.as_deref().map_or(!is_pinned, |actual| actual == expected) {
            return Ok(());
        }
        let mut metadata = self.metadata.lock();
        let found =
            actual.as_ref().map_or("a cluster without an id".to_owned(), |id| format!("cluster {id:?}"));
        let text = format!("broker {address}: it belongs to {found}, and not to cluster {expected:?}");
        if is_pinned && metadata.cluster_id.is_none() {
            return Err(Error::invalid(text).with_remedy("check the address, or the pinned cluster id"));
        }
        // Since this connection was opened, we may have moved to that very cluster.
        if !is_pinned && self.bootstrap_addresses.contains(address) && metadata.cluster_id != actual {
            metadata.cluster_at_bootstrap = actual;
        }
        Err(Error::new(ErrorKind::Network, text))
    }

    /// Moves to the cluster that a bootstrap address has led to, if there is one, and returns whether it did.
    /// Call it when no known broker could be reached for [`REPLACEMENT_GRACE`].
    pub(super) fn follow_replacement(&self) -> bool {
        let cluster_status = &self.connection_settings.cluster_status;
        let mut metadata = self.metadata.lock();
        let Some(new) =
            metadata.cluster_at_bootstrap.take().filter(|_| cluster_status.is_silent_for(REPLACEMENT_GRACE))
        else {
            return false;
        };
        cluster_status.begin_next_epoch();
        let old = metadata.replace_cluster(new.clone(), cluster_status.epoch());
        drop(metadata);
        self.emit(Event::ClusterReplaced { old, new });
        true
    }
}
