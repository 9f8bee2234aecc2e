//! From the bytes of a log, in pieces of any size, to its records. No I/O, and no allocation for each line.
//!
//! The `log_router` example includes this folder too, so it names nothing else of the command.

mod encoding;
mod joiner;
mod lines;

use encoding::Decoder;
use joiner::Joiner;
pub(crate) use joiner::LeftOut;
use lines::Lines;
use regex::bytes::Regex;

/// One record: a line, or several joined by `\n`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry<'a> {
    /// The line on which it starts, counted from 1.
    pub(crate) line: u64,
    /// Only its beginning, if it is too long.
    pub(crate) text: &'a [u8],
    pub(crate) is_too_long: bool,
    /// It is the rest of a record that was [released](Splitter::release) before its end.
    pub(crate) is_rest: bool,
}

/// Splits one file. Take all that [`next`](Self::next) has before giving it more.
pub(crate) struct Splitter {
    decoder: Decoder,
    lines: Lines,
    joiner: Option<Joiner>,
    releases: bool,
}

impl Splitter {
    /// A record is a line, or runs from one line that matches `start` to the next. Of each, little more
    /// than `limit` bytes are held.
    pub(crate) fn new(start: Option<Regex>, limit: usize) -> Self {
        let joiner = start.map(|start| Joiner::new(start, limit));
        Self { decoder: Decoder::default(), lines: Lines::new(limit), joiner, releases: false }
    }

    pub(crate) fn feed(&mut self, bytes: Vec<u8>) {
        self.lines.feed(self.decoder.decode(bytes, false), false);
    }

    /// The file has ended.
    pub(crate) fn finish(&mut self) {
        self.lines.feed(self.decoder.decode(Vec::new(), true), true);
        self.release();
    }

    /// Gives up waiting for the next record to start. A line that lacks its end is still held.
    pub(crate) fn release(&mut self) {
        self.releases = true;
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Option<Entry<'_>> {
        let Some(joiner) = &mut self.joiner else { return self.lines.next() };
        while let Some(line) = self.lines.next() {
            if joiner.push(line) {
                return Some(joiner.closed());
            }
        }
        (std::mem::take(&mut self.releases) && joiner.close()).then(|| joiner.closed())
    }

    /// Whether a record waits for the next one to start.
    pub(crate) fn holds_a_record(&self) -> bool {
        self.joiner.as_ref().is_some_and(Joiner::is_open)
    }

    pub(crate) fn is_within_a_line(&self) -> bool {
        self.lines.is_within_a_line()
    }

    pub(crate) fn left_out(&self) -> LeftOut {
        self.joiner.as_ref().map(Joiner::left_out).unwrap_or_default()
    }

    /// Whether there was text, but no line that starts a record.
    pub(crate) fn found_no_start(&self) -> bool {
        self.joiner.as_ref().is_some_and(Joiner::found_no_start)
    }

    /// How many characters of UTF-16 or UTF-32 were damaged, and became U+FFFD.
    pub(crate) fn damaged_characters(&self) -> u64 {
        self.decoder.damaged
    }
}
