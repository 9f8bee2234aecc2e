//! `ottla topics analyze`.

use clap::{Args, value_parser};
use jiff::tz::TimeZone;
use ottla::admin::OffsetSpec;
use ottla::{Client, Message};
use serde_json::{Value, json};

use crate::admin::TopicList;
use crate::admin::text::count;
use crate::analysis::{HotKeys, Placements, Sample, Sizes, Verdict, size_of_record};
use crate::failure::Result;
use crate::output::{Lossless, Output, Progress, Table, bar, local_time, size, warn};
use crate::partitioners::PartitionerName;
use crate::scan::ranges_of;

const EXAMPLES: &str = "\
Examples:
  ottla topics analyze orders
  ottla topics analyze orders --all --top 20
  ottla topics analyze orders --json | jq -r .partitioner";

const SAMPLE_BYTES: u64 = 256 << 20;
const WINDOWS: u64 = 8;
const BAR_WIDTH: usize = 30;

/// Sample a topic: which partitioner wrote it, its skew, its hottest keys and its record sizes
///
/// Run it before you add a producer to a topic. A producer with another partitioner sends each key to another
/// partition, so that key's records lose their order.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Analyze {
    /// The topic
    topic: String,

    /// About how many records to read, from all over each partition. It reads about 256 MiB at most
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = value_parser!(u64).range(1..))]
    sample: u64,

    /// Read every record. That takes no more memory
    #[arg(long, conflicts_with = "sample")]
    all: bool,

    /// How many of the hottest keys to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

#[derive(Default)]
struct Counts {
    hot_keys: HotKeys,
    sizes: Sizes,
    without_key: u64,
    tombstones: u64,
}

struct Report {
    topic: String,
    /// How many offsets each partition has.
    lengths: Vec<u64>,
    is_complete: bool,
    top: usize,
    counts: Counts,
    verdict: Verdict,
}

impl Analyze {
    pub(super) async fn run(self, client: &Client, out: &mut Output) -> Result {
        let admin = client.admin();
        let partitions = TopicList::fetch(&admin).await?.find(&self.topic)?.topic_partitions();
        let logs = ranges_of(&admin, &partitions, OffsetSpec::Latest).await?;
        let (records, bytes) = if self.all { (u64::MAX, u64::MAX) } else { (self.sample, SAMPLE_BYTES) };
        let (mut counts, mut placements) = (Counts::default(), Placements::new(partitions.len() as u32));
        let progress = Progress::start(None);
        let visit = |message: &Message| {
            let size = size_of_record(message);
            counts.sizes.add(size);
            counts.tombstones += u64::from(message.value().is_none());
            match message.key() {
                Some(key) => counts.hot_keys.add(key, message.partition()),
                None => counts.without_key += 1,
            }
            placements.add(message);
            progress.advance(size as usize, counts.sizes.records);
        };
        let is_complete = Sample { records, bytes, windows: WINDOWS }.read(client, &logs, visit).await?;
        let (lengths, verdict) =
            (logs.values().map(|log| log.end.abs_diff(log.start)).collect(), placements.verdict());
        drop(progress);
        let report = Report { topic: self.topic, lengths, is_complete, top: self.top, counts, verdict };
        let printed = if out.is_json() { out.json(&report.to_json()) } else { report.print(out) };
        let printed = printed.and_then(|()| out.flush());
        report.warn();
        printed
    }
}

impl Report {
    /// The fullest partition, in multiples of an even share.
    fn skew(&self) -> Option<f64> {
        let (most, total) = (*self.lengths.iter().max()?, self.lengths.iter().sum::<u64>());
        (total > 0).then(|| most as f64 * self.lengths.len() as f64 / total as f64)
    }

    /// Whether the keys were placed in more than one way, apart from growth.
    fn producers_disagree(&self) -> bool {
        self.verdict.hashes().len() + usize::from(self.verdict.unexplained > 0) > 1
    }

