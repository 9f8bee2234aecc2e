//! Kafka's requests and responses, as bytes. Pure: no sockets and no clocks.

mod api;
mod codec;
#[cfg(test)]
pub(crate) mod distort;
#[cfg(any(test, fuzzing))]
mod fuzz;
pub(crate) mod messages;
mod schema;
#[cfg(test)]
mod tests;

#[allow(unreachable_pub, reason = "`testing` exports it")]
pub use api::ApiKey;
#[cfg(feature = "testing")]
pub(crate) use api::RequestHeader;
pub(crate) use api::{Request, decode_response, encode_request};
pub(crate) use codec::{MAX_DECODED_BYTES, Malformed, Nullable, Reader, Wire, Writer};

pub(crate) use crate::topic::Uuid;

/// A duration in the protocol's unit.
pub(crate) fn millis(duration: std::time::Duration) -> i32 {
    i32::try_from(duration.as_millis()).unwrap_or(i32::MAX)
}

/// How long a broker may work on a request that we wait `limit` for. It is a little less, so that the
/// broker's own verdict can still reach us.
pub(crate) fn broker_timeout_millis(limit: std::time::Duration) -> i32 {
    millis(limit * 9 / 10).max(1)
}
