//! Finds the lines in pieces of text.

use std::mem;

use memchr::memchr;

use super::Entry;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Room for the byte order mark and the CRs of a line that just fits.
const SLACK: usize = 16;

pub(super) struct Lines {
    limit: usize,
    piece: Vec<u8>,
    position: usize,
    is_last_piece: bool,
    ending: Option<Ending>,
    /// A line that began in an earlier piece.
    begun: Vec<u8>,
    begun_overflows: bool,
    /// The last such line that was handed out.
    completed: Vec<u8>,
    count: u64,
}

/// A lone CR ends a line only in a file that starts out with no LF. Elsewhere it is data.
#[derive(Clone, Copy)]
enum Ending {
    Lf,
    Cr { was_last: bool },
}

impl Lines {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            piece: Vec::new(),
            position: 0,
            is_last_piece: false,
            ending: None,
            begun: Vec::new(),
            begun_overflows: false,
            completed: Vec::new(),
            count: 0,
        }
    }

    pub(super) fn feed(&mut self, mut piece: Vec<u8>, is_last: bool) {
        if self.ending.is_none() {
            // A final CR may be half of a CRLF, so only what follows it tells.
            let text = without_final_crs(&piece);
            if piece.contains(&b'\n') {
                self.ending = Some(Ending::Lf);
            } else if text.contains(&b'\r') || (self.begun.ends_with(b"\r") && !text.is_empty()) {
                self.ending = Some(Ending::Cr { was_last: false });
                piece.splice(..0, self.begun.drain(..));
                // That line is now too long by its own length, and the flag would blame a later one.
                self.begun_overflows = false;
            }
        }
        if let Some(Ending::Cr { was_last }) = &mut self.ending {
            piece.retain_mut(|byte| {
                let follows_cr = mem::replace(was_last, *byte == b'\r');
                let stays = !(follows_cr && *byte == b'\n');
                *byte = if *was_last { b'\n' } else { *byte };
                stays
            });
        }
        (self.piece, self.position, self.is_last_piece) = (piece, 0, is_last);
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Entry<'_>> {
        let rest = &self.piece[self.position..];
        let end = memchr(b'\n', rest);
        let mut text = &rest[..end.unwrap_or(rest.len())];
        self.position += end.map_or(rest.len(), |end| end + 1);
        let mut overflows = false;
        if end.is_none() || !self.begun.is_empty() {
            let room = self.limit.saturating_add(SLACK).saturating_sub(self.begun.len());
            self.begun_overflows |= text.len() > room;
            self.begun.extend_from_slice(&text[..text.len().min(room)]);
            if end.is_none() && (!self.is_last_piece || without_mark(&self.begun).is_empty()) {
                return None;
            }
            mem::swap(&mut self.begun, &mut self.completed);
            self.begun.clear();
            (text, overflows) = (&self.completed, mem::take(&mut self.begun_overflows));
        }
        self.count += 1;
        let text = without_final_crs(without_mark(text));
        Some(Entry {
            line: self.count,
            text,
            is_too_long: overflows || text.len() > self.limit,
            is_rest: false,
        })
    }

    pub(super) fn is_within_a_line(&self) -> bool {
        !self.begun.is_empty()
    }
}

/// Files that were joined have a byte order mark at each seam, so any line may have one.
#[inline]
fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)
}

#[inline]
fn without_final_crs(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}
