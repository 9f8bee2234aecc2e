//! SaslHandshake and SaslAuthenticate. The cluster has no SASL, so it responds as a plaintext listener does.

use crate::ErrorCode;
use crate::wire::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};

pub(super) fn sasl_handshake() -> SaslHandshakeResponse {
    SaslHandshakeResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, ..Default::default() }
}

pub(super) fn sasl_authenticate() -> SaslAuthenticateResponse {
    SaslAuthenticateResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, ..Default::default() }
}
