//! One connection to each broker, opened on demand.

use std::collections::BTreeMap;

use super::Cluster;
use crate::Result;
use crate::net::{Address, Connection};
use crate::sync::Mutex;

/// A broker serves each socket in order, so traffic that can wait long keeps a pool of its own.
#[derive(Default)]
pub(crate) struct Pool(Mutex<BTreeMap<Address, Connection>>);

impl Pool {
    pub(crate) async fn get(&self, cluster: &Cluster, address: &Address) -> Result<Connection> {
        let known = self.0.lock().get(address).filter(|connection| connection.is_open()).cloned();
        if let Some(connection) = known {
            return Ok(connection);
        }
        let connection = cluster.connect(address).await?;
        let mut connections = self.0.lock();
        connections.retain(|_, connection| connection.is_open());
        Ok(connections.entry(address.clone()).or_insert(connection).clone())
    }
}
