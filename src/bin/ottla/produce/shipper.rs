//! Carries records from the input to the producer, and follows each to its end.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use ottla::{Delivery, ErrorKind, Producer, Record};
use regex::bytes::Regex;
use tokio::time::{Instant, sleep_until, timeout};

use super::keys::Keys;
use super::tally::Tally;
use crate::failure::{Failure, Result};
use crate::input::{Entry, Pieces, Source, Splitter};
use crate::output::{Progress, warn};
use crate::stop::Stop;
use crate::wording::reworded;

/// How long a record of several lines waits for more of them from a pipe.
const QUIET: Duration = Duration::from_secs(1);
/// Half a line shows that the writer has more to say.
const QUIET_WITHIN_A_LINE: Duration = Duration::from_secs(5);
/// After a signal, a pipe that is silent for this long has been emptied.
const DRAINED: Duration = Duration::from_millis(200);
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// So much with no pause between lines is a copy in full flow, and not a log that is being followed.
const FLOOD_BYTES: usize = 64 << 10;
/// Ctrl-C also ends a pipe's writer, and we may hear of that first.
const SIGNAL_LAG: Duration = Duration::from_millis(50);
/// A record's tail is shorter than this, so the pattern is likely wrong.
const SUSPICIOUS_LINES: u64 = 1000;
/// The producer bounds the bytes in flight. This bounds what is kept for each record, however small.
const MAX_IN_FLIGHT: usize = 1 << 17;

/// How to make records of the input.
pub(super) struct Recipe {
    pub(super) topic: String,
    pub(super) record_start: Option<Regex>,
    pub(super) keys: Keys,
    pub(super) partition: Option<u32>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) max_record_bytes: usize,
}

pub(super) struct Shipper<'a> {
    producer: Producer,
    recipe: Recipe,
    progress: Progress,
    stop: Stop,
    in_flight: VecDeque<(Delivery, &'a Source, u64)>,
    tally: Tally,
    /// The key of the last record, for its rest to follow it if it went out early.
    last_key: Option<Vec<u8>>,
    last_line: u64,
    last_input: Instant,
    bytes_since_pause: usize,
}

impl<'a> Shipper<'a> {
    pub(super) fn new(producer: Producer, recipe: Recipe, progress: Progress, stop: Stop) -> Self {
        let tally = Tally::new(&recipe.topic);
        Self {
            producer,
            recipe,
            progress,
            stop,
            in_flight: VecDeque::new(),
            tally,
            last_key: None,
            last_line: 0,
            last_input: Instant::now(),
            bytes_since_pause: 0,
        }
    }

    /// Returns once every record that was sent is stored or has failed.
    pub(super) async fn ship(mut self, sources: &'a [Source]) -> (Tally, Result) {
        let mut outcome = Ok(());
        for (index, source) in sources.iter().enumerate() {
            let mut splitter = Splitter::new(self.recipe.record_start.clone(), self.recipe.max_record_bytes);
            self.last_line = 0;
            outcome = self.read(source, &mut splitter).await;
            self.tally.count_left_out(&splitter);
            if outcome.is_ok() && splitter.found_no_start() {
                outcome = Err(Failure::new(format_args!("no line of {source} matches --record-start")));
            }
            if outcome.is_ok() && self.stop.is_requested() && index + 1 < sources.len() {
                outcome = Err(interrupted(source, self.last_line));
            }
            if outcome.is_err() {
                break;
            }
        }
        // Each delivery tells what this would.
        let _ = self.producer.close().await;
        while !self.in_flight.is_empty() {
            outcome = outcome.and(poll_fn(|context| self.poll_oldest(context)).await);
        }
        (self.tally, outcome)
    }

    async fn read(&mut self, source: &'a Source, splitter: &mut Splitter) -> Result {
        let (mut pieces, stop) = (source.read()?, self.stop.clone());
        let is_stream = source.size().is_none();
        loop {
            let quiet = if splitter.is_within_a_line() { QUIET_WITHIN_A_LINE } else { QUIET };
            let release_at = self.last_input + quiet;
            let may_release = is_stream && splitter.holds_a_record();
            tokio::select! {
                biased;
                () = stop.requested() => {
                    if !is_stream {
                        return Err(interrupted(source, self.last_line));
                    }
                    self.drain(source, &mut pieces, splitter).await?;
                    break;
                }
                piece = pieces.next() => {
                    let Some(piece) = piece? else { break };
                    self.feed(source, splitter, piece).await?;
                }
                () = sleep_until(release_at), if may_release => {
                    splitter.release();
                    self.send_all(source, splitter).await?;
                }
                // So that a failure ends `tail -F` now, and not when the next line comes.
                settled = poll_fn(|context| self.poll_oldest(context)) => settled.and_then(|()| self.settle_ready())?,
            }
        }
        let may_be_cut_off =
            is_stream && splitter.is_within_a_line() && self.bytes_since_pause >= FLOOD_BYTES;
        if may_be_cut_off && timeout(SIGNAL_LAG, stop.requested()).await.is_ok() {
            return Err(interrupted(source, self.last_line));
        }
        splitter.finish();
        self.send_all(source, splitter).await
    }

