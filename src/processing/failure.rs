//! How a handler fails, and what follows.

use std::fmt;

use crate::BoxError;

/// Why a handler failed. Any error becomes one through `?`, and so does a string.
///
/// ```
/// use ottla::{Failure, Message};
///
/// async fn handle(message: Message) -> Result<(), Failure> {
///     let text = str::from_utf8(message.value().unwrap_or_default()).map_err(Failure::permanent)?;
///     let amount: u32 = text.parse().map_err(Failure::permanent)?;
///     if amount > 1000 { Err("the bank is closed".into()) } else { Ok(()) }
/// }
/// ```
pub struct Failure {
    pub(super) cause: BoxError,
    is_permanent: bool,
    index: Option<usize>,
}

impl Failure {
    /// A failure that is not worth retrying.
    pub fn permanent(cause: impl Into<BoxError>) -> Self {
        Self { is_permanent: true, ..cause.into().into() }
    }

    /// Blames one message of a batch. Once retries are used up, [`OnFailure`] applies to that one
    /// alone, and the handler gets those before and after it again. An index that the batch does not
    /// have stops the run.
    #[must_use]
    pub fn at(self, index: usize) -> Self {
        Self { index: Some(index), ..self }
    }

    /// The error that it was made from, which `downcast_ref` gives its type back.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.cause
    }

    /// The error that it was made from. A `Failure` cannot be an error itself, as any error becomes one.
    pub fn into_cause(self) -> BoxError {
        self.cause
    }

    /// Whether it came from [`permanent`](Self::permanent).
    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    /// The message that [`at`](Self::at) has blamed.
    pub fn index(&self) -> Option<usize> {
        self.index
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), is_permanent: false, index: None }
    }
}

/// The cause, and the causes of that.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&*self.cause))
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cause, is_permanent, index } = self;
        f.debug_struct("Failure")
            .field("cause", cause)
            .field("is_permanent", is_permanent)
            .field("index", index)
            .finish()
    }
}

/// One text for an error and its sources, without those that it already quotes.
pub(super) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    /// An error can name itself as its source.
    const MAX_SOURCES: usize = 8;

    let sources = std::iter::successors(error.source(), |source| source.source()).take(MAX_SOURCES);
    sources.map(ToString::to_string).fold(error.to_string(), |text, source| {
        if text.contains(&source) { text } else { format!("{text}: {source}") }
    })
}

/// What becomes of a message whose handler has failed for the last time.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum OnFailure {
    /// The run ends with an [`ErrorKind::Handler`](crate::ErrorKind::Handler) that names the message.
    #[default]
    Stop,
    /// The message counts as done, with an [`Event::Skipped`](crate::Event::Skipped).
    Skip,
    /// See [`dead_letter`](Self::dead_letter).
    #[non_exhaustive]
    DeadLetter {
        /// Where the message goes.
        topic: String,
    },
}

impl OnFailure {
    /// The message goes to this topic, and counts as done once it is stored there.
    pub fn dead_letter(topic: impl Into<String>) -> Self {
        Self::DeadLetter { topic: topic.into() }
    }
}
