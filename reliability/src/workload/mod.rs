//! The programs under test. They are the same in the simulation and on real Kafka.

mod member;
mod own_transactions;
mod records;
mod recv_loop;
mod runs;
mod sender;
pub(crate) mod survey;
mod tap;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, TryFutureExt};
use ottla::net::Connector;
use ottla::{Client, ClientBuilder, Error, ErrorKind, Event, OffsetStore};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

pub(crate) use self::member::{Member, Shape, Style};
pub(crate) use self::runs::KEYS_AT_ONCE;
pub(crate) use self::sender::Sender;
use self::tap::Tap;
use crate::chance::Chance;
use crate::history::{Actor, Fact, Journal, Row};

/// Before a process starts its next producer or consumer.
const RESTART_PAUSE: Duration = Duration::from_millis(300);

pub(crate) type Store = Arc<dyn OffsetStore<Tx = Vec<Row>>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Role {
    Sender(Sender),
    Member(Member),
}

/// All that one process is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) role: Role,
    pub(crate) topic: String,
    pub(crate) process: u16,
    /// A replacement gets the same, and with it the same transactional id and instance id.
    pub(crate) seat: u16,
    pub(crate) seed: u64,
    pub(crate) request_timeout: Duration,
    pub(crate) metadata_max_age: Duration,
    /// One call in so many is cancelled.
    pub(crate) cancel_odds: u64,
    /// Whether the topic can be missing for a while.
    pub(crate) may_lose_topic: bool,
}

/// What a process and the director tell each other while it runs.
#[derive(Default)]
pub(crate) struct Signals {
    /// A sender sends nothing while this is set.
    pub(crate) is_quiet: AtomicBool,
    /// The process ends at its next error, where it would start over.
    pub(crate) is_replaced: AtomicBool,
    /// Its client has reached the cluster, and so can tell it from another.
    pub(crate) is_connected: AtomicBool,
}

/// How a process reaches the world.
pub(crate) struct Surroundings {
    pub(crate) client: ClientBuilder,
    pub(crate) connector: Arc<dyn Connector>,
    pub(crate) store: Store,
    pub(crate) journal: Journal,
    pub(crate) signals: Arc<Signals>,
}

/// What one producer or consumer works with.
#[derive(Clone)]
struct Life {
    orders: Arc<Orders>,
    journal: Journal,
    chance: Chance,
    store: Store,
    stop: Shared<BoxFuture<'static, ()>>,
    turn: Arc<Mutex<()>>,
    signals: Arc<Signals>,
}

/// A process. Like a service under a supervisor, it starts over after an error, until `stop`.
pub(crate) async fn live(orders: Orders, around: Surroundings, stop: impl Future + Send + 'static) {
    let (chance, orders) = (Chance::new(orders.seed), Arc::new(orders));
    let stop = stop.map(drop).boxed().shared();
    for number in 0..=u16::MAX {
        let journal = around.journal.of(Actor(orders.process, number));
        let (orders, chance, store, stop) =
            (orders.clone(), chance.clone(), around.store.clone(), stop.clone());
        let signals = around.signals.clone();
        let life = Life { orders, journal, chance, store, stop, turn: Arc::default(), signals };
        life.journal.note(match &life.orders.role {
            Role::Sender(sender) => Fact::SenderStarted(sender.writes),
            Role::Member(member) => member.introduce(life.orders.seat),
        });
        let outcome = life.connect(&around).and_then(async |client| match &life.orders.role {
            Role::Sender(sender) => sender.work(&life, client).await,
            Role::Member(member) => member.work(&life, client).await,
        });
        outcome.await.unwrap_or_else(|error| life.suffer(&error));
        life.journal.note(Fact::Ended);
        if life.must_stop() || life.signals.is_replaced.load(Ordering::Relaxed) {
            return;
        }
        sleep(RESTART_PAUSE).await;
    }
}

impl Life {
    async fn connect(&self, around: &Surroundings) -> ottla::Result<Client> {
        let journal = self.journal.clone();
        let on_event = move |event: Event| match event {
            Event::BrokerUnreachable { .. } => {}
            Event::GroupUnreachable { .. } => journal.note(Fact::Waiting(event.to_string())),
            // No run replaces its cluster.
            Event::ClusterReplaced { .. } => journal.note(Fact::Alarm(event.to_string())),
            Event::PartitionStalled { .. } | Event::TopicMissing { .. } | Event::TopicRecreated { .. } => {
                journal.note(Fact::Notice(event.to_string()))
            }
            _ => journal.note(Fact::Upset(event.to_string())),
        };
        let settings = (around.client.clone())
            .connector(Tap::new(around.connector.clone(), self.journal.clone()))
            .request_timeout(self.orders.request_timeout)
            .metadata_max_age(self.orders.metadata_max_age)
            .on_event(on_event);
        self.signals.is_connected.store(false, Ordering::Relaxed);
        let client = self.insist(|| settings.clone()).await?;
        self.signals.is_connected.store(true, Ordering::Relaxed);
        Ok(client)
    }

    fn must_stop(&self) -> bool {
        self.stop.clone().now_or_never().is_some()
    }

    /// Awaits a call, or cancels it.
    async fn attempt<T>(&self, call: impl IntoFuture<Output = T>) -> Option<T> {
        self.chance.cancel(self.orders.cancel_odds, call).await
    }

    /// Makes a call again for as long as it is cancelled.
    async fn insist<F: IntoFuture>(&self, mut call: impl FnMut() -> F) -> F::Output {
        loop {
            if let Some(output) = self.attempt(call()).await {
                return output;
            }
        }
    }

    /// Notes what `call` delivers before the listener, on another thread, can note that it is gone.
    async fn receive<T>(
        &self,
        call: impl Future<Output = ottla::Result<Option<T>>>,
        rows: fn(&T) -> Vec<Row>,
    ) -> ottla::Result<T> {
        let mut call = pin!(call);
        poll_fn(|context| {
            let _turn = self.take_turn();
            let received = ready!(call.as_mut().poll(context))?.expect("only until_end has an end");
            self.journal.note(Fact::Delivered(rows(&received)));
            Poll::Ready(Ok(received))
        })
        .await
    }

    fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().expect("a panic ends the run")
    }

    fn upset(&self, what: impl Into<String>) {
        self.journal.note(Fact::Upset(what.into()));
    }

    fn suffer(&self, error: &Error) {
        use ErrorKind::*;
        let is_from_a_fault = error.code().is_some()
            || matches!(error.kind(), UnknownTopic | UnknownPartition) && self.orders.may_lose_topic
            || matches!(
                error.kind(),
                Timeout | Network | Unacked | NotAssigned | Stalled | Store | Aborted | BufferFull | Handler
            );
        let text = format!("{error:?}");
        self.journal.note(if is_from_a_fault { Fact::Upset(text) } else { Fact::Alarm(text) });
    }
}
