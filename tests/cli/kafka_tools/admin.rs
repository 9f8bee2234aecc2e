//! `topics`, `groups`, `cluster` and `elect-leaders`, beside Kafka's own tools.

use std::collections::BTreeSet;

use ottla::admin::{Acl, AclFilter, AclOperation, AclResource, GroupState};
use ottla::testing::TestCluster;
use serde_json::Value;

use crate::harness::{Ottla, Running, java, real_kafka};
use crate::support::{Kafka, Outcome, Style, Team, eventually, fill, settled, unique};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kafka_tools/Tools.java");
const GROUPS: &str = "consumer.group.ConsumerGroupCommand";

/// Both sets of tools, on one cluster.
struct Pair<'a> {
    kafka: &'a Kafka,
    jvm: Running,
}

impl<'a> Pair<'a> {
    async fn on(kafka: &'a Kafka) -> Outcome<Self> {
        Ok(Self { kafka, jvm: java(SOURCE, "").await? })
    }

    async fn ours(&self, words: &str) -> Outcome<Vec<Value>> {
        Ok(Ottla::on(self.kafka, &format!("{words} --json")).run().await?.json())
    }

    /// The lines that a tool prints, with one space between words. `@` stands for the cluster's address.
    async fn theirs(&mut self, words: &str) -> Outcome<Vec<String>> {
        let address = format!("--bootstrap-server {}", self.kafka.bootstrap);
        self.jvm.write(words.replace('@', &address) + "\n").await?;
        let mut lines = Vec::new();
        loop {
            let line = Vec::from_iter(self.jvm.line().await?.split_whitespace()).join(" ");
            match line.strip_prefix("exit ") {
                Some("0") => return Ok(lines),
                Some(_) => return Err(format!("{words} failed: {lines:#?}").into()),
                None => lines.extend(Some(line).filter(|line| !line.is_empty())),
            }
        }
    }
}

/// Fields of an object as Kafka's tools print them, with spaces between.
fn plain(object: &Value, fields: &str) -> String {
    fn word(value: &Value) -> String {
        match value {
            Value::Null => "-".to_owned(),
            Value::String(text) => text.clone(),
            Value::Array(items) => Vec::from_iter(items.iter().map(word)).join(","),
            other => other.to_string(),
        }
    }
    Vec::from_iter(fields.split(' ').map(|field| word(&object[field]))).join(" ")
}

fn items<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object[field].as_array().filter(|items| !items.is_empty()).expect("a list with items")
}

/// Asserts that a line has these words, whole and in a row.
#[track_caller]
fn assert_has(lines: &[String], words: &str) {
    let has_them = |line: &String| format!(" {line} ").contains(&format!(" {words} "));
    assert!(lines.iter().any(has_them), "{words:?} is not in {lines:#?}");
}

async fn compare_topics(pair: &mut Pair<'_>) -> Outcome {
    let stem = unique("topic");
    let (ours, theirs) = (format!("{stem}-ours"), format!("{stem}-theirs"));
    pair.theirs(&format!(
        "TopicCommand @ --create --topic {theirs} --partitions 2 --config segment.ms=3600000"
    ))
    .await?;
    pair.theirs(&format!("TopicCommand @ --alter --topic {theirs} --partitions 3")).await?;
    let config = "ConfigCommand @ --entity-type topics --entity-name";
    pair.theirs(&format!("{config} {theirs} --alter --add-config retention.ms=-1")).await?;
    pair.ours(&format!("topics create {ours} --partitions 2 --replication-factor 2 --set flush.ms=5000"))
        .await?;
    pair.ours(&format!("topics grow {ours} --partitions 3")).await?;
    pair.ours(&format!(
        "topics configure {ours} --set segment.ms=3600000 --set retention.ms=-1 --reset flush.ms"
    ))
    .await?;

    for (topic, replicas) in [(&ours, 2), (&theirs, 3)] {
        fill(&pair.kafka.client, topic, 3, 0..10).await?;
        pair.kafka.client.admin().delete_records([((topic, 1), 2)]).await.all()?;
        let described = pair.ours(&format!("topics describe {topic}")).await?.remove(0);
        let lines = pair.theirs(&format!("TopicCommand @ --describe --topic {topic}")).await?;
        assert_has(&lines, &format!("PartitionCount: 3 ReplicationFactor: {replicas}"));
        let starts = pair.theirs(&format!("GetOffsetShell @ --topic {topic} --time earliest")).await?;
        let ends = pair.theirs(&format!("GetOffsetShell @ --topic {topic} --time latest")).await?;
        assert_eq!(items(&described, "partitions").len(), 3);
        for partition in items(&described, "partitions") {
            let [number, leader, replicas, in_sync, start, end] =
                ["partition", "leader", "replicas", "in_sync_replicas", "start_offset", "end_offset"]
                    .map(|field| plain(partition, field));
            assert_has(
                &lines,
                &format!("Partition: {number} Leader: {leader} Replicas: {replicas} Isr: {in_sync}"),
            );
            assert_has(&starts, &format!("{topic}:{number}:{start}"));
            assert_has(&ends, &format!("{topic}:{number}:{end}"));
        }
        let configs = pair.ours(&format!("topics configure {topic}")).await?;
        let configs =
            Vec::from_iter(configs.iter().map(|entry| plain(entry, "name value").replace(' ', "=")));
        assert_eq!(configs, ["retention.ms=-1", "segment.ms=3600000"]);
        let lines = pair.theirs(&format!("{config} {topic} --describe")).await?;
        assert_eq!(Vec::from_iter(lines[1..].iter().filter_map(|line| line.split(' ').next())), configs);
    }

    let both_list = async |pair: &mut Pair<'_>| {
        let mine =
            |names: Vec<String>| Vec::from_iter(names.into_iter().filter(|name| name.starts_with(&stem)));
        let listed =
            mine(pair.ours("topics list").await?.iter().map(|topic| plain(topic, "topic")).collect());
        assert_eq!(listed, mine(pair.theirs("TopicCommand @ --list").await?));
        Outcome::Ok(listed)
    };
    assert_eq!(both_list(pair).await?, [&*ours, &theirs]);
    pair.theirs(&format!("TopicCommand @ --delete --topic {ours}")).await?;
    // Brokers learn of changes in order, so this waits for both deletions.
    pair.ours(&format!("topics delete {theirs}")).await?;
    assert_eq!(both_list(pair).await?, [""; 0]);
    Ok(())
}

