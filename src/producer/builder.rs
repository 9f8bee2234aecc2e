//! The producer's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;

use super::driver;
use super::identity::new_producer_id;
use super::intake::Pacing;
use super::shared::{OnUndelivered, Shared};
use super::transaction::Gate;
use super::{Producer, TransactionalProducer};
use crate::batch::MAX_BATCH_BYTES;
use crate::client::Cluster;
use crate::partitioner::{HashMod, Partitioner};
use crate::runtime::Runtime;
use crate::setting::{check_duration, check_id, check_range, require};
use crate::{Client, Compression, Error, ErrorKind, Record, Result};

/// How long a batch gathers records while its broker is busy, unless the user sets a linger.
const ADAPTIVE_LINGER: Duration = Duration::from_millis(5);
const DEFAULT_BATCH_BYTES: usize = 256 << 10;
/// Kafka's default `message.max.bytes`.
const DEFAULT_MAX_RECORD_BYTES: usize = 1_048_588;
const DEFAULT_MAX_REQUEST_BYTES: usize = 4 << 20;
const DEFAULT_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const SMALLEST_LIMIT: usize = 128;

/// Who must have a record before it counts as stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// Nobody: it counts once it is written to the socket. Records can vanish without a word.
    None,
    /// The leader. Records are lost if it dies before a follower has copied them.
    Leader,
    /// Every replica that is in sync.
    #[default]
    All,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) acks: Acks,
    pub(super) compression: Compression,
    pub(super) linger: Option<Duration>,
    pub(super) delivery_timeout: Duration,
    pub(super) buffer_bytes: usize,
    pub(super) pacing: Pacing,
    batch_bytes: Option<usize>,
    max_record_bytes: Option<usize>,
    max_request_bytes: Option<usize>,
    idempotent: Option<bool>,
}

impl Settings {
    pub(super) fn longest_linger(&self) -> Duration {
        self.linger.unwrap_or(ADAPTIVE_LINGER)
    }

    #[inline]
    pub(super) fn max_record_bytes(&self) -> usize {
        self.max_record_bytes.unwrap_or(DEFAULT_MAX_RECORD_BYTES.min(self.buffer_bytes))
    }

    pub(super) fn max_request_bytes(&self) -> usize {
        self.max_request_bytes.unwrap_or(DEFAULT_MAX_REQUEST_BYTES)
    }

    pub(super) fn batch_bytes(&self) -> usize {
        self.batch_bytes.unwrap_or(DEFAULT_BATCH_BYTES.min(self.buffer_bytes / 2))
    }

    pub(super) fn is_idempotent(&self) -> bool {
        self.idempotent.unwrap_or(self.acks == Acks::All)
    }

    fn check(&self) -> Result<()> {
        let Self { acks, buffer_bytes, delivery_timeout, .. } = *self;
        check_duration("delivery_timeout", delivery_timeout)?;
        check_range("buffer_bytes", buffer_bytes, 1024..=i32::MAX as usize)?;
        for (name, bytes) in
            [("batch_bytes", self.batch_bytes()), ("max_record_bytes", self.max_record_bytes())]
        {
            check_range(name, bytes, SMALLEST_LIMIT..=MAX_BATCH_BYTES)?;
            require(bytes <= buffer_bytes, || {
                format!(
                    "{name} ({bytes}) does not fit in buffer_bytes ({buffer_bytes}); lower the one or raise the other"
                )
            })?;
        }
        check_range("max_request_bytes", self.max_request_bytes(), SMALLEST_LIMIT..=MAX_BATCH_BYTES)?;
        let linger = self.longest_linger();
        require(linger < delivery_timeout, || {
            format!(
                "a record would time out while it lingers; set delivery_timeout ({delivery_timeout:?}) above linger ({linger:?})"
            )
        })?;
        require(!self.is_idempotent() || acks == Acks::All, || {
            format!(
                "idempotent(true) needs Acks::All, but acks is Acks::{acks:?}; drop one of the two settings"
            )
        })?;
        if self.compression == Compression::Zstd && !cfg!(feature = "zstd") {
            let text = "Compression::Zstd needs ottla's `zstd` feature; turn it on, or choose another codec";
            return Err(Error::new(ErrorKind::Unsupported, text));
        }
        Ok(())
    }
}

