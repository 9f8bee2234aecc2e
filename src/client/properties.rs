//! The client's settings, by name.

use std::time::Duration;

use super::{Client, ClientBuilder};
use crate::net::Address;
use crate::properties::{Reader, Role, names};
use crate::setting::MAX_DURATION;
use crate::{Error, Properties};

impl Client {
    /// Settings for a client of the brokers in `bootstrap.servers`. See [`ClientBuilder::properties`].
    pub fn from_properties(properties: &Properties) -> ClientBuilder {
        let mut read = Reader::new(properties, Role::Client);
        let bootstrap = read.text(names::BOOTSTRAP);
        let fault = match bootstrap {
            // A stray backslash may have joined a secret to it.
            Some(list) if read.is_joined(names::BOOTSTRAP) => Address::parse_list(list)
                .err()
                .map(|_| Error::invalid("its lines do not add up to host:port, with commas between several")),
            Some(list) => Address::parse_list(list).err(),
            None if properties.get("zookeeper.connect").is_some() => Some(Error::invalid(
                "zookeeper.connect is set, but clients talk only to brokers; name them, such as \
                 bootstrap.servers=kafka-1:9092",
            )),
            None => {
                Some(Error::invalid("no broker is named; add one, such as bootstrap.servers=kafka-1:9092"))
            }
        };
        let bootstrap = bootstrap.filter(|_| fault.is_none());
        if let Some(fault) = fault {
            read.reject(names::BOOTSTRAP, fault);
        }
        let mut builder = Self::builder(bootstrap.unwrap_or_default());
        builder.fault = read.into_fault();
        builder.properties(properties)
    }
}

impl ClientBuilder {
    /// Takes the client's settings from `properties`, and keeps the rest for each producer and
    /// consumer to start from. Later calls override them.
    ///
    /// The addresses given to [`Client::builder`] stay. [`Client::from_properties`] takes those too.
    pub fn properties(mut self, properties: &Properties) -> Self {
        let mut read = Reader::new(properties, Role::Client);
        if let Some(id) = read.text(names::CLIENT_ID) {
            self = self.client_id(id);
        }
        if let Some(timeout) = read.millis(names::CONNECT_TIMEOUT) {
            self = self.connect_timeout(timeout);
        }
        if let Some(timeout) = read.millis(names::REQUEST_TIMEOUT) {
            self = self.request_timeout(timeout);
        }
        // Where a file has both, librdkafka refreshes by the first. Its -1 means never.
        let interval = match read.text(names::METADATA_REFRESH) {
            Some("-1") => Some(MAX_DURATION),
            _ => read.millis(names::METADATA_REFRESH),
        };
        if let Some(age) = interval.or(read.millis(names::METADATA_MAX_AGE)) {
            self = self.metadata_max_age(age.max(Duration::from_millis(1)));
        }
        // Java's -1 and librdkafka's 0 mean never.
        let max_idle = match read.text(names::CONNECTION_MAX_IDLE) {
            Some("-1" | "0") => Some(MAX_DURATION),
            _ => read.millis(names::CONNECTION_MAX_IDLE),
        };
        if let Some(time) = max_idle {
            self = self.connection_max_idle(time);
        }
        self.read_security(&mut read);
        self.fault = self.fault.or(read.into_fault());
        self.inherited.push(properties.clone());
        self
    }
}
