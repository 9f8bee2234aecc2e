//! One broker's fetch sessions (KIP-227). The caller supplies the time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::time::Instant;

use crate::ErrorCode;
use crate::wire::Uuid;
use crate::wire::messages::{FetchPartition, FetchRequest, FetchedPartition};

pub(super) const NO_SESSION: i32 = 0;
/// The epoch of a full fetch that asks for a session.
pub(super) const INITIAL_EPOCH: i32 = 0;
/// The epoch of a full fetch that closes its session, or uses none.
pub(super) const FINAL_EPOCH: i32 = -1;
/// Kafka's default for `max.incremental.fetch.session.cache.slots`.
pub(super) const MAX_SESSIONS: usize = 1000;
/// A younger session is never evicted.
const EVICTION_AGE: Duration = Duration::from_secs(120);

/// A partition to read.
#[derive(Clone)]
pub(super) struct RequestedPartition {
    /// `NONE` if the request names its topics.
    pub(super) topic_id: Uuid,
    /// Empty while the id is unknown. A session keeps the name even after the topic is deleted.
    pub(super) name: Arc<str>,
    pub(super) params: FetchPartition,
}

/// Identifies a partition: the topic id, the topic name if there is no id, and the partition number.
type Key = (Uuid, Option<Arc<str>>, u32);

fn key(topic_id: Uuid, name: &Arc<str>, partition: u32) -> Key {
    (topic_id, (topic_id == Uuid::NONE).then(|| name.clone()), partition)
}

impl RequestedPartition {
    pub(super) fn all_in(request: &FetchRequest) -> impl Iterator<Item = Self> {
        request.topics.iter().flat_map(|topic| {
            let (topic_id, name) = (topic.topic_id, Arc::<str>::from(topic.name.as_str()));
            topic.partitions.iter().map(move |params| Self {
                topic_id,
                name: name.clone(),
                params: params.clone(),
            })
        })
    }

    fn key(&self) -> Key {
        key(self.topic_id, &self.name, self.params.partition)
    }
}

struct CachedPartition {
    requested: RequestedPartition,
    /// Partitions are read in rising order of this.
    order: u64,
    /// The log start offset and the high watermark that the client knows.
    reported: Option<(i64, i64)>,
}

pub(super) struct Session {
    partitions: BTreeMap<Key, CachedPartition>,
    last_order: u64,
    /// The session epoch that the next request must have.
    epoch: i32,
    uses_topic_ids: bool,
    opened_at: Instant,
    used_at: Instant,
}

impl Session {
    /// All its partitions, in the order in which to read them.
    pub(super) fn requested(&self) -> Vec<RequestedPartition> {
        let mut partitions: Vec<_> = self.partitions.values().collect();
        partitions.sort_unstable_by_key(|cached| cached.order);
        partitions.into_iter().map(|cached| cached.requested.clone()).collect()
    }

    /// Stores what a response says about a partition. Returns whether an incremental response must include
    /// it.
    pub(super) fn record_response(
        &mut self,
        requested: &RequestedPartition,
        response: &FetchedPartition,
        is_incremental: bool,
    ) -> bool {
        let Some(cached) = self.partitions.get_mut(&requested.key()) else { return false };
        cached.requested.name = requested.name.clone();
        let has_records = response.records.as_ref().is_some_and(|records| !records.is_empty());
        // The partition moves to the back, so that it cannot fill every response and starve the others.
        if has_records && is_incremental {
            self.last_order += 1;
            cached.order = self.last_order;
        }
        // A partition with an error is always included, and so is the first response after the error.
        let offsets =
            (!response.error_code.is_error()).then_some((response.log_start_offset, response.high_watermark));
        let has_changed = offsets.is_none() || offsets != cached.reported;
        cached.reported = offsets;
        has_records
            || has_changed
            || response.preferred_read_replica >= 0
            || response.diverging_epoch.is_some()
    }

    fn update(&mut self, request: &FetchRequest) {
        for requested in RequestedPartition::all_in(request) {
            self.last_order += 1;
            self.partitions
                .entry(requested.key())
                .and_modify(|cached| cached.requested.params = requested.params.clone())
                .or_insert(CachedPartition { requested, order: self.last_order, reported: None });
        }
    }

    fn forget(&mut self, request: &FetchRequest) {
        for topic in &request.forgotten_topics {
            let name = topic.name.as_str().into();
            for partition in &topic.partitions {
                self.partitions.remove(&key(topic.topic_id, &name, *partition));
            }
        }
    }
}

/// Epochs wrap to 1, as 0 would ask for a new session.
fn next_epoch(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}

#[derive(Default)]
pub(super) struct FetchSessions(BTreeMap<i32, Session>);

impl FetchSessions {
    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn close(&mut self, id: i32) {
        self.0.remove(&id);
    }

    /// Opens a session for a full fetch, and returns it with its id. `None` if the cache is full.
    pub(super) fn open(
        &mut self,
        now: Instant,
        rng: &mut SmallRng,
        request: &FetchRequest,
        uses_topic_ids: bool,
    ) -> Option<(i32, &mut Session)> {
        let partitions = BTreeMap::new();
        let mut session =
            Session { partitions, last_order: 0, epoch: 1, uses_topic_ids, opened_at: now, used_at: now };
        session.update(request);
        if self.count() >= MAX_SESSIONS {
            self.close(self.evictable(now, session.partitions.len())?);
        }
        let id =
            std::iter::repeat_with(|| rng.random_range(1..=i32::MAX)).find(|id| !self.0.contains_key(id))?;
        Some((id, self.0.entry(id).or_insert(session)))
    }

    /// Applies an incremental fetch. `None` if that leaves no partitions, which closes the session.
    pub(super) fn advance(
        &mut self,
        now: Instant,
        request: &FetchRequest,
        uses_topic_ids: bool,
    ) -> Result<Option<&Session>, ErrorCode> {
        let session = self.at_epoch(request.session_id, request.session_epoch)?;
        if session.uses_topic_ids != uses_topic_ids {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        session.update(request);
        session.forget(request);
        session.epoch = next_epoch(session.epoch);
        session.used_at = now;
        if session.partitions.is_empty() {
            self.close(request.session_id);
        }
        Ok(self.0.get(&request.session_id))
    }

    /// The session of a fetch that has waited. Fails if a later request has advanced the session meanwhile.
    pub(super) fn resume(&mut self, request: &FetchRequest) -> Result<&mut Session, ErrorCode> {
        self.at_epoch(request.session_id, next_epoch(request.session_epoch))
    }

    fn at_epoch(&mut self, id: i32, epoch: i32) -> Result<&mut Session, ErrorCode> {
        let session = self.0.get_mut(&id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if session.epoch == epoch { Ok(session) } else { Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH) }
    }

    /// Chooses a session to evict: an idle one, or else an old one with fewer than `size` partitions.
    fn evictable(&self, now: Instant, size: usize) -> Option<i32> {
        let idle = self.0.iter().filter(|(_, session)| now - session.used_at > EVICTION_AGE);
        let small = self
            .0
            .iter()
            .filter(|(_, old)| now - old.opened_at > EVICTION_AGE && old.partitions.len() < size);
        let evicted = idle.min_by_key(|(_, session)| session.used_at);
        evicted.or_else(|| small.min_by_key(|(_, session)| session.partitions.len())).map(|(id, _)| *id)
    }
}
