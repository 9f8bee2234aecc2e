//! The commands that manage a cluster. Their flags and their JSON are promises.

mod brokers;
mod cluster;
mod groups;
mod lag;
mod reassignments;
mod records;
mod topics;
mod transactions;
mod users;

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
        ("groups remove-members g", "--instance-id"),
        ("groups delete-offsets g", "--topic"),
        ("topics delete-records t --execute", "--before-offset"),
        ("topics offsets t --at soonish", "max-timestamp"),
        ("elect-leaders --execute", "--unclean"),
        ("acls add --principal ada", "User:ada"),
        ("acls add --principal User:ada --topic t", "--operation"),
        ("acls delete --execute", "--principal"),
        ("quotas configure --set producer_byte_rate=1", "--user"),
        ("quotas configure --user a --set producer_byte_rate=1MB", "without a unit"),
        ("reassignments start t", "--brokers"),
        ("features upgrade metadata.version=4.1-IV1", "with a number"),
        ("tokens renew t --period soon", "15m"),
    ] {
        assert_eq!(Ottla::offline(words).run().await?.exits(2, &[cause]).stdout, b"", "{words}");
    }
    Ok(())
}
