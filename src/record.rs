//! What a producer sends.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use bytes::Bytes;

/// The bytes of a key, a value or a header, borrowed or owned.
///
/// It comes from any `&impl AsRef<[u8]>`, or from a `String`, `Vec<u8>` or [`Bytes`].
#[derive(Clone)]
pub struct Payload<'a>(Storage<'a>);

#[derive(Clone)]
enum Storage<'a> {
    Borrowed(&'a [u8]),
    Owned(Vec<u8>),
    Shared(Bytes),
}

impl Payload<'_> {
    /// The buffer, if it has one to itself.
    #[inline]
    pub(crate) fn buffer_mut(&mut self) -> Option<&mut Vec<u8>> {
        match &mut self.0 {
            Storage::Owned(bytes) => Some(bytes),
            Storage::Borrowed(_) | Storage::Shared(_) => None,
        }
    }

    pub(crate) fn into_owned(self) -> Payload<'static> {
        Payload(match self.0 {
            Storage::Borrowed(bytes) => Storage::Owned(bytes.to_vec()),
            Storage::Owned(bytes) => Storage::Owned(bytes),
            Storage::Shared(bytes) => Storage::Shared(bytes),
        })
    }
}

impl Deref for Payload<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Borrowed(bytes) => bytes,
            Storage::Owned(bytes) => bytes,
            Storage::Shared(bytes) => bytes,
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Payload<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(Storage::Borrowed(bytes.as_ref()))
    }
}

impl From<Vec<u8>> for Payload<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Storage::Owned(bytes))
    }
}

impl From<String> for Payload<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<Bytes> for Payload<'_> {
    fn from(bytes: Bytes) -> Self {
        Self(Storage::Shared(bytes))
    }
}

impl PartialEq for Payload<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Payload<'_> {}

impl fmt::Debug for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}

/// One header of a [`Record`] or a [`Message`](crate::Message).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// The name. Bytes that are not UTF-8, which some clients allow, appear as U+FFFD.
    pub fn name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.name)
    }

    /// The name, exactly as stored.
    pub fn name_bytes(&self) -> &'a [u8] {
        self.name
    }

    /// The value. An absent value is not an empty one.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }
}

pub(crate) fn last_value<'a>(headers: impl Iterator<Item = Header<'a>>, name: &[u8]) -> Option<&'a [u8]> {
    headers.filter(|header| header.name == name).last()?.value
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?}", self.name(), self.value.map(Payload::from))
    }
}

/// A record to send. It borrows or owns its parts.
///
/// A key or value that is never set is absent (null). To Kafka, that is not the same as empty.
///
/// ```
/// use ottla::Record;
///
/// let record = Record::new("orders").with_key("ada").with_value("paid").with_header("trace", "4bf9");
/// assert_eq!((record.key(), record.header("trace")), (Some(&b"ada"[..]), Some(&b"4bf9"[..])));
///
/// let tombstone = Record::new("orders").with_key("ada");
/// assert_eq!(tombstone.value(), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Record<'a> {
    pub(crate) topic: Cow<'a, str>,
    pub(crate) key: Option<Payload<'a>>,
    pub(crate) value: Option<Payload<'a>>,
    pub(crate) headers: Vec<(Payload<'a>, Option<Payload<'a>>)>,
    pub(crate) partition: Option<u32>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) tag: u64,
    pub(crate) partitioner: OwnPartitioner,
}

/// The partitioner that a typed topic has given one of its records, if any. It is held as `Any`, because the trait
/// belongs to a higher layer. It is no part of what the record holds, so a comparison ignores it.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnPartitioner(Option<Arc<dyn Any + Send + Sync>>);

impl OwnPartitioner {
    pub(crate) fn new<P: Any + Send + Sync>(partitioner: P) -> Self {
        Self(Some(Arc::new(partitioner)))
    }

    #[inline]
    pub(crate) fn get<P: Any>(&self) -> Option<&P> {
        self.0.as_ref()?.downcast_ref()
    }
}

impl PartialEq for OwnPartitioner {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for OwnPartitioner {}

impl UnwindSafe for OwnPartitioner {}

impl RefUnwindSafe for OwnPartitioner {}

impl<'a> Record<'a> {
    /// The timestamp of a record that has none. Such records come from before Kafka 0.10, or from a copy of
    /// those.
    pub const NO_TIMESTAMP: i64 = -1;
    /// A record for `topic`, with no key, value or headers.
    #[inline]
    pub fn new(topic: impl Into<Cow<'a, str>>) -> Self {
        Self {
            topic: topic.into(),
            key: None,
            value: None,
            headers: Vec::new(),
            partition: None,
            timestamp: None,
            tag: 0,
            partitioner: OwnPartitioner(None),
        }
    }

