use ottla::admin::{Elected, Election};
use ottla::{ErrorCode, ErrorKind};

use crate::support::*;

#[tokio::test]
async fn the_cluster_names_its_brokers_their_racks_and_its_real_controller() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let cluster = admin.describe_cluster().await?;
    assert!(cluster.id.is_some());
    assert_eq!(Vec::from_iter(cluster.brokers.iter().map(|broker| broker.id)), [1, 2, 3]);
    for broker in &cluster.brokers {
        assert_eq!(broker.rack, Some(format!("rack-{}", broker.id)));
        assert!(kafka.bootstrap.contains(&format!("{}:{}", broker.host, broker.port)));
    }
    let controller = cluster.controller.ok_or("no controller")?;
    if kafka.is_older_than(3, 0) {
        assert!((1..=3).contains(&controller.id) && controller.epoch.is_none(), "{controller:?}");
    } else {
        assert!(controller.voters.contains(&controller.id) && controller.epoch >= Some(1), "{controller:?}");
    }
    // KRaft's metadata would name another broker nearly every time.
    for _ in 0..5 {
        assert_eq!(admin.describe_cluster().await?.controller.as_ref(), Some(&controller));
    }
    Ok(())
}

#[tokio::test]
async fn a_partition_moves_with_its_records_and_an_election_gives_it_its_preferred_leader() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let topic = kafka.topic(2).await?;
    fill(&kafka.client, &topic, 2, 0..4).await?;
    let leader = kafka.leader(&topic, 0).await?;
    let other = leader % 3 + 1;

    let moved = admin.reassign_partitions([((&topic, 0), vec![other, leader]), ((&topic, 1), vec![9])]).await;
    let codes =
        Vec::from_iter(moved.into_iter().map(|(_, result)| result.err().and_then(|error| error.code())));
    assert_eq!(codes, [None, Some(ErrorCode::INVALID_REPLICA_ASSIGNMENT)]);
    eventually("the move has ended", async || {
        let moves = admin.list_reassignments().await.expect("a list");
        let described = admin.describe_topic(&topic).await.expect("a description");
        moves.iter().all(|moving| moving.partition.topic() != topic)
            && described.partitions[0].replicas == [other, leader]
    })
    .await;
    let late = admin.cancel_reassignments([(&topic, 0)]).await.all();
    assert_fails(late, ErrorKind::Broker, &["NO_REASSIGNMENT_IN_PROGRESS"]);
    assert_fails(
        admin.reassign_partitions([((&topic, 0), [1, 1])]).await.all(),
        ErrorKind::InvalidInput,
        &["once"],
    );

    let elect = async |election| {
        let elected = admin.elect_leaders([(&topic, 0), (&topic, 1), (&topic, 2)], election).await;
        Vec::from_iter(elected.into_iter().map(|(_, result)| result.map_err(|error| error.kind())))
    };
    let not_needed = Ok(Elected::NotNeeded);
    let unknown = Err(ErrorKind::UnknownTopic);
    assert_eq!(elect(Election::Unclean).await, [not_needed, not_needed, unknown]);
    let elected = elect(Election::Preferred).await;
    // Kafka holds such elections itself every five minutes, and may have come first.
    assert!(
        elected[0] == Ok(Elected::NewLeader) || kafka.is_real() && elected[0] == not_needed,
        "{elected:?}"
    );
    assert_eq!(kafka.leader(&topic, 0).await?, other);
    assert_eq!(elect(Election::Preferred).await, [not_needed, not_needed, unknown]);
    assert_eq!(numbers_in(&kafka, &topic).await?, [0, 2, 1, 3]);
    Ok(())
}
