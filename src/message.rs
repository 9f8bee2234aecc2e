//! What a consumer reads.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::batch::{
    BatchBuilder, BatchHeader, Compressor, MAX_BATCH_BYTES, RawBatch, RecordEntry, record_size_bound,
};
use crate::record::last_value;
use crate::setting::check_range;
use crate::{Compression, Error, Header, Payload, Record, Result, TopicPartition};

/// Consecutive records of one partition, and the buffer that holds them.
pub(crate) struct Records {
    pub(crate) partition: TopicPartition,
    pub(crate) buffer: Bytes,
    pub(crate) entries: Vec<RecordEntry>,
    pub(crate) stamp: BatchStamp,
}

/// Who set a message's timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimestampType {
    /// The producer.
    #[default]
    CreateTime,
    /// The broker, because the topic has `message.timestamp.type=LogAppendTime`.
    LogAppendTime,
}

/// What a leader writes into a batch's header, and so holds for all of its records.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct BatchStamp {
    leader_epoch: Option<i32>,
    timestamp_type: TimestampType,
    /// It is not in the header. A share consumer sets it, and it is 0 otherwise.
    pub(crate) delivery_count: u16,
    pub(crate) is_last_delivery: bool,
}

impl BatchStamp {
    #[inline]
    pub(crate) fn of(header: &BatchHeader) -> Self {
        let timestamp_type = if header.has_log_append_time() {
            TimestampType::LogAppendTime
        } else {
            TimestampType::CreateTime
        };
        Self {
            leader_epoch: (header.leader_epoch >= 0).then_some(header.leader_epoch),
            timestamp_type,
            delivery_count: 0,
            is_last_delivery: false,
        }
    }
}

impl Records {
    #[inline]
    pub(crate) fn view<'a>(&'a self, entry: &'a RecordEntry) -> MessageRef<'a> {
        MessageRef { records: self, buffer: &self.buffer, entry }
    }

    /// Copies the records at `range` into a buffer of their own.
    pub(crate) fn copy(&self, range: Range<usize>) -> Self {
        let (buffer, entries) = RecordEntry::detach(&self.entries[range], &self.buffer);
        Self { partition: self.partition.clone(), buffer: buffer.into(), entries, stamp: self.stamp }
    }

    pub(crate) fn size(&self) -> usize {
        self.buffer.len() + size_of_val(&*self.entries)
    }
}

/// A record that was read, with its partition and offset. Cheap to clone.
///
/// It points into a fetched buffer, and keeps that whole buffer in memory. To keep a few messages for a long
/// time, [`detach`](Self::detach) them.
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
    /// The index in the low half, and the attempt in the high half. A message of two words is passed in
    /// registers, which saves about a tenth of the time that `run` spends on it.
    index_and_attempt: u64,
}

/// A message that borrows from a [`Batch`](crate::Batch).
#[derive(Clone, Copy)]
pub struct MessageRef<'a> {
    records: &'a Records,
    buffer: &'a [u8],
    entry: &'a RecordEntry,
}

macro_rules! accessors {
    ($life:lifetime, $this:ident => $view:expr) => {
        /// The topic's name.
        #[inline]
        pub fn topic(&$this) -> &$life str {
            $view.records.partition.topic()
        }

        /// The partition's number.
        #[inline]
        pub fn partition(&$this) -> u32 {
            $view.records.partition.partition()
        }

        /// The topic and the partition together.
        #[inline]
        pub fn topic_partition(&$this) -> &$life TopicPartition {
            &$view.records.partition
        }

        /// The offset in the partition.
        #[inline]
        pub fn offset(&$this) -> i64 {
            $view.entry.offset
        }

        /// The timestamp in milliseconds since 1970. If the topic uses log append time, this is the broker's.
        /// It is [`Record::NO_TIMESTAMP`] if the record has none, as in message format 0.
        #[inline]
        pub fn timestamp(&$this) -> i64 {
            $view.entry.timestamp
        }

        /// Whether the producer or the broker set the timestamp.
        #[inline]
        pub fn timestamp_type(&$this) -> TimestampType {
            $view.records.stamp.timestamp_type
        }

        /// The epoch of the leader that stored it, if the broker gives one.
        #[inline]
        pub fn leader_epoch(&$this) -> Option<i32> {
            $view.records.stamp.leader_epoch
        }

        /// How often a [share group](crate::ShareConsumer) has handed it to a member, counting this time. `None`
        /// if it was not read through a share group.
        #[inline]
        pub fn delivery_count(&$this) -> Option<u16> {
            Some($view.records.stamp.delivery_count).filter(|count| *count > 0)
        }

        /// Whether a [share group](crate::ShareConsumer) will not deliver it again, because it has reached the
        /// group's delivery limit. The broker drops it if it is released, so finish it or keep it elsewhere.
        #[inline]
        pub fn is_last_delivery(&$this) -> bool {
            $view.records.stamp.is_last_delivery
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

        /// The key without a copy. It keeps the whole fetched buffer in memory, as a message does.
        #[inline]
        pub fn key_bytes(&$this) -> Option<Bytes> {
            $this.key().map(|key| $view.records.buffer.slice_ref(key))
        }

        /// The value without a copy. It keeps the whole fetched buffer in memory, as a message does.
        #[inline]
        pub fn value_bytes(&$this) -> Option<Bytes> {
            $this.value().map(|value| $view.records.buffer.slice_ref(value))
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
            let (buffer, entries) = RecordEntry::detach(std::slice::from_ref(view.entry), view.buffer);
            let Records { partition, stamp, .. } = view.records;
            let records = Records { partition: partition.clone(), buffer: buffer.into(), entries, stamp: *stamp };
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
    /// handler. If the record has no partition or no timestamp, the message has 0.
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
        let buffer = buffer.into_owned().into();
        Ok(Self::at(Arc::new(Records { partition, buffer, entries, stamp: BatchStamp::default() }), 0))
    }

    #[inline]
    pub(crate) fn at(records: Arc<Records>, index: usize) -> Self {
        // A batch has far fewer records than a `u32` can count.
        Self { records, index_and_attempt: 1 << 32 | index as u64 }
    }

    /// There must be a next record in the same buffer.
    #[inline]
    pub(crate) fn move_to_next(&mut self) {
        self.index_and_attempt += 1;
    }

    #[inline]
    pub(crate) fn into_records(self) -> Arc<Records> {
        self.records
    }

    /// Which call of a [run](crate::Consumer::run)'s handler this is for the message, from 1. The count goes on
    /// through retry topics. Otherwise it starts again after a restart, a rebalance or a pause.
    #[inline]
    pub fn attempt(&self) -> u32 {
        (self.index_and_attempt >> 32) as u32
    }

    /// The same message as a later attempt, for testing a handler.
    #[must_use]
    #[inline]
    pub fn with_attempt(self, attempt: u32) -> Self {
        Self {
            index_and_attempt: u64::from(attempt) << 32 | u64::from(self.index_and_attempt as u32),
            ..self
        }
    }

    /// The borrowed form, for code that also takes the messages of a [`Batch`](crate::Batch).
    #[inline]
    pub fn view(&self) -> MessageRef<'_> {
        self.records.view(&self.records.entries[self.index_and_attempt as u32 as usize])
    }
}

impl fmt::Debug for MessageRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("partition", self.topic_partition())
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