    /// Sets the key, which decides the partition by default.
    #[inline]
    pub fn with_key(mut self, key: impl Into<Payload<'a>>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets the value.
    #[doc(alias = "payload")]
    #[inline]
    pub fn with_value(mut self, value: impl Into<Payload<'a>>) -> Self {
        self.value = Some(value.into());
        self
    }

    /// Sets the key, or makes it absent.
    #[inline]
    pub fn with_optional_key(mut self, key: Option<impl Into<Payload<'a>>>) -> Self {
        self.key = key.map(Into::into);
        self
    }

    /// Sets the value, or makes the record a tombstone.
    #[inline]
    pub fn with_optional_value(mut self, value: Option<impl Into<Payload<'a>>>) -> Self {
        self.value = value.map(Into::into);
        self
    }

    /// Adds a header. Names may repeat, and order is kept.
    pub fn with_header(mut self, name: impl Into<Payload<'a>>, value: impl Into<Payload<'a>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    /// Adds a header whose value is absent.
    pub fn with_null_header(mut self, name: impl Into<Payload<'a>>) -> Self {
        self.headers.push((name.into(), None));
        self
    }

    /// Adds a header in place, as [`with_header`](Self::with_header) does.
    pub fn add_header(&mut self, name: impl Into<Payload<'a>>, value: impl Into<Payload<'a>>) {
        self.headers.push((name.into(), Some(value.into())));
    }

    /// Removes every header with this name, and adds one with this value at the end.
    pub fn set_header(&mut self, name: impl Into<Payload<'a>>, value: impl Into<Payload<'a>>) {
        let name = name.into();
        self.remove_header(&*name);
        self.add_header(name, value);
    }

    /// Removes every header with this name.
    pub fn remove_header(&mut self, name: impl AsRef<[u8]>) {
        self.retain_headers(|header| header.name != name.as_ref());
    }

    /// Keeps only the headers that `keep` accepts, in their order.
    pub fn retain_headers(&mut self, mut keep: impl FnMut(Header<'_>) -> bool) {
        self.headers.retain(|(name, value)| keep(Header { name, value: value.as_deref() }));
    }

    /// Names the partition, so that the partitioner is not asked.
    pub fn with_partition(mut self, partition: u32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets the timestamp, in milliseconds since 1970, or to [`NO_TIMESTAMP`](Self::NO_TIMESTAMP).
    ///
    /// The default is the time of the send. On Linux it comes from the kernel's coarse clock, which
    /// can be behind by about one tick (1 to 10 ms, most often 4).
    pub fn with_timestamp(mut self, millis: i64) -> Self {
        self.timestamp = Some(millis);
        self
    }

    /// Sets a number of your own, by which [`on_delivery`](crate::ProducerBuilder::on_delivery) and
    /// [`on_undelivered`](crate::ProducerBuilder::on_undelivered) can tell records apart. It is not sent to
    /// Kafka.
    #[doc(alias = "opaque")]
    #[inline]
    pub fn with_tag(mut self, tag: u64) -> Self {
        self.tag = tag;
        self
    }

    /// The topic's name.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The key, if there is one.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The value, if there is one.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// The headers, in order.
    #[inline]
    pub fn headers(&self) -> impl ExactSizeIterator<Item = Header<'_>> {
        self.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() })
    }

    /// The value of the last header with this name. `None` if there is none, or its value is absent.
    pub fn header(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        last_value(self.headers(), name.as_ref())
    }

    /// The partition, if one was named.
    #[inline]
    pub fn partition(&self) -> Option<u32> {
        self.partition
    }

    /// The timestamp in milliseconds since 1970, if one was set.
    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    /// The [tag](Self::with_tag), or 0 if none was set.
    #[inline]
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// Copies whatever is borrowed.
    pub fn into_owned(self) -> Record<'static> {
        let own = |(name, value): (Payload<'_>, Option<Payload<'_>>)| {
            (name.into_owned(), value.map(Payload::into_owned))
        };
        Record {
            topic: Cow::Owned(self.topic.into_owned()),
            key: self.key.map(Payload::into_owned),
            value: self.value.map(Payload::into_owned),
            headers: self.headers.into_iter().map(own).collect(),
            partition: self.partition,
            timestamp: self.timestamp,
            tag: self.tag,
            partitioner: self.partitioner,
        }
    }

    /// An equal record that borrows all its bytes from this one.
    pub(crate) fn borrowed(&self) -> Record<'_> {
        Record {
            partition: self.partition,
            timestamp: self.timestamp,
            tag: self.tag,
            partitioner: self.partitioner.clone(),
            ..Record::from_parts(self.topic(), self.key(), self.value(), self.headers())
        }
    }

    /// A record that borrows its key, value and headers, as from a batch or a message.
    pub(crate) fn from_parts(
        topic: impl Into<Cow<'a, str>>,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: impl Iterator<Item = Header<'a>>,
    ) -> Self {
        Self {
            key: key.map(Payload::from),
            value: value.map(Payload::from),
            headers: headers.map(|header| (header.name.into(), header.value.map(Payload::from))).collect(),
            ..Self::new(topic)
        }
    }
}
