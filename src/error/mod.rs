//! The error type of the whole library.

mod code;
mod kind;
mod remedy;
mod text;
mod undelivered;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::code::ErrorCode;
pub use self::kind::ErrorKind;
pub use self::remedy::{Remedy, RemedyKind};
pub(crate) use self::text::{SettingName, Text, printable};
pub use self::undelivered::UndeliveredRecord;
use crate::{Record, TopicPartition};

/// A `Result` whose error is ottla's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from your own code, as returned by the traits that you implement.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Anything that can go wrong. Its text names the cause and the remedy; match on [`kind`](Self::kind).
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// `Display` prints these in order.
    parts: Vec<Part>,
    code: Option<ErrorCode>,
    fatal: bool,
    /// Overrides what the kind and the code say about retrying.
    retriable: Option<bool>,
    may_be_written: bool,
    partition: Option<TopicPartition>,
    offset: Option<i64>,
    failures: Option<(u64, Error)>,
    refused_setting: Option<String>,
    undelivered_records: Option<Arc<[UndeliveredRecord]>>,
    poison_record: Option<Arc<Record<'static>>>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// Whether `source()` returns the source.
    returns_source: bool,
}

#[derive(Clone)]
enum Part {
    /// A piece of the reason, with its own punctuation.
    Reason(Text),
    Remedy(Remedy),
    /// The text of the source.
    Source(Text),
    MayBeWritten,
}

impl Part {
    /// The separator that goes before it, and its text.
    fn as_strs(&self) -> [&str; 2] {
        match self {
            Self::Reason(text) => ["", text.as_str()],
            Self::Remedy(remedy) => ["; ", remedy.text.as_str()],
            Self::Source(text) => [": ", text.as_str()],
            Self::MayBeWritten => ["; ", "the record may have been written"],
        }
    }
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong: the error's text without its [`remedy`](Self::remedy).
    pub fn reason(&self) -> String {
        self.0.parts.iter().filter(|part| !matches!(part, Part::Remedy(_))).flat_map(Part::as_strs).collect()
    }

