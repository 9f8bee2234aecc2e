//! `ottla dead-letters`. Its flags and its JSON are promises.

use ottla::testing::{ApiKey, Fault, TestCluster};
use ottla::{ErrorCode, Failure, Message, OnFailure, Record};
use serde_json::{Value, json};

use crate::harness::{Exited, Ottla, Signal};
use crate::support::{
    Kafka, TEST_TIMEOUT, TestResult, eventually, millis, number_of, read_to_end, sorted, unique,
};

const START: i64 = 1_700_000_000_000;

struct Topics {
    kafka: Kafka,
    original: String,
    dead: String,
}

impl Topics {
    async fn new() -> TestResult<Self> {
        Self::on(Kafka::start().await?).await
    }

    async fn embedded() -> TestResult<Self> {
        Self::on(Kafka::embed(TestCluster::start(3).await?).await?).await
    }

    async fn on(kafka: Kafka) -> TestResult<Self> {
        let keep = [("retention.ms", "-1")];
        Ok(Self {
            original: kafka.topic_with(2, &keep).await?,
            dead: kafka.topic_with(2, &keep).await?,
            kafka,
        })
    }

    /// Dead letter N has the value N, is in partition 0, and failed N seconds after `START`.
    fn letter(&self, number: u32, error: &str) -> Record<'static> {
        self.letter_from((&self.original, 1), "billing", number, error)
    }

    /// These are the headers that release 0.1.0 writes. Users have them stored, so they must always parse.
    fn letter_from(&self, from: (&str, u32), group: &str, number: u32, error: &str) -> Record<'static> {
        Record::new(&self.dead)
            .with_partition(0)
            .with_timestamp(START + i64::from(number) * 1000)
            .with_value(number.to_string())
            .with_header("ottla.dead-letter.topic", from.0)
            .with_header("ottla.dead-letter.partition", from.1.to_string())
            .with_header("ottla.dead-letter.offset", "41")
            .with_header("ottla.dead-letter.timestamp", "1600000000000")
            .with_header("ottla.dead-letter.group", group)
            .with_header("ottla.dead-letter.attempts", "3")
            .with_header("ottla.dead-letter.error", error)
            .into_owned()
    }

    async fn send(&self, records: impl IntoIterator<Item = Record<'_>>) -> TestResult {
        let producer = self.kafka.client.producer().await?;
        for record in records {
            producer.send(record).await?;
        }
        Ok(producer.close().await?)
    }

    fn command(&self, action: &str, flags: &str) -> Ottla {
        Ottla::on(&self.kafka, &format!("dead-letters {action} {} {flags}", self.dead))
    }

    async fn run(&self, action: &str, flags: &str) -> TestResult<Exited> {
        self.command(action, flags).run().await
    }

    async fn originals(&self) -> TestResult<Vec<Message>> {
        read_to_end(&self.kafka.client, &self.original).await
    }

    async fn replayed(&self) -> TestResult<Vec<u32>> {
        Ok(self.originals().await?.iter().map(|message| number_of(message.value())).collect())
    }
}

fn remaining_offsets(report: &Value) -> &str {
    report["remaining_offsets"].as_str().expect("some remain")
}

#[tokio::test]
async fn list_groups_the_releases_dead_letters_by_error_and_skips_other_records() -> TestResult {
    let t = Topics::new().await?;
    t.send([
        t.letter(2, "order 17 timed out after 30s"),
        t.letter(1, "order ab-9f timed out after 5s").with_partition(1),
        t.letter(3, "order 18 timed out after 30s"),
        t.letter_from((&t.original, 0), "", 4, "invalid utf-8"),
        Record::new(&t.dead).with_value("plain"),
        t.letter(5, "damaged").with_header("ottla.dead-letter.partition", "x"),
    ])
    .await?;

    let listed = t.run("list", "--json").await?.exits(0, &["warning: skipped 2 record(s)", "Found 4"]).json();
    let timeouts = json!({
        "original_topic": t.original, "group": "billing", "error": "order * timed out after *", "count": 3,
        "first_timestamp": START + 1000, "last_timestamp": START + 3000,
        "example": {
            "partition": 1, "offset": 0, "original_partition": 1, "original_offset": 41, "attempts": 3,
            "error": "order ab-9f timed out after 5s",
        },
    });
    assert_eq!((listed.len(), &listed[0], &listed[1]["group"]), (2, &timeouts, &Value::Null));

    let table = t.run("list", "").await?.text();
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!(rows[0], ["COUNT", "TOPIC", "GROUP", "FIRST", "LAST", "EXAMPLE", "ERROR"]);
    assert_eq!(rows[1][..3], ["3", &t.original, "billing"]);
    assert_eq!(rows[1][5..].join(" "), "1:0 order * timed out after *");
    assert_eq!(rows[2][5..].join(" "), "0:2 invalid utf-8");
    assert_eq!(t.run("list", &format!("--json --since {}", rows[2][3])).await?.json(), listed[1..]);
    assert_eq!(t.run("list", "--exact --json").await?.json().len(), 4);
    Ok(())
}