/// Settings for a [`Producer`]. Await it to start one. If that is cancelled, none has started.
///
/// Clones share the partitioner and the callback.
#[derive(Clone)]
#[must_use = "await the builder to start the producer"]
pub struct ProducerBuilder {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Settings,
    /// The first fault in the properties.
    pub(super) fault: Option<Error>,
    pub(super) partitioner: Arc<dyn Partitioner>,
    on_undelivered: Option<Arc<OnUndelivered>>,
    /// Whether a call has set it. One from properties gives way to the transaction timeout, as in Java.
    pub(super) has_delivery_timeout: bool,
    pub(super) delivery_limit: Duration,
    pub(super) transaction_timeout: Duration,
    /// Why only a transactional producer can be built.
    pub(super) needs_transactions: Option<Error>,
    /// Why no producer can be built whose retries could repeat a record.
    pub(super) forbids_repeats: Option<Error>,
    /// Whether the partitioner is the one of `partitioner.ignore.keys`.
    pub(super) ignores_keys: bool,
}

impl Client {
    /// Settings for a producer. Await the builder to start it.
    pub fn producer(&self) -> ProducerBuilder {
        let defaults = ProducerBuilder {
            fault: None,
            cluster: self.cluster.clone(),
            settings: Settings {
                acks: Acks::All,
                compression: Compression::None,
                linger: None,
                delivery_timeout: Duration::from_secs(120),
                buffer_bytes: 32 << 20,
                pacing: Pacing::On,
                batch_bytes: None,
                max_record_bytes: None,
                max_request_bytes: None,
                idempotent: None,
            },
            partitioner: Arc::new(HashMod::murmur2()),
            on_undelivered: None,
            has_delivery_timeout: false,
            delivery_limit: Duration::MAX,
            transaction_timeout: DEFAULT_TRANSACTION_TIMEOUT,
            needs_transactions: None,
            forbids_repeats: None,
            ignores_keys: false,
        };
        self.cluster.inherited.iter().fold(defaults, ProducerBuilder::properties)
    }
}

impl ProducerBuilder {
    /// Places each record that names no partition. Default: [`HashMod::murmur2`].
    pub fn partitioner(mut self, partitioner: impl Partitioner) -> Self {
        (self.partitioner, self.ignores_keys) = (Arc::new(partitioner), false);
        self
    }

    /// Who must have a record before it counts as stored. Default: [`Acks::All`].
    pub fn acks(mut self, acks: Acks) -> Self {
        self.settings.acks = acks;
        self
    }

