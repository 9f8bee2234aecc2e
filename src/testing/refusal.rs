//! A broker's "no", for the responses that can explain it.

use crate::ErrorCode;
use crate::wire::messages::RecordError;

#[derive(Debug, Default)]
pub(super) struct Refusal {
    pub(super) code: ErrorCode,
    pub(super) message: Option<String>,
    /// The records to blame, when a batch is refused.
    pub(super) records: Vec<RecordError>,
}

impl Refusal {
    pub(super) fn new(code: ErrorCode, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), ..code.into() }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self { code, ..Self::default() }
    }
}

/// The code that a response gives for this outcome.
pub(super) fn code_of(outcome: Result<(), ErrorCode>) -> ErrorCode {
    outcome.err().unwrap_or(ErrorCode::NONE)
}
