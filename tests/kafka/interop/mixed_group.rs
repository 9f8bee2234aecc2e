//! A group of several kinds of client, through which numbered records flow.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ottla::{ConsumerBuilder, Control, Producer, RebalanceListener, TopicPartition, async_trait};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::peers::{Java, Kcat, KcatMember};
use crate::support::*;

/// It divides evenly among one, two or three members.
const PARTITIONS: u32 = 6;
/// Enough for several minutes.
const MAX_RECORDS: u32 = 50_000;

enum Peer {
    Ottla(Member),
    Java,
    Kcat(KcatMember),
}

/// The partitions that were revoked from ottla's members, or that they lost.
#[derive(Clone)]
struct RemovedPartitions {
    revoked: Recorder<u32>,
    lost: Recorder<u32>,
}

#[async_trait]
impl RebalanceListener for RemovedPartitions {
    async fn revoked(&self, _: &Control, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.revoked.push(partition.partition());
        }
    }

    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.lost.push(partition.partition());
        }
    }
}

/// The group as its coordinator describes it.
pub(super) struct Description {
    pub(super) state: String,
    pub(super) assignor: String,
    pub(super) members: usize,
}

pub(super) struct MixedGroup<'a> {
    kafka: &'a Kafka,
    pub(super) java: Java,
    topic: String,
    group: String,
    members: Vec<Peer>,
    removed: RemovedPartitions,
    sent: Arc<AtomicU32>,
    /// Dropping it stops the flow.
    flowing: Option<oneshot::Sender<()>>,
    flow: JoinHandle<ottla::Result<()>>,
}

impl<'a> MixedGroup<'a> {
    pub(super) async fn new(kafka: &'a Kafka) -> TestResult<Self> {
        let java = Java::start(kafka).await?;
        let topic = kafka.topic(PARTITIONS).await?;
        let sent = Arc::default();
        let (flowing, stop) = oneshot::channel();
        let flow = tokio::spawn(flow(kafka.client.producer().await?, topic.clone(), Arc::clone(&sent), stop));
        let removed = RemovedPartitions { revoked: Recorder::new(), lost: Recorder::new() };
        let (group, members) = (unique("group"), Vec::new());
        Ok(Self { kafka, java, topic, group, members, removed, sent, flowing: Some(flowing), flow })
    }

    pub(super) async fn add_ottla(
        &mut self,
        settings: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder + Send + 'static,
    ) -> TestResult {
        let group = self.group.clone();
        let topic = self.topic.clone();
        let listener = self.removed.clone();
        let member = Member::start(self.kafka.builder(), move |client| {
            settings(client.consumer(group).subscribe([topic]).listener(listener))
        });
        self.members.push(Peer::Ottla(member.await?));
        Ok(())
    }

    /// `settings` are `NAME=VALUE`, with spaces between.
    pub(super) async fn add_java(&mut self, settings: &str) -> TestResult {
        self.java.ask(&format!("join {} group.id={} {settings}", self.topic, self.group)).await?;
        self.members.push(Peer::Java);
        Ok(())
    }

    pub(super) fn add_kcat(&mut self, settings: &str) -> TestResult {
        let kcat = Kcat::member(self.kafka, &self.group, KcatMember::FORMAT).set(settings.split_whitespace());
        self.members.push(Peer::Kcat(kcat.with(&[&self.topic]).start()?));
        Ok(())
    }

    pub(super) async fn describe(&self) -> TestResult<Description> {
        let lines = self.java.ask(&format!("describe {}", self.group)).await?;
        let [state, assignor, members] =
            lines.try_into().map_err(|lines| format!("no description: {lines:?}"))?;
        Ok(Description { state, assignor, members: members.parse()? })
    }

    /// Every partition that has been revoked from an ottla member, in order.
    pub(super) fn revoked(&self) -> Vec<u32> {
        self.removed.revoked.entries()
    }

