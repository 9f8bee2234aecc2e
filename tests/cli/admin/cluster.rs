use ottla::NewTopic;
use ottla::testing::TestCluster;
use serde_json::json;

use super::normalize_spaces;
use crate::harness::Ottla;
use crate::support::{Kafka, TestResult};

/// These change brokers, and elect in every topic, so they have a cluster of their own.
async fn cluster_that_lost_broker_1() -> TestResult<Kafka> {
    let kafka = Kafka::embed(TestCluster::start(3).await?).await?;
    kafka
        .client
        .admin()
        .create_topics(["a", "b"].map(|name| NewTopic::new(name).partitions(3)))
        .await
        .all()?;
    kafka.embedded().stop_broker(1)?;
    Ok(kafka)
}

#[tokio::test]
async fn cluster_shows_the_controller_each_brokers_load_and_who_is_down() -> TestResult {
    let kafka = cluster_that_lost_broker_1().await?;
    let known = kafka.client.admin().describe_cluster().await?;
    let id = known.id.ok_or("no id")?;
    let [second, third] = [0, 1].map(|index| known.brokers[index].port);
    let expected = json!({
        "id": id,
        "controller": {"id": 2, "epoch": 2, "voters": [1, 2, 3]},
        "brokers": [
            {"id": 2, "host": "127.0.0.1", "port": second, "rack": "rack-2", "leads": 4, "holds": 6},
            {"id": 3, "host": "127.0.0.1", "port": third, "rack": "rack-3", "leads": 2, "holds": 6},
        ],
        "down": [1],
    });
    assert_eq!(Ottla::on(&kafka, "cluster --json").run().await?.json(), [expected]);
    let expected = format!(
        "Cluster {id}: 2 brokers, 2 topics, 6 partitions
         Controller: node 2, epoch 2, voters 1,2,3
         Down, with replicas: 1

         BROKER ADDRESS RACK HOLDS LEADS
         2 127.0.0.1:{second} rack-2 6 4 ####################
         3 127.0.0.1:{third} rack-3 6 2 ##########"
    );
    assert_eq!(
        normalize_spaces(&Ottla::on(&kafka, "cluster").run().await?.text()),
        normalize_spaces(&expected)
    );
    Ok(())
}

#[tokio::test]
async fn elect_leaders_hands_partitions_back_once_their_broker_is_back() -> TestResult {
    let kafka = cluster_that_lost_broker_1().await?;
    let run = async |words| Ottla::on(&kafka, words).run().await;
    run("elect-leaders").await?.exits(1, &["a-0", "b-0", "down or behind", "4 already"]);
    kafka.embedded().start_broker(1)?;

    let moved = json!({"topic": "a", "partition": 0, "previous_leader": 2, "leader": 1});
    assert_eq!(run("elect-leaders a --json").await?.json(), [moved]);
    assert_eq!(["a", "b"].map(|topic| kafka.embedded().leader((topic, 0))), [Some(1), Some(2)]);
    let rest = run("elect-leaders").await?.exits(0, &["Moved 1 leader; 5 already"]).text();
    assert_eq!(normalize_spaces(&rest), ["TOPIC PARTITION WAS LEADER", "b 0 2 1"]);
    assert_eq!(run("elect-leaders").await?.exits(0, &["Moved 0 leaders"]).stdout, b"");
    run("elect-leaders missing").await?.exits(1, &["no topic"]);
    Ok(())
}
