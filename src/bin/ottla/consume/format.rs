//! How a record is printed.

use std::io;

use ottla::MessageRef;
use serde::Serialize;

use crate::failure::{Failure, Result};
use crate::output::{JsonHeader, Lossless, Output, push_for_terminal, push_json};

pub(super) struct Format {
    /// `None` for JSON.
    template: Option<Template>,
    for_terminal: bool,
}

/// What `--format` says.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Template(Vec<Piece>);

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    KeySize,
    Value,
    ValueSize,
    Headers,
}

#[derive(Serialize)]
struct JsonRecord<'a> {
    topic: &'a str,
    partition: u32,
    offset: i64,
    timestamp: i64,
    key: Option<Lossless<'a>>,
    value: Option<Lossless<'a>>,
    headers: Vec<JsonHeader<'a>>,
}

impl Template {
    pub(super) fn parse(format: &str) -> Result<Self, String> {
        let (mut pieces, mut text, mut rest) = (Vec::new(), Vec::new(), format.chars());
        while let Some(character) = rest.next() {
            match character {
                '%' if rest.as_str().starts_with('%') => text.extend(rest.next().map(|_| b'%')),
                '%' => {
                    pieces.extend((!text.is_empty()).then(|| Piece::Text(std::mem::take(&mut text))));
                    pieces.push(field(rest.next())?);
                }
                '\\' => text.push(escape(&mut rest)?),
                _ => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        Ok(Self(pieces))
    }
}

fn field(letter: Option<char>) -> Result<Piece, String> {
    Ok(match letter {
        Some('t') => Piece::Topic,
        Some('p') => Piece::Partition,
        Some('o') => Piece::Offset,
        Some('T') => Piece::Timestamp,
        Some('k') => Piece::Key,
        Some('K') => Piece::KeySize,
        Some('s') => Piece::Value,
        Some('S') => Piece::ValueSize,
        Some('h') => Piece::Headers,
        _ => {
            let letter = String::from_iter(letter.iter().flat_map(|letter| letter.escape_debug()));
            return Err(format!(
                "%{letter} means nothing; use %t %p %o %k %s %h %T %K %S, or %% for a percent sign"
            ));
        }
    })
}

fn escape(rest: &mut std::str::Chars<'_>) -> Result<u8, String> {
    let byte = match rest.next() {
        Some('n') => Some(b'\n'),
        Some('r') => Some(b'\r'),
        Some('t') => Some(b'\t'),
        Some('0') => Some(0),
        Some('\\') => Some(b'\\'),
        Some('x') => {
            let mut digit = || rest.next()?.to_digit(16);
            digit().zip(digit()).map(|(high, low)| (high * 16 + low) as u8)
        }
        _ => None,
    };
    byte.ok_or_else(|| r"a backslash must begin \n, \r, \t, \0, \\ or a byte such as \x1f".to_owned())
}

impl Format {
    pub(super) fn choose(template: Option<Template>, out: &Output) -> Result<Self> {
        let template = match (template, out.is_json()) {
            (Some(_), true) => {
                return Err(Failure::usage("--format and --json exclude each other; drop one"));
            }
            (None, false) => Some(Template(vec![Piece::Value, Piece::Text(vec![b'\n'])])),
            (template, _) => template,
        };
        Ok(Self { template, for_terminal: out.is_terminal() })
    }

    #[inline]
    pub(super) fn push(&self, out: &mut Vec<u8>, message: MessageRef<'_>) -> io::Result<()> {
        let Some(Template(pieces)) = &self.template else {
            let record = JsonRecord {
                topic: message.topic(),
                partition: message.partition(),
                offset: message.offset(),
                timestamp: message.timestamp(),
                key: message.key().map(Lossless),
                value: message.value().map(Lossless),
                headers: message.headers().map(JsonHeader::from).collect(),
            };
            return push_json(out, &record, self.for_terminal);
        };
        let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        for piece in pieces {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text),
                Piece::Topic => self.push_data(out, message.topic().as_bytes()),
                Piece::Partition => push_number(out, message.partition().into()),
                Piece::Offset => push_number(out, message.offset()),
                Piece::Timestamp => push_number(out, message.timestamp()),
                Piece::Key => self.push_data(out, message.key().unwrap_or_default()),
                Piece::KeySize => push_number(out, size(message.key())),
                Piece::Value => self.push_data(out, message.value().unwrap_or_default()),
                Piece::ValueSize => push_number(out, size(message.value())),
                Piece::Headers => self.push_headers(out, message),
            }
        }
        Ok(())
    }

    fn push_headers(&self, out: &mut Vec<u8>, message: MessageRef<'_>) {
        for (index, header) in message.headers().enumerate() {
            out.extend((index > 0).then_some(b','));
            self.push_data(out, header.name_bytes());
            out.push(b'=');
            self.push_data(out, header.value().unwrap_or(b"NULL"));
        }
    }

    #[inline]
    fn push_data(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        if self.for_terminal { push_for_terminal(out, bytes) } else { out.extend_from_slice(bytes) }
    }
}

fn push_number(out: &mut Vec<u8>, number: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
