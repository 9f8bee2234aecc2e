//! Authentication.

use std::ops::RangeFrom;

use bytes::Bytes;

use crate::ErrorCode;
use crate::wire::schema::schema;

/// These responses have no throttle time.
const NEVER: RangeFrom<i16> = i16::MAX..;

schema! {
    struct SaslHandshakeRequest {
        mechanism: String,
    }

    struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<String>,
        throttle_time_ms: i32 [NEVER],
    }

    struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
        throttle_time_ms: i32 [NEVER],
    }
}