    /// Whether brokers drop the repeats that a retry can cause. Default: on with [`Acks::All`].
    ///
    /// Without it a partition has one batch in flight at a time, so order still holds.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.settings.idempotent = Some(idempotent);
        self
    }

    /// How to compress batches. Default: not at all.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.settings.compression = compression;
        self
    }

    /// How long a batch waits for more records. It leaves early when it is full, on a flush, and
    /// when the buffer runs out.
    ///
    /// By default a batch leaves at once if nothing is in flight to its broker, and else after
    /// 5 ms, once there is room for another request.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.settings.linger = Some(linger);
        self
    }

    /// The size at which a batch is full, before compression. A larger record travels alone.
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
    /// A record that [`max_record_bytes`](Self::max_record_bytes) allows still travels, alone. Default: 4 MiB.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_request_bytes = Some(bytes);
        self
    }

    /// The memory for all records that are not yet stored. Default: 32 MiB.
    ///
    /// By default [`send`](Producer::send) keeps pace with brokers that keep up, and the buffer fills
    /// only when they do not. A size that you set is open to every burst.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        (self.settings.buffer_bytes, self.settings.pacing) = (bytes, Pacing::Off);
        self
    }

    /// How long a queued record may take to be stored, with all retries. It also bounds each wait
    /// in [`send`](Producer::send). Default: 120 s, or in transactions their timeout.
    pub fn delivery_timeout(mut self, timeout: Duration) -> Self {
        self.settings.delivery_timeout = timeout;
        self.has_delivery_timeout = true;
        self
    }

    /// How long a transaction may stay open before the cluster aborts it. If its producer dies,
    /// readers of committed data wait that long. Only for [`transactional`](Self::transactional).
    /// Default: 10 s.
    pub fn transaction_timeout(mut self, timeout: Duration) -> Self {
        self.transaction_timeout = timeout;
        self.needs_transactions = Some(Error::invalid(
            "transaction_timeout is set on a producer without transactions; end with transactional(id), or drop it",
        ));
        self
    }

    /// Receives each record that was queued and then failed, before its [`Delivery`](crate::Delivery)
    /// or a flush reports that. It runs on the producer's task, so it must not block.
    pub fn on_undelivered(mut self, callback: impl Fn(Record<'_>, &Error) + Send + Sync + 'static) -> Self {
        self.on_undelivered = Some(Arc::new(callback));
        self
    }

    /// Starts a producer that writes in transactions, under an id that no other running producer has.
    ///
    /// Any earlier producer with this id is fenced, and its open transaction is aborted. That may
    /// happen even if this is cancelled. `id` overrides a `transactional.id` in the properties.
    pub async fn transactional(self, id: impl Into<String>) -> Result<TransactionalProducer> {
        let (runtime, id) = (self.cluster.runtime.clone(), id.into());
        runtime.lend_to(self.start_transactional(id)).await
    }

    async fn start_transactional(self, id: String) -> Result<TransactionalProducer> {
        self.fault.map_or(Ok(()), Err)?;
        let mut settings = self.settings;
        let timeout = self.transaction_timeout;
        check_id("transactional id", &id)?;
        check_duration("transaction_timeout", timeout)?;
        require(settings.acks == Acks::All && settings.is_idempotent(), || {
            "transactions need Acks::All and idempotence; drop the acks and idempotent settings".to_owned()
        })?;
        if !self.has_delivery_timeout {
            settings.delivery_timeout = timeout.min(self.delivery_limit);
        }
        require(settings.delivery_timeout <= timeout, || {
            format!(
                "a record would outlive its transaction; set delivery_timeout ({:?}) to at most transaction_timeout ({timeout:?})",
                settings.delivery_timeout
            )
        })?;
        settings.check()?;
        let gate = Arc::new(Gate::new(id, timeout));
        let shared =
            Shared::new(self.cluster, settings, self.partitioner, self.on_undelivered, Some(gate.clone()));
        TransactionalProducer::start(Arc::new(shared), gate).await
    }

    /// For a producer that is started on `runtime`, and needs no other.
    pub(crate) fn on_runtime(self, runtime: Runtime) -> Self {
        Self { cluster: Arc::new(self.cluster.for_runtime(runtime)), ..self }
    }

    pub(crate) fn longest_transaction(&self) -> Duration {
        self.transaction_timeout
    }

    /// A dead letter must be stored for certain, and is as large as its topic's broker let the message be.
    pub(crate) fn for_dead_letters(mut self) -> Self {
        self.settings.acks = Acks::All;
        self.settings.max_record_bytes.get_or_insert(self.settings.buffer_bytes.min(MAX_BATCH_BYTES));
        self
    }

    async fn start(self) -> Result<Producer> {
        let may_repeat = !self.settings.is_idempotent() && self.settings.acks != Acks::None;
        let repeats = self.forbids_repeats.filter(|_| may_repeat);
        self.fault.or(self.needs_transactions).or(repeats).map_or(Ok(()), Err)?;
        self.settings.check()?;
        let mut producer_id = None;
        if self.settings.is_idempotent() {
            producer_id = Some(new_producer_id(self.cluster.clone()).await?);
        }
        let shared =
            Arc::new(Shared::new(self.cluster, self.settings, self.partitioner, self.on_undelivered, None));
        driver::spawn(shared.clone(), producer_id, std::future::pending());
        Ok(Producer::new(shared))
    }
}

impl IntoFuture for ProducerBuilder {
    type Output = Result<Producer>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let runtime = self.cluster.runtime.clone();
        Box::pin(async move { runtime.lend_to(self.start()).await })
    }
}

impl fmt::Debug for ProducerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProducerBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
