//! All that a consumer knows of one partition that it owns. Pure.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Buf;
use tokio::time::Instant;

use super::chunk::{Chunk, Run, Unreadable};
use super::{Position, Progress};
use crate::batch::BatchError;
use crate::client::Backoff;
use crate::consumer::StartAt;
use crate::{Error, ErrorCode, ErrorKind, Event, TopicPartition};

/// A lane that leaves fetched bytes untouched for this long is slow.
pub(crate) const LANE_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The listener is being told that it is ours.
    Arriving,
    Active,
    /// Nothing more is handed over, and its last commit is yet to come.
    Leaving,
    /// Let go of, but kept in case this rebalance gives it back.
    Released,
}

/// Where the next fetch starts, or how to find that out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cursor {
    /// Ask the group for its committed offset.
    Committed,
    /// Ask the leader. For an offset, that means the nearest one that the log holds.
    Find(StartAt),
    At(Position),
}

pub(crate) struct Partition {
    pub(crate) name: TopicPartition,
    /// Changes with every jump. An answer to a question from an earlier one is dropped.
    pub(crate) generation: u64,
    /// The generation that it was assigned in.
    pub(crate) tenure: u64,
    /// Changes when its lane must be cancelled.
    pub(crate) stint: u64,
    pub(crate) phase: Phase,
    pub(crate) paused: bool,
    /// The cluster does not list its topic. Its offsets must not reach another that takes the name.
    pub(crate) is_missing: bool,
    /// The group gave it to us under the id of a topic that has since been deleted and created again.
    pub(super) is_replaced: bool,
    /// Its topic was created again, and its committed offset has not been read since.
    pub(crate) was_recreated: bool,
    /// Its topic was created again, and the user has seen no message of the new one and has not sought.
    pub(super) has_only_delivered_deleted: bool,
    /// The user has moved it, so a position that is still being looked up is worth waiting for.
    pub(crate) was_sought: bool,
    /// It cannot be read further, until the user seeks or resumes.
    pub(crate) halted: bool,
    /// Why, to be told after the messages before that point.
    pub(super) fault: Option<Error>,
    pub(crate) cursor: Cursor,
    /// Reading ends here.
    pub(crate) until: i64,
    pub(crate) progress: Progress,
    pub(crate) fetching: Fetching,
    /// Its lane was too slow to keep its buffer, so nothing is fetched until that asks again.
    pub(crate) was_evicted: bool,
    pub(super) chunks: VecDeque<Chunk>,
    pub(crate) buffered_bytes: usize,
    /// The front of the first chunk, decoded.
    pub(super) run: Option<Run>,
    pub(super) is_queued: bool,
}

/// The fetcher's notes.
#[derive(Default)]
pub(crate) struct Fetching {
    /// The generation that a request is under way for.
    pub(crate) asked_in: Option<u64>,
    pub(crate) backoff: Backoff,
    /// The number of the last response that brought data.
    pub(crate) last_served: u64,
    /// The broker has more than we have fetched.
    pub(crate) is_behind: bool,
    /// Where the latest answer said that it ends.
    pub(crate) end: Option<i64>,
    /// The follower that the leader sent us to, and until when.
    pub(crate) replica: Option<(i32, Instant)>,
    /// How many fetches in a row followers have refused.
    pub(crate) follower_refusals: u8,
    /// When its last successful fetch was sent, unless one has failed since.
    pub(crate) answered_at: Option<Instant>,
    /// Since when every request for it has failed, and whether the user has been told.
    failing: Option<(Instant, bool)>,
}

impl Fetching {
    pub(crate) fn on_success(&mut self) {
        self.failing = None;
    }

    /// Counts a failure, and says whether failures have lasted for `patience`.
    pub(crate) fn has_failed_for(&mut self, now: Instant, patience: Duration) -> bool {
        self.answered_at = None;
        now >= self.failing.get_or_insert((now, false)).0 + patience
    }
}

impl Partition {
    pub(super) fn new(name: TopicPartition, generation: u64, until: i64) -> Self {
        Self {
            name,
            generation,
            tenure: generation,
            stint: generation,
            phase: Phase::Arriving,
            paused: false,
            is_missing: false,
            is_replaced: false,
            was_recreated: false,
            has_only_delivered_deleted: false,
            was_sought: false,
            halted: false,
            fault: None,
            cursor: Cursor::Committed,
            until,
            progress: Progress::default(),
            fetching: Fetching::default(),
            was_evicted: false,
            chunks: VecDeque::new(),
            buffered_bytes: 0,
            run: None,
            is_queued: false,
        }
    }

    /// Whether the user may be given its messages.
    #[inline]
    pub(crate) fn is_flowing(&self) -> bool {
        self.phase == Phase::Active && !self.paused && self.exists()
    }

    /// Whether the topic that we own it in is there.
    #[inline]
    pub(crate) fn exists(&self) -> bool {
        !self.is_missing && !self.is_replaced
    }

    /// For a failure that is retried without end. Gives an event once failures have lasted for `patience`.
    pub(crate) fn on_failure(&mut self, now: Instant, patience: Duration, error: Error) -> Option<Event> {
        let is_lasting = self.fetching.has_failed_for(now, patience);
        let (_, was_told) = self.fetching.failing.as_mut()?;
        let is_news = is_lasting && !std::mem::replace(was_told, true);
        is_news.then(|| Event::PartitionStalled { partition: self.name.clone(), error })
    }

    /// Whether we may commit its offset.
    pub(crate) fn is_ours(&self) -> bool {
        self.phase != Phase::Released && self.exists()
    }

