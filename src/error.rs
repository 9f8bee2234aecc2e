//! The one error type.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::{ErrorCode, TopicPartition};

const MAY_BE_WRITTEN: &str = "; the record may have been written";

/// A `Result` whose error is ottla's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of yours, as the traits that you implement return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Anything that can go wrong. Its text names the cause and the remedy; match on [`kind`](Self::kind).
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    text: String,
    code: Option<ErrorCode>,
    fatal: bool,
    /// Whether to retry, where that does not follow from the kind and the code.
    retriable: Option<bool>,
    may_be_written: bool,
    partition: Option<TopicPartition>,
    offset: Option<i64>,
    failures: Option<(u64, Error)>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is not valid, or contradicts another.
    InvalidInput,
    /// Kafka does not allow this topic name.
    InvalidTopic,
    /// The cluster has no such topic.
    UnknownTopic,
    /// The topic to create is already there.
    TopicExists,
    /// The topic has no such partition.
    UnknownPartition,
    /// The cluster has no such group.
    UnknownGroup,
    /// The group's members must stop before it can be changed like that.
    GroupInUse,
    /// The record is larger than the producer or the topic allows.
    RecordTooLarge,
    /// The producer's buffer has no room for the record.
    BufferFull,
    /// A flush found that records had failed. See [`Error::failed_records`].
    Undelivered,
    /// A message was handed over and never acked.
    Unacked,
    /// The consumer does not own the partition.
    NotAssigned,
    /// The consumer left its group because it took no message for too long.
    Stalled,
    /// A run's handler has failed for the last time. The error's `source` is the handler's own.
    Handler,
    /// An [`OffsetStore`](crate::OffsetStore) has failed, or holds another offset than expected.
    Store,
    /// A newer producer has taken the transactional id. Always fatal.
    Fenced,
    /// The record's transaction was aborted before the record was stored.
    Aborted,
    /// Stored data failed its checksum or cannot be decoded.
    Corrupt,
    /// A segment file cannot be read. A settings file that cannot is [`InvalidInput`](Self::InvalidInput).
    Io,
    /// The deadline passed. The text gives the last cause.
    Timeout,
    /// A broker cannot be reached, or its connection broke.
    Network,
    /// The other side does not speak Kafka's protocol.
    Protocol,
    /// The broker, or this build of ottla, lacks a feature.
    Unsupported,
    /// TLS or SASL failed: one side refused the other, or the two are not set up alike.
    Authentication,
    /// An ACL denies the operation.
    Denied,
    /// The broker refused for another reason. See [`Error::code`].
    Broker,
    /// The handle was closed, or its runtime has stopped.
    Closed,
    /// The log does not hold the consumer's offset, and it was told to
    /// [fail then](crate::ConsumerBuilder::fail_on_out_of_range).
    OffsetOutOfRange,
    /// The group has no offset for a partition, and the consumer
    /// [requires one](crate::ConsumerBuilder::require_committed_offset).
    NoCommittedOffset,
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Kafka's code, when a broker's answer is the cause.
    pub fn code(&self) -> Option<ErrorCode> {
        self.0.code
    }

    /// Whether the producer or consumer is finished. After any other error it can go on.
    pub fn is_fatal(&self) -> bool {
        self.0.fatal
    }

    /// Whether the cause may pass by itself, such as a full buffer or a broker that is down. ottla
    /// has already retried for as long as its settings allow. Before you send a record again, see
    /// [`may_be_written`](Self::may_be_written).
    pub fn is_transient(&self) -> bool {
        let cause = self.first_failure().unwrap_or(self);
        match cause.kind() {
            _ if self.is_fatal() || cause.is_fatal() => false,
            ErrorKind::BufferFull | ErrorKind::Network | ErrorKind::Timeout => true,
            ErrorKind::Broker => cause.is_retriable(),
            _ => false,
        }
    }

    /// Whether a failed record may be in the log all the same, so that sending it again may repeat it.
    /// For a commit, whether the transaction may be committed all the same.
    pub fn may_be_written(&self) -> bool {
        self.0.may_be_written
    }

    /// The partition concerned, if there is one.
    pub fn partition(&self) -> Option<&TopicPartition> {
        self.0.partition.as_ref()
    }

    /// The offset concerned, if there is one.
    pub fn offset(&self) -> Option<i64> {
        self.0.offset
    }

    /// For [`ErrorKind::Undelivered`], how many records failed. Otherwise 0.
    pub fn failed_records(&self) -> u64 {
        self.0.failures.as_ref().map_or(0, |(count, _)| *count)
    }

    /// For [`ErrorKind::Undelivered`], the error of the first record that failed.
    pub fn first_failure(&self) -> Option<&Error> {
        self.0.failures.as_ref().map(|(_, first)| first)
    }

    pub(crate) fn new(kind: ErrorKind, text: impl fmt::Display) -> Self {
        Self(Arc::new(Details {
            kind,
            text: printable(&text.to_string()),
            code: None,
            fatal: kind == ErrorKind::Closed,
            retriable: None,
            may_be_written: false,
            partition: None,
            offset: None,
            failures: None,
            source: None,
        }))
    }

    pub(crate) fn invalid(text: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, text)
    }

    pub(crate) fn authentication(text: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Authentication, text)
    }

    pub(crate) fn closed(handle: &str) -> Self {
        Self::new(
            ErrorKind::Closed,
            format!("the {handle} is closed, or its runtime has stopped; build a new one"),
        )
    }

    /// A broker's refusal, with its own explanation if it gave one.
    pub(crate) fn broker(code: ErrorCode, explanation: Option<&str>) -> Self {
        let kind = match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID => ErrorKind::UnknownTopic,
            ErrorCode::INVALID_TOPIC_EXCEPTION => ErrorKind::InvalidTopic,
            ErrorCode::TOPIC_ALREADY_EXISTS => ErrorKind::TopicExists,
            ErrorCode::NON_EMPTY_GROUP | ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => ErrorKind::GroupInUse,
            ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => ErrorKind::RecordTooLarge,
            ErrorCode::UNSUPPORTED_VERSION | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE => {
                ErrorKind::Unsupported
            }
            ErrorCode::TOPIC_AUTHORIZATION_FAILED
            | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            | ErrorCode::GROUP_AUTHORIZATION_FAILED
            | ErrorCode::CLUSTER_AUTHORIZATION_FAILED => ErrorKind::Denied,
            _ => ErrorKind::Broker,
        };
        let mut text = format!("{code}: {}", code.meaning());
        if let Some(explanation) = explanation.filter(|words| !words.is_empty()) {
            text += &format!(" (the broker says: {explanation})");
        }
        Self::new(kind, text).with_code(code)
    }

    pub(crate) fn check(code: ErrorCode) -> Result<()> {
        if code.is_error() { Err(Self::broker(code, None)) } else { Ok(()) }
    }

    /// For retries that have run out of time. There is no cause if the first attempt never ended.
    pub(crate) fn gave_up(limit: Duration, last_cause: Option<Self>) -> Self {
        let cause = last_cause.unwrap_or_else(|| Self::new(ErrorKind::Timeout, "no broker answered"));
        cause.with_kind(ErrorKind::Timeout).context(format_args!("gave up after {limit:?}"))
    }

    pub(crate) fn undelivered(count: u64, first: Error, may_be_written: bool) -> Self {
        let text = format!("{count} record(s) were not delivered; the first: {first}");
        Self::new(ErrorKind::Undelivered, text).edit(|details| {
            details.code = first.code();
            details.may_be_written = may_be_written;
            details.failures = Some((count, first));
        })
    }

    /// Puts what was being done in front of the text.
    pub(crate) fn context(self, doing: impl fmt::Display) -> Self {
        self.edit(|details| details.text = format!("{}: {}", printable(&doing.to_string()), details.text))
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        self.edit(|details| details.kind = kind)
    }

    pub(crate) fn with_code(self, code: ErrorCode) -> Self {
        self.edit(|details| details.code = Some(code))
    }

    pub(crate) fn in_partition(self, partition: &TopicPartition) -> Self {
        self.edit(|details| details.partition = Some(partition.clone()))
    }

    pub(crate) fn at(self, partition: &TopicPartition, offset: i64) -> Self {
        self.in_partition(partition).edit(|details| details.offset = Some(offset))
    }

    pub(crate) fn caused_by(self, source: BoxError) -> Self {
        self.edit(|details| details.source = Some(source.into()))
    }

    pub(crate) fn fatal(self) -> Self {
        self.edit(|details| details.fatal = true)
    }

    pub(crate) fn non_retriable(self) -> Self {
        self.edit(|details| details.retriable = Some(false))
    }

    pub(crate) fn retriable(self) -> Self {
        self.edit(|details| details.retriable = Some(true))
    }

    /// For a request that is safe to repeat. Brokers send UNKNOWN_SERVER_ERROR for passing faults too.
    pub(crate) fn retriable_if_unknown(self) -> Self {
        if self.code() == Some(ErrorCode::UNKNOWN_SERVER_ERROR) { self.retriable() } else { self }
    }

    /// Puts a remedy or a detail after the text.
    pub(crate) fn with_note(self, note: impl fmt::Display) -> Self {
        self.edit(|details| details.text = format!("{}; {}", details.text, printable(&note.to_string())))
    }

    pub(crate) fn with_unknown_outcome(self) -> Self {
        self.edit(|details| {
            details.may_be_written = true;
            details.text += MAY_BE_WRITTEN;
        })
    }

    pub(crate) fn with_unknown_commit(self) -> Self {
        self.edit(|details| {
            details.may_be_written = true;
            details.text += "; its outcome is unknown, and the transaction may have been committed";
        })
    }

    /// For a record's error that stands for its transaction, which will never commit.
    pub(crate) fn with_known_outcome(self) -> Self {
        self.edit(|details| {
            details.may_be_written = false;
            details.text = details.text.replace(MAY_BE_WRITTEN, "");
        })
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_retriable(&self) -> bool {
        self.0
            .retriable
            .unwrap_or_else(|| self.is_unanswered() || self.code().is_some_and(ErrorCode::is_retriable))
    }

    /// Whether no answer came, as opposed to a refusal.
    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(self.kind(), ErrorKind::Network | ErrorKind::Timeout)
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

/// Escapes control characters, so that text from a user or a broker cannot drive a terminal or
/// forge a line in a log.
pub(crate) fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            clean.extend(character.escape_default());
        } else {
            clean.push(character);
        }
    }
    clean
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