    fn to_json(&self) -> Value {
        let (Counts { hot_keys, sizes, without_key, tombstones }, verdict) = (&self.counts, &self.verdict);
        let writers = verdict.writers.iter().map(|writer| {
            let name = writer.name.name();
            json!({"partitioner": name, "partitions": writer.partitions, "keys": writer.keys, "last_timestamp": writer.last_time})
        });
        let hottest = hot_keys.hottest(self.top).into_iter().map(|hot| {
            json!({"key": Lossless(&hot.key), "cut": hot.is_cut, "records": hot.records, "partition": hot.partition})
        });
        let histogram = sizes.histogram().map(|(up_to, records)| json!({"up_to": up_to, "records": records}));
        json!({
            "topic": self.topic,
            "counts": self.lengths,
            "skew": self.skew(),
            "sampled": sizes.records,
            "complete": self.is_complete,
            "without_key": without_key,
            "tombstones": tombstones,
            "partitioner": verdict.partitioner().map(PartitionerName::name),
            "producers_disagree": self.producers_disagree(),
            "grown_from": verdict.earlier_counts,
            "writers": Vec::from_iter(writers),
            "tested_keys": verdict.keys,
            "fits": Value::from_iter(verdict.fits.iter().map(|(name, keys)| (name.name(), *keys))),
            "unexplained_keys": verdict.unexplained,
            "split_keys": verdict.split_keys,
            "hot_keys": Vec::from_iter(hottest),
            "undercount": hot_keys.undercount,
            "sizes": {"min": sizes.smallest, "mean": sizes.mean(), "max": sizes.largest, "histogram": Vec::from_iter(histogram)},
        })
    }

    fn print(&self, out: &mut Output) -> Result {
        let (Counts { sizes, without_key, tombstones, .. }, total) =
            (&self.counts, self.lengths.iter().sum::<u64>());
        let partitions = count(self.lengths.len(), "partition");
        if sizes.records == 0 {
            return out.line(format_args!("{}: {partitions}, no records", self.topic));
        }
        let read = match count(sizes.records, "record") {
            records if self.is_complete => format!("all {records} read"),
            records => format!("{records} sampled of about {total}"),
        };
        let tombstones = count(tombstones, "tombstone");
        out.line(format_args!(
            "{}: {partitions}, {read}, {without_key} without a key, {tombstones}",
            self.topic
        ))?;

        out.line("")?;
        out.line(format_args!("Partitioner: {}", self.conclusion()))?;
        if self.verdict.keys > 0 && self.lengths.len() > 1 {
            let fits = self.verdict.fits.iter().map(|(name, keys)| (vec![name.name().into()], *keys as u64));
            out.table(&chart(&["HASH", "KEYS-IN-PLACE"], fits.collect(), self.verdict.keys as u64))?;
            out.line(format_args!(
                "By chance, a hash has {} of the keys in place.",
                percent(1, self.lengths.len() as u64)
            ))?;
        }

        out.line("")?;
        out.line(format_args!(
            "Skew: the fullest partition has {:.2} times an even share",
            self.skew().unwrap_or(1.0)
        ))?;
        let lengths = self
            .lengths
            .iter()
            .enumerate()
            .map(|(number, length)| (vec![number.to_string().into()], *length));
        out.table(&chart(&["PARTITION", "RECORDS"], lengths.collect(), total))?;

        self.print_hot_keys(out)?;

        let [smallest, mean, largest] =
            [sizes.smallest, sizes.mean(), sizes.largest].map(|bytes| size(bytes.unwrap_or(0)));
        out.line("")?;
        out.line(format_args!("Record sizes: from {smallest} to {largest}, and {mean} on average"))?;
        let histogram = sizes.histogram().map(|(up_to, records)| (vec![size(up_to).into()], records));
        out.table(&chart(&["UP-TO", "RECORDS"], histogram.collect(), sizes.records))
    }

