use ottla::NewTopic;
use ottla::testing::TestCluster;
use serde_json::json;

use super::normalize_spaces;
use crate::harness::Ottla;
use crate::support::{Kafka, TestResult, fill, unique};

#[tokio::test]
async fn a_topic_is_created_listed_described_grown_and_deleted() -> TestResult {
    let kafka = Kafka::start().await?;
    let t = unique("topic");
    let run = async |words: String| Ottla::on(&kafka, &format!("topics {words} --json")).run().await;
    let create = format!("create {t} --partitions 2 --replication-factor 3 --set retention.ms=-1");
    let created =
        run(create.clone()).await?.exits(0, &["2 is not a multiple of the 3 brokers", "3 partitions"]);
    assert_eq!(
        created.json(),
        [json!({"topic": t, "created": true, "partitions": 2, "replication_factor": 3})]
    );
    run(create).await?.exits(1, &[&t, "exists"]);
    let again = run(format!("create {t} --partitions 9 --if-not-exists")).await?.json();
    assert_eq!(again, [json!({"topic": t, "created": false, "partitions": 2, "replication_factor": 3})]);

    let listed = json!({
        "topic": t, "internal": false, "partitions": 2, "replication_factor": 3, "offline": 0, "under_replicated": 0,
    });
    assert!(run("list".into()).await?.json().contains(&listed));
    assert!(Ottla::on(&kafka, "topics list --names").run().await?.text().lines().any(|line| line == t));

    let admin = kafka.client.admin();
    fill(&kafka.client, &t, 2, 0..5).await?;
    admin.delete_records([((&t, 0), 1)]).await.all()?;
    let known = admin.describe_topic(&t).await?.partitions;
    let partitions = known.iter().zip([(1, 3), (0, 2)]).map(|(p, (start, end))| {
        json!({
            "partition": p.partition, "leader": p.leader, "replicas": p.replicas,
            "in_sync_replicas": p.in_sync_replicas, "start_offset": start, "end_offset": end,
        })
    });
    let leaders = [1, 2, 3]
        .map(|id| json!({"broker": id, "leads": known.iter().filter(|p| p.leader == Some(id)).count()}));
    let described = json!({
        "topic": t, "internal": false, "configs": {"retention.ms": "-1"},
        "partitions": Vec::from_iter(partitions), "leaders": leaders,
    });
    assert_eq!(run(format!("describe {t}")).await?.json(), [described]);

    let grown =
        run(format!("grow {t} --partitions 6")).await?.exits(0, &["warning: about 67% of keys will move"]);
    assert!(!grown.stderr.contains("multiple"), "{grown:?}");
    assert_eq!(grown.json(), [json!({"topic": t, "previous_partitions": 2, "partitions": 6})]);
    run(format!("grow {t} --partitions 6")).await?.exits(1, &["has 6 partitions"]);

    assert_eq!(run(format!("delete {t}")).await?.json(), [json!({"topic": t, "deleted": true})]);
    assert_eq!(run(format!("delete {t} --if-exists")).await?.json(), [json!({"topic": t, "deleted": false})]);
    run(format!("delete {t}")).await?.exits(1, &[&t, "no such topic"]);
    Ok(())
}

