//! Which of a partition's batches may be sent, and under which sequence. Pure.
//!
//! These rules keep records in order and free of repeats through every retry.

use std::collections::VecDeque;

use crate::batch::Sequence;

/// A broker recognises a repeat only among a producer's last five batches.
pub(super) const MAX_IN_FLIGHT: usize = 5;

/// What became of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Stored,
    /// Worth another try, and certainly not written.
    NotWritten,
    /// Worth another try, and perhaps written.
    Unknown,
    /// The broker expected another sequence or epoch.
    OutOfSequence,
    /// These bytes will never be accepted.
    Refused,
    /// Not worth another try, and perhaps written.
    Botched,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict<B> {
    Stored(B),
    Retry,
    /// Will be retried. The broker lacks batches that it had acknowledged.
    RetryAfterGap,
    /// Has left the queue. Pieces of it can be put back.
    Refused(B, Origin),
    /// It timed out while it was in flight.
    Gone,
}

/// Where a batch that left the queue was, and what is known of its earlier attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub(super) may_be_written: bool,
    position: usize,
    probe: Option<Sequence>,
}

struct Entry<B> {
    batch: B,
    records: u32,
    /// Its sequence, and how many batches were given one before it.
    numbering: Option<(Sequence, usize)>,
    /// The attempt that is in flight.
    attempt: Option<u64>,
    /// The broker may hold it under its present sequence, so only that one is safe for a resend.
    unconfirmed: bool,
    ever_unconfirmed: bool,
    /// For a piece of a refused batch: the sequence under which an earlier attempt may have stored
    /// the whole, since a topic's limits can change. The piece goes under that same sequence, which
    /// the broker accepts only if the whole is not there.
    probe: Option<Sequence>,
}

impl<B> Entry<B> {
    fn new(batch: B, records: u32) -> Self {
        Self {
            batch,
            records,
            numbering: None,
            attempt: None,
            unconfirmed: false,
            ever_unconfirmed: false,
            probe: None,
        }
    }
}

pub(super) struct Sequencer<B> {
    queue: VecDeque<Entry<B>>,
    /// `None` without idempotence.
    next_sequence: Option<Sequence>,
    numbered: usize,
    attempts: u64,
    in_flight: usize,
    /// The leader has acknowledged our latest batch. Until then it may hold no state for us, and
    /// would accept a second batch without the first.
    confirmed: bool,
    /// A sequence was used up and perhaps not stored, so new batches need a new epoch.
    has_hole: bool,
    /// A request that we gave up on may still arrive, and those behind it may then be accepted too.
    hole_may_fill: bool,
    /// In transactions, the sequence after the last stored batch. A hole is closed by going back to
    /// it, since a new epoch would abort the earlier writes and let the commit succeed without them.
    first_unstored: Option<Sequence>,
}

impl<B> Sequencer<B> {
    pub(super) fn new(first_sequence: Option<Sequence>) -> Self {
        Self {
            queue: VecDeque::new(),
            next_sequence: first_sequence,
            numbered: 0,
            attempts: 0,
            in_flight: 0,
            confirmed: false,
            has_hole: false,
            hole_may_fill: false,
            first_unstored: None,
        }
    }

    /// One that never changes the epoch by itself.
    pub(super) fn transactional(first_sequence: Sequence) -> Self {
        Self { first_unstored: Some(first_sequence), ..Self::new(Some(first_sequence)) }
    }

    pub(super) fn has_hole(&self) -> bool {
        self.has_hole
    }

