//! `groups lag`, `copy`, `offsets`, `delete-offsets`, `remove-members` and `configure`.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::normalize_spaces;
use crate::harness::Ottla;
use crate::support::{
    Kafka, TestResult, assert_committed, commit_numbers, eventually, fill, numbered, take, unique,
};

const HOUR: i64 = 3_600_000;

#[tokio::test]
async fn lag_shows_every_group_with_the_age_of_its_first_unread_record() -> TestResult {
    let kafka = Kafka::start().await?;
    let (admin, topic, stem) = (kafka.client.admin(), kafka.topic(2).await?, unique("group"));
    let (producer, now) =
        (kafka.client.producer().await?, SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64);
    for (number, hours) in (0..).zip([9, 7, 5, 3]) {
        producer
            .send(numbered(&topic, number).with_partition(number % 2).with_timestamp(now - hours * HOUR))
            .await?;
    }
    producer.close().await?;
    for (ending, first, second) in [("a", 0, 0), ("b", 1, 0), ("c", 2, 1), ("d", 2, 2)] {
        admin
            .alter_group_offsets(&format!("{stem}-{ending}"), [((&topic, 0), first), ((&topic, 1), second)])
            .await
            .all()?;
    }
    // A shared cluster has the groups of many other tests, whose records are not worth reading.
    let mut all = Ottla::on(&kafka, "groups lag --no-time --json").run().await?.objects();
    all.retain(|row| row["topic"] == topic);
    assert_eq!(Vec::from_iter(all.iter().map(|row| &row["lag"])), [4, 3, 1, 0]);
    let words = format!("groups lag --json {stem}-a {stem}-b {stem}-c {stem}-d");
    let rows = Ottla::on(&kafka, &words).run().await?.json();
    let lags = Vec::from_iter(
        rows.iter().map(|row| json!([row["lag"], row["behind_ms"].as_i64().map(|millis| millis / HOUR)])),
    );
    assert_eq!(json!(lags), json!([[4, 9], [3, 7], [1, 3], [0, 0]]));
    let expected = json!({"group": format!("{stem}-d"), "state": "Empty", "protocol": "classic", "members": 0, "topic": topic, "lag": 0, "behind_ms": 0});
    assert_eq!(rows[3], expected);

    let table = Ottla::on(&kafka, &format!("groups lag {stem}-b --partitions")).run().await?.text();
    let expected = format!(
        "GROUP STATE MEMBERS TOPIC PARTITION COMMITTED END LAG BEHIND
         {stem}-b Empty 0 {topic} 0 1 2 1 5h
         {stem}-b Empty 0 {topic} 1 0 2 2 7h"
    );
    assert_eq!(normalize_spaces(&table), normalize_spaces(&expected));
    Ottla::on(&kafka, &format!("groups lag {stem}-x")).run().await?.exits(1, &["did you mean"]);
    Ok(())
}

#[tokio::test]
async fn a_lag_of_only_a_transaction_marker_is_no_time_behind() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, group) = (kafka.topic(1).await?, unique("group"));
    commit_numbers(&mut kafka.client.producer().transactional(unique("id")).await?, &topic, 0..1).await?;
    assert_committed(&kafka, &topic, 0..1).await?;
    kafka.client.admin().alter_group_offsets(&group, [((&topic, 0), 1)]).await.all()?;
    let row = Ottla::on(&kafka, &format!("groups lag {group} --json")).run().await?.json().remove(0);
    assert_eq!(json!([row["lag"], row["behind_ms"]]), json!([1, 0]));
    Ok(())
}

