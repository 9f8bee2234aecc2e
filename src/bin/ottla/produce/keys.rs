//! Where a record's key comes from.

use std::ffi::OsString;

use memchr::memmem::Finder;
use regex::bytes::{CaptureLocations, Regex};

pub(super) enum Keys {
    None,
    Fixed(Vec<u8>),
    Before(Box<Finder<'static>>),
    Matched(Regex, CaptureLocations),
}

impl Keys {
    pub(super) fn choose(key: Option<OsString>, separator: Option<String>, regex: Option<Regex>) -> Self {
        match (key, separator, regex) {
            (Some(key), ..) => Self::Fixed(key.into_encoded_bytes()),
            (_, Some(separator), _) => Self::Before(Box::new(Finder::new(&separator).into_owned())),
            (.., Some(regex)) => {
                let groups = regex.capture_locations();
                Self::Matched(regex, groups)
            }
            _ => Self::None,
        }
    }

    pub(super) fn are_expected(&self) -> bool {
        !matches!(self, Self::None)
    }

    /// A record's key and value.
    #[inline]
    pub(super) fn split<'a>(&'a mut self, text: &'a [u8]) -> (Option<&'a [u8]>, &'a [u8]) {
        match self {
            Self::None => (None, text),
            Self::Fixed(key) => (Some(key), text),
            Self::Before(separator) => match separator.find(text) {
                Some(at) => (Some(&text[..at]), &text[at + separator.needle().len()..]),
                None => (None, text),
            },
            Self::Matched(regex, groups) => {
                // Group 0 is the whole match, which serves a pattern without groups.
                let found =
                    regex.captures_read(groups, text).and_then(|_| groups.get(groups.len().min(2) - 1));
                (found.map(|(start, end)| &text[start..end]), text)
            }
        }
    }
}
