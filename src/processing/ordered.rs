//! A lane that handles its messages, or batches of them, one after another.

use std::ops::Range;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::hand::Hand;
use super::job::{Fault, Job, Turn, Verdict};
use super::sink::{Halt, Sink};
use crate::consumer::supply::{Feed, Next};
use crate::{Error, Message, TopicPartition};

/// Messages are taken this many at a time, however few the handler gets.
const LOT_MESSAGES: usize = 256;

struct Lane<S: Sink> {
    job: Arc<Job<S>>,
    feed: Feed,
    state: S::Lane,
    hand: Hand,
    messages: Vec<Message>,
    /// Whether the handler has awaited anything lately. If so it may be slow, and gets copies.
    has_waited: bool,
}

/// What is left to do for a part of a batch.
enum Task {
    Attempt(Range<usize>),
    WriteOff(Range<usize>, Fault),
}

/// Runs until it is cancelled, or has stopped the run.
pub(super) async fn run<S: Sink>(job: Arc<Job<S>>, feed: Feed, partition: Option<TopicPartition>) {
    let state = job.sink.lane(partition);
    let mut lane = Lane { job, feed, state, hand: Hand::default(), messages: Vec::new(), has_waited: true };
    let error = lane.work().await;
    lane.job.source.fail(error);
}

impl<S: Sink> Lane<S> {
    async fn work(&mut self) -> Error {
        let mut setback = None;
        loop {
            if let Err(error) = self.job.sink.find_place(&mut self.state, &self.feed, setback).await {
                return error;
            }
            setback = loop {
                match self.step().await {
                    Ok(()) => {}
                    Err(Halt::Stop(error)) => return error,
                    Err(Halt::Setback(error)) => break Some(error),
                }
            };
            self.hand = Hand::default();
        }
    }

    #[inline]
    async fn step(&mut self) -> Result<(), Halt> {
        self.messages.clear();
        self.feed.let_others_run().await;
        if self.hand.len() < self.job.plan.max_messages {
            self.gather().await?;
        }
        if self.has_waited || S::MAY_WAIT {
            self.hand.detach();
        }
        let mut turn = self.job.turn().await;
        self.hand.keep_wanted();
        self.hand.start_first(self.job.plan.max_messages, &mut self.messages);
        if self.messages.is_empty() {
            return Ok(());
        }
        self.has_waited = false;
        // Last first. It stays empty, and costs nothing, unless a batch must be divided.
        let mut later = Vec::new();
        let mut task = Task::Attempt(0..self.messages.len());
        loop {
            self.perform(task, &mut turn, &mut later).await?;
            let Some(next) = later.pop() else { return Ok(()) };
            task = next;
        }
    }

    /// Waits for a message, and then for more until the batch is full or its time is up.
    async fn gather(&mut self) -> Result<(), Halt> {
        let (most, mut due) = (self.job.plan.max_messages, None);
        loop {
            let held = self.hand.len();
            if held >= most || held > 0 && self.hand.bytes() >= self.feed.share() {
                return Ok(());
            }
            match self.feed.take(if most == 1 { LOT_MESSAGES } else { most - held }) {
                Next::Lot(mut lot) => {
                    if most > 1 {
                        lot.detach(size_of::<Message>());
                    }
                    self.hand.push(lot);
                }
                Next::End if held > 0 => return Ok(()),
                Next::Wait if held > 0 => {
                    let due = *due.get_or_insert_with(|| Instant::now() + self.job.plan.max_wait);
                    if !self.hand.is_wanted() || timeout_at(due, self.feed.changed()).await.is_err() {
                        return Ok(());
                    }
                }
                Next::End => {
                    let turn = self.job.turn().await;
                    self.job.sink.reach_end(&mut self.state, &self.feed).await?;
                    drop(turn);
                    self.feed.changed().await;
                }
                Next::Wait => self.feed.changed().await,
            }
        }
    }

    /// The task's messages are at the front of the hand.
    #[inline]
    async fn perform(&mut self, task: Task, turn: &mut Turn, later: &mut Vec<Task>) -> Result<(), Halt> {
        let Self { job, feed, state, hand, messages, has_waited } = self;
        let (count, work) = match task {
            Task::WriteOff(range, fault) => (range.len(), job.write_off(&messages[range], fault).await?),
            Task::Attempt(range) => {
                let unwanted = async {
                    while hand.is_wanted() {
                        feed.changed().await;
                    }
                };
                match job.attempt(&messages[range.clone()], turn, has_waited, unwanted).await? {
                    Verdict::Done(work) => (range.len(), work),
                    Verdict::Failed(fault) => {
                        // At most once may not show the handler the other messages again.
                        let culprit = fault.failure.index().filter(|_| !job.source.is_at_most_once());
                        plan_around(range, culprit, fault, later);
                        return Ok(());
                    }
                    Verdict::Abandoned => {
                        *hand = Hand::default();
                        later.clear();
                        return Ok(());
                    }
                }
            }
        };
        job.sink.finish(state, hand, count, work).await
    }
}

/// Writes off the culprit alone if there is one, and else all of `range`.
fn plan_around(range: Range<usize>, culprit: Option<usize>, fault: Fault, later: &mut Vec<Task>) {
    let Some(at) = culprit.map(|index| range.start + index) else {
        return later.push(Task::WriteOff(range, fault));
    };
    let attempt = |part: Range<usize>| (!part.is_empty()).then_some(Task::Attempt(part));
    later.extend(attempt(at + 1..range.end));
    later.push(Task::WriteOff(at..at + 1, fault));
    later.extend(attempt(range.start..at));
}