#[tokio::test]
async fn each_flag_chooses_its_dead_letters() -> TestResult {
    let t = Topics::new().await?;
    let other = t.kafka.topic(1).await?;
    t.send([
        t.letter(0, "status 503"),
        t.letter(1, "status 404"),
        t.letter_from((&other, 0), "billing", 2, "refused"),
        t.letter_from((&t.original, 0), "audit", 3, "timed out"),
        t.letter(4, "timed out").with_partition(1),
    ])
    .await?;
    for (flags, offsets, count) in [
        (String::new(), "0:0-3,1:0", 5),
        ("--error 503".into(), "0:0", 1),
        ("--error *".into(), "0:0-1", 2),
        ("--error 404 --error timed".into(), "0:1-3,1:0", 3),
        (format!("--original-topic {other}"), "0:2", 1),
        ("--group billing --error timed".into(), "1:0", 1),
        (format!("--since {} --until {}", START + 1000, START + 3000), "0:1-2", 2),
        ("--offsets 1".into(), "1:0", 1),
        ("--offsets 0:1,0:3-99".into(), "0:1,0:3", 2),
    ] {
        let plan = &t.run("replay", &format!("--json {flags}")).await?.json()[0];
        assert_eq!((&plan["offsets"], &plan["planned"]), (&json!(offsets), &json!(count)), "{flags}");
    }
    for flags in ["--error absent", "--offsets 0:99", "--since 1s"] {
        t.run("replay", &format!("--execute {flags}")).await?.exits(0, &["nothing to send"]);
    }
    assert_eq!(t.replayed().await?, [0; 0]);

    t.run("replay", "--offsets 0:0,0:3 --execute").await?.exits(0, &["Sent 2 of 2"]);
    assert_eq!(sorted(t.replayed().await?), [0, 3]);
    Ok(())
}

#[tokio::test]
async fn a_record_that_a_run_has_dead_lettered_comes_back_as_it_was() -> TestResult {
    let t = Topics::new().await?;
    let record = || Record::new(&t.original).with_partition(1).with_timestamp(START);
    let with_headers = record().with_value(b"\xff\0").with_header("a", "1").with_null_header(b"\xfe");
    t.send([with_headers.with_header("a", ""), record().with_key("tombstone")]).await?;
    let consumer = t.kafka.client.consumer(unique("group")).subscribe([&t.original]).until_end().await?;
    consumer.run(async |_| Err(Failure::permanent("no"))).on_failure(OnFailure::dead_letter(&t.dead)).await?;

    let plan =
        t.run("replay", "").await?.exits(0, &["only the plan", "a second replay sends them again"]).text();
    assert_eq!(t.originals().await?.len(), 2);
    assert_eq!(t.run("replay", "--execute").await?.exits(0, &["Sent 2 of 2"]).text(), plan);
    t.run("replay", "--execute --keep-timestamps").await?.exits(0, &["Sent 2 of 2"]);

    let messages = t.originals().await?;
    let contents = |pair: &[Message]| {
        let mut contents = Vec::from_iter(pair.iter().map(|message| {
            let headers =
                Vec::from_iter(message.headers().map(|header| (header.name_bytes(), header.value())));
            format!("{:?}", (message.partition(), message.key(), message.value(), headers))
        }));
        contents.sort();
        contents
    };
    assert_eq!(contents(&messages[2..4]), contents(&messages[..2]));
    assert_eq!(contents(&messages[4..]), contents(&messages[..2]));
    let is_old = Vec::from_iter(messages.iter().map(|message| message.timestamp() == START));
    assert_eq!(is_old, [true, true, false, false, true, true]);
    Ok(())
}

