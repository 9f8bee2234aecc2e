//! The flags that choose dead letters.

use clap::Args;
use ottla::DeadLetter;

use super::offsets::Offsets;
use crate::time::parse_time;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Choosing dead letters (all flags must match)")]
pub(super) struct Filter {
    /// The error contains this text, as it was written or as `list` shows it; repeat it for any of several
    #[arg(long, value_name = "TEXT", value_parser = parse_text)]
    error: Vec<String>,

    /// The record came from this topic; repeat it for any of several
    #[arg(long, value_name = "TOPIC")]
    original_topic: Vec<String>,

    /// A handler of this group failed
    #[arg(short, long)]
    group: Option<String>,

    /// It failed at or after a time: 15m, 2026-03-02T09:00 (local), 2026-03-02T09:00Z, or milliseconds
    /// since 1970
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) since: Option<i64>,

    /// It failed before a time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<i64>,

    /// Its place in the dead-letter topic: 0 for a partition, 0:17 for an offset, 0:17-40 for a range with
    /// both ends, or several with commas between
    #[arg(long, value_name = "LIST")]
    pub(super) offsets: Option<Offsets>,
}

impl Filter {
    pub(super) fn with_offsets(&self, offsets: Offsets) -> Self {
        Self { offsets: Some(offsets), ..self.clone() }
    }

    /// The reader checks the offsets, because they also apply to records that are not dead letters.
    pub(super) fn matches(&self, letter: &DeadLetter) -> bool {
        let (topic, time) = (letter.original_partition().topic(), letter.message().timestamp());
        (self.original_topic.is_empty() || self.original_topic.iter().any(|name| name == topic))
            && self.group.as_deref().is_none_or(|group| group == letter.group().unwrap_or_default())
            && self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time < until)
            && self.matches_error(letter.error())
    }

    fn matches_error(&self, error: &str) -> bool {
        let is_in = |error: &str| self.error.iter().any(|text| error.contains(text));
        self.error.is_empty() || is_in(error) || is_in(&mask_ids(error))
    }
}

/// An unset shell variable would otherwise choose every dead letter.
fn parse_text(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
}

/// Replaces each word that has a digit with `*`. That covers numbers, UUIDs and ids such as `pay_8fK2`.
pub(super) fn mask_ids(error: &str) -> String {
    let is_separator =
        |character: char| !character.is_ascii_alphanumeric() && !matches!(character, '-' | '_');
    let mut masked = String::with_capacity(error.len());
    for piece in error.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        masked += if word.bytes().any(|byte| byte.is_ascii_digit()) { "*" } else { word };
        masked += &piece[word.len()..];
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_ids_are_masked_and_other_words_stay() {
        for (error, masked) in [
            ("timed out after 30s", "timed out after *"),
            ("order 3f2b8c1e-aaaa-4bcd-beef-0123456789ab: no pay_8fK2", "order *: no *"),
            ("balance -12.50 of \"a-b\" (row 7)", "balance *.* of \"a-b\" (row *)"),
            ("订单17失败", "订单*失败"),
            ("", ""),
        ] {
            assert_eq!(mask_ids(error), masked);
        }
    }
}
