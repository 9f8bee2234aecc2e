//! The records that have reached the group's delivery limit.
//!
//! The broker drops such a record unless it is accepted, so a stop or a crash would lose it. Under a run with a
//! dead-letter topic they have a queue of their own, so that they never wait for a handler that is busy. No handler
//! starts until they are stored, because it might crash the process. Any other reader can take them before it closes.

use std::sync::Arc;

use tokio::time::{sleep, timeout};

use super::fetch::CLOSE_TIMEOUT;
use super::shared::Shared;
use super::state::{Fetched, Queue, Taken};
use super::{HeldMessages, ShareView};

pub(crate) struct LastDeliveries {
    shared: Arc<Shared>,
    queue: Queue,
}

impl ShareView {
    /// From now on, records at the delivery limit come only from the result.
    pub(crate) fn set_aside_last_deliveries(&self) -> LastDeliveries {
        self.0.state.lock().sets_aside_last_deliveries = true;
        LastDeliveries { shared: self.0.clone(), queue: Queue::default() }
    }

    /// See [`LastDeliveries::at_stop`].
    pub(crate) async fn last_deliveries_at_stop(&self) -> LastDeliveries {
        LastDeliveries::at_stop(&self.0).await
    }
}

impl LastDeliveries {
    /// Call it only when the earlier messages are stored. `None` once the consumer has stopped fetching.
    pub(crate) async fn next(&mut self) -> Option<HeldMessages> {
        loop {
            if let Some(taken) = self.take_queued(usize::MAX) {
                let mut held = HeldMessages::default();
                held.push(taken);
                return Some(held);
            }
            let fetched = next_fetched(&self.shared).await?;
            self.queue.fetched.push_back(fetched);
        }
    }

    /// Stops the consumer, and takes over the last deliveries that no reader has taken.
    pub(super) async fn at_stop(shared: &Arc<Shared>) -> Self {
        shared.state.lock().sets_aside_last_deliveries = true;
        shared.stop(false);
        let _ = timeout(CLOSE_TIMEOUT, shared.wait_for(|state| (!state.is_fetching).then_some(()))).await;
        let mut state = shared.state.lock();
        let mut queue = std::mem::take(&mut state.queue);
        queue.retain_last_deliveries();
        queue.fetched.append(&mut state.last_deliveries);
        Self { shared: shared.clone(), queue }
    }

    /// Adds to `held` until it has `limit` messages, or none are left.
    pub(crate) fn fill(&mut self, held: &mut HeldMessages, limit: usize) {
        while held.len() < limit
            && let Some(taken) = self.take_queued(limit - held.len())
        {
            self.shared.state.lock().delivered += taken.range.len() as u64;
            held.push(taken);
        }
    }

    pub(super) fn take_queued(&mut self, limit: usize) -> Option<Taken> {
        let Self { shared, queue } = self;
        loop {
            if let Some(taken) = queue.take(limit, true) {
                return Some(taken);
            }
            let mut fetched = queue.fetched.pop_front()?;
            match fetched.decode(&shared.buffer_pool, &shared.memory) {
                Ok(decoded) => queue.decoded.extend(decoded),
                Err(error) => shared.report(error),
            }
            if !fetched.is_done() {
                queue.fetched.push_front(fetched);
            }
        }
    }
}

/// A fetch that is in flight at a stop can still acquire a record for the last time, so this waits for it.
async fn next_fetched(shared: &Shared) -> Option<Fetched> {
    shared.change(|state| state.has_unstored_last_deliveries = !state.last_deliveries.is_empty());
    let next = shared.wait_for(|state| {
        let fetched = state.last_deliveries.pop_front();
        (fetched.is_some() || state.is_stopping && !state.is_fetching).then_some(fetched)
    });
    let give_up = async {
        shared.stopping().await;
        sleep(CLOSE_TIMEOUT).await;
    };
    tokio::select! {
        biased;
        fetched = next => fetched,
        () = give_up => None,
    }
}