async fn compare_groups(pair: &mut Pair<'_>, style: Style) -> Outcome {
    let (admin, team) = (pair.kafka.client.admin(), Team::new(pair.kafka, 2, style).await?);
    let (topic, group) = (&team.topic, &team.group);
    fill(&pair.kafka.client, topic, 2, 0..5).await?;
    let members = [team.join().await?, team.join().await?, team.join().await?];
    settled(&members, &[1, 1, 0]).await;
    eventually("the group is at rest", async || {
        for member in &members {
            let _ = member.control.commit().await;
        }
        let group = admin.describe_group(group).await.expect("a description");
        group.state == GroupState::Stable
            && group.partitions.iter().filter(|p| p.lag() == Some(0)).count() == 2
    })
    .await;

    let described = compare_progress(pair, group).await?;
    let lines = pair.theirs(&format!("{GROUPS} @ --describe --group {group} --members")).await?;
    assert_eq!(items(&described, "members").len(), 3);
    for member in items(&described, "members") {
        assert_has(
            &lines,
            &format!("{} /{}", plain(member, "id"), plain(member, "host client_id partition_count")),
        );
    }
    let lines = pair.theirs(&format!("{GROUPS} @ --describe --group {group} --state")).await?;
    assert_has(&lines, &format!("({}) {} 3", described["coordinator"], plain(&described, "assignor state")));
    let listed = pair.ours("groups list").await?.into_iter().find(|listed| listed["group"] == **group);
    let lines = pair.theirs(&format!("{GROUPS} @ --list --state --type")).await?;
    let lines = Vec::from_iter(lines.iter().map(|line| line.to_lowercase()));
    assert_has(&lines, &plain(&listed.ok_or("not listed")?, "group protocol state").to_lowercase());

    for member in members {
        member.close().await?;
    }
    fill(&pair.kafka.client, topic, 2, 5..9).await?;
    admin.delete_records([((topic, 1), 1)]).await.all()?;
    let reset = format!("{GROUPS} @ --reset-offsets --group {group} --all-topics");
    let same =
        ["--to-earliest", "--to-latest", "--to-offset 4", "--to-offset 99", "--shift-by -2"].map(|f| (f, f));
    let by_time = [
        ("--to-time 1h", "--by-duration PT1H"),
        ("--to-time 2999-01-01T00:00Z", "--to-datetime 2999-01-01T00:00:00.000Z"),
    ];
    for (ours, theirs) in same.into_iter().chain(by_time) {
        let plan = pair.ours(&format!("groups reset {group} {ours}")).await?;
        let plan =
            BTreeSet::from_iter(plan.iter().map(|step| plain(step, "group topic partition new_offset")));
        let lines = pair.theirs(&format!("{reset} {theirs} --dry-run")).await?;
        assert_eq!(plan, lines.into_iter().filter(|line| line.starts_with(group)).collect(), "{ours}");
    }
    pair.ours(&format!("groups reset {group} --to-earliest --execute")).await?;
    assert_eq!(compare_progress(pair, group).await?["lag"], 8);
    pair.theirs(&format!("{reset} --shift-by 1 --execute")).await?;
    assert_eq!(compare_progress(pair, group).await?["lag"], 6);

    if style == Style::Kip848 {
        pair.ours(&format!("groups delete {group}")).await?;
    } else {
        pair.theirs(&format!("{GROUPS} @ --delete --group {group}")).await?;
    }
    assert!(!pair.theirs(&format!("{GROUPS} @ --list")).await?.contains(group));
    assert!(pair.ours("groups list").await?.iter().all(|listed| listed["group"] != **group));
    Ok(())
}