    /// What to do about it, if ottla has advice.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.0.parts.iter().find_map(|part| match part {
            Part::Remedy(remedy) => Some(remedy),
            _ => None,
        })
    }

    /// The same error, worded for someone who configures your program with [`Properties`](crate::Properties).
    /// It says `delivery.timeout.ms` for `delivery_timeout`. `advise` can replace the remedy with your own,
    /// and returns `None` to keep it.
    #[must_use]
    pub fn for_properties(&self, advise: impl Fn(&Remedy) -> Option<String>) -> Self {
        self.reworded(&advise)
    }

    /// The same error for a reporter that prints the chain of sources, as `anyhow` does. Its text leaves out
    /// the text of its source, and `source()` returns that source, including an I/O or TLS error.
    #[must_use]
    pub fn without_source_text(self) -> Self {
        self.edit(|details| {
            details.parts.retain(|part| !matches!(part, Part::Source(_)));
            details.returns_source = true;
        })
    }

    /// The name of the property, if the error is that ottla cannot honour it. The kind is then
    /// [`ErrorKind::Unsupported`].
    pub fn refused_setting(&self) -> Option<&str> {
        self.0.refused_setting.as_deref()
    }

    /// Kafka's error code, if a broker returned one.
    pub fn code(&self) -> Option<ErrorCode> {
        self.0.code
    }

    /// Whether the producer or consumer has stopped for good. After any other error you can go on using it.
    pub fn is_fatal(&self) -> bool {
        self.0.fatal
    }

    /// Whether the cause may go away by itself, such as a full buffer or a broker that is down.
    ///
    /// ottla has already retried for as long as its settings allow. Before you send a record again, check
    /// [`may_be_written`](Self::may_be_written).
    pub fn is_transient(&self) -> bool {
        let cause = self.first_failure().unwrap_or(self);
        match cause.kind() {
            _ if self.is_fatal() || cause.is_fatal() => false,
            ErrorKind::BufferFull | ErrorKind::Network | ErrorKind::Timeout => true,
            ErrorKind::Broker | ErrorKind::Encode | ErrorKind::Decode => cause.is_retriable(),
            ErrorKind::RegistryUnavailable => true,
            _ => false,
        }
    }

    /// Whether a failed record may have been written anyway, so that sending it again may duplicate it. For a
    /// failed commit, whether the transaction may have been committed anyway. For a failed acknowledgement,
    /// whether it may have been stored anyway.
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

    /// For an error of [`Producer::close_within`](crate::Producer::close_within), the records that failed
    /// during that call. For one of [`Producer::send_all`](crate::Producer::send_all), those that it did not queue.
    /// Those of one partition are in order. Otherwise empty.
    pub fn undelivered_records(&self) -> &[UndeliveredRecord] {
        self.0.undelivered_records.as_deref().unwrap_or_default()
    }

    /// For an [`ErrorKind::Decode`] that is not transient, the record as it is stored: its topic, partition,
    /// timestamp and headers, and the bytes of its key and its value.
    pub fn poison_record(&self) -> Option<&Record<'static>> {
        self.0.poison_record.as_deref()
    }

    pub(crate) fn with_poison_record(self, record: Record<'static>) -> Self {
        self.edit(|details| details.poison_record = Some(record.into()))
    }

    pub(crate) fn with_undelivered_records(self, records: Vec<UndeliveredRecord>) -> Self {
        self.edit(|details| details.undelivered_records = Some(records.into()))
    }

    /// `reason` says only what went wrong. Give any advice to [`with_remedy`](Self::with_remedy).
    pub(crate) fn new(kind: ErrorKind, reason: impl Into<Text>) -> Self {
        Self::from_text(kind, reason.into())
    }

    fn from_text(kind: ErrorKind, reason: Text) -> Self {
        Self(Arc::new(Details {
            kind,
            parts: vec![Part::Reason(reason)],
            code: None,
            fatal: kind == ErrorKind::Closed,
            retriable: None,
            may_be_written: false,
            partition: None,
            offset: None,
            failures: None,
            refused_setting: None,
            undelivered_records: None,
            poison_record: None,
            source: None,
            returns_source: false,
        }))
    }

    pub(crate) fn invalid(reason: impl Into<Text>) -> Self {
        Self::new(ErrorKind::InvalidInput, reason)
    }

    pub(crate) fn authentication(reason: impl Into<Text>) -> Self {
        Self::new(ErrorKind::Authentication, reason)
    }

    pub(crate) fn unsupported(reason: impl Into<Text>) -> Self {
        Self::new(ErrorKind::Unsupported, reason)
    }

    pub(crate) fn closed(handle: &str) -> Self {
        Self::new(ErrorKind::Closed, format!("the {handle} is closed, or its runtime has stopped"))
            .with_remedy("build a new one")
    }

    /// The meaning of a code and its remedy, without the code's name.
    pub(crate) fn from_code(kind: ErrorKind, code: ErrorCode) -> Self {
        let error = Self::new(kind, code.meaning()).with_code(code);
        match code.remedy() {
            Some(remedy) => error.with_remedy(remedy),
            None => error,
        }
    }

    /// An error code from a broker, with the response's error message if it had one.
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
            | ErrorCode::DELEGATION_TOKEN_AUTHORIZATION_FAILED
            | ErrorCode::CLUSTER_AUTHORIZATION_FAILED => ErrorKind::Denied,
            _ => ErrorKind::Broker,
        };
        let error = Self::from_code(kind, code).context(code);
        match explanation.filter(|text| !text.is_empty()) {
            Some(text) => error.push(Part::Reason(format!(" (the broker says: {text})").into())),
            None => error,
        }
    }

    pub(crate) fn check(code: ErrorCode) -> Result<()> {
        if code.is_error() { Err(Self::broker(code, None)) } else { Ok(()) }
    }

    /// Like [`check`](Self::check), for a response that also has an error message.
    pub(crate) fn check_with_message(code: ErrorCode, message: &Option<String>) -> Result<()> {
        if code.is_error() { Err(Self::broker(code, message.as_deref())) } else { Ok(()) }
    }

    /// For retries that have run out of time. `last_cause` is `None` if the first attempt never ended.
    pub(crate) fn gave_up(limit: Duration, last_cause: Option<Self>) -> Self {
        let cause = last_cause.unwrap_or_else(|| Self::new(ErrorKind::Timeout, "no broker answered"));
        cause.with_kind(ErrorKind::Timeout).context(format_args!("gave up after {limit:?}"))
    }

    pub(crate) fn undelivered(count: u64, first: Error, may_be_written: bool) -> Self {
        let text = format!("{count} record(s) were not delivered; the first");
        Self::new(ErrorKind::Undelivered, text).followed_by(&first).edit(|details| {
            details.code = first.code();
            details.may_be_written = may_be_written;
            details.failures = Some((count, first));
        })
    }

    /// Puts what was being done in front of the text.
    pub(crate) fn context(self, action: impl fmt::Display) -> Self {
        self.edit(|details| details.parts.insert(0, Part::Reason(format!("{action}: ").into())))
    }

    /// Appends the text of `cause`, with its remedy and its source.
    pub(crate) fn followed_by(self, cause: &Error) -> Self {
        self.push(Part::Reason(": ".into())).edit(|details| {
            details.parts.extend_from_slice(&cause.0.parts);
            details.source = cause.0.source.clone();
        })
    }

    /// Like [`context`](Self::context), for a context that has a remedy of its own.
    pub(crate) fn explained_by(self, outer: Error) -> Self {
        let parts = outer.followed_by(&self).0.parts.clone();
        self.edit(|details| details.parts = parts)
    }

    pub(crate) fn with_remedy(self, text: impl Into<Text>) -> Self {
        self.with_remedy_of(RemedyKind::Other, text)
    }

    pub(crate) fn with_remedy_of(self, kind: RemedyKind, text: impl Into<Text>) -> Self {
        self.push(Part::Remedy(Remedy { kind, text: text.into() }))
    }

    pub(crate) fn with_refused_setting(self, name: &str) -> Self {
        self.edit(|details| details.refused_setting = Some(name.to_owned()))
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

    /// Appends the text of `source`. `source()` returns it only after
    /// [`without_source_text`](Self::without_source_text), so that it is never printed twice.
    pub(crate) fn with_source(self, source: impl Into<BoxError>) -> Self {
        let source = source.into();
        self.push(Part::Source((&source).into())).edit(|details| details.source = Some(source.into()))
    }

    /// For an error from the user's own code. Callers rely on finding its `text` in ours, and also on
    /// downcasting `source()`, so here both are given.
    pub(crate) fn caused_by(self, text: String, source: BoxError) -> Self {
        self.push(Part::Source(text.into())).edit(|details| {
            details.source = Some(source.into());
            details.returns_source = true;
        })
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

    /// Makes UNKNOWN_SERVER_ERROR retriable, since brokers also send it for transient failures. Use it only
    /// for a request that is safe to repeat.
    pub(crate) fn retriable_if_unknown(self) -> Self {
        if self.code() == Some(ErrorCode::UNKNOWN_SERVER_ERROR) { self.retriable() } else { self }
    }

    /// Puts a detail after the text.
    pub(crate) fn with_note(self, note: impl fmt::Display) -> Self {
        self.push(Part::Reason(format!("; {note}").into()))
    }

    pub(crate) fn with_unknown_outcome(self) -> Self {
        self.push(Part::MayBeWritten).edit(|details| details.may_be_written = true)
    }

    pub(crate) fn with_unknown_commit(self) -> Self {
        self.with_note("its outcome is unknown, and the transaction may have been committed")
            .edit(|details| details.may_be_written = true)
    }

    pub(crate) fn with_unknown_acknowledgement(self) -> Self {
        self.with_note("the acknowledgement may have been stored")
            .edit(|details| details.may_be_written = true)
    }

    /// For a record's error that is reported for its whole transaction. That will abort, so no reader of
    /// committed records sees the record.
    pub(crate) fn with_known_outcome(self) -> Self {
        self.edit(|details| {
            details.may_be_written = false;
            details.parts.retain(|part| !matches!(part, Part::MayBeWritten));
        })
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_retriable(&self) -> bool {
        self.0
            .retriable
            .unwrap_or_else(|| self.is_unanswered() || self.code().is_some_and(ErrorCode::is_retriable))
    }

    /// Whether the request got no response, as opposed to a response with an error code.
    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(self.kind(), ErrorKind::Network | ErrorKind::Timeout)
    }

    fn reworded(&self, advise: &dyn Fn(&Remedy) -> Option<String>) -> Self {
        self.clone().edit(|details| {
            for part in &mut details.parts {
                match part {
                    Part::Reason(text) => text.use_property_names(),
                    Part::Remedy(remedy) => {
                        remedy.text.use_property_names();
                        if let Some(advice) = advise(remedy) {
                            remedy.text = advice.into();
                        }
                    }
                    Part::Source(_) | Part::MayBeWritten => {}
                }
            }
            if let Some((_, first)) = &mut details.failures {
                *first = first.reworded(advise);
            }
        })
    }

    fn push(self, part: Part) -> Self {
        self.edit(|details| details.parts.push(part))
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.parts.iter().flat_map(Part::as_strs).try_for_each(|text| f.write_str(text))
    }
}

// `main` and `unwrap` print this form, so it stays one readable line.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().filter(|_| self.0.returns_source).map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_that_may_go_away_by_themselves_are_transient() {
        let from_broker = |code| Error::broker(code, None);
        let timed_out = Error::gave_up(Duration::from_secs(1), None);
        let transient = [
            Error::new(ErrorKind::BufferFull, ""),
            from_broker(ErrorCode::NOT_ENOUGH_REPLICAS),
            timed_out.clone(),
        ];
        let permanent = [
            from_broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            from_broker(ErrorCode::MESSAGE_TOO_LARGE),
            from_broker(ErrorCode::POLICY_VIOLATION),
            timed_out.fatal(),
        ];
        for (errors, is_transient) in [(&transient[..], true), (&permanent[..], false)] {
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
    fn the_reason_is_the_text_without_the_remedy() {
        let code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        let first = Error::broker(code, Some("a; b")).context("topic t");
        let error = Error::undelivered(2, first, false);
        let start = format!(
            "2 record(s) were not delivered; the first: topic t: {code}: access to the topic is denied"
        );
        assert_eq!(error.to_string(), format!("{start}; grant it with an ACL (the broker says: a; b)"));
        assert_eq!(error.reason(), format!("{start} (the broker says: a; b)"));
        assert_eq!(error.remedy().unwrap().to_string(), "grant it with an ACL");
        assert!(Error::broker(ErrorCode::POLICY_VIOLATION, Some("a; b")).remedy().is_none());
    }

    #[test]
    fn rewording_for_properties_leaves_the_users_own_names_alone() {
        let remedy =
            Text::with_names(|naming| format!("raise {}", naming.of(crate::setting::REQUEST_TIMEOUT)));
        let error = Error::invalid("topic request_timeout").with_remedy(remedy).with_unknown_outcome();
        let text = |remedy| format!("topic request_timeout; {remedy}; the record may have been written");
        assert_eq!(error.to_string(), text("raise request_timeout"));
        assert_eq!(error.for_properties(|_| None).to_string(), text("raise request.timeout.ms"));
        let advise = |remedy: &Remedy| Some(format!("{remedy}\n"));
        assert_eq!(error.for_properties(advise).to_string(), text(r"raise request.timeout.ms\n"));
    }

    #[test]
    fn a_known_outcome_removes_only_our_own_warning() {
        let theirs = "x; the record may have been written";
        assert_eq!(Error::invalid(theirs).with_unknown_outcome().with_known_outcome().to_string(), theirs);
    }

    #[test]
    fn a_chain_of_sources_names_each_error_once() {
        use std::error::Error as _;
        let chain = |error: &Error| match error.source() {
            Some(source) => format!("{error}: {source}"),
            None => error.to_string(),
        };
        let io = Error::new(ErrorKind::Io, "it failed").with_source(std::io::Error::other("no disk"));
        let handler =
            Error::new(ErrorKind::Handler, "it failed").caused_by("no disk".into(), "no disk".into());
        assert_eq!(chain(&io), "it failed: no disk");
        assert!(handler.source().is_some());
        for error in [io.clone(), handler] {
            assert_eq!(error.to_string(), "it failed: no disk");
            let error = error.without_source_text();
            assert_eq!((&*error.to_string(), &*chain(&error)), ("it failed", "it failed: no disk"));
        }
        assert!(io.without_source_text().source().unwrap().is::<std::io::Error>());
    }

    #[test]
    fn control_characters_from_a_broker_are_escaped() {
        let error = Error::broker(ErrorCode::POLICY_VIOLATION, Some("no\n\u{1b}[2J é")).context("topic a\rb");
        let text = error.to_string();
        assert!(text.starts_with(r"topic a\rb: POLICY_VIOLATION (44)"), "{text}");
        assert!(text.ends_with(r"no\n\u{1b}[2J é)"), "{text}");
    }
}