    fn print_hot_keys(&self, out: &mut Output) -> Result {
        let Counts { hot_keys, sizes, without_key, .. } = &self.counts;
        if self.top == 0 || *without_key == sizes.records {
            return Ok(());
        }
        out.line("")?;
        let hottest = hot_keys.hottest(self.top);
        match hot_keys.undercount {
            _ if hottest.is_empty() => return out.line("Hottest keys: none stands out"),
            0 => out.line("Hottest keys:")?,
            error => {
                out.line(format_args!("Hottest keys, each with up to {error} more records than shown:"))?
            }
        }
        let rows = hottest.into_iter().map(|hot| {
            let key = [&hot.key[..], if hot.is_cut { &b"..."[..] } else { b"" }].concat();
            let partition = hot.partition.map_or("several".to_owned(), |number| number.to_string());
            (vec![if key.is_empty() { br#""""#.into() } else { key }, partition.into()], hot.records)
        });
        out.table(&chart(&["KEY", "PARTITION", "RECORDS"], rows.collect(), sizes.records))
    }

    fn conclusion(&self) -> String {
        let verdict = &self.verdict;
        let fitting =
            verdict.fits.iter().filter(|(_, keys)| *keys == verdict.keys).map(|(name, _)| name.name());
        let fitting = Vec::from_iter(fitting);
        match verdict.partitioner() {
            _ if verdict.keys == 0 => "any will do, since no record has a key".to_owned(),
            _ if self.lengths.len() == 1 => "any will do, while there is only one partition".to_owned(),
            Some(name) if fitting.len() > 1 => {
                format!("{}; these keys fit {}", describe(name), fitting.join(" and "))
            }
            Some(name) => describe(name),
            None if !verdict.writers.is_empty() => {
                let unknown = (verdict.unexplained > 0).then(|| "another that is not known".to_owned());
                Vec::from_iter(verdict.hashes().into_iter().map(describe).chain(unknown)).join(", and ")
            }
            None if !fitting.is_empty() => {
                format!("too few keys to tell; they fit {}", fitting.join(", "))
            }
            None if verdict.split_keys > 0 => format!(
                "none that is known; with {} in several partitions, it may ignore the key",
                count(verdict.split_keys, "key")
            ),
            None => {
                "none that is known; its producers have one of their own, or name the partition".to_owned()
            }
        }
    }

    fn warn(&self) {
        let Verdict { writers, earlier_counts, unexplained, split_keys, .. } = &self.verdict;
        let split = match split_keys {
            0 => "A key that comes again can land in another partition, and lose its order".to_owned(),
            _ => format!(
                "{split_keys} of the keys that were read are in more than one partition, and have lost their order"
            ),
        };
        if self.producers_disagree() {
            let known = writers.iter().map(|writer| {
                let time = writer
                    .last_time
                    .map(|millis| format!(", last at {}", local_time(millis, &TimeZone::system())));
                format!(
                    "{} explains {}{}",
                    writer.name.name(),
                    count(writer.keys, "key"),
                    time.unwrap_or_default()
                )
            });
            let unknown = (*unexplained > 0).then(|| format!("no known partitioner explains {unexplained}"));
            warn(format_args!(
                "the producers disagree: {}. {split}.",
                Vec::from_iter(known.chain(unknown)).join("; ")
            ));
        }
        if !earlier_counts.is_empty() {
            let before = Vec::from_iter(earlier_counts.iter().map(u32::to_string)).join(" to ");
            warn(format_args!(
                "the topic has grown from {before} to {} partitions. {split}.",
                self.lengths.len()
            ));
        }
    }
}

fn describe(name: PartitionerName) -> String {
    let users = match name {
        PartitionerName::Murmur2 => "the default of Java, franz-go and ottla",
        PartitionerName::Crc32 => "the default of librdkafka and kcat",
        PartitionerName::Fnv1a => "the default of Sarama",
        PartitionerName::Jump => "jump consistent hash",
        _ => "Java's String.hashCode",
    };
    format!("{} ({users})", name.name())
}

/// Each row has its labels, its count, that count's share of `total`, and a bar.
fn chart(heading: &[&str], rows: Vec<(Vec<Vec<u8>>, u64)>, total: u64) -> Table {
    let mut table = Table::new(heading.iter().chain(&["SHARE", ""]));
    let most = rows.iter().map(|(_, count)| *count).max().unwrap_or(0);
    for (labels, count) in rows {
        let numbers = [count.to_string(), percent(count, total), bar(count, most, BAR_WIDTH)];
        table.row(labels.into_iter().chain(numbers.map(String::into_bytes)));
    }
    table
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}
