//! Group members that run in the background.

use std::collections::BTreeSet;
use std::thread;

use ottla::{Client, ClientBuilder, Consumer, ConsumerBuilder, Control, RebalanceListener, TopicPartition};
use tokio::sync::oneshot;

use super::{Recorder, TestResult, eventually, number_of, wait_for};

/// One message that a member has handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HandledRecord {
    pub(crate) partition: u32,
    pub(crate) number: u32,
}

/// A listener that keeps the partitions that were lost.
pub(crate) type LostPartitions = Recorder<TopicPartition>;

#[ottla::async_trait]
impl RebalanceListener for LostPartitions {
    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.push(partition.clone());
        }
    }
}

enum Exit {
    Close,
    Crash,
}

/// A consumer that acks all it gets. It has a thread and a runtime of its own, so that it can crash.
pub(crate) struct Member {
    pub(crate) control: Control,
    pub(crate) handled: Recorder<HandledRecord>,
    exit: oneshot::Sender<Exit>,
    outcome: oneshot::Receiver<ottla::Result<()>>,
}

impl Member {
    pub(crate) async fn start(
        client: ClientBuilder,
        settings: impl FnOnce(&Client) -> ConsumerBuilder + Send + 'static,
    ) -> TestResult<Self> {
        let handled = Recorder::new();
        let log = handled.clone();
        let (started, control) = oneshot::channel();
        let (exit, exit_requested) = oneshot::channel();
        let (ended, outcome) = oneshot::channel();
        thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            let outcome = runtime.block_on(async {
                let mut consumer = settings(&client.await?).await?;
                let _ = started.send(consumer.control());
                tokio::select! {
                    exit = exit_requested => match exit {
                        Ok(Exit::Close) => consumer.close().await.map(|()| None),
                        // The consumer must be dropped after its runtime, or it would leave the group
                        // cleanly.
                        _ => Ok(Some(consumer)),
                    },
                    failure = handle_all(&mut consumer, &log) => failure.map(|()| None),
                }
            });
            drop(runtime);
            let _ = ended.send(outcome.map(drop));
        });
        match wait_for("a member to start", control).await {
            Ok(control) => Ok(Self { control, handled, exit, outcome }),
            Err(_) => Err(outcome.await?.expect_err("it did not start").into()),
        }
    }

    pub(crate) fn partitions(&self) -> Vec<u32> {
        self.control.assignment().iter().map(TopicPartition::partition).collect()
    }

    /// Leaves cleanly, and returns all that it handled.
    pub(crate) async fn close(self) -> TestResult<Vec<HandledRecord>> {
        self.end(Exit::Close).await
    }

    /// Stops at once: its sockets close, and nothing more is sent.
    pub(crate) async fn crash(self) -> TestResult<Vec<HandledRecord>> {
        self.end(Exit::Crash).await
    }

    async fn end(self, exit: Exit) -> TestResult<Vec<HandledRecord>> {
        let _ = self.exit.send(exit);
        wait_for("a member to end", self.outcome).await??;
        Ok(self.handled.entries())
    }
}

async fn handle_all(consumer: &mut Consumer, log: &Recorder<HandledRecord>) -> ottla::Result<()> {
    while let Some(batch) = consumer.recv_batch(500).await? {
        for message in &batch {
            log.push(HandledRecord { partition: message.partition(), number: number_of(message.value()) });
        }
        batch.ack();
    }
    std::future::pending().await
}

/// Waits until the members own these numbers of partitions, in any order, and none is owned twice.
pub(crate) async fn wait_for_balance(members: &[Member], counts: &[usize]) {
    let mut wanted = counts.to_vec();
    wanted.sort_unstable();
    eventually(&format!("the members own {counts:?} partitions"), async || {
        let assignments: Vec<_> = members.iter().map(|member| member.control.assignment()).collect();
        let mut actual: Vec<_> = assignments.iter().map(Vec::len).collect();
        actual.sort_unstable();
        members.iter().all(|member| member.control.is_member())
            && actual == wanted
            && assignments.iter().flatten().collect::<BTreeSet<_>>().len() == counts.iter().sum::<usize>()
    })
    .await;
}
