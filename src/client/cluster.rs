//! The state behind a client and all its roles. It has no task of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use rand::rngs::SmallRng;

use super::Pool;
use super::lookup::Lookup;
use super::metadata::Metadata;
use crate::clock::Clock;
use crate::monitoring::{Traffic, trace};
use crate::net::{Address, Connection, ConnectionSettings};
use crate::sync::{Mutex, call_user};
use crate::{Error, Event, Properties, Result};

pub(super) type OnEvent = dyn Fn(Event) + Send + Sync;

pub(crate) struct Cluster {
    pub(crate) request_timeout: Duration,
    pub(crate) metadata_max_age: Duration,
    pub(crate) clock: Clock,
    /// For requests that a broker answers without a long wait.
    pub(crate) pool: Pool,
    /// What each producer and consumer starts from.
    pub(crate) inherited: Vec<Properties>,
    pub(super) seeds: Vec<Address>,
    pub(super) connection_settings: ConnectionSettings,
    pub(super) on_event: Option<Arc<OnEvent>>,
    /// The only source of randomness, so that one seed decides a simulated run.
    pub(super) chance: Mutex<SmallRng>,
    pub(super) unreachable: Mutex<BTreeSet<Address>>,
    pub(super) metadata: Mutex<Metadata>,
    pub(super) lookup: Lookup,
}

impl Cluster {
    /// Opens a connection that belongs to the caller alone.
    pub(crate) async fn connect(&self, address: &Address) -> Result<Connection> {
        let connection = Connection::open(address, &self.connection_settings).await;
        match &connection {
            Ok(_) => {
                self.traffic().connections.add(1);
                let is_news = self.unreachable.lock().remove(address);
                if is_news {
                    trace::broker_reachable(address);
                }
            }
            Err(error) => {
                self.traffic().failed_connections.add(1);
                let is_news = self.unreachable.lock().insert(address.clone());
                if is_news {
                    self.tell(Event::BrokerUnreachable {
                        address: address.to_string(),
                        error: error.clone(),
                    });
                }
            }
        }
        connection
    }

    /// For a broker that does not answer requests. If it takes no connections either, that has been told.
    pub(crate) fn tell_of_silence(&self, address: &Address, error: Error) {
        let is_news = !self.unreachable.lock().contains(address);
        if is_news {
            self.tell(Event::BrokerUnreachable { address: address.to_string(), error });
        }
    }

    /// Runs the user's callback, so hold no lock.
    pub(crate) fn tell(&self, event: Event) {
        self.traffic().count_event(trace::name_of(&event));
        match &self.on_event {
            Some(callback) => drop(call_user("the on_event callback", || callback(event))),
            None => trace::event(&event),
        }
    }

    pub(crate) fn client_id(&self) -> &str {
        &self.connection_settings.client_id
    }

    pub(crate) fn traffic(&self) -> &Traffic {
        &self.connection_settings.traffic
    }

    pub(crate) fn random(&self) -> u64 {
        self.chance.lock().next_u64()
    }
}
