//! The names of the settings that we follow.

use super::{ignored, refused};

/// One setting under each of its names. Java's comes first.
pub(crate) type Setting = &'static [&'static str];

macro_rules! settings {
    ($($constant:ident $($name:literal)+)*) => {
        $(pub(crate) const $constant: Setting = &[$($name),+];)*
        pub(super) const USED: &[Setting] = &[$($constant),*];
    };
}

settings! {
    BOOTSTRAP "bootstrap.servers" "metadata.broker.list"
    CLIENT_ID "client.id"
    CONNECT_TIMEOUT "socket.connection.setup.timeout.ms"
    REQUEST_TIMEOUT "request.timeout.ms"
    METADATA_MAX_AGE "metadata.max.age.ms"
    METADATA_REFRESH "topic.metadata.refresh.interval.ms"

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

/// How many edits apart two names can be for one to pass as a slip of the other.
const NEAR: usize = 2;

pub(super) fn known() -> impl Iterator<Item = &'static str> {
    let used = USED.iter().flat_map(|setting| setting.iter().copied());
    used.chain(refused::names()).chain(ignored::names())
}

pub(super) fn is_known(name: &str) -> bool {
    known().any(|known| known == name)
}

pub(super) fn is_used(name: &str) -> bool {
    USED.iter().any(|setting| setting.contains(&name))
}

pub(super) fn are_one_setting(one: &str, other: &str) -> bool {
    one == other || USED.iter().any(|setting| setting.contains(&one) && setting.contains(&other))
}

/// The closest known name, and how many edits away it is. Case, and `_` for `.`, cost nothing.
pub(super) fn nearest(name: &str) -> (usize, &'static str) {
    let name = name.chars().take(100).collect::<String>().to_lowercase().replace(['_', '-'], ".");
    known()
        .map(|known| (strsim::osa_distance(&name, known), known))
        .min_by_key(|near| near.0)
        .unwrap_or_default()
}

pub(super) fn is_near_known(name: &str) -> bool {
    nearest(name).0 <= NEAR
}
