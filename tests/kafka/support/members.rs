//! Members of a group that run by themselves.

use std::collections::BTreeSet;
use std::thread;

use ottla::{Client, ClientBuilder, Consumer, ConsumerBuilder, Control, RebalanceListener, TopicPartition};
use tokio::sync::oneshot;

use super::{Log, Outcome, eventually, number_of, soon};

/// One message that a member has handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Handling {
    pub(crate) partition: u32,
    pub(crate) number: u32,
}

/// A listener that keeps the partitions that were lost.
pub(crate) type Losses = Log<TopicPartition>;

#[ottla::async_trait]
impl RebalanceListener for Losses {
    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        partitions.iter().for_each(|partition| self.push(partition.clone()));
    }
}

enum Order {
    Close,
    Crash,
}

/// A consumer that acks all it gets. It has a thread and a runtime of its own, so that it can crash.
pub(crate) struct Member {
    pub(crate) control: Control,
    pub(crate) handled: Log<Handling>,
    order: oneshot::Sender<Order>,
    outcome: oneshot::Receiver<ottla::Result<()>>,
}

impl Member {
    pub(crate) async fn start(
        client: ClientBuilder,
        settings: impl FnOnce(&Client) -> ConsumerBuilder + Send + 'static,
    ) -> Outcome<Self> {
        let handled = Log::new();
        let log = handled.clone();
        let (started, control) = oneshot::channel();
        let (order, ordered) = oneshot::channel();
        let (ended, outcome) = oneshot::channel();
        thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            let outcome = runtime.block_on(async {
                let mut consumer = settings(&client.await?).await?;
                let _ = started.send(consumer.control());
                tokio::select! {
                    order = ordered => match order {
                        Ok(Order::Close) => consumer.close().await.map(|()| None),
                        // It must outlive its runtime, or it would say goodbye.
                        _ => Ok(Some(consumer)),
                    },
                    failure = handle_all(&mut consumer, &log) => failure.map(|()| None),
                }
            });
            drop(runtime);
            let _ = ended.send(outcome.map(drop));
        });
        match soon("a member to start", control).await {
            Ok(control) => Ok(Self { control, handled, order, outcome }),
            Err(_) => Err(outcome.await?.expect_err("it did not start").into()),
        }
    }

    pub(crate) fn partitions(&self) -> Vec<u32> {
        self.control.assignment().iter().map(TopicPartition::partition).collect()
    }

    /// Leaves cleanly, and returns all that it handled.
    pub(crate) async fn close(self) -> Outcome<Vec<Handling>> {
        self.end(Order::Close).await
    }

    /// Stops at once: its sockets close, and nothing more is sent.
    pub(crate) async fn crash(self) -> Outcome<Vec<Handling>> {
        self.end(Order::Crash).await
    }

    async fn end(self, order: Order) -> Outcome<Vec<Handling>> {
        let _ = self.order.send(order);
        soon("a member to end", self.outcome).await??;
        Ok(self.handled.entries())
    }
}

async fn handle_all(consumer: &mut Consumer, log: &Log<Handling>) -> ottla::Result<()> {
    while let Some(batch) = consumer.recv_batch(500).await? {
        for message in &batch {
            log.push(Handling { partition: message.partition(), number: number_of(message.value()) });
        }
        batch.ack();
    }
    std::future::pending().await
}

/// Waits until the members own these numbers of partitions, in any order, and none is owned twice.
pub(crate) async fn settled(members: &[Member], loads: &[usize]) {
    let mut wanted = loads.to_vec();
    wanted.sort_unstable();
    eventually(&format!("the members own {loads:?} partitions"), async || {
        let shares: Vec<_> = members.iter().map(|member| member.control.assignment()).collect();
        let mut actual: Vec<_> = shares.iter().map(Vec::len).collect();
        actual.sort_unstable();
        members.iter().all(|member| member.control.is_member())
            && actual == wanted
            && shares.iter().flatten().collect::<BTreeSet<_>>().len() == loads.iter().sum::<usize>()
    })
    .await;
}