    /// The producer id and epoch that it has used, if it has numbered any batch.
    pub(super) fn used_epoch(&self) -> Option<Sequence> {
        self.next_sequence.filter(|_| self.numbered > 0)
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = &B> {
        self.queue.iter().map(|entry| &entry.batch)
    }

    /// The batch that [`send`](Self::send) would start next.
    pub(super) fn first_waiting(&self) -> Option<&B> {
        self.queue.iter().find(|entry| entry.attempt.is_none()).map(|entry| &entry.batch)
    }

    pub(super) fn in_attempt(&self, attempt: u64) -> Option<&B> {
        self.queue.iter().find(|entry| entry.attempt == Some(attempt)).map(|entry| &entry.batch)
    }

    /// For another cluster, which knows neither our producer id nor any batch. Nothing may be in flight.
    pub(super) fn change_cluster(&mut self, producer: Sequence) {
        let queue = std::mem::take(&mut self.queue);
        let first_unstored = self.first_unstored.map(|_| producer);
        *self = Self { attempts: self.attempts, first_unstored, ..Self::new(Some(producer)) };
        for Entry { batch, records, ever_unconfirmed, .. } in queue {
            self.queue.push_back(Entry { ever_unconfirmed, ..Entry::new(batch, records) });
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(super) fn oldest(&self) -> Option<&B> {
        self.queue.front().map(|entry| &entry.batch)
    }

    /// Whether a batch is here that is not in flight.
    pub(super) fn has_waiting(&self) -> bool {
        self.queue.iter().any(|entry| entry.attempt.is_none())
    }

    /// Whether the first waiting batch, or else a new one, may go now.
    pub(super) fn may_send(&self) -> bool {
        if self.in_flight == 0 {
            return true;
        }
        let turn = |entry: Option<&Entry<B>>| {
            entry.and_then(|e| e.numbering).map_or(self.numbered, |(_, turn)| turn)
        };
        let ahead = turn(self.queue.iter().find(|entry| entry.attempt.is_none()))
            .saturating_sub(turn(self.queue.front()));
        self.next_sequence.is_some() && self.confirmed && !self.has_hole && ahead < MAX_IN_FLIGHT
    }

    /// Whether going on takes a new producer id, because the epochs of this one are used up.
    pub(super) fn has_outgrown(&self, producer: Sequence) -> bool {
        self.has_hole
            && self.first_unstored.is_none()
            && self
                .next_sequence
                .is_some_and(|next| next.producer_id == producer.producer_id && next.epoch >= i16::MAX - 1)
    }

    pub(super) fn push(&mut self, batch: B, records: u32) {
        self.queue.push_back(Entry::new(batch, records));
    }

    /// Queues a piece of a refused batch, before any piece that was put back earlier.
    pub(super) fn put_back(&mut self, origin: Origin, batch: B, records: u32) {
        let Origin { may_be_written: ever_unconfirmed, position, probe } = origin;
        self.queue.insert(position, Entry { ever_unconfirmed, probe, ..Entry::new(batch, records) });
    }

    /// For a new leader, or one that may have forgotten us.
    pub(super) fn doubt_leader(&mut self) {
        self.confirmed = false;
    }

    /// For a topic that was created again, and knows nothing of our sequences.
    pub(super) fn start_over(&mut self) {
        self.has_hole |= self.numbered > 0;
    }

    /// Starts an attempt with the first waiting batch. `producer` is the newest producer id.
    pub(super) fn send(&mut self, producer: Option<Sequence>) -> Option<(u64, Sequence, &mut B)> {
        if !self.may_send() {
            return None;
        }
        // A batch that may be stored goes again as it was. Once the first is certainly not
        // stored, neither is any behind it, and all can be numbered anew.
        let first = self.queue.front_mut()?;
        if let Some(probe) = first.probe {
            first.numbering = Some((probe, self.numbered));
        } else if self.has_hole && !first.unconfirmed {
            self.begin_epoch(producer);
        }
        let entry = self.queue.iter_mut().find(|entry| entry.attempt.is_none())?;
        if let (None, Some(next)) = (entry.numbering, &mut self.next_sequence) {
            entry.numbering = Some((*next, self.numbered));
            *next = next.after(entry.records);
            self.numbered += 1;
        }
        self.attempts += 1;
        self.in_flight += 1;
        entry.attempt = Some(self.attempts);
        Some((
            self.attempts,
            entry.numbering.map_or(Sequence::NONE, |(sequence, _)| sequence),
            &mut entry.batch,
        ))
    }

    /// Brokers track epochs for each partition, and accept any higher one that starts at sequence 0.
    fn begin_epoch(&mut self, producer: Option<Sequence>) {
        if self.first_unstored.is_some() {
            self.next_sequence = self.first_unstored;
        } else if let (Some(next), Some(producer)) = (&mut self.next_sequence, producer) {
            let is_same_producer = next.producer_id == producer.producer_id;
            *next = if is_same_producer {
                Sequence { epoch: next.epoch.saturating_add(1), ..producer }
            } else {
                producer
            };
        }
        for entry in &mut self.queue {
            (entry.numbering, entry.unconfirmed) = (None, false);
        }
        (self.has_hole, self.hole_may_fill, self.confirmed) = (false, false, false);
    }

    /// Answers must come in the order of their attempts.
    pub(super) fn on_answer(&mut self, attempt: u64, answer: Answer) -> Verdict<B> {
        self.in_flight -= 1;
        let Some(position) = self.queue.iter().position(|entry| entry.attempt == Some(attempt)) else {
            return Verdict::Gone;
        };
        self.confirmed = answer == Answer::Stored && position == 0;
        self.hole_may_fill &= !self.confirmed;
        let entry = &mut self.queue[position];
        entry.attempt = None;
        match answer {
            Answer::Stored => {
                let Some(entry) = self.queue.remove(position) else { return Verdict::Gone };
                if let (Some(first), Some((sequence, _))) = (&mut self.first_unstored, entry.numbering) {
                    *first = sequence.after(entry.records);
                }
                for sibling in
                    self.queue.iter_mut().filter(|other| entry.probe.is_some() && other.probe.is_some())
                {
                    (sibling.probe, sibling.ever_unconfirmed) = (None, false);
                }
                Verdict::Stored(entry.batch)
            }
            Answer::OutOfSequence if entry.probe.is_some() => self.refuse(position),
            Answer::OutOfSequence if position == 0 && self.first_unstored.is_some() => self.refuse(position),
            // Its earlier attempt can still be stored, so one under a new epoch could repeat it.
            Answer::OutOfSequence if position == 0 && entry.unconfirmed && self.hole_may_fill => {
                self.refuse(position)
            }
            // Only the first batch can find out whether it is stored.
            Answer::Refused | Answer::Botched if entry.unconfirmed && position > 0 => Verdict::Retry,
            Answer::Unknown => {
                (entry.unconfirmed, entry.ever_unconfirmed) = (true, true);
                Verdict::Retry
            }
            Answer::OutOfSequence if position == 0 => {
                entry.unconfirmed = false;
                if std::mem::replace(&mut self.has_hole, true) {
                    Verdict::Retry
                } else {
                    Verdict::RetryAfterGap
                }
            }
            // Behind a batch that failed, being out of sequence is only to be expected.
            Answer::OutOfSequence | Answer::NotWritten => Verdict::Retry,
            Answer::Refused | Answer::Botched => {
                entry.unconfirmed |= answer == Answer::Botched;
                self.refuse(position)
            }
        }
    }

    fn refuse(&mut self, position: usize) -> Verdict<B> {
        self.remove(position).map_or(Verdict::Gone, |(batch, origin)| Verdict::Refused(batch, origin))
    }

    /// Gives up on the oldest batch, in flight or not. Also says whether it may be written.
    pub(super) fn abandon_oldest(&mut self) -> Option<(B, bool)> {
        self.remove(0).map(|(batch, origin)| (batch, origin.may_be_written))
    }

    fn remove(&mut self, position: usize) -> Option<(B, Origin)> {
        let entry = self.queue.remove(position)?;
        self.has_hole |= entry.numbering.is_some();
        let is_unconfirmed = entry.unconfirmed || entry.attempt.is_some();
        self.hole_may_fill |= is_unconfirmed;
        if is_unconfirmed && entry.probe.is_some() {
            // A sibling of the same length would pass for a repeat of this piece. From far off it can only be refused.
            let probes = self.queue.iter_mut().filter_map(|sibling| sibling.probe.as_mut());
            probes.for_each(|probe| *probe = probe.after(1 << 20));
        }
        let probe = entry.probe.or(entry.numbering.map(|(sequence, _)| sequence).filter(|_| is_unconfirmed));
        let origin = Origin { may_be_written: entry.ever_unconfirmed || is_unconfirmed, position, probe };
        Some((entry.batch, origin))
    }
}

#[cfg(test)]
#[path = "sequencer_tests.rs"]
mod tests;
