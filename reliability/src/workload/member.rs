//! A program that consumes as a member of a group.

use std::time::Duration;

use ottla::assignor::{CooperativeSticky, Range, RoundRobin};
use ottla::{
    Client, ConsumerBuilder, Control, GroupProtocol, Guarantee, RebalanceListener, Result, StartAt,
    TopicPartition, async_trait,
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Life, own_transactions, recv_loop, runs};
use crate::history::{Fact, Order, Promise};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Style {
    Range,
    RoundRobin,
    Cooperative,
    /// The classic protocol with all three assignors on offer.
    Voted,
    Kip848,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// `recv` and `recv_batch`. The others are forms of `run`.
    Loop,
    PerPartition,
    OneAtATime,
    PerKey,
    Batches,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    /// Also the name of its output topic.
    pub(crate) group: String,
    pub(crate) promise: Promise,
    pub(crate) shape: Shape,
    pub(crate) style: Style,
    pub(crate) is_static: bool,
    pub(crate) rack: Option<String>,
    pub(crate) buffer_bytes: usize,
    pub(crate) session: Duration,
    pub(crate) commit_interval: Duration,
    pub(crate) max_poll_interval: Duration,
    /// The longest that one message takes, in milliseconds.
    pub(crate) work: u64,
    /// One message in so many fails, or is dropped without an ack. A fifth as many get stuck.
    pub(crate) failure_odds: u64,
    pub(crate) seeks: bool,
    pub(crate) starts_at_latest: bool,
}

impl Member {
    pub(super) fn introduce(&self, seat: u16) -> Fact {
        let order = match self.shape {
            Shape::Loop => Order::DeliveredInPartition,
            Shape::PerKey => Order::DoneInKey,
            _ => Order::DoneInPartition,
        };
        let (group, promise) = (self.group.clone(), self.promise);
        Fact::MemberStarted { group, promise, order, seat: self.is_static.then_some(seat) }
    }

    pub(super) async fn work(&self, life: &Life, client: Client) -> Result<()> {
        let settings = self.settings(life, &client);
        let settings = match self.promise {
            Promise::OnceToKafka if self.commits_manually() => {
                return own_transactions::copy(life, self, client, settings).await;
            }
            Promise::OnceToKafka => return runs::to_kafka(life, self, settings).await,
            Promise::OnceToStore => return runs::to_store(life, self, settings).await,
            Promise::AtMostOnce { max_loss } => settings.guarantee(Guarantee::AtMostOnce).max_loss(max_loss),
            Promise::AtLeastOnce => settings,
        };
        let consumer = life.insist(|| settings.clone()).await?;
        let control = consumer.control();
        match self.shape {
            Shape::Loop => self.steer_during(life, control, recv_loop::read(life, self, consumer)).await,
            _ => runs::plainly(life, self, consumer).await,
        }
    }

    pub(crate) fn commits_manually(&self) -> bool {
        (self.promise, self.shape) == (Promise::OnceToKafka, Shape::Loop)
    }

    pub(super) fn transactional_id(&self, life: &Life) -> String {
        format!("{}-{}", self.group, life.orders.seat)
    }

    pub(super) fn time_for_work(&self, life: &Life) -> Duration {
        let is_stuck = life.chance.one_in(self.failure_odds * 5);
        if is_stuck { life.chance.time(20) * 1000 } else { life.chance.time(self.work) }
    }

    fn settings(&self, life: &Life, client: &Client) -> ConsumerBuilder {
        let settings = (client.consumer(&self.group).subscribe([&life.orders.topic]))
            .listener(Witness(life.clone()))
            .start_at(if self.starts_at_latest { StartAt::Latest } else { StartAt::Earliest })
            .buffer_bytes(self.buffer_bytes)
            .max_poll_interval(self.max_poll_interval);
        let settings =
            if self.commits_manually() { settings } else { settings.commit_interval(self.commit_interval) };
        let settings = self.rack.iter().fold(settings, ConsumerBuilder::rack);
        let instance_id = self.is_static.then(|| format!("seat-{}", life.orders.seat));
        let settings = instance_id.into_iter().fold(settings, ConsumerBuilder::instance_id);
        let classic = settings.clone().session_timeout(self.session).heartbeat_interval(self.session / 8);
        match self.style {
            Style::Range => classic.assignor(Range),
            Style::RoundRobin => classic.assignor(RoundRobin),
            Style::Cooperative => classic.assignor(CooperativeSticky),
            Style::Voted => classic,
            Style::Kip848 => settings.protocol(GroupProtocol::Consumer),
        }
    }

    /// Pauses, commits and seeks now and then, until `work` ends.
    pub(super) async fn steer_during<T>(
        &self,
        life: &Life,
        control: Control,
        work: impl Future<Output = T>,
    ) -> T {
        let steering = async {
            loop {
                sleep(life.chance.time(400) * 20).await;
                let owned = control.assignment();
                if !owned.is_empty() {
                    self.steer(life, &control, &owned[life.chance.below(owned.len() as u64) as usize]).await;
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            never = steering => never,
        }
    }

    /// The partition can be gone at any time, so no error here means anything.
    async fn steer(&self, life: &Life, control: &Control, partition: &TopicPartition) {
        match life.chance.below(8) {
            0..3 => {
                let _ = control.pause(partition);
                sleep(life.chance.time(1000)).await;
                let _ = control.resume(partition);
            }
            // All below the commit is done, so going back from there skips nothing.
            3 if self.seeks => {
                let Ok(Some(committed)) = control.committed(partition).await else { return };
                let to = (committed - life.chance.below(20) as i64).max(0);
                if control.seek(partition, StartAt::Offset(to)).is_ok() {
                    life.journal.note(Fact::Sought { partition: partition.partition(), to });
                }
            }
            _ => drop(life.attempt(control.commit()).await),
        }
    }
}

struct Witness(Life);

impl Witness {
    async fn note(&self, fact: fn(Vec<u32>) -> Fact, partitions: &[TopicPartition]) {
        let Life { journal, chance, .. } = &self.0;
        {
            let _turn = self.0.take_turn();
            journal.note(fact(partitions.iter().map(TopicPartition::partition).collect()));
        }
        if chance.one_in(3) {
            sleep(chance.time(500)).await;
        }
    }
}

#[async_trait]
impl RebalanceListener for Witness {
    async fn assigned(&self, _: &Control, partitions: &[TopicPartition]) {
        self.note(Fact::Assigned, partitions).await;
    }

    async fn revoked(&self, _: &Control, partitions: &[TopicPartition]) {
        self.note(Fact::Revoked, partitions).await;
    }

    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        self.note(Fact::Lost, partitions).await;
    }
}
