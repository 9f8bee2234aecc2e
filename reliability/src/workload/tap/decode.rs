//! Decodes the four requests that the checker needs, in the versions of Kafka 2.8 and later. It shares no
//! code with the client that it checks. `None` means that the bytes could not be decoded.

use ottla::testing::ApiKey;

use crate::history::{Event, Journal};

/// OffsetCommit and OffsetFetch name a topic by its id from here on.
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

/// A request whose response is of interest.
#[derive(Clone, Copy)]
pub(super) enum TrackedRequest {
    Commit { request_id: u32, version: i16 },
    OffsetFetch { request_id: u32, version: i16 },
    Sync { generation: i32 },
    Heartbeat,
}

/// Returns the correlation id and the request, if it is one that is tracked.
pub(super) fn request(
    frame: &[u8],
    request_id: impl Fn() -> u32,
    journal: &Journal,
) -> Option<Option<(i32, TrackedRequest)>> {
    let mut input = Input(frame);
    let key = input.i16()?;
    let version = input.i16()?;
    let correlation = input.i32()?;
    let is = |api: ApiKey| key == api as i16;
    let tracked = if is(ApiKey::OffsetCommit) {
        input.skip_to_generation()?;
        input.skip_strings(2)?;
        let topic_id = Input(input.0).first_topic_id().filter(|_| version >= FIRST_VERSION_WITH_TOPIC_IDS);
        let offsets = input.partitions(version, |input| {
            let number = input.i32()?;
            let offset = input.i64()?;
            let _epoch = input.i32()?;
            input.skip_strings(1).map(|()| Some((number as u32, offset)))
        })?;
        let request_id = request_id();
        journal.note(Event::CommitSent { request_id, topic_id, offsets });
        TrackedRequest::Commit { request_id, version }
    } else if is(ApiKey::OffsetFetch) {
        let request_id = request_id();
        journal.note(Event::OffsetFetchSent { request_id });
        TrackedRequest::OffsetFetch { request_id, version }
    } else if is(ApiKey::SyncGroup) {
        TrackedRequest::Sync { generation: input.skip_to_generation()? }
    } else if is(ApiKey::ConsumerGroupHeartbeat) {
        TrackedRequest::Heartbeat
    } else {
        return Some(None);
    };
    Some(Some((correlation, tracked)))
}

/// `frame` starts after the correlation id.
pub(super) fn response(tracked: TrackedRequest, frame: &[u8], journal: &Journal) -> Option<()> {
    let mut input = Input(frame);
    input.skip_tags()?;
    let _throttle = input.i32()?;
    match tracked {
        TrackedRequest::Commit { request_id, version } => {
            let partitions = input.partitions(version, |input| {
                let (number, error) = (input.i32()?, input.i16()?);
                Some((error == 0).then_some(number as u32))
            })?;
            journal.note(Event::CommitAccepted { request_id, partitions });
        }
        TrackedRequest::OffsetFetch { request_id, version } => {
            if version >= 8 {
                let _groups = input.varint()?;
                input.skip_strings(1)?;
            }
            let offsets = input.partitions(version, |input| {
                let number = input.i32()?;
                let offset = input.i64()?;
                let _epoch = input.i32()?;
                input.skip_strings(1)?;
                Some((input.i16()? == 0).then_some((number as u32, offset.max(0))))
            })?;
            journal.note(Event::OffsetsFetched { request_id, offsets });
        }
        TrackedRequest::Sync { .. } | TrackedRequest::Heartbeat if input.i16()? != 0 => {}
        TrackedRequest::Sync { generation } => journal.note(Event::Generation(generation)),
        TrackedRequest::Heartbeat => {
            input.skip_strings(2)?;
            // An epoch below 1 means that the member has left.
            if let epoch @ 1.. = input.i32()? {
                journal.note(Event::Generation(epoch));
            }
        }
    }
    Some(())
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn i16(&mut self) -> Option<i16> {
        self.bytes().map(i16::from_be_bytes)
    }

    fn i32(&mut self) -> Option<i32> {
        self.bytes().map(i32::from_be_bytes)
    }

    fn i64(&mut self) -> Option<i64> {
        self.bytes().map(i64::from_be_bytes)
    }

    fn varint(&mut self) -> Option<usize> {
        let [byte] = self.bytes()?;
        Some(usize::from(byte & 0x7f) | if byte < 0x80 { 0 } else { self.varint()? << 7 })
    }

    fn skip(&mut self, count: usize) -> Option<()> {
        self.0.split_off(..count).map(drop)
    }

    fn skip_strings(&mut self, count: usize) -> Option<()> {
        for _ in 0..count {
            let length = self.varint()?;
            self.skip(length.saturating_sub(1))?;
        }
        Some(())
    }

    fn skip_tags(&mut self) -> Option<()> {
        for _ in 0..self.varint()? {
            let _tag = self.varint()?;
            let size = self.varint()?;
            self.skip(size)?;
        }
        Some(())
    }

    /// Skips the rest of a request's header, and the group id.
    fn skip_to_generation(&mut self) -> Option<i32> {
        let client_id = self.i16()?;
        self.skip(client_id.max(0) as usize)?;
        self.skip_tags()?;
        self.skip_strings(1)?;
        self.i32()
    }

    fn first_topic_id(&mut self) -> Option<[u8; 16]> {
        let _topics = self.varint()?;
        self.bytes()
    }

    /// Reads a list of topics, of which the workload has one. `partition` may leave an item out.
    fn partitions<T>(
        &mut self,
        version: i16,
        partition: impl Fn(&mut Self) -> Option<Option<T>>,
    ) -> Option<Vec<T>> {
        let mut items = Vec::new();
        for _ in 1..self.varint()? {
            if version >= FIRST_VERSION_WITH_TOPIC_IDS { self.skip(16) } else { self.skip_strings(1) }?;
            for _ in 1..self.varint()? {
                items.extend(partition(self)?);
                self.skip_tags()?;
            }
            self.skip_tags()?;
        }
        Some(items)
    }
}
