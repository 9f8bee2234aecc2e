//! A connection that follows a group's coordinator.

use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use crate::net::{Address, Connection};
use crate::sync::Mutex;
use crate::wire::Request;
use crate::wire::messages::FindCoordinatorRequest;
use crate::{Error, ErrorCode, Result};

const GROUP_KEY: i8 = 0;

pub(crate) struct Coordinator {
    cluster: Arc<Cluster>,
    group: String,
    connection: Mutex<Option<Connection>>,
    last_found: Mutex<Option<Address>>,
}

impl Coordinator {
    pub(crate) fn new(cluster: Arc<Cluster>, group: &str) -> Self {
        Self { cluster, group: group.to_owned(), connection: Mutex::default(), last_found: Mutex::default() }
    }

    /// One attempt. `code_of` finds the response's error code. If that says to retry, it becomes the
    /// error; any other is for the caller to read.
    pub(crate) async fn ask<R: Request>(
        &self,
        request: &R,
        limit: Duration,
        code_of: impl FnOnce(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        // The connection is put back only after an answer. So a failure leads to a new look-up, and
        // a cancelled JoinGroup, which blocks its socket, holds up nothing.
        let connection = self.take_connection().await?;
        let response = connection.send(request, limit).await?;
        let code = code_of(&response);
        if !code.outdates_coordinator() {
            *self.connection.lock() = Some(connection);
        }
        if code.is_retriable() { Err(Error::broker(code, None)) } else { Ok(response) }
    }

    /// Whether the coordinator speaks a version that can carry `request`.
    pub(crate) async fn supports(&self, request: &impl Request) -> Result<bool> {
        let connection = self.take_connection().await?;
        let supported = connection.version_for(request).is_ok();
        *self.connection.lock() = Some(connection);
        Ok(supported)
    }

    pub(crate) fn last_found(&self) -> Option<Address> {
        self.last_found.lock().clone()
    }

    async fn take_connection(&self) -> Result<Connection> {
        let kept = self.connection.lock().take().filter(Connection::is_open);
        match kept {
            Some(connection) => Ok(connection),
            None => self.find().await,
        }
    }

    async fn find(&self) -> Result<Connection> {
        let request = FindCoordinatorRequest { key: self.group.clone(), key_type: GROUP_KEY };
        let found = self.cluster.ask_any(&request).await?;
        if found.error_code.is_error() {
            return Err(Error::broker(found.error_code, found.error_message.as_deref()));
        }
        let address = Address::advertised(&found.host, found.port)?;
        *self.last_found.lock() = Some(address.clone());
        self.cluster.connect(&address).await
    }
}
