//! Settings by name, as Kafka's other clients take them. Each builder reads its own through a [`Reader`].

#[cfg(any(test, fuzzing))]
mod fuzz;
mod ignored;
pub(crate) mod names;
mod reader;
mod refused;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use reader::Reader;
pub(crate) use refused::Role;

use crate::{Error, Result};

const MAX_FILE_BYTES: usize = 1 << 20;

/// Settings under the names of the Java client, librdkafka or Kafka 0.8, such as a `client.properties`.
///
/// Give them to the client, and its producers and consumers start from them too. Later calls on a
/// builder override them. Names and values are checked when a builder is awaited.
///
/// ```no_run
/// use ottla::{Client, Properties};
///
/// # async fn example() -> ottla::Result<()> {
/// let properties = Properties::load("client.properties")?.set("client.id", "billing-7");
/// let client = Client::from_properties(&properties).await?;
/// let producer = client.producer().await?;
/// let consumer = client.consumer_from_properties().subscribe(["orders"]).await?;
/// # Ok(()) }
/// ```
///
/// `docs/settings.md` lists the names. `Debug` shows no value.
#[derive(Clone, Default)]
pub struct Properties {
    /// Each name is here once.
    entries: Vec<Entry>,
    file: Option<String>,
    allow_unknown: bool,
}

#[derive(Clone)]
struct Entry {
    name: String,
    value: String,
    line: Option<usize>,
    /// The name that each line joined to this one by a backslash would have alone. `None` if it is one line.
    joined_names: Option<Vec<String>>,
}

impl Properties {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a `.properties` file of up to 1 MiB. It blocks while it reads.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = path.as_ref().display().to_string();
        let bytes = read_up_to(path.as_ref(), MAX_FILE_BYTES + 1)
            .map_err(|error| Error::invalid(format!("cannot read the settings file {file}: {error}")))?;
        Self { file: Some(file), ..Self::new() }.parse(&bytes)
    }

    /// Reads the contents of a `.properties` file: Java's syntax, in UTF-8, ISO 8859-1, or UTF-16
    /// with a byte order mark.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::new().parse(bytes.as_ref())
    }

    /// Sets a value, in place of any that the setting has under this name or another.
    ///
    /// ```
    /// let properties = ottla::Properties::new().set("linger.ms", 5).set("acks", "all");
    /// assert_eq!(properties.get("queue.buffering.max.ms"), Some("5"));
    /// ```
    #[must_use]
    pub fn set(self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        let entry = Entry { name: name.into(), value: value.to_string(), line: None, joined_names: None };
        let mut properties = self.remove(&entry.name);
        properties.entries.push(entry);
        properties
    }

    /// Drops a setting, under this name or another.
    #[must_use]
    pub fn remove(mut self, name: &str) -> Self {
        self.entries.retain(|entry| !names::are_one_setting(&entry.name, name));
        self
    }

    /// Whether to ignore names that no Kafka client knows. By default such a name is an error.
    #[must_use]
    pub fn allow_unknown(mut self, allow: bool) -> Self {
        self.allow_unknown = allow;
        self
    }

    /// A setting's value, under this name or another, without the blanks around it.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.entries.iter().rev().find(|entry| names::are_one_setting(&entry.name, name)).map(Entry::value)
    }

    /// The names that have no effect: those with no meaning here, and unknown ones if they are allowed.
    /// A line that does not look like a setting may be part of a secret, and is left out.
    pub fn ignored(&self) -> impl Iterator<Item = &str> {
        let protocol = self.get(names::PROTOCOL[0]).and_then(names::protocol_named).unwrap_or_default();
        let is_off = move |name: &str| {
            name.contains(names::TLS_PART) && !protocol.tls
                || name.contains(names::SASL_PART) && !protocol.sasl
        };
        let is_ignored = move |entry: &&Entry| match refused::find(&entry.name) {
            Some(refusal) => refusal.is_harmless(entry.value()),
            None if names::is_known(&entry.name) => !names::is_used(&entry.name) || is_off(&entry.name),
            None => self.allow_unknown && entry.has_showable_name(),
        };
        self.entries.iter().filter(is_ignored).map(|entry| &*entry.name)
    }

    fn parse(mut self, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_FILE_BYTES {
            let text = "it is larger than 1 MiB; check that it is a .properties file";
            return Err(Error::invalid(text).context(self.place(None)));
        }
        let entries = syntax::parse(bytes)
            .map_err(|fault| Error::invalid(fault.text).context(self.place(fault.line)))?;
        // As in Java, the last line with a name wins.
        let mut seen = std::collections::BTreeSet::new();
        self.entries = entries.into_iter().rev().filter(|entry| seen.insert(entry.name.clone())).collect();
        self.entries.reverse();
        Ok(self)
    }

    fn place(&self, line: Option<usize>) -> String {
        let file = self.file.as_deref().unwrap_or("the properties");
        line.map_or_else(|| file.to_owned(), |line| format!("line {line} of {file}"))
    }

    /// Says where `entry` came from.
    fn blame(&self, entry: &Entry, error: Error) -> Error {
        if entry.line.is_some() { error.context(self.place(entry.line)) } else { error }
    }
}

impl Entry {
    /// Kafka trims every value, passwords too.
    fn value(&self) -> &str {
        self.value.trim_matches(|character| character <= ' ')
    }

    /// Whether the value is too plain to have a secret in it by a slip.
    fn has_showable_value(&self) -> bool {
        self.joined_names.is_none() && is_plain_word(self.value())
    }

    /// A secret that has slipped onto a line of its own reads as a name.
    fn has_showable_name(&self) -> bool {
        let name = &self.name;
        // The padding of base64 reads as a value.
        let has_value = !self.value().trim_matches('=').is_empty();
        let looks_like_a_setting = self.line.is_none() || name.contains(['.', '_']) && has_value;
        looks_like_a_setting && is_plain_word(name) || names::is_near_known(name)
    }
}

/// Whether the text is too plain to hold another setting, or part of a key.
fn is_plain_word(text: &str) -> bool {
    text.len() <= 100 && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'))
}

/// The bound holds for a pipe or a device too.
pub(crate) fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl<N: Into<String>, V: fmt::Display> FromIterator<(N, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::new(), |properties, (name, value)| properties.set(name, value))
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.entries.iter().map(|entry| &entry.name).filter(|name| names::is_known(name));
        f.debug_struct("Properties")
            .field("file", &self.file)
            .field("names", &Vec::from_iter(names))
            .finish_non_exhaustive()
    }
}
