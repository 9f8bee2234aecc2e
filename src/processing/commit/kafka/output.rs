//! The records that one call of a transform makes.
//!
//! Their bytes share one buffer. With an allocation for each topic, key and value, most of the time of a simple
//! transform went to the allocator, because another thread frees them.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use crate::record::OwnPartitioner;
use crate::{Payload, Record};

/// A key or a value of this size keeps its own buffer, since a copy would cost more.
const LARGE_BYTES: usize = 4096;

/// The records that one call of a transform makes. They are sent only if it returns them.
#[derive(Clone, Default)]
#[must_use = "return it from the transform"]
pub struct Output {
    entries: Vec<Entry>,
    /// The name of each entry's topic, unless the entry before has the same.
    topics: String,
    bytes: Vec<u8>,
    headers: Vec<(Range<usize>, Option<Range<usize>>)>,
    /// The size of the keys and values that are not in `bytes`.
    large_bytes: usize,
    /// Only [`records`](Self::records) fills this.
    copies: OnceLock<Vec<Record<'static>>>,
}

/// A record, with ranges in place of its bytes.
#[derive(Clone)]
struct Entry {
    topic: Range<usize>,
    key: Option<Field>,
    value: Option<Field>,
    headers: Range<usize>,
    partition: Option<u32>,
    timestamp: Option<i64>,
    tag: u64,
    partitioner: OwnPartitioner,
}

#[derive(Clone)]
enum Field {
    Small(Range<usize>),
    Large(Box<Payload<'static>>),
}

impl Output {
    /// Adds a record, and copies whatever that borrows. For a typed topic, give it
    /// `topic.record(key, value).encode().await?`.
    #[inline]
    pub fn push(&mut self, mut record: Record<'_>) {
        self.copies.take();
        let last_topic = self.entries.last().map(|last| last.topic.clone());
        let topic =
            last_topic.filter(|last| self.topics[last.clone()] == *record.topic()).unwrap_or_else(|| {
                self.topics.push_str(record.topic());
                self.topics.len() - record.topic().len()..self.topics.len()
            });
        let first_header = self.headers.len();
        for header in record.headers() {
            let ranges = (self.add_bytes(header.name), header.value.map(|value| self.add_bytes(value)));
            self.headers.push(ranges);
        }
        let entry = Entry {
            topic,
            key: record.key.take().map(|key| self.add_field(key)),
            value: record.value.take().map(|value| self.add_field(value)),
            headers: first_header..self.headers.len(),
            partition: record.partition(),
            timestamp: record.timestamp(),
            tag: record.tag(),
            partitioner: record.partitioner,
        };
        self.entries.push(entry);
    }

    /// What has been pushed, for testing a transform.
    pub fn records(&self) -> &[Record<'static>] {
        self.copies.get_or_init(|| self.iter().map(Record::into_owned).collect())
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        let bytes = |range: &Range<usize>| Payload::from(&self.bytes[range.clone()]);
        self.entries.iter().map(move |entry| {
            let headers = self.headers[entry.headers.clone()].iter();
            Record {
                topic: self.topics[entry.topic.clone()].into(),
                key: entry.key.as_ref().map(|key| self.field(key)),
                value: entry.value.as_ref().map(|value| self.field(value)),
                headers: headers.map(|(name, value)| (bytes(name), value.as_ref().map(bytes))).collect(),
                partition: entry.partition,
                timestamp: entry.timestamp,
                tag: entry.tag,
                partitioner: entry.partitioner.clone(),
            }
        })
    }

    #[inline]
    fn field<'a>(&'a self, field: &'a Field) -> Payload<'a> {
        Payload::from(match field {
            Field::Small(range) => &self.bytes[range.clone()],
            Field::Large(payload) => &payload[..],
        })
    }

    /// The memory that it holds.
    pub(super) fn size(&self) -> usize {
        let lists = self.entries.capacity() * size_of::<Entry>() + 2 * size_of_val(&*self.headers);
        let copies = if self.copies.get().is_some() { 2 } else { 1 };
        copies * (lists + self.topics.capacity() + self.bytes.capacity() + self.large_bytes)
    }

    #[inline(always)]
    fn add_field(&mut self, payload: Payload<'_>) -> Field {
        if payload.len() < LARGE_BYTES {
            return Field::Small(self.add_bytes(&payload));
        }
        self.large_bytes += payload.len();
        Field::Large(Box::new(payload.into_owned()))
    }

    #[inline]
    fn add_bytes(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }
}

impl<'a> Extend<Record<'a>> for Output {
    fn extend<I: IntoIterator<Item = Record<'a>>>(&mut self, records: I) {
        let records = records.into_iter();
        self.entries.reserve(records.size_hint().0);
        for record in records {
            self.push(record);
        }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("records", &Vec::from_iter(self.iter())).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_as_they_were_pushed() {
        let records = [
            Record::new("a").with_key("").with_partition(3).with_timestamp(7).with_tag(9),
            Record::new("a").with_value("v").with_header("h", "1").with_null_header("n").with_header("", ""),
            Record::new("bé").with_key(&[1; LARGE_BYTES]).with_value(vec![2; LARGE_BYTES]),
            Record::new("a").with_header("h", "2"),
        ];
        let mut output = Output::default();
        for (index, record) in records.iter().enumerate() {
            output.push(record.clone());
            assert_eq!(output.records(), &records[..=index]);
        }
        assert!(output.size() > 4 * LARGE_BYTES);
    }
}
