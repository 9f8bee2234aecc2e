//! Shares 4 partitions among 2, 4 and 6 members. Then an owner dies, and an idle member takes over.
//!
//! `cargo run --example consumer_group`. It gives up after 60 s.

mod common;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use common::{Demo, Result, check, spawn_process, unique};
use ottla::{Consumer, Control, Message, Producer, Record, TopicPartition};
use tokio::sync::{mpsc, oneshot};

const PARTITIONS: u32 = 4;

#[tokio::main]
async fn main() -> ExitCode {
    common::run(grow_and_crash).await
}

async fn grow_and_crash(demo: &mut Demo) -> Result {
    let topic = demo.topic("consumer-group", PARTITIONS, None).await?;
    let producer = demo.client.producer().await?;
    let group = Group { id: unique("workers"), topic };
    let mut members = Vec::new();

    for (size, description) in [(2, "the partitions spread"), (4, "one each"), (6, "two wait idle")] {
        while members.len() < size {
            members.push(group.join(demo, members.len() + 1).await?);
        }
        group.wait_until_balanced(&members).await;
        println!("{size} members: {description}.");
        group.show_who_reads(&producer, &mut members).await?;
    }

    let idle = Vec::from_iter(members.iter().filter(|m| m.partitions().is_empty()).map(|m| m.number));
    let owner = members.iter().position(|member| member.partitions() == [0]).ok_or("0 has no owner")?;
    let crashing = members.remove(owner);
    println!("Member {} crashes. The group waits {:?} for it.", crashing.number, demo.session_timeout);
    crashing.exit_with(Exit::Crash).await?;
    let crashed_at = Instant::now();
    group.wait_until_balanced(&members).await;

    let new_owner = members.iter().find(|member| member.partitions() == [0]).ok_or("0 has no owner")?;
    check(idle.contains(&new_owner.number), "an idle member takes over")?;
    println!(
        "After {:.1?}, member {}, which was idle, has partition 0.",
        crashed_at.elapsed(),
        new_owner.number
    );
    group.show_who_reads(&producer, &mut members).await?;

    // They close together, so that none has to wait for the rebalance that another's leaving starts.
    futures_util::future::try_join_all(members.into_iter().map(|member| member.exit_with(Exit::Close)))
        .await?;
    Ok(producer.close().await?)
}

#[derive(Clone)]
struct Group {
    id: String,
    topic: String,
}

impl Group {
    /// Starts a member that reads until it is told to end.
    async fn join(&self, demo: &Demo, number: usize) -> Result<Member> {
        let group = self.clone();
        let session_timeout = demo.session_timeout;
        let (started, control) = oneshot::channel();
        let (report, handled) = mpsc::unbounded_channel();
        let (exit, mut exit_requested) = oneshot::channel();
        let process = spawn_process(demo.bootstrap.clone(), move |client| async move {
            let mut consumer = client
                .consumer(group.id)
                .subscribe([group.topic])
                .session_timeout(session_timeout)
                // Members hear of a rebalance at their next heartbeat.
                .heartbeat_interval(Duration::from_millis(200))
                .await?;
            let _ = started.send(consumer.control());
            loop {
                tokio::select! {
                    message = consumer.recv() => if let Some(message) = message? {
                        report.send(message.detach())?;
                        message.ack();
                    },
                    exit = &mut exit_requested => return match exit? {
                        Exit::Close => Ok(consumer.close().await.map(|()| None)?),
                        Exit::Crash => Ok(Some(consumer)),
                    },
                }
            }
        });
        match control.await {
            Ok(control) => Ok(Member { number, control, handled, exit, process }),
            Err(_) => Err(process.await?.err().unwrap_or("a member did not start".into())),
        }
    }

    /// Waits until all members have joined, and the partitions are spread evenly with one owner each.
    async fn wait_until_balanced(&self, members: &[Member]) {
        let most = (PARTITIONS as usize).div_ceil(members.len());
        loop {
            let assignments = Vec::from_iter(members.iter().map(Member::partitions));
            let mut owned = assignments.concat();
            owned.sort_unstable();
            if members.iter().all(|member| member.control.is_member())
                && owned.into_iter().eq(0..PARTITIONS)
                && assignments.iter().all(|assignment| assignment.len() <= most)
            {
                return;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Sends a record to each partition, and checks that its owner gets it.
    async fn show_who_reads(&self, producer: &Producer, members: &mut [Member]) -> Result {
        let round = unique("round");
        for partition in 0..PARTITIONS {
            producer.send(Record::new(&self.topic).with_partition(partition).with_value(&round)).await?;
        }
        producer.flush().await?;

        for member in members {
            let (owned, mut read) = (member.partitions(), BTreeSet::new());
            while read.len() < owned.len() {
                let message = member.handled.recv().await.ok_or("a member has failed")?;
                // The member that takes over from a crashed one also gets the older records that were never
                // committed.
                if message.value() == Some(round.as_bytes()) {
                    read.insert(message.partition());
                }
            }
            check(read.iter().eq(&owned), "a member reads the partitions that it owns")?;
            if owned.is_empty() {
                check(member.handled.is_empty(), "an idle member gets nothing")?;
                println!("  member {} is idle", member.number);
            } else {
                println!("  member {} read from {owned:?}", member.number);
            }
        }
        println!();
        Ok(())
    }
}

enum Exit {
    Close,
    Crash,
}

struct Member {
    number: usize,
    control: Control,
    handled: mpsc::UnboundedReceiver<Message>,
    exit: oneshot::Sender<Exit>,
    process: oneshot::Receiver<Result<Option<Consumer>>>,
}

impl Member {
    fn partitions(&self) -> Vec<u32> {
        self.control.assignment().iter().map(TopicPartition::partition).collect()
    }

    async fn exit_with(self, exit: Exit) -> Result {
        let _ = self.exit.send(exit);
        self.process.await?.map(drop)
    }
}
