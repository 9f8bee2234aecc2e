//! One partition whose keys are handled side by side.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::slice;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::hand::Hand;
use super::job::{Job, Turn, Verdict};
use super::sink::{Halt, Sink};
use super::supervisor::{Baton, crashed};
use super::window::{Number, Window};
use crate::consumer::supply::{Feed, Lot, Next};
use crate::{Error, Message, TopicPartition};

/// Each lot is taken only when nothing in hand can start, so little is given back at a stop.
const LOT_MESSAGES: usize = 256;

/// `None` if the message was given up between two attempts.
type Outcome<S> = Result<Option<<S as Sink>::Work>, Error>;

struct Lane<S: Sink> {
    job: Arc<Job<S>>,
    feed: Feed,
    state: S::Lane,
    /// Before `hand`, so that handlers are cancelled before their messages are given back.
    running: JoinSet<(Number, Outcome<S>)>,
    baton: Baton,
    window: Window<S::Work>,
    hand: Hand,
    /// The memory of the outcomes in the window.
    outcome_bytes: usize,
    /// Has no permits. Closing it ends the retries of all that is in hand.
    void: Arc<Semaphore>,
}

/// Runs until it is cancelled.
pub(super) async fn run<S: Sink>(
    job: Arc<Job<S>>,
    feed: Feed,
    partition: Option<TopicPartition>,
    baton: Baton,
) {
    let state = job.sink.lane(partition);
    let (running, window, hand) = (JoinSet::new(), Window::new(), Hand::default());
    let void = Arc::new(Semaphore::new(0));
    let mut lane =
        Lane { job: job.clone(), feed, state, running, baton, window, hand, outcome_bytes: 0, void };
    // Kept across rounds, or a busy partition would keep losing its place in the queue for turns.
    let mut turn = pin!(None);
    loop {
        lane.feed.let_others_run().await;
        let may_take_more = lane.refill();
        match (lane.may_start(), turn.is_some()) {
            (true, false) => turn.set(Some(job.turn())),
            (false, true) => turn.set(None),
            _ => {}
        }
        let has_turn_coming = turn.is_some();
        tokio::select! {
            biased;
            () = lane.feed.changed() => {}
            Some(ended) = lane.running.join_next() => match ended {
                Ok((number, outcome)) => lane.complete(number, outcome).await,
                Err(error) => return job.source.fail(crashed(error)),
            },
            granted = async { turn.as_mut().as_pin_mut()?.await }, if has_turn_coming => {
                turn.set(None);
                lane.start(granted);
            }
            () = std::future::ready(()), if may_take_more && !has_turn_coming => {}
        }
    }
}

impl<S: Sink> Lane<S> {
    /// Winds down, or takes a lot if nothing in hand can start. Says whether it took one.
    fn refill(&mut self) -> bool {
        self.wind_down_if_unwanted();
        if self.window.is_winding_down() {
            if self.window.has_ready() || !self.running.is_empty() {
                return false;
            }
            (self.window, self.hand, self.outcome_bytes) = (Window::new(), Hand::default(), 0);
            self.void = Arc::new(Semaphore::new(0));
        }
        if self.window.has_ready() || self.hand.bytes() + self.outcome_bytes > self.feed.share() {
            return false;
        }
        let Next::Lot(mut lot) = self.feed.take(LOT_MESSAGES) else { return false };
        // A seek may have come between the check and this lot. Then the lot must wait its turn.
        if self.wind_down_if_unwanted() {
            return true;
        }
        lot.detach(Window::<S::Work>::BYTES_PER_MESSAGE);
        (0..lot.len()).for_each(|index| self.window.push(lot.view(index).key().map(hash)));
        self.hand.push(lot);
        true
    }

    /// Outcomes can be far larger than their messages, and leave only behind the first.
    fn may_start(&self) -> bool {
        self.window.has_ready() && (self.outcome_bytes <= self.feed.share() || self.window.is_first_next())
    }

    /// Whatever voids a lot also voids those after it, so the last one speaks for all.
    fn wind_down_if_unwanted(&mut self) -> bool {
        if !self.hand.lots().next_back().is_none_or(Lot::is_wanted) {
            self.window.wind_down();
            // After a seek or an aborted transaction, none of it would count.
            if !self.void.is_closed() && !self.hand.lots().any(Lot::is_valid) {
                self.window.stop_at(0);
                self.void.close();
            }
        }
        self.window.is_winding_down()
    }

    fn start(&mut self, turn: Turn) {
        self.wind_down_if_unwanted();
        let Some((number, later)) = self.window.start() else { return };
        let Some(message) = self.hand.start_before(later) else { return };
        let (job, baton, void) = (self.job.clone(), self.baton.clone(), self.void.clone());
        self.running.spawn(async move {
            let _baton = baton;
            (number, handle(&job, &message, turn, &void).await)
        });
    }

    async fn complete(&mut self, number: Number, outcome: Outcome<S>) {
        self.job.source.show_life();
        match outcome {
            Ok(None) => {}
            Ok(Some(work)) => {
                self.outcome_bytes += S::bytes(&work);
                self.window.complete(number, work);
            }
            Err(error) => self.fail(number, error),
        }
        while let Some(work) = self.window.pop_done() {
            self.outcome_bytes -= S::bytes(&work);
            if let Err(Halt::Stop(error) | Halt::Setback(error)) =
                self.job.sink.finish(&mut self.state, &mut self.hand, 1, work).await
            {
                self.job.source.fail(error);
            }
        }
    }

    fn fail(&mut self, number: Number, error: Error) {
        self.job.source.fail(error);
        if self.job.source.is_at_most_once() {
            // Nothing below the highest offset started can be given back, so all of it must run.
            self.window.free_key(number);
            self.window.wind_down();
        } else {
            self.window.stop_at(number);
        }
    }
}

/// It retries through a wind-down, since giving up would repeat the later messages that are done.
async fn handle<S: Sink>(job: &Job<S>, message: &Message, mut turn: Turn, void: &Semaphore) -> Outcome<S> {
    let messages = slice::from_ref(message);
    let outcome = async {
        let is_void = async { drop(void.acquire().await) };
        match job.attempt(messages, &mut turn, &mut false, is_void).await? {
            Verdict::Done(work) => Ok(Some(work)),
            Verdict::Failed(fault) => {
                turn = None;
                job.write_off(messages, fault).await.map(Some)
            }
            Verdict::Abandoned => Ok(None),
        }
    };
    outcome.await.map_err(|(Halt::Stop(error) | Halt::Setback(error))| error)
}

fn hash(key: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}