async fn compare_progress(pair: &mut Pair<'_>, group: &str) -> Outcome<Value> {
    let described = pair.ours(&format!("groups describe {group}")).await?.remove(0);
    let lines = pair.theirs(&format!("{GROUPS} @ --describe --group {group}")).await?;
    for partition in items(&described, "partitions") {
        assert_has(&lines, &plain(partition, "topic partition committed_offset end_offset lag owner"));
    }
    assert_eq!(
        lines.iter().filter(|line| line.starts_with(group)).count(),
        items(&described, "partitions").len()
    );
    Ok(described)
}

async fn compare_cluster_and_elections(pair: &mut Pair<'_>) -> Outcome {
    let cluster = pair.ours("cluster").await?.remove(0);
    let lines = pair.theirs("MetadataQuorumCommand @ describe --status").await?;
    assert_has(&lines, &format!("ClusterId: {}", plain(&cluster, "id")));
    assert_has(&lines, &format!("LeaderId: {}", cluster["controller"]["id"]));
    assert_has(&lines, &format!("LeaderEpoch: {}", cluster["controller"]["epoch"]));
    let lines = pair.theirs("ClusterTool list-endpoints @").await?;
    assert_eq!(items(&cluster, "brokers").len(), lines.len() - 1);
    items(&cluster, "brokers")
        .iter()
        .for_each(|broker| assert_has(&lines, &plain(broker, "id host port rack")));

    // Putting its replicas in another order gives a partition another preferred leader.
    let (admin, topic) = (pair.kafka.client.admin(), pair.kafka.topic(2).await?);
    let mut replicas =
        Vec::from_iter(admin.describe_topic(&topic).await?.partitions.into_iter().map(|p| p.replicas));
    replicas.iter_mut().for_each(|replicas| replicas.rotate_left(1));
    admin
        .reassign_partitions((0..).map(|partition| (&topic, partition)).zip(replicas.clone()))
        .await
        .all()?;
    let elect = format!("LeaderElectionCommand @ --election-type preferred --topic {topic} --partition");
    pair.theirs(&format!("{elect} 0")).await?;
    assert!(pair.ours(&format!("elect-leaders {topic}")).await?.iter().all(|moved| moved["partition"] == 1));
    assert_has(&pair.theirs(&format!("{elect} 1")).await?, "Valid replica already elected");
    let lines = pair.theirs(&format!("TopicCommand @ --describe --topic {topic}")).await?;
    (0..)
        .zip(replicas)
        .for_each(|(number, ids)| assert_has(&lines, &format!("Partition: {number} Leader: {}", ids[0])));
    Ok(())
}

async fn compare_all(pair: &mut Pair<'_>) -> Outcome {
    compare_topics(pair).await?;
    compare_groups(pair, Style::Range).await?;
    compare_groups(pair, Style::Kip848).await?;
    compare_cluster_and_elections(pair).await
}

#[tokio::test]
#[ignore = "needs real Kafka 4 and Java"]
async fn the_admin_commands_agree_with_kafkas_tools() -> Outcome {
    let kafka = real_kafka().await?;
    compare_all(&mut Pair::on(&kafka).await?).await
}

#[tokio::test]
#[ignore = "needs the jars of Kafka 4, and Java"]
async fn kafkas_admin_tools_work_on_the_embedded_cluster() -> Outcome {
    let kafka = Kafka::embed(TestCluster::start(3).await?).await?;
    let (admin, pair) = (kafka.client.admin(), &mut Pair::on(&kafka).await?);
    compare_all(pair).await?;

    let acl = "--allow-principal User:ada --operation Read --topic orders- --resource-pattern-type prefixed";
    pair.theirs(&format!("AclCommand @ --add {acl}")).await?;
    let expected = Acl::allow("User:ada", AclOperation::Read, AclResource::topic("orders-").prefixed());
    assert_eq!(admin.list_acls(AclFilter::all()).await?, [expected]);
    assert_has(&pair.theirs("AclCommand @ --list").await?, "(principal=User:ada, host=*, operation=READ,");
    pair.theirs(&format!("AclCommand @ --remove --force {acl}")).await?;
    assert_eq!(admin.list_acls(AclFilter::all()).await?, []);

    let broker = "ConfigCommand @ --entity-type brokers --entity-name 2";
    pair.theirs(&format!("{broker} --alter --add-config max.connections=50")).await?;
    assert_has(&pair.theirs(&format!("{broker} --describe")).await?, "max.connections=50");
    Ok(())
}
