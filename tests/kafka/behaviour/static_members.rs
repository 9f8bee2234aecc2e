//! Members with an instance id, which keep their place through a restart.

use ottla::admin::GroupState;
use ottla::{ConsumerBuilder, Control, ErrorKind, RebalanceListener, TopicPartition, async_trait};

use super::groups::Diary;
use crate::support::*;

#[tokio::test]
async fn a_static_member_restarts_without_a_rebalance() -> Outcome {
    let kafka = Kafka::start().await?;
    for style in kafka.styles().await? {
        let (team, diary) = (Team::new(&kafka, 4, style).await?, Diary(Log::new()));
        let named = |settings: ConsumerBuilder| settings.instance_id("restarts");
        let mut members = vec![team.join_with(named).await?];
        settled(&members, &[4]).await;
        let listener = diary.clone();
        members.push(team.join_with(|settings| settings.instance_id("stays").listener(listener)).await?);
        settled(&members, &[2, 2]).await;
        eventually("the listener has heard", async || diary.0.len() == 1).await;

        let owned = members[0].partitions();
        members.remove(0).close().await?;
        members.push(team.join_with(named).await?);
        settled(&members, &[2, 2]).await;
        tokio::time::sleep(millis(1000)).await;
        assert_eq!((members[1].partitions(), diary.0.len()), (owned, 1), "{style:?}: {:?}", diary.0);
    }
    Ok(())
}

#[tokio::test]
async fn a_static_leader_that_restarts_gives_out_partitions_that_came_before_and_after() -> Outcome {
    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 1, Style::Range).await?;
    let member = || team.settings(&kafka.client).instance_id("leader").session_timeout(PATIENCE);
    let before = member().await?;
    owning([&before], [1]).await;
    before.close().await?;

    kafka.client.admin().grow_topic(&team.topic, 2).await?;
    let after = member().await?;
    owning([&after], [2]).await;
    after.close().await?;

    let last = member().await?;
    owning([&last], [2]).await;
    kafka.client.admin().grow_topic(&team.topic, 3).await?;
    owning([&last], [3]).await;
    Ok(())
}

#[tokio::test]
async fn two_consumers_with_one_instance_id_end_with_a_fatal_error_for_one() -> Outcome {
    let kafka = Kafka::start().await?;
    // KIP-848 takes a minute over it, so `embedded_only` has that case.
    for style in [Style::Range, Style::Cooperative] {
        let team = Team::new(&kafka, 1, style).await?;
        let mut first = team.settings(&kafka.client).instance_id("twin").await?;
        eventually("the first has joined", async || !first.control().assignment().is_empty()).await;
        let mut second = team.settings(&kafka.client).instance_id("twin").await?;
        let received = soon("the error", async {
            tokio::select! { a = first.recv() => a, b = second.recv() => b }
        })
        .await;
        assert!(assert_fails(received, ErrorKind::Broker, &["instance id", "give each its own"]).is_fatal());
    }
    Ok(())
}

/// Never lets its member get to the second round.
struct Stuck(Log<()>);

#[async_trait]
impl RebalanceListener for Stuck {
    async fn revoked(&self, _: &Control, _: &[TopicPartition]) {
        self.0.push(());
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_static_follower_that_dies_between_two_rounds_asks_for_the_second_when_it_is_back() -> Outcome {
    let kafka = Kafka::start().await?;
    let (team, revocations) = (Team::new(&kafka, 1, Style::Cooperative).await?, Log::new());
    let other = kafka.topic(2).await?;
    let leader = team.settings(&kafka.client).await?;
    owning([&leader], [1]).await;
    let of_other = Team { topic: other, ..team };
    let named = |settings: ConsumerBuilder| settings.instance_id("restarts").session_timeout(PATIENCE);
    let listener = Stuck(revocations.clone());
    let first = [of_other.join_with(move |settings| named(settings).listener(listener)).await?];
    settled(&first, &[2]).await;

    let newcomer = of_other.settings(&kafka.client).await?;
    eventually("it lets go", async || revocations.len() == 1 && newcomer.control().is_member()).await;
    let [first] = first;
    first.crash().await?;
    let second = named(of_other.settings(&kafka.client)).await?;
    owning([&leader, &second, &newcomer], [1, 1, 1]).await;
    Ok(())
}

#[tokio::test]
async fn a_static_newcomer_leaves_the_second_round_to_the_member_that_is_letting_go() -> Outcome {
    let kafka = Kafka::start().await?;
    let (team, revocations) = (Team::new(&kafka, 2, Style::Cooperative).await?, Log::new());
    let listener = Stuck(revocations.clone());
    let first = [team.join_with(move |settings| settings.listener(listener)).await?];
    settled(&first, &[2]).await;
    let newcomer = team.settings(&kafka.client).instance_id("new").await?;
    eventually("it lets go", async || revocations.len() == 1 && newcomer.control().is_member()).await;
    tokio::time::sleep(millis(1000)).await;
    let group = kafka.client.admin().describe_group(&team.group).await?;
    assert_eq!(group.state, GroupState::Stable);
    let [first] = first;
    first.crash().await?;
    Ok(())
}

#[tokio::test]
async fn a_static_member_that_is_back_with_no_share_notices_that_another_members_topic_has_grown() -> Outcome
{
    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 1, Style::Range).await?;
    let named = |team: &Team, name: &str| {
        team.settings(&kafka.client).instance_id(name).session_timeout(2 * PATIENCE)
    };
    let leader = named(&team, "leader").await?;
    owning([&leader], [1]).await;
    // A range goes to the first instance id, so this one gets nothing.
    let idle = named(&team, "surplus").await?;
    eventually("it joins", async || idle.control().is_member()).await;
    let of_other = Team { topic: kafka.topic(1).await?, ..team.clone() };
    let reader = of_other.settings(&kafka.client).await?;
    owning([&leader, &idle, &reader], [1, 0, 1]).await;
    leader.close().await?;
    idle.close().await?;

    kafka.client.admin().grow_topic(&of_other.topic, 2).await?;
    let _idle = named(&team, "surplus").await?;
    let is_rebalancing =
        async || kafka.client.admin().describe_group(&team.group).await.unwrap().state != GroupState::Stable;
    eventually("it asks for a rebalance", is_rebalancing).await;
    let leader = named(&team, "leader").await?;
    owning([&leader, &reader], [1, 2]).await;
    Ok(())
}