#[tokio::test]
async fn the_plans_offsets_leave_out_later_dead_letters() -> TestResult {
    let t = Topics::new().await?;
    t.send([t.letter(0, "down"), t.letter(1, "bad"), t.letter(2, "down")]).await?;
    t.run("replay", "--error down").await?.exits(0, &["use --offsets 0:0-2\n"]);
    t.send([t.letter(3, "down"), t.letter(4, "down").with_partition(1)]).await?;

    let mut report = t.run("replay", "--error down --offsets 0:0-2 --execute --json").await?.json().remove(0);
    assert_eq!(report["errors"].take()[0]["count"], 2);
    let expected = json!({
        "topic": t.dead, "planned": 2, "offsets": "0:0-2", "errors": null, "not_dead_letters": 0, "executed": true,
        "sent": 2, "unconfirmed": 0, "remaining_offsets": null,
    });
    assert_eq!(report, expected);
    assert_eq!(t.replayed().await?, [0, 2]);
    Ok(())
}

#[tokio::test]
async fn aborted_and_uncommitted_dead_letters_are_not_replayed() -> TestResult {
    let t = Topics::new().await?;
    let mut producer = t.kafka.client.producer().transactional(unique("id")).await?;
    let transaction = producer.begin().await?;
    transaction.send(t.letter(0, "aborted")).await?.await?;
    transaction.abort().await?;
    t.send([t.letter(1, "committed")]).await?;
    eventually("the abort is in the log", async || {
        read_to_end(&t.kafka.client, &t.dead).await.is_ok_and(|letters| letters.len() == 1)
    })
    .await;
    let transaction = producer.begin().await?;
    transaction.send(t.letter(2, "open")).await?.await?;

    t.run("replay", "--execute -X isolation.level=read_uncommitted").await?.exits(0, &["Sent 1 of 1"]);
    assert_eq!(t.replayed().await?, [1]);
    Ok(transaction.abort().await?)
}

#[tokio::test]
async fn a_missing_topic_stops_the_replay_before_it_sends_and_a_missing_partition_does_not() -> TestResult {
    let t = Topics::new().await?;
    t.send([t.letter_from((&t.original, 7), "g", 0, "e"), t.letter_from(("no such topic", 0), "g", 1, "e")])
        .await?;
    t.run("replay", "").await?.exits(0, &["warning", "\"no such topic\""]);
    t.run("replay", "--execute").await?.exits(1, &["nothing was sent", "--original-topic"]);
    t.run("list", "--offsets 2").await?.exits(1, &["no partition 2"]);
    assert_eq!(t.replayed().await?, [0; 0]);

    let flags = format!("--execute --original-topic {}", t.original);
    t.run("replay", &flags)
        .await?
        .exits(0, &["partition of 1 dead letter(s) no longer exists", "Sent 1 of 1"]);
    assert_eq!(t.replayed().await?, [0]);
    Ok(())
}

#[tokio::test]
async fn a_record_that_is_too_large_ends_the_replay_and_the_rest_can_follow() -> TestResult {
    let t = Topics::new().await?;
    t.send([t.letter(0, "e"), t.letter(1, "e").with_key(vec![0; 5000]), t.letter(2, "e")]).await?;
    let ended = t.run("replay", "--execute -X max.request.size=2000").await?;
    ended.exits(1, &["Sent 1 of 3", "again with --offsets 0:1-2\n", "cannot send the dead letter at 0:1"]);
    t.run("replay", "--execute --offsets 0:1-2").await?.exits(0, &["Sent 2 of 2"]);
    assert_eq!(t.replayed().await?, [0, 1, 2]);
    Ok(())
}

