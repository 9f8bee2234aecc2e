//! An error code with the details that some responses can carry.

use crate::ErrorCode;
use crate::wire::messages::RecordError;

#[derive(Debug, Default)]
pub(super) struct ApiError {
    pub(super) code: ErrorCode,
    pub(super) message: Option<String>,
    /// The invalid records of a rejected batch (KIP-467).
    pub(super) records: Vec<RecordError>,
}

impl ApiError {
    pub(super) fn new(code: ErrorCode, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), ..code.into() }
    }
}

impl From<ErrorCode> for ApiError {
    fn from(code: ErrorCode) -> Self {
        Self { code, ..Self::default() }
    }
}

/// The error code that a response carries for this result.
pub(super) fn code_of(outcome: Result<(), ErrorCode>) -> ErrorCode {
    outcome.err().unwrap_or(ErrorCode::NONE)
}