    /// Takes what a pipe's writer had written before the signal. Fails if it is still writing.
    async fn drain(&mut self, source: &'a Source, pieces: &mut Pieces, splitter: &mut Splitter) -> Result {
        let began = Instant::now();
        while let Ok(piece) = timeout(DRAINED, pieces.next()).await {
            let Some(piece) = piece? else { break };
            self.feed(source, splitter, piece).await?;
            if began.elapsed() > DRAIN_LIMIT {
                return Err(interrupted(source, self.last_line));
            }
        }
        Ok(())
    }

    async fn feed(&mut self, source: &'a Source, splitter: &mut Splitter, piece: Vec<u8>) -> Result {
        let (bytes, left_out) = (piece.len(), splitter.left_out().before_first_record);
        if self.last_input.elapsed() > DRAINED && !splitter.is_within_a_line() {
            self.bytes_since_pause = 0;
        }
        self.bytes_since_pause = self.bytes_since_pause.saturating_add(bytes);
        splitter.feed(piece);
        self.send_all(source, splitter).await?;
        self.last_input = Instant::now();
        // The summary tells this too, but behind `tail -F` it may never come.
        if (left_out + 1..=splitter.left_out().before_first_record).contains(&SUSPICIOUS_LINES) {
            warn(format_args!(
                "none of the first {SUSPICIOUS_LINES} lines of {source} matches --record-start"
            ));
        }
        self.settle_ready()?;
        self.progress.advance(bytes, self.tally.stored() + self.in_flight.len() as u64);
        Ok(())
    }

    async fn send_all(&mut self, source: &'a Source, splitter: &mut Splitter) -> Result {
        while let Some(entry) = splitter.next() {
            self.send(source, entry).await?;
            if self.in_flight.len() >= MAX_IN_FLIGHT {
                poll_fn(|context| self.poll_oldest(context)).await?;
                self.settle_ready()?;
            }
        }
        Ok(())
    }

    #[inline]
    async fn send(&mut self, source: &'a Source, entry: Entry<'_>) -> Result {
        let Recipe { topic, record_start, keys, partition, headers, max_record_bytes } = &mut self.recipe;
        self.last_line = entry.line;
        if entry.is_too_long {
            self.last_key = None;
            let cause = format!(
                "the record is over the limit of {max_record_bytes} bytes; send less, or raise \
                 -X max.request.size and the topic's max.message.bytes"
            );
            self.tally.refuse(source, entry.line, cause);
            return Ok(());
        }
        let expects_key = keys.are_expected();
        let (key, value) = if entry.is_rest && self.last_key.is_some() {
            (self.last_key.as_deref(), entry.text)
        } else {
            keys.split(entry.text)
        };
        self.tally.without_key += u64::from(expects_key && key.is_none());
        self.tally.split += u64::from(entry.is_rest);

        let mut record = Record::new(&**topic).with_value(value);
        if let Some(key) = key {
            record = record.with_key(key);
        }
        if let Some(partition) = partition {
            record = record.with_partition(*partition);
        }
        for (name, value) in &*headers {
            record = record.with_header(name, value);
        }
        let sent = self.producer.send(&record).await;
        if record_start.is_some() {
            self.last_key = key.map(<[u8]>::to_vec);
        }
        match sent {
            Ok(delivery) => self.in_flight.push_back((delivery, source, entry.line)),
            Err(error) => return self.fail(source, entry.line, &error),
        }
        Ok(())
    }

    /// Counts the oldest record in flight, once its fate is known. With none, it waits for ever.
    #[inline]
    fn poll_oldest(&mut self, context: &mut Context<'_>) -> Poll<Result> {
        let Some((delivery, source, line)) = self.in_flight.front_mut() else { return Poll::Pending };
        let (source, line, fate) = (*source, *line, ready!(Pin::new(delivery).poll(context)));
        self.in_flight.pop_front();
        Poll::Ready(
            fate.map(|stored| self.tally.store(stored.partition))
                .or_else(|error| self.fail(source, line, &error)),
        )
    }

    fn settle_ready(&mut self) -> Result {
        while let Poll::Ready(settled) = self.poll_oldest(&mut Context::from_waker(Waker::noop())) {
            settled?;
        }
        Ok(())
    }

    /// One record that is too large says nothing of the next. Any other failure ends the reading.
    #[cold]
    fn fail(&mut self, source: &Source, line: u64, error: &ottla::Error) -> Result {
        if error.kind() == ErrorKind::RecordTooLarge {
            self.tally.refuse(source, line, reworded(error));
            return Ok(());
        }
        self.tally.failed += 1;
        Err(Failure::new(format_args!("line {line} of {source}: {}", reworded(error))))
    }
}

fn interrupted(source: &Source, last_line: u64) -> Failure {
    Failure::new(match last_line {
        0 => format!("interrupted; nothing of {source} was sent"),
        line => format!("interrupted; nothing after the record on line {line} of {source} was sent"),
    })
}
