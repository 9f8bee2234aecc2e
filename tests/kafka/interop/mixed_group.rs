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

/// What ottla's members have had to give up.
#[derive(Clone)]
struct Surrendered {
    revoked: Log<u32>,
    lost: Log<u32>,
}

#[async_trait]
impl RebalanceListener for Surrendered {
    async fn revoked(&self, _: &Control, partitions: &[TopicPartition]) {
        partitions.iter().for_each(|partition| self.revoked.push(partition.partition()));
    }

    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        partitions.iter().for_each(|partition| self.lost.push(partition.partition()));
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
    surrendered: Surrendered,
    sent: Arc<AtomicU32>,
    /// Dropping it stops the flow.
    flowing: Option<oneshot::Sender<()>>,
    flow: JoinHandle<ottla::Result<()>>,
}

impl<'a> MixedGroup<'a> {
    pub(super) async fn new(kafka: &'a Kafka) -> Outcome<Self> {
        let (java, topic) = (Java::start(kafka).await?, kafka.topic(PARTITIONS).await?);
        let (sent, (flowing, stop)) = (Arc::default(), oneshot::channel());
        let flow = tokio::spawn(flow(kafka.client.producer().await?, topic.clone(), Arc::clone(&sent), stop));
        let surrendered = Surrendered { revoked: Log::new(), lost: Log::new() };
        let (group, members) = (unique("group"), Vec::new());
        Ok(Self { kafka, java, topic, group, members, surrendered, sent, flowing: Some(flowing), flow })
    }

    pub(super) async fn add_ottla(
        &mut self,
        settings: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder + Send + 'static,
    ) -> Outcome {
        let (group, topic, listener) = (self.group.clone(), self.topic.clone(), self.surrendered.clone());
        let member = Member::start(self.kafka.builder(), move |client| {
            settings(client.consumer(group).subscribe([topic]).listener(listener))
        });
        self.members.push(Peer::Ottla(member.await?));
        Ok(())
    }

    /// `settings` are `NAME=VALUE`, with spaces between.
    pub(super) async fn add_java(&mut self, settings: &str) -> Outcome {
        self.java.ask(&format!("join {} group.id={} {settings}", self.topic, self.group)).await?;
        self.members.push(Peer::Java);
        Ok(())
    }

    pub(super) fn add_kcat(&mut self, settings: &str) -> Outcome {
        let kcat = Kcat::member(self.kafka, &self.group, KcatMember::FORMAT).set(settings.split_whitespace());
        self.members.push(Peer::Kcat(kcat.with(&[&self.topic]).start()?));
        Ok(())
    }

    pub(super) async fn describe(&self) -> Outcome<Description> {
        let lines = self.java.ask(&format!("describe {}", self.group)).await?;
        let [state, assignor, members] =
            lines.try_into().map_err(|lines| format!("no description: {lines:?}"))?;
        Ok(Description { state, assignor, members: members.parse()? })
    }

    /// Every partition that has been revoked from an ottla member, in order.
    pub(super) fn revoked(&self) -> Vec<u32> {
        self.surrendered.revoked.entries()
    }

    /// Waits until each partition has one owner, the shares are equal, and every member reads new
    /// records from all of its share. Returns the shares, in the order that the members were added.
    pub(super) async fn settle(&self) -> Vec<Vec<u32>> {
        let (mut shares, mut since) = (Vec::new(), 0);
        eventually("each partition has one owner, who reads it", async || {
            let latest = self.shares().await.unwrap();
            if latest != shares {
                (shares, since) = (latest, self.sent.load(Ordering::Relaxed));
                println!("at record {since}, the members own {shares:?}");
            }
            let mut owned = shares.concat();
            owned.sort_unstable();
            owned.into_iter().eq(0..PARTITIONS)
                && shares.iter().all(|share| share.len() == shares[0].len())
                && self.partitions_read(since).await.unwrap() == shares
        })
        .await;
        shares
    }

    /// Checks the whole run: the group is at rest, nothing was missed, and ottla repeated nothing.
    pub(super) async fn verify(mut self) -> Outcome {
        let shares = self.settle().await;
        let since = self.sent.load(Ordering::Relaxed);
        eventually("more records have flowed", async || self.sent.load(Ordering::Relaxed) > since + 100)
            .await;
        self.flowing = None;
        soon("the last record to be stored", &mut self.flow).await??;

        // Partitions are read in order, so what is missing once their last records are in was skipped.
        let (sent, mut seen) = (self.sent.load(Ordering::Relaxed), BTreeSet::new());
        eventually("the last records are read", async || {
            seen = self.handled().await.unwrap().concat().iter().map(|handling| handling.number).collect();
            (sent - PARTITIONS..sent).all(|number| seen.contains(&number))
        })
        .await;
        let missed = Vec::from_iter((0..sent).filter(|number| !seen.contains(number)));
        assert!(missed.is_empty(), "nobody read {missed:?}");
        assert_eq!(self.partitions_read(since).await?, shares, "a member read outside its share");
        assert_eq!(self.surrendered.lost.entries(), [0; 0], "ottla lost partitions without a commit");

        let mut by_ottla = BTreeSet::new();
        for member in self.members {
            let Peer::Ottla(member) = member else { continue };
            for handling in member.close().await? {
                assert!(by_ottla.insert(handling), "ottla repeated {handling:?}");
            }
        }
        Ok(())
    }

    async fn shares(&self) -> Outcome<Vec<Vec<u32>>> {
        let mut shares = Vec::new();
        for member in &self.members {
            shares.push(match member {
                Peer::Ottla(member) => member.partitions(),
                Peer::Java => {
                    self.java.ask("owned").await?.iter().map(|line| line.parse()).collect::<Result<_, _>>()?
                }
                Peer::Kcat(member) => member.partitions()?,
            });
        }
        Ok(shares)
    }

    async fn handled(&self) -> Outcome<Vec<Vec<Handling>>> {
        let mut handled = Vec::new();
        for member in &self.members {
            handled.push(match member {
                Peer::Ottla(member) => member.handled.entries(),
                Peer::Java => self.java.handlings("handled").await?,
                Peer::Kcat(member) => member.handled()?,
            });
        }
        Ok(handled)
    }

    /// For each member, the partitions from which it has read a record numbered `since` or higher.
    async fn partitions_read(&self, since: u32) -> Outcome<Vec<Vec<u32>>> {
        let partitions = |handled: &Vec<Handling>| {
            let recent = handled.iter().filter(|handling| handling.number >= since);
            Vec::from_iter(BTreeSet::from_iter(recent.map(|handling| handling.partition)))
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
