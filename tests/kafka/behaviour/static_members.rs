//! Members with an instance id, which keep their place through a restart.

use ottla::admin::GroupState;
use ottla::{ConsumerBuilder, Control, ErrorKind, RebalanceListener, TopicPartition, async_trait};

use super::groups::RecordingListener;
use crate::support::*;

#[tokio::test]
async fn a_static_member_restarts_without_a_rebalance() -> TestResult {
    let kafka = Kafka::start().await?;
    for mode in kafka.group_modes().await? {
        let test_group = TestGroup::new(&kafka, 4, mode).await?;
        let calls = RecordingListener(Recorder::new());
        let named = |settings: ConsumerBuilder| settings.instance_id("restarts");
        let mut members = vec![test_group.join_with(named).await?];
        wait_for_balance(&members, &[4]).await;
        let listener = calls.clone();
        members
            .push(test_group.join_with(|settings| settings.instance_id("stays").listener(listener)).await?);
        wait_for_balance(&members, &[2, 2]).await;
        eventually("the listener has heard", async || calls.0.len() == 1).await;

        let owned = members[0].partitions();
        members.remove(0).close().await?;
        members.push(test_group.join_with(named).await?);
        wait_for_balance(&members, &[2, 2]).await;
        tokio::time::sleep(millis(1000)).await;
        assert_eq!((members[1].partitions(), calls.0.len()), (owned, 1), "{mode:?}: {:?}", calls.0);
    }
    Ok(())
}

#[tokio::test]
async fn a_static_leader_that_restarts_gives_out_partitions_that_came_before_and_after() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    let member = || test_group.settings(&kafka.client).instance_id("leader").session_timeout(TEST_TIMEOUT);
    let before = member().await?;
    wait_for_assignments([&before], [1]).await;
    before.close().await?;

    kafka.client.admin().grow_topic(&test_group.topic, 2).await?;
    let after = member().await?;
    wait_for_assignments([&after], [2]).await;
    after.close().await?;

    let last = member().await?;
    wait_for_assignments([&last], [2]).await;
    kafka.client.admin().grow_topic(&test_group.topic, 3).await?;
    wait_for_assignments([&last], [3]).await;
    Ok(())
}

#[tokio::test]
async fn two_consumers_with_one_instance_id_end_with_a_fatal_error_for_one() -> TestResult {
    let kafka = Kafka::start().await?;
    // Under KIP-848 this takes a minute, so `embedded_only` has that case.
    for mode in [GroupMode::Range, GroupMode::Cooperative] {
        let test_group = TestGroup::new(&kafka, 1, mode).await?;
        let mut first = test_group.settings(&kafka.client).instance_id("twin").await?;
        eventually("the first has joined", async || !first.control().assignment().is_empty()).await;
        let mut second = test_group.settings(&kafka.client).instance_id("twin").await?;
        let received = wait_for("the error", async {
            tokio::select! { a = first.recv() => a, b = second.recv() => b }
        })
        .await;
        assert!(assert_fails(received, ErrorKind::Broker, &["instance id", "give each its own"]).is_fatal());
    }
    Ok(())
}

/// Blocks in `revoked`, so its member never reaches the second round of a cooperative rebalance.
struct Stuck(Recorder<()>);

#[async_trait]
impl RebalanceListener for Stuck {
    async fn revoked(&self, _: &Control, _: &[TopicPartition]) {
        self.0.push(());
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_static_follower_that_dies_between_two_rounds_asks_for_the_second_when_it_is_back() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Cooperative).await?;
    let revocations = Recorder::new();
    let other = kafka.topic(2).await?;
    let leader = test_group.settings(&kafka.client).await?;
    wait_for_assignments([&leader], [1]).await;
    let of_other = TestGroup { topic: other, ..test_group };
    let named = |settings: ConsumerBuilder| settings.instance_id("restarts").session_timeout(TEST_TIMEOUT);
    let listener = Stuck(revocations.clone());
    let first = [of_other.join_with(move |settings| named(settings).listener(listener)).await?];
    wait_for_balance(&first, &[2]).await;

    let newcomer = of_other.settings(&kafka.client).await?;
    eventually("it lets go", async || revocations.len() == 1 && newcomer.control().is_member()).await;
    let [first] = first;
    first.crash().await?;
    let second = named(of_other.settings(&kafka.client)).await?;
    wait_for_assignments([&leader, &second, &newcomer], [1, 1, 1]).await;
    Ok(())
}

#[tokio::test]
async fn a_static_newcomer_leaves_the_second_round_to_the_member_that_is_revoking() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 2, GroupMode::Cooperative).await?;
    let revocations = Recorder::new();
    let listener = Stuck(revocations.clone());
    let first = [test_group.join_with(move |settings| settings.listener(listener)).await?];
    wait_for_balance(&first, &[2]).await;
    let newcomer = test_group.settings(&kafka.client).instance_id("new").await?;
    eventually("it lets go", async || revocations.len() == 1 && newcomer.control().is_member()).await;
    tokio::time::sleep(millis(1000)).await;
    let group = kafka.client.admin().describe_group(&test_group.id).await?;
    assert_eq!(group.state, GroupState::Stable);
    let [first] = first;
    first.crash().await?;
    Ok(())
}

#[tokio::test]
async fn a_static_member_that_is_back_with_no_partitions_notices_that_another_members_topic_has_grown()
-> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    let named = |test_group: &TestGroup, name: &str| {
        test_group.settings(&kafka.client).instance_id(name).session_timeout(2 * TEST_TIMEOUT)
    };
    let leader = named(&test_group, "leader").await?;
    wait_for_assignments([&leader], [1]).await;
    // A range goes to the first instance id, so this one gets nothing.
    let idle = named(&test_group, "surplus").await?;
    eventually("it joins", async || idle.control().is_member()).await;
    let of_other = TestGroup { topic: kafka.topic(1).await?, ..test_group.clone() };
    let reader = of_other.settings(&kafka.client).await?;
    wait_for_assignments([&leader, &idle, &reader], [1, 0, 1]).await;
    leader.close().await?;
    idle.close().await?;

    kafka.client.admin().grow_topic(&of_other.topic, 2).await?;
    let _idle = named(&test_group, "surplus").await?;
    let is_rebalancing = async || {
        kafka.client.admin().describe_group(&test_group.id).await.unwrap().state != GroupState::Stable
    };
    eventually("it asks for a rebalance", is_rebalancing).await;
    let leader = named(&test_group, "leader").await?;
    wait_for_assignments([&leader, &reader], [1, 2]).await;
    Ok(())
}
