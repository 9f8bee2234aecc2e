//! What differs on a terminal.

use std::io::Write;

use ottla::Record;

use crate::harness::{DB2_LOG, Ottla, Terminal};
use crate::support::{Kafka, TestResult, fill, read_to_end};

const CLEAR_LINE: &str = "\x1b[2K";

#[tokio::test]
async fn records_cannot_drive_the_terminal() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let record = Record::new(&topic)
        .with_key(b"\x07\xff")
        .with_value("\x1b[2Jé\u{9b}\r\n\tb")
        .with_header("\x1b", "\x08");
    kafka.client.producer().await?.send(record).await?.await?;

    let show = async |flags| {
        Ottla::on(&kafka, &format!("consume {topic} -e {flags}")).start_on_terminal()?.finish().await
    };
    let escaped = concat!(r"\u{7}\xff|\u{1b}=\u{8}|\u{1b}[2Jé\u{9b}\r", "\n\tb\x1b[0m");
    assert_eq!(show(r"-f %k|%h|%s\x1b[0m").await?, (Some(0), escaped.to_owned()));
    let (_, json) = show("--json").await?;
    assert!(json.contains(r#""value":"\u001b[2Jé\u009b\r\n\tb""#), "{json}");
    Ok(())
}

#[tokio::test]
async fn ctrl_c_ends_a_consumer_cleanly() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    fill(&kafka.client, &topic, 1, 7000..7001).await?;
    let mut terminal = Ottla::on(&kafka, &format!("consume {topic}")).start_on_terminal()?;
    terminal.wait_for("Waiting for new records").await?;
    fill(&kafka.client, &topic, 1, 7001..7002).await?;
    terminal.wait_for("7001\n").await?;
    terminal.press(Terminal::CTRL_C).await?;
    let (code, shown) = terminal.finish().await?;
    assert!(code == Some(0) && !shown.contains("7000"), "{code:?}: {shown}");
    Ok(())
}

#[tokio::test]
async fn a_file_gets_a_bar_which_is_cleared_before_the_summary() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let (code, shown) =
        Ottla::on(&kafka, &format!("produce {topic}")).arg(DB2_LOG).start_on_terminal()?.finish().await?;
    let (bar, summary) = shown.rsplit_once(CLEAR_LINE).ok_or_else(|| format!("no bar in {shown:?}"))?;
    assert!(bar.contains(" KiB, ") && bar.contains(" left"), "{bar:?}");
    assert_eq!(
        (code, summary),
        (Some(0), &*format!("Stored 446 record(s) in {topic}.\n  partition 0: 446\n"))
    );
    Ok(())
}

#[tokio::test]
async fn a_pipe_gets_a_running_count_and_ctrl_c_sends_what_is_pending() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let (reader, mut writer) = std::io::pipe()?;
    let mut terminal = Ottla::on(&kafka, &format!("produce {topic}")).start_on_terminal_reading(reader)?;
    writer.write_all(b"a\nb\nc")?;
    terminal.wait_for("2 records").await?;
    terminal.press(Terminal::CTRL_C).await?;
    let (code, shown) = terminal.finish().await?;
    assert!(code == Some(0) && shown.contains("Stored 3 "), "{code:?}: {shown}");
    Ok(())
}

#[tokio::test]
async fn typed_lines_become_records_with_no_bar_in_the_way() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut terminal = Ottla::on(&kafka, &format!("produce {topic}")).start_on_terminal()?;
    terminal.wait_for("Ctrl-D").await?;
    terminal.press(&format!("hello\n{}", Terminal::CTRL_D)).await?;
    let (code, shown) = terminal.finish().await?;
    assert!(code == Some(0) && !shown.contains(CLEAR_LINE), "{code:?}: {shown}");
    assert_eq!(read_to_end(&kafka.client, &topic).await?[0].value(), Some(&b"hello"[..]));
    Ok(())
}
