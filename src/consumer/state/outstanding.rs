//! The messages of one partition that are in the user's hands. Pure.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{Cut, Position};

/// Messages that were handed over together, and are not yet acked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outstanding {
    /// Tells this hand-over from an earlier one of the same offsets.
    serial: u64,
    pub(crate) before: Position,
    pub(crate) first_offset: i64,
    pub(crate) count: usize,
    /// A rewind has voided what lies from this offset on.
    void_from: i64,
}

impl Outstanding {
    #[inline]
    pub(crate) fn new(serial: u64, before: Position, first_offset: i64, count: usize) -> Self {
        Self { serial, before, first_offset, count, void_from: i64::MAX }
    }

    /// What comes before `cut`, and the rest unless a rewind has voided it.
    #[inline]
    pub(super) fn split(self, cut: Cut, rest_serial: u64) -> (Self, Option<Self>) {
        let rest = Self {
            serial: rest_serial,
            before: cut.at,
            first_offset: cut.next_offset,
            count: self.count - cut.count,
            ..self
        };
        (Self { count: cut.count, ..self }, (cut.at.offset < self.void_from).then_some(rest))
    }

    #[inline]
    fn is(&self, offset_before: i64, serial: u64) -> bool {
        self.before.offset == offset_before && self.serial == serial
    }
}

/// Hand-overs, by the offset before each. It grows with what the user holds, not with how long one is held.
#[derive(Debug, Default)]
pub(super) struct Unacked {
    /// The one that was added last. A user who acks before taking more never touches the map.
    latest: Option<Outstanding>,
    others: BTreeMap<i64, Outstanding>,
    messages: usize,
}

impl Unacked {
    #[inline]
    pub(super) fn insert(&mut self, handed: Outstanding) {
        if self.latest.is_some() {
            self.file_latest();
        }
        self.latest = Some(handed);
        self.messages += handed.count;
    }

    #[inline]
    pub(super) fn remove(&mut self, offset_before: i64, serial: u64) -> Option<Outstanding> {
        let handed = match &self.latest {
            Some(latest) if latest.is(offset_before, serial) => self.latest.take()?,
            _ => self.remove_other(offset_before, serial)?,
        };
        self.messages -= handed.count;
        Some(handed)
    }

    #[inline]
    pub(super) fn holds(&self, offset_before: i64, serial: u64) -> bool {
        let is_it = |handed: &Outstanding| handed.is(offset_before, serial);
        self.latest.as_ref().is_some_and(is_it) || self.others.get(&offset_before).is_some_and(is_it)
    }

    /// The one with the lowest offsets.
    pub(super) fn first(&self) -> Option<&Outstanding> {
        self.others.values().take(1).chain(&self.latest).min_by_key(|handed| handed.before.offset)
    }

    #[inline]
    pub(super) fn messages(&self) -> usize {
        self.messages
    }

    /// Forgets all from `offset` on.
    pub(super) fn void_from(&mut self, offset: i64) {
        self.file_latest();
        self.messages -= self.others.split_off(&offset).values().map(|handed| handed.count).sum::<usize>();
        if let Some(last) = self.others.values_mut().next_back() {
            last.void_from = last.void_from.min(offset);
        }
    }

    fn file_latest(&mut self) {
        self.others.extend(self.latest.take().map(|handed| (handed.before.offset, handed)));
    }

    fn remove_other(&mut self, offset_before: i64, serial: u64) -> Option<Outstanding> {
        let Entry::Occupied(entry) = self.others.entry(offset_before) else { return None };
        (entry.get().serial == serial).then(|| entry.remove())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_is_the_lowest_in_whatever_order_they_were_added() {
        let mut unacked = Unacked::default();
        let firsts = [5, 7, 2, 9].map(|offset| {
            unacked.insert(Outstanding::new(1, Position::at(offset), offset, 2));
            unacked.first().unwrap().first_offset
        });
        assert_eq!((firsts, unacked.messages()), ([5, 5, 2, 2], 8));
    }

    #[test]
    fn a_hand_over_is_removed_once_and_only_under_its_own_serial() {
        let mut unacked = Unacked::default();
        (0..2).for_each(|offset| unacked.insert(Outstanding::new(7, Position::at(offset), offset, 1)));
        for offset in 0..2 {
            let removed = [8, 7, 7].map(|serial| unacked.remove(offset, serial).is_some());
            assert_eq!(removed, [false, true, false]);
        }
        assert_eq!(unacked.messages(), 0);
    }
}
