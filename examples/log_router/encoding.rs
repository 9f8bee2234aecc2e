//! Undoes the encodings in which Windows tools save text.

use std::borrow::Cow;

/// Converts UTF-16 and UTF-32 to UTF-8, with U+FFFD for a damaged character. A byte order mark stays.
///
/// Anything else is left as it is: a log's code page cannot be known, and Kafka stores bytes.
pub(crate) fn narrow(bytes: &[u8]) -> Cow<'_, [u8]> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] => from_utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] => from_utf32(bytes, u32::from_be_bytes),
        [0xff, 0xfe, ..] => from_utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] => from_utf16(bytes, u16::from_be_bytes),
        _ if is_mostly_ascii(bytes, u16::from_le_bytes) => from_utf16(bytes, u16::from_le_bytes),
        _ if is_mostly_ascii(bytes, u16::from_be_bytes) => from_utf16(bytes, u16::from_be_bytes),
        _ => return Cow::Borrowed(bytes),
    };
    Cow::Owned(text.into_bytes())
}

/// Finds UTF-16 that has no byte order mark. In other text, hardly any pair of bytes holds one zero.
fn is_mostly_ascii(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> bool {
    let (pairs, _) = bytes.as_chunks();
    pairs.iter().filter(|pair| (1..0x80).contains(&unit(**pair))).count() > pairs.len() / 2
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let (pairs, rest) = bytes.as_chunks();
    join(char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok), rest)
}

fn from_utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> String {
    let (words, rest) = bytes.as_chunks();
    join(words.iter().copied().map(unit).map(char::from_u32), rest)
}

fn join(characters: impl Iterator<Item = Option<char>>, rest: &[u8]) -> String {
    let cut_short = (!rest.is_empty()).then_some(None);
    characters.chain(cut_short).map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}
