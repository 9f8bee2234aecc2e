//! `topics`, `groups`, `cluster` and `elect-leaders`. Their flags and their JSON are promises.

mod cluster;
mod groups;
mod topics;

use crate::harness::Ottla;
use crate::support::TestResult;

/// The words of each line, so that the widths of columns do not matter.
fn normalize_spaces(text: &str) -> Vec<String> {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_names_the_cause() -> TestResult {
    for (words, cause) in [
        ("topics", "create"),
        ("topics create", "TOPIC"),
        ("topics create t --partitions 0", "--partitions"),
        ("topics create t --replication-factor 0", "--replication-factor"),
        ("topics create t --set retention.ms", "NAME=VALUE"),
        ("topics grow t", "--partitions"),
        ("topics delete", "TOPIC"),
        ("groups describe", "GROUP"),
        ("groups describe g --interval 1", "--watch"),
        ("groups describe g --watch --interval nan", "0.1"),
        ("groups reset g --execute", "--to-earliest"),
        ("groups reset g --to-earliest --to-latest", "--to-latest"),
        ("groups reset g --to-offset -1", "-1"),
        ("groups reset g --to-time soonish", "15m"),
        ("groups reset g --to-latest --topic t:x", "TOPIC:0,2"),
    ] {
        assert_eq!(Ottla::offline(words).run().await?.exits(2, &[cause]).stdout, b"", "{words}");
    }
    Ok(())
}
