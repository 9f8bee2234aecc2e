//! `ottla topics offsets` and `ottla topics delete-records`.

use std::collections::BTreeMap;

use clap::{Args, value_parser};
use ottla::Admin;
use ottla::admin::OffsetSpec;
use serde_json::json;

use super::change::check_not_internal;
use crate::admin::plan::Plan;
use crate::admin::scope::{PARTITION, Scope, TOPIC, about};
use crate::admin::text::count;
use crate::admin::{Failures, TopicList};
use crate::failure::{Failure, Result};
use crate::output::Column::{Text, Time};
use crate::output::Output;
use crate::scan::ranges_of;
use crate::time::parse_time;

const EXAMPLES: &str = "\
Examples:
  ottla topics offsets orders
  ottla topics offsets orders:0,2 --at 2026-03-02T09:00";

const DELETE_EXAMPLES: &str = "\
Examples:
  ottla topics delete-records orders --before-time 7d                   shows the plan
  ottla topics delete-records orders:3 --before-offset 1200 --execute
  ottla topics delete-records scratch --all --execute";

const PLACES: [(&str, OffsetSpec); 7] = [
    ("earliest", OffsetSpec::Earliest),
    ("latest", OffsetSpec::Latest),
    ("latest-stable", OffsetSpec::LatestStable),
    ("max-timestamp", OffsetSpec::MaxTimestamp),
    ("earliest-local", OffsetSpec::EarliestLocal),
    ("latest-tiered", OffsetSpec::LatestTiered),
    ("earliest-pending-upload", OffsetSpec::EarliestPendingUpload),
];

/// Look up one offset in each partition
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Offsets {
    /// The topics, or with TOPIC:0,2 some of their partitions
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<Scope>,

    /// A time, such as 15m or 2026-03-02T09:00, or earliest, latest, latest-stable, max-timestamp, earliest-local,
    /// latest-tiered or earliest-pending-upload
    #[arg(long, value_name = "PLACE", default_value = "latest", value_parser = parse_place)]
    at: OffsetSpec,
}

/// Delete the oldest records of partitions. It shows the plan, and acts only with --execute
#[derive(Debug, Args)]
#[command(after_help = DELETE_EXAMPLES)]
pub(super) struct DeleteRecords {
    /// The topics, or with TOPIC:0,2 some of their partitions
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<Scope>,

    #[command(flatten)]
    limit: Limit,

    /// Allow Kafka's own topics, such as __consumer_offsets
    #[arg(long)]
    internal: bool,

    #[command(flatten)]
    plan: Plan,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
struct Limit {
    /// Those below this offset
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(0..))]
    before_offset: Option<i64>,

    /// Those before the first record since a time, such as 7d or 2026-03-02T09:00
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    before_time: Option<i64>,

    /// All that are there
    #[arg(long)]
    all: bool,
}

fn parse_place(text: &str) -> Result<OffsetSpec, String> {
    match PLACES.iter().find(|(name, _)| *name == text) {
        Some((_, place)) => Ok(*place),
        None => parse_time(text)
            .map(OffsetSpec::Timestamp)
            .map_err(|advice| format!("{advice}; or one of {}", PLACES.map(|(name, _)| name).join(", "))),
    }
}

impl Offsets {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output) -> Result {
        let (partitions, mut failures) =
            (TopicList::fetch(admin).await?.partitions(&self.topics)?, Failures::default());
        let found = failures.successes(admin.list_offsets(partitions, self.at).await);
        let rows = found.iter().map(|(partition, at)| {
            about(
                partition,
                json!({"offset": (at.offset >= 0).then_some(at.offset), "timestamp": at.timestamp}),
            )
        });
        let columns = [TOPIC, PARTITION, Text("OFFSET", "offset"), Time("TIME", "timestamp")];
        failures.record(out.list(&columns, &Vec::from_iter(rows)));
        failures.finish()
    }
}

impl DeleteRecords {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output) -> Result {
        self.topics.iter().try_for_each(|scope| check_not_internal(&scope.topic, self.internal))?;
        let partitions = Vec::from_iter(TopicList::fetch(admin).await?.partitions(&self.topics)?);
        let end = self.limit.before_time.map_or(OffsetSpec::Latest, OffsetSpec::Timestamp);
        let mut doomed = BTreeMap::new();
        for (partition, log) in ranges_of(admin, &partitions, end).await? {
            let before = self.limit.before_offset.unwrap_or(log.end);
            // A mistyped offset must not empty the partition.
            if before > log.end {
                return Err(Failure::new(format_args!(
                    "{partition} ends at offset {}, before {before}; choose partitions with TOPIC:0,2, or use --all",
                    log.end
                )));
            }
            doomed.extend((before > log.start).then_some((partition, log.start..before)));
        }
        let mut failures = Failures::default();
        if self.plan.execute {
            let before = doomed.iter().map(|(partition, offsets)| (partition, offsets.end));
            let deleted = failures.successes(admin.delete_records(before).await);
            doomed.retain(|partition, _| deleted.contains_key(partition));
        }
        let steps = doomed.iter().map(|(partition, offsets)| {
            let (old, new) = (offsets.start, offsets.end);
            about(partition, json!({"start_offset": old, "new_start_offset": new, "records": new - old}))
        });
        let columns = [
            TOPIC,
            PARTITION,
            Text("START", "start_offset"),
            Text("NEW-START", "new_start_offset"),
            Text("RECORDS", "records"),
        ];
        let done = format!("Deleted records in {}.", count(doomed.len(), "partition"));
        failures.record(self.plan.report(out, &columns, steps.collect(), done));
        failures.finish()
    }
}
