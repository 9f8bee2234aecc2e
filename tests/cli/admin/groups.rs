use ottla::Record;
use serde_json::{Value, json};

use super::normalize_spaces;
use crate::harness::{Ottla, Signal, Terminal};
use crate::support::{GroupMode, Kafka, TestGroup, TestResult, eventually, fill, unique, wait_for_balance};

/// A group without members, at offset 2 of 5 in each of two partitions. Offset N is stamped N seconds
/// after `START`.
async fn empty_group(kafka: &Kafka) -> TestResult<(String, String)> {
    let topic = kafka.topic_with(2, &[("retention.ms", "-1")]).await?;
    let group = unique("group");
    let producer = kafka.client.producer().await?;
    for number in 0..10 {
        let time = START + i64::from(number / 2) * 1000;
        producer
            .send(Record::new(&topic).with_value("v").with_partition(number % 2).with_timestamp(time))
            .await?;
    }
    producer.close().await?;
    kafka.client.admin().alter_group_offsets(&group, [((&topic, 0), 2), ((&topic, 1), 2)]).await.all()?;
    Ok((topic, group))
}

const START: i64 = 1_700_000_000_000;

#[tokio::test]
async fn describe_shows_owners_and_idle_members_and_a_busy_group_is_left_alone() -> TestResult {
    let kafka = Kafka::start().await?;
    let test_group = TestGroup::new(&kafka, 1, GroupMode::Range).await?;
    let (t, g) = (&test_group.topic, &test_group.id);
    let run = async |words: String| Ottla::on(&kafka, &format!("groups {words}")).run().await;
    fill(&kafka.client, t, 1, 0..3).await?;
    let members = [test_group.join().await?, test_group.join().await?];
    wait_for_balance(&members, &[1, 0]).await;
    let admin = kafka.client.admin();
    eventually("it has committed", async || {
        for member in &members {
            let _ = member.control.commit().await;
        }
        admin
            .describe_group(g)
            .await
            .is_ok_and(|group| group.partitions.iter().any(|p| p.committed == Some(3)))
    })
    .await;

    let known = admin.describe_group(g).await?;
    let member =
        |owns: usize| known.members.iter().find(|m| m.partitions.len() == owns).map(|m| &m.id).expect("one");
    let described = json!({
        "group": g, "state": "Stable", "protocol": "classic", "assignor": "range", "coordinator": known.coordinator,
        "lag": 0,
        "partitions": [{"topic": t, "partition": 0, "owner": member(1), "committed_offset": 3, "end_offset": 3, "lag": 0}],
        "members": Vec::from_iter(known.members.iter().map(|m| json!({
            "id": m.id, "instance_id": null, "client_id": "ottla", "host": "127.0.0.1", "partition_count": m.partitions.len(),
        }))),
    });
    assert_eq!(run(format!("describe {g} --json")).await?.json(), [described]);
    let lines = normalize_spaces(&run(format!("describe {g}")).await?.text());
    assert_eq!(lines[0], format!("{g}: Stable, 2 members (1 idle), lag 0"));
    assert!(lines.contains(&format!("{t} 0 3 3 0 {}", member(1))), "{lines:#?}");
    assert!(lines.contains(&format!("{} - ottla 127.0.0.1 0 idle", member(0))), "{lines:#?}");
    let listed = json!({"group": g, "state": "Stable", "protocol": "classic", "protocol_type": "consumer"});
    assert!(run("list --json".into()).await?.json().contains(&listed));
    assert!(run("list --names".into()).await?.text().lines().any(|line| line == g));

    run(format!("reset {g} --to-earliest")).await?.exits(0, &["warning", "2 members"]);
    assert_eq!(run(format!("reset {g} --to-earliest --execute")).await?.exits(1, &["2 members"]).stdout, b"");
    run(format!("delete {g}")).await?.exits(1, &["stop them"]);
    run(format!("describe {g}x")).await?.exits(1, &[&format!("did you mean {g:?}?")]);

    for member in members {
        member.close().await?;
    }
    assert_eq!(run(format!("delete {g} --json")).await?.json(), [json!({"group": g, "deleted": true})]);
    assert_eq!(
        run(format!("delete {g} --json --if-exists")).await?.json(),
        [json!({"group": g, "deleted": false})]
    );
    run(format!("delete {g}")).await?.exits(1, &[g, "no such"]);
    Ok(())
}