#[tokio::test]
async fn offsets_are_copied_and_deleted_only_with_execute() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, from, to) = (kafka.topic(2).await?, unique("group"), unique("group"));
    kafka.client.admin().alter_group_offsets(&from, [((&topic, 0), 4), ((&topic, 1), 9)]).await.all()?;
    let groups = |words: String| Ottla::on(&kafka, &format!("groups {words} --json")).run();
    let offsets = async || {
        TestResult::Ok(Vec::from_iter(
            kafka.client.admin().list_group_offsets(&to).await?.values().map(|it| it.offset),
        ))
    };

    let step = json!({"group": to, "topic": topic, "partition": 1, "committed_offset": null, "new_offset": 9, "executed": false});
    assert_eq!(
        groups(format!("copy {from} {to} --topic {topic}:1")).await?.exits(0, &["only the plan"]).json(),
        [step]
    );
    assert_eq!(offsets().await?, [0; 0]);
    groups(format!("copy {from} {to} --execute")).await?.exits(0, &["Reset 2 partitions"]);
    groups(format!("delete-offsets {to} --topic {topic}")).await?.exits(0, &["only the plan"]);
    assert_eq!(groups(format!("delete {to} --dry-run")).await?.json()[0]["offsets"], 2);
    assert_eq!(offsets().await?, [4, 9]);

    groups(format!("delete-offsets {to} --topic {topic}:0 --execute"))
        .await?
        .exits(0, &["Deleted 1 offset "]);
    let left = json!({"group": to, "topic": topic, "partition": 1, "committed_offset": 9, "leader_epoch": null, "metadata": ""});
    assert_eq!(groups(format!("offsets {to}")).await?.json(), [left]);
    groups(format!("delete-offsets {to} --topic other")).await?.exits(1, &["no such offsets"]);
    Ok(())
}

#[tokio::test]
async fn a_share_group_is_configured_copied_and_made_to_forget_a_topic() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, from, to) = (kafka.topic(1).await?, unique("group"), unique("group"));
    fill(&kafka.client, &topic, 1, 0..3).await?;
    let groups = |words: String| Ottla::on(&kafka, &format!("groups {words} --json")).run();
    let config = json!({"group": from, "name": "share.auto.offset.reset", "value": "earliest", "source": "group", "sensitive": false});
    assert_eq!(
        groups(format!("configure {from} --set share.auto.offset.reset=earliest")).await?.json(),
        [config]
    );
    kafka.client.admin().alter_share_group_offsets(&from, [((&topic, 0), 1)]).await.all()?;
    groups(format!("copy {from} {to} --execute")).await?.exits(0, &[]);
    let row = groups(format!("lag {to}")).await?.json().remove(0);
    assert_eq!(json!([row["protocol"], row["lag"]]), json!(["share", 2]));
    groups(format!("delete-offsets {to} --topic {topic} --execute")).await?.exits(0, &["Deleted 1 offset "]);
    assert_eq!(groups(format!("offsets {to}")).await?.json().len(), 0);
    Ok(())
}

#[tokio::test]
async fn a_static_member_that_has_gone_is_removed() -> TestResult {
    let kafka = Kafka::start().await?;
    let (admin, topic, group) = (kafka.client.admin(), kafka.topic(1).await?, unique("group"));
    fill(&kafka.client, &topic, 1, 0..1).await?;
    let settings = kafka.client.consumer(&group).subscribe([&topic]).protocol(ottla::GroupProtocol::Classic);
    let mut consumer = settings.instance_id("web-1").await?;
    take(&mut consumer, 1).await?.into_iter().for_each(ottla::Received::ack);
    consumer.close().await?;
    let remove = |flags| Ottla::on(&kafka, &format!("groups remove-members {group} --json {flags}")).run();
    remove("--instance-id web-2 --execute").await?.exits(1, &["web-2"]);
    assert_eq!(remove("--all").await?.json()[0]["instance_id"], "web-1");
    assert_eq!(admin.describe_group(&group).await?.members.len(), 1);
    remove("--instance-id web-1 --execute").await?.exits(0, &["Removed 1 member "]);
    eventually("the group is empty", async || admin.describe_group(&group).await.unwrap().members.is_empty())
        .await;
    Ok(())
}
