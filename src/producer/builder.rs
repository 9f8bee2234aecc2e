//! Builds and starts a producer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;

use super::callbacks::Callbacks;
use super::producer_id::{LateProducerId, ProducerIdAndEpoch, init_producer_id};
use super::settings::{Acks, Pacing, Settings};
use super::shared::Shared;
use super::transaction::TransactionState;
use super::{Producer, Stored, TransactionalProducer, task};
use crate::batch::MAX_BATCH_BYTES;
use crate::client::Cluster;
use crate::error::Text;
use crate::interceptor::SendParent;
use crate::partitioner::{HashMod, Partitioner};
use crate::runtime::Runtime;
use crate::setting::{self, check_duration, check_id, require};
use crate::{Client, Compression, Error, Record, Result};

const DEFAULT_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Settings for a [`Producer`]. Await the builder to start the producer. If that is cancelled, no producer
/// has started.
///
/// Clones of a builder share its partitioner and its callbacks.
#[derive(Clone)]
#[must_use = "await the builder to start the producer"]
pub struct ProducerBuilder {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Settings,
    /// The first error in the properties. It is returned when the producer is started.
    pub(super) properties_error: Option<Error>,
    pub(super) partitioner: Arc<dyn Partitioner>,
    callbacks: Callbacks,
    /// Set if the delivery timeout comes from the builder's method. Such a timeout is an error if it is above
    /// the transaction timeout. One from the properties is lowered to fit instead, as in Java.
    pub(super) has_explicit_delivery_timeout: bool,
    /// The delivery timeout in the properties, or `Duration::MAX` if they have none.
    pub(super) delivery_timeout_property: Duration,
    pub(super) transaction_timeout: Duration,
    /// Set by a setting that only a transactional producer can use.
    pub(super) error_unless_transactional: Option<Error>,
    /// Set by `retries=0`. We always retry, so we accept that setting only if a retry causes no duplicate.
    pub(super) error_if_retries_duplicate: Option<Error>,
    /// Set if the partitioner comes from `partitioner.ignore.keys=true`.
    pub(super) ignores_keys: bool,
}

impl Client {
    /// Settings for a producer. Await the builder to start it.
    pub fn producer(&self) -> ProducerBuilder {
        let defaults = ProducerBuilder {
            properties_error: None,
            cluster: self.cluster.clone(),
            settings: Settings::default(),
            partitioner: Arc::new(HashMod::murmur2()),
            callbacks: Callbacks::default(),
            has_explicit_delivery_timeout: false,
            delivery_timeout_property: Duration::MAX,
            transaction_timeout: DEFAULT_TRANSACTION_TIMEOUT,
            error_unless_transactional: None,
            error_if_retries_duplicate: None,
            ignores_keys: false,
        };
        self.cluster.inherited.iter().fold(defaults, ProducerBuilder::properties)
    }
}

impl ProducerBuilder {
    /// Chooses the partition of each record that names none. Default: [`HashMod::murmur2`].
    pub fn partitioner(mut self, partitioner: impl Partitioner) -> Self {
        self.partitioner = Arc::new(partitioner);
        self.ignores_keys = false;
        self
    }

    /// Sends the records that may go to any partition, such as those without a key, to leaders in this rack
    /// (KIP-1123). They go elsewhere only while those leaders are slow, or if there is none. Default: no rack.
    ///
    /// Partitions that are led from a rack without producers then get none of these records.
    pub fn prefer_rack(mut self, rack: impl Into<String>) -> Self {
        self.settings.rack = Some(rack.into());
        self.settings.is_rack_aware = true;
        self
    }

    /// Which replicas must have a record before it counts as stored. Default: [`Acks::All`].
    pub fn acks(mut self, acks: Acks) -> Self {
        self.settings.acks = acks;
        self
    }

