//! A group on a topic of its own, in one of the styles of assignment.

use std::time::Duration;

use ottla::assignor::{CooperativeSticky, Range, RoundRobin};
use ottla::{Client, Consumer, ConsumerBuilder, GroupProtocol};

use super::{Kafka, Member, Outcome, eventually, fill, millis, unique};

/// The session timeout of classic members.
pub(crate) const SESSION: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Range,
    RoundRobin,
    Cooperative,
    Kip848,
}

impl Style {
    pub(crate) const ALL: [Self; 4] = [Self::Range, Self::RoundRobin, Self::Cooperative, Self::Kip848];

    pub(crate) fn apply(self, settings: ConsumerBuilder) -> ConsumerBuilder {
        let classic = settings.clone().session_timeout(SESSION).heartbeat_interval(millis(100));
        match self {
            Self::Range => classic.assignor(Range),
            Self::RoundRobin => classic.assignor(RoundRobin),
            Self::Cooperative => classic.assignor(CooperativeSticky),
            Self::Kip848 => settings.protocol(GroupProtocol::Consumer),
        }
    }
}

impl Kafka {
    /// The styles that this cluster has.
    pub(crate) async fn styles(&self) -> Outcome<Vec<Style>> {
        let has_kip848 = self.protocols().await?.contains(&GroupProtocol::Consumer);
        Ok(Style::ALL.into_iter().filter(|style| has_kip848 || *style != Style::Kip848).collect())
    }
}

#[derive(Clone)]
pub(crate) struct Team<'a> {
    pub(crate) kafka: &'a Kafka,
    pub(crate) topic: String,
    pub(crate) group: String,
    pub(crate) style: Style,
}

impl<'a> Team<'a> {
    pub(crate) async fn new(kafka: &'a Kafka, partitions: u32, style: Style) -> Outcome<Self> {
        Ok(Self { kafka, topic: kafka.topic(partitions).await?, group: unique("group"), style })
    }

    pub(crate) fn settings(&self, client: &Client) -> ConsumerBuilder {
        self.style.apply(client.consumer(&self.group).subscribe([&self.topic]))
    }

    pub(crate) async fn join(&self) -> Outcome<Member> {
        self.join_with(|settings| settings).await
    }

    pub(crate) async fn join_with(
        &self,
        more: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder + Send + 'static,
    ) -> Outcome<Member> {
        let (group, topic, style) = (self.group.clone(), self.topic.clone(), self.style);
        Member::start(self.kafka.builder(), move |client| {
            more(style.apply(client.consumer(group).subscribe([topic])))
        })
        .await
    }
}

/// One partition, with the numbers below 20.
pub(crate) async fn team_with_records(kafka: &Kafka, style: Style) -> Outcome<Team<'_>> {
    let team = Team::new(kafka, 1, style).await?;
    fill(&kafka.client, &team.topic, 1, 0..20).await?;
    Ok(team)
}

/// Waits until the consumers own these numbers of partitions, in this order.
pub(crate) async fn owning<const N: usize>(consumers: [&Consumer; N], loads: [usize; N]) {
    let actual = || consumers.map(|consumer| consumer.control().assignment().len());
    eventually(&format!("they own {loads:?} partitions"), async || actual() == loads).await;
}