#[tokio::test]
async fn reset_shows_its_plan_and_acts_only_with_execute() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let (t, g) = empty_group(&kafka).await?;
    admin.delete_records([((&t, 1), 1)]).await.all()?;
    let run = async |flags: &str| Ottla::on(&kafka, &format!("groups reset {g} {flags}")).run().await;
    let committed = async |group: &str| {
        TestResult::Ok(Vec::from_iter(
            admin.describe_group(group).await?.partitions.iter().filter_map(|p| p.committed),
        ))
    };
    for (flags, offsets, word) in [
        ("--to-earliest", [0, 1], "--execute"),
        ("--to-latest", [5, 5], "--execute"),
        ("--to-offset 3", [3, 3], "--execute"),
        ("--to-offset 9", [5, 5], "outside the log in 2 partitions"),
        ("--shift-by -2", [0, 1], "outside the log in 1 partition"),
        ("--shift-by 9223372036854775807", [5, 5], "outside"),
        (&format!("--to-time {}", START + 3500), [4, 4], "--execute"),
        (&format!("--to-time {START}000"), [5, 5], "in the future"),
        ("--to-time 1s", [5, 5], "--execute"),
    ] {
        let plan = run(&format!("{flags} --json")).await?.exits(0, &[word]).json();
        assert_eq!(Vec::from_iter(plan.iter().map(|step| step["new_offset"].clone())), offsets, "{flags}");
    }
    let plan = [
        "TOPIC PARTITION COMMITTED NEW EFFECT".to_owned(),
        format!("{t} 0 2 0 repeats 2"),
        format!("{t} 1 2 1 repeats 1"),
    ];
    assert_eq!(normalize_spaces(&run("--to-earliest").await?.text()), plan);
    assert_eq!(committed(&g).await?, [2, 2]);

    let step = json!({"group": g, "topic": t, "partition": 1, "committed_offset": 2, "new_offset": 3, "executed": true});
    assert_eq!(run(&format!("--topic {t}:1 --shift-by 1 --execute --json")).await?.json(), [step]);
    run(&format!("--topic {t}:0,2 --to-latest --execute")).await?.exits(1, &["2 partitions"]);
    assert_eq!(committed(&g).await?, [2, 3]);

    let new = unique("group");
    let run =
        async |flags: &str| Ottla::on(&kafka, &format!("groups reset {new} --execute {flags}")).run().await;
    run("--to-latest").await?.exits(1, &["no consumer group"]);
    run(&format!("--topic {t} --shift-by 1")).await?.exits(1, &["no offset to shift"]);
    run(&format!("--topic {t} --to-latest")).await?.exits(0, &["creates it"]);
    assert_eq!(committed(&new).await?, [5, 5]);
    Ok(())
}

#[tokio::test]
async fn reset_warns_only_if_an_offset_that_it_replaces_has_metadata() -> TestResult {
    let kafka = Kafka::start().await?;
    let (t, g) = empty_group(&kafka).await?;
    let consumer = kafka.client.consumer(&g).assign([(&t, 1)]).await?;
    let commit = ((&t, 1), ottla::CommittedOffset::new(2).with_metadata("batch 7"));
    consumer.control().commit_offsets_with_metadata([commit]).await?;
    consumer.close().await?;
    let run =
        async |flags: &str| Ottla::on(&kafka, &format!("groups reset {g} --to-latest {flags}")).run().await;
    run("").await?.exits(0, &["warning", "drops the metadata of 1 committed offset"]);
    assert!(!run(&format!("--topic {t}:0")).await?.exits(0, &[]).stderr.contains("metadata"));
    Ok(())
}

#[tokio::test]
async fn watch_redraws_lag_bars_on_a_terminal_until_ctrl_c() -> TestResult {
    let kafka = Kafka::start().await?;
    let (t, g) = empty_group(&kafka).await?;
    let mut terminal =
        Ottla::on(&kafka, &format!("groups describe {g} --watch --interval 0.1")).start_on_terminal()?;
    terminal.wait_for("3  [####################]").await?;
    kafka.client.admin().alter_group_offsets(&g, [((&t, 0), 4), ((&t, 1), 4)]).await.all()?;
    terminal.wait_for("lag 2, falling by").await?;
    terminal.wait_for("1  [#######             ]").await?;
    terminal.press(Terminal::CTRL_C).await?;
    let (code, shown) = terminal.finish().await?;
    assert_eq!(code, Some(0));
    assert!(shown.matches("\x1b[H").count() >= 2, "{shown:?}");
    assert!(shown.rfind("\x1b[?7h") > shown.rfind("\x1b[?7l"), "wrapping is left off: {shown:?}");
    Ok(())
}

#[tokio::test]
async fn watch_into_a_pipe_repeats_itself_without_terminal_codes() -> TestResult {
    let kafka = Kafka::start().await?;
    let (_, g) = empty_group(&kafka).await?;
    let mut running = Ottla::on(&kafka, &format!("groups describe {g} -w --interval 0.1 --json")).start()?;
    let first: Value = serde_json::from_str(&running.line().await?)?;
    let second: Value = serde_json::from_str(&running.line().await?)?;
    assert_eq!((&first["lag"], &first["partitions"]), (&json!(6), &second["partitions"]));
    assert!(first["time"].as_i64() > Some(START) && first["time"].as_i64() < second["time"].as_i64());
    running.signal(Signal::TERM)?;
    running.wait().await?.exits(0, &[]);

    let mut running = Ottla::on(&kafka, &format!("groups describe {g} -w --interval 0.1")).start()?;
    assert_eq!(running.line().await?, format!("{g}: Empty, 0 members, lag 6"));
    running.close_output();
    assert_eq!(running.wait().await?.exits(0, &[]).stderr, "");
    Ok(())
}

#[tokio::test]
async fn a_groups_id_cannot_drive_the_terminal() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let stem = unique("group");
    let id = format!("{stem}\x1b[5m\n");
    let escaped = format!(r"{stem}\u{{1b}}[5m\n");
    kafka.client.admin().alter_group_offsets(&id, [((&topic, 0), 0)]).await.all()?;
    let with_id = |words| Ottla::on(&kafka, words).arg(&id);
    for command in [Ottla::on(&kafka, "groups list"), with_id("groups describe"), with_id("groups delete")] {
        let (code, shown) = command.start_on_terminal()?.finish().await?;
        assert!(code == Some(0) && shown.contains(&escaped) && !shown.contains('\x1b'), "{shown:?}");
    }
    Ok(())
}
