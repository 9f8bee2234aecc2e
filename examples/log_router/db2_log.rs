//! Splits a Db2 diagnostic log into its records, each of which spans several lines.

use std::fmt;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::encoding;

/// A record starts with a line such as `2026-03-02-09.00.00.519501+480 I1E410  LEVEL: Info`.
static START: LazyLock<Regex> = LazyLock::new(|| regex(r"^\d{4}-\d\d-\d\d-\d\d\.\d\d\.\d\d"));
static PID: LazyLock<Regex> = LazyLock::new(|| regex(r"PID\s*:\s*(\d+)\s*TID"));
static LINE_END: LazyLock<Regex> = LazyLock::new(|| regex(r"\r*\n|\r"));
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// One record of the log.
#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    /// The line on which it starts, counted from 1.
    pub(crate) line: usize,
    pub(crate) pid: Option<Vec<u8>>,
    /// Its lines, joined by `\n`.
    pub(crate) text: Vec<u8>,
}

/// The records of a log, and a count of every line that is in none of them.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Log {
    pub(crate) entries: Vec<Entry>,
    lines_before_first: usize,
    blank_lines_between: usize,
}

impl Log {
    /// Fails if there is text but no record, as that is some other kind of file.
    pub(crate) fn split(file: &[u8]) -> Result<Self, &'static str> {
        let text = encoding::narrow(file);
        // Files that were joined have a byte order mark at each seam.
        let without_mark = |line| <[u8]>::strip_prefix(line, BYTE_ORDER_MARK).unwrap_or(line);
        let mut lines = Vec::from_iter(LINE_END.split(&text).map(without_mark));
        // What follows the final newline is not a line.
        lines.pop_if(|line| line.is_empty());

        let mut log = Self::default();
        let mut line = 1;
        for block in lines.chunk_by(|_, next| !START.is_match(next)) {
            if START.is_match(block[0]) {
                let blank = block.iter().rev().take_while(|line| is_blank(line)).count();
                let text = block[..block.len() - blank].join(&b'\n');
                let pid = PID.captures(&text).map(|found| found[1].to_vec());
                log.entries.push(Entry { line, pid, text });
                log.blank_lines_between += blank;
            } else {
                log.lines_before_first = block.len();
            }
            line += block.len();
        }
        if log.entries.is_empty() && !lines.iter().all(|line| is_blank(line)) {
            return Err("no line starts with a timestamp like 2026-03-02-09.00.00; give a db2diag.log");
        }
        Ok(log)
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

/// A summary.
impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keyless = self.entries.iter().filter(|entry| entry.pid.is_none()).count();
        let not_utf8 = self.entries.iter().filter(|entry| str::from_utf8(&entry.text).is_err()).count();
        write!(f, "The log has {} record(s).", self.entries.len())?;
        for (count, remark) in [
            (keyless, "record(s) have no PID, and get no key"),
            (not_utf8, "record(s) are not UTF-8, and are sent as they are"),
            (self.lines_before_first, "line(s) before the first record are left out"),
            (self.blank_lines_between, "blank line(s) after records are left out"),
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

    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn inner_blank_lines_stay_and_trailing_ones_are_counted() {
        let entries = vec![
            Entry { line: 1, pid: Some("14103".into()), text: FIRST.into() },
            Entry { line: 7, pid: Some("9".into()), text: SECOND.into() },
        ];
        assert_eq!(split(two_records()), Log { entries, lines_before_first: 0, blank_lines_between: 2 });
    }

    #[test]
    fn line_ends_make_no_difference() {
        let plain = two_records();
        for end in ["\r\n", "\r", "\r\r\n"] {
            assert_eq!(split(plain.replace('\n', end)), split(&plain), "{end:?}");
        }
        assert_eq!(split(plain.trim_end()), split(&plain));
    }

    #[test]
    fn unicode_encodings_make_no_difference() {
        let (plain, marked) = (two_records(), format!("\u{feff}{}", two_records()));
        assert_eq!(split(&marked), split(&plain));
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(split(utf16(&marked, bytes)), split(&plain));
            assert_eq!(split(utf16(&plain, bytes)), split(&plain));
        }
        for bytes in [u32::to_le_bytes, u32::to_be_bytes] {
            assert_eq!(split(Vec::from_iter(marked.chars().map(u32::from).flat_map(bytes))), split(&plain));
        }
    }

    #[test]
    fn joined_files_keep_all_their_records() {
        assert_eq!(split(format!("\u{feff}{}", two_records()).repeat(2)).entries.len(), 4);
    }

    #[test]
    fn half_a_utf16_character_leaves_a_mark() {
        let mut file = utf16(SECOND, u16::to_le_bytes);
        file.push(b'x');
        assert_eq!(split(file).entries[0].text, format!("{SECOND}\u{fffd}").as_bytes());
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
        for file in [&b""[..], BYTE_ORDER_MARK, b"\xff\xfe", b"\r\n\r\n"] {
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
