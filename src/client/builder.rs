//! The client's settings.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_core::future::BoxFuture;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::cluster::OnEvent;
use super::lookup::Lookup;
use super::{Client, Cluster, Pool};
use crate::clock::Clock;
use crate::monitoring::Traffic;
use crate::net::{Address, ConnectionSettings, Connector, Sasl, TcpConnector, Tls};
use crate::runtime::Runtime;
use crate::setting::{check_duration, check_id};
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Event, Properties, Result};

/// Settings for a [`Client`]. Await it to connect. Cancelling that leaves nothing behind.
#[derive(Clone)]
#[must_use = "await the builder to connect"]
pub struct ClientBuilder {
    bootstrap: String,
    client_id: String,
    connect_timeout: Duration,
    request_timeout: Duration,
    metadata_max_age: Duration,
    connection_max_idle: Duration,
    cluster_id: Option<String>,
    on_event: Option<Arc<OnEvent>>,
    connector: Arc<dyn Connector>,
    /// An error here is from properties, and a later call can replace it.
    pub(super) tls: Option<Result<Tls>>,
    pub(super) sasl: Option<Result<Sasl>>,
    /// Whether `sasl` is from a call, and not from properties.
    pub(super) has_sasl_call: bool,
    clock: Clock,
    /// Shared with its clones, or their clients would draw the same member ids.
    next_seed: Option<Arc<AtomicU64>>,
    pub(super) inherited: Vec<Properties>,
    /// The first fault in the properties.
    pub(super) fault: Option<Error>,
}

impl ClientBuilder {
    pub(super) fn new(bootstrap: String) -> Self {
        Self {
            bootstrap,
            client_id: "ottla".to_owned(),
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(30),
            metadata_max_age: Duration::from_secs(30),
            connection_max_idle: Duration::from_secs(180),
            cluster_id: None,
            on_event: None,
            connector: Arc::new(TcpConnector),
            tls: None,
            sasl: None,
            has_sasl_call: false,
            clock: Clock::System,
            next_seed: None,
            inherited: Vec::new(),
            fault: None,
        }
    }

    /// The name that brokers show in their logs and apply quotas to. Default: `ottla`.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = id.into();
        self
    }

    /// How long to try for the first answer from the cluster, and for each later connection. Default: 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// How long to wait for a response, and how long a call such as a commit may retry. A request or a
    /// response that keeps moving at 2 kB a second or more may take longer. Default: 30 s.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// How often to look for new partitions. A change of leader is noticed at once. Default: 30 s.
    pub fn metadata_max_age(mut self, age: Duration) -> Self {
        self.metadata_max_age = age;
        self
    }

    /// How long a connection may be idle before it is closed. Keep it below the time after which a NAT or
    /// a load balancer on the way drops it. Default: 3 minutes.
    pub fn connection_max_idle(mut self, time: Duration) -> Self {
        self.connection_max_idle = time;
        self
    }

    /// Refuses every broker that does not belong to the cluster with this id.
    ///
    /// By default the client keeps to the cluster that it first reaches. It follows another only if the
    /// first is silent and a bootstrap address leads to the other, with an [`Event::ClusterReplaced`].
    pub fn cluster_id(mut self, id: impl Into<String>) -> Self {
        self.cluster_id = Some(id.into());
        self
    }

    /// Encrypts every connection. Default: plaintext.
    ///
    /// It replaces all that earlier properties said of TLS, their authorities too. To add to it from
    /// a file, call [`properties`](Self::properties) afterwards.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(Ok(tls));
        self
    }

    /// Authenticates every connection. Default: no SASL.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        (self.sasl, self.has_sasl_call) = (Some(Ok(sasl)), true);
        self
    }

    /// Opens every connection. Default: [`TcpConnector`].
    pub fn connector(mut self, connector: impl Connector) -> Self {
        self.connector = Arc::new(connector);
        self
    }

    /// Receives each [`Event`]. It runs on the client's tasks, so it must not block.
    /// Without it, an event is a `tracing` warning.
    pub fn on_event(mut self, callback: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.on_event = Some(Arc::new(callback));
        self
    }

    /// Replaces all that comes from outside the process, so that a run can be repeated.
    #[cfg(feature = "testing")]
    pub(crate) fn simulated(self, connector: Arc<dyn Connector>, clock: Clock, seed: u64) -> Self {
        Self { connector, clock, next_seed: Some(Arc::new(seed.into())), ..self }
    }

    async fn connect(self) -> Result<Client> {
        self.fault.map_or(Ok(()), Err)?;
        check_id("client id", &self.client_id)?;
        check_duration("connect_timeout", self.connect_timeout)?;
        check_duration("request_timeout", self.request_timeout)?;
        check_duration("metadata_max_age", self.metadata_max_age)?;
        check_duration("connection_max_idle", self.connection_max_idle)?;
        if let Some(id) = &self.cluster_id {
            check_id("cluster id", id)?;
        }
        let runtime = Runtime::current()?;
        let seed = self.next_seed.map_or_else(rand::random, |next| next.fetch_add(1, Ordering::Relaxed));
        let (seeds, sasl) = (Address::parse_list(&self.bootstrap)?, self.sasl.transpose()?);
        sasl.as_ref().map_or(Ok(()), Sasl::check)?;
        let tls = match self.tls {
            Some(tls) => Some(tls?.prepare().await?),
            None => None,
        };
        Address::check_schemes(&self.bootstrap, tls.is_some(), sasl.is_some())?;
        let cluster = Arc::new(Cluster {
            seeds,
            pinned_cluster_id: self.cluster_id,
            connection_settings: Arc::new(ConnectionSettings {
                max_idle: self.connection_max_idle,
                contact: Arc::default(),
                connector: self.connector,
                traffic: Arc::new(Traffic::new(&self.client_id)),
                spares: Arc::default(),
                client_id: self.client_id.into(),
                connect_timeout: self.connect_timeout,
                tls,
                sasl,
            }),
            runtime,
            request_timeout: self.request_timeout,
            metadata_max_age: self.metadata_max_age,
            clock: self.clock,
            on_event: self.on_event,
            chance: Arc::new(Mutex::new(SmallRng::seed_from_u64(seed))),
            unreachable: Arc::default(),
            metadata: Arc::default(),
            lookup: Lookup::default(),
            pool: Pool::single(),
            change_pool: Pool::for_changes(),
            inherited: self.inherited,
        });
        cluster.retry(self.connect_timeout, || cluster.greet()).await.map_err(|error| {
            if matches!(error.kind(), ErrorKind::Authentication | ErrorKind::InvalidInput) {
                return error;
            }
            error.context(format_args!(
                "cannot reach Kafka at {:?} (check the address, and that a broker is running there)",
                self.bootstrap
            ))
        })?;
        Ok(Client { cluster })
    }
}

impl IntoFuture for ClientBuilder {
    type Output = Result<Client>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.connect())
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("bootstrap", &Address::without_secrets(&self.bootstrap))
            .field("client_id", &self.client_id)
            .field("connect_timeout", &self.connect_timeout)
            .field("request_timeout", &self.request_timeout)
            .field("metadata_max_age", &self.metadata_max_age)
            .field("connection_max_idle", &self.connection_max_idle)
            .field("cluster_id", &self.cluster_id)
            .field("tls", &self.tls)
            .field("sasl", &self.sasl)
            .finish_non_exhaustive()
    }
}