    /// Waits until each partition has one owner, all members have equally many, and every member reads new
    /// records from all of its partitions. Returns the assignments, in the order that the members were added.
    pub(super) async fn wait_until_stable(&self) -> Vec<Vec<u32>> {
        let (mut assignments, mut since) = (Vec::new(), 0);
        eventually("each partition has one owner, who reads it", async || {
            let latest = self.assignments().await.unwrap();
            if latest != assignments {
                assignments = latest;
                since = self.sent.load(Ordering::Relaxed);
                println!("at record {since}, the members own {assignments:?}");
            }
            let mut owned = assignments.concat();
            owned.sort_unstable();
            owned.into_iter().eq(0..PARTITIONS)
                && assignments.iter().all(|assignment| assignment.len() == assignments[0].len())
                && self.partitions_read(since).await.unwrap() == assignments
        })
        .await;
        assignments
    }

    /// Checks the whole run: the group is stable, no record was missed, and ottla read none twice.
    pub(super) async fn verify(mut self) -> TestResult {
        let assignments = self.wait_until_stable().await;
        let since = self.sent.load(Ordering::Relaxed);
        eventually("more records have flowed", async || self.sent.load(Ordering::Relaxed) > since + 100)
            .await;
        self.flowing = None;
        wait_for("the last record to be stored", &mut self.flow).await??;

        // Partitions are read in order, so what is missing once their last records are in was skipped.
        let sent = self.sent.load(Ordering::Relaxed);
        let mut seen = BTreeSet::new();
        eventually("the last records are read", async || {
            seen = self.handled().await.unwrap().concat().iter().map(|record| record.number).collect();
            (sent - PARTITIONS..sent).all(|number| seen.contains(&number))
        })
        .await;
        let missed = Vec::from_iter((0..sent).filter(|number| !seen.contains(number)));
        assert!(missed.is_empty(), "nobody read {missed:?}");
        assert_eq!(self.partitions_read(since).await?, assignments, "a member read outside its assignment");
        assert_eq!(self.removed.lost.entries(), [0; 0], "ottla lost partitions without a commit");

        let mut by_ottla = BTreeSet::new();
        for member in self.members {
            let Peer::Ottla(member) = member else { continue };
            for record in member.close().await? {
                assert!(by_ottla.insert(record), "ottla repeated {record:?}");
            }
        }
        Ok(())
    }

    async fn assignments(&self) -> TestResult<Vec<Vec<u32>>> {
        let mut assignments = Vec::new();
        for member in &self.members {
            assignments.push(match member {
                Peer::Ottla(member) => member.partitions(),
                Peer::Java => {
                    self.java.ask("owned").await?.iter().map(|line| line.parse()).collect::<Result<_, _>>()?
                }
                Peer::Kcat(member) => member.partitions()?,
            });
        }
        Ok(assignments)
    }

    async fn handled(&self) -> TestResult<Vec<Vec<HandledRecord>>> {
        let mut handled = Vec::new();
        for member in &self.members {
            handled.push(match member {
                Peer::Ottla(member) => member.handled.entries(),
                Peer::Java => self.java.handled_records("handled").await?,
                Peer::Kcat(member) => member.handled()?,
            });
        }
        Ok(handled)
    }

    /// For each member, the partitions from which it has read a record numbered `since` or higher.
    async fn partitions_read(&self, since: u32) -> TestResult<Vec<Vec<u32>>> {
        let partitions = |handled: &Vec<HandledRecord>| {
            let recent = handled.iter().filter(|record| record.number >= since);
            Vec::from_iter(BTreeSet::from_iter(recent.map(|record| record.partition)))
        };
        Ok(self.handled().await?.iter().map(partitions).collect())
    }
}

/// Sends a record to each partition at a steady pace, until the sender of `stop` is dropped.
async fn flow(
    producer: Producer,
    topic: String,
    sent: Arc<AtomicU32>,
    mut stop: oneshot::Receiver<()>,
) -> ottla::Result<()> {
    while sent.load(Ordering::Relaxed) < MAX_RECORDS {
        for partition in 0..PARTITIONS {
            let number = sent.fetch_add(1, Ordering::Relaxed);
            producer.send(numbered(&topic, number).with_partition(partition)).await?;
        }
        tokio::select! {
            _ = &mut stop => break,
            () = sleep(millis(50)) => {}
        }
    }
    producer.close().await
}