    /// A lane that waits for a commit is not slow, and would not ask again for what it has lost.
    pub(super) fn is_lagging(&self, now: Instant) -> bool {
        let arrived = self.chunks.front().and_then(|chunk| chunk.arrived);
        self.has_work() && arrived.is_some_and(|arrived| now >= arrived + LANE_PATIENCE)
    }

    /// Whether `recv` can get further with it, without waiting for a broker.
    #[inline]
    pub(super) fn has_work(&self) -> bool {
        let awaits_commit = self.progress.claim.is_some_and(|claim| !claim.is_committed);
        self.is_flowing() && !awaits_commit && (!self.chunks.is_empty() || self.fault.is_some())
    }

    pub(crate) fn has_reached_end(&self) -> bool {
        let is_sure = !matches!(self.cursor, Cursor::Find(_));
        is_sure && self.progress.position.is_some_and(|position| position.offset >= self.until)
    }

    pub(crate) fn is_seeking(&self) -> bool {
        self.was_sought && self.progress.position.is_none()
    }

    /// The memory of its decoded run.
    #[inline]
    pub(super) fn decoded_bytes(&self) -> usize {
        self.run.as_ref().map_or(0, |run| run.decoded_bytes)
    }

    /// Sets where to read from.
    pub(crate) fn start(&mut self, start: StartAt) {
        let position = if let StartAt::Offset(offset) = start { Some(Position::at(offset)) } else { None };
        self.cursor = position.map_or(Cursor::Find(start), |position| self.cursor_at(position));
        self.progress.jump(position);
    }

    pub(crate) fn resume(&mut self, committed: Position) {
        self.cursor = self.cursor_at(committed);
        self.progress.resume_from_commit(committed);
    }

    /// Goes back to whatever is committed.
    pub(crate) fn reload(&mut self) {
        (self.cursor, self.progress) = (Cursor::Committed, Progress::default());
    }

    /// An offset is taken on trust until a fetch says otherwise. Past the end there is no fetch to do that.
    fn cursor_at(&self, position: Position) -> Cursor {
        if position.offset > self.until {
            Cursor::Find(StartAt::Offset(position.offset))
        } else {
            Cursor::At(position)
        }
    }

    /// Drops all that was fetched, and fetches again from the position.
    pub(super) fn flush(&mut self, generation: u64) {
        self.generation = generation;
        self.chunks.clear();
        (self.buffered_bytes, self.run, self.fault, self.progress.claim) = (0, None, None, None);
        self.halted = false;
        self.fetching.backoff.reset();
        if let Some(position) = self.progress.position {
            self.cursor = self.cursor_at(position);
        }
    }

    pub(crate) fn push(&mut self, mut chunk: Chunk, end: Position, now: Instant) {
        chunk.arrived = Some(now);
        self.buffered_bytes += chunk.bytes.len();
        self.chunks.push_back(chunk);
        self.cursor = Cursor::At(end);
    }

    /// Moves past a run that has been handed over. Says whether that was the end of its chunk.
    pub(super) fn finish_run(&mut self) -> bool {
        let (Some(run), Some(chunk)) = (self.run.take(), self.chunks.front_mut()) else { return false };
        self.progress.position = Some(run.end);
        // What lies beyond the end is never read.
        let used = if run.end.offset >= self.until { chunk.bytes.len() } else { run.chunk_bytes };
        chunk.bytes.advance(used);
        self.buffered_bytes -= used;
        chunk.bytes.is_empty() && self.chunks.pop_front().is_some()
    }

    /// Frees all memory but that of its own fetched bytes.
    pub(super) fn shrink(&mut self) {
        // A lane will want its run again, and one from a detached chunk pins nothing else.
        if !self.is_flowing() || self.chunks.front().is_some_and(|chunk| !chunk.is_detached) {
            self.run = None;
        }
        self.chunks.iter_mut().for_each(Chunk::detach);
    }

    pub(crate) fn halt(&mut self, fault: Error) {
        (self.halted, self.fault) = (true, Some(fault));
    }

    pub(crate) fn halt_without_offset(&mut self) {
        let text = format!(
            "the group has no committed offset for {}; commit one, seek, or choose where to start",
            self.name
        );
        self.halt(Error::new(ErrorKind::NoCommittedOffset, text).in_partition(&self.name));
    }

    /// The position stays, and nothing is fetched from it until the leader is asked again.
    pub(crate) fn halt_out_of_range(&mut self, wanted: i64, nearest: i64) {
        let text = format!(
            "{} does not hold offset {wanted}, and its nearest is {nearest}; the partition waits there until \
             you seek, or reset the group's offset",
            self.name
        );
        self.cursor = Cursor::Find(StartAt::Offset(wanted));
        let error = Error::new(ErrorKind::OffsetOutOfRange, text).with_code(ErrorCode::OFFSET_OUT_OF_RANGE);
        self.halt(error.at(&self.name, wanted));
    }

    pub(crate) fn halt_at(&mut self, unreadable: Unreadable) {
        let Unreadable { offset, next_offset, cause } = unreadable;
        let is_unsupported = matches!(cause, BatchError::Format(_) | BatchError::ZstdDisabled);
        let past = next_offset.map_or("past it".to_owned(), |next| format!("to offset {next} to skip it"));
        let text = format!(
            "cannot read the batch at offset {offset} of {}: {cause}; the partition waits there until you \
             resume it to try again, or seek {past}",
            self.name
        );
        let kind = if is_unsupported { ErrorKind::Unsupported } else { ErrorKind::Corrupt };
        self.halt(Error::new(kind, text).at(&self.name, offset));
    }
}
