use ottla::{GroupProtocol, StartAt, assignor};
use tokio::time::sleep;

use super::*;

/// Asserts that there is one line, that it is as the manual says, and that it has these values.
#[track_caller]
fn assert_one(lines: &[Line], event: &str, values: &[(&str, &str)]) {
    let [line] = lines else { panic!("expected one line, not {lines:#?}") };
    let row = table("Event").into_iter().find(|row| row[0] == event).expect("a row in the manual");
    assert_eq!((line.target, &*line.fields["event"], line.level.as_str()), ("ottla", event, &*row[1]));
    assert_eq!(sorted(line.fields.keys().copied()), sorted(row[2].split(", ").chain(["event", "message"])));
    for (name, value) in values {
        assert_eq!(line.fields[name], *value, "{line:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_traced_at_any_level_while_records_flow() -> TestResult {
    let Fixture { client, lines, .. } = &Fixture::start().await?;
    let producer = client.producer().await?;
    let mut transactional = client.producer().transactional("id").await?;
    let mut consumer = client.consumer("billing").subscribe([TOPIC]).await?;
    store(&producer, 1).await?;
    ack(&mut consumer, 1).await?;
    assert_one(&lines.take(), "assignment_changed", &[("added", "orders-0,orders-1"), ("count", "2")]);

    for _ in 0..20 {
        store(&producer, 100).await?;
        let transaction = transactional.begin().await?;
        transaction.send(Record::new(TOPIC)).await?;
        transaction.commit().await?;
        ack(&mut consumer, 101).await?;
        sleep(3 * SECOND).await;
    }
    store(&producer, 100).await?;
    let control = consumer.control();
    let quiet = async {
        sleep(10 * SECOND).await;
        lines.take_all()
    };
    let (run, lines) =
        tokio::join!(consumer.run(async |_| Ok(())).until(sleep(20 * SECOND)).into_future(), quiet);
    assert_eq!((run?, control.stats().messages), ((), 2121));
    // The embedded cluster shares this thread.
    let ours = Vec::from_iter(lines.into_iter().filter(|line| !line.target.contains("testing")));
    assert!(ours.is_empty(), "{ours:#?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_member_says_one_line_when_its_assignment_changes_and_none_when_it_stays() -> TestResult {
    for style in ["eager", "cooperative", "kip-848"] {
        let Fixture { cluster, client, lines, .. } = &Fixture::start().await?;
        let member = |client: &Client, pattern: &str| {
            let builder = client.consumer("billing").subscribe_pattern(pattern);
            match style {
                "eager" => builder.assignor(assignor::Range),
                "cooperative" => builder.protocol(GroupProtocol::Classic),
                _ => builder.protocol(GroupProtocol::Consumer),
            }
        };
        let lines_after_rebalance = async || {
            sleep(20 * SECOND).await;
            lines.take()
        };
        let first = member(client, TOPIC).await?;
        assert_one(
            &lines_after_rebalance().await,
            "assignment_changed",
            &[("group", "billing"), ("removed", "")],
        );

        let other = cluster.client().await?;
        let second = member(&other, TOPIC).await?;
        let (lost, gained): (Vec<_>, _) =
            lines_after_rebalance().await.into_iter().partition(|line| line.fields["added"].is_empty());
        let moved = second.control().assignment()[0].to_string();
        assert_one(&lost, "assignment_changed", &[("removed", &moved), ("count", "1")]);
        assert_one(&gained, "assignment_changed", &[("added", &moved), ("removed", "")]);

        let idle = member(&other, "none").await?;
        assert_eq!((lines_after_rebalance().await.len(), first.stats().rebalances), (0, 2), "{style}");
        assert!(idle.control().is_member());
        for member in [first, second, idle] {
            member.close().await?;
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_goes_and_comes_back_gets_one_line_for_each_change() -> TestResult {
    let Fixture { cluster, client, lines, .. } = &Fixture::start().await?;
    let producer = client.producer().await?;
    store(&producer, 1).await?;
    let leader = cluster.leader((TOPIC, 0)).ok_or("no leader")?;
    let address = cluster.bootstrap().split(',').nth(leader as usize - 1).ok_or("no address")?.to_owned();
    let new_lines = async || -> TestResult<(Vec<_>, Vec<_>)> {
        for _ in 0..30 {
            store(&producer, 1).await?;
            sleep(SECOND).await;
        }
        Ok(lines.take().into_iter().partition(|line| line.fields["event"] == "brokers_changed"))
    };
    cluster.stop_broker(leader)?;
    let (changed, other) = new_lines().await?;
    assert_one(&changed, "brokers_changed", &[("removed", &format!("{leader}@{address}")), ("count", "2")]);
    assert_one(&other, "broker_unreachable", &[("broker", &address), ("error_kind", "Network")]);

    cluster.start_broker(leader)?;
    cluster.move_leader((TOPIC, 0), leader)?;
    let (changed, other) = new_lines().await?;
    assert_one(&changed, "brokers_changed", &[("added", &format!("{leader}@{address}")), ("removed", "")]);
    assert_one(&other, "broker_reachable", &[("broker", &address)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_event_is_a_warning_with_fields_unless_a_callback_takes_it() -> TestResult {
    let Fixture { cluster, client, lines, .. } = &Fixture::start().await?;
    store(&client.producer().await?, 3).await?;
    cluster.delete_records((TOPIC, 0), 2)?;
    for client in [client, &cluster.client().on_event(drop).await?] {
        let builder = client.consumer_without_group().assign([(TOPIC, 0)]).start_at(StartAt::Offset(0));
        ack(&mut builder.await?, 1).await?;
        assert_eq!(client.stats().events, [("offset_out_of_range".to_owned(), 1)].into());
    }
    let [line] = &lines.take()[..] else { panic!("expected one line") };
    let values = ["event", "topic", "partition"].map(|name| &*line.fields[name]);
    assert_eq!((line.level, values), (Level::WARN, ["offset_out_of_range", TOPIC, "0"]));
    Ok(())
}

#[test]
fn the_manual_and_the_code_name_every_event_after_its_variant() {
    let declaration = include_str!("../../src/event.rs").split("\n}\n").next().unwrap();
    let variant = regex::Regex::new(r"(?m)^    ([A-Z]\w+)").unwrap();
    let humps = regex::Regex::new("([a-z])([A-Z])").unwrap();
    let snake = |name: &str| humps.replace_all(name, "${1}_$2").to_lowercase();
    let names = Vec::from_iter(variant.captures_iter(declaration).map(|found| snake(&found[1])));
    let listed =
        MANUAL.lines().find(|line| line.starts_with("`broker_unreachable`, ")).unwrap().replace('`', "");
    assert_eq!(sorted(listed.split(", ")), sorted(names.iter().map(String::as_str)));
    for name in names {
        assert!(include_str!("../../src/monitoring/trace.rs").contains(&format!("\"{name}\"")), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_task_has_the_span_that_the_manual_gives() -> TestResult {
    let Fixture { client, lines, .. } = &Fixture::start().await?;
    client.producer().transactional("id").await?;
    client.consumer("billing").subscribe([TOPIC]).await?;
    let spans = Vec::from_iter(lines.take_all().into_iter().filter(|line| line.span.is_some()));
    assert_eq!(spans.len(), table("Span").len());
    for (span, row) in spans.iter().zip(table("Span")) {
        assert_eq!((span.span, span.target, &*span.fields["client_id"]), (Some(&*row[0]), "ottla", "shop"));
        assert_eq!(sorted(span.fields.keys().copied()), sorted(row[1].split(", ")));
    }
    Ok(())
}
