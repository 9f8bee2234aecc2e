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
use crate::runtime::Runtime;
use crate::sync::{Mutex, call_user};
use crate::{Error, Event, Properties, Result};

pub(super) type OnEvent = dyn Fn(Event) + Send + Sync;

pub(crate) struct Cluster {
    pub(crate) request_timeout: Duration,
    pub(crate) metadata_max_age: Duration,
    pub(crate) clock: Clock,
    /// For requests that a broker answers without a long wait.
    pub(crate) pool: Pool,
    /// For admin changes, which can take seconds.
    pub(crate) change_pool: Pool,
    pub(crate) runtime: Runtime,
    pub(super) pinned_cluster_id: Option<String>,
    /// What each producer and consumer starts from.
    pub(crate) inherited: Vec<Properties>,
    pub(super) seeds: Vec<Address>,
    pub(super) connection_settings: Arc<ConnectionSettings>,
    pub(super) on_event: Option<Arc<OnEvent>>,
    /// The only source of randomness, so that one seed decides a simulated run.
    pub(super) chance: Arc<Mutex<SmallRng>>,
    pub(super) unreachable: Arc<Mutex<BTreeSet<Address>>>,
    pub(super) metadata: Arc<Mutex<Metadata>>,
    pub(super) lookup: Lookup,
}

impl Cluster {
    /// The same cluster for tasks on another runtime. It shares the metadata, but no connection, so those
    /// tasks go on while this runtime's threads are blocked.
    pub(crate) fn for_runtime(&self, runtime: Runtime) -> Self {
        Self {
            runtime,
            lookup: Lookup::default(),
            pool: Pool::single(),
            change_pool: Pool::for_changes(),
            pinned_cluster_id: self.pinned_cluster_id.clone(),
            inherited: self.inherited.clone(),
            seeds: self.seeds.clone(),
            connection_settings: self.connection_settings.clone(),
            on_event: self.on_event.clone(),
            chance: self.chance.clone(),
            unreachable: self.unreachable.clone(),
            metadata: self.metadata.clone(),
            ..*self
        }
    }

    /// Opens a connection that belongs to the caller alone.
    pub(crate) async fn connect(&self, address: &Address) -> Result<Connection> {
        let connection =
            self.open_checked(address).await.map_err(|error| self.name_advertiser(address, error));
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
                    self.emit(Event::BrokerUnreachable {
                        address: address.to_string(),
                        error: error.clone(),
                    });
                }
            }
        }
        connection
    }

    /// The user never typed an advertised address, and would look for the fault in the wrong place.
    fn name_advertiser(&self, address: &Address, error: Error) -> Error {
        if self.seeds.contains(address) {
            return error;
        }
        let id = self.metadata.lock().broker_at(address);
        let broker = id.map_or("a broker".to_owned(), |id| format!("broker {id}"));
        error.with_note(format_args!("{broker} advertised this address, in its advertised.listeners"))
    }

    /// For a broker that does not answer requests. If it takes no connections either, that has been told.
    pub(crate) fn emit_unresponsive(&self, address: &Address, error: Error) {
        let is_news = !self.unreachable.lock().contains(address);
        if is_news {
            self.emit(Event::BrokerUnreachable { address: address.to_string(), error });
        }
    }

    /// Runs the user's callback, so hold no lock.
    pub(crate) fn emit(&self, event: Event) {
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
