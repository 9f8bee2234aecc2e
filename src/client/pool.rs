//! A bounded number of connections to each broker, opened on demand.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use super::single_flight::SingleFlight;
use crate::Result;
use crate::net::{Address, Connection};
use crate::sync::Mutex;

/// A broker serves each socket in order, so traffic that can wait long keeps a pool of its own.
pub(crate) struct Pool {
    per_broker: usize,
    max_idle: Duration,
    brokers: Mutex<BTreeMap<Address, Arc<BrokerConnections>>>,
}

#[derive(Default)]
struct BrokerConnections {
    open: Mutex<Vec<Connection>>,
    connecting: SingleFlight,
}

impl Pool {
    /// One connection to each broker.
    pub(crate) fn single() -> Self {
        Self { per_broker: 1, max_idle: Duration::MAX, brokers: Mutex::default() }
    }

    /// For admin changes. One can take the call's whole deadline, so a few run side by side, and none is
    /// sent on a connection that may have died while it was idle.
    pub(super) fn for_changes() -> Self {
        Self { per_broker: 4, max_idle: Duration::from_secs(5), brokers: Mutex::default() }
    }

    /// Callers that come together share one attempt to connect.
    pub(crate) async fn get(&self, cluster: &Cluster, address: &Address) -> Result<Connection> {
        let broker = self.broker(address);
        if let Some(connection) = self.choose(&broker) {
            return Ok(connection);
        }
        let connect = async {
            if let Some(connection) = self.choose(&broker) {
                return Ok(connection);
            }
            let connection = cluster.connect(address).await?;
            broker.open.lock().push(connection.clone());
            Ok(connection)
        };
        broker.connecting.run(connect).await
    }

    fn broker(&self, address: &Address) -> Arc<BrokerConnections> {
        let mut brokers = self.brokers.lock();
        if let Some(broker) = brokers.get(address) {
            return broker.clone();
        }
        brokers.retain(|_, broker| {
            Arc::strong_count(broker) > 1 || broker.open.lock().iter().any(Connection::is_open)
        });
        brokers.entry(address.clone()).or_default().clone()
    }

    /// The least busy connection. `None` if all are busy and there is room for another.
    fn choose(&self, broker: &BrokerConnections) -> Option<Connection> {
        let mut open = broker.open.lock();
        open.retain(|connection| connection.is_open() && connection.idle_time() < self.max_idle);
        let least_busy = open.iter().min_by_key(|connection| connection.open_requests())?;
        (least_busy.open_requests() == 0 || open.len() >= self.per_broker).then(|| least_busy.clone())
    }
}
