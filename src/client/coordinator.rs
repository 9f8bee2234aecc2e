//! A connection that follows the coordinator of a group or of a transactional id.

use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use super::single_flight::SingleFlight;
use crate::net::{Address, Connection};
use crate::sync::Mutex;
use crate::wire::Request;
use crate::wire::messages::FindCoordinatorRequest;
use crate::{Error, ErrorCode, Result};

const GROUP_KEY: i8 = 0;
const TRANSACTION_KEY: i8 = 1;

#[derive(Clone, Copy, PartialEq)]
enum Caller {
    /// It has a connection of its own, and retries after UNKNOWN_SERVER_ERROR.
    Consumer,
    /// It has a connection of its own.
    Producer,
    /// It uses the client's shared connection to the broker.
    Outsider,
}

pub(crate) struct Coordinator {
    cluster: Arc<Cluster>,
    key: String,
    key_type: i8,
    caller: Caller,
    connection: Mutex<Option<Connection>>,
    finding: SingleFlight,
    last_found: Mutex<Option<Address>>,
}

impl Coordinator {
    /// For a consumer's membership or its commits.
    pub(crate) fn for_consumer(cluster: Arc<Cluster>, group: &str) -> Self {
        Self::new(cluster, group, GROUP_KEY, Caller::Consumer)
    }

    /// For the offsets that a transaction commits.
    pub(crate) fn for_producer(cluster: Arc<Cluster>, group: &str) -> Self {
        Self::new(cluster, group, GROUP_KEY, Caller::Producer)
    }

    /// For short questions about a group, of which there can be any number at once.
    pub(crate) fn for_outsider(cluster: Arc<Cluster>, group: &str) -> Self {
        Self::new(cluster, group, GROUP_KEY, Caller::Outsider)
    }

    pub(crate) fn of_transactions(cluster: Arc<Cluster>, transactional_id: &str) -> Self {
        Self::new(cluster, transactional_id, TRANSACTION_KEY, Caller::Producer)
    }

    fn new(cluster: Arc<Cluster>, key: &str, key_type: i8, caller: Caller) -> Self {
        let (connection, finding, last_found) = Default::default();
        Self { cluster, key: key.to_owned(), key_type, caller, connection, finding, last_found }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// One attempt of a call that has `limit` for all its attempts. `code_of` finds the response's error
    /// code. If that says to retry, it becomes the error; any other is for the caller to read.
    pub(crate) async fn send<R: Request>(
        &self,
        request: &R,
        limit: Duration,
        code_of: impl FnOnce(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        self.send_on(&self.connection().await?, request, limit, code_of).await
    }

    /// Like [`send`](Self::send), on a connection that the caller has got from [`connection`](Self::connection).
    pub(crate) async fn send_on<R: Request>(
        &self,
        connection: &Connection,
        request: &R,
        limit: Duration,
        code_of: impl FnOnce(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        let response = connection.send(request, connection.attempt_timeout(limit)).await?;
        self.check(connection, code_of(&response))?;
        Ok(response)
    }

    /// Like [`send`](Self::send), for one attempt that may take all of `timeout`. If it is cancelled, the
    /// connection is not used again: a JoinGroup would go on blocking it.
    pub(crate) async fn send_with_full_timeout<R: Request>(
        &self,
        request: &R,
        timeout: Duration,
        code_of: impl FnOnce(&R::Response) -> ErrorCode,
    ) -> Result<R::Response> {
        let connection = self.connection().await?;
        let mut unanswered = ForgetOnDrop(self, Some(&connection));
        let response = connection.send(request, timeout).await?;
        unanswered.1 = None;
        self.check(&connection, code_of(&response))?;
        Ok(response)
    }

    /// Whether the coordinator speaks a version that can carry `request`.
    pub(crate) async fn supports(&self, request: &impl Request) -> Result<bool> {
        Ok(self.connection().await?.version_for(request).is_ok())
    }

    pub(crate) fn last_found(&self) -> Option<Address> {
        self.last_found.lock().clone()
    }

    /// Whenever the connection has closed, the coordinator is looked up again.
    pub(crate) async fn connection(&self) -> Result<Connection> {
        let open = || self.connection.lock().clone().filter(Connection::is_open);
        if let Some(connection) = open() {
            return Ok(connection);
        }
        let find = async {
            if let Some(connection) = open() {
                return Ok(connection);
            }
            let connection = self.find().await?;
            *self.connection.lock() = Some(connection.clone());
            Ok(connection)
        };
        self.finding.run(find).await
    }

    fn check(&self, connection: &Connection, code: ErrorCode) -> Result<()> {
        if code.outdates_coordinator() {
            self.forget(connection);
        }
        let is_unknown = code == ErrorCode::UNKNOWN_SERVER_ERROR && self.caller == Caller::Consumer;
        if code.is_retriable() || is_unknown { Err(Error::broker(code, None).retriable()) } else { Ok(()) }
    }

    fn forget(&self, connection: &Connection) {
        self.connection.lock().take_if(|kept| kept.is_same(connection));
    }

    async fn find(&self) -> Result<Connection> {
        let request = FindCoordinatorRequest { key: self.key.clone(), key_type: self.key_type };
        let found = self.cluster.ask_any(&request).await?;
        if found.error_code.is_error() {
            let error =
                Error::broker(found.error_code, found.error_message.as_deref()).retriable_if_unknown();
            return Err(error.context(format_args!("cannot find the coordinator of {:?}", self.key)));
        }
        let address = Address::advertised(&found.host, found.port)?;
        *self.last_found.lock() = Some(address.clone());
        match self.caller {
            Caller::Outsider => self.cluster.pool.get(&self.cluster, &address).await,
            Caller::Consumer | Caller::Producer => self.cluster.connect(&address).await,
        }
    }
}

struct ForgetOnDrop<'a>(&'a Coordinator, Option<&'a Connection>);

impl Drop for ForgetOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.1 {
            self.0.forget(connection);
        }
    }
}
