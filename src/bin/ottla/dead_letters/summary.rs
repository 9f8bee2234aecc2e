//! Counts dead letters by original topic, group and error.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use ottla::DeadLetter;
use serde_json::{Value, json};

use super::filter::mask_ids;
use crate::output::{Table, local_time, warn};

/// These two bound the memory. ottla cuts an error to the same length, but any producer can write the headers.
const MAX_ROWS: usize = 1000;
const MAX_TEXT_BYTES: usize = 1024;

pub(super) struct Summary {
    is_exact: bool,
    rows: BTreeMap<Key, Row>,
    total: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    original_topic: String,
    group: Option<String>,
    error: String,
}

struct Row {
    count: u64,
    first_time: i64,
    last_time: i64,
    example: Example,
    has_different_errors: bool,
}

/// The dead letter that failed first. It holds no `Message`, which would keep a whole fetch response alive.
struct Example {
    partition: u32,
    offset: i64,
    original_partition: u32,
    original_offset: i64,
    attempts: u32,
    error: String,
}

impl Example {
    fn of(letter: &DeadLetter) -> Self {
        Self {
            partition: letter.message().partition(),
            offset: letter.message().offset(),
            original_partition: letter.original_partition().partition(),
            original_offset: letter.original_offset(),
            attempts: letter.attempts(),
            error: cut(letter.error()).to_owned(),
        }
    }
}

impl Summary {
    pub(super) fn new(is_exact: bool) -> Self {
        Self { is_exact, rows: BTreeMap::new(), total: 0 }
    }

    pub(super) fn total(&self) -> u64 {
        self.total
    }

    pub(super) fn add(&mut self, letter: &DeadLetter) {
        self.total += 1;
        let (message, error) = (letter.message(), cut(letter.error()));
        let key = Key {
            original_topic: cut(letter.original_partition().topic()).to_owned(),
            group: letter.group().map(|group| cut(group).to_owned()),
            error: if self.is_exact { error.to_owned() } else { mask_ids(error) },
        };
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&key) {
            return;
        }
        let time = message.timestamp();
        let row = self.rows.entry(key).or_insert_with(|| Row {
            count: 0,
            first_time: time,
            last_time: time,
            example: Example::of(letter),
            has_different_errors: false,
        });
        row.count += 1;
        row.has_different_errors |= row.example.error != error;
        row.last_time = row.last_time.max(time);
        // Partitions arrive in any order, and two runs should show the same example.
        if (time, message.partition()) < (row.first_time, row.example.partition) {
            row.first_time = time;
            row.example = Example::of(letter);
        }
    }

    fn largest_first(&self) -> Vec<(&Key, &Row)> {
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|(_, row)| Reverse(row.count));
        rows
    }

    pub(super) fn to_table(&self) -> Table {
        let mut table = Table::new(["COUNT", "TOPIC", "GROUP", "FIRST", "LAST", "EXAMPLE", "ERROR"]);
        let zone = TimeZone::system();
        for (key, row) in self.largest_first() {
            let error = if row.has_different_errors { &key.error } else { &row.example.error };
            let cells: [&str; 7] = [
                &row.count.to_string(),
                &key.original_topic,
                key.group.as_deref().unwrap_or_default(),
                &local_time(row.first_time, &zone),
                &local_time(row.last_time, &zone),
                &format!("{}:{}", row.example.partition, row.example.offset),
                error,
            ];
            table.row(cells.map(|cell| if cell.is_empty() { "-" } else { cell }));
        }
        table
    }

    pub(super) fn to_json(&self) -> Vec<Value> {
        let object = |(key, row): (&Key, &Row)| {
            json!({
                "original_topic": key.original_topic,
                "group": key.group,
                "error": key.error,
                "count": row.count,
                "first_timestamp": row.first_time,
                "last_timestamp": row.last_time,
                "example": {
                    "partition": row.example.partition,
                    "offset": row.example.offset,
                    "original_partition": row.example.original_partition,
                    "original_offset": row.example.original_offset,
                    "attempts": row.example.attempts,
                    "error": row.example.error,
                },
            })
        };
        self.largest_first().into_iter().map(object).collect()
    }

    pub(super) fn warn_of_rows_left_out(&self) {
        let left_out = self.total - self.rows.values().map(|row| row.count).sum::<u64>();
        if left_out > 0 {
            warn(format_args!(
                "only {MAX_ROWS} rows are shown, and {left_out} more dead letter(s) match; choose fewer to see them"
            ));
        }
    }
}

fn cut(text: &str) -> &str {
    let end = (0..=text.len().min(MAX_TEXT_BYTES)).rfind(|end| text.is_char_boundary(*end));
    &text[..end.unwrap_or(0)]
}
