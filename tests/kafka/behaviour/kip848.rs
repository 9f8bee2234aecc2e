//! Groups under KIP-848, and groups that mix it with the classic protocol. These need Kafka 4.4.

use ottla::{ConsumerBuilder, ErrorCode, ErrorKind};

use crate::support::*;

#[tokio::test]
async fn the_server_assignor_can_be_chosen() -> Outcome {
    let kafka = Kafka::start().await?;
    let team = Team::new(&kafka, 4, Style::Kip848).await?;
    let by_range = |settings: ConsumerBuilder| settings.server_assignor("range");
    let members = [team.join_with(by_range).await?, team.join_with(by_range).await?];
    settled(&members, &[2, 2]).await;
    let mut unknown = team.settings(&kafka.client).server_assignor("fair").await?;
    assert_fails(soon("the error", unknown.recv()).await, ErrorKind::Broker, &["group.consumer.assignors"]);
    Ok(())
}

#[tokio::test]
async fn an_earlier_epoch_commits_only_partitions_that_were_held_then() -> Outcome {
    let kafka = Kafka::start().await?;
    let team = team_with_records(&kafka, Style::Kip848).await?;
    let mut producer = kafka.client.producer().transactional(unique("copier")).await?;
    let mut consumer = team.settings(&kafka.client).commit_manually().await?;
    ack_offsets(&mut consumer, 1).await?;
    let earlier = consumer.membership()?;
    kafka.client.admin().grow_topic(&team.topic, 2).await?;
    owning([&consumer], [2]).await;

    let transaction = producer.begin().await?;
    transaction.send_offsets(&earlier, [((&team.topic, 0), 1)]).await?;
    let refusal = transaction.send_offsets(&earlier, [((&team.topic, 1), 0)]).await.unwrap_err();
    assert_eq!(refusal.code(), Some(ErrorCode::ILLEGAL_GENERATION));
    Ok(())
}

#[tokio::test]
async fn a_running_classic_group_is_upgraded_and_downgraded_without_a_duplicate() -> Outcome {
    let kafka = Kafka::start().await?;
    for style in [Style::Range, Style::Cooperative] {
        let classic = Team::new(&kafka, 4, style).await?;
        let mut members = vec![classic.join().await?];
        settled(&members, &[4]).await;
        fill(&kafka.client, &classic.topic, 4, 0..100).await?;

        members.push(Team { style: Style::Kip848, ..classic.clone() }.join().await?);
        settled(&members, &[2, 2]).await;
        fill(&kafka.client, &classic.topic, 4, 100..200).await?;

        let mut handled = members.remove(1).close().await?;
        settled(&members, &[4]).await;
        fill(&kafka.client, &classic.topic, 4, 200..300).await?;
        eventually("all is read", async || handled.len() + members[0].handled.len() >= 300).await;
        handled.extend(members.remove(0).close().await?);
        assert_eq!(sorted(handled.iter().map(|one| one.number).collect()), Vec::from_iter(0..300));
    }
    Ok(())
}

#[tokio::test]
async fn a_cooperative_member_loses_nothing_when_the_epoch_rises_by_more_than_one() -> Outcome {
    let kafka = Kafka::start().await?;
    let (team, losses) = (Team::new(&kafka, 10, Style::Kip848).await?, Losses::new());
    let mut members = vec![team.join().await?];
    settled(&members, &[10]).await;
    let (classic, listener) = (Team { style: Style::Cooperative, ..team.clone() }, losses.clone());
    // A slow heartbeat lets several members join between two of them.
    let slow =
        |settings: ConsumerBuilder| settings.heartbeat_interval(seconds(2)).session_timeout(seconds(20));
    members.push(classic.join_with(move |settings| slow(settings).listener(listener)).await?);
    settled(&members, &[5, 5]).await;

    let newcomers = tokio::try_join!(team.join(), team.join(), team.join())?;
    members.extend(<[Member; 3]>::from(newcomers));
    settled(&members, &[2; 5]).await;
    assert_eq!(losses.entries(), []);
    Ok(())
}
