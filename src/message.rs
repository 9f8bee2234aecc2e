//! What a consumer reads.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::batch::{BatchBuilder, Compressor, Entry, MAX_BATCH_BYTES, RawBatch, record_size_bound};
use crate::record::last_value;
use crate::setting::check_range;
use crate::{Compression, Error, Header, Payload, Record, Result, TopicPartition};

/// Neighbouring records of one partition, in the buffer that holds them.
pub(crate) struct Records {
    pub(crate) partition: TopicPartition,
    pub(crate) buffer: Bytes,
    pub(crate) entries: Vec<Entry>,
}

impl Records {
    #[inline]
    pub(crate) fn view<'a>(&'a self, entry: &'a Entry) -> MessageRef<'a> {
        MessageRef { partition: &self.partition, buffer: &self.buffer, entry }
    }

    /// Those at `range`, in a buffer of their own.
    pub(crate) fn copy(&self, range: Range<usize>) -> Self {
        let (buffer, entries) = Entry::detach(&self.entries[range], &self.buffer);
        Self { partition: self.partition.clone(), buffer: buffer.into(), entries }
    }

    pub(crate) fn size(&self) -> usize {
        self.buffer.len() + size_of_val(&*self.entries)
    }
}

/// A record that was read, with its place in the log. Cheap to clone.
///
/// It is a view into a fetched buffer, and keeps all of that alive. To keep a few messages for
/// long, [`detach`](Self::detach) them.
///
/// ```
/// use ottla::{Message, Record};
///
/// let record = Record::new("orders").with_key("ada").with_header("hops", "1").with_header("hops", "2");
/// let message = Message::new(record, 0)?;
/// assert_eq!((message.header("hops"), message.header("trace")), (Some(&b"2"[..]), None));
///
/// let reply = message.to_record("receipts").with_value("thanks");
/// assert_eq!((reply.topic(), reply.key(), reply.headers().len()), ("receipts", message.key(), 2));
/// # Ok::<(), ottla::Error>(())
/// ```
#[derive(Clone)]
pub struct Message {
    records: Arc<Records>,
    index: usize,
}

/// A message that borrows from a [`Batch`](crate::Batch).
#[derive(Clone, Copy)]
pub struct MessageRef<'a> {
    partition: &'a TopicPartition,
    buffer: &'a [u8],
    entry: &'a Entry,
}

macro_rules! accessors {
    ($life:lifetime, $this:ident => $view:expr) => {
        /// The topic's name.
        #[inline]
        pub fn topic(&$this) -> &$life str {
            $view.partition.topic()
        }

        /// The partition's number.
        #[inline]
        pub fn partition(&$this) -> u32 {
            $view.partition.partition()
        }

        /// The topic and the partition together.
        #[inline]
        pub fn topic_partition(&$this) -> &$life TopicPartition {
            $view.partition
        }

        /// The offset in the partition.
        #[inline]
        pub fn offset(&$this) -> i64 {
            $view.entry.offset
        }

        /// Milliseconds since 1970: the producer's, or the broker's if the topic uses log append time.
        #[inline]
        pub fn timestamp(&$this) -> i64 {
            $view.entry.timestamp
        }

        /// The key, if there is one.
        #[inline]
        pub fn key(&$this) -> Option<&$life [u8]> {
            let view = $view;
            view.entry.key(view.buffer)
        }

        /// The value. `None` is a tombstone, which is not the same as an empty value.
        #[doc(alias = "payload")]
        #[inline]
        pub fn value(&$this) -> Option<&$life [u8]> {
            let view = $view;
            view.entry.value(view.buffer)
        }

        /// The headers, in order.
        pub fn headers(&$this) -> impl ExactSizeIterator<Item = Header<$life>> + use<$life> {
            let view = $view;
            view.entry.headers(view.buffer)
        }

        /// The value of the last header with this name. `None` if there is none, or its value is absent.
        pub fn header(&$this, name: impl AsRef<[u8]>) -> Option<&$life [u8]> {
            last_value($this.headers(), name.as_ref())
        }

        /// A record for `topic` that borrows this message's key, value and headers. Its partition and
        /// its timestamp are not set.
        pub fn to_record<'r>(&'r $this, topic: impl Into<Cow<'r, str>>) -> Record<'r> {
            Record::from_parts(topic, $this.key(), $this.value(), $this.headers())
        }

        /// A copy that holds only this message's bytes.
        pub fn detach(&$this) -> Message {
            let view = $view;
            let (buffer, entries) = Entry::detach(std::slice::from_ref(view.entry), view.buffer);
            let records = Records { partition: view.partition.clone(), buffer: buffer.into(), entries };
            Message::at(Arc::new(records), 0)
        }
    };
}

impl<'a> MessageRef<'a> {
    accessors!('a, self => self);
}

impl Message {
    accessors!('_, self => self.view());

    /// The message that a consumer would read if `record` were stored at `offset`, for testing a
    /// handler. A partition or a timestamp that the record lacks is 0.
    ///
    /// ```
    /// use ottla::{Message, Record};
    ///
    /// let message = Message::new(Record::new("orders").with_value("paid").with_partition(2), 41)?;
    /// assert_eq!((message.partition(), message.offset(), message.value()), (2, 41, Some(&b"paid"[..])));
    /// # Ok::<(), ottla::Error>(())
    /// ```
    pub fn new<'a>(record: impl Borrow<Record<'a>>, offset: i64) -> Result<Self> {
        let record = record.borrow();
        let size = record_size_bound(record);
        check_range("the record's size", size, 0..=MAX_BATCH_BYTES)?;
        let mut builder = BatchBuilder::with_capacity(0);
        builder.push(record, size, record.timestamp().unwrap_or(0));
        let bytes = builder.finish(&mut Compressor::new(Compression::None));
        let (buffer, mut entries) = RawBatch::decode_whole(&bytes).map_err(Error::invalid)?;
        entries[0].offset = offset;
        let partition = TopicPartition::new(record.topic(), record.partition().unwrap_or(0));
        Ok(Self::at(Arc::new(Records { partition, buffer: buffer.into_owned().into(), entries }), 0))
    }

    #[inline]
    pub(crate) fn at(records: Arc<Records>, index: usize) -> Self {
        Self { records, index }
    }

    /// The borrowed form, for code that also takes the messages of a [`Batch`](crate::Batch).
    #[inline]
    pub fn view(&self) -> MessageRef<'_> {
        self.records.view(&self.records.entries[self.index])
    }
}

impl fmt::Debug for MessageRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("partition", self.partition)
            .field("offset", &self.offset())
            .field("timestamp", &self.timestamp())
            .field("key", &self.key().map(Payload::from))
            .field("value", &self.value().map(Payload::from))
            .field("headers", &self.headers().collect::<Vec<_>>())
            .finish()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
