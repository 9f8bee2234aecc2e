//! Undoes the encodings in which Windows tools save text.

/// Converts UTF-16 and UTF-32 to UTF-8, with U+FFFD for a damaged character. A byte order mark stays.
///
/// Anything else is left as it is: a log's code page cannot be known, and Kafka stores bytes.
#[derive(Default)]
pub(super) struct Decoder {
    encoding: Option<Encoding>,
    /// The start of a character, or too little to tell the encoding by.
    held: Vec<u8>,
    pub(super) damaged: u64,
}

#[derive(Clone, Copy)]
enum Encoding {
    Bytes,
    Utf16(fn([u8; 2]) -> u16),
    Utf32(fn([u8; 4]) -> u32),
}

impl Decoder {
    pub(super) fn decode(&mut self, mut bytes: Vec<u8>, is_last: bool) -> Vec<u8> {
        if !self.held.is_empty() {
            bytes.splice(..0, self.held.drain(..));
        }
        // A short line must not wait for more, or it would not go out when it is typed.
        let can_tell = is_last || bytes.len() >= 4 || (bytes.ends_with(b"\n") && !bytes.contains(&0));
        if self.encoding.is_none() && !can_tell {
            self.held = bytes;
            return Vec::new();
        }
        let mut text = String::new();
        let mut push = |character: Option<char>| {
            self.damaged += u64::from(character.is_none());
            text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        };
        let used = match *self.encoding.get_or_insert_with(|| detect(&bytes)) {
            Encoding::Bytes => return bytes,
            Encoding::Utf16(unit) => {
                let (mut pairs, _) = bytes.as_chunks();
                if pairs.last().is_some_and(|pair| (0xd800..0xdc00).contains(&unit(*pair))) {
                    pairs = &pairs[..pairs.len() - 1];
                }
                char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).for_each(&mut push);
                pairs.len() * 2
            }
            Encoding::Utf32(unit) => {
                let (words, _) = bytes.as_chunks();
                words.iter().copied().map(unit).map(char::from_u32).for_each(&mut push);
                words.len() * 4
            }
        };
        if !is_last {
            self.held.extend_from_slice(&bytes[used..]);
        } else if used < bytes.len() {
            push(None);
        }
        text.into_bytes()
    }
}

fn detect(bytes: &[u8]) -> Encoding {
    match bytes {
        [0xff, 0xfe, 0, 0, ..] => Encoding::Utf32(u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] => Encoding::Utf32(u32::from_be_bytes),
        [0xff, 0xfe, ..] => Encoding::Utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Encoding::Utf16(u16::from_be_bytes),
        _ if is_mostly_ascii(bytes, u16::from_le_bytes) => Encoding::Utf16(u16::from_le_bytes),
        _ if is_mostly_ascii(bytes, u16::from_be_bytes) => Encoding::Utf16(u16::from_be_bytes),
        _ => Encoding::Bytes,
    }
}

/// Finds UTF-16 that has no byte order mark. In other text, hardly any pair of bytes holds one zero.
fn is_mostly_ascii(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> bool {
    let (pairs, _) = bytes.as_chunks();
    let is_text = |pair: &&[u8; 2]| matches!(unit(**pair), 0x09 | 0x0a | 0x0d | 0x20..0x7f);
    pairs.iter().filter(is_text).count() > (pairs.len() / 2).max(1)
}
