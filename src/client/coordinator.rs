//! A connection that follows the coordinator of a group or of a transactional id.

use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use crate::net::{Address, Connection};
use crate::sync::Mutex;
use crate::wire::Request;
use crate::wire::messages::FindCoordinatorRequest;
use crate::{Error, ErrorCode, Result};

const GROUP_KEY: i8 = 0;
const TRANSACTION_KEY: i8 = 1;

pub(crate) struct Coordinator {
    cluster: Arc<Cluster>,
    key: String,
    key_type: i8,
    connection: Mutex<Option<Connection>>,
    last_found: Mutex<Option<Address>>,
}

impl Coordinator {
    pub(crate) fn new(cluster: Arc<Cluster>, group: &str) -> Self {
        Self {
            cluster,
            key: group.to_owned(),
            key_type: GROUP_KEY,
            connection: Mutex::default(),
            last_found: Mutex::default(),
        }
    }

    pub(crate) fn of_transactions(cluster: Arc<Cluster>, transactional_id: &str) -> Self {
        Self { key_type: TRANSACTION_KEY, ..Self::new(cluster, transactional_id) }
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

    /// Connects if need be. Brokers offer the requests of version 2 even while the cluster has it off.
    pub(crate) async fn transaction_version(&self) -> Result<i16> {
        let connection = self.take_connection().await?;
        Ok(self.connection.lock().insert(connection).transaction_version)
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
        let request = FindCoordinatorRequest { key: self.key.clone(), key_type: self.key_type };
        let found = self.cluster.ask_any(&request).await?;
        if found.error_code.is_error() {
            let error = Error::broker(found.error_code, found.error_message.as_deref());
            return Err(error.context(format_args!("cannot find the coordinator of {:?}", self.key)));
        }
        let address = Address::advertised(&found.host, found.port)?;
        *self.last_found.lock() = Some(address.clone());
        self.cluster.connect(&address).await
    }
}
