//! Random choices that a seed repeats.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

#[derive(Clone)]
pub(crate) struct SeededRng(Arc<Mutex<SmallRng>>);

impl SeededRng {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(SmallRng::seed_from_u64(seed))))
    }

    pub(crate) fn seed(&self) -> u64 {
        self.0.lock().unwrap().random()
    }

    pub(crate) fn below(&self, limit: u64) -> u64 {
        self.0.lock().unwrap().random_range(0..limit)
    }

    /// True one time in `odds`, and never if that is 0.
    pub(crate) fn one_in(&self, odds: u64) -> bool {
        odds > 0 && self.below(odds) == 0
    }

    pub(crate) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Keeps each choice with a probability of one half. A run with few kinds of fault tests each more
    /// deeply.
    pub(crate) fn some_of<T: Copy>(&self, choices: &[T]) -> Vec<T> {
        choices.iter().copied().filter(|_| self.one_in(2)).collect()
    }

    /// A duration of up to `longest` milliseconds. Every order of magnitude is equally likely.
    pub(crate) fn time(&self, longest: u64) -> Duration {
        let ceiling = longest >> self.below(u64::from(longest.max(2).ilog2()));
        Duration::from_millis(ceiling / 2 + self.below(ceiling / 2 + 1))
    }

    /// Awaits `work`. One time in `odds` it cancels it at one of its awaits instead, and returns `None`.
    pub(crate) async fn cancel<T>(&self, odds: u64, work: impl IntoFuture<Output = T>) -> Option<T> {
        if !self.one_in(odds) {
            return Some(work.await);
        }
        let mut polls_left = self.pick(&[1, 1, 1, 2, 2, 3, 4, 6]);
        let at_once = self.one_in(2);
        let mut work = pin!(work.into_future());
        poll_fn(|context| {
            // The future was woken, so cancelling it now tests that it does not lose what it waited for.
            if polls_left == 0 {
                return Poll::Ready(None);
            }
            polls_left -= 1;
            match work.as_mut().poll(context) {
                Poll::Pending if polls_left == 0 && at_once => Poll::Ready(None),
                polled => polled.map(Some),
            }
        })
        .await
    }
}
