//! Splits a Db2 diagnostic log into its records, each of which spans several lines.

use std::fmt;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::text::{LeftOut, Splitter};

/// A record starts with a line such as `2026-03-02-09.00.00.519501+480 I1E410  LEVEL: Info`.
static START: LazyLock<Regex> = LazyLock::new(|| regex(r"^\d{4}-\d\d-\d\d-\d\d\.\d\d\.\d\d"));
static PID: LazyLock<Regex> = LazyLock::new(|| regex(r"PID\s*:\s*(\d+)\s*TID"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// One record of the log.
#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    /// The line on which it starts, counted from 1.
    pub(crate) line: u64,
    pub(crate) pid: Option<Vec<u8>>,
    /// Its lines, joined by `\n`.
    pub(crate) text: Vec<u8>,
}

/// The records of a log, and a count of every line that is in none of them.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Log {
    pub(crate) entries: Vec<Entry>,
    left_out: LeftOut,
}

impl Log {
    /// Fails if there is text but no record, as that is some other kind of file.
    pub(crate) fn split(file: &[u8]) -> Result<Self, &'static str> {
        let mut splitter = Splitter::new(Some(START.clone()), usize::MAX);
        let mut log = Self::default();
        splitter.feed(file.to_vec());
        log.take_entries(&mut splitter);
        splitter.finish();
        log.take_entries(&mut splitter);
        if splitter.found_no_start() {
            return Err("no line starts with a timestamp like 2026-03-02-09.00.00; give a db2diag.log");
        }
        Ok(Self { left_out: splitter.left_out(), ..log })
    }

    fn take_entries(&mut self, splitter: &mut Splitter) {
        while let Some(record) = splitter.next() {
            let pid = PID.captures(record.text).map(|found| found[1].to_vec());
            self.entries.push(Entry { line: record.line, pid, text: record.text.to_vec() });
        }
    }
}

/// A summary.
impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keyless = self.entries.iter().filter(|entry| entry.pid.is_none()).count();
        let not_utf8 = self.entries.iter().filter(|entry| str::from_utf8(&entry.text).is_err()).count();
        write!(f, "The log has {} record(s).", self.entries.len())?;
        for (count, remark) in [
            (keyless as u64, "record(s) have no PID, and get no key"),
            (not_utf8 as u64, "record(s) are not UTF-8, and are sent as they are"),
            (self.left_out.before_first_record, "line(s) before the first record are left out"),
            (self.left_out.blank_after_records, "blank line(s) after records are left out"),
        ] {
            if count > 0 {
                write!(f, "\n  {count} {remark}.")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "2026-03-02-09.00.00.519501+480 I1E410\nPID     : 14103  TID : 7\n\nCAFÉ.计算 🦀";
    const SECOND: &str =
        "2026-03-02-09.00.01.098418-300 I2E410\nPID:9 TID:8\n  2026-03-02-09.00.00.1 is quoted";

    fn two_records() -> String {
        format!("{FIRST}\n\n \t\n{SECOND}\n")
    }

    fn split(file: impl AsRef<[u8]>) -> Log {
        Log::split(file.as_ref()).unwrap()
    }

    #[test]
    fn inner_blank_lines_stay_and_trailing_ones_are_counted() {
        let entries = vec![
            Entry { line: 1, pid: Some("14103".into()), text: FIRST.into() },
            Entry { line: 7, pid: Some("9".into()), text: SECOND.into() },
        ];
        let left_out = LeftOut { before_first_record: 0, blank_after_records: 2 };
        assert_eq!(split(two_records()), Log { entries, left_out });
    }

    #[test]
    fn bytes_that_are_not_utf8_are_kept_and_counted() {
        let file = [SECOND.as_bytes(), b" CAF\xc9"].concat();
        let log = split(&file);
        assert!(log.to_string().contains("1 record(s) are not UTF-8"), "{log}");
        assert_eq!(log.entries, [Entry { line: 1, pid: Some("9".into()), text: file }]);
    }

    #[test]
    fn text_before_the_first_record_is_counted() {
        let log = split(format!("PID : 1 TID : 2\nthe end of an older record\n{SECOND}"));
        assert!(log.to_string().contains("2 line(s) before the first record"), "{log}");
        assert_eq!(log.entries, [Entry { line: 3, pid: Some("9".into()), text: SECOND.into() }]);
    }

    #[test]
    fn record_without_a_pid_has_no_key() {
        let log = split(format!("2026-03-02-09.00.00.1+480\nMESSAGE : PID : unknown\n{SECOND}"));
        assert_eq!(log.entries[0].pid, None);
        assert!(log.to_string().contains("1 record(s) have no PID"), "{log}");
    }

    #[test]
    fn empty_file_has_no_records() {
        for file in [&b""[..], b"\xef\xbb\xbf", b"\xff\xfe", b"\r\n\r\n"] {
            assert_eq!(split(file).entries, []);
        }
    }

    #[test]
    fn another_kind_of_file_is_refused() {
        assert!(Log::split(b"name,pid\ndb2sysc,14103\n").unwrap_err().contains("timestamp"));
    }

    #[test]
    fn bundled_log_has_sixty_records() {
        let log = split(crate::SAMPLE);
        assert_eq!(log.entries.len(), 60);
        assert_eq!(log.entries.iter().filter(|entry| entry.pid.as_deref() == Some(b"14103")).count(), 9);
    }

    #[test]
    fn control_characters_are_escaped_for_printing() {
        let shown = crate::printable(b"\x1b[2J\r\xc2\x9b\xff \"CAF\xc3\x89\"");
        assert_eq!(shown, r#"\u{1b}[2J\r\u{9b}\xff "CAFÉ""#);
    }
}
