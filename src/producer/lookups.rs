//! Where senders and records wait for a topic's metadata.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use super::delivery::{Delivery, Place};
use super::intake::Measured;
use super::ledger::Ticket;
use super::shared::Shared;
use crate::client::Refresher;
use crate::sync::Mutex;
use crate::topic::check_name;
use crate::{Error, Record, Result};

/// The topics that somebody is waiting to hear of.
#[derive(Default)]
pub(super) struct Lookups {
    pending: Mutex<Pending>,
    wake: Notify,
    pub(super) refresher: Refresher,
}

#[derive(Default)]
struct Pending {
    by_topic: BTreeMap<Arc<str>, Lookup>,
    /// Those that nobody has asked the cluster about yet.
    new: Vec<Arc<str>>,
}

impl Pending {
    fn of(&mut self, topic: &str) -> &mut Lookup {
        self.by_topic.entry(topic.into()).or_insert_with_key(|name| {
            self.new.push(name.clone());
            Lookup::default()
        })
    }
}

#[derive(Default)]
struct Lookup {
    /// Records from `try_send`, which cannot wait.
    parked: VecDeque<Parked>,
    waiters: Vec<oneshot::Sender<Result<()>>>,
}

pub(super) struct Parked {
    pub(super) record: Record<'static>,
    pub(super) size: usize,
    pub(super) timestamp: i64,
    pub(super) memory: OwnedSemaphorePermit,
    pub(super) ticket: Ticket,
    pub(super) accepted: Instant,
    pub(super) place: oneshot::Sender<Result<Place>>,
}

impl Lookups {
    /// Waits until the topic has a fresh route.
    pub(super) async fn look_up(&self, shared: &Shared, topic: &str) -> Result<()> {
        check_name(topic)?;
        let (waiter, outcome) = oneshot::channel();
        {
            let mut pending = self.pending.lock();
            if shared.ledger.is_closed() {
                return Err(Error::closed("producer"));
            }
            pending.of(topic).waiters.push(waiter);
        }
        self.wake.notify_one();
        outcome.await.unwrap_or_else(|_| Err(Error::closed("producer")))
    }

    /// Keeps a copy of the record until its topic has a route. `None` if it has one by now.
    pub(super) fn park(
        &self,
        shared: &Shared,
        measured: Measured<'_>,
        memory: OwnedSemaphorePermit,
    ) -> Result<Option<Delivery>> {
        let Measured { record, size, timestamp } = measured;
        check_name(record.topic())?;
        let mut pending = self.pending.lock();
        if shared.routes.load().get(record.topic()).is_some_and(|route| !route.is_gone()) {
            return Ok(None);
        }
        let ticket = shared.ledger.ticket().ok_or_else(|| Error::closed("producer"))?;
        let (place, delivery) = oneshot::channel();
        let parked = Parked {
            record: record.clone().into_owned(),
            size,
            timestamp,
            memory,
            ticket,
            accepted: Instant::now(),
            place,
        };
        pending.of(record.topic()).parked.push_back(parked);
        self.wake.notify_one();
        Ok(Some(Delivery::parked(delivery)))
    }

    /// Waits for topics that nobody has asked the cluster about yet.
    pub(super) async fn next(&self) -> Vec<Arc<str>> {
        self.wake.notified().await;
        mem::take(&mut self.pending.lock().new)
    }

    /// Ends a look-up. `publish` runs once no parked record is left, so that none is overtaken.
    pub(super) fn finish(
        &self,
        name: &str,
        outcome: &Result<()>,
        unpark: impl Fn(Parked),
        publish: impl FnOnce(),
    ) {
        let waiters = loop {
            let mut pending = self.pending.lock();
            let parked = pending
                .by_topic
                .get_mut(name)
                .map(|lookup| mem::take(&mut lookup.parked))
                .unwrap_or_default();
            if parked.is_empty() {
                publish();
                break pending.by_topic.remove(name).map(|lookup| lookup.waiters).unwrap_or_default();
            }
            drop(pending);
            parked.into_iter().for_each(&unpark);
        };
        for waiter in waiters {
            let _ = waiter.send(outcome.clone());
        }
    }

    /// Fails all that is waiting. Call it after the ledger has closed.
    pub(super) fn abandon(&self) {
        let pending = mem::take(&mut *self.pending.lock());
        for parked in pending.by_topic.into_values().flat_map(|lookup| lookup.parked) {
            parked.ticket.record_failure(1, &Error::closed("producer"));
        }
    }
}