    /// Whether brokers drop the duplicates that a retry can cause. Default: on with [`Acks::All`].
    ///
    /// Without idempotence a partition has one batch in flight at a time, so retries still keep their order.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.settings.idempotent = Some(idempotent);
        self
    }

    /// How to compress batches. Default: not at all.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.settings.compression = compression;
        self
    }

    /// How hard the codec works: 0 to 9 for gzip, and up to 22 for zstd, whose negative levels are the fastest.
    /// It is an error with any other codec. Default: 6 for gzip, and 3 for zstd.
    ///
    /// Batches are compressed on the producer's task, so a high level keeps one of the runtime's threads busy.
    pub fn compression_level(mut self, level: i32) -> Self {
        self.settings.levels.explicit = Some(level);
        self
    }

    /// The longest that one [`send`](Producer::send) waits, for metadata and for room in the buffer together. It
    /// then fails with [`Timeout`](crate::ErrorKind::Timeout) or [`BufferFull`](crate::ErrorKind::BufferFull),
    /// and has queued nothing. By default each of those waits can take the delivery timeout.
    pub fn max_block(mut self, time: Duration) -> Self {
        self.settings.max_block = Some(time);
        self
    }

    /// The most Produce requests in flight to one broker. Default: 5. The producer never has more than that,
    /// because a broker remembers only five batches of a partition when it looks for duplicates.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        self.settings.max_in_flight = requests;
        self
    }

    /// Whether a record for a missing topic asks the broker to create it. That needs the broker's
    /// `auto.create.topics.enable`. Default: no, so a wrong name is an error.
    pub fn allow_auto_create_topics(mut self, allow: bool) -> Self {
        self.settings.may_create_topics = allow;
        self
    }

    /// How long a batch waits for more records. It is sent earlier when it is full, on a flush, when the buffer is
    /// full, and together with another batch for its broker that has waited this long.
    ///
    /// By default a batch is sent at once if no request is in flight to its broker. Otherwise it waits for
    /// 5 ms, and until the broker can take another request.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.settings.linger = Some(linger);
        self
    }

    /// The size at which a batch is full, before compression. A larger record gets a batch of its own.
    /// Default: 256 KiB, or half the buffer if that is less.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.batch_bytes = Some(bytes);
        self
    }

    /// The largest record to accept, before compression and with about 90 bytes of framing.
    /// Default: 1,048,588, as on a broker, or the buffer's size if that is less.
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_record_bytes = Some(bytes);
        self
    }

    /// The largest Produce request, for a service that refuses larger ones. Batches are kept within it too.
    /// A larger record that [`max_record_bytes`](Self::max_record_bytes) allows is still sent, in a request
    /// of its own. Default: 4 MiB.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_request_bytes = Some(bytes);
        self
    }

    /// The memory for all records that are not yet stored. Default: 32 MiB.
    ///
    /// By default [`send`](Producer::send) applies backpressure early: it slows to the speed of a healthy
    /// broker, and the buffer fills only when a broker falls behind. If you set a size, `send` waits only
    /// when the buffer is full, so a burst can use all of it.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.settings.buffer_bytes = bytes;
        self.settings.pacing = Pacing::Off;
        self
    }

    /// How long a queued record may take to be stored, with all retries. It also bounds each wait
    /// in [`send`](Producer::send). Default: 120 s, or the transaction timeout for a transactional producer.
    pub fn delivery_timeout(mut self, timeout: Duration) -> Self {
        self.settings.delivery_timeout = timeout;
        self.has_explicit_delivery_timeout = true;
        self
    }

    /// How long a transaction may stay open before the cluster aborts it. If its producer dies,
    /// readers of committed data wait that long. Only for [`transactional`](Self::transactional).
    /// Default: 10 s.
    pub fn transaction_timeout(mut self, timeout: Duration) -> Self {
        self.transaction_timeout = timeout;
        self.error_unless_transactional = Some(
            Error::invalid("transaction_timeout is set on a producer without transactions")
                .with_remedy("end with transactional(id), or drop it"),
        );
        self
    }

    /// Receives each record that was queued and then failed, before its [`Delivery`](crate::Delivery)
    /// or a flush reports that. It runs on the producer's task, so it must not block.
    pub fn on_undelivered(mut self, callback: impl Fn(Record<'_>, &Error) + Send + Sync + 'static) -> Self {
        self.callbacks.on_undelivered = Some(Arc::new(callback));
        self
    }

    /// Receives each record that was queued, with its [tag](Record::with_tag), once it is stored or has failed.
    /// That is before its [`Delivery`](crate::Delivery) or a flush reports it. It runs on the producer's task,
    /// so it must not block.
    ///
    /// The producer keeps no copy of a record, so with this callback it decodes each batch again.
    pub fn on_delivery(
        mut self,
        callback: impl Fn(Record<'_>, Result<Stored, &Error>) + Send + Sync + 'static,
    ) -> Self {
        self.callbacks.on_delivery = Some(Arc::new(callback));
        self
    }

    /// Starts the producer without waiting for the cluster, so that it can start while Kafka is down. It checks
    /// the settings, and connects in the background.
    ///
    /// Until a broker responds, [`try_send`](Producer::try_send) keeps records in the buffer and
    /// [`send`](Producer::send) waits, each for up to the delivery timeout.
    pub fn build_lazy(self) -> Result<Producer> {
        self.check_without_transactions()?;
        self.cluster.runtime.clone().call_in_context(|| {
            let shared = self.spawn(None);
            shared.refresher.request();
            Ok(Producer::new(shared))
        })
    }

    /// Starts a producer that writes in transactions, under an id that no other running producer has.
    ///
    /// Any earlier producer with this id is fenced, and its open transaction is aborted. That may
    /// happen even if this is cancelled. `id` overrides a `transactional.id` in the properties.
    pub async fn transactional(self, id: impl Into<String>) -> Result<TransactionalProducer> {
        let (runtime, id) = (self.cluster.runtime.clone(), id.into());
        runtime.run_in_context(self.start_transactional(id)).await
    }

    async fn start_transactional(self, id: String) -> Result<TransactionalProducer> {
        if let Some(error) = self.properties_error {
            return Err(error);
        }
        let mut settings = self.settings;
        let timeout = self.transaction_timeout;
        check_id("transactional id", &id)?;
        check_duration(setting::TRANSACTION_TIMEOUT, timeout)?;
        require(settings.acks == Acks::All && settings.is_idempotent(), || {
            ("transactions need Acks::All and idempotence", "drop the acks and idempotent settings")
        })?;
        if !self.has_explicit_delivery_timeout {
            settings.delivery_timeout = timeout.min(self.delivery_timeout_property);
        }
        require(settings.delivery_timeout <= timeout, || {
            (
                "a record would outlive its transaction",
                Text::with_names(|naming| {
                    let (short, long) =
                        (naming.of(setting::DELIVERY_TIMEOUT), naming.of(setting::TRANSACTION_TIMEOUT));
                    format!("set {short} ({:?}) to at most {long} ({timeout:?})", settings.delivery_timeout)
                }),
            )
        })?;
        settings.check()?;
        let shared = Arc::new(Shared::new(self.cluster, settings, self.partitioner, self.callbacks));
        let state = Arc::new(TransactionState::new(id, timeout, shared.accumulator.signals.clone()));
        let failing = state.clone();
        shared.fail_transaction.get_or_init(|| Box::new(move |error| failing.set_abortable_error(error)));
        let (producer, run_manager) = TransactionalProducer::start(shared.clone(), state.clone()).await?;
        task::spawn(shared, Some(state.producer()), Some(state), run_manager);
        Ok(producer)
    }

    /// Makes the producer use only `runtime`, including for its connections. It must be started there.
    pub(crate) fn on_runtime(self, runtime: Runtime) -> Self {
        Self { cluster: Arc::new(self.cluster.for_runtime(runtime)), ..self }
    }

    /// A run sends its records outside the handler calls, so their headers say which trace they belong to.
    pub(crate) fn for_run(mut self) -> Self {
        self.settings.send_parent = SendParent::Headers;
        self
    }

    /// The transaction timeout.
    pub(crate) fn longest_transaction(&self) -> Duration {
        self.transaction_timeout
    }

    /// A dead letter must not be lost, so it needs `acks=all`. It is as large as the message that failed, so
    /// the default limit on a record's size is lifted.
    pub(crate) fn for_dead_letters(mut self) -> Self {
        self.settings.acks = Acks::All;
        self.settings.max_record_bytes.get_or_insert(self.settings.buffer_bytes.min(MAX_BATCH_BYTES));
        self
    }

    fn check_without_transactions(&self) -> Result<()> {
        let can_duplicate = !self.settings.is_idempotent() && self.settings.acks != Acks::None;
        let error = self.properties_error.as_ref().or(self.error_unless_transactional.as_ref());
        match error.or(self.error_if_retries_duplicate.as_ref().filter(|_| can_duplicate)) {
            Some(error) => Err(error.clone()),
            None => self.settings.check(),
        }
    }

    async fn start(self) -> Result<Producer> {
        self.check_without_transactions()?;
        let mut producer_id = None;
        if self.settings.is_idempotent() {
            producer_id = Some(init_producer_id(self.cluster.clone()).await?);
        }
        Ok(Producer::new(self.spawn(producer_id)))
    }

    /// An idempotent producer without `producer_id` gets one at its first lookup of a topic.
    fn spawn(self, producer_id: Option<ProducerIdAndEpoch>) -> Arc<Shared> {
        let lacks_id = self.settings.is_idempotent() && producer_id.is_none();
        let mut shared = Shared::new(self.cluster, self.settings, self.partitioner, self.callbacks);
        shared.late_producer_id = lacks_id.then(LateProducerId::default);
        let shared = Arc::new(shared);
        task::spawn(shared.clone(), producer_id, None, std::future::pending());
        shared
    }
}

impl IntoFuture for ProducerBuilder {
    type Output = Result<Producer>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let runtime = self.cluster.runtime.clone();
        Box::pin(async move { runtime.run_in_context(self.start()).await })
    }
}

impl fmt::Debug for ProducerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProducerBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
