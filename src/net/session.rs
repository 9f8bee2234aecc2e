//! A SASL session that ends, and its renewal on the same socket (KIP-368).
//!
//! A broker closes the connection when it reads a request after the session's end, unless that
//! request starts a renewal. So an idle connection, or one that waits for a long answer, needs
//! nothing: the session is renewed just before the next request.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use futures_core::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::socket_task::{Call, Order};
use crate::{Error, ErrorKind, Result};

/// Kafka refuses a renewal within a second of the one before.
pub(super) const SHORTEST_PAUSE: Duration = Duration::from_millis(1100);

/// Authenticates, and returns when to do so again.
pub(super) type Renew = Box<dyn Fn() -> BoxFuture<'static, Result<Option<Instant>>> + Send>;

pub(super) struct Session {
    /// Calls that wait for the renewal, in order.
    pub(super) held: VecDeque<Call>,
    renew_at: Option<Instant>,
    not_before: Instant,
    renew: Renew,
    /// The calls of `renew`, which go past those that are held.
    own_calls: mpsc::Receiver<Order>,
    renewal: Option<BoxFuture<'static, Result<Option<Instant>>>>,
}

impl Session {
    pub(super) fn new(renew_at: Instant, renew: Renew, own_calls: mpsc::Receiver<Order>) -> Self {
        let (held, not_before) = (VecDeque::new(), Instant::now());
        Self { held, renew_at: Some(renew_at), not_before, renew, own_calls, renewal: None }
    }

    /// Whether a new call must wait.
    pub(super) fn is_due(&self) -> bool {
        !self.held.is_empty() || self.renew_at.is_some_and(|due| due <= Instant::now())
    }

    /// Returns the next calls to write: one of the renewal's, or after it, all that were held.
    /// `is_quiet` is whether the socket has nothing in flight. Cancelling it loses nothing.
    pub(super) async fn next_calls(&mut self, is_quiet: bool) -> Result<VecDeque<Call>> {
        let renewal = match &mut self.renewal {
            Some(renewal) => renewal,
            None if self.held.is_empty() || !is_quiet => return pending().await,
            None => {
                if self.not_before > Instant::now() {
                    sleep_until(self.not_before).await;
                }
                self.renewal.insert((self.renew)())
            }
        };
        tokio::select! {
            biased;
            outcome = renewal => {
                // The held calls were never sent. A new connection shows whether the refusal is for good.
                let retriable = |error| Error::new(ErrorKind::Network, format!("cannot renew the session: {error}"));
                self.renew_at = outcome.map_err(retriable)?;
                (self.renewal, self.not_before) = (None, Instant::now() + SHORTEST_PAUSE);
                Ok(std::mem::take(&mut self.held))
            }
            Some(Order::Call(call)) = self.own_calls.recv() => Ok([call].into()),
        }
    }
}
