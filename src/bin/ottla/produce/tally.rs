//! What became of the input.

use std::fmt::Display;

use serde_json::json;

use crate::failure::{Failure, Result};
use crate::input::{Source, Splitter};
use crate::output::{Output, note};

/// More refusals than this are only counted.
const MAX_NAMED: u64 = 20;

#[derive(Default)]
pub(super) struct Tally {
    topic: String,
    /// By partition.
    stored: Vec<u64>,
    pub(super) failed: u64,
    pub(super) without_key: u64,
    pub(super) split: u64,
    too_large: u64,
    lines_before_first: u64,
    blank_lines: u64,
    damaged_characters: u64,
}

impl Tally {
    pub(super) fn new(topic: &str) -> Self {
        Self { topic: topic.to_owned(), ..Self::default() }
    }

    #[inline]
    pub(super) fn store(&mut self, partition: u32) {
        let index = partition as usize;
        if index >= self.stored.len() {
            self.stored.resize(index + 1, 0);
        }
        self.stored[index] += 1;
    }

    pub(super) fn stored(&self) -> u64 {
        self.stored.iter().sum()
    }

    pub(super) fn refuse(&mut self, source: &Source, line: u64, cause: impl Display) {
        self.too_large += 1;
        if self.too_large <= MAX_NAMED {
            note(format_args!("error: line {line} of {source}: {cause}"));
        }
    }

    pub(super) fn count_left_out(&mut self, splitter: &Splitter) {
        self.lines_before_first += splitter.left_out().before_first_record;
        self.blank_lines += splitter.left_out().blank_after_records;
        self.damaged_characters += splitter.damaged_characters();
    }

    pub(super) fn print(&self, out: &mut Output) -> Result {
        let partitions = self.stored.iter().enumerate().filter(|(_, count)| **count > 0);
        if out.is_json() {
            let partitions =
                partitions.map(|(partition, count)| json!({"partition": partition, "records": count}));
            return out.json(&json!({
                "topic": self.topic,
                "stored": self.stored(),
                "partitions": Vec::from_iter(partitions),
                "failed": self.failed,
                "too_large": self.too_large,
                "without_key": self.without_key,
                "late_parts": self.split,
                "lines_before_first_record": self.lines_before_first,
                "trailing_blank_lines": self.blank_lines,
                "damaged_characters": self.damaged_characters,
            }));
        }
        note(format_args!("Stored {} record(s) in {}.", self.stored(), self.topic));
        partitions.for_each(|(partition, count)| note(format_args!("  partition {partition}: {count}")));
        for (count, remark) in [
            (self.failed, "record(s) failed"),
            (self.too_large, "record(s) are too large, and were refused"),
            (self.without_key, "record(s) have no key, as none was found in them"),
            (self.split, "record(s) are the rest of one that had gone out after a quiet time"),
            (self.lines_before_first, "line(s) before the first record are left out"),
            (self.blank_lines, "blank line(s) after records are left out"),
            (self.damaged_characters, "damaged character(s) of UTF-16 or UTF-32 became U+FFFD"),
        ] {
            if count > 0 {
                note(format_args!("{count} {remark}."));
            }
        }
        Ok(())
    }

    pub(super) fn verdict(&self) -> Result {
        match self.failed + self.too_large {
            0 => Ok(()),
            count => Err(Failure::new(format_args!("{count} record(s) were not stored"))),
        }
    }
}
