//! The names of the settings that we follow.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{ignored, refused};

/// One setting under each of its names. Java's comes first.
pub(crate) type Setting = &'static [&'static str];

macro_rules! settings {
    ($($constant:ident $($name:literal)+)*) => {
        $(pub(crate) const $constant: Setting = &[$($name),+];)*
        pub(crate) const USED: &[Setting] = &[$($constant),*];
    };
}

settings! {
    BOOTSTRAP "bootstrap.servers" "metadata.broker.list"
    CLIENT_ID "client.id"
    CONNECT_TIMEOUT "socket.connection.setup.timeout.ms"
    REQUEST_TIMEOUT "request.timeout.ms"
    CONNECTION_MAX_IDLE "connections.max.idle.ms"
    METADATA_MAX_AGE "metadata.max.age.ms"
    METADATA_REFRESH "topic.metadata.refresh.interval.ms"

    PROTOCOL "security.protocol"
    CA_FILE "ssl.ca.location"
    CA_PEM "ssl.truststore.certificates" "ssl.ca.pem"
    TRUST_STORE "ssl.truststore.location"
    TRUST_STORE_PASSWORD "ssl.truststore.password"
    CHAIN_FILE "ssl.certificate.location"
    CHAIN_PEM "ssl.keystore.certificate.chain" "ssl.certificate.pem"
    KEY_FILE "ssl.key.location"
    KEY_PEM "ssl.keystore.key" "ssl.key.pem"
    KEY_PASSWORD "ssl.key.password"
    KEY_STORE "ssl.keystore.location"
    KEY_STORE_PASSWORD "ssl.keystore.password"
    HOST_NAME_CHECK "ssl.endpoint.identification.algorithm"
    CERTIFICATE_CHECK "enable.ssl.certificate.verification"
    TLS_VERSIONS "ssl.enabled.protocols"
    CIPHER_SUITES "ssl.cipher.suites"
    MECHANISM "sasl.mechanism" "sasl.mechanisms"
    JAAS "sasl.jaas.config"
    USER "sasl.username"
    PASSWORD "sasl.password"

    ACKS "acks" "request.required.acks"
    IDEMPOTENCE "enable.idempotence"
    COMPRESSION "compression.type" "compression.codec"
    LINGER "linger.ms" "queue.buffering.max.ms"
    BATCH_BYTES "batch.size"
    MAX_RECORD_BYTES "max.request.size" "message.max.bytes"
    PRODUCER_BYTES "buffer.memory"
    PRODUCER_KILOBYTES "queue.buffering.max.kbytes"
    DELIVERY_TIMEOUT "delivery.timeout.ms" "message.timeout.ms"
    PARTITIONER "partitioner"
    PARTITIONER_CLASS "partitioner.class"
    IGNORE_KEYS "partitioner.ignore.keys"
    TRANSACTIONAL_ID "transactional.id"
    TRANSACTION_TIMEOUT "transaction.timeout.ms"

    GROUP "group.id"
    START_AT "auto.offset.reset"
    ISOLATION "isolation.level"
    COMMIT_INTERVAL "auto.commit.interval.ms"
    MAX_POLL_INTERVAL "max.poll.interval.ms"
    CONSUMER_KILOBYTES "queued.max.messages.kbytes"
    RACK "client.rack"
    GROUP_PROTOCOL "group.protocol"
    ASSIGNORS "partition.assignment.strategy"
    SERVER_ASSIGNOR "group.remote.assignor"
    SESSION_TIMEOUT "session.timeout.ms"
    HEARTBEAT_INTERVAL "heartbeat.interval.ms"
    INSTANCE_ID "group.instance.id"
}

/// Ignored, and read only to find a contradiction.
pub(crate) const RETRIES: Setting = &["retries", "message.send.max.retries"];

/// Ways to get credentials that ottla lacks. Ignored once the user's code gives credentials.
pub(crate) const SASL_PLUG_INS: &[Setting] = &[
    &["sasl.client.callback.handler.class"],
    &["sasl.login.callback.handler.class"],
    &["sasl.login.class"],
    &["sasl.oauthbearer.token.endpoint.url"],
];

/// Every name of a setting for TLS, and for SASL, has this in it.
pub(crate) const TLS_PART: &str = "ssl.";
pub(crate) const SASL_PART: &str = "sasl.";

/// A value of `security.protocol`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Protocol {
    pub(crate) tls: bool,
    pub(crate) sasl: bool,
}

pub(crate) const PROTOCOLS: &[(&str, Protocol)] = &[
    ("PLAINTEXT", Protocol { tls: false, sasl: false }),
    ("SSL", Protocol { tls: true, sasl: false }),
    ("SASL_PLAINTEXT", Protocol { tls: false, sasl: true }),
    ("SASL_SSL", Protocol { tls: true, sasl: true }),
];

pub(crate) fn protocol_named(name: &str) -> Option<Protocol> {
    PROTOCOLS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, protocol)| *protocol)
}

/// How many edits apart two names can be for one to pass as a slip of the other.
const NEAR: usize = 2;

static KNOWN: LazyLock<BTreeSet<&str>> = LazyLock::new(|| known().collect());

pub(super) fn known() -> impl Iterator<Item = &'static str> {
    let used = USED.iter().flat_map(|setting| setting.iter().copied());
    used.chain(refused::names()).chain(ignored::names())
}

pub(super) fn is_known(name: &str) -> bool {
    // Confluent's serializers take the client's names under this prefix, for their own connections.
    KNOWN.contains(name) || name.strip_prefix("schema.registry.").is_some_and(|rest| KNOWN.contains(rest))
}

pub(super) fn is_used(name: &str) -> bool {
    USED.iter().any(|setting| setting.contains(&name))
}

pub(super) fn are_one_setting(one: &str, other: &str) -> bool {
    one == other || USED.iter().any(|setting| setting.contains(&one) && setting.contains(&other))
}

pub(super) fn nearest(name: &str) -> &'static str {
    let name = normal(name);
    known().min_by_key(|known| strsim::osa_distance(&name, known)).unwrap_or_default()
}

pub(super) fn is_near_known(name: &str) -> bool {
    let name = normal(name);
    KNOWN.iter().any(|known| {
        known.len().abs_diff(name.len()) <= 2 * NEAR && strsim::osa_distance(&name, known) <= NEAR
    })
}

/// Case, and `_` for `.`, count for nothing.
fn normal(name: &str) -> String {
    name.chars().take(100).collect::<String>().to_lowercase().replace(['_', '-'], ".")
}