// `main` and `unwrap` print this form, so it stays one readable line.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.text)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_pass_by_itself_is_transient() {
        let refusal = |code| Error::broker(code, None);
        let late = Error::gave_up(Duration::from_secs(1), None);
        let passing =
            [Error::new(ErrorKind::BufferFull, ""), refusal(ErrorCode::NOT_ENOUGH_REPLICAS), late.clone()];
        let lasting = [
            refusal(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            refusal(ErrorCode::MESSAGE_TOO_LARGE),
            refusal(ErrorCode::POLICY_VIOLATION),
            late.fatal(),
        ];
        for (errors, is_transient) in [(&passing[..], true), (&lasting[..], false)] {
            for error in errors {
                assert_eq!(error.is_transient(), is_transient, "{error}");
                assert_eq!(
                    Error::undelivered(1, error.clone(), false).is_transient(),
                    is_transient,
                    "{error}"
                );
            }
        }
    }

    #[test]
    fn a_brokers_words_cannot_drive_the_terminal() {
        let error = Error::broker(ErrorCode::POLICY_VIOLATION, Some("no\n\u{1b}[2J é")).context("topic a\rb");
        let text = error.to_string();
        assert!(text.starts_with(r"topic a\rb: POLICY_VIOLATION (44)"), "{text}");
        assert!(text.ends_with(r"no\n\u{1b}[2J é)"), "{text}");
    }
}