#[tokio::test]
async fn a_refused_record_stays_among_the_remaining_offsets() -> TestResult {
    let t = Topics::embedded().await?;
    t.send((0..3).map(|number| t.letter(number, "e"))).await?;
    t.kafka.embedded().inject(Fault::error(ApiKey::Produce, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    let report = &t.run("replay", "--execute --json").await?.exits(1, &["dead letter at 0:0"]).objects()[0];
    assert_eq!(remaining_offsets(report), "0:0-2");
    assert_eq!(report["sent"], t.replayed().await?.len());
    Ok(())
}

#[tokio::test]
async fn an_interrupted_replay_goes_on_from_its_remaining_offsets_without_duplicates() -> TestResult {
    const COUNT: u32 = 20_000;
    let t = Topics::embedded().await?;
    t.send((0..COUNT).map(|number| t.letter(number, "e").with_partition(number % 2))).await?;
    let cluster = t.kafka.embedded();
    let requests = cluster.request_count(ApiKey::Produce);
    cluster.inject(Fault::delay(ApiKey::Produce, millis(500)).times(1000));
    let running = t.command("replay", "--execute --json").start()?;
    eventually("it sends", async || cluster.request_count(ApiKey::Produce) > requests).await;
    running.signal(Signal::INT)?;
    let report = &running.wait().await?.exits(1, &["interrupted", "To send the rest"]).objects()[0];
    cluster.clear_faults();
    assert_eq!((&report["sent"], &report["unconfirmed"]), (&json!(t.replayed().await?.len()), &json!(0)));

    t.run("replay", &format!("--execute --offsets {}", remaining_offsets(report))).await?.exits(0, &[]);
    assert_eq!(sorted(t.replayed().await?), Vec::from_iter(0..COUNT));
    Ok(())
}

#[tokio::test]
async fn a_signal_ends_the_wait_for_a_frozen_broker_and_reports_what_is_unconfirmed() -> TestResult {
    let t = Topics::embedded().await?;
    t.send([t.letter(0, "e")]).await?;
    let cluster = t.kafka.embedded();
    let requests = cluster.request_count(ApiKey::Produce);
    cluster.inject(Fault::delay(ApiKey::Produce, TEST_TIMEOUT).times(10));
    let running = t.command("replay", "--execute").start()?;
    eventually("it sends", async || cluster.request_count(ApiKey::Produce) > requests).await;
    running.signal(Signal::TERM)?;
    running.wait().await?.exits(1, &["Sent 0 of 1", "1 more were not confirmed", "--offsets 0:0\n"]);
    Ok(())
}

#[tokio::test]
async fn rows_are_limited_and_the_replay_still_sends_every_dead_letter() -> TestResult {
    let t = Topics::new().await?;
    t.send((0..1010).map(|number| t.letter_from((&t.original, 0), &format!("g{number}"), number, "e")))
        .await?;
    assert_eq!(t.run("list", "--json").await?.exits(0, &["10 more", "Found 1010"]).json().len(), 1000);
    t.run("replay", "--execute").await?.exits(0, &["10 more", "Sent 1010 of 1010"]);
    assert_eq!(t.replayed().await?, Vec::from_iter(0..1010));
    Ok(())
}

#[tokio::test]
async fn control_characters_in_headers_stay_text() -> TestResult {
    let t = Topics::new().await?;
    let text = "\x1b[J\"a\"\nb";
    t.send([t.letter_from((text, 0), text, 0, text)]).await?;
    let listed = &t.run("list", "--json").await?.json()[0];
    assert_eq!([&listed["original_topic"], &listed["group"], &listed["error"]], [text; 3]);
    let plan = t.run("replay", "").await?;
    assert!(!plan.stderr.contains('\x1b'), "{plan:?}");
    assert_eq!(plan.text().matches(r#"\u{1b}[J"a"\nb"#).count(), 3);
    Ok(())
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_names_the_cause() -> TestResult {
    for (words, cause) in [
        ("dead-letters", "replay"),
        ("dead-letters list", "TOPIC"),
        ("dead-letters list t --execute", "--execute"),
        ("dead-letters replay t --error=", "empty"),
        ("dead-letters replay t --until soonish", "15m"),
        ("dead-letters replay t --offsets 0:9-1", "PARTITION:FIRST-LAST"),
        ("dead-letters replay t --offsets 0:1 --offsets 0:2", "multiple times"),
    ] {
        assert_eq!(Ottla::offline(words).run().await?.exits(2, &[cause]).stdout, b"", "{words}");
    }
    Ok(())
}
