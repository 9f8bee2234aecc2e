//! ottla, Java and kcat share one group.

use std::convert::identity;

use ottla::GroupProtocol;
use ottla::assignor::{Assignment, Assignor, CooperativeSticky, Group, Range};

use super::mixed_group::MixedGroup;
use super::real_kafka;
use crate::support::*;

/// Members hear of a rebalance by their heartbeats.
const QUICK: &str = "heartbeat.interval.ms=200";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Ottla,
    Java,
    Kcat,
}

/// An assignor that notes the size of each group that it is run on. Only a leader runs it.
struct RecordingAssignor<A>(A, Recorder<usize>);

impl<A: Assignor> Assignor for RecordingAssignor<A> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn is_cooperative(&self) -> bool {
        self.0.is_cooperative()
    }

    fn assign(&self, group: &Group) -> Assignment {
        self.1.push(group.members().len());
        self.0.assign(group)
    }
}

/// Members that offer one assignor join in this order, so the first one leads.
async fn share_a_classic_group(
    assignor: impl Assignor + Copy,
    java_class: &str,
    order: [Kind; 3],
) -> TestResult {
    let kafka = real_kafka().await?;
    let mut group = MixedGroup::new(&kafka).await?;
    let group_sizes = Recorder::new();
    let strategy = format!("{QUICK} partition.assignment.strategy");
    let ottla = order.iter().position(|kind| *kind == Kind::Ottla).expect("an ottla member");
    let mut held = Vec::new();
    for kind in order {
        let earlier_revocations = group.revoked().len();
        match kind {
            Kind::Ottla => {
                let recording = RecordingAssignor(assignor, group_sizes.clone());
                group
                    .add_ottla(|settings| settings.assignor(recording).heartbeat_interval(millis(200)))
                    .await?;
            }
            Kind::Java => {
                group.add_java(&format!("{strategy}=org.apache.kafka.clients.consumer.{java_class}")).await?
            }
            Kind::Kcat => group.add_kcat(&format!("{strategy}={}", assignor.name()))?,
        }
        let assignment = group.wait_until_stable().await.get(ottla).cloned().unwrap_or_default();
        if assignor.is_cooperative() {
            let mut revoked = group.revoked().split_off(earlier_revocations);
            revoked.sort_unstable();
            held.retain(|partition| !assignment.contains(partition));
            assert_eq!(revoked, held, "only what moves is revoked, and ottla now has {assignment:?}");
        }
        held = assignment;
    }
    assert_eq!(group.describe().await?.assignor, assignor.name());
    assert_eq!(group_sizes.entries().last(), (ottla == 0).then_some(&3), "the first member leads");
    group.verify().await
}

async fn share_by_range(order: [Kind; 3]) -> TestResult {
    share_a_classic_group(Range, "RangeAssignor", order).await
}

async fn share_cooperatively(order: [Kind; 3]) -> TestResult {
    share_a_classic_group(CooperativeSticky, "CooperativeStickyAssignor", order).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_leads_a_range_group() -> TestResult {
    share_by_range([Kind::Ottla, Kind::Java, Kind::Kcat]).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_follows_java_in_a_range_group() -> TestResult {
    share_by_range([Kind::Java, Kind::Ottla, Kind::Kcat]).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_follows_kcat_in_a_range_group() -> TestResult {
    share_by_range([Kind::Kcat, Kind::Ottla, Kind::Java]).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_leads_a_cooperative_group_and_gives_up_only_what_moves() -> TestResult {
    // The leader must decode the partitions that the second member owns, so each client is second once.
    share_cooperatively([Kind::Ottla, Kind::Java, Kind::Kcat]).await?;
    share_cooperatively([Kind::Ottla, Kind::Kcat, Kind::Java]).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_follows_java_in_a_cooperative_group_and_gives_up_only_what_moves() -> TestResult {
    share_cooperatively([Kind::Java, Kind::Ottla, Kind::Kcat]).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_follows_kcat_in_a_cooperative_group_and_gives_up_only_what_moves() -> TestResult {
    share_cooperatively([Kind::Kcat, Kind::Ottla, Kind::Java]).await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn ottla_shares_a_kip_848_group_with_java_and_a_classic_kcat() -> TestResult {
    let kafka = real_kafka().await?;
    let mut group = MixedGroup::new(&kafka).await?;
    group.add_java("group.protocol=consumer").await?;
    group.wait_until_stable().await;
    group.add_ottla(|settings| settings.protocol(GroupProtocol::Consumer)).await?;
    group.wait_until_stable().await;
    group.add_kcat(QUICK)?;
    group.wait_until_stable().await;
    assert_eq!(group.describe().await?.assignor, "uniform");
    group.verify().await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn with_defaults_others_can_join_the_group_that_ottla_started() -> TestResult {
    let kafka = real_kafka().await?;
    let has_kip848 = kafka.protocols().await?.contains(&GroupProtocol::Consumer);
    let mut group = MixedGroup::new(&kafka).await?;
    group.add_ottla(identity).await?;
    group.wait_until_stable().await;
    group.add_java("").await?;
    group.wait_until_stable().await;
    group.add_kcat("")?;
    group.wait_until_stable().await;
    assert_eq!(group.describe().await?.assignor, if has_kip848 { "uniform" } else { "range" });
    group.verify().await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn with_defaults_ottla_joins_last_on_the_groups_own_terms() -> TestResult {
    let kafka = real_kafka().await?;
    let mut group = MixedGroup::new(&kafka).await?;
    group.add_kcat("")?;
    group.wait_until_stable().await;
    group.add_java("").await?;
    group.wait_until_stable().await;
    group.add_ottla(identity).await?;
    group.wait_until_stable().await;
    assert_eq!(group.describe().await?.assignor, "range");
    group.verify().await
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn with_defaults_ottla_joins_during_a_rebalance_on_the_groups_own_terms() -> TestResult {
    let kafka = real_kafka().await?;
    let mut group = MixedGroup::new(&kafka).await?;
    group.add_java("").await?;
    group.wait_until_stable().await;
    // The rebalance that kcat starts cannot end until Java polls again.
    group.java.ask("hold").await?;
    group.add_kcat("")?;
    rebalancing_with(&group, 2).await;
    group.add_ottla(identity).await?;
    rebalancing_with(&group, 3).await;
    group.java.ask("release").await?;
    group.wait_until_stable().await;
    assert_eq!(group.describe().await?.assignor, "range");
    group.verify().await
}

async fn rebalancing_with(group: &MixedGroup<'_>, members: usize) {
    eventually(&format!("{members} members are in a rebalance"), async || {
        let description = group.describe().await.unwrap();
        description.state == "PreparingRebalance" && description.members == members
    })
    .await;
}

#[tokio::test]
#[ignore = "needs real Kafka, Java and kcat"]
async fn a_cooperative_group_of_ottla_members_turns_eager_for_a_default_kcat() -> TestResult {
    let kafka = real_kafka().await?;
    let mut group = MixedGroup::new(&kafka).await?;
    // Left to itself, the first member would choose KIP-848 where the broker has it.
    group.add_ottla(|settings| settings.protocol(GroupProtocol::Classic)).await?;
    group.wait_until_stable().await;
    group.add_ottla(identity).await?;
    group.wait_until_stable().await;
    assert_eq!(group.describe().await?.assignor, "cooperative-sticky");
    group.add_kcat("")?;
    group.wait_until_stable().await;
    assert_eq!(group.describe().await?.assignor, "range");
    group.verify().await
}
