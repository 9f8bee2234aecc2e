//! A consumer group with a topic of its own.

use std::time::Duration;

use ottla::assignor::{CooperativeSticky, Range, RoundRobin};
use ottla::{Client, Consumer, ConsumerBuilder, GroupProtocol};

use super::{Kafka, Member, TestResult, eventually, fill, millis, unique};

/// The session timeout of classic members.
pub(crate) const SESSION_TIMEOUT: Duration = Duration::from_secs(4);

/// The group protocol, and under the classic protocol the assignor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GroupMode {
    Range,
    RoundRobin,
    Cooperative,
    Kip848,
}

impl GroupMode {
    pub(crate) const ALL: [Self; 4] = [Self::Range, Self::RoundRobin, Self::Cooperative, Self::Kip848];

    pub(crate) fn apply(self, settings: ConsumerBuilder) -> ConsumerBuilder {
        let classic = settings.clone().session_timeout(SESSION_TIMEOUT).heartbeat_interval(millis(100));
        match self {
            Self::Range => classic.assignor(Range),
            Self::RoundRobin => classic.assignor(RoundRobin),
            Self::Cooperative => classic.assignor(CooperativeSticky),
            Self::Kip848 => settings.protocol(GroupProtocol::Consumer),
        }
    }
}

impl Kafka {
    /// The modes that this cluster supports.
    pub(crate) async fn group_modes(&self) -> TestResult<Vec<GroupMode>> {
        let has_kip848 = self.protocols().await?.contains(&GroupProtocol::Consumer);
        Ok(GroupMode::ALL.into_iter().filter(|mode| has_kip848 || *mode != GroupMode::Kip848).collect())
    }
}

#[derive(Clone)]
pub(crate) struct TestGroup<'a> {
    pub(crate) kafka: &'a Kafka,
    pub(crate) topic: String,
    pub(crate) id: String,
    pub(crate) mode: GroupMode,
}

impl<'a> TestGroup<'a> {
    pub(crate) async fn new(kafka: &'a Kafka, partitions: u32, mode: GroupMode) -> TestResult<Self> {
        Ok(Self { kafka, topic: kafka.topic(partitions).await?, id: unique("group"), mode })
    }

    pub(crate) fn settings(&self, client: &Client) -> ConsumerBuilder {
        self.mode.apply(client.consumer(&self.id).subscribe([&self.topic]))
    }

    pub(crate) async fn join(&self) -> TestResult<Member> {
        self.join_with(|settings| settings).await
    }

    pub(crate) async fn join_with(
        &self,
        more: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder + Send + 'static,
    ) -> TestResult<Member> {
        let group = self.id.clone();
        let topic = self.topic.clone();
        let mode = self.mode;
        Member::start(self.kafka.builder(), move |client| {
            more(mode.apply(client.consumer(group).subscribe([topic])))
        })
        .await
    }
}

/// A group whose topic has one partition, with the numbers below 20.
pub(crate) async fn group_with_records(kafka: &Kafka, mode: GroupMode) -> TestResult<TestGroup<'_>> {
    let test_group = TestGroup::new(kafka, 1, mode).await?;
    fill(&kafka.client, &test_group.topic, 1, 0..20).await?;
    Ok(test_group)
}

/// Waits until the consumers own these numbers of partitions, in this order.
pub(crate) async fn wait_for_assignments<const N: usize>(consumers: [&Consumer; N], counts: [usize; N]) {
    let actual = || consumers.map(|consumer| consumer.control().assignment().len());
    eventually(&format!("they own {counts:?} partitions"), async || actual() == counts).await;
}
