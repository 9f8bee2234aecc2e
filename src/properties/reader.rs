//! Typed values out of [`Properties`]. A builder's methods cannot fail, so the first fault is kept for later.

use std::time::Duration;

use super::names::{self, Setting};
use super::{Entry, Properties, Role, refused};
use crate::setting::MAX_DURATION;
use crate::{Error, ErrorKind, Result};

pub(crate) struct Reader<'a> {
    properties: &'a Properties,
    fault: Option<Error>,
}

impl<'a> Reader<'a> {
    /// Checks every name, and refuses what `role` cannot honour.
    pub(crate) fn new(properties: &'a Properties, role: Role) -> Self {
        let check = |entry| check(entry, properties, role).map_err(|error| properties.blame(entry, error));
        Self { properties, fault: properties.entries.iter().try_for_each(check).err() }
    }

    pub(crate) fn into_fault(self) -> Option<Error> {
        self.fault
    }

    /// Returns the fault of `read` instead of keeping it.
    pub(crate) fn apart<T>(&self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Result<T>> {
        let mut apart = Self { properties: self.properties, fault: None };
        let value = read(&mut apart);
        apart.fault.map(Err).or(value.map(Ok))
    }

    /// Whether the value runs over several lines.
    pub(crate) fn is_joined(&self, setting: Setting) -> bool {
        self.entries(setting).any(|entry| entry.joined_names.is_some())
    }

    /// The first name with `part` in it that we follow, and that has a value.
    pub(crate) fn first_used_name(&self, part: &str) -> Option<&'a str> {
        let set = self.properties.entries.iter().filter(|entry| !entry.value().is_empty());
        set.map(|entry| &*entry.name).find(|name| name.contains(part) && names::is_used(name))
    }

    /// `expected` finishes the sentence "set it to ...".
    pub(crate) fn parse<T: PartialEq>(
        &mut self,
        setting: Setting,
        expected: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Option<T> {
        let mut found: Option<(&Entry, T)> = None;
        for entry in self.entries(setting) {
            let complaint = match (parse(entry.value()), &found) {
                (None, _) => format!("{} is not valid; set it to {expected}", quote(entry)),
                (Some(value), Some((other, other_value))) if value != *other_value => {
                    format!("{} and {} are one setting, and differ; keep one of them", other.name, entry.name)
                }
                (Some(value), _) => {
                    found = Some((entry, value));
                    continue;
                }
            };
            self.fail(self.properties.blame(entry, Error::invalid(complaint)));
        }
        found.map(|(_, value)| value)
    }

    /// An empty value counts as none.
    pub(crate) fn text(&mut self, setting: Setting) -> Option<&'a str> {
        self.parse(setting, "", Some).filter(|text| !text.is_empty())
    }

    /// Case does not matter.
    pub(crate) fn choice<T: Copy + PartialEq>(
        &mut self,
        setting: Setting,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let words =
            Vec::from_iter(choices.iter().map(|(word, _)| *word).filter(|word| !word.is_empty())).join(", ");
        self.parse(setting, &format!("one of {words}"), |value| {
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)).map(|(_, choice)| *choice)
        })
    }

    pub(crate) fn flag(&mut self, setting: Setting) -> Option<bool> {
        self.choice(setting, &[("true", true), ("false", false)])
    }

    pub(crate) fn count(&mut self, setting: Setting) -> Option<usize> {
        let count = self.parse(setting, "a whole number, 0 or more", |value| value.parse::<u64>().ok())?;
        Some(count.try_into().unwrap_or(usize::MAX))
    }

    /// Files say "for ever" with Java's largest number, which is a little over our longest duration.
    pub(crate) fn millis(&mut self, setting: Setting) -> Option<Duration> {
        let millis = self.parse(setting, "a whole number of milliseconds", |value| value.parse().ok())?;
        Some(Duration::from_millis(millis).min(MAX_DURATION))
    }

    /// Fails for a value that is valid elsewhere, and that ottla cannot honour.
    pub(crate) fn refuse(&mut self, setting: Setting, remedy: &str) {
        if let Some(error) = self.refusal(setting, remedy) {
            self.fail(error);
        }
    }

    /// The error of [`refuse`](Self::refuse), for a builder that can tell only later whether it applies.
    pub(crate) fn refusal(&self, setting: Setting, remedy: &str) -> Option<Error> {
        self.entries(setting).next().map(|entry| self.properties.blame(entry, unsupported(entry, remedy)))
    }

    /// Fails with the setting's line, if it has one, and without its value.
    pub(crate) fn reject(&mut self, setting: Setting, error: Error) {
        let error = match self.entries(setting).next() {
            Some(entry) => self.properties.blame(entry, error.context(&entry.name)),
            None => error.context(self.properties.place(None)),
        };
        self.fail(error);
    }

    fn fail(&mut self, error: Error) {
        self.fault.get_or_insert(error);
    }

    fn entries(&self, setting: Setting) -> impl Iterator<Item = &'a Entry> + use<'a> {
        self.properties.entries.iter().filter(move |entry| setting.contains(&&*entry.name))
    }
}

fn check(entry: &Entry, properties: &Properties, role: Role) -> Result<()> {
    // A login module's options can have such names, and its semicolon shows that it ends where it should.
    let is_whole_login = names::JAAS.contains(&&*entry.name) && entry.value().ends_with(';');
    let swallowed = entry.joined_names.iter().flatten().find(|name| names::is_known(name));
    if let Some(swallowed) = swallowed.filter(|_| !is_whole_login) {
        return Err(Error::invalid(format!(
            "a backslash at the end of a line makes {swallowed} part of this value; remove the backslash"
        )));
    }
    match refused::find(&entry.name) {
        Some(refusal) if refusal.roles.contains(&role) && !refusal.is_harmless(entry.value()) => {
            Err(unsupported(entry, refusal.remedy))
        }
        _ if properties.allow_unknown || names::is_known(&entry.name) => Ok(()),
        _ if entry.has_showable_name() => Err(Error::invalid(format!(
            "{:?} is not a known setting, and the nearest is {}; correct it, or allow unknown names",
            entry.name,
            names::nearest(&entry.name)
        ))),
        _ => Err(Error::invalid(
            "this is not a known setting; write name=value, start a comment with #, and end a line with a \
             backslash if its value goes on in the next",
        )),
    }
}

fn unsupported(entry: &Entry, remedy: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{} cannot be honoured: {remedy}", quote(entry)))
}

/// For settings that are not secret. Even so, a value that is more than a word may have a secret in it.
fn quote(entry: &Entry) -> String {
    let Entry { name, .. } = entry;
    if entry.has_showable_value() {
        format!("{name}={}", entry.value())
    } else {
        format!("the value of {name}")
    }
}
