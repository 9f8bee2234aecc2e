//! Keeps a client on one cluster.
//!
//! An address can come to lead to another cluster, as when a pod's address is used again. So each new
//! connection is checked against the known cluster id: by the broker itself (KIP-1242), or else with a
//! Metadata request. A broker of another cluster counts as unreachable.
//!
//! The client follows another cluster only if a bootstrap address leads there, no broker of the known
//! cluster has answered for a while, and the user has not pinned the id. The cluster epoch then rises,
//! which closes every connection and makes every topic a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Cluster;
use crate::net::{Address, Connection, Destination};
use crate::topic::{TopicId, Uuid};
use crate::{Error, ErrorKind, Event, Result};

/// A cluster that is silent for less than this may only be restarting.
pub(super) const REPLACEMENT_GRACE: Duration = Duration::from_secs(5);
const PROMPT_RESPONSE: Duration = Duration::from_millis(250);

impl Cluster {
    /// How often the cluster has been replaced by another.
    pub(crate) fn epoch(&self) -> u32 {
        self.connection_settings.contact.epoch()
    }

    /// Those of `topics` whose names no longer stand for their ids, so that a request about them must not
    /// go out on `connection`. A request that names topics by id needs no Metadata request first.
    pub(crate) async fn outdated_topics<'a>(
        &self,
        connection: &Connection,
        is_by_id: bool,
        topics: impl IntoIterator<Item = (&'a str, TopicId)>,
    ) -> Result<BTreeSet<Arc<str>>> {
        let (mut outdated, mut to_check) = (BTreeSet::new(), BTreeMap::new());
        for (name, id) in topics {
            if connection.cluster_epoch != Some(id.cluster_epoch) {
                outdated.insert(name.into());
            } else if !is_by_id && id.uuid != Uuid::NONE {
                to_check.insert(name, id);
            }
        }
        if !to_check.is_empty() {
            let names = Vec::from_iter(to_check.keys().copied().map(Arc::from));
            let asked = Instant::now();
            let mut found = self.refresh(&names).await?;
            // A response that was held up, as by a pause of this process, says little about the present.
            if asked.elapsed() > PROMPT_RESPONSE {
                found = self.refresh(&names).await?;
            }
            for ((name, id), topic) in names.into_iter().zip(to_check.into_values()).zip(found) {
                if topic.map_or_else(|error| error.is_retriable(), |topic| topic.id.differs_from(id)) {
                    outdated.insert(name);
                }
            }
        }
        Ok(outdated)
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
            let actual = connection.ask_cluster_id(self.request_timeout).await?;
            self.check_cluster_id(address, &expected, actual)?;
        }
        Ok(connection.in_cluster(epoch))
    }

    fn check_cluster_id(&self, address: &Address, expected: &str, actual: Option<String>) -> Result<()> {
        let is_pinned = self.pinned_cluster_id.is_some();
        // A broker that gives no id cannot be told from ours, unless the user insists on one.
        if actual.as_deref().map_or(!is_pinned, |actual| actual == expected) {
            return Ok(());
        }
        let mut metadata = self.metadata.lock();
        let found =
            actual.as_ref().map_or("a cluster without an id".to_owned(), |id| format!("cluster {id:?}"));
        let text = format!("broker {address}: it belongs to {found}, and not to cluster {expected:?}");
        if is_pinned && metadata.cluster_id.is_none() {
            return Err(Error::invalid(format!("{text}; check the address, or the pinned cluster id")));
        }
        // Another connection may have led us to follow that very cluster since this one was opened.
        if !is_pinned && self.seeds.contains(address) && metadata.cluster_id != actual {
            metadata.cluster_at_bootstrap = actual;
        }
        Err(Error::new(ErrorKind::Network, text))
    }

    /// Call it when no known broker could be reached for [`REPLACEMENT_GRACE`]. Says whether a bootstrap
    /// address has led to another cluster, which is the known one from now on.
    pub(super) fn follow_replacement(&self) -> bool {
        let contact = &self.connection_settings.contact;
        let mut metadata = self.metadata.lock();
        let Some(new) =
            metadata.cluster_at_bootstrap.take().filter(|_| contact.is_silent_for(REPLACEMENT_GRACE))
        else {
            return false;
        };
        contact.replace();
        let old = metadata.replace_cluster(new.clone(), contact.epoch());
        drop(metadata);
        self.emit(Event::ClusterReplaced { old, new });
        true
    }
}