#[tokio::test]
async fn configure_changes_what_it_names_and_nothing_else() -> TestResult {
    let kafka = Kafka::start().await?;
    let t = kafka.topic_with(1, &[("retention.ms", "7200000"), ("segment.ms", "3600000")]).await?;
    let run = async |flags: &str| Ottla::on(&kafka, &format!("topics configure {t} {flags}")).run().await;
    let entry = |name, value, source| json!({"topic": t, "name": name, "value": value, "source": source, "sensitive": false});
    let expected = [
        entry("cleanup.policy", "compact,delete", "topic"),
        entry("retention.ms", "7200000", "topic"),
        entry("segment.ms", "604800000", "default"),
    ];
    assert_eq!(run("--set cleanup.policy=compact,delete --reset segment.ms --json").await?.json(), expected);
    run("--set retention.ms=soon --reset cleanup.policy").await?.exits(1, &["retention.ms"]);
    run("--reset retension.ms").await?.exits(1, &[r#"did you mean "retention.ms""#]);
    let shown = ["NAME VALUE SOURCE", "cleanup.policy compact,delete topic", "retention.ms 7200000 topic"];
    assert_eq!(normalize_spaces(&run("").await?.text()), shown);
    assert!(run("--all --json").await?.json().contains(&expected[2]));
    Ok(())
}

#[tokio::test]
async fn one_bad_name_fails_the_command_and_spares_the_others() -> TestResult {
    let kafka = Kafka::start().await?;
    let t = unique("topic");
    let run = async |words: String| Ottla::on(&kafka, &format!("topics {words} --json")).run().await;
    let created = run(format!("create {t} a/b")).await?.exits(2, &["a/b"]);
    assert_eq!(created.objects()[0]["topic"], *t);
    let described = run(format!("describe {t} {t}x")).await?.exits(1, &[&format!("did you mean {t:?}?")]);
    assert_eq!(described.objects().len(), 1);
    let deleted = run(format!("delete {t} {t}x a/b")).await?.exits(1, &[&format!("{t}x"), "a/b"]);
    assert_eq!(deleted.objects(), [json!({"topic": t, "deleted": true})]);
    Ok(())
}

#[tokio::test]
async fn list_and_describe_show_what_is_wrong_with_a_topic() -> TestResult {
    let kafka = Kafka::embed(TestCluster::start(3).await?).await?;
    let run = async |words| Ottla::on(&kafka, words).run().await;
    assert_eq!(run("topics list").await?.exits(0, &["no topics"]).stdout, b"");
    let orders = NewTopic::new("orders").partitions(3).replication_factor(2).config("retention.ms", "1000");
    kafka.client.admin().create_topic(orders).await?;
    kafka.client.admin().create_topic(NewTopic::new("scratch").partitions(3).replication_factor(1)).await?;
    fill(&kafka.client, "orders", 3, 0..31).await?;
    kafka.embedded().move_leader(("orders", 0), 2)?;
    kafka.embedded().stop_broker(3)?;

    let listed = "\
TOPIC    PARTITIONS  REPLICAS  HEALTH
orders            3         2  2 under-replicated
scratch           3         1  1 offline
";
    assert_eq!(run("topics list").await?.text(), listed);
    let described = "\
orders: 3 partitions, 2 replicas
  retention.ms=1000

PARTITION  LEADER  REPLICAS  IN-SYNC  START  END
        0       2  1,2       1,2          0   11  prefers leader 1
        1       2  2,3       2            0   10  under-replicated
        2       1  3,1       1            0   10  under-replicated

BROKER  LEADS
     1      1  #
     2      2  ##

scratch: 3 partitions, 1 replica

PARTITION  LEADER  REPLICAS  IN-SYNC  START  END
        0       1         1        1      0    0
        1       2         2        2      0    0
        2       -         3        -      -    -  offline

BROKER  LEADS
     1      1  #
     2      1  #
";
    assert_eq!(run("topics describe").await?.text(), described);
    Ok(())
}

/// Never on a real cluster, whose groups need that topic.
#[tokio::test]
async fn kafkas_own_topics_are_deleted_or_grown_only_with_a_flag() -> TestResult {
    let kafka = Kafka::embed(TestCluster::start(1).await?).await?;
    let admin = kafka.client.admin();
    let run = async |words| Ottla::on(&kafka, words).run().await;
    admin
        .create_topics(["__consumer_offsets", "scratch"].map(|name| NewTopic::new(name).partitions(1)))
        .await
        .all()?;
    run("topics grow __consumer_offsets --partitions 2").await?.exits(2, &["--internal"]);
    run("topics delete __consumer_offsets scratch").await?.exits(2, &["every group", "Deleted scratch"]);
    assert_eq!(admin.describe_topic("__consumer_offsets").await?.partitions.len(), 1);
    run("topics grow __consumer_offsets --partitions 2 --internal").await?.exits(0, &["Grew"]);
    run("topics delete __consumer_offsets --internal").await?.exits(0, &["Deleted"]);
    Ok(())
}
